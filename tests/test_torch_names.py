"""Kernel sources that were written for PyTorch's headers build without PyTorch."""

import math

import ml_dtypes
import numpy as np
import pytest

import polykern
import support

DTYPES = [np.float16, ml_dtypes.bfloat16]


@pytest.fixture(scope="module")
def path():
    older = [support.KERNELS / "cxx17.cu"]
    switches = {
        "torch_names": True,
        "hipify": True,
        "cxx17_sources": older,
        "options": support.STRICT,
    }
    return support.build_library("names", ["torch_names.cu"], "cpu sm_90 gfx942", **switches)


@pytest.mark.parametrize("dtype", DTYPES)
def test_arithmetic_rounds_after_each_step(path, dtype):
    a, b = np.random.default_rng(0).normal(size=(2, 256)).astype(dtype)
    out = polykern.load(path).mix(polykern.Array(a), polykern.Array(b))
    expected = -(a * b + a - b) * dtype(0.5)
    np.testing.assert_array_equal(np.from_dlpack(out.view("uint16")), expected.view(np.uint16))


@pytest.mark.parametrize("dtype", DTYPES)
def test_limits(path, dtype):
    info = ml_dtypes.finfo(dtype)
    expected = [*map(float, (info.min, info.max, info.tiny, info.eps)), math.inf]
    assert polykern.load(path).limits(np.dtype(dtype).name, device="cpu") == expected


def test_a_failed_check_is_an_argument_error(path):
    with pytest.raises(polykern.ArgumentError, match="sizes 2 and 3 differ"):
        polykern.load(path).mix(np.ones(2, np.float16), np.ones(3, np.float16))
    assert support.needed(path) == []
