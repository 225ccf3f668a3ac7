"""Test an installed polykern[build]: it is portable, and it builds and calls a kernel."""

import importlib.metadata
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import polykern
from polykern.package.binaries import read_binary

SOURCE = Path(__file__).resolve().parents[1] / "examples/saxpy/saxpy.cu"


def main() -> None:
    assert Path(polykern.__file__).is_relative_to(sys.prefix), f"{polykern} is not the wheel's"
    [extension] = [
        file for file in importlib.metadata.files("polykern") or [] if file.match("*.so")
    ]
    problems = read_binary(str(extension), extension.read_binary()).problems
    assert not problems, f"{extension}: {problems}"

    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/libsaxpy.so"
        command = ["build", str(SOURCE), "--targets=cpu", f"--build-dir={folder}/build"]
        subprocess.run([sys.executable, "-m", "polykern", *command, "-o", library], check=True)
        x, out = np.arange(1000, dtype=np.float32), np.zeros(1000, np.float32)
        polykern.load(library).saxpy(2.0, x, x, out)
    np.testing.assert_array_equal(out, 3 * x)
    print(f"polykern works on Python {sys.version.split()[0]}")


if __name__ == "__main__":
    main()
