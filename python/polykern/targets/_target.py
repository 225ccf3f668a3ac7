"""One target: a row of the table, in one of the forms that the vendor allows."""

import difflib
import fnmatch
import re
from dataclasses import dataclass
from typing import Literal

from polykern.errors import TargetError
from polykern.targets._table import PROCESSOR, USER_FILE, Row, table

_CUDA = re.compile(r"(sm|compute)_([1-9]\d\d?)([af]?)", re.A)
_FIRST_SM_WITH = {"": 0, "a": 90, "f": 100}


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    """The canonical name: sm_90a, compute_90, gfx942:xnack+, cpu:wave64."""
    platform: Literal["cuda", "hip", "cpu"]
    processor: str
    """The name without features; for PTX, the machine code of the same number."""
    family: str
    warp_size: int
    shared_bytes: int
    fp8: str
    sm: int = 0
    gfx: int = 0

    @property
    def is_ptx(self) -> bool:
        return self.name.startswith("compute_")

    @property
    def slug(self) -> str:
        """The name as part of a file name, a CMake target or a C symbol."""
        processor, *features = self.name.split(":")
        words = [feature.replace("+", "_on").replace("-", "_off") for feature in features]
        return "_".join([processor.replace("-", "_"), *words])

    @property
    def defines(self) -> dict[str, str]:
        """What every source of this target's slice sees, on the host and device passes alike."""
        suffix = self.processor[-1] if self.platform == "cuda" else ""
        numbers = {
            "PK_CUDA": self.platform == "cuda",
            "PK_HIP": self.platform == "hip",
            "PK_CPU": self.platform == "cpu",
            "PK_WARP_SIZE": self.warp_size,
            "PK_SHARED_BYTES": self.shared_bytes,
            "PK_FP8_FNUZ": self.fp8 == "fnuz",
            "PK_FP8_NATIVE": self.fp8 != "none" and self.platform != "cpu",
            "PK_SM": self.sm,
            "PK_SM_ARCH_SPECIFIC": suffix == "a",
            "PK_SM_FAMILY_SPECIFIC": suffix in ("a", "f"),
        }
        return {
            "PK_TARGET": f'"{self.name}"',
            "PK_FAMILY": f'"{self.family}"',
            **{name: str(int(value)) for name, value in numbers.items()},
            "PK_GFX": hex(self.gfx) if self.gfx else "0",
            **({f"__{self.family.upper()}__": "1"} if self.platform == "hip" else {}),
        }


def known_targets() -> list[str]:
    """The plain form of every row in the table."""
    return list(table())


def lookup(name: str) -> Target:
    """The target with this vendor's name. Case and the order of features do not matter."""
    return _resolve(name.strip().lower(), name, table())


def canonical(name: str, *, typed: str, unlisted: bool) -> str:
    """The canonical form of a lower-case name. Errors quote what the user typed."""
    rows = table()
    processor = f"sm_{cuda[2]}" if (cuda := _CUDA.fullmatch(name)) else name.split(":")[0]
    if unlisted and PROCESSOR.fullmatch(processor):
        rows.setdefault(processor, Row(0, 0, "none", features=("sramecc", "xnack"), members="*"))
    return _resolve(name, typed, rows).name


def _resolve(name: str, typed: str, rows: dict[str, Row]) -> Target:
    processor, *features = name.split(":")
    cuda = _CUDA.fullmatch(name)
    if cuda and (row := rows.get(f"sm_{cuda[2]}")):
        return _cuda(name, int(cuda[2]), cuda[3], row, typed)
    if processor.startswith("gfx") and (row := rows.get(processor)):
        return _hip(processor, features, row, typed)
    if name in ("cpu", "cpu:wave32", "cpu:wave64"):
        return _cpu(name == "cpu:wave64", rows["cpu"])
    raise unknown(name, typed=typed)


def unknown(name: str, *, typed: str, also: tuple[str, ...] = ()) -> TargetError:
    """The error for a name that is not valid, with the nearest that is."""
    names = ["cpu:wave64", *also]
    for processor, row in table().items():
        names += [processor, *(f"{processor}:{f}{sign}" for f in row.features for sign in "+-")]
        if processor.startswith("sm_"):
            sm = int(processor[3:])
            suffixes = [suffix for suffix, first in _FIRST_SM_WITH.items() if sm >= first]
            names += [f"{kind}_{sm}{suffix}" for kind in ("sm", "compute") for suffix in suffixes]
    nearest = difflib.get_close_matches(name[:64], names, n=1, cutoff=0)[0]
    return TargetError(
        f"unknown target {typed[:64]!r}; did you mean {nearest!r}? For a processor that polykern "
        f"does not list, add a row to a JSON file and name it in {USER_FILE}"
    )


def _cuda(name: str, sm: int, suffix: str, row: Row, typed: str) -> Target:
    if sm < _FIRST_SM_WITH[suffix]:
        nearest = name[:-1] + ("a" if sm >= _FIRST_SM_WITH["a"] else "")
        raise TargetError(
            f"invalid target {typed!r}: the {suffix!r} suffix starts at "
            f"sm_{_FIRST_SM_WITH[suffix]}; did you mean {nearest!r}?"
        )
    return Target(
        name=name,
        platform="cuda",
        processor=f"sm_{sm}{suffix}",
        family=f"sm_{sm // 10}0",
        warp_size=row.warp_size,
        shared_bytes=row.shared_kib * 1024,
        fp8=row.fp8,
        sm=sm,
    )


def _hip(processor: str, features: list[str], row: Row, typed: str) -> Target:
    valid = [feature + sign for feature in row.features for sign in "+-"]
    for feature in features:
        if feature not in valid:
            nearest = ":".join([processor, *difflib.get_close_matches(feature[:64], valid, n=1)])
            raise TargetError(
                f"invalid target {typed[:64]!r}: {processor} takes "
                f"{', '.join(valid) or 'no features'}; did you mean {nearest!r}?"
            )
    if len({feature[:-1] for feature in features}) < len(set(features)):
        raise TargetError(f"invalid target {typed[:64]!r}: it turns one feature both on and off")
    gfx = _lowest_member(processor, row) if "-" in processor else int(processor[3:], 16)
    return Target(
        name=":".join([processor, *sorted(set(features))]),
        platform="hip",
        processor=processor,
        family=f"gfx{gfx >> 8:x}",
        warp_size=row.warp_size,
        shared_bytes=row.shared_kib * 1024,
        fp8=row.fp8,
        gfx=gfx,
    )


def _lowest_member(generic: str, row: Row) -> int:
    first = int(generic[3:].split("-")[0], 16) << 8
    for gfx in range(first, first + 0x100):
        if any(fnmatch.fnmatchcase(f"gfx{gfx:x}", glob) for glob in row.members.split("|")):
            return gfx
    raise TargetError(f"the members of {generic}, {row.members!r}, match none of its family")


def _cpu(wave64: bool, row: Row) -> Target:
    return Target(
        name="cpu:wave64" if wave64 else "cpu",
        platform="cpu",
        processor="cpu",
        family="cpu",
        warp_size=64 if wave64 else row.warp_size,
        shared_bytes=row.shared_kib * 1024,
        fp8=row.fp8,
    )
