"""Builds a library without a CMakeLists.txt, by writing one that calls polykern_add_library."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from polykern._paths import CMAKE_DIR
from polykern.build._util import cmake_quote, update
from polykern.errors import BuildError
from polykern.targets import lookup, parse_targets
from polykern.toolchain import cache_dir, find_host

StrPath = str | os.PathLike[str]


def build(
    sources: Iterable[StrPath],
    targets: str | Iterable[str],
    output: StrPath,
    *,
    include_dirs: Iterable[StrPath] = (),
    defines: Iterable[str] = (),
    options: Iterable[tuple[str, str]] = (),
    vendor_libraries: Sequence[str] = (),
    per_target: bool = False,
    relocatable: bool = False,
    hipify: bool = False,
    debug: bool = False,
    line_info: bool = False,
    build_dir: StrPath | None = None,
    jobs: int | None = None,
    verbose: bool = False,
) -> list[Path]:
    """Build `output`, or with `per_target` one file per target beside it, and return the files.

    Each of `options` is a selector, such as "cuda", and a compiler option for its targets.
    """
    names = parse_targets(targets)
    files = [_source(source) for source in sources]
    output = Path(output).absolute()
    if output.is_dir() or output.resolve() in (file.resolve() for file in files):
        raise BuildError(f"the output must be a library's file name, such as libNAME.so: {output}")
    name = re.sub(r"[^\w-]", "_", output.stem.removeprefix("lib"), flags=re.A).lstrip("-") or "lib"
    switches = {
        "PER_TARGET": per_target,
        "RELOCATABLE": relocatable,
        "HIPIFY": hipify,
        "DEVICE_DEBUG": debug,
        "LINE_INFO": line_info,
    }
    arguments: list[object] = [switch for switch, is_on in switches.items() if is_on]
    arguments += ["TARGETS", *names, "SOURCES", *files, "VENDOR_LIBRARIES", *vendor_libraries]
    for selector, option in options:
        arguments += ["FOR", selector, "OPTIONS", option]
    folders = " ".join(cmake_quote(Path(folder).absolute()) for folder in include_dirs)
    script = f"""cmake_minimum_required(VERSION 3.25...4.1)
project(kernels LANGUAGES CXX)
include({cmake_quote(CMAKE_DIR / "add-library.cmake")})
polykern_add_library({name} {" ".join(map(cmake_quote, arguments))})
target_include_directories({name} PRIVATE {folders})
target_compile_definitions({name} PRIVATE {" ".join(map(cmake_quote, defines))})
"""
    cxx = find_host(names).cxx
    key = hashlib.sha256(os.fsencode(f"{output}\n{cxx}\n{CMAKE_DIR}")).hexdigest()[:12]
    folder = Path(build_dir).absolute() if build_dir else cache_dir() / "builds" / f"{name}-{key}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        update(folder / "project/CMakeLists.txt", script)
        configure = ["-S", folder / "project", "-B", folder, f"-DCMAKE_CXX_COMPILER={cxx}"]
        configure += [f"-DPOLYKERN_PYTHON={sys.executable}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
        configure += [f"-DCMAKE_BUILD_TYPE={'Debug' if debug else ''}"]
        if ninja := _program("ninja"):
            configure += ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}"]
        _cmake(configure, verbose)
        parallel = f"-j{jobs or len(os.sched_getaffinity(0))}"
        _cmake(["--build", folder, parallel, *(["-v"] if verbose else [])], verbose)
        parts = [f".{lookup(target).slug}" for target in names] if per_target else [""]
        return [
            _publish(folder / f"lib{name}{part}.so", output.with_stem(output.stem + part))
            for part in parts
        ]


def _source(source: StrPath) -> Path:
    if not (path := Path(source).absolute()).is_file():
        raise BuildError(f"no such source file: {source}")
    return path


def _program(name: str) -> str | None:
    """The `build` extra's copy is beside this Python, which need not be on PATH."""
    return shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)


def _cmake(arguments: Sequence[object], verbose: bool) -> None:
    if not (cmake := _program("cmake")):
        raise BuildError("building needs CMake; install polykern with its `build` extra")
    env = {name: value for name, value in os.environ.items() if name != "POLYKERN_TARGETS"}
    done = subprocess.run(
        [cmake, *map(str, arguments)],
        env=env,
        stdout=None if verbose else subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise BuildError(f"the build failed\n{done.stdout or ''}".rstrip())


def _publish(built: Path, output: Path) -> Path:
    """Replace the file in one step: a running program may have the old one mapped."""
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        Path(shutil.copy(built, folder)).replace(output)
    return output
