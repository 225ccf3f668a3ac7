"""CuPy's real objects, which the bindings read directly, around memory of the stand-in driver."""

import struct
import sysconfig
import weakref
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

import polykern
from standins import driver
from standins.arrays import Plain
from standins.machine import load_probe, on

pytestmark = pytest.mark.skipif(not find_spec("cupy"), reason="needs CuPy")
lib = pytest.fixture(load_probe)
# Importing CuPy loads whichever of NVIDIA's libraries pip has installed.
on_two_gpus = on(
    cuda="sm_90 sm_90", visible=[sysconfig.get_path("platlib")], env={"STANDIN_PARAMS": "8 4"}
)


def arrays():
    """make(memory class, …) gives an array, and the list of those that were asked to export.

    CuPy's own export and stream need a real driver, so they are replaced.
    """
    import cupy
    from cupy.cuda import memory

    exported = []

    def make(kind, size=64, dtype="float32", device=1, address=None):
        place = f"{'managed' if kind == 'ManagedMemory' else 'cuda'}:{device}"
        plain = Plain(place, size, dtype, address)
        whole = getattr(memory, kind).__new__(getattr(memory, kind))
        whole.device_id, whole.size, whole.ptr = device, 8 * size, plain.address
        pooled = memory.PooledMemory(memory._Chunk(whole, 0, whole.size, None), weakref.ref(set()))
        pointer = memory.MemoryPointer(pooled, 0)
        whole.ptr = 0  # With the pool gone too, nothing frees it.
        plains[pointer.ptr] = plain
        return cupy.ndarray(size, dtype, pointer)

    def export(array, **options):
        exported.append(array)
        return plains[array.data.ptr].__dlpack__(**options)

    plains = {}
    cupy.ndarray.__dlpack__ = export
    cupy.cuda.get_current_stream = lambda _: SimpleNamespace(ptr=0)
    return make, exported


@on_two_gpus
def test_pooled_arrays_are_not_exported_once_their_dtype_is_known(lib):
    make, exported = arrays()
    first, second = make("Memory"), make("Memory", device=0)
    for out in (first, first, second, first[3:]):
        lib.fill(out)
        (launch,) = driver.take().of("launch")
        assert launch.device == out.data.device_id
        assert launch.params[0] == struct.pack("<Q", out.data.ptr).hex()
    with pytest.raises(polykern.ArgumentError, match=r"rank 1, got shape \(2, 32\)"):
        lib.fill(first.reshape(2, 32))
    assert len(exported) == 1
    for _ in range(2):
        with pytest.raises(polykern.ArgumentError, match="float32, got int32"):
            lib.fill(make("Memory", dtype="int32"))
    assert len(exported) == 2


@on_two_gpus
def test_other_arrays_describe_themselves(lib):
    make, exported = arrays()
    lib.fill(dense := make("Memory"))
    managed = driver.allocate("cuMemAllocManaged", 512)
    for other in (
        dense[::2],
        make("ManagedMemory"),
        make("UnownedMemory"),  # The driver does not know it.
        make("UnownedMemory", address=managed),
    ):
        lib.fill(other, device="cuda:1")
        assert exported[-1] is other


@on_two_gpus
def test_foreign_memory_is_read_directly_if_the_driver_says_that_it_is_not_managed(lib):
    make, exported = arrays()
    lib.fill(make("Memory"))
    view = make("UnownedMemory", address=driver.allocate("cuMemHostAlloc", 512))
    driver.take()
    lib.fill(view)
    (launch,) = driver.take().of("launch")
    assert (launch.device, launch.params[0]) == (1, struct.pack("<Q", view.data.ptr).hex())
    assert len(exported) == 1


def test_an_unknown_layout_is_not_read():
    from polykern._cupy import layout

    class Moved:
        def __init__(self, *_):
            self.size, self.data = 1, self

    cuda = SimpleNamespace(UnownedMemory=Moved, MemoryPointer=Moved)
    assert layout(SimpleNamespace(cuda=cuda, ndarray=Moved)) is None
    assert layout(SimpleNamespace()) is None
