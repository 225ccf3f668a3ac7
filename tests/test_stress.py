"""The runtime under threads, forks, exits and long runs, and under the sanitizers."""

import contextlib
import ctypes
import gc
import os
import random
import sys
import threading
from pathlib import Path

import pytest

import polykern
import support
from standins import driver, machine
from standins.arrays import Plain, framework
from standins.machine import each_platform, load_probe, on, twins

lib = pytest.fixture(load_probe)


def stress(sanitizers, *arguments, log=os.devnull):
    folder = Path(os.environ[support.BUILD_DIR], f"stress-{sanitizers.partition(',')[0]}")
    with machine.turn(folder):
        options = ["-GNinja", "-DCMAKE_BUILD_TYPE=None", f"-DSANITIZE={sanitizers}"]
        support.configure(support.PROJECTS / "stress", folder, *options)
        support.run(support.CMAKE, "--build", folder)
    settings = machine.environment(cuda="sm_90 sm_100", hip="gfx942 gfx942")
    settings |= {"STANDIN_LOG": str(log), "LD_AUDIT": ""}  # The sanitizers cannot start under it.
    # ThreadSanitizer before GCC 14 cannot cope with all the randomness of newer kernels.
    return support.run("setarch", "-R", folder / "stress", *arguments, env=settings)


@pytest.mark.parametrize("sanitizers", ["thread", "address,undefined"])
def test_many_threads_on_their_first_calls(tmp_path, sanitizers):
    (log := tmp_path / "log").touch()
    assert stress(sanitizers, "threads", machine.probe(), log=log) == ""
    calls = driver.parse(log.read_text())
    assert sorted(calls.of("register").column("code")) == ["gfx942", "sm_100a", "sm_90a"]
    assert len(calls.of("start")) == 2
    assert len(calls.of("load")) == 4
    assert set(calls.of("launch").column("status")) == {0}
    assert len(calls.of("allocate")) == len(calls.of("free"))


def test_damaged_headers_and_notes_are_read_within_bounds(tmp_path):
    data = machine.probe().read_bytes()
    # Only the headers and notes are read, so the rest may be a hole.
    head = data[: data.index(b"\0\0\0\0\0\0\0\0", data.rindex(b"\nsignature=")) + 64]
    notes, seeded = data.index(b"polykern\0") - 12, random.Random(1)
    paths = [tmp_path / f"{number}.so" for number in range(300)]
    for path in paths:
        damaged = bytearray(head)
        for _ in range(seeded.randint(1, 4)):
            place = seeded.choice([seeded.randrange(notes), seeded.randrange(notes, len(head))])
            damaged[place] = seeded.choice([0, 255, seeded.randrange(256), *b"\n=([],:"])
        with path.open("wb") as file:
            file.write(damaged)
            file.seek(len(data) - 64)
            file.write(data[-64:])
    assert 30 < int(stress("address,undefined", "read", *paths)) < 270


def in_child(body):
    if (child := os.fork()) == 0:
        body()
        sys.exit(0)  # With every destructor.
    assert os.waitpid(child, 0)[1] == 0


@each_platform
@twins
def test_a_child_forked_after_use_is_told_why_it_has_no_gpu(lib, platform):
    array, state = polykern.Array.empty(64, device=platform), lib.state(device=platform)
    host = polykern.Array.empty(64)
    lib.fill(array)
    lib.fill(host)

    def child():
        for use in (lambda: lib.fill(array), array.tolist, lambda: polykern.synchronize(platform)):
            with pytest.raises(polykern.DriverError, match=r"forked after GPU use .* spawn it"):
                use()
        state.close()
        lib.fill(host, 3)
        assert host.tolist()[:32] == [3] * 32
        lib.fill(Plain("hip:0" if platform == "cuda" else "cuda:0"))

    in_child(child)
    lib.fill(array)
    assert driver.take().of("launch").column("status") == [0, 0, 0]


@on(cuda="sm_90")
def test_a_child_forked_after_a_framework_used_the_gpu(lib):
    def child():
        assert polykern.devices() == []
        with pytest.raises(polykern.DriverError, match="forked after GPU use"):
            lib.fill(Plain("cuda:0"))

    driver.make_current("cuda", 0)
    in_child(child)


@pytest.mark.parametrize("driver_has_shut_down", [False, True])
def test_exit_with_work_in_flight(lib, driver_has_shut_down):
    def scenario():
        def forever(array):
            while True:
                lib.doubled(array).to("cpu")
                working.release()

        working, sys.kept = threading.Semaphore(0), [polykern.trace().__enter__()]
        for device in ("cuda:0", "hip:0"):
            array = polykern.Array.empty(64, device=device)
            sys.kept += [lib.state(device=device), lib.doubled(array, stream=7)]
            sys.kept += [array.__dlpack__(), polykern.Array.wrap(Plain(device))]
            if not driver_has_shut_down:
                threading.Thread(target=forever, args=[array], daemon=True).start()
                working.acquire()
        if driver_has_shut_down:
            os.environ["STANDIN_FAIL"] = "*=4"

    assert machine.run(scenario, cuda="sm_90", hip="gfx942").of("launch")


@on(cuda="sm_90", hip="gfx942", env={"STANDIN_LOG": "", "PYTHONMALLOC": "malloc"})
def test_a_million_calls_without_growth(lib):
    class Heap(ctypes.Structure):
        _fields_ = (("figures", ctypes.c_int * 10),)

    def bytes_in_use():
        figures = mallinfo().figures
        return figures[4] + figures[7]  # hblkhd and uordblks

    mallinfo = ctypes.CDLL(None).mallinfo
    mallinfo.restype = Heap
    array, host = polykern.Array.empty(64, device="cuda"), polykern.Array.empty(64)
    tensor, other, plain = framework(7)("hip:0"), framework(9)("hip:0"), Plain("hip:0")

    def each_kind_of_call():
        for _ in range(1000):
            lib.fill(array)
        lib.fill(host, value=2, others=[host])
        lib.fill(tensor, others=[other, plain])
        plain.streams_asked_for.clear()
        lib.use(lib.state(device="hip"), tensor)
        with polykern.trace():
            lib.doubled(tensor).__dlpack__()
        for refused in (lambda: lib.fill(array, "text"), lambda: lib.fill_and_throw(array)):
            with contextlib.suppress(polykern.Error):
                refused()
        polykern.load(lib.path).facts()

    def use_after(rounds):
        for _ in range(rounds):
            each_kind_of_call()
        gc.collect()
        sys._clear_type_cache()  # It keeps the last few thousand attribute names alive.
        return bytes_in_use(), len(list(Path("/proc/self/fd").iterdir()))

    (bytes_before, files_before), (bytes_after, files_after) = use_after(20), use_after(1000)
    assert bytes_after - bytes_before < 16 * 1000  # Less than one allocation a round.
    assert files_after == files_before


@on(cuda="sm_90 sm_100", hip="gfx942")
def test_a_slice_whose_constructor_throws_stays_failed(lib):
    driver.make_current("cuda", 1)
    for device, target in ("cuda:0", "sm_90a"), ("hip:0", "gfx942"), ("cpu", "cpu"):
        os.environ["PROBE_THROW"] = "1"
        for library in (lib, lib, polykern.load(lib.path)):
            message = f"fill: the {target} slice of .* did not start: a constructor threw"
            with pytest.raises(polykern.LoadError, match=message):
                library.fill(Plain(device))
            os.environ.pop("PROBE_THROW", None)
    assert driver.current("cuda") == 1
    assert lib.facts() == ("sm_100a", 32, 1)
