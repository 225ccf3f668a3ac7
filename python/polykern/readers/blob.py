"""Bounds-checked windows on bytes, and the limits that hold for one input file."""

import io
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, TypeVar

from polykern.errors import Error

MAX_NESTING = 12
MAX_ITEMS = 1_000_000  # Archive members, sections and code objects.
MAX_READ = 2 << 30  # The largest piece that is held in memory whole.
EXPANSION_BASE = 1 << 30
EXPANSION_RATIO = 500

T = TypeVar("T")


class ReadError(Error):
    """A file is truncated, corrupt or of an unknown kind."""


class LimitError(ReadError):
    """A file goes past a limit, so the rest of it is not read either."""


class Budget:
    """What reading one file on disk may still cost."""

    def __init__(self, name: str, size: int) -> None:
        self.name = name
        self.limit = self.bytes = EXPANSION_BASE + EXPANSION_RATIO * size
        self.items = MAX_ITEMS

    def afford(self, size: int) -> None:
        if size > self.bytes:
            raise LimitError(f"{self.name}: expands past its limit of {self.limit:,} bytes")

    def spend(self, size: int) -> None:
        self.afford(size)
        self.bytes -= size

    def count(self, items: int = 1) -> None:
        self.items -= items
        if self.items < 0:
            raise LimitError(f"{self.name}: holds more than the limit of {MAX_ITEMS:,} entries")


@dataclass(frozen=True, slots=True)
class Blob:
    """`size` bytes of a source, from `start` on. `fetch(offset, size)` reads the source."""

    name: str
    fetch: Callable[[int, int], bytes]
    size: int
    budget: Budget
    start: int = 0

    def error(self, cause: str) -> ReadError:
        return ReadError(f"{self.name}: {cause}")

    @contextmanager
    def parsing(self, what: str) -> Iterator[None]:
        """Wrap a library's parser: on bad input they raise nearly anything."""
        try:
            yield
        except ReadError:
            raise
        except Exception as error:
            raise self.error(f"corrupt {what} ({str(error) or type(error).__name__})") from error

    def window(self, offset: int, size: int, what: str) -> "Blob":
        self._check(offset, size, what)
        return Blob(self.name, self.fetch, size, self.budget, self.start + offset)

    def holding(self, data: bytes) -> "Blob":
        """The same name and budget over bytes in memory."""
        return Blob(self.name, lambda at, size: data[at : at + size], len(data), self.budget)

    def named(self, member: str) -> "Blob":
        return replace(self, name=f"{self.name}!{member}")

    def read(self, offset: int, size: int, what: str) -> bytes:
        self._check(offset, size, what)
        self.admit(size, what)
        data = self.fetch(self.start + offset, size)
        if len(data) < size:
            raise self.error(f"truncated: the data ends inside {what}")
        return data

    def whole(self, what: str) -> bytes:
        return self.read(0, self.size, what)

    def peek(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes, fewer at the end."""
        offset = min(offset, self.size)
        return self.read(offset, min(size, self.size - offset), "the file")

    def unpack(self, layout: str, offset: int, what: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout), what))

    def find(self, needles: Collection[bytes], offset: int) -> tuple[int, bytes] | None:
        """The first of the needles from `offset` on, and its position."""
        step, overlap = 64, max(map(len, needles)) - 1
        while data := self.peek(offset, step + overlap):
            hits = [(at, needle) for needle in needles if 0 <= (at := data.find(needle)) < step]
            if hits:
                at, needle = min(hits)
                return offset + at, needle
            offset += step
            # Hits tend to follow each other closely, and a small piece stays in the cache.
            step = min(8 * step, 1 << 18)
        return None

    def records(self, read: Callable[["Blob"], tuple[T, int]]) -> list[T]:
        """Parse records that lie back to back, padded with zeros. `read` also gives the size."""
        found, at = [], 0
        while (at := self._skip_padding(at)) < self.size:
            self.budget.count()
            record, size = read(self.window(at, self.size - at, "a record"))
            found.append(record)
            at += size
        return found

    def _skip_padding(self, offset: int) -> int:
        """The offset of the next byte that is not zero, or the size."""
        step = 64
        while chunk := self.peek(offset, step):
            if rest := chunk.lstrip(b"\0"):
                return offset + len(chunk) - len(rest)
            offset += len(chunk)
            step = min(8 * step, 1 << 20)
        return self.size

    def admit(self, size: int, what: str) -> None:
        if size > MAX_READ:
            raise LimitError(
                f"{self.name}: {what} takes {size:,} bytes, past the limit of {MAX_READ:,}"
            )

    def open(self) -> BinaryIO:
        """A file object, for the libraries that want one."""
        return io.BufferedReader(_Stream(self))

    def _check(self, offset: int, size: int, what: str) -> None:
        if min(offset, size) < 0 or offset + size > self.size:
            raise self.error(
                f"truncated or corrupt: {what} would end at byte {offset + size:,} of {self.size:,}"
            )


class _Stream(io.RawIOBase):
    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = (0, self._position, self._blob.size)[whence] + offset
        if position < 0:
            raise OSError("an offset points before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._blob.peek(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
