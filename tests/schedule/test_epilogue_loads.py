"""An epilogue's large operands come through the stages of the loop before it."""

import re
import textwrap

import numpy as np
import pytest
from model_check import check, integers

import tirxc
from harness import f32

GEMM = """
    @kernel
    def main(A: f16[M, K], B: f16[128, K], R: f16[M, N], S: f32[M, N], D: OUT[M, N], E: f32[M],
             steps: i32, *, OUT=f16, STAGES=3, CLUSTER=1, BK=64):
        launch(grid=2, warps=4, cluster=CLUSTER, specialize=True)
        a, b = shared(f16[64, BK]), shared(f16[128, BK])
        for n in range(2):
            i = 2 * n + cta_id()
            r, s, d = R.tile(64, 128)[i, 0], S.tile(64, 128)[i, 0], D.tile(64, 128)[i, 0]
            acc = accumulator(f32[64, 128])
            for k in pipelined(steps, stages=STAGES):
                copy(a, A.tile(64, BK)[i, k])
                copy(b, B.tile(128, BK)[0, k])
                gemm(acc, a, b.T)
            EPILOGUE
"""

ROWS = "E.tile(64)[i]"
EPILOGUES = {
    "residual": ["copy(d, OUT(acc + f32(r)))"],
    "two": ["x = acc * f32(r)", f"copy(d, OUT(x + load({ROWS})[:, None] - load(s)))"],
    "reduced": ["x = acc + f32(r)", "copy(d, OUT(x))", f"copy({ROWS}, sum(x, axis=1))"],
    "branch": ["if n == 1: acc += load(s)", "copy(d, OUT(acc))"],
    "jump": ["if i == 1: continue", "copy(d, OUT(acc + f32(r)))"],
    "in_place": ["copy(d, OUT(acc + f32(d)))"],
    "filled": ["copy(d, OUT(acc + load(s, fill=1)))"],
}


def source_of(name):
    return textwrap.dedent(GEMM.replace("EPILOGUE", ("\n" + " " * 12).join(EPILOGUES[name])))


def arguments(steps=3, out=np.float16):
    tiles = integers((230, 192)), integers((128, 192))
    operands = integers((230, 104)), integers((230, 104), f32)
    return *tiles, *operands, np.ones((230, 104), out), integers((230,), f32), steps


@pytest.mark.parametrize("epilogue", EPILOGUES)
def test_epilogues_keep_their_result(device, epilogue):
    check(device, source_of(epilogue), *arguments())


def test_operands_that_come_before_the_loop(device):
    start = f"acc = accumulator(f32[64, 128])\n        acc += f32(r) * load({ROWS})[:, None]"
    source = source_of("residual").replace("acc = accumulator(f32[64, 128])", start)
    check(device, source, *arguments())
    compute = tirxc.emit(source, "tirx", arch="sm_90a").partition('role("compute"')[2]
    assert compute and not re.search(r"\b[RE](\.tile|\[i)", compute)


def test_beside_a_multicast_tile(device):
    check(device, source_of("two"), *arguments(), CLUSTER=2)


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize(("stages", "steps"), [(1, 2), (2, 0), (4, 1)])
def test_more_chunks_than_stages_or_steps(device, stages, steps):
    source = source_of("two").replace("OUT=f16", "OUT=f32")
    check(device, source, *arguments(steps, f32), STAGES=stages)


@pytest.mark.parametrize("epilogue", ["residual", "two", "reduced", "branch", "jump"])
def test_they_take_no_memory_and_the_loop_no_fence(epilogue):
    scheduled = tirxc.emit(source_of(epilogue), "tirx", arch="sm_90a")
    compute = scheduled[scheduled.index('role("compute"') :]
    assert not re.search(r"\b[RS](\.tile|\[i)", compute) and not re.search(r"[RS]_tile", scheduled)
    assert "fence" not in compute[compute.index("for k") : compute.index("mma_wait(0)")]


@pytest.mark.parametrize(
    ("epilogue", "defines", "remark"),
    [
        ("in_place", {}, "this load stays synchronous: the kernel also writes `D`"),
        ("in_place", {}, "this store goes straight from registers: line 15 reads `D`"),
        ("residual", {"BK": 32}, "no stage that TMA fills holds 64 rows of 128 bytes"),
    ],
)
def test_explain_says_what_stays(epilogue, defines, remark):
    with pytest.warns(tirxc.CompileWarning, match=remark):
        tirxc.emit(source_of(epilogue), "tirx", arch="sm_90a", defines=defines, explain=True)
