"""Holds an op of tirxc.ops against its namesake in float64, forward and backward."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves, tree_map_only

from tirxc import ops

NAMES = sorted(ops.__all__)
EPS = torch.finfo(torch.float32).eps


def namesake(name):
    return torch.matmul if name == "matmul" else getattr(torch.nn.functional, name)


def widened(x):
    if not x.is_floating_point():
        return x
    return x.detach().double().requires_grad_(x.requires_grad)


def results(function, args, named, grad=None):
    """The output and the inputs' gradients, and the random gradient that those are for."""
    out = function(*args, **named)
    inputs = [x for x in tree_leaves((args, named)) if getattr(x, "requires_grad", False)]
    if not out.requires_grad:
        return [out], None
    grad = torch.randn_like(out) if grad is None else grad.to(out.dtype)
    return [out, *torch.autograd.grad(out, inputs, grad)], grad


def cancellation(name, args, named, out, grad, index):
    """The error of a gradient that is a small difference of two large terms."""
    x, terms = args[0].detach().double(), out.detach().double() * grad
    if name == "softmax":  # grad * out, less out times the sum of those
        return 2 * EPS * float(terms.abs().max())
    if name == "rms_norm" and index == 1:  # both are of the size of grad * weight / rms
        return 8 * EPS * float((terms / x).nan_to_num(0).abs().max())
    if name != "scaled_dot_product_attention" or index == 3:
        return 0
    # A score's gradient, which is a mask's too, subtracts a sum over the rounded output. PyTorch's
    # fused kernels have the same error, about half of this. Its unfused one, our measure, does not.
    rounding = max(torch.finfo(out.dtype).eps / 2, 2 * EPS) * terms.norm(dim=-1)
    if index == 4:
        return float(rounding.reshape(-1, out.size(-2)).norm(dim=0).max())
    largest = max(float(t.detach().abs().max()) for t in args[:2] if t.numel())
    return float(rounding.max()) * abs(named.get("scale") or x.size(-1) ** -0.5) * largest


def assert_agrees(name, *args, **named):
    """An error may be twice the largest of PyTorch's own in the same type, plus a few roundings of
    the largest element: two for 16 bits, and eight for float32, in which the sums are made."""
    got, grad = results(getattr(ops, name), args, named)
    wide_args, wide_named = tree_map_only(torch.Tensor, widened, (args, named))
    if "dtype" in named:
        wide_named["dtype"] = torch.float64
    if name == "rms_norm" and len(args) < 4 and named.get("eps") is None:
        wide_named["eps"] = EPS
    with sdpa_kernel(SDPBackend.MATH):  # the fused ones have wrong gradients under a huge mask
        own, _ = results(namesake(name), args, named, grad)
        exact, _ = results(namesake(name), wide_args, wide_named, grad)

    assert len(got) == len(own)
    for index, (ours, theirs, want) in enumerate(zip(got, own, exact, strict=True)):
        assert (ours.dtype, ours.shape, ours.device) == (theirs.dtype, theirs.shape, theirs.device)
        if ours.numel() == 0:
            continue
        coarsest = max(torch.finfo(x.dtype).eps for x in (ours, got[0]))
        rounding = max(2 * coarsest, 8 * EPS)
        size, error = (x.detach().nan_to_num(0, 0, 0).abs().max() for x in (want, theirs - want))
        allowed = float(2 * error + rounding * size) + torch.finfo(ours.dtype).tiny * coarsest
        if index and grad.numel():
            allowed += cancellation(name, args, named, got[0], grad, index)
        torch.testing.assert_close(
            ours.double(),
            want.where(want.to(ours.dtype).isfinite(), want.to(ours.dtype)),
            rtol=0,
            atol=allowed,
            equal_nan=True,
            msg=lambda text, index=index: f"{f'gradient {index}' if index else 'output'}: {text}",
        )
