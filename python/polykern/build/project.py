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
from typing import Literal

from polykern._paths import CMAKE_DIR
from polykern.build._util import checked_path, cmake_quote, update
from polykern.build.request import parse_request
from polykern.build.vendor import find_library
from polykern.errors import BuildError
from polykern.targets import lookup, parse_targets
from polykern.toolchain import cache_dir, find_host

StrPath = str | os.PathLike[str]
Show = Literal["nothing", "progress", "commands"]

_LANGUAGES = ("CXX", "CUDA", "HIP")
# They would replace the arguments that were given here.
_OVERRIDES = ("POLYKERN_TARGETS", "POLYKERN_PER_TARGET", "POLYKERN_DEVICE_JOBS")


def build(
    sources: Iterable[StrPath],
    targets: str | Iterable[str],
    output: StrPath,
    *,
    cxx17_sources: Iterable[StrPath] = (),
    include_dirs: Iterable[StrPath] = (),
    defines: Iterable[str] = (),
    options: Sequence[tuple[str, str]] = (),
    vendor_libraries: Sequence[str] = (),
    per_target: bool = False,
    relocatable: bool = False,
    hipify: bool = False,
    torch_names: bool = False,
    debug: bool = False,
    line_info: bool = False,
    build_dir: StrPath | None = None,
    jobs: int | None = None,
    device_jobs: int | None = None,
    show: Show = "nothing",
) -> list[Path]:
    """Build `output`, or with `per_target` one file per target beside it, and return the files.

    Each of `options` is a selector, such as "cuda", and a compiler option for its targets.
    """
    names = parse_targets(targets)
    files, older = list(map(_source, sources)), list(map(_source, cxx17_sources))
    output = Path(output).absolute()
    if output.is_dir() or output.resolve() in (file.resolve() for file in files + older):
        raise BuildError(f"the output must be a library's file name, such as libNAME.so: {output}")
    name = re.sub(r"[^\w-]", "_", output.stem.removeprefix("lib"), flags=re.A).lstrip("-") or "lib"
    switches = {
        "PER_TARGET": per_target,
        "RELOCATABLE": relocatable,
        "HIPIFY": hipify,
        "TORCH_NAMES": torch_names,
        "DEVICE_DEBUG": debug,
        "LINE_INFO": line_info,
    }
    arguments = [switch for switch, is_on in switches.items() if is_on]
    arguments += ["TARGETS", *names, "SOURCES", *map(str, files)]
    arguments += ["CXX17_SOURCES", *map(str, older)]
    arguments += ["VENDOR_LIBRARIES", *(find_library(item).name for item in vendor_libraries)]
    for selector, option in options:
        arguments += ["FOR", selector, "OPTIONS", _option(option)]
    parse_request(name, *arguments)  # Its errors read better without CMake's words around them.

    cxx = find_host(names).cxx
    key = hashlib.sha256(os.fsencode(f"{output}\n{cxx}\n{CMAKE_DIR}")).hexdigest()[:12]
    folder = Path(build_dir).absolute() if build_dir else cache_dir() / "builds" / f"{name}-{key}"
    checked_path(folder).mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        script = [
            "cmake_minimum_required(VERSION 3.25...4.1)",
            "project(kernels LANGUAGES CXX)",
            *(_call("set", *item) for item in _variables(debug, device_jobs).items()),
            _call("include", CMAKE_DIR / "add-library.cmake"),
            _call("polykern_add_library", name, *arguments),
            _call("target_include_directories", name, "PRIVATE", *map(_folder, include_dirs)),
            *_define(name, defines, folder / "project/defines.h"),
        ]
        if not (debug or line_info or _asks_for_debug_info(options)):
            # All that there would be is that of the C++ library, which can take megabytes.
            script.append(_call("target_link_options", name, "PRIVATE", "-Wl,--strip-debug"))
        update(folder / "project/CMakeLists.txt", "\n".join(script) + "\n")
        _run(folder, cxx, jobs or len(os.sched_getaffinity(0)), show)
        parts = [f".{lookup(target).slug}" for target in names] if per_target else [""]
        return [
            _publish(folder / f"lib{name}{part}.so", output.with_stem(output.stem + part))
            for part in parts
        ]


def _call(command: str, *arguments: object) -> str:
    return f"{command}({' '.join(map(cmake_quote, arguments))})"


def _variables(debug: bool, device_jobs: int | None) -> dict[str, object]:
    """CMake would read the environment only the first time, and keep it in its cache."""
    variables: dict[str, object] = {
        "CMAKE_BUILD_TYPE": "Debug" if debug else "",
        "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
        "CMAKE_SHARED_LINKER_FLAGS": os.environ.get("LDFLAGS", ""),
        "POLYKERN_PYTHON": sys.executable,
        "POLYKERN_DEVICE_JOBS": device_jobs or os.environ.get("POLYKERN_DEVICE_JOBS", ""),
    }
    for language in _LANGUAGES:
        launcher = f"CMAKE_{language}_COMPILER_LAUNCHER"
        variables[launcher] = os.environ.get(launcher, "")
        variables[f"CMAKE_{language}_FLAGS"] = os.environ.get(f"{language}FLAGS", "")
    return variables


def _asks_for_debug_info(options: Sequence[tuple[str, str]]) -> bool:
    texts = [option for _, option in options]
    texts += [os.environ.get(f"{language}FLAGS", "") for language in _LANGUAGES]
    return any(re.search(r"(^|[\s=,])(-g|-G|--debug|--device-debug)", text) for text in texts)


def _define(name: str, defines: Iterable[str], header: Path) -> list[str]:
    """CMake and nvcc drop or split all but plain definitions, so the others go in a header."""
    plain, lines = [], []
    for define in defines:
        if not (parts := re.fullmatch(r"([A-Za-z_]\w*(?:\([^)]*\))?)(?:=(.*))?", define, re.A)):
            raise BuildError(f"expected a definition such as NAME or NAME=VALUE, not {define!r}")
        if re.fullmatch(r"[\w.+=-]+", define, re.A):
            plain.append(define)
        else:
            lines.append(f"#define {parts[1]} {1 if parts[2] is None else parts[2]}\n\n")
    calls = [_call("target_compile_definitions", name, "PRIVATE", *plain)]
    if lines:
        option = f'SHELL:-include "{update(header, "".join(lines))}"'
        calls.append(_call("target_compile_options", name, "PRIVATE", option))
    return calls


def _option(option: str) -> str:
    if ";" in option or "$<" in option:
        raise BuildError(f"CMake cannot pass on an option that holds ; or $<: {option!r}")
    return option.replace(">", "$<ANGLE-R>")


def _folder(folder: StrPath) -> Path:
    if not (path := Path(folder).absolute()).is_dir():
        raise BuildError(f"no such include folder: {folder}")
    return checked_path(Path(os.path.normpath(path)))


def _source(source: StrPath) -> Path:
    if not (path := Path(source).absolute()).is_file():
        raise BuildError(f"no such source file: {source}")
    return checked_path(path)


def find_program(name: str) -> str | None:
    """The `build` extra's copy is beside this Python, which need not be on PATH."""
    return shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)


def _run(folder: Path, cxx: Path, jobs: int, show: Show) -> None:
    configure = ["-S", folder / "project", "-B", folder, f"-DCMAKE_CXX_COMPILER={cxx}"]
    if ninja := find_program("ninja"):
        configure += ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}"]
    was_configured = (folder / "CMakeCache.txt").exists()
    try:
        _cmake(folder, configure, is_shown=show == "commands")
    except BuildError:
        if not was_configured:
            raise
        # On a full disk CMake cuts its own files short, and then fails on them for good.
        _cmake(folder, [*configure, "--fresh"], is_shown=show == "commands")
    verbose = ["-v"] if show == "commands" else []
    _cmake(folder, ["--build", folder, f"-j{jobs}", *verbose], is_shown=show != "nothing")


def _cmake(folder: Path, arguments: Sequence[object], is_shown: bool) -> None:
    if not (cmake := find_program("cmake")):
        raise BuildError("building needs CMake; install polykern with its `build` extra")
    done = subprocess.run(
        [cmake, *map(str, arguments)],
        env={name: value for name, value in os.environ.items() if name not in _OVERRIDES},
        stdout=None if is_shown else subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        # CMake would blame the compiler, and the folder may be one that the user never chose.
        is_full = shutil.disk_usage(folder).free < 1 << 20
        cause = f", and the disk that holds {folder} is full" if is_full else ""
        raise BuildError(f"the build failed{cause}\n{done.stdout or ''}".rstrip())


def _publish(built: Path, output: Path) -> Path:
    """Replace the file in one step: a running program may have the old one mapped."""
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        Path(shutil.copy(built, folder)).replace(output)
    return output
