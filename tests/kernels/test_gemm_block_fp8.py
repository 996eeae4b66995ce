"""The block-scaled fp8 GEMM example against float64."""

import numpy as np
import pytest

from harness import EXAMPLES, assert_close, e4m3, f32, f64, poisoned, randn

SOURCE = EXAMPLES / "gemm_block_fp8.tirx"


def scale_shapes(m, n, k):
    return (-(-k // 128), m), (-(-n // 128), -(-k // 128))


def dequantized(a, b, scale_a, scale_b):
    rows, columns = (np.arange(extent) // 128 for extent in b.shape)
    return a.astype(f64) * scale_a.T[:, columns], b.astype(f64) * scale_b[rows][:, columns]


@pytest.mark.parametrize(
    "shape, tiles",
    [
        ((264, 520, 400), {}),
        ((3, 5, 7), {}),
        ((16, 16, 0), {}),
        ((130, 264, 272), {"BM": 64, "BN": 64, "CLUSTER": 1}),
    ],
)
def test_small_integers_are_exact(device, shape, tiles):
    m, n, k = shape
    a, b = (np.clip(np.rint(randn((rows, k))), -2, 2).astype(e4m3) for rows in (m, n))
    scales = [np.rint(randn(extents, scale=8)) / 4 for extents in scale_shapes(*shape)]
    d = poisoned((m, n), f32)
    kernel = device.compile(SOURCE, {"DT": "f32", **tiles}).matmul
    device.run(kernel, a, b, *scales, d, sms=2)
    a, b = dequantized(a, b, *scales)
    assert_close(d, a @ b.T, rtol=0)


def test_scales_of_very_different_sizes(device):
    """Hopper's fp8 MMAs keep about 13 bits of a sum, which here is one step's alone."""
    m, n, k = 136, 264, 640
    a, b, d = randn((m, k), e4m3), randn((n, k), e4m3), poisoned((m, n), "bf16")
    scales = [np.exp2(randn(extents, scale=8)) for extents in scale_shapes(m, n, k)]
    device.run(device.compile(SOURCE).matmul, a, b, *scales, d, seed=1)
    a, b = dequantized(a, b, *scales)
    assert_close(d, a @ b.T, atol=2.0**-11 * (abs(a) @ abs(b).T))
