"""An A in registers that a loop does not change, which ptxas 13.0 would give to another gemm."""

import textwrap

import numpy as np
import pytest

import tirxc
from harness import f16, f32, poisoned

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
def test_it_is_the_same_in_each_iteration(device, form):
    x, y = np.random.default_rng(0).integers(-2, 3, (64, 64)).astype(f16), poisoned((64, 64))
    device.run(device.compile(FORMS[form]).k, x, y, 4)
    np.testing.assert_array_equal(y, 3 * np.linalg.matrix_power(x.astype(f32), 3))


@pytest.mark.parametrize("form", FORMS)
def test_each_of_its_instructions_gets_a_second_use(form):
    ptx = tirxc.emit(textwrap.dedent(FORMS[form]), "ptx", arch="sm_90a")
    assert ptx.count("@never st.shared.v4") == 64 // 16
