"""<polykern/device.h> and the kernel built-ins behave alike on the cpu targets and on a GPU."""

import math

import numpy as np
import pytest

from device_support import SOURCES, STRICT, TARGETS, Runner
from polykern.readers import objects, scan
from support import build_library

THREADS = 128


@pytest.fixture(params=TARGETS)
def run(request):
    return Runner(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("segments", [False, True])
def test_shuffles(run, rng, segments):
    width = 8 if segments else run.warp_size
    x = rng.integers(-(2**62), 2**62, THREADS)
    thread = np.arange(THREADS)
    place = thread % width
    for operand in [0, 1, 5, width - 1]:
        out = np.empty((THREADS, 5), np.int64)
        run("shuffles", x, out, operand, segments)
        expected = [
            x[thread - place + (thread + operand) % width],
            x[np.where(place >= operand, thread - operand, thread)],
            x[np.where(place + operand < width, thread + operand, thread)],
            x[thread ^ operand],
            thread ^ operand,
        ]
        np.testing.assert_array_equal(out.T, expected)


def test_votes_with_a_last_warp_that_is_not_full(run, rng):
    width = run.warp_size
    last_only = np.arange(width) == width - 1
    x = np.concatenate([rng.random(width) < 0.5, [False] * width, last_only, [True] * 5])
    out = np.empty((len(x), 6), np.int64)
    run("votes", x, out)
    for thread, (mask, *rest) in enumerate(out.tolist()):
        votes = x[thread - thread % width :][:width]
        lanes = np.flatnonzero(votes).tolist()
        assert mask % 2**64 == sum(1 << lane for lane in lanes)
        before = votes[: thread % width].sum()
        assert rest == [votes.any(), votes.all(), before, min(lanes, default=-1), thread]


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64])
def test_reductions_and_scans(run, rng, dtype):
    x = rng.integers(-1000, 1000, THREADS).astype(dtype)
    out = np.empty((THREADS, 10), dtype)
    run("reductions", x, out)

    def per(width, reduce):
        return reduce(x.reshape(-1, width), axis=1).repeat(width)

    expected = [
        per(run.warp_size, np.sum),
        per(run.warp_size, np.max),
        per(run.warp_size, np.min),
        per(4, np.sum),
        x.reshape(-1, run.warp_size).cumsum(axis=1).ravel(),
        np.maximum.accumulate(x.reshape(-1, 16), axis=1).ravel(),
        per(THREADS, np.sum),
        2 * per(THREADS, np.sum),
        7 + x.cumsum() - x,
        7 + per(THREADS, np.sum),
    ]
    np.testing.assert_array_equal(out.T, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_max_and_min_pass_over_nan(run, rng, dtype):
    x = rng.standard_normal(THREADS).astype(dtype)
    x[::7] = np.nan
    out = np.empty((THREADS, 10), dtype)
    run("reductions", x, out)
    warps = x.reshape(-1, run.warp_size)
    np.testing.assert_array_equal(out[:, 1], np.nanmax(warps, axis=1).repeat(run.warp_size))
    np.testing.assert_array_equal(out[:, 2], np.nanmin(warps, axis=1).repeat(run.warp_size))


def test_sync_warp_orders_shared_memory(run):
    values = np.arange(THREADS, dtype=np.int32)
    expected = np.roll(values.reshape(-1, run.warp_size), -1, axis=1).ravel()
    run("rotate_in_warps", values)
    np.testing.assert_array_equal(values, expected)


def test_a_vote_in_a_branch_counts_only_its_lanes(run):
    out = np.zeros(run.warp_size, np.int64)
    run("vote_in_branch", out)
    mask = sum(1 << lane for lane in range(3, run.warp_size, 6))
    assert out.view(np.uint64).tolist() == [mask * (i % 3 == 0) for i in range(run.warp_size)]


@pytest.mark.parametrize("size", [1, 2, 4, 8, 16, 32])
def test_vector_loads_and_stores(run, rng, size):
    source = rng.integers(0, 256, 40 * size, np.uint8)
    out = np.zeros_like(source)
    run("copy_vectors", source, out, size)
    np.testing.assert_array_equal(out, source)


@pytest.mark.parametrize(
    ("loaded", "stored", "expected"),
    [(3, 5, [1, 2, 3, 0, 0]), (99, 99, [1, 2, 3, 4, 5, 6, 7, 8]), (-1, 2, [0, 0]), (8, 0, [])],
)
def test_partial_vectors(run, loaded, stored, expected):
    out = np.full(10, -1, np.int16)
    run("copy_tail", np.arange(10, dtype=np.int16), out, loaded, stored)
    assert out.tolist() == expected + [-1] * (10 - len(expected))


def test_indices_of_three_dimensional_grids(run):
    for shape in [(2, 3, 4, 3, 5, 7), (1, 1, 5, 7, 5, 3), (3, 1, 1, 1, 1, 1024), (1,) * 6]:
        out = np.empty((*shape, 6), np.int32)
        run("indices", out)
        np.testing.assert_array_equal(out, np.moveaxis(np.indices(shape), 0, -1))


def test_static_shared_memory(run, rng):
    x = rng.random((150, 70), np.float32)
    out = np.empty((70, 150), np.float32)
    run("transpose", x, out)
    np.testing.assert_array_equal(out, x.T)


def test_dynamic_shared_memory_of_64_kib(run, rng):
    x = rng.integers(0, 1000, (9, 16384), np.int32)
    expected = x[:, ::-1].copy()
    run("reverse_rows", x)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(("stay", "expected"), [(256, [86, 1, 0]), (64, [22, 0, 1])])
def test_barriers_count_votes_and_do_not_wait_for_threads_that_left(run, stay, expected):
    out = np.empty(3, np.int32)
    run("barrier_votes", out, stay)
    assert out.tolist() == expected


def test_atomics(run, rng):
    x = rng.integers(-5000, 5000, 300 * 256, np.int32)
    counts, results, total = np.zeros(16, np.int32), np.zeros(5, np.int32), np.zeros(1, np.float32)
    run("atomics", x, counts, results, total)
    np.testing.assert_array_equal(counts, np.bincount(x & 15))
    assert results.tolist() == [x.min(), x.max(), np.bitwise_xor.reduce(x), -x.sum(), len(x) % 1000]
    assert total[0] == (x & 15).sum()


def test_a_spin_lock_lets_its_holder_run(run):
    state = np.zeros(2, np.int32)
    run("count_under_lock", state, 50)
    assert state.tolist() == [0, 200]


def test_grid_sync(run):
    values = np.arange(12 * 70, dtype=np.int32).reshape(12, 70)
    expected = np.roll(values, -5, axis=0)
    run("rotate_blocks", values, 5)
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize("system", [False, True])
@pytest.mark.parametrize("flag", [np.int32, np.uint64])
def test_blocks_of_a_cooperative_launch_wait_for_later_ones(run, rng, flag, system):
    values = rng.integers(0, 100, 10, np.int32)
    expected = values[::-1].cumsum()[::-1]
    run("suffix_sums", values, np.zeros(10, flag), system)
    np.testing.assert_array_equal(values, expected)


def test_dependent_launches_keep_their_order(run):
    value = np.zeros(1, np.int32)
    run("dependent_steps", value, 20)
    assert value[0] == 2**20 - 1


def test_integer_intrinsics(run, rng):
    x = rng.integers(0, 2**32, (64, 2), np.uint32)
    x[:4, 0] = 0, 1, 2**31, 2**32 - 1
    out = np.empty((64, 8), np.uint32)
    run("intrinsics", x, out)
    for thread, (a, b) in enumerate(x.tolist()):
        both = b << 32 | a
        assert out[thread].tolist() == [
            a.bit_count(),
            32 - a.bit_length(),
            (a & -a).bit_length(),
            int(f"{a:032b}"[::-1], 2),
            int.from_bytes([both.to_bytes(8, "little")[i] for i in (0, 5, 2, 7)], "little"),
            both >> thread % 32 & 0xFFFFFFFF,
            a * b >> 32,
            round((a & 255) / 2),
        ]


def test_math_that_the_c_library_lacks(run, rng):
    edges = [*np.arange(-4, 4.5, 0.5), 2**22 + 0.5, 2**23 + 1, 3e9, -3e9, np.inf, -np.inf, np.nan]
    given = np.array([*edges, *rng.normal(0, 3, 100)], np.float32)
    reals, wholes = np.empty((len(given), 8), np.float32), np.empty((len(given), 4), np.int32)
    run("real_math", given, reals, wholes)
    x = given.astype(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        angle = np.pi * np.fmod(x, 2)
        expected = [1 / np.sqrt(x), 1 / np.cbrt(x), np.sin(angle), np.cos(angle)]
    expected.append([math.erfc(-each / math.sqrt(2)) / 2 for each in x])
    expected += [np.nan_to_num(x.clip(0, 1)), np.fmin(x, 2), np.fmax(x, 2)]
    np.testing.assert_allclose(reals.T, expected, rtol=1e-6, atol=1e-15)
    bounded = np.nan_to_num(x.clip(-(2**31), 2**31 - 1))
    rounded = [rounding(bounded) for rounding in (np.rint, np.trunc, np.floor, np.ceil)]
    np.testing.assert_array_equal(wholes.T, rounded)


def test_compiles_for_both_vendors_at_both_warp_sizes():
    """sm_75 lacks most conversion instructions. The kernel package compiles for newer GPUs."""
    widths = {"gfx942": 64, "gfx1201": 32, "sm_75": 32}
    library = build_library("device_others", SOURCES, list(widths), options=STRICT)
    found = {}

    def visit(binary):
        for code in binary.codes:
            found.setdefault(code.target, set()).update(k.warp_size for k in objects.kernels(code))

    assert not scan([library], visit)
    assert found == {target: {width} for target, width in widths.items()}
