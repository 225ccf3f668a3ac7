"""Finds the fields of CuPy's objects, for bindings/cupy.cpp."""

import ctypes
from typing import Any

WORD = ctypes.sizeof(ctypes.c_ssize_t)


def layout(cupy: Any) -> tuple[int, int, int, int, type] | None:
    """The offsets of an array's axes, dtype and data, and of the data's address; the pool's type.

    None unless a sample array shows that this release lays them out as expected.
    """
    address, device, shape = 0x7654_3210_0000, 77, (1009, 1013)
    try:
        memory = cupy.cuda.UnownedMemory(address, 1 << 30, None, device)
        sample = cupy.ndarray(shape, "float32", cupy.cuda.MemoryPointer(memory, 0))
        array, data = _words(sample), _words(sample.data)
        axes, pointer = array.index(sample.size) + 1, data.index(address)
        offsets = axes, array.index(id(sample.dtype)), array.index(id(sample.data)), pointer
        pooled = cupy.cuda.memory.PooledMemory
        is_expected = (
            _vector(*array[axes : axes + 2]) == shape
            and _vector(*array[axes + 3 : axes + 5]) == sample.strides
            and (data[pointer + 1] & 0xFFFF_FFFF, data[pointer + 2]) == (device, id(memory))
            and hasattr(pooled, "identity")
        )
    except (AttributeError, IndexError, TypeError, ValueError):
        return None
    axes, dtype, held, pointer = (WORD * offset for offset in offsets)
    return (axes, dtype, held, pointer, pooled) if is_expected else None


def _words(value: object) -> list[int]:
    return list((ctypes.c_ssize_t * (type(value).__basicsize__ // WORD)).from_address(id(value)))


def _vector(begin: int, end: int) -> tuple[int, ...]:
    return tuple((ctypes.c_ssize_t * 2).from_address(begin)) if end - begin == 2 * WORD else ()
