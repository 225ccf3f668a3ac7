"""The table of target facts: cmake/targets.json, and the user's own rows."""

import functools
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polykern._paths import CMAKE_DIR
from polykern.errors import TargetError

USER_FILE = "POLYKERN_TARGETS_FILE"

PROCESSOR = re.compile(r"cpu|sm_[1-9]\d\d?|gfx[1-9]\d?\d[0-9a-f]|gfx[1-9]\d?(-\d)?-generic", re.A)
_REQUIRED = ("warp_size", "shared_kib", "fp8")
_KEYS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "warp_size": ("32 or 64", lambda value: type(value) is int and value in (32, 64)),
    "shared_kib": ("a positive integer", lambda value: type(value) is int and value > 0),
    "fp8": ('"none", "ocp" or "fnuz"', lambda value: value in ("none", "ocp", "fnuz")),
    "tegra": ("true or false", lambda value: isinstance(value, bool)),
    "features": (
        'a list of "sramecc" and "xnack"',
        lambda value: isinstance(value, list) and all(f in ("sramecc", "xnack") for f in value),
    ),
    "members": ('patterns such as "gfx110?|gfx115?"', lambda value: isinstance(value, str)),
}


@dataclass(frozen=True)
class Row:
    warp_size: int
    shared_kib: int
    fp8: str
    tegra: bool = False
    features: tuple[str, ...] = ()
    members: str = ""


def table() -> dict[str, Row]:
    """Every processor's row. A user's row replaces the built-in one of the same name."""
    user_file = os.environ.get(USER_FILE, "").strip()
    return _built_in() | (_read(Path(user_file).expanduser()) if user_file else {})


@functools.cache
def _built_in() -> dict[str, Row]:
    return _read(CMAKE_DIR / "targets.json")


def _read(path: Path) -> dict[str, Row]:
    try:
        rows = json.loads(path.read_bytes())
    except OSError as error:
        raise TargetError(f"cannot read the target table {path}: {error.strerror}") from None
    except ValueError as error:
        raise TargetError(
            f"cannot read the target table {path}: {error}; it must be one JSON object, "
            "without comments or trailing commas"
        ) from None
    if not isinstance(rows, dict):
        raise TargetError(f"{path} must hold one JSON object, with a row for each processor")
    return {name.strip().lower(): _row(path, name, row) for name, row in rows.items()}


def _row(path: Path, name: str, row: Any) -> Row:
    where = f"{path}: row {name!r}"
    processor = name.strip().lower()
    if not PROCESSOR.fullmatch(processor):
        raise TargetError(f"{where} must name a plain processor, such as sm_107 or gfx1150")
    if not isinstance(row, dict):
        raise TargetError(f"{where} must be a JSON object")
    if isinstance(row.get("fp8"), str):  # The vendors write OCP and FNUZ.
        row["fp8"] = row["fp8"].strip().lower()
    for key, value in row.items():
        if key not in _KEYS:
            raise TargetError(f"{where} has the unknown key {key!r}; keys: {', '.join(_KEYS)}")
        expected, is_valid = _KEYS[key]
        if not is_valid(value):
            raise TargetError(f"{where}: {key} must be {expected}, not {json.dumps(value)}")
    for key in _REQUIRED + (("members",) if processor.endswith("-generic") else ()):
        if key not in row:
            raise TargetError(f"{where} lacks {key} ({_KEYS[key][0]})")
    return Row(features=tuple(row.pop("features", ())), **row)
