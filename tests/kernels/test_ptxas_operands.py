"""The registers of wgmmas that ptxas 13.0 loses track of; see backend/wgmma_errata.c."""

import textwrap

import numpy as np
import pytest

import tirxc
from harness import f16, f32, poisoned, sass

SOURCE = """
    @kernel
    def k(X: f16[64, 64], Y: f32[64, 64], n: i32):
        launch(grid=1, warps=4)
        s = shared(f16[64, 64])
        copy(s, X)
        {before}
        total = accumulator(f32[64, 64])
        for i in range(n):
            {within}
            p = accumulator(f32[64, 64])
            gemm(p, a, s)
            if i == 1:
                continue
            gemm(total, f16(p), s)
        copy(Y, total)
"""
FORMS = {
    "loaded": SOURCE.format(before="a = load(s)", within="pass"),
    "lifted by LLVM": SOURCE.format(before="w = f32(s)", within="a = f16(w * 3 - w * 2)"),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_invariant_operand_is_the_same_in_each_iteration(device, form):
    x, y = np.random.default_rng(0).integers(-2, 3, (64, 64)).astype(f16), poisoned((64, 64))
    device.run(device.compile(FORMS[form]).k, x, y, 4)
    np.testing.assert_array_equal(y, 3 * np.linalg.matrix_power(x.astype(f32), 3))


@pytest.mark.parametrize("form", FORMS)
def test_each_of_its_instructions_gets_a_second_use(form):
    ptx = tirxc.emit(textwrap.dedent(FORMS[form]), "ptx", arch="sm_90a")
    assert ptx.count("@never st.shared.v4") == 64 // 16


def cubin_of(source, tmp_path, **defines):
    path = tmp_path / "k.cubin"
    path.write_bytes(tirxc.emit(textwrap.dedent(source), "cubin", arch="sm_90a", defines=defines))
    return path


CARRIED = """
    @kernel
    def k(X: f16[L, 64], Y: f32[128, 64], *, WARPS=4):
        launch(grid=1, warps=WARPS, specialize=True)
        q, x, v = shared(f16[128, 64]), shared(f16[64, 64]), shared(f16[64, 64])
        copy(q, X[:128])
        out, total = accumulator(f32[128, 64]), full(f32[128], 0)
        for j in pipelined(cdiv(L, 64), stages=2):
            copy(x, X.tile(64, 64)[j, 0])
            copy(v, X.tile(64, 64)[j, 0])
            s = accumulator(f32[128, 64])
            gemm(s, q, x.T)
            p = f16(minimum(maximum(s - max(s, axis=1)[:, None] + 20, -3), 3))
            total += sum(f32(p), axis=1)
            gemm(out, p, v)
        copy(Y, out + total[:, None])
"""


@pytest.mark.parametrize("warps", [4, 8])
def test_no_instruction_writes_a_carried_operand_early(tmp_path, warps):
    printed = tirxc.emit(textwrap.dedent(CARRIED), "tirx", arch="sm_90a", defines={"WARPS": warps})
    assert "mma_wait(1)" in printed
    assert not sass.writes_under_wgmmas(cubin_of(CARRIED, tmp_path, WARPS=warps))


def test_a_carried_operand_is_right(device):
    x, y = np.random.default_rng(0).integers(-2, 3, (256, 64)).astype(f16), poisoned((128, 64))
    device.run(device.compile(CARRIED).k, x, y)
    x = x.astype(f32)
    s = (x[:128] @ x.T).reshape(128, 4, 64)
    p = np.clip(s - s.max(2, keepdims=True) + 20, -3, 3).reshape(128, 256)
    np.testing.assert_array_equal(y, p @ x + p.sum(1, keepdims=True))


TWINS = """
    @kernel
    def k(X: f16[16, 32], Y: f32[192, 32]):
        launch(grid=1, warps=4)
        b, acc = shared(f16[16, 32]), accumulator(f32[192, 32])
        copy(b, X)
        gemm(acc, full(f16[192, 16], 1), b, accumulate=False)
        copy(Y, acc)
"""


def test_twins_both_run(device):
    x, y = np.random.default_rng(0).integers(-2, 3, (16, 32)).astype(f16), poisoned((192, 32))
    device.run(device.compile(TWINS).k, x, y)
    np.testing.assert_array_equal(y, np.broadcast_to(x.sum(0), y.shape))


def test_twins_are_all_assembled(tmp_path):
    instructions, _ = sass.disassemble(cubin_of(TWINS, tmp_path))
    assert sum(text.startswith("HGMMA.64x32") for text in instructions) == 3
