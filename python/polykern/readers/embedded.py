"""Code that a library keeps among its data and loads by itself, as cuBLAS and cuFFT do."""

from collections.abc import Callable

from polykern.readers import bundle, cubin, elf, fatbin, hsaco, objects
from polykern.readers.blob import Blob, LimitError, ReadError
from polykern.readers.model import Code

SECTIONS = (".rodata", ".lrodata", ".data", ".ldata", ".cask_resource")

_Reader = Callable[[Blob], tuple[list[Code], int]]


def search(blob: Blob, *, bundles: bool) -> list[Code]:
    """Whatever starts with a container's signature and also parses as one."""
    signatures = [key for key, read in _READERS.items() if bundles or read is not bundle.unit]
    found, at = [], 0
    while hit := blob.find(signatures, at):
        start, signature = hit
        blob.budget.count()
        try:
            codes, size = _READERS[signature](blob.window(start, blob.size - start, "code"))
        except LimitError:
            raise
        except ReadError:
            codes, size = [], 0
        found += codes
        at = start + max(size, 1)
    return found


def _object(blob: Blob) -> tuple[list[Code], int]:
    machine, sections = blob.unpack("<18xH40xH", 0, "an ELF header")
    if machine not in (cubin.MACHINE, hsaco.MACHINE):
        return [], 0
    blob.budget.count(sections // 16)  # False starts could share one long table.
    image = elf.Elf(blob).whole()
    code = objects.read(image)
    return [code] if code else [], image.size


def _ptx(blob: Blob) -> tuple[list[Code], int]:
    """PTX in a C string. Without a kernel, it is only a compiler's template."""
    end = blob.find([b"\0"], 0)
    source = blob.window(0, end[0] if end else blob.size, "PTX")
    try:
        code = objects.read(source) if source.find([b".entry"], 0) else None
    except ReadError:
        code = None
    return [code] if code else [], source.size


_READERS: dict[bytes, _Reader] = {
    fatbin.MAGIC + b"\1\0\x10\0": fatbin.unit,
    bundle.PLAIN: bundle.unit,
    bundle.COMPRESSED: bundle.unit,
    elf.MAGIC + b"\2\1\1": _object,
    b".version ": _ptx,
}
