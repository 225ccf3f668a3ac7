"""Test the installed polykern-kernels on the CPU and on each GPU. With --gpu there must be one."""

import sys
from pathlib import Path

import numpy as np
import polykern_kernels as kernels

import polykern


def check(device: str) -> None:
    scales = np.random.default_rng(0).integers(256, size=(300, 20), dtype=np.uint8)
    offsets = polykern.Array(np.array([0, 100, 300], np.int32), device)
    tiled, starts = kernels.swizzle_scales(polykern.Array(scales, device), offsets)
    restored = kernels.unswizzle_scales(tiled, offsets, scales.shape)
    np.testing.assert_array_equal(np.from_dlpack(starts.to("cpu")), [0, 128, 384])
    np.testing.assert_array_equal(np.from_dlpack(restored.to("cpu")), scales)


def main() -> None:
    assert Path(kernels.__file__).is_relative_to(sys.prefix), f"{kernels} is not the wheel's"
    gpus = [f"{gpu.platform}:{gpu.index}" for gpu in polykern.devices()]
    assert gpus or "--gpu" not in sys.argv, "there is no GPU"
    # A build for some targets only may have no cpu code.
    has_cpu = polykern.load_package(kernels.__name__).target_for("cpu")
    for device in ["cpu", *gpus] if has_cpu else gpus:
        check(device)
        print(f"polykern-kernels works on {device}, on Python {sys.version.split()[0]}")


if __name__ == "__main__":
    main()
