"""How every benchmark measures. docs/benchmarks.md explains the method."""

import functools
import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import torch

# Ranks that are streams of one process deadlock if two share a hardware queue.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "benchmarks"


@dataclass(frozen=True)
class Row:
    bench: str
    case: str
    ours_us: float
    floor_us: float | None
    peers_us: dict[str, float] = field(default_factory=dict)


@functools.cache
def _flusher() -> torch.Tensor:
    l2_bytes = torch.cuda.get_device_properties().L2_cache_size
    return torch.ones(4 * l2_bytes // 4, device="cuda")


def device_us(work: Callable[[], object], repeats: int = 20) -> float:
    """The median time on the GPU, with a cold L2."""
    _flusher().sum()  # Its first use waits for the GPU, which would cost the host its lead.
    work()
    start = time.perf_counter()
    work()
    lead_s = 2 * repeats * (time.perf_counter() - start + 1e-4)
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(repeats)]
    torch.cuda._sleep(int(2e9 * lead_s))  # The host gets ahead, so that its own time is left out.
    for before, after in events:
        _flusher().sum()  # Reading leaves no dirty lines for `work` to write back.
        before.record()
        work()
        after.record()
    torch.cuda.synchronize()
    return statistics.median(1000 * before.elapsed_time(after) for before, after in events)


@functools.cache
def empty_kernel_us() -> float:
    return device_us(lambda: torch.cuda._sleep(0), 50)


@functools.cache
def copy_bytes_per_us() -> float:
    """Bytes read plus bytes written, in a 1 GiB copy."""
    source = torch.rand(2**28, device="cuda")
    copy = torch.empty_like(source)
    return 2 * source.nbytes / (device_us(lambda: copy.copy_(source)) - empty_kernel_us())


def floor_us(moved_bytes: int) -> float:
    """An empty kernel, plus that many bytes at this run's copy bandwidth."""
    return empty_kernel_us() + moved_bytes / copy_bytes_per_us()


def host_us(
    loops: Mapping[str, Callable[[int], object]], calls: int = 400, rounds: int = 150
) -> dict[str, float]:
    """For each loop, the median host time of one of its calls.

    The loops take turns, so that drift hits all alike, and are too short to fill the GPU's queue.
    """
    samples: dict[str, list[float]] = {name: [] for name in loops}
    for _ in range(rounds):
        for name, loop in loops.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            loop(calls)
            samples[name].append(1e6 * (time.perf_counter() - start) / calls)
    return {name: statistics.median(times) for name, times in samples.items()}
