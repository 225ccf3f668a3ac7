"""Blockwise FP8 quantisation."""

from __future__ import annotations

from polykern.functions import function
from polykern_kernels import _library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polykern_kernels._typing import Array, Options

_new = function(
    _library.load().quantize_blockwise,
    shape=lambda x, block: (x.shape, (*x.shape[:-1], (x.shape[-1] + block - 1) // block)),
)
_into = function(_library.load().quantize_blockwise_into)


def quantize_blockwise(
    x: Array,
    block: int = 128,
    *,
    out: tuple[Array, Array] | None = None,
    **options: Unpack[Options],
) -> tuple[Array, Array]:
    """Return `(q, scales)`: `x` in the device's E4M3, and a float32 scale per block.

    Blocks run along the last axis, and have 128 or 256 elements. `x` is about `q * scale`.
    """
    if out is None:
        q, scales = _new(x, block, **options)
    else:
        q, scales = _library.pair(out, "quantize_blockwise", "(q, scales)")
        q, scales = _into(x, q, scales, block, **options)
    return q, scales
