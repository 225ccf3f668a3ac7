import re

import ml_dtypes
import numpy as np
import pytest

import polykern
import polykern_kernels as kernels
import reference
from building import GPU_TARGETS
from machines import assert_refused, assert_same_bits

FAMILIES = ["reduce"]
BF16 = ml_dtypes.bfloat16


def sample(dtype, tokens, slots, columns, block=128, weighted=False, seed=0):
    """The arguments of reduce_rows. About one slot in ten is dropped."""
    rng = np.random.default_rng(seed)
    count = 40
    q = (rng.standard_normal((count, columns)) * 40).astype(dtype)
    scales = np.exp(rng.uniform(-6, 6, (count, -(-columns // block)))).astype(np.float32)
    return {
        "q": q,
        "rows": rng.integers(-4, count, (tokens, slots), np.int32).clip(-1),
        "scales": None if dtype == BF16 else scales,
        "weights": rng.standard_normal((tokens, slots), np.float32) if weighted else None,
    }


def check(machine, arguments, variant, block=128, shifted=None, force=None):
    expected = reference.reduce_rows(**arguments, block=block)
    placed = {name: machine.put(array, name == shifted) for name, array in arguments.items()}
    out = machine.output(expected.shape, BF16, shifted == "out")
    with polykern.trace() as launches:
        assert kernels.reduce_rows(**placed, out=out, variant=force) is out
    assert [launch.variant for launch in launches] == [variant]
    assert_same_bits(machine.get(out), expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("block", [128, 256])
@pytest.mark.parametrize("slots", [8, 9])
def test_vec8_and_generic_match_the_reference(machine, slots, block, weighted):
    for tokens, columns in [(6, 7168), (5, 2880), (70, 136)]:
        arguments = sample(machine.fp8, tokens, slots, columns, block, weighted)
        check(machine, arguments, f"vec8_top{slots}_block{block}", block)
        check(machine, arguments, "generic", block, force="generic")


@pytest.mark.parametrize("slots", [0, 1, 2, 3, 4, 5, 6, 7, 10, 16, 17])
def test_other_slot_counts_are_generic(machine, slots):
    check(machine, sample(machine.fp8, 5, slots, 2880, weighted=True), "generic")
    check(machine, sample(machine.fp8, 5, slots, 264), "generic")
    check(machine, sample(BF16, 5, slots, 264), "generic")


@pytest.mark.parametrize("columns", [1, 7, 129, 2881])
def test_ragged_rows_are_generic(machine, columns):
    check(machine, sample(machine.fp8, 9, 8, columns), "generic")
    check(machine, sample(BF16, 9, 8, columns, weighted=True), "generic")


def test_bfloat16_rows_are_generic(machine):
    check(machine, sample(BF16, 4, 8, 7168, weighted=True), "generic")


@pytest.mark.parametrize("shifted", ["q", "out", "rows", "scales", "weights"])
def test_shifted_pointers(machine, shifted):
    variant = "generic" if shifted in ("q", "out") else "vec8_top8_block128"
    check(machine, sample(machine.fp8, 5, 8, 512, weighted=True), variant, shifted=shifted)


def test_random_shapes(machine):
    rng = np.random.default_rng(1)
    for seed in range(30):
        tokens, slots, block = rng.integers(1, 40), rng.integers(1, 12), rng.choice([128, 256])
        columns = rng.integers(17, 90) * rng.choice([8, 9])
        arguments = sample(machine.fp8, tokens, slots, columns, block, seed % 2, seed)
        fast = slots in (8, 9) and columns % 8 == 0
        check(machine, arguments, f"vec8_top{slots}_block{block}" if fast else "generic", block)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(("slots", "variant"), [(8, "vec8_top8_block128"), (6, "generic")])
def test_rows_out_of_range_add_nothing(machine, dtype, slots, variant):
    arguments = sample(machine.fp8, 12, slots, 256, weighted=True)
    rows = arguments["rows"] = arguments["rows"].astype(dtype)
    limits = np.iinfo(dtype)
    wild = [-2, 40, 41, limits.max, limits.min, *([2**32 + 3, 3 - 2**32] * (dtype == np.int64))]
    rows[: len(wild), 2] = wild
    rows[-1] = -1
    arguments["weights"][(rows < 0) | (rows >= 40)] = np.nan
    check(machine, arguments, variant)


def test_returns_an_array_of_the_callers_kind(machine):
    arguments = sample(machine.fp8, 3, 9, 512)
    out = kernels.reduce_rows(*map(machine.put, arguments.values()))
    assert_same_bits(machine.get(out), reference.reduce_rows(**arguments))


def test_empty_input(machine):
    for tokens, columns in [(0, 256), (3, 0)]:
        arguments = sample(machine.fp8, tokens, 8, columns)
        assert tuple(kernels.reduce_rows(*map(machine.put, arguments.values())).shape) == (
            tokens,
            columns,
        )
    arguments = sample(machine.fp8, 3, 8, 256)
    arguments |= {"q": arguments["q"][:0], "scales": arguments["scales"][:0]}
    check(machine, arguments, "vec8_top8_block128")


def test_refuses_bad_arguments(machine):
    q, rows, scales, weights = map(machine.put, sample(machine.fp8, 4, 6, 512, 128, True).values())
    plain = machine.put(np.zeros((40, 512), BF16))
    fp8 = {ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz} - {machine.fp8.type}
    foreign = machine.put(np.zeros((40, 512), fp8.pop()))
    cases = {
        "expected scales, as q is float8": lambda: kernels.reduce_rows(q, rows),
        "expected no scales": lambda: kernels.reduce_rows(plain, rows, scales),
        r"\(40, 4\) for blocks of 128 or \(40, 2\)": lambda: kernels.reduce_rows(
            q, rows, scales[:39]
        ),
        r"weights to have the shape \(4, 6\)": lambda: kernels.reduce_rows(
            q, rows, scales, weights[:3]
        ),
        r"out to have the shape \(4, 512\)": lambda: kernels.reduce_rows(
            q, rows, scales, out=plain
        ),
        "out shares memory": lambda: kernels.reduce_rows(plain, rows, out=plain[:4]),
        "float8_e4m3fnuz": lambda: kernels.reduce_rows(foreign, rows, scales),
        "float32": lambda: kernels.reduce_rows(q, weights, scales),
        "8 slots": lambda: kernels.reduce_rows(q, rows, scales, variant="vec8_top8_block128"),
    }
    assert_refused(cases)


@pytest.mark.parametrize("target", GPU_TARGETS)
def test_machine_code(listings, target):
    code = listings("reduce", target)
    wide = [kernel for kernel in code if ", true>" in kernel.name]
    assert len(wide) == len(code) - 2
    for kernel in code:
        assert kernel.local_bytes == 0
        if "E4M3" in kernel.name:
            assert kernel.count(r"F2FP\.F16\.E4M3.*|v_cvt_pk_f32_fp8.*") >= 4
    for kernel in wide:
        # Only a slot's index, weight and scale may come in narrow loads.
        slots, width = map(int, re.search(r">, (\d+), (\d+), ", kernel.name).groups())
        assert min(kernel.load_bytes) >= 4
        assert kernel.load_bytes[4] <= 3 * (kernel.load_bytes[8] + kernel.load_bytes[16])
        assert kernel.load_bytes[width if "E4M3" in kernel.name else 2 * width] >= slots
        assert set(kernel.store_bytes) == {16}
