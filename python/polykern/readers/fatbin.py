"""NVIDIA's container: a fatbin holds one translation unit's code objects."""

from functools import partial

from polykern.readers import ptx
from polykern.readers.blob import Blob
from polykern.readers.expand import zstd
from polykern.readers.model import Code, Kind

MAGIC = b"\x50\xed\x55\xba"

_ENTRY = "<H2xIQI4xHHI8xQ8xQ"
_KINDS: dict[int, tuple[Kind, str]] = {
    1: ("ptx", "compute"),
    2: ("cubin", "sm"),
    8: ("lto", "lto"),
}
_LZ4, _ZSTD, _ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x2000, 0x8000, 0x100000, 0x200000
_FIRST_ZSTD_DRIVER = 12040


def unit(blob: Blob) -> tuple[list[Code], int]:
    """The code in the fatbin at the start of `blob`, and the fatbin's size."""
    magic, version, header_size, size = blob.unpack("<4sHHQ", 0, "a fatbin header")
    if magic != MAGIC or header_size < 16:
        raise blob.error("corrupt: its GPU code holds something that is no fatbin")
    if version != 1:
        raise blob.error(f"unknown fatbin version {version}")
    return _entries(blob.window(header_size, size, "a fatbin")), header_size + size


def _entries(blob: Blob) -> list[Code]:
    found, at = [], 0
    while at < blob.size:
        blob.budget.count()
        number, header_size, stored, packed, minor, major, arch, flags, size = blob.unpack(
            _ENTRY, at, "a fatbin entry"
        )
        if header_size < 64:
            raise blob.error(f"corrupt: a fatbin entry has a header of {header_size} bytes")
        if number not in _KINDS:
            raise blob.error(f"unknown kind of fatbin entry ({number})")
        kind, prefix = _KINDS[number]
        payload = blob.window(at + header_size, stored, "a fatbin entry")
        at += header_size + stored
        suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
        method = flags & (_LZ4 | _ZSTD)
        toolchain, driver = ptx.version(major, minor) if kind == "ptx" else ("", 0)
        found.append(
            Code(
                target=f"{prefix}_{arch}{suffix}",
                kind=kind,
                size=size if method else stored,
                stored=stored,
                image=partial(_image, payload, method, packed, size),
                driver=max(driver, _FIRST_ZSTD_DRIVER if method == _ZSTD else 0),
                toolchain=toolchain,
                revision=(major, minor),
            )
        )
    return found


def _image(payload: Blob, method: int, packed: int, size: int) -> Blob:
    if not method:
        return payload.holding(payload.whole("a code object"))
    payload.admit(size, "a code object")
    payload.budget.spend(size)
    data = payload.read(0, packed, "a compressed code object")
    if method == _LZ4:
        import lz4.block  # type: ignore[import-untyped]

        with payload.parsing("LZ4 data"):
            data = lz4.block.decompress(data, uncompressed_size=size)
    else:
        decompressor = zstd().ZstdDecompressor()
        with payload.parsing("zstd data"):
            data = decompressor.decompress(data, size)
    if len(data) != size:
        raise payload.error(f"corrupt: a code object expands to {len(data):,} bytes, not {size:,}")
    return payload.holding(data)
