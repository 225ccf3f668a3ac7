"""Loading libraries, and polykern.Array."""

import pickle
import shutil
import sys
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import polykern
import support
from callers import DEVICES, ops, ops_path


def test_facts():
    lib = ops()
    assert {"cpu", "cpu:wave64"} <= set(lib.targets)
    assert {"saxpy", "things"} <= set(lib.ops) <= set(dir(lib))
    assert lib.target_for("cpu") == "cpu"
    assert "cpu: chosen\n  cpu:wave64: it runs, but cpu fits better" in lib.explain("cpu")
    assert pickle.loads(pickle.dumps(lib)).targets == lib.targets


def test_an_ops_names_win_over_polykerns():
    assert ops().path(stream=7, device="cpu") == 7


def test_a_missing_op():
    assert not hasattr(ops(), "saxpi")
    with pytest.raises(polykern.Error, match=r"no op 'saxpi'; it has .*saxpy"):
        ops().saxpi()


def test_forcing_a_slice():
    assert polykern.load(ops_path(), target=" CPU:wave64 ").where() == ("cpu:wave64", 64, 0)
    with pytest.raises(polykern.NoCodeError, match=r"no 'sm_75' slice; it has cpu, cpu:wave64"):
        polykern.load(ops_path(), target="sm_75")


def test_a_folder_and_a_changed_working_folder(tmp_path, monkeypatch):
    folder = tmp_path / "my kérnels"
    folder.mkdir()
    shutil.copy(ops_path(), folder)
    shutil.copy(np._core._multiarray_umath.__file__, folder)
    monkeypatch.chdir(tmp_path)
    lib = polykern.load("my kérnels")
    monkeypatch.chdir("/")
    shutil.rmtree(folder)
    assert lib.where(device="cpu")[0] == "cpu"


@pytest.mark.parametrize(
    ("path", "message"),
    [("", "not the path"), ("absent.so", "No such file"), (__file__, "not a library that")],
)
def test_what_is_no_library(path, message):
    with pytest.raises(polykern.LoadError, match=message):
        polykern.load(path)


def test_importing_and_loading_stay_light(tmp_path):
    # A plain package and no site, as an editable install's hook has imports of its own.
    (tmp_path / "polykern").mkdir()
    for file in [*Path(polykern.__file__).parent.glob("*.py"), polykern._core.__file__]:
        shutil.copy(file, tmp_path / "polykern")
    script = f"""
import os, sys
before = {{*sys.modules, *sys.builtin_module_names}}
import polykern
polykern.load({str(ops_path())!r}).saxpy
maps = open("/proc/self/maps").read()
print(*sorted(set(sys.modules) - before))
print(*(name for name in ("libops", "libcuda", "amdhip") if name in maps))
"""
    loaded = support.run(sys.executable, "-S", "-c", script, cwd=tmp_path).split()
    assert loaded == ["polykern", "polykern._core", "polykern._library", "polykern.errors"]


@pytest.mark.parametrize("device", DEVICES)
def test_array_copies(device):
    source = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    for view in (source, source.T, source[::-1, 1:, ::2], source[:0], source[0, 0, 1, ...]):
        array = polykern.Array(view, device)
        assert (array.shape, array.dtype, array.tolist()) == (view.shape, "int16", view.tolist())
        np.testing.assert_array_equal(np.from_dlpack(array.to("cpu")), view, strict=True)


def test_array_from_lists():
    assert polykern.Array([[1, 2], [3, 4]]).dtype == "int64"
    assert polykern.Array([1, 2.5]).tobytes() == np.float32([1, 2.5]).tobytes()
    assert polykern.Array([[], []], dtype="uint8").tolist() == [[], []]
    for source, dtype in [
        ([[1], [2, 3]], None),
        ([256], "uint8"),
        (["a"], None),
        ([1], "bfloat16"),
    ]:
        with pytest.raises(polykern.ArgumentError):
            polykern.Array(source, dtype=dtype)
    with pytest.raises(polykern.ArgumentError, match="expected 8 bytes"):
        polykern.Array.from_bytes(b"1234", "float32", 2)


def test_array_views_share_memory():
    bits = np.zeros(4, np.uint16)
    array = polykern.Array.wrap(bits).view("bfloat16")
    bits[:] = np.asarray([1, 2, 3, 4], ml_dtypes.bfloat16).view(np.uint16)
    assert ops().to_float(array.reshape((2, 2))).tolist() == [[1, 2], [3, 4]]
    assert np.asarray(array).dtype == ml_dtypes.bfloat16
    assert np.shares_memory(np.asarray(array), bits)
    assert array.view("int64").shape == (1,)
    with pytest.raises(polykern.ArgumentError, match="cannot view"):
        array.view("complex128")
    with pytest.raises(polykern.ArgumentError, match="cannot reshape"):
        array.reshape(5)


def test_an_array_at_an_address_keeps_its_owner():
    owner = np.float32([1, 2])
    alive = weakref.ref(owner)
    view = polykern.Array.from_address(owner.ctypes.data, 2, "float32", "cpu", owner).reshape(
        (2, 1)
    )
    del owner
    assert view.tolist() == [[1], [2]]
    assert alive() is not None
    del view
    assert alive() is None


def test_a_wrapped_array_stays_alive_and_read_only():
    source = np.arange(1000, dtype=np.float32)
    source.flags.writeable = False
    shared = np.from_dlpack(polykern.Array.wrap(source))
    del source
    assert shared[999] == 999
    with pytest.raises(polykern.ArgumentError, match="read-only"):
        ops().reverse(polykern.Array.wrap(shared))


@pytest.mark.parametrize(("name", "shown"), [("A", slice(20)), ("zz", slice(-20, None))])
def test_a_missing_op_among_many_names_its_neighbours(name, shown):
    names = ops().ops
    with pytest.raises(polykern.ArgumentError) as caught:
        ops()[name]
    assert str(caught.value).endswith(f"it has {len(names)}, such as {', '.join(names[shown])}")


def test_an_empty_array_is_exported_without_an_address():
    empty = polykern.Array.empty((0, 3))
    assert np.from_dlpack(empty).shape == (0, 3)
    other = type("Other", (), {"__dlpack__": staticmethod(empty.__dlpack__)})()
    assert polykern.Array.wrap(other).data_ptr == 0


@pytest.mark.parametrize("kind", [3, 4, 13], ids=["pinned", "opencl", "managed"])
def test_exporting_to_memory_that_polykern_cannot_allocate(kind):
    with pytest.raises(BufferError, match=f"cannot copy to DLPack device type {kind}"):
        polykern.Array([1.0]).__dlpack__(dl_device=(kind, 0))


@pytest.mark.parametrize("name", ["tpu", "cuda:x", "cuda:0:1", ""])
def test_unknown_device_names(name):
    with pytest.raises(polykern.ArgumentError, match="expected a device"):
        polykern.device(name)
