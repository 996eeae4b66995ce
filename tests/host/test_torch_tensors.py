"""What DLPack does not carry of a PyTorch tensor: lazy negation, and autograd's count of writes."""

import warnings

import pytest

import tirxc

torch = pytest.importorskip("torch")

SCALE = """\
@tune(BLOCK=256)
@kernel
def scale(X: f32[N], Y: f32[N], Count: i32[4], s: f32, *, BLOCK=128):
    launch(grid=cdiv(N, BLOCK))
    Y.tile(BLOCK)[cta_id()][:] = X.tile(BLOCK)[cta_id()] * s
    with one(thread):
        atomic_add(Count[0], 0)
"""


def device_for(x):
    return tirxc.Gpu() if x.is_cuda else tirxc.Simulator()


WAYS = {
    "by position": lambda kernel, *args: kernel(*args),
    "by name": lambda kernel, *args: kernel(*args[:-1], s=args[-1]),
    "run": lambda kernel, *args: device_for(args[0]).run(kernel, *args),
    "trace": lambda kernel, *args: kernel.trace(*args),
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def place(request):
    with torch.device(request.param):
        yield


@pytest.fixture(scope="module")
def scale():
    return tirxc.compile(SCALE).scale


def count():
    return torch.zeros(4, dtype=torch.int32)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("start", [0, 1])
def test_overwriting_a_saved_tensor_fails_backward(place, scale, way, start):
    leaf = torch.ones(9, requires_grad=True)
    saved, x, counts = leaf.exp(), torch.ones(8), count()
    loss = saved.sum()
    WAYS[way](scale, x, saved[start : start + 8], counts, 10.0)
    assert saved[4] == 10 and (x._version, counts._version) == (0, 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_reading_tuning_and_a_refusal_leave_the_gradient_right(place, scale):
    leaf = torch.ones(8, requires_grad=True)
    saved = leaf.exp()
    loss = saved.sum()
    scale(saved, torch.empty(8), count(), 10.0)
    with pytest.raises(tirxc.ArgumentError, match="must have N = 4"):
        scale(torch.ones(4), saved, count(), 10.0)
    with warnings.catch_warnings(action="ignore", category=tirxc.SimulatorWarning):
        scale.tune(torch.ones(8), saved, count(), 10.0)
    loss.backward()
    assert torch.equal(leaf.grad, torch.ones(8).exp())


@pytest.mark.parametrize("way", WAYS)
def test_an_inference_tensor_has_no_version_to_raise(place, scale, way):
    with torch.inference_mode():
        y = torch.zeros(8)
        WAYS[way](scale, torch.ones(8), y, count(), 2.0)
    assert (y == 2).all()
    WAYS[way](scale, torch.ones(8), y, count(), 3.0)
    assert (y == 3).all()


@pytest.mark.parametrize("way", [*WAYS, "tune"])
def test_lazy_views_are_refused(place, scale, way):
    call = WAYS.get(way, tirxc.Kernel.tune)
    z, y = torch.full((1,), 1 + 2j), torch.zeros(1)
    negated = z.conj().imag
    with pytest.raises(tirxc.ArgumentError, match=r"'X' is a lazily negated .* X.resolve_neg"):
        call(scale, negated, y, count(), 1.0)
    with pytest.raises(tirxc.ArgumentError, match="'Y' is a lazily negated"):
        call(scale, y, negated, count(), 1.0)
    with pytest.raises(tirxc.ArgumentError, match=r"'X' (is a lazily conjugated|has a type)"):
        call(scale, z.conj(), y, count(), 1.0)
    scale(negated.resolve_neg(), y, count(), 1.0)
    assert y == -2
