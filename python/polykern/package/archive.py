"""A wheel in memory. Writing one gives the same bytes on any day and machine."""

import base64
import csv
import email
import hashlib
import io
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import parse_wheel_filename

from polykern.errors import BuildError

Headers = list[tuple[str, str]]


@dataclass(frozen=True, kw_only=True)
class Wheel:
    name: str
    version: str
    tag: str
    headers: Headers
    """METADATA's fields, without Name and Version."""
    description: str
    files: dict[str, bytes]
    """What is installed. The .data folder's name has no NAME-VERSION in front."""
    info: dict[str, bytes]
    """The files of .dist-info, without METADATA, WHEEL and RECORD."""
    executables: frozenset[str] = frozenset()
    build: str = ""
    """The build tag in the file's name."""

    @property
    def stem(self) -> str:
        return f"{re.sub(r'[-_.]+', '_', self.name).lower()}-{self.version}"

    def write(self, folder: Path, compression: int = zipfile.ZIP_DEFLATED) -> Path:
        first, *others = self.headers
        headers = [first, ("Name", self.name), ("Version", self.version), *others]
        facts = [("Wheel-Version", "1.0"), ("Generator", "polykern")]
        facts += [("Root-Is-Purelib", "false"), ("Tag", self.tag)]
        facts += [("Build", self.build)] if self.build else []
        info = self.info | {"METADATA": _message(headers, self.description)}
        info["WHEEL"] = _message(facts, "")
        members = sorted(self.files.items())
        members += [(f".dist-info/{name}", data) for name, data in sorted(info.items())]

        path = folder / "-".join(filter(None, (self.stem, self.build, f"{self.tag}.whl")))
        rows = csv.writer(record := io.StringIO(), lineterminator="\n")
        with zipfile.ZipFile(path, "w") as archive:

            def add(name: str, data: bytes) -> str:
                own = name.startswith((".dist-info/", ".data/"))
                member = zipfile.ZipInfo(self.stem + name if own else name)
                member.external_attr = (0o100755 if name in self.executables else 0o100644) << 16
                archive.writestr(member, data, compression)
                return member.filename

            for name, data in members:
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
                rows.writerow([add(name, data), f"sha256={digest.decode()}", len(data)])
            rows.writerow([f"{self.stem}.dist-info/RECORD", "", ""])
            add(".dist-info/RECORD", record.getvalue().encode())
        return path


def read(path: Path) -> Wheel:
    try:
        tag = min(map(str, parse_wheel_filename(path.name)[3]))
        with zipfile.ZipFile(path) as archive:
            members = {
                re.sub(r"^[^/]+(?=\.(dist-info|data)/)", "", member.filename): member
                for member in archive.infolist()
                if not member.is_dir()
            }
            contents = {name: archive.read(member) for name, member in members.items()}
        info = {
            name.removeprefix(".dist-info/"): contents.pop(name)
            for name in members
            if name.startswith(".dist-info/")
        }
        metadata = email.message_from_string(info["METADATA"].decode())
    except (ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise BuildError(f"{path} is not a valid wheel: {error}") from None
    return Wheel(
        name=metadata["Name"],
        version=metadata["Version"],
        tag=tag,
        headers=[(key, value) for key, value in metadata.items() if key not in ("Name", "Version")],
        description=str(metadata.get_payload()),
        files=contents,
        info={name: info[name] for name in info.keys() - {"METADATA", "WHEEL", "RECORD"}},
        executables=frozenset(
            n for n, member in members.items() if member.external_attr >> 16 & 0o100
        ),
    )


def _message(headers: Headers, body: str) -> bytes:
    return ("".join(f"{key}: {value}\n" for key, value in headers) + f"\n{body}").encode()
