"""Build GPU kernels once for NVIDIA and AMD, and call them from any Python or C++.

Importing this touches no driver, and no framework. It is kept light, for a quick start.
"""

from polykern._core import (
    Array,
    Device,
    Handle,
    Launch,
    Signature,
    __version__,
    device,
    devices,
    drivers,
    refusal,
    select,
    set_ranges,
    signature,
    synchronize,
    trace,
)
from polykern._library import Library, load, load_package
from polykern.errors import (
    ArgumentError,
    BuildError,
    DriverError,
    Error,
    LoadError,
    NoCodeError,
    OpError,
    TargetError,
    ToolchainError,
)

__all__ = [
    "ArgumentError",
    "Array",
    "BuildError",
    "Device",
    "DriverError",
    "Error",
    "Handle",
    "Launch",
    "Library",
    "LoadError",
    "NoCodeError",
    "OpError",
    "Signature",
    "TargetError",
    "ToolchainError",
    "__version__",
    "cmake_dir",
    "device",
    "devices",
    "drivers",
    "load",
    "load_package",
    "parse_targets",
    "refusal",
    "select",
    "set_ranges",
    "signature",
    "synchronize",
    "trace",
]


def cmake_dir() -> str:
    """The folder that `find_package(polykern)` needs, as polykern_DIR or in CMAKE_PREFIX_PATH."""
    from polykern._paths import CMAKE_DIR

    return str(CMAKE_DIR)


def parse_targets(text: str | list[str] | tuple[str, ...]) -> list[str]:
    """The canonical names in a list of targets as people type it, such as "9.0a+PTX;gfx942"."""
    from polykern import targets

    return targets.parse_targets(text)
