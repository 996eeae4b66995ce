"""An index that is too large for i32 is outside the edges, and never wraps to the inside."""

import random
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tirxc

LARGEST = 2**31 - 1
RANGES = {
    "i32": (-(2**31), LARGEST),
    "u32": (0, 2**32 - 1),
    "i64": (-(2**63), 2**63 - 1),
    "u64": (0, 2**64 - 1),
    "i16": (-(2**15), 2**15 - 1),
}


def source(signature, body):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return f"@kernel\ndef k({signature}):\n{body}\n"


def forms(device, text):
    """Sequential, scheduled, and compiled again from what is printed."""
    printed = tirxc.emit(text, "tirx", arch=device.arch)
    return [
        device.compile(text, sequential=True).k,
        device.compile(text).k,
        device.compile(printed).k,
    ]


class Span:
    """A run of positions along one axis, with the edges of all that it was cut from."""

    def __init__(self, start, end, low=None, high=None):
        self.start, self.end = start, end
        self.low = start if low is None else max(low, start)
        self.high = end if high is None else min(high, end)

    def __getitem__(self, cut):
        start = self.start + (cut.start or 0)
        end = self.end if cut.stop is None else self.start + cut.stop
        is_beyond = start - self.start < -(2**48)  # no index leads back from there
        return Span(start, end, self.low, self.low if is_beyond else self.high)

    def tile(self, size, number):
        return self[number * size : (number + 1) * size]

    def inside(self):
        """The places in the run that are inside, and their positions."""
        positions = list(range(self.low, max(self.low, self.high)))
        return [position - self.start for position in positions], positions


# Each is source, where {T} is the tile's extent, and the same in terms of a Span.
CUTS = [
    (".tile({T}, 32)[a, 0]", lambda x, t, a, b, c: x.tile(t, a)),
    ("[a : a + {T}]", lambda x, t, a, b, c: x[a : a + t]),
    ("[a:b].tile({T}, 32)[c, 0]", lambda x, t, a, b, c: x[a:b].tile(t, c)),
    ("[a:].tile({T}, 32)[c, 0]", lambda x, t, a, b, c: x[a:].tile(t, c)),
    ("[:b].tile({T}, 32)[c, 0]", lambda x, t, a, b, c: x[:b].tile(t, c)),
    ("[a : a + 20][c : c + {T}]", lambda x, t, a, b, c: x[a : a + 20][c : c + t]),
    ("[a:][b:][c : c + {T}]", lambda x, t, a, b, c: x[a:][b:][c : c + t]),
    (".tile(48, 32)[a, 0].tile({T}, 32)[c, 0]", lambda x, t, a, b, c: x.tile(48, a).tile(t, c)),
]
SUMS = [  # of i32 alone
    ("[a * {T} : a * {T} + {T}]", lambda x, t, a, b, c: x.tile(t, a)),
    ("[a * {T} : (a + 1) * {T}]", lambda x, t, a, b, c: x.tile(t, a)),
    (".tile({T}, 32)[a + c, 0]", lambda x, t, a, b, c: x.tile(t, a + c)),
    ("[a * b + c : a * b + c + {T}]", lambda x, t, a, b, c: x[a * b + c : a * b + c + t]),
    ("[a : a + b].tile({T}, 32)[c, 0]", lambda x, t, a, b, c: x[a : a + b].tile(t, c)),
]
MOVES = {
    "threads": "copy(Y, {X})\ncopy({Z}, ones)",
    "fill": "for i in pipelined(2):\n    Y[:] = load({X}, fill=-1)\n{Z} = 1",
    "cp_async": (
        'copy_async(s, {X}, dispatch="cp_async")\ncopy_commit()\ncopy_wait(0)\nsync()\n'
        "copy(Y, s)\natomic_add({Z}, ones)"
    ),
    "tma": 'copy(s, {X}, dispatch="tma")\ncopy(Y, s)\ns[:] = 1\ncopy({Z}, s, dispatch="tma")',
    "shared": (
        "x, z = shared(i32[60, 32]), shared(i32[60, 32])\ncopy(x, X[:60])\nz[:] = 0\n"
        "copy(Y, {x})\ncopy({z}, ones)\ncopy(Z[:60], z)"
    ),
    "pipelined": "for i in pipelined(2):\n    copy(s, {X})\n    copy(Y, s)\ncopy({Z}, ones)",
}


def awkward(rng, dtype, extent):
    least, most = RANGES[dtype]
    turns = [
        2**30,
        2**31,
        2**32,
        2**31 // extent,
        2**32 // extent,
        2**32 // 48,
        2**64 // extent,
        2**16,
    ]
    centre = rng.choice([*turns, *(-turn for turn in turns), least, most]) * (rng.random() < 0.45)
    return min(max(centre + rng.choice([-9, -1, 0, 0, 1, 1, 2, 3, 17, 40]), least), most)


@pytest.mark.parametrize("seed", range(30))
def test_random_cuts_against_python_integers(device, seed):
    rng = random.Random(f"{seed} {device.arch}")
    text, model = (CUTS + SUMS)[seed % 13]
    types = [rng.choice(list(RANGES)) if seed % 13 < len(CUTS) else "i32" for _ in "abc"]
    extent, move = rng.choice([8, 12]), rng.choice(list(MOVES))
    cut = text.format(T=extent)
    lines = [f"launch(warps=4, specialize={move == 'pipelined' and seed % 2 == 0})"]
    lines += [f"s, ones = shared(i32[{extent}, 32]), full(i32[{extent}, 32], 1)"]
    for slot, (name, dtype) in enumerate(zip("abc", types, strict=True)):
        is_loaded = rng.random() < 0.4
        lines += [f"{name} = {dtype}(P[{slot}])" if is_loaded else f"{name} = given_{name}"]
    lines += [MOVES[move].format(**{name: name + cut for name in "XZxz"})]
    scalars = ", ".join(f"given_{name}: {dtype}" for name, dtype in zip("abc", types, strict=True))
    signature = f"X: i32[M, 32], Y: i32[{extent}, 32], Z: i32[M, 32], P: u64[4], {scalars}"
    kernels = forms(device, source(signature, "\n".join(lines)))

    x = np.arange(1, 60 * 32 + 1, dtype=np.int32).reshape(60, 32)
    for trial in range(36):
        values = [awkward(rng, dtype, extent) for dtype in types]
        places, rows = model(Span(0, len(x)), extent, *values).inside()
        want_y, want_z = np.full((extent, 32), -(move == "fill"), np.int32), np.zeros_like(x)
        want_y[places], want_z[rows] = x[rows], 1
        y, z = np.full_like(want_y, 7), np.zeros_like(x)
        stored = np.array([value % 2**64 for value in [*values, 0]], np.uint64)
        device.run(kernels[trial % 3], x, y, z, stored, *values)
        assert_array_equal(y, want_y, f"{lines} {values}")
        assert_array_equal(z, want_z, f"{lines} {values}")


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize(
    ("view", "first"),
    [
        ("X.tile(16)[2**28]", None),
        ("X.tile(16)[2**32 + 1]", None),
        ("X[2**32 : 2**32 + 16]", None),
        ("X[2**62 : 2**62 + 16]", None),
        ("X[i32(-(2**31)) : 16 - 2**31]", None),
        ("X.tile(16)[P[0] << 28]", None),
        ("X[P[0] * 2**30 * 4 : P[0] * 2**30 * 4 + 16]", None),
        ("X[k : k + 16].view(u8).view(i32)", None),
        ("X[: 2**63 - 1].tile(16)[1]", 16),
        ("X[: 2**40].view(u8).view(i32).tile(16)[1]", 16),
        ("X[8 : 2**32].tile(16)[1]", 24),
        ("X[: X[: 2**32 + 4].shape[0]].tile(16)[1]", 16),
    ],
)
def test_constants_and_loaded_indices(device, view, first):
    text = source("X: i32[N], P: i32[4], Y: i32[16], k: i32", f"launch(warps=1)\ncopy(Y, {view})")
    x = np.arange(1, 65, dtype=np.int32)
    for kernel in forms(device, text):
        y = np.full(16, -1, np.int32)
        device.run(kernel, x, np.ones(4, np.int32), y, 2**30)
        assert_array_equal(y, 0 if first is None else x[first : first + 16])


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize("path", ["threads", "tma"])
def test_both_ends_of_the_longest_tensor(simulator, path):
    body = f"""
        launch(warps=1)
        s, at = shared(u8[768]), n * 16
        copy(s, X[at : at + 768][: 768 + more].tile(768)[0], dispatch="{path}")
        copy(Y, s)
        s[:] = 9
        copy(X[at : at + 768], s, dispatch="{path}")
    """
    kernel = simulator.compile(source("X: u8[N], Y: u8[768], n: i32, more: i32", body)).k
    x, y = np.zeros(2**31 - 16, np.uint8), np.zeros(768, np.uint8)
    for start, want in (len(x) - 32, [5] * 32 + [0] * 736), (-32, [0] * 32 + [5] * 736):
        x[:1024] = x[-1024:] = 5
        simulator.run(kernel, x, y, start // 16, 0)
        assert y.tolist() == want
        assert np.sum(x[:1024] == 9) + np.sum(x[-1024:] == 9) == want.count(5)


@pytest.mark.arch("sm_90a")
def test_a_name_that_has_wrapped_keeps_its_edges(device):
    body = """
        launch(warps=1)
        at = max(k, 0) * 12
        copy(Y, X[at : at + 12])
        copy(X[at : at + 12], full(i32[12], 0))
    """
    text = source("X: i32[N], Y: i32[12], k: i32", body)
    for kernel in forms(device, text):
        x, y = np.arange(1, 65, dtype=np.int32), np.full(12, -1, np.int32)
        device.run(kernel, x, y, 2**32 // 12)  # at is -4
        assert y.tolist() == [0] * 4 + [*range(1, 9)]
        assert x.tolist() == [0] * 8 + [*range(9, 65)]


def test_loads_stay_behind_a_write_to_where_an_index_comes_round(device):
    body = """
        launch(warps=1)
        s = shared(i32[32])
        for i in pipelined(n, stages=4):
            at = i * 2**30 * 2
            copy(s, X[at : at + 32])
            X[at : at + 32] = s + 1
    """
    with pytest.warns(tirxc.CompileWarning, match="not pipelined"):
        kernels = forms(device, source("X: i32[N], n: i32", body))
    for kernel in kernels:
        x = np.zeros(32, np.int32)
        device.run(kernel, x, 8)
        assert_array_equal(x, 4)


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize(
    ("dtype", "line", "value"),
    [
        ("i64", "Y[0] = X[k]", 2**32 + 1),
        ("u64", "X[k] = 1", 2**63 + 1),
        ("u32", "Y[0] = X[4:][k]", 2**32 - 1),
        ("i32", "Y[0] = X[k * 4]", 2**30),
        ("i32", "Y[0] = X.tile(16)[k][0]", 2**28),
        ("i64", "Y[0] = atomic_add(X[k], 1)", -(2**32)),
        ("i64", "s[k] = 1", 2**32),
        ("i32", "s.tile(16)[k][1] = 1", 2**28),
    ],
)
def test_element_far_outside_is_a_fault(simulator, dtype, line, value):
    body = f"launch(warps=1)\ns = shared(i32[64])\nwith one(thread):\n    {line}"
    x, y = np.zeros(64, np.int32), np.zeros(4, np.int32)
    for kernel in forms(simulator, source(f"X: i32[N], Y: i32[4], k: {dtype}", body)):
        simulator.run(kernel, x, y, 1)
        with pytest.raises(tirxc.KernelFault, match="index"):
            simulator.run(kernel, x, y, value)


def test_scheduling_changes_no_edge(device):
    body = """
        launch(warps=4)
        s = shared(i32[8, 32])
        if g > 0:
            for k in pipelined(2):
                copy(s, X[a : min(a + n, M // g)].tile(8, 32)[k, 0])
                copy(Y[k], s)
    """
    x = np.arange(1, 64 * 32 + 1, dtype=np.int32).reshape(64, 32)
    signature = "X: i32[M, 32], Y: i32[2, 8, 32], a: i32, n: i32, g: i32"
    for kernel in forms(device, source(signature, body)):
        for n, g, want in (16, 1, x[8:24].reshape(2, 8, 32)), (LARGEST, 1, 0), (16, 0, -1):
            y = np.full((2, 8, 32), -1, np.int32)
            device.run(kernel, x, y, 8, n, g)  # the argument of `min` wraps
            assert_array_equal(y, want)


def test_edge_at_the_least_integer(device):
    body = """
        launch(warps=4)
        s = shared(i32[8, 32])
        end = E[0] // 8 - 2147483647 - 1
        for k in pipelined(8):
            copy(s, X[:end].tile(8, 32)[k, 0])
            copy(Y.tile(8, 32)[k, 0], s)
    """
    for kernel in forms(device, source("X: i32[M, 32], E: i32[4], Y: i32[64, 32]", body)):
        y = np.ones((64, 32), np.int32)
        device.run(kernel, np.ones_like(y), np.zeros(4, np.int32), y)
        assert not y.any()


@pytest.mark.arch("sm_90a")
def test_a_computed_start_may_lie_before_the_edge(device):
    body = """
        launch(warps=1)
        for i, shift in enumerate((-1, 0)):
            copy(Y[i], X[shift : shift + 4])
        copy(Y[2], X[i32(-2) : 2])
    """
    for kernel in forms(device, source("X: i32[N], Y: i32[3, 4]", body)):
        y = np.full((3, 4), -1, np.int32)
        device.run(kernel, np.arange(1, 9, dtype=np.int32), y)
        assert y.tolist() == [[0, 1, 2, 3], [1, 2, 3, 4], [0, 0, 1, 2]]


def test_empty_slice_reads_zeros_after_a_store_to_one(device):
    body = """
        launch(warps=1)
        s = shared(i32[8, 32])
        s[:] = 5
        copy(X[:n].tile(8, 32)[0, 0], s, dispatch="tma")
        copy(s, X[:n].tile(8, 32)[0, 0], dispatch="tma")
        copy(Y, s)
    """
    kernel = device.compile(source("X: i32[M, 32], Y: i32[8, 32], n: i32", body)).k
    for rows in 0, -(2**31), 3:
        x, y = np.ones((8, 32), np.int32), np.ones((8, 32), np.int32)
        device.run(kernel, x, y, rows)
        assert y[:, 0].tolist() == [5 if row < rows else 0 for row in range(8)]


@pytest.mark.arch("sm_90a")
def test_compared_tile_wraps_as_a_stored_one_does(device):
    body = """
        launch(warps=1)
        rows, columns = arange(16)[:, None], arange(64)
        Y[0] = where(a + columns < b + 0 * rows, 1, 0)
        Y[1] = where(columns < a + rows, 1, 0)
        Y[2] = where(a + columns >= b - rows, 1, 0)
    """
    rows, columns = np.arange(16, dtype=np.int32)[:, None], np.arange(64, dtype=np.int32)
    kernel = device.compile(source("Y: i32[3, 16, 64], a: i32, b: i32", body)).k
    for a, b in np.array([(3, 20), (LARGEST - 5, 7), (LARGEST - 9, 2 - 2**31)], np.int32):
        y = np.full((3, 16, 64), -1, np.int32)
        device.run(kernel, y, int(a), int(b))
        want = a + columns < b + 0 * rows, columns < a + rows, a + columns >= b - rows
        assert_array_equal(y, want)


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize(
    ("dtype", "outside"),
    [("i32", [(-(2**31), -(2**31))]), ("i64", [(-(2**35), 2**33), (-(2**30), 2**40)])],
)
@pytest.mark.parametrize("name", ["X", "s"])
def test_two_far_starts_lead_inside_only_by_their_sum(device, name, dtype, outside):
    body = f"""
        launch(warps=1)
        s = shared(i32[64])
        copy(s, X)
        copy(Y, {name}[a:][c : c + 4])
    """
    x = np.arange(1, 65, dtype=np.int32)
    for kernel in forms(device, source(f"X: i32[64], Y: i32[4], a: {dtype}, c: {dtype}", body)):
        for a, c in [*outside, (-LARGEST, LARGEST)]:
            y = np.full(4, -1, np.int32)
            device.run(kernel, x, y, a, c)
            assert_array_equal(y, x[:4] if a + c == 0 else 0)


@pytest.mark.parametrize("declare", ["shared", "fragment"])
@pytest.mark.parametrize("n, want", [(0, 1), (65536, 0), (-65536, 0)])
def test_a_row_on_the_chip_does_not_wrap_to_the_inside(device, declare, n, want):
    source = f"""
    @kernel
    def test(Y: i32[64], n: i32):
        launch(warps=2)
        s = {declare}(i32[2, 64])
        s[:] = 1
        Y[:] = s[n * 65536]
    """
    y = np.full(64, -1, np.int32)
    device.run(device.compile(source).test, y, n)
    assert (y == want).all()
