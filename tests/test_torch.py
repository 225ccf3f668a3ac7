"""Ops as PyTorch custom ops."""

import enum
import io
import sys

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import callers
import polykern
import polykern.torch
import support
import wrapped
from polykern.functions import function

# PyTorch's compilers use parts of PyTorch that it has deprecated.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:::torch"
)


@pytest.fixture(params=callers.DEVICES)
def device(request):
    return "cuda" if request.param == "gpu" else "cpu"


@pytest.fixture
def ops():
    torch.manual_seed(0)
    return wrapped.functions()


def reals(device, count=2, shape=(5,), **options):
    return [torch.randn(shape, device=device, **options) for _ in range(count)]


def leaves(device, count=2, shape=(3,)):
    return reals(device, count, shape, dtype=torch.float64, requires_grad=True)


def compiled(model, backend="aot_eager", **options):
    torch._dynamo.reset()
    return torch.compile(model, fullgraph=True, backend=backend, **options)


@pytest.mark.parametrize(
    ("name", "schema"),
    [
        ("saxpy", "(float a, Tensor x, Tensor y, Tensor(a3!) out, *, str? variant=None) -> ()"),
        ("multiples", "(Tensor x, bool both, *, str? variant=None) -> (Tensor, Tensor?)"),
        ("running", "(Tensor[] terms, Tensor? start, *, str? variant=None) -> Tensor[]"),
    ],
)
def test_the_schema_follows_the_signature(ops, name, schema):
    assert str(polykern.torch.op(getattr(ops, name))._schema) == f"wrapped::{name}{schema}"


@pytest.mark.parametrize(
    "name", ["product", "butterfly", "running", "saxpy", "accumulate", "split", "multiples"]
)
def test_opcheck(ops, device, name):
    (x, y, out), (u, v, w) = reals(device, 3), leaves(device, 3)
    arguments = {
        "product": (u, v, 2.0),
        "butterfly": (u, v, True),
        "running": ([u, v], w),
        "saxpy": (2.0, x, y, out),
        "accumulate": ([x, y], out, torch.tensor([1.0, 2.0])),
        "split": (x, out),
        "multiples": (x, False),
    }
    torch.library.opcheck(polykern.torch.op(getattr(ops, name)), arguments[name])


def test_gradcheck(ops, device):
    x, y, z = leaves(device, 3)
    for check in (gradcheck, gradgradcheck):
        assert check(lambda x, y: ops.product(x, y, scale=1.5), (x, y))
        assert check(ops.butterfly, (x, y))
        assert check(lambda x, y, z: tuple(ops.running((x, y), z)), (x, y, z))
    assert gradcheck(lambda x: ops.running([y.detach(), x])[1], x)
    assert gradcheck(lambda x: ops.product(x, y.detach()).sum(), x)


def test_backward_keeps_only_what_it_lists(device):
    square = function(
        wrapped.library().product,
        shape=lambda x: x,
        backward=lambda grad, result, y: {"x": grad * y, "y": grad * result / y},
    )
    x, y = leaves(device)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        result = square(x, y)
    assert [tensor.data_ptr() for tensor in saved] == [result.data_ptr(), y.data_ptr()]
    assert gradcheck(square, (x, y))


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (None, "no backward function, and 'x' needs a gradient"),
        (lambda grad: {"x": grad}, "gave 0 gradients for 'y', which needs 1"),
        (lambda grad: {"x": grad, "y": None}, "gave 0 gradients for 'y', which needs 1"),
        (lambda grad: (grad, grad), "a dict whose keys are among x, y"),
        (lambda grad: {"x": grad, "y": grad, "scale": grad}, "a dict whose keys are among x, y"),
        (lambda g: {}, "asks for 'g', and can have x, y, scale, grad, result, needs"),
    ],
)
def test_a_missing_gradient_is_an_error(backward, message):
    product = function(wrapped.library().product, shape=lambda x: x, backward=backward)
    with pytest.raises(polykern.ArgumentError, match=message):
        product(*leaves("cpu")).sum().backward()


def test_a_tensor_is_no_scalar(ops):
    x, y = leaves("cpu")
    with pytest.raises(polykern.ArgumentError, match="'scale': expected no tensor"):
        ops.product(x, y, x.sum())


def test_a_gradient_is_not_lost_in_another_frameworks_array(ops):
    x, y = leaves("cpu")
    with pytest.raises(RuntimeError, match="Expected a value of type 'Tensor' for argument 'x'"):
        ops.product(x.detach().numpy(), y)


def test_writing_is_refused_while_a_gradient_is_wanted(ops, device):
    x, out = reals(device)
    weight = torch.nn.Parameter(x.clone())
    for arguments in [(weight, x, out), (x, x, weight)]:
        with pytest.raises(polykern.ArgumentError, match="autograd cannot follow"):
            ops.saxpy(1, *arguments)
    with torch.no_grad():
        ops.saxpy(1, x, x, weight)
    assert_close(weight.detach(), 2 * x)


def test_a_compiled_call_refuses_to_write_too(ops):
    x, out = reals("cpu")
    with pytest.raises(Exception, match="autograd cannot follow"):
        compiled(ops.saxpy)(1.0, x.requires_grad_(), x, out)


@pytest.mark.parametrize("way", ["function", "operator", "inference"])
def test_autograd_notices_that_a_saved_tensor_was_written(ops, way):
    x, saved = reals("cpu")
    loss = (torch.ones(5, requires_grad=True) * saved).sum()
    with torch.inference_mode(way == "inference"):
        (ops.saxpy if way == "function" else polykern.torch.op(ops.saxpy))(1.0, x, x, saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_forward_mode_is_refused(ops):
    x, y = reals("cpu")
    with forward_ad.dual_level():
        assert_close(ops.product(x, y), x * y)
        with pytest.raises(polykern.ArgumentError, match="no forward-mode"):
            ops.product(forward_ad.make_dual(x, y), y)
    with pytest.raises(polykern.ArgumentError, match="no forward-mode"):
        torch.func.jvp(ops.product, (x, y), (x, y))
    with pytest.raises(polykern.ArgumentError, match="no forward-mode"):
        torch.func.hessian(lambda x: ops.product(x, x).sum())(x)


def test_torch_func(ops, device):
    x, y = reals(device, shape=(3, 4))

    def cube(x):
        return ops.product(ops.product(x, x), x).sum()

    assert_close(torch.func.grad(cube)(x), 3 * x**2)
    assert_close(torch.func.grad(lambda x: torch.func.grad(cube)(x).sum())(x), 6 * x)
    assert_close(torch.vmap(torch.func.grad(cube))(x), 3 * x**2)
    assert_close(torch.func.jacrev(ops.product)(x[0], y[0]), y[0].diag())
    assert_close(torch.vmap(ops.product, (1, None), 1)(x, y[:, 0].clone()), x * y[:, :1])
    assert_close(torch.vmap(lambda x, y: ops.running([x, y], y))(x, y), [x + y, x + 2 * y])
    with pytest.raises(polykern.ArgumentError, match="vmap does not take an op that writes"):
        torch.vmap(ops.split)(x, y)


def test_compile_with_gradients_and_dynamic_shapes(ops, device):
    def model(x, y):
        total, difference = ops.butterfly(x, y=y)
        return ops.running([ops.product(total, difference, variant="narrow"), x])[1]

    fast = compiled(model, dynamic=True)
    for size, stance in [(3, "default"), (40, "fail_on_recompile")]:
        x, y = leaves(device, shape=(size,))
        with torch.compiler.set_stance(stance), polykern.trace() as launches:
            result = fast(x, y)
        assert [launch.variant for launch in launches if launch.op == "product"] == ["narrow"]
        assert_close(result, x * x - y * y + x)
        assert_close(torch.autograd.grad(result.sum(), (x, y)), (2 * x + 1, -2 * y))


def test_inductor_keeps_writes_in_order(ops, device):
    def model(x, y, total):
        before = total * 2
        ops.accumulate([x + 1, ops.to_float(y.t()).flatten()], total)
        return before + total

    (x, total), [y] = reals(device, shape=(6,)), reals(device, 1, (2, 3))
    expected = total + x + 1 + y.t().flatten()
    before = total.clone()
    assert_close(compiled(model, "inductor")(x, y, total), 2 * before + expected)
    assert_close(total, expected)


def test_constants_of_every_type_compile(ops, device):
    rounding = enum.Enum("Rounding", "down up")

    def model(line):
        first = ops.spell(line.clone())
        return first, ops.spell(line, -3, 2, True, "é", rounding.up, "int8", (4, 5), limit=6)

    lines = compiled(model)(torch.zeros(128, dtype=torch.uint8, device=device))
    assert [wrapped.text(line) for line in lines] == [
        "0 0.500000 0  0 float16  -1",
        "-3 2.000000 1 é 1 int8 4,5, 6",
    ]


def test_a_function_compiles_by_itself_with_the_devices_fp8(ops, device):
    x = torch.arange(4.0, device=device)
    eager = ops.narrow(x)
    result = compiled(ops.narrow)(x)
    assert (result.dtype, result.float().tolist()) == (eager.dtype, [0, 1, 2, 3])
    with torch._subclasses.FakeTensorMode() as mode:
        assert ops.narrow(mode.from_tensor(x)).dtype == eager.dtype


def test_the_first_use_may_be_inside_compile():
    script = f"""
import sys, polykern
from polykern.functions import function
product = function(polykern.load({wrapped.library().path!r}).product, shape=lambda x: x)
import torch
x = torch.arange(3.0)
product(x, x)
assert "polykern.torch" not in sys.modules
fast = torch.compile(lambda x: product(x, x) + 1, fullgraph=True, backend="eager")
print(fast(x).tolist(), torch.ops.main.product.default, "jax" in sys.modules)
"""
    assert "[1.0, 2.0, 5.0] main.product.default False" in support.run(sys.executable, "-c", script)


@pytest.mark.parametrize("strict", [False, True])
def test_export(ops, device, strict):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.full((1,), 2.0, device=device))

        def forward(self, x):
            tripled = ops.saxpy(2, x, x, torch.empty_like(x))
            return ops.product(tripled, self.weight * x)

    sizes = {"x": {0: torch.export.Dim("size")}}
    program = torch.export.export(
        Model(), (*reals(device, 1),), dynamic_shapes=sizes, strict=strict
    )
    torch.export.save(program, file := io.BytesIO())
    polykern.torch.register_all()
    [x] = reals(device, 1, (9,))
    assert_close(torch.export.load(file).module()(x), 6 * x * x)


def test_tracers_of_real_tensors_see_the_op(ops):
    x, y = reals("cpu")
    for early in (False, True):
        assert_close(make_fx(lambda x: ops.product(x, x), pre_dispatch=early)(x)(y), y * y)


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no torch.jit.trace")
def test_torchscripts_tracer_sees_the_op(ops):
    x, y = reals("cpu")
    assert_close(torch.jit.trace(lambda x: ops.product(x, x), x)(y), y * y)


def test_meta_tensors_and_negated_views(ops):
    like = ops.like(torch.empty(2, 3, device="meta"), "bfloat16")
    assert (like.shape, like.dtype, like.is_meta) == ((2, 3), torch.bfloat16, True)
    assert ops.product(*leaves("meta")).grad_fn is not None
    negated = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    assert ops.to_float(negated).tolist() == [-2, -4]


def test_two_functions_of_one_name_stay_apart():
    library, (x, y) = wrapped.library(), leaves("cpu")
    first = function(library.product, shape=lambda x: x, name="twins::op")
    second = function(library.butterfly, shape=lambda x: (x, x), name="twins::op")
    assert_close((first(x, y), second(x, y)), (x * y, (x + y, x - y)))
    assert polykern.torch.op(second) is torch.ops.twins.op_2.default


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        (0, {}, "'y' is missing"),
        (3, {}, "at most 3 arguments, got 4"),
        (1, {"y": 1}, "'y' was given twice"),
        (1, {"scales": 1}, "no parameter 'scales'"),
        (1, {"stream": 1}, "stream= cannot be traced"),
    ],
)
def test_wrong_calls(ops, args, kwargs, message):
    with pytest.raises(polykern.ArgumentError, match=message):
        ops.product(*leaves("cpu", args + 1), **kwargs)


def test_types_that_pytorch_lacks_are_refused(ops):
    with pytest.raises(polykern.ArgumentError, match="have no type for data: bytes"):
        polykern.torch.op(ops.spell_more)


@pytest.mark.gpu
def test_a_cuda_graph_replays_the_operator(ops):
    [x] = reals("cuda", 1)
    multiples = polykern.torch.op(ops.multiples)
    multiples(x, True)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = multiples(x, True)
    x.add_(1)
    graph.replay()
    assert_close(results, (3 * x, 4 * x))
