"""TMA on tensors with more dimensions than a tensor map has: the indexed ones become one offset."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tirxc

PAGES = """
@kernel
def main(X: f16[P, 64, H, 128], Y: f16[P, 64, H, 128], Z: f16[N, 64, 128], Table: i32[N, 3]):
    launch(grid=N, warps=4)
    page, rows, head = Table[cta_id(), 0], Table[cta_id(), 1], Table[cta_id(), 2]
    s = shared(f16[64, 128], layout=swizzled(128))
    copy(s, X[page, :rows, head].tile(64, 128)[0, 0], dispatch="tma")
    copy(Z[cta_id()], s)
    copy(Y[page, :rows, head].tile(64, 128)[0, 0], s, dispatch="tma")
"""


def test_page_that_ends_where_only_the_device_knows(device):
    inside = [(0, 64, 0), (1, 1, 2), (2, 37, 1), (3, 900, 2), (3, 0, 0), (0, -5, 1)]
    outside = [(4, 64, 0), (-1, 64, 0), (0, 64, 3), (1, 64, -1), (2**31 - 1, 9, -(2**31))]
    table = np.array(inside + outside, np.int32)
    x = np.random.default_rng(0).integers(1, 99, (4, 64, 3, 128)).astype(np.float16)
    y, z = np.full_like(x, -1), np.full((len(table), 64, 128), -1, np.float16)
    want_y, want_z = y.copy(), np.zeros_like(z)
    for i, (page, rows, head) in enumerate(inside):
        rows = max(rows, 0)
        want_z[i, :rows] = want_y[page, :rows, head] = x[page, :rows, head]
    device.run(device.compile(PAGES).main, x, y, z, table)
    assert_array_equal(z, want_z)
    assert_array_equal(y, want_y)


def test_tensor_of_six_dimensions(device):
    source = """
        @kernel
        def main(X: f32[A, B, C, M, D, 32], Y: f32[16, 32], a: i32, d: i32):
            launch(grid=1, warps=1)
            s = shared(f32[16, 32])
            copy(s, X[a, 1, 2, :, d].tile(16, 32)[1, 0], dispatch="tma")
            copy(Y, s)
    """
    x, y = np.random.default_rng(1).random((2, 2, 3, 21, 4, 32), np.float32), np.ones((16, 32), "f")
    device.run(device.compile(source).main, x, y, 1, 3)
    assert_array_equal(y[:5], x[1, 1, 2, 16:, 3])
    assert not y[5:].any()


@pytest.mark.parametrize("arch", ["sm_90a", "sm_100a"])
def test_clipped_pages_are_pipelined_by_tma(arch):
    source = """
@kernel
def main(V: bf16[P, 64, H, 128], Table: i32[N], Y: f32[64, 64], length: i32):
    launch(grid=H, warps=4, specialize=True)
    v = shared(bf16[64, 128])
    acc = accumulator(f32[64, 64])
    for j in pipelined(cdiv(length, 64)):
        copy(v, V[Table[j], : length - 64 * j, cta_id()].tile(64, 128)[0, 0])
        gemm(acc, v, v.T)
    copy(Y, acc)
"""
    scheduled = tirxc.emit(source, "tirx", arch=arch)
    assert 'dispatch="tma"' in scheduled and "cp_async" not in scheduled
