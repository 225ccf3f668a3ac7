"""Groups that span nodes: the same calls and the same bits, through torch.distributed."""

from __future__ import annotations

import hashlib
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist

import polykern
from polykern_kernels import _library
from polykern_kernels.comm.communicator import Communicator, Layout, Plan

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from polykern_kernels.comm.exchange import Buffers

__all__ = ["NetworkCommunicator", "dist", "gather_objects"]


@contextmanager
def _backend() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise polykern.OpError(f"torch.distributed failed: {error}") from error


def gather_objects(group: dist.ProcessGroup | None, own: object) -> list[Any]:
    if not dist.is_initialized() or dist.get_rank(group) < 0:
        raise polykern.ArgumentError("expected a torch.distributed group that has this process")
    gathered: list[Any] = [None] * dist.get_world_size(group)
    with _backend():
        dist.all_gather_object(gathered, own, group)
    return gathered


class NetworkCommunicator(Communicator):
    """It takes tensors, waits for the device in each call, and has the group's timeout."""

    def __init__(self, group: dist.ProcessGroup | None, device: polykern.Device) -> None:
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        self.device, self.nvls = device, "none"
        self._group = group
        self._place = torch.device("cpu" if device.platform == "cpu" else f"cuda:{device.index}")
        self._ops = _library.load()
        self._cleanup = ExitStack()

    def plan(self, nbytes: int, dtype: Any, **request: Any) -> Plan:
        return super().plan(nbytes, dtype, **request)._replace(algorithm="network")

    def all_reduce(
        self,
        x: Any,
        *,
        out: Any = None,
        accumulate: Any = None,
        algorithm: str | None = None,
        stream: Any = None,
    ) -> Any:
        """A two-shot, as the backends' own sums have neither a fixed order nor a wider type."""
        self._expect("x", x, stream=stream)
        out = torch.empty_like(x) if out is None else out
        self._expect("out", out, x.shape, x.dtype)
        wide = self.plan(x.nbytes, x.dtype, accumulate=accumulate, algorithm=algorithm).accumulate
        self._meet(f"all_reduce of {x.numel()} {x.dtype} in {wide}")
        parts = x.new_zeros(self.size, -(-x.numel() // self.size))
        parts.view(-1)[: x.numel()] = x.view(-1)
        if x.numel():
            each = [1] * self.size
            total, *rest = self._all_to_all(parts, each, each)
            for part in rest:
                total = _round(total.float() + part.float(), getattr(torch, wide))
            with _backend():
                own = _round(total.float(), x.dtype).view(torch.uint8)
                dist.all_gather(list(parts.view(torch.uint8)), own, self._group)
        return out.copy_(parts.view(-1)[: x.numel()].view(x.shape))

    def barrier(self, *, stream: Any = None) -> None:
        self._meet("barrier")

    def configure(self, *, blocks: int | None = None, warps_per_block: int | None = None) -> None:
        """The backend sizes its own launches."""

    def check(self, *, stream: Any = None) -> None:
        polykern.synchronize(self.device)

    def _allocate(self, arrays: Sequence[Layout], like: Any, multicast: bool) -> list[Any]:
        named = [(shape, polykern.Array.empty(1, dtype).dtype) for shape, dtype in arrays]
        return [
            torch.empty(shape, dtype=getattr(torch, name), device=self._place)
            for shape, name in named
        ]

    def _dispatch(
        self, to: Buffers, x: Any, experts: Any, weights: Any, scales: Any, **options: Any
    ) -> tuple[Any, Any]:
        self._expect("experts", experts, **options)
        tokens, most = len(experts), len(to.x) // self.size
        if tokens > most:
            raise polykern.ArgumentError(f"expected at most {most} tokens, got {tokens}")
        if experts.dtype == torch.int64:
            experts = experts.clamp(-1, 2**31 - 1).int()
        loads = {"x": x, "experts": experts.clamp(min=-1)}
        loads |= {} if weights is None else {"weights": weights}
        loads |= {} if scales is None and to.scales is None else {"scales": scales}
        for name, load in loads.items():
            if (buffer := getattr(to, name)) is None:
                raise polykern.ArgumentError("expected 0 scales per token")
            self._expect(name, load, (tokens, buffer.shape[1]), buffer.dtype)

        targets = experts.long() // to.experts_per_rank
        hits = targets[..., None] == torch.arange(self.size, device=self._place)
        wanted = hits.any(1)
        layout = [(name, *getattr(to, name).shape, load.dtype) for name, load in loads.items()]
        counts = self._meet(f"dispatch of {layout} to {to.experts_per_rank} each", wanted.sum(0))
        sent, received = counts[self.rank].tolist(), counts[:, self.rank].tolist()

        picked = wanted.T.nonzero()[:, 1]
        rows = {name: load.view(torch.uint8)[picked] for name, load in loads.items()}
        rows["sources"] = torch.stack([torch.full_like(picked, self.rank), picked], 1).int()
        to.experts.fill_(-1)
        for name, load in rows.items():
            arrived = self._all_to_all(load, sent, received)
            getattr(to, name).view(load.dtype)[: len(arrived)] = arrived

        is_live = (hits & (hits.cumsum(1) == 1)).any(2)
        positions = counts[: self.rank].sum(0) + wanted.cumsum(0) - 1
        places = torch.stack([targets, positions.gather(1, targets.clamp(0, self.size - 1))], 2)
        return places.where(is_live[..., None], -1).int(), counts[:, self.rank].sum()[None].int()

    def _combine(
        self, via: Buffers, places: Any, count: Any, y: Any, weights: Any, out: Any, **options: Any
    ) -> Sequence[Any]:
        self._expect("places", places, stream=options.get("stream"))
        ranks, rows = places.long().unbind(2)
        call = f"combine of {tuple(via.wire.shape)} {via.wire.dtype} in blocks of {via.block}"
        counts = self._meet(
            call + ("" if weights is None else ", with weights"),
            ranks[ranks >= 0].bincount(minlength=self.size),
        )
        sent, received = counts[:, self.rank].tolist(), counts[self.rank].tolist()

        def filled(name: str, given: Any, columns: int, dtype: torch.dtype) -> Any:
            self._expect(name, given)
            self._expect(name, given[: sum(sent)], (sum(sent), columns), dtype)
            return given[: sum(sent)]

        def fetch(own: Any) -> Any:
            return None if own is None else self._all_to_all(own[: sum(sent)], sent, received)

        q, scales = via.wire, via.wire_scales
        if y is not None:
            q = filled("y", y, q.shape[1], torch.bfloat16)
            q, scales = self._ops.quantize_blockwise(q, via.block) if via.block else (q, None)
        shifts = counts[self.rank].cumsum(0) - counts[: self.rank + 1].sum(0)
        rows = (rows + shifts[ranks]).where(ranks >= 0, -1)
        sums = [self._ops.reduce_rows(fetch(q), rows, fetch(scales), **options), None]
        if weights is not None:
            back = fetch(filled("weights", weights, rows.shape[1], torch.float32))
            back = torch.cat([back, back.new_zeros(1, rows.shape[1])])  # The row of slot -1.
            sums[1] = sum(back[slot] for slot in rows.T)
        for name, target, source in zip(["out", "out weights"], out or (), sums, strict=False):
            if source is not None:
                self._expect(name, target, source.shape, source.dtype)
                target.copy_(source)
        return out or sums

    def _meet(self, call: str, counts: Any = None) -> Any:
        """Every rank's `counts`, once it is known that all make this call."""
        digest = int.from_bytes(hashlib.blake2b(call.encode(), digest_size=7).digest(), "little")
        own = torch.full((1 + self.size,), digest, device=self._place)
        own[1:] = 0 if counts is None else counts
        gathered = own.new_empty(self.size, len(own))
        with _backend():
            dist.all_gather(list(gathered), own, self._group)
        if (gathered[:, 0] != digest).any():
            calls = gather_objects(self._group, call)
            rank = next(rank for rank, theirs in enumerate(calls) if theirs != call)
            raise polykern.OpError(f"rank {rank} disagrees: {calls[rank]} there, and {call} here")
        return gathered[:, 1:]

    def _all_to_all(self, rows: Any, sent: list[int], received: list[int]) -> Any:
        arrived = rows.new_empty(sum(received), rows.shape[1])
        with _backend():  # As bytes, since no backend has every dtype.
            pair = arrived.view(torch.uint8), rows.view(torch.uint8)
            dist.all_to_all_single(*pair, received, sent, self._group)
        return arrived

    def _expect(
        self, name: str, given: Any, shape: Any = None, dtype: Any = None, **options: Any
    ) -> None:
        if options.get("stream") is not None:
            raise polykern.ArgumentError("between nodes, calls take PyTorch's current stream")
        if not (torch.is_tensor(given) and given.device == self._place and given.is_contiguous()):
            raise polykern.ArgumentError(
                f"between nodes, expected {name} to be a contiguous tensor on {self._place}"
            )
        if shape is not None and (given.shape != shape or given.dtype != dtype):
            raise polykern.ArgumentError(
                f"expected {name} to be {dtype} of shape {tuple(shape)}, "
                f"got {given.dtype} of shape {tuple(given.shape)}"
            )


def _round(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if dtype.itemsize == 1:  # FP8 saturates, which PyTorch's casts do not.
        values = values.clamp(-torch.finfo(dtype).max, torch.finfo(dtype).max)
    return values.to(dtype)
