"""Joining the builds of a kernel package, and splitting them into the wheels of a release."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from polykern.errors import BuildError
from polykern.package.archive import Headers, Wheel
from polykern.package.binaries import POLICY, Binary, check_portable, libraries, targets_in
from polykern.package.project import CORE, ROCM_MACHINE, architecture, targets_on
from polykern.targets import lookup

MANIFEST = "polykern.manifest"

_SOURCES = "polykern-sources.json"  # In a part's .dist-info.
# Metadata that is true only of the wheel with the Python package in it.
_FRONT_FIELDS = ("requires-dist", "provides-extra", "import-name", "import-namespace", "dynamic")


def as_part(whole: Wheel, sources: Mapping[str, str]) -> Wheel:
    """A wheel for `join`. Its build tag lets the parts of a release share a folder."""
    info = whole.info | {_SOURCES: json.dumps(sources, sort_keys=True).encode()}
    return replace(fat(whole), build=f"0_{lookup(targets_in(whole)[0]).slug}", info=info)


def join(parts: Mapping[str, Wheel], targets: Sequence[str]) -> list[Wheel]:
    """One checked wheel per machine, which holds exactly `targets` if any are given."""
    parts = {name: _without_manifests(part) for name, part in parts.items()}
    _check_agreement(parts)
    machines: dict[str, dict[str, Wheel]] = defaultdict(dict)
    for name, part in parts.items():
        if not part.tag.startswith("py3-none-"):
            raise BuildError(f'{name} is tied to one Python; set wheel.py-api = "py3" for it')
        if not (found := libraries(part)):
            raise BuildError(f"{name} holds no polykern library; CMake must call polykern_install")
        machines[found[0].machine][name] = part
    return [_merge(machine, group, targets) for machine, group in sorted(machines.items())]


def _without_manifests(part: Wheel) -> Wheel:
    kept = {path: data for path, data in part.files.items() if PurePosixPath(path).name != MANIFEST}
    return replace(part, files=kept)


def _check_agreement(parts: Mapping[str, Wheel]) -> None:
    """All parts have one Python package and one metadata, and came from the same sources."""
    shared, sources = {}, {}
    for name, part in parts.items():
        own = {library.path for library in libraries(part)}
        shared[name] = {
            "the name and version": f"{part.name} {part.version}".encode(),
            "the metadata": repr((part.headers, part.description)).encode(),
            "the list of files": repr(sorted(part.files.keys() - own)).encode(),
        }
        sources[name] = json.loads(part.info.get(_SOURCES, b"{}"))
    _union(shared)
    _union(sources)


def _union(contents: Mapping[str, Mapping[str, bytes]]) -> dict[str, bytes]:
    seen: dict[str, tuple[str, bytes]] = {}
    for name, files in contents.items():
        for path, data in files.items():
            first, expected = seen.setdefault(path, (name, data))
            if data != expected:
                raise BuildError(
                    f"{first} and {name} differ in {path}, so they are not parts of one release"
                )
    return {path: data for path, (_, data) in seen.items()}


def _merge(machine: str, parts: Mapping[str, Wheel], targets: Sequence[str]) -> Wheel:
    first = next(iter(parts.values()))
    whole = replace(
        first,
        tag=f"py3-none-{POLICY}_{machine}",
        files=_union({name: part.files for name, part in parts.items()}),
        info={name: data for name, data in first.info.items() if name != _SOURCES},
        executables=frozenset().union(*(part.executables for part in parts.values())),
    )
    built = set(targets_in(whole))
    expected = set(targets_on(machine, targets)) if targets else built
    if missing := sorted(expected - built):
        raise BuildError(f"no {machine} part holds {', '.join(missing)}")
    if surplus := sorted(built - expected):
        raise BuildError(f"the {machine} parts hold undeclared targets: {', '.join(surplus)}")
    check_portable(whole)
    return whole


def fat(whole: Wheel) -> Wheel:
    manifests = _manifests(whole, {library.path: whole.name for library in libraries(whole)})
    return replace(whole, files=whole.files | manifests)


def split(whole: Wheel, targets: Sequence[str]) -> list[Wheel]:
    """The core wheel, one wheel per architecture, and the wheel that depends on them all."""
    owners = {library.path: f"{whole.name}-{_suffix(library)}" for library in libraries(whole)}
    core_name = f"{whole.name}-{CORE}"
    files: dict[str, dict[str, bytes]] = defaultdict(dict)
    for path, data in (whole.files | _manifests(whole, owners)).items():
        files[owners.get(path, core_name)][path] = data
    # An extra may name the project itself, and must not bring in every architecture for that.
    itself = re.compile(rf"^{re.sub(r'[-_.]+', '[-_.]+', whole.name)}(?=\s*\[)", re.I)
    headers = [
        (key, itself.sub(core_name, value) if key == "Requires-Dist" else value)
        for key, value in whole.headers
    ]
    core = replace(whole, name=core_name, headers=headers, files=files.pop(core_name))

    common = [(key, value) for key, value in headers if key.lower() not in _FRONT_FIELDS]
    licenses = {name: data for name, data in whole.info.items() if name.startswith("licenses/")}
    bare = replace(whole, files={}, info=licenses)
    common.append(("Requires-Dist", f"{core.name}=={whole.version}"))
    summary = f"GPU code for {whole.name}. To get it for every GPU, install {whole.name}.\n"
    others = [
        replace(bare, name=name, headers=common, description=summary, files=files[name])
        for name in sorted(files)
    ]
    meta = replace(bare, headers=common + _meta_headers(whole, targets or targets_in(whole)))
    return [core, *others, meta]


def _suffix(library: Binary) -> str:
    first, *others = {architecture(target) for target in library.targets}
    if others:
        raise BuildError(
            f"{library.path} holds several architectures, so it fits a fat wheel only; "
            "add PER_TARGET to its polykern_add_library"
        )
    return first


def _meta_headers(whole: Wheel, targets: Sequence[str]) -> Headers:
    """These are the same on every machine, as resolvers read one wheel's and trust it for all."""
    markers = {"cuda": "", "hip": f'; platform_machine == "{ROCM_MACHINE}"'}
    requirements = {
        f"{whole.name}-{architecture(name)}=={whole.version}{markers[platform]}"
        for name in targets
        if (platform := lookup(name).platform) in markers
    }
    headers = [("Requires-Dist", requirement) for requirement in sorted(requirements)]
    for extra in (value for key, value in whole.headers if key == "Provides-Extra"):
        requirement = f'{whole.name}-{CORE}[{extra}]=={whole.version}; extra == "{extra}"'
        headers += [("Provides-Extra", extra), ("Requires-Dist", requirement)]
    return headers


def _manifests(whole: Wheel, owners: Mapping[str, str]) -> dict[str, bytes]:
    """For each folder, the list of the libraries of this build, and of their wheels."""
    manifests: dict[str, bytes] = defaultdict(lambda: b"polykern-manifest 1\n")
    for library in libraries(whole):
        if not library.build_id:
            raise BuildError(f"{library.path} has no build ID; do not link it with --build-id=none")
        path = PurePosixPath(library.path)
        command = f"pip install {owners[library.path]}=={whole.version}"
        for target in library.targets:
            row = f"{target}\t{path.name}\t{library.build_id}\t{command}\n"
            manifests[str(path.with_name(MANIFEST))] += row.encode()
    return dict(manifests)
