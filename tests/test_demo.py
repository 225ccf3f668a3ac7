"""One library file, the demo's, from Python, PyTorch, CuPy and C++."""

import os
import sys

import pytest

import polykern
import support
from callers import DEVICES, ops, ops_path
from polykern import toolchain

EXAMPLE = support.ROOT / "examples" / "saxpy"
TARGETS = ["cpu", "gfx942", "gfx950", "sm_100", "sm_90"]


@pytest.fixture(scope="module")
def path():
    # Name the file in this variable to test one that another machine built.
    built = os.environ.get("POLYKERN_SAXPY")
    return built or support.build_library("saxpy", [EXAMPLE / "saxpy.cu"], TARGETS)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder, cuda = tmp_path_factory.mktemp("callers"), toolchain.find_cuda(["sm_90"])
    settings = [f"-DCUDA_INCLUDES={cuda.include_dir}", "-DCMAKE_BUILD_TYPE=Debug"]
    settings += [f"-DCUDART={cuda.library_dir / 'libcudart_static.a'}"]
    support.configure(support.PROJECTS / "callers", folder, "-GNinja", *settings)
    support.run(support.CMAKE, "--build", folder)
    return folder


@pytest.fixture
def saxpy(path):
    lib = polykern.load(path)
    if not lib.target_for("gpu"):
        pytest.skip("the demo is not built for this GPU")
    return lib.saxpy


def test_the_demo(path, programs):
    assert polykern.load(path).targets == TARGETS
    assert "Python: saxpy is right" in support.run(sys.executable, EXAMPLE / "demo.py", path)
    assert "C++: saxpy is right" in support.run(programs / "demo", path)


def test_host_arrays_never_run_on_a_gpu_slice(path):
    x = polykern.Array([1.0])
    with pytest.raises(polykern.NoCodeError, match="runs on cpu:\n  sm_90: it is for NVIDIA GPUs"):
        polykern.load(path, target="sm_90").saxpy(1, x, x, x)


@pytest.mark.parametrize("device", DEVICES)
def test_cpp_calls(programs, device):
    assert "all calls are right" in support.run(programs / "calls", ops_path(), device)


@pytest.mark.gpu
def test_cpp_on_a_side_stream_and_in_a_graph(programs, path, saxpy):
    if polykern.device("gpu").platform != "cuda":
        pytest.skip("the program uses CUDA's runtime")
    assert "are right" in support.run(programs / "graph", path, ops_path())


@pytest.mark.gpu
def test_torch_on_a_side_stream_and_in_a_graph(saxpy):
    import torch

    x, out = torch.zeros(2, 1000, device="cuda")
    saxpy(2, x, x, out)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in (1, 2):
            torch.cuda._sleep(40_000_000)
            saxpy(2, x.fill_(value), x, out)
            assert out.tolist() == [3 * value] * 1000
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        saxpy(4, x, x, out)
    assert out.tolist() == [6] * 1000
    x.fill_(10)
    graph.replay()
    assert out.tolist() == [50] * 1000


@pytest.mark.gpu
def test_cupy_on_a_side_stream_and_in_a_graph(saxpy):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as side:
        x, out = cupy.zeros((2, 1000), "float32")
        for value in (1, 2):
            ops().slow_fill(x, value)
            saxpy(2, x, x, out)
            assert out.tolist() == [3 * value] * 1000
        assert ops().where(stream=side)[2] == side.ptr
        side.begin_capture()
        saxpy(4, x, x, out)
        graph = side.end_capture()
        assert out.tolist() == [6] * 1000
        x.fill(10)
        graph.launch(side)
        assert out.tolist() == [50] * 1000
