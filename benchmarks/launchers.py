"""Builds the ops of launch/ for polykern and for its peers. Run it to build them ahead of time."""

import functools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from harness import BUILD

import polykern

SOURCES = Path(__file__).parent / "launch"


@dataclass(frozen=True)
class Built:
    ours: str
    caller: str
    tvm_ffi: str
    torch_extension: str


@functools.cache
def built() -> Built:
    major, minor = torch.cuda.get_device_capability()
    os.environ["TORCH_CUDA_ARCH_LIST"] = os.environ["TVM_FFI_CUDA_ARCH_LIST"] = f"{major}.{minor}"
    with ThreadPoolExecutor() as pool:
        ours, tvm_ffi, extension = pool.map(lambda build: build(), (_ours, _tvm_ffi, _extension))
    return Built(f"{ours}/libours.so", f"{ours}/libcaller.so", tvm_ffi, extension)


def _ours() -> str:
    folder = str(BUILD / "launch")
    settings = [f"-Dpolykern_DIR={polykern.cmake_dir()}", "-DCMAKE_BUILD_TYPE=Release"]
    settings += [f"-DPOLYKERN_TARGETS={polykern.devices()[0].target}"]
    for arguments in (
        ["-S", str(SOURCES), "-B", folder, "-GNinja", *settings],
        ["--build", folder],
    ):
        subprocess.run(["cmake", *arguments], check=True, stdout=sys.stderr)
    return folder


def _tvm_ffi() -> str:
    import tvm_ffi.cpp

    return str(
        tvm_ffi.cpp.build(
            "peer",
            sources=str(SOURCES / "tvm_ffi.cu"),
            extra_cuda_cflags=["-O3"],
            build_directory=str(BUILD / "tvm_ffi"),
        )
    )


def _extension() -> str:
    from torch.utils import cpp_extension

    folder = BUILD / "torch_extension"
    folder.mkdir(parents=True, exist_ok=True)
    sources = [str(SOURCES / "torch_extension.cu")]
    module = cpp_extension.load(
        "torch_extension", sources, extra_cuda_cflags=["-O3"], build_directory=str(folder)
    )
    return str(module.__file__)


if __name__ == "__main__":
    print(built())
