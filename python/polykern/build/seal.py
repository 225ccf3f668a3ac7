"""Seals a slice: one target's objects become one object that shares nothing with any other.

docs/format.md gives the reason for each step.
"""

import json
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from polykern.build import stubs, vendor
from polykern.build._util import run
from polykern.errors import BuildError

_SCRIPT = """
SECTIONS {
  .eh_frame 0 : { *(.eh_frame) }
  .note.polykern 0 : { *(.note.polykern.slice) *(.note.polykern) }
  .pk_init 0 : {
    *(.pk_init.start)
    pk_init_begin = .;
    *(SORT_BY_INIT_PRIORITY(.init_array.*)) *(.init_array)
    pk_init_end = .;
    *(.fini_array*)
  }
  /DISCARD/ : { *(.llvm_addrsig) }
}
"""
# What pk::launch and nvcc's own code use. `<<<…>>>` adds __cudaPushCallConfiguration.
_IDLE_CUDA_CALL = re.compile(
    r"__cuda(Register.*|Unregister.*|InitModule|GetKernel|LaunchKernel.*|PopCallConfiguration)"
    r"|cudaGet(LastError|ErrorString|FuncBySymbol)"
)
_SYMBOL = re.compile(r"^ *\d+: \w+ +\w+ (\w+) +(GLOBAL|WEAK|UNIQUE) .* (\w+) (\S+)$", re.M)
_NOTES_SIZE = re.compile(r"\] \.note\.polykern +\w+ +\w+ \w+ (\w+) ")


@dataclass(frozen=True, kw_only=True)
class Seal:
    """What the plan tells the sealer about one slice."""

    note: dict[str, str]
    platform: str
    sonames: dict[str, str]
    """By name, the vendor libraries that the slice may call."""
    device_link: list[str]
    """With relocatable device code, the command that links it, less its input and output."""
    path: list[str]
    """Folders in which that command finds its tools."""
    archives: list[str]
    tools: dict[str, str]
    code_driver: str = ""
    """With code objects, the file that holds the oldest driver that they need."""


@dataclass(frozen=True)
class Symbol:
    kind: str
    binding: str
    section: str
    name: str


def main(argv: list[str]) -> None:
    settings, listed, output = map(Path, argv)
    objects = [Path(os.fsdecode(line)) for line in listed.read_bytes().splitlines()]
    seal(Seal(**json.loads(settings.read_bytes())), objects, output)


def seal(settings: Seal, objects: list[Path], output: Path) -> None:
    tools, entry = settings.tools, settings.note["entry"]
    with tempfile.TemporaryDirectory(dir=output.parent) as name:
        folder = Path(name)
        merged = folder / "merged.o"
        objects = _link_device_code(settings, objects, folder)
        table = symbols(tools["readelf"], *objects)
        undefined = _undefined(table)
        with objects[0].open("rb") as file:
            e_machine = int.from_bytes(file.read(20)[18:], "little")
        source = stubs.assembly(e_machine, _note(settings, objects), _imports(settings, undefined))
        (folder / "stubs.s").write_text(source)
        extras = _shared_memory(settings, undefined) + _error_checks(settings, table)
        (folder / "seal.ld").write_text(_SCRIPT + extras)
        run(tools["as"], "stubs.s", "-o", "stubs.o", cwd=folder)
        link = ["-r", "-d", "--force-group-allocation", f"--script={folder / 'seal.ld'}"]
        # The linker's errors name the last file for every symbol that is made local below.
        run(tools["ld"], *link, "-o", merged, *objects, *settings.archives, folder / "stubs.o")
        # objcopy localises a GNU_UNIQUE symbol only once it is weak.
        unique = [s.name for s in symbols(tools["readelf"], merged) if s.binding == "UNIQUE"]
        if unique:
            (folder / "unique").write_text("\n".join(unique) + "\n")
            run(tools["objcopy"], f"--weaken-symbols={folder / 'unique'}", merged)
        # nvcc names some local symbols after its temporary files, which differ from run to run.
        names = ["--wildcard", f"--keep-global-symbol={entry}", "--strip-unneeded-symbol=*tmpxft_*"]
        run(tools["objcopy"], *names, merged)
        _verify(settings, merged)
        merged.replace(output)


def symbols(readelf: str, *objects: Path) -> list[Symbol]:
    """The symbols that these objects share with others."""
    return [Symbol(*row) for row in _SYMBOL.findall(run(readelf, "-sW", *objects))]


def _note(settings: Seal, objects: list[Path]) -> dict[str, str]:
    needed = int(Path(settings.code_driver).read_text()) if settings.code_driver else 0
    sizes = _NOTES_SIZE.findall(run(settings.tools["readelf"], "-SW", *objects))
    return settings.note | {
        "driver": str(max(needed, int(settings.note["driver"]))),
        # The ops' notes follow this one. The loader skips them until it needs this slice.
        "op_bytes": str(sum(int(size, 16) for size in sizes)),
    }


def _undefined(table: list[Symbol]) -> list[Symbol]:
    defined = {symbol.name for symbol in table if symbol.section != "UND"}
    return list({s.name: s for s in table if s.name not in defined}.values())


def _link_device_code(settings: Seal, objects: list[Path], folder: Path) -> list[Path]:
    if not settings.device_link:
        return objects
    linked = folder / "device.o"
    path = os.pathsep.join([*settings.path, *os.get_exec_path()])
    run("env", f"PATH={path}", *settings.device_link, *objects, *settings.archives, "-o", linked)
    # clang's output holds the host code as well; nvcc's does not.
    return [linked] if settings.platform == "hip" else [*objects, linked]


def _imports(settings: Seal, undefined: list[Symbol]) -> dict[str, str]:
    imports = {}
    for name in sorted(symbol.name for symbol in undefined):
        if library := vendor.owner(name, settings.platform):
            if library.name not in settings.sonames:
                raise BuildError(
                    f"the {settings.note['target']} slice of {settings.note['library']} calls "
                    f"{name}; add `VENDOR_LIBRARIES {library.name}` to polykern_add_library, or "
                    f"`--vendor-library {library.name}` to polykern build"
                )
            imports[name] = settings.sonames[library.name]
    return imports


def _shared_memory(settings: Seal, undefined: list[Symbol]) -> str:
    """On the cpu, every `extern __shared__` array is the block's one buffer."""
    if settings.platform != "cpu":
        return ""
    names = [s.name for s in undefined if s.kind == "TLS" and not s.name.startswith("_ZSt")]
    return "".join(f'"{name}" = pk_cpu_dynamic_shared;\n' for name in sorted(names))


def _error_checks(settings: Seal, table: list[Symbol]) -> str:
    """Spares each call two questions to the CUDA runtime, if the slice gives it no work."""
    calls = [s.name for s in table if s.section == "UND" and re.match("_*cuda", s.name)]
    if settings.platform != "cuda" or not all(map(_IDLE_CUDA_CALL.fullmatch, calls)):
        return ""
    return "pk_leaves_no_cuda_error = pk_init_begin;\n"


def _verify(settings: Seal, sealed: Path) -> None:
    readelf = settings.tools["readelf"]
    table = symbols(readelf, sealed)
    sections = run(readelf, "-SW", sealed)
    shared = [s.name for s in table if s.section != "UND" and s.name != settings.note["entry"]]
    problem = ""
    if ".gnu.lto_" in sections:
        problem = "it was compiled with -flto, which would merge code across targets"
    elif shared:
        problem = f"{shared[0]} would be shared with other slices"
    elif re.search(r"INIT_ARRAY|FINI_ARRAY| \.[cd]tors| GROUP ", sections):
        problem = "its constructors would run on loading, or its sections merge with others"
    elif not settings.device_link and any(
        s.name.startswith(("__cudaRegisterLinkedBinary", "__hip_fatbin")) for s in table
    ):
        problem = "its device code is not linked; use RELOCATABLE in place of -rdc or -fgpu-rdc"
    if problem:
        raise BuildError(f"cannot seal the {settings.note['target']} slice: {problem}")
