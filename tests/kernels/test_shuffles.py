"""Conversions between layouts that keep each element in its warp, which use no shared memory."""

import random
import re

import numpy as np
import pytest
from tile_model import check_body, kernel_source, run_body, whole_numbers, zeros

import tirxc


def uses_shared_memory(device, body, warps, **args):
    return "shared(" in tirxc.emit(kernel_source(body, args, warps), "tirx", arch=device.arch)


def written(strides):
    extents = ", ".join("2" for _ in strides)
    return f"TileLayout(S[({extents}) : ({', '.join(strides)})])"


@pytest.mark.parametrize("seed", range(12))
def test_any_exchange_of_lane_and_register_bits(device, seed):
    rng = random.Random(seed)
    dtype = ["f32", "bf16", "i8"][seed % 3]
    register_bits = rng.randint(1, 2)
    own = [f"{1 << i} @ tx" for i in range(5)] + [str(1 << i) for i in range(register_bits)]
    layouts = []
    for _ in range(2):
        rng.shuffle(own)
        layouts.append(written([*own[:2], "32 @ tx", *own[2:], "64 @ tx"]))
    shape = (8, 16 << register_bits)
    body = f"""
        x = fragment({dtype}{list(shape)}, layout={layouts[0]})
        y = fragment({dtype}{list(shape)}, layout={layouts[1]})
        copy(x, X)
        y[:] = x
        copy(Y, y)
    """
    args = {"X": whole_numbers(shape, dtype, bound=120), "Y": zeros(shape, dtype)}
    assert not uses_shared_memory(device, body, 4, **args)
    run_body(device, body, 4, **args)
    assert np.array_equal(args["Y"], args["X"])


@pytest.mark.parametrize("printed", [False, True])
@pytest.mark.parametrize("line", ["x[:] = x.T", "x[:] = x - 2 * x.T", "x[:] += sum(x, axis=1)"])
def test_a_small_tile_in_one_warp(device, line, printed):
    body = f"x = load(X)\n{line}\ncopy(Y, x)"
    args = {"X": whole_numbers((8, 8), bound=100), "Y": zeros((8, 8))}
    assert not uses_shared_memory(device, body, 1, **args)
    check_body(device, body, 1, printed, **args)


@pytest.mark.parametrize("dtype, options", [("f32", ", tf32=True"), ("e4m3", "")])
def test_an_accumulator_becomes_an_operand(device, dtype, options):
    body = f"""
        s, out = accumulator(f32[128, 64]), accumulator(f32[128, 64])
        gemm(s, A, B.T{options})
        gemm(out, {dtype}(s), B.T{options})
        copy(D, out)
    """
    a, b = (whole_numbers((rows, 64), dtype, bound=1) for rows in (128, 64))
    args = {"A": a, "B": b, "D": zeros((128, 64))}
    check_body(device, body, **args)
    printed = tirxc.emit(kernel_source(body, args, 4), "tirx", arch=device.arch)
    assert "s_shared" not in printed and "s_regs_shared" not in printed


def test_a_chain_of_tf32_gemms_stages_its_value_once(device):
    body = """
        p, q, r = accumulator(f32[64, 64]), accumulator(f32[64, 64]), accumulator(f32[64, 64])
        gemm(p, X, X.T, tf32=True)
        gemm(q, p, p, tf32=True)
        gemm(r, q, p, tf32=True)
        copy(Y, r)
    """
    # Few ones a row keep every product within the 11 bits of a tf32.
    x = np.eye(64, dtype=np.float32)
    x[np.arange(0, 64, 2), np.arange(0, 64, 2) * 5 % 63] -= 2
    args = {"X": x, "Y": zeros((64, 64))}
    check_body(device, body, **args)
    printed = tirxc.emit(kernel_source(body, args, 4), "tirx", arch=device.arch)
    assert re.findall(r"(\w+) = shared\(", printed) == ["X_shared", "p_shared"]
