"""Failures that users of prebuilt kernels report, and that arise when building or packaging."""

import os
import re
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

import polykern._core
import samples
import support
from polykern.package.archive import Wheel
from polykern.reports.audit import audit
from polykern.reports.contents import inspect
from support import run

CALL = """
import polykern
lib = polykern.load(sys.argv[1])
out = arrays.zeros(3, dtype=arrays.float32)
lib.saxpy(2.0, out + 1, out + 3, out)
print(out.tolist())
"""
# What a release with another C++ ABI looks like to a loader: its libraries lack the old symbols.
OTHER_TORCH = """
import ctypes, pathlib
ctypes.CDLL(str(pathlib.Path(__file__).with_name("libc10.so")), ctypes.RTLD_GLOBAL)
__version__ = "99.0"
"""


@pytest.fixture(scope="module")
def saxpy():
    return support.build_library("saxpy", ["../../examples/saxpy/saxpy.cu"], "cpu")


@pytest.mark.parametrize("torch", ["installed", "replaced", "removed"])
def test_one_build_outlives_its_torch(saxpy, tmp_path, torch):
    start = {
        "installed": "import torch as arrays",
        "replaced": "import torch, numpy as arrays; assert torch.__version__ == '99.0'",
        "removed": "sys.modules['torch'] = None; import numpy as arrays",
    }[torch]
    if torch == "installed":
        pytest.importorskip("torch")
    elif torch == "replaced":
        (tmp_path / "torch.py").write_text(OTHER_TORCH)
        samples.link(tmp_path / "libc10.so", text="namespace c10 { void renamed() {} }")
    output = run(sys.executable, "-c", f"import sys; {start}{CALL}", saxpy, cwd=tmp_path)
    assert output.splitlines()[-1] == "[5.0, 5.0, 5.0]"


def test_nothing_needs_a_framework_s_symbols(saxpy):
    for library in (polykern._core.__file__, saxpy, samples.object_library()):
        imports = run("nm", "--dynamic", "--undefined-only", "--demangle", library)
        assert "malloc" in imports
        assert not re.search(r"\b(c10|at|torch|caffe2)::|aoti_", imports)
        assert not [name for name in support.needed(library) if re.search("torch|c10", name)]


def repaired(folder, libraries, search_path):
    """The wheel that plain `auditwheel repair` makes of these libraries."""
    wheel = Wheel(
        name="kernels",
        version="1.0",
        tag="py3-none-linux_x86_64",
        headers=[("Metadata-Version", "2.1")],
        description="",
        files={f"kernels/{Path(file).name}": Path(file).read_bytes() for file in libraries},
        info={},
    )
    folder.mkdir()
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    command = [sys.executable, "-m", "auditwheel", "repair", "-w", folder / "out"]
    run(*command, wheel.write(folder), env={"LD_LIBRARY_PATH": str(search_path), "PATH": path})
    (result,) = folder.glob("out/*.whl")
    return result


def test_auditwheel_finds_no_driver_to_copy(tmp_path):
    names = ["libcuda.so.1", "libcudart.so.12", "libcudart.so.13", "libamdhip64.so"]
    names += ["libamdhip64.so.6", "libamdhip64.so.7"]
    vendor = [samples.link(tmp_path / n, f"-Wl,-soname,{n}", text="int value;") for n in names]

    ours = repaired(
        tmp_path / "ours", [samples.object_library(), polykern._core.__file__], tmp_path
    )
    with zipfile.ZipFile(ours) as archive:
        members = {Path(name).name for name in archive.namelist() if ".so" in name}
    assert members == {"libobjects.so", Path(polykern._core.__file__).name}
    assert audit([ours], ["sm_90", "gfx942"]).findings == []

    # Linked in the usual way, the same runtimes are copied in, and the audit says so.
    usual = samples.link(tmp_path / "usual.so", "-Wl,--no-as-needed", *vendor[:2], vendor[4])
    findings = audit([repaired(tmp_path / "usual", [usual], tmp_path)]).findings
    copies = [re.search(r"/(\w+)-\w{8}\.so", f.path)[1] for f in findings if f.kind == "bundled"]
    assert sorted(copies) == ["libamdhip64", "libcuda", "libcudart"]


SPELLINGS = {
    "8.0+PTX;9.0a": ["compute_80", "sm_80", "sm_90a"],
    "9.0a 10.0": ["sm_100", "sm_90a"],
    "sm_90a": ["sm_90a"],
}


def project(folder, *lists):
    lines = ["cmake_minimum_required(VERSION 3.25)", "project(spellings LANGUAGES CXX)"]
    lines += ["find_package(polykern REQUIRED)"]
    lines += [
        f'polykern_add_library(k{index} SOURCES k.cu TARGETS "{text}")'
        for index, text in enumerate(lists)
    ]
    (folder / "CMakeLists.txt").write_text("\n".join(lines))
    (folder / "k.cu").write_text(samples.LONE)
    return folder


def test_a_library_holds_exactly_the_targets_that_were_spelt(tmp_path):
    support.configure(project(tmp_path, *SPELLINGS), tmp_path / "build", "-GNinja")
    run(support.CMAKE, "--build", tmp_path / "build", "-j2")
    for index, expected in enumerate(SPELLINGS.values()):
        library = tmp_path / f"build/libk{index}.so"
        assert inspect([library]).targets == expected
        assert sorted(code.target for code in support.read(library).codes) == expected


@pytest.mark.parametrize("through", ["TARGETS", "the environment"])
def test_a_typo_stops_the_configuration(tmp_path, through):
    typo = "8.0;9.0.a"
    env = {} if through == "TARGETS" else {"POLYKERN_TARGETS": typo}
    with pytest.raises(support.Failed, match=r"unknown target '9\.0\.a'; did you mean 'sm_90a'"):
        support.configure(project(tmp_path, "8.0" if env else typo), tmp_path / "build", env=env)
