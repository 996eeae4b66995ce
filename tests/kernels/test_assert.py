"""A run-time `assert` that fails stops the kernel, and shows its line and its values."""

import numpy as np
import pytest

import tirxc
from harness import f32, run_tirxc

KERNEL = """
@kernel
def k(X: i32[64], Y: f32[4], n: i32):
    launch(grid=3, warps=2)
    i, y = thread_id(), load(Y)
    print("y is", y)
    if cta_id() > 0:
        {}
    with one(thread):
        print("done")
"""
X, Y = np.arange(64, dtype=np.int32), f32([1, -2.5, 3, 4])

# With n = 40 each fails, in the given thread first, and with n = 64 none does.
CASES = {
    "assert X[i] < n": ("X[i] < n; X[i] is 40, n is 40, i is 40", 40),
    'assert 0 <= X[i] < n, "100% {bad}"': (
        "100% {bad}: 0 <= X[i] < n; X[i] is 40, i is 40, n is 40",
        40,
    ),
    "assert i < 50 or X[i] < n": ("i < 50 or X[i] < n; i is 50, X[i] is 50, n is 40", 50),
    "assert n > 0 and i != n, (1, y[1])": ("(1, -2.5): i != n; i is 40, n is 40", 40),
    "assert max(y) * 11 < f32(n)": (
        "max(y) * 11 < f32(n); max(y) * 11 is 44.0, f32(n) is 40.0, n is 40",
        0,
    ),
    "assert all(y > f32(38 - n))": (
        f"all(y > f32(38 - n)); y is\n{Y}, n is 40",
        0,
    ),
}


@pytest.mark.arch("sm_90a")
def test_one_that_holds(device, capsys):
    device.run(device.compile(KERNEL.format("\n        ".join(CASES))).k, X, Y, 64)
    assert capsys.readouterr().out == f"y is {Y}\ndone\n" * 3


@pytest.mark.arch("sm_100a")
@pytest.mark.parametrize("statement", CASES)
def test_one_that_fails(simulator, capsys, statement):
    kernel = simulator.compile(KERNEL.format(statement), filename="k.tirx").k
    text, thread = CASES[statement]
    for seed in range(3):
        with pytest.raises(tirxc.KernelFault) as fault:
            simulator.run(kernel, X, Y, 40, seed=seed)
        assert str(fault.value) == (
            f"k.tirx:8:9: error: assertion failed: {text}\n"
            f"k.tirx:8:9: note: in thread {thread} of CTA 1"
        )
        assert capsys.readouterr().out == f"y is {Y}\ndone\ny is {Y}\ny is {Y}\n"


@pytest.mark.parametrize("recompiles", [False, True])
def test_from_the_command(device, tmp_path, recompiles):
    """In a process of its own, since a GPU's context does not outlive the failure."""
    path, arch = tmp_path / "k.tirx", ["--arch", device.arch]
    path.write_text(KERNEL.format("assert X[i] < n"))
    if recompiles:
        path.write_text(run_tirxc(path, *arch, "--emit", "tirx").stdout)
    np.save(tmp_path / "x.npy", X), np.save(tmp_path / "y.npy", Y)
    command = ["run", path, *arch, "--device", "cuda" if device.is_gpu else "sim"]
    command += [f"X={tmp_path}/x.npy", f"Y={tmp_path}/y.npy"]
    assert run_tirxc(*command, "n=64").stdout.startswith(f"y is {Y}\ndone\n" * 3 + "k ran on")
    failed = run_tirxc(*command, "n=40", status=1)
    assert "error: assertion failed: X[i] < n; X[i] is 40, n is 40, i is 40\n" in failed.stderr
    assert failed.stdout.startswith(f"y is {Y}\n")


def test_it_stops_a_role_that_others_wait_for(simulator):
    source = """
        @kernel
        def k(X: i32[64]):
            launch(grid=(1, 2))
            ready = mbarrier()
            with role("waits", warps=4):
                ready.wait(0)
            with role("signals", warps=1), one(thread):
                if cta_id(1) == 1:
                    abort("gave up at", X[7])
                ready.arrive()
    """
    with pytest.raises(tirxc.KernelFault, match=r"error: gave up at 7\n.* 128 of CTA \(0, 1, 0\)$"):
        simulator.run(simulator.compile(source).k, X)


@pytest.mark.arch("sm_90a")
def test_the_simulator_adds_what_caused_it(simulator):
    source = """
        @kernel
        def k():
            launch(grid=1, warps=1)
            s = shared(f32[4])
            assert s[0] == 0
    """
    with pytest.raises(tirxc.KernelFault, match=r"(?s)s\[0\] is nan\n.*error: uninitialised read"):
        simulator.run(simulator.compile(source).k)
