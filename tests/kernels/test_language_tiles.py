"""Names, views and conditionals on tiles, against NumPy."""

import textwrap

import numpy as np
import pytest

import tirxc
from harness import assert_close, f32, poisoned, randn

HEADER = """
@kernel
def k(X: f32[M, N], Y: f32[16, 32], n: i32):
    launch(grid=1, warps=2)
"""


def run_body(device, body, x, n=0):
    y = poisoned((16, 32))
    source = HEADER + textwrap.indent(textwrap.dedent(body), "    ")
    device.run(device.compile(source).k, x, y, n)
    return y


def window(x, row, column, rows=16, columns=32, fill=0):
    """The tile at (row, column) of an endless plane that holds x and otherwise `fill`."""
    margin = 200
    plane = np.pad(x, margin, constant_values=fill)
    return plane[margin + row :, margin + column :][:rows, :columns]


def test_a_view_is_a_reference_and_a_value_is_not(device):
    x = randn((16, 32))
    body = """
        t = load(X[:16, :32])
        same, copied, converted, doubled = t, +t, f32(t), t * 2
        corner = X[0, 0]
        same += 1
        t[:] = t * 4
        Y[:] = same - copied + converted * 8 + doubled + corner
    """
    want = (x.astype(float) + 1) * 4 + 9 * x.astype(float) + x[0, 0]
    assert_close(run_body(device, body, x), want, atol=1e-5)


def test_an_operand_is_read_before_a_later_call_changes_it(device):
    x = randn((16, 32))
    body = """
        t = load(X[:16, :32])

        def clear():
            t[:] = 1
            return 2

        Y[:] = t * 2 + clear() + t
    """
    assert_close(run_body(device, body, x), x.astype(float) * 2 + 3, atol=1e-6)


def test_a_view_keeps_the_indices_that_it_was_made_with(device):
    x = randn((64, 32))
    body = """
        row: i32 = n
        part = X[row : row + 16, :32]
        row += 5
        Y[:] = part
    """
    assert_close(run_body(device, body, x, 7), x[7:23])


@pytest.mark.parametrize("n", [-20, -3, 0, 9, 30])
def test_reads_past_an_edge_give_the_fill(device, n):
    x = randn((20, 24))
    body = "Y[:] = load(X[n : n + 16, 4 * n : 4 * n + 32], fill=-inf)"
    assert_close(run_body(device, body, x, n), window(x, n, 4 * n, fill=-np.inf))


@pytest.mark.parametrize("n", [3, 10, 40])
def test_a_slice_with_run_time_bounds_has_those_edges(device, n):
    x = randn((30, 32))
    body = """
        rows = X[3:n]
        Y[:] = rows.tile(16, 32)[0, 0] + f32(rows.shape[0])
    """
    assert_close(run_body(device, body, x, n), window(x[3:n], 0, 0) + f32(n - 3))


def test_views_compose(device):
    x = randn((70, 40))
    body = """
        s = shared(f32[2, 32, 16])
        copy(s[1], X.tile(32, 16)[1, n])
        assert s[1].T.shape == (16, 32) and s.nbytes == 4096 and s.view(u16).shape[-1] == 32
        Y[...] = s.tile(32, 16)[1, 0, 0].T + X[5, :32][None, :] + X[:16, 2][:, None]
    """
    want = window(x, 32, 32, 32, 16).T.astype(float) + x[5, :32] + x[:16, 2:3]
    assert_close(run_body(device, body, x, 2), want, atol=1e-6)


def test_coordinates(device):
    body = "Y[:] = f32(where((n + arange(16))[:, None] >= arange(32), arange(32)[None] * 2, -1))"
    rows, columns = np.indices((16, 32))
    want = np.where(5 + rows >= columns, columns * 2, -1)
    assert_close(run_body(device, body, randn((4, 4)), 5), want)


@pytest.mark.parametrize("n", [0, 1, 2])
def test_tiles_are_chosen_at_run_time(device, n):
    x = randn((32, 32))
    body = """
        def pick(t):
            if n == 2:
                return t * 2, 0
            return +t, t

        top = load(X[:16, :32])
        a, b = pick(top if n == 0 else X[16:32, :32])
        Y[:] = (a if n < 2 else -a) + b
    """
    want = [2 * x[:16], 2 * x[16:], -2 * x[16:]][n]
    assert_close(run_body(device, body, x, n), want)


def test_a_skipped_side_reads_no_memory(device):
    source = """
        @kernel
        def k(X: i32[N], Y: i32[32]):
            launch(grid=1, warps=1)
            i = thread_id()
            Y[i] = (X[i] if i < N else -1) + 100 * i32(i < N and X[i] > 2) + i32(i >= N or X[i] < 1)
    """
    y = poisoned(32, "i32")
    device.run(device.compile(source).k, np.arange(5, dtype=np.int32), y)
    assert list(y) == [1, 1, 2, 103, 104] + [0] * 27


def test_a_kernel_returns_early(device):
    source = """
        @kernel
        def k(Y: f32[4, 32], n: i32):
            launch(grid=4, warps=1)
            if cta_id() >= n:
                return
            Y[cta_id()] = full(f32[32], 1)
    """
    y = np.zeros((4, 32), f32)
    device.run(device.compile(source).k, y, 3)
    assert list(y.sum(axis=1)) == [32, 32, 32, 0]


def test_literals_take_the_other_operands_type(device):
    source = """
        @kernel
        def k(U: u64[2], B: u8[16], H: f16[8], W: i32[4]):
            launch(grid=1, warps=1)
            with one(thread):
                U[0] = U[1] * 0x9E3779B97F4A7C15 >> 3
                B[0] = B[1] + 200
                H[0] = H[1] * 0.1
                W[0] = W[1] * 65537
                W[2], W[3] = i32(0xFFFFFFFE), bitcast(i32, 1.0)
    """
    u, b = np.array([0, 12345], np.uint64), np.full(16, 100, np.uint8)
    h, w = np.full(8, 3, np.float16), np.full(4, 1 << 20, np.int32)
    device.run(device.compile(source).k, u, b, h, w)
    assert int(u[0]) == (12345 * 0x9E3779B97F4A7C15 % 2**64) >> 3
    assert (b[0], h[0]) == (44, np.float16(3) * np.float16(0.1))
    assert list(w) == [1 << 20, 1 << 20, -2, 0x3F800000]


def test_powers(device):
    x = np.abs(randn((16, 32))) + f32(0.5)
    body = """
        t = X[:16, :32]
        Y[:] = t**3 + t**-2 + t**0.5 + 10000**-t + t**0
    """
    t = x.astype(float)
    assert_close(run_body(device, body, x), t**3 + t**-2 + t**0.5 + 10000**-t + 1, rtol=1e-5)


def test_inline_ptx(device):
    source = """
        @kernel
        def k(X: u64[32], Y: u32[32, 4]):
            launch(grid=1, warps=1)
            i = thread_id()
            low, high = asm("mov.b64 {$0, $1}, $2;", X[i], result=(u32, u32))
            Y[i, 0], Y[i, 1] = high, asm("add.u32 $0, $1, $2;", low, 7, result=u32)
    """
    x = np.arange(32, dtype=np.uint64) * np.uint64(0x1_0000_0003)
    y = np.zeros((32, 4), np.uint32)
    device.run(device.compile(source).k, x, y)
    assert y[:, :2].tolist() == [[i, 3 * i + 7] for i in range(32)]


def test_the_launch_checks_assertions(device):
    import tirxc

    source = """
        @kernel
        def k(X: f32[N], Y: f32[2 * N], group: i32):
            assert group > 0 and N % group == 0, "whole groups"
            if N > 8:
                assert N % 8 == 0
            launch(grid=1, warps=1)
    """
    kernel = device.compile(source).k
    device.run(kernel, randn(4), randn(8), 2)
    for n, group, message in [(4, 0, "whole groups"), (4, 3, "whole groups"), (12, 2, "N % 8")]:
        with pytest.raises(tirxc.ArgumentError, match=message):
            device.run(kernel, randn(n), randn(2 * n), group)


def test_a_choice_between_numbers_adapts_as_a_number_does(device):
    source = """
        @kernel
        def k(X: f64[8], Y: f64[4, 8], H: f16[8], n: i32):
            launch(grid=1, warps=1)
            x = load(X)
            Y[0] = x * where(x > 0, 1, -1)
            Y[1] = where(x > 1, 0.1, where(x > 0, 2**40, 0.3))
            count: i32 = n
            weight = 0.1 if count > 5 else 7 if count > 2 else 0
            count = 9
            Y[2] = x * weight + (0.1 if count > 5 else 0)
            Y[3] = f64(where(x > 0, 0.1, 0.2))
            H[:] = f16(x) * (2 if n == 3 else 0)
    """
    x, y, h = np.arange(8) * 0.75 - 2, poisoned((4, 8), "f64"), poisoned(8, "f16")
    device.run(device.compile(source).k, x, y, h, 3)
    nested = np.where(x > 1, 0.1, np.where(x > 0, 2**40, 0.3))
    assert_close(y, [abs(x), nested, x * 7 + 0.1, np.where(x > 0, 0.1, 0.2)])
    assert_close(h, 2 * x)


def test_divmod_rounds_down(device):
    body = """
        quotient, remainder = divmod(arange(32) - 16, n)
        Y[:] = f32(quotient * 100 + remainder + divmod(-7, 2)[0])
    """
    quotient, remainder = divmod(np.arange(32) - 16, -5)
    y = run_body(device, body, randn((4, 4)), -5)
    assert_close(y, np.tile(quotient * 100 + remainder - 4, (16, 1)))


def test_a_sum_of_bools_counts_and_any_number_of_stages_is_a_bound(device):
    x = randn((16, 96))
    body = """
        count = full(i32[16], 0)
        for k in pipelined(3, stages=1000):
            count += sum(load(X.tile(16, 32)[0, k]) > 0, axis=1)
        Y[:] = f32(count)[:, None]
    """
    assert_close(run_body(device, body, x), np.tile((x > 0).sum(axis=1)[:, None], 32))


@pytest.mark.parametrize(
    "access, inside, outside",
    [("X[0, n]", 7, 8), ("X[1, n]", 0, -1), ("X[1:3][n, 0]", 1, 2), ("X[0, i32(X[0, n])]", 0, 9)],
)
def test_an_element_past_an_edge_is_an_error_even_inside_the_memory(
    simulator, access, inside, outside
):
    x = np.ones((4, 8), f32)
    assert (run_body(simulator, f"Y[:] = {access}", x, inside) == 1).all()
    with pytest.raises(tirxc.KernelFault, match=f":5:.*out of bounds: .* index {outside} "):
        run_body(simulator, f"Y[:] = {access}", x, outside)


@pytest.mark.parametrize("access", ["s[k, 0, 0] = 2", "s[0, 0, k + 6] = 2", "full[k].arrive()"])
def test_an_element_or_barrier_past_the_last_is_an_error_even_inside_the_memory(simulator, access):
    body = f"""
        s, full = shared(f32[2, 4, 8]), mbarrier(2, count=128)
        behind, more = shared(f32[16, 32]), mbarrier(2, count=128)
        behind[:] = 1
        more[0].arrive()
        for k in range(n):
            {access}
        Y[:] = behind
    """
    x = np.ones((4, 8), f32)
    assert (run_body(simulator, body, x, 2) == 1).all()
    with pytest.raises(tirxc.KernelFault, match="out of bounds: .* index [28] along"):
        run_body(simulator, body, x, 3)
