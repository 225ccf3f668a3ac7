"""Rewrite the kit's lock file from the versions below: python ci/lock_toolchain.py"""

import asyncio
import json
from fnmatch import fnmatch

import rattler

from polykern.toolchain._kit import CHANNEL, LOCK_FILE

SPECS = {
    "host": "gxx_impl_linux-64=14.4.0 sysroot_linux-64=2.28",
    "cuda": "cuda-nvcc-impl=12.9.86 cuda-version=12.9 cuda-cudart-static cuda-driver-dev "
    "cuda-cuobjdump cuda-profiler-api libcublas-dev",
    "aarch64": "gxx_impl_linux-aarch64=14.3.0 sysroot_linux-aarch64=2.28",
    "hip": "clangxx=22.1.0 clang-tools=22.1.0 lld=22.1.0 llvm-tools=22.1.0 rocm-device-libs=6.4.3",
}
# Dependencies that compiling kernels never touches. clang takes its C++ headers from the host.
UNUSED = {
    "host": "tzdata",
    "aarch64": "tzdata",
    "cuda": "libnvptxcompiler* libcublas cuda-nvrtc",
    "hip": "libllvm19 libllvm23 libclang13 libclang-cpp23* *compiler-rt* llvm-openmp clang-format* "
    "libsanitizer binutils* ld_impl* gcc_impl* gxx_impl* *-devel_* sysroot* kernel-headers* tzdata",
}


async def lock(component: str) -> dict[str, object]:
    records = await rattler.solve(
        [CHANNEL], SPECS[component].split(), virtual_packages=rattler.VirtualPackage.detect()
    )
    return {
        f"{record.subdir}/{record.file_name}": {
            "size": record.size,
            "sha256": (record.sha256 or b"").hex(),
        }
        for record in sorted(records, key=lambda record: record.file_name)
        if not any(fnmatch(record.name.normalized, glob) for glob in UNUSED[component].split())
    }


if __name__ == "__main__":
    locked = {component: asyncio.run(lock(component)) for component in SPECS}
    LOCK_FILE.write_text(json.dumps(locked, indent=2) + "\n")
