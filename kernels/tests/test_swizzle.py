import ml_dtypes
import numpy as np
import pytest

import polykern
import polykern_kernels as kernels
import reference
from building import GPU_TARGETS
from machines import POISON, assert_refused

FAMILIES = ["swizzle"]


def sample(rows, columns):
    """No zeros, so that padding stands out."""
    return np.random.default_rng(rows).integers(1, 256, (rows, columns), np.uint8)


def offsets_of(sizes, dtype=np.int32):
    return np.cumsum([0, *sizes]).astype(dtype)


def check(machine, scales, offsets, variant, shifts=(0, 0)):
    """Both directions, each against the reference."""
    expected, starts = reference.swizzle(scales, offsets)
    tiled = machine.output(
        kernels.swizzled_shape(*scales.shape, len(offsets) - 1), np.uint8, shifts[1]
    )
    tiled_offsets = machine.output(offsets.shape, np.int32)
    back = machine.output(scales.shape, np.uint8, shifts[0])
    offsets = machine.put(offsets)
    with polykern.trace() as launches:
        kernels.swizzle_scales(machine.put(scales, shifts[0]), offsets, out=(tiled, tiled_offsets))
        kernels.unswizzle_scales(machine.put(expected, shifts[1]), offsets, out=back)
    assert [launch.variant for launch in launches] == [variant, variant]

    np.testing.assert_array_equal(machine.get(tiled_offsets), starts)
    np.testing.assert_array_equal(machine.get(tiled)[: len(expected)], expected)
    assert not machine.get(tiled)[len(expected) :].any()
    np.testing.assert_array_equal(machine.get(back), scales)


def test_positions_of_a_worked_example(machine):
    scales = sample(164, 5)
    tiled, starts = kernels.swizzle_scales(
        machine.put(scales), machine.put(offsets_of([34, 0, 130]))
    )
    assert machine.get(starts).tolist() == [0, 128, 128, 384]
    positions = {(0, 3): 3, (0, 4): 512, (1, 0): 16, (32, 0): 4, (33, 4): 532, (34, 0): 1024}
    positions |= {(161, 3): 1535, (162, 0): 2048, (163, 4): 2576}
    for place, position in positions.items():
        assert machine.get(tiled).ravel()[position] == scales[place]


@pytest.mark.parametrize("columns", [16, 112, 128, 144, 448])
def test_vec16(machine, columns):
    sizes = [0, 1, 127, 128, 129, 0, 300, 0]
    check(machine, sample(sum(sizes), columns), offsets_of(sizes), "vec16")


@pytest.mark.parametrize("columns", [1, 3, 4, 9, 90, 127, 129, 180, 257, 1030])
def test_generic(machine, columns):
    for sizes in [[0, 1, 127, 128, 129], [100, 150, 262]]:
        check(machine, sample(sum(sizes), columns), offsets_of(sizes, np.int64), "generic")


@pytest.mark.parametrize("columns", [4095, 8193])
def test_rows_longer_than_a_block_takes(machine, columns):
    check(machine, sample(98, columns), offsets_of([98]), "generic")


@pytest.mark.parametrize("shifts", [(1, 0), (2, 0), (4, 0), (0, 1), (15, 4)])
def test_shifted_pointers_take_the_generic_variant(machine, shifts):
    check(machine, sample(250, 128), offsets_of([200, 50]), "generic", shifts=shifts)


@pytest.mark.parametrize("groups", [255, 256, 257, 700])
def test_many_groups(machine, groups):
    rng = np.random.default_rng(groups)
    sizes = rng.integers(1, 200, groups) * (rng.random(groups) < 0.05)
    sizes[-1] = 3
    check(machine, sample(sizes.sum(), 16), offsets_of(sizes), "vec16")


def test_random_shapes(machine):
    rng = np.random.default_rng(1)
    for _ in range(20):
        sizes = rng.integers(1, 200, rng.integers(1, 5))
        columns, shift = rng.integers(1, 200), rng.integers(16)
        variant = "generic" if columns % 16 or shift else "vec16"
        check(machine, sample(sizes.sum(), columns), offsets_of(sizes), variant, shifts=(shift, 0))


@pytest.mark.parametrize("columns", [16, 9])
@pytest.mark.parametrize(
    ("offsets", "meant"),
    [
        ([0, 100, 170], [0, 100, 170]),
        ([130, 200, 400], [130, 200, 400]),
        ([0], [0]),
        ([0, 300, 100, 350], [0, 300, 300, 350]),
        ([-5, 10, 401, 20], [0, 10, 400, 400]),
        ([2**31 - 1, -(2**31), 7], [400, 400, 400]),
        ([0, 3 - 2**32, 2**32 + 3], [0, 0, 400]),
    ],
)
def test_offsets_are_clamped_and_never_fall(machine, columns, offsets, meant):
    scales = sample(400, columns)
    fits = all(-(2**31) <= offset < 2**31 for offset in offsets)
    offsets = machine.put(np.array(offsets, np.int32 if fits else np.int64))
    tiled, starts = kernels.swizzle_scales(machine.put(scales), offsets)
    expected, expected_starts = reference.swizzle(scales, meant)
    np.testing.assert_array_equal(machine.get(starts), expected_starts)
    np.testing.assert_array_equal(machine.get(tiled)[: len(expected)], expected)
    assert not machine.get(tiled)[len(expected) :].any()

    back = kernels.unswizzle_scales(tiled, offsets, out=machine.output(scales.shape, np.uint8))
    scales[: meant[0]] = scales[meant[-1] :] = 0
    np.testing.assert_array_equal(machine.get(back), scales)


@pytest.mark.parametrize("columns", [16, 9])
def test_tiles_that_do_not_fit_are_left_out(machine, columns):
    scales, offsets = sample(30, columns), offsets_of([10, 10, 10])
    expected = reference.swizzle(scales, offsets)[0][:256].ravel()
    tiled, starts = machine.output((len(expected) + 7,), np.uint8), machine.output((4,), np.int32)
    kernels.swizzle_scales(machine.put(scales), machine.put(offsets), out=(tiled, starts))
    np.testing.assert_array_equal(machine.get(tiled), [*expected, *[POISON] * 7])
    assert machine.get(starts)[-1] == 384

    back = kernels.unswizzle_scales(machine.put(expected), machine.put(offsets), scales.shape)
    scales[20:] = 0
    np.testing.assert_array_equal(machine.get(back), scales)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e8m0fnu, ml_dtypes.float8_e4m3fn, np.int8])
def test_keeps_the_dtype(machine, dtype):
    scales, offsets = sample(40, 6), machine.put(offsets_of([25, 15]))
    tiled, _ = kernels.swizzle_scales(machine.put(scales.view(dtype)), offsets)
    assert tuple(tiled.shape) == kernels.swizzled_shape(40, 6, 2) == (256, 8)
    back = machine.get(kernels.unswizzle_scales(tiled, offsets, scales.shape))
    assert back.dtype == dtype
    np.testing.assert_array_equal(back.view(np.uint8), scales)


@pytest.mark.parametrize(("sizes", "columns"), [([0, 0], 16), ([0], 5), ([], 4), ([3, 200], 0)])
def test_empty_input(machine, sizes, columns):
    scales, offsets = sample(sum(sizes), columns), offsets_of(sizes)
    tiled, starts = kernels.swizzle_scales(machine.put(scales), machine.put(offsets))
    np.testing.assert_array_equal(machine.get(starts), reference.swizzle(scales, offsets)[1])
    assert (
        tuple(kernels.unswizzle_scales(tiled, machine.put(offsets), scales.shape).shape)
        == scales.shape
    )


def test_refuses_bad_arguments(machine):
    scales, offsets = machine.put(sample(200, 6)), machine.put(offsets_of([200]))
    tiled, starts = machine.output((256, 8), np.uint8), machine.output((2,), np.int32)
    signed = machine.output((256, 8), np.int8)
    cases = {
        "at least 256 rows": lambda: kernels.swizzle_scales(
            scales, offsets, out=(tiled[:128], starts)
        ),
        "to have 8 columns": lambda: kernels.unswizzle_scales(
            tiled.reshape(512, 4), offsets, (200, 6)
        ),
        "one dtype": lambda: kernels.swizzle_scales(scales, offsets, out=(signed, starts)),
        r"the shape \(2\)": lambda: kernels.swizzle_scales(
            scales, offsets, out=(tiled, starts[:1])
        ),
        "shares memory": lambda: kernels.swizzle_scales(scales, offsets, out=(tiled, offsets)),
        "got none": lambda: kernels.swizzle_scales(scales, offsets[:0]),
        "float32": lambda: kernels.swizzle_scales(
            machine.put(np.ones((4, 4), np.float32)), offsets
        ),
        "negative": lambda: kernels.unswizzle_scales(tiled, offsets, (-1, 6)),
        r"at most 2\^30": lambda: kernels.unswizzle_scales(tiled, offsets, (2**40, 6)),
        "multiple of 16": lambda: kernels.swizzle_scales(scales, offsets, variant="vec16"),
    }
    assert_refused(cases)


@pytest.mark.parametrize("target", GPU_TARGETS)
def test_machine_code(listings, target):
    code = listings("swizzle", target)
    assert len(code) == 6
    for kernel in code:
        assert kernel.local_bytes == 0
        if "vec16_kernel" in kernel.name:
            assert min(kernel.load_bytes | kernel.store_bytes) >= 4
        if ", false>" not in kernel.name:
            assert max(kernel.load_bytes) == max(kernel.store_bytes) == 16
