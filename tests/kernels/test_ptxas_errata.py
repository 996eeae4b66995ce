"""Patterns that some version of ptxas compiles wrongly, which compiler/backend/errata.c lists.

The simulator checks that their other spellings mean the same, and a GPU that ptxas gets them right.
"""

import itertools

import numpy as np
import pytest

from harness.elementwise import evaluate

NEGATIONS = ["-{0}", "0 - {0}", "{0} * -1", "~{0} + 1", "c - (c + {0})", "-abs({0})"]
NUMPY = {"maximum": np.maximum, "minimum": np.minimum, "where": np.where, "abs": np.abs}
NUMPY |= {"i16": np.int16, "i32": np.int32, "i64": np.int64}


def check(device, outputs, dtype, by_tiles):
    info = np.iinfo(dtype)
    values = [info.min, info.min + 1, -8, -4, -1, 0, 1, 5, 128, 256, info.max]
    columns = np.array(list(itertools.product(values, repeat=3)), dtype).T
    inputs = dict(zip("abc", columns, strict=True))
    results = evaluate(device, outputs, inputs, by_tiles=by_tiles)
    for (text, _), got in zip(outputs, results, strict=True):
        np.testing.assert_array_equal(got, eval(text, NUMPY | inputs), err_msg=text)


@pytest.mark.parametrize("by_tiles", [False, True])
@pytest.mark.parametrize("extreme", ["maximum", "minimum"])
@pytest.mark.parametrize("shape", ["f(-c, f(abs(b), {0}))", "f(f({0}, b), c)", "f(f(b, {0}), 3)"])
def test_extremes_of_three_keep_a_negation(device, shape, extreme, by_tiles):
    texts = [shape.replace("f(", f"{extreme}(").format(n.format("a")) for n in NEGATIONS]
    check(device, [(text, "i32") for text in texts], np.int32, by_tiles)


@pytest.mark.parametrize("by_tiles", [False, True])
def test_16_bit_negations_wrap(device, by_tiles):
    narrow = [n.format("(a * b)") for n in NEGATIONS] + ["abs(a)", "a - b", "where(a < 0, -a, a)"]
    outputs = [(f"i64({text})", "i64") for text in narrow]
    outputs += [(f"({text}) >> 3", "i16") for text in narrow]
    outputs += [(f"({text}) < c", "bool") for text in narrow]
    check(device, outputs, np.int16, by_tiles)


@pytest.mark.parametrize("dtype", ["i32", "i64"])
def test_the_size_of_the_lowest_integer_is_negative(device, dtype):
    outputs = [("abs(a * b) < 0", "bool"), ("abs(a) >> 3", dtype), ("abs(a * b) // -32767", dtype)]
    check(device, outputs, NUMPY[dtype], by_tiles=False)


def test_a_running_maximum_keeps_its_negations(device):
    source = """
        @kernel
        def largest(X: i32[N, 32], Y: i32[32]):
            launch(grid=1, warps=1)
            top: i32 = -1000
            for i in range(N):
                top = max(top, -X[i, lane_id()])
            Y[lane_id()] = top
    """
    x, y = np.random.default_rng(0).integers(-99, 99, (37, 32), np.int32), np.zeros(32, np.int32)
    device.run(device.compile(source).largest, x, y)
    np.testing.assert_array_equal(y, (-x).max(0))


def test_inline_ptx_keeps_its_guards_and_comments(device):
    source = r"""
        @kernel
        def negate_some(X: i16[32], Y: i32[32]):
            launch(grid=1, warps=1)
            text = "mov.b16 $0, $1; /* neg.s16 $0, $0; */ @!$2 neg.s16\n$0, // a; b\n $1;"
            Y[lane_id()] = i32(asm(text, X[lane_id()], lane_id() < 16, result=i16))
    """
    x, y = np.resize(np.int16([-32768, 5, -7]), 32), np.zeros(32, np.int32)
    device.run(device.compile(source).negate_some, x, y)
    np.testing.assert_array_equal(y, np.where(np.arange(32) < 16, x, -x))


@pytest.mark.parametrize(
    ("lines", "columns"),
    [
        ("a = full(f16[64, 64], 1)", [1] * 64),
        ("a = full(f16[64, 64], 0)", [0] * 64),
        ("a = full(f16[64, 64], f16(n))", [3] * 64),
        ("b = full(f32[64, 64], 1); b += 1; a = f16(b)", [2] * 64),
        ("a = full(f16[64, 64], 1); a[:, :8] = Twos", [2] * 8 + [1] * 56),
    ],
)
def test_a_constant_operand_of_gemms_in_a_loop(device, lines, columns):
    source = f"""
        @kernel
        def row_sums(X: f16[128, 64], Twos: f16[64, 8], Y: f32[64, 128], n: i32):
            launch(grid=1, warps=4)
            s = shared(f16[128, 64])
            copy(s, X)
            acc = accumulator(f32[64, 128])
            {lines}
            for k in range(n):
                gemm(acc, a, s.T)
            copy(Y, acc)
    """
    x, y = (
        np.random.default_rng(0).integers(-4, 4, (128, 64)).astype(np.float16),
        np.zeros((64, 128), np.float32),
    )
    device.run(device.compile(source).row_sums, x, np.full((64, 8), 2, np.float16), y, 3)
    np.testing.assert_array_equal(y, np.tile(3 * x.astype(np.float64) @ columns, (64, 1)))
