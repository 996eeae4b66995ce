"""Times GPU work side by side.

A large GEMM runs at the card's power limit, so its speed depends on what ran just before. The
contenders therefore take turns: each gets a short burst, replayed from a CUDA graph so that the
host's launch cost stays out, with a rest before it. Only ratios within one call of compare() mean
anything.
"""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch

BURST_SECONDS = 0.020
REST = 2.5  # times as long as a burst
PAGE_BYTES = 4096
MOST_COPIED_BYTES = 512 << 20
FLUSH_BYTES = 256 << 20  # at least twice what L2 holds


@dataclass
class Burst:
    """A graph of back-to-back calls."""

    graph: torch.cuda.CUDAGraph
    calls: int
    samples: list[float] = field(default_factory=list)

    @classmethod
    def capture(cls, work: Callable[[], object], calls: int) -> "Burst":
        burst = cls(torch.cuda.CUDAGraph(), calls)
        with torch.cuda.graph(burst.graph):
            for _ in range(calls):
                work()
        burst.seconds_per_call()  # the first replay also uploads the graph
        return burst

    def seconds_per_call(self) -> float:
        events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        events[0].record()
        self.graph.replay()
        events[1].record()
        torch.cuda.synchronize()
        return events[0].elapsed_time(events[1]) / 1000 / self.calls


def copy_moving(nbytes: int) -> Callable[[], object]:
    """A copy that reads and writes about so many bytes in all. It is cut to whole pages, in pieces
    of at most 512 MiB, since the driver copies any other size a third more slowly."""
    pieces = math.ceil(nbytes / 2 / MOST_COPIED_BYTES)
    size = nbytes // 2 // pieces // PAGE_BYTES * PAGE_BYTES
    source = torch.randint(256, (pieces, size), dtype=torch.uint8, device="cuda")
    pairs = list(zip(torch.empty_like(source), source, strict=True))
    return lambda: [target.copy_(piece) for target, piece in pairs]


def _size_burst(work: Callable[[], object], seconds: float) -> Burst:
    work()  # anything that it sets up on first use must not happen inside a capture
    estimate = Burst.capture(work, 3).seconds_per_call()
    return Burst.capture(work, min(max(round(seconds / estimate), 3), 200))


def compare(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int = 5,
    burst_seconds: float = BURST_SECONDS,
) -> dict[str, float]:
    """The median seconds that one call of each contender takes on the GPU."""
    bursts = {name: _size_burst(work, burst_seconds) for name, work in contenders.items()}
    for _ in range(rounds):
        for burst in bursts.values():
            time.sleep(REST * burst_seconds)
            burst.samples.append(burst.seconds_per_call())
    return {name: statistics.median(burst.samples) for name, burst in bursts.items()}


def compare_flushed(
    contenders: Mapping[str, Callable[[], object]], rounds: int = 5
) -> dict[str, float]:
    """The same for single launches, each after L2 was filled with other data."""
    filler = torch.zeros(FLUSH_BYTES // 4, device="cuda")
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            torch.cuda._sleep(2_000_000)  # a rest, in which the host queues all that follows
            filler.sum()
            start.record()
            work()
            end.record()
            end.synchronize()
            samples[name].append(start.elapsed_time(end) / 1000)
    return {name: statistics.median(times) for name, times in samples.items()}
