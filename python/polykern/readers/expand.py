"""Random access to compressed data, in bounded memory and without temporary files."""

import sys
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from polykern.readers.blob import Blob

_PAGE = 1 << 17
_CACHED_PAGES = 192


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass
class _Cursor:
    stream: Readable
    page: int = 0


class _Pages:
    """Serves any offset of a stream that only reads forward.

    An ELF file's index is at its end, so one cursor runs ahead to it and another follows for the
    contents. With a single cursor, each library in a tar file would rewind the whole archive.
    """

    def __init__(self, packed: Blob, reopen: Callable[[], Readable], what: str) -> None:
        self._packed, self._reopen, self._what = packed, reopen, what
        self._cursors: list[_Cursor] = []
        self._cache: OrderedDict[int, bytes] = OrderedDict()

    def fetch(self, offset: int, size: int) -> bytes:
        parts = []
        while size > 0 and (part := self.page(offset // _PAGE)[offset % _PAGE :][:size]):
            parts.append(part)
            offset += len(part)
            size -= len(part)
        return b"".join(parts)

    def page(self, index: int) -> memoryview:
        if index not in self._cache:
            with self._packed.parsing(self._what):
                self._advance(index)
        self._cache.move_to_end(index)
        return memoryview(self._cache[index])

    def _advance(self, index: int) -> None:
        behind = [cursor for cursor in self._cursors if cursor.page <= index]
        cursor = max(behind, key=lambda c: c.page) if behind else _Cursor(self._reopen())
        self._cursors = [other for other in self._cursors if other is not cursor][-2:]
        while cursor.page <= index:
            data = cursor.stream.read(_PAGE)
            self._packed.budget.spend(len(data))
            cursor.page = cursor.page if data else index
            self._cache[cursor.page] = data
            cursor.page += 1
            if len(self._cache) > _CACHED_PAGES:
                self._cache.popitem(last=False)
        self._cursors.append(cursor)


def expanded(packed: Blob, reopen: Callable[[], Readable], size: int | None, what: str) -> Blob:
    """The contents of the stream that `reopen` starts. Without a `size`, one pass measures it."""
    pages = _Pages(packed, reopen, what)
    if size is None:
        size = 0
        while size % _PAGE == 0 and (page := pages.page(size // _PAGE)):
            size += len(page)
    else:
        packed.budget.afford(size)
    return Blob(packed.name, pages.fetch, size, packed.budget)


def zstd() -> Any:
    """The zstd module, imported on first use."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def zstd_options() -> dict[int, int]:
    """clang compresses bundles with windows above the decoder's default limit."""
    return {zstd().DecompressionParameter.window_log_max: 31}


def open_zstd(packed: Blob) -> Readable:
    stream: Readable = zstd().ZstdFile(packed.open(), options=zstd_options())
    return stream
