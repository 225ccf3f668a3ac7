"""The back ends on the stand-in drivers: the order of streams, memory and handles."""

import contextlib

import pytest

import polykern
from standins import driver
from standins.arrays import Plain, framework
from standins.machine import each_platform, load_probe, on, run, twins

lib = pytest.fixture(load_probe)


def timeline():
    """What was queued since the last time, such as "7 waits for 9" and "launch on 7"."""
    calls = driver.take()
    events = [call.function for call in calls.of("event")]
    assert sum("Create" in name for name in events) == sum("Destroy" in name for name in events)
    assert not any(calls.of("event").column("timed"))
    return [
        f"{call.stream} waits for {call.after}"
        if call.kind == "wait"
        else f"{call.kind} on {getattr(call, 'stream', 'the device')}"
        for call in calls.of("wait", "launch", "synchronize", "allocate", "free")
    ]


@each_platform
@twins
def test_frameworks_on_different_streams_are_ordered_both_ways(lib, platform):
    device = f"{platform}:1"
    first, second = framework(6, 7), framework(8, 9)
    lib.fill(first(device), others=[first(device)])
    assert timeline() == ["launch on 7"]
    lib.fill(first(device), others=[second(device), second(device)])
    assert timeline() == ["7 waits for 9", "launch on 7", "9 waits for 7"]
    with pytest.raises(polykern.OpError, match="it threw"):
        lib.fill_and_throw(second(device), [first(device)])
    assert timeline() == ["9 waits for 7", "launch on 9", "7 waits for 9"]
    second.streams[1] = 7
    lib.fill(first(device), others=[second(device)])
    assert timeline() == ["launch on 7"]


@each_platform
@twins
def test_arrays_whose_stream_is_unknown(lib, platform):
    device = f"{platform}:0"
    plain = Plain(device)
    lib.fill(plain)
    # It was asked to order its work before the default stream's, and cannot be told of ours.
    assert plain.streams_asked_for == [None]
    assert timeline() == ["launch on 0", "synchronize on 0"]
    lib.fill(plain, others=[framework(7)(device)])
    assert timeline() == ["7 waits for 0", "launch on 7", "0 waits for 7", "synchronize on 7"]


@each_platform
@twins
def test_an_array_follows_a_frameworks_stream_and_is_freed_after_it(lib, platform):
    array = polykern.Array.empty(64, device=f"{platform}:0")
    assert timeline() == ["allocate on the device"]
    lib.fill(array)
    assert timeline() == ["launch on 0"]
    lib.fill(array, others=[framework(7)(f"{platform}:0")])
    assert timeline() == ["7 waits for 0", "launch on 7", "0 waits for 7"]
    array.__dlpack__(stream=9)
    assert timeline() == ["9 waits for 0"]
    del array
    assert timeline() == ["synchronize on the device", "free on the device"]


@each_platform
@twins
def test_scratch_and_results_are_allocated_in_stream_order(lib, platform):
    x = polykern.Array.empty(64, device=f"{platform}:1")
    driver.take()
    result = lib.doubled(x)
    assert (result.shape, result.device) == ((128,), x.device)
    assert timeline() == ["allocate on 0", "launch on 0", "allocate on 0", "free on 0"]
    del result
    assert timeline() == ["free on 0"]
    result = lib.doubled(framework(6, 7)(x.device))
    assert timeline()[-2:] == ["0 waits for 7", "free on 7"]
    del result  # Its stream may be gone by now.
    assert timeline() == ["synchronize on the device", "free on the device"]


@each_platform
@twins
def test_new_arrays_do_not_make_given_streams_wait_for_each_other(lib, platform):
    """Ranks that are streams of one GPU would deadlock."""
    x = polykern.Array.empty(64, device=f"{platform}:0")
    driver.take()
    results = [lib.doubled(x, stream=stream) for stream in (6, 7)]
    steps = ["allocate", "launch", "allocate", "free"]
    assert timeline() == [f"{step} on {stream}" for stream in (6, 7) for step in steps]
    assert results[1].shape == (128,)


@on(cuda="sm_90", env={"STANDIN_NO_POOLS": 1})
def test_a_gpu_without_memory_pools_gets_plain_allocations(lib):
    assert lib.doubled(Plain("cuda:0")).shape == (128,)
    calls = driver.take().of("allocate", "synchronize", "free")
    assert [call.function for call in calls if call.status == 0] == [
        *["cuMemAlloc_v2"] * 2,
        "cuStreamSynchronize",
        *["cuCtxSynchronize", "cuMemFree_v2"] * 2,
    ]


@each_platform
@twins
def test_nothing_in_a_call_breaks_a_capture(lib, platform):
    device = f"{platform}:0"
    tensor, other = framework(7)(device), framework(9)(device)
    array = polykern.Array.empty(64, device=device)
    with driver.capture(platform, 7):
        lib.fill(tensor, others=[other, array, Plain(device)])
        result = lib.doubled(tensor)
        lib.state(device=device, stream=7).close()
        array.__dlpack__(stream=7)
        polykern.Array.wrap(tensor).__dlpack__(stream=9)
        lib.fill(other, others=[array])  # Asking about the default stream now fails.
        assert driver.library("hip").hipGetLastError() == 0
    assert timeline()[1:6] == [
        "launch on 7",
        "allocate on 7",
        "launch on 7",
        "allocate on the device",  # The result outlives the graph's own memory.
        "free on 7",
    ]
    assert result.shape == (128,)


@pytest.mark.parametrize(("version", "is_captured"), [("6.3", False), ("7.0", True)])
def test_a_cooperative_launch_is_never_left_out_of_a_graph(lib, version, is_captured):
    def scenario():
        lib.launch(cooperative=True, stream=7)
        refused = pytest.raises(polykern.DriverError, match=r"6\.3 cannot capture a cooperative")
        with driver.capture("hip", 7), contextlib.nullcontext() if is_captured else refused:
            lib.launch(cooperative=True, stream=7)

    assert len(run(scenario, hip="gfx942", hip_version=version).of("launch")) == 1 + is_captured


@each_platform
@twins
def test_a_drivers_error_never_passes_for_a_capture(lib, platform):
    device = f"{platform}:0"
    asking = {"cuda": "cuStreamIsCapturing", "hip": "hipStreamIsCapturing"}[platform]
    with driver.failing(asking, 400), pytest.raises(polykern.DriverError, match="error 400"):
        lib.fill(framework(7)(device), others=[framework(9)(device)])
    assert timeline() == []


@twins
def test_copies_between_any_two_devices():
    devices = ["cuda:0", "cuda:1", "hip:1", "hip:0", "cuda:1", "cpu"]
    array = polykern.Array([1.0, 2.0, 3.0])
    for device in devices:
        array = array.to(device)
        assert array.device == device
    assert array.tolist() == [1, 2, 3]
    calls = driver.take()
    allocations, frees = calls.of("allocate"), calls.of("free")
    assert allocations.column("device") == [0, 1, 1, 0, 1]
    place = ("library", "device", "address")
    assert frees.column(*place) == allocations.column(*place)
    # Neither vendor can read the other's memory, so those copies go by way of the host.
    assert len(calls.of("copy")) == len(devices) + 2


@each_platform
@twins
def test_running_out_of_memory(platform):
    with pytest.raises(polykern.DriverError, match=f"allocating {2**40} bytes failed: out of mem"):
        polykern.Array.empty(2**40, "uint8", platform)
    assert polykern.Array([1.0], platform).tolist() == [1]


@each_platform
@twins
def test_pinned_memory(lib, platform):
    out = Plain(f"{platform}:1")
    address = driver.allocate({"cuda": "cuMemHostAlloc", "hip": "hipHostMalloc"}[platform], 512)
    for kind in ("cpu", f"{platform}_pinned"):
        pinned = Plain(kind, address=address + 256)
        lib.upload(pinned, out)
        with polykern.trace() as launches:
            lib.fill(pinned)
        assert [launch.target for launch in launches] == ["cpu"]
    with pytest.raises(polykern.ArgumentError, match=r"'x': expected pinned .* got pageable"):
        lib.upload(Plain("cpu"), out)
    assert driver.library("hip").hipGetLastError() == 0
    assert driver.take().of("launch").column("device") == [1, 1]


@on(cuda="sm_90 sm_90", hip="gfx942")
def test_managed_memory_serves_any_nvidia_gpu(lib):
    managed = Plain("managed", address=driver.allocate("cuMemAllocManaged", 256))
    lib.fill(managed)
    lib.fill(managed, others=[Plain("cuda:1")])
    lib.upload(managed, Plain("cuda:1"))
    assert driver.take().of("launch").column("device") == [0, 1, 1]
    with pytest.raises(polykern.ArgumentError, match=r"on hip:0.* got one in managed memory"):
        lib.fill(Plain("hip:0"), others=[managed])


@each_platform
@twins
def test_a_handle_stays_on_its_device(lib, platform):
    here, there = f"{platform}:0", f"{platform}:1"
    driver.make_current(platform, 0)
    state = lib.state(device=there)
    lib.use(state, Plain(there))
    with pytest.raises(polykern.ArgumentError, match=f"'out': .* on {there}.* got one on {here}"):
        lib.use(state, Plain(here))
    with pytest.raises(polykern.ArgumentError, match=f"'state': .* on {here}.* one on {there}"):
        lib.use(state, Plain(here), device=here)
    assert driver.take().of("launch").column("device") == [1]
    del state  # Its destructor launches a kernel.
    assert driver.take().of("launch").column("device") == [1]
    assert driver.current(platform) == 0
