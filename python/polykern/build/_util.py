"""Running tools, and writing the files that they read."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from polykern.errors import BuildError


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """A tool's output. Raises BuildError, with all that the tool said, if it fails."""
    words = [str(word) for word in command]
    env = os.environ | {"LC_ALL": "C"}
    done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, check=False)
    if done.returncode:
        raise BuildError(f"{shlex.join(words)} failed:\n{os.fsdecode(done.stdout + done.stderr)}")
    return os.fsdecode(done.stdout)


def update(path: Path, text: str) -> Path:
    """Write a file only if it would change, so that nothing is rebuilt needlessly."""
    data = os.fsencode(text)
    if not path.exists() or path.read_bytes() != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return path


def checked_path(path: Path) -> Path:
    """CMake splits a path at some characters, and nvcc hands others to a shell."""
    if found := re.search(r"""[;"$`\\\n]""", str(path)):
        raise BuildError(f"CMake and nvcc cannot take the {found[0]!r} in the path {str(path)!r}")
    return path


def cmake_quote(text: object) -> str:
    """One CMake argument that stands for exactly this text."""
    escaped = str(text).replace("\\", "\\\\").replace('"', '\\"').replace("$", "\\$")
    return f'"{escaped}"'
