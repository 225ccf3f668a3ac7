"""Cross-build polykern and a kernel package for aarch64, and test them under qemu-user.

python ci/aarch64.py [PYTEST ARGUMENTS]
"""

import os
import shlex
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import programs
from polykern import toolchain
from polykern.toolchain.install import install
from repair import repair
from wheels import ROOT, build_sdist, build_wheel, run

PYTHON = "3.14"  # The newest for which every dependency has a wheel.
# Those whose libraries are for the cpu targets, and which start no program that they built.
TESTS = ["calls", "calls_arguments", "calls_library", "cpu_target", "select"]
# qemu-user itself aborts when the child of a process with threads starts a thread.
PYTEST = ["-m", "pytest", "-q", "-k", "not forked_child"]


def emulated_python(folder: Path, qemu: str) -> Path:
    """A virtual environment whose Python starts the emulator, so binfmt_misc is not needed."""
    home = programs.environment(f"python={PYTHON}", "linux-aarch64") / "bin"
    sysroot = toolchain.find_host(cxx=toolchain.kit_cxx("aarch64")).sysroot
    python = folder / "bin/python"
    python.parent.mkdir(parents=True)
    command = [qemu, "-L", str(sysroot), "-0", str(python), str(home / "python")]
    python.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    python.chmod(0o755)
    (folder / "pyvenv.cfg").write_text(f"home = {home}\ninclude-system-site-packages = false\n")
    return python


def pip_install(python: Path, *arguments: str | Path) -> None:
    """pip runs natively, which is many times as fast."""
    options = ["--only-binary=:all:", f"--python-version={PYTHON}", "--no-compile"]
    options += [f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 29)]
    packages = python.parents[1] / f"lib/python{PYTHON}/site-packages"
    run(sys.executable, "-m", "pip", "-q", "install", "--target", packages, *options, *arguments)


def main(folder: Path) -> None:
    if not (qemu := shutil.which("qemu-aarch64") or shutil.which("qemu-aarch64-static")):
        sys.exit("this needs qemu-aarch64, from the package qemu-user")
    os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    for component in (toolchain.CROSS, "cuda"):
        install(component)
    python = emulated_python(folder / "venv", qemu)
    raw = build_wheel(python, build_sdist(ROOT, folder), folder / "raw", "aarch64")
    pip_install(python, repair(raw, folder), "hypothesis", "ml_dtypes", "numpy", "pytest")

    run(sys.executable, "-m", "polykern", "new", folder / "demo", "--targets=sm_90")
    run(sys.executable, "-m", "polykern", "wheel", folder / "demo", "--machine=aarch64")
    pip_install(python, "--no-deps", *folder.glob("demo/dist/*.whl"))
    run(python, *PYTEST, folder / "demo/tests")

    tests = sys.argv[1:] or [str(ROOT / f"tests/test_{name}.py") for name in TESTS]
    run(python, *PYTEST, *tests, env={"CXX": str(toolchain.kit_cxx("aarch64"))})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
