"""Hopper's pipelined kernel: on a GPU, and with its instructions modelled on the cpu target."""

import functools
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import building
import machines
import polykern
from gemm_cases import check, dtype_of, sample

FAMILIES = ["gemm"]
MODES = [
    ("bf16", None, "nt"),
    ("f16", None, "nn"),
    ("bf16", None, "tn"),
    ("e5m2", "rows", "nt"),
    ("e4m3", "blocks", "nt"),
]
each_mode = pytest.mark.parametrize(("element", "scaling", "layout"), MODES)
on_gpu = pytest.mark.parametrize(
    "machine", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)


def wide(scaling):
    return [] if scaling else ["wgmma_192x256"]


@functools.cache
def build_model(root):
    source, file = building.PROJECT / "tests/hopper_model/model.cu", root / "libhopper_model.so"
    headers = [f"-I{folder}" for folder in (source.parent, building.PROJECT / "src")]
    options = ["-t", "cpu", "-X", "cpu=-O1", "-o", file, "--build-dir", root / "hopper_model"]
    building.run(sys.executable, "-m", "polykern", "build", source, *headers, *options)
    return polykern.load(file)


@pytest.fixture
def model(tmp_path_factory):
    root = os.environ.get("POLYKERN_TEST_BUILD_DIR") or tmp_path_factory.getbasetemp()
    machine = machines.Cpu("cpu", build_model(Path(root)))
    yield machine
    machine.check_guards()


@each_mode
def test_the_model_on_ragged_tiles(model, element, scaling, layout):
    """Each block takes several tiles and goes round its ring of stages. One has no columns."""
    sizes, inner = ([70, 0, 3, 130], 200) if layout == "tn" else ([150, 0, 3, 21], 272)
    case = sample(dtype_of(model, element), layout, sizes, inner, 264, scaling, spare=(1, 2))
    check(model, case, ["wgmma_256x256", "wgmma_64x128", *wide(scaling)])


@pytest.mark.parametrize(("element", "scaling"), [("bf16", None), ("e4m3", "blocks")])
def test_the_model_at_every_height(model, element, scaling):
    case = sample(dtype_of(model, element), "nt", range(13, 257, 16), 16, 8, scaling)
    check(model, case, ["wgmma_256x128", *wide(scaling)], np.float16)


def test_the_model_with_many_blocks_of_scales(model):
    check(model, sample(model.fp8, "nt", [20, 5], 1424, 136, "blocks"), ["wgmma_256x256"])


@each_mode
@pytest.mark.parametrize("rows", [70, 250, 1230])
def test_the_model_shares_a_last_wave_among_idle_blocks(model, element, scaling, layout, rows):
    """There are one or five tiles for four blocks, or for two clusters."""
    sizes, inner = ([40], -(-rows // 8) * 8) if layout == "tn" else ([rows], 16)
    case = sample(dtype_of(model, element), layout, sizes, inner, 8, scaling)
    check(model, case, ["wgmma_256x128", "wgmma_256x256"])


@on_gpu
@each_mode
def test_every_height_over_several_waves(machine, element, scaling, layout):
    if machine.target != "sm_90a":
        pytest.skip("needs a Hopper GPU")
    dtype = dtype_of(machine, element)
    variants = ["wgmma_256x256", "wgmma_256x128", *wide(scaling), None]
    if layout == "tn":
        for inner in range(8, 257, 16):
            check(machine, sample(dtype, layout, [70, 0, 330], inner, 136), variants)
    check(machine, sample(dtype, layout, [*range(13, 257, 16), 700], 656, 1160, scaling), variants)
