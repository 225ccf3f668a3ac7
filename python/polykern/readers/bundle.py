"""clang's containers: offload bundles, plain or compressed, and offload binaries."""

import re
import struct
import zlib
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from polykern.readers.blob import Blob, text
from polykern.readers.expand import expanded, zstd, zstd_options
from polykern.readers.hsaco import ARCHITECTURE
from polykern.readers.model import Code, Kind

PLAIN = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED = b"CCOB"
OFFLOAD_BINARY = b"\x10\xff\x10\xad"

_SIZES = {1: "<I8x", 2: "<II8x", 3: "<QQ8x"}  # By version: total (not in 1), expanded, a hash.
_AMD_ID = re.compile(rf"-{ARCHITECTURE}-.*?-(gfx[\w-]+?)((?::\w+[+-])*)", re.ASCII)
_NVIDIA_ID = re.compile(r"-nvptx64-.*?-sm_(\d+[af]?)", re.ASCII)
_CHUNK = 1 << 16


def unit(blob: Blob) -> tuple[list[Code], int]:
    """The code in the bundle at the start of `blob`, and the bundle's size."""
    if blob.peek(0, 4) != COMPRESSED:
        return _entries(lambda: blob, 1)
    packed, method, size, stored = _compressed(blob)
    return _entries(partial(_unpack, packed, method, size), stored / max(size, 1))[0], stored


def unlinked(name: str, payload: Blob) -> list[Code]:
    """The code in an entry that an object file keeps in a section of its own."""
    bitcode = payload.peek(0, 2) == b"BC"
    image = partial(_image, lambda: payload, 0, payload.size)
    return _code(payload, name, image, payload.size, 1, bitcode=bitcode)


def offload_binary(blob: Blob) -> tuple[list[Code], int]:
    """The code in the offload binary at the start of `blob`, and the binary's size."""
    magic, version, size, entry = blob.unpack("<4sIQQ", 0, "an offload binary")
    if magic != OFFLOAD_BINARY or size < 32:
        raise blob.error("corrupt: its GPU code holds something that is no offload binary")
    if version != 1:
        raise blob.error(f"unknown offload binary version {version}")
    blob = blob.window(0, size, "an offload binary")
    table, count, start, length = blob.unpack("<8xQQQQ", entry, "an offload entry")
    pairs = blob.read(table, 16 * count, "an offload entry's strings")
    blob.budget.count(count)

    def string(offset: int) -> str:
        return text(blob.peek(offset, 256).partition(b"\0")[0])

    strings = {string(key): string(value) for key, value in struct.iter_unpack("<QQ", pairs)}
    name = f"offload-{strings.get('triple')}--{strings.get('arch')}"
    return unlinked(name, blob.window(start, length, "an offload image")), size


def _entries(contents: Callable[[], Blob], ratio: float) -> tuple[list[Code], int]:
    """The code in a plain bundle, and where the bundle ends."""
    blob = contents()
    magic, count = blob.unpack("<24sQ", 0, "a bundle header")
    if magic != PLAIN:
        raise blob.error("corrupt: its GPU code holds something that is no offload bundle")
    blob.window(32, 24 * count, "a bundle's table")
    blob.budget.count(count)
    found, at, end = [], 32, 0
    for _ in range(count):
        offset, size, length = blob.unpack("<QQQ", at, "a bundle entry")
        if length > 1024:
            raise blob.error(f"corrupt: a bundle entry has a name of {length:,} bytes")
        name = text(blob.read(at + 24, length, "a bundle entry"))
        blob.window(offset, size, f"bundle entry {name}")
        at, end = at + 24 + length, max(end, offset + size)
        found += _code(blob, name, partial(_image, contents, offset, size), size, ratio)
    return found, max(at, end)


def _code(
    blob: Blob, name: str, image: Callable[[], Blob], size: int, ratio: float, bitcode: bool = False
) -> list[Code]:
    kind: Kind
    rest = name[name.find("-") :]
    if name.startswith("host-"):
        return []
    if rest.startswith("-spirv64-amd-"):
        target, kind = "amdgcnspirv", "spirv"
    elif found := _AMD_ID.fullmatch(rest):
        target = ":".join([found[1], *sorted(found[2].split(":")[1:])])
        kind = "bitcode" if bitcode else "hsaco"
    elif found := _NVIDIA_ID.fullmatch(rest):
        target, kind = (f"lto_{found[1]}", "lto") if bitcode else (f"sm_{found[1]}", "cubin")
    elif re.fullmatch(rf"(sycl|openmp|offload)-(?!{ARCHITECTURE}|nvptx)[\w.-]+", name, re.ASCII):
        target, kind = name, "other"  # Another vendor's GPU.
    else:
        raise blob.error(f"unknown offload target '{name}'")
    return [Code(target=target, kind=kind, size=size, stored=round(size * ratio), image=image)]


def _image(contents: Callable[[], Blob], offset: int, size: int) -> Blob:
    blob = contents()
    return blob.holding(blob.read(offset, size, "a code object"))


def _compressed(blob: Blob) -> tuple[Blob, int, int, int]:
    """A compressed bundle's data, method, expanded size and total size."""
    version, method = blob.unpack("<HH", 4, "a compressed bundle")
    if version not in _SIZES or method > 1:
        raise blob.error(f"unknown compressed bundle (version {version}, method {method})")
    header = 8 + struct.calcsize(_SIZES[version])
    *total, size = blob.unpack(_SIZES[version], 8, "a compressed bundle")
    if not total:  # Version 1 ends where its compressed stream does.
        stream = _Inflater(blob.window(header, blob.size - header, "a compressed bundle"), method)
        expanded(blob, lambda: stream, None, "compressed bundle")
        total = [header + stream.consumed]
    return blob.window(header, total[0] - header, "a compressed bundle"), method, size, total[0]


@lru_cache(maxsize=1)  # A bundle's entries are read one after another.
def _unpack(packed: Blob, method: int, size: int) -> Blob:
    return expanded(packed, partial(_Inflater, packed, method), size, "compressed bundle")


class _Inflater:
    """Reads one zlib (method 0) or zstd stream, and leaves what follows it alone."""

    def __init__(self, packed: Blob, method: int) -> None:
        self._packed, self._fed = packed, 0
        self._codec: Any = (
            zstd().ZstdDecompressor(options=zstd_options()) if method else zlib.decompressobj()
        )

    @property
    def consumed(self) -> int:
        return self._fed - len(self._codec.unused_data)

    def read(self, size: int) -> bytes:
        data = b""
        while len(data) < size and not self._codec.eof:
            # zlib hands back the input that it has not used; zstd keeps it.
            chunk = getattr(self._codec, "unconsumed_tail", b"")
            if not chunk and getattr(self._codec, "needs_input", True):
                chunk = self._packed.peek(self._fed, _CHUNK)
                self._fed += len(chunk)
            more = self._codec.decompress(chunk, size - len(data))
            if not chunk and not more and self._fed == self._packed.size and not self._codec.eof:
                raise self._packed.error("truncated: a compressed bundle ends early")
            data += more
        return data
