"""Runs several ranks on this machine: as threads with a stream each, or as processes."""

import contextlib
import functools
import gc
import multiprocessing
import os
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import polykern
import polykern_kernels as kernels
from polykern_kernels import _library

# Two ranks whose streams share a hardware queue would wait for each other.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
TIMEOUT = float(os.environ.get("POLYKERN_TEST_TIMEOUT", 60))


def device_of(machine):
    return "cpu" if machine.target.startswith("cpu") else "gpu:0"


class Threads:
    def __init__(self, machine, size, **settings):
        self.machine, self.size = machine, size
        self.on_gpu = device_of(machine) != "cpu"
        self.streams = [_warm(_stream(rank)) if self.on_gpu else None for rank in range(size)]
        self._slots, self._gate = [None] * size, threading.Barrier(size, timeout=TIMEOUT)
        self._settings = {"device": device_of(machine), "timeout": TIMEOUT, **settings}
        self.communicators = []

    def __enter__(self):
        self.communicators = self.each(self.connect)
        return self

    def __exit__(self, *_):
        self.attempt(lambda rank: self[rank].close())

    def __getitem__(self, rank):
        return self.communicators[rank]

    def connect(self, rank, **settings):
        def all_gather(own):
            self._slots[rank] = own
            self._gate.wait()
            gathered = list(self._slots)
            self._gate.wait()
            return gathered

        return kernels.Communicator(rank, self.size, all_gather, **self._settings | settings)

    def attempt(self, work):
        """Runs work(rank) on all ranks at once, and returns their futures."""

        def run(rank):
            with self.on_stream(rank):
                return work(rank)

        polykern.synchronize(device_of(self.machine))
        gc.disable()  # Freeing an earlier test's memory would wait for these ranks' kernels.
        with ThreadPoolExecutor(self.size) as pool:
            futures = [pool.submit(run, rank) for rank in range(self.size)]
        gc.enable()
        polykern.synchronize(device_of(self.machine))
        return futures

    def each(self, work):
        results = [future.result() for future in self.attempt(work)]
        for communicator in self.communicators:
            communicator.check()
        return results

    def errors(self, work):
        """What each rank's call raises, or else its next check."""
        futures = self.attempt(lambda rank: (work(rank), self[rank].check()))
        return [future.exception() for future in futures]

    def dtype(self, dtype):
        """As the machine's framework spells it."""
        return self.machine.output((1,), dtype).dtype

    def symmetric(self, arrays):
        """A symmetric copy of each rank's array."""
        shape, dtype = arrays[0].shape, self.dtype(arrays[0].dtype)
        copies = self.each(lambda rank: self[rank].empty(shape, dtype))
        for copy, array in zip(copies, arrays, strict=True):
            copy[...] = self.machine.put(array)
        return copies

    def exchanges(self, dtype, **settings):
        dtype = self.dtype(dtype)
        return self.each(lambda rank: kernels.Exchange(self[rank], dtype=dtype, **settings))

    def put(self, arrays, shift=0):
        return [self.machine.put(array, shift) for array in arrays]

    def on_stream(self, rank):
        if not self.on_gpu:
            return contextlib.nullcontext()
        import torch

        return torch.cuda.stream(self.streams[rank])


@functools.cache
def _stream(rank):
    """Every group takes the same streams, as later ones would come to share hardware queues."""
    import torch

    return torch.cuda.Stream()


def _warm(stream):
    """Loading a kernel or allocating could later wait for a rank that waits for this one."""
    import torch

    with torch.cuda.stream(stream):
        torch.cuda._sleep(1)
        for size in (1 << 10, 2 << 20):
            torch.empty(size, dtype=torch.uint8, device="cuda")
    return stream


def to_array(values, device):
    return polykern.Array.from_bytes(values.tobytes(), values.dtype.name, values.shape, device)


def to_numpy(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def in_processes(machine, size, work, *arguments):
    """Each process's work(rank, size, all_gather, device, *arguments); None if it died."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["ml_dtypes", "polykern.toolchain", "pytest", "torch"])
    pipes, processes = {}, []
    for rank in range(size):
        pipes[rank], theirs = context.Pipe()
        job = theirs, machine.library.path, work, rank, size, device_of(machine), arguments
        processes.append(context.Process(target=_serve, args=job, daemon=True))
        processes[-1].start()
        theirs.close()
    try:
        return _relay(pipes)
    finally:
        for process in processes:
            process.kill()
            process.join()


def _relay(pipes):
    results = [None] * len(pipes)
    while pipes:
        gathered = {}
        for rank, pipe in list(pipes.items()):
            assert pipe.poll(3 * TIMEOUT), f"rank {rank} hangs"
            try:
                kind, content = pipe.recv()
            except EOFError:
                kind, content = "result", None
            assert kind != "error", content
            if kind == "result":
                results[rank] = content
                pipes.pop(rank).close()
            else:
                gathered[rank] = content
        for rank in gathered:
            pipes[rank].send(list(gathered.values()))
    return results


def _serve(pipe, library, work, rank, size, device, arguments):
    def all_gather(own):
        pipe.send(("gather", own))
        return pipe.recv()

    os.environ.pop("CUDA_DEVICE_MAX_CONNECTIONS")  # Many processes would run out of queues.
    loaded = polykern.load(library)
    _library.load = lambda: loaded
    try:
        pipe.send(("result", work(rank, size, all_gather, device, *arguments)))
    except Exception:
        pipe.send(("error", traceback.format_exc()))
