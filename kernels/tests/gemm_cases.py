"""Grouped GEMM problems, and their results in float64 from the definition."""

import itertools
from dataclasses import dataclass

import ml_dtypes
import numpy as np

import polykern

BF16 = np.dtype(ml_dtypes.bfloat16)
LAYOUTS = ["nt", "nn", "tn"]
# An element type, and its mode of scales.
KINDS = [
    ("bf16", None),
    ("f16", None),
    *itertools.product(["e4m3", "e5m2"], ["tensor", "rows", "blocks"]),
]


def dtype_of(machine, element):
    e5m2 = "float8_e5m2fnuz" if "fnuz" in machine.fp8.name else "float8_e5m2"
    return np.dtype({"bf16": BF16, "f16": np.float16, "e4m3": machine.fp8, "e5m2": e5m2}[element])


@dataclass
class Case:
    a: np.ndarray
    b: np.ndarray
    offsets: np.ndarray
    layout: str
    a_scales: np.ndarray | None
    b_scales: np.ndarray | None


def sample(dtype, layout, sizes, inner, columns, scaling=None, seed=0, spare=(0, 0)):
    """`inner` is the width of a. `spare` rows come before the first group and after the last."""
    rng = np.random.default_rng(seed)
    offsets = np.cumsum([spare[0], *sizes]).astype([np.int32, np.int64][seed % 2])
    groups, rows = len(sizes), offsets[-1] + spare[1]
    deep, wide = -(-inner // 128), -(-columns // 128)
    blocks = sum(-(-size // 128) for size in sizes)
    b_shape, by_rows, by_blocks = {
        "nt": (
            (groups, columns, inner),
            [(rows,), (groups, columns)],
            [(rows, deep), (groups, wide, deep)],
        ),
        "nn": (
            (groups, inner, columns),
            [(rows,), (groups, columns)],
            [(rows, deep), (groups, deep, wide)],
        ),
        "tn": ((rows, columns), [(inner,), (columns,)], [(blocks, inner), (blocks, columns)]),
    }[layout]
    shapes = {None: [], "tensor": [(1,), (1,)], "rows": by_rows, "blocks": by_blocks}[scaling]
    scales = [np.exp(rng.uniform(-2, 1, shape)).astype(np.float32) for shape in shapes]
    a, b = (
        rng.standard_normal(shape, np.float32).astype(dtype) for shape in [(rows, inner), b_shape]
    )
    return Case(a, b, offsets, layout, *(scales or [None, None]))


def factors(case):
    """For each group its rows, and two float64 matrices, scaled, whose product is its result."""
    block = 0
    for group, (begin, end) in enumerate(itertools.pairwise(case.offsets)):
        rows = slice(begin, end)
        a = case.a[rows].astype(np.float64)
        b = (case.b[rows] if case.layout == "tn" else case.b[group]).astype(np.float64)
        sa, sb = case.a_scales, case.b_scales
        if sa is None:
            sa = sb = 1
        elif case.layout == "tn" and sa.ndim == 2:
            blocks = block + np.arange(end - begin) // 128
            sa, sb, block = sa[blocks], sb[blocks], block - (begin - end) // 128
        elif sa.ndim == 2:
            sa = sa[rows].repeat(128, 1)[:, : a.shape[1]]
            sb = sb[group].repeat(128, 0).repeat(128, 1)[: b.shape[0], : b.shape[1]]
        elif case.layout != "tn":
            sa = sa if sa.size == 1 else sa[rows, None]
            sb = sb if sb.size == 1 else sb[group, :, None] if case.layout == "nt" else sb[group]
        a, b = a * sa, b * sb
        yield rows, a.T if case.layout == "tn" else a, b.T if case.layout == "nt" else b


def reference(case):
    """The result, and for each element the root of the sum of its terms' squares."""
    if case.layout == "tn":
        shape = len(case.offsets) - 1, case.a.shape[1], case.b.shape[1]
    else:
        shape = len(case.a), case.b.shape[1 if case.layout == "nt" else 2]
    result, size = np.zeros(shape), np.zeros(shape)
    for group, (rows, left, right) in enumerate(factors(case)):
        where = group if case.layout == "tn" else rows
        result[where], size[where] = left @ right, np.sqrt(left**2 @ right**2)
    return result, size


def run(machine, case, out_dtype, shape, shifted=None, **options):
    """The result, and the variants that were launched."""
    arguments = {
        name: value if name == "layout" else machine.put(value, name == shifted)
        for name, value in vars(case).items()
    }
    out = machine.output(shape, out_dtype, shifted == "out")
    with polykern.trace() as launches:
        machine.library.grouped_gemm_into(**arguments, out=out, **options)
    return machine.get(out), [launch.variant for launch in launches]


def check(machine, case, variants=(None,), out_dtype=BF16, shifted=None):
    """Compares every element, for each forced variant. Returns the last launch's variant."""
    expected, size = reference(case)
    for variant in variants:
        actual, launched = run(machine, case, out_dtype, expected.shape, shifted, variant=variant)
        assert len(launched) == (expected.size > 0)
        assert variant is None or set(launched) <= {variant}
        # One rounding of the result, and the sum's own error: wgmma keeps 14 bits of FP8 products.
        short = case.a.itemsize == 1 and "wgmma" in "".join(launched)
        info = ml_dtypes.finfo(out_dtype)
        rounding = float(info.eps) / 2 * np.maximum(np.abs(expected), float(info.tiny) * (size > 0))
        error = np.abs(actual.astype(np.float64) - expected)
        wrong = np.argwhere(~(error <= rounding + (2**-8 if short else 2**-15) * size))
        assert not wrong.size, f"{launched}: {len(wrong)} wrong, first at {wrong[:5].tolist()}"
    return launched[0] if launched else None


def random_case(machine, seed, largest):
    """Any kind and layout, with skewed and empty groups. Every other case is aligned."""
    rng = np.random.default_rng(seed)
    element, scaling = KINDS[rng.integers(len(KINDS)) if seed % 3 else rng.integers(2)]
    groups, unit = rng.choice([1, 2, 3, 9, 70]), 16 if seed % 2 else 1
    sizes = rng.multinomial(rng.integers(1, 2 * largest), rng.dirichlet(np.full(groups, 0.4)))
    inner, columns = unit * rng.integers(
        1, (largest if groups < 9 else largest // 3) // unit + 1, 2
    )
    spare = rng.integers(0, 20, 2) * (rng.random() < 0.3)
    dtype = dtype_of(machine, element)
    return sample(dtype, rng.choice(LAYOUTS).item(), sizes, inner, columns, scaling, seed, spare)
