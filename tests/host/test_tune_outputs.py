"""Which candidate tuning blames when outputs differ, and outputs that differ rightly."""

import re
import warnings

import numpy as np
import pytest

import tirxc
from harness import DTYPES, randn

# Each candidate works on the elements from FIRST to END.
PART = """\
@tune({candidates})
@kernel
def part(X: DT[N], Y: DT[N], *, DT=f32, FIRST=0, END={end}, SCALE=2):
    launch(grid=1, warps=4)
    for i in range(FIRST + thread_id(), END, 128):
        Y[i] = {value}
"""
COMPACT = """\
@tune(BLOCK=[128, 512]{declaration})
@tune(EXTRA=1)
@kernel
def positives(X: f32[N], Count: i32[4], Kept: i32[N], *, BLOCK=256, EXTRA=0):
    launch(grid=cdiv(N, BLOCK), warps=4)
    for i in range(cta_id() * BLOCK + thread_id(), min(N, (cta_id() + 1) * BLOCK), 128):
        if X[i] > 0 or i < EXTRA:
            Kept[atomic_add(Count[0], 1)] = i
"""


@pytest.fixture(params=["simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def tune(request):
    """Gives the labels of the candidates that were kept, and the warnings."""

    def place(array):
        if request.param == "simulator":
            return array
        torch = pytest.importorskip("torch")
        bits = torch.from_numpy(array.view(np.uint8)).cuda()
        return bits.view(getattr(torch, array.dtype.name))

    def tune(source, *arrays, **defines):
        (kernel,) = tirxc.compile(source, defines=defines, cache=False)
        with warnings.catch_warnings(record=True, action="always") as caught:
            report = kernel.tune(*map(place, arrays)).report
        kept = set(re.findall(r"(?:passes| us)  (.*)", report))
        return kept, "".join(str(w.message) for w in caught if w.category is tirxc.CompileWarning)

    return tune


def part(candidates, end=1024, value="X[i] * SCALE"):
    return PART.format(candidates=candidates, end=end, value=value)


def test_a_default_that_stops_short_is_left_out(tune):
    kept, said = tune(part("END=[768, 1024, 512]", end=767), randn(1024), randn(1024))
    assert kept == {"END=1024"}
    assert re.search(r"out defaults, .* of END=1024: Y\[767\] .* left unwritten", said)


def test_it_is_left_out_however_many_share_its_gap(tune):
    source = part("END=[768, 1024], SCALE=[2, 2.0000002]", end=768)
    kept, _ = tune(source, randn(1024), randn(1024))
    assert kept == {"END=1024 SCALE=2", "END=1024 SCALE=2.0000002"}


def test_one_that_fills_two_different_gaps_wins(tune):
    kept, _ = tune(part("FIRST=[256, 0], END=1024", end=768), randn(1024), randn(1024))
    assert kept == {"FIRST=0 END=1024"}


def test_elements_that_none_writes_do_not_count(tune):
    kept, said = tune(part("SCALE=2.0000002", end=700), randn(1024), randn(1024))
    assert kept == {"defaults", "SCALE=2.0000002"} and not said


@pytest.mark.parametrize("dtype", ["i8", "u16", "i32", "i64", "f32"])
def test_all_ones_bits_may_be_the_right_output(tune, dtype):
    x = np.full(1024 * np.dtype(DTYPES[dtype]).itemsize, 255, np.uint8).view(DTYPES[dtype])
    kept, said = tune(part("END=[768, 1024]", 896, "X[i]"), x, np.zeros_like(x), DT=dtype)
    assert kept == {"END=1024"} and "Y[896]" in said
    kept, _ = tune(part("END=768", 1024, "X[i]"), x, np.zeros_like(x), DT=dtype)
    assert kept == {"defaults"}


def test_a_right_minus_one_is_no_gap_for_a_wrong_value_to_fill(tune):
    x = np.full(1024, -1, np.int32)
    kept, said = tune(part("SCALE=3", value="X[i] * (SCALE - 1)"), x, x.copy(), DT="i32")
    assert kept == {"defaults"} and "Y[0] is -2, not -1;" in said


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("f32", "Y[i] + X[i]"),
        ("f32", "Y[i] + X[i] * 1e-5"),  # less than the tolerance
        ("f64", "Y[i] + X[i] * 1e-14"),
        ("bf16", "Y[i] + X[i]"),
        ("i32", "Y[i] + X[i]"),
    ],
)
@pytest.mark.parametrize(("default", "winner"), [(768, "END=1024"), (1024, "defaults")])
def test_a_gap_in_an_update_in_place(tune, dtype, value, default, winner):
    x, y = (np.full(1024, number, DTYPES[dtype]) for number in (1, 3))
    kept, _ = tune(part("END=[512, 1024]", default, value), x, y, DT=dtype)
    assert kept == {winner}


@pytest.mark.parametrize("dtype", ["f32", "f64", "i32"])
def test_an_update_that_changes_nothing_is_no_gap(tune, dtype):
    zeros = np.zeros(1024, DTYPES[dtype])
    source = part("SCALE=3", value="Y[i] * 2 + X[i] + (SCALE - 2)")
    assert tune(source, zeros, zeros.copy(), DT=dtype)[0] == {"defaults"}


def test_a_wrong_clamp_does_not_fill_the_gaps_of_a_right_one(tune):
    y = np.arange(1024, dtype=np.int32)
    source = part("SCALE=1", value="min(Y[i] + X[i], 300 * SCALE)")
    assert tune(source, np.zeros_like(y), y, DT="i32")[0] == {"defaults"}


@pytest.mark.parametrize(
    ("declaration", "others"),
    [
        (', may_differ="Kept"', set()),
        (', may_differ=["Kept", "Count"]', {"EXTRA=1"}),
        (", may_differ=True", {"EXTRA=1"}),
    ],
)
def test_outputs_that_may_differ_are_not_compared(tune, declaration, others):
    x = randn(1024)
    x[0] = -1
    source = COMPACT.format(declaration=declaration)
    kept, _ = tune(source, x, np.zeros(4, np.int32), np.zeros(1024, np.int32))
    assert kept == {"defaults", "BLOCK=128", "BLOCK=512"} | others


def test_the_warning_offers_the_declaration(tune):
    source = COMPACT.format(declaration=', may_differ="Kept"')
    x = np.array([-1, 1, 1, 1], np.float32)
    _, said = tune(source, x, np.zeros(4, np.int32), np.zeros(4, np.int32))
    assert "Count[0] is 4, not 3; if both are right" in said and "may_differ" in said


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        (', may_differ="Kpt"', r"<string>:1:\d+: .*no tensor parameter `Kpt`.*`Kept`"),
        (", may_differ=Kept", "a tensor's name in quotes"),
        (", may_diffr=True", "`may_differ`"),
    ],
)
def test_a_mistaken_declaration(declaration, message):
    with pytest.raises(tirxc.CompileError, match=message):
        tirxc.compile(COMPACT.format(declaration=declaration))
