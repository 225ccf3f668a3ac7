"""Builds that are stopped part-way, from read-only installs, and with other toolchains."""

import os
import select
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import polykern
import support
from polykern import toolchain
from polykern.build.project import build
from standins import driver, machine
from standins.arrays import Plain

SOURCE = "#include <polykern/kernel.h>\nint answer() { return 42; }\nPK_EXPORT(answer);\n"
# While STALL is set, a compile writes part of its object, says so, and waits.
LAUNCHER = """#!/bin/sh
if [ -z "$STALL" ]; then exec "$@"; fi
while [ "$1" != -o ]; do shift; done
echo half > "$2"
echo > "$STALL"
exec sleep 60
"""


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "k.cpp").write_text(SOURCE)
    return path


def assert_it_answers(path):
    def scenario():
        assert polykern.load(path).answer() == 42

    machine.run(scenario, hip="gfx942")


def test_a_full_disk_and_ctrl_c_leave_nothing_that_the_next_build_trusts(tmp_path, source):
    output, folder = tmp_path / "out/libk.so", tmp_path / "build"
    (launcher := tmp_path / "launcher").write_text(LAUNCHER)
    launcher.chmod(0o755)
    os.mkfifo(stalled := tmp_path / "stalled")
    command = [sys.executable, "-m", "polykern", "build", source, "-t", "gfx942", "-j1", "-q"]
    command += ["-o", output, "--build-dir", folder]
    env = {"CMAKE_CXX_COMPILER_LAUNCHER": str(launcher)}

    def fail_at(size):
        with pytest.raises(support.Failed, match="ended with 1:\npolykern: the build failed"):
            support.run("prlimit", f"--fsize={size}", "--core=0", *command, env=env)

    fail_at(2_000)  # While configuring.
    fail_at(100_000)  # While compiling.
    cache = folder / "CMakeCache.txt"
    os.truncate(cache, cache.read_bytes().index(b":INTERNAL="))  # CMake does not notice ENOSPC.

    stalling = os.environ | env | {"STALL": str(stalled)}
    # Tests that run in the background would pass on an ignored SIGINT.
    heeding = ["env", "--default-signal=INT", *command]
    with subprocess.Popen(heeding, env=stalling, start_new_session=True) as process:
        pipe = os.open(stalled, os.O_RDWR)
        while not select.select([pipe], [], [], 0.1)[0]:
            assert process.poll() is None
        os.close(pipe)
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 130
    assert not output.exists()

    support.run(*command, env=env)
    assert list(output.parent.iterdir()) == [output]
    assert_it_answers(output)


def test_a_failed_build_names_a_full_disk(tmp_path, source, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    monkeypatch.setenv("CXXFLAGS", "--no-such-option")
    with pytest.raises(polykern.BuildError, match=f"the disk that holds {tmp_path} is full"):
        build([source], "cpu", tmp_path / "libk.so", build_dir=tmp_path)


def test_building_and_loading_write_to_no_install(tmp_path, source):
    home, ignore = tmp_path / "polykern", shutil.ignore_patterns("__pycache__")
    for name in ("cmake", "python", "runtime"):
        shutil.copytree(support.ROOT / name, home / name, ignore=ignore)
    (project := tmp_path / "project").mkdir()
    source.rename(project / source.name)
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(k CXX)\nfind_package(polykern REQUIRED)\n"
        "polykern_add_library(k SOURCES k.cpp TARGETS gfx942)\n"
    )
    # Root ignores permissions unless it gives that right up.
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    binary = tmp_path / "build"
    found = [f"-Dpolykern_DIR={home / 'cmake'}", f"-DPOLYKERN_PYTHON={sys.executable}"]
    call = f"import polykern; print(polykern.load({str(binary)!r}).answer())"
    try:
        support.run("chmod", "-R", "a-w", home, project)
        support.run(*as_a_user, support.CMAKE, "-S", project, "-B", binary, *found)
        support.run(*as_a_user, support.CMAKE, "--build", binary)
        support.run("chmod", "-R", "a-w", tmp_path)
        settings = machine.environment(hip="gfx942")
        assert support.run(*as_a_user, sys.executable, "-c", call, env=settings) == "42\n"
    finally:
        support.run("chmod", "-R", "u+w", tmp_path)


def test_two_cuda_majors_in_one_process():
    def major(path):
        return next(s.driver for s in support.read(path).slices if s.target == "sm_90a") // 1000

    if toolchain.find_cuda().origin == "kit" or not support.kit_cuda():
        pytest.skip("needs the kit's CUDA beside the machine's own")
    with mock.patch.dict(os.environ, support.kit_cuda()):
        # The name is the other's, so that their entries and kernels have the same symbols.
        kits = machine.build_library(
            "probe", [machine.HERE / "probe.cu"], "sm_90a", vendor_libraries=["cublas"]
        )
    older, newer = sorted([kits, machine.probe()], key=major)
    if major(older) == major(newer):
        pytest.skip("the kit's CUDA and the machine's are of one major")

    def both():
        for path in (older, newer, older, newer):
            polykern.load(path).fill(Plain("cuda:0"))
            polykern.load(path).chevrons(Plain("cuda:0"))
            assert polykern.load(path).facts(device="cuda") == ("sm_90a", 32, 1)
        calls = driver.take()
        assert len(calls.of("register")) == 2
        images = calls.of("launch").column("image")
        assert images[0] != images[2] and images == [images[0]] * 2 + [images[2]] * 2 + images[:4]

    def older_alone():
        with pytest.raises(polykern.NoCodeError, match="update the driver"):
            polykern.load(newer).fill(Plain("cuda:0"))
        polykern.load(older).fill(Plain("cuda:0"))

    machine.run(both, cuda="sm_90", cuda_version=f"{major(newer)}.0")
    machine.run(older_alone, cuda="sm_90", cuda_version=f"{major(older)}.0")


def test_the_cpu_target_under_the_sanitizers(monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-fsanitize=address,undefined -fno-sanitize-recover=all")
    sources = ["device/portable.cu", "device/faults.cu"]
    path = support.build_library("sanitized", sources, "cpu", options=[("cpu", "-O0")])
    runtime = support.run(toolchain.find_host().cxx, "-print-file-name=libasan.so")
    env = {"LD_PRELOAD": runtime.strip(), "LD_AUDIT": "", "ASAN_OPTIONS": "detect_leaks=0"}
    x = np.arange(70 * 128, dtype=np.float32).reshape(70, 128)

    def work():
        library, out = polykern.load(path), np.empty((128, 70), np.float32)
        # A fault abandons fibres in the middle of their frames, and the next launch reuses them.
        for fault in polykern.signature(library.commit).parameters[0].type.names:
            with pytest.raises(polykern.OpError):
                library.commit(fault)
            library.transpose(x, out)
        assert np.array_equal(out, x.T)
        library.reductions(x[0], np.empty((128, 10), np.float32))
        library.reverse_rows(np.zeros((3, 100), np.int32))
        library.rotate_blocks(np.zeros((4, 32), np.int32), 2)

    def overrun():
        short = np.empty(x.size - 1, np.float32)
        out = polykern.Array.from_address(short.ctypes.data, (128, 70), "float32", "cpu")
        polykern.load(path).transpose(x, out)

    machine.run(work, env=env)
    with pytest.raises(support.Failed, match=r"(?s)heap-buffer-overflow.*transpose"):
        machine.run(overrun, env=env)
