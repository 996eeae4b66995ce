"""`mask=`, indices that count up, and the other spellings that come from NumPy and Triton."""

import re

import numpy as np
import pytest

import tirxc
from harness import assert_close, poisoned, randn

HEAD = """
@kernel
def k(X: f32[M, N], Y: f32[M, N], Z: f32[8, 16], a: i32, b: i32):
    launch(grid=1, warps=2)
    i, j = (a + arange(8))[:, None], b + arange(16)
"""
# Each mask means the same to NumPy.
MASKS = [
    "(i < M) & (j < N)",
    "(i >= 1) & (j <= 9) & (2 < j) & (a + 5 > i)",
    "(j - 1 < 7) & (i != 2)",
    "(i + j) % 3 == 0",
    "a > 0",
]
STARTS = [(0, 0), (1, 3), (-3, -5), (6, 12), (2**31 - 4, 0), (0, 2**31 - 9), (-(2**31), 0)]


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("view", ["{}[i, j]", "{}[a : a + 8, b : b + 16]"])
@pytest.mark.arch("sm_90a")
def test_a_mask_leaves_elements_out(device, view, mask):
    body = f"""
    Z[:] = load({view.format("X")}, fill=7, mask={mask})
    copy({view.format("Y")}, full(f32[8, 16], 5), mask={mask})"""
    kernel, x = device.compile(HEAD + body).k, randn((10, 20))
    for a, b in STARTS:
        y, z = np.zeros_like(x), poisoned((8, 16))
        device.run(kernel, x, y, z, a, b)
        i, j = np.broadcast_arrays((a + np.arange(8))[:, None], b + np.arange(16))
        taken = eval(mask, {"i": i, "j": j, "a": a, "M": 10, "N": 20})
        taken = taken & (i >= 0) & (i < 10) & (j >= 0) & (j < 20)
        want = np.zeros_like(x)
        want[i[taken], j[taken]] = 5
        assert_close(y, want, rtol=0)
        assert_close(z, np.where(taken, x[i % 10, j % 20], 7), rtol=0)


def test_masks_on_the_chip_and_indices_that_are_no_slice(device):
    body = """
    s, t = shared(f32[8, 16]), load(X[:8, :16])
    s[:] = 0
    copy(s, t, mask=t > 0)
    copy(t, t * 2, mask=j % 2 == 0)
    Z[:] = s + t + load(s, mask=i < 3, fill=1)
    Y[0, :8] = X[arange(8), arange(8)]
    Y[1, :8] = X[2:, 4:][1, arange(-2, 6)]
    Y[2:10, :16] = X[arange(8), arange(16)[:, None]].T"""
    x, y, z = randn((10, 20)), np.zeros((10, 20), np.float32), poisoned((8, 16))
    device.run(device.compile(HEAD + body).k, x, y, z, 0, 0)
    t, s = x[:8, :16], np.maximum(x[:8, :16], 0)
    assert_close(
        z, s + t * np.tile([2, 1], 8) + np.where(np.arange(8)[:, None] < 3, s, 1), atol=1e-6
    )
    assert list(y[0, :8]) == list(np.diag(x)[:8]) and list(y[1, :8]) == [0, 0, *x[3, 4:10]]
    assert_close(y[2:, :16], t, rtol=0)


def test_a_mask_of_the_edges_costs_nothing():
    def printed(view):
        return tirxc.emit(f"{HEAD}    Z[:] = load({view})\n", "tirx", arch="sm_90a")

    assert printed("X[i, j], mask=(i < M) & (j < N) & (j >= 0)") == printed("X[i, j]")
    assert "arange" not in printed("X[i, j]")


def test_ranges_kept_dimensions_and_dimensions_as_floats(device):
    body = """
    x = load(X[:8, :16])
    Z[:] = x - max(x, axis=-1, keepdims=True) + sum(x, 0, keepdims=True) * min(x, keepdims=True)
    Y[0, :4] = arange(9, 2, -2).astype(f32) / N + (M * N) ** -0.5 + 1.0 / M
    Y[1, :3] = f32(arange(a, a + 7, 3))"""
    x, y, z = randn((10, 20)), np.zeros((10, 20), np.float32), poisoned((8, 16))
    device.run(device.compile(HEAD + body).k, x, y, z, 40, 0)
    t = x[:8, :16].astype(float)
    assert_close(z, t - t.max(1, keepdims=True) + t.sum(0) * t.min(), atol=1e-5)
    assert_close(y[0, :4], np.arange(9, 2, -2) / 20 + 200**-0.5 + 0.1, rtol=1e-6)
    assert list(y[1, :3]) == [40, 43, 46]


def test_a_float_to_the_power_of_an_integer(device):
    source = """
        @kernel
        def k(X: f32[8], P: i32[8], Y: f32[8]):
            launch(grid=1, warps=1)
            Y[:] = load(X) ** load(P)
    """
    x = np.array([0.9, -2, -2, -1, -1, -0.0, 0, 3], np.float32)
    p = np.array([1000, 3, -2, 2**24 + 1, 2**24 + 2, -1, 0, -3], np.int32)
    y = poisoned(8)
    device.run(device.compile(source).k, x, p, y)
    with np.errstate(divide="ignore"):
        assert_close(y, x.astype(float) ** p, rtol=1e-6)


def test_the_product_operator(device):
    source = """
        @kernel
        def k(A: f16[64, 64], I: i8[64, 64], Y: f32[2, 64, 64], Z: i32[64, 64]):
            launch(grid=1)
            a = load(A)
            total = a @ a.T
            total += f16(total) @ a
            Y[0] = total
            Y[1] += A[:1] @ a
            Z[:] = I @ I.T
    """
    a, i = np.rint(randn((64, 64), "f16")), np.int8(randn((64, 64)) * 20)
    y, z = np.ones((2, 64, 64), np.float32), poisoned((64, 64), "i32")
    device.run(device.compile(source).k, a, i, y, z)
    exact = a.astype(float)
    assert_close(y[0], exact @ exact.T @ (np.eye(64) + exact), rtol=0)
    assert_close(y[1], np.tile(1 + exact[0] @ exact, (64, 1)), rtol=0)
    assert (z == i.astype(int) @ i.T).all()


FLAT = """
@kernel
def k(X: f16[M, N], Scale: f32[M], Y: f16[M, N], n: i32, first: i32, end: i32):
    launch(grid=2, warps=4)
    i = first + cta_id() * 1024 + arange(1024)
    x = f32(load(X[i // n, i % n], fill=3)) * Scale[i // n]
    copy(Y[i // n, i % n], f16(x), mask=i < end)
"""


@pytest.mark.arch("sm_90a")
def test_flat_indices_whether_or_not_their_vectors_are_whole(device):
    kernel = device.compile(FLAT).k
    x, scale = randn((30, 64), "f16"), 2 ** np.arange(30, dtype=np.float32) % 7
    whole = [(64, 0, 1800), (40, -16, 4096), (72, 8, 1000)]
    for n, first, end in [*whole, (60, 0, 1800), (64, 4, 1800), (64, 0, 1801), (-8, -640, 0)]:
        y, want, i = np.zeros_like(x), np.zeros_like(x), first + np.arange(2048)
        device.run(kernel, x, scale, y, n, first, end)
        rows, columns = np.divmod(i[i < end], n)
        inside = (rows >= 0) & (rows < 30) & (columns >= 0) & (columns < 64)
        at = rows[inside], columns[inside]
        want[at] = (x * scale[:, None])[at]
        assert_close(y, want, rtol=0)


def test_flat_indices_move_whole_vectors():
    ptx = tirxc.emit(FLAT, "ptx", arch="sm_90a")
    assert re.search(r"ld\.global\S*\.v4", ptx) and "st.global.v4" in ptx


@pytest.mark.arch("sm_90a")
def test_a_load_under_a_mask_that_is_never_true_prints_as_source(device):
    source = """
@kernel
def k(X: f16[M, N], Y: f32[32, 32], a: i32):
    launch(grid=1, warps=4)
    total = full(f32[32, 32], 1)
    for i in pipelined(3):
        j = i * 32 + a * 4 + arange(32)
        x = load(X[arange(32)[:, None], j], mask=(j >= 16) & (j < 13))
        total += x @ x
    Y[:] = total
"""
    with pytest.warns(tirxc.CompileWarning, match="cp.async"):
        printed = tirxc.emit(source, "tirx", arch=device.arch)
    y = poisoned((32, 32))
    device.run(device.compile(printed).k, randn((32, 96), "f16"), y, 1)
    assert (y == 1).all()
