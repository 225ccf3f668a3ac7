"""The grouped GEMM: every expert's rows times its weights, in one launch."""

from __future__ import annotations

from polykern import ArgumentError
from polykern.functions import function
from polykern_kernels import _library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    from typing_extensions import Unpack

    from polykern_kernels._typing import Array, Options

    Layout = Literal["nt", "nn", "tn"]


def _shape(a: Any, b: Any, offsets: Any, layout: Layout, a_scales: Any, out_dtype: Any) -> Any:
    if out_dtype is None:
        out_dtype = a.dtype if a_scales is None else "bfloat16"
    if layout == "tn":
        return (offsets.shape[0] - 1, a.shape[1], b.shape[1]), out_dtype
    return (a.shape[0], b.shape[1 if layout == "nt" else 2]), out_dtype


def _backward(
    grad: Any, a: Any, b: Any, offsets: Any, layout: Layout, needs: set[str]
) -> dict[str, Any]:
    if grad.dtype != a.dtype:
        raise NotImplementedError(
            f"grouped_gemm has gradients only if the result has the dtype of a and b, "
            f"got {grad.dtype} from {a.dtype}"
        )
    # Each gradient is a grouped GEMM in one of the other layouts.
    products = {
        "nt": {"a": (grad, b, offsets, "nn"), "b": (grad, a, offsets, "tn")},
        "nn": {"a": (grad, b, offsets, "nt"), "b": (a, grad, offsets, "tn")},
        "tn": {"a": (b, grad, offsets, "nt"), "b": (a, grad, offsets, "nn")},
    }
    return {name: _new(*product) for name, product in products[layout].items() if name in needs}


_new = function(_library.load().grouped_gemm, shape=_shape, backward=_backward)
_into = function(_library.load().grouped_gemm_into)
_tile = _library.load().grouped_gemm_tile


def grouped_gemm(
    a: Array,
    b: Array,
    offsets: Array,
    layout: Layout = "nt",
    a_scales: Array | None = None,
    b_scales: Array | None = None,
    *,
    out_dtype: object = None,
    out: Array | None = None,
    **options: Unpack[Options],
) -> Array:
    """Multiply group by group. Group `g` is the rows `r = offsets[g]:offsets[g + 1]`.

    "nt" gives `a[r] @ b[g].T` and "nn" `a[r] @ b[g]`, with zeros in the rows of no group. "tn"
    gives the stack of `a[r].T @ b[r]`. FP8 operands need scales, whose shapes tell the mode.
    """
    result: Array
    if out is None:
        result = _new(a, b, offsets, layout, a_scales, b_scales, out_dtype, **options)
    elif out_dtype is None:
        result = _into(a, b, offsets, out, layout, a_scales, b_scales, **options)
    else:
        raise ArgumentError("grouped_gemm: expected out or out_dtype, got both")
    return result


def grouped_gemm_tile(
    target: str,
    units: int,
    groups: int,
    a_shape: tuple[int, int],
    columns: int,
    layout: Layout = "nt",
    dtype: object = "bfloat16",
    blockwise: bool = False,
) -> str:
    """Return the variant that `grouped_gemm` picks on a device with that many SMs or CUs.

    `columns` is the width of the result. This needs no GPU, and takes the arrays to be aligned.
    """
    name: str = _tile(
        target, units, groups, *a_shape, columns, layout, dtype, blockwise, device="cpu"
    )
    return name
