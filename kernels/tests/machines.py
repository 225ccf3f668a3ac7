"""Places NumPy test data where a target's kernels reach it, between guards."""

import ctypes
import math
import mmap

import ml_dtypes
import numpy as np
import pytest

import polykern
from polykern.targets import lookup

GUARD = 256
POISON = 0xA5


class Machine:
    """One target on this machine, and the library that was built for it."""

    def __init__(self, target, library):
        self.target = target
        self.library = library
        self.warp_size = lookup(target).warp_size
        fnuz = lookup(target).fp8 == "fnuz"
        self.fp8 = np.dtype(ml_dtypes.float8_e4m3fnuz if fnuz else ml_dtypes.float8_e4m3fn)
        self._guards = []

    def put(self, array, shift=0):
        """A copy for kernels to read, `shift` elements past an aligned address."""
        if array is None:
            return None
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        start = GUARD + shift * array.itemsize
        memory = self.copy_in(np.concatenate([np.full(start, POISON, np.uint8), data]))
        return self.typed(memory[start:], array.shape, array.dtype)

    def output(self, shape, dtype, shift=0):
        """A poisoned array whose surroundings must be untouched when the test ends."""
        dtype = np.dtype(dtype)
        start = GUARD + shift * dtype.itemsize
        end = start + math.prod(shape) * dtype.itemsize
        memory = self.copy_in(np.full(end + GUARD, POISON, np.uint8))
        self._guards += [memory[:start], memory[end:]]
        return self.typed(memory[start:end], shape, dtype)

    def check_guards(self):
        for guard in self._guards:
            assert (self.get(guard) == POISON).all(), "a kernel wrote outside its output"


class Cpu(Machine):
    def copy_in(self, data):
        """The copy ends within 16 bytes of a page that faults when it is read."""
        size = -(-len(data) // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
        fence = ctypes.c_void_p(pages[size:].ctypes.data)
        assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
        memory = pages[(size - len(data)) & -16 :][: len(data)]
        memory[:] = data
        return memory

    def typed(self, memory, shape, dtype):
        return memory.view(dtype).reshape(shape)

    def get(self, array):
        assert isinstance(array, np.ndarray)
        return array


class Gpu(Machine):
    """Its arrays are PyTorch's."""

    def copy_in(self, data):
        import torch

        return torch.from_numpy(data).cuda()

    def typed(self, memory, shape, dtype):
        import torch

        return memory.view(getattr(torch, dtype.name)).reshape(shape)

    def get(self, array):
        import torch

        dtype = np.dtype(str(array.dtype).removeprefix("torch."))
        data = array.flatten().view(torch.uint8).cpu().numpy()
        return data.view(dtype).reshape(array.shape)


def assert_same_bits(actual, expected):
    """NaNs match each other; all else must be equal bit for bit."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    bits = np.dtype(f"u{actual.itemsize}")
    same = actual.view(bits) == expected.view(bits)
    same |= np.isnan(actual.astype(np.float32)) & np.isnan(expected.astype(np.float32))
    assert same.all(), f"{actual[~same]} != {expected[~same]} at {np.argwhere(~same)[:5].tolist()}"


def assert_refused(cases):
    """Each call raises an error that matches its key, and launches nothing."""
    for message, call in cases.items():
        with polykern.trace() as launches, pytest.raises(polykern.ArgumentError, match=message):
            call()
        assert not launches
