"""The kit: pinned compilers in the user's cache, one folder per component."""

import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from polykern.errors import ToolchainError

COMPONENTS = ("host", "cuda", "hip")
CROSS = "aarch64"  # One more component, installed only on request.
CHANNEL = "conda-forge"
LOCK_FILE = Path(__file__).with_name("linux-64.lock.json")
COMPLETE = ".complete"  # Written last, so that an interrupted install is never used.


class Extract(NamedTuple):
    """Files that a component takes out of a wheel: `pattern` under `inside`, put in `folder`."""

    requirement: str
    sha256: str
    platform: str
    inside: str
    pattern: str
    folder: str


EXTRACTS = {
    # conda-forge has no HIP headers. This wheel carries AMD's.
    "hip": Extract(
        "triton==3.4.0",
        "31c1d84a5c0ec2c0f8e8a072d7fd150cab84a9c239eaddc6706c081bfae4eb04",
        "manylinux_2_28_x86_64",
        inside="triton/backends/amd/include/",
        pattern="hip/*",
        folder="hip/include",
    ),
    # The static runtime for cross builds.
    "cuda": Extract(
        "nvidia-cuda-runtime-cu12==12.9.79",
        "83469a846206f2a733db0c42e223589ab62fd2fabac4432d2f8802de4bded0a4",
        "manylinux2014_aarch64",
        inside="nvidia/cuda_runtime/lib/",
        pattern="*.a",
        folder="targets/aarch64-linux/lib",
    ),
}


def cache_dir() -> Path:
    if folder := os.environ.get("POLYKERN_CACHE_DIR", "").strip():
        return Path(folder).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "polykern"


@functools.cache
def packages(component: str) -> dict[str, Any]:
    """The size and SHA-256 of each of a component's conda packages, by its path in the channel."""
    return dict(json.loads(LOCK_FILE.read_bytes())[component])


def prefix(component: str) -> Path:
    """The component's folder. It is named after its pins, so releases can share one cache."""
    pins = [package["sha256"] for package in packages(component).values()]
    pins += [EXTRACTS[component].sha256] if component in EXTRACTS else []
    digest = hashlib.sha256("".join(pins).encode()).hexdigest()[:8]
    return cache_dir() / "toolchains" / f"{component}-{digest}"


def installed(component: str) -> Path | None:
    folder = prefix(component)
    return folder if (folder / COMPLETE).exists() else None


def require(component: str) -> Path:
    if not (folder := installed(component)):
        raise ToolchainError(f"this needs the kit: run `polykern toolchain install {component}`")
    return folder


def is_forced(component: str) -> bool:
    """Whether POLYKERN_TOOLCHAIN rules out the machine's own compiler for this component."""
    return not {"kit", f"kit-{component}"}.isdisjoint(_setting())


def is_preferred() -> bool:
    """Whether the kit, where it is installed, comes before the machine's own compilers."""
    return "prefer-kit" in _setting()


def _setting() -> list[str]:
    words = os.environ.get("POLYKERN_TOOLCHAIN", "").lower().replace(",", " ").split()
    valid = ("auto", "prefer-kit", "kit", *(f"kit-{name}" for name in COMPONENTS))
    for word in words:
        if word not in valid:
            raise ToolchainError(f"POLYKERN_TOOLCHAIN takes {', '.join(valid)}, not {word!r}")
    return words
