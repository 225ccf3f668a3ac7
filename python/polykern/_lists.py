"""Arrays from and to nested lists, for programs without a framework."""

import math
import struct
from typing import Any

from polykern._core import Array
from polykern._frameworks import plain
from polykern.errors import ArgumentError

_CODES = {
    "bool": "?",
    "int8": "b",
    "int16": "h",
    "int32": "i",
    "int64": "q",
    "uint8": "B",
    "uint16": "H",
    "uint32": "I",
    "uint64": "Q",
    "float16": "e",
    "float32": "f",
    "float64": "d",
}
_MAX_RANK = 16


def from_list(source: object, dtype: object) -> Array:
    """Without a dtype, Python's floats become float32 and its integers int64, as in PyTorch."""
    shape: list[int] = []
    items: list[Any] = [plain(source)]
    while items and any(isinstance(item, tuple) for item in items):
        sizes = {len(item) if isinstance(item, tuple) else -1 for item in items}
        if len(sizes) > 1 or len(shape) == _MAX_RANK:
            raise ArgumentError(f"expected lists of equal length, at most {_MAX_RANK} deep")
        shape += sizes
        items = [plain(inner) for item in items for inner in item]
    if dtype is None:
        dtype = "int64" if items and all(isinstance(item, int) for item in items) else "float32"
    name = str(plain(dtype))
    try:
        data = struct.pack(f"={len(items)}{_code(name)}", *items)
    except (struct.error, OverflowError) as error:
        raise ArgumentError(
            f"expected a DLPack array, or numbers that fit {name}: {error}"
        ) from None
    return Array.from_bytes(data, name, shape)


def to_list(array: Array) -> Any:
    items: Any = list(struct.unpack(f"={array.size}{_code(array.dtype)}", array.tobytes()))
    for axis in reversed(range(array.ndim)):
        size = array.shape[axis]
        items = [items[i * size : (i + 1) * size] for i in range(math.prod(array.shape[:axis]))]
    return items[0]


def _code(dtype: str) -> str:
    if dtype not in _CODES:
        raise ArgumentError(f"lists cannot hold {dtype}; use view() with an integer dtype")
    return _CODES[dtype]
