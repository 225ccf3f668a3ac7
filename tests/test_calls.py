"""Calling ops from Python: results, new arrays, launches, variants and handles."""

import gc
import inspect
import pydoc
import threading

import ml_dtypes
import numpy as np
import pytest

import polykern
from callers import DEVICES, ops, ops_path, put

on_devices = pytest.mark.parametrize("device", DEVICES)


@on_devices
@pytest.mark.parametrize("n", [0, 1, 127, 128, 1000])
def test_saxpy(device, n):
    x, y = np.random.default_rng(n).integers(-99, 99, (2, n))
    out = put(np.full(n, np.nan), device)
    with polykern.trace() as launches:
        assert ops().saxpy(2, put(x, device), out=out, y=put(y, device)) is None
    assert out.tolist() == list(2 * x + y)
    expected = ("saxpy", ops().target_for(device), None, (-(-n // 128), 1, 1), (128, 1, 1))
    assert [(t.op, t.target, t.variant, t.grid, t.block) for t in launches] == [expected] * (n > 0)


@on_devices
def test_new_arrays_and_scratch(device):
    x = put([1, 2, 3], device)
    three, four = ops().multiples(x)
    assert (three.tolist(), four.tolist(), three.device) == ([3, 6, 9], [4, 8, 12], x.device)
    assert ops().multiples(x, both=False)[1] is None
    made = ops().make([2, 0, 3], "bfloat16", device=device)
    assert (made.shape, made.dtype, made.device) == ((2, 0, 3), "bfloat16", x.device)


@pytest.mark.parametrize("shape", [[-1], [2**40, 2**40], [1] * 17])
def test_impossible_arrays_are_refused(shape):
    with pytest.raises(polykern.ArgumentError, match=r"make: .*shape"):
        ops().make(shape, device="cpu")


@pytest.mark.parametrize("dtype", [np.float32, np.int32, ml_dtypes.bfloat16])
def test_strided_views_of_any_rank_and_several_dtypes(dtype):
    rng = np.random.default_rng(0)
    for rank in range(5):
        x = np.asarray(rng.integers(-99, 99, rng.integers(1, 5, rank)), dtype)
        steps = tuple(slice(None, None, rng.choice([1, 2, -1])) for _ in range(rank))
        x = x[(..., *steps)].transpose(rng.permutation(rank))
        result = ops().to_float(x)
        assert type(result) is np.ndarray
        np.testing.assert_array_equal(result, x.astype(np.float32), strict=True)


def test_strided_output_leaves_its_gaps():
    out = np.zeros((2, 4), np.float32)
    ops().scatter(np.arange(1, 5, dtype=np.float32), out[:, ::2].T)
    assert out.tolist() == [[1, 0, 3, 0], [2, 0, 4, 0]]


@on_devices
def test_lists_of_arrays_and_host_buffers(device):
    terms, total = [put([1, 2], device), put([10, 20], device)], put([100, 200], device)
    ops().accumulate(terms, total)
    ops().accumulate(tuple(terms), total, weights=np.float32([2, 3]))
    ops().accumulate([], total, None)
    assert total.tolist() == [143, 286]


@on_devices
def test_large_dynamic_shared_memory(device):
    most = polykern.device(device).shared_bytes // 4
    for n in (10, most):
        x = put(np.arange(n), device)
        ops().reverse(x)
        assert x.tolist() == list(reversed(range(n)))
    with pytest.raises(polykern.OpError, match=f"{4 * most + 4} bytes of shared memory"):
        ops().reverse(put(np.arange(most + 1), device))


@on_devices
@pytest.mark.parametrize("option", [{}, {"cluster": 2}, {"cooperative": True}, {"dependent": True}])
def test_launch_options(device, option):
    target = polykern.device(device).target
    has_clusters = target == "cpu" or polykern.select(target, ["compute_90"])
    threads = put([0], device, "int32")
    polykern.synchronize(device)
    if "cluster" in option and not has_clusters:
        with pytest.raises(polykern.OpError, match="clusters"):
            ops().count(threads, (2, 1, 1), **option)
    else:
        ops().count(threads, (2, 1, 1), (8, 4, 2), **option)
        assert threads.tolist() == [128]
    assert ops().resident(64, device=device) >= polykern.device(device).units


@on_devices
@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"grid": (2**32 + 1, 1, 1)}, r"grid of \(4294967297, 1, 1\)"),
        ({"grid": (-1, 1, 1)}, r"grid of \(-1, 1, 1\)"),
        ({"grid": (1, 1, 1), "block": (0, 1, 1)}, "block of"),
        ({"grid": (1, 1, 1), "block": (64, 32, 1)}, "at most 1024 threads"),
        ({"grid": (3, 1, 1), "cluster": 2}, "divide the grid"),
    ],
)
def test_bad_launch_sizes_never_reach_the_device(device, sizes, message):
    threads = put([0], device, "int32")
    with pytest.raises(polykern.OpError, match=f"count: cannot launch .*count_kernel.*{message}"):
        ops().count(threads, **sizes)
    ops().count(threads, (3, 1, 1))
    assert threads.tolist() == [3]


@on_devices
def test_variants(device):
    threads = put([0], device, "int32")
    with polykern.trace() as launches:
        chosen = [ops().pick(threads, n) for n in (8, 9, 0)]
        chosen.append(ops().pick(threads, 8, variant="any"))
    assert chosen == [0, 1, 1, 1]
    assert [(launch.variant, launch.refused) for launch in launches] == [
        ("by8", {}),
        ("any", {"by8": "n % 8 == 0"}),
        ("any", {"by8": "a positive n"}),
        ("any", {}),
    ]
    for n, variant, message in [
        (-1, None, "by8 needs a positive n\n  any needs n >= 0"),
        (9, "by8", "forced variant by8 needs n % 8 == 0"),
        (8, "by9", "no variant 'by9' .* it has by8, any"),
    ]:
        with pytest.raises(polykern.ArgumentError, match=message):
            ops().pick(threads, n, variant=variant)
    assert threads.tolist() == [4]
    with pytest.raises(polykern.ArgumentError, match="without choosing a variant"):
        ops().count(threads, (1, 1, 1), variant="any")


def test_traces_nest_and_end():
    threads = put([0], "cpu", "int32")
    with polykern.trace() as outer:
        ops().count(threads, (1, 1, 1))
        with polykern.trace() as inner:
            ops().count(threads, (2, 1, 1))
            assert len(outer) == 2
    ops().count(threads, (3, 1, 1))
    assert [launch.grid[0] for launch in outer] == [1, 2]
    assert inner[-1].grid == (2, 1, 1)
    assert inner[0].kernel.endswith("count_kernel")


@on_devices
def test_handles(device):
    lib = ops()
    with lib.counter(5, device=device) as counter:
        assert [lib.increment(counter), lib.increment(counter)] == [6, 7]
        assert lib.counters(device=device) == 1
    assert counter.closed
    assert lib.counters(device=device) == 0
    with pytest.raises(polykern.ArgumentError, match=r"Handle\[Counter\], got a closed handle"):
        lib.increment(counter)
    counter.close()

    lib.counter(0, device=device)
    gc.collect()
    assert lib.counters(device=device) == 0
    with pytest.raises(polykern.ArgumentError, match="got a handle to basic_string"):
        lib.increment(lib.label(device=device))


def test_a_handle_belongs_to_its_slice():
    counter = polykern.load(ops_path(), target="cpu:wave64").counter(0)
    with pytest.raises(polykern.ArgumentError, match="one from a cpu:wave64 slice"):
        ops().increment(counter)
    assert polykern.load(ops_path(), target="cpu:wave64").increment(counter) == 1
    counter.close()


@pytest.mark.gpu
def test_a_handle_belongs_to_its_device():
    refused = pytest.raises(polykern.ArgumentError, match="expected a handle on cpu")
    with ops().counter(0, device="gpu") as counter, refused:
        ops().increment(counter, device="cpu")


def test_an_ops_exceptions_are_caught():
    with pytest.raises(polykern.OpError, match="throw_up: too long"):
        ops().throw_up(True, device="cpu")
    with pytest.raises(polykern.OpError, match="not a std::exception"):
        ops().throw_up(False, device="cpu")


def test_a_blocking_op_lets_other_threads_run():
    signal = threading.Timer(0.05, ops().send_signal, kwargs={"device": "cpu"})
    signal.start()
    assert ops().await_signal(device="cpu")
    signal.join()


def test_help_and_signature():
    assert str(inspect.signature(ops().accumulate)) == (
        "(terms, total, weights=None, *, variant=None, device=None, stream=None)"
    )
    text = pydoc.render_doc(ops().saxpy)
    assert "a: float32, x: In[float32, 1], y: In[float32, 1], out: Out[float32, 1]" in text
    assert "out = a * x + y" in text
    terms, total, weights = polykern.signature(ops().accumulate).parameters
    assert (terms.type.kind, terms.type.items[0].dtypes) == ("List", ["float32"])
    assert (total.type.access, total.type.rank, total.has_default) == ("InOut", 1, False)
    assert weights.has_default
    assert weights.type.items[0].host
