"""The command finds a wrong result, and outlives whatever happens to a program."""

import dataclasses
import os
import signal
import subprocess
import sys
import time

import pytest

import harness
from random_kernels import command, workers
from random_kernels.generate import generate

# These tests fork, and their children use nothing of the other threads'.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def run(*args):
    argv = [sys.executable, harness.ROOT / "tests" / "random_kernels", *map(str, args)]
    return subprocess.run(argv, capture_output=True, text=True, timeout=300)


def test_seed_gives_the_same_program_in_every_process():
    assert run(5, "--show").stdout == generate(5).source


def test_summary_counts_the_programs():
    done = run(0, 4, "--only", "integers", "--jobs", 2)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "4 of 4 programs agree, 0 failed and 0 were not run" in done.stdout
    assert "2  printed on the sm_100a simulator" in done.stdout


def test_run_that_is_cut_short_does_not_pass():
    done = run(0, 4, "--time-limit", 0)
    assert done.returncode == 1
    assert "0 of 4 programs agree, 0 failed and 4 were not run" in done.stdout


@pytest.mark.gpu
def test_gpu_runs_every_program():
    done = run(0, 4, "--gpu", "--jobs", 2)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "4  sequential on the GPU" in done.stdout


@pytest.fixture
def faulty_compiler(monkeypatch):
    """Every program ends with a line that the compiler gets with another constant."""
    import tirxc

    def with_last_line(seed, features):
        program = generate(seed, features)
        return dataclasses.replace(program, source=program.source + "    I[0] = 12345\n")

    def miscompile(text, compile=tirxc.compile, **options):
        return compile(text.replace("12345", "54321"), **options)

    monkeypatch.setattr(command, "generate", with_last_line)
    monkeypatch.setattr(tirxc, "compile", miscompile)


def test_wrong_result_is_reported_and_saved(faulty_compiler, tmp_path, capsys):
    assert command.main(["3", "--only", "integers", "--save", str(tmp_path)]) == 1
    assert "I[0] is 54321 and should be 12345" in capsys.readouterr().out
    assert (tmp_path / "3.tirx").read_text().startswith(generate(3, ["integers"]).source)


def test_failing_program_shrinks_to_the_line_at_fault(faulty_compiler, capsys):
    command.main(["3", "--only", "integers", "--shrink"])
    body = [line for line in capsys.readouterr().out.splitlines() if line.startswith(" ")]
    assert [line.split("(")[0].strip() for line in body] == ["launch", "I[0] = 12345"]


def misbehave(item, announce):
    announce(os.getpid())
    if item == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if item == "hang":
        time.sleep(600)
    if item == "raise":
        raise ValueError("it sticks")


def test_each_failure_costs_one_item_and_its_process():
    items = ["crash", "raise", "fine", "hang", "good", "well"]
    outcomes = list(workers.run(misbehave, items, processes=1, patience=3))
    assert [(outcome.item, outcome.failure) for outcome in outcomes] == [
        ("crash", "Crash: status -9"),
        ("raise", "ValueError: it sticks"),
        ("fine", None),
        ("hang", "Hang: it did not end in time"),
        ("good", None),
        ("well", None),
    ]
    processes = [outcome.steps[0] for outcome in outcomes]
    assert [processes.index(process) for process in processes] == [0, 1, 2, 2, 4, 4]
