"""What binaries hold, per target: the data behind `polykern inspect`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from polykern.readers import Binary, Code, Kernel, objects, scan
from polykern.reports.terminal import cuda_version


@dataclass(kw_only=True)
class TargetContents:
    target: str
    kind: str
    objects: int = 0
    bytes: int = 0
    stored_bytes: int = 0
    toolchain: str = ""
    driver: str = ""
    kernels: list[Kernel] | None = None


@dataclass
class OpContents:
    name: str
    signature: str
    doc: str
    targets: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class FileContents:
    path: str
    format: str
    bytes: int
    libraries: list[str]
    needed: list[str]
    units: int
    targets: list[str]
    code: list[TargetContents]
    ops: list[OpContents]


@dataclass
class Contents:
    """`files` are the binaries with GPU code or slices; `others` counts the rest."""

    targets: list[str] = field(default_factory=list)
    files: list[FileContents] = field(default_factory=list)
    others: int = 0
    errors: list[str] = field(default_factory=list)


def inspect(paths: Iterable[str | os.PathLike[str]], *, kernels: bool = False) -> Contents:
    contents = Contents()

    def visit(binary: Binary) -> None:
        if binary.codes or binary.slices:
            contents.files.append(_file(binary, kernels))
        else:
            contents.others += 1

    contents.errors = scan(paths, visit)
    contents.targets = sorted({target for file in contents.files for target in file.targets})
    return contents


def by_target(binary: Binary) -> dict[str, list[Code]]:
    groups = defaultdict(list)
    for code in binary.codes:
        groups[code.target].append(code)
    return groups


def natural(name: str) -> list[str]:
    """A sort key that puts sm_90 before sm_100, and gfx90a before gfx942 and gfx1100."""
    return [word.zfill(8) for word in re.split(r"(?<=gfx)([\da-f]+)|(\d+)", name) if word]


def _file(binary: Binary, kernels: bool) -> FileContents:
    rows = {target: _row(binary, codes) for target, codes in by_target(binary).items()}
    for piece in binary.slices:
        kind = "cpu" if piece.target.startswith("cpu") else "host"
        row = rows.setdefault(piece.target, TargetContents(target=piece.target, kind=kind))
        row.toolchain = piece.toolchain
        if piece.driver:
            is_hip = piece.target.startswith("gfx")
            row.driver = f"HIP {piece.driver}" if is_hip else cuda_version(piece.driver)
    if kernels:
        for code in binary.codes:
            if (found := objects.kernels(code)) is not None:
                row = rows[code.target]
                row.kernels = row.kernels or []
                row.kernels += found
    ops: dict[str, OpContents] = {}
    for op in binary.ops:
        entry = ops.setdefault(op.signature, OpContents(op.name, op.signature, op.doc))
        entry.targets = sorted({*entry.targets, op.target})
    return FileContents(
        path=binary.path,
        format=binary.format,
        bytes=binary.size,
        libraries=sorted({piece.library for piece in binary.slices}),
        needed=binary.needed,
        units=len(binary.units),
        targets=sorted(rows),
        code=[rows[target] for target in sorted(rows, key=natural)],
        ops=[ops[signature] for signature in sorted(ops)],
    )


def _row(binary: Binary, codes: list[Code]) -> TargetContents:
    toolchain, driver = objects.provenance(codes)
    hip = re.search(r"libamdhip64\S*\.so\.(\d+)", " ".join(binary.needed))
    return TargetContents(
        target=codes[0].target,
        kind=codes[0].kind,
        objects=len(codes),
        bytes=sum(code.size for code in codes),
        stored_bytes=sum(code.stored for code in codes),
        toolchain=toolchain,
        driver=cuda_version(driver) if driver else f"HIP {hip[1]}" if hip else "",
    )
