"""An integer has one value at launch and in the kernel, and unmeant overflow is refused."""

import operator
import random
import textwrap

import numpy as np
import pytest

import tirxc

TYPES = {f"{kind}{bits}": (kind == "i", bits) for kind in "iu" for bits in (8, 16, 32, 64)}
LARGEST = 2**31 - 1


def limits(dtype):
    is_signed, bits = TYPES[dtype]
    return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if is_signed else (0, 2**bits - 1)


def wrap(dtype, value):
    least, most = limits(dtype)
    return (value - least) % (most - least + 1) + least


def shifted(shift, x, count):
    return shift(x, count if 0 <= count < 64 else 64)


BINARY = {
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "({} // {})": lambda x, y: x // (y or 1),
    "({} % {})": lambda x, y: x % (y or 1),
    "cdiv({}, {})": lambda x, y: -(-x // (y or 1)),
    "({} << {})": lambda x, y: shifted(operator.lshift, x, y),
    "({} >> {})": lambda x, y: shifted(operator.rshift, x, y),
    "({} & {})": operator.and_,
    "({} | {})": operator.or_,
    "({} ^ {})": operator.xor,
    "min({}, {})": min,
    "max({}, {})": max,
}
UNARY = {"(-{})": operator.neg, "(~{})": operator.invert, "abs({})": abs}
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, "==": operator.eq}


def awkward(rng, dtype):
    least, most = limits(dtype)
    near = [least, least + 1, most, most - 1, most // 2 + 1, 0, 1, 3, -1, -2, TYPES[dtype][1]]
    return wrap(dtype, rng.choice(near)) if rng.random() < 0.7 else rng.randint(least, most)


def expression(rng, dtype, depth):
    """Source over the parameters, and the function of their values that Python makes of it."""
    kind = rng.choices(["binary", "constant", "unary", "convert", "choice"], [6, 2, 1, 2, 1])[0]
    if depth == 0:
        name = f"{rng.choice('ab')}_{dtype}"
        return name, lambda values: values[name]
    if kind == "convert":
        text, x = expression(rng, rng.choice(list(TYPES)), depth - 1)
        return f"{dtype}({text})", lambda values: wrap(dtype, x(values))
    left, x = expression(rng, dtype, depth - 1)
    if kind == "unary":
        form, op = rng.choice(list(UNARY.items()))
        return form.format(left), lambda values: wrap(dtype, op(x(values)))
    form, op = rng.choice(list(BINARY.items()))
    if kind == "constant":
        k = awkward(rng, dtype) or 5
        return form.format(left, k), lambda values: wrap(dtype, op(x(values), k))
    right, y = expression(rng, dtype, rng.randrange(depth))
    if kind == "binary":
        return form.format(left, right), lambda values: wrap(dtype, op(x(values), y(values)))
    sign, compare = rng.choice(list(COMPARISONS.items()))
    return (
        f"({left} if {left} {sign} {right} else ~{right})",
        lambda values: x(values) if compare(x(values), y(values)) else wrap(dtype, ~y(values)),
    )


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize("seed", range(16))
def test_launch_and_kernel_agree_with_python(device, seed):
    rng = random.Random(seed)
    types = {f"{name}_{dtype}": dtype for dtype in TYPES for name in "ab"}
    results = [list(TYPES)[(seed + i) % len(TYPES)] for i in range(8)]
    cases = [expression(rng, dtype, rng.randint(1, 3)) for dtype in results]
    parameters = [f"{name}: {dtype}" for name, dtype in types.items()]
    parameters += [f"want{i}: {dtype}" for i, dtype in enumerate(results)]
    lines = [f"@kernel\ndef k(Y: u64[8], {', '.join(parameters)}):", "launch(warps=1)"]
    for i, (text, _) in enumerate(cases):
        lines += [f"x{i} = {text}", f"assert x{i} ^ want{i} == 0", f"Y[{i}] = u64(x{i})"]
    kernel = device.compile("\n    ".join(lines) + "\n").k
    for _ in range(25):
        values = {name: awkward(rng, dtype) for name, dtype in types.items()}
        want = [value(values) for _, value in cases]
        y = np.zeros(8, np.uint64)
        device.run(kernel, y, *values.values(), *want)
        assert y.tolist() == [wrap("u64", value) for value in want], values


def compiled(device, signature, body, **options):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return device.compile(f"@kernel\ndef k({signature}):\n{body}\n", **options).k


def forms(device, signature, body):
    """The kernel as it is written, and as it is printed."""
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    source = f"@kernel\ndef k({signature}):\n{body}\n"
    return [
        device.compile(text).k for text in (source, tirxc.emit(source, "tirx", arch=device.arch))
    ]


def matrix(rows, columns):
    return np.broadcast_to(np.ones(columns, np.uint8), (rows, columns))


SIZED = "X: u8[M, N], Y: i64[4], flag: i32"


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("blocks = cdiv(M * N, 1 << 30)\nlaunch(grid=blocks)\nY[0] = i64(blocks)", 3),
        ("blocks = cdiv(M * N, 1 << 30)\nlaunch(grid=blocks)", 3),
        ("launch(grid=1 + (M * N & 1))", 3),
        ("launch()\nassert M * N <= 2**31 - 1", 4),
        ("launch()\nw = workspace(u8[M * N // 2**20 + 1])", 4),
        ("launch()\nfor i in range(M * N >> 20):\n    Y[0] = 1", 4),
        ("launch()\nY[0] = i64(M * N)", 4),
        ("launch()\nY[0] = i64(f32(X.shape[0] * X.shape[1]))", None),
        ("launch()\nif M * N > 2**31 - 1:\n    Y[0] = 1", 4),
        ("launch()\nif X[0, 0] > 0:\n    Y[0] = i64(M * N % 7)", 5),
        ("launch()\nif flag > 0:\n    Y[:] = i64(arange(4) + M * N)", 5),
        ("launch()\nn: i32 = M * N\nY[0] = i64(n)", 4),
        ("launch()\nn: i32 = 1\nfor extent in X.shape:\n    n *= extent\nY[0] = i64(n)", None),
        ("launch()\nn: i32 = 1\nif flag > 0:\n    n = M\nY[0] = i64(n * N)", None),
        ("launch()\nY[0] = i64(X[0, : min(M * N, 16)].shape[0])", 4),
    ],
)
def test_product_of_dimensions_is_refused_by_name(device, body, line):
    written, again = forms(device, SIZED, body)
    y = np.zeros(4, np.int64)
    for kernel in written, again:
        device.run(kernel, matrix(16, 32), y, 1)
        with pytest.raises(tirxc.ArgumentError, match=r"overflows i32.*\(M = 65536, N = 65536\)"):
            device.run(kernel, matrix(65536, 65536), y, 1)
    if line:
        with pytest.raises(tirxc.ArgumentError, match=rf":{line}:\d+: error: .*`M \* N` overflows"):
            device.run(written, matrix(65536, 65536), y, 1)


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize(
    ("text", "largest"),
    [
        ("M + 10", LARGEST - 10),
        ("M + M", LARGEST // 2),
        ("-M - 10", LARGEST - 9),
        ("M << 4", LARGEST // 16),
        ("M * 65536 * 16384", 1),
        ("M * 65536 * 65536", 0),
        ("M**2", 46340),
        ("cdiv(M, 8) * 8", LARGEST - 7),
        ("M * flag", LARGEST // 3),
        ("(M + 7 & ~7) * 2", 2**30 - 8),
    ],
)
def test_the_last_dimension_that_fits_is_taken(device, text, largest):
    kernel, y = compiled(device, SIZED, f"launch()\nY[0] = i64({text})"), np.zeros(4, np.int64)
    device.run(kernel, matrix(largest, 16), y, 3)
    assert y[0] == eval(text, {"M": largest, "flag": 3, "cdiv": lambda x, y: -(-x // y)})
    with pytest.raises(tirxc.ArgumentError, match="overflows i32"):
        device.run(kernel, matrix(largest + 1, 16), y, 3)


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize(
    ("body", "want"),
    [
        ("Y[0] = i64(M) * i64(N)", 2**32),
        ("Y[0] = X.nbytes", 2**32),
        ("Y[0] = i64(i32(u32(M) * u32(N) + 7))", 7),
        ("Y[0] = i64(M * N if M < 1000 else 7)", 7),
        ("Y[0] = i64(where(flag > 0, M * N, 7))", 7),
        ("Y[0] = i64(M > 1000 or M * N > 5)", 1),
        ("n = M * N\nY[0] = 7\nif flag > 0 and X[0, 0] > 0:\n    Y[0] = i64(n)", 7),
        ("if M < 1000:\n    Y[0] = i64(M * N)\nelse:\n    Y[0] = 7", 7),
        ("Y[0] = 7\nif M > 1000:\n    return\nY[0] = i64(M * N)", 7),
        ("Y[0] = 7\nif M > 9:\n    if N > 9:\n        return\nY[0] = i64(M * N)", 7),
        ("Y[0] = 7\nfor i in range(flag):\n    Y[0] = i64(M * N)", 7),
        ("Y[0] = 7\nfor i in range(2):\n    if M > 9:\n        break\n    Y[0] = i64(M * N)", 7),
        ("n: i32 = M\nif M > 9:\n    n = 1\nY[0] = i64(n * N)", 65536),
        ("n: i32 = M\nif X[0, 0] > 0:\n    n = 1\nY[0] = i64(n * N)", 65536),
        ("n: i32 = M\nfor i in range(2):\n    n //= 256\nY[0] = i64(n * N)", 65536),
        ("Y[0] = 7\nif flag > 0:\n    assert M * N > 0", 7),
        ("Y[0] = 0\nfor i in reversed(range(0, M * 32767 + 5, 2**30)):\n    Y[0] = i64(i) + 7", 7),
    ],
)
def test_what_is_wide_or_not_reached_is_not_refused(device, body, want):
    for kernel in forms(device, SIZED, f"launch(warps=1)\n{body}"):
        y = np.zeros(4, np.int64)
        device.run(kernel, matrix(65536, 65536), y, 0)
        assert y[0] == want


@pytest.mark.arch("sm_90a")
def test_rescaled_row_is_refused(device):
    kernel = compiled(device, "X: i32[N], Y: u8[16]", "launch()\ncopy(Y, X.view(u8).tile(16)[0])")
    x, y = np.zeros(2**29, np.int32), np.zeros(16, np.uint8)
    x[:4] = 1, 2, 3, 4
    with pytest.raises(
        tirxc.ArgumentError, match=rf":4:.*X.view.u8.* too long: `N \* 4`.*N = {2**29}"
    ):
        device.run(kernel, x, y)
    device.run(
        compiled(device, "X: i32[N], Y: u8[16]", "launch()\nY[:] = X.view(u8)[:16]"), x[:8], y
    )
    assert y.tolist() == x[:4].view(np.uint8).tolist()


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize("dtype", TYPES)
def test_assertion_never_passes_by_wrapping(device, dtype):
    least, most = limits(dtype)
    half = 2 ** (TYPES[dtype][1] // 2)
    claims = [
        (f"assert a * b <= {most}", (half, half)),
        (f"n = a * b\nassert {least} <= n <= 100", (half, half)),
        (f"fits = a + b <= {most}\nassert fits", (most, 1)),
        (f"assert not a - b < {least}", (least, 1)),
        ("assert a * b % 3 == 0" if least else f"assert a * b < {most}", (half, half)),
        ("assert b == 0 or max(a << b, 1) < 100", (half, TYPES[dtype][1] - 1)),
    ]
    y = np.zeros(4, np.int32)
    for claim, wrapping in claims:
        signature = f"Y: i32[4], a: {dtype}, b: {dtype}"
        for kernel in forms(device, signature, f'launch(warps=1)\n{claim}, "too large"'):
            device.run(kernel, y, 5, 3)
            with pytest.raises(tirxc.ArgumentError, match=f"too large: `.*` overflows {dtype}"):
                device.run(kernel, y, *wrapping)


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize(
    ("dtype", "grid", "fault"),
    [
        ("i32", "cdiv(a * b, 2**30)", r"`a \* b` overflows i32"),
        ("i32", "a * b + 255 >> 8", r"`a \* b` overflows i32"),
        ("u32", "a * b", r"`a \* b` overflows u32"),
        ("i64", "a * b + 1", r"`a \* b \+ 1` overflows i32"),
        ("i32", "cdiv(a, b - 65536)", "divides by zero"),
    ],
)
def test_grid_does_not_wrap(device, dtype, grid, fault):
    for kernel in forms(device, f"Y: i32[4], a: {dtype}, b: {dtype}", f"launch(grid={grid})"):
        with pytest.raises(tirxc.ArgumentError, match=fault):
            device.run(kernel, np.zeros(4, np.int32), 65536, 65536)


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize("dtype", ["i32", "u32", "i64", "u64"])
def test_hash_sizes_the_grid_that_the_kernel_sees(device, dtype):
    body = """
        h = seed * 1664525 + 1013904223
        h = (h ^ h >> 15) * 739982445
        ctas = 1 + i32(h % 5)
        launch(grid=ctas, warps=1)
        Y[0], Y[1] = cta_count(), ctas
    """
    kernel, y = compiled(device, f"Y: i32[4], seed: {dtype}", body), np.zeros(4, np.int32)
    for seed in *limits(dtype), 12345, 2**31 - 2:
        h = wrap(dtype, seed * 1664525 + 1013904223)
        device.run(kernel, y, seed)
        assert y[0] == y[1] == 1 + wrap(dtype, (h ^ h >> 15) * 739982445) % 5


@pytest.mark.arch("sm_90a")
def test_guarded_division_is_known_at_launch(device):
    body = """
        assert g == 0 or a % g == 0
        launch(grid=cdiv(a, g) if g > 0 else 1, warps=1)
        Y[0] = cta_count()
    """
    y = np.zeros(4, np.int32)
    for kernel in forms(device, "Y: i32[4], a: i32, g: i32", body):
        for a, g, ctas in (12, 4, 3), (12, 0, 1), (12, -3, 1):
            device.run(kernel, y, a, g)
            assert y[0] == ctas
        with pytest.raises(tirxc.ArgumentError, match="g == 0 or a % g == 0"):
            device.run(kernel, y, 12, 5)
    unguarded = compiled(device, "Y: i32[4], a: i32, g: i32", "assert a % g == 0\nlaunch()")
    with pytest.raises(tirxc.ArgumentError, match="`a % g` divides by zero"):
        device.run(unguarded, y, 12, 0)


@pytest.mark.arch("sm_90a")
def test_reversed_range_spans_more_than_i32_holds(device):
    body = """
        launch(warps=1)
        count: i32 = 0
        for i in reversed(range(a, b, step)):
            Y[count] = i
            count += 1
    """
    kernel = compiled(device, "Y: i32[8], a: i32, b: i32, step: i32", body)
    big = 2 * 10**9
    for bounds in (-big, big, 10**9), (big, -big, -(10**9)), (big, -big, 1), (0, -(2**31), 1):
        y, want = np.full(8, 7, np.int32), list(reversed(range(*bounds)))
        device.run(kernel, y, *bounds)
        assert y.tolist() == want + [7] * (8 - len(want))
