"""The binaries in a wheel, and the checks that they run on any machine that installs it."""

import functools
import io
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

from polykern.errors import BuildError
from polykern.package.archive import Wheel
from polykern.readers import elf, host
from polykern.readers.blob import Blob, Budget
from polykern.reports import linkage

GLIBC = (2, 28)
POLICY = "manylinux_{}_{}".format(*GLIBC)

_MACHINES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}


@dataclass(frozen=True, kw_only=True)
class Binary:
    path: str
    machine: str
    targets: list[str]
    """None but a polykern library has any."""
    build_id: str
    problems: list[str]


def binaries(wheel: Wheel) -> list[Binary]:
    files = sorted(wheel.files.items())
    return [read_binary(path, data) for path, data in files if data.startswith(elf.MAGIC)]


def libraries(wheel: Wheel) -> list[Binary]:
    return [binary for binary in binaries(wheel) if binary.targets]


def targets_in(wheel: Wheel) -> list[str]:
    return sorted({target for binary in binaries(wheel) for target in binary.targets})


@functools.lru_cache(maxsize=1024)
def read_binary(path: str, data: bytes) -> Binary:
    blob = Blob(path, lambda at, size: data[at : at + size], len(data), Budget(path, len(data)))
    file = elf.Elf(blob)
    build_ids = [note.hex() for _, note in file.notes(".note.gnu.build-id", "GNU")]
    with blob.parsing("dynamic section"):
        sections = ELFFile(io.BytesIO(data)).iter_sections("SHT_DYNAMIC")
        tables = [section for section in sections if isinstance(section, DynamicSection)]
        tags = {tag["d_tag"] for table in tables for tag in table.iter_tags()}
    contents = host.read(blob)
    problems = [message for _, message in linkage.problems(contents)]
    if tags & {"DT_RPATH", "DT_RUNPATH"}:
        problems.append("has an RPATH; look for -rpath in LDFLAGS, and for INSTALL_RPATH")
    return Binary(
        path=path,
        machine=_MACHINES.get(file.header["e_machine"], file.header["e_machine"]),
        targets=[piece.target for piece in contents.slices],
        build_id="".join(build_ids),
        problems=problems,
    )


def check_portable(wheel: Wheel) -> None:
    """Refuse a wheel that depends on anything but a manylinux system and, at run time, a driver."""
    if problems := [f"\n  {b.path}: {problem}" for b in binaries(wheel) for problem in b.problems]:
        raise BuildError(
            f"{wheel.name} would not work on every machine:{''.join(problems)}\n"
            "Name a GPU vendor's libraries after VENDOR_LIBRARIES, and link others statically."
        )
    _check_manylinux(wheel)


def _check_manylinux(wheel: Wheel) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = wheel.write(Path(folder), zipfile.ZIP_STORED)
        command = [sys.executable, "-m", "auditwheel", "show", "--json", str(file)]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise BuildError(f"auditwheel cannot check {wheel.name}:\n{done.stdout}{done.stderr}")
    report = json.loads(done.stdout)
    policy = wheel.tag.split("-")[-1]
    if _glibc(report["sym_tag"]) > GLIBC:
        raise BuildError(
            f"{wheel.name} needs {report['sym_tag']}, which is newer than {policy}; build it, and "
            "the static libraries that it links, with `polykern toolchain install host`'s compiler"
        )
    if needed := report["policy_upgrades"].get(policy, {}).get("libs_to_eliminate"):
        raise BuildError(
            f"{wheel.name} needs {', '.join(needed)}, which {policy} does not provide; "
            "link statically"
        )
    if _glibc(report["overall_tag"]) > GLIBC:
        raise BuildError(f"auditwheel finds that {wheel.name} is not {policy}: {done.stdout}")


def _glibc(policy: str) -> tuple[int, int]:
    match = re.match(r"manylinux_(\d+)_(\d+)", policy)
    return (int(match[1]), int(match[2])) if match else (sys.maxsize, 0)


def check_no_paths(wheel: Wheel, folders: Iterable[Path]) -> None:
    """Refuse a wheel whose built files name one of these folders of the build machine."""
    for folder in {folder for folder in folders if folder.name}:
        # Looking behind only after the literal has matched keeps the search fast.
        literal = re.escape(bytes(folder))
        pattern = re.compile(literal + rb"(?<![\w./-]" + literal + rb")(?![\w.-])[^\0\n]{0,100}")
        for path, data in wheel.files.items():
            if not path.endswith((".py", ".pyi")) and (found := pattern.search(data)):
                raise BuildError(
                    f"{path} holds a path of this machine, {found[0].decode(errors='replace')!r}; "
                    "look for a definition or a configured file that names it"
                )
