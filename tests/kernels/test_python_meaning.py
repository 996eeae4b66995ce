"""Iterators, containers, closures and classes mean what they do in CPython, or are refused."""

import textwrap

import numpy as np
import pytest
from test_language_scalars import check

import tirxc

# Each is the body of `program(x, out)`, and may use these.
HELPERS = """
def program(x, out):
    def noisy(n, tag=100):
        for i in unroll(n):
            out(tag + i)
            yield i
        out(-tag)

    def said(value):
        out(value)
        return value

"""

SAME = {
    "zip asks its sources by turns": """
        for a, b in zip(noisy(3), (5, 6, 7)):
            out(a + b)
        for a, b in zip((5, 6), noisy(4)):
            out(a + b)
        for a, b in zip(noisy(4), range(2)):
            out(a + b)
        for a, b, c in zip([1, 2, 3], noisy(2), reversed([x, 4, 9])):
            out(a + b + c)
        for a, b in zip((), noisy(2)):
            out(a)
        for (i, a), (b, c) in zip(enumerate((4, 5), x), zip(noisy(9), unroll(7, 99))):
            out(i + a + b + c)
        out(len([*zip()]))
    """,
    "a loop over zip is left by jumps": """
        for a, b in zip(noisy(4), range(3)):
            if a == x:
                break
            if a == x - 1:
                continue
            out(b)

        def find():
            for a, b in zip(range(3), noisy(9)):
                if a == x:
                    return b
            return -1

        out(find())
    """,
    "zip, reversed and enumerate see a list change": """
        items = [1, 2, 3]
        pairs, backward, numbered = zip(items, items), reversed(items), enumerate(items)
        items[0] = 7
        items.append(x)
        for a, b in pairs:
            items[2] = 8
            out(a + b)
        for a in backward:
            items[1] = 9
            out(a)
        for i, a in numbered:
            out(items[i] + a)
    """,
    "enumerate counts at compile time over what is known then": """
        table = (4, 5, 6)
        for i, (a, b) in enumerate(zip(noisy(3), table)):
            out(table[i] + a)
        for i, a in enumerate(said(j) for j in range(3)):
            out(table[i])
        for i, a in enumerate(reversed(table)):
            out(table[i] - a)
        for i, a in enumerate(reversed(unroll(3))):
            out(table[i] - table[a])
        for i, a in enumerate(reversed(range(x % 4))):
            out(10 * i + a)
        for v in [said(i + a) for i, a in enumerate(noisy(2))]:
            out(v)
    """,
    "a generator expression is lazy": """
        for v in (said(i) for i in range(3)):
            out(v + 10)
        unused = (said(i) for i in range(said(2)))
        scale = 2
        late = (scale * i for i in [1, 2])
        scale = 3
        out(sum(late))
        v: i32 = 0
        for w in (v + i for i in range(3) for j in noisy(2) if i != j):
            v += w
            if v > x:
                break
        out(v)
    """,
    "a comprehension interleaves with its source": """
        out(sum([said(i) for i in noisy(3)]))
        items = [1]
        out(len([items.append(i + 1) for i in items if i < 4]))
        items += (len(items) for _ in range(2))
        out(items[-1])
    """,
    "closures bind late": """
        for f in [lambda: i for i in range(3)]:
            out(f())
        for f in [lambda i=i: i for i in range(3)]:
            out(f())
        for f in (lambda: i for i in range(3)):
            out(f())
        fs = []
        for j in unroll(3):
            fs.append(lambda: j + x)
        out(fs[0]())
    """,
    "any, all and in stop at the item that decides": """
        out(any(said(i) == 1 for i in range(4))), out(all(said(i) < 1 for i in range(4)))
        out(any(said(i) == x for i in range(4))), out(all(said(i) < x for i in range(4)))
        out(any(said(x) > 3 if i == 0 else said(i) for i in range(4)))
        out(x in (said(i) for i in range(4))), out(1 not in noisy(3)), out(any(noisy(3)))
        out(any([said(i) == x for i in range(3)])), out(all(())), out(any(i for i in ()))
        out(all(x > i and 12 // (x - i) for i in range(300)))

        def quiet():
            for i in unroll(3):
                yield x == i

        out(any(quiet()))
    """,
    "sum, min and max": """
        out(sum([x > 0, x > 5, True])), out(sum([x > 0]) + 1), out(sum(())), out(~sum([True]))
        out(sum(said(i) for i in noisy(2))), out(max(said(i) for i in noisy(2)))
        v: i32 = 1

        def stepping():
            nonlocal v
            for _ in unroll(3):
                yield v
                v += x

        out(sum(stepping())), out(min(stepping())), out((4, 5, 6)[max(2, 1.0)])
        big = 1e308 * 10
        for nan in (big - big, (f32(x) + big) - big):
            for m in (max(nan, 1.0), max(1.0, nan), min([nan, 1.0]), min([1.0, nan])):
                out(m != m)
    """,
    "lists are shared": """
        a = b = [1, x]
        a *= 2
        a += a
        a += (3,)
        c, d = b[:], b + []
        b[0] = 9
        out(len(b)), out(c[0]), out(d[0]), out(a is b), out(c is b)
        rows = [[0]] * 2
        rows[0][0] = 5
        out(rows[1][0])

        def grow(item, to=[]):
            to.append(item)
            return len(to)

        out(grow(1) + grow(2))
        for part in (b[::-2], b[5:1:-1], b[-99:2], b[7:99], b[2:1]):
            out(sum(part))
    """,
    "assignments go from left to right": """
        items = [0, 0, 0]
        i = 0
        i, items[i] = 1, 5
        items[i] = i = 2
        items[said(0)], items[said(1)] = said(7), items[0]
        items[said(2)] += said(3)
        a: i32 = x
        b: i32 = 1
        a, b = b, a + b
        a = b = a + b
        first, *rest, (c, d) = a, b, *items, noisy(2)
        out(first + sum(rest) + c - d)
    """,
    "dictionaries": """
        d = {1: 2, "a": 3, 1.0: 4, True: 5, (1, 2): 6, (1.0, 2): x, 0.5: 1}
        out(len(d)), out(d[1]), out(d[1, 2]), out(sum(d[key] for key in d))
        out({1: 2, 3: 4} == {3: 4, 1: 2}), out({1: x} == {1: 3}), out({1: 2} == {2: 2})
        out({} is {}), out(d is d), out([{1: x}] != [{1: 0}])
    """,
    "classes": """
        n = 5

        class Counter:
            n = 1
            seen = []
            outer = [n for _ in range(2)]

            class Inner:
                m = n

            def get(self):
                return n + self.n

        a, b = Counter(), Counter()
        a.n += x
        a.seen += [1]
        out(a.get()), out(b.get()), out(Counter.n), out(len(b.seen))
        out(Counter.outer[0]), out(Counter.Inner.m), out(a.get == a.get), out(a.get == b.get)
    """,
    "numbers and strings": """
        out(~+True), out(True + True), out(-True), out((1, 2)[True]), out(len("né€"))
        out(2**53 + 1 == 2.0**53), out(2**53 + 1 > 2.0**53), out(-7.5 // 2), out(1 // 0.1)
        out((x > 0) < (x > 5)), out((x > 0) >= (x > 5)), out(x > 0 and 5), out(x or 7)
    """,
}

REFUSED = {
    "p = zip((1,), (2,))\nout(len([*p]) + len([*p]))": "only once, and has been used",
    "p = (i for i in (1, 2))\nout(sum(p) + sum(p))": "only once, and has been used",
    "p = enumerate((1, 2))\nout(len([*zip(p, p)]))": "only once, and has been used",
    "p = reversed(range(2))\nfor _ in range(2):\n    for i in p:\n        out(i)": "use it again",
    "out(len([*zip(noisy(2), noisy(2))]))": "two generators by turns",
    "out(not zip((), ()))": "a condition must be a value",
    "out(x in noisy(3))": "goes on to read or change",
    "s = []\nout(any(s.append(i) or x > i for i in range(2)))": "run-time control flow cannot",
    "class C:\n    n = 0\nc = C()\nfor i in range(3):\n    c.n += 1": "cannot rebind `n`",
    "a, b = [1], [2]\nc = a if x else b\nc[0] = 3": "took part in a run-time choice",
    "a, b = [1], [2]\nc = a if x else b\na[0] = 3": "took part in a run-time choice",
    "def f():\n    a = [1]\n    if x:\n        return a\n    a[0] = 2\n    return a\nf()": "a copy",
    "out((x > 0) is True)": "not `is`",
    "out((x, 1) in {(1, 1): 2})": "a key must be known at compile time",
    "out(range(3) == range(3))": "ranges cannot be compared",
    "out((-8) ** 0.5 > 0)": "complex",
    "for i in reversed(range(i8(x), i8(100), 3)):\n    out(i)": "32 or 64 bits",
}


def program(body):
    return HELPERS + textwrap.indent(textwrap.dedent(body), "    ") + "\n"


@pytest.mark.arch("sm_90a")
@pytest.mark.parametrize("name", SAME)
def test_same_as_python(device, name):
    check(device, program(SAME[name]))


@pytest.mark.parametrize("body", REFUSED)
def test_refused(body):
    kernel = "@kernel\ndef k(x: i32):\n    launch()\n    program(x, lambda v: asm('', i32(v)))\n"
    with pytest.raises(tirxc.CompileError, match=REFUSED[body]):
        tirxc.compile(program(body) + kernel, arch="sm_90a")


def test_tiles_from_a_generator_are_used_before_the_next(device):
    source = """
        @kernel
        def k(Zipped: i32[3, 32], Totals: i32[2, 32], X: i32[32]):
            launch(warps=1)
            s = shared(i32[32])

            def tiles():
                for i in unroll(3):
                    s[:] = i + 1
                    yield s

            for t, j in zip(tiles(), unroll(3)):
                copy(Zipped[j], t)
            Totals[0] = sum(t for t in tiles())
            total = sum([X])
            total += 1
            Totals[1] = total
    """
    zipped, totals = np.zeros((3, 32), np.int32), np.zeros((2, 32), np.int32)
    x = np.full(32, 5, np.int32)
    device.run(device.compile(source).k, zipped, totals, x)
    assert (zipped.T == [1, 2, 3]).all() and (totals == 6).all() and (x == 5).all()


@pytest.mark.parametrize("dtype", ["i8", "u8", "i16", "u16"])
def test_narrow_integers_are_summed_in_i32(device, dtype):
    source = """
        @kernel
        def k(X: DT[32, 64], Rows: i32[32], Columns: i32[64], Pairs: i32[64], All: i32[4], *, DT):
            launch()
            own = local(DT[4])
            for i in unroll(4):
                own[i] = X[0, i]
            Rows[:], Columns[:], Pairs[:] = sum(X, axis=1), sum(load(X), 0), sum([X[0], X[1]])
            All[0], All[1], All[2] = sum(X), sum(own), sum(X[0, i] for i in range(4))
    """
    limits = np.iinfo({"i8": np.int8, "u8": np.uint8, "i16": np.int16, "u16": np.uint16}[dtype])
    x = (limits.max - np.arange(32 * 64).reshape(32, 64) % 7).astype(limits.dtype)
    x[5:9] = limits.min
    rows, columns, pairs, whole = (np.zeros(n, np.int32) for n in (32, 64, 64, 4))
    device.run(device.compile(source, {"DT": dtype}).k, x, rows, columns, pairs, whole)
    assert (rows == x.sum(1)).all() and (columns == x.sum(0)).all()
    assert (pairs == x[:2].sum(0)).all()
    assert list(whole[:3]) == [x.sum(), x[0, :4].sum(), x[0, :4].sum()]


def test_a_signature_sees_names_as_they_were_at_the_def(device):
    module = device.compile("""
        DT, SCALE = i16, 2

        @kernel
        def first(Y: DT[8], *, FACTOR=SCALE):
            launch()
            Y[:] = 10 * FACTOR + SCALE

        DT, SCALE = f32, 3
    """)
    y = np.zeros(8, np.int16)
    device.run(module.first, y)
    assert (y == 23).all()
