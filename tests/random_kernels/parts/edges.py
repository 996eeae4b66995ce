"""Tiles that reach past the edges of tensors, shared buffers and fragments, and of their slices."""

from typing import NamedTuple

from ..writer import CTAS, between

# Some would be inside a small tensor if they, or a tile's start, wrapped to 32 bits.
FAR = {
    "i32": [0, 1, 2**26, 2**28, 2**29, 2**30 + 1, 2**31 - 1, -(2**31), -(2**29)],
    "u32": [0, 1, 2**28, 2**31, 2**31 + 1, 2**32 - 1],
    "i64": [0, 1, 2, 2**31, 2**32, 2**32 + 1, 2**32 - 1, -(2**32), 1 - 2**32, 2**60, 2**62 + 1],
    "u64": [0, 1, 2**32, 2**32 + 1, 2**63, 2**64 - 1],
}


class Buffer(NamedTuple):
    text: str
    shape: tuple
    space: str


class Edges:
    def __init__(self, k, feature):
        self.k, self.dtype = k, k.pick("i32", "i32", "f32", "f16", "i16", "u8", "i64")
        self.wideness = {"wide_indices": 0.4}.get(feature, 0.04 * ("wide_indices" in k.features))
        self.filling = {"fill": 0.8}.get(feature, 0.15 * ("fill" in k.features))
        shape, values = (k.pick(9, 20, 33), k.pick(48, 80)), between(1, 100)
        extents = k.pick("XM, XN", None)
        self.input = Buffer(k.tensor("X", self.dtype, shape, values, extents), shape, "tensor")

        spaces = [space for space in ("shared", "fragment") if f"{space}_edges" in k.features]
        first = feature.removesuffix("_edges") if feature.endswith("_edges") else "tensor"
        # The compiler drops the clipping where it can bound an index, so some nearly have a bound.
        self.cursory = k.pick(0.1, 0.1, 0.8)
        k.line(f"cursor: i32 = {k.pick(0, 0, 1, 'n % 2')}")
        self.kept = []  # what is on the chip, with its shape
        self.buffers = [self.declare(space) for space in (first, k.pick("tensor", *spaces))]

    def declare(self, space):
        k = self.k
        if space == "tensor":
            shape = k.pick(5, 12, 20), k.pick(16, 48)
            name = k.tensor(k.fresh("W"), self.dtype, (CTAS, *shape), between(1, 100))
            return Buffer(f"{name}[cta_id()]", shape, space)
        rows, columns = k.pick(5, 8, 9, 16), k.pick(20, 24, 32, 37, 48)
        if space == "shared" and k.chance(0.3):  # a stage, whose neighbour must stay as it is
            stages = k.bind("s", f"shared({self.dtype}[2, {rows}, {columns}])")
            k.line(f"{stages}[:] = X[:{rows}, :{columns}]")
            self.kept += [(f"{stages}[{stage}]", (rows, columns)) for stage in (0, 1)]
            return Buffer(f"{stages}[{k.pick(0, 1, 'n % 2', 'n % 3')}]", (rows, columns), space)
        name = k.bind(space[0], f"{space}({self.dtype}[{rows}, {columns}])")
        k.line(f"copy({name}, X[:{rows}, :{columns}])")
        self.kept.append((name, (rows, columns)))
        return Buffer(name, (rows, columns), space)

    def choices(self):
        choices = {self.read: 3, self.write: 3, self.move: 2, self.add_up: 1, self.stage: 1.5}
        return choices | {self.step: 2 * self.cursory, self.walk: 8 * self.cursory}

    def finish(self):
        for text, shape in self.kept:
            self.k.record(self.dtype, shape, text)

    # Views

    def far(self, *dtypes):
        k = self.k
        dtype = k.pick(*dtypes)
        name = k.scalar_parameter(f"far_{dtype}", dtype, FAR[dtype])
        if dtype == "i64" and k.chance(0.5):
            return k.pick(f"({name} + i64({k.scalar()} % 2))", f"(i64({k.scalar()} % 3) << 32)")
        return name

    def index(self, count):
        """Of one of `count` tiles, or of one beyond them."""
        k = self.k
        if k.chance(self.wideness):
            return self.far(*FAR)
        if k.chance(self.cursory):
            limit = count - k.pick(1, 1, 0)
            near = k.pick("cursor - 1", "cursor + 1", f"min(cursor, {limit})", f"cursor & {limit}")
            return k.pick(0, 0, "cursor", "cursor", near)
        if k.chance(0.35):
            return k.pick(count - 1, k.random.randrange(count))
        return f"{k.scalar()} % {count + k.pick(0, 0, 1)}{k.pick('', '', '', ' - 1')}"

    def span(self, size, extent, space):
        k = self.k
        if space == "tensor" and k.chance(self.wideness / 2):  # these do not wrap in the brackets
            first = f"{self.far('i32')} * {k.pick(1, 4, 8, extent)}"
            return f"{first} : {first} + {extent}"
        if k.chance(0.35):
            first = k.random.randrange(size)
            return f"{first}:{first + extent}"
        step = k.pick(1, 3, 4, 8)
        start = f"{k.scalar()} * {step} % {size + step} - {k.pick(0, 0, step)}"
        first = k.bind("at", self.far("i64") if k.chance(self.wideness) else start)
        return f"{first} : {first} + {extent}"

    def bounds(self, size):
        """A slice with edges of its own, and about how long it is."""
        k = self.k
        low, high = k.pick(0, 0, 1, 4), size - k.pick(0, 0, 1, 4)
        if high <= low or k.chance(0.4):
            return ":", size
        if k.chance(self.wideness):
            return f"{low} : {self.far('i64', 'u32', 'u64')}", size
        if k.chance(0.5):
            return f"{k.pick(low, f'{k.scalar()} % 5 - 2')} : {high + 2} - {k.scalar()} % 7", size
        return f"{low}:{high}", high - low

    def view(self, buffer, shape):
        k = self.k
        text, sizes = buffer.text, buffer.shape
        if k.chance(0.3):
            slices, sizes = zip(*map(self.bounds, sizes), strict=True)
            text += f"[{', '.join(slices)}]"
        if len(shape) == 1:
            text, sizes = f"{text}[{self.index(sizes[0])}]", sizes[1:]
        is_turned = len(shape) == 2 and k.chance(0.1)
        pairs = list(zip(sizes, shape[::-1] if is_turned else shape, strict=True))
        if k.chance(0.6):
            indices = [str(self.index(-(-size // extent))) for size, extent in pairs]
            text += f".tile({', '.join(str(extent) for _, extent in pairs)})[{', '.join(indices)}]"
        else:
            text += f"[{', '.join(self.span(*pair, buffer.space) for pair in pairs)}]"
        return text + ".T" * is_turned

    def shape(self):
        rows = () if self.k.chance(0.2) else (self.k.pick(1, 3, 4, 8, 8),)
        return *rows, self.k.pick(5, 8, 16, 16, 32)

    def source(self, shape):
        return self.view(self.k.pick(self.input, *self.buffers * 2), shape)

    def target(self, shape):
        return self.view(self.k.pick(*self.buffers), shape)

    def fill(self):
        return f", fill={self.k.pick(1, 7, 111)}" if self.k.chance(self.filling) else ""

    def operand(self, shape):
        source, fill = self.source(shape), self.fill()
        return f"load({source}{fill})" if fill or self.k.chance(0.2) else source

    # Statements

    def read(self):
        shape = self.shape()
        self.k.record(self.dtype, shape, self.operand(shape) + self.k.pick("", " + 1"))

    def write(self):
        k, shape = self.k, self.shape()
        target = self.target(shape)
        value = k.pick(k.random.randint(101, 120), f"{self.operand(shape)} + 1")
        if self.dtype in ("i32", "f32") and not target.startswith("f") and k.chance(0.15):
            k.line(f"atomic_add({target}, {self.dtype}(arange({shape[-1]})))")
        else:
            k.line(f"{target}[:] {k.pick('=', '=', '+=')} {value}")

    def move(self):
        shape = self.shape()
        self.k.line(f"copy({self.target(shape)}, {self.source(shape)}{self.fill()})")

    def add_up(self):
        shape = self.shape()
        axis = self.k.random.randrange(len(shape))
        value = f"{self.k.pick('sum', 'min')}(i32({self.operand(shape)}), axis={axis})"
        self.k.record("i32", shape[:axis] + shape[axis + 1 :], value)

    def step(self):
        k = self.k
        k.line(k.pick(*["cursor += 1"] * 4, "cursor -= 1", "cursor = 1 - cursor", "cursor ^= 1"))
        if k.chance(0.6):
            k.line(f"if {self.test_of_cursor()}: cursor = {k.pick(0, 0, 1)}")

    def test_of_cursor(self):
        k = self.k
        test = f"cursor {k.pick('<', '<=', '==', '==', '!=', '>=', '>')} {k.pick(0, 1, 2, 2, 3)}"
        return k.pick(test, test, test, f"not {test}", f"{test} {k.pick('and', 'or')} n > 2")

    def walk(self):
        """A loop that steps the cursor, with a use of it that a branch or a jump may guard."""
        k = self.k
        index, steps_first, guard = k.fresh("k"), k.chance(0.5), k.pick("if", "jump", None)
        with k.loop_block(f"for {index} in range({k.pick('n', '2', '4')}):", index):
            if steps_first:
                self.step()
            if guard == "jump":
                k.line(f"if {self.test_of_cursor()}: {k.pick('break', 'continue')}")
            with k.block(f"if {self.test_of_cursor() if guard == 'if' else True}:"):
                k.pick(self.read, self.write)()
            if not steps_first:
                self.step()

    def stage(self):
        """A load that the scheduler may run early, and by TMA."""
        k = self.k
        shape, index = (k.pick(4, 8), k.pick(16, 32)), k.fresh("k")
        stage = k.bind("stage", f"shared({self.dtype}[{shape[0]}, {shape[1]}])")
        with k.loop_block(f"for {index} in pipelined({k.pick('n', '3')}, stages=2):", index):
            k.line(f"copy({stage}, {self.view(self.input, shape)}{self.fill()})")
            k.record("i32", shape, f"i32({stage})")
