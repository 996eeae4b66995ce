"""Gemms into slices of an accumulator, from slices of operands and from constant tiles.

The accumulator starts with different small integers all over, so a write outside a slice shows.
"""

from ..writer import CTAS, between

DEPTH = 64


class GemmSlices:
    def __init__(self, k, feature):
        self.k = k
        self.is_constant = feature == "constant_operands"
        # How often an extent is off the tensor cores' grid, and how often an operand is constant.
        self.oddness = 0 if self.is_constant else k.pick(0.2, 0.5, 0.9)
        self.constancy = 0.7 if self.is_constant else 0.1 * ("constant_operands" in k.features)
        has_edges = {"shared_edges", "fragment_edges"} <= k.features and not self.is_constant
        self.overrun = k.pick(0, 0, 0.15) * has_edges  # how often a slice may pass an edge
        self.dtype = k.pick("f16", "f16", "bf16")
        self.rows = k.pick(64, 128) if k.threads >= 128 else 64
        self.columns = k.pick(32, 64, 128 if self.is_constant else 48)
        if k.chance(self.oddness / 3):
            self.rows, self.columns = k.pick(16, 24, 48, 70), k.pick(8, 20, 40)
        shape = f"f32[{self.rows}, {self.columns}]"

        k.tensor("GA", self.dtype, (self.rows, DEPTH), between(-3, 3))
        k.tensor("GB", self.dtype, (self.columns, DEPTH), between(-3, 3))
        k.tensor("GC", "f32", (CTAS, self.rows, self.columns), between(-99, 99))
        k.line(f"ga = shared({self.dtype}[{self.rows}, {DEPTH}])")
        k.line(f"gb = shared({self.dtype}[{self.columns}, {DEPTH}])")
        k.line("copy(ga, GA)")
        k.line("copy(gb, GB)")
        home = k.weighted({"accumulator": 5, "fragment": 2, "shared": 1})
        k.line(f"gc = {home}({shape})")
        if home != "accumulator" or k.chance(0.7):
            k.line("copy(gc, GC[cta_id()])")

    def choices(self):
        return {self.multiply: 4, self.multiply_in_loop: 6 * self.constancy, self.touch: 1.5}

    def finish(self):
        self.k.line("copy(GC[cta_id()], gc)")

    def extent(self, size, grid):
        if size < grid or self.k.chance(self.oddness):
            return self.k.pick(1, self.k.random.randint(1, size), min(size, self.k.pick(8, 16, 24)))
        return self.k.pick(size, grid * self.k.random.randint(1, size // grid))

    def span(self, size, extent, grid):
        k = self.k
        if k.chance(self.overrun):
            step = k.pick(1, 8, grid)
            first = k.bind("at", k.pick(size - min(step, size), f"({k.scalar()} % 4 - 1) * {step}"))
            return f"{first} : {first} + {extent}"
        if extent == size:
            return ":"
        step = k.pick(1, 1, 8) if k.chance(self.oddness) else grid
        places = (size - extent) // step + 1
        if k.chance(0.15):
            first = k.bind("at", f"{k.scalar()} % {places} * {step}")
            return f"{first} : {first} + {extent}"
        first = k.random.randrange(places) * step
        return f"{first}:{first + extent}"

    def constant(self, rows, depth):
        k = self.k
        tile = f"full({self.dtype}[{rows}, {depth}], {k.pick(1, 1, -2, 0)})"
        if k.chance(0.15):
            return f"({tile} * {self.dtype}({k.scalar()} % 3))"
        if k.chance(0.15):
            return f"({tile} + {self.dtype}(arange({depth}) % 2))"
        return k.bind("same", tile) if k.chance(0.3) else tile

    def operand(self, name, size, rows, depth):
        k = self.k
        key = f"[{self.span(size, rows, 8)}, {self.span(DEPTH, depth, 16)}]"
        return k.weighted({name + key: 6, name.upper() + key: 1, f"(-{name}{key})": 1})

    def gemm(self):
        """Writes the lines that a gemm needs, and gives its own."""
        k = self.k
        rows, columns = self.extent(self.rows, 64), self.extent(self.columns, 8)
        if self.is_constant:
            rows, columns = self.rows, self.columns
        depth = self.extent(DEPTH, 16)
        if k.chance(self.constancy):
            a = self.constant(rows, depth)
        else:
            a = self.operand("ga", self.rows, rows, depth)
        if k.chance(self.constancy / 4):
            b = self.constant(depth, columns)
        else:
            b = self.operand("gb", self.columns, columns, depth) + ".T"
        acc = f"gc[{self.span(self.rows, rows, 64)}, {self.span(self.columns, columns, 8)}]"
        return f"gemm({acc}, {a}, {b}{', accumulate=False' if k.chance(0.12) else ''})"

    def multiply(self):
        self.k.line(self.gemm())

    def multiply_in_loop(self):
        k = self.k
        gemm, index = self.gemm(), k.fresh("k")
        with k.loop_block(f"for {index} in range({k.pick('n', 'm', '3')}):", index):
            k.line(gemm)

    def touch(self):
        k = self.k
        shape = self.extent(self.rows, 64), self.extent(self.columns, 8)
        view = f"gc[{self.span(self.rows, shape[0], 64)}, {self.span(self.columns, shape[1], 8)}]"
        if k.chance(0.4):
            k.record("f32", shape, view)
        else:
            k.line(f"{view} {k.pick('+= 1', '*= -1', '= 5')}")
