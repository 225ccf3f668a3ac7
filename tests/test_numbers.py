"""The narrow float types against ml_dtypes, in host code, and in kernels singly and as vectors."""

import ml_dtypes
import numpy as np
import pytest

from device_support import TARGETS, Runner

FLOATS = [
    np.float16,
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2fnuz,
    ml_dtypes.float8_e8m0fnu,
]
PLACES = [
    pytest.param(("cpu", 0), id="host"),
    pytest.param(("cpu", 1), id="cpu-1"),
    pytest.param(("cpu", 8), id="cpu-8"),
    pytest.param(("gpu", 1), id="gpu-1", marks=pytest.mark.gpu),
    pytest.param(("gpu", 8), id="gpu-8", marks=pytest.mark.gpu),
]


@pytest.fixture(params=PLACES)
def convert(request):
    target, width = request.param
    run = Runner(target)

    def convert(values, dtype):
        out = np.empty(values.shape, dtype)
        run("widen" if dtype == np.float32 else "narrow", values, out, width)
        return out

    with np.errstate(all="ignore"):
        yield convert


def every_value(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(dtype)


def every_rounding_case():
    """Each float32 whose low 12 bits are 0, 1 or all ones: all ties, and their neighbours."""
    high = np.arange(1 << 20, dtype=np.uint32) << 12
    return np.concatenate([high, high + 1, high + 0xFFF]).view(np.float32)


def saturated(values, dtype):
    if np.dtype(dtype).itemsize == 2:
        return values.astype(dtype)
    limits = ml_dtypes.finfo(dtype)
    if dtype == ml_dtypes.float8_e8m0fnu:
        # It has no sign and no zero, so negative numbers are NaN and zeros the least value.
        # Some releases of ml_dtypes also round all that is above that value up.
        least = np.float32(2.0**-127)
        values = np.where(values < 0, np.nan, np.where(values < 1.5 * least, least, values))
    return values.clip(-np.float32(limits.max), np.float32(limits.max)).astype(dtype)


def assert_same(actual, expected, source):
    bits = f"u{actual.itemsize}"
    nan = np.isnan(actual.astype(np.float32)) & np.isnan(expected.astype(np.float32))
    wrong = (actual.view(bits) != expected.view(bits)) & ~nan
    assert not wrong.any(), f"{source[wrong]} gave {actual[wrong]}, not {expected[wrong]}"


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_value_widens_exactly(convert, dtype):
    values = every_value(dtype)
    assert_same(convert(values, np.float32), values.astype(np.float32), values)


@pytest.mark.parametrize("dtype", FLOATS)
def test_narrowing_rounds_to_nearest_even_and_fp8_saturates(convert, dtype):
    values = every_rounding_case()
    assert_same(convert(values, dtype), saturated(values, dtype), values)


@pytest.mark.parametrize("target", TARGETS)
def test_one_narrow_type_converts_to_the_targets_own_fp8(target):
    run = Runner(target)
    dtype = ml_dtypes.float8_e4m3fnuz if run.fp8 == "fnuz" else ml_dtypes.float8_e4m3fn
    values = every_value(ml_dtypes.bfloat16)
    out = np.empty(values.shape, dtype)
    run("requantize", values, out)
    with np.errstate(all="ignore"):
        assert_same(out, saturated(values.astype(np.float32), dtype), values)
