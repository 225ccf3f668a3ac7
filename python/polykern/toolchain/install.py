"""Installing the kit. This module alone downloads, and needs the `build` extra."""

import asyncio
import contextlib
import platform
import re
import shutil
import subprocess
import sys
import threading
import time
import zipfile
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import NoReturn

import rattler
from filelock import FileLock, Timeout
from tqdm import tqdm

from polykern.errors import ToolchainError
from polykern.toolchain import _kit

_ELSEWHERE = "If the cache is full or read-only, name another folder in POLYKERN_CACHE_DIR."


def install(component: str, *, channel: str = _kit.CHANNEL) -> Path:
    """Put one component in the cache unless it is there, and return its folder."""
    if folder := _kit.installed(component):
        return folder
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise ToolchainError("the kit is for x86-64 Linux; here, install the vendors' compilers")
    folder = _kit.prefix(component)
    try:
        with _turn(component, folder):
            if not _kit.installed(component):
                _fill(component, folder, channel)
    except OSError as error:
        raise ToolchainError(f"cannot install {component}: {error}\n{_ELSEWHERE}") from None
    return folder


@contextlib.contextmanager
def _turn(component: str, folder: Path) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print(f"{component}: waiting for another install to finish", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _fill(component: str, folder: Path, channel: str) -> None:
    # Compilers hold their own path, so they are installed in place and marked complete last.
    # Downloads stay until then, for a run that follows an interrupted one.
    downloads = folder.with_suffix(".downloads")
    shutil.rmtree(folder, ignore_errors=True)
    _link_packages(component, folder, downloads, channel)
    for specs in folder.glob("lib/gcc/*/*/specs"):
        _limit_rpath(folder, specs)
    if component in _kit.EXTRACTS:
        _extract(_kit.EXTRACTS[component], folder, downloads)
    # nvcc looks there when it is given a cross compiler. Only the libraries differ.
    for cross in folder.glob("targets/aarch64-linux"):
        for name in ("bin", "include", "nvvm"):
            (cross / name).symlink_to(f"../x86_64-linux/{name}")
    (folder / _kit.COMPLETE).touch()
    shutil.rmtree(downloads)


class _Progress:
    """Shows rattler's downloads as one bar of bytes."""

    def __init__(self, bar: "tqdm[NoReturn]") -> None:
        self.bar = bar
        self.received: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.bar.update(progress - self.received.get(download_idx, 0))
        self.received[download_idx] = progress


def _link_packages(component: str, folder: Path, downloads: Path, channel: str) -> None:
    packages = _kit.packages(component)
    size = sum(package["size"] for package in packages.values())
    try:
        base = rattler.Channel(channel).base_url
        records = [_record(base, path, pin["sha256"]) for path, pin in packages.items()]
        with tqdm(desc=component, total=size, unit="B", unit_scale=True, disable=None) as bar:
            reporter = _Progress(bar)
            asyncio.run(rattler.install(records, folder, cache_dir=downloads, reporter=reporter))  # type: ignore[arg-type]
    except Exception as error:  # rattler's exceptions have no common base.
        raise ToolchainError(
            f"cannot install {component} from the channel {channel}: {error}\n"
            f"Run the command again to resume, or name a mirror with --channel. {_ELSEWHERE}"
        ) from None
    finally:
        _wait_for_rattler()


def _wait_for_rattler() -> None:
    """The process would abort if it ended while one of rattler's threads was inside Python."""
    for _ in range(1000):
        if sys._current_frames().keys() <= {thread.ident for thread in threading.enumerate()}:
            return
        time.sleep(0.005)


def _record(base: str, path: str, sha256: str) -> rattler.RepoDataRecord:
    subdir, file_name = path.split("/")
    name, version, build = re.sub(r"\.(conda|tar\.bz2)$", "", file_name).rsplit("-", 2)
    record = rattler.PackageRecord(
        name, version, rattler.BuildString(build), 0, subdir, sha256=bytes.fromhex(sha256)
    )
    return rattler.RepoDataRecord(record, file_name, f"{base.rstrip('/')}/{path}", base)


def _limit_rpath(folder: Path, specs: Path) -> None:
    """Keep the kit's path out of whatever links GCC's runtime statically, as libraries do."""
    escaped = re.sub(r"([^\w/.-])", r"\\\1", str(folder), flags=re.A)
    text = specs.read_text(encoding="utf-8")
    text = text.replace(f"-rpath {folder}/lib", f"%{{!static-libgcc:-rpath {escaped}/lib}}")
    specs.unlink()  # It may be a hard link into the downloads.
    specs.write_text(text, encoding="utf-8")


def _extract(extract: _kit.Extract, folder: Path, downloads: Path) -> None:
    requirement = downloads / "requirement.txt"
    requirement.write_text(f"{extract.requirement} --hash=sha256:{extract.sha256}\n")
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    command += [f"--platform={extract.platform}", "--python-version=3.12"]
    command += ["--disable-pip-version-check", "-r", str(requirement), "-d", str(downloads)]
    if subprocess.run(command + ([] if sys.stderr.isatty() else ["-q"]), stdout=2).returncode:
        raise ToolchainError(f"pip cannot download {extract.requirement}. {_ELSEWHERE}")
    [wheel] = downloads.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            if fnmatch(member.filename, extract.inside + extract.pattern):
                member.filename = member.filename.removeprefix(extract.inside)
                archive.extract(member, folder / extract.folder)
