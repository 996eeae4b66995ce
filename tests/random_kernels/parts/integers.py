"""Integer expressions of all eight types, on values near the ends of their ranges.

An expression is computed in one of three ways, which take different roads through the compiler: by
each thread, on tiles, or from the launch's parameters alone.
"""

import numpy as np

from sequential_model.arithmetic import DTYPES

from ..writer import WIDTH

TYPES = ("i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64")
ROWS = 8


def landmarks(dtype):
    """Values at which arithmetic tends to go wrong."""
    limits = np.iinfo(DTYPES[dtype])
    powers = [2**bit for bit in (1, 2, 3, 4, 5, 6, 7, 8, 15, 16, 31, 32, 63)]
    near = {sign * (power + offset) for power in powers for offset in (-1, 0) for sign in (1, -1)}
    near |= {0, 5, 10, 100, limits.min, limits.min + 1, limits.max - 1, limits.max}
    return sorted(value for value in near if limits.min <= value <= limits.max)


def contents(dtype):
    def values(numbers, shape):
        kind = DTYPES[dtype]
        limits = np.iinfo(kind)
        anything = numbers.integers(limits.min, limits.max, shape, kind, endpoint=True)
        small = numbers.integers(-9, 10, shape).astype(kind)
        marks = numbers.choice(np.array(landmarks(dtype), kind), shape)
        return np.choose(numbers.integers(0, 3, shape), [anything, small, marks])

    return values


class Integers:
    def __init__(self, k, feature):
        self.k, self.dwells_on_sums = k, feature == "narrow_sums"
        self.types = [k.pick(*TYPES[:4]), k.pick("i32", "i32", "i16"), k.pick(*TYPES[2:])]
        self.shape = None  # of the expression: () in each thread, and None at launch
        self.named = []  # its earlier steps, with their types

    def choices(self):
        sums = 6 if self.dwells_on_sums else 1
        return {self.by_threads: 4, self.on_tiles: 3, self.at_launch: 1, self.reduce: sums}

    def finish(self):
        pass

    # Leaves

    def constant(self, dtype):
        return f"({self.k.pick(*landmarks(dtype))})"

    def loaded(self, dtype, shape):
        k = self.k
        name = k.tensor(f"In_{dtype}", dtype, (ROWS, WIDTH), contents(dtype))
        if len(shape) == 2:
            first = k.random.randint(0, ROWS - shape[0])
            return f"{name}[{first}:{first + shape[0]}, :{shape[1]}]"
        return f"{name}[{k.random.randrange(ROWS)}, {f':{shape[0]}' if shape else 'thread_id()'}]"

    def leaf(self, dtype):
        k = self.k
        named = [name for name, kind in self.named if kind == dtype]
        if named and k.chance(0.4):
            return k.pick(*named)
        if k.chance(0.04):
            return f"{dtype}{self.constant(dtype)}"
        if self.shape is None or k.chance(0.08):
            return k.scalar_parameter(f"{k.pick('p', 'q')}_{dtype}", dtype, landmarks(dtype))
        if k.chance(0.08):  # the compiler knows the ranges of these
            place = f"arange({self.shape[-1]})" if self.shape else "thread_id()"
            return f"{dtype}({k.pick(place, place, k.scalar())})"
        return self.loaded(dtype, self.shape[-1:] if k.chance(0.15) else self.shape)

    # Operations

    def other(self, dtype, depth):
        return self.constant(dtype) if self.k.chance(0.3) else self.expression(dtype, depth)

    def signed(self, dtype, depth):
        return self.k.pick("{}", "(-{})", "(-{})", "abs({})").format(self.expression(dtype, depth))

    def unary(self, dtype, depth):
        form = self.k.pick("(-{})", "(-{})", "abs({})", "(~{})")
        return form.format(self.expression(dtype, depth))

    def binary(self, dtype, depth):
        operands = [self.expression(dtype, depth), self.other(dtype, depth)]
        self.k.random.shuffle(operands)
        return f"({operands[0]} {self.k.pick(*'++--**&|^')} {operands[1]})"

    def extreme(self, dtype, depth):
        k = self.k
        a, b, c = (self.signed(dtype, depth - 1) for _ in range(3))
        outer = k.pick("max", "min")
        if not self.shape and k.chance(0.3):
            return f"{outer}({a}, {b}, {c})"
        inner = outer if k.chance(0.7) else k.pick("max", "min")
        c = self.constant(dtype) if k.chance(0.2) else c
        return f"{outer}imum({a}, {inner}imum({b}, {c}))"

    def shift(self, dtype, depth):
        k = self.k
        bits, count = 8 * DTYPES[dtype].itemsize, self.expression(dtype, depth - 1)
        count = k.pick(k.random.randrange(bits), bits - 1, f"({count} & {2 * bits - 1})", count)
        return f"({self.expression(dtype, depth)} {k.pick('<<', '>>')} {count})"

    def divide(self, dtype, depth):
        k = self.k
        divisor = k.pick(*(value for value in landmarks(dtype) if value))
        if k.chance(0.4):
            divisor = k.pick("({} | 1)", "({} & 15 | 2)").format(self.expression(dtype, depth - 1))
        form = k.pick("({} // {})", "({} % {})", "cdiv({}, {})")
        return form.format(self.expression(dtype, depth), divisor)

    def convert(self, dtype, depth):
        if self.k.chance(0.15):
            return f"{dtype}{self.comparison(depth)}"
        return f"{dtype}({self.expression(self.k.pick(*self.types), depth)})"

    def comparison(self, depth):
        dtype, relation = self.k.pick(*self.types), self.k.pick("<", "<=", ">", ">=", "==", "!=")
        return f"({self.expression(dtype, depth)} {relation} {self.other(dtype, depth - 1)})"

    def choose(self, dtype, depth):
        condition = self.comparison(depth - 1)
        a, b = self.expression(dtype, depth), self.other(dtype, depth - 1)
        if not self.shape and self.k.chance(0.5):
            return f"({a} if {condition} else {b})"
        return f"where({condition}, {a}, {b})"

    def expression(self, dtype, depth):
        if depth <= 0:
            return self.leaf(dtype)
        operations = {self.binary: 5, self.unary: 3, self.extreme: 3, self.convert: 3}
        operations |= {self.shift: 2, self.divide: 1.5, self.choose: 1}
        return self.k.weighted(operations)(dtype, depth - self.k.pick(1, 1, 2))

    # Statements

    def compute(self, shape):
        k = self.k
        self.shape, self.named = shape, []
        for _ in range(k.pick(1, 2, 3)):
            dtype = k.pick(*self.types)
            name = k.bind("e", self.expression(dtype, k.pick(2, 3, 3)))
            self.named.append((name, dtype))
            # A wider result shows the bits that the narrow type should have dropped.
            stored = k.pick(dtype, "i64", "i32" if DTYPES[dtype].itemsize < 4 else dtype)
            k.record(stored, shape or (), f"{stored}({name})")

    def tile_shape(self):
        return self.k.pick((self.k.threads,), (4, 32), (3, 20), (2, min(self.k.threads, 128)))

    def by_threads(self):
        self.compute(())

    def on_tiles(self):
        self.compute(self.tile_shape())

    def at_launch(self):
        self.compute(None)

    def reduce(self):
        k = self.k
        self.shape, self.named = self.tile_shape(), []
        dtype = self.types[0] if self.dwells_on_sums else k.pick(*self.types)
        may_sum = DTYPES[dtype].itemsize >= 4 or "narrow_sums" in k.features
        function = k.weighted({"sum": 3 * may_sum, "max": 1, "min": 1})
        tile = self.loaded(dtype, self.shape)
        tile = k.pick(tile, f"-{tile}", f"{tile} {k.pick(*'+*^')} {self.expression(dtype, 1)}")
        if len(self.shape) == 2 and k.chance(0.6):
            axis = k.pick(0, 1)
            k.record("i64", (self.shape[1 - axis],), f"i64({function}({tile}, axis={axis}))")
        else:
            k.record("i64", (), f"i64({function}({tile}))")
