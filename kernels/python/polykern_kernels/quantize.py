"""Blockwise FP8 quantisation."""

from polykern_kernels import _library


def quantize_blockwise(x, block=128, *, out=None, **options):
    if out is None:
        return _library.load().quantize_blockwise(x, block, **options)
    _library.load().quantize_blockwise_into(x, *out, block, **options)
    return out
