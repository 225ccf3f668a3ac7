"""Mixture-of-experts kernels for NVIDIA and AMD GPUs, on the arrays of any framework."""

from polykern_kernels.quantize import quantize_blockwise
from polykern_kernels.reduce import reduce_rows
from polykern_kernels.swizzle import swizzle_scales, swizzled_shape, unswizzle_scales

__all__ = [
    "quantize_blockwise",
    "reduce_rows",
    "swizzle_scales",
    "swizzled_shape",
    "unswizzle_scales",
]
