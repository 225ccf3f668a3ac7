"""Build and test the release without a container, on the kit's glibc 2.28: python ci/wheels.py

It takes cibuildwheel's steps for each Python on this machine, and fills dist/.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from build import ProjectBuilder

from polykern import toolchain
from polykern.toolchain.install import install
from repair import repair

ROOT = Path(__file__).resolve().parents[1]
KERNELS = ROOT / "kernels"
MINORS = range(10, 16)
STABLE_ABI = 12  # The wheel of this Python serves the later ones too.


def run(*command: str | Path, env: dict[str, str] | None = None) -> None:
    subprocess.run(command, env=os.environ | (env or {}), check=True)


def pip(python: Path, *arguments: str | Path, env: dict[str, str] | None = None) -> None:
    run(sys.executable, "-m", "pip", "-q", "--python", python, *arguments, env=env)


def pythons() -> dict[int, Path]:
    """An interpreter for each minor version that is on PATH or in pyenv."""
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    found = {sys.version_info.minor: Path(sys.executable)}
    for minor in MINORS:
        name = f"python3.{minor}"
        for python in filter(None, [shutil.which(name), *pyenv.glob(f"versions/*/bin/{name}")]):
            # pyenv puts a stand-in on PATH that fails unless its version is the chosen one.
            if subprocess.run([python, "-c", ""], capture_output=True).returncode == 0:
                found.setdefault(minor, Path(python))
    return dict(sorted(found.items()))


def build_sdist(project: Path, folder: Path) -> Path:
    return Path(ProjectBuilder(project).build("sdist", folder))


def build_wheel(python: Path, sdist: Path, folder: Path, machine: str = "x86_64") -> Path:
    """polykern's wheel for one Python, not yet repaired. The sdist must be enough to build it."""
    # Without these flags, the kit's GCC adds an RPATH to its own runtime.
    flags = {"CXX": str(toolchain.kit_cxx(machine)), "LDFLAGS": "-static-libgcc -static-libstdc++"}
    pip(python, "wheel", "--no-deps", "-w", folder, sdist, env=flags)
    [wheel] = folder.glob("*.whl")
    return wheel


def create_environment(python: Path, folder: Path, wheel: Path) -> Path:
    """A new environment with polykern's wheel and what its test needs. Returns its Python."""
    run(python, "-m", "venv", "--without-pip", folder)
    pip(folder / "bin/python", "install", "--no-compile", f"{wheel}[build]", "numpy")
    return folder / "bin/python"


def build_kernels(dist: Path) -> None:
    for component in toolchain.COMPONENTS:
        install(component)
    run(sys.executable, "-m", "polykern", "wheel", KERNELS, "-o", dist)
    build_sdist(KERNELS, dist)


def check_kernels(python: Path, dist: Path) -> None:
    pip(python, "install", "--no-index", "-f", dist, "--only-binary=:all:", "polykern-kernels")
    run(python, ROOT / "ci/check_kernels.py")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist", metavar="FOLDER")
    parser.add_argument("--no-kernels", action="store_true", help="leave out polykern-kernels")
    args = parser.parse_args()
    dist = args.output.absolute()
    # auditwheel and patchelf are beside this Python, which need not be on PATH.
    os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]

    install("host")
    sdist = build_sdist(ROOT, dist)
    if not args.no_kernels:
        build_kernels(dist)
    wheels: dict[int, Path] = {}
    for minor, python in pythons().items():
        with tempfile.TemporaryDirectory() as folder:
            if (abi := min(minor, STABLE_ABI)) not in wheels:
                print(f"Building polykern with {python}", flush=True)
                wheels[abi] = repair(build_wheel(python, sdist, Path(folder, "raw")), dist)
            installed = create_environment(python, Path(folder, "venv"), wheels[abi])
            run(installed, ROOT / "ci/check_install.py")
            if not args.no_kernels:
                check_kernels(installed, dist)
    for minor in sorted({*range(MINORS.start, STABLE_ABI + 1)} - wheels.keys()):
        print(f"There is no wheel for Python 3.{minor}, which this machine lacks.")


if __name__ == "__main__":
    main()
