"""For use inside a scenario: reads the stand-ins' record, and does what a framework would do."""

import contextlib
import ctypes
import json
import os
from pathlib import Path
from types import SimpleNamespace

_SONAMES = {"cuda": "libcuda.so.1", "hip": "libamdhip64.so.7"}
_taken = 0


class Calls(list):
    """Each has .function, .kind and .library, and most have .device and .status.

    A "launch" also has .kernel, .code (the target that the device code itself names), .image (its
    first 64 bytes in hex), .grid, .block, .cluster, .shared_bytes, .cooperative, .dependent,
    .stream and .params (in hex, for the sizes that STANDIN_PARAMS lists).
    """

    def of(self, *kinds):
        return Calls(call for call in self if call.kind in kinds)

    def column(self, *fields):
        """One field of each call, or a tuple of several. A field that a call lacks is None."""
        rows = [tuple(getattr(call, field, None) for field in fields) for call in self]
        return [row[0] for row in rows] if len(fields) == 1 else rows


def parse(log):
    return Calls(SimpleNamespace(**json.loads(line)) for line in log.splitlines())


def take():
    """The calls since the last time."""
    global _taken
    calls = parse(Path(os.environ["STANDIN_LOG"]).read_text())[_taken:]
    _taken += len(calls)
    return Calls(calls)


def library(platform):
    loaded = ctypes.CDLL(_SONAMES[platform])
    if platform == "cuda":
        loaded.cuInit(0)
    return loaded


def make_current(platform, index):
    if platform == "hip":
        assert library("hip").hipSetDevice(index) == 0
        return
    context = ctypes.c_void_p()
    assert library("cuda").cuDevicePrimaryCtxRetain(ctypes.byref(context), index) == 0
    assert library("cuda").cuCtxPushCurrent_v2(context) == 0


def current(platform):
    """The index of the thread's device, or None if it has no CUDA context."""
    index = ctypes.c_int()
    ask = getattr(library(platform), "cuCtxGetDevice" if platform == "cuda" else "hipGetDevice")
    return None if ask(ctypes.byref(index)) else index.value


def allocate(function, size):
    """The address that cuMemHostAlloc, cuMemAllocManaged or hipHostMalloc gives."""
    address = ctypes.c_void_p()
    allocator = getattr(library("hip" if function.startswith("hip") else "cuda"), function)
    assert allocator(ctypes.byref(address), ctypes.c_size_t(size), 0) == 0
    return address.value


@contextlib.contextmanager
def capture(platform, stream):
    """Captures a graph, and fails if anything in the block has invalidated it."""
    loaded, handle = library(platform), ctypes.c_void_p(stream)
    begin = "cuStreamBeginCapture_v2" if platform == "cuda" else "hipStreamBeginCapture"
    end = "cuStreamEndCapture" if platform == "cuda" else "hipStreamEndCapture"
    assert getattr(loaded, begin)(handle, 0) == 0
    yield
    assert getattr(loaded, end)(handle, None) == 0, "the capture was invalidated"


@contextlib.contextmanager
def failing(function, status):
    os.environ["STANDIN_FAIL"] = f"{function}={status}"
    yield
    del os.environ["STANDIN_FAIL"]
