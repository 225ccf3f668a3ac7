"""clang for AMD GPUs, with HIP's headers and device libraries."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from polykern.targets import Target
from polykern.toolchain._host import Host
from polykern.toolchain._search import Origin, Unfit, ask, choose, named

_OLDEST_HIP = 6
_FIRST_CLANG_WITHOUT_WAVEFRONT_MACRO = 22


@dataclass(frozen=True, kw_only=True)
class Hip:
    clang: Path
    version: str
    """clang's version."""
    origin: Origin
    hip_version: str
    """The version of the HIP headers."""
    root: Path
    include_dir: Path
    flags: tuple[str, ...]
    """What `clang -x hip` needs to find HIP, and the host compiler's C++ headers."""

    @property
    def hip_major(self) -> int:
        return int(self.hip_version.split(".")[0])

    def target_flags(self, target: Target) -> list[str]:
        """What `clang -x hip` needs beside `flags` to compile for one target."""
        flags = [f"--offload-arch={target.name}"]
        if target.processor.endswith("-generic"):
            flags.append("-mcode-object-version=6")
        if self.hip_major < 7 and _major(self.version) >= _FIRST_CLANG_WITHOUT_WAVEFRONT_MACRO:
            flags.append(f"-D__AMDGCN_WAVEFRONT_SIZE={target.warp_size}")
        return flags


def find(targets: Sequence[Target], host: Host, clang: str | Path | None = None) -> Hip:
    inside = "llvm/bin/clang++"
    variables = {"HIPCXX": "", "HIP_CLANG_PATH": "clang++", "ROCM_PATH": inside, "HIP_PATH": inside}
    return choose(
        "hip",
        "HIP compiler",
        lambda path, origin: _probe(path, origin, targets, host),
        chosen=named(clang, variables),
        system=["amdclang++", f"/opt/rocm/{inside}", "hipconfig"],
        in_kit="bin/clang++",
    )


def _probe(clang: Path, origin: Origin, targets: Sequence[Target], host: Host) -> Hip:
    roots = [] if origin == "kit" else _named_roots()
    if clang.name in ("hipconfig", "hipcc"):  # Distributions keep clang apart from HIP.
        hipconfig = clang.with_name("hipconfig")
        roots.append(Path(ask(hipconfig, "--path").strip()))
        clang = Path(ask(hipconfig, "--hipclangpath").strip()) / "clang++"
    match = re.search(r"clang version (\d+\.\d+\.\d+)", ask(clang, "--version"))
    if not match:
        raise Unfit("is not clang")
    version = match[1]
    processors = ask(clang, "--target=amdgcn-amd-amdhsa", "--print-supported-cpus").split()
    if refused := [target.name for target in targets if target.processor not in processors]:
        raise Unfit(f"is clang {version}, which cannot build {', '.join(refused)}")

    parents = list(clang.resolve().parents)
    roots += [*(_named_roots() if origin == "kit" else []), *parents, parents[1] / "hip"]
    root, hip_version = _headers(roots)
    flags = [f"--rocm-path={root}", f"--hip-version={hip_version}"]
    flags += [f"--target={host.triple}", f"--gcc-install-dir={host.gcc_dir}"]
    if origin == "kit":  # Its configuration files name a sysroot of their own.
        flags += ["--no-default-config", f"--sysroot={host.sysroot or '/'}"]
        flags += [f"--rocm-device-lib-path={parents[1] / 'lib/amdgcn/bitcode'}"]
    elif host.sysroot:
        flags += [f"--sysroot={host.sysroot}"]
    return Hip(
        clang=clang,
        version=version,
        origin=origin,
        hip_version=hip_version,
        root=root,
        include_dir=root / "include",
        flags=tuple(flags),
    )


def _named_roots() -> list[Path]:
    return [Path(os.environ[name]) for name in ("HIP_PATH", "ROCM_PATH") if os.environ.get(name)]


def _headers(roots: Sequence[Path]) -> tuple[Path, str]:
    for root in roots:
        if (header := root / "include/hip/hip_version.h").exists():
            parts = re.findall(r"#define HIP_VERSION_(?:MAJOR|MINOR) (\d+)", header.read_text())
            if parts and int(parts[0]) >= _OLDEST_HIP:
                return root, ".".join(parts)
    raise Unfit(f"has no headers of HIP {_OLDEST_HIP} or newer beside it; HIP_PATH can name them")


def _major(version: str) -> int:
    return int(version.split(".")[0])
