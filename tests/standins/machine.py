"""Runs a scenario in a fresh process, on a machine with the GPUs and drivers that a test names."""

import contextlib
import fcntl
import functools
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import cloudpickle
import pytest

import polykern
import support
from polykern import toolchain
from polykern.build.project import find_program
from standins import driver

HERE = Path(__file__).parent
PROBE_TARGETS = "sm_80 sm_90a sm_100a sm_100f compute_90 gfx942 gfx942:xnack- gfx950 gfx1100 cpu"
_FILES = {
    "cuda": "libcuda.so.1",
    "hip": "libamdhip64.so.7",
    "vendor": "vendor.so",
    "hide": "hide.so",
}
_CALL = "import pickle, sys; pickle.load(sys.stdin.buffer)()"


def _home():
    return Path(os.environ[support.BUILD_DIR], "standins")


@contextlib.contextmanager
def turn(folder):
    """Keeps other test processes from building in a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@functools.cache
def standin(name):
    """The library that NAME.cpp builds, in a folder of its own."""
    source, output = HERE / f"{name}.cpp", _home() / name / _FILES[name]
    options = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-Wl,--as-needed"]
    if name in ("cuda", "hip"):
        compiler = toolchain.find_cuda() if name == "cuda" else toolchain.find_hip()
        options += ["-idirafter", compiler.include_dir, "-D__HIP_PLATFORM_AMD__"]
        options += [f"-Wl,-soname,{output.name},-Bsymbolic"]
    with turn(output.parent):
        newest = max(path.stat().st_mtime for path in (source, *HERE.glob("*.h")))
        if not output.exists() or output.stat().st_mtime < newest:
            support.run(
                toolchain.find_host().cxx, *options, source, "-ldl", "-pthread", "-o", output
            )
    return output


def copy_of(name, *paths):
    """Copies of a stand-in, each with its file's name as its soname."""
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(standin(name), path)
        support.run(find_program("patchelf"), "--set-soname", path.name, path)
    return paths


def build_library(name, sources, targets, **options):
    """As support.build_library, with CUDA slices that can start on the stand-in."""
    return support.build_library(name, [*sources, HERE / "cudart.cpp"], targets, **options)


@functools.cache
def probe():
    """The library of probe.cu, with every one of PROBE_TARGETS."""
    quick = [(platform, "-O0") for platform in ("cuda", "hip", "cpu")]
    return build_library(
        "probe", [HERE / "probe.cu"], PROBE_TARGETS, options=quick, vendor_libraries=["cublas"]
    )


def load_probe():
    """A library pickles as its path, so a scenario gets one that has not been used."""
    return polykern.load(probe())


def probe_for(targets, folder, name="libprobe.so"):
    """A copy in which only these targets' slices have a note, which is far quicker than a build."""
    data = bytearray(probe().read_bytes())
    slice_note = struct.pack("<I", 1) + rb"polykern\0+abi=.*?\ntarget=(\S+)"
    for note in re.finditer(slice_note, bytes(data), re.S):
        if note[1].decode() not in targets.split():
            data[note.start()] = 0
    path = Path(folder, name)
    path.write_bytes(data)
    return path


def environment(cuda=None, hip=None, *, cuda_version="", hip_version="", visible=(), env=None):
    """What to add to a process's environment.

    `cuda` and `hip` list each device's target. "" is a driver without devices, and None no driver.
    Versions are like "12.4"; they default to those of the headers. The machine's own GPU libraries
    are hidden, and only those in the build folder and the `visible` folders can be loaded.
    """
    drivers = {name: gpus for name, gpus in {"cuda": cuda, "hip": hip}.items() if gpus is not None}
    folders = [str(standin(name).parent) for name in drivers]
    settings = {f"STANDIN_{name.upper()}": gpus for name, gpus in drivers.items()}
    if cuda_version:
        major, minor = map(int, cuda_version.split("."))
        settings["STANDIN_CUDA_VERSION"] = str(1000 * major + 10 * minor)
    if hip_version:
        major, minor = map(int, hip_version.split("."))
        settings["STANDIN_HIP_VERSION"] = str(10_000_000 * major + 100_000 * minor)
    settings |= {
        "LD_LIBRARY_PATH": os.pathsep.join([*folders, os.environ.get("LD_LIBRARY_PATH", "/")]),
        "LD_AUDIT": str(standin("hide")),
        "STANDIN_VISIBLE": "".join(f"{root}/\n" for root in (_home(), *visible)),
        # Compiling pytest's modules afresh would take most of each scenario's time.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(_home() / "bytecode"),
        "PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path)),
    }
    return settings | {name: str(value) for name, value in (env or {}).items()}


def run(scenario, *arguments, **machine):
    """Calls a function in a fresh process, and returns the driver's calls. See `environment`.

    The function may be nested, and may assert. The test fails unless the process exits cleanly.
    """
    cloudpickle.register_pickle_by_value(sys.modules[scenario.__module__])
    with tempfile.NamedTemporaryFile("r") as log:
        done = subprocess.run(
            [sys.executable, "-X", "faulthandler", "-c", _CALL],
            input=cloudpickle.dumps(functools.partial(scenario, *arguments)),
            env=os.environ | {"STANDIN_LOG": log.name} | environment(**machine),
            stderr=subprocess.PIPE,
            timeout=300,
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace")
            raise support.Failed(f"the scenario ended with {done.returncode}:\n{said}")
        return driver.parse(log.read())


def on(**machine):
    """Runs a whole test as a scenario. Its fixtures are made outside, and must pickle."""

    def decorate(test):
        @functools.wraps(test)
        def outside(**fixtures):
            run(functools.wraps(test)(functools.partial(test, **fixtures)), **machine)

        return outside

    return decorate


each_platform = pytest.mark.parametrize("platform", ["cuda", "hip"])
twins = on(cuda="sm_90 sm_90", hip="gfx942:sramecc+:xnack+ gfx942:sramecc+:xnack+")
