"""The sum at the heart of the mixture-of-experts combine."""

from __future__ import annotations

from polykern.functions import function
from polykern_kernels import _library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polykern_kernels._typing import Array, Options

_new = function(_library.load().reduce_rows, shape=lambda q, rows: (rows.shape[0], q.shape[1]))
_into = function(_library.load().reduce_rows_into)


def reduce_rows(
    q: Array,
    rows: Array,
    scales: Array | None = None,
    weights: Array | None = None,
    *,
    out: Array | None = None,
    **options: Unpack[Options],
) -> Array:
    """Return, for each token `t`, the bfloat16 sum over `j` of `weights[t, j] * q[rows[t, j]]`.

    `q` is bfloat16, or E4M3 with the `scales` of `quantize_blockwise`. A slot whose row is negative
    or past the end of `q` adds nothing.
    """
    result: Array
    if out is None:
        result = _new(q, rows, scales, weights, **options)
    else:
        result = _into(q, rows, out, scales, weights, **options)
    return result
