"""The grouped GEMM's results, on every target that runs here."""

import re

import numpy as np
import pytest

import polykern
import polykern_kernels
from gemm_cases import BF16, KINDS, LAYOUTS, check, dtype_of, random_case, reference, run, sample

FAMILIES = ["gemm"]


def variants(machine, case):
    """Every variant that can run the case, from the list in a refusal."""
    with pytest.raises(polykern.Error) as refusal:
        run(machine, case, BF16, reference(case)[0].shape, variant="none")
    names = re.findall(r"[a-z]+_\d+x\d+", str(refusal.value))
    copyable = case.a.itemsize == 2 or case.layout == "nt"
    blockwise = case.a_scales is not None and case.a_scales.ndim == 2
    return [
        name
        for name in dict.fromkeys(names)
        if (copyable or "wgmma" not in name)
        and not (blockwise and "mfma_256" in name)
        and not (case.a.itemsize == 1 and name == "wgmma_192x256")
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("element", "scaling"), KINDS)
def test_every_variant(machine, layout, element, scaling):
    """The sizes reach every warp of the target's largest tile, and a second tile."""
    rows, inner, columns = (131, 144, 72) if "cpu" in machine.target else (250, 272, 264)
    dtype = dtype_of(machine, element)
    case = sample(dtype, layout, [3, 0, rows], inner, columns, scaling, spare=(2, 5))
    names = variants(machine, case)
    assert "plain_64x64" in names
    check(machine, case, names)


@pytest.mark.parametrize("seed", range(40))
def test_random_problems(machine, seed):
    check(machine, random_case(machine, seed, 150), out_dtype=[BF16, np.float16][seed // 2 % 2])


@pytest.mark.parametrize("shifted", ["a", "b", "out", "offsets", "a_scales", "b_scales"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_shifted_pointers(machine, layout, shifted):
    for dtype, scaling in [(BF16, None), (machine.fp8, "blocks")]:
        case = sample(dtype, layout, [5, 20], 144, 32, scaling)
        variant = check(machine, case, shifted=shifted)
        assert shifted not in ("a", "b", "out") or "wgmma" not in variant


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("sizes", "spare", "inner", "columns"),
    [
        ([0, 0, 0], 0, 32, 16),
        ([0, 0, 0], 9, 32, 16),
        ([], 9, 32, 16),
        ([], 0, 32, 16),
        ([4, 2], 0, 0, 16),
        ([4, 2], 0, 32, 0),
    ],
)
def test_empty_problems_give_zeros(machine, layout, sizes, spare, inner, columns):
    for dtype, scaling in [(BF16, None), (machine.fp8, "rows"), (machine.fp8, "blocks")]:
        check(machine, sample(dtype, layout, sizes, inner, columns, scaling, spare=(0, spare)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("element", "scaling"), [("bf16", None), ("e4m3", "blocks")])
def test_a_group_never_sees_its_neighbours(machine, layout, element, scaling):
    case = sample(dtype_of(machine, element), layout, [7, 21, 40], 48, 24, scaling)
    shape, own = reference(case)[0].shape, 1 if layout == "tn" else slice(7, 28)
    clean = {
        name: run(machine, case, BF16, shape, variant=name)[0] for name in variants(machine, case)
    }
    case.a[:7] = case.a[28:] = np.nan
    case.b[np.r_[:7, 28:68] if layout == "tn" else [0, 2]] = np.nan
    for name, expected in clean.items():
        actual, _ = run(machine, case, BF16, shape, variant=name)
        np.testing.assert_array_equal(actual[own].view(np.uint16), expected[own].view(np.uint16))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_offsets_that_fall_or_overshoot_are_clamped(machine, layout):
    case = sample(BF16, layout, [10, 0, 15, 15, 0], 16, 8, seed=1)
    expected, _ = run(machine, case, BF16, shape := reference(case)[0].shape)
    case.offsets = np.array([-5, 10, 3, 25, 2**40, 41])
    np.testing.assert_array_equal(run(machine, case, BF16, shape)[0], expected)


@pytest.mark.parametrize(
    ("element", "decibels"), [("bf16", 45), ("f16", 50), ("e4m3", 25), ("e5m2", 20)]
)
def test_signal_to_noise_against_unquantised_inputs(machine, element, decibels):
    case = sample(np.float32, "nt", [20, 12], 1024, 32, "tensor" if "m" in element else None)
    exact, _ = reference(case)
    case.a, case.b = (x.astype(dtype_of(machine, element)) for x in (case.a, case.b))
    actual, _ = run(machine, case, np.float16 if element == "f16" else BF16, exact.shape)
    noise = actual.astype(np.float64) - exact
    assert 10 * np.log10((exact**2).sum() / (noise**2).sum()) > decibels


@pytest.mark.parametrize(
    ("element", "scaling", "asked", "expected"),
    [
        ("bf16", None, None, BF16),
        ("f16", None, None, np.float16),
        ("f16", None, "bfloat16", BF16),
        ("e4m3", "tensor", None, BF16),
        ("e5m2", "rows", "float16", np.float16),
    ],
)
def test_a_new_result(machine, element, scaling, asked, expected):
    case = sample(dtype_of(machine, element), "nt", [3, 4], 32, 8, scaling)
    arguments = [x if isinstance(x, str) else machine.put(x) for x in vars(case).values()]
    result = machine.get(polykern_kernels.grouped_gemm(*arguments, out_dtype=asked))
    assert result.dtype == expected
    np.testing.assert_array_equal(result, run(machine, case, expected, (7, 8))[0])


@pytest.mark.parametrize(
    ("scaling", "change", "message"),
    [
        (None, {"b": np.zeros((2, 8, 32), np.float16)}, "one dtype, got bfloat16 and float16"),
        (None, {"layout": "nn"}, r"shape \(G, 32, N\) for the layout nn, got \(2, 8, 32\)"),
        (None, {"layout": "tn"}, r"shape \(7, N\) for the layout tn"),
        (None, {"layout": "tt"}, "one of nn, nt, tn"),
        (None, {"offsets": np.array([3, 7])}, "expected 3 offsets for the 2 groups of b"),
        (None, {"a_scales": np.ones(1, np.float32)}, "expected no scales"),
        ("rows", {"b_scales": None}, "expected a_scales and b_scales"),
        ("rows", {"a_scales": np.ones(6, np.float32)}, r"a_scales to have the shape \(7\)"),
        ("rows", {"b_scales": np.ones(8, np.float32)}, r"b_scales to have the shape \(2, 8\)"),
        ("blocks", {"a_scales": np.ones((7, 2), np.float32)}, r"the shape \(7, 1\), got \(7, 2\)"),
    ],
)
def test_refusals(machine, scaling, change, message):
    case = sample(machine.fp8 if scaling else BF16, "nt", [3, 4], 32, 8, scaling)
    vars(case).update(change)
    with pytest.raises(polykern.ArgumentError, match=message):
        run(machine, case, BF16, (7, 8))


def test_the_result_cannot_overwrite_an_operand(machine):
    case = sample(BF16, "nt", [3, 4], 8, 8)
    a, b, offsets = map(machine.put, (case.a, case.b, case.offsets))
    with pytest.raises(polykern.ArgumentError, match="out shares memory"):
        polykern_kernels.grouped_gemm(a, b, offsets, out=a)
