"""Warpgroups that take different work: alternate tiles, halves of tiles, or the scores for both."""

import textwrap

import numpy as np
import pytest
from model_check import check, integers

import tirxc
from harness import f16, f32

pytestmark = pytest.mark.arch("sm_90a")

TILES = """
    @kernel
    def main(
        A: f16[M, K], B: f16[N, K], Bias: f32[N], D: f32[M, N], *, BM=128, BN=128, CLUSTER=1,
    ):
        launch(grid=CLUSTER, warps=8, cluster=CLUSTER, specialize=True)
        a, b = shared(f16[BM, 32]), shared(f16[BN, 32])
        {before}
        for t in range(cdiv(M, BM * CLUSTER) * cdiv(N, BN)):
            i, j = t // cdiv(N, BN) * CLUSTER + cluster_rank(), t % cdiv(N, BN)
            acc = accumulator(f32[BM, BN])
            for k in pipelined(cdiv(K, 32), stages=2):
                copy(a, A.tile(BM, 32)[i, k])
                copy(b, B.tile(BN, 32)[j, k])
                gemm(acc, a, b.T)
            x = minimum(maximum(acc + Bias.tile(BN)[j], -9), 9) * 3 / 3
            {store}
"""
STORE = "copy(D.tile(BM, BN)[i, j], x)"


def schedule(source, **defines):
    return tirxc.emit(textwrap.dedent(source), "tirx", arch="sm_90a", defines=defines)


def check_tiles(device, source, depth=96, **defines):
    a, b, bias = integers((300, depth)), integers((328, depth)), integers(328, f32)
    check(device, source, a, b, bias, np.zeros((300, 328), f32), **defines)


@pytest.mark.parametrize("cluster", [1, 2])
@pytest.mark.parametrize("tile", [(128, 128), (64, 128), (128, 256), (256, 128)], ids=str)
def test_tiles_with_an_epilogue_alternate(device, tile, cluster):
    source = TILES.format(before="", store=STORE)
    defines = {"BM": tile[0], "BN": tile[1], "CLUSTER": cluster}
    printed = schedule(source, **defines)
    assert "as team" in printed
    assert ("for half in" in printed) == (256 in tile)
    check_tiles(device, source, **defines)


def test_tiles_without_a_gemm_pass_their_turn(device):
    check_tiles(device, TILES.format(before="", store=STORE), depth=0)


def test_stores_to_one_place_keep_their_order(device):
    source = TILES.format(before="", store="copy(D.tile(BM, BN)[0, 0], x)")
    assert "as team" in schedule(source)
    check_tiles(device, source)


def test_a_half_counts_its_own_columns(device):
    source = TILES.format(before="", store=f"x[:] = where(arange(BN) < 200 - j, x, 0); {STORE}")
    assert "for half in" in schedule(source, BN=256)
    check_tiles(device, source, BN=256)


@pytest.mark.parametrize(
    ("before", "store", "width"),
    [
        ("last = full(f32[BM, BN], 0)", f"x += last; last[:] = x; {STORE}", 64),
        ("count: i32 = 0", f"count += 1; x += f32(count); {STORE}", 128),
        ("", f"x -= max(x, axis=1)[:, None]; {STORE}", 256),
    ],
    ids=["carried tile", "carried scalar", "whole rows"],
)
def test_what_needs_the_last_tile_or_all_of_one_is_shared(device, before, store, width):
    source = TILES.format(before=before, store=store)
    assert "as team" not in schedule(source, BN=width)
    check_tiles(device, source, BN=width)


ATTEND = """
    @kernel
    def main(Q: f16[ROWS, DEPTH], X: f16[L, DEPTH], O: f32[ROWS, 128], *, ROWS=64, DEPTH=320):
        launch(grid=1, warps=8, specialize=True)
        q, x = shared(f16[ROWS, DEPTH]), shared(f16[64, DEPTH])
        copy(q, Q)
        out, total = accumulator(f32[ROWS, 128]), full(f32[ROWS], 0)
        for j in pipelined(cdiv(L, 64), stages=2):
            copy(x, X.tile(64, DEPTH)[j, 0])
            s = accumulator(f32[ROWS, 64])
            gemm(s, q, x.T)
            top = max(s, axis=1)
            sign = where(top > 70, -1.0, 1.0)
            p = maximum(s - top[:, None], -3)
            total += sum(p, axis=1)
            out *= sign[:, None]
            gemm(out, f16(p), x[:, :128])
        copy(O, out + total[:, None])
"""


def test_one_warpgroup_makes_the_scores_for_both(device):
    ptx = tirxc.emit(textwrap.dedent(ATTEND), "ptx", arch="sm_90a")
    assert ptx.count("m64n64k16") == 320 // 16 + 64 // 16
    assert "m64n32k16" not in ptx
    q, x = integers((64, 320), f16), integers((200, 320), f16)
    check(device, ATTEND, q, x, np.zeros((64, 128), f32))


def test_printed_form_keeps_the_scores_in_one_warpgroup(device):
    """Only there do they lie with the first columns of `out`."""
    source = ATTEND.replace("top = max", "out[:, :64] += s; top = max")
    args = integers((64, 320), f16), integers((200, 320), f16), np.zeros((64, 128), f32)
    check(device, source, *args)
    result = np.zeros((64, 128), f32)
    device.run(device.compile(schedule(source)).main, *args[:2], result)
    np.testing.assert_array_equal(result, args[2])


def test_an_operand_that_a_loop_does_not_change_stays_in_registers(device):
    defines = {"ROWS": 128, "DEPTH": 128}
    assert "gemm_async(s, q_regs," in schedule(ATTEND, **defines)
    assert "q_regs" not in schedule(ATTEND, ROWS=128, DEPTH=512)
    q, x = integers((128, 128), f16), integers((200, 128), f16)
    check(device, ATTEND, q, x, np.zeros((128, 128), f32), **defines)
