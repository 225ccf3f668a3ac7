"""NVIDIA's virtual assembly, which the driver compiles at load."""

import math
import re

from polykern.readers.blob import Blob, text
from polykern.readers.model import Kernel, Param, ParamKind

_COMMENT = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"', re.DOTALL)
_HEADER = re.compile(r"\s*\.version\s+(\d{1,3})\.(\d{1,3})\b(?:\s+\.target\s+sm_(\d{2,4}[af]?)\b)?")
_ENTRY = re.compile(r"\.entry\s+([\w$%]+)\s*(?:\(([^()]*)\))?([^{;]*)([{;]?)")
_PARAM = re.compile(r"\.([bsuf])(8|16|32|64|128)\b[^\[]*(?:\[\s*(\d{1,6})\s*\])?")

# PTX versions follow the toolkit's, major + 4 and the same minor, except for these.
_DRIVERS = {(8, 6): 12070, (8, 7): 12080, (8, 8): 12090}
_DRIVERS |= {(6, minor): 9000 + 10 * minor for minor in range(3)}
_DRIVERS |= {(6, minor): 10000 + 10 * (minor - 3) for minor in range(3, 6)}


def version(major: int, minor: int) -> tuple[str, int]:
    """A PTX version's name, and the oldest driver that compiles it."""
    return f"PTX {major}.{minor}", _DRIVERS.get((major, minor), 1000 * (major + 4) + 10 * minor)


def starts(blob: Blob) -> bool:
    return _header(blob) is not None


def target(image: Blob) -> str:
    header = _header(image)
    if not header or not header[3]:
        raise image.error("corrupt PTX: it does not start with .version and .target")
    _source(image)
    return f"compute_{header[3]}"


def toolchain(image: Blob) -> tuple[str, int]:
    header = _header(image)
    if not header:
        raise image.error("corrupt PTX: it does not start with .version")
    return version(int(header[1]), int(header[2]))


def kernels(image: Blob) -> list[Kernel]:
    found = []
    for name, params, directives, body in _ENTRY.findall(_source(image)):
        if body == "{":
            limit = _dimensions(directives, "maxntid")
            found.append(
                Kernel(
                    name=name,
                    warp_size=32,
                    params=tuple(_param(image, p.strip()) for p in params.split(",") if p.strip()),
                    max_threads=math.prod(limit) if limit else None,
                    block=_dimensions(directives, "reqntid"),
                )
            )
    return found


def _uncommented(data: bytes) -> str:
    return _COMMENT.sub(" ", text(data).removeprefix("\ufeff"))


def _header(image: Blob) -> re.Match[str] | None:
    return _HEADER.match(_uncommented(image.peek(0, 1 << 14)))


def _source(image: Blob) -> str:
    source = _uncommented(image.whole("the PTX"))
    if source.count("{") != source.count("}") or source.count("(") != source.count(")"):
        raise image.error("truncated or corrupt PTX: its brackets do not pair up")
    return source


def _param(image: Blob, declaration: str) -> Param:
    found = _PARAM.search(declaration)
    if not found:
        raise image.error(f"unknown PTX parameter '{declaration[:80]}'")
    letter, bits, count = found.groups()
    size = int(bits) // 8 * int(count or 1)
    kind: ParamKind
    if ".ptr" in declaration:
        kind = "pointer"
    elif count or letter == "b":  # A struct, or untyped bits: LLVM writes .b32 for floats too.
        kind = "any" if size == 8 and not count else "value"
    else:
        kind = "float" if letter == "f" else "word" if size == 8 else "integer"
    return Param(size, kind)


def _dimensions(directives: str, name: str) -> tuple[int, ...] | None:
    found = re.search(
        rf"\.{name}\s+(\d{{1,9}})(?:\s*,\s*(\d{{1,9}}))?(?:\s*,\s*(\d{{1,9}}))?", directives
    )
    return tuple(map(int, found.groups("1"))) if found else None
