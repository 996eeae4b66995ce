"""Float arithmetic whose every step is correctly rounded, so that NumPy gives the same bits.

A product fuses with a sum in the same expression, and with no other.
"""

import numpy as np

from ..writer import WIDTH

ROWS = 8
SPECIAL = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan, 1e-40, 1e-38, 3e38, -1e30, 6e-8, 65504.0]


def contents(numbers, shape):
    """Every third column has whole numbers, and whole multiples of them in its even rows."""
    values = numbers.standard_normal(shape) * 2.0 ** numbers.integers(-6, 7, shape)
    values = np.where(numbers.random(shape) < 0.03, numbers.choice(SPECIAL, shape), values)
    whole = np.tile(numbers.integers(1, 129, shape[1]), (shape[0], 1))
    whole[::2] *= numbers.integers(1, 129, whole[::2].shape)
    values[:, ::3] = whole[:, ::3]
    return values


class Floats:
    def __init__(self, k, feature):
        self.k, self.dtype = k, k.weighted({"f32": 6, "f64": 1, "f16": 1, "bf16": 1})
        k.tensor("F", self.dtype, (ROWS, WIDTH), contents)
        k.line("plus = lambda a, b: a + b")
        self.shape, self.named = (), []

    def choices(self):
        return {self.compute: 8}

    def finish(self):
        pass

    def loaded(self):
        if len(self.shape) == 2:
            first = self.k.random.randint(0, ROWS - self.shape[0])
            return f"F[{first}:{first + self.shape[0]}, :{self.shape[1]}]"
        columns = f":{self.shape[0]}" if self.shape else "thread_id()"
        return f"F[{self.k.random.randrange(ROWS)}, {columns}]"

    def operand(self):
        return self.k.pick(*self.named) if self.named and self.k.chance(0.5) else self.loaded()

    def factor(self):
        k = self.k
        if k.chance(0.15) and self.dtype == "f32":
            return k.scalar_parameter("scale", "f32", [0.3, 7.0, -1e-3, 1e30])
        return k.pick(3, 0.3, 7, 0.25, -10) if k.chance(0.25) else self.operand()

    def product(self):
        """Names a product, and gives a sum of it."""
        k = self.k
        value, addend = f"{self.operand()} * {self.factor()}", self.operand()
        if k.chance(0.15):
            return f"plus({value}, {addend})"
        if not self.shape and k.chance(0.2):
            name = k.fresh("p")
            k.line(f"{name}: {self.dtype} = {value}")
        else:
            name = k.bind("p", value)
        self.named.append(name)
        if len(self.shape) == 2 and k.chance(0.3):  # the maximum's zero may have either sign
            return f"abs({name} - max({name}, axis=1)[:, None])"
        return k.pick(f"{name} + {addend}", f"{addend} - {name}", f"-{name} + {addend}")

    def fused(self):
        k = self.k
        value, addend = f"{self.operand()} * {self.factor()}", self.operand()
        if k.chance(0.2):
            addend += f" * {self.factor()}"
        return k.pick("{0} + {1}", "{0} - {1}", "{1} - {0}", "-({0}) + {1}").format(value, addend)

    def quotient(self):
        k = self.k
        value = k.pick(*[f"{self.operand()} / {self.factor()}"] * 4, f"1 / {self.operand()}")
        return value + k.pick("", "", f" + {self.operand()}")

    def compute(self):
        k = self.k
        self.shape, self.named = k.pick((), (), (k.threads,), (4, 64), (3, 20)), []
        forms = {self.product: 3, self.quotient: 3 * (self.dtype in ("f32", "f64"))}
        forms[self.fused] = self.dtype in ("f32", "f16")
        for _ in range(k.pick(1, 2, 3)):
            name = k.bind("r", k.weighted(forms)())
            self.named.append(name)
            stored = k.weighted({self.dtype: 4, "i32": 1})
            k.record(stored, self.shape, f"{stored}({name})")
