"""Builds polykern-kernels from this checkout for the benchmarks, and times PyTorch beside it."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch
from harness import BUILD, ROOT, device_us

import polykern

sys.path += [str(ROOT / "kernels" / folder) for folder in ("python", "tests")]


@functools.cache
def family(name: str) -> Any:
    """A family's Python module, on a build for this GPU. POLYKERN_KERNELS_LIB may hold one."""
    building = importlib.import_module("building")
    file = building.build(BUILD, name, building.target_for(polykern.devices()[0]))
    library = polykern.load(file)
    vars(importlib.import_module("polykern_kernels._library")).update(load=lambda: library)
    return importlib.import_module(f"polykern_kernels.{name}")


def torch_peers(function: Callable[..., Any], *arguments: Any) -> dict[str, float]:
    """The times of a plain PyTorch function, as it is and compiled for these very shapes."""
    compiled = torch.compile(function, dynamic=False, fullgraph=True)
    with torch._dynamo.config.patch(recompile_limit=64):
        return {
            "torch": device_us(lambda: function(*arguments)),
            "torch.compile": device_us(lambda: compiled(*arguments)),
        }
