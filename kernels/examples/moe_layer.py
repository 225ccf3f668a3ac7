"""A whole mixture-of-experts layer, with its experts spread over the ranks.

    torchrun --standalone --nproc-per-node 8 moe_layer.py

It takes a GPU per rank, or the cpu where there is none, and compares itself with plain PyTorch.
"""

import os
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

import polykern_kernels as kernels


@dataclass(frozen=True)
class Weights:
    router: Tensor  # [experts, hidden]
    gate_up: Tensor  # [experts, 2 * width, hidden]
    down: Tensor  # [experts, hidden, width]


def route(x: Tensor, router: Tensor, top_k: int) -> tuple[Tensor, Tensor]:
    scores, experts = (x.float() @ router.float().T).topk(top_k)
    return scores.softmax(-1), experts


def swiglu(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    return torch.nn.functional.silu(gate) * up


class Layer:
    """No step reads a result on the host, so a graph can capture a call."""

    def __init__(
        self, communicator: kernels.Communicator, weights: Weights, top_k: int, max_tokens: int
    ) -> None:
        experts, hidden = weights.router.shape
        self.own = experts // communicator.size
        self.first = communicator.rank * self.own
        self.router, self.top_k = weights.router, top_k
        self.gate_up = weights.gate_up[self.first : self.first + self.own]
        self.down = weights.down[self.first : self.first + self.own]
        self.exchange = kernels.Exchange(
            communicator,
            max_tokens=max_tokens,
            hidden=hidden,
            top_k=top_k,
            experts_per_rank=self.own,
            dtype=torch.bfloat16,
        )

    def __call__(self, x: Tensor) -> Tensor:
        gates, experts = route(x, self.router, self.top_k)
        got = self.exchange.dispatch(x, experts, gates)

        # Sort the slots by expert. Those of other ranks' experts, and unfilled rows, go last.
        local = got.experts - self.first
        is_ours = (local >= 0) & (local < self.own)
        keys, order = local.where(is_ours, self.own).flatten().sort(stable=True)
        offsets = torch.searchsorted(keys, torch.arange(self.own + 1, device=x.device))

        inner = swiglu(kernels.grouped_gemm(got.x[order // self.top_k], self.gate_up, offsets))
        y = kernels.grouped_gemm(inner, self.down, offsets)

        # Each row's weighted sum over this rank's experts goes where the other ranks read it.
        rows = order.argsort().view_as(local).where(is_ours, -1)
        results = kernels.reduce_rows(y, rows, weights=got.weights, out=self.exchange.results)
        combined: Tensor = self.exchange.combine(results, got)
        return combined


def plain_layer(x: Tensor, weights: Weights, top_k: int) -> Tensor:
    """The same layer on one device, in float32."""
    gates, experts = route(x, weights.router, top_k)
    out = torch.zeros_like(x, dtype=torch.float32)
    for expert, (gate_up, down) in enumerate(zip(weights.gate_up, weights.down, strict=True)):
        tokens, slots = (experts == expert).nonzero().T
        y = swiglu(x[tokens].float() @ gate_up.float().T) @ down.float().T
        out[tokens] += gates[tokens, slots, None] * y
    return out


def compare(communicator: kernels.Communicator, device: torch.device) -> float:
    """The layer's relative error on this rank's tokens."""
    experts, hidden, width, top_k, max_tokens = 4 * communicator.size, 128, 64, 4, 16

    def random(*shape: int) -> Tensor:
        return torch.randn(shape).div(shape[-1] ** 0.5).to(device, torch.bfloat16)

    torch.manual_seed(0)
    weights = Weights(
        random(experts, hidden), random(experts, 2 * width, hidden), random(experts, hidden, width)
    )
    torch.manual_seed(1 + communicator.rank)
    x = torch.randn(max_tokens - communicator.rank % 8, hidden).to(device, torch.bfloat16)

    out = Layer(communicator, weights, top_k, max_tokens)(x)
    communicator.check()
    expected = plain_layer(x, weights, top_k)
    return float((out - expected).norm() / expected.norm())


def main() -> None:
    device = torch.device("cpu")
    if gpus := torch.cuda.device_count():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % gpus)
        torch.cuda.set_device(device)
    # Within a node, the group only carries the messages that set the communicator up.
    dist.init_process_group("cpu:gloo,cuda:nccl" if gpus else "gloo")
    with kernels.Communicator.from_group(device=device) as communicator:
        error = compare(communicator, device)
    dist.destroy_process_group()
    print(f"rank {communicator.rank}: relative error {error:.4f}")
    if not error < 0.01:
        raise SystemExit("the layer differs from PyTorch's")


if __name__ == "__main__":
    main()
