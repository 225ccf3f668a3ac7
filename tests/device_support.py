"""Runs the kernels of tests/kernels/device on each target that this machine has."""

import numpy as np
import pytest

import polykern
from polykern.targets import lookup
from support import build_library, gpus

SOURCES = ["device/portable.cu"]
CPU_TARGETS = ["cpu", "cpu:wave64"]
TARGETS = [*CPU_TARGETS, pytest.param("gpu", marks=pytest.mark.gpu)]
STRICT = [("cpu", "SHELL:-Wall -Wextra -Werror"), ("hip", "SHELL:-Wall -Wextra -Werror")]


def cpu_library():
    sources = [*SOURCES, "device/faults.cu"]
    return build_library("device_cpu", sources, CPU_TARGETS, options=STRICT)


class Runner:
    """Calls ops with NumPy arrays, which it copies to the GPU and back if the target is one."""

    def __init__(self, target):
        self.device = gpus()[0] if target == "gpu" else None
        if self.device:
            target = self.device.target.split(":")[0]
            self.library = polykern.load(build_library("device_gpu", SOURCES, [target]))
        else:
            self.library = polykern.load(cpu_library(), target=target)
        self.warp_size = lookup(target).warp_size
        self.fp8 = lookup(target).fp8

    def __call__(self, op, *arguments):
        if not self.device:
            return self.library[op](*arguments)
        copies = [
            polykern.Array(value, self.device) if isinstance(value, np.ndarray) else value
            for value in arguments
        ]
        result = self.library[op](*copies)
        for value, copy in zip(arguments, copies, strict=True):
            if isinstance(value, np.ndarray):
                bits = f"uint{8 * value.itemsize}"
                value.view(bits)[...] = np.from_dlpack(copy.to("cpu").view(bits))
        return result
