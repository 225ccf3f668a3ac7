"""Mixture-of-experts kernels for NVIDIA and AMD GPUs, on the arrays of any framework."""

TYPE_CHECKING = False  # Importing typing takes longer than importing this package.
if TYPE_CHECKING:
    from polykern_kernels.comm import Communicator as Communicator
    from polykern_kernels.comm import Exchange as Exchange
    from polykern_kernels.comm import select_all_reduce as select_all_reduce
    from polykern_kernels.gemm import grouped_gemm as grouped_gemm
    from polykern_kernels.gemm import grouped_gemm_tile as grouped_gemm_tile
    from polykern_kernels.quantize import quantize_blockwise as quantize_blockwise
    from polykern_kernels.reduce import reduce_rows as reduce_rows
    from polykern_kernels.swizzle import swizzle_scales as swizzle_scales
    from polykern_kernels.swizzle import swizzled_shape as swizzled_shape
    from polykern_kernels.swizzle import unswizzle_scales as unswizzle_scales

# A family's module is imported on first use, so a build may leave out any of them.
_FAMILIES = {
    "Communicator": "comm",
    "Exchange": "comm",
    "grouped_gemm": "gemm",
    "grouped_gemm_tile": "gemm",
    "quantize_blockwise": "quantize",
    "reduce_rows": "reduce",
    "select_all_reduce": "comm",
    "swizzle_scales": "swizzle",
    "swizzled_shape": "swizzle",
    "unswizzle_scales": "swizzle",
}

if not TYPE_CHECKING:
    __all__ = sorted(_FAMILIES)

    def __getattr__(name):
        if name not in _FAMILIES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        family = __import__(f"{__name__}.{_FAMILIES[name]}", fromlist=[name])
        value = globals()[name] = getattr(family, name)
        return value

    def __dir__():
        return __all__
