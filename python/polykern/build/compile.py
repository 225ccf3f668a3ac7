"""The launcher of GPU compiles. It does what CMake's generators and clang leave undone."""

import fcntl
import os
import re
import subprocess
import sys
import time
from pathlib import Path


def main(argv: list[str]) -> None:
    platform, jobs, locks, *command = argv
    if jobs != "0":
        _wait_for_turn(Path(locks), int(jobs))
    if platform != "hip":
        sys.exit(subprocess.call(command))
    # clang's depfile lists the host pass alone. This makes both passes print their headers, and
    # compiler caches replay what was printed.
    env = os.environ | {"CC_PRINT_HEADERS": "1"}
    done = subprocess.run(command, env=env, stderr=subprocess.PIPE, check=False)
    lines = done.stderr.splitlines()
    headers = {line for line in set(lines) if os.path.isfile(line)}  # noqa: PTH113
    sys.stderr.buffer.writelines(line + b"\n" for line in lines if line not in headers)
    if done.returncode == 0 and "-MF" in command:
        _extend(Path(command[command.index("-MF") + 1]), headers)
    sys.exit(done.returncode)


def _wait_for_turn(locks: Path, jobs: int) -> None:
    """Make has no job pools. The lock lasts as long as the process, so none is ever left over."""
    locks.mkdir(parents=True, exist_ok=True)
    while True:
        for slot in range(jobs):
            file = os.open(locks / str(slot), os.O_CREAT | os.O_WRONLY, 0o666)
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(file)
            else:
                return
        time.sleep(0.05)


def _extend(depfile: Path, headers: set[bytes]) -> None:
    words = (
        re.sub(rb"([ #])", rb"\\\1", header).replace(b"$", b"$$") for header in sorted(headers)
    )
    depfile.write_bytes(b" \\\n  ".join([depfile.read_bytes().rstrip(), *words]) + b"\n")
