"""What the MMA role of sm_100a shares with the compute role, and in which order it issues gemms."""

import re
import textwrap
import warnings

import numpy as np
import pytest
from model_check import check, integers

import tirxc
from harness import f32

pytestmark = pytest.mark.arch("sm_100a")

CLIP = """
    def clip(t):
        return f16(minimum(maximum(t, -2), 2))
"""


def printed(source, **defines):
    return tirxc.emit(textwrap.dedent(source), "tirx", arch="sm_100a", defines=defines)


def two_tiles(second="gemm(outs[t], clip(s), v)", cluster=1, depth=32):
    """TMEM is full with two outputs and two stages of scores."""
    return f"""{CLIP}
    @kernel
    def main(Q: f16[M, {depth}], K: f16[L, {depth}], V: f16[L, 128], O: f32[M, 128], n: i32):
        launch(grid={cluster}, warps=8, cluster={cluster}, specialize=True)
        qs = (shared(f16[128, {depth}]), shared(f16[128, {depth}]))
        k, v = shared(f16[128, {depth}]), shared(f16[128, 128])
        outs = (accumulator(f32[128, 128]), accumulator(f32[128, 128]))
        for t in unroll(2):
            copy(qs[t], Q.tile(128, {depth})[2 * cta_id() + t, 0])
        for j in pipelined(n, stages=2):
            copy(k, K.tile(128, {depth})[j, 0])
            copy(v, V.tile(128, 128)[j, 0])
            for t in unroll(2):
                s = accumulator(f32[128, 128])
                gemm(s, qs[t], k.T)
                {second}
        for t in unroll(2):
            copy(O.tile(128, 128)[2 * cta_id() + t, 0], outs[t])
    """


def check_two_tiles(device, source, ctas=1, trips=3):
    inputs = integers((256 * ctas, 32)), integers((384, 32)), integers((384, 128))
    check(device, source, *inputs, np.ones((256 * ctas, 128), f32), trips)


NEXT = "\n" + 16 * " "
OVER_SCORES = {
    "plain": "gemm(outs[t], clip(s), v)",
    "rescaled": f"outs[t][:] *= f32(clip(max(s, axis=1)))[:, None]{NEXT}gemm(outs[t], clip(s), v)",
    "in a branch": f"if j + t != 1:{NEXT}    gemm(outs[t], clip(s), v)",
    "half as deep": "gemm(outs[t], clip(s[:, 64:]), v[:64])",
}


@pytest.mark.parametrize("form", OVER_SCORES)
def test_an_operand_goes_over_a_spent_accumulator(device, form):
    source = two_tiles(OVER_SCORES[form])
    text = printed(source)
    assert set(re.findall(r"gemm_async\(outs_\d, ([\w.]+)", text)) == {"s.view"}
    assert "v = shared(f16[2, 128, 128]" in text
    check_two_tiles(device, source)


def order(source):
    """The accumulators of the gemms in the MMA role's loop over `j`."""
    loop = re.search(r'role\("mma".*?\n( +)for j in (.*?)\n(?!\1 )', printed(source), re.DOTALL)
    return re.findall(r"gemm_async\((\w+)", loop[2])


@pytest.mark.parametrize("form", OVER_SCORES)
@pytest.mark.parametrize("trips", [0, 1])
def test_the_gemms_of_two_tiles_are_interleaved(device, form, trips):
    source = two_tiles(OVER_SCORES[form])
    assert order(source) == ["s", "outs_1", "s", "outs_0"]
    check_two_tiles(device, source, trips=trips)


def test_gemms_that_read_one_stage_do_not_make_the_mma_role_spill():
    source = textwrap.dedent(two_tiles(depth=128))
    assert tirxc.emit(source, "cubin", arch="sm_100a")  # a spill's warning would be an error


def test_a_pair_of_ctas_puts_its_operands_over_accumulators(device):
    source = two_tiles(cluster=2)
    assert re.search(r"s\.view\(f16\)[^=]*accumulate=j != 0,\s+pair=True", printed(source))
    check_two_tiles(device, source, ctas=2)


@pytest.mark.parametrize(
    "second",
    [
        f"gemm(outs[t], clip(s), v){NEXT}outs[t][:] += s",
        "gemm(outs[t], f16(s), f16(s + 1))",
    ],
    ids=["later", "by the other operand"],
)
def test_an_accumulator_that_is_still_read_is_not_written_over(device, second):
    source = two_tiles(second)
    assert ".view(f16)" not in printed(source)
    check_two_tiles(device, source, trips=2)


READER = """
    @kernel
    def main(A: f16[M, 32], B: f16[32, 32], C: f32[32, 64], D: f32[M, 64], *, AGAIN=False):
        launch(grid=1, warps=4, specialize=True)
        a, b, c = shared(f16[128, 32]), shared(f16[32, 32]), shared(f32[32, 64])
        copy(b, B)
        copy(c, C)
        for i in pipelined(cdiv(M, 128), stages=2):
            copy(a, A.tile(128, 32)[i, 0])
            s, d = accumulator(f32[128, 32]), accumulator(f32[128, 64])
            for _ in unroll(1 + AGAIN):
                gemm(s, a, b)
                gemm(d, s, c, tf32=True)
            copy(D.tile(128, 64)[i, 0], d)
"""


@pytest.mark.parametrize("again", [False, True])
def test_a_gemm_reads_the_accumulator_of_another(device, again):
    """The MMA role waits for the first gemm, unless the accumulator is no channel."""
    assert (" gemm(" in printed(READER, AGAIN=again)) == again
    a, b, c = integers((384, 32)), integers((32, 32)), integers((32, 64), f32)
    d = np.zeros((384, 64), f32)
    for _ in device.runs(device.compile(READER, {"AGAIN": again}).main, a, b, c, d, seeds=range(2)):
        np.testing.assert_array_equal(d, (3 if again else 1) * (a.astype(f32) @ b.astype(f32) @ c))


SCALED = f"""{CLIP}
    @kernel
    def main(Q: f16[M, 32], K: f16[L, 32], O: f32[M, 32], n: i32):
        launch(grid=1, warps=4, specialize=True)
        q, k = shared(f16[128, 32]), shared(f16[64, 32])
        for i in range(cdiv(M, 128)):
            q[:] = Q.tile(128, 32)[i, 0] * 2
            out = accumulator(f32[128, 32])
            for j in pipelined(n + i, stages=3):
                copy(k, K.tile(64, 32)[j, 0])
                s = accumulator(f32[128, 64])
                gemm(s, q, k.T)
                gemm(out, clip(s), k)
            copy(O.tile(128, 32)[i, 0], out)
"""


def test_an_operand_that_a_loop_leaves_alone_is_handed_over_once(device):
    loop = re.search(r'role\("mma".*?\n( +)for j in (.*?)\n\1\S', printed(SCALED), re.DOTALL)[2]
    assert loop.count("gemm_async(") == 2 and loop.count("operands_full") == 1
    check(device, SCALED, integers((384, 32)), integers((192, 32)), np.ones((384, 32), f32), 0)


def chain(before="pass", after="pass", stages=2):
    """Each iteration ends with an epilogue, which stores the last gemm's result."""
    return f"""{CLIP}
    @kernel
    def main(A: f16[128, 64], X: f16[L, 64], Y: f32[M, 64], S: f32[128], n: i32):
        launch(grid=1, warps=4, specialize=True)
        a, x = shared(f16[128, 64]), shared(f16[64, 64])
        copy(a, A)
        total = full(f32[128], 0)
        for j in pipelined(n, stages={stages}):
            {before}
            copy(x, X.tile(64, 64)[j, 0])
            s = accumulator(f32[128, 64])
            gemm(s, a, x.T)
            p = clip(s + total[:, None])
            y = accumulator(f32[128, 32])
            gemm(y, p, x[:, :32])
            {after}
            copy(Y.tile(128, 32)[j, 0], y)
        copy(S, total)
    """


CHAINS = {
    "plain": (chain(stages=3), True),
    "skipping": (chain(before="if j % 3 == 1: continue", stages=3), True),
    "leaving": (chain(before="if j == 3: break", stages=3), True),
    "one stage": (chain(stages=1), None),
    "it feeds the next iteration": (chain(after="total[:] = max(y, axis=1)"), False),
    "it may jump": (chain(after="if j == 1: continue"), False),
    "the next iteration reads its store": (
        chain(before="total[:] = max(Y.tile(128, 32)[max(j - 1, 0), 0], axis=1)"),
        False,
    ),
}


@pytest.mark.parametrize("form", CHAINS)
def test_an_epilogue_runs_in_the_next_iteration(device, form):
    source, is_delayed = CHAINS[form]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*this load is not pipelined")
        compute = printed(source).split('role("compute"')[1]
        assert is_delayed in (None, "y_parity_before" in compute)
        for trips in 0, 1, 5:
            outputs = np.ones((640, 64), f32), np.ones(128, f32)
            check(device, source, integers((128, 64)), integers((320, 64)), *outputs, trips)


def test_a_loop_that_never_runs_within_another(device):
    source = """
    @kernel
    def main(A: f16[128, 64], X: f16[L, 64], Y: f32[M, 32], n: i32):
        launch(grid=1, warps=8, specialize=True)
        a, x, w = shared(f16[128, 64]), shared(f16[64, 64]), shared(f16[64, 32])
        for i in range(n):
            copy(a, A)
            for j in pipelined(0, stages=2):
                copy(x, X.tile(64, 64)[j, 0])
                s = accumulator(f32[128, 64])
                gemm(s, a, x)
                copy(w, X.tile(64, 32)[j, 0])
                y = accumulator(f32[128, 32])
                gemm(y, f16(s), w)
                atomic_add(Y.tile(128, 32)[j, 0], y)
    """
    check(device, source, integers((128, 64)), integers((64, 64)), np.ones((128, 32), f32), 2)


def test_operands_that_are_ready_together_are_handed_over_together(device):
    source = f"""{CLIP}
    @kernel
    def main(A: f16[128, 64], X: f16[L, 64], Y: f32[2, 128, 64]):
        launch(grid=1, warps=4, specialize=True)
        a, x = shared(f16[128, 64]), shared(f16[64, 64])
        copy(a, A)
        first, second = accumulator(f32[128, 64]), accumulator(f32[128, 64])
        for j in pipelined(cdiv(L, 64)):
            copy(x, X.tile(64, 64)[j, 0])
            s = accumulator(f32[128, 64])
            gemm(s, a, x.T)
            p, q = clip(s), s + 1
            gemm(first, p, x)
            gemm(second, f16(q), x)
        copy(Y[0], first)
        copy(Y[1], second)
    """
    assert printed(source).count("operands_full[0].arrive") == 1
    check(device, source, integers((128, 64)), integers((192, 64)), np.ones((2, 128, 64), f32))
