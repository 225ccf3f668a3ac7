"""Failures that users of other prebuilt GPU kernels have reported, each with all of its kind.

Those of building and packaging are in test_field_failures_packaging.py.
"""

import ctypes
import itertools
import os
import re
from pathlib import Path

import pytest

import polykern
from standins import driver, machine
from standins.arrays import Plain, framework
from standins.machine import each_platform, load_probe, on, twins

lib = pytest.fixture(load_probe)


@pytest.fixture
def package(tmp_path):
    """The probe library with some of its targets."""
    names = (f"{number}.so" for number in itertools.count())
    return lambda targets: polykern.load(machine.probe_for(targets, tmp_path, next(names)))


def code_run_by(library, device):
    """The device code that a call launches, or the error's text after nothing has started."""
    driver.take()
    try:
        library.fill(Plain(device))
    except polykern.NoCodeError as error:
        assert library.target_for(device) is None
        assert not driver.take().of("register", "context", "load", "launch")
        return str(error)
    [launch] = driver.take().of("launch")
    assert (launch.status, launch.code) == (0, library.target_for(device))
    return launch.code


def test_no_kernel_image(package):
    library = package("sm_80 sm_90a")

    def scenario():
        for index, target in enumerate(["sm_100", "sm_120", "sm_75", "sm_87"]):
            error = code_run_by(library, f"cuda:{index}")
            assert f"cuda:{index} (NVIDIA stand-in {index}, {target})" in error
            assert re.findall(r"\n  (\w+): \w", error) == ["sm_80", "sm_90a"]
            assert f"Build the library with {target} among its targets" in error
        assert code_run_by(library, "cuda:4") == "sm_80"

    machine.run(scenario, cuda="sm_100 sm_120 sm_75 sm_87 sm_89")


def test_a_code_on_a_sibling_card(package):
    exact, family = package("sm_100a"), package("sm_100a sm_100f")

    def scenario():
        assert "sm_100a: code with the 'a' suffix runs only" in code_run_by(exact, "cuda:0")
        assert "'a' suffix" in code_run_by(polykern.load(family.path, "sm_100a"), "cuda:0")
        assert code_run_by(family, "cuda:0") == "sm_100f"
        assert code_run_by(family, "cuda:1") == "sm_100a"
        assert "sm_100f: it runs only on sm_100 and later" in code_run_by(family, "cuda:2")

    machine.run(scenario, cuda="sm_103 sm_100 sm_120")


def test_an_unsupported_amd_card(package):
    library = package("gfx942")

    def scenario():
        assert len(polykern.devices()) == 4
        assert "fill" in library.ops
        assert polykern.signature(library.fill).name == "fill"
        assert not driver.take().of("register", "load")
        for index in range(3):
            assert "gfx942: it runs only on gfx942" in code_run_by(library, f"hip:{index}")
        assert code_run_by(library, "hip:3") == "gfx942"

    machine.run(scenario, hip="gfx1030 gfx950:sramecc+:xnack- gfx1399 gfx942")


def test_xnack_mismatch(package):
    pinned, both = package("gfx942:xnack-"), package("gfx942:xnack- gfx942")

    def scenario():
        assert "it needs xnack-, and the device reports xnack+" in code_run_by(pinned, "hip:0")
        assert "it needs xnack-, and the device reports no xnack" in code_run_by(pinned, "hip:1")
        codes = [code_run_by(both, f"hip:{index}") for index in range(3)]
        assert codes == ["gfx942", "gfx942", "gfx942:xnack-"]

    machine.run(scenario, hip="gfx942:sramecc+:xnack+ gfx942 gfx942:sramecc-:xnack-")


def test_ptx_newer_than_the_driver(package):
    library = package("compute_90 sm_90a")
    # As if CUDA 12.8 had built it, whichever did.
    path = Path(library.path)
    data = re.sub(rb"\ndriver=1\d{4}\n", b"\ndriver=12000\n", path.read_bytes())
    path.write_bytes(
        re.sub(rb"(target=compute_90\nentry=.*\n.*\ndriver=)\d+", rb"\g<1>12080", data)
    )

    def scenario(has_new_driver):
        assert code_run_by(library, "cuda:0") == "sm_90a"
        expected = "compute_90: it needs a driver for CUDA 12.8, and this one supports 12.4"
        outcome = code_run_by(library, "cuda:1")
        assert outcome == "compute_90" if has_new_driver else expected in outcome

    machine.run(scenario, False, cuda="sm_90 sm_100", cuda_version="12.4")
    machine.run(scenario, True, cuda="sm_90 sm_100", cuda_version="12.8")


def test_no_driver(lib, package):
    gpus_only = package("sm_90a gfx942")

    def scenario():
        assert polykern.devices() == []
        assert lib.facts()[0] == "cpu"
        for device, missing in ("cuda:0", "libcuda.so.1"), ("hip:0", "libamdhip64.so"):
            with pytest.raises(polykern.DriverError, match=f"fill: {missing} was not found: inst"):
                lib.fill(Plain(device))
        with pytest.raises(polykern.DriverError, match=r"libcuda\.so\.1 .*; libamdhip64\.so"):
            gpus_only.facts()

    machine.run(scenario)


@pytest.mark.parametrize(
    "name", ["libamdhip64.so", "libamdhip64.so.6", "libamdhip64-1a2b3c4d.so.6"]
)
def test_a_second_hip_runtime(lib, tmp_path, name):
    [held] = machine.copy_of("hip", tmp_path / name)

    def scenario():
        ctypes.CDLL(held)
        lib.chevrons(Plain("hip:0"))
        mapped = re.findall(r"/\S*libamdhip64\S*", Path("/proc/self/maps").read_text())
        assert set(mapped) == {str(held)}

    calls = machine.run(scenario, hip="gfx942", visible=[tmp_path])
    assert set(calls.column("library")) == {str(held)}
    assert calls[-1].kind == "unregister"


@on(cuda="sm_90 sm_100 sm_86", hip="gfx950 gfx1100")
def test_mixed_gpus(lib):
    codes = {
        "cuda:0": "sm_90a",
        "cuda:1": "sm_100a",
        "cuda:2": "sm_80",
        "hip:0": "gfx950",
        "hip:1": "gfx1100",
    }
    for first, second in itertools.permutations(codes, 2):
        fresh = polykern.load(lib.path)
        for device in (first, second, first):
            assert code_run_by(fresh, device) == codes[device]


@each_platform
@twins
def test_the_wrong_current_device(lib, platform):
    here, there = Plain(f"{platform}:0"), Plain(f"{platform}:1")
    driver.make_current(platform, 0)
    for op in (lib.fill, lib.chevrons, lib.doubled):
        op(there)
        assert driver.current(platform) == 0
    with pytest.raises(polykern.OpError):
        lib.fill_and_throw(there)
    assert driver.current(platform) == 0
    assert set(driver.take().of("launch", "allocate", "free").column("device")) == {1}

    foreign = Plain("hip:1" if platform == "cuda" else "cuda:1")
    for other in (here, foreign, Plain("cpu")):
        refusal = rf"'others\[0\]': expected an array on {platform}:1"
        with pytest.raises(polykern.ArgumentError, match=refusal):
            lib.fill(there, others=[other])
        assert driver.current(platform) == 0
    assert not driver.take().of("launch")


@each_platform
@twins
def test_the_wrong_stream(lib, platform):
    tensor = framework(0, 0)
    out = tensor(f"{platform}:1")
    for op in (lib.fill, lib.chevrons):
        tensor.streams = [0, 0]
        op(out)
        tensor.streams = [6, 7]
        with driver.capture(platform, 7):
            op(out)
        op(out, stream=8)
        work = driver.take().of("launch", "wait", "synchronize", "allocate", "copy")
        assert work.column("kind", "stream") == [("launch", 0), ("launch", 7), ("launch", 8)]


@each_platform
@twins
def test_fork(lib, platform):
    assert "fill" in dir(lib)
    assert lib.fill.__doc__
    assert driver.take() == []
    if (child := os.fork()) == 0:
        lib.fill(Plain(f"{platform}:1"))
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    lib.fill(Plain(f"{platform}:0"))
    assert driver.take().of("launch").column("device", "status") == [(1, 0), (0, 0)]


@on(cuda="sm_90", hip="gfx942 gfx1100")
def test_wave32_and_wave64(lib):
    for device, warp_size in ("hip:0", 64), ("hip:1", 32), ("cuda:0", 32), ("hip:0", 64):
        lib.fill(Plain(device))
        assert driver.take().of("launch").column("block") == [[warp_size, 1, 1]]
        assert lib.facts(device=device)[1] == polykern.device(device).warp_size == warp_size


@on(cuda="sm_90 sm_100", hip="gfx942 gfx950")
def test_fnuz_and_ocp_fp8(lib):
    formats = {"ocp": "float8_e4m3fn", "fnuz": "float8_e4m3fnuz"}
    assert [device.fp8 for device in polykern.devices()] == ["ocp", "ocp", "fnuz", "ocp"]
    # The first slice to be used must not decide for the rest.
    for device in polykern.devices() * 2:
        own = formats[device.fp8]
        [other] = set(formats.values()) - {own}
        assert polykern.signature(lib.take_fp8, device).parameters[0].type.dtypes == [own]
        lib.take_fp8(Plain(str(device), dtype=own))
        with pytest.raises(polykern.ArgumentError, match=f"expected dtype {own}, got {other}$"):
            lib.take_fp8(Plain(str(device), dtype=other))
