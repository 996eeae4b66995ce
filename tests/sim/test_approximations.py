"""The approximate instructions are inexact, within the ISA's bounds, bar their exact cases."""

import numpy as np
import pytest
from cuda_driver import SEED

from harness import bf16, f16, f32, f64

COUNT = 4096
TYPES = {"f16": (f16, "%h"), "bf16": (bf16, "%h"), "f32": (f32, "%r"), "f64": (f64, "%d")}


def execute(cuda, mnemonic, *operands):
    """Gives the results and the operands, as rounded to the instruction's type, in f64."""
    kind, register = TYPES[mnemonic.split(".")[-1]]
    count, size = len(operands[0]), np.dtype(kind).itemsize
    arrays = [np.resize(np.asarray(x, f64).astype(kind), COUNT) for x in operands]
    body = f"mad.lo.u32 %r9, %cta, 256, %t; mul.wide.u32 %d8, %r9, {size};"
    names = [f"{register}{i + 1}" for i in range(len(arrays))]
    for i, name in enumerate(names, 1):
        body += f"add.s64 %d9, %a{i}, %d8; ld.global.b{8 * size} {name}, [%d9];"
    body += f"""{mnemonic} {register}7, {", ".join(names)};
        add.s64 %d9, %a0, %d8; st.global.b{8 * size} [%d9], {register}7;"""
    out = np.zeros(COUNT, kind)
    cuda.run(body, out, *arrays, threads=256, ctas=COUNT // 256)
    return [array[:count].astype(f64) for array in (out, *arrays)]


def ulps(count):
    return lambda want: count * np.spacing(np.abs(want).astype(f32)).astype(f64)


def relative(exponent):
    return lambda want: 2.0**exponent * np.abs(want)


def absolute(exponent):
    return lambda _: 2.0**exponent


def within(limit):
    return lambda rng: rng.uniform(-limit, limit, COUNT)


def positive(rng):
    return np.exp2(rng.uniform(-2, 2, COUNT) * rng.choice([1, 30], COUNT))


def rsqrt(x):
    return x**-0.5


# The reference, its operands, and the error that the ISA allows.
BOUNDS = {
    "rcp.approx.f32": (np.reciprocal, [positive], ulps(1)),
    "div.approx.f32": (np.divide, [within(100), positive], ulps(2)),
    "div.full.f32": (np.divide, [within(100), positive], ulps(2)),
    "sqrt.approx.f32": (np.sqrt, [positive], relative(-23)),
    "rsqrt.approx.f32": (rsqrt, [positive], relative(-22.9)),
    "sin.approx.f32": (np.sin, [within(2 * np.pi)], absolute(-20.5)),
    "cos.approx.f32": (np.cos, [within(2 * np.pi)], absolute(-20.5)),
    "sin.approx.ftz.f32": (np.sin, [within(100 * np.pi)], absolute(-14.7)),
    "lg2.approx.f32": (np.log2, [positive], lambda want: 2.0**-22 * np.maximum(np.abs(want), 1)),
    "ex2.approx.f32": (np.exp2, [within(120)], ulps(2.5)),
    "tanh.approx.f32": (np.tanh, [within(4)], relative(-11)),
    "ex2.approx.f16": (np.exp2, [within(10)], relative(-9.9)),
    "ex2.approx.ftz.bf16": (np.exp2, [within(10)], relative(-7)),
    "tanh.approx.f16": (np.tanh, [within(2)], absolute(-10.987)),
    "tanh.approx.bf16": (np.tanh, [within(2)], absolute(-8)),
    "rcp.approx.ftz.f64": (np.reciprocal, [positive], relative(-19)),  # 20 bits in, and 20 out
    "rsqrt.approx.ftz.f64": (rsqrt, [positive], relative(-19)),
}


def sample(cuda, mnemonic):
    reference, makers, _ = BOUNDS[mnemonic]
    rng = np.random.default_rng(0)
    got, *operands = execute(cuda, mnemonic, *(make(rng) for make in makers))
    return got, reference(*operands)


@pytest.mark.parametrize("mnemonic", BOUNDS)
def test_within_the_bound(sim, mnemonic):
    got, want = sample(sim, mnemonic)
    assert (np.abs(got - want) <= BOUNDS[mnemonic][2](want)).all()
    rounded = want.astype(TYPES[mnemonic.split(".")[-1]][0]).astype(f64)
    assert (got != rounded).mean() > 0.02
    sim.set(SEED, 5)
    assert (sample(sim, mnemonic)[0] == got).all()


@pytest.mark.parametrize("name", ["ex2", "lg2", "rcp", "sqrt", "rsqrt", "sin", "cos", "tanh"])
def test_near_the_hardware(cuda, name):
    got, want = sample(cuda, f"{name}.approx.f32")
    tolerance = 2.0**-10 if name == "tanh" else 2.0**-18
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("mnemonic", ["div.full.f32", "div.approx.f32"])
def test_whole_quotients_are_missed(cuda, mnemonic):
    q, d = (v.ravel() for v in np.mgrid[1:65, 1:65])
    got = execute(cuda, mnemonic, q * d, d)[0]
    assert (np.floor(got) < q).any()
    assert (got == q)[d & (d - 1) == 0].all()


INF, NAN, N = np.inf, np.nan, np.arange(-60.0, 60)
EXACT = {
    "ex2.approx.ftz.f32": ([*N, -INF, INF, NAN, -0.0], [*2**N, 0, INF, NAN, 1]),
    "ex2.approx.f16": ([0, 3, -INF, INF], [1, 8, 0, INF]),
    "lg2.approx.f32": ([1, 0, INF, -1], [0, -INF, INF, NAN]),
    "rcp.approx.f32": ([*2**N, 0, -0.0, INF, -INF, NAN], [*2**-N, INF, -INF, 0, -0.0, NAN]),
    "rcp.approx.ftz.f64": ([*2**N, 0, -INF, NAN], [*2**-N, INF, -0.0, NAN]),
    "sqrt.approx.f32": ([*4**N, 0, -0.0, INF, -1], [*2**N, 0, -0.0, INF, NAN]),
    "rsqrt.approx.f32": ([*4**N, 0, -0.0, INF, -1], [*2**-N, INF, -INF, 0, NAN]),
    "sin.approx.f32": ([0, -0.0, INF], [0, -0.0, NAN]),
    "cos.approx.f32": ([0, -0.0, INF], [1, 1, NAN]),
    "tanh.approx.f32": ([0, -0.0, 50, INF, -INF], [0, -0.0, 1, 1, -1]),
}


@pytest.mark.parametrize("mnemonic", EXACT)
def test_exact_cases(cuda, mnemonic):
    operands, want = EXACT[mnemonic]
    got = execute(cuda, mnemonic, operands)[0]
    assert list(map(repr, got.tolist())) == [repr(float(x)) for x in want]


def test_only_the_full_division_takes_the_largest_divisors(cuda):
    operands = [2.0**127, INF], [2.0**127] * 2
    np.testing.assert_array_equal(execute(cuda, "div.full.f32", *operands)[0], [1, INF])
    np.testing.assert_array_equal(execute(cuda, "div.approx.f32", *operands)[0], [0, NAN])
