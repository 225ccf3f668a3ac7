"""The grouped GEMM beside PyTorch's grouped GEMMs, batched cuBLAS and its own largest tile."""

import itertools
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from harness import Row, device_us, floor_us
from kernel_package import family

import polykern

# Groups, rows per group, N and K.
EVEN = [
    (2, 512, 2816, 2048),
    (2, 1024, 2816, 2048),
    (8, 512, 4096, 2048),
    (8, 512, 4096, 7168),
    (7, 512, 3840, 8192),
    (32, 16, 4096, 7168),
    (128, 8, 1536, 2048),
    (8, 4096, 4096, 7168),
    (8, 16384, 4096, 7168),
    (12, 8192, 4096, 7168),
]
LARGEST_TILE = {"cuda": "wgmma_256x256", "hip": "mfma_256x256"}

Calls = dict[str, Callable[[], torch.Tensor]]


@dataclass(frozen=True)
class Shape:
    sizes: tuple[int, ...]
    n: int
    k: int

    @property
    def even(self) -> bool:
        return len(set(self.sizes)) == 1

    def __str__(self) -> str:
        low, high = min(self.sizes), max(self.sizes)
        return f"{len(self.sizes)}, {low if self.even else f'{low}-{high}'}, {self.n}, {self.k}"


def skewed(seed: int) -> Shape:
    """A few experts get most of the rows, and some may get none."""
    rng = np.random.default_rng(seed)
    groups = int(rng.choice([2, 4, 8, 16, 32, 64]))
    total = min(groups * int(2 ** rng.uniform(3, 11.5)), 32768)
    sizes = rng.multinomial(total, rng.dirichlet(np.full(groups, 0.6)))
    n, k = 128 * rng.integers(8, 57, 2)
    return Shape(tuple(sizes.tolist()), int(n), int(k))


def shapes() -> list[Shape]:
    return [Shape((m,) * g, n, k) for g, m, n, k in EVEN] + [skewed(seed) for seed in range(20)]


class Problem:
    """Random operands of one kind: "bf16", or FP8 with scales by "rows" or by "blocks"."""

    def __init__(self, shape: Shape, kind: str) -> None:
        self.shape, self.kind = shape, kind
        groups, rows, n, k = len(shape.sizes), sum(shape.sizes), shape.n, shape.k
        dtype = torch.bfloat16 if kind == "bf16" else torch.float8_e4m3fn
        self.a = torch.randn(rows, k, device="cuda", dtype=torch.bfloat16).to(dtype)
        self.b = torch.randn(groups, n, k, device="cuda", dtype=torch.bfloat16).to(dtype)
        self.bounds = [0, *itertools.accumulate(shape.sizes)]
        self.offsets = torch.tensor(self.bounds, device="cuda", dtype=torch.int32)
        self.row_scales = _scales(rows), _scales(groups, n)
        self.scales = {
            "bf16": (),
            "rows": self.row_scales,
            "blocks": (_scales(rows, k // 128), _scales(groups, n // 128, k // 128)),
        }[kind]

    def ours(self, variant: str | None = None) -> torch.Tensor:
        gemm = family("gemm").grouped_gemm
        out: torch.Tensor = gemm(self.a, self.b, self.offsets, "nt", *self.scales, variant=variant)
        return out

    def peers(self) -> Calls:
        """PyTorch has no grouped GEMM with blocks of scales, so it always scales by rows."""
        a, b, ends = self.a, self.b.mT, self.offsets[1:].clone()
        if self.kind != "bf16":
            scales = self.row_scales
            return {
                "torch._scaled_grouped_mm": lambda: torch._scaled_grouped_mm(
                    a, b, *scales, ends, out_dtype=torch.bfloat16
                )
            }
        calls: Calls = {"torch._grouped_mm": lambda: torch._grouped_mm(a, b, ends)}
        if self.shape.even:
            batch = a.view(len(b), -1, self.shape.k)
            calls["cuBLAS batched"] = lambda: torch.bmm(batch, b)
        return calls

    def check(self, out: torch.Tensor) -> None:
        """Compares up to about 256 rows of each group, spread over it, with float32."""
        for group, (begin, end) in enumerate(itertools.pairwise(self.bounds)):
            rows = slice(begin, end, (end - begin) // 256 | 1)
            a, b = self.a[rows].float(), self.b[group].float()
            if self.kind == "rows":
                a, b = a * self.scales[0][rows, None], b * self.scales[1][group, :, None]
            elif self.kind == "blocks":
                a *= self.scales[0][rows].repeat_interleave(128, 1)
                b *= self.scales[1][group].repeat_interleave(128, 0).repeat_interleave(128, 1)
            noise = 0.004 * self.shape.k**0.5
            torch.testing.assert_close(out[rows].float(), a @ b.T, rtol=2**-8, atol=noise)

    def moved_bytes(self) -> int:
        """The weights of an empty group are never read."""
        weights = self.b[0].nbytes * sum(size > 0 for size in self.shape.sizes)
        return self.a.nbytes + weights + 2 * len(self.a) * self.shape.n


def _scales(*shape: int) -> torch.Tensor:
    return torch.rand(shape, device="cuda") / 2 + 0.5


def take_turns(calls: Calls) -> dict[str, float]:
    """Large products run into the power limit, so no call may always come first."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for name in [*calls, *reversed(calls)] * 2:
        samples[name].append(device_us(calls[name], 5))
    return {name: statistics.median(times) for name, times in samples.items()}


def measure(shape: Shape, kind: str) -> Row:
    problem = Problem(shape, kind)
    with polykern.trace() as launches:
        out = problem.ours()
    problem.check(out)
    largest = LARGEST_TILE[polykern.devices()[0].platform]
    calls = {"ours": problem.ours, **problem.peers()}
    if launches[0].variant != largest:
        calls["fixed large tile"] = lambda: problem.ours(largest)
    times = take_turns(calls)
    return Row(
        "grouped_gemm" if kind == "bf16" else "grouped_gemm_fp8",
        f"{shape}, {kind}, {launches[0].variant}",
        times.pop("ours"),
        floor_us(problem.moved_bytes()),
        times,
    )


def rows() -> Iterator[Row]:
    return (measure(shape, kind) for kind in ("bf16", "rows", "blocks") for shape in shapes())
