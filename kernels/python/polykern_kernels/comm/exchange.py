"""Expert parallelism: tokens go to their experts' ranks, and the results are summed back."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import polykern
from polykern_kernels import _library

if TYPE_CHECKING:
    from polykern_kernels.comm.communicator import Communicator


class Dispatched(NamedTuple):
    """What a rank has after `dispatch`.

    The first five arrays have `capacity` rows, of which `count` are filled, by source rank and
    then by token. The next dispatch overwrites them. `count` and `places` are new arrays.
    """

    x: Any
    scales: Any
    experts: Any
    """All of each token's experts, also those of other ranks. Unfilled rows hold -1."""
    weights: Any
    sources: Any
    """The rank and the token that each row came from."""
    count: Any
    """One int32, on the device."""
    places: Any
    """For each slot of this rank's own tokens, the rank and the row it went to, or -1 twice."""


@dataclass(frozen=True)
class Buffers:
    """An exchange's symmetric arrays. Dispatch writes the first five, and combine the rest."""

    experts_per_rank: int
    block: int | None
    x: Any
    scales: Any
    experts: Any
    weights: Any
    sources: Any
    wire: Any
    wire_scales: Any
    wire_weights: Any


class Exchange:
    """The buffers for `dispatch` and `combine`. All ranks make one, and layers can share it.

    Tokens are `hidden` elements of `dtype`, with `scales` float32 values each. With a
    `combine_block` of 128 or 256, results travel back as blockwise FP8 instead of bfloat16.
    The arrays belong to the framework of `dtype`, as with `Communicator.empty`.
    """

    def __init__(
        self,
        communicator: Communicator,
        *,
        max_tokens: int,
        hidden: int,
        top_k: int,
        experts_per_rank: int,
        dtype: Any,
        scales: int = 0,
        combine_block: int | None = None,
    ) -> None:
        _check_count(1, max_tokens=max_tokens, hidden=hidden, top_k=top_k)
        _check_count(1, experts_per_rank=experts_per_rank)
        _check_count(0, scales=scales)
        if combine_block not in (None, 128, 256):
            raise polykern.ArgumentError(
                f"expected combine_block to be 128, 256 or None, got {combine_block!r}"
            )
        self.communicator = communicator
        self.capacity = communicator.size * max_tokens
        fp8 = "float8_e4m3fnuz" if communicator.device.fp8 == "fnuz" else "float8_e4m3fn"
        rows = {
            "x": (hidden, dtype),
            "scales": (scales, "float32"),
            "experts": (top_k, "int32"),
            "weights": (top_k, "float32"),
            "sources": (2, "int32"),
            "wire": (hidden, fp8 if combine_block else "bfloat16"),
            "wire_scales": (-(-hidden // combine_block) if combine_block else 0, "float32"),
            "wire_weights": (top_k, "float32"),
        }
        layouts = {
            name: ((self.capacity, columns), element)
            for name, (columns, element) in rows.items()
            if columns
        }
        arrays = communicator._allocate(list(layouts.values()), like=dtype, multicast=False)
        named = dict.fromkeys(rows) | dict(zip(layouts, arrays, strict=True))
        buffers = Buffers(experts_per_rank, combine_block, **named)
        self._open = [buffers]
        communicator._cleanup.callback(self._open.clear)

    @property
    def results(self) -> Any:
        """Where the other ranks read this rank's results. Writing them here saves a copy.

        It is a bfloat16 array, or with a `combine_block` the pair that `quantize_blockwise` fills.
        """
        buffers = self._buffers
        return (buffers.wire, buffers.wire_scales) if buffers.block else buffers.wire

    def dispatch(
        self, x: Any, experts: Any, weights: Any = None, scales: Any = None, **options: Any
    ) -> Dispatched:
        """Send each row of `x`, once, to each rank that has one of its `experts`.

        Expert `e` is on rank `e // experts_per_rank`. An expert that no rank has, such as -1,
        drops its slot.
        """
        to = self._buffers
        places, count = self.communicator._dispatch(to, x, experts, weights, scales, **options)
        to_weights = None if weights is None else to.weights
        return Dispatched(to.x, to.scales, to.experts, to_weights, to.sources, count, places)

    def combine(
        self,
        y: Any,
        dispatched: Dispatched,
        weights: Any = None,
        *,
        out: Any = None,
        **options: Any,
    ) -> Any:
        """For each token, the bfloat16 sum of the rows of `y` that its ranks have for it.

        `y` is bfloat16 with a row for each row received, or else `results`. Nothing is multiplied
        by `weights`: their rows are summed likewise, and the result and `out` become pairs.
        """
        via = self._buffers
        if isinstance(y, tuple | list):
            if len(y) != 2 or y[0] is not via.wire or y[1] is not via.wire_scales:
                raise polykern.ArgumentError("combine: expected an array or Exchange.results")
            y = None
        elif y is None:
            raise polykern.ArgumentError("combine: expected y to be an array, got None")
        if out is not None:
            out = (out, None) if weights is None else _library.pair(out, "combine", "(y, weights)")
        sums = self.communicator._combine(
            via, dispatched.places, dispatched.count, y, weights, out, **options
        )
        return sums[0] if weights is None else tuple(sums)

    @property
    def _buffers(self) -> Buffers:
        if not self._open:
            raise polykern.ArgumentError("the exchange's communicator is closed")
        return self._open[0]


def _check_count(least: int, **counts: object) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or int(count) < least:
            raise polykern.ArgumentError(
                f"expected {name} to be an integer of at least {least}, got {count!r}"
            )
