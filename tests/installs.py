"""polykern's own wheel, built once per session, and environments that hold only what pip put in."""

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

import wheels
from polykern.toolchain.install import install
from support import BUILD_DIR, ROOT


@dataclass(frozen=True)
class Environment:
    folder: Path

    @classmethod
    def create(cls, folder, *requirements):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        wheels.pip(folder / "bin/python", "install", "--no-compile", *requirements)
        return cls(folder)

    def run(self, command, *, cwd=None, status=0, **variables):
        """The output of a shell command, or of a list of words, with this environment active."""
        environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "CXX")}
        environment["PATH"] = f"{self.folder}/bin:{os.environ['PATH']}"
        done = subprocess.run(
            command,
            shell=isinstance(command, str),
            cwd=cwd or self.folder,
            env=environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def pip(self, *arguments, **options):
        python = self.folder / "bin/python"
        return self.run([sys.executable, "-m", "pip", "--python", python, *arguments], **options)

    def python(self, code, **options):
        return self.run([self.folder / "bin/python", "-c", code], **options).strip()


@contextlib.contextmanager
def once(name):
    """A folder, and whether it is the caller's turn to fill it for this session."""
    folder = Path(os.environ[BUILD_DIR], name)
    with FileLock(folder.with_suffix(".lock")):
        done = folder / f"built-by-{os.environ['POLYKERN_TEST_SESSION']}"
        if is_new := not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        yield folder, is_new
        done.touch()


def hook(project, name, **places):
    """A cibuildwheel hook's shell command, as cibuildwheel itself reads and fills it in."""
    options = pytest.importorskip("cibuildwheel.options")
    helpers = pytest.importorskip("cibuildwheel.util.helpers")
    arguments = options.CommandLineArguments.defaults()
    arguments.package_dir = project
    chosen = options.compute_options("linux", arguments, {}).build_options("cp315-manylinux_x86_64")
    return helpers.prepare_command(
        getattr(chosen, name), project=project, package=project, **places
    )


@functools.cache
def own_build():
    """The sdist, the wheel built from it, and that wheel repaired, as by `make wheels`."""
    install("host")
    with once("own-wheel") as (folder, is_new):
        if is_new:
            sdist = wheels.build_sdist(ROOT, folder)
            raw = wheels.build_wheel(Path(sys.executable), sdist, folder / "raw")
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
                wheels.repair(raw, folder)
    return tuple(next(folder.glob(name)) for name in ("*.tar.gz", "raw/*.whl", "*.whl"))


def own_wheel():
    return own_build()[-1]


@functools.cache
def author():
    """What a kernel author has: polykern[build] from its wheel."""
    wheel = own_wheel()
    with once("author") as (folder, is_new):
        if is_new:
            Environment.create(folder / "venv", f"{wheel}[build]", "numpy", "patchelf", "pytest")
    return Environment(folder / "venv")
