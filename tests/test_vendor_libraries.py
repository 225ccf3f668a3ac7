"""The examples that use CUB, cuBLASLt and the driver API, and how vendors' headers are found."""

import ctypes
import os
import sys
from unittest import mock

import pytest

import polykern
import support
from polykern.build import headers, vendor
from polykern.errors import BuildError
from standins import machine

EXAMPLES = [
    support.ROOT / "examples" / name / f"{name}.cu" for name in ("cub_sort", "cublaslt", "tma_copy")
]


@pytest.fixture(scope="module")
def examples():
    # The kit has cuBLAS's headers; on a GPU machine they come with PyTorch.
    with mock.patch.dict(os.environ, support.kit_cuda()):
        return support.build_library(
            "examples", EXAMPLES, "sm_90", vendor_libraries=["cuda", "cublasLt"]
        )


def test_a_library_that_uses_vendor_libraries_loads_without_them(examples):
    assert support.needed(examples) == []
    assert polykern.load(examples).ops == ["context", "copy", "linear_relu", "sort"]
    assert b"cuTensorMapEncodeTiled\0" in examples.read_bytes()
    assert "cuTensorMapEncodeTiled" not in support.run("nm", "-D", examples)


def test_a_function_binds_on_first_use_with_its_arguments_intact(tmp_path):
    path = support.build_library("binding", ["binding.cpp"], "gfx942", vendor_libraries=["hipblas"])
    hipblas = tmp_path / "libhipblas.so.3"
    support.run("c++", "-shared", "-fPIC", support.KERNELS / "binding.cpp", "-o", hipblas)

    def scenario():
        weigh = polykern.load(path).weigh
        with pytest.raises(polykern.LoadError, match=r"libhipblas\.so.*install ROCm"):
            weigh(device="hip:0")
        ctypes.CDLL(hipblas)
        expected = sum(place * place for place in range(1, 18))
        assert [weigh(device="hip:0") for _ in range(2)] == [expected] * 2

    machine.run(scenario, hip="gfx942", visible=[tmp_path])


@pytest.fixture(scope="module")
def torch():
    if not support.gpus()[0].target.startswith("sm_90"):
        pytest.skip("the examples are built for sm_90")
    return pytest.importorskip("torch")


@pytest.mark.gpu
@pytest.mark.parametrize("count", [0, 1, 1000, 3_000_001])
def test_cub_sort(torch, examples, count):
    keys = torch.randn(count, device="cuda")
    assert torch.equal(polykern.load(examples).sort(keys), keys.sort().values)


@pytest.mark.gpu
def test_cub_sort_replays_in_a_graph(torch, examples):
    sort, keys = polykern.load(examples).sort, torch.randn(500_000, device="cuda")
    sort(keys)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = sort(keys)
    keys.normal_()
    graph.replay()
    assert torch.equal(out, keys.sort().values)


@pytest.mark.gpu
@pytest.mark.parametrize(("m", "n", "k"), [(1, 8, 4), (129, 260, 515), (1024, 512, 2048)])
def test_cublaslt_beside_pytorch(torch, examples, m, n, k):
    library = polykern.load(examples)
    x, weight, bias = (torch.randn(shape, device="cuda") for shape in ((m, k), (n, k), n))
    expected = torch.nn.functional.linear(x.double(), weight.double(), bias.double()).relu()
    with library.context(device="cuda:0") as context:
        out = library.linear_relu(context, x, weight, bias)
        torch.testing.assert_close(out.double(), expected, rtol=1e-4, atol=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize(("rows", "columns"), [(1, 4), (32, 128), (1001, 777)])
def test_tma_copy(torch, examples, rows, columns):
    x, out = torch.randn(1024, 800, device="cuda"), torch.zeros(1030, 900, device="cuda")
    expected = out.clone()
    expected[:rows, :columns] = x[:rows, :columns]
    polykern.load(examples).copy(x[:rows, :columns], out[:rows, :columns])
    assert torch.equal(out, expected)


@pytest.mark.parametrize(
    ("name", "major", "folder"),
    [
        ("cublasLt", 12, "cublas"),
        ("cublasLt", 13, "cu13"),
        ("cuda", 12, "cuda_runtime"),
        ("nccl", 13, "nccl"),
    ],
)
def test_headers_come_from_the_wheels_of_the_same_cuda(tmp_path, monkeypatch, name, major, folder):
    library = vendor.find_library(name)
    for inside in ("cublas", "cu13", "cuda_runtime", "nccl"):
        (include := tmp_path / "nvidia" / inside / "include").mkdir(parents=True)
        (include / library.header).touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    headers._import_path.cache_clear()
    found = headers.include_dirs([library], tmp_path, major, sys.executable, tmp_path / "spare")
    assert found == [tmp_path / "nvidia" / folder / "include"]
    toolkit = tmp_path / "nvidia/cu13/include"
    assert headers.include_dirs([library], toolkit, major, sys.executable, tmp_path / "spare") == []


@pytest.mark.parametrize(
    ("name", "header"), [("cusolver", "cusolverDn.h"), ("curand", "curand_kernel.h")]
)
def test_a_missing_header_says_what_to_install_and_hides_no_real_one(tmp_path, name, header):
    library = vendor.find_library(name)
    (spare,) = headers.include_dirs([library], tmp_path, 11, sys.executable, tmp_path / "spare")
    (source := tmp_path / "a.cpp").write_text(f"#include <{header}>\n")
    with pytest.raises(support.Failed, match=f"pip install nvidia-{name}-cu11"):
        support.run("c++", "-E", "-isystem", spare, source)
    (tmp_path / header).write_text("int real;")
    assert "int real;" in support.run("c++", "-E", "-isystem", spare, "-isystem", tmp_path, source)


def test_vendor_libraries_are_named_as_people_type_them():
    assert {vendor.find_library(n).name for n in (" CUBLASLT", "libcublasLt.so.12")} == {"cublasLt"}
    with pytest.raises(BuildError, match="'cublass'; did you mean 'cublas'"):
        vendor.find_library("cublass")
