"""The host compiler, which supplies every slice's C++ headers and links the library."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from polykern.toolchain import _kit
from polykern.toolchain._search import Origin, Unfit, ask, choose, named

_IN_KIT = "bin/{}-conda-linux-gnu-g++"

# The first releases with the C++20 that slices use.
_OLDEST = {"g++": 11, "clang++": 14}


@dataclass(frozen=True, kw_only=True)
class Host:
    cxx: Path
    name: str
    version: str
    origin: Origin
    triple: str
    gcc_dir: Path
    """Holds the GCC runtime that goes with the compiler's C++ headers."""
    sysroot: Path | None
    glibc: str
    """The glibc that its output needs, at most."""

    @property
    def machine(self) -> str:
        """The processor that it compiles for: x86_64 or aarch64."""
        return self.triple.split("-")[0]

    def tool(self, name: str) -> Path | str:
        """The compiler's own `ld`, `objcopy` or `strip`; a bare name is to be found on PATH."""
        answer = ask(self.cxx, f"-print-prog-name={name}").strip()
        return Path(os.path.normpath(answer)) if Path(answer).is_absolute() else answer


def find(cxx: str | Path | None = None, *, kit_first: bool = False) -> Host:
    return choose(
        "host",
        "C++20 compiler",
        _probe,
        chosen=named(cxx, {"CXX": ""}),
        system=["g++", "c++"],
        in_kit=_IN_KIT.format("x86_64"),
        kit_first=kit_first,
        settled=bool(cxx),
    )


def kit_cxx(machine: str = "x86_64") -> Path:
    """The kit's compiler for a host processor."""
    component = _kit.CROSS if machine == _kit.CROSS else "host"
    return _kit.require(component) / _IN_KIT.format(machine)


def _probe(cxx: Path, origin: Origin) -> Host:
    defines = ask(cxx, "-dM", "-E", "-x", "c++", "-include", "features.h", "-")
    macros = dict(re.findall(r"^#define (\w+) (\d+)$", defines, re.M))
    if "__clang__" in macros:
        name, parts = "clang++", ("__clang_major__", "__clang_minor__", "__clang_patchlevel__")
    else:
        name, parts = "g++", ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
    version = ".".join(macros.get(part, "0") for part in parts)
    if int(version.split(".")[0]) < _OLDEST[name]:
        raise Unfit(f"is {name} {version}, and slices need {name} {_OLDEST[name]} or newer")
    sysroot = ask(cxx, "-print-sysroot").strip() if name == "g++" else ""
    return Host(
        cxx=cxx,
        name=name,
        version=version,
        origin=origin,
        triple=ask(cxx, "-dumpmachine").strip(),
        gcc_dir=Path(ask(cxx, "-print-file-name=crtbegin.o").strip()).resolve().parent,
        sysroot=Path(sysroot).resolve() if sysroot else None,
        glibc=f"{macros.get('__GLIBC__', 0)}.{macros.get('__GLIBC_MINOR__', 0)}",
    )
