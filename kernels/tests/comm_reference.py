"""The collectives in NumPy, written from their definitions, and inputs for them."""

import ml_dtypes
import numpy as np

import reference

BF16 = np.dtype(ml_dtypes.bfloat16)


def rounded(values, dtype):
    if np.dtype(dtype).itemsize == 1:
        top = float(ml_dtypes.finfo(dtype).max)
        values = values.clip(-top, top)
    with np.errstate(over="ignore"):
        return values.astype(dtype)


def all_reduce(inputs, accumulate=np.float32):
    total = inputs[0]
    for part in inputs[1:]:
        total = rounded(total.astype(np.float32) + part.astype(np.float32), accumulate)
    return rounded(total.astype(np.float32), inputs[0].dtype)


def route(experts, per_rank):
    """Each rank's places, and each rank's sources, for every rank's experts."""
    places = [np.full((*each.shape, 2), -1, np.int32) for each in experts]
    sources = [[] for _ in experts]
    for source, each in enumerate(experts):
        for (token, slot), expert in np.ndenumerate(each):
            rank = expert // per_rank
            if 0 <= rank < len(experts) and rank not in places[source][token, :, 0]:
                places[source][token, slot] = rank, len(sources[rank])
                sources[rank].append((source, token))
    return places, [np.array(rows, np.int32).reshape(-1, 2) for rows in sources]


def arrivals(arrays, sources):
    """The rows of every rank's array that one rank receives."""
    starts = np.cumsum([0, *map(len, arrays)])
    return np.concatenate(arrays)[starts[sources[:, 0]] + sources[:, 1]]


def _rows(arrays, places):
    starts = np.cumsum([0, *map(len, arrays)])
    return np.where(places[..., 0] < 0, -1, starts[places[..., 0]] + places[..., 1])


def combine(results, places, block=None, fp8=None):
    """The sums of the tokens of `places`, which may be those of several ranks."""
    q, scales = np.concatenate(results), None
    if block:
        q, scales = reference.quantize(q, block, fp8)
    return reference.reduce_rows(q, _rows(results, places), scales, block=block)


def combine_weights(weights, places):
    table = np.concatenate([*weights, np.zeros((1, places.shape[1]), np.float32)])
    return sum(table[slot] for slot in _rows(weights, places).T)


def random(rng, shape, dtype, scale=1):
    return rounded(rng.standard_normal(shape, np.float32) * scale, dtype)


def random_experts(rng, shape, experts):
    """About one slot in eight names no expert: it is -1, or past the last."""
    chosen = rng.integers(0, experts, shape, np.int32)
    return np.where(rng.random(shape) < 0.125, rng.choice([-1, experts], shape), chosen).astype(
        "i4"
    )
