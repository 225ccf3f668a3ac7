"""Builds kernel libraries for the tests, each at most once per session."""

import fcntl
import functools
import hashlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from polykern import toolchain
from polykern.build.project import build, find_program
from polykern.toolchain import _kit

ROOT = Path(__file__).resolve().parents[1]
KERNELS = ROOT / "tests" / "kernels"
PROJECTS = ROOT / "tests" / "projects"
CMAKE, NINJA = find_program("cmake"), find_program("ninja")
STRICT = [(kind, option) for kind in ("cpu", "hip") for option in ("-Wall", "-Wextra", "-Werror")]
STRICT += [("cuda", "--Werror=all-warnings")]
# conftest.py sets it, and pytest-xdist's workers inherit it.
BUILD_DIR = "POLYKERN_TEST_BUILD_DIR"


def build_library(name, sources, targets, **options):
    """libNAME.so, or with per_target=True the folder that holds one library per target.

    Relative sources are in tests/kernels. The options are those of polykern.build.project.build.
    """
    sources = [KERNELS / source for source in sources]
    key = hashlib.sha256(repr((sources, targets, sorted(options.items()))).encode()).hexdigest()
    folder = Path(os.environ[BUILD_DIR], f"{name}-{key[:12]}")
    library = folder / "lib" / f"lib{name}.so"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        session = folder / f"built-by-{os.environ['POLYKERN_TEST_SESSION']}"
        if not session.exists():
            build(sources, targets, library, build_dir=folder / "build", **options)
            session.touch()
    return library.parent if options.get("per_target") else library


@functools.cache
def gpus():
    import polykern

    return polykern.devices()


class Failed(Exception):
    """A command's status was not 0."""


def run(*command, env=None, cwd=None):
    """What a command prints, on both streams. `env` adds to the environment."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        env=os.environ | (env or {}),
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise Failed(f"{shlex.join(words)} ended with {done.returncode}:\n{done.stdout}")
    return done.stdout


def configure(source, binary, *options, cmake=CMAKE, env=None):
    """Configures a CMake project that finds polykern in this checkout."""
    found = [f"-Dpolykern_DIR={ROOT / 'cmake'}", f"-DPOLYKERN_PYTHON={sys.executable}"]
    found += [f"-DCMAKE_MAKE_PROGRAM={NINJA}"] if "-GNinja" in options else []
    return run(cmake, "-S", source, "-B", binary, *found, *options, env=env)


def kit_cuda():
    """The environment that chooses the kit's nvcc, if it is installed, over the machine's."""
    return {"POLYKERN_TOOLCHAIN": "kit-cuda"} if _kit.installed("cuda") else {}


def read(library):
    """The readers' account of a library: its slices, ops and GPU code."""
    from polykern.readers import scan

    found = []
    assert scan([library], found.append) == []
    return found[0]


def needed(library):
    """The shared libraries that loading this one loads, apart from glibc's."""
    names = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "-d", library))
    return [name for name in names if not re.match(r"lib(c|m|dl|rt|pthread)\.so|ld-linux", name)]


def assert_no_paths(library, *folders):
    data = Path(library).read_bytes()
    for folder in (*folders, ROOT, toolchain.cache_dir()):
        assert os.fsencode(folder) not in data
    assert b"tmpxft" not in data
    assert not re.search(r"RPATH|RUNPATH", run("readelf", "-d", library))
