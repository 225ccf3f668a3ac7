"""The grouped 128x4 layout of block scales."""

from __future__ import annotations

from polykern import ArgumentError
from polykern.functions import function
from polykern_kernels import _library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from typing_extensions import Unpack

    from polykern_kernels._typing import Array, Options


def swizzled_shape(rows: int, columns: int, groups: int) -> tuple[int, int]:
    """The shape that holds the swizzled scales, however the rows are spread over the groups."""
    return (rows + 127 * min(rows, groups)) // 128 * 128, (columns + 3) // 4 * 4


_swizzle = function(
    _library.load().swizzle_scales,
    shape=lambda scales, offsets: (
        (swizzled_shape(scales.shape[0], scales.shape[1], offsets.shape[0] - 1), scales.dtype),
        offsets.shape,
    ),
)
_swizzle_into = function(_library.load().swizzle_scales_into)
_unswizzle = function(
    _library.load().unswizzle_scales,
    shape=lambda tiled, rows, columns: ((rows, columns), tiled.dtype),
)
_unswizzle_into = function(_library.load().unswizzle_scales_into)


def swizzle_scales(
    scales: Array,
    offsets: Array,
    *,
    out: tuple[Array, Array] | None = None,
    **options: Unpack[Options],
) -> tuple[Array, Array]:
    """Return `(tiled, tiled_offsets)`: the scales in 128x4 tiles, and each group's first row there.

    Group `g` is the rows from `offsets[g]` up to `offsets[g + 1]`. All padding is zero.
    """
    if out is None:
        tiled, tiled_offsets = _swizzle(scales, offsets, **options)
    else:
        tiled, tiled_offsets = _library.pair(out, "swizzle_scales", "(tiled, tiled_offsets)")
        tiled, tiled_offsets = _swizzle_into(scales, offsets, tiled, tiled_offsets, **options)
    return tiled, tiled_offsets


def unswizzle_scales(
    tiled: Array,
    offsets: Array,
    shape: Sequence[int] | None = None,
    *,
    out: Array | None = None,
    **options: Unpack[Options],
) -> Array:
    """Undo `swizzle_scales`, given the same `offsets` and either the scales' `shape` or `out`."""
    result: Array
    if out is not None and shape is None:
        result = _unswizzle_into(tiled, offsets, out, **options)
    elif out is None and shape is not None:
        rows, columns = _library.pair(shape, "unswizzle_scales", "(rows, columns)")
        result = _unswizzle(tiled, offsets, rows, columns, **options)
    else:
        raise ArgumentError("unswizzle_scales: expected exactly one of shape and out")
    return result
