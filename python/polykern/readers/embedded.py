"""Code that a library keeps among its data and loads by itself, as cuBLAS and cuDNN do."""

from collections.abc import Callable, Iterator

from polykern.readers import bundle, cubin, elf, fatbin, hsaco, objects
from polykern.readers.blob import Blob, LimitError, ReadError
from polykern.readers.model import Code

SECTIONS = (".rodata", ".lrodata", ".data", ".ldata", ".cask_resource")

_CHUNK = 1 << 17  # Small enough to stay in the cache between searches.


def search(blob: Blob) -> list[Code]:
    """Whatever starts with a container's signature and also parses as one."""
    found, at = [], 0
    while at < blob.size:
        end = at + _CHUNK
        for start, read in sorted(_signatures(blob, at), key=lambda hit: hit[0]):
            blob.budget.count()
            if start >= at:
                try:
                    codes, size = read(blob.window(start, blob.size - start, "embedded code"))
                except LimitError:
                    raise
                except ReadError:
                    continue
                found += codes
                at = start + size
        at = max(at, end)
    return found


def _object(blob: Blob) -> tuple[list[Code], int]:
    machine, segments, sections, *shapes = blob.unpack("<18xH12xQQ6xHHHH", 0, "an ELF header")
    if machine not in (cubin.MACHINE, hsaco.MACHINE):
        return [], 0
    size = max(segments + shapes[0] * shapes[1], sections + shapes[2] * shapes[3])
    code = objects.read(blob.window(0, size, "a code object"))
    return [code] if code else [], size


_Reader = Callable[[Blob], tuple[list[Code], int]]
_READERS: dict[bytes, _Reader] = {
    fatbin.MAGIC + b"\1\0\x10\0": fatbin.unit,
    bundle.PLAIN: bundle.unit,
    bundle.COMPRESSED: bundle.unit,
    elf.MAGIC + b"\2\1\1": _object,
}


def _signatures(blob: Blob, at: int) -> Iterator[tuple[int, _Reader]]:
    data = blob.peek(at, _CHUNK + len(bundle.PLAIN))
    for signature, read in _READERS.items():
        index = -1
        while 0 <= (index := data.find(signature, index + 1)) < _CHUNK:
            yield at + index, read
