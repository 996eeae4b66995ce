"""An epilogue is computed and sent a chunk at a time, and each warp sends its own rows."""

import re
import textwrap

import numpy as np
import pytest
from model_check import check, integers

import tirxc
from harness import f32

GEMM = """
    @kernel
    def main(A: f16[M, K], B: f16[128, K], R: f32[M, 128], D: f32[M, 128], E: f32[M], shift: i32,
             *, BM=64, WARPS=4):
        launch(grid=1, warps=WARPS, specialize=True)
        a, b = shared(f16[BM, 32]), shared(f16[128, 32])
        for i in range(3):
            acc = accumulator(f32[BM, 128])
            for k in pipelined(cdiv(K, 32)):
                copy(a, A.tile(BM, 32)[i, k])
                copy(b, B.tile(128, 32)[0, k])
                gemm(acc, a, b.T)
            EPILOGUE
"""

STORE = "copy(D.tile(BM, 128)[i, 0], y)"
ROWS = "E.tile(BM)[i]"
EPILOGUES = {
    "broadcasts": ["x = acc + load(R[i])", f"y = x * x - load({ROWS})[:, None]", STORE],
    "chain": ["bias = load(R[i])", "x = acc + bias", "z = x * 2", "y = maximum(x, z) - acc", STORE],
    "positions": ["y = where(arange(BM)[:, None] + i < arange(128), acc, f32(arange(128)))", STORE],
    "residual": ["y = acc + load(R.tile(BM, 128)[i, 0])", STORE],
    "read_later": ["x = acc + 1", "y = x * 2", STORE, f"copy({ROWS}, sum(x, axis=1))"],
    "changed": ["y = acc + 1", "y[:, 32:64] = 7", "y *= 2", STORE],
    "reduced": ["x = acc + 1", "y = x - max(x, axis=1)[:, None]", STORE],
    "overlapping": ["y = acc * 2", "copy(D[i * shift : i * shift + BM], y)"],
    "twice": ["y = acc * 2", STORE, "copy(D[i * BM + 24 : i * BM + 24 + BM], y + 1)"],
    "one_place": ["y = acc * 2", STORE.replace("[i, 0]", "[0, 0]")],
}


def source_of(name):
    return textwrap.dedent(GEMM.replace("EPILOGUE", ("\n" + " " * 12).join(EPILOGUES[name])))


def arguments():
    inputs = integers((300, 64)), integers((128, 64)), integers((300, 128), f32)
    return *inputs, np.zeros((300, 128), f32), integers((300,), f32), 24


@pytest.mark.parametrize("epilogue", EPILOGUES)
def test_epilogues_keep_their_result(device, epilogue):
    check(device, source_of(epilogue), *arguments(), BM=128, WARPS=8)


@pytest.mark.parametrize("epilogue", ["broadcasts", "positions", "overlapping"])
def test_warp_that_holds_two_runs_of_rows(device, epilogue):
    check(device, source_of(epilogue), *arguments(), BM=128, WARPS=4)


def test_tma_sends_a_chunk_while_the_next_is_computed():
    scheduled = tirxc.emit(source_of("chain"), "tirx", arch="sm_90a")
    steps = re.findall(r"maximum\(x|copy_async\(D", scheduled)
    assert steps == ["maximum(x", "copy_async(D"] * 4


@pytest.mark.parametrize(("epilogue", "meetings"), [("chain", 0), ("overlapping", 1)])
def test_warps_meet_only_if_they_may_overtake_each_other(epilogue, meetings):
    ptx = tirxc.emit(source_of(epilogue), "ptx", arch="sm_90a")
    assert len(re.findall(r"bar\.sync\s+[1-9]", ptx)) == meetings


@pytest.mark.arch("sm_90a")
def test_printed_form_keeps_the_rows_of_each_warp(device):
    """No gemm is left from which to infer the layout."""
    source = source_of("one_place").replace("pipelined(cdiv(K, 32))", "pipelined(0)")
    source = source.replace("        y = acc * 2", "        y = acc + f32(arange(BM))[:, None]")
    printed = tirxc.emit(source, "tirx", arch=device.arch)
    assert "each(warp)" in printed and "gemm" not in printed
    args = arguments()
    for _ in device.runs(device.compile(printed).main, *args, seeds=range(3)):
        np.testing.assert_array_equal(args[3][:64], np.arange(64)[:, None] + np.zeros(128))
