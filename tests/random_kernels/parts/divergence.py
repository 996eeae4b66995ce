"""Per-thread code whose threads exchange values, in branches and loops on which they differ.

A line may read any element of an array, and writes at an index that differs in every thread. Some
indices are affine, so that the compiler can tell when a thread meets only itself, and some are not.
"""

import contextlib
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..writer import CTAS, between


@dataclass(frozen=True)
class Place:
    common: tuple = ()  # small values on which the threads that run a line agree
    distinct: tuple = ("spot",)  # indices that no two threads share
    own: tuple = ("t", "w0", "w1")  # values that differ among the threads
    depth: int = 0
    loops: int = 0
    is_divergent: bool = False
    may_return: bool = False
    in_each_warp: bool = False  # where a warp keeps to its own 32 elements


class Array(NamedTuple):
    form: str  # of an element, with {} for the index
    dtype: str = "i32"

    def read(self, index):
        element = self.form.format(index)
        return element if self.dtype == "i32" else f"i32({element})"

    def converted(self, value):
        return value if self.dtype == "i32" else f"{self.dtype}({value})"


class Divergence:
    def __init__(self, k, feature):
        self.k, self.size = k, k.threads
        self.raggedness = {"ragged_loops": 0.6}.get(feature, 0.1 * ("ragged_loops" in k.features))
        self.calling = {"returns": 0.8}.get(feature, 0.05 * ("returns" in k.features))
        size, length = self.size, 2 * self.size + 16
        k.tensor("Y", "i32", (CTAS, 2, length), between(0, 999))
        k.tensor("Z", "i32", (CTAS, 4, length), between(0, 0))
        k.tensor("Order", "i32", (size,), lambda numbers, shape: numbers.permutation(size))
        k.line("t = thread_id()")
        self.narrow = k.pick("u8", "i16", "i64")  # threads share a word, or take two each
        k.line(f"sa, sb = shared(i32[{length}]), shared(i32[2, {length}])")
        k.line(f"sc = shared({self.narrow}[{length}])")
        k.line("copy(sa, Y[cta_id(), 0] + 1000)")
        k.line("copy(sb, Y[cta_id()] + 2000)")
        k.line(f"copy(sc, {self.narrow}(Y[cta_id(), 1]))")
        k.line("w0: i32 = t")
        k.line("w1: i32 = 1")
        k.line("spot: i32 = t")
        k.line("mine = local(i32[2])")
        k.line("mine[0], mine[1] = 3 * t, 1")
        in_shared = [
            *map(Array, ["sa[{}]", "sb[0, {}]", "sb[1, {}]"]),
            Array("sc[{}]", self.narrow),
        ]
        in_tensor = [Array("Y[cta_id(), 0, {}]"), Array("Y[cta_id(), 1, {}]")]
        # With few arrays, most lines depend on the one before.
        arrays = k.pick(in_shared, in_tensor, in_shared + in_tensor)
        self.arrays = k.random.sample(arrays, k.pick(1, 2, 2))
        self.affinity = k.pick(0.1, 0.5, 0.9)
        self.budget = 0

    def choices(self):
        return {self.region: 6, self.tile_step: 1, self.one_thread_step: 0.5, self.move: 1}

    def finish(self):
        k = self.k
        k.line("Z[cta_id(), :2], Z[cta_id(), 2], Z[cta_id(), 3] = sb, sa, i32(sc)")
        k.record("i32", (), "w0 + 7 * mine[0]")
        k.record("i32", (), "w1 + 7 * mine[1]")
        if self is k.parts[-1] and k.chance(self.calling / 2):  # threads leave the kernel itself
            self.budget = 4
            self.leave_early(Place(may_return=True))

    # Expressions

    def common(self, at):
        return self.k.pick(*at.common * 2, self.k.scalar(), self.k.pick("1", "5", "33"))

    def affine(self, at):
        k = self.k
        base = k.pick("t", "t", "t", "t", "2 * t", f"{self.size} - t", *at.distinct)
        return base + k.pick("", "", "", " + 1", " + x", *(f" + {name}" for name in at.common))

    def permutation(self, at):
        k = self.k
        if not at.in_each_warp and k.chance(self.affinity):
            return self.affine(at)
        t, size = ("lane_id()", 32) if at.in_each_warp else ("t", self.size)
        shifted = f"({k.pick('', '', '5 * ', '-')}{t} + {self.common(at)} * {k.pick(1, 32, 37)})"
        flipped = f"({t} ^ {k.pick(1, 16, 32 if size % 64 == 0 else 31)})"
        forms = {t: 4, f"{size - 1} - {t}": 2, flipped: 2, f"{shifted} % {size}": 4}
        if at.in_each_warp:
            return f"32 * warp_id() + {k.weighted(forms)}"
        return k.weighted(forms | {"Order[t]": 1})

    def element(self, at):
        k = self.k
        base, size = ("32 * warp_id() + ", 32) if at.in_each_warp else ("", self.size)
        scattered, single = (f"{base}{x} % {size}" for x in (k.pick(*at.own), self.common(at)))
        index = k.weighted({self.permutation(at): 6, scattered: 1, single: 1, "t // 2 * 2": 0.5})
        return k.pick(*self.arrays).read(index)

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
        return f"{self.k.pick(*at.common * 2, self.k.scalar())} % 3 == {self.k.pick(0, 1, 2)}"

    # Statements

    def write(self, at):
        k = self.k
        array = k.pick(*self.arrays)
        target, value = array.form.format(self.permutation(at)), array.converted(self.value(at))
        forms = {f"{target} = {value}": 6, f"{target} += {value}": 2}
        forms[f"atomic_add({target}, {value})"] = 0.5 * (array.dtype in ("i32", "i64"))
        k.line(k.weighted(forms))

    def write_all(self, at):
        """One line with a write to each array, as in a swap."""
        targets = [array.form.format(self.permutation(at)) for array in self.arrays]
        values = [array.converted(self.element(at)) for array in self.arrays]
        self.k.line(f"{', '.join(targets)} = {', '.join(values)}")

    def read(self, at):
        name = self.k.pick("w0", "w0", "w1", "w1", f"mine[{self.k.pick(*at.own)} % 2]")
        self.k.line(f"{name} = 5 * {name} + ({self.value(at)})")

    def step_aside(self, at):
        """Whichever threads do this, their spots stay apart."""
        self.k.line(f"spot = (spot + {self.size}) % {2 * self.size}")

    def write_alone(self, at):
        k = self.k
        array, index = k.pick(*self.arrays), f"{k.pick(*at.own, self.common(at))} % {self.size}"
        with k.block(f"if t == {self.common(at)} * 9 % {self.size}:"):
            k.line(f"{array.form.format(index)} = {array.converted(self.value(at))}")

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
        jumps = ["break", "continue"] * bool(at.loops) + ["return"] * at.may_return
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
            is_endless = k.chance(0.25)
            with k.block("while True:" if is_endless else f"while {i} < {trips}:"):
                if is_endless:
                    k.line(f"if {i} >= {trips}: break")
                k.line(f"{i} += 1")
                self.statements(counted, 3)
        elif k.chance(0.08):
            with k.block(f"for {i} in unroll(2):"):
                self.statements(counted, 2)
        elif is_ragged and k.chance(0.25):
            step = k.pick(self.size, self.size, self.size // 2 + 1)
            with k.block(f"for {i} in range(t, {2 * self.size - 7}, {step}):"):
                self.statements(replace(inner, distinct=(*at.distinct, *[i] * 4)), 3)
        elif is_ragged and k.chance(0.25):
            with k.block(f"for {i} in range({trips}, {k.pick('0, -1', '3')}):"):
                self.statements(replace(inner, own=(*at.own, i)), 3)
        else:
            bounds = k.pick(trips, trips, f"1, 2 * ({trips}), 2")
            with k.block(f"for {i} in range({bounds}):"):
                self.statements(counted, 3)

    def leave_early(self, at):
        self.statements(at, 2)
        self.jump(at)
        self.statements(at, 2)

    def call(self, at):
        k = self.k
        name = k.fresh("step")
        with k.block(f"def {name}():"):
            k.line("nonlocal w0, w1, spot")
            self.leave_early(replace(at, depth=at.depth + 1, loops=0, may_return=True))
        k.line(f"{name}()")

    def statements(self, at, most):
        for _ in range(self.k.random.randint(1, most)):
            self.budget -= 1
            choices = {self.write: 5, self.read: 2, self.write_all: 0.5, self.step_aside: 0.3}
            choices[self.write_alone] = 0 if at.in_each_warp else 0.5
            if at.loops or at.may_return:
                choices[self.jump] = 2
            if self.budget > 0 and at.depth < 4:
                choices |= {self.branch: 1.5, self.name_value: 0.7, self.call: self.calling}
                choices[self.loop] = [4, 1, 0][at.loops]
            self.k.weighted(choices)(at)

    def region(self):
        k = self.k
        self.budget, in_each_warp = k.random.randint(3, 8), k.chance(0.12)
        start = k.weighted(
            {self.branch: 3, self.loop: 1.5, self.name_value: 0.7, self.call: 4 * self.calling}
        )
        with k.block("with each(warp):") if in_each_warp else contextlib.nullcontext():
            start(Place(in_each_warp=in_each_warp))

    def tile_step(self):
        """The same array as a tile, whose elements other threads hold."""
        form = self.k.pick(*self.arrays).form
        first = self.k.pick(0, 1, self.size)
        target, source = form.format(f"{first}:{first + self.size}"), form.format(f":{self.size}")
        self.k.line(f"{target} += {source}")

    def move(self):
        """The same index then names another thread's element."""
        self.k.line(f"spot = (spot + {self.k.pick(1, 32, 45)}) % {self.size}")

    def one_thread_step(self):
        k = self.k
        target, source = k.pick(*self.arrays), k.pick(*self.arrays)
        to, origin = (f"{k.scalar()} * 19 % {self.size}" for _ in range(2))
        with k.block("with one(thread):"):
            k.line(f"{target.form.format(to)} += {target.converted(source.read(origin))}")
