"""Arrays of more than 2^31 elements, where a 32-bit offset would wrap."""

import mmap

import ml_dtypes
import numpy as np
import pytest

import machines
import polykern_kernels as kernels
import reference

FAMILIES = ["quantize", "reduce", "swizzle"]
BF16 = ml_dtypes.bfloat16
on_gpu = pytest.mark.parametrize(
    "machine", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)


def zeros_then(machine, rows, tail):
    """An array of `rows` rows that ends in `tail`. On the host, the zeros take no memory."""
    size = rows * tail[0].nbytes
    if isinstance(machine, machines.Cpu):
        memory = np.frombuffer(mmap.mmap(-1, size), np.uint8)
    else:
        memory = machine.copy_in(np.zeros(1, np.uint8)).new_zeros(size)
    memory[-tail.nbytes :] = machine.copy_in(tail.view(np.uint8).ravel())
    return machine.typed(memory, (rows, tail.shape[1]), tail.dtype)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize(("slots", "columns"), [(8, 7168), (6, 7168), (8, 7169)])
def test_reduce_rows_from_a_large_array(machine, slots, columns):
    count = 2**32 // columns + 100
    q, scales = reference.quantize(normal(slots, columns), 128, machine.fp8)
    rows = np.arange(slots, dtype=np.int32)[None]
    large_q, large_scales = zeros_then(machine, count, q), zeros_then(machine, count, scales)
    out = kernels.reduce_rows(large_q, machine.put(rows + (count - slots)), large_scales)
    machines.assert_same_bits(machine.get(out), reference.reduce_rows(q, rows, scales))


@on_gpu
def test_reduce_rows_into_a_large_array(machine):
    q, rows = normal(4, 7168).astype(BF16), np.array([[1, 2], [3, -1]], np.int32)
    out = kernels.reduce_rows(machine.put(q), zeros_then(machine, 2**32 // 7168 + 100, rows))
    machines.assert_same_bits(machine.get(out[-2:]), reference.reduce_rows(q, rows))


@on_gpu
def test_reduce_rows_with_more_than_2_to_the_32_threads(machine):
    q, rows = normal(4, 3).astype(BF16), np.array([[1, 2], [3, -1]], np.int32)
    out = kernels.reduce_rows(machine.put(q), zeros_then(machine, 2**28 + 100, rows))
    machines.assert_same_bits(machine.get(out[-2:]), reference.reduce_rows(q, rows))


@on_gpu
@pytest.mark.parametrize("columns", [7168, 7169])
def test_quantize(machine, columns):
    x = normal(3, columns).astype(BF16)
    results = kernels.quantize_blockwise(zeros_then(machine, 2**32 // columns + 100, x))
    for actual, expected in zip(results, reference.quantize(x, 128, machine.fp8), strict=True):
        machines.assert_same_bits(machine.get(actual[-3:]), expected)


@on_gpu
@pytest.mark.parametrize("columns", [448, 450])
def test_swizzle(machine, columns):
    rows = 2**32 // columns + 300
    tail = np.random.default_rng(0).integers(1, 256, (200, columns), np.uint8)
    scales = zeros_then(machine, rows, tail)
    offsets = machine.put(np.array([0, rows - 200, rows]))
    tiled, starts = kernels.swizzle_scales(scales, offsets)
    _, first, end = machine.get(starts)
    expected, _ = reference.swizzle(tail, [0, 200])
    np.testing.assert_array_equal(machine.get(tiled[first:end]), expected)
    assert kernels.unswizzle_scales(tiled, offsets, scales.shape).equal(scales)
