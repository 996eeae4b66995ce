"""Loads and stores in Triton's style: by tiles of computed indices, under masks."""

from ..writer import CTAS, between

ROWS, COLUMNS = 40, 96
# Vectors stay whole only under some of these. A divisor of 0 counts as 1.
DIVISORS = [COLUMNS, COLUMNS, 48, 32, 16, 104, 40, 12, 6, 7, 1, 0, -16]
LIMITS = [2**31 - 1, 4096, 1024, 208, 64, 40, 100, 17, 0]


class IndexTiles:
    def __init__(self, k, feature):
        self.k, self.multiplies = k, feature == "masked_products"
        self.dtype = "f16" if self.multiplies else k.pick("f16", "i16", "u8", "f32", "i32", "i64")
        values = between(-2, 2) if self.multiplies else between(1, 100)
        k.tensor("Grid", self.dtype, (ROWS, COLUMNS), values, "GM, GN")
        k.tensor("Flat", self.dtype, (ROWS * COLUMNS,), values, "FN")
        k.tensor("GridOut", self.dtype, (CTAS, ROWS, COLUMNS), values)
        k.tensor("FlatOut", self.dtype, (CTAS, ROWS * COLUMNS), values)
        k.scalar_parameter("divisor", "i32", DIVISORS)
        k.scalar_parameter("limit", "i32", LIMITS)
        if self.multiplies:
            self.total = k.bind("total", "zeros(f32[64, 32])")

    def choices(self):
        if self.multiplies:
            return {self.multiply: 8, self.write: 1}
        return {self.read: 3, self.write: 3, self.move: 1.5, self.stage: 1}

    def finish(self):
        if self.multiplies:
            self.k.record("f32", (64, 32), self.total)

    # Indices

    def shape(self):
        return self.k.pick((256,), (256,), (200,), (4, 256), (8, 128), (16, 64), (12, 40), (32, 4))

    def start(self):
        k = self.k
        if k.chance(0.04):
            return f"{2**31 - 128} + {k.scalar()} * 8"  # the tile wraps partway
        return f"{k.scalar()} * {k.pick(64, 32, 16, 16, 8, 4, 3)}{k.pick('', '', '', ' - 16')}"

    def divisor(self):
        return self.k.pick("divisor", "divisor", "divisor", "GN", 32, 24)

    def by_one_index(self, grid, flat, shape, is_store):
        """A view whose indices come from one count of its elements, and what a mask may test."""
        k, d = self.k, self.divisor()
        count = f"arange({shape[-1]})"
        if len(shape) == 2:
            count = f"arange({shape[0]})[:, None] * {shape[1]} + {count}"
        i = k.bind("i", f"{self.start()} + {count}")
        views = [f"{grid}[{i} // {d}, {i} % {d}]"] * 3 + [f"{grid}[{i} >> 5, {i} & 31]"]
        views.append(f"{grid}[i64({i}) // i64({d}), i64({i}) % i64({d})]")
        if not is_store:
            views += [f"{flat}[{i} % {d}]", f"{flat}[{i} // {d}]", f"{grid}[{i} // {d}, 3]"]
            views += [f"{grid}[{i} // {d} % 5, {i} % {d}]", f"{grid}[{i} >> 2, {i} & 54]"]
        return k.pick(*views), [i, i, f"{i} % {d}", f"{i} // {d}"], []

    def by_rows_and_columns(self, grid, flat, shape, is_store):
        """The same from a row and a column, and the tests that keep the elements distinct."""
        k, d = self.k, self.divisor()
        rows = k.pick("", "", " * 2", " ^ 1")
        r = k.bind("r", f"({k.scalar()} % 5 - 1 + (arange({shape[0]}){rows}))[:, None]")
        c = k.bind("c", f"({self.start()} % 64 + arange({shape[1]}))[None, :]")
        if k.chance(0.5):
            return k.pick(f"{grid}[{r}, {c}]", f"{grid}.T[{c}, {r}]"), [r, c], []
        at = k.bind("at", f"{r} * {d} + {c}")
        return f"{flat}[{at}]", [r, c, at], [f"({c} >= 0)", f"({c} < {d})"] * is_store

    def test(self, index):
        k = self.k
        bound = k.pick("limit", "limit", "GN", "GM", 48, 13, f"{k.scalar()} * 8")
        tests = [f"{index} < {bound}"] * 4 + [f"{bound} > {index}", f"{index} <= {bound}"]
        tests += [f"{index} >= {k.pick(3, 16)}", f"{index} > 7", f"{index} % 5 != 1"]
        return f"({k.pick(*tests, k.condition())})"

    def access(self, shape, is_store=False, is_masked=True):
        """A view, and the text of its `mask=`."""
        k = self.k
        is_output = is_store or k.chance(0.2)
        grid, flat = ("GridOut[cta_id()]", "FlatOut[cta_id()]") if is_output else ("Grid", "Flat")
        if k.chance(0.2):
            span = f"{k.pick(0, 16, 4, 'n')} : {k.pick(64, 77, '16 + limit % 112')}"
            grid, flat = f"{grid}[:, {span}]", f"{flat}[{span}]"
        is_paired = len(shape) == 2 and k.chance(0.85 if self.multiplies else 0.4)
        make = self.by_rows_and_columns if is_paired else self.by_one_index
        view, indices, tests = make(grid, flat, shape, is_store)
        tests += [self.test(k.pick(*indices)) for _ in range(k.pick(0, 1, 1, 2) * is_masked)]
        joined = " & ".join(tests) if is_store else k.pick(" & ", " & ", " & ", " | ").join(tests)
        return view, f", mask={joined}" * bool(tests)

    def loaded(self, shape):
        view, mask = self.access(shape)
        return f"load({view}{mask}{self.k.pick('', '', ', fill=2')})"

    # Statements

    def read(self):
        shape = self.shape()
        self.k.record(self.dtype, shape, self.loaded(shape))

    def write(self):
        shape = self.shape()
        value = self.k.bind("t", f"{self.loaded(shape)} {'* -1' if self.multiplies else '+ 1'}")
        view, mask = self.access(shape, is_store=True)
        self.k.line(f"copy({view}, {value}{mask})")

    def move(self):
        shape = self.shape()
        source, _ = self.access(shape, is_masked=False)
        view, mask = self.access(shape, is_store=True)
        self.k.line(f"copy({view}, {source}{mask})")

    def stage(self):
        k, shape = self.k, self.shape()
        stage = k.bind("stage", f"shared({self.dtype}{list(shape)})")
        source = self.loaded(shape) if k.chance(0.5) else self.access(shape, is_masked=False)[0]
        k.line(f"copy({stage}, {source})")
        k.record(self.dtype, shape, stage)

    def multiply(self):
        k = self.k
        a = self.loaded((64, 32))
        b = self.loaded((32, 32)) + k.pick("", ".T")
        k.line(f"{self.total} {k.pick('+=', '+=', '+=', '-=')} {a} @ {b}")
