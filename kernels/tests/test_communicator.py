import gc
import re
import time
from pathlib import Path

import numpy as np
import pytest

import comm_reference as reference
import comm_workers
import polykern
import polykern_kernels as kernels
from ranks import Threads, device_of, in_processes

FAMILIES = ["comm"]
SIZES = {"max_tokens": 2, "hidden": 8, "top_k": 2, "experts_per_rank": 2}


@pytest.mark.parametrize("size", [2, 4, 8])
def test_ranks_in_processes_of_their_own(machine, size):
    assert in_processes(machine, size, comm_workers.collectives) == ["passed"] * size


def test_a_rank_that_is_killed_gives_the_others_an_error(machine):
    *others, killed = in_processes(machine, 3, comm_workers.lose_the_last_rank)
    assert killed is None
    for error, seconds, x, files in others:
        assert not files, "a crash would leave these behind"
        assert re.search(r"2 did not join all_reduce within 0\.5 s", error)
        assert 0.5 <= seconds < 20
        assert np.isnan(x).all()


def test_a_rank_that_dies_between_two_tiles_gives_the_others_an_error(machine):
    *others, killed = in_processes(machine, 3, comm_workers.lose_the_last_rank_midway)
    assert killed is None
    assert all(re.search("did not join all_reduce|gave up on all_reduce", e) for e in others)


def test_a_rank_that_comes_too_late_is_told_so(machine):
    with Threads(machine, 2, timeout=0.05) as ranks:
        (early, _) = ranks.errors(lambda rank: rank == 0 and ranks[0].barrier())
        (again, late) = ranks.errors(lambda rank: ranks[rank].barrier())
    assert isinstance(early, polykern.OpError)
    assert "rank 1 did not join barrier within 0.05 s" in str(early)
    assert "cannot be used again" in str(again)
    assert "rank 0 gave up on barrier" in str(late)


def test_closing_raises_what_no_call_has(machine):
    with Threads(machine, 2, timeout=0.05) as ranks:
        with pytest.raises(polykern.OpError, match="did not join"), ranks[0]:
            ranks[0].barrier()
        ranks[0].close()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"count": 65}, "the size: 65 there, and 64 here"),
        ({"count": 0}, "the size: 0 there, and 64 here"),
        ({"dtype": "bfloat16"}, "the dtype: bfloat16 there, and float16 here"),
        ({"algorithm": "two_shot"}, "the algorithm: two_shot there, and one_shot here"),
        ({"accumulate": "float16"}, "the accumulation type: float16 there, and float32 here"),
        ({"symmetric": True}, "which symmetric arrays it uses"),
        ({"barrier": True}, "the operation: barrier there, and all_reduce here"),
    ],
)
def test_ranks_that_disagree_get_an_error_and_no_sum(machine, change, message):
    with Threads(machine, 3) as ranks:
        x = ranks.put([np.ones(64, "f2")] * 3)
        symmetric = ranks.symmetric([np.ones(64, "f2")] * 3)
        odd = machine.put(np.ones(change.get("count", 64), change.get("dtype", "f2")))
        x[2] = symmetric[2] if "symmetric" in change else odd
        out = [machine.output(each.shape, machine.get(each).dtype) for each in x]
        options = {name: change[name] for name in change.keys() & {"algorithm", "accumulate"}}

        def call(rank):
            if rank == 2 and "barrier" in change:
                return ranks[2].barrier()
            return ranks[rank].all_reduce(x[rank], out=out[rank], **options if rank == 2 else {})

        errors = ranks.errors(call)
    assert all(isinstance(error, polykern.OpError) for error in errors)
    assert f"rank 2 disagrees with this rank's all_reduce on {message}" in str(errors[0])
    assert np.isnan(machine.get(out[0])).all()


def test_exchanges_that_disagree_are_an_error(machine):
    with Threads(machine, 2) as ranks:
        dtype = ranks.dtype("f4")
        exchanges = ranks.each(
            lambda r: kernels.Exchange(ranks[r], **SIZES | {"experts_per_rank": 2 + r}, dtype=dtype)
        )
        x, experts = machine.put(np.ones((2, 8), "f4")), machine.put(np.ones((2, 2), "i4"))
        errors = ranks.errors(lambda rank: exchanges[rank].dispatch(x, experts))
    assert all("on the experts per rank" in str(error) for error in errors)


def test_ranks_with_different_builds_do_not_start(machine, tmp_path):
    (library,) = Path(machine.library.path).glob("libcomm.*.so")
    content = bytearray(library.read_bytes())
    content[content.index(b"\x03\0\0\0GNU\0") + 8] ^= 1  # The first byte of the build ID.
    (other := tmp_path / library.name).write_bytes(content)
    errors = in_processes(machine, 2, comm_workers.mix_builds, other)
    assert all(
        f"rank {1 - rank} runs the build {machine.target}" in errors[rank] for rank in (0, 1)
    )


def test_a_failed_allocation_fails_everywhere_and_harms_nothing(machine):
    with Threads(machine, 2) as ranks:
        errors = ranks.errors(lambda rank: ranks[rank].empty(10 + rank, "float32"))
        assert all("rank 1 asks for 44 bytes" in str(error) for error in errors)
        ranks.each(lambda rank: ranks[rank].barrier())
        futures = ranks.attempt(lambda rank: ranks.connect(rank, staging_bytes=1024 << rank))
        assert all("bytes of symmetric memory" in str(each.exception()) for each in futures)


def test_bad_settings_and_bad_gathers_are_refused(machine):
    for message, arguments, settings in [
        ("1 to 8 ranks", (0, 9, None), {}),
        ("a rank from 0 to 1", (2, 2, None), {}),
        ("a timeout above 0", (0, 1, None), {"timeout": float("nan")}),
        ("staging_bytes from 1024", (0, 1, None), {"staging_bytes": 0}),
        ("to give 2 items, got 1", (0, 2, lambda own: [own]), {}),
        ("item 1 of the all-gather is from rank 0", (0, 2, lambda own: [own, own]), {}),
        ("changed its message", (0, 1, lambda own: [own[1:]]), {}),
    ]:
        with pytest.raises(polykern.ArgumentError, match=message):
            kernels.Communicator(*arguments, device=device_of(machine), **settings)
    with Threads(machine, 1) as ranks:
        for shape in [-1, (2, -2), 1.5, "big"]:
            with pytest.raises(polykern.ArgumentError, match="expected a shape"):
                ranks[0].empty(shape, "float32")
        with pytest.raises(polykern.ArgumentError, match="1 to 65536 blocks"):
            ranks[0].configure(blocks=0)


def test_closing_frees_everything_but_the_arrays_that_are_held(machine):
    def in_use():
        gc.collect()
        files = len(list(Path("/proc/self/fd").iterdir()))
        if device_of(machine) != "cpu":
            import torch

            return files, -torch.cuda.mem_get_info()[0] >> 28
        maps = Path("/proc/self/maps").read_text()
        return files, maps.count("memfd:polykern")

    def cycle():
        with Threads(machine, 2, staging_bytes=1 << 30) as ranks:
            held = ranks.symmetric([np.arange(4, dtype="f4")] * 2)
            exchanges = ranks.exchanges("f4", **SIZES)
            during = in_use()
        return ranks, exchanges, held, during

    cycle()
    before = in_use()
    ranks, exchanges, held, during = cycle()
    assert during[1] > before[1]
    assert machine.get(held[1]).tolist() == [0, 1, 2, 3]
    del held
    assert all(now <= then for now, then in zip(in_use(), before, strict=True))
    with pytest.raises(polykern.ArgumentError, match="closed"):
        ranks[0].barrier()
    with pytest.raises(polykern.ArgumentError, match="closed"):
        _ = exchanges[0].results


class Steps:
    """Calls whose inputs all differ, so that a row that is read too early or too late shows."""

    def __init__(self, ranks, count):
        self.ranks, rng, each = ranks, np.random.default_rng(count), range(ranks.size)
        self.values = [reference.random(rng, (count, 2, 8), reference.BF16) for _ in each]
        self.choices = [reference.random_experts(rng, (count, 2, 2), 2 * ranks.size) for _ in each]
        self.x, self.experts = ranks.put(self.values), ranks.put(self.choices)
        self.sums, self.combined = ranks.put(self.values), ranks.put(self.values)
        self.exchanges = ranks.exchanges(reference.BF16, **SIZES)

    def run(self, rank, step, pause=lambda: None):
        algorithm = "two_shot" if step % 3 else "one_shot"
        pause()
        self.ranks[rank].all_reduce(
            self.x[rank][step], out=self.sums[rank][step], algorithm=algorithm
        )
        pause()
        got = self.exchanges[rank].dispatch(self.x[rank][step], self.experts[rank][step])
        pause()
        self.exchanges[rank].combine(got.x, got, out=self.combined[rank][step])

    def check(self):
        get = self.ranks.machine.get
        for rank, values in enumerate(self.values):
            assert (get(self.sums[rank]) == reference.all_reduce(self.values)).all()
            targets = self.choices[rank][..., None] // 2 == np.arange(self.ranks.size)
            live = targets.any(2).sum(2, keepdims=True, dtype=np.float32)
            assert (get(self.combined[rank]) == (live * values).astype(values.dtype)).all()


def pauses(ranks, rank):
    rng = np.random.default_rng(rank)

    def pause():
        if (draw := rng.random()) > 0.02:
            return
        if ranks.on_gpu:
            import torch

            torch.cuda._sleep(int(draw * 2e7))
        time.sleep(draw / 20)

    return pause


@pytest.mark.parametrize("size", [2, 4, 8])
def test_a_thousand_calls_of_each_kind_with_random_delays(machine, size):
    with Threads(machine, size) as ranks:
        steps = Steps(ranks, 1000)

        def work(rank):
            pause = pauses(ranks, rank)
            for step in range(1000):
                steps.run(rank, step, pause)
                if step % 50 == 49:  # A full launch queue could block the other threads' launches.
                    ranks[rank].check()

        ranks.each(work)
        steps.check()


@pytest.mark.parametrize("size", [2, 4, 8])
def test_graphs_replay(machine, size):
    if device_of(machine) == "cpu":
        pytest.skip("the cpu has no graphs")
    import torch

    with Threads(machine, size) as ranks:
        steps, graphs = Steps(ranks, 3), [torch.cuda.CUDAGraph() for _ in range(size)]
        for rank, graph in enumerate(graphs):
            with torch.cuda.graph(graph, stream=ranks.streams[rank]):
                for step in range(3):
                    steps.run(rank, step)

        def work(rank):
            pause = pauses(ranks, rank)
            for _ in range(20):
                pause()
                graphs[rank].replay()
                ranks[rank].barrier()

        for _ in range(3):
            steps.values = [np.roll(values, 1) for values in steps.values]
            steps.choices = [np.roll(choices, 1) for choices in steps.choices]
            for placed, arrays in [(steps.x, steps.values), (steps.experts, steps.choices)]:
                for target, source in zip(placed, ranks.put(arrays), strict=True):
                    target.copy_(source)
            ranks.each(work)
            steps.check()


def test_calls_on_different_streams_keep_their_order(machine):
    if device_of(machine) == "cpu":
        pytest.skip("the cpu has no streams")
    import torch

    with Threads(machine, 1) as ranks:
        x = machine.put(np.ones(1 << 20, "f4"))
        first, second = torch.zeros_like(x), torch.zeros_like(x)
        torch.cuda.synchronize()
        with ranks.on_stream(0):
            torch.cuda._sleep(50_000_000)
            ranks[0].all_reduce(x, out=first)
        ranks[0].all_reduce(first, out=second)
        assert (machine.get(second) == 1).all()
