"""The grouped 128x4 layout of block scales."""

from polykern_kernels import _library


def swizzled_shape(rows, columns, groups):
    return (rows + 127 * min(rows, groups)) // 128 * 128, (columns + 3) // 4 * 4


def swizzle_scales(scales, offsets, *, out=None, **options):
    if out is None:
        return _library.load().swizzle_scales(scales, offsets, **options)
    _library.load().swizzle_scales_into(scales, offsets, *out, **options)
    return out


def unswizzle_scales(tiled, offsets, shape=None, *, out=None, **options):
    if out is None:
        return _library.load().unswizzle_scales(tiled, offsets, *shape, **options)
    _library.load().unswizzle_scales_into(tiled, offsets, out, **options)
    return out
