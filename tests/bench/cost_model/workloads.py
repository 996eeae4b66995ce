"""The examples that the cost model is fitted to, and their random calls."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field

Dims = dict[str, int]
# A tensor is its type and its extents, of which a name stands for that dimension.
Argument = tuple[str | int, ...] | float


@dataclass(frozen=True)
class Workload:
    example: str
    draw: Callable[[random.Random], Dims]
    arguments: list[Argument]
    defines: dict[str, object] = field(default_factory=dict)
    peer: str | None = None  # a key of PEERS in racing.py


def _size(source: random.Random, least: int, most: int, unit: int = 1) -> int:
    size = math.exp(source.uniform(math.log(least), math.log(most)))
    return max(round(size / unit), 1) * unit


def _product(source: random.Random, ragged: int) -> Dims:
    """Fewer of the thinnest and of the largest, which are easy to choose for."""
    while True:
        unit = source.choice([64, ragged])
        m, n, k = _size(source, 1, 16384), *(_size(source, 256, 32768, unit) for _ in range(2))
        is_easy = m < 32 or m * n * k > 1.5e11
        if m * n * k < 1.5e12 and (not is_easy or source.random() < 0.4):
            return {"M": m, "N": n, "K": k}


def _layer(source: random.Random) -> Dims:
    """Round sizes, as models have. Their tiles divide evenly, so many variants nearly tie."""
    while True:
        m = source.choice([1, 1, 3]) << source.randrange(3, 12)
        n, k = (_size(source, 768, 28672, source.choice([256, 1024, 2048])) for _ in range(2))
        if m * n * k < 1.5e11:
            return {"M": m, "N": n, "K": k}


def _rows(source: random.Random) -> Dims:
    n = _size(source, 64, 262144, source.choice([8, 64, 256]))
    elements = _size(source, *source.choice([(1 << 25, 1 << 27)] * 2 + [(1 << 16, 1 << 25)]))
    return {"M": max(elements // n, 1), "N": n}


def _sequences(source: random.Random) -> Dims:
    while True:
        batch, heads = _size(source, 1, 16), source.choice([4, 8, 12, 16, 32])
        queries = _size(source, 128, 16384, source.choice([8, 128, 512]))
        keys = queries if source.random() < 0.7 else max(queries, _size(source, 256, 16384, 8))
        if batch * heads * queries * keys < 1.2e9:
            groups = source.choice([heads, heads // 4])
            return {"B": batch, "LQ": queries, "HQ": heads, "LK": keys, "HK": groups}


def _attention(head: int, is_causal: bool) -> Workload:
    queries, keys = ("bf16", "B", "LQ", "HQ", head), ("bf16", "B", "LK", "HK", head)
    arguments: list[Argument] = [queries, keys, keys, queries]
    return Workload("attention", _sequences, arguments, {"HD": head, "CAUSAL": is_causal})


_A, _B, _D, _SCALE = ("M", "K"), ("N", "K"), ("bf16", "M", "N"), ("f32", 1)
_BF16: list[Argument] = [("bf16", *_A), ("bf16", *_B), _D]
_FP8: list[Argument] = [("e4m3", *_A), ("e4m3", *_B), _SCALE, _SCALE, _D]
WORKLOADS = {
    "gemm": Workload("gemm", lambda s: _product(s, 8), _BF16, peer="matmul"),
    "gemm_layers": Workload("gemm", _layer, _BF16, peer="matmul"),
    "gemm_fp8": Workload("gemm_fp8", lambda s: _product(s, 16), _FP8),
    "gemm_fp8_layers": Workload("gemm_fp8", _layer, _FP8),
    "softmax": Workload("softmax", _rows, [_D, _D]),
    "rmsnorm": Workload("rmsnorm", _rows, [_D, ("bf16", "N"), _D, 1e-5]),
    **{
        f"attention{head}{'_causal' * is_causal}": _attention(head, is_causal)
        for head in (64, 128)
        for is_causal in (False, True)
    },
}


def make_arguments(
    workload: Workload, dims: Dims, make: Callable[[int, str, list[int]], object]
) -> list[object]:
    """`make` is given a tensor's position, type and shape."""
    return [
        make(place, str(each[0]), [dims[x] if isinstance(x, str) else x for x in each[1:]])
        if isinstance(each, tuple)
        else each
        for place, each in enumerate(workload.arguments)
    ]
