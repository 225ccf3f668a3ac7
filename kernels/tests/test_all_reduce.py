import itertools

import ml_dtypes
import numpy as np
import pytest

import comm_reference as reference
import polykern
import polykern_kernels as kernels
from machines import assert_same_bits
from ranks import Threads, device_of

FAMILIES = ["comm"]
F32, F16, BF16 = "float32", "float16", "bfloat16"
ALGORITHMS = ["one_shot", "two_shot"]


def fp8_types(machine):
    return [machine.fp8.name, "float8_e5m2fnuz" if "fnuz" in machine.fp8.name else "float8_e5m2"]


def inputs(size, count, dtype, seed=0):
    rng = np.random.default_rng(seed)
    return [reference.random(rng, count, dtype, 60) for _ in range(size)]


def check(ranks, values, x, out, accumulate=None, **options):
    with polykern.trace() as launches:
        ranks.each(
            lambda r: ranks[r].all_reduce(x[r], out=out[r], accumulate=accumulate, **options)
        )
    for each in out:
        assert_same_bits(ranks.machine.get(each), reference.all_reduce(values, accumulate or F32))
    return launches


@pytest.mark.parametrize("size", [1, 2, 3, 4, 8])
def test_every_type_and_accumulator_matches_rank_order(machine, size):
    pairs = [(F32, F32), *itertools.product([F16, BF16], [None]), (F16, F16), (BF16, BF16)]
    pairs += [(fp8, wide) for fp8 in fp8_types(machine) for wide in (fp8, F16, None)]
    with Threads(machine, size) as ranks:
        for (dtype, accumulate), algorithm in itertools.product(pairs, ALGORITHMS):
            values = inputs(size, 1003, dtype)
            out = [machine.output((1003,), dtype) for _ in values]
            launches = check(ranks, values, ranks.put(values), out, accumulate, algorithm=algorithm)
            assert {launch.variant for launch in launches} == {algorithm}


def test_small_terms_survive_unless_fp8_is_asked_for(machine):
    values = [np.full(40, 1 if rank else 16, machine.fp8) for rank in range(8)]
    with Threads(machine, 8) as ranks:
        x = ranks.put(values)
        for accumulate, total in [(machine.fp8, 16), (F16, 24), (F32, 24), (None, 24)]:
            sums = ranks.each(lambda r, wide=accumulate: ranks[r].all_reduce(x[r], accumulate=wide))
            assert all((machine.get(each) == total).all() for each in sums)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("size", [2, 8])
def test_sizes_tails_and_shifted_arrays(machine, size, algorithm):
    with Threads(machine, size, staging_bytes=20_000) as ranks:
        # Some leave slices empty, and the last takes three passes through the staging buffer.
        for count, shift in itertools.product([0, 1, 9, 64, 8191, 21_001], [0, 1]):
            values = inputs(size, count, BF16)
            out = [machine.output((count,), BF16, shift) for _ in values]
            check(ranks, values, ranks.put(values, shift), out, algorithm=algorithm)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("size", [2, 4, 8])
def test_symmetric_ordinary_and_in_place_arrays(machine, size, algorithm):
    values = inputs(size, 5003, F32)
    with Threads(machine, size, staging_bytes=8192) as ranks:
        ranks.each(lambda rank: ranks[rank].configure(blocks=1 + rank % 3, warps_per_block=2))
        for make_x, make_out in itertools.product([ranks.put, ranks.symmetric], repeat=2):
            check(ranks, values, make_x(values), make_out(values), algorithm=algorithm)
        for make in (ranks.put, ranks.symmetric):
            x = make(values)
            check(ranks, values, x, x, algorithm=algorithm)


@pytest.mark.parametrize("seed", range(6))
def test_ordinary_arrays_take_two_launches_whatever_the_staging_and_the_grids(machine, seed):
    rng = np.random.default_rng(seed)
    size, scale = int(rng.integers(2, 9)), 1 if device_of(machine) == "cpu" else 100
    with Threads(machine, size, staging_bytes=int(rng.integers(1024, 40_000 * scale))) as ranks:
        for dtype in (F32, BF16, machine.fp8):
            for rank, (blocks, warps) in enumerate(rng.integers(0, 4, (size, 2)).tolist()):
                ranks[rank].configure(blocks=blocks or None, warps_per_block=warps or None)
            values = inputs(size, int(rng.integers(30_000 * scale)), dtype, seed)
            x = [machine.put(each, int(rng.random() < 0.2)) for each in values]
            out = [machine.output(each.shape, dtype, int(rng.random() < 0.2)) for each in values]
            assert len(check(ranks, values, x, out, algorithm="two_shot")) == 2 * size


def test_symmetric_arrays_are_not_copied_and_their_neighbours_are_kept(machine):
    values = inputs(4, 300_000, F16)
    with Threads(machine, 4, staging_bytes=1024) as ranks:
        whole = ranks.symmetric(values)
        x = [each[8:-3] for each in whole]
        launches = check(ranks, [each[8:-3] for each in values], x, x)
        assert [launch.variant for launch in launches] == ["two_shot"] * 2 * 4
        for after, before in zip(map(machine.get, whole), values, strict=True):
            assert_same_bits(np.r_[after[:8], after[-3:]], np.r_[before[:8], before[-3:]])


def test_more_than_2_to_the_31_elements(machine):
    if device_of(machine) == "cpu":
        pytest.skip("it takes minutes on the cpu")
    import torch

    with Threads(machine, 2) as ranks:
        x = ranks.each(lambda rank: ranks[rank].empty(2**31 + 9, torch.float16))
        expected = x[0].normal_() + x[1].normal_()
        staged = [torch.empty_like(each) for each in x]
        ranks.each(lambda rank: ranks[rank].all_reduce(x[rank], out=staged[rank]))
        tiled = [each.clone() for each in x]
        for y in (tiled, x):
            ranks.each(lambda r, y=y: ranks[r].all_reduce(y[r], out=y[r], algorithm="two_shot"))
        assert all(each.equal(expected) for each in x + staged + tiled)


def test_a_small_sum_is_one_launch(machine):
    values = inputs(8, 7168, BF16)
    with Threads(machine, 8) as ranks:
        x = ranks.put(values)
        assert len(check(ranks, values, x, x)) == 8


def test_overflow_nan_and_negative_zero(machine):
    with Threads(machine, 2) as ranks:
        for dtype in [F16, *fp8_types(machine)]:
            top = float(ml_dtypes.finfo(dtype).max)
            values = [np.array([top, -top, -0.0, last], dtype) for last in (1, np.nan)]
            x = ranks.put(values)
            check(ranks, values, x, x)


def test_bad_arguments_are_refused_before_any_launch(machine):
    x = machine.put(np.ones(8, F32))
    with Threads(machine, 1) as ranks:
        for message, given, options in [
            ("got int32", machine.put(np.ones(8, "i4")), {}),
            ("out to be float32", x, {"out": machine.output((8,), F16)}),
            ("the shape", x, {"out": machine.output((9,), F32)}),
            ("shares memory", x[:4], {"out": x[1:5]}),
            ("float32 is the widest", x, {"accumulate": "float64"}),
            ("no variant .ring.", x, {"algorithm": "ring"}),
            ("nvls needs GPUs with multicast", x, {"algorithm": "nvls"}),
        ]:
            with pytest.raises(polykern.ArgumentError, match=message):
                ranks[0].all_reduce(given, **options)
        assert (machine.get(ranks[0].all_reduce(x)) == 1).all()


def test_the_whole_table_of_the_selector(machine):
    e4m3, e5m2 = fp8_types(machine)
    requests = [None, F32, F16, BF16, e4m3, e5m2]
    # For each request: the type that peers use, the type that a switch uses, and the switch needed.
    table = {
        F32: ([F32, F32, F32, F32, F32, F32], [F32, F32, F32, F32, F32, F32], "basic"),
        F16: ([F32, F32, F16, F32, F16, F16], [F32, F32, F16, F32, F16, F16], "basic"),
        BF16: ([F32, F32, F32, BF16, F32, F32], [F32, F32, F32, BF16, F32, F32], "basic"),
        e4m3: ([F32, F32, F16, F32, e4m3, F16], [F16, None, F16, None, e4m3, F16], "fp8"),
        e5m2: ([F32, F32, F16, F32, F16, e5m2], [F16, None, F16, None, F16, e5m2], "fp8"),
    }
    sizes = [0, 64 << 10, (64 << 10) + 1, (256 << 10) - 1, 256 << 10, (512 << 10) - 1, 512 << 10]
    two_shot_from = {1: np.inf, 2: np.inf, 3: 512 << 10, 4: 512 << 10, 5: 256 << 10, 8: 256 << 10}
    for dtype, request, nvls, size, nbytes in itertools.product(
        table, requests, ["none", "basic", "fp8"], two_shot_from, [*sizes, 1 << 40]
    ):
        by_peers, by_switch, needed = table[dtype]
        peers, switch = by_peers[requests.index(request)], by_switch[requests.index(request)]
        switch = switch if nvls in (needed, "fp8") else None
        arguments = nbytes, dtype, size
        options = {"accumulate": request, "nvls": nvls, "device": device_of(machine)}

        expected = "two_shot" if nbytes >= two_shot_from[size] else "one_shot", peers
        if switch and nbytes > 64 << 10:
            expected = "nvls", switch
        assert kernels.select_all_reduce(*arguments, **options) == expected
        for forced in ALGORITHMS:
            plan = kernels.select_all_reduce(*arguments, **options, algorithm=forced)
            assert plan == (forced, peers)
        if switch:
            plan = kernels.select_all_reduce(*arguments, **options, algorithm="nvls")
            assert plan == ("nvls", switch)
        else:
            with pytest.raises(polykern.ArgumentError, match="nvls needs"):
                kernels.select_all_reduce(*arguments, **options, algorithm="nvls")


def test_the_probe_reports_the_loaded_code(machine):
    multicast, code = machine.library.probe_nvls(device=device_of(machine))
    assert code == {"sm_90a": "basic", "sm_100f": "fp8"}.get(machine.target, "none")
    assert not multicast or code != "none"
    with Threads(machine, 2) as ranks:  # Ranks that share a device have no switch between them.
        assert ranks[0].nvls == "none"
        assert ranks[0].plan(1 << 20, machine.fp8) == ("one_shot", F32)
