"""Putting a release's wheels in a folder: all of them, or none."""

import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from polykern.errors import BuildError
from polykern.package.archive import Wheel
from polykern.package.binaries import targets_in
from polykern.reports.terminal import size


@dataclass(frozen=True)
class Written:
    path: Path
    size: int
    targets: list[str]


def write(
    wheels: Sequence[Wheel], folder: Path, limit: int, report: Callable[[list[Written]], None]
) -> None:
    """`report` gets the sizes, also when one is above `limit`."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as staging:
        with ThreadPoolExecutor() as pool:
            files = list(pool.map(lambda wheel: wheel.write(Path(staging)), wheels))
        written = [
            Written(folder / file.name, file.stat().st_size, targets_in(wheel))
            for file, wheel in zip(files, wheels, strict=True)
        ]
        report(written)
        if large := [wheel.path.name for wheel in written if wheel.size > limit]:
            raise BuildError(
                f"nothing was written, because the limit of {size(limit)} (--max-size) is "
                f"exceeded by {', '.join(large)}"
            )
        for file in files:
            file.replace(folder / file.name)
