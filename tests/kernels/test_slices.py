"""An op that writes a slice of an accumulator, a fragment or TMEM leaves the rest as it was.

TIRX_RANDOM_SLICES sets how many seeds to try.
"""

import os
import random
import warnings

import numpy as np
import pytest

from harness import DTYPES, f16, f32, poisoned

SEEDS = range(int(os.environ.get("TIRX_RANDOM_SLICES", 10)))


def small(seed, shape, dtype):
    """Whole numbers, whose sums and products are exact."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def compile_quietly(device, source, **options):
    import tirxc

    print(source)
    warnings.simplefilter("ignore", tirxc.CompileWarning)  # spills and layout conversions
    return device.compile(source, **options).run


@pytest.mark.parametrize("m, n", [(1, 64), (4, 64), (13, 64), (24, 64), (64, 2), (64, 4), (2, 12)])
@pytest.mark.parametrize("layout", ["", ", layout=wgmma_fragment()"])
def test_a_gemm_into_a_corner(device, m, n, layout):
    source = f"""
@kernel
def run(A: f16[{m}, 16], B: f16[16, {n}], D: f32[64, 64]):
    launch(warps=4)
    acc = full(f32[64, 64], 5{layout})
    gemm(acc[:{m}, :{n}], A, B)
    copy(D, acc)
"""
    a, b, d = small(0, (m, 16), f16), small(1, (16, n), f16), poisoned((64, 64))
    want = np.full((64, 64), 5.0)
    want[:m, :n] += a.astype(float) @ b.astype(float)
    device.run(compile_quietly(device, source), a, b, d)
    np.testing.assert_array_equal(d, want)


def random_cut(rng, size, units):
    """The start and the length of a slice."""
    unit = rng.choice([unit for unit in units if unit <= size])
    length = rng.choice([size, unit, unit, unit * rng.randint(1, size // unit)])
    start = rng.choice([0, rng.randrange(size // length) * length, rng.randint(0, size - length)])
    return start, length


def spell(rng, cuts):
    """Subscripts for the cuts. The kernel's `zero` hides some starts from the compiler."""
    parts = []
    for start, length in cuts:
        first = rng.choice([start] * 6 + [f"{start} + zero", f"{start} + zero % 2 * {length}"])
        parts.append(f"{first} : {first} + {length}")
    return ", ".join(parts)


def region(cuts):
    return tuple(slice(start, start + length) for start, length in cuts)


def random_operand(rng, name, dtype, shape):
    """A slice of a buffer that is otherwise NaN: its source, the buffer's data and its own."""
    starts = [rng.choice([0, 0, 0, 3, 8, 16]) for _ in shape]
    cuts = list(zip(starts, shape, strict=True))
    data = poisoned([sum(cut) + rng.choice([0, 1, 8, -cut[1] % 16]) for cut in cuts], DTYPES[dtype])
    part = data[region(cuts)] = small(rng.randrange(99), shape, DTYPES[dtype])
    space = rng.choice(["shared", "shared", "fragment"])
    fill = f"{name} = {space}({dtype}{list(data.shape)})\n    copy({name}, {name.upper()})"
    return fill, f"{name}[{spell(rng, cuts)}]", data, part.astype(float)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_gemm_into_a_random_slice(device, seed):
    rng = random.Random(seed)
    shape = rng.choice([16, 40, 64, 64, 128, 128]), rng.choice([8, 20, 32, 64, 64])
    cuts = (
        random_cut(rng, shape[0], [1, 2, 4, 8, 16, 64, 64, 64]),
        random_cut(rng, shape[1], [1, 2, 4, 8, 8, 16]),
    )
    (_, m), (_, n), k = *cuts, rng.choice([1, 4, 8, 16, 16, 20, 32, 32, 32])
    dtype = rng.choice(["f16", "bf16", "e4m3", "f32"])
    fill_a, view_a, a, a_part = random_operand(rng, "a", dtype, (m, k))
    fill_b, view_b, b, b_part = random_operand(rng, "b", dtype, (k, n))
    warps = rng.choice([4, 4, 4, 8, 8, 1, 2])
    has_tmem = device.arch == "sm_100a" and warps >= 4 and shape[0] % 64 == 0
    space = rng.choice(["accumulator", "accumulator", "fragment", "shared", "tmem"])
    space = "accumulator" if space == "tmem" and not has_tmem else space
    is_zeroed = space == "accumulator" and rng.random() < 0.5
    accumulate = rng.choice(["True", "True", "False", "zero == 0", "zero != 0", "i > 0"])
    source = f"""
@kernel
def run(A: {dtype}{list(a.shape)}, B: {dtype}{list(b.shape)}, D: f32{list(shape)}, zero: i32):
    launch(warps={warps}, specialize={rng.random() < 0.3})
    {fill_a}
    {fill_b}
    acc = {space}(f32{list(shape)})
    {"pass" if is_zeroed else "copy(acc, D)"}
    for i in {rng.choice(["range", "pipelined"])}(2):
        gemm(acc[{spell(rng, cuts)}], {view_a}, {view_b}, {accumulate}, tf32={dtype == "f32"})
    copy(D, acc)
"""
    d = small(seed, shape, f32)
    want = d * (0.0 if is_zeroed else 1.0)
    for i in range(2):
        want[region(cuts)] *= eval(accumulate, {"i": i, "zero": 0})
        want[region(cuts)] += a_part @ b_part
    device.run(compile_quietly(device, source), a, b, d, 0)
    np.testing.assert_array_equal(d, want)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_write_to_a_random_slice(device, seed):
    rng = random.Random(seed)
    shape = rng.choice([16, 40, 64, 64, 128, 128]), rng.choice([16, 20, 32, 64])
    cuts = [random_cut(rng, size, [1, 2, 4, 8, 8, 16, 32, 64]) for size in shape]
    (_, m), (_, n) = cuts
    dtype = rng.choice(["f16", "f16", "f32", "e4m3"])
    declarations = [f"fragment({dtype}{list(shape)})"]
    if shape[0] % 64 == 0 and shape[1] % 8 == 0:
        declarations.append(f"fragment({dtype}{list(shape)}, layout=wgmma_fragment())")
        if device.arch == "sm_100a":
            declarations += [f"tmem({dtype}{list(shape)})"] * 2
    x, d = small(1, (m, n), DTYPES[dtype]), small(2, shape, DTYPES[dtype])
    old, new = d[region(cuts)].astype(float), x.astype(float)
    statement, value = rng.choice(
        [
            ("copy(part, X)", new),
            ("copy(part, s)", new),
            ("copy(part, s)", new),
            ("copy(part, load(X))", new),
            ("part[:] = 2", 2),
            (f"part[:] = {dtype}(f32(part) + f32(s))", old + new),
            (f"part[:] = {dtype}(max(f32(s), axis=0))", new.max(axis=0)),
            (f"part[0] = {dtype}(max(f32(s), axis=0))", np.vstack([new.max(axis=0), old[1:]])),
        ]
    )
    source = f"""
@kernel
def run(X: {dtype}[{m}, {n}], D: {dtype}{list(shape)}, zero: i32):
    launch(warps={rng.choice([4, 4, 8])})
    s, t = shared({dtype}[{m}, {n}]), {rng.choice(declarations)}
    copy(s, X)
    copy(t, D)
    part = t[{spell(rng, cuts)}]
    {statement}
    copy(D, t)
"""
    want = d.astype(float)
    want[region(cuts)] = value
    device.run(compile_quietly(device, source), x, d, 0)
    np.testing.assert_array_equal(d.astype(float), want)


@pytest.mark.parametrize("rows, columns", [("64:", "16:32"), (":64", ":8"), (":", "24:")])
@pytest.mark.parametrize("accumulate", [True, False])
def test_an_asynchronous_gemm_into_a_slice(device, rows, columns, accumulate):
    part = eval(f"np.s_[{rows}, {columns}]")
    want = np.full((128, 32), 5.0)
    m, n = want[part].shape
    wait = (
        "mma_commit(done); done.wait(0)"
        if device.arch == "sm_100a"
        else "mma_commit(); mma_wait(0)"
    )
    source = f"""
@kernel
def run(A: f16[{m}, 16], B: f16[{n}, 16], D: f32[128, 32]):
    launch(warps=4)
    a, b, done = shared(f16[{m}, 16]), shared(f16[{n}, 16]), mbarrier()
    acc = accumulator(f32[128, 32])
    acc[:] = 5
    a[:], b[:] = A, B
    fence("async")
    sync()
    gemm_async(acc[{rows}, {columns}], a, b.T, {accumulate})
    {wait}
    copy(D, acc)
"""
    a, b, d = small(0, (m, 16), f16), small(1, (n, 16), f16), poisoned((128, 32))
    want[part] = 5 * accumulate + a.astype(float) @ b.T.astype(float)
    device.run(compile_quietly(device, source), a, b, d)
    np.testing.assert_array_equal(d, want)
