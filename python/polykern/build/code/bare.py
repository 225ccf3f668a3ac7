"""`polykern build --bare`: the code objects themselves, for other loaders."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from polykern.build.project import StrPath, build
from polykern.errors import BuildError
from polykern.readers import Binary, Code, objects, scan
from polykern.targets import lookup, parse_targets

_SUFFIXES = (".so", ".cubin", ".hsaco", ".ptx")


def emit(
    sources: Iterable[StrPath], targets: str | Iterable[str], output: StrPath, **options: Any
) -> list[Path]:
    """Write OUTPUT.TARGET.cubin, .hsaco or .ptx for each target, and return the files.

    They come out of a library, so they are compiled exactly as its slices are.
    """
    names, output = parse_targets(targets), Path(output)
    if hosts := [name for name in names if lookup(name).platform == "cpu"]:
        raise BuildError(f"{hosts[0]} has no code objects; leave it out of a bare build")
    images: dict[str, list[tuple[str, bytes]]] = {name: [] for name in names}

    def visit(binary: Binary) -> None:
        for code in binary.codes:
            if code.target in images and objects.kernels(code):
                images[code.target].append((code.kind, _contents(code)))

    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "libbare.so")
        options |= {"per_target": False, "build_dir": options.get("build_dir") or folder + "/build"}
        if problems := scan(build(sources, names, library, **options), visit):
            raise BuildError("\n".join(problems))
    files = {}
    for target, found in images.items():
        if not found:
            raise BuildError(f"the sources hold no kernel for {target}")
        if len(found) > 1:
            raise BuildError(
                f"{len(found)} sources hold kernels for {target}; build them one at a time, or "
                "link them into one object with --relocatable"
            )
        ((kind, data),) = found
        files[_name(output, target, kind, is_alone=len(names) == 1)] = data
    output.parent.mkdir(parents=True, exist_ok=True)
    for file, data in files.items():
        file.write_bytes(data)
    return list(files)


def _contents(code: Code) -> bytes:
    data = code.image().whole("a code object")
    return data.rstrip(b"\0") if code.kind == "ptx" else data


def _name(output: Path, target: str, kind: str, *, is_alone: bool) -> Path:
    if is_alone and output.suffix == f".{kind}":
        return output
    stem = output.stem if output.suffix in _SUFFIXES else output.name
    return output.with_name(f"{stem}.{lookup(target).slug}.{kind}")
