"""What DLPack does not carry of a PyTorch tensor.

A view may be negated or conjugated by a flag alone, so that its memory holds other values than it
does. And autograd counts the writes to a tensor, to notice when one that it saved has changed.
"""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from ._errors import ArgumentError


def made(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def check_view(name: str, tensor: Any) -> None:
    if tensor.is_neg() or tensor.is_conj():
        kind, short = ("negated", "neg") if tensor.is_neg() else ("conjugated", "conj")
        raise ArgumentError(
            f"argument '{name}' is a lazily {kind} view, whose memory holds other values than it "
            f"does; pass {name}.resolve_{short}()"
        )


def note_writes(values: Iterable[Any]) -> None:
    for value in values:
        if made(value) and not value.is_inference():  # such a tensor has no version
            sys.modules["torch"].autograd.graph.increment_version(value)


def functions_for(array: object) -> tuple[type, Callable[..., bool], Callable[..., None]] | None:
    """For the extension's fast path: the class of tensors, and PyTorch's quickest functions.

    Only a complex tensor can be conjugated, and that is refused for its type.
    """
    if not made(array):
        return None
    torch = sys.modules["torch"]
    increment = getattr(getattr(torch, "_C", None), "_increment_version", note_writes)
    return torch.Tensor, torch.Tensor.is_neg, increment
