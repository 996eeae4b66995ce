"""A pipelined loop of up to five gemms that feed one another, with state carried between trips.

Results are clamped before they become operands, and state is only ever scaled by 1, 0 or -1. So all
values stay whole and far below 2^24, and every order of summation gives the same bits.
"""

import contextlib
from typing import NamedTuple

from ..control import TABLE
from ..writer import CTAS, between

BLOCKS = 4  # tiles down an input, and pages in a cache
TALL = 64  # the fewest rows that the large MMAs take
REGISTERS = 96  # of accumulators in a thread, past which new ones are narrow
SHARED_BYTES = 80 * 1024  # of operands, likewise


class Tile(NamedTuple):
    text: str
    rows: int
    columns: int
    is_result: bool = False  # an f32 accumulator; any other has the operands' type

    @property
    def shape(self):
        return self.rows, self.columns

    @property
    def T(self):
        return self._replace(text=f"{self.text}.T", rows=self.columns, columns=self.rows)


def signs(numbers, shape):
    return 2 * numbers.integers(0, 2, shape) - 1


class GemmChains:
    def __init__(self, k, feature):
        self.k = k
        self.dtype = k.pick("f16", "bf16")
        self.rows = k.pick(64, 64, 128) if k.threads == 128 else k.pick(128, 128, 128, 64)
        self.widths = k.pick((32, 32), (32, 64), (32, 64), (64, 64), (16, 64))
        self.room = REGISTERS
        if k.threads == 256 and k.chance(0.15):  # these outgrow TMEM unless it is reused
            self.widths, self.room = (64, 128, 128), 3 * REGISTERS
        self.is_square = k.threads == 256 and k.chance(0.12)  # so that operands go over results
        if self.is_square:
            self.rows, self.widths, self.room = 128, (128,), 4 * REGISTERS
        self.restlessness = k.pick(0, 0, 0, 0.1, 0.25)  # how often a branch or a jump comes
        self.registers = self.shared_bytes = 0
        self.tiles = []  # those that this line can read
        self.unread = []  # results that nothing has used yet
        self.carried = []
        self.declarations, self.prologue, self.epilogue = [], [], []
        self.index = self.trips = self.turn = None
        k.line("clamp = lambda t: minimum(maximum(t, -3), 3)")

    def choices(self):
        return {}

    def finish(self):
        pass

    # The loop

    def write(self):
        k = self.k
        with self.gap(self.declarations), self.persistent_loop():
            with self.gap(self.prologue):
                self.index = k.fresh("k")
                self.trips = k.pick(*"nnnmm", "3", "(n + 1)", f"{k.scalar()} % 5", k.pick("0", "1"))
                first = k.pick(0, 0, 0, f"{k.scalar()} % 2")
                loop = f"pipelined({first}, {self.trips}, stages={k.pick(1, 2, 2, 2, 3, 4)})"
                with k.loop_block(f"for {self.index} in {loop}:", self.index):
                    self.chain(
                        k.pick(*(4, 5) if self.is_square else (1, 2, 2, 2, 3, 3, 4, 4, 5, 5))
                    )
            for text in self.epilogue:
                k.line(text)

    @contextlib.contextmanager
    def gap(self, lines):
        """Puts on this line whatever `lines` holds when the block ends."""
        at, indent = len(self.k.lines), "    " * self.k.depth
        yield
        self.k.lines[at:at] = [indent + text for text in lines]

    @contextlib.contextmanager
    def persistent_loop(self):
        k = self.k
        if k.chance(0.6):
            self.turn = "cta_id()"
            yield
            return
        index, count = k.fresh("t"), k.pick("2", "3", "m % 4")
        self.turn = f"{index} * {CTAS} + cta_id()"
        with k.loop_block(f"for {index} in range({count}):", index):
            yield

    def chain(self, gemms):
        """Writes so many gemms, and sees that each result reaches the output."""
        k, outer = self.k, list(self.tiles)
        while gemms:
            self.interlude()
            if k.chance(self.restlessness):
                count = k.random.randint(1, min(gemms, 2))
                with k.block(f"if {k.condition()}:"):
                    self.chain(count)
                if gemms > count and k.chance(0.3):
                    with k.block("else:"):
                        self.chain(1)
                    count += 1
            else:
                count = self.gemm(gemms)
            gemms -= count
        self.interlude()
        for tile in [tile for tile in self.unread if tile not in outer]:
            self.consume(tile)
        self.tiles = outer

    def interlude(self):
        k = self.k
        if k.chance(self.restlessness):
            k.jump()
        if k.chance(k.wildness):
            k.statement()
        results = [tile for tile in self.tiles if tile.is_result]
        if results and k.chance(0.3):
            k.pick(self.mask, self.shift, self.shift, self.running_maximum)(results[-1])
        if self.tiles and k.chance(0.15):
            k.pick(self.add_up, self.consume)(k.pick(*self.tiles))

    # Tensors

    def block_index(self):
        k = self.k
        if k.chance(0.2):
            return f"{k.scalar()} % {BLOCKS}"
        return k.pick(*[f"{self.index} % {BLOCKS}"] * 3, self.index, self.page(self.index))

    def page(self, position):
        return f"I[({position}) % {TABLE}] % {BLOCKS}"

    def matrix(self, rows, columns):
        """The tiles of an input, whose last row and column of tiles are clipped."""
        name, shape = f"X{rows}x{columns}", (BLOCKS * rows - 5, CTAS * columns - 8)
        self.k.tensor(name, self.dtype, shape, between(-2, 2), f"M{name}, N{name}")
        return f"{name}.tile({rows}, {columns})"

    def cache(self, rows, columns, page, span):
        """Some rows of a page, in a tensor that may have a dimension of heads."""
        heads = self.k.pick((), (CTAS,))
        name = f"P{rows}x{columns}{'h' * len(heads)}"
        self.k.tensor(name, self.dtype, (BLOCKS, rows, *heads, columns), between(-2, 2))
        return f"{name}[{page}, {span}{', cta_id()' * len(heads)}]"

    def output(self, dtype, shape):
        """A tile that is this CTA's alone, on this turn of the persistent loop."""
        name, extents = self.k.fresh("Y"), (3 * CTAS * shape[0] - 8, *shape[1:])
        self.k.tensor(name, dtype, extents, between(0, 9))
        return f"{name}.tile{shape}[{self.turn}{', 0' * (len(shape) - 1)}]"

    def scales(self, tile):
        """A small load of signs that broadcasts over the tile: a column, a row or a scalar."""
        k = self.k
        k.tensor("Signs", "f32", (BLOCKS * 128 - 4,), signs, "SIGNS")
        axis = k.pick(0, 0, 1, None)
        if k.chance(0.25):  # down a column of a table, whose type may be narrow
            dtype = k.pick("f32", self.dtype)
            table, column = f"Table_{dtype}", f"{k.pick(self.index, k.scalar())} % 8"
            k.tensor(table, dtype, (128, 8), signs)
            if axis is None:
                return k.bind("sign", f"f32({table}[cta_id(), {column}])")
            row = k.bind("signs", f"f32(load({table}[:{tile.shape[axis]}, {column}]))")
            return row + "[:, None]" * (axis == 0)
        if axis is None:
            return k.bind("sign", f"Signs[{k.scalar()} % 64]")
        span = k.pick("", "", "", f"[{self.page(k.scalar())} : 99 + {self.page('cta_id()')}]")
        row = k.bind("signs", f"load(Signs{span}.tile({tile.shape[axis]})[{self.block_index()}])")
        return row + "[:, None]" * (axis == 0)

    # Operands

    def buffer(self, stem, rows, columns):
        name = self.k.fresh(stem)
        self.declarations.append(f"{name} = shared({self.dtype}[{rows}, {columns}])")
        self.shared_bytes += 2 * rows * columns
        return name

    def load(self, rows, columns, is_resident):
        k, column = self.k, self.k.pick(0, 0, 0, 1, "cta_id()")
        if not is_resident and self.registers < self.room and k.chance(0.1):
            name = k.bind(
                "x", f"load({self.matrix(rows, columns)}[{self.block_index()}, {column}])"
            )
            self.shared_bytes += 2 * rows * columns
            self.tiles.append(Tile(name, rows, columns))
            return self.tiles[-1]
        name = self.buffer("x", rows, columns)
        if is_resident:
            row = k.pick(f"({self.turn}) % {BLOCKS}", f"({self.turn}) % {BLOCKS}", 0)
            sign = k.pick("", "", "", "-")  # with one, the threads write the buffer
            self.prologue.append(
                f"copy({name}, {sign}{self.matrix(rows, columns)}[{row}, {column}])"
            )
        elif k.chance(0.1) and self.trips != "0":  # a slice that is always empty is an error
            left = f"{self.trips} * {rows} - {k.pick(0, 5, rows - 1)} - {self.index} * {rows}"
            page = self.cache(rows, columns, self.page(self.index), f": {left}")
            k.line(f"copy({name}, {page}.tile({rows}, {columns})[0, 0])")
        elif k.chance(0.1):
            parts, part = k.pick(2, 2, 4), k.fresh("p")
            size, where = rows // parts, self.page(f"{parts} * {self.index} + {part}")
            with k.block(f"for {part} in {k.pick('range', 'range', 'unroll')}({parts}):"):
                span = f"{part} * {size} : {part} * {size} + {size}"
                k.line(f"copy({name}[{span}], {self.cache(size, columns, where, ':')})")
        else:
            k.line(f"copy({name}, {self.matrix(rows, columns)}[{self.block_index()}, {column}])")
        self.tiles.append(Tile(name, rows, columns))
        return self.tiles[-1]

    def operand(self, rows, columns, is_left):
        """A tile that is at hand, or a new load. Either may be transposed."""
        k = self.k
        ready = [tile for tile in self.tiles if not tile.is_result]
        ready = [t for tile in ready for t in (tile, tile.T) if t.shape == (rows, columns)]
        if ready and k.chance(0.4 if self.shared_bytes < SHARED_BYTES else 1):
            return k.pick(*ready)
        is_resident = k.chance(0.6 if is_left else 0.1)
        if k.chance(0.1 if is_left else 0.6):
            return self.load(columns, rows, is_resident).T
        return self.load(rows, columns, is_resident)

    def read(self, tile):
        """The tile as f32. Carried ones grow, so they are clamped."""
        if tile in self.unread:
            self.unread.remove(tile)
        if tile in self.carried:
            return f"clamp({tile.text})"
        return tile.text if tile.is_result else f"f32({tile.text})"

    def converted(self, tile):
        """A result as an operand: converted at the gemm, named, or put in shared memory."""
        k, value = self.k, self.read(tile)
        if k.chance(0.2):
            value = f"{value} * {self.scales(tile)}"
        twins = [t for t in self.tiles if t != tile and t.is_result and t.shape == tile.shape]
        if twins and k.chance(0.4):
            value = f"{value} - {self.read(twins[-1])}"
        if k.chance(0.2):
            value = k.bind("w", f"clamp({value})")
            self.add_up(Tile(value, *tile.shape, is_result=True))
        else:
            value = f"clamp({value})"
        value = f"{self.dtype}({value})"
        if k.chance(0.5):
            return Tile(value, *tile.shape)
        if k.chance(0.8):
            name = k.bind("p", value)
        else:
            name = self.buffer("p", *tile.shape)
            k.line(f"{name}[:] = {value}")
        self.tiles.append(Tile(name, *tile.shape))
        return self.tiles[-1]

    # Gemms

    def width(self):
        has_room = self.registers < self.room and (
            self.is_square or self.shared_bytes < SHARED_BYTES
        )
        return self.k.pick(*self.widths) if has_room else 16

    def operands(self, gemms_left):
        k = self.k
        if self.unread and k.chance(0.95 if gemms_left == 1 else 0.7):
            source = self.converted(k.pick(*self.unread))
        elif self.carried and k.chance(0.2):
            source = self.converted(k.pick(*self.carried))
        elif (named := [t for t in self.tiles if t.text[0] == "p"]) and k.chance(0.7):
            source = k.pick(*named)
        else:
            source = self.operand(self.rows, self.width(), is_left=True)
            return source, self.operand(source.columns, self.width(), is_left=False)
        if k.chance(0.25):
            b = source.T if source.rows <= max(self.widths) and k.chance(0.4) else source
            return self.operand(k.pick(TALL, self.rows), b.rows, is_left=True), b
        a = source.T if k.chance(0.3 if source.columns >= TALL else 0.02) else source
        return a, self.operand(a.columns, self.width(), is_left=False)

    def new_result(self, stem, rows, columns):
        self.registers += rows * columns // self.k.threads
        return Tile(self.k.fresh(stem), rows, columns, is_result=True)

    def state(self, rows, columns):
        """An accumulator that lives across the loop, and is stored after it."""
        k = self.k
        same = [tile for tile in self.carried if tile.shape == (rows, columns)]
        if same and k.chance(0.3 if self.registers < self.room else 1):
            return k.pick(*same)
        tile = self.new_result("acc", rows, columns)
        self.carried.append(tile)
        self.prologue.append(f"{tile.text} = accumulator(f32[{rows}, {columns}])")
        if k.chance(0.1):
            self.prologue.append(f"{tile.text} += 1")
        dtype, value = k.pick("f32", "f32", self.dtype), tile.text
        while k.chance(0.3):
            value += (
                f" + f32({self.matrix(rows, columns)}[({self.turn}) % {BLOCKS}, {k.pick(0, 1)}])"
            )
        self.epilogue.append(f"copy({self.output(dtype, tile.shape)}, {dtype}({value}))")
        return tile

    def gemm(self, gemms_left):
        """Writes one product, whole or in halves, and gives the number of gemms that it took."""
        k, is_first = self.k, not self.tiles
        a, b = self.operands(gemms_left)
        if k.chance(0.8 if gemms_left == 1 else 0.1 if is_first else 0.4):
            acc = self.state(a.rows, b.columns)
            if k.chance(0.4):
                self.rescale(acc)
        else:
            acc = self.new_result("s", a.rows, b.columns)
            k.line(f"{acc.text} = accumulator(f32[{acc.rows}, {acc.columns}])")
            self.tiles.append(acc)
            self.unread.append(acc)
        if gemms_left == 1 or min(b.shape) < 32 or k.chance(0.85):
            k.line(f"gemm({acc.text}, {a.text}, {b.text})")
            return 1
        splits_depth = k.chance(0.4)
        half = b.shape[not splits_depth] // 2
        for span in f":{half}", f"{half}:":
            if splits_depth:
                k.line(f"gemm({acc.text}, {a.text}[:, {span}], {b.text}[{span}])")
            else:
                k.line(f"gemm({acc.text}[:, {span}], {a.text}, {b.text}[:, {span}])")
        return 2

    # Other work

    def rescale(self, acc):
        k = self.k
        if k.chance(0.25):
            k.line(f"{acc.text}[:, {acc.columns // 2}:] *= -1")
        else:
            k.line(f"{acc.text} *= {k.pick(-1, None, None) or self.scales(acc)}")

    def mask(self, tile):
        with self.k.block(f"if {self.k.condition()}:"):
            keep = f"arange({tile.columns}) <= arange({tile.rows})[:, None] + {self.k.scalar()}"
            self.k.line(f"{tile.text}[:] = where({keep}, {tile.text}, 0)")

    def shift(self, tile):
        self.k.line(f"{tile.text} -= {self.scales(tile)}")

    def vector(self, length):
        name = self.k.fresh("v")
        self.prologue.append(f"{name} = full(f32[{length}], 0)")
        self.epilogue.append(f"copy({self.output('f32', (length,))}, {name})")
        return name

    def running_maximum(self, tile):
        """As in a softmax: rows whose maximum moves change the sign of what they have gathered."""
        k, top = self.k, self.vector(tile.rows)
        new_top = k.bind("top", f"maximum({top}, max({tile.text}, axis=1))")
        flips = k.bind("flips", f"where({new_top} > {top}, f32(-1), f32(1))")
        k.line(f"{top}[:] = {new_top}")
        k.line(f"{tile.text}[:] = clamp({tile.text}) + clamp({new_top})[:, None]")
        k.line(f"{self.state(tile.rows, self.width()).text} *= {flips}[:, None]")

    def add_up(self, tile):
        axis = self.k.pick(0, 1)
        total = self.vector(tile.shape[1 - axis])
        kept = self.k.pick(total, total, f"-{total}")
        self.k.line(f"{total}[:] = {kept} + sum({self.read(tile)}, axis={axis})")

    def consume(self, tile):
        k = self.k
        if k.chance(0.25):
            self.add_up(tile)
        elif tile.is_result and k.chance(0.4):
            value = f"{self.read(tile)} * {self.scales(tile)}"
            k.line(f"{self.state(*tile.shape).text} += {value}")
        else:  # the CTAs add to the same tiles
            name, shape = k.fresh("Sum"), (BLOCKS * tile.rows - 3, tile.columns - k.pick(0, 4))
            k.tensor(name, "f32", shape, between(0, 9), f"M{name}, N{name}")
            target = f"{name}.tile{tile.shape}[{self.block_index()}, 0]"
            k.line(f"atomic_add({target}, {self.read(tile)}{k.pick('', ' * 2')})")
