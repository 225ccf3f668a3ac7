"""Text for a terminal. Names come from files, so no control character of theirs gets through."""

import sys
from collections.abc import Container, Iterable, Sequence
from typing import TextIO


def plain(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(line: str = "", file: TextIO | None = None) -> None:
    file = file or sys.stdout
    encoding = file.encoding or "utf-8"
    print(plain(line).encode(encoding, "backslashreplace").decode(encoding), file=file)


def complain(problems: Iterable[str]) -> None:
    for problem in problems:
        say(f"polykern: {problem}", sys.stderr)


def table(rows: Sequence[Sequence[object]], *, right: Container[int] = (), indent: int = 2) -> None:
    cells = [["-" if cell is None else plain(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(width) if index in right else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        say((" " * indent + "  ".join(padded)).rstrip())


def bar(value: int, largest: int, width: int = 16) -> str:
    block = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    return block * -(-width * value // max(largest, 1))


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def cuda_version(driver: int) -> str:
    return f"CUDA {driver // 1000}.{driver % 1000 // 10}"
