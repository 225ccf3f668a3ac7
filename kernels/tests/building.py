"""Builds one family for one target, at most once per session."""

import fcntl
import functools
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import polykern
from polykern.targets import lookup
from polykern.toolchain import find_host

PROJECT = Path(__file__).resolve().parents[1]
GPU_TARGETS = ["gfx942", "gfx950", "sm_90a", "sm_100f"]


def run(*command, **options):
    """The command's output. The environment's scripts come first on its PATH."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    env = {name: value for name, value in os.environ.items() if name != "POLYKERN_TARGETS"}
    done = subprocess.run(
        command, env=env | {"PATH": path}, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@functools.cache
def build(root, family, target):
    """The family's library file. Families share a build folder per target, under `root`."""
    slug = lookup(target).slug
    name = f"lib{family}.{slug}.so"
    if (prebuilt := os.environ.get("POLYKERN_KERNELS_LIB")) and Path(prebuilt, name).exists():
        return Path(prebuilt, name).absolute()
    folder = root / "kernels" / slug
    folder.mkdir(parents=True, exist_ok=True)
    settings = {
        "FAMILIES": family,
        "POLYKERN_TARGETS": target,
        "POLYKERN_PYTHON": sys.executable,
        "polykern_DIR": polykern.cmake_dir(),
        "CMAKE_CXX_COMPILER": find_host([target]).cxx,
        "CMAKE_CXX_FLAGS": "-Wall -Wextra -Werror",
        "CMAKE_HIP_FLAGS": "-Wall -Wextra -Werror",
        "CMAKE_CUDA_FLAGS": "-Werror=all-warnings",
        "CMAKE_LIBRARY_OUTPUT_DIRECTORY": folder / "lib",
    }
    options = [f"-D{name}={value}" for name, value in settings.items()]
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run("cmake", "-GNinja", "-S", PROJECT, "-B", folder, "--no-warn-unused-cli", *options)
        run("cmake", "--build", folder, "-j2", "--target", family)
    return folder / "lib" / name


def target_for(device):
    """The package's target for a GPU, or else the GPU's own."""
    return polykern.select(device.target, GPU_TARGETS) or device.target.split(":")[0]


def gather(folder, libraries):
    """A folder that holds just these libraries, as an installed package's does."""
    for library in libraries:
        shutil.copy(library, folder)
    return folder
