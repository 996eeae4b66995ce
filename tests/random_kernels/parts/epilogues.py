"""A persistent loop over tiles, each a pipelined product and then a long epilogue.

Warpgroups may take such tiles in turn, or halves of them. Tiles overlap in the output and pass its
edges, so both the order of the stores and their clipping show in the result.
"""

import contextlib

from ..writer import CTAS, between

BLOCKS = 3  # tiles down an input
DEPTH = 32


class Epilogues:
    def __init__(self, k, feature):
        self.k = k
        self.rows, self.columns = k.pick((128, 64), (64, 128), (128, 128), (128, 256), (256, 128))
        self.output = (2 * self.rows + 8, 2 * self.columns - 8)
        self.i = self.j = None

    def choices(self):
        return {}

    def finish(self):
        pass

    def write(self):
        k = self.k
        k.tensor("A", "f16", (BLOCKS * self.rows, 4 * DEPTH), between(-2, 2), "AM, AK")
        k.tensor("B", "f16", (BLOCKS * self.columns, 4 * DEPTH), between(-2, 2), "BN, BK")
        k.line(f"a, b = shared(f16[{self.rows}, {DEPTH}]), shared(f16[{self.columns}, {DEPTH}])")
        with contextlib.ExitStack() as loops:
            for _ in range(k.pick(1, 1, 2)):
                index = k.fresh("t")
                count = k.pick("n % 4", "m % 3", "2", "3", f"{k.scalar()} % 3")
                loops.enter_context(k.loop_block(f"for {index} in range({count}):", index))
            self.i = k.bind("i", f"{k.scalar()} % {BLOCKS}")
            self.j = k.bind("j", f"{k.scalar()} % {BLOCKS}")
            if k.oddity(0.2):
                k.pick(k.jump, k.set_scalar)()
            self.store(self.epilogue(self.product()))

    def product(self):
        k = self.k
        acc = k.bind("acc", f"accumulator(f32[{self.rows}, {self.columns}])")
        for _ in range(k.pick(1, 1, 1, 2)):
            index, trips = k.fresh("k"), k.pick("n", "m", "3", f"{k.scalar()} % 5")
            with contextlib.ExitStack() as blocks:
                if k.chance(0.15):
                    blocks.enter_context(k.block(f"if {k.condition()}:"))
                header = f"for {index} in pipelined({trips}, stages={k.pick(1, 2, 3, 4)}):"
                blocks.enter_context(k.loop_block(header, index))
                if k.chance(0.15):
                    k.jump()
                k.line(f"copy(a, A.tile({self.rows}, {DEPTH})[{self.i}, {index}])")
                k.line(f"copy(b, B.tile({self.columns}, {DEPTH})[{self.j}, {index}])")
                k.line(f"gemm({acc}, a, b.T)")
        return acc

    def tile_of(self, tensor):
        return f"{tensor}.tile({self.rows}, {self.columns})[{self.i}, {self.j}]"

    def operand(self, value):
        k = self.k
        match k.pick(*"bbrrcsat", "self" if k.wildness else "s", "sum" if k.wildness else "a"):
            case "b":
                k.tensor("Bias", "f32", (self.output[1],), between(-3, 3), "ON")
                return f"Bias.tile({self.columns})[{self.j}]"
            case "r":
                k.tensor("Rows", "f16", (self.output[0],), between(-3, 3), "OM")
                return f"f32(load(Rows.tile({self.rows})[{self.i}]))[:, None]"
            case "t":
                k.tensor("Residual", "f16", self.output, between(-3, 3), "OM, ON")
                return f"f32({self.tile_of('Residual')})"
            case "a":
                return f"f32((arange({self.rows})[:, None] + 2 * arange({self.columns})) % 5)"
            case "self":
                return f"f32({self.tile_of(self.destination())})"
            case "sum":
                return f"max({value}, axis=1)[:, None]"
            case kind:
                return "2" if kind == "c" else f"f32({k.scalar()})"

    def epilogue(self, value):
        k = self.k
        for _ in range(k.pick(1, 2, 3, 3)):
            mixed = f"({value} {k.pick(*'+-*')} {self.operand(value)})"
            value = k.bind("y", f"minimum(maximum({mixed}, -9), 9) * 3 / 3")
        return value

    def destination(self):
        name = self.k.pick("D", "D", "D", "E")
        self.k.tensor(name, "f32", (CTAS, *self.output), between(0, 9), "G, OM, ON")
        return f"{name}[cta_id()]"

    def store(self, value):
        k = self.k
        for _ in range(k.pick(1, 1, 1, 2)):
            target = self.tile_of(self.destination())
            if k.chance(0.25):
                row, column = f"8 * ({k.scalar()} % 3)", f"8 * ({k.scalar()} % 3)"
                box = f"tile({self.rows}, {self.columns})[0, 0]"
                target = f"{self.destination()}[{row}:, {column}:].{box}"
            k.line(f"{k.pick('copy', 'copy', 'copy', 'atomic_add')}({target}, {value})")
