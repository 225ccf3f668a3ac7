"""Finding the vendors' libraries, profilers' ranges, and AMD's own HIP runtime."""

import asyncio
import ctypes
import hashlib
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import polykern
import support
from standins import driver, machine
from standins.arrays import Plain
from standins.machine import copy_of, load_probe

lib = pytest.fixture(load_probe)

HIP = "libamdhip64.so"


def cublas(library):
    return re.search(rb"libcublas\.so\.\d+", Path(library.path).read_bytes())[0].decode()


def test_a_library_comes_from_the_process_then_pip_then_the_system(lib, tmp_path):
    site = tmp_path / "site [packages]*"
    places = ["held", site / "nvidia/cublas/lib", "toolkit/lib64", "system"]
    copies = copy_of("vendor", *(tmp_path / place / cublas(lib) for place in places))
    # Another CUDA's is of no use, wherever it is.
    copy_of("vendor", site / "nvidia/a/lib/libcublas.so.11")

    def scenario():
        if copies[0].exists():
            ctypes.CDLL(copies[0])
        sys.path.append(str(site))
        assert polykern.load(lib.path).cublas() == 42

    search = f"{machine.standin('cuda').parent}:{tmp_path / 'system'}"
    env = {"CUDA_HOME": tmp_path / "toolkit", "LD_LIBRARY_PATH": search}
    for copy in copies:
        calls = machine.run(scenario, cuda="sm_90", visible=[tmp_path], env=env)
        assert calls.of("vendor").column("library") == [str(copy)]
        copy.unlink()


def test_the_hip_runtime_comes_from_pip_then_rocm_path_then_the_system(tmp_path):
    site = tmp_path / "site"
    places = [site / "torch/lib" / HIP, site / f"_rocm_sdk_core/lib/{HIP}.7"]
    copies = copy_of("hip", *places, tmp_path / f"rocm/lib/{HIP}.7", tmp_path / f"system/{HIP}.6")

    def scenario():
        sys.path.append(str(site))
        assert len(polykern.devices()) == 1

    env = {"ROCM_PATH": tmp_path / "rocm", "LD_LIBRARY_PATH": tmp_path / "system"}
    for copy in copies:
        calls = machine.run(scenario, hip="gfx942", visible=[tmp_path], env=env)
        assert set(calls.column("library")) == {str(copy)}
        copy.unlink()


def test_a_missing_or_broken_library_is_named_and_can_be_installed_later(lib, tmp_path):
    name, vendor = cublas(lib), machine.standin("vendor")
    installed = tmp_path / "site/nvidia/cublas/lib" / name
    installed.parent.mkdir(parents=True)
    copy_of("vendor", tmp_path / "nvidia/cublas/lib" / name)

    def scenario():
        os.chdir(tmp_path)  # The working folder is on sys.path, and is no place to load code from.
        # PyTorch's own dependencies may include cuBLAS.
        sys.path = [folder for folder in sys.path if not Path(folder, "nvidia").is_dir()]
        sys.path += ["", ".", str(tmp_path / "site")]
        loaded = polykern.load(lib.path)
        loaded.launch()
        missing = rf"cublas: {name} was not found: run `pip install nvidia-cublas-cu12`"
        with pytest.raises(polykern.LoadError, match=missing):
            loaded.cublas()
        installed.write_text("half a download")
        with pytest.raises(polykern.LoadError, match=f"{name} cannot be opened .*too short"):
            loaded.cublas()
        shutil.copy(vendor, installed)
        assert loaded.cublas() == 42

    machine.run(scenario, cuda="sm_90", visible=[tmp_path])


@pytest.mark.parametrize(
    "names",
    [
        ("libnvtx3interop.so.1", "librocprofiler-sdk-roctx.so.1"),
        ("libnvToolsExt.so.1", "libroctx64.so.4"),
    ],
)
def test_ranges_surround_each_gpu_call(lib, tmp_path, names):
    copy_of("vendor", *(tmp_path / "torch/lib" / name for name in names))

    def scenario():
        for device, prefix in ("cuda:0", "nvtx"), ("hip:0", "roctx"):
            with pytest.raises(polykern.OpError):
                lib.fill_and_throw(Plain(device))
            push, _, pop = driver.take().of("range", "launch")
            assert (push.function, push.name) == (f"{prefix}RangePushA", "fill_and_throw")
            assert pop.function == f"{prefix}RangePop"
        lib.fill(Plain("cpu"))
        polykern.set_ranges(False)
        lib.fill(Plain("cuda:0"))
        assert not driver.take().of("range")

    env = {"POLYKERN_RANGES": " On", "PYTHONPATH": os.pathsep.join([*sys.path, str(tmp_path)])}
    machine.run(scenario, cuda="sm_90", hip="gfx942", visible=[tmp_path], env=env)


@pytest.fixture(scope="module")
def real_hip():
    """The folder of conda-forge's libamdhip64, with no more packages than it needs to load."""
    import rattler

    from polykern.toolchain import _kit, cache_dir, install

    pins = (machine.HERE / "real_hip.txt").read_text()
    prefix = cache_dir() / "tests" / f"hip-runtime-{hashlib.sha256(pins.encode()).hexdigest()[:8]}"
    with install._turn("the HIP runtime", prefix):
        if not (prefix / _kit.COMPLETE).exists():
            base, downloads = rattler.Channel(_kit.CHANNEL).base_url, prefix / "downloads"
            records = [install._record(base, *line.split()) for line in pins.splitlines()]
            asyncio.run(rattler.install(records, prefix, cache_dir=downloads, show_progress=False))
            shutil.rmtree(downloads)
            (prefix / _kit.COMPLETE).touch()
    return prefix / "lib"


def test_the_real_hip_runtime_has_every_function_that_the_back_end_names(real_hip):
    sources = "".join(path.read_text() for path in support.ROOT.glob("runtime/src/*"))
    named = set(re.findall(r'"(hip[A-Z]\w+)"', sources))
    exported = support.run("nm", "-D", "--defined-only", real_hip / f"{HIP}.6")
    assert len(named) > 20
    assert named <= set(re.findall(r"(\w+)@@", exported))


def test_the_real_hip_runtime_without_a_gpu(lib, real_hip):
    def scenario():
        _, hip = polykern.drivers()
        assert (hip.version, hip.problem) == ("6.3", "no AMD GPU is visible")
        assert polykern.devices() == []
        with pytest.raises(polykern.DriverError, match="no device hip:0; the driver shows 0"):
            lib.fill(Plain("hip:0"))
        assert lib.facts()[0] == "cpu"

        # No call can start a HIP slice here, so do as the runtime would.
        runtime, bound = ctypes.CDLL(f"{HIP}.6"), []

        @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)
        def bind(_, symbol, __):
            bound.append(symbol.decode())
            return ctypes.cast(runtime[symbol.decode()], ctypes.c_void_p).value

        host = (ctypes.c_void_p * 8)(*[0] * 7, ctypes.cast(bind, ctypes.c_void_p))
        entry = re.search(rb"target=gfx942\nentry=(\w+)", Path(lib.path).read_bytes())[1]
        assert ctypes.CDLL(lib.path)[entry.decode()](host, (ctypes.c_void_p * 4)()) == 0
        assert bound == ["__hipRegisterFatBinary", "__hipRegisterFunction"]
        os._exit(0)  # The slice would call `bind` after the interpreter has gone.

    env = {"LD_LIBRARY_PATH": real_hip, "HIP_VISIBLE_DEVICES": "-1"}
    machine.run(scenario, visible=[real_hip], env=env)
