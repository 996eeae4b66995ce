"""A tile that is loaded only for gemms goes straight to shared memory."""

import textwrap

import numpy as np
import pytest
from model_check import check, integers

import tirxc
from harness import f32

GEMM = """
    @kernel
    def main(A: f16[M, K], B: f16[N, K], Bt: f16[K, N], D: f32[64, 64], *, ROLES=True):
        launch(grid=1, warps=4, specialize=ROLES)
        acc = accumulator(f32[64, 64])
        first = load(B.tile(64, 32)[0, 0])
        for k in pipelined(cdiv(K, 32)):
            a, b = load(A.tile(64, 32)[0, k]), B.tile(64, 32)[0, k]
            BODY
        copy(D, acc)
"""

BODIES = {
    "plain": "gemm(acc, a, load(Bt.tile(32, 64)[k, 0]))",
    "turned_after": "gemm(acc, a, load(b).T)",
    "turned_before": "gemm(acc, a, load(b.T))",
    "both_operands": "gemm(acc, a, a.T)",
    "loaded_once": "gemm(acc, a, first.T)",
}


def source_of(body):
    return textwrap.dedent(GEMM.replace("BODY", body))


def arguments():
    return integers((50, 104)), integers((56, 104)), integers((104, 56)), np.zeros((64, 64), f32)


@pytest.mark.parametrize("roles", [False, True], ids=["ahead", "roles"])
@pytest.mark.parametrize("body", BODIES)
def test_operands_skip_the_registers(device, body, roles):
    source = source_of(BODIES[body])
    check(device, source, *arguments(), ROLES=roles)
    assert "fragment(f16" not in tirxc.emit(
        source, "tirx", arch=device.arch, defines={"ROLES": roles}
    )


def test_tile_with_another_use_stays_in_registers(device):
    source = source_of("gemm(acc, a, b.T); acc += f32(max(a, axis=1))[:, None]")
    check(device, source, *arguments())
    assert "a = fragment(f16" in tirxc.emit(source, "tirx", arch=device.arch)
