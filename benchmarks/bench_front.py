"""Host time per call of polykern-kernels' functions, through each framework, on tiny arrays."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import cupy
import jax
import torch
from harness import Row, host_us
from kernel_package import family

import polykern

CONVERTERS: dict[str, Callable[[torch.Tensor], Any]] = {
    "PyTorch": lambda tensor: tensor,
    "CuPy": lambda tensor: cupy.from_dlpack(tensor).copy(),
    "Array": polykern.Array,
    "jax.jit": jax.dlpack.from_dlpack,
}


def loop(function: Callable[..., Any], arguments: list[Any], calls: int) -> None:
    for _ in range(calls):
        function(*arguments)


def measure(function: Callable[..., Any], *tensors: torch.Tensor) -> Iterator[Row]:
    def last_result(way: Callable[..., Any], arguments: Any) -> torch.Tensor:
        result = way(*arguments)
        return torch.from_dlpack(result[-1] if isinstance(result, tuple) else result)

    loops = {}
    for name, convert in CONVERTERS.items():
        way = jax.jit(function) if name == "jax.jit" else function
        arguments = [convert(tensor) for tensor in tensors]
        assert last_result(way, arguments).equal(last_result(function, tensors))
        loops[name] = functools.partial(loop, way, arguments)
    for name, us in host_us(loops, calls=100, rounds=30).items():
        yield Row("front", f"{function.__name__}, {name}", us, None)


def rows() -> Iterator[Row]:
    offsets = torch.tensor([0, 3, 8], dtype=torch.int32, device="cuda")
    x = torch.randn(8, 128, dtype=torch.float16, device="cuda")
    weights = torch.randn(2, 64, 128, dtype=torch.float16, device="cuda")
    scales = torch.ones(8, 16, dtype=torch.uint8, device="cuda")
    yield from measure(family("gemm").grouped_gemm, x, weights, offsets)
    yield from measure(family("swizzle").swizzle_scales, scales, offsets)
    yield from measure(family("quantize").quantize_blockwise, x.float())
