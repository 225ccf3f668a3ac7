"""A kernel package's folder: the targets it declares, and the wheels and jobs that they make."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from polykern.targets import lookup, parse_targets, read_targets
from polykern.toolchain import CROSS

TARGETS_FILE = "targets.txt"
CORE = "core"
MACHINES = ("x86_64", "aarch64")
ROCM_MACHINE = "x86_64"  # AMD releases no runtime for another.

_SOURCES = (".cu", ".cuh", ".hip", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".inl")
_GENERATED = {"CMakeCache.txt", "pyvenv.cfg", "conda-meta"}


def chosen_targets(project: Path, typed: Iterable[str] | None) -> list[str]:
    """The targets on the command line, else in POLYKERN_TARGETS, else in the project's file.

    There are none if the project leaves them to its CMakeLists.txt.
    """
    if listed := typed or os.environ.get("POLYKERN_TARGETS", "").strip():
        return parse_targets(listed)
    return read_targets(file) if (file := project / TARGETS_FILE).exists() else []


def targets_on(machine: str, targets: Iterable[str]) -> list[str]:
    return [name for name in targets if machine == ROCM_MACHINE or lookup(name).platform != "hip"]


def architecture(name: str) -> str:
    """The suffix of the wheel that holds a target: sm90 for sm_90, sm_90a and compute_90."""
    target = lookup(name)
    return {"cpu": CORE, "cuda": f"sm{target.sm}", "hip": target.processor}[target.platform]


def jobs(targets: list[str], machines: Iterable[str]) -> list[dict[str, str]]:
    """One job for each target on each machine. All of them run on x86-64."""
    return [
        {
            "id": f"{machine}-{(target := lookup(name)).slug}",
            "target": name,
            "machine": machine,
            "wheel": architecture(name),
            "toolchain": " ".join(
                [CROSS if machine == CROSS else "host", *({target.platform} - {"cpu"})]
            ),
        }
        for machine in machines
        for name in targets_on(machine, targets)
    ]


def source_digests(project: Path) -> dict[str, str]:
    """A digest of each source file, to tell whether two builds belong together."""
    digests = {}
    for parent, folders, names in os.walk(project):
        if _GENERATED & {*names, *folders} and Path(parent) != project:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".")]
        for file in (Path(parent, name) for name in names):
            if file.name.endswith((*_SOURCES, ".cmake", "CMakeLists.txt")) and file.is_file():
                digest = hashlib.sha256(file.read_bytes()).hexdigest()
                digests[str(file.relative_to(project))] = digest
    return digests
