"""A scalar is written to some rows of an accumulator, which on sm_100a are some warps' lanes."""

import numpy as np
import pytest

from harness import f16, poisoned


@pytest.mark.parametrize("warps", [4, 8])
@pytest.mark.parametrize("rows", [(0, 64), (64, 128), (32, 64), (96, 128), (32, 96), (80, 96)])
def test_filling_rows_leaves_the_others(device, rows, warps):
    source = f"""
        @kernel
        def run(A: f16[128, 16], B: f16[16, 64], D: f32[128, 64]):
            launch(warps={warps})
            acc = accumulator(f32[128, 64])
            gemm(acc, A, B)
            acc[{rows[0]}:{rows[1]}, :] = 0.5
            copy(D, acc)
    """
    numbers = np.random.default_rng(0)
    a, b = (numbers.integers(-3, 4, shape).astype(f16) for shape in [(128, 16), (16, 64)])
    d, want = poisoned((128, 64)), a.astype(float) @ b.astype(float)
    want[slice(*rows)] = 0.5
    device.run(device.compile(source).run, a, b, d)
    np.testing.assert_array_equal(d, want)
