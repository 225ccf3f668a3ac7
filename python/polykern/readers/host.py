"""Shared objects, executables and object files: ELF files that carry GPU code in sections."""

from functools import partial
from itertools import chain

from polykern.readers import bundle, embedded, fatbin, notes, objects
from polykern.readers.blob import Blob
from polykern.readers.elf import Elf, Section
from polykern.readers.model import Binary, Code, Symbols

# Code objects built elsewhere. Each is this magic, a 64-bit size and its bytes.
OBJECTS_SECTION = ".polykern.code"
OBJECT_MAGIC = b"polykern"

_FORMATS = {"ET_REL": "object file", "ET_EXEC": "executable", "ET_DYN": "shared object"}
_CONTAINERS = {
    ".nv_fatbin": fatbin.unit,
    "__nv_relfatbin": fatbin.unit,
    ".hip_fatbin": bundle.unit,
}
_BUNDLE_PREFIX = bundle.PLAIN.decode()


def read(blob: Blob) -> Binary:
    elf = Elf(blob)
    blob.budget.count(len(elf.sections))
    elf.whole()
    kind = _FORMATS.get(elf.header["e_type"], "ELF file")
    binary = Binary(path=blob.name, format=kind, size=blob.size, symbols=partial(_symbols, elf))
    binary.machine = str(elf.header["e_machine"]).removeprefix("EM_").lower()
    unlinked: list[Code] = []
    # Each signature costs a pass over the data, and what nvcc built holds none of clang's bundles.
    bundles = ".hip_fatbin" in elf.named or ".nv_fatbin" not in elf.named
    # In file order, so that a compressed file is expanded forward.
    for section in sorted(elf.sections, key=lambda section: section.offset):
        if section.name in _CONTAINERS:
            if not _relinked(elf, section):
                binary.units += elf.window(section).records(_CONTAINERS[section.name])
        elif section.name.startswith(_BUNDLE_PREFIX):
            name = section.name.removeprefix(_BUNDLE_PREFIX)
            unlinked += bundle.unlinked(name, elf.window(section))
        elif section.name == ".llvm.offloading":
            unlinked += chain(*elf.window(section).records(bundle.offload_binary))
        elif section.name == OBJECTS_SECTION:
            binary.objects += elf.window(section).records(_object)
        elif section.name in embedded.SECTIONS and section.has_contents:
            binary.objects += embedded.search(elf.window(section), bundles=bundles)
        elif section.name == notes.SECTION:
            binary.slices, binary.ops = notes.read(elf)
    binary.units = [unit for unit in [*binary.units, unlinked] if unit]
    if not binary.codes:
        _explain_absence(elf)
    links = elf.dynamic()
    binary.needed = [name for tag, name in links if tag == "DT_NEEDED"]
    binary.soname = dict(links).get("DT_SONAME")
    return binary


def _relinked(elf: Elf, section: Section) -> bool:
    """A finished link leaves the device linker's inputs behind, beside its output."""
    linked = elf.header["e_type"] != "ET_REL" and ".nv_fatbin" in elf.named
    return linked and section.name == "__nv_relfatbin"


def _object(blob: Blob) -> tuple[Code, int]:
    magic, size = blob.unpack("<8sQ", 0, "a code object's header")
    code = magic == OBJECT_MAGIC and objects.read(blob.window(16, size, "a code object"))
    if not code:
        raise blob.error(f"corrupt: {OBJECTS_SECTION} holds something that is no code object")
    return code, 16 + size


def _explain_absence(elf: Elf) -> None:
    """A file that registers GPU code must not pass for one without any."""
    for name in (".hipFatBinSegment", ".nvFatBinSegment"):
        if name in elf.named:
            if elf.window(elf.named[name]).peek(0, 4) in (b"HIPK", b"KPIH"):
                raise elf.blob.error("its GPU code is in a .kpack archive, which cannot be read")
            if not elf.named.keys() & _CONTAINERS:
                raise elf.blob.error(f"has {name}, but the section with its GPU code is missing")


def _symbols(elf: Elf) -> Symbols:
    table = ".dynsym" if ".dynsym" in elf.named else ".symtab"
    symbols = [(name, index) for name, _, index in elf.symbols(table) if name]
    return Symbols(
        defined=frozenset(name for name, index in symbols if index),
        undefined=frozenset(name for name, index in symbols if not index),
    )
