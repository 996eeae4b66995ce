"""A loop whose last gemm is delayed into the next iteration keeps the sequential result."""

import textwrap

import numpy as np
import pytest
from model_check import check, integers

import tirxc
from harness import f32

BETWEEN = {
    "the source of the delayed operand is overwritten": (
        "copy(V.tile(32, 32)[0, k], full(f16[32, 32], 1))"
    ),
    "an element of another stage is read": "s += w[3, 5]",
    "the index divides": "if k > 0: s += f32(n // k)",
}


@pytest.mark.parametrize("between", BETWEEN)
def test_work_between_the_gemms(device, between):
    source = f"""
        @kernel
        def main(A: f16[M, K], B: f16[N, K], V: f16[N, K], W: f32[M, K], D: f32[M, N], n: i32):
            launch(grid=1, warps=8, specialize=True)
            a, b, v = shared(f16[128, 32]), shared(f16[32, 32]), shared(f16[32, 32])
            w = shared(f32[128, 32])
            out = accumulator(f32[128, 32])
            for k in pipelined(n, stages=3):
                copy(a, A.tile(128, 32)[0, k])
                copy(b, B.tile(32, 32)[0, k])
                copy(v, V.tile(32, 32)[0, k])
                copy(w, W.tile(128, 32)[0, k])
                s = accumulator(f32[128, 32])
                gemm(s, a, b.T)
                out *= -1
                {BETWEEN[between]}
                gemm(out, f16(minimum(maximum(s, -3), 3)), v)
            copy(D.tile(128, 32)[0, 0], out)
    """
    assert "turn" in tirxc.emit(textwrap.dedent(source), "tirx", arch="sm_90a")
    a, b, w = integers((128, 224)), integers((32, 224)), integers((128, 224), f32)
    check(device, source, a, b, b[::-1].copy(), w, np.zeros((128, 32), f32), 5, seeds=16)


STEP = """
        @kernel
        def main(A: f16[M, K], B: f16[N, K], D: f32[M, N], n: i32):
            launch(grid=1, warps=8, specialize=True)

            def step(k, out, between):
                a, b, v = shared(f16[128, 32]), shared(f16[32, 32]), shared(f16[32, 32])
                copy(a, A.tile(128, 32)[0, k])
                copy(b, B.tile(32, 32)[0, k])
                copy(v, B.tile(32, 32)[0, k + 1])
                s = accumulator(f32[128, 32])
                gemm(s, a, b.T)
                out *= -1
                between()
                gemm(out, f16(minimum(maximum(s, -3), 3)), v)

            def loop(out, between, stages=3):
                for k in pipelined(n, stages=stages):
                    step(k, out, between)
"""


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize(
    "loops",
    [
        "for tile in range(12): loop(x, lambda: None)",
        "loop(x, lambda: loop(y, lambda: None, 2))",
        "loop(x, lambda: None); loop(y, lambda: None)",
    ],
    ids=["one repeated", "one within another", "one after another"],
)
def test_turns_of_loops_with_no_meeting_between(device, loops):
    source = f"""{STEP}
            x, y = accumulator(f32[128, 32]), accumulator(f32[128, 32])
            {loops}
            copy(D.tile(128, 32)[0, 0], x + y)
    """
    assert "turn" in tirxc.emit(textwrap.dedent(source), "tirx", arch="sm_90a")
    for n in [1, 3]:
        d = np.zeros((128, 32), f32)
        check(device, source, integers((128, 224)), integers((32, 224)), d, n, seeds=30)
