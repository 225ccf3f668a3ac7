"""The quantize, reduce and swizzle families in NumPy, written from their definitions."""

import itertools

import ml_dtypes
import numpy as np


def quantize(x, block, fp8):
    top = np.float32(ml_dtypes.finfo(fp8).max)
    x = x.astype(np.float32)
    starts = range(0, x.shape[-1], block)
    q = np.empty(x.shape, fp8)
    scales = np.empty((*x.shape[:-1], len(starts)), np.float32)
    for index, start in enumerate(starts):
        values = x[..., start : start + block]
        largest = np.abs(values).max(axis=-1, keepdims=True)
        factor = top / np.where(largest > 0, largest, top)
        q[..., start : start + block] = np.clip(values * factor, -top, top)
        scales[..., index] = np.where(largest > 0, largest * (1 / top), 1)[..., 0]
    return q, scales


def fma(a, b, c):
    """a * b + c in float32, rounded once."""
    product, c = a.astype(np.float64) * b, c.astype(np.float64)
    total = product + c
    # Rounding the float64 sum to odd keeps the second rounding from going the wrong way.
    part = total - product
    error = (product - (total - part)) + (c - part)
    inexact_and_even = (error != 0) & (total.view(np.int64) % 2 == 0)
    odd = np.nextafter(total, np.copysign(np.inf, error))
    return np.where(inexact_and_even, odd, total).astype(np.float32)


def reduce_rows(q, rows, scales=None, weights=None, block=128):
    columns = q.shape[1]
    out = np.zeros((len(rows), columns), np.float32)
    for slot in range(rows.shape[1]):
        (tokens,) = np.nonzero((rows[:, slot] >= 0) & (rows[:, slot] < len(q)))
        picked = rows[tokens, slot]
        factor = np.ones((len(tokens), 1), np.float32)
        if weights is not None:
            factor = weights[tokens, slot, None]
        if scales is not None:
            factor = factor * scales[picked].repeat(block, axis=1)[:, :columns]
        out[tokens] = fma(q[picked].astype(np.float32), factor, out[tokens])
    return out.astype(ml_dtypes.bfloat16)


def swizzle(scales, offsets):
    """Each group padded with zeros and cut into tiles, and the groups' first rows."""
    padding = -scales.shape[1] % 4
    columns = scales.shape[1] + padding
    parts, starts = [np.empty((0, columns), scales.dtype)], [0]
    for begin, end in itertools.pairwise(offsets):
        group = np.pad(scales[begin:end], ((0, -(end - begin) % 128), (0, padding)))
        tiles = group.reshape(len(group) // 128, 4, 32, columns // 4, 4).swapaxes(1, 3)
        parts.append(tiles.reshape(group.shape))
        starts.append(starts[-1] + len(group))
    return np.concatenate(parts), np.array(starts, np.int32)
