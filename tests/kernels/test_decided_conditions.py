"""What ranges or folding decide about a run-time value changes neither types nor rules."""

import textwrap

import numpy as np
import pytest

import tirxc

# All are false for k = 1. Only the first is left to the GPU.
FALSE = ["k % 7 == 5", "k % 3 == 5", "k * 0 != 0", "min(k, 3) > 3", "lane_id() < 0", "rank != 0"]

# A `u8` that is never chosen still gives 64 its type, so adding 255 wraps.
CHOICES = """
@kernel
def choices(Y: i32[12], k: u8):
    launch(warps=1)
    rank = cluster_rank()
    no = {false}
    yes = not no

    def returned():
        if {false}:
            return k
        return 64

    def returned_first():
        if yes:
            return 64
        return k

    def looped():
        while no:
            return k
        return 64

    def unrolled():
        for i in unroll(3):
            if yes and i == 1:
                return 64
        return k

    values = [
        k if {false} else 64,
        64 if yes else k,
        where(no, k, 64),
        k if no and k > 0 else 64,
        64 if yes or k > 9 else k,
        k if i32(no) > 0 > -1 else 64,
        k if any(c for c in (no, False)) else 64,
        ((k, 1) if i32(no) in (1, 2) else (64, 1))[0],
        returned(),
        returned_first(),
        looped(),
        unrolled(),
    ]
    for i, value in enumerate(values):
        Y[i] = i32(value + 255)
"""


@pytest.mark.parametrize("false", FALSE)
def test_the_side_not_chosen_gives_its_type(device, false):
    y = np.zeros(12, np.int32)
    device.run(device.compile(CHOICES.format(false=false)).choices, y, 1)
    assert list(y) == [63] * 12


@pytest.mark.parametrize("false", FALSE[:-1])
@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("x = 1\nif not ({}):\n    x = 2", "cannot rebind `x`"),
        ("if not ({}):\n    x = 2\nY[0] = x", "ended with that block"),
        ("Y[0] = 1.5 if {} else 2", "does not adapt to i32"),
        ("Y[0] = k if {} else i32(2)", "mixes u8 and i32"),
    ],
)
def test_the_rules_of_run_time_control_hold(false, lines, message):
    body = textwrap.indent(lines.format(false), "    ")
    with pytest.raises(tirxc.CompileError, match=message):
        tirxc.compile(f"@kernel\ndef f(Y: i32[4], k: u8):\n    launch()\n{body}\n", arch="sm_90a")


def test_values_in_code_that_cannot_run_are_not_refused(device):
    source = """
        @kernel
        def k(Y: i32[32], *, STAGES=1):
            launch(warps=1)
            s = shared(i32[STAGES, 32])
            for i in range(STAGES):
                s[i] = 7
                if i > 0:
                    assert STAGES > 1
                    s[i] += s[i - 1] // i + s.peer(i + 1)[0] + s[i - 1 : i][0]
                Y[:] = s[i] + (s[i - 1, 0] if i > 0 and 8 % i == 0 else 1)
                if i < 1:
                    continue
                Y[:] = s.tile(1, 32)[i - 1, 0][0]
    """
    y = np.zeros(32, np.int32)
    device.run(device.compile(source).k, y)
    assert (y == 8).all()


def test_constants_with_a_type_still_decide_at_compile_time(device):
    source = """
        @kernel
        def k(Y: i32[4], *, SIZE=u8(3)):
            launch(warps=1)
            if +SIZE * 2 == 6 and bitcast(i8, SIZE) ** 1 in (3, 4):
                x = 5
            else:
                x = undefined
            Y[:] = x
    """
    y = np.zeros(4, np.int32)
    device.run(device.compile(source).k, y)
    assert (y == 5).all()


@pytest.mark.parametrize("inner", ["k > 0", "8 // k > 0", "8 // (k % 4 + 1) > 0", "X[0] > 0"])
def test_a_choice_between_numbers_adapts_whatever_its_conditions(device, inner):
    source = f"""
        @kernel
        def f(X: i32[4], Y: f64[4], k: i32):
            launch(warps=1)
            Y[:] = 0.3 if k > 5 else 0.1 if {inner} else 0.2
    """
    y = np.zeros(4)
    device.run(device.compile(source).f, np.ones(4, np.int32), y, 1)
    assert (y == 0.1).all()


def test_an_assertion_that_ranges_decide_waits_for_its_branch(device):
    source = """
        @kernel
        def f(Y: i32[4], k: i32):
            launch(warps=1)
            if k > 5:
                assert k % 3 == 5, "too large"
            Y[:] = k
    """
    kernel, y = device.compile(source).f, np.zeros(4, np.int32)
    device.run(kernel, y, 4)
    assert (y == 4).all()
    with pytest.raises(tirxc.ArgumentError, match="too large"):
        device.run(kernel, y, 6)
