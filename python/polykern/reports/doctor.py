"""Which installed packages have code for which devices: the verdicts behind `polykern doctor`."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Literal

from polykern.errors import Error
from polykern.readers import Binary, scan
from polykern.readers.scan import BINARY_NAME
from polykern.reports import advice, linkage
from polykern.reports.contents import natural
from polykern.reports.coverage import Fit, Program, Programs, Status, fit, severity, vendor
from polykern.reports.terminal import counted

_MANIFEST = "polykern.manifest"
_WITH_CPU_BUILDS = ("torch", "tensorflow", "tensorflow-cpu")


@dataclass(frozen=True)
class Verdict:
    device: str
    status: Status | Literal["unknown"]
    targets: list[str]
    message: str
    advice: str | None


@dataclass
class Package:
    name: str
    version: str
    targets: list[str] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def installed(
    names: Iterable[str] = (), folders: Sequence[str] = ()
) -> list[metadata.Distribution]:
    """The named distributions, or all, in `folders` or else wherever this Python imports from."""
    found: dict[str, metadata.Distribution] = {}
    for entry in metadata.distributions(path=list(folders or sys.path)):
        if "Name" in entry.metadata:
            found.setdefault(_normal(entry.name), entry)  # The first is the one imported.
    for name in names:
        if _normal(name) not in found:
            raise Error(f"no package named {name!r} is installed")
    return [found[name] for name in dict.fromkeys(map(_normal, names)) or sorted(found)]


def examine(
    distribution: metadata.Distribution, devices: Mapping[str, int | None], *, always: bool = False
) -> Package | None:
    """`devices` gives each one's CUDA driver, if known. None for a package without GPU code."""
    package = Package(distribution.name, distribution.version)
    named = (
        f for f in distribution.files or () if f.name == _MANIFEST or BINARY_NAME.search(f.name)
    )
    files = [path for file in named if (path := Path(str(file.locate()))).is_file()]
    # A kernel package's core lists its siblings' libraries, which are installed beside it.
    listed = [row for file in files if file.name == _MANIFEST for row in _manifest(file)]
    binaries = [file for file in files if file.name != _MANIFEST]
    if listed:
        binaries += [file for _, file, _ in listed if file.is_file()]
    else:
        binaries = [file for file in binaries if not (file.parent / _MANIFEST).exists()]
    programs, frameworks = Programs(), set[str]()

    def visit(binary: Binary) -> None:
        programs.add(binary, package.name)
        if binary.codes:
            frameworks.update(linkage.frameworks(binary))

    package.errors = scan(binaries, visit)
    package.targets = sorted({t for program in programs.all.values() for t in program.targets})
    if not (
        package.targets or package.errors or always or _normal(package.name) in _WITH_CPU_BUILDS
    ):
        return None
    hints = advice.Hints(
        name=package.name,
        targets=package.targets,
        is_ours=any(program.is_ours for program in programs.all.values()),
        uses_torch="PyTorch" in frameworks or _normal(package.name) == "torch",
        commands={target: command for target, file, command in listed if not file.exists()},
    )
    is_data = bool(programs.all) and all(program.is_data for program in programs.all.values())
    for device, driver in devices.items():
        found = _overall(programs.serving(device), device, driver)
        if found.status == "missing" and (is_data or package.errors):
            why = "some files cannot be read" if package.errors else "it may compile its own"
            verdict = Verdict(device, "unknown", [], f"no code found for it, but {why}", None)
        else:
            remedy = advice.remedy(found, hints)
            verdict = Verdict(device, found.status, found.targets, found.message, remedy)
        package.verdicts.append(verdict)
    return package


def _overall(programs: list[Program], device: str, driver: int | None) -> Fit:
    if not programs:
        return Fit("missing", device, [], f"no code for {vendor(device)} GPUs")
    fits = [(program, fit(program, device, driver)) for program in programs]
    program, worst = max(fits, key=lambda pair: severity(pair[1].status))
    failing = [pair for pair in fits if pair[1].status in ("driver", "missing")]
    if len(failing) == len(fits):
        return min((found for _, found in fits), key=lambda found: severity(found.status))
    used = {t for _, found in fits if found.status != "driver" for t in found.targets}
    message = worst.message
    if len(fits) > 1 and worst.status != "runs":
        message = f"{Path(program.name).name}: {message}"
    if failing:  # Often these are alternatives, such as one library for each CUDA release.
        message = f"{len(failing)} of {counted(len(fits), 'file')} cannot run, such as {message}"
    status = "partial" if failing else worst.status
    return Fit(status, device, sorted(used, key=natural), message)


def _manifest(file: Path) -> list[tuple[str, Path, str]]:
    """Each row's target, library and install command."""
    rows = (line.split("\t") for line in file.read_text(errors="replace").splitlines())
    return [(row[0], file.parent / row[1], row[3]) for row in rows if len(row) == 4]


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.strip()).lower()
