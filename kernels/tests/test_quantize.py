import ml_dtypes
import numpy as np
import pytest

import polykern
import polykern_kernels as kernels
import reference
from building import GPU_TARGETS
from machines import assert_refused, assert_same_bits

FAMILIES = ["quantize"]
BF16 = ml_dtypes.bfloat16


def sample(shape, dtype=BF16, seed=0):
    """Rows of very different sizes, on both sides of the largest FP8 value."""
    rng = np.random.default_rng(seed)
    sizes = 2.0 ** rng.integers(-12, 13, (*shape[:-1], 1))
    return (rng.standard_normal(shape) * sizes).astype(dtype)


def run(machine, x, block=128, *, variant, shifts=(0, 0)):
    q = machine.output(x.shape, machine.fp8, shifts[1])
    scales = machine.output((*x.shape[:-1], -(-x.shape[-1] // block)), np.float32)
    with polykern.trace() as launches:
        kernels.quantize_blockwise(machine.put(x, shifts[0]), block, out=(q, scales))
    assert [launch.variant for launch in launches] == [variant]
    return machine.get(q), machine.get(scales)


def check(machine, x, block=128, **options):
    results = run(machine, x, block, **options)
    for actual, expected in zip(results, reference.quantize(x, block, machine.fp8), strict=True):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("dtype", [BF16, np.float16, np.float32])
@pytest.mark.parametrize("block", [128, 256])
def test_matches_the_reference(machine, dtype, block):
    for shape in [(9, 7168), (7, 2880), (70, 8), (2, 3, 136), (520,)]:
        check(machine, sample(shape, dtype), block, variant="vec8")
    for shape in [(5, 1), (40, 127), (33, 129), (3, 2881)]:
        check(machine, sample(shape, dtype), block, variant="generic")


@pytest.mark.parametrize("shifts", [(1, 0), (0, 1)])
def test_shifted_pointers_take_the_generic_variant(machine, shifts):
    check(machine, sample((5, 512)), variant="generic", shifts=shifts)


def test_random_shapes(machine):
    rng = np.random.default_rng(1)
    for seed in range(25):
        shape = rng.integers(1, 20), rng.integers(1, 90) * rng.choice([1, 8])
        variant = "generic" if shape[1] % 8 else "vec8"
        check(machine, sample(shape, seed=seed), int(rng.choice([128, 256])), variant=variant)


def test_blocks_of_zeros_get_a_scale_of_one(machine):
    x = sample((3, 384))
    x[1, 128:256] = 0
    x[2] = -0.0
    check(machine, x, variant="vec8")
    assert run(machine, x, variant="vec8")[1][1, 1] == 1


@pytest.mark.parametrize("size", [3e38, 1e-30, 1e-37, 1e-39])
def test_extreme_values_keep_their_precision(machine, size):
    x = (np.linspace(0, 1, 128) * size).astype(np.float32)
    q, scales = run(machine, x, variant="vec8")
    np.testing.assert_allclose(q.astype(np.float64) * scales, x, rtol=2**-4, atol=size / 64)


def test_nan_stays_in_its_element_and_infinity_in_its_block(machine):
    x = sample((384,), np.float32)
    x[5] = 0
    clean_q, clean_scales = reference.quantize(x, 128, machine.fp8)
    x[5], x[200], clean_q[5] = np.nan, np.inf, np.nan
    q, scales = run(machine, x, variant="vec8")
    assert_same_bits(q[np.r_[:128, 256:384]], clean_q[np.r_[:128, 256:384]])
    assert scales.tolist() == [clean_scales[0], np.inf, clean_scales[2]]
    assert np.isnan(q[200].astype(np.float32))


def test_returns_arrays_of_the_callers_kind(machine):
    x = sample((4, 300))
    results = kernels.quantize_blockwise(machine.put(x), 256)
    for actual, expected in zip(results, reference.quantize(x, 256, machine.fp8), strict=True):
        assert_same_bits(machine.get(actual), expected)


@pytest.mark.parametrize(("shape", "scales_shape"), [((0, 300), (0, 3)), ((4, 0), (4, 0))])
def test_empty_input(machine, shape, scales_shape):
    q, scales = kernels.quantize_blockwise(machine.put(np.empty(shape, np.float32)))
    assert (tuple(q.shape), tuple(scales.shape)) == (shape, scales_shape)


def test_refuses_bad_arguments(machine):
    x = machine.put(sample((4, 256), np.float32))
    q, scales = machine.output((4, 256), machine.fp8), machine.output((4, 2), np.float32)
    wrong_fp8 = machine.output((4, 256), ml_dtypes.float8_e5m2)
    cases = {
        "128 or 256, got 64": lambda: kernels.quantize_blockwise(x, 64),
        "int32": lambda: kernels.quantize_blockwise(machine.put(np.ones(8, np.int32))),
        "at least one axis": lambda: kernels.quantize_blockwise(
            machine.put(np.ones((), np.float32))
        ),
        r"scales to have the shape \(4, 1\)": lambda: kernels.quantize_blockwise(
            x, 256, out=(q, scales)
        ),
        r"q to have the shape \(4, 256\)": lambda: kernels.quantize_blockwise(
            x, out=(q[:3], scales)
        ),
        "float8_e5m2": lambda: kernels.quantize_blockwise(x, out=(wrong_fp8, scales)),
        "shares memory": lambda: kernels.quantize_blockwise(x, out=(q, x[0, :8].reshape(4, 2))),
        "multiple of 8": lambda: kernels.quantize_blockwise(x[0, :9], variant="vec8"),
    }
    assert_refused(cases)


@pytest.mark.parametrize("target", GPU_TARGETS)
def test_machine_code(listings, target):
    code = listings("quantize", target)
    wide = [kernel for kernel in code if ", true>" in kernel.name]
    assert (len(code), len(wide)) == (12, 6)
    for kernel in code:
        assert kernel.local_bytes == 0
        assert kernel.count(r"F2FP\.SATFINITE\.E4M3.*|v_cvt_pk_fp8_f32.*") >= 4
    for kernel in wide:
        assert set(kernel.load_bytes) == {16}
        assert max(kernel.store_bytes) >= 8
