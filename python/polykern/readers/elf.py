"""The parts of an ELF file that the readers use, through pyelftools."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_SH_TYPE_BASE

from polykern.readers.blob import Blob, text

MAGIC = b"\x7fELF"

_OS_TYPES = ENUM_SH_TYPE_BASE["SHT_LOOS"]


@dataclass(frozen=True, slots=True)
class Section:
    name: str
    type: int
    offset: int
    size: int
    link: int

    @property
    def has_contents(self) -> bool:
        return self.type != ENUM_SH_TYPE_BASE["SHT_NOBITS"]


class Elf:
    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        blob.window(0, 52, "the ELF header")
        with blob.parsing("ELF header"):
            self._file = ELFFile(blob.open())
        self.header = self._file.header

    @cached_property
    def sections(self) -> list[Section]:
        start, stride = self.header["e_shoff"], self.header["e_shentsize"]
        if not start:
            raise self.blob.error("its section table was stripped, so GPU code cannot be found")
        what = "the section table"
        self.blob.window(start, stride * max(self.header["e_shnum"], 1), what)
        layout = self._layout("II16xQQI20x", "II8xIII12x")
        with self.blob.parsing("ELF section table"):
            count = self._file.num_sections()
            headers = list(layout.iter_unpack(self.blob.read(start, count * stride, what)))
            _, _, offset, size, _ = headers[self._file.get_shstrndx()]
        if stride != layout.size:
            raise self.blob.error(f"corrupt: its section headers take {stride} bytes each")
        names = self.blob.read(offset, size, "the section names")
        return [Section(self._string(names, name), *fields) for name, *fields in headers]

    @cached_property
    def named(self) -> dict[str, Section]:
        return {section.name: section for section in self.sections}

    def whole(self) -> Blob:
        """All that the tables describe. Refuses a file that ends earlier."""
        header = self.header
        ends = [
            header["e_phoff"] + header["e_phnum"] * header["e_phentsize"],
            header["e_shoff"] + len(self.sections) * header["e_shentsize"],
            # Some of NVIDIA's own section types have a size but no contents.
            *(s.offset + s.size for s in self.sections if s.has_contents and s.type < _OS_TYPES),
        ]
        return self.blob.window(0, max(ends), "the ELF file")

    def window(self, section: Section) -> Blob:
        if not section.has_contents:
            raise self.blob.error(f"section {section.name} was stripped of its contents")
        return self.blob.window(section.offset, section.size, f"section {section.name}")

    def data(self, name: str) -> bytes:
        """A section's bytes; none if there is no such section."""
        return self._data(self.named[name]) if name in self.named else b""

    def notes(self, name: str, owner: str) -> list[tuple[int, bytes]]:
        """The type and descriptor of the owner's notes in a section."""
        data, layout = self.data(name), self._layout("III", "III")
        found, at = [], 0
        while at + layout.size <= len(data):
            owner_size, size, kind = layout.unpack_from(data, at)
            at += layout.size
            start = at + (owner_size + 3) // 4 * 4
            if start + size > len(data):
                raise self.blob.error(f"corrupt: a note overruns section {name}")
            if text(data[at : at + owner_size].partition(b"\0")[0]) == owner:
                found.append((kind, data[start : start + size]))
            at = start + (size + 3) // 4 * 4
        return found

    def dynamic(self) -> list[tuple[str, str]]:
        """The DT_NEEDED and DT_SONAME entries."""
        section = self.named.get(".dynamic")
        if section is None or not section.has_contents:
            return []
        layout = self._file.structs.Elf_Dyn
        table, stride = self._data(section), layout.sizeof()
        strings = self.window(self._linked(section))
        with self.blob.parsing("dynamic section"):
            tags = [layout.parse(table[at : at + stride]) for at in range(0, len(table), stride)]
        return [
            (tag["d_tag"], self._string(strings.peek(tag["d_val"], 4096), 0))
            for tag in tags
            if tag["d_tag"] in ("DT_NEEDED", "DT_SONAME")
        ]

    def symbols(self, name: str) -> Iterator[tuple[str, int, int]]:
        """Each symbol's name, st_other and section index."""
        if name not in self.named:
            return
        layout = self._layout("IxBH16x", "I9xBH")
        table, strings = self.data(name), self._data(self._linked(self.named[name]))
        if len(table) % layout.size:
            raise self.blob.error(f"corrupt: section {name} ends inside a symbol")
        for start, other, index in layout.iter_unpack(table):
            yield self._string(strings, start), other, index

    def _layout(self, wide: str, narrow: str) -> struct.Struct:
        """Long tables are unpacked in bulk, which is many times faster than pyelftools."""
        order = "<" if self._file.little_endian else ">"
        return struct.Struct(order + (wide if self._file.elfclass == 64 else narrow))

    def _data(self, section: Section) -> bytes:
        return self.window(section).whole(f"section {section.name}")

    def _linked(self, section: Section) -> Section:
        if section.link >= len(self.sections):
            raise self.blob.error(f"corrupt: section {section.name} has no string table")
        return self.sections[section.link]

    def _string(self, table: bytes, start: int) -> str:
        end = table.find(b"\0", start)
        if end < 0:
            raise self.blob.error("corrupt: a name lies outside its string table")
        self.blob.budget.spend(end - start)  # Names may overlap, so they expand too.
        return text(table[start:end])
