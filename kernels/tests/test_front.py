"""The Python front under each framework and its compiler, against the same calls from NumPy."""

import ml_dtypes
import numpy as np
import pytest

import polykern
import polykern_kernels as kernels
import reference
from machines import assert_refused

FAMILIES = ["quantize", "reduce", "swizzle"]
pytestmark = [
    pytest.mark.parametrize(
        "machine", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
    ),
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),  # The frameworks' own.
]


def inputs(count):
    rng = np.random.default_rng(count)
    return [
        rng.standard_normal((count, 520), np.float32),
        rng.integers(-1, count, (count // 2, 8), np.int32),
        rng.standard_normal((count // 2, 8), np.float32),
        rng.integers(1, 256, (count * 5, 9), np.uint8),
        np.array([0, count, count * 5], np.int32),
    ]


def pipeline(x, rows, weights, block_scales, offsets):
    q, scales = kernels.quantize_blockwise(x, 256)
    tiled, starts = kernels.swizzle_scales(block_scales, offsets)
    back = kernels.unswizzle_scales(tiled, offsets, block_scales.shape)
    return kernels.reduce_rows(q, rows, scales, weights=weights), tiled, starts, back


def check(machine, results, count, to_numpy):
    x, rows, weights, block_scales, offsets = inputs(count)
    q, scales = reference.quantize(x, 256, machine.fp8)
    tiled, starts = reference.swizzle(block_scales, offsets)
    tiled.resize(kernels.swizzled_shape(*block_scales.shape, 2), refcheck=False)
    expected = reference.reduce_rows(q, rows, scales, weights, 256), tiled, starts, block_scales
    for result, array in zip(results, expected, strict=True):
        np.testing.assert_array_equal(to_numpy(result), array, strict=True)


def torch_inputs(machine, count):
    torch = pytest.importorskip("torch")
    device = "cpu" if machine.target == "cpu" else "cuda"
    return [torch.from_numpy(array).to(device) for array in inputs(count)]


def from_torch(tensor):
    if str(tensor.dtype) == "torch.bfloat16":
        return tensor.float().numpy(force=True).astype(ml_dtypes.bfloat16)
    return tensor.numpy(force=True)


def test_torch_eager_and_compiled_with_changing_sizes(machine):
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    compiled = torch.compile(pipeline, fullgraph=True, backend="aot_eager")
    for call, count in [(compiled, 12), (compiled, 30), (compiled, 70), (pipeline, 12)]:
        check(machine, call(*torch_inputs(machine, count)), count, from_torch)


def test_torch_compile_writes_to_out(machine):
    torch = pytest.importorskip("torch")
    torch.compiler.reset()

    def step(x, rows, q, scales, out):
        kernels.quantize_blockwise(x, out=(q, scales))
        kernels.reduce_rows(q, rows, scales, out=out)

    x, rows, *_ = torch_inputs(machine, 12)
    q, scales = kernels.quantize_blockwise(x)
    expected = kernels.reduce_rows(q, rows, scales)
    outputs = [torch.zeros_like(tensor) for tensor in (q, scales, expected)]
    with polykern.trace() as launches:
        torch.compile(step, fullgraph=True, backend="aot_eager")(x, rows, *outputs)
    assert [launch.variant for launch in launches] == ["vec8", "vec8_top8_block128"]
    assert outputs[2].equal(expected)


def test_jax_eager_and_jitted(machine):
    jax = pytest.importorskip("jax")
    device = jax.devices("cpu" if machine.target == "cpu" else "gpu")[0]
    for call in [pipeline, jax.jit(pipeline)]:
        results = call(*jax.device_put(inputs(30), device))
        assert all(isinstance(result, jax.Array) for result in results)
        check(machine, results, 30, np.asarray)


def test_needs_no_framework(machine):
    device = "cpu" if machine.target == "cpu" else polykern.devices()[0]
    results = pipeline(*(polykern.Array(array, device) for array in inputs(12)))

    def to_numpy(array):
        return np.from_dlpack(array.to("cpu").view("uint8")).view(array.dtype)

    check(machine, results, 12, to_numpy)


def test_refuses_malformed_pairs(machine):
    x, _, _, scales, offsets = map(machine.put, inputs(2))
    cases = {
        r"the pair \(q, scales\), got (ndarray|Tensor)": lambda: kernels.quantize_blockwise(
            x, out=x
        ),
        "got 3 items": lambda: kernels.swizzle_scales(scales, offsets, out=(x, x, x)),
        r"\(rows, columns\), got int": lambda: kernels.unswizzle_scales(scales, offsets, 9),
        "exactly one of shape and out": lambda: kernels.unswizzle_scales(scales, offsets),
    }
    assert_refused(cases)
