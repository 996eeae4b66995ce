"""Threads that take different ways still see each other's writes line by line."""

import numpy as np
import pytest

import tirxc

THREADS = np.arange(128)
SPACES = {"shared": "shared(i32[128])", "tensor": "workspace(i32[128])"}


def check(device, body, want, n=100, space="shared", warps=4):
    """Runs the lines on `s`, which starts as 0 to 127, and compares what they leave there."""
    source = f"""
    @kernel
    def test(Y: i32[128], n: i32):
        launch(warps={warps})
        s = {SPACES[space]}
        s[:] = arange(128)
        t = thread_id()
        {body.strip()}
        copy(Y, s)
    """
    kernel = device.compile(source).test
    y = np.zeros(128, np.int32)
    for _ in device.runs(kernel, y, n):
        np.testing.assert_array_equal(y, want)


def rotated(masks):
    """What `s[t] = s[(t + 37) % 128] + 1` leaves, run once under each mask."""
    s = THREADS
    for mask in masks:
        s = np.where(mask, np.roll(s, -37) + 1, s)
    return s


ROTATE = "s[t] = s[(t + 37) % 128] + 1"


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("bound", ["4", "trips", "400 // n", "s[4] - s[0]", "i64(4)"])
def test_loop_in_a_branch_with_any_bound(device, bound, space):
    body = f"""
        trips: i32 = 4
        if t < n:
            for i in range({bound}):
                {ROTATE}
    """
    check(device, body, rotated([THREADS < 100] * 4), space=space)


def test_bound_is_not_evaluated_where_no_thread_takes_the_branch(device):
    body = f"""
        if t < n:
            for i in range(s[1000 - 10 * n] // n, 2**31 - 1):
                {ROTATE}
    """
    check(device, body, THREADS, n=0)


@pytest.mark.parametrize("space", SPACES)
def test_jumps_asm_and_a_later_while(device, space):
    body = f"""
        left: i32 = 3
        if t < n:
            for i in range(6):
                if i == t % 7:
                    continue
                if i > t % 5 + 1:
                    break
                other = s[(t + 37) % 128]
                s[t] = asm("add.s32 $0, $1, 1;", other, result=i32)
            while left > 0:
                left -= 1
                {ROTATE}
    """
    inside, running, masks = THREADS < 100, THREADS < 100, []
    for i in range(6):
        skips = i == THREADS % 7
        running = running & (skips | (i <= THREADS % 5 + 1))
        masks.append(running & ~skips)
    check(device, body, rotated(masks + [inside] * 3), space=space)


@pytest.mark.parametrize(
    "loop, trips",
    [
        ("for i in range(t % 5):", THREADS % 5),
        ("for i in range(t % 7, 0, -2):", (THREADS % 7 + 1) // 2),
        ("for i in range(2**31 - 1 - t % 9, 2**31 - 1, 4):", (THREADS % 9 + 3) // 4),
        ("for i in range(u8(250), u8(255), u8(t % 3)):", np.array([0, 5, 3])[THREADS % 3]),
    ],
)
def test_trips_that_differ_are_taken_together(device, loop, trips):
    check(device, f"{loop}\n            {ROTATE}", rotated([trips > i for i in range(6)]))


def test_nested_loops_and_an_early_return_from_a_helper(device):
    body = f"""
        def work():
            for i in range(t % 3):
                k: i32 = 0
                while k < t % 4:
                    if t % 11 == i + k:
                        return
                    {ROTATE}
                    k += 1
        work()
    """
    running, masks = np.ones(128, bool), []
    for i in range(2):
        for k in range(3):
            reaches = running & (i < THREADS % 3) & (k < THREADS % 4)
            running &= ~(reaches & (THREADS % 11 == i + k))
            masks.append(reaches & running)
    check(device, body, rotated(masks))


@pytest.mark.parametrize("scope", ["each(warp)", "each(warpgroup)"])
def test_groups_that_do_not_enter_whole(device, scope):
    body = f"""
        if t % 3 != 0:
            with {scope}:
                for i in range(2):
                    s[t] = s[t ^ 5] + 1
    """
    s = THREADS
    for _ in range(2):
        s = np.where(THREADS % 3 != 0, s[THREADS ^ 5] + 1, s)
    check(device, body, s)


def test_tile_ops_of_different_warps_in_a_branch(device):
    body = """
        if warp_id() < 3:
            with each(warp) as w:
                s.tile(32)[w] += 1000
            with each(warp) as w:
                s.tile(32)[w] += s.tile(32)[3] * w
            s[t] = s[95 - t]
    """
    s = THREADS[:96] + 1000 + np.tile(THREADS[96:], 3) * (THREADS[:96] // 32)
    check(device, body, np.concatenate([s[::-1], THREADS[96:]]))


@pytest.mark.parametrize("warps", [1, 2])
def test_in_a_role(device, warps):
    body = f"""
        with role("idle", warps=1):
            pass
        with role("work", warps={warps}):
            u = thread_id()
            for i in range(u % 4):
                s[u] = s[(u + 37) % {32 * warps}] + 1
    """
    s = THREADS[: 32 * warps]
    for i in range(3):
        s = np.where(THREADS[: 32 * warps] % 4 > i, np.roll(s, -37) + 1, s)
    check(device, body, np.concatenate([s, THREADS[32 * warps :]]), warps=warps + 1)


def test_asm_through_a_named_address(device):
    body = """
        base = address(s[0])
        other = asm("ld.shared.b32 $0, [$1];", base + 4 * u32((t + 37) % 128), result=i32)
        asm("st.shared.b32 [$0], $1;", base + 4 * u32(t), other + 1)
    """
    check(device, body, rotated([True]))


def test_asm_that_adds_to_its_address(device):
    body = """
        if t < 91:
            other = asm("ld.shared.b32 $0, [$1+148];", address(s[t]), result=i32)
            s[t] = other + 1
    """
    check(device, body, rotated([THREADS < 91]))


def test_arms_that_wait_for_each_other_still_run_side_by_side(device):
    body = """
        ready = mbarrier(count=64)
        if t < 64:
            ready.wait(0)
            s[t] = s[t + 64]
        else:
            s[t] += 1000
            ready.arrive()
    """
    check(device, body, np.tile(THREADS[64:] + 1000, 2))


def test_one_thread_signals_for_its_branch(device):
    body = """
        ready = mbarrier()
        with role("write", warps=3):
            u = thread_id()
            if u < 64:
                s[u] += 1000
                if u == 0:
                    ready.arrive()
        with role("read", warps=1):
            ready.wait(0)
            s[64 + lane_id()] = s[32 + lane_id()]
    """
    want = np.concatenate([THREADS[:64] + 1000, THREADS[32:64] + 1000, THREADS[96:]])
    check(device, body, want)


def test_a_conflict_that_cannot_be_ordered_is_refused(simulator):
    body = """
        ready = mbarrier(count=64)
        if t < 64:
            ready.wait(0)
            s[t] = 1
            Y[t] = s[63 - t]
        else:
            ready.arrive()
    """
    with pytest.raises(tirxc.CompileError, match=r":12:.*race with line 11 on `s`.*at line 10"):
        check(simulator, body, THREADS)


@pytest.mark.parametrize(
    "start, step, index",
    [
        ("t", "i += 96", "0, i"),
        ("t", "i += 128 - i32(i < 64)", "0, i"),
        ("t", "i = 2 * i + 128", "0, i"),
        ("t", "i += 128", "i // 16, i % 8"),
        ("t", "i += 128", "t // 64, t % 32"),
        ("t // 32", "i += 128", "0, i"),
        ("t % 32", "i += 128", "0, i"),
    ],
)
def test_indices_that_nearly_have_one_owner(start, step, index):
    source = f"""
@kernel
def test(Y: i32[M, N]):
    launch(warps=4)
    t = thread_id()
    i: i32 = {start}
    while i + t < N:
        k = i
        Y[{index.replace("i", "k")}] += t
        {step}
"""
    assert ".red.or" in tirxc.emit(source, "ptx", arch="sm_90a")


def test_halves_that_overlap_by_one(device):
    body = """
        for j in range(t, n + 1, 128):
            s[j] = 0
            s[j + n] += 1000
    """
    want = np.where(THREADS <= 40, 0, THREADS)
    want[40:81] += 1000
    check(device, body, want, n=40)


@pytest.mark.parametrize("text", ["membar.cta;", "bar.warp.sync -1;"])
def test_asm_that_holds_no_other_warp(device, text):
    body = f"""
        if t < 96:
            asm("{text}")
            value = s[(t + 37) % 128] + 1
            asm("{text}")
            s[t] = value
    """
    check(device, body, rotated([THREADS < 96]))


def test_a_wait_does_not_order_threads_that_send_no_signal(device):
    body = """
        go = mbarrier()
        if t < 64:
            s[t] += 1
            go.wait(0)
            Y[t] = s[(t + 37) % 64]
        elif t == 64:
            go.arrive()
    """
    with pytest.raises(tirxc.CompileError, match="may race with line .* on `s`"):
        check(device, body, THREADS)


SWAP = 'while asm("atom.global.cas.b32 $0, [$1], 0, 1;", {}, result=i32) != 0: pass'
LOCKS = {
    "ticket": ("me = atomic_add(lock[1], 1)", "while lock[0] != me: pass", "lock[0] = me + 1"),
    "swap": ("pass", SWAP.format("address(lock[0])"), "lock[0] = 0"),
    "named": ("p = address(lock[0])", SWAP.format("p"), "lock[0] = 0"),
}


def locked(lock, contenders):
    before, take, give = LOCKS[lock]
    return f"""
        lock = workspace(i32[2], zeroed=True)
        if {contenders}:
            for i in range(3):
                {before}
                {take}
                s[0] += 1
                {give}
    """


@pytest.mark.parametrize("lock", LOCKS)
def test_threads_that_contend_for_a_lock_run_side_by_side(device, lock):
    check(device, locked(lock, "lane_id() == 0"), [12, *THREADS[1:]], space="tensor")


@pytest.mark.parametrize("lock", LOCKS)
def test_a_lock_that_the_whole_scope_waits_for_is_refused(device, lock):
    with pytest.raises(tirxc.CompileError, match="a lock that only one can hold"):
        check(device, locked(lock, "n > 0"), THREADS)


def test_flat_rows_that_overlap_by_one(device):
    body = """
        if t < 42:
            for j in range(n + 1):
                s[t * n + j] += 1000
    """
    want = THREADS.copy()
    np.add.at(want, 3 * np.arange(42)[:, None] + np.arange(4), 1000)
    check(device, body, want, n=3)
