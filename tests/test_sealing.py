"""Slices share nothing: each one's host code sees its own warp size, whatever it is linked with."""

import ctypes
import re

import numpy as np
import pytest

import polykern
import support
from polykern.errors import BuildError
from standins import machine

SOURCES = [f"warp_size/{name}" for name in ("warp_size.cu", "plain.cpp", "probe.cpp")]
WARP_SIZES = {"cpu": 32, "cpu:wave64": 64, "gfx1100": 32, "gfx942": 64, "sm_90": 32}


@pytest.fixture(scope="module")
def library():
    return machine.build_library("warp_size", SOURCES, list(WARP_SIZES))


@pytest.mark.parametrize("target", ["cpu", "cpu:wave64"])
def test_host_and_device_agree_on_the_warp_size(library, target):
    size, out = WARP_SIZES[target], np.zeros(3, np.int32)
    slice_ = polykern.load(library, target=target)
    assert slice_.on_host(device="cpu") == [size] * 5
    slice_.on_device(out)
    assert out.tolist() == [size, size, 1]


def test_each_gpu_slices_host_code_has_its_own_warp_size(library):
    def scenario():
        loaded = polykern.load(library)
        assert len(polykern.devices()) == 3
        for device in polykern.devices():
            size = WARP_SIZES[loaded.target_for(device)]
            assert loaded.on_host(device=device) == [size] * 5
            with polykern.trace() as launches:
                loaded.on_device(polykern.Array.empty([3], "int32", device=device))
            assert [tuple(launch.block) for launch in launches] == [(size, 1, 1)]

    machine.run(scenario, cuda="sm_90", hip="gfx942 gfx1100")


@pytest.mark.gpu
def test_host_and_gpu_agree_on_the_warp_size():
    device = support.gpus()[0]
    path = support.build_library("warp_size", SOURCES, "native cpu cpu:wave64")
    out = polykern.Array.empty([3], "int32", device=device)
    assert polykern.load(path).on_host(device=device) == [device.warp_size] * 5
    assert polykern.load(path, target="cpu:wave64").on_host(device="cpu") == [64] * 5
    polykern.load(path).on_device(out)
    assert np.from_dlpack(out.to("cpu")).tolist() == [device.warp_size, device.warp_size, 1]


@pytest.mark.parametrize("slugs", [("sm_90", "gfx942"), ("gfx942", "sm_90")])
def test_without_sealing_the_first_target_wins(library, tmp_path, slugs):
    """The very objects of that library, linked as any other library's are."""
    folder = library.parents[1] / "build"
    objects = [next(folder.glob(f"**/*.{slug}.objects.dir/**/probe.cpp.o")) for slug in slugs]
    support.run("c++", "-shared", *objects, "-o", tmp_path / "unsealed.so")
    unsealed, sizes = ctypes.CDLL(tmp_path / "unsealed.so"), (ctypes.c_int * 2)()
    for probe in (unsealed.probe_32, unsealed.probe_64):
        probe(sizes)
        assert list(sizes) == [WARP_SIZES[slugs[0]]] * 2


def test_a_library_exports_one_entry_per_slice_and_needs_only_glibc(library):
    exported = support.run("nm", "-D", "--defined-only", "-j", library).split()
    assert sorted(exported) == sorted(slice_.entry for slice_ in support.read(library).slices)
    assert len(exported) == len(WARP_SIZES)
    assert support.needed(library) == []


def test_device_code_is_compiled_for_the_same_warp_size(library):
    from polykern.readers import objects, scan

    sizes = {}

    def visit(binary):
        for code in binary.codes:
            sizes.update((code.target, kernel.warp_size) for kernel in objects.kernels(code))

    assert scan([library], visit) == []
    assert sizes == {name: size for name, size in WARP_SIZES.items() if "cpu" not in name}


@pytest.mark.parametrize(
    ("target", "text", "options", "message"),
    [
        ("cpu", "int f() { return 1; }", [("cpu", "-flto")], "compiled with -flto"),
        (
            "cpu",
            "#include <polykern/kernel.h>\nvoid gone();\nvoid f() { gone(); }\nPK_EXPORT(f);",
            [],
            "the cpu slice:(.text",
        ),
        ("sm_90", "__global__ void k() {}", [("cuda", "-rdc=true")], "use RELOCATABLE"),
        (
            "sm_90",
            "#include <cuda.h>\nint f() { return cuInit(0); }",
            [],
            "calls cuInit; add `VENDOR_LIBRARIES cuda`",
        ),
    ],
)
def test_what_cannot_be_sealed_or_linked_is_refused(tmp_path, target, text, options, message):
    (source := tmp_path / "k.cu").write_text(text)
    with pytest.raises(BuildError, match=re.escape(message)):
        support.build(
            [source], target, tmp_path / "libk.so", options=options, build_dir=tmp_path / "build"
        )
    assert not (tmp_path / "libk.so").exists()
