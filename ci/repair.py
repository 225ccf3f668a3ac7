"""Tag a wheel as manylinux, if it is one: python ci/repair.py WHEEL FOLDER"""

import os
import platform
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path


def repair(wheel: Path, folder: Path) -> Path:
    machine = wheel.stem.partition("linux_")[2]
    # auditwheel can be given a platform only for this machine's processor.
    policy = f"manylinux_2_28_{machine}" if machine == platform.machine() else "auto"
    # auditwheel dates the wheel's files, and would otherwise take the time of day.
    environment = {"SOURCE_DATE_EPOCH": "315532800", **os.environ}
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as staging:
        command = ["auditwheel", "repair", f"--plat={policy}", "--only-plat", "-w", staging]
        subprocess.run([*command, wheel], env=environment, check=True)
        [repaired] = Path(staging).iterdir()
        with zipfile.ZipFile(repaired) as archive:
            if grafted := [name for name in archive.namelist() if ".libs/" in name]:
                sys.exit(f"the wheel must hold no library but its own, yet needs {grafted}")
        return repaired.replace(folder / repaired.name)


if __name__ == "__main__":
    repair(*map(Path, sys.argv[1:]))
