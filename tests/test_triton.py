"""Kernels that Triton compiled ahead of time, run by processes that never import it."""

import importlib.util
import sys

import pytest

import polykern
import support
from polykern.build.project import build
from polykern.reports.contents import inspect
from standins import arrays, driver, machine

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")

START = """
import sys
import numpy as np
import polykern

lib = polykern.load(sys.argv[1], target=sys.argv[2])
gpu = polykern.devices()[0]
rng = np.random.default_rng(0)

def upload(array):
    return polykern.Array(array, device=f"{gpu.platform}:{gpu.index}")

def download(array):
    return np.from_dlpack(array.to("cpu"))
"""
SOFTMAX = """
x = rng.standard_normal((300, 1000), np.float32)
out = upload(np.zeros_like(x))
lib.softmax(upload(x), out, 0.5, 1000, grid=300)
weights = np.exp(0.5 * x.astype(np.float64))
np.testing.assert_allclose(download(out), weights / weights.sum(1, keepdims=True), rtol=1e-4)
"""
MATMUL = """
a, b = rng.standard_normal((2, 512, 512)).astype(np.float16)
out = upload(np.zeros((512, 512), np.float32))
lib.{}(upload(a), upload(b), out, 512, grid=(4, 4))
np.testing.assert_allclose(download(out), a.astype(np.float64) @ b, atol=1e-2)
"""
END = """
assert not any(name.startswith("triton") for name in sys.modules)
assert "libtriton" not in open("/proc/self/maps").read()
print("checked")
"""


def compiled(folder, gpu):
    folder.mkdir(exist_ok=True)
    script = support.KERNELS / "objects/compile_triton.py"
    support.run(sys.executable, script, folder, gpu, env={"TRITON_CACHE_DIR": f"{folder}/cache"})
    return [file for file in folder.glob("*.*") if file.suffix != ".json"]


def test_objects_for_both_vendors_get_their_launch_settings(tmp_path):
    objects = compiled(tmp_path / "sm_90", "sm_90") + compiled(tmp_path / "gfx942", "gfx942")
    softmax = [file for file in objects if file.name in ("softmax.cubin", "softmax.hsaco")]
    path = machine.build_library("triton", softmax, "sm_90a gfx942")

    def scenario():
        for device, warp_size in {"cuda:0": 32, "hip:0": 64}.items():
            x = arrays.Plain(device)
            polykern.load(path).softmax(x, x, 0.5, 64, grid=3)
            (launch,) = driver.take().of("launch")
            assert (launch.grid, launch.block) == ([3, 1, 1], [8 * warp_size, 1, 1])
            assert launch.params[3:] == ["40000000", "00" * 8, "00" * 8]

    # Triton brings its own ptxas, whose CUDA may be newer than the stand-in's headers.
    gpus = {"cuda": "sm_90", "cuda_version": "99.0", "hip": "gfx942"}
    machine.run(scenario, **gpus, env={"STANDIN_PARAMS": "8 8 4 4 8 8"})


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    objects = compiled(folder, support.gpus()[0].target)
    targets = inspect(objects).targets
    build(objects, targets, folder / "libaot.so", build_dir=folder / "build")
    return folder / "libaot.so", targets


@pytest.mark.gpu
@pytest.mark.parametrize(
    "check",
    [SOFTMAX, MATMUL.format("matmul_plain"), MATMUL.format("matmul_cluster")],
    ids=["softmax", "matmul", "cluster"],
)
def test_kernels_run_without_triton(library, check):
    path, targets = library
    for target in reversed(targets):  # Machine code, and on NVIDIA then PTX.
        assert "checked" in support.run(sys.executable, "-c", START + check + END, path, target)
