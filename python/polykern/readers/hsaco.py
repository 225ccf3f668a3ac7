"""AMD machine code: an ELF file with a MessagePack note that describes its kernels."""

import re
from typing import Any

from polykern.readers.blob import Blob, text
from polykern.readers.elf import Elf
from polykern.readers.model import Kernel, Param

MACHINE = 224
# A triple's architecture. Recent LLVM adds the processor to a new name, as in amdgpu9.42.
ARCHITECTURE = r"(?:amdgcn|amdgpu[\w.]*)"

_METADATA = 32
_FEATURES = (("sramecc", 10), ("xnack", 8))  # Two bits each in e_flags: 2 is off, 3 is on.


def target(image: Blob) -> str:
    elf = Elf(image)
    flags = elf.header["e_flags"]
    # The note names the processor, so new ones need no table here. The loader reads e_flags.
    triple = _metadata(elf).get("amdhsa.target")
    found = re.fullmatch(rf"{ARCHITECTURE}-.*?-(gfx[\w-]+)(:.*)?", str(triple), re.ASCII)
    if not found:
        raise image.error("the code object names no target; version 4 or later is needed")
    pins = [(name, flags >> shift & 3) for name, shift in _FEATURES]
    return found[1] + "".join(f":{name}{'-+'[bits - 2]}" for name, bits in pins if bits > 1)


def toolchain(image: Blob) -> tuple[str, int]:
    elf = Elf(image)
    comment = text(elf.data(".comment"))
    compiler = re.search(r"clang version (\d[\w.]*)", comment)
    release = re.search(r"\broc-(\d[\d.]*)", comment)
    parts = [
        release and f"ROCm {release[1]}",
        compiler and f"clang {compiler[1]}",
        f"code object v{elf.header['e_ident']['EI_ABIVERSION'] + 2}",
    ]
    return ", ".join(filter(None, parts)), 0


def kernels(image: Blob) -> list[Kernel]:
    entries = _metadata(Elf(image))["amdhsa.kernels"]
    with image.parsing("kernel metadata"):
        return [_kernel(entry) for entry in entries]


def _kernel(entry: dict[str, Any]) -> Kernel:
    params = (
        Param(
            int(arg[".size"]),
            "pointer" if arg[".value_kind"] == "global_buffer" else "value",
            str(arg[".name"]) if ".name" in arg else None,
            arg.get(".actual_access") == "read_only" or bool(arg.get(".is_const")),
        )
        for arg in entry.get(".args", ())
        if not arg[".value_kind"].startswith("hidden_")
    )
    return Kernel(
        name=str(entry[".name"]),
        warp_size=int(entry[".wavefront_size"]),
        params=tuple(params),
        registers=int(entry[".vgpr_count"]),
        shared_bytes=int(entry[".group_segment_fixed_size"]),
        local_bytes=int(entry[".private_segment_fixed_size"]),
        max_threads=int(entry[".max_flat_workgroup_size"]),
        block=tuple(map(int, entry.get(".reqd_workgroup_size", ()))) or None,
    )


def _metadata(elf: Elf) -> dict[str, Any]:
    """The metadata notes as one: a link keeps a note for each of its inputs."""
    import msgpack  # type: ignore[import-untyped]

    notes = [data for kind, data in elf.notes(".note", "AMDGPU") if kind == _METADATA]
    if not notes:
        raise elf.blob.error("the code object has no metadata note; version 4 or later is needed")
    with elf.blob.parsing("kernel metadata"):
        parts = [msgpack.unpackb(data) for data in notes]
        entries = [entry for part in parts for entry in part.get("amdhsa.kernels", ())]
        return {**parts[0], "amdhsa.kernels": entries}
