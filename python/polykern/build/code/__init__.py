"""Code objects among a library's sources. Planning needs the standard library alone."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from polykern.build._util import update
from polykern.targets import Target, parse_targets

SUFFIXES = (".cubin", ".hsaco", ".co", ".ptx")


def driver_file(folder: Path, target: Target) -> Path:
    """Where the build leaves the oldest driver that a slice's objects need."""
    return folder / f"{target.slug}.code.driver"


def plan(
    folder: Path, sources: Mapping[Target, list[Path]], declared: list[str]
) -> dict[str, Iterable[object]]:
    """Variables that put a generated source in the objects' place. They may not exist yet.

    `declared` are the project's own targets, of which one build may make only some.
    """
    objects = {t: [s for s in files if s.suffix in SUFFIXES] for t, files in sources.items()}
    inputs = sorted({path for paths in objects.values() for path in paths})
    if not inputs:
        return {"code_inputs": []}
    generated = {target: folder / f"{target.slug}.code.cpp" for target in sources}
    rest = {t: [s for s in dict.fromkeys(files) if s not in inputs] for t, files in sources.items()}
    slices = {
        target.name: {
            "objects": list(map(str, objects[target])),
            "has_sources": bool(rest[target]),
            "source": str(generated[target]),
            "driver": str(driver_file(folder, target)),
        }
        for target in sources
    }
    known = parse_targets([*declared, *slices], present=slices.keys)
    file = update(folder / "code.json", json.dumps({"declared": known, "slices": slices}, indent=1))
    metadata = filter(Path.exists, (path.with_suffix(".json") for path in inputs))
    return {
        "code_inputs": [file, *inputs, *metadata, *sorted(Path(__file__).parent.glob("*.py"))],
        "code_sources": generated.values(),
        "sources": [*(source for files in rest.values() for source in files), *generated.values()],
        **{f"{target.slug}_sources": [*rest[target], generated[target]] for target in sources},
    }
