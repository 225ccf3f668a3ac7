"""Building a kernel package's one ordinary wheel, with the compilers that make it portable."""

import contextlib
import hashlib
import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import build
from filelock import FileLock
from packaging.requirements import InvalidRequirement, Requirement

from polykern import toolchain
from polykern._paths import CMAKE_DIR, ROOT
from polykern.errors import BuildError, TargetError, ToolchainError
from polykern.package import archive
from polykern.package.binaries import GLIBC, POLICY, check_no_paths
from polykern.package.project import ROCM_MACHINE, targets_on

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib  # `build` depends on it.


def compile_wheel(
    project: Path, targets: Sequence[str], machine: str, *, fat: bool
) -> archive.Wheel:
    """Run the project's build backend in this environment, so with this polykern."""
    _check_settings(project)
    if targets and not (targets := targets_on(machine, targets)):
        raise TargetError(f"there is nothing to build: AMD targets are for {ROCM_MACHINE} only")
    # An installed CUDA may be newer than the users' drivers, and differs between machines.
    if not os.environ.get("POLYKERN_TOOLCHAIN", "").strip():
        os.environ["POLYKERN_TOOLCHAIN"] = "prefer-kit"
    host = _portable_host(targets, machine)
    environment = {
        "SOURCE_DATE_EPOCH": "315532800",
        **os.environ,
        "CXX": str(host.cxx),
        "POLYKERN_TARGETS": " ".join(targets),
        "POLYKERN_PER_TARGET": "OFF" if fat else "ON",
    }
    # CMake cannot move a build folder, nor change its compilers.
    key = repr((project, CMAKE_DIR, host.cxx, _gpu_compilers(host)))
    folder = project / "build" / f"wheel-{hashlib.sha256(os.fsencode(key)).hexdigest()[:8]}"
    defines = {"polykern_DIR": CMAKE_DIR, "POLYKERN_PYTHON": sys.executable}
    if machine != platform.machine():
        defines |= {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": machine}
    settings = {f"cmake.define.{name}": str(value) for name, value in defines.items()}
    settings["build-dir"] = str(folder.relative_to(project))

    def run(
        cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        subprocess.run(
            cmd, cwd=cwd, env={**environment, **(extra_environ or {})}, stdout=2, check=True
        )

    try:
        builder = build.ProjectBuilder(project, runner=run)
        _check_requirements(builder)
        with FileLock(folder.with_suffix(".lock")), tempfile.TemporaryDirectory() as output:
            wheel = archive.read(Path(builder.build("wheel", output, settings)))
    except (build.BuildException, build.BuildBackendException, InvalidRequirement) as error:
        raise BuildError(f"cannot build {project}: {error}") from None
    check_no_paths(
        wheel, [project, ROOT, toolchain.cache_dir(), Path(sysconfig.get_path("purelib"))]
    )
    return wheel


def _check_settings(project: Path) -> None:
    if not (file := project / "pyproject.toml").is_file():
        raise BuildError(f"{project} has no pyproject.toml; `polykern new NAME` starts a package")
    try:
        settings = tomllib.loads(file.read_bytes().decode())
    except ValueError as error:
        raise BuildError(
            f"cannot read {file}: {error}; it must be TOML, in UTF-8 without a byte-order mark"
        ) from None
    if "build-system" not in settings:
        raise BuildError(f"{file} has no [build-system]; `polykern new NAME` writes one to copy")
    # scikit-build-core passes over a missing package, and the wheel would have no Python in it.
    packages = settings.get("tool", {}).get("scikit-build", {}).get("wheel", {}).get("packages", [])
    listed = list(packages.values()) if isinstance(packages, dict) else packages
    for package in listed if isinstance(listed, list) else ():
        if not (project / str(package)).exists():
            raise BuildError(f"{file}: wheel.packages lists {package!r}, which does not exist")


def _portable_host(targets: Sequence[str], machine: str) -> toolchain.Host:
    cross = None if machine == platform.machine() else toolchain.kit_cxx(machine)
    host = toolchain.find_host(targets, cxx=cross)
    if tuple(map(int, host.glibc.split("."))) > GLIBC:
        raise ToolchainError(
            f"{host.cxx} builds for glibc {host.glibc}, which is too new for {POLICY} wheels.\n"
            "To go on, run `polykern toolchain install host`, and leave CXX and "
            "POLYKERN_TOOLCHAIN unset."
        )
    return host


def _gpu_compilers(host: toolchain.Host) -> list[Path]:
    """Those that this machine offers, whatever the targets, so that adding one rebuilds nothing."""
    found = []
    with contextlib.suppress(ToolchainError):
        found.append(toolchain.find_cuda().nvcc)
    with contextlib.suppress(ToolchainError):
        found.append(toolchain.find_hip(host=host).clang)
    return found


def _check_requirements(builder: build.ProjectBuilder) -> None:
    # The polykern that is running need not be installed under that name.
    others = [
        text for text in builder.build_system_requires if Requirement(text).name != "polykern"
    ]
    if missing := sorted(text for text in others if any(build.check_dependency(text))):
        raise BuildError(
            f"the build runs in this environment, which lacks {', '.join(missing)}; "
            "install that with pip"
        )
