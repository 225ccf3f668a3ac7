"""Builds kernel libraries for the tests, each at most once per session."""

import fcntl
import functools
import hashlib
import os
from pathlib import Path

from polykern.build.project import build

ROOT = Path(__file__).resolve().parents[1]
KERNELS = ROOT / "tests" / "kernels"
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
