"""Random kernels that move one tile from a tensor X to a tensor Y, and what NumPy says they do.

The tile takes a random route through shared memory and registers. Each end is a random view, whose
starts and edges are constants, launch arguments or values loaded on the device. A route that forces
a hardware path keeps to that path's documented rules, so a refusal is a failure too.
"""

import random
from dataclasses import dataclass, field

import numpy as np

TYPES = {"u8": np.uint8, "i16": np.int16, "f16": np.float16, "f32": np.float32, "i64": np.int64}
FILL = 7


@dataclass
class Number:
    """An index in the kernel: `multiple` times a value that is known at the time `known`."""

    known: str  # "compile", "launch" or "device"
    multiple: int
    slot: int
    value: int = 0

    def __str__(self):
        if self.known != "compile":
            return f"v{self.slot}"
        return str(self.value) if self.value >= 0 else f"i32({self.value})"

    def draw(self, rng, low, high):
        self.value = rng.randint(low // self.multiple, high // self.multiple) * self.multiple


@dataclass
class Axis:
    extent: int | None  # None: the axis is indexed
    start: Number
    cut: tuple[Number, Number] | None  # the tile is taken from tensor[low:high]


@dataclass
class End:
    """A view of X or Y."""

    name: str
    axes: list[Axis]
    is_transposed: bool
    is_aligned: bool

    def __str__(self):
        cuts = [f"{a.cut[0]} : {a.cut[1]}" if a.cut else ":" for a in self.axes]
        tile = [
            f"{a.start} : {a.start} + {a.extent}" if a.extent else str(a.start) for a in self.axes
        ]
        return f"{self.name}[{', '.join(cuts)}][{', '.join(tile)}]" + ".T" * self.is_transposed

    def signature(self, dtype):
        dims = ", ".join(f"{self.name}{d}" for d in range(len(self.axes)))
        return f"{self.name}: {dtype}[{dims}]"

    def draw(self, rng, vector, is_written, is_interior):
        """Sets the run-time numbers, and returns a shape for the tensor."""
        shape = []
        for axis in self.axes:
            extent = axis.extent or 1
            size = 3 * extent + 2 * vector if is_interior else rng.randint(1, 2 * extent + 3)
            if axis is self.axes[-1] and self.is_aligned and is_written:
                size = -(-size // vector) * vector
            shape.append(size)
            wild = not is_interior and rng.random() < 0.6
            ranges = [(axis.start, -extent * wild, size - 1 if wild else size // 4)]
            if axis.cut:
                ranges += [(axis.cut[0], -extent // 2 * wild, size // 4)]
                ranges += [(axis.cut[1], 0 if wild else size - 1, size + vector)]
            for number, low, high in ranges:
                if number.known != "compile":
                    number.draw(rng, low, high)
        return shape

    def places(self, shape):
        """For each element of the tile: its index in the tensor, and whether that exists."""
        lines = []
        for axis, size in zip(self.axes, shape, strict=True):
            low, high = (axis.cut[0].value, axis.cut[1].value) if axis.cut else (0, size)
            at = low + axis.start.value + np.arange(axis.extent or 1)
            lines.append(np.where((at >= max(low, 0)) & (at < min(high, size)), at, -1))
        tile = [a.extent for a in self.axes if a.extent]
        index = [grid.reshape(tile) for grid in np.meshgrid(*lines, indexing="ij")]
        if self.is_transposed:
            index = [grid.swapaxes(-1, -2) for grid in index]
        return index, np.all([grid >= 0 for grid in index], axis=0)


@dataclass
class Case:
    rng: random.Random
    dtype: str = ""
    shape: list[int] = field(default_factory=list)
    warps: int = 4
    fill: int = 0
    numbers: list[Number] = field(default_factory=list)
    declarations: list[str] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    scope: str | None = None
    x: End | None = None
    y: End | None = None

    @property
    def vector(self):
        """The elements in 16 bytes."""
        return 16 // np.dtype(TYPES[self.dtype]).itemsize

    def number(self, multiples, known=("compile", "launch", "device"), below=1):
        number = Number(self.rng.choice(known), self.rng.choice(multiples), len(self.numbers))
        number.draw(self.rng, -below // 4, below // 2)
        self.numbers.append(number)
        return number

    def end(self, name, path):
        rng = self.rng
        is_transposed = path == "threads" and len(self.shape) > 1 and rng.random() < 0.3
        extents = list(self.shape)
        if is_transposed:
            extents[-2:] = extents[:-3:-1]
        if len(extents) < 3 and rng.random() < 0.4:
            extents.insert(rng.randint(0, len(extents) - (path != "threads")), None)
        axes, may_slide = [], True
        for d, extent in enumerate(extents):
            is_strict = d == len(extents) - 1 and path != "threads"
            multiples = [self.vector] if is_strict else [1, self.vector, extent or 1]
            cut = None
            if rng.random() < 0.35:
                on_device = path != "tma" or (may_slide and not is_strict)
                known = ("launch", "device") if on_device else ("launch",)
                cut = (self.number(multiples, known), self.number(multiples, known))
                may_slide = False
            axes.append(Axis(extent, self.number(multiples, below=extent or 1), cut))
        return End(name, axes, is_transposed, path != "threads" or rng.random() < 0.75)

    def tile_type(self, shape=None):
        return f"{self.dtype}[{', '.join(map(str, shape or self.shape))}]"

    def shared(self, name, is_dense):
        """Declares a buffer and returns a view of it. A dense one is within TMA's reach."""
        rng, shape = self.rng, list(self.shape)
        row_bytes = shape[-1] * 16 // self.vector
        widths = [w for w in (32, 64, 128) if row_bytes % w == 0]
        if len(shape) > 1 and shape[-2] % 8 == 0 and widths and rng.random() < 0.7:
            layout = f"swizzled({rng.choice(widths)})"
            self.declarations += [
                f"{name} = shared({self.tile_type([2, *shape])}, layout={layout})"
            ]
            return f"{name}[P[0] % 2]"
        if is_dense:
            self.declarations += [f"{name} = shared({self.tile_type()}, layout={dense(shape)})"]
            return name
        margins = [rng.choice([0, 0, 1, self.vector]) for _ in shape]
        outer = [extent + margin for extent, margin in zip(shape, margins, strict=True)]
        layout = dense(outer, rng.sample(range(len(shape)), len(shape)))
        self.declarations += [f"{name} = shared({self.tile_type(outer)}, layout={layout})"]
        return f"{name}[{', '.join(f'{m} : {m + e}' for m, e in zip(margins, shape, strict=True))}]"

    def fragment_layout(self):
        """Deals the prime factors of the extents to threads and registers in a random order."""
        primes = [factors(extent) for extent in self.shape]
        parts = [p for some in primes for p in self.rng.sample(some, len(some))]
        strides, taken = [""] * len(parts), {"tx": 1, "m": 1}
        threads = 32 * self.warps
        for i in self.rng.sample(range(len(parts)), len(parts)):
            axis = "tx" if taken["tx"] * parts[i] <= threads else "m"
            strides[i] = f"{taken[axis]} @ {axis}"
            taken[axis] *= parts[i]
        if not parts or taken["m"] > 128:
            return None
        replicas = threads // taken["tx"]
        replica = f" + R[{replicas} : {taken['tx']} @ tx]" if replicas > 1 else ""
        return f"TileLayout(S[{tuple(parts)} : ({', '.join(strides)},)]{replica})"

    def fragment(self):
        layouts = [None, self.fragment_layout()]
        if len(self.shape) == 2 and self.warps == 4:
            rows, columns = self.shape
            if rows % 64 == 0 and columns % 8 == 0:
                layouts += ["wgmma_fragment()"] * 3
        layout = self.rng.choice(layouts)
        self.body += [f"t = fragment({self.tile_type()}{f', layout={layout}' if layout else ''})"]
        return "t"

    def load(self, into, path):
        self.x = self.end("X", path)
        forced = f'dispatch="{path}"'
        style = self.rng.random()
        if path == "threads" or (path == "tma" and style < 0.5):
            self.body += [f"copy({into}, {self.x}, {forced})"]
        elif path == "cp_async" and style < 0.5:
            self.body += [
                f"copy_async({into}, {self.x})",
                "copy_commit()",
                "copy_wait(0)",
            ]
        else:
            threads = {None: 32 * self.warps, "warp": 32, "thread": 1}[self.scope]
            self.declarations += [f"landed = mbarrier(1, count={threads})"]
            expected = f"expect_bytes={into}.nbytes if thread_id() == 0 else 0" * (path == "tma")
            self.body += [
                f"copy_async({into}, {self.x}, barrier=landed[0], {forced})",
                f"landed[0].arrive({expected})",
                "landed[0].wait(0)",
            ]
        if path == "cp_async":  # it writes as a thread does, and TMA may read the tile next
            self.body += ['fence("async")', "sync()"]

    def store(self, source, path):
        self.y = self.end("Y", path)
        if path == "threads" or self.rng.random() < 0.5:
            self.body += [f'copy({self.y}, {source}, dispatch="{path}")']
        else:
            self.body += ['fence("async")', "sync()", f"copy_async({self.y}, {source})"]
            self.body += ["copy_commit()", "copy_wait(0)"]

    def source(self):
        scalars = [f"p{n.slot}: i32" for n in self.numbers if n.known == "launch"]
        tensors = [self.x.signature(self.dtype), self.y.signature(self.dtype), "P: i32[SLOTS]"]
        lines = [f"launch(grid=1, warps={self.warps})", *self.declarations]
        for n in self.numbers:
            if n.known != "compile":
                value = f"p{n.slot}" if n.known == "launch" else f"P[{n.slot}]"
                lines += [f"{n} = {value} * {n.multiple}"]
        if self.scope:
            lines += [f"with one({self.scope}):", *(f"    {line}" for line in self.body)]
        else:
            lines += self.body
        header = f"@kernel\ndef move({', '.join(tensors + scalars)}):\n"
        return header + "".join(f"    {line}\n" for line in lines)

    def tensor(self, end, shape):
        """Random data, as a window of a larger array."""
        margin = -shape[-1] % self.vector + self.vector if end.is_aligned else 3
        data = np.random.default_rng(self.rng.getrandbits(32))
        whole = data.integers(8, 120, [*shape[:-1], shape[-1] + margin]).astype(TYPES[self.dtype])
        return whole, (..., slice(0, shape[-1]) if end.is_aligned else slice(1, shape[-1] + 1))

    def trials(self):
        """Yields the arguments of a launch, the array around Y, and what that must hold afterwards.

        Most random views miss each other, so all but the last are drawn again until data moves.
        """
        for is_interior, attempts in [(True, 30), *[(False, 30)] * 4, (False, 1)]:
            for _ in range(attempts):
                args, y, expected = self.trial(is_interior)
                if np.any((expected != y) & (expected != self.fill)):
                    break
            yield args, y, expected

    def trial(self, is_interior):
        x, x_window = self.tensor(self.x, self.x.draw(self.rng, self.vector, False, is_interior))
        y, y_window = self.tensor(self.y, self.y.draw(self.rng, self.vector, True, is_interior))
        index, exists = self.x.places(x[x_window].shape)
        tile = np.where(exists, x[x_window][tuple(index)], self.fill)
        index, exists = self.y.places(y[y_window].shape)
        expected = y.copy()
        expected[y_window][tuple(grid[exists] for grid in index)] = tile[exists]
        values = [n.value // n.multiple for n in self.numbers]
        scalars = [v for v, n in zip(values, self.numbers, strict=True) if n.known == "launch"]
        return [x[x_window], y[y_window], np.array(values, np.int32), *scalars], y, expected


def factors(n):
    divisor = next((d for d in range(2, n + 1) if n % d == 0), None)
    return [divisor, *factors(n // divisor)] if divisor else []


def dense(shape, order=None):
    strides, size = [0] * len(shape), 1
    for d in order or reversed(range(len(shape))):
        strides[d], size = size, size * shape[d]
    return f"TileLayout(S[{tuple(shape)} : {tuple(strides)}])"


def random_shape(rng, vector, in_whole_vectors):
    """At most 32 KiB. Rows in whole vectors are within the reach of TMA and cp.async."""
    while True:
        shape = [rng.choice([1, 2, 3, 5, 8, 16, 24, 64, 64, 128]) for _ in range(rng.randint(0, 2))]
        vectors = rng.choice([1, 2, 3, 4, 8, 8, 16, 48])
        odd = not in_whole_vectors and rng.random() < 0.4
        shape.append(rng.choice([1, 2, 7, 12, 33, 100]) if odd else vectors * vector)
        if np.prod(shape) <= 2048 * vector:
            return shape


def make_case(seed):
    rng = random.Random(seed)
    case = Case(rng, dtype=rng.choice(list(TYPES)), warps=rng.choice([1, 2, 3, 4, 4, 4, 8]))
    route = rng.choice(["direct", "registers", "shared", "shared", "shared, registers, shared"])
    is_staged = "shared" in route
    load = rng.choice(["threads", "tma", "tma", "cp_async"]) if is_staged else "threads"
    store = rng.choice(["threads", "tma"]) if is_staged else "threads"
    case.shape = random_shape(rng, case.vector, (load, store) != ("threads", "threads"))
    if "registers" not in route:
        case.scope = rng.choice([None, None, None, "warp", "thread"])
    else:
        case.warps = max(case.warps, int(np.prod(case.shape)) // 4096 + 1)

    if route == "direct":
        case.x = case.end("X", load)
        case.store(case.x, store)
    elif route == "registers" and rng.random() < 0.5:
        case.x, case.fill = case.end("X", load), FILL
        case.store(f"load({case.x}, fill={FILL})", store)
    elif route == "registers":
        case.load(case.fragment(), load)
        case.store("t", store)
    else:
        tile = case.shared("a", load != "threads" or store != "threads")
        case.load(tile, load)
        if "registers" in route:
            second = case.shared("b", store != "threads")
            case.body += [f"copy({case.fragment()}, {tile})", f"copy({second}, t)"]
            tile = second
        case.store(tile, store)
    return case
