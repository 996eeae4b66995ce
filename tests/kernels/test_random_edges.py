"""Seeded random ops on tiles that pass the edges of on-chip buffers and of their slices.

TIRX_RANDOM_EDGES sets how many seeds to try.
"""

import os
import random
import textwrap
import warnings

import numpy as np
import pytest

from harness import DTYPES

OUTSIDE = -1


class Cutter:
    """Makes views. A view is its source text, and the place in the buffer of each element."""

    def __init__(self, rng):
        self.rng = rng
        self.numbers = []  # what the kernel reads from its tensor At

    def spell(self, value):
        if value >= 0 and self.rng.random() < 0.4:
            return str(value)
        self.numbers.append(value)
        return f"n{len(self.numbers) - 1}"

    def cut(self, places, axis, start, length):
        wanted = start + np.arange(length)
        inside = (wanted >= 0) & (wanted < places.shape[axis])
        taken = np.take(places, np.where(inside, wanted, 0), axis)
        return np.where(inside[:, None] if axis == 0 else inside, taken, OUTSIDE)

    def sliced(self, text, places, lengths):
        parts = []
        for axis, length in enumerate(lengths):
            size, unit = places.shape[axis], self.rng.choice([1, 8, 8])
            start = self.rng.choice([0, self.rng.randint(-length // 2, size - 1) // unit * unit])
            first = self.spell(start)
            parts.append(f"{first} : {first} + {length}")
            places = self.cut(places, axis, start, length)
        return f"{text}[{', '.join(parts)}]", places

    def tiled(self, text, places, lengths):
        indices = []
        for axis, length in enumerate(lengths):
            last = (places.shape[axis] - 1) // length
            index = self.rng.choice([0, 0, 0, last, last, last, last, last + 1, -1])
            indices.append(self.spell(index))
            places = self.cut(places, axis, index * length, length)
        return f"{text}.tile{tuple(lengths)}[{', '.join(indices)}]", places

    def view(self, name, shape, lengths):
        rng = self.rng
        stage = rng.choice([*range(shape[0])] * 5 + [-1, shape[0]])
        places = np.arange(np.prod(shape)).reshape(shape)[stage % shape[0]]
        text = f"{name}[{self.spell(stage)}]"
        if not 0 <= stage < shape[0]:
            places = np.full_like(places, OUTSIDE)
        if rng.random() < 0.3:
            sizes = [rng.randint(size // 2, size + 4) for size in places.shape]
            text, places = self.sliced(text, places, sizes)
        if rng.random() < 0.2:
            text, places = text + ".T", places.T
        return rng.choice([self.sliced, self.tiled])(text, places, lengths)


def read(data, places, fill=0):
    return np.where(places == OUTSIDE, fill, data.ravel()[places])


def write(data, places, values):
    inside = places != OUTSIDE
    data.ravel()[places[inside]] = np.broadcast_to(values, places.shape)[inside]


def random_step(cutter, space, dtype, data, x, y, i):
    """Gives a statement on `t`, and does it to `data`, or to `y`."""
    rng, (m, n) = cutter.rng, x.shape
    v, places = cutter.view("t", data.shape, (m, n))
    kinds = ["load", "fill", "math", "reduce", "store", "set", "update", "move"]
    kinds += ["atomic"] * (space == "shared") + ["stream"] * 2 * (space == "shared")
    kinds += ["a", "b", "acc"] * (space != "local")
    kind = rng.choice(kinds)
    old, tf32 = read(data, places), f"tf32={dtype == 'f32'}"
    if kind == "load":
        y[i] = old
        return f"copy(Y[{i}], f32({v}))"
    if kind == "fill":
        y[i] = read(data, places, -7)
        return f"Y[{i}] = f32(load({v}, fill=-7))"
    if kind == "math":
        w, others = cutter.view("t", data.shape, (1, n))
        y[i] = old * 2 + read(data, others) + 1
        return f"Y[{i}] = f32({v} * 2 + {w} + 1)"
    if kind == "reduce":
        y[i] = old.max(axis=1)[:, None] + old.sum()
        return f"Y[{i}] = f32(max({v}, axis=1))[:, None] + sum(f32({v}))"
    if kind == "store":
        write(data, places, x)
        return f"copy({v}, X)"
    if kind == "stream":
        write(data, places, x)
        y[i] = 3 * read(data, places)
        body = f"    copy({v}, X)\n    total{i} += f32({v})"
        loop = f"for _ in pipelined(3):\n{body}"
        return f"total{i} = full(f32[{m}, {n}], 0)\n{loop}\nY[{i}] = total{i}"
    if kind == "set":
        write(data, places, 9)
        return f"{v} = 9"
    if kind in ("update", "atomic"):
        write(data, places, old + x)
        return f"{v} += X" if kind == "update" else f"atomic_add({v}, X)"
    if kind == "move":
        w, others = cutter.view("t", data.shape, (m, n))
        write(data, places, read(data, others))
        return f"copy({v}, {w})"
    if kind == "acc" and dtype == "f32":
        write(data, places, old + 16)
        return f"gemm({v}, full(f16[{m}, 16], 1), full(f16[16, {n}], 1))"
    if kind == "a":
        y[i] = old.sum(axis=1)[:, None]
        operands = f"{v}, full({dtype}[{n}, {n}], 1)"
    else:
        y[i] = old.sum(axis=0)
        operands = f"full({dtype}[{m}, {m}], 1), {v}"
    return f"acc{i} = accumulator(f32[{m}, {n}])\ngemm(acc{i}, {operands}, {tf32})\nY[{i}] = acc{i}"


@pytest.mark.parametrize("seed", range(int(os.environ.get("TIRX_RANDOM_EDGES", 16))))
def test_random_tiles_at_edges(device, seed):
    import tirxc

    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    space = rng.choice(["shared", "shared", "shared", "fragment", "accumulator", "local", "tmem"])
    if space == "tmem" and device.arch != "sm_100a":
        space = "fragment"
    dtype = "f32" if space == "accumulator" else rng.choice(["f16", "f32"])
    rows, m = rng.choice([(8, 4), (20, 16), (64, 64), (72, 64), (64, 16), (10, 3)])
    columns, n = rng.choice([(16, 8), (40, 16), (64, 32), (24, 32), (32, 32), (16, 5)])
    if space == "tmem":
        rows, m = rng.choice([(128, 128), (64, 64), (64, 48)])
    if space == "local":
        rows, m, columns, n = 5, rng.choice([2, 3]), 8, rng.choice([3, 4])
    shape = (rng.choice([1, 2]), rows, columns)
    first = numbers.integers(1, 5, shape).astype(DTYPES[dtype])
    x = numbers.integers(1, 5, (m, n)).astype(DTYPES[dtype])
    data, want, cutter = first.astype(float), np.zeros((3, m, n)), Cutter(rng)
    steps = [random_step(cutter, space, dtype, data, x.astype(float), want, i) for i in range(3)]
    body = "\n".join([f"t = {space}({dtype}{list(shape)})", "copy(t, T)", *steps, "copy(T, t)"])
    warps = 4
    if space == "local":
        body = "with one(thread):\n" + textwrap.indent(body, "    ")
    elif space != "tmem" and rows < 64 and rng.random() < 0.2:
        warps = 8
        body = "with each(warpgroup) as g:\n    if g == 1:\n" + textwrap.indent(body, " " * 8)
    at = np.array(cutter.numbers + [0] * (64 - len(cutter.numbers)), np.int32)
    names = "".join(f"n{i} = At[{i}]\n" for i in range(len(cutter.numbers)))
    source = f"""
@kernel
def run(T: {dtype}{list(shape)}, X: {dtype}[{m}, {n}], Y: f32[3, {m}, {n}], At: i32[64]):
    launch(warps={warps}, specialize={rng.random() < 0.3})
{textwrap.indent(names + body, "    ")}
"""
    print(source, cutter.numbers)
    warnings.simplefilter("ignore", tirxc.CompileWarning)  # spills and layout conversions
    form = rng.choice(["scheduled", "scheduled", "sequential", "printed"])
    if form == "printed":
        source = tirxc.emit(source, "tirx", arch=device.arch)
        print(source)
    t, y = first.copy(), np.zeros((3, m, n), np.float32)
    device.run(device.compile(source, sequential=form == "sequential").run, t, x, y, at)
    np.testing.assert_array_equal(y, want)
    np.testing.assert_array_equal(t.astype(float), data)
