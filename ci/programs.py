"""Programs from conda-forge that the checks need, kept in polykern's cache."""

import asyncio
import hashlib
from pathlib import Path

import rattler
from filelock import FileLock

from polykern.toolchain import cache_dir


def environment(specs: str, subdir: str = "linux-64") -> Path:
    """The folder that holds these packages, installed on first use."""
    folder = cache_dir() / "programs" / hashlib.sha256(f"{specs} {subdir}".encode()).hexdigest()[:8]
    with FileLock(folder.with_suffix(".lock")):
        if not (complete := folder / ".complete").exists():
            asyncio.run(_install(specs.split(), subdir, folder))
            complete.touch()
    return folder


async def _install(specs: list[str], subdir: str, folder: Path) -> None:
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}.items()
    ]
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        platforms=[rattler.Subdir(subdir), "noarch"],
        virtual_packages=system,
    )
    await rattler.install(records, folder, show_progress=False)
