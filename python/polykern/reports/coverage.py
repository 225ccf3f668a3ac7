"""Whether some code runs on a device. The rule for one list of targets is the runtime's own."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, get_args

import polykern
from polykern.readers import Binary, Code, Slice, objects
from polykern.reports.contents import by_target, natural
from polykern.reports.terminal import counted, cuda_version
from polykern.targets import known_targets, parse_targets

Status = Literal["runs", "ptx", "partial", "driver", "missing"]
"""From best to worst."""

_EMPTY_BELOW = 8192  # No code object without kernels is this large.
_LOOSE = ("cubin", "hsaco", "ptx", "fatbin", "bundle")


@dataclass
class Program:
    """Code that a device needs all of: one file, or files that each serve one target."""

    name: str
    units: Counter[frozenset[str]] = field(default_factory=Counter)
    """How many translation units have each set of targets."""
    kernels: dict[frozenset[str], str] = field(default_factory=dict)
    """A kernel from one of them, where the sets differ."""
    drivers: dict[str, int] = field(default_factory=dict)
    """Each CUDA target's oldest driver."""
    is_ours: bool = False
    is_data: bool = False
    """All of it lies among a file's data, where it may be no more than a tool's helper."""

    @property
    def targets(self) -> list[str]:
        return sorted({target for unit in self.units for target in unit}, key=natural)

    def offer(self, drivers: dict[str, int]) -> None:
        """Add alternatives to a program that takes its pick among whole files."""
        self.drivers |= drivers
        self.units = Counter([frozenset(self.drivers)])


@dataclass(frozen=True)
class Fit:
    status: Status
    device: str
    targets: list[str]
    """The code that the device would use, or with "driver" would use under a newer one."""
    message: str


class Programs:
    """Sorts binaries into programs. `add` must be called while `scan` is visiting."""

    def __init__(self) -> None:
        self.all: dict[str, Program] = {}

    def add(self, binary: Binary, origin: str) -> None:
        """`origin` names the wheel, folder or package, whose loose code objects count as one."""
        for piece in binary.slices:
            program = self._pool(library_name(binary, piece))
            program.is_ours = True
            program.offer({piece.target: piece.driver})
        if binary.slices:
            return
        units = [unit for unit in binary.units if not _is_empty(unit)]
        units += [binary.objects] if binary.objects else []
        if not units:
            return
        drivers = {t: objects.provenance(codes)[1] for t, codes in by_target(binary).items()}
        if binary.format in _LOOSE and len({processor(target) for target in drivers}) == 1:
            self._pool(origin).offer(drivers)
            return
        program = self.all[binary.path] = Program(binary.path, drivers=drivers)
        program.is_data = len(units) == 1 and units[0] is binary.objects
        sets = [frozenset(code.target for code in unit) for unit in units]
        program.units.update(sets)
        if len(program.units) > 1:
            for targets, unit in zip(sets, units, strict=True):
                if targets not in program.kernels:
                    smallest = min(unit, key=lambda code: code.size)
                    names = (kernel.name for kernel in objects.kernels(smallest) or ())
                    program.kernels[targets] = next(names, "")

    def serving(self, device: str) -> list[Program]:
        """Those meant for this device's vendor. A package may hold other files for the other."""
        return [
            program
            for program in self.all.values()
            if program.is_ours or any(vendor(t) == vendor(device) for t in program.targets)
        ]

    def _pool(self, name: str) -> Program:
        return self.all.setdefault(name, Program(name))


def library_name(binary: Binary, piece: Slice) -> str:
    """The same for all files of a library that was split by target."""
    return f"polykern library {piece.library} ({binary.machine})"


def parse_devices(text: Iterable[str]) -> list[str]:
    """The devices that a target list stands for: sm_90a and compute_90 both name an sm_90."""
    devices = []
    for name in parse_targets(text, unlisted=True):
        if "generic" in name:
            generic, colon, features = name.partition(":")
            members = (t for t in known_targets() if "-" not in t and polykern.select(t, [generic]))
            devices += [member + colon + features for member in members] or [name]
        else:
            devices.append(processor(name) if vendor(name) == "NVIDIA" else name)
    return list(dict.fromkeys(devices))


def vendor(target: str) -> str:
    if target.startswith(("sm_", "compute_", "lto_")):
        return "NVIDIA"
    return "AMD" if target.startswith(("gfx", "amdgcn")) else target.partition(":")[0]


def processor(target: str) -> str:
    return re.sub(r"^(?:sm|compute|lto)_(\d+)[af]?$", r"sm_\1", target).partition(":")[0]


def fit(program: Program, device: str, driver: int | None = None) -> Fit:
    """How well `program` serves `device`, in the worst of the modes that its name leaves open."""
    fits = [_fit(program, mode, driver) for mode in _modes(device, program.targets)]
    worst = max(fits, key=lambda found: severity(found.status))
    if any(found.status != worst.status for found in fits):
        return worst
    targets = sorted({target for found in fits for target in found.targets}, key=natural)
    return Fit(worst.status, device, targets, worst.message.replace(worst.device, device))


def severity(status: Status) -> int:
    return get_args(Status).index(status)


def _modes(device: str, targets: Collection[str]) -> Iterator[str]:
    """`gfx90a` may have xnack on or off, which matters once some code pins it."""
    name, *given = device.split(":")
    related = " ".join(t for t in targets if polykern.select(name, [processor(t)]))
    settings = [
        [pin for pin in given if pin[:-1] == feature] or [f"{feature}-", f"{feature}+"]
        for feature in ("sramecc", "xnack")
        if feature in device or feature in related
    ]
    for pins in itertools.product(*settings):
        yield ":".join([name, *pins])


def _fit(program: Program, device: str, driver: int | None) -> Fit:
    def choose(unit: frozenset[str]) -> str | None:
        loadable = [t for t in unit if driver is None or program.drivers[t] <= driver]
        return polykern.select(device, sorted(loadable))

    chosen = {unit: choose(unit) for unit in program.units}
    used = sorted({target for target in chosen.values() if target}, key=natural)
    lacking = [unit for unit, target in chosen.items() if not target]
    too_new = {t for unit in lacking if (t := polykern.select(device, sorted(unit)))}
    if too_new and driver is not None:
        target = max(sorted(too_new), key=program.drivers.__getitem__)
        needed, found = cuda_version(program.drivers[target]), cuda_version(driver)
        message = f"its {target} code needs a driver for {needed}, and this one is for {found}"
        return Fit("driver", device, [target], message)
    if not used:
        return Fit("missing", device, [], _why_not(device, program.targets))
    if lacking:
        return Fit("partial", device, used, f"no code for {device}{_where(program, lacking)}")
    if late := [unit for unit, target in chosen.items() if _is_compiled_late(target or "")]:
        names = ", ".join(filter(_is_compiled_late, used))
        message = f"{device} has only {names}, which the driver must compile at load"
        return Fit("ptx", device, used, message + _where(program, late))
    return Fit("runs", device, used, f"{device} has machine code")


def _is_compiled_late(target: str) -> bool:
    return target.startswith(("compute_", "amdgcnspirv"))


def _where(program: Program, units: list[frozenset[str]]) -> str:
    count, total = sum(program.units[unit] for unit in units), program.units.total()
    if count == total:
        return ""
    targets = " ".join(sorted(units[0], key=natural))
    kernel = program.kernels.get(units[0])
    example = f"{kernel[:120]} is" if kernel else "one is"
    return f" in {count} of {counted(total, 'translation unit')} ({example} built for {targets})"


def _why_not(device: str, targets: list[str]) -> str:
    message = f"no code for {device}"
    related = [t for t in targets if vendor(t) == vendor(device) and not t.startswith("lto_")]
    older = [t for t in related if natural(processor(t)) <= natural(processor(device))]
    if not related:
        return message
    nearest = max(older, key=lambda t: natural(processor(t))) if older else related[0]
    return f"{message} ({nearest}: {polykern.refusal(device, nearest)})"


def _is_empty(unit: list[Code]) -> bool:
    """A link adds a unit without kernels, often for a target that nobody asked for."""
    largest = max(unit, key=lambda code: code.size)
    return largest.size < _EMPTY_BELOW and objects.kernels(largest) == []
