"""Find every binary under some paths, by contents rather than by name."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from polykern.readers import archives, bundle, elf, fatbin, host, objects
from polykern.readers.blob import MAX_NESTING, Blob, Budget, LimitError, ReadError
from polykern.readers.model import Binary

# A file with such a name is expected to be readable, even among others that are passed over.
BINARY_NAME = re.compile(
    r"\.(so(\.\d+)*|a|o|cubin|fatbin|ptx|hsaco|co|hipfb|kpack|dll|pyd|whl)(\.(gz|bz2|xz|zst))?$",
    re.IGNORECASE,
)
_LINKER_SCRIPT = re.compile(rb"\s*(/\*|INPUT|GROUP|OUTPUT_FORMAT)")
_FOREIGN = {b"MZ": "a Windows binary", b"BC\xc0\xde": "LLVM bitcode", b"KPAK": "a kpack archive"}


def scan(paths: Iterable[str | os.PathLike[str]], visit: Callable[[Binary], None]) -> list[str]:
    """Call `visit` with each binary, and return a message for each file that cannot be read."""
    scanner = _Scanner(visit)
    for path in map(Path, paths):
        if path.is_dir():
            for file in scanner.walk(path):
                scanner.file(file, named=False)
        else:
            scanner.file(path, named=True)
    return scanner.problems


class _Scanner:
    def __init__(self, visit: Callable[[Binary], None]) -> None:
        self.problems: list[str] = []
        self._visit = visit
        self._seen: set[tuple[int, int]] = set()

    def walk(self, folder: Path) -> Iterator[Path]:
        for parent, folders, names in os.walk(folder, onerror=self._failed):
            folders.sort()
            files = (Path(parent, name) for name in names)
            # A library goes by its own name, not by that of a link to it.
            for file in sorted(files, key=lambda file: (file.is_symlink(), file)):
                if file.is_file() or BINARY_NAME.search(file.name):
                    yield file

    def file(self, path: Path, *, named: bool) -> None:
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise ReadError(f"{path}: not a regular file")
            if (status.st_dev, status.st_ino) in self._seen:
                return
            self._seen.add((status.st_dev, status.st_ino))
            with path.open("rb", buffering=0) as file:
                blob = Blob(
                    str(path),
                    lambda offset, size: os.pread(file.fileno(), size, offset),
                    status.st_size,
                    Budget(str(path), status.st_size),
                )
                self._read(blob, 0, named=named)
        except OSError as error:
            self._failed(error, path)
        except ReadError as error:
            self.problems.append(str(error))

    def _failed(self, error: OSError, path: Path | None = None) -> None:
        self.problems.append(f"{path or error.filename}: {error.strerror}")

    def _read(self, blob: Blob, depth: int, *, named: bool) -> None:
        if depth > MAX_NESTING:
            raise LimitError(f"{blob.budget.name}: nested past the limit of {MAX_NESTING} levels")
        head = blob.peek(0, 512)
        if (members := archives.members(blob, head)) is not None:
            for member in members:
                try:
                    self._read(member, depth + 1, named=False)
                except LimitError:
                    raise
                except ReadError as error:  # The other members may be sound.
                    self.problems.append(str(error))
        elif (contents := archives.decompressed(blob, head)) is not None:
            self._read(contents, depth + 1, named=named)
        elif binary := _binary(blob, head):
            self._visit(binary)
        elif named or (BINARY_NAME.search(blob.name) and not _LINKER_SCRIPT.match(head)):
            raise blob.error(_unknown(head))


def _binary(blob: Blob, head: bytes) -> Binary | None:
    if head.startswith(fatbin.MAGIC):
        return Binary(
            path=blob.name, format="fatbin", size=blob.size, units=blob.records(fatbin.unit)
        )
    if head.startswith((bundle.PLAIN, bundle.COMPRESSED)):
        return Binary(
            path=blob.name, format="bundle", size=blob.size, units=blob.records(bundle.unit)
        )
    if code := objects.read(blob):
        return Binary(path=blob.name, format=code.kind, size=blob.size, objects=[code])
    return host.read(blob) if head.startswith(elf.MAGIC) else None


def _unknown(head: bytes) -> str:
    if not head:
        return "the file is empty"
    for magic, kind in _FOREIGN.items():
        if head.startswith(magic):
            return f"{kind}, which cannot be read"
    return f"unknown format (it starts with {head[:8]!r})"
