"""Finds the headers of vendor libraries that the compiler's own toolkit lacks."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path

from polykern.build._util import run, update
from polykern.build.vendor import VendorLibrary

# The compiler may still find the header by itself, or in a folder that the author gives it.
_MISSING = """#if __has_include_next(<{header}>)
#include_next <{header}>
#else
#error "{name}'s headers are not installed. {remedy}, then configure again."
#endif
"""


def include_dirs(
    libraries: Sequence[VendorLibrary], toolkit: Path, major: int, python: str, spare: Path
) -> list[Path]:
    """The folders to search after `toolkit`. A missing header gets a stand-in under `spare`."""
    folders = []
    for library in libraries:
        if (toolkit / library.header).exists():
            continue
        candidates = _pip_folders(library, major, python)
        folder = next((path for path in candidates if (path / library.header).exists()), spare)
        if folder == spare:
            remedy = f"Install {library.package(major)}"
            for header in filter(None, (library.header, library.device_header)):
                text = _MISSING.format(header=header, name=library.name, remedy=remedy)
                update(spare / header, text)
        folders.append(folder)
    return sorted(set(folders), key=lambda folder: (folder == spare, folder))


def _pip_folders(library: VendorLibrary, major: int, python: str) -> list[Path]:
    if not library.wheel:
        return []
    # From CUDA 13 on, the toolkit's wheels share a folder; before, each had its own.
    inside = f"cu{major}" if library.is_in_shared_folder(major) else library.wheel.replace("-", "_")
    return [Path(entry, "nvidia", inside, "include") for entry in _import_path(python)]


@functools.cache
def _import_path(python: str) -> list[str]:
    """CMake runs this code without `site`, so it has to ask."""
    printed = run(python, "-c", "import json, sys; print(json.dumps(sys.path))")
    return [entry for entry in json.loads(printed.splitlines()[-1]) if entry]
