"""Plain calls with the arrays of PyTorch, CuPy and JAX: their memory, streams and allocators."""

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import polykern
from callers import ops, ops_path
from polykern import _cupy, _frameworks

gpu = pytest.mark.gpu
on_devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jnp():
    return pytest.importorskip("jax.numpy")


@on_devices
def test_torch_in_and_out(device):
    x = torch.arange(12.0, device=device)
    three, _ = ops().multiples(x[2:])
    assert type(three) is torch.Tensor
    assert torch.equal(three, 3 * x[2:])
    three.resize_(100)  # Only a tensor from PyTorch's own allocator can grow.
    view = x.bfloat16().reshape(3, 4).T[::2]
    assert torch.equal(ops().to_float(view), view.float())
    made = ops().like(x[:0], torch.float8_e4m3fnuz)
    assert (made.shape, made.dtype, made.device) == ((0,), torch.float8_e4m3fnuz, x.device)
    assert ops().where(device=x.device)[0] == ops().target_for(x.device)


@on_devices
def test_a_gradient_is_never_dropped(device):
    x = torch.nn.Parameter(torch.ones(3, device=device))
    with pytest.raises(polykern.ArgumentError, match=r"'x'.*requires a gradient"):
        ops().to_float(x)
    with torch.no_grad():
        assert ops().to_float(x).tolist() == [1, 1, 1]
    with torch.inference_mode():
        assert ops().to_float(x).is_inference()
    with forward_ad.dual_level():
        plain = x.detach()
        assert ops().to_float(plain).tolist() == [1, 1, 1]
        dual = torch._make_dual(plain, plain, level=0)
        for tensor in (dual, dual[1:], dual + 1):
            with pytest.raises(polykern.ArgumentError, match="forward-mode gradient"):
                ops().to_float(tensor)
        # A view gets its tangent from its base, even one that the base gained later.
        view = (base := torch.zeros(3, device=device))[1:]
        base.copy_(dual)
        with pytest.raises(polykern.ArgumentError, match="forward-mode gradient"):
            ops().to_float(view)


@on_devices
def test_autograd_refuses_a_saved_tensor_that_a_call_wrote(device):
    x, saved = torch.ones(3, device=device), torch.ones(3, device=device)
    loss = (torch.ones_like(x, requires_grad=True) * saved).sum()
    ops().saxpy(2, saved, saved, x)
    loss.backward(retain_graph=True)
    ops().saxpy(2, x, x, saved[:])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_written_tensors_are_marked_wherever_they_stand():
    read, first, second, more = tensors = [torch.ones(3) for _ in range(4)]
    ops().clear([(read, first), [read, second]])
    ops().clear(device="cpu", more=more, pairs=((read, first),))
    ops().clear([], None)
    assert [tensor._version for tensor in tensors] == [0, 2, 1, 1]


def test_an_op_that_fails_may_have_written():
    x, out = torch.ones(3), torch.ones(4)
    with pytest.raises(polykern.ArgumentError, match="x has shape"):
        ops().saxpy(2, x, x, out)
    assert out._version == 1
    with pytest.raises(polykern.ArgumentError, match="dtype"):  # This time it does not start.
        ops().saxpy(2, x.double(), x, out)
    assert out._version == 1


def test_inference_tensors_can_be_written_in_and_out_of_their_mode():
    own = type("Own", (torch.Tensor,), {})
    with torch.inference_mode():
        out = torch.ones(3).as_subclass(own)
        ops().saxpy(2, out, out, out)
    ops().saxpy(2, out, out, out)
    assert out.tolist() == [9] * 3
    ops().saxpy(2, out, out, ordinary := torch.ones(3).as_subclass(own))
    assert ordinary._version == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.tensor([1 + 2j, 3j]).conj(),
        lambda: torch.tensor([1 + 2j]).conj().imag,
        lambda: torch.ones(3, device="meta"),
        lambda: torch.ones(3).to_sparse(),
    ],
)
def test_tensors_whose_memory_is_not_their_value_are_refused(make):
    with pytest.raises(polykern.ArgumentError, match="like: argument 'x'"):
        ops().like(make(), "float32")


def test_a_pytorch_without_the_shortcut_gives_the_same(monkeypatch):
    assert _frameworks._torch_shortcut(torch.ones(1)), "this release takes the slow way"
    monkeypatch.setattr(_frameworks, "_torch_shortcut", lambda tensor: None)
    x = torch.ones(3).as_subclass(type("Unseen", (torch.Tensor,), {}))
    ops().saxpy(2, x, x, out := torch.zeros(3))
    assert out.tolist() == [3] * 3
    ops().reverse(x)
    assert x._version == 1
    with pytest.raises(polykern.ArgumentError, match="requires a gradient"):
        ops().saxpy(2, x.requires_grad_(), x, out)


def test_a_numpy_scalar_is_a_number_even_if_it_can_be_exported():
    scalar = type("Exported", (np.float32,), {"__dlpack__": np.ones(()).__dlpack__})
    x, out = np.ones(3, np.float32), np.zeros(3, np.float32)
    ops().saxpy(scalar(2), x, x, out)
    assert out.tolist() == [3] * 3


def test_jax_arrays_are_inputs_only(jnp):
    x = jnp.arange(4.0)
    three, _ = ops().multiples(x)
    assert (type(three), three.device, three.tolist()) == (type(x), x.device, [0, 3, 6, 9])
    assert ops().to_float(x.astype(jnp.bfloat16)).tolist() == [0, 1, 2, 3]
    with pytest.raises(polykern.ArgumentError, match="read-only"):
        ops().reverse(x)


def test_a_producer_from_before_dlpack_1():
    class Old:
        def __dlpack__(self, stream=None):
            return np.float32([1, 2]).__dlpack__()

    assert ops().to_float(Old()).tolist() == [1, 2]


@gpu
def test_host_and_device_arrays_do_not_mix():
    x = torch.ones(4, device="cuda")
    with pytest.raises(polykern.ArgumentError, match=r"'x': expected an array on .*:0.*the host"):
        ops().saxpy(1, x.cpu(), x, x)
    with pytest.raises(polykern.ArgumentError, match=r"'weights': expected an array on the host"):
        ops().accumulate([x], x, x)
    with pytest.raises(polykern.NoCodeError, match="forced"):
        polykern.load(ops_path(), target="cpu").saxpy(1, x, x, x)


@gpu
def test_pinned_and_managed_memory(cupy):
    x, out = torch.arange(4.0), torch.zeros(4, device="cuda")
    with pytest.raises(polykern.ArgumentError, match="pinned or managed memory, got pageable"):
        ops().upload(x, out)
    pinned = x.pin_memory()
    ops().upload(pinned, out)
    assert out.tolist() == [0, 1, 2, 3]
    managed = cupy.ndarray(4, "float32", cupy.cuda.malloc_managed(16))
    managed.fill(7)
    ops().upload(managed, out)
    assert out.tolist() == [7] * 4
    ops().saxpy(1, managed, out, managed)
    assert managed.tolist() == [14] * 4


@gpu
def test_calls_without_arrays_take_the_current_stream():
    side, other = torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        assert ops().where()[::2] == (ops().target_for("gpu"), side.cuda_stream)
        assert ops().where(stream=other)[2] == other.cuda_stream
        assert ops().where(stream=0)[2] == 0


@gpu
def test_frameworks_on_different_streams_are_ordered(cupy, jnp):
    out, own = torch.zeros(64, device="cuda"), polykern.Array([0.0] * 64, "gpu")
    theirs, immutable = cupy.zeros(64, "float32"), jnp.ones(64)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        for value in (1, 2, 3):  # The first round also loads the kernels, which may wait.
            ops().slow_fill(theirs, value)
            ops().slow_fill(own, 10 * value)
            ops().accumulate([out, theirs, own], out.zero_())
            assert out.tolist() == [11 * value] * 64
            ops().slow_fill(out, 5)
            ops().saxpy(1, out, immutable, theirs)
            assert theirs.tolist() == [6] * 64


@gpu
def test_new_arrays_and_scratch_in_a_graph():
    x = torch.ones(1000, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        three, four = ops().multiples(x)
    for value in (2, 5):
        x.fill_(value)
        bystander = torch.full_like(x, -1)
        graph.replay()
        assert torch.equal(three, 3 * x)
        assert torch.equal(four, 4 * x)
        assert (bystander == -1).all()


@gpu
def test_the_allocators_own_error_comes_through():
    huge = torch.ones(1, device="cuda").expand(2**40)
    with pytest.raises(torch.OutOfMemoryError):
        ops().to_float(huge)


@gpu
def test_cupy_in_and_out(cupy):
    x = cupy.arange(12, dtype="float32")
    three, _ = ops().multiples(x)
    assert (type(three), three.tolist()) == (cupy.ndarray, (3 * x).tolist())
    view = x.reshape(3, 4).T[::2]
    assert ops().to_float(view).tolist() == polykern.Array(view).tolist() == view.tolist()
    assert cupy.from_dlpack(polykern.Array([1, 2], "gpu")).tolist() == [1, 2]


@gpu
def test_cupy_arrays_are_the_same_read_directly(cupy):
    assert _cupy.layout(cupy), "this release takes the slow way"
    whole = cupy.arange(24).reshape(2, 3, 4)
    for x in [whole.astype(dtype) for dtype in ("float32", "int32")] * 2:  # The first teaches.
        for view in (x, x[1], x[:, 1:], x.T, x[::-1], x[1, 2, 3], x[:0], x[:1, None]):
            result = ops().to_float(view)
            assert (result.shape, result.tolist()) == (view.shape, view.tolist())
    with cupy.cuda.using_allocator(cupy.cuda.MemoryPool(cupy.cuda.malloc_managed).malloc):
        managed = cupy.full(4, 7, "float32")
    for view in (lambda array: array, cupy.from_dlpack):  # The latter's memory is not a pool's.
        ops().upload(view(managed), out := view(cupy.zeros(4, "float32")))
        assert out.tolist() == [7] * 4
        with pytest.raises(polykern.ArgumentError, match="expected an array on the host"):
            ops().upload(out, out)


@gpu
def test_ranges():
    x = torch.ones(4, device="cuda")
    polykern.set_ranges(True)
    try:
        ops().saxpy(1, x, x, x)
    finally:
        polykern.set_ranges(False)
    assert x.tolist() == [2] * 4
