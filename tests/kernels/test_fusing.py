"""A multiply and an add round once if one expression holds both, and otherwise twice."""

import textwrap
from fractions import Fraction

import numpy as np
import pytest

import tirxc
from harness import DTYPES, poisoned, randn
from harness.elementwise import as_numbers, nearest

# Lines that leave a * b - c in `y`, or its negation in `z`.
FUSED = [
    "y = a * b - c",
    "y = -c + a * b",
    "z = c - a * b",
    "z = -(a * b) + c",
    "y = (a * b) - (c * 1)",
    "y = variable(-c); y += a * b",
    "z = variable(c); z -= a * b",
    "y = (lambda: a * b - c)()",
]
ROUNDED = [
    "t = a * b; y = t - c",
    "t = -(a * b); z = t + c",
    "t = a * b; u = -c; y = t + u",
    "y = variable(a); y *= b; y -= c",
    "y = (lambda: a * b)() - c",
    "z = variable(c); z -= (lambda: a * b)()",
    "z = (lambda: -(a * b))() + c",
    "y = (lambda t: t - c)(a * b)",
    "y = sum([a * b, -c])",
    "y = a.dtype(a * b) - c",
    "y = +(a * b) - c",
    "y = where(n > 0, a * b, a) - c",
    "y = (c * 0) + a * b - c",
]


def forms(device, source):
    yield device.compile(source, sequential=True).k
    yield device.compile(source).k
    yield device.compile(tirxc.emit(textwrap.dedent(source), "tirx", arch=device.arch)).k


def source_of(cases, dtype, by_tiles):
    at = ":" if by_tiles else "thread_id()"
    lines = [f"launch(grid=1, warps={1 if by_tiles else 8})"]
    for i, case in enumerate(cases):
        lines += ["if n > 0:", f"    a, b, c = +A[{at}], +B[{at}], +C[{at}]"]
        for line in case.split("; "):
            declared = "= +(" if by_tiles else f": {dtype} = ("
            lines.append("    " + line.replace("= variable(", declared))
        lines.append(f"    Y[{i}, {at}] = {'-z' if 'z ' in case else 'y'}")
    params = ", ".join(f"{name}: {dtype}[256]" for name in "ABC")
    head = f"@kernel\ndef k({params}, Y: {dtype}[{len(cases)}, 256], n: i32):\n"
    return head + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize("by_tiles", [False, True])
@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64", "e4m3"])
def test_only_one_expression_fuses(device, dtype, by_tiles):
    """c is the rounded product, so what is left is its rounding error, or nothing."""
    a, b = randn(256, dtype, 4), randn(256, dtype, 4)
    pairs = zip(as_numbers(a), as_numbers(b), strict=True)
    products = [Fraction(x) * Fraction(y) for x, y in pairs]
    c = np.array([nearest(product, dtype) for product in products]).astype(DTYPES[dtype])
    errors = [nearest(p - Fraction(nearest(p, dtype)), dtype) for p in products]
    assert np.count_nonzero(errors) > 128

    for kernel in forms(device, source_of(FUSED + ROUNDED, dtype, by_tiles)):
        y = poisoned((len(FUSED + ROUNDED), 256), dtype)
        device.run(kernel, a, b, c, y, 1)
        for case, row in zip(FUSED + ROUNDED, y, strict=True):
            fuses = case in FUSED and dtype != "e4m3"
            assert as_numbers(row) == (errors if fuses else [0] * 256), case


def test_a_tile_that_is_computed_at_each_use_has_one_value(device):
    source = """
        @kernel
        def k(Y: f32[3, 256], step: f32, back: f32):
            launch(grid=1, warps=1)
            ramp = f32(arange(256)) * step
            moved = f32(arange(256)) * step + back
            Y[0] = ramp + back
            Y[1] = moved
            Y[2] = moved * 1 - moved
    """
    step, back = np.float32(0.3), np.float32(-20.1)
    for kernel in forms(device, source):
        y = poisoned((3, 256))
        device.run(kernel, y, float(step), float(back))
        np.testing.assert_array_equal(y[0], np.arange(256, dtype=np.float32) * step + back)
        np.testing.assert_array_equal(y[1], np.float32(np.arange(256) * float(step) + float(back)))
        np.testing.assert_array_equal(y[2], 0)


def test_scaled_rows_of_one_huge_value_have_a_uniform_softmax(device):
    source = """
        @kernel
        def k(X: f32[4, 64], Y: f32[4, 64], scale: f32):
            launch(grid=1)
            t = X * scale
            e = exp(t - max(t, axis=1)[:, None])
            Y[:] = e / sum(e, axis=1)[:, None]
    """
    x = np.repeat(np.float32([[0], [-1e12], [-1e20], [-1e30]]), 64, 1)
    for kernel in forms(device, source):
        y = poisoned((4, 64))
        device.run(kernel, x, y, 0.3)
        np.testing.assert_array_equal(y, 1 / 64)
