"""polykern_add_library in a real project, under both generators and the CMakes on PATH."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import polykern
import support
from support import run


def cmake_version(cmake):
    return tuple(map(int, re.search(r"(\d+)\.(\d+)", run(cmake, "--version")).groups()))


def oldest_cmake():
    found = filter(None, (shutil.which("cmake", path=folder) for folder in os.get_exec_path()))
    usable = [cmake for cmake in (support.CMAKE, *found) if cmake_version(cmake) >= (3, 25)]
    return min(usable, key=cmake_version)


@dataclass
class Project:
    source: Path
    binary: Path
    cmake: str
    env: dict

    @property
    def library(self):
        return self.binary / "libsettings.so"

    def build(self, **env):
        """The launcher's log of this build, as (event, target, source name)."""
        log = self.binary / "log"
        log.write_text("")
        run(self.cmake, "--build", self.binary, "-j4", env=self.env | env)
        return re.findall(r"^(\w+) .*settings\.(\w+)\.objects.*/(.*)\.o$", log.read_text(), re.M)

    def recompiled(self):
        return sorted((target, name) for event, target, name in self.build() if event == "start")


def make_project(folder, cmake, generator, env):
    source = shutil.copytree(support.PROJECTS / "settings", folder / "source")
    project = Project(source, folder / "build", cmake, env)
    launcher = f"{source / 'launcher.sh'};{project.binary / 'log'}"
    options = [f"-DCMAKE_{name}_COMPILER_LAUNCHER={launcher}" for name in ("CXX", "CUDA", "HIP")]
    options += ["-DPOLYKERN_DEVICE_JOBS=1", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", f"-G{generator}"]
    support.configure(source, project.binary, *options, cmake=cmake, env=env)
    project.first_log = project.build()
    project.first_bytes = project.library.read_bytes()
    return project


@pytest.fixture(scope="module")
def with_ninja(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("ninja") / "é ü", support.CMAKE, "Ninja", {})


@pytest.fixture(scope="module")
def with_make(tmp_path_factory):
    folder, env = tmp_path_factory.mktemp("make") / "é ü", support.kit_cuda()
    return make_project(folder, oldest_cmake(), "Unix Makefiles", env)


@pytest.fixture(params=["with_ninja", "with_make"])
def project(request):
    return request.getfixturevalue(request.param)


def test_each_target_gets_its_sources_and_settings(project):
    everywhere = ["common.cu", "generated.cpp", "plain.cpp"]
    expected = {(target, name) for target in ("cpu", "gfx942", "sm_90") for name in everywhere}
    assert {entry[1:] for entry in project.first_log} == expected | {("gfx942", "gfx9.hip")}
    docs = {op.target: op.doc for op in support.read(project.library).ops}
    assert docs == {"cpu": "none", "gfx942": "amd", "sm_90": "nvidia"}


def test_the_library_runs(project, tmp_path):
    out = np.zeros(1, np.int32)
    library = polykern.load(shutil.copy(project.library, tmp_path))
    assert tuple(library.report(out)) == (3207, "common.cu", "generated.cpp")
    assert out[0] == 1


def test_device_compiles_are_capped(project):
    kernels = [entry for entry in project.first_log if entry[1] != "cpu" and ".cpp" not in entry[2]]
    assert [event for event, _, _ in kernels] == ["start", "end"] * 3


def test_the_library_holds_no_path_of_this_machine(project):
    assert b"checked.h" in project.first_bytes
    support.assert_no_paths(project.library, project.source.parent)


def test_another_folder_gives_the_same_bytes(with_ninja, tmp_path):
    other = make_project(tmp_path / "a" / "longer-name", support.CMAKE, "Ninja", {})
    assert other.first_bytes == with_ninja.first_bytes


def test_compile_commands_lists_each_slice_and_leaves_other_targets_alone(project):
    entries = json.loads((project.binary / "compile_commands.json").read_bytes())
    commands = [entry["command"] for entry in entries if entry["file"].endswith("common.cu")]
    sizes = sorted(re.search(r"PK_WARP_SIZE=(\d+)", command)[1] for command in commands)
    assert sizes == ["32", "32", "64"]
    (helper,) = (entry["command"] for entry in entries if entry["file"].endswith("helper.cpp"))
    assert not re.search(r"PK_|polykern/|-O3|-fvisibility|-fmacro|\+\+20", helper)


def test_only_what_changed_is_rebuilt(project):
    assert project.recompiled() == []
    run(project.cmake, project.binary, env=project.env)
    assert project.recompiled() == []

    (project.source / "include/device_only.h").write_text("constexpr int step = 2;\n")
    assert project.recompiled() == [("gfx942", "common.cu"), ("sm_90", "common.cu")]
    assert project.library.read_bytes() != project.first_bytes


def test_adding_a_target_recompiles_no_other(project):
    project.build()
    run(
        project.cmake,
        project.binary,
        "-DPOLYKERN_TARGETS=cpu:wave64 sm_90 cpu gfx942",
        env=project.env,
    )
    assert {target for target, _ in project.recompiled()} == {"cpu_wave64"}
    assert len(support.read(project.library).slices) == 4


def configure_lines(folder, *lines, env=None):
    (folder / "a.cu").touch()
    head = ["cmake_minimum_required(VERSION 3.25)", "project(p CXX)", "find_package(polykern)"]
    (folder / "CMakeLists.txt").write_text("\n".join([*head, *lines]))
    return support.configure(folder, folder / "build", "-GNinja", env=env)


def test_per_target_libraries_follow_the_settings_of_their_name(tmp_path):
    (tmp_path / "targets.txt").write_text("cpu  # the default\ncpu:wave64\n")
    configure_lines(
        tmp_path,
        "polykern_add_library(k TARGETS_FILE targets.txt)",
        "target_sources(k PRIVATE a.cu)",
        "target_link_options(k PRIVATE -Wl,-z,now)",
        "set_target_properties(k PROPERTIES OUTPUT_NAME other LIBRARY_OUTPUT_DIRECTORY out)",
        env={"POLYKERN_PER_TARGET": "on"},
    )
    commands = run(support.NINJA, "-C", tmp_path / "build", "-t", "commands", "k")
    links = re.findall(r"-Wl,-z,now .* -o (\S+)", commands)
    assert sorted(links) == ["out/libother.cpu.so", "out/libother.cpu_wave64.so"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["polykern_add_library(k SOURCES a.cu TARGETS 9.0.a)"], "unknown target '9.0.a'"),
        (["polykern_add_library(k TARGETS cpu FOR cuda SOURCES a.cu)"], "no SOURCES apply to cpu"),
        (
            ["polykern_add_library(k TARGETS cpu)", "target_sources(k PRIVATE $<1:a.cu>)"],
            "cannot be a generator expression",
        ),
        (
            ["add_library(k INTERFACE)", "polykern_install(p LIBRARIES k)"],
            "k is not from polykern_add_library",
        ),
    ],
)
def test_mistakes_stop_the_configuration(tmp_path, lines, message):
    with pytest.raises(support.Failed) as failure:
        configure_lines(tmp_path, *lines)
    assert message in " ".join(str(failure.value).split())
