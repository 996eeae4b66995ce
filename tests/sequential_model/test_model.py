"""The model, against results worked out from the manual."""

import textwrap

import numpy as np
import pytest

import sequential_model


def run(body):
    """Y starts as 0 to 31, and there are 32 threads."""
    y = np.arange(32, dtype=np.int32)
    head = "@kernel\ndef main(Y: i32[32]):\n    launch(warps=1)\n    t = thread_id()\n"
    sequential_model.run(head + textwrap.indent(textwrap.dedent(body), "    "), y)
    return y[:4].tolist()


PROGRAMS = {
    "a line reads before it writes": ("Y[t] = Y[t ^ 1]", [1, 0, 3, 2]),
    "the second side of a branch sees the first": (
        """
        if t % 2 == 1:
            Y[t] = Y[t - 1] + 10
        else:
            Y[t] = Y[t + 1] + 100
        """,
        [110, 10, 112, 12],
    ),
    "loops go trip by trip": (
        """
        if t < 4:
            for i in range(t):
                Y[t] += Y[t - 1]
        """,
        [0, 1, 4, 12],
    ),
    "jumps take only their own threads": (
        """
        for i in range(3):
            if i == t:
                continue
            if i + 2 == t:
                break
            Y[t] += 10
        Y[t] += 100
        """,
        [120, 121, 102, 113],
    ),
    "a return leaves the function alone": (
        """
        def step():
            while Y[t] < 3:
                if t == 1:
                    return
                Y[t] += 2
            Y[t] += 10
        step()
        Y[t] += 100
        """,
        [114, 101, 114, 113],
    ),
    "the side not chosen reads nothing": ("Y[t] = Y[t - 1] if t > 0 else 7", [7, 0, 1, 2]),
    "a slice has its own edges": ("Y[:4] = load(Y[5:7].tile(4)[0], fill=9)", [5, 6, 9, 9]),
    "a write is clipped": ("Y[1:3].tile(4)[0] = 7", [0, 7, 7, 3]),
    "a far tile is outside": ("Y[:4] = Y.tile(4)[i64(1) << 32]", [0, 0, 0, 0]),
    "so is a far start": ("k = i32(2**30)\nY[:4] = Y[4 * k : 4 * k + 4]", [0, 0, 0, 0]),
    "narrow integers wrap": ("Y[t] = i32(-(i8(t) - 127 - 1))", [-128, 127, 126, 125]),
    "only a product in the sum fuses": (
        "a = f32(4097)\nsquare = a * a\nY[0], Y[1] = i32(a * a - square), i32(square - square)",
        [1, 0, 2, 3],
    ),
    "a fused sum rounds once": (
        "Y[0] = i32(f32(4097) * 4097 + 1e-20)\nY[1] = i32(f32(4097) * 4097 - 1e-20)",
        [4097**2 + 1, 4097**2 - 1, 2, 3],
    ),
    "narrow sums do not": ("Y[:4] = sum(full(u8[4], 200))", [800] * 4),
    "shifts lose every bit": ("Y[t] = (-8 >> 31 * t - 30) + (1 << 32 * t)", [0, -4, -1, -1]),
    "quotients round down or up": ("Y[t] = 10 * (-t // 2) + cdiv(-t, 2)", [0, -10, -11, -21]),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_meaning(name):
    body, wanted = PROGRAMS[name]
    assert run(body) == wanted


@pytest.mark.parametrize("body", ["Y[t // 2] = t", "Y[t] = Y[t + 1]", "Y[:4] = t", "Y[t] = u8(t)"])
def test_program_with_no_one_meaning_is_refused(body):
    with pytest.raises(sequential_model.Undefined):
        run(body)
