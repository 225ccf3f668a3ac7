"""Finding compilers, and installing the pinned ones. Finding needs the standard library alone."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from polykern.errors import ToolchainError
from polykern.targets import Target, lookup
from polykern.toolchain import _cuda, _hip, _host, _kit
from polykern.toolchain._cuda import Cuda
from polykern.toolchain._hip import Hip
from polykern.toolchain._host import Host, kit_cxx
from polykern.toolchain._kit import COMPONENTS, CROSS, cache_dir

__all__ = [
    "COMPONENTS",
    "CROSS",
    "Cuda",
    "Hip",
    "Host",
    "cache_dir",
    "find_cuda",
    "find_hip",
    "find_host",
    "kit_cxx",
]


def find_host(targets: Iterable[str] = (), *, cxx: str | Path | None = None) -> Host:
    """The host compiler: `cxx`, else $CXX, else one that the nvcc for `targets` accepts."""
    if not (cuda_targets := _of("cuda", targets)):
        return _host.find(cxx)
    cuda = _cuda.find(cuda_targets)
    # The kit's two are tested together, whatever this machine's GCC and glibc are.
    host = _host.find(cxx, kit_first=cuda.origin == "kit")
    if host.origin == "system" and _kit.installed("host") and cuda.refusal(host):
        return _host.find(kit_first=True)
    return host


def find_cuda(
    targets: Iterable[str] = (), *, host: Host | None = None, nvcc: str | Path | None = None
) -> Cuda:
    """An nvcc that builds the CUDA targets among `targets`, checked against `host` if given."""
    cuda = _cuda.find(_of("cuda", targets), host, nvcc)
    if host and (refusal := cuda.refusal(host)):
        raise ToolchainError(
            f"{refusal}\nTo go on, set CXX to a compiler that this nvcc accepts. "
            "`polykern toolchain install host` provides one, and "
            "`POLYKERN_TOOLCHAIN=kit polykern toolchain show` prints its path."
        )
    return cuda


def find_hip(
    targets: Iterable[str] = (), *, host: Host | None = None, clang: str | Path | None = None
) -> Hip:
    """A clang that builds the HIP targets among `targets`, with the C++ headers of `host`."""
    return _hip.find(_of("hip", targets), host or find_host(), clang)


def _of(platform: Literal["cuda", "hip"], names: Iterable[str]) -> list[Target]:
    return [target for target in map(lookup, names) if target.platform == platform]
