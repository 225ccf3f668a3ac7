"""nvcc and the toolkit around it."""

import platform
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from polykern.targets import Target
from polykern.toolchain._host import Host
from polykern.toolchain._search import Origin, Unfit, ask, choose, named

_OLDEST = (12, 0)  # The first with C++20.
_FIRST_WITH_FAMILIES = (12, 9)


@dataclass(frozen=True, kw_only=True)
class Cuda:
    nvcc: Path
    version: str
    origin: Origin
    include_dir: Path
    library_dir: Path
    """Holds libcudart_static.a."""
    architectures: tuple[str, ...]

    def refusal(self, host: Host) -> str | None:
        """nvcc's reason not to work with this host compiler."""
        try:
            ask(self.nvcc, "-ccbin", host.cxx, "-M", "-x", "cu", "/dev/null")
        except Unfit as reason:
            return f"nvcc {self.version} with {host.name} {host.version} ({host.cxx}) {reason}"
        return None


def find(
    targets: Sequence[Target], host: Host | None = None, nvcc: str | Path | None = None
) -> Cuda:
    folders = dict.fromkeys(("CUDAToolkit_ROOT", "CUDA_HOME", "CUDA_PATH"), "bin/nvcc")
    return choose(
        "cuda",
        "CUDA compiler",
        lambda path, origin: _probe(path, origin, targets, host),
        chosen=named(nvcc, {"CUDACXX": "", **folders}),
        system=["nvcc", "/usr/local/cuda/bin/nvcc", "/opt/cuda/bin/nvcc"],
        in_kit="bin/nvcc",
    )


def _probe(nvcc: Path, origin: Origin, targets: Sequence[Target], host: Host | None) -> Cuda:
    match = re.search(r"\bV((\d+)\.(\d+)\.\d+)", ask(nvcc, "--version"))
    if not match:
        raise Unfit("is not nvcc")
    version, release = match[1], (int(match[2]), int(match[3]))
    if release < _OLDEST:
        raise Unfit(f"is CUDA {version}, and slices need 12.0 or newer")
    architectures = tuple(ask(nvcc, "--list-gpu-code").split())
    refused = [
        target.name
        for target in targets
        if f"sm_{target.sm}" not in architectures
        or (target.processor.endswith("f") and release < _FIRST_WITH_FAMILIES)
    ]
    if refused:
        raise Unfit(f"is CUDA {version}, which cannot build {', '.join(refused)}")

    # nvcc prints its folders before it refuses the file. They hold behind any wrapper script.
    cross = [f"-ccbin={host.cxx}"] if host and host.machine != platform.machine() else []
    said = ask(nvcc, "-v", "x", *cross, check=False)
    profile = dict(re.findall(r"^#\$ (\w+)=(.*)$", said, re.M))
    flags = shlex.split(f"{profile.get('INCLUDES', '')} {profile.get('LIBRARIES', '')}")
    top = Path(profile.get("TOP") or nvcc.resolve().parents[1])
    folders = [Path(flag[2:]) for flag in flags if flag.startswith(("-I", "-L"))]
    folders += [top / "include", top / "lib64", top / "lib", Path("/usr/include")]
    return Cuda(
        nvcc=nvcc,
        version=version,
        origin=origin,
        include_dir=_holding("cuda_runtime.h", folders),
        library_dir=_holding("libcudart_static.a", folders),
        architectures=architectures,
    )


def _holding(name: str, folders: Sequence[Path]) -> Path:
    for folder in folders:
        if (folder / name).exists():
            return folder.resolve()
    raise Unfit(f"has no {name}")
