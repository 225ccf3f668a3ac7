"""NVIDIA machine code: an ELF file whose .nv.info sections describe its kernels."""

import math
import re
import struct
from collections import defaultdict

from polykern.readers.blob import Blob, text
from polykern.readers.elf import Elf
from polykern.readers.model import Kernel, Param

MACHINE = 190

_ENTRY = 0x10  # In st_other.
_MAX_THREADS, _ACCELERATED, _BLOCK, _STACK, _REGISTERS = 0x05, 0x09, 0x10, 0x12, 0x2F
_PARAM, _WIDE_PARAM = 0x17, 0x45


def target(image: Blob) -> str:
    elf = Elf(image)
    flags, abi = elf.header["e_flags"], elf.header["e_ident"]["EI_ABIVERSION"]
    if abi > 8:
        raise image.error(f"unknown cubin ABI version {abi}")
    if abi < 8:
        return f"sm_{flags & 0xFF}" + "a" * bool(flags & 0x800 and flags & 0xFF >= 90)
    name = f"sm_{flags >> 8 & 0xFF}"
    if flags & 0x8 or any(
        value[:1] == b"\1" for value in _records(elf, ".nv.compat")[_ACCELERATED]
    ):
        return name + "a"
    # Only the compiler's recorded options tell sm_100f from sm_100.
    return name + "f" * (f"-arch {name}f".encode() in elf.data(".note.nv.tkinfo"))


def toolchain(image: Blob) -> tuple[str, int]:
    """The toolkit that built it, and the oldest driver that loads it."""
    elf = Elf(image)
    # Up to ABI 7, e_version is the toolkit's.
    (version,) = image.unpack("<I", 20, "the ELF header")
    if found := re.search(r"release \S+ V((\d{1,3})[\d.]*)", text(elf.data(".note.nv.tkinfo"))):
        return f"CUDA {found[1]}", 1000 * int(found[2])
    if version > 1:
        return f"CUDA {version // 10}.{version % 10}", version // 10 * 1000
    return "", 0


def kernels(image: Blob) -> list[Kernel]:
    elf = Elf(image)
    symbols = list(elf.symbols(".symtab"))
    info = _records(elf, ".nv.info")
    with image.parsing(".nv.info record"):
        registers, stack = (
            dict(struct.unpack("<II", value) for value in info[key]) for key in (_REGISTERS, _STACK)
        )
        return [
            _kernel(elf, name, registers.get(index), stack.get(index))
            for index, (name, other, section) in enumerate(symbols)
            if other & _ENTRY and section
        ]


def source(image: Blob) -> Blob:
    """The PTX that a cubin with line information keeps, as Triton's do. Empty in others."""
    return image.holding(Elf(image).data(".nv_debug_ptx_txt").replace(b"\0", b"\n"))


def _kernel(elf: Elf, name: str, registers: int | None, stack: int | None) -> Kernel:
    info = _records(elf, f".nv.info.{name}")
    sizes = {}
    for key in (_PARAM, _WIDE_PARAM):
        for value in info[key]:
            ordinal, bits = struct.unpack("<4xH2xI", value)
            sizes[ordinal] = bits >> 18 if key == _PARAM else bits & 0xFFFF
    limit, block = (
        struct.unpack("<III", info[key][0]) if info[key] else None for key in (_MAX_THREADS, _BLOCK)
    )
    shared = elf.named.get(f".nv.shared.{name}")
    return Kernel(
        name=name,
        warp_size=32,
        params=tuple(Param(sizes[ordinal]) for ordinal in range(len(sizes))),
        registers=registers,
        shared_bytes=shared.size if shared else 0,
        local_bytes=stack,
        max_threads=math.prod(limit) if limit else None,
        block=block,
    )


def _records(elf: Elf, section: str) -> defaultdict[int, list[bytes]]:
    """Values by attribute. A record is a format, an attribute, and a value or (format 4) a size."""
    data, at = elf.data(section), 0
    records = defaultdict(list)
    while at + 4 <= len(data):
        form, attribute, size = struct.unpack_from("<BBH", data, at)
        start, at = (at + 4, at + 4 + size) if form == 4 else (at + 2, at + 4)
        records[attribute].append(data[start:at])
    if at != len(data):
        raise elf.blob.error(f"corrupt: section {section} ends inside a record")
    return records
