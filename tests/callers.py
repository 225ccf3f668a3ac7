"""The library of tests/kernels/ops.cu, and arrays on whichever device a test runs on."""

import functools

import numpy as np
import pytest

import polykern
import support

# Tests that take a `device` run on the host, and on a GPU where there is one.
DEVICES = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]


@functools.cache
def ops_path():
    present = {device.target for device in support.gpus()}
    return support.build_library("ops", ["ops.cu"], ["cpu", "cpu:wave64", *sorted(present)])


@functools.cache
def ops():
    return polykern.load(ops_path())


def put(values, device, dtype="float32"):
    return polykern.Array(np.asarray(values, dtype), device)
