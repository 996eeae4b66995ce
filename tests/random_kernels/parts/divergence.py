"""Per-thread code whose threads exchange values, in branches and loops on which they differ.

Each array has an element for each thread. A line may read any element, and writes through a
permutation of the threads. `Place.common` holds the values that may shift such a permutation,
since the threads that run the line agree on them.
"""

from dataclasses import dataclass, replace

from ..writer import CTAS, between


@dataclass(frozen=True)
class Place:
    common: tuple = ()
    own: tuple = ("t", "w0", "w1")  # values that differ among the threads
    depth: int = 0
    loops: int = 0
    is_divergent: bool = False
    in_function: bool = False


class Divergence:
    def __init__(self, k, feature):
        self.k, self.size = k, k.threads
        self.raggedness = {"ragged_loops": 0.6}.get(feature, 0.1 * ("ragged_loops" in k.features))
        self.calling = {"returns": 0.8}.get(feature, 0.05 * ("returns" in k.features))
        size = self.size
        k.tensor("Y", "i32", (CTAS, 2, size), between(0, 999))
        k.line("t = thread_id()")
        k.line(f"sa, sb = shared(i32[{size}]), shared(i32[2, {size}])")
        k.line("copy(sa, Y[cta_id(), 0] + 1000)")
        k.line("copy(sb, Y[cta_id()] + 2000)")
        k.line("w0: i32 = t")
        k.line("w1: i32 = 1")
        in_shared = ["sa[{}]", "sb[0, {}]", "sb[1, {}]"]
        in_tensor = ["Y[cta_id(), 0, {}]", "Y[cta_id(), 1, {}]"]
        # With few arrays, most lines depend on the one before.
        arrays = k.pick(in_shared, in_tensor, in_shared + in_tensor)
        self.arrays = k.random.sample(arrays, k.pick(1, 2, 2))
        self.budget = 0

    def choices(self):
        return {self.region: 6, self.tile_step: 1}

    def finish(self):
        k = self.k
        k.record("i32", (self.size,), "sa")
        k.record("i32", (2, self.size), "sb")
        k.record("i32", (), "w0")
        k.record("i32", (), "w1")

    # Expressions

    def common(self, at):
        return self.k.pick(*at.common * 2, self.k.scalar(), self.k.pick("1", "5", "33"))

    def permutation(self, at):
        k, size = self.k, self.size
        shifted = f"({k.pick('t', 't', '5 * t', '-t')} + {self.common(at)} * {k.pick(1, 32, 37)})"
        flipped = f"t ^ {k.pick(1, 16, 32 if size % 64 == 0 else 31)}"
        return k.pick("t", "t", f"{size - 1} - t", flipped, *[f"{shifted} % {size}"] * 2)

    def element(self, at):
        k = self.k
        scattered = f"{k.pick(*at.own)} % {self.size}"
        single = f"{self.common(at)} % {self.size}"
        index = k.weighted({self.permutation(at): 6, scattered: 1, single: 1, "t // 2": 0.5})
        return k.pick(*self.arrays).format(index)

    def value(self, at):
        k = self.k
        a, b = self.element(at), k.pick(*at.own, self.common(at), self.element(at))
        forms = {
            f"{a} + 1": 2,
            f"3 * {a} + {b}": 4,
            f"{a} ^ {b}": 1,
            f"{k.pick(*at.own)} + {self.common(at)}": 1.5,
            f"({a} if {self.own_condition(at)} else {b})": 0.7,
            f'asm("mov.b32 $0, $1;", {a}, result=i32)': 0.5,
            f'asm("{k.pick("add.s32", "xor.b32")} $0, $1, $2;", {a}, {b}, result=i32)': 0.7,
        }
        return k.weighted(forms)

    def own_condition(self, at):
        k = self.k
        forms = {
            f"t < {k.random.randrange(1, self.size)}": 2,
            f"t {k.pick('<', '>=')} {self.common(at)} * 16 + 9": 2,
            f"(t + {self.common(at)}) % {k.pick(2, 3, 5)} {k.pick('!=', '!=', '==')} 0": 2,
            f"(warp_id() + {self.common(at)}) % 2 == 0": 1,
            f"lane_id() >= {k.pick(1, 7, 16)}": 1,
            f"{k.pick(*at.own)} % 4 != 1": 1,
            f"{self.element(at)} % 3 != 0": 1.5,
        }
        first = k.weighted(forms)
        return f"{first} {k.pick('and', 'or')} {k.weighted(forms)}" if k.chance(0.15) else first

    def common_condition(self, at):
        return f"{self.common(at)} % 3 == {self.k.pick(0, 1, 2)}"

    # Statements

    def write(self, at):
        k = self.k
        target, value = k.pick(*self.arrays).format(self.permutation(at)), self.value(at)
        forms = {f"{target} = {value}": 6, f"{target} += {value}": 2}
        k.line(k.weighted(forms | {f"atomic_add({target}, {value})": 0.5}))

    def read(self, at):
        name = self.k.pick("w0", "w1")
        self.k.line(f"{name} = 5 * {name} + ({self.value(at)})")

    def name_value(self, at):
        name = self.k.bind("got", self.value(at))
        self.statements(replace(at, own=(*at.own, name, name)), 2)

    def branch(self, at):
        k = self.k
        differs = not at.is_divergent or k.chance(0.7)
        inner = replace(at, depth=at.depth + 1, is_divergent=True)
        with k.block(f"if {self.own_condition(at) if differs else self.common_condition(at)}:"):
            self.statements(inner, 3)
        if k.chance(0.15):
            with k.block(f"elif {self.own_condition(at)}:"):
                self.statements(inner, 2)
        if k.chance(0.35):
            with k.block("else:"):
                self.statements(inner, 2)

    def jump(self, at):
        k = self.k
        jumps = ["break", "continue"] * bool(at.loops) + ["return"] * at.in_function
        jump = k.pick(*jumps)
        # Threads that differ on a `break` take different trips.
        differs = k.chance(0.6) and (jump != "break" or self.raggedness > 0)
        with k.block(f"if {self.own_condition(at) if differs else self.common_condition(at)}:"):
            if k.chance(0.3):
                self.write(at)
            k.line(jump)

    def common_trips(self, at):
        k = self.k
        trips = k.pick("2", "3", f"{self.common(at)} % 4", f"12 // ({self.common(at)} % 4 + 3)")
        if k.chance(0.3):
            name = k.fresh("trips")
            k.line(f"{name}: i32 = {trips}")
            return name
        return trips

    def own_trips(self, at):
        k = self.k
        return f"{k.pick('t', 'warp_id()', '(t // 8)', *at.own, self.element(at))} % {k.pick(3, 4)}"

    def loop(self, at):
        k = self.k
        i, is_ragged = k.fresh("i"), k.chance(self.raggedness)
        trips = self.own_trips(at) if is_ragged else self.common_trips(at)
        inner = replace(at, depth=at.depth + 1, loops=at.loops + 1)
        counted = replace(inner, common=(*at.common, i))
        if k.chance(0.3):
            k.line(f"{i}: i32 = 0")
            with k.block(f"while {i} < {trips}:"):
                k.line(f"{i} += 1")
                self.statements(counted, 3)
        elif is_ragged and k.chance(0.4):
            strided = f"t, {self.size * 2 + 40}, {self.size}"
            with k.block(f"for {i} in range({k.pick(strided, f'{trips}, 0, -1', f'{trips}, 3')}):"):
                self.statements(replace(inner, own=(*at.own, i)), 3)
        else:
            bounds = k.pick(trips, trips, f"1, 2 * ({trips}), 2")
            with k.block(f"for {i} in range({bounds}):"):
                self.statements(counted, 3)

    def call(self, at):
        k = self.k
        name = k.fresh("step")
        with k.block(f"def {name}():"):
            k.line("nonlocal w0, w1")
            inner = replace(at, depth=at.depth + 1, loops=0, in_function=True)
            self.statements(inner, 2)
            self.jump(inner)
            self.statements(inner, 2)
        k.line(f"{name}()")

    def statements(self, at, most):
        for _ in range(self.k.random.randint(1, most)):
            self.budget -= 1
            choices = {self.write: 5, self.read: 2}
            if at.loops or at.in_function:
                choices[self.jump] = 2
            if self.budget > 0 and at.depth < 4:
                choices |= {self.branch: 1.5, self.name_value: 0.7, self.call: self.calling}
                choices[self.loop] = [4, 1, 0][at.loops]
            self.k.weighted(choices)(at)

    def region(self):
        self.budget = self.k.random.randint(3, 8)
        self.k.weighted({self.branch: 3, self.loop: 1, self.call: 4 * self.calling})(Place())

    def tile_step(self):
        """The same arrays as tiles, whose elements other threads hold."""
        target, source = (self.k.pick(*self.arrays) for _ in range(2))
        self.k.line(f"{target.format('1:')} += {source.format(f':{self.size - 1}')}")
