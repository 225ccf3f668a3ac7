"""Discovery runs against faked compilers, and installing against a channel on this machine."""

import hashlib
import http.server
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading

import pytest

from polykern import toolchain
from polykern.cli import main
from polykern.errors import ToolchainError
from polykern.toolchain import _kit

VARIABLES = "CXX CUDACXX CUDA_HOME CUDA_PATH CUDAToolkit_ROOT HIPCXX HIP_PATH HIP_CLANG_PATH"
COMPILER = "compiler" * 20_000


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\ncase "$*" in\n{body}\nesac\n')
    path.chmod(0o755)
    return path


def fake_gcc(path, major):
    return script(
        path, f'-dM*) echo "#define __GNUC__ {major}";; *) echo /usr/lib/gcc/crtbegin.o;;'
    )


def fake_cuda(root, version, codes="sm_80 sm_90 sm_100", refuses="nothing"):
    for name in ("include/cuda_runtime.h", "lib64/libcudart_static.a"):
        (root / name).parent.mkdir(parents=True)
        (root / name).touch()
    return script(
        root / "bin/nvcc",
        f"--version) echo V{version};; --list-gpu-code) echo {codes};;\n"
        f'-ccbin*{refuses}*) echo "error: unsupported GNU version"; exit 1;;',
    )


def fake_rocm(root, processors="gfx942 gfx950"):
    (root / "include/hip").mkdir(parents=True)
    version = "#define HIP_VERSION_MAJOR 7\n#define HIP_VERSION_MINOR 1\n"
    (root / "include/hip/hip_version.h").write_text(version)
    body = f"--version) echo AMD clang version 20.0.0git;; *) echo {processors};;"
    return script(root / "llvm/bin/clang++", body)


def in_kit(component):
    folder = _kit.prefix(component)
    folder.mkdir(parents=True)
    (folder / _kit.COMPLETE).touch()
    return folder


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine whose only programs are those that a test puts in its folder."""
    root = tmp_path / "a mächine"
    for name in (*VARIABLES.split(), "ROCM_PATH", "POLYKERN_TOOLCHAIN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(root / "bin"))
    monkeypatch.setenv("POLYKERN_CACHE_DIR", str(root / "cache"))
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda p: None if p[:4] in ("/usr", "/opt") else which(p))
    fake_gcc(root / "bin/g++", 12)
    return root


def test_a_missing_compiler_names_the_command_and_downloads_nothing(machine):
    for find, component in ((toolchain.find_cuda, "cuda"), (toolchain.find_hip, "hip")):
        with pytest.raises(ToolchainError, match=f"`polykern toolchain install {component}`"):
            find()
    assert not (machine / "cache").exists()


def test_the_order_of_cuda_compilers(machine, monkeypatch):
    kit = fake_cuda(in_kit("cuda"), "12.9.86")
    assert toolchain.find_cuda().nvcc == kit
    system = fake_cuda(machine, "12.8.61")
    assert toolchain.find_cuda(["sm_100", "gfx942"]).nvcc == system
    assert toolchain.find_cuda(["sm_100f"]).nvcc == kit

    monkeypatch.setenv("CUDA_HOME", str(machine / "runtime only"))
    assert toolchain.find_cuda().nvcc == system
    home = fake_cuda(machine / "home", "12.4.131", "sm_90")
    monkeypatch.setenv("CUDA_HOME", str(machine / "home"))
    assert toolchain.find_cuda().library_dir == machine / "home/lib64"
    with pytest.raises(ToolchainError, match=r"(?s)CUDA_HOME.*12\.4.*sm_100.*TOOLCHAIN=kit-cuda"):
        toolchain.find_cuda(["sm_90", "sm_100"])
    monkeypatch.setenv("CUDACXX", str(system))
    assert toolchain.find_cuda().nvcc == system
    assert toolchain.find_cuda(nvcc=home).nvcc == home

    monkeypatch.setenv("POLYKERN_TOOLCHAIN", " KIT ")
    assert toolchain.find_cuda().nvcc == kit
    monkeypatch.setenv("POLYKERN_TOOLCHAIN", "kti")
    with pytest.raises(ToolchainError, match="not 'kti'"):
        toolchain.find_cuda()


def test_a_host_compiler_that_nvcc_refuses(machine):
    fake_cuda(machine, "12.4.131", refuses="bin/g++")
    with pytest.raises(ToolchainError, match=r"(?s)unsupported GNU version.*toolchain install"):
        toolchain.find_cuda(["sm_90"], host=toolchain.find_host(["sm_90"]))
    kit = fake_gcc(in_kit("host") / "bin/x86_64-conda-linux-gnu-g++", 14)
    assert toolchain.find_host(["sm_90"]).cxx == kit
    assert toolchain.find_host(["cpu"]).cxx == machine / "bin/g++"


def test_cxx_is_honoured_and_checked(machine, monkeypatch):
    fake_gcc(machine / "bin/g++-13", 13)
    monkeypatch.setenv("CXX", "ccache g++-13")
    assert toolchain.find_host().version == "13.0.0"
    monkeypatch.setenv("CXX", str(fake_gcc(machine / "bin/old", 9)))
    with pytest.raises(ToolchainError, match=r"need g\+\+ 11 or newer"):
        toolchain.find_host()


def test_an_installed_rocm(machine, monkeypatch):
    clang = fake_rocm(machine / "rocm", "gfx942")
    (machine / "bin/amdclang++").symlink_to(clang)
    hip = toolchain.find_hip(["gfx942:xnack+"])
    assert (hip.root, hip.hip_major, hip.origin) == (machine / "rocm", 7, "system")
    with pytest.raises(ToolchainError, match=r"(?s)cannot build gfx950.*toolchain install hip"):
        toolchain.find_hip(["gfx950"])
    newer = fake_rocm(machine / "newer")
    monkeypatch.setenv("ROCM_PATH", str(machine / "newer"))
    assert toolchain.find_hip(["gfx950"]).clang == newer


def test_show_and_install_for_targets(machine, capsys):
    fake_cuda(machine, "13.0.88")
    assert main(["toolchain", "show", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["cuda"]["version"] == "13.0.88"
    assert "polykern toolchain install hip" in report["hip"]["problem"]
    assert main(["toolchain", "show", "--targets", "gfx942"]) == 1
    assert main(["toolchain", "install", "--targets", "9.0 cpu"]) == 0
    assert not (machine / "cache").exists()


class Channel(http.server.ThreadingHTTPServer):
    """Serves one small package, once `release` is set."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Download)
        self.folder, self.requests = folder, 0
        self.asked, self.release = threading.Event(), threading.Event()
        index = {"name": "nvcc", "version": "1", "build": "0", "build_number": 0}
        paths = {"paths_version": 1, "paths": [{"_path": "bin/nvcc", "path_type": "hardlink"}]}
        files = {"info/index.json": index, "info/paths.json": paths, "bin/nvcc": COMPILER}
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:bz2") as archive:
            for name, value in files.items():
                member, data = tarfile.TarInfo(name), json.dumps(value).encode()
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        self.package = buffer.getvalue()

    def install(self, sha256=None, launcher=(), setup=""):
        pin = {"size": 1, "sha256": sha256 or hashlib.sha256(self.package).hexdigest()}
        code = (
            "import signal, sys, polykern.cli, polykern.toolchain._kit as kit\n"
            # Tests that run in the background would pass on an ignored SIGINT.
            "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            f"kit.packages = lambda component: {{'linux-64/nvcc-1-0.tar.bz2': {pin}}}\n"
            "kit.EXTRACTS.clear()\n"
            f"{setup}\nsys.exit(polykern.cli.main())"
        )
        arguments = f"toolchain install cuda --channel http://127.0.0.1:{self.server_port}/local"
        return subprocess.Popen(
            [*launcher, sys.executable, "-c", code, *arguments.split()],
            env=os.environ | {"POLYKERN_CACHE_DIR": str(self.folder), "NO_PROXY": "127.0.0.1"},
            stderr=subprocess.PIPE,
            text=True,
        )

    def complete(self):
        return [marker.parent for marker in self.folder.glob(f"toolchains/*/{_kit.COMPLETE}")]

    def handle_error(self, *_):
        pass  # A killed client.


class Download(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.server.asked.set()
        self.server.release.wait(60)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.package)


@pytest.fixture
def channel(tmp_path):
    with Channel(tmp_path / "my cäche") as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.release.set()
        server.shutdown()


@pytest.mark.parametrize("signal", [2, 9], ids=["interrupted", "killed"])
def test_two_installs_at_once_after_one_that_was_stopped(channel, signal):
    with channel.install() as stopped:
        assert channel.asked.wait(60)
        stopped.send_signal(signal)
        stopped.communicate(timeout=30)
    assert stopped.returncode and not channel.complete()

    channel.asked.clear()
    with channel.install() as first:
        assert channel.asked.wait(60)
        with channel.install() as second:
            assert "waiting" in second.stderr.readline()
            channel.release.set()
    assert (first.returncode, second.returncode, channel.requests) == (0, 0, 2)
    [folder] = channel.complete()
    assert (folder / "bin/nvcc").read_text() == json.dumps(COMPILER)


def test_a_package_with_another_hash_is_refused(channel):
    channel.release.set()
    with channel.install(sha256="0" * 64) as process:
        assert "cannot install cuda" in process.stderr.read()
    assert process.returncode == 1 and not channel.complete()


def test_an_install_ends_cleanly_when_the_downloaders_thread_is_slow(channel):
    setup = """
import asyncio, time
report = asyncio.BaseEventLoop.call_soon_threadsafe
def linger(*args, **kwargs):
    report(*args, **kwargs)
    for _ in range(300):
        time.sleep(0.001)
asyncio.BaseEventLoop.call_soon_threadsafe = linger
"""
    channel.release.set()
    with channel.install(setup=setup) as process:
        process.communicate()
    assert process.returncode == 0 and channel.complete()


def test_a_full_disk_leaves_nothing_that_is_trusted(channel):
    channel.release.set()
    with channel.install(launcher=["prlimit", "--fsize=100000"]) as process:
        message = process.stderr.read()
    assert "POLYKERN_CACHE_DIR" in message and "Traceback" not in message
    assert process.returncode == 1 and not channel.complete()

    with channel.install() as process:
        process.communicate()
    [folder] = channel.complete()
    assert (folder / "bin/nvcc").read_text() == json.dumps(COMPILER)


def test_a_read_only_cache(channel):
    def install_while_read_only():
        as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
        subprocess.run(["chmod", "-R", "a-w", channel.folder], check=True)
        with channel.install(launcher=as_a_user) as process:
            message = process.stderr.read()
        subprocess.run(["chmod", "-R", "u+w", channel.folder], check=True)
        return process.returncode, message

    channel.release.set()
    channel.folder.mkdir()
    status, message = install_while_read_only()
    assert status == 1 and "POLYKERN_CACHE_DIR" in message and "Traceback" not in message
    with channel.install() as process:
        process.communicate()
    assert install_while_read_only() == (0, "")
