"""The kit: pinned compilers in the user's cache, one folder per component."""

import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from polykern.errors import ToolchainError

COMPONENTS = ("host", "cuda", "hip")
CHANNEL = "conda-forge"
LOCK_FILE = Path(__file__).with_name("linux-64.lock.json")
TRIPLE = "x86_64-conda-linux-gnu"
COMPLETE = ".complete"  # Written last, so that an interrupted install is never used.

# conda-forge has no HIP headers. This wheel carries AMD's, and only they are kept.
HIP_HEADERS = "triton==3.4.0"
HIP_HEADERS_SHA256 = "31c1d84a5c0ec2c0f8e8a072d7fd150cab84a9c239eaddc6706c081bfae4eb04"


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
    pins += [HIP_HEADERS_SHA256] if component == "hip" else []
    digest = hashlib.sha256("".join(pins).encode()).hexdigest()[:8]
    return cache_dir() / "toolchains" / f"{component}-{digest}"


def installed(component: str) -> Path | None:
    folder = prefix(component)
    return folder if (folder / COMPLETE).exists() else None


def is_forced(component: str) -> bool:
    """Whether POLYKERN_TOOLCHAIN rules out the machine's own compiler for this component."""
    words = os.environ.get("POLYKERN_TOOLCHAIN", "").lower().replace(",", " ").split()
    for word in words:
        if word not in ("auto", "kit", *(f"kit-{name}" for name in COMPONENTS)):
            raise ToolchainError(
                f"POLYKERN_TOOLCHAIN takes auto, kit, kit-host, kit-cuda or kit-hip, not {word!r}"
            )
    return "kit" in words or f"kit-{component}" in words
