"""Scalar programs mean what they mean in Python: each is run by CPython too, and the two must
report the same numbers in the same order, for every thread."""

import random
import textwrap

import numpy as np
import pytest

INPUTS = np.arange(-8, 24, dtype=np.int32)
KERNEL = """
@kernel
def trace(X: i32[32], Y: i32[32, ROOM], Count: i32[32]):
    launch(grid=1, warps=1)
    count: i32 = 0

    def out(value):
        Y[thread_id(), count] = i32(value)
        count += 1

    program(X[thread_id()], out)
    Count[thread_id()] = count
"""


def python_traces(source):
    names = {"unroll": range, "i32": int, "f32": float, "cdiv": lambda a, b: -(-a // b)}
    exec(source, names)
    traces = [[] for _ in INPUTS]
    for x, trace in zip(INPUTS, traces, strict=True):
        names["program"](int(x), lambda value, trace=trace: trace.append(int(value)))
    return traces


def check(device, source):
    source = textwrap.dedent(source)
    expected = python_traces(source)
    y = np.zeros((32, max(map(len, expected)) // 4 * 4 + 4), np.int32)
    counts = np.zeros(32, np.int32)
    device.run(device.compile(source + KERNEL).trace, INPUTS, y, counts)
    assert [list(row[:count]) for row, count in zip(y, counts, strict=True)] == expected, source


PROGRAMS = {
    "division rounds down, folded and at run time": """
        def program(x, out):
            for d in (-7, -4, -1, 1, 3, 8):
                out(x // d), out(x % d), out(cdiv(x, d))
                for n in (-9, -8, 0, 8, 9):
                    out(n // d), out(n % d), out(cdiv(n, d))
                    out(i32(n) // d), out(i32(n) % d), out(cdiv(i32(n), d))
                    if x != 0:
                        out(n // x), out(n % x), out(cdiv(n, x))
    """,
    "precedence": """
        def program(x, out):
            out(-x ** 2), out(2 ** 3 ** 2), out(-2 ** 2), out(x ** 0), out(x ** 5)
            out(1 + x * 2 << 1 & 0xF0 | 3 ^ x), out(~x + 1), out(x - 3 - 2), out(x // 2 // 3)
            out(not x > 3 and x != 0 or x == 7), out(x >> 1), out(-17 >> 2), out(abs(x))
            out(0b101 + 0o17 + 0xFF + 1_000), out(7.5 // 2), out(-7.5 % 2 * 4), out(1e3)
            out(1 if x < 0 else 2 if x < 5 else 3), out(True + True)
    """,
    "comparisons": """
        def program(x, out):
            out(0 <= x < 5), out(1 < 2 < x <= 7 != x), out(3 < 2 < x)
            out(x in (1, 2, 9)), out(x not in [0, -1]), out(3 in range(0, 9, 3))
            out((x, 2) == (3, 2)), out((x, 2) != (x, 2, 1)), out("a" in "cab"), out(x is None)
            out(min(x, 3, 9)), out(max([x, -x, 2])), out(sum(x * k for k in range(4)))
            out(any(x == k for k in (1, 4))), out(all([x > 0, x < 9]))
    """,
    "short circuits": """
        def program(x, out):
            def noisy(value):
                out(100 + value)
                return value

            out(x != 0 and 12 // x > 2), out(x == 0 or 12 % x == 0), out(12 // x if x else -1)
            out(x > 0 and noisy(x) > 3), out(x > 0 or noisy(x) < -3), out(x or 5), out(x and 5)
            out(noisy(1) if x % 2 else noisy(2)), out(0 < noisy(x) < noisy(4))
            if x % 3 and not x % 2:
                out(1)
            a, b = (x, 1) if x > 2 else (2, -x)
            out(a), out(b)
    """,
    "order of evaluation": """
        def program(x, out):
            v: i32 = x

            def bump():
                nonlocal v
                v = v * 2 + 1
                return v

            def pair(a, b):
                return a * 100 + b

            out(v + bump()), out(pair(v, bump())), out(max(v, bump())), out(v < bump())
            v += bump()
            before = v
            bump()
            out(before), out(v)
            w: i32 = 5
            v, w = w, v
            out(v), out(w)
            for i in range(v):
                v -= 2
                out(i)
    """,
    "ranges": """
        def program(x, out):
            for i in range(x, 3, -4):
                out(i)
            for i in range(-2, x, 5):
                out(i)
            for i in range(2, x, 3 if x > 4 else -3):
                out(i)
            for i in reversed(range(1, x, 4)):
                out(i)
            for i in reversed(unroll(7, 0, -3)):
                out(i)
            for n, i in enumerate(range(x, 4, 3), 10):
                out(n * i)
    """,
    "while": """
        def program(x, out):
            n = 20
            while n > 1:
                n //= 3
                out(n)
            v: i32 = abs(x) + 1

            def step():
                nonlocal v
                v = v // 2 if v % 2 == 0 else v + 1
                return v

            while step() > 2:
                if v % 5 == 0:
                    continue
                out(v)
            while True:
                v += 3
                if v > x:
                    break
            out(v)
    """,
    "returns": """
        def first_factor(n):
            for d in range(2, n):
                for e in range(d, n):
                    if d * e == n:
                        return d, e
            return 1, n

        def sign(x):
            if x < 0:
                return -1
            elif x == 0:
                return 0
            else:
                return 1

        def climb(x):
            v: i32 = x
            while True:
                if v % 7 == 0:
                    return v
                v += 1

        def program(x, out):
            d, e = first_factor(x)
            out(d), out(e), out(sign(x)), out(climb(x))
            y = x + 1
            if x > 10:
                return
            y = y * 2
            out(y)
    """,
    "generators": """
        def pairs(n):
            yield -1, -1
            for i in range(n):
                if i == 6:
                    return
                for j in range(i % 3):
                    yield i, j

        def chain(n):
            yield from pairs(n)
            yield from [(7, 7), (8, 8)]

        def find(n):
            for i, j in pairs(n):
                if i + j == 3:
                    return i
            return -5

        def program(x, out):
            for n, (i, j) in enumerate(chain(x)):
                if j == 1:
                    continue
                if n > x - 3:
                    break
                out(i * 10 + j)
            out(find(x))
    """,
    "classes and closures": """
        class Counter:
            STEP = 2

            def __init__(self, start, *, limit=9):
                self.value: i32 = start
                self.limit = limit

            def next(self):
                self.value += self.STEP
                return self.value

            def __iter__(self):
                while self.value < self.limit:
                    yield self.next()

        def scaler(k):
            return lambda v, extra=0: v * k + extra

        def total(first, *rest, **named):
            return first + sum(rest) + sum(named[key] for key in named)

        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        def program(x, out):
            for v in Counter(x, limit=12):
                out(v)
            out(scaler(x)(3, extra=x)), out(total(x, 1, *[2, x], a=3, **{"b": x}))
            out(fibonacci(10))
    """,
    "containers": """
        def program(x, out):
            values = [x * k for k in range(6) if k != 2]
            values.append(7)
            values += (8, 9)
            values[0] += 5
            head, *middle, last = values
            for a, b in zip(middle[::-2], (head, last) * 2):
                out(a - b)
            out(len(middle)), out(values[-2]), out({1: x, "k": 2}[1])
            for row in [[i * j + x for i in (1, 2)] for j in (3, 4)]:
                out(row[0] + row[1])
    """,
    "names are reused": """
        def program(x, out):
            for k in unroll(2):
                t = x + k
                out(t)
            for outer in range(x % 3):
                for k in range(2):
                    t = outer - k
                    out(t)
            max = x + 1
            out(max)
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(device, name):
    check(device, PROGRAMS[name])


class RandomProgram:
    """Functions and generators whose loops and branches are left by every kind of jump."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.callees = {"function": [], "generator": []}
        self.names = 0
        for kind in ("generator", "function", "generator", "function"):
            self.define(kind, f"{kind}{len(self.callees[kind])}")
        self.define("function", "program")

    def define(self, kind, name):
        self.kind = kind
        self.lines += [f"def {name}(x, out):", "    v: i32 = x"]
        self.block(1, ["x", "v"], in_loop=False)
        self.lines.append("    yield v" if kind == "generator" else "    return v")
        self.callees[kind].append(name)

    def value(self, known):
        a, b = self.random.choices(known, k=2)
        return f"({a} * {self.random.randint(1, 5)} + {b}) % {self.random.randint(3, 11)}"

    def block(self, depth, known, in_loop):
        for _ in range(self.random.randint(1, 3 if depth < 3 else 2)):
            self.statement(depth, known, in_loop)

    def statement(self, depth, known, in_loop):
        def write(text, inner=0):
            self.lines.append("    " * (depth + inner) + text)

        choose = self.random.choice
        value = self.value(known)
        kind = choose(["simple", "jump"] + ["if", "for"] * (depth < 4))
        if kind == "simple":
            calls = [f"out({name}({value}, out))" for name in self.callees["function"]]
            yields = [f"yield {value}"] * (self.kind == "generator")
            write(choose([f"out({value})", f"v += {value}", *calls, *yields]))
        elif kind == "jump":
            write(f"if {value} < 2:")
            leave = "return" if self.kind == "generator" else f"return {self.value(known)}"
            write(choose([leave] + ["break", "continue"] * in_loop), 1)
        elif kind == "if":
            write(f"if {value} > 1:")
            self.block(depth + 1, known, in_loop)
            if choose([True, False]):
                write("else:")
                self.block(depth + 1, known, in_loop)
        else:
            self.names += 1
            index = f"i{self.names}"
            generators = [f"{name}({value}, out)" for name in self.callees["generator"][:1]]
            write(f"for {index} in {choose([f'range({value} % 4)', 'unroll(2)', *generators])}:")
            self.block(depth + 1, [*known, index], in_loop=True)
            write(f"out({index})", 1)


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize("seed", range(40))
def test_random_control_flow(simulator, seed):
    check(simulator, "\n".join(RandomProgram(seed).lines) + "\n")
