"""Host time per call, beside the driver's own and that of other ways to bind a kernel."""

import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cupy
import torch
import triton
import triton.language as tl
import tvm_ffi
from harness import Row, host_us
from launchers import built

import polykern

Loop = Callable[[int], object]
N = 1024
GRID, BLOCK = N // 128, 128


@triton.jit
def triton_add(x, y, out, n, block: tl.constexpr):  # type: ignore[no-untyped-def]
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def looping(expected: torch.Tensor, out: Any, function: Callable[..., Any], *args: Any) -> Loop:
    """A loop of calls, once one has given `expected` in `out`, or without `out` as its result."""
    if out is not None:
        torch.from_dlpack(out).zero_()
    result = function(*args)
    torch.testing.assert_close(torch.from_dlpack(result if out is None else out), expected)

    def loop(calls: int) -> None:
        for _ in range(calls):
            function(*args)

    return loop


def measure(case: str, ours: Loop, floor: Loop, peers: dict[str, Loop]) -> Row:
    times = host_us({"ours": ours, "floor": floor, **peers})
    return Row("launch", case, times.pop("ours"), times.pop("floor"), times)


def rows() -> Iterator[Row]:
    files = built()
    sys.path.append(str(Path(files.torch_extension).parent))
    import torch_extension

    ours, tvm = polykern.load(files.ours), tvm_ffi.load_module(files.tvm_ffi)
    bound = {"tvm-ffi": tvm, "PyTorch extension": torch_extension}
    x, y, c, d, e, out = (torch.randn(N, device="cuda") for _ in range(6))
    adding = functools.partial(looping, x + y)
    floor = functools.partial(ours.add_floor, x, out)

    peers = {name: adding(out, peer.add, x, y, out) for name, peer in bound.items()}
    peers["torch.add"] = adding(out, functools.partial(torch.add, out=out), x, y)
    peers["Triton"] = adding(out, triton_add[(GRID,)], x, y, out, N, BLOCK)
    yield measure("three tensors, PyTorch", adding(out, ours.add, x, y, out), floor, peers)

    peers = {name: adding(None, peer.add_new, x, y) for name, peer in bound.items()}
    peers["torch.add"] = adding(None, torch.add, x, y)
    yield measure("new array, PyTorch", adding(None, ours.add_new, x, y), floor, peers)

    mixing = functools.partial(looping, -((x + y + c + d + e) * 1.5 + 1), out)
    ten = (x, y, c, d, e, out, 0.5, 1.0, 3, True)
    peers = {name: mixing(peer.mix, *ten) for name, peer in bound.items()}
    mix_floor = functools.partial(ours.mix_floor, x, out)
    yield measure("ten arguments, PyTorch", mixing(ours.mix, *ten), mix_floor, peers)

    shared = [cupy.from_dlpack(tensor) for tensor in (x, y, out)]
    pooled = [array.copy() for array in shared]
    for case, arrays in {"CuPy": pooled, "CuPy's views of tensors": shared}.items():
        ways = {"tvm-ffi": tvm.add, "cupy.add": cupy.add}
        peers = {name: adding(arrays[2], way, *arrays) for name, way in ways.items()}
        yield measure(f"three arrays, {case}", adding(arrays[2], ours.add, *arrays), floor, peers)
    peers = {"cupy.add": adding(None, cupy.add, *pooled[:2])}
    yield measure("new array, CuPy", adding(None, ours.add_new, *pooled[:2]), floor, peers)

    own = [polykern.Array(tensor) for tensor in (x, y, out)]
    peers = {"tvm-ffi": adding(out, tvm.add, *map(tvm_ffi.from_dlpack, (x, y, out)))}
    yield measure("three arrays, Array", adding(own[2], ours.add, *own), floor, peers)
    yield measure("new array, Array", adding(None, ours.add_new, *own[:2]), floor, {})

    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (x, y, out)]
    from_cpp = ctypes.CDLL(files.caller).add_from_cpp
    loop = functools.partial(from_cpp, files.ours.encode(), *pointers, ctypes.c_int64(N))
    adding(out, loop, 1)
    yield measure("three arrays, C++", loop, floor, {})
