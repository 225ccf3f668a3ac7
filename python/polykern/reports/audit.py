"""What would go wrong on a user's machine: the findings behind `polykern audit`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from polykern.readers import Binary, Op, objects, scan
from polykern.reports import linkage
from polykern.reports.contents import by_target, natural
from polykern.reports.coverage import Program, Programs, fit, library_name, vendor
from polykern.reports.terminal import cuda_version

KINDS = ("missing", "partial", "ptx", "bundled", "needed", "framework", "notes", "ops")


@dataclass(frozen=True)
class Finding:
    kind: str
    path: str
    message: str
    device: str | None = None


@dataclass
class Audit:
    """`files` counts the binaries that were read, and `errors` names those that could not be."""

    required: list[str]
    targets: list[str] = field(default_factory=list)
    files: int = 0
    findings: list[Finding] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def audit(paths: Iterable[str | os.PathLike[str]], devices: Sequence[str] = ()) -> Audit:
    """Audit the paths as one release, so a library's slices may be spread over several wheels."""
    origins = [os.fspath(path) for path in paths]
    result, programs = Audit(list(devices)), Programs()
    ops: defaultdict[str, dict[str, list[Op]]] = defaultdict(dict)

    def visit(binary: Binary, origin: str) -> None:
        result.files += 1
        programs.add(binary, origin)
        problems = [*linkage.problems(binary), *(("notes", m) for m in _disagreements(binary))]
        result.findings += [Finding(kind, binary.path, message) for kind, message in problems]
        for piece in binary.slices:
            own = [op for op in binary.ops if op.target == piece.target]
            ops[library_name(binary, piece)][piece.target] = own

    for origin in origins:
        result.errors += scan([origin], partial(visit, origin=origin))
    result.targets = sorted({t for program in programs.all.values() for t in program.targets})
    for name, slices in ops.items():
        result.findings += [Finding("ops", name, message) for message in _differences(slices)]
    for device in devices:
        serving = programs.serving(device)
        result.findings += filter(None, (_gap(program, device) for program in serving))
        # What could not be read is not known to lack code.
        if not serving and not result.errors:
            message = f"no code for {device}; it has {_listed(result.targets) or 'no GPU code'}"
            result.findings.append(Finding("missing", ", ".join(origins), message, device))
    return result


def _gap(program: Program, device: str) -> Finding | None:
    found = fit(program, device)
    if found.status == "runs":
        return None
    has = f"; it has {_listed(program.targets)}" if found.status == "missing" else ""
    return Finding(found.status, program.name, found.message + has, device)


def _listed(targets: Iterable[str]) -> str:
    return " ".join(sorted(targets, key=natural))


def _disagreements(binary: Binary) -> Iterator[str]:
    """Where a polykern library's notes, which the loader trusts, do not match its contents."""
    if not binary.slices and not binary.ops:
        return
    code, listed = by_target(binary), {piece.target for piece in binary.slices}
    for target in sorted(code.keys() - listed):
        yield f"it holds code for {target}, but its notes list no such slice"
    for target in sorted({op.target for op in binary.ops} - listed):
        yield f"its notes list ops for {target}, but no such slice"
    exported = binary.symbols().defined
    for piece in binary.slices:
        if piece.entry not in exported:
            yield f"the {piece.target} slice's entry, {piece.entry}, is not exported"
        if piece.target in code:
            if vendor(piece.target) == "NVIDIA":
                needed = objects.provenance(code[piece.target])[1]
                if needed > piece.driver:
                    yield (
                        f"the {piece.target} slice claims a driver for {cuda_version(piece.driver)}"
                        f", but its code needs one for {cuda_version(needed)}"
                    )
        # A slice may only call the vendor's libraries, but then so do its siblings.
        elif vendor(piece.target) in map(vendor, code):
            yield f"its notes list a {piece.target} slice, but it holds no code for that target"


def _differences(slices: dict[str, list[Op]]) -> Iterator[str]:
    signatures: defaultdict[str, defaultdict[str, list[str]]]
    signatures = defaultdict(lambda: defaultdict(list))
    for target in sorted(slices, key=natural):
        for op in slices[target]:
            # pk::fp8_e4m3 is meant to follow the target's hardware.
            portable = re.sub(r"(float8_e\dm\d)(fnuz|fn)?\b", r"\1", op.signature)
            signatures[op.name][portable].append(target)
    for name, forms in sorted(signatures.items()):
        present = {target for targets in forms.values() for target in targets}
        if absent := slices.keys() - present:
            yield f"{name} is missing on {_listed(absent)}"
        if len(forms) > 1:
            listed = "; ".join(f"{form} on {' '.join(targets)}" for form, targets in forms.items())
            yield f"{name} has different signatures: {listed}"
