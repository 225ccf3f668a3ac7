"""Launching code objects' kernels by name: what reaches the driver, and what is refused."""

import re
import struct

import numpy as np
import pytest

import polykern
import samples
import support
from polykern.build.code.bare import emit
from polykern.reports.contents import inspect
from standins import arrays, driver, machine

AXPY = {"STANDIN_PARAMS": "4 8 8 8"}


@pytest.fixture(scope="module")
def path():
    sources = [*samples.bare().values(), "objects/tiles.ptx", "objects/wrapper.cpp"]
    return machine.build_library("launches", sources, samples.OBJECT_TARGETS)


def packed(layout, *values):
    return [struct.pack(f"<{code}", v).hex() for code, v in zip(layout, values, strict=True)]


def launches():
    return driver.take().of("launch")


def refusal(op, *arguments, **options):
    with pytest.raises(polykern.ArgumentError) as error:
        op(*arguments, **options)
    return str(error.value)


def test_each_device_gets_its_own_object_and_the_arguments_bytes(path):
    chosen = {"cuda:0": "sm_90", "cuda:1": "compute_80", "hip:0": "gfx942"}
    images = {device: samples.bare()[t].read_bytes()[:64].hex() for device, t in chosen.items()}

    def scenario():
        lib = polykern.load(path)
        for device, image in images.items():
            x, y = arrays.Plain(device), arrays.Plain(device)
            lib.axpy(1.5, x, y, -(2**40), grid=(3, 2), block=64, shared_bytes=512)
            lib.add_scaled(2, x, y)
            direct, wrapped = launches()
            assert (direct.kernel, direct.image, wrapped.image) == ("axpy", image, image)
            assert direct.params == packed("fQQq", 1.5, x.address, y.address, -(2**40))
            assert (direct.grid, direct.block, direct.shared_bytes) == ([3, 2, 1], [64, 1, 1], 512)
            assert wrapped.params == packed("fQQq", 2, x.address, y.address, 64)
            assert wrapped.block == [128, 1, 1]
        with pytest.raises(polykern.NoCodeError, match="sm_75"):
            lib.axpy(1.5, None, None, 0, grid=1, block=1, device="cuda:2")

    machine.run(scenario, cuda="sm_90 sm_86 sm_75", hip="gfx942:sramecc+:xnack-", env=AXPY)


@machine.on(cuda="sm_90", env={"STANDIN_PARAMS": "8 8 12 4 8"})
def test_a_c_plus_plus_name_gives_the_types(path):
    reverse, x = polykern.load(path).reverse_float, arrays.Plain("cuda:0")
    pair, good = struct.pack("3i", 1, 2, 3), {"grid": 1, "block": 64}
    reverse(x, None, pair, 2**32 - 1, 0.1, **good)
    (launch,) = launches()
    assert launch.kernel == samples.REVERSE
    assert launch.params == packed(["Q", "Q", "12s", "I", "d"], x.address, 0, pair, 2**32 - 1, 0.1)

    integers = arrays.Plain("cuda:0", dtype="int32")
    for arguments, message in [
        ((x, integers, pair, 1, 0.1), "1 must be an array of float32, not an array of int32"),
        ((x, x, pair[:8], 1, 0.1), "2 must be a value of 12 bytes, not 8 bytes"),
        ((x, x, 7, 1, 0.1), "2 must be a value of 12 bytes, not an integer"),
        ((x, x, pair, -1, 0.1), "3 must be a scalar of uint32, not -1"),
        ((x, x, pair, 2**32, 0.1), "3 must be a scalar of uint32, not 4294967296"),
        ((x, x, pair, 1, 1), "4 must be a scalar of float64, not an integer"),
        ((x, x.address, pair, 1, 0.1), "1 must be an array of float32, not an integer"),
    ]:
        assert f"argument {message}" in refusal(reverse, *arguments, **good)
    assert launches() == []


@machine.on(cuda="sm_90", hip="gfx942")
def test_what_every_table_refuses(path):
    axpy = polykern.load(path).axpy
    for device in ("cuda:0", "hip:0"):
        x, good = arrays.Plain(device), {"grid": 1, "block": 64}
        assert "arg3" in refusal(axpy, 1.0, x, x, **good)
        assert "of 4 bytes, not an array" in refusal(axpy, x, x, x, 1, **good)
        assert "not 2147483648, which is out" in refusal(axpy, 2**31, x, x, 1, **good)
        assert "not 9223372036854775808" in refusal(axpy, 1.0, x, x, 2**63, **good)
        assert "argument 3" in refusal(axpy, 1.0, x, x, "64", **good)
        assert "at most 256 threads" in refusal(axpy, 1.0, x, x, 1, grid=1, block=(32, 16))
        assert "give a block size" in refusal(axpy, 1.0, x, x, 1, grid=1)
        for grid in (1.0, -1, (), (1, 1, 1, 1), None):
            assert "grid must be a size" in refusal(axpy, 1.0, x, x, 1, grid=grid, block=1)
        refusal(axpy, 1.0, x, np.zeros(64, "f"), 1, **good)
    assert "must be an array, not a float" in refusal(axpy, 1.0, x, 1.0, 1, **good)
    assert launches() == []


@machine.on(cuda="sm_90")
def test_read_only_arrays_go_only_where_the_kernel_cannot_write(path):
    lib, x, frozen = polykern.load(path), arrays.Plain("cuda:0"), arrays.Plain("cuda:0")
    frozen.managed.unused[2] = 1  # DLPack's flag.
    rest = (bytes(12), 1, 1.0, 1, 64)
    lib.reverse_float(frozen, x, *rest)
    assert len(launches()) == 1
    assert "argument 1 is a read-only array" in refusal(lib.reverse_float, x, frozen, *rest)
    assert "argument 1 is a read-only array" in refusal(lib.axpy, 1.0, frozen, x, 1, 1, 64)


@machine.on(cuda="sm_100", env={"STANDIN_PARAMS": "4 4 8 8 8"})
def test_triton_s_metadata_completes_the_launch(path):
    tiles, out = polykern.load(path).tiles, arrays.Plain("cuda:0")
    tiles(0.5, 7, out, grid=(3, 5))
    calls = driver.take()
    (launch,) = calls.of("launch")
    assert (launch.grid, launch.cluster, launch.block) == ([6, 5, 1], [2, 1, 1], [128, 1, 1])
    assert launch.shared_bytes == 65536
    (scratch,) = calls.of("allocate")
    assert scratch.bytes == 6 * 5 * 256
    assert launch.params == packed("fiQQQ", 0.5, 7, out.address, scratch.address, 0)
    assert "compiled for blocks of 128 x 1 x 1" in refusal(tiles, 0.5, 7, out, 1, 64)
    assert "must be a float of 4 bytes, not an integer" in refusal(tiles, 1, 7, out, 1)
    assert "must be an integer of 4 bytes, not a float" in refusal(tiles, 0.5, 7.0, out, 1)


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    folder = tmp_path_factory.mktemp("by_name")
    support.configure(support.PROJECTS / "by_name", folder, "-GNinja", "-DCMAKE_BUILD_TYPE=Debug")
    support.run(support.CMAKE, "--build", folder, "-j2")
    return folder / "caller"


def test_by_name_from_c_plus_plus(path, caller, tmp_path):
    (log := tmp_path / "log").touch()
    env = machine.environment(hip="gfx942", env=AXPY | {"STANDIN_LOG": log})
    assert "argument 0 must be a value of 4 bytes" in support.run(caller, path, env=env)
    (launch,) = driver.parse(log.read_text()).of("launch")
    assert (launch.kernel, launch.grid, launch.block) == ("axpy", [1, 1, 1], [64, 1, 1])
    assert launch.params[::3] == packed("fq", 2, 3)


@pytest.mark.gpu
def test_bare_objects_run_on_this_gpu(caller, tmp_path):
    target = support.gpus()[0].target.partition(":")[0]
    targets = [target, *re.findall("compute_.*", target.replace("sm_", "compute_"))]
    objects = emit([samples.SOURCE], targets, tmp_path / "kernels")
    built = support.build_library("present", [*objects, "objects/wrapper.cpp"], targets)
    assert inspect([built]).targets == sorted(targets)
    assert support.run(caller, built).startswith("12 24 36 ")
    values = np.arange(64, dtype="f")
    for name in targets:
        lib = polykern.load(built, target=name)
        x, y = polykern.Array(values, "gpu"), polykern.Array(values, "gpu")
        lib.axpy(2.0, x, y, 64, grid=2, block=32)
        lib.add_scaled(4, x, y)
        lib.reverse_float(y, x, struct.pack("3i", 0, 0, 100), 9, 0.5, grid=1, block=64)
        assert np.from_dlpack(x.to("cpu")).tolist() == (3.5 * values[::-1] + 102).tolist()
