"""Host time per call of an op under PyTorch and JAX. Run by itself, it needs no GPU.

The peers wrap the same op in the frameworks' own ways, and the floor is the bare op or XLA's own.
"""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from harness import BUILD, Row, host_us

import polykern
import polykern.torch
from polykern.build.project import build
from polykern.functions import function

Op = Callable[..., Any]
SIZE = 32
CHAIN = 20  # Calls in a compiled program, so that they outweigh the cost of entering it.


def load() -> polykern.Library:
    folder = BUILD / "frameworks"
    source = Path(__file__).parent / "frameworks" / "add.cu"
    targets = ["cpu", *{device.target for device in polykern.devices()}]
    build([source], targets, folder / "libadd.so", build_dir=folder / "build")
    return polykern.load(folder / "libadd.so")


def custom_ops(library: polykern.Library) -> tuple[Op, Op]:
    @torch.library.custom_op("peer::add", mutates_args=())
    def add(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = library.add(x, y)
        return result

    @torch.library.custom_op("peer::add_into", mutates_args=["out"])
    def add_into(x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> None:
        library.add_into(x, y, out)

    add.register_fake(lambda x, y: torch.empty_like(x))
    add.register_autograd(lambda context, grad: (grad, grad))
    return add, add_into


def chain(add: Op) -> Op:
    def model(x: Any, y: Any) -> Any:
        for _ in range(CHAIN):
            x = add(x, y)
        return x

    return model


def measure(
    case: str, ways: dict[str, Callable[[], Any]], expected: Any, ops: int = 1, calls: int = 20
) -> Row:
    """`ways` has "ours", perhaps "floor", and peers. Each call of one runs that many `ops`."""

    def loop(way: Callable[[], Any], calls: int) -> None:
        for _ in range(calls):
            result = way()
        if isinstance(result, jax.Array):
            result.block_until_ready()

    for way in ways.values():
        np.testing.assert_array_equal(way().tolist(), expected)
    loops = {name: functools.partial(loop, way) for name, way in ways.items()}
    times = {name: us / ops for name, us in host_us(loops, calls, 400).items()}
    return Row("frameworks", case, times.pop("ours"), times.pop("floor", None), times)


def calling(ways: dict[str, Op], *args: Any) -> dict[str, Callable[[], Any]]:
    return {name: functools.partial(way, *args) for name, way in ways.items()}


def torch_rows(library: polykern.Library, add: Op) -> Iterator[Row]:
    peer, peer_into = custom_ops(library)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, y = torch.arange(SIZE, device=device).float(), torch.ones(SIZE, device=device)
    total = np.arange(SIZE) + 1

    ways = {"ours": add, "floor": library.add, "custom_op": peer}
    yield measure("eager, new array", calling(ways, x, y), total)

    def writing(add_into: Op) -> Callable[[], Any]:
        out = torch.empty_like(x)
        return lambda: (add_into(x, y, out), out)[1]

    writers = {"ours": function(library.add_into), "floor": library.add_into}
    writers["custom_op"] = peer_into
    yield measure("eager, written array", {n: writing(way) for n, way in writers.items()}, total)

    ways = {"ours": polykern.torch.op(add), "floor": library.add, "custom_op": peer}
    yield measure("torch.ops", calling(ways, x, y), total)

    ways = {"ours": add, "custom_op": peer}
    leaf = x.clone().requires_grad_()
    yield measure("eager, recording a gradient", calling(ways, leaf, y), total)

    ways = {name: torch.compile(chain(way), fullgraph=True) for name, way in ways.items()}
    ways["floor"] = chain(library.add)
    yield measure("torch.compile", calling(ways, x, y), total + CHAIN - 1, CHAIN, calls=1)


def jax_rows(library: polykern.Library, add: Op) -> Iterator[Row]:
    x, y = jax.numpy.arange(SIZE, dtype="float32"), jax.numpy.ones(SIZE, "float32")

    def callback(x: Any, y: Any) -> Any:
        return jax.pure_callback(library.add, jax.ShapeDtypeStruct(x.shape, x.dtype), x, y)

    ways: dict[str, Op] = {"ours": add, "floor": jax.numpy.add, "pure_callback": callback}
    ways = {name: jax.jit(way) for name, way in ways.items()}
    yield measure("jax.jit, a program of one op", calling(ways, x, y), np.arange(SIZE) + 1)

    ways = {"ours": jax.jit(chain(add))}
    yield measure("jax.jit", calling(ways, x, y), np.arange(SIZE) + CHAIN, CHAIN)


def rows() -> Iterator[Row]:
    library = load()
    add = function(library.add, shape=lambda x: x, backward=lambda grad: {"x": grad, "y": grad})
    yield from torch_rows(library, add)
    yield from jax_rows(library, add)


if __name__ == "__main__":
    from run import show

    for row in rows():
        show(row)
