"""The grouped GEMM under autograd, compilers and graphs."""

import itertools

import numpy as np
import pytest

import polykern
import polykern_kernels as kernels
from gemm_cases import BF16, LAYOUTS, reference, sample

torch = pytest.importorskip("torch")

FAMILIES = ["gemm"]
GPU = pytest.param("gpu", marks=pytest.mark.gpu)
on_both = pytest.mark.parametrize("machine", ["cpu", GPU], indirect=True)
on_gpu = pytest.mark.parametrize("machine", [GPU], indirect=True)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # The frameworks' own.


def tensors(machine, case, dtype=torch.bfloat16):
    device = "cpu" if machine.target == "cpu" else "cuda"
    a, b = (torch.tensor(x.astype(np.float32), device=device).to(dtype) for x in (case.a, case.b))
    return a, b, torch.tensor(case.offsets, device=device)


def by_definition(a, b, offsets, layout):
    groups = [slice(*pair) for pair in itertools.pairwise(offsets.tolist())]
    if layout == "tn":
        return torch.stack([a[rows].T @ b[rows] for rows in groups])
    parts = [a[rows] @ (w.T if layout == "nt" else w) for rows, w in zip(groups, b, strict=True)]
    return torch.nn.functional.pad(torch.cat(parts), (0, 0, 0, len(a) - groups[-1].stop))


def assert_close(actual, expected):
    torch.testing.assert_close(actual.double(), expected, rtol=2**-8, atol=1e-4)


@on_both
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_autograd(machine, layout, dtype):
    case = sample(BF16, layout, [5, 0, 70], 24, 40, spare=(0, 3))
    *operands, offsets = tensors(machine, case, dtype)
    exact = [x.double().requires_grad_() for x in operands]
    result = kernels.grouped_gemm(*(x.requires_grad_() for x in operands), offsets, layout)
    grad = torch.linspace(-1, 1, result.numel()).view(result.shape).to(result)
    result.backward(grad)
    by_definition(*exact, offsets, layout).backward(grad.double())
    for operand, double in zip(operands, exact, strict=True):
        assert_close(operand.grad, double.grad)


@on_both
def test_autograd_computes_only_what_is_needed(machine):
    a, b, offsets = tensors(machine, sample(BF16, "nt", [5, 9], 24, 40))
    result = kernels.grouped_gemm(a, b.requires_grad_(), offsets)
    with torch.autograd.set_multithreading_enabled(False), polykern.trace() as launches:
        result.sum().backward()
    assert len(launches) == 1
    assert_close(b.grad[1, 0], a[5:].double().sum(0))


@on_both
def test_autograd_refuses_another_result_type(machine):
    a, b, offsets = tensors(machine, sample(BF16, "nt", [5, 9], 24, 40))
    result = kernels.grouped_gemm(a.requires_grad_(), b, offsets, out_dtype=torch.float16)
    with pytest.raises(NotImplementedError, match="only if the result has the dtype of a and b"):
        result.sum().backward()


@on_both
def test_torch_compile_with_changing_sizes(machine):
    def layer(x, weights, offsets):
        hidden = kernels.grouped_gemm(x, weights, offsets)
        return kernels.grouped_gemm(hidden, x, offsets, "tn", out_dtype=torch.float16)

    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for sizes in [5, 9], [30, 2], [1, 70]:
        arguments = tensors(machine, sample(BF16, "nt", sizes, 24, 40))
        assert compiled(*arguments).equal(layer(*arguments))


@on_both
def test_jax_jit_and_grad(machine):
    jax = pytest.importorskip("jax")
    device = jax.devices("cpu" if machine.target == "cpu" else "gpu")[0]
    case = sample(BF16, "nn", [5, 9], 24, 40)
    a, b, offsets = jax.device_put((case.a, case.b, case.offsets), device)
    grad = jax.jit(jax.grad(lambda a: kernels.grouped_gemm(a, b, offsets, "nn").sum()))(a)
    expected = case.b.astype(np.float64).sum(2).repeat([5, 9], 0)
    np.testing.assert_allclose(np.float64(grad), expected, rtol=2**-8, atol=1e-4)

    case = sample(machine.fp8, "nt", [5, 9], 32, 40, "rows")
    arrays = jax.device_put((case.a, case.b, case.offsets, case.a_scales, case.b_scales), device)
    result = jax.jit(lambda *x: kernels.grouped_gemm(*x[:3], "nt", *x[3:]))(*arrays)
    assert result.dtype == BF16
    np.testing.assert_allclose(np.float64(result), reference(case)[0], rtol=2**-8, atol=0.05)


@on_gpu
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_graph_follows_new_group_sizes(machine, layout):
    a, b, offsets = tensors(machine, sample(BF16, layout, [100, 100, 100], 64, 136))
    kernels.grouped_gemm(a, b, offsets, layout)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = kernels.grouped_gemm(a, b, offsets, layout)
    for bounds in [0, 1, 299, 300], [0, 0, 300, 300], [0, 17, 17, 40]:
        offsets.copy_(torch.tensor(bounds))
        graph.replay()
        assert_close(result, by_definition(a.double(), b.double(), offsets, layout))


@on_gpu
@pytest.mark.parametrize("width", [4096, 4097])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_more_than_2_to_the_32_elements(machine, layout, width):
    """The last group's rows of a and of the result, and its weights, all lie past 2^32."""
    groups, rows = 2**32 // width**2 + 2, 2**32 // width + 100
    a = torch.zeros(rows, width, dtype=torch.bfloat16, device="cuda")
    b = a.new_zeros((rows, width) if layout == "tn" else (groups, width, width))
    offsets = torch.tensor([rows - 50] * groups + [rows], device="cuda")
    left, right = a[-50:].normal_(), (b[-50:] if layout == "tn" else b[-1:]).normal_()
    result = kernels.grouped_gemm(a, b, offsets, layout)
    expected = by_definition(left.double(), right.double(), torch.tensor([0, 50]), layout)
    torch.testing.assert_close(result[-len(expected) :].double(), expected, rtol=2**-8, atol=0.01)
