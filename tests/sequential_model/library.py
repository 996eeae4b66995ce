"""The builtins that need no knowledge of the CTA or its threads."""

import functools
import itertools
import math
import types
from typing import NamedTuple

import numpy as np

from .arithmetic import (
    DTYPES,
    Type,
    ceiling_divide,
    data_of,
    elementwise,
    fused_multiply_add,
    is_integer,
    where,
)
from .values import Gather, Scalar, View

maximum, minimum = elementwise(np.fmax, max), elementwise(np.fmin, min)


class Range(NamedTuple):
    """The bounds of a run-time loop, which may differ among the threads."""

    start: object
    stop: object
    step: object = 1


def run_time_range(*bounds, stages=None):
    return Range(0, *bounds) if len(bounds) == 1 else Range(*bounds)


def undefined(kind, layout=None):
    """Holds what no program would compute, so that a read of it shows."""
    poison = np.iinfo(kind.dtype).max - 12 if is_integer(kind.dtype) else np.nan
    return View(np.full(kind.shape, poison, kind.dtype))


def full(kind, value):
    return View(np.full(kind.shape, data_of(value, kind.dtype, in_tile=True)))


def masked(view, mask):
    if mask is None:
        return view
    keeps = data_of(mask, np.dtype(bool), in_tile=True)
    return Gather(view.array, np.where(keeps, view.numbers(), -1))


def load(view, fill=0, mask=None):
    return View(masked(view, mask).read(data_of(fill, view.dtype, in_tile=True)))


def copy(dst, src, fill=0, mask=None, dispatch=None):
    assert (dst.shape, dst.dtype) == (src.shape, src.dtype)
    masked(dst, mask).write(load(src, fill).read())


def gemm(acc, a, b, accumulate=True):
    product = a.read().astype(np.float64) @ b.read().astype(np.float64)
    if isinstance(accumulate, Scalar):
        accumulate = bool(accumulate.data)
    acc.write(product + acc.read() if accumulate else product)


def reduction(function):
    def reduce(tile, axis=None):
        result = function(tile.read(), axis=axis)
        return View(result) if result.ndim else Scalar(result)

    return reduce


def add_up(x, axis):
    """Narrow integers and bools are counted in i32."""
    is_narrow = x.dtype.kind in "iub" and x.itemsize < 4
    return np.sum(x, axis, np.int32 if is_narrow else x.dtype)


def extreme(function, of_two):
    """`max` or `min`: of a tile, or of several scalars."""

    def choose(first, *rest, axis=None):
        if rest:
            return functools.reduce(of_two, rest, first)
        return reduction(function.reduce)(first, axis)

    return choose


def on_arrays(function):
    """NumPy's function of tiles or of a tuple of them, with i32 for positions."""

    def array(x):
        return (
            tuple(map(array, x)) if isinstance(x, tuple) else x.read() if isinstance(x, View) else x
        )

    return lambda *args, **named: View(np.array(function(*map(array, args), **named)))


def placing(function, **fixed):
    return on_arrays(lambda x, axis=-1: function(x, axis, **fixed).astype(np.int32))


def scan(f, x, axis):
    items = [View(item) for item in np.moveaxis(x.read(), axis, 0)]
    return View(np.stack([total.read() for total in itertools.accumulate(items, f)], axis))


def topk(x, k, axis):
    places = np.take(np.argsort(-x.read().astype(float), axis, kind="stable"), range(k), axis)
    return View(np.take_along_axis(x.read(), places, axis)), View(places.astype(np.int32))


INSTRUCTIONS = {
    "mov.b32 $0, $1;": np.copy,
    "add.s32 $0, $1, $2;": np.add,
    "xor.b32 $0, $1, $2;": np.bitwise_xor,
}


def asm(text, *operands, result):
    return result(elementwise(INSTRUCTIONS[text])(*operands))


BUILTINS = {
    **{name: Type(dtype) for name, dtype in DTYPES.items()},
    "target": types.SimpleNamespace(has_clusters=False),  # the results are the same either way
    **{"inf": math.inf, "nan": math.nan, "thread": "thread"},
    **{"range": run_time_range, "pipelined": run_time_range, "unroll": range},
    **{"shared": undefined, "fragment": undefined, "full": full},
    **{"load": load, "copy": copy, "gemm": gemm, "asm": asm},
    **{"maximum": maximum, "minimum": minimum, "where": where},
    **{"max": extreme(np.fmax, maximum), "min": extreme(np.fmin, minimum)},
    **{"sum": reduction(add_up), "any": reduction(np.any), "all": reduction(np.all)},
    **{
        name: on_arrays(getattr(np, name))
        for name in "concatenate stack flip sort clip take_along_axis".split()
    },
    **{"argmax": placing(np.argmax), "argmin": placing(np.argmin), "scan": scan, "topk": topk},
    "argsort": placing(np.argsort, kind="stable"),
    "cumsum": on_arrays(lambda x, axis: np.cumsum(x, axis, x.dtype)),
    **dict.fromkeys(["accumulator", "zeros"], lambda kind: full(kind, 0)),
    "arange": lambda n: View(np.arange(n, dtype=np.int32)),
    "fma": elementwise(fused_multiply_add),
    "abs": elementwise(np.abs, abs),
    "cdiv": elementwise(ceiling_divide, ceiling_divide),
}
