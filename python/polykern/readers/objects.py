"""One interface over the three kinds of code object."""

from collections.abc import Iterable

from polykern.readers import cubin, elf, hsaco, ptx
from polykern.readers.blob import Blob
from polykern.readers.model import Code, Kernel, Kind

_READERS = {"cubin": cubin, "hsaco": hsaco, "ptx": ptx}
_MACHINES: dict[int, Kind] = {cubin.MACHINE: "cubin", hsaco.MACHINE: "hsaco"}
_CHEAP = 1 << 20


def read(blob: Blob) -> Code | None:
    """The code object that these bytes are, if they are one."""
    head = blob.peek(0, 20)
    kind: Kind | None
    if head.startswith(elf.MAGIC):
        kind = _MACHINES.get(int.from_bytes(head[18:], "little"))
    else:
        kind = "ptx" if ptx.starts(blob) else None
    if kind is None:
        return None
    if kind != "ptx":
        elf.Elf(blob).whole()
    toolchain, driver = ptx.toolchain(blob) if kind == "ptx" else ("", 0)
    return Code(
        target=_READERS[kind].target(blob),
        kind=kind,
        size=blob.size,
        stored=blob.size,
        image=lambda: blob,
        driver=driver,
        toolchain=toolchain,
    )


def kernels(code: Code) -> list[Kernel] | None:
    """None for compilers' intermediate forms, which have no table of kernels."""
    return _READERS[code.kind].kernels(code.image()) if code.kind in _READERS else None


def provenance(codes: Iterable[Code]) -> tuple[str, int]:
    """The toolchain and the oldest driver of code of one kind, from one cheap, new sample."""
    sample = max(codes, key=lambda code: (code.revision, code.driver, -max(code.size, _CHEAP)))
    if sample.toolchain or sample.kind not in _READERS:
        return sample.toolchain, sample.driver
    toolchain, driver = _READERS[sample.kind].toolchain(sample.image())
    return toolchain, max(driver, sample.driver)
