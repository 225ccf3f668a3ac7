"""The build step that turns code objects into one C++ source per slice, with an op per kernel."""

import json
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from polykern.build._util import update
from polykern.build.code.foreign import CodeObject, Launchable, identifier, read
from polykern.errors import BuildError
from polykern.readers import Param
from polykern.readers.host import OBJECT_MAGIC, OBJECTS_SECTION

_TAKES = {
    "pointer": ("pointer",),
    "integer": ("integer",),
    "float": ("real",),
    "word": ("pointer", "integer"),
    "value": ("integer", "real"),
    "any": ("pointer", "integer", "real"),
}
_ESCAPES = [f"\\{byte:03o}" for byte in range(256)]


def main(argv: list[str]) -> None:
    """Reads the plan's file: the library's `declared` targets, and each slice's `objects`."""
    settings = json.loads(Path(argv[0]).read_bytes())
    slices = settings["slices"]
    paths = dict.fromkeys(path for piece in slices.values() for path in piece["objects"])
    found = _distinguished([read(Path(path)) for path in paths])
    for code in found:
        if code.target not in settings["declared"]:
            raise BuildError(
                f"{code.path} is code for {code.target}, which is not among the targets "
                f"({' '.join(settings['declared'])}); add it to them"
            )
        if code.target in slices and str(code.path) not in slices[code.target]["objects"]:
            raise BuildError(f"{code.path} is code for {code.target}, which its FOR leaves out")
    for target, piece in slices.items():
        own = [code for code in found if code.target == target]
        if not own and not piece["has_sources"]:
            raise BuildError(f"no source or code object is for {target}")
        Path(piece["source"]).write_text("\n".join(_source(own)) + "\n")
        update(Path(piece["driver"]), str(max((code.driver for code in own), default=0)))


def _distinguished(found: list[CodeObject]) -> list[CodeObject]:
    """Triton gives all forms of a kernel one name. Such kernels take their files' names."""
    shared = {name for _, name in _repeated(found)}
    found = [
        replace(code, kernels=[replace(code.kernels[0], name=_stem(code.path))])
        if len(code.kernels) == 1 and code.kernels[0].name in shared
        else code
        for code in found
    ]
    for target, name in _repeated(found):
        files = (c.path for c in found if c.target == target and name in _names(c))
        raise BuildError(f"{' and '.join(map(str, files))} each have a kernel {name} for {target}")
    return found


def _stem(path: Path) -> str:
    return identifier(path.name.partition(".")[0])


def _names(code: CodeObject) -> list[str]:
    return [entry.name for entry in code.kernels]


def _repeated(found: list[CodeObject]) -> list[tuple[str, str]]:
    uses = Counter((code.target, name) for code in found for name in _names(code))
    return [key for key, count in uses.items() if count > 1]


def _source(found: list[CodeObject]) -> Iterator[str]:
    yield "#include <polykern/kernel.h>\n#include <polykern/kernel/code.h>"
    yield "using namespace pk::detail;\nnamespace {"
    entries = []
    for index, code in enumerate(found):
        header = OBJECT_MAGIC + struct.pack("<Q", len(code.data))
        # The literal's final NUL is the one that PTX needs.
        yield f'[[gnu::section("{OBJECTS_SECTION}"), gnu::aligned(16)]]'
        yield f"const char image_{index}[] = {_literal(header + code.data)};"
        entries += [(entry, f"image_{index} + {len(header)}") for entry in code.kernels]
    for index, (entry, _) in enumerate(entries):
        params = entry.kernel.params
        listed = ", ".join(map(_parameter, params))
        yield f"const std::array<Parameter, {len(params)}> parameters_{index}{{{{{listed}}}}};"
        listed = ", ".join(map(str, entry.scratch))
        yield f"const std::array<int64_t, {len(entry.scratch)}> scratch_{index}{{{listed}}};"
    rows = ",\n".join(_kernel(index, entry, image) for index, (entry, image) in enumerate(entries))
    yield f"std::array<ObjectKernel, {len(entries)}> kernels{{{{\n{rows}}}}};\n}}"
    yield "std::span<ObjectKernel> pk::detail::object_kernels() { return kernels; }"
    for index, (entry, _) in enumerate(entries):
        yield _op(index, entry)


def _kernel(index: int, entry: Launchable, image: str) -> str:
    block = ", ".join(map(str, entry.kernel.block or (0, 0, 0)))
    needs = (
        f".block = {{{block}}}, .shared_bytes = {entry.shared_bytes}, .cluster = {entry.cluster}, "
        f".cooperative = {entry.cooperative:d}, .dependent = {entry.dependent:d}"
    )
    code = f"{image}, {_literal(entry.kernel.name.encode())}"
    limit = entry.kernel.max_threads or 0
    return (
        f'{{"{entry.name}", {{{code}}}, parameters_{index}, {limit}, {{{needs}}}, scratch_{index}}}'
    )


def _parameter(param: Param) -> str:
    takes = " | ".join(f"Parameter::{kind}" for kind in _TAKES[param.kind])
    dtype = f'pk::dtype_named("{param.dtype or ""}")'
    return f'{{"{_described(param)}", {param.size}, {takes}, {dtype}, {param.is_read_only:d}}}'


def _described(param: Param) -> str:
    if param.kind == "pointer":
        return f"an array of {param.dtype}" if param.dtype else "an array"
    if param.dtype:
        return f"a scalar of {param.dtype}"
    nouns = {"integer": "an integer", "float": "a float", "word": "an array or integer"}
    if param.kind == "any" and param.size == 8:
        return "an array or a value of 8 bytes"
    return f"{nouns.get(param.kind, 'a value')} of {param.size} bytes"


def _op(index: int, entry: Launchable) -> str:
    # Only some objects name their parameters, and an op has one signature on every target.
    names = [f"arg{position}" for position in range(len(entry.kernel.params))]
    declared = ", ".join(f"Any {name}" for name in [*names, "grid", "block"])
    values = ", ".join(f"{name}.value" for name in names)
    lines = [f"{n}: {_described(p)}" for n, p in zip(names, entry.kernel.params, strict=True)]
    doc = "\n".join([f"Launches the kernel {entry.kernel.name} from a code object.", *lines])
    exported = ", ".join(map(json.dumps, [*names, "grid", "block=None", "shared_bytes=0"]))
    return (
        f"static void op_{index}({declared}, int64_t shared) {{\n"
        f"  kernels[{index}].call<{len(names)}>({{{values}}}, grid, block, shared);\n}}\n"
        f"PK_EXPORT_AS({entry.name}, op_{index}, {exported}, pk::doc({_literal(doc.encode())}));"
    )


def _literal(data: bytes) -> str:
    return '"' + data.decode("latin-1").translate(_ESCAPES) + '"'
