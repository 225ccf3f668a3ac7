"""The sum at the heart of the mixture-of-experts combine."""

from polykern_kernels import _library


def reduce_rows(q, rows, scales=None, weights=None, *, out=None, **options):
    if out is None:
        return _library.load().reduce_rows(q, rows, scales, weights, **options)
    _library.load().reduce_rows_into(q, rows, out, scales, weights, **options)
    return out
