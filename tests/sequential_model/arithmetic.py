"""The types, and the elementwise operations on scalars and tiles."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from .values import Scalar, Undefined, View

DTYPES = {
    "bool": np.dtype(np.bool_),
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
}


def is_typed(value):
    return isinstance(value, Scalar | View)


def is_integer(dtype):
    return dtype.kind in "iu"


def is_float(value):
    return is_typed(value) and value.dtype.kind not in "iub"


def data_of(value, dtype, in_tile):
    """The value as an array of the type, which a compile-time number takes."""
    if not is_typed(value):
        return np.array(value, dtype)
    if value.dtype != dtype:
        raise Undefined(f"{value.dtype} meets {dtype} without a conversion")
    if isinstance(value, View):
        return value.read()
    if in_tile and value.data.ndim:
        raise Undefined("threads differ on an operand of a tile")
    return value.data


def common_type(*values):
    for value in values:
        if is_typed(value):
            return value.dtype
    return DTYPES[{bool: "bool", int: "i32", float: "f32"}[type(values[0])]]


def apply(function, values, dtypes):
    in_tile = any(isinstance(value, View) for value in values)
    result = function(*(data_of(v, t, in_tile) for v, t in zip(values, dtypes, strict=True)))
    return View(np.array(result)) if in_tile else Scalar(result)


def elementwise(function, at_compile_time=None):
    """`function` is for arrays of one type, and `at_compile_time` for Python's values."""

    def operation(*values):
        if at_compile_time and not any(map(is_typed, values)):
            return at_compile_time(*values)
        return apply(function, values, [common_type(*values)] * len(values))

    return operation


def where(condition, a, b):
    return apply(np.where, (condition, a, b), (DTYPES["bool"], *[common_type(a, b)] * 2))


def shift_left(x, count):
    in_range = (count >= 0) & (count < 8 * x.itemsize)
    return np.where(in_range, x << count * in_range, x * False)


def shift_right(x, count):
    in_range = (count >= 0) & (count < 8 * x.itemsize)
    return np.where(in_range, x >> count * in_range, ~(x * False) * (x < 0))


def dividing(function):
    """At run time, an integer divisor of 0 counts as 1."""
    return elementwise(lambda x, y: function(x, y + (y == 0)), function)


def matrix_product(a, b):
    return View(np.float32(a.read().astype(np.float64) @ b.read().astype(np.float64)))


def ceiling_divide(x, y):
    return x // y + (x % y != 0)


def fused_multiply_add(a, b, c):
    """Rounds once. The product is exact in f64, and the sum is rounded to an odd f64, from which a
    second rounding is harmless."""
    if c.dtype not in (np.float16, np.float32):
        raise NotImplementedError(f"fma of {c.dtype}")
    product, addend = a.astype(np.float64) * b, c.astype(np.float64)
    total = np.asarray(product + addend)
    part = total - product
    error = (product - (total - part)) + (addend - part)
    moves = np.isfinite(total) & (error != 0) & (total.view(np.int64) % 2 == 0)
    return np.where(moves, np.nextafter(total, error * np.inf), total).astype(c.dtype)


def float_to_integer(x, dtype):
    """Drops the fraction and saturates. NaN gives 0."""
    limits, x = np.iinfo(dtype), np.nan_to_num(x.astype(np.float64))
    exact = [min(max(int(item), limits.min), limits.max) for item in x.flat]
    return np.array(exact, dtype).reshape(x.shape)


def convert(x, dtype):
    if is_integer(dtype) and x.dtype.kind not in "iub":
        return float_to_integer(x, dtype)
    return x.astype(dtype)


@dataclass(frozen=True)
class Type:
    """`f32`, which converts, or `f32[64, 8]`."""

    dtype: np.dtype
    shape: tuple = ()

    def __getitem__(self, shape):
        return Type(self.dtype, shape if isinstance(shape, tuple) else (shape,))

    def __call__(self, value):
        if not is_typed(value):
            return Scalar(convert(np.array(value), self.dtype))
        return elementwise(lambda x: convert(x, self.dtype))(value)
