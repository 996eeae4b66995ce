"""What `--emit tirx` prints compiles again, and means the same."""

import textwrap
import warnings
from pathlib import Path

import numpy as np
import pytest

import tirxc
from harness import ARCHS

ROOT = Path(__file__).resolve().parents[2]
FILES = sorted(
    path.relative_to(ROOT).as_posix()
    for folder in ("examples", "tests")
    for path in (ROOT / folder).rglob("*.tirx")
)


@pytest.mark.parametrize("name", FILES)
def test_every_file_that_compiles(name):
    warnings.simplefilter("ignore", tirxc.CompileWarning)
    compiled = 0
    for arch in ARCHS:
        try:
            printed = tirxc.emit(ROOT / name, "tirx", arch=arch)
        except tirxc.CompileError:
            continue
        try:
            tirxc.emit(printed, "llvm", arch=arch)
        except tirxc.CompileError:
            with pytest.raises(tirxc.CompileError):  # for what only lowering finds
                tirxc.emit(ROOT / name, "llvm", arch=arch)
        compiled += 1
    assert compiled or not name.startswith("examples/")


X = np.arange(32 * 32, dtype=np.float32).reshape(32, 32) / 8
TENTH = np.float64(np.float32(0.1))

# The body of `k(X: f32[M, 32], Y: f64[32, 32], n: i32)`, and what it leaves in Y when n is 2.
BODIES = {
    "updates of views that end in no subscript": (
        """
        t, s = load(X[:32]), shared(f32[32, 32])
        t.T[:] *= 2
        s[:] = t
        s.view(u32)[:] ^= 1 << 31
        s[:, :].T[:] += 1
        Y[:] = f64(s)
        """,
        1 - 2 * X,
    ),
    "a window that is empty in a peeled iteration": (
        """
        s = shared(f32[16, 32])
        for k in pipelined(2):
            copy(s, X[: 24 * k - 16][0:16])
            Y.tile(16, 32)[k, 0] = f64(s)
        """,
        np.vstack([0 * X[:16], X[:8], 0 * X[:8]]),
    ),
    "a start that is negative in a peeled iteration": (
        """
        s = shared(f32[16, 32])
        for k in pipelined(2):
            copy(s, X.tile(16, 32)[k - 1, 0])
            Y.tile(16, 32)[k, 0] = f64(s)
        """,
        np.vstack([0 * X[:16], X[:16]]),
    ),
    "constants that unrolling leaves": (
        """
        t, s = load(X[:32]), shared(i32[2])
        s[:] = 1
        for c in range(4):
            large, tenth, extra = c * 2**29, f32(c) * 0.0 + 0.1, c - 3
            v: f64 = f64(large * 4) + f64(tenth)
            if c < n:
                v += f64(s[c] + 6 // extra)
            Y[:, 8 * c : 8 * c + 8] = f64(t[:, 8 * c : 8 * c + 8]) + v
        """,
        X + np.repeat(np.array([-1, -(2**31) - 2, 0, -(2**31)]) + TENTH, 8),
    ),
    "floats that are left to the GPU": (
        """
        first = where(n > 0, f32(0.1), f32(0.2))
        Y[:] = f64(first) + f64(maximum(f32(0.1), f32(0))) + f64(sqrt(f32(2)))
        """,
        2 * TENTH + np.float64(np.sqrt(np.float32(2))),
    ),
    "names that are no names": (
        """
        def add(**terms):
            return sum(terms[key] for key in terms)

        Y[:] = f64(add(**{"for": n + 1, "2 x": n + 2, "": n + 3, "é": n + 4}))
        """,
        18,
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_meaning(device, name):
    body, expected = BODIES[name]
    source = "@kernel\ndef k(X: f32[M, 32], Y: f64[32, 32], n: i32):\n    launch()"
    source += textwrap.indent(textwrap.dedent(body), "    ")
    for text in (source, tirxc.emit(source, "tirx", arch=device.arch)):
        y = np.zeros((32, 32))
        device.run(device.compile(text).k, X, y, 2)
        assert (y == expected).all(), text


def test_builtins_that_the_signature_hides(device):
    source = """
def count():
    return sm_count

def total(tile):
    return sum(tile)

@kernel
def copy(Y: i32[4]):
    launch()
    Y[:] = 1

@kernel
def k(fragment: i32[128], sum: i32[full], sm_count: i32):
    launch()
    sum[:4] = total(fragment * 2) + sm_count + full + i32(count() > 0)
"""
    printed = tirxc.emit(source, "tirx", arch=device.arch)
    y = np.zeros(4, np.int32)
    device.run(device.compile(printed).k, np.ones(128, np.int32), y, -10)
    assert (y == 256 - 10 + 4 + 1).all(), printed


def test_an_update_of_an_undefined_fragment():
    source = (
        "@kernel\ndef k(Y: f32[128]):\n launch()\n t = fragment(f32[128])\n t *= 0\n Y[:] = t\n"
    )
    with pytest.warns(tirxc.CompileWarning):
        printed = tirxc.emit(source, "tirx", arch="sm_90a")
        assert tirxc.emit(printed, "tirx", arch="sm_90a") == printed


def test_a_wider_view_of_part_of_a_row(device):
    source = "@kernel\ndef k(X: u8[6], Y: u32[4]):\n launch()\n Y[:] = X[:4].view(u32)[0]\n"
    y = np.zeros(4, np.uint32)
    printed = tirxc.emit(source, "tirx", arch=device.arch)
    device.run(device.compile(printed).k, np.ones(6, np.uint8), y)
    assert (y == 0x01010101).all()
