"""Files that hold other files: zip (wheels), tar, ar, and compressed streams."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial

from polykern.readers.blob import Blob, text
from polykern.readers.expand import Readable, expanded, open_zstd

_STREAMS = {
    b"\x1f\x8b\x08": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ\0": "lzma",
    b"\x28\xb5\x2f\xfd": "zstd",
}
_AR = b"!<arch>\n"


def members(blob: Blob, head: bytes) -> Iterator[Blob] | None:
    """The files inside, or None if this is no archive. `head` is its first 512 bytes."""
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return _zip(blob)
    if head.startswith(_AR):
        return _ar(blob)
    if head.startswith(b"!<thin>\n"):
        raise blob.error("a thin archive holds no code; name the object files that it lists")
    if head[257:262] == b"ustar":
        return _tar(blob)
    return None


def decompressed(blob: Blob, head: bytes) -> Blob | None:
    """The contents of a compressed stream, or None if this is not one."""
    codec = next((name for magic, name in _STREAMS.items() if head.startswith(magic)), None)
    if codec is None:
        return None
    reopen: Callable[[], Readable] = partial(open_zstd, blob)
    if codec != "zstd":
        module = importlib.import_module(codec)
        reopen = lambda: module.open(blob.open())  # noqa: E731
    return expanded(blob, reopen, None, f"{codec} data")


def _zip(blob: Blob) -> Iterator[Blob]:
    import zipfile

    with blob.parsing("or truncated zip archive"):
        archive = zipfile.ZipFile(blob.open())
    files = [info for info in archive.infolist() if not info.filename.endswith("/")]
    blob.budget.count(len(files))
    blob.budget.afford(sum(info.file_size for info in files))
    for info in files:
        is_link = info.external_attr >> 28 == 0o12
        if not is_link:
            member = blob.named(info.filename)
            yield expanded(member, partial(archive.open, info), info.file_size, "zip member")


def _tar(blob: Blob) -> Iterator[Blob]:
    import tarfile

    with blob.parsing("or truncated tar archive"), tarfile.TarFile(fileobj=blob.open()) as archive:
        for info in archive:
            blob.budget.count()
            member = blob.named(info.name.removeprefix("./"))
            if info.issparse():
                raise member.error("sparse tar members cannot be read")
            if info.isfile():
                yield member.window(info.offset_data, info.size, "the member")
        # tarfile takes a damaged or missing header for the end.
        if blob.read(archive.offset, 512, "the archive's end mark").strip(b"\0"):
            raise blob.error(f"corrupt tar header at byte {archive.offset:,}")


def _ar(blob: Blob) -> Iterator[Blob]:
    at, long_names = len(_AR), b""
    while at < blob.size:
        blob.budget.count()
        name, size, end = blob.unpack("16s32x10s2s", at, "an archive member's header")
        if end != b"`\n" or not size.strip().isdigit():
            raise blob.error(f"corrupt archive header at byte {at:,}")
        name = name.rstrip()
        member = blob.window(at + 60, int(size), f"member {text(name)}")
        at += 60 + member.size + member.size % 2
        if name == b"//":
            long_names = member.whole("the archive's names")
        elif name not in (b"/", b"/SYM64/"):
            if name[:1] == b"/" and name[1:].isdigit():
                name = long_names[int(name[1:]) : int(name[1:]) + 4096].partition(b"\n")[0]
            yield member.named(text(name.removesuffix(b"/")))
