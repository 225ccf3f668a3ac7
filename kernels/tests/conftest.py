"""A test module lists the families that it needs in FAMILIES, and only those are built."""

import functools
import os
import sys
from pathlib import Path

import pytest

import building
import disassembly
import machines
import polykern
import polykern_kernels
from polykern_kernels import _library


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """build(family, target) is the path of that library."""
    # Name a folder in this variable to keep the builds, and rebuild only what changed.
    root = os.environ.get("POLYKERN_TEST_BUILD_DIR") or tmp_path_factory.mktemp("builds")
    return functools.partial(building.build, Path(root))


@pytest.fixture(scope="session")
def load(build, tmp_path_factory):
    """load(families, target) is a polykern.Library of those families."""

    @functools.cache
    def load(families, target):
        libraries = [build(family, target) for family in families]
        return polykern.load(building.gather(tmp_path_factory.mktemp("lib"), libraries))

    return lambda families, target: load(tuple(families), target)


@pytest.fixture(params=["cpu", "cpu:wave64", pytest.param("gpu", marks=pytest.mark.gpu)])
def machine(request, load, monkeypatch):
    """Each target that runs here in turn. polykern_kernels calls its build meanwhile."""
    target = _gpu_target() if request.param == "gpu" else request.param
    library = load(request.module.FAMILIES, target)
    monkeypatch.setattr(_library, "load", lambda: library)
    # The front binds its ops when a family is first used, so it has to forget them.
    for name in polykern_kernels.__all__:
        vars(polykern_kernels).pop(name, None)
    for family in request.module.FAMILIES:
        sys.modules.pop(f"polykern_kernels.{family}", None)
    machine = (machines.Gpu if request.param == "gpu" else machines.Cpu)(target, library)
    yield machine
    machine.check_guards()


@pytest.fixture(scope="session")
def listings(build):
    """listings(family, target) is the disassembly of each kernel."""
    return functools.cache(lambda family, target: disassembly.disassemble(build(family, target)))


def _gpu_target():
    if not (devices := polykern.devices()):
        pytest.skip("needs a GPU, and this machine has none")
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a PyTorch that sees the GPU")
    return building.target_for(devices[0])
