"""Indices that are functions of a thread's number take a barrier only where two threads meet."""

import textwrap

import numpy as np
import pytest

import tirxc
from harness import f32, randn


def barriers(device, source):
    return tirxc.emit(textwrap.dedent(source), "ptx", arch=device.arch).count("bar.sync")


def sorting_steps(steps, warps=4):
    """Each step orders the pairs that lie `apart`, and downwards where the index has `bit`."""
    return f"""
    @kernel
    def main(X: f32[{64 * warps}], Y: f32[{64 * warps}]):
        launch(grid=1, warps={warps})
        keys = shared(f32[{64 * warps}])
        copy(keys, X)
        for apart, bit in {steps}:
            low = thread_id() // apart * 2 * apart + thread_id() % apart
            a, b = keys[low], keys[low + apart]
            if (a > b) == (low & bit == 0):
                keys[low], keys[low + apart] = b, a
        copy(Y, keys)
    """


def test_a_swap_of_disjoint_pairs_has_one_barrier_before_and_one_after(device):
    source = sorting_steps([(4, 0)])
    assert barriers(device, source) == 2
    x, y = randn(256), np.zeros(256, f32)
    for _ in device.runs(device.compile(source).main, x, y):
        np.testing.assert_array_equal(y, np.sort(x.reshape(32, 2, 4), axis=1).ravel())


def test_a_bitonic_sort_has_one_barrier_a_step(device):
    steps = [(1 << j, 2 << k) for k in range(7) for j in range(k, -1, -1)]
    source = sorting_steps(steps, warps=2)
    assert barriers(device, source) == len(steps) + 1
    x, y = randn(128), np.zeros(128, f32)
    for _ in device.runs(device.compile(source).main, x, y):
        np.testing.assert_array_equal(y, np.sort(x))


# What a thread writes, what it then reads, and whether that may be another thread's element.
PAIRS = [
    ("t ^ 5", "t ^ 5", False),
    ("t ^ 5", "t ^ 4", True),
    ("2 * t", "2 * (t ^ 1) + 1", False),
    ("n + (t * 37 & 127)", "n + (t * 37 & 127)", False),
    ("n + (t * 37 & 127)", "t * 37 & 127", True),
    ("32 * warp_id() + lane_id()", "t", False),
    ("4 * lane_id() + warp_id()", "t", True),
    ("(t - 64) // 2 % 64 * 2 + (t & 1)", "(t - 64) % 128", False),
    ("t", "t + (t >> 6 << 7)", False),
    ("t", "t - t // 127", True),
]


@pytest.mark.parametrize("written, read, meets", PAIRS)
def test_a_write_and_a_read(device, written, read, meets):
    source = f"""
    @kernel
    def main(S: i32[256], Y: i32[128], n: i32):
        launch(grid=1, warps=4)
        t = thread_id()
        S[{written}] = t + 1
        Y[t] = S[{read}]
    """
    assert barriers(device, source) == meets
    t = np.arange(128)
    names = {"t": t, "n": 3, "warp_id": lambda: t // 32, "lane_id": lambda: t % 32}
    want = np.zeros(256, np.int32)
    want[eval(written, names)] = t + 1
    y = np.zeros(128, np.int32)
    for _ in device.runs(device.compile(source).main, np.zeros(256, np.int32), y, 3):
        np.testing.assert_array_equal(y, want[eval(read, names)])


def test_a_role_numbers_its_threads_anew(device):
    source = """
    @kernel
    def main(Y: i32[64]):
        launch(grid=1)
        s = shared(i32[128])
        s[thread_id()] = thread_id()
        with role("first", warps=2):
            pass
        with role("second", warps=2):
            Y[thread_id()] = s[thread_id()]
    """
    y = np.zeros(64, np.int32)
    for _ in device.runs(device.compile(source).main, y):
        np.testing.assert_array_equal(y, np.arange(64))
