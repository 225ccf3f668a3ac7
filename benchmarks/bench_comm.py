"""combine, dispatch and all_reduce with 8 ranks on one card, beside the same steps in PyTorch.

The ranks are streams of this process, so these are on-card figures and not an interconnect's.
"""

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from harness import Row, device_us, floor_us
from kernel_package import family
from torch import Tensor

import polykern

RANKS, PER_RANK = 8, 32
FP8 = torch.float8_e4m3fn
# Tokens per rank, slots, columns, and the block of an FP8 combine.
EXCHANGES = [
    (4096, 8, 7168, None),
    (4096, 8, 7168, 128),
    (4096, 9, 7168, 128),
    (6000, 4, 2880, None),
    (128, 8, 7168, None),
    (128, 9, 7168, 128),
]
# Bytes per rank, dtype, and whether the arrays are symmetric.
SUMS = [
    (256 << 20, torch.float32, True),
    (64 << 20, torch.bfloat16, True),
    (64 << 20, FP8, True),
    (50_000_002, torch.float16, True),
    (64 << 20, torch.bfloat16, False),
    (250_000_004, torch.float32, False),
    (90_000_001, FP8, False),
    (1 << 20, torch.bfloat16, False),
    (14336, torch.bfloat16, False),
]


@contextmanager
def world() -> Iterator[Any]:
    family.__wrapped__("comm")  # Not cached, as it also points the package at this family.
    machine = importlib.import_module("machines").Gpu(polykern.devices()[0].target, None)
    with importlib.import_module("ranks").Threads(machine, RANKS) as ranks:
        yield ranks


def together_us(ranks: Any, work: Callable[[int], object]) -> float:
    """From when all ranks may start to when the last has finished."""

    def run() -> None:
        main = torch.cuda.current_stream()
        start = main.record_event()
        for rank, stream in enumerate(ranks.streams):
            stream.wait_event(start)
            with torch.cuda.stream(stream):
                work(rank)
        for stream in ranks.streams:
            main.wait_stream(stream)

    time = device_us(run)
    ranks.each(lambda _: None)
    return time


def quantize(y: Tensor, block: int) -> tuple[Tensor, Tensor]:
    blocks = y.view(len(y), -1, block).float()
    largest = blocks.abs().amax(2, keepdim=True)
    return (blocks * (448 / largest)).to(FP8).view_as(y), largest[..., 0] * (1 / 448)


class Trip:
    """Random tokens, dispatched once. The results have a row for each that arrived."""

    def __init__(self, ranks: Any, tokens: int, top_k: int, hidden: int, block: int | None) -> None:
        self.ranks, self.block, self.shape = ranks, block, (tokens, hidden)
        self.case = f"8 ranks on one card, {tokens} tokens, k {top_k}, H {hidden}"
        sizes = {"max_tokens": tokens, "hidden": hidden, "top_k": top_k}
        self.exchanges = ranks.exchanges(
            "bfloat16", **sizes, experts_per_rank=PER_RANK, combine_block=block
        )
        self.x = list(torch.randn(RANKS, tokens, hidden, dtype=torch.bfloat16, device="cuda"))
        scores = torch.rand(RANKS, tokens, RANKS * PER_RANK, device="cuda")
        self.experts = list(scores.topk(top_k).indices.int())
        self.got = ranks.each(self.dispatch)
        self.y = [torch.randn_like(got.x[: int(got.count)]) for got in self.got]
        self.out = [torch.empty_like(x) for x in self.x]
        # For each rank and each source: its rows there, and their tokens. PyTorch gets these free.
        self.parts = []
        for rank, got in enumerate(self.got):
            sources = got.sources[: int(got.count)]
            end = 0
            for source, size in enumerate(sources[:, 0].bincount(minlength=RANKS).tolist()):
                rows = slice(end, end := end + size)
                self.parts.append((rank, source, rows, sources[rows, 1].long()))

    def dispatch(self, rank: int) -> Any:
        return self.exchanges[rank].dispatch(self.x[rank], self.experts[rank])

    def dispatch_row(self) -> Row:
        arrived = [torch.empty_like(y) for y in self.y]

        def in_torch() -> None:
            for rank, source, rows, tokens in self.parts:
                torch.index_select(self.x[source], 0, tokens, out=arrived[rank][rows])

        peer = device_us(in_torch, 5)
        assert all(got.x[: len(x)].equal(x) for got, x in zip(self.got, arrived, strict=True))
        moved = sum(array.nbytes for array in self.x + arrived)
        ours = together_us(self.ranks, self.dispatch)
        return Row("dispatch", f"{self.case}, bf16", ours, floor_us(moved), {"torch": peer})

    def wire(self) -> list[tuple[Tensor, ...]]:
        return [quantize(y, self.block) if self.block else (y,) for y in self.y]

    def sum_in_torch(self, wire: list[tuple[Tensor, ...]]) -> list[Tensor]:
        sums = [torch.zeros(self.shape, device="cuda") for _ in range(RANKS)]
        for rank, source, rows, tokens in self.parts:
            terms = wire[rank][0][rows].float()
            if self.block:
                terms.view(len(terms), -1, self.block).mul_(wire[rank][1][rows, :, None])
            sums[source].index_add_(0, tokens, terms)
        return [each.bfloat16() for each in sums]

    def combine_row(self, in_place: bool) -> Row:
        wire = self.wire()
        y = [exchange.results for exchange in self.exchanges] if in_place else self.y
        for targets, parts in zip(y, wire, strict=True) if in_place else ():
            for target, part in zip(targets if self.block else [targets], parts, strict=True):
                target[: len(part)] = part

        def combine(rank: int) -> None:
            self.exchanges[rank].combine(y[rank], self.got[rank], out=self.out[rank])

        self.ranks.each(combine)
        for out, expected in zip(self.out, self.sum_in_torch(wire), strict=True):
            assert (out.float() - expected).norm() < 4e-3 * expected.float().norm()
        inputs = [part for parts in wire for part in parts] if in_place else self.y
        kind = f"FP8/{self.block}" if self.block else "bf16"
        how = "in place" if in_place else "quantised here" if self.block else "copied in"
        return Row(
            "combine",
            f"{self.case}, {kind}, {how}",
            together_us(self.ranks, combine),
            floor_us(sum(array.nbytes for array in inputs + self.out)),
            {"torch": device_us(lambda: self.sum_in_torch(wire if in_place else self.wire()), 5)},
        )


def sum_row(ranks: Any, nbytes: int, dtype: torch.dtype, symmetric: bool) -> Row:
    count = nbytes // dtype.itemsize

    def arrays() -> list[Tensor]:
        if symmetric:
            return list(ranks.each(lambda rank: ranks[rank].empty(count, dtype)))
        return [torch.empty(count, dtype=dtype, device="cuda") for _ in range(RANKS)]

    x, out = [each.copy_(torch.randn(count, device="cuda")) for each in arrays()], arrays()
    expected = [torch.empty_like(each) for each in x]
    algorithm = ranks[0].plan(nbytes, dtype).algorithm

    def total(parts: list[Tensor]) -> Tensor:
        stacked = torch.stack(parts)
        return (stacked.float() if dtype == FP8 else stacked).sum(0).to(dtype)

    def in_torch() -> None:
        if algorithm == "one_shot":
            expected[:] = [total(x) for _ in range(RANKS)]
            return
        slices = [total(list(parts)) for parts in zip(*(e.chunk(RANKS) for e in x), strict=True)]
        for each in expected:
            torch.cat(slices, out=each)

    def all_reduce(rank: int) -> None:
        ranks[rank].all_reduce(x[rank], out=out[rank])

    ranks.each(all_reduce)
    peer = device_us(in_torch, 5)
    for each in out:
        torch.testing.assert_close(each.float(), expected[0].float(), rtol=2**-7, atol=1e-5)
    name = str(dtype).removeprefix("torch.")
    return Row(
        "all_reduce",
        f"8 ranks on one card, {nbytes / 2**20:.3g} MiB of {name}, {algorithm}, "
        + ("symmetric" if symmetric else "staged"),
        together_us(ranks, all_reduce),
        floor_us(2 * RANKS * nbytes),
        {"torch": peer},
    )


def rows() -> Iterator[Row]:
    with world() as ranks:
        barrier = together_us(ranks, lambda rank: ranks[rank].barrier())
        yield Row("barrier", "8 ranks on one card", barrier, None)
        for case in SUMS:
            yield sum_row(ranks, *case)
    for sizes in EXCHANGES:
        with world() as ranks:
            trip = Trip(ranks, *sizes)
            if not trip.block:
                yield trip.dispatch_row()
            yield trip.combine_row(in_place=True)
            yield trip.combine_row(in_place=False)
