"""The ranks of a node, and the collectives between them."""

from __future__ import annotations

import math
import operator
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

import polykern
from polykern_kernels import _library

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from torch.distributed import ProcessGroup
    from typing_extensions import Self

    from polykern_kernels.comm.exchange import Buffers

MAX_RANKS = 8
Layout = tuple[tuple[int, ...], Any]
"""A shape and a dtype."""


class Plan(NamedTuple):
    """How an all-reduce is done."""

    algorithm: str
    accumulate: str


def select_all_reduce(
    nbytes: int,
    dtype: Any,
    ranks: int,
    *,
    accumulate: Any = None,
    algorithm: str | None = None,
    nvls: str = "none",
    device: Any = "cpu",
) -> Plan:
    """What `all_reduce` would do. `nvls` is what the switch sums: "none", "basic" or "fp8"."""
    select = _library.load().select_all_reduce
    return Plan(*select(nbytes, dtype, ranks, accumulate, nvls, variant=algorithm, device=device))


class Communicator:
    """One rank's end of a group of up to 8 on a node. All ranks make the same calls, in order.

    `all_gather` takes this rank's bytes and returns every rank's, as mpi4py's `allgather` does.
    A rank that does not join a call within `timeout` seconds gives the others an error.
    """

    def __init__(
        self,
        rank: int,
        size: int,
        all_gather: Callable[[bytes], Iterable[bytes]],
        *,
        device: Any = None,
        timeout: float = 300,
        staging_bytes: int = 64 << 20,
        nvls: bool = True,
    ) -> None:
        self.rank, self.size, self.device = rank, size, _device(device)
        self._ops = _library.load()
        self._all_gather = all_gather
        with ExitStack() as cleanup:
            self._handle = cleanup.enter_context(
                self._ops.comm_create(rank, size, timeout, staging_bytes, nvls, device=self.device)
            )
            self._connect()
            self.nvls: str = self._ops.comm_nvls(self._handle)
            cleanup.callback(self._ops.comm_close, self._handle)
            self._cleanup = cleanup.pop_all()

    @staticmethod
    def from_group(
        group: ProcessGroup | None = None,
        *,
        device: Any = None,
        network: bool = False,
        **settings: Any,
    ) -> Communicator:
        """The ranks of a `torch.distributed` group, by default of all.

        If it spans nodes or has more than 8 ranks, or with `network`, the data goes through the
        group's own collectives, and `settings` do not apply.
        """
        from polykern_kernels.comm import _network

        device = _device(device)
        nodes = _network.gather_objects(group, _library.load().comm_node(device=device))
        rank, size = _network.dist.get_rank(group), len(nodes)
        if network or len(set(nodes)) > 1 or size > MAX_RANKS:
            return _network.NetworkCommunicator(group, device)
        return Communicator(
            rank, size, lambda own: _network.gather_objects(group, own), device=device, **settings
        )

    def empty(self, shape: int | Sequence[int], dtype: Any) -> Any:
        """A symmetric array, which collectives use without a copy. It lasts until `close`.

        A dtype of PyTorch's gives a tensor, one of NumPy's an ndarray, and a name an `Array`.
        """
        return self._allocate([(_as_shape(shape), dtype)], like=dtype, multicast=True)[0]

    def all_reduce(
        self,
        x: Any,
        *,
        out: Any = None,
        accumulate: Any = None,
        algorithm: str | None = None,
        stream: Any = None,
    ) -> Any:
        """The sum of `x` over the ranks, with the same bits on each. `out` may be `x`.

        Partial sums are rounded to `accumulate` or to a wider type; by default to the widest that
        the algorithm has. `algorithm` forces "one_shot", "two_shot" or "nvls".
        """
        if out is None:
            return self._ops.all_reduce(
                self._handle, x, accumulate, variant=algorithm, stream=stream
            )
        self._ops.all_reduce_into(
            self._handle, x, out, accumulate, variant=algorithm, stream=stream
        )
        return out

    def plan(
        self, nbytes: int, dtype: Any, *, accumulate: Any = None, algorithm: str | None = None
    ) -> Plan:
        """The algorithm and the accumulation type that `all_reduce` uses for such an array."""
        return select_all_reduce(
            nbytes,
            dtype,
            self.size,
            accumulate=accumulate,
            algorithm=algorithm,
            nvls=self.nvls,
            device=self.device,
        )

    def barrier(self, *, stream: Any = None) -> None:
        """Later work on the stream waits for every rank's earlier work."""
        self._ops.comm_barrier(self._handle, stream=stream)

    def configure(self, *, blocks: int | None = None, warps_per_block: int | None = None) -> None:
        """Limit this rank's later launches, to leave room for other kernels. None is no limit."""
        self._ops.comm_configure(self._handle, blocks, warps_per_block)

    def check(self, *, stream: Any = None) -> None:
        """Wait for this rank's calls, and raise if one of them gave up."""
        self._ops.comm_check(self._handle, stream=stream)

    def close(self) -> None:
        """Free everything but the arrays that you still hold, and raise any unreported failure."""
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self) -> None:
        card = self._ops.comm_connect(self._handle)
        while card is not None:
            card = self._ops.comm_connect(self._handle, list(self._all_gather(card)))

    def _allocate(self, arrays: Sequence[Layout], like: Any, multicast: bool) -> list[Any]:
        """Symmetric arrays in one buffer, as each buffer takes a while to map."""
        starts = [0]
        for shape, dtype in arrays:
            nbytes = math.prod(shape) * len(polykern.Array.empty(1, dtype).tobytes())
            starts.append(starts[-1] + nbytes + (-nbytes % 256 if len(arrays) > 1 else 0))
        memory = self._ops.comm_allocate(self._handle, starts.pop(), multicast)
        self._connect()
        address = self._ops.comm_address(memory)
        made = [
            polykern.Array.from_address(address + start, shape, dtype, self.device, memory)
            for start, (shape, dtype) in zip(starts, arrays, strict=True)
        ]
        if type(like).__module__ == "torch":
            return list(map(sys.modules["torch"].from_dlpack, made))
        if not isinstance(like, str) and self.device.platform == "cpu":
            return list(map(sys.modules["numpy"].asarray, made))
        return made

    def _dispatch(
        self, to: Buffers, x: Any, experts: Any, weights: Any, scales: Any, **options: Any
    ) -> tuple[Any, Any]:
        places, count = self._ops.dispatch(
            *(self._handle, x, experts, to.experts_per_rank, to.x, to.experts, to.sources),
            *(weights, None if weights is None else to.weights, scales, to.scales),
            **options,
        )
        return places, count

    def _combine(
        self, via: Buffers, places: Any, count: Any, y: Any, weights: Any, out: Any, **options: Any
    ) -> Sequence[Any]:
        head = self._handle, places, count, via.wire
        rest = y, via.wire_scales, weights, None if weights is None else via.wire_weights
        if out is None:
            out = self._ops.combine(*head, *rest, **options)
        else:
            self._ops.combine_into(*head, out[0], *rest, out[1], **options)
        results: Sequence[Any] = out
        return results


def _as_shape(shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape if hasattr(shape, "__len__") else [shape]))
    except TypeError:
        sizes = (-1,)
    if any(size < 0 for size in sizes):
        raise polykern.ArgumentError(f"expected a shape, got {shape!r}")
    return sizes


def _device(device: Any) -> polykern.Device:
    if device is None:
        device = "gpu" if polykern.devices() else "cpu"
    return polykern.device(device)
