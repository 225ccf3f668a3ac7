"""The XLA handler against jaxlib's header, and its GPU path on the drivers' stand-ins."""

import ctypes
import importlib.resources

import pytest

import polykern
import support
from polykern import toolchain
from standins import driver, machine


def compile_with_jaxlib(name, *options):
    folders = [
        f"-I{support.ROOT / 'bindings'}",
        f"-isystem{importlib.resources.files('jaxlib') / 'include'}",
    ]
    compiler = toolchain.find_host().cxx
    return support.run(compiler, "-std=c++17", "-w", *folders, support.KERNELS / name, *options)


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    path = tmp_path_factory.mktemp("xla") / "caller.so"
    compile_with_jaxlib("xla_caller.cpp", "-shared", "-fPIC", "-static-libstdc++", "-o", path)
    return path


def test_our_declarations_match_jaxlibs_header():
    assert compile_with_jaxlib("xla_layout.cpp", "-fsyntax-only") == ""


@pytest.mark.parametrize(("platform", "code"), [("CUDA", "sm_90a"), ("ROCM", "gfx942")])
def test_a_call_takes_xlas_device_stream_and_memory(caller, platform, code):
    library = machine.load_probe()

    def scenario():
        polykern._core.xla_register("test::doubled", library.doubled)
        address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        handler = address_of(polykern._core.xla_handlers()[platform], None)
        call = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_bool)(
            ("call", ctypes.CDLL(caller))
        )
        assert call(handler, 0x5000, False) == b"allocate 16\nfree 16\n"
        assert driver.take().of("launch").column("device", "stream", "code") == [(1, 0x5000, code)]

        call(handler, 0x5000, False)
        assert not driver.take().of("allocate", "copy", "synchronize")

        refusal = b"allocate 16\ndestroy\nerror 9 doubled: XLA could not allocate 16 bytes on "
        assert call(handler, 0x5000, True).startswith(refusal)

    machine.run(scenario, cuda="sm_80 sm_90", hip="gfx950:sramecc+:xnack- gfx942:sramecc+:xnack+")
