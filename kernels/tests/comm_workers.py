"""What each rank does in the tests that start processes."""

import contextlib
import datetime
import importlib.util
import os
import signal
import time
from pathlib import Path

import numpy as np

import comm_reference as reference
import polykern
import polykern_kernels as kernels
from building import PROJECT
from comm_reference import BF16
from machines import assert_same_bits
from ranks import TIMEOUT, to_array, to_numpy

SIZES = {"max_tokens": 6, "hidden": 264, "top_k": 8, "experts_per_rank": 3}


def check_collectives(communicator, put, get, dtype_of):
    """Every rank draws all ranks' inputs, so each knows what it should get."""
    rank, size, rng = communicator.rank, communicator.size, np.random.default_rng(0)
    fp8 = np.dtype("float8_e4m3fnuz" if communicator.device.fp8 == "fnuz" else "float8_e4m3fn")
    for dtype, wide in [("float32", None), (BF16, None), (BF16, "bfloat16"), (fp8, "float16")]:
        for count, algorithm in [(0, None), (3, "one_shot"), (20_001, "two_shot")]:
            values = [reference.random(rng, count, dtype, 90) for _ in range(size)]
            total = communicator.all_reduce(put(values[rank]), accumulate=wide, algorithm=algorithm)
            assert_same_bits(get(total), reference.all_reduce(values, wide or "float32"))
    communicator.barrier()

    tokens = [6, 0, 5, 1, 6, 2, 3, 4][:size]
    for dtype, scales, block in [(BF16, 0, None), (fp8, 3, 128)]:
        exchange = kernels.Exchange(
            communicator, **SIZES, dtype=dtype_of(dtype), scales=scales, combine_block=block
        )
        sent = {
            "x": [reference.random(rng, (n, 264), dtype) for n in tokens],
            "experts": [reference.random_experts(rng, (n, 8), 3 * size) for n in tokens],
            "weights": [reference.random(rng, (n, 8), "f4") for n in tokens],
        }
        if scales:
            sent["scales"] = [reference.random(rng, (n, scales), "f4") for n in tokens]
        places, sources = reference.route(sent["experts"], 3)
        got = exchange.dispatch(**{name: put(arrays[rank]) for name, arrays in sent.items()})
        (count,) = get(got.count)
        assert_same_bits(get(got.places), places[rank])
        assert_same_bits(get(got.sources)[:count], sources[rank])
        assert (get(got.experts)[count:] == -1).all()
        for name, arrays in sent.items():
            expected = reference.arrivals(arrays, sources[rank])
            assert_same_bits(get(getattr(got, name))[:count], expected)

        y = [reference.random(rng, (len(rows), 264), BF16, 500) for rows in sources]
        weights = [reference.arrivals(sent["weights"], rows) for rows in sources]
        out, sums = exchange.combine(put(y[rank]), got, got.weights)
        assert_same_bits(get(out), reference.combine(y, places[rank], block, fp8))
        assert_same_bits(get(sums), reference.combine_weights(weights, places[rank]))
    communicator.check()


def collectives(rank, size, all_gather, device):
    with kernels.Communicator(rank, size, all_gather, device=device, timeout=TIMEOUT) as ours:
        check_collectives(ours, lambda x: to_array(x, device), to_numpy, lambda dtype: dtype.name)
    return "passed"


def error_of(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except polykern.Error as error:
        return str(error)
    return "no error"


def shared_files():
    """The named files that this process has mapped for writing to others."""
    rows = [line.split(None, 5) for line in Path("/proc/self/maps").read_text().splitlines()]
    return {row[5] for row in rows if row[1] == "rw-s" and row[5:] and Path(row[5]).is_file()}


def lose_the_last_rank(rank, size, all_gather, device):
    before = shared_files()
    communicator = kernels.Communicator(rank, size, all_gather, device=device, timeout=0.5)
    if rank == size - 1:
        os.kill(os.getpid(), signal.SIGKILL)
    x = to_array(np.ones(100, "f4"), device)
    start = time.monotonic()
    error = error_of(lambda: (communicator.all_reduce(x, out=x), communicator.check()))
    return error, time.monotonic() - start, to_numpy(x), shared_files() - before


def lose_the_last_rank_midway(rank, size, all_gather, device):
    settings = {"device": device, "timeout": 1, "staging_bytes": 1024}
    communicator = kernels.Communicator(rank, size, all_gather, **settings)
    x = to_array(np.ones(1 << 24, "f4"), device)  # So many tiles take minutes.
    all_gather(b"")
    if rank == size - 1:
        signal.setitimer(signal.ITIMER_REAL, 0.3)  # Its signal ends the process.
    return error_of(
        lambda: (communicator.all_reduce(x, out=x, algorithm="two_shot"), communicator.check())
    )


def mix_builds(rank, size, all_gather, device, other):
    if rank == 1:
        kernels._library.load = lambda: polykern.load(other)
    return error_of(kernels.Communicator, rank, size, all_gather, device=device)


@contextlib.contextmanager
def from_gloo(rank, size, device, folder, nodes):
    """A communicator over a group on loopback, whose ranks claim to be on that many nodes."""
    import torch
    import torch.distributed as dist

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    limit = datetime.timedelta(seconds=TIMEOUT)
    dist.init_process_group("gloo", f"file://{folder}/store", limit, size, rank)
    if nodes > 1:
        kernels._library.load().comm_node = lambda device: f"node {rank % nodes}"
    with kernels.Communicator.from_group(device=device, timeout=TIMEOUT) as communicator:
        assert (communicator.plan(4, "float32").algorithm == "network") == (nodes > 1)
        yield communicator, torch.device(device.replace("gpu", "cuda"))
    dist.destroy_process_group()


def collectives_over_gloo(rank, size, _, device, folder, nodes):
    import torch

    with from_gloo(rank, size, device, folder, nodes) as (communicator, place):

        def put(values):
            tensor = torch.from_dlpack(to_array(values, device))
            return tensor.clone(memory_format=torch.contiguous_format)

        def get(tensor):
            return to_numpy(polykern.Array.wrap(tensor))

        check_collectives(communicator, put, get, lambda dtype: getattr(torch, dtype.name))
        x = torch.ones(5 + (rank == 1), device=place)
        return error_of(lambda: (communicator.all_reduce(x), communicator.check()))


def lose_a_node(rank, size, _, device, folder):
    with from_gloo(rank, size, device, folder, size) as (communicator, _):
        communicator.barrier()
        if rank == size - 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return error_of(communicator.barrier)


def layer(rank, size, _, device, folder, nodes):
    spec = importlib.util.spec_from_file_location("moe", Path(PROJECT, "examples/moe_layer.py"))
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    with from_gloo(rank, size, device, folder, nodes) as (communicator, place):
        return example.compare(communicator, place)
