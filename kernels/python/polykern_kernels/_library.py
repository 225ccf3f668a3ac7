"""The compiled libraries, and what the families' modules share."""

from __future__ import annotations

from functools import cache

import polykern

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import TypeVar

    T = TypeVar("T")


@cache
def load() -> polykern.Library:
    return polykern.load_package("polykern_kernels")


def pair(value: Sequence[T], op: str, meaning: str) -> Sequence[T]:
    """An array with two rows would unpack as well, so this takes only a tuple or a list."""
    if isinstance(value, tuple | list) and len(value) == 2:
        return value
    got = f"{len(value)} items" if isinstance(value, tuple | list) else type(value).__name__
    raise polykern.ArgumentError(f"{op}: expected the pair {meaning}, got {got}")
