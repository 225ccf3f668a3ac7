import numpy as np
import pytest

import comm_reference as reference
import polykern
import polykern_kernels as kernels
from comm_reference import BF16
from machines import assert_same_bits
from ranks import Threads, device_of

FAMILIES = ["comm", "quantize"]
PER_RANK = 4


class Trip:
    """Random tokens that have been dispatched, and compared with the reference."""

    def __init__(self, ranks, tokens, hidden, top_k, *, dtype=BF16, scales=0, block=None, **more):
        self.ranks, self.machine, self.block = ranks, ranks.machine, block
        self.rng = rng = np.random.default_rng(hidden + top_k)
        self.shift, weighted = more.get("shift", 0), more.get("weighted", False)
        per_rank = more.get("per_rank", PER_RANK)
        self.exchanges = ranks.exchanges(
            dtype,
            max_tokens=max(*tokens, 1),
            hidden=hidden,
            top_k=top_k,
            experts_per_rank=per_rank,
            scales=scales,
            combine_block=block,
        )
        experts = more.get("experts") or [
            reference.random_experts(rng, (count, top_k), per_rank * ranks.size) for count in tokens
        ]
        self.sent = {"experts": experts}
        columns = {"x": hidden, "weights": top_k * weighted, "scales": scales}
        for name in filter(columns.get, columns):
            element = dtype if name == "x" else np.float32
            self.sent[name] = [reference.random(rng, (n, columns[name]), element) for n in tokens]
        self.places, self.sources = reference.route(experts, per_rank)

        placed = {name: ranks.put(arrays, self.shift) for name, arrays in self.sent.items()}
        with polykern.trace() as self.launches:
            self.got = ranks.each(
                lambda r: self.exchanges[r].dispatch(**{name: placed[name][r] for name in placed})
            )
        for got, places, sources in zip(self.got, self.places, self.sources, strict=True):
            self.check_arrival(got, places, sources)

    def check_arrival(self, got, places, sources):
        get, count = self.machine.get, len(sources)
        assert get(got.count).tolist() == [count]
        assert_same_bits(get(got.places), places)
        assert_same_bits(get(got.sources)[:count], sources)
        assert (get(got.experts)[count:] == -1).all()
        for name, arrays in self.sent.items():
            expected = reference.arrivals(arrays, sources)
            if name == "experts":
                expected = expected.clip(-1, 2**31 - 1).astype(np.int32)
            assert_same_bits(get(getattr(got, name))[:count], expected)
        assert (got.weights is None) == ("weights" not in self.sent)

    def results(self):
        """Rows on both sides of FP8's range."""
        hidden = self.sent["x"][0].shape[1]
        return [
            reference.random(self.rng, (len(rows), hidden), BF16, self.rng.choice([1e-3, 1, 900]))
            for rows in self.sources
        ]

    def combine(self, chosen, results=None, y=None, **options):
        results = results or self.results()
        y = y or self.ranks.put(results, self.shift)
        out = [self.machine.output(x.shape, BF16, self.shift) for x in self.sent["x"]]
        weighted = "weights" in self.sent
        if weighted:
            top_k = self.places[0].shape[1]
            weights = [reference.random(self.rng, (len(rows), top_k), "f4") for rows in results]
            out = [(each, self.machine.output((len(each), top_k), "f4")) for each in out]
        placed = self.ranks.put(weights, self.shift) if weighted else [None] * len(out)
        with polykern.trace() as self.launches:
            self.ranks.each(
                lambda r: self.exchanges[r].combine(
                    y[r], self.got[r], placed[r], out=out[r], **options
                )
            )
        assert {launch.variant for launch in self.launches} == {chosen}
        places = np.concatenate(self.places)
        expected = reference.combine(results, places, self.block, self.machine.fp8)
        assert_same_bits(self.gathered(each[0] if weighted else each for each in out), expected)
        if weighted:
            expected = reference.combine_weights(weights, places)
            assert_same_bits(self.gathered(each[1] for each in out), expected)

    def gathered(self, arrays):
        return np.concatenate([self.machine.get(array) for array in arrays])


def uneven(size, most):
    """Token counts, with an empty rank if there are several."""
    return [most, 0, 1, most - 1, 3, most, 2, 5][:size]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("size", [1, 2, 3, 4, 8])
def test_round_trips_match_the_reference(machine, size, weighted):
    with Threads(machine, size) as ranks:
        trip = Trip(ranks, uneven(size, 7), 1032, 6, weighted=weighted)
        assert {launch.variant for launch in trip.launches} == {"vec16"}
        trip.combine("generic")
        trip.combine("generic")
        fp8 = {"dtype": machine.fp8, "scales": 3, "block": 128, "weighted": weighted}
        Trip(ranks, uneven(size, 7), 272, 8, **fp8).combine("vec8_top8_block128")


@pytest.mark.parametrize("block", [128, 256])
@pytest.mark.parametrize("top_k", [8, 9])
def test_vec8_and_generic_give_the_same_bits(machine, top_k, block):
    with Threads(machine, 8) as ranks:
        tokens = [128 if ranks.on_gpu else 2] * 8
        trip = Trip(ranks, tokens, 7168, top_k, block=block, per_rank=32)
        results = trip.results()
        trip.combine(f"vec8_top{top_k}_block{block}", results)
        trip.combine("generic", results, variant="generic")


@pytest.mark.parametrize(
    ("change", "need"),
    [
        ({"block": None}, "FP8 rows"),
        ({"top_k": 7}, "8 slots"),
        ({"top_k": 10}, "8 slots"),
        ({"hidden": 516}, "a multiple of 8 columns"),
        ({"shift": 1}, "aligned arrays"),
    ],
)
def test_breaking_any_condition_of_the_gate_gives_generic(machine, change, need):
    with Threads(machine, 2) as ranks:
        trip = Trip(ranks, [5, 4], **{"hidden": 512, "top_k": 8, "block": 128} | change)
        trip.combine("generic")
        with pytest.raises(polykern.ArgumentError, match=need):
            trip.combine(None, variant="vec8_top8_block128")


@pytest.mark.parametrize("block", [None, 128, 256])
def test_ragged_rows_and_shifted_arrays(machine, block):
    with Threads(machine, 3) as ranks:
        for hidden, shift in [(1, 0), (7, 1), (129, 0), (264, 1), (523, 0)]:
            trip = Trip(ranks, [4, 2, 3], hidden, 3, block=block, shift=shift, weighted=True)
            assert {launch.variant for launch in trip.launches} == {"generic"}
            trip.combine("generic")


def test_one_warp_per_block(machine):
    """The host must launch the warp size that the kernel was compiled for."""
    with Threads(machine, 2) as ranks:
        ranks.each(lambda rank: ranks[rank].configure(blocks=64, warps_per_block=1))
        trip = Trip(ranks, [16, 16], 2048, 8, weighted=True)
        launches = list(trip.launches)
        trip.combine("generic")
        launches += trip.launches
    assert {launch.block for launch in launches} == {(machine.warp_size, 1, 1)}
    for kernel in ("send_kernel", "combine_kernel"):
        assert {launch.grid for launch in launches if kernel in launch.kernel} == {(64, 1, 1)}


@pytest.mark.parametrize("warps", [1, 3, None])
def test_more_tokens_than_a_block_has_threads(machine, warps):
    with Threads(machine, 2) as ranks:
        ranks.each(lambda rank: ranks[rank].configure(warps_per_block=warps))
        Trip(ranks, [1100 if warps is None else 200, 70], 8, 2).combine("generic")


def test_dropped_tokens_and_idle_ranks(machine):
    wild = np.array([[-1, -1, -1], [2**40, -(2**40), 16], [1, 0, 3], [-7, 2, 2]])
    with Threads(machine, 4) as ranks:
        Trip(ranks, [4] * 4, 16, 3, experts=[wild] * 4, weighted=True).combine("generic")
        Trip(ranks, [0] * 4, 16, 3, block=128, weighted=True).combine("generic")


@pytest.mark.parametrize("block", [None, 128])
def test_every_number_of_live_slots(machine, block):
    experts = np.where(np.tri(9, 8, -1), np.arange(7, -1, -1) * PER_RANK, -1)
    with Threads(machine, 8) as ranks:
        trip = Trip(ranks, [9] * 8, 136, 8, experts=[experts] * 8, block=block, weighted=True)
        trip.combine("vec8_top8_block128" if block else "generic")


@pytest.mark.parametrize("seed", range(8))
def test_warps_that_take_several_spans_of_any_length(machine, seed):
    rng = np.random.default_rng(seed)
    step, units = 8 * machine.warp_size, polykern.device(device_of(machine)).units
    hidden = 4 * step + 8 * int(rng.integers(1, step // 8)) + (seed == 7)
    # A span grows by a step for every 32 steps that each of the device's units has.
    tokens = (seed % 4 + 1) * 32 * units // 5 + 1
    with Threads(machine, 8) as ranks:
        ranks.each(lambda rank: ranks[rank].configure(blocks=3))
        block = [128, 256, None][seed % 3]
        Trip(ranks, [tokens] + [1] * 7, hidden, 12, block=block, weighted=True).combine("generic")


def test_a_slot_for_every_lane(machine):
    with Threads(machine, 8) as ranks:
        Trip(ranks, uneven(8, 6), 8, machine.warp_size, weighted=True).combine("generic")


def test_identity_experts_multiply_by_the_live_slots(machine):
    with Threads(machine, 4) as ranks:
        trip = Trip(ranks, [9] * 4, 64, 8, weighted=True)
        got = trip.got
        sums = ranks.each(lambda r: trip.exchanges[r].combine(got[r].x, got[r], got[r].weights))
    for rank, (out, weights) in enumerate(sums):
        live = (trip.places[rank][..., 0] >= 0).sum(1, keepdims=True)
        expected = (live * trip.sent["x"][rank].astype(np.float32)).astype(BF16)
        assert (machine.get(out) == expected).all()
        np.testing.assert_allclose(machine.get(weights), live * trip.sent["weights"][rank], 1e-6)


@pytest.mark.parametrize("block", [None, 256])
def test_results_written_in_place_are_not_copied(machine, block):
    with Threads(machine, 4) as ranks:
        trip = Trip(ranks, uneven(4, 9), 2048, 8, block=block)
        results, y = trip.results(), [exchange.results for exchange in trip.exchanges]
        for target, rows in zip(y, ranks.put(results), strict=True):
            if block:
                kernels.quantize_blockwise(rows, block, out=[part[: len(rows)] for part in target])
            else:
                target[: len(rows)] = rows
        trip.combine("vec8_top8_block256" if block else "generic", results, y)
    assert {launch.grid for launch in trip.launches if "offer" in launch.kernel} == {(1, 1, 1)}


def test_rows_past_2_to_the_31_elements(machine):
    tokens, hidden = 2**17 + 1, 2**14
    with Threads(machine, 1) as ranks:
        sizes = {"max_tokens": tokens, "hidden": hidden, "top_k": 1, "experts_per_rank": 1}
        (exchange,) = ranks.exchanges(BF16, **sizes)
        row = reference.random(np.random.default_rng(0), (1, hidden), BF16)
        got = exchange.dispatch(machine.put(row), machine.put(np.zeros((1, 1), "i4")))
        # Pages that nothing touches cost the cpu nothing, so it looks only at the last row.
        exchange.results[-1:] = machine.put(row)
        last = got._replace(places=machine.put(np.array([[[0, tokens - 1]]], "i4")))
        assert_same_bits(machine.get(exchange.combine(exchange.results, last)), row)
        if ranks.on_gpu:
            import torch

            x = torch.randn(tokens, hidden, dtype=torch.bfloat16, device="cuda")
            got = exchange.dispatch(x, torch.zeros(tokens, 1, dtype=torch.int32, device="cuda"))
            assert exchange.combine(got.x, got).equal(x)


def test_too_few_results_are_an_error_on_every_rank(machine):
    with Threads(machine, 2) as ranks:
        trip = Trip(ranks, [5, 5], 8, 4)
        y = ranks.put([rows[rank:] for rank, rows in enumerate(trip.results())])
        errors = ranks.errors(lambda r: trip.exchanges[r].combine(y[r], trip.got[r]))
    assert "rank 1 gave up on combine" in str(errors[0])
    assert "fewer rows than dispatch brought" in str(errors[1])


def test_bad_arguments_are_refused_before_any_launch(machine):
    def zeros(*shape, dtype=BF16):
        return machine.put(np.zeros(shape, dtype))

    with Threads(machine, 1) as ranks:
        trip = Trip(ranks, [4], 16, 2)
        (exchange,), (got,) = trip.exchanges, trip.got
        x, experts = zeros(4, 16), zeros(4, 2, dtype="i4")
        sizes = {"max_tokens": 1, "hidden": 1, "top_k": 1, "experts_per_rank": 1, "dtype": BF16}
        for message, call in {
            "at most 4 tokens": lambda: exchange.dispatch(zeros(5, 16), zeros(5, 2, dtype="i4")),
            "x to be bfloat16": lambda: exchange.dispatch(zeros(4, 16, dtype="f4"), experts),
            "x to have the shape": lambda: exchange.dispatch(zeros(4, 8), experts),
            "experts to have the shape": lambda: exchange.dispatch(x, experts[:3]),
            "weights to have": lambda: exchange.dispatch(x, experts, zeros(4, 3, dtype="f4")),
            "0 scales": lambda: exchange.dispatch(x, experts, scales=zeros(4, 1, dtype="f4")),
            "x shares memory": lambda: exchange.dispatch(got.x, experts),
            "y to have the shape": lambda: exchange.combine(zeros(4, 8), got),
            "y shares memory": lambda: exchange.combine(exchange.results[1:], got),
            "out shares memory": lambda: exchange.combine(x, got, out=exchange.results),
            "Exchange.results": lambda: exchange.combine((x, x), got),
            "got None": lambda: exchange.combine(None, got),
            "hidden to be an integer": lambda: kernels.Exchange(ranks[0], **sizes | {"hidden": 0}),
            "128, 256 or None": lambda: kernels.Exchange(ranks[0], **sizes, combine_block=64),
        }.items():
            with pytest.raises(polykern.ArgumentError, match=message):
                call()
        trip.combine("generic")
