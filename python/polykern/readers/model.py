"""What the readers find."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from polykern.readers.blob import Blob

Kind = Literal["cubin", "ptx", "lto", "hsaco", "spirv", "bitcode", "other"]
ParamKind = Literal["pointer", "integer", "float", "word", "value", "any"]


@dataclass(frozen=True, slots=True)
class Param:
    """One kernel parameter, as far as its code object tells.

    A "word" is a pointer or an integer, and a "value" anything but a pointer.
    """

    size: int
    kind: ParamKind = "any"
    name: str | None = None
    is_read_only: bool = False
    dtype: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Kernel:
    name: str
    warp_size: int
    params: tuple[Param, ...]
    registers: int | None = None
    shared_bytes: int | None = None
    local_bytes: int | None = None
    max_threads: int | None = None
    block: tuple[int, ...] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Code:
    """One code object. `size` counts its bytes when expanded, `stored` those in the file.

    `driver` (the oldest, as cuDriverGetVersion counts) and `toolchain` are what its container
    tells, like the `revision` of its format; `objects.provenance` looks inside.
    `image()` expands it, and works only while `scan` is visiting its binary.
    """

    target: str
    kind: Kind
    size: int
    stored: int
    image: Callable[[], Blob] = field(repr=False, compare=False)
    driver: int = 0
    toolchain: str = ""
    revision: tuple[int, int] = (0, 0)


@dataclass(frozen=True, slots=True)
class Slice:
    library: str
    target: str
    entry: str
    toolchain: str
    driver: int


@dataclass(frozen=True, slots=True)
class Op:
    target: str
    signature: str
    doc: str

    @property
    def name(self) -> str:
        return self.signature.partition("(")[0]


@dataclass(frozen=True, slots=True)
class Symbols:
    defined: frozenset[str] = frozenset()
    undefined: frozenset[str] = frozenset()


@dataclass(kw_only=True)
class Binary:
    """A file that can hold GPU code. `path` joins archives and their members with "!".

    `units` has a list per translation unit: the same kernels, once for each target. `objects` are
    code that no runtime registers: the file itself, or what it holds and loads by itself.
    """

    path: str
    format: str
    size: int
    machine: str = ""
    units: list[list[Code]] = field(default_factory=list)
    objects: list[Code] = field(default_factory=list)
    slices: list[Slice] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    soname: str | None = None
    needed: list[str] = field(default_factory=list)
    symbols: Callable[[], Symbols] = field(default=Symbols, repr=False)

    @property
    def codes(self) -> list[Code]:
        return [code for unit in self.units for code in unit] + self.objects
