"""CUDA sources on AMD targets: compiled for those, and run on the cpu at both widths."""

import functools
import json
import operator
import re
import shlex

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polykern
import support
from polykern import toolchain

FULL = 0xFFFFFFFF
HIPIFY = {"hipify": True, "options": support.STRICT}
FOR_AMD = ["hipify/warps.cu", "hipify/runtime.cu"]


@functools.cache
def on_cpu(target):
    path = support.build_library("warps", ["hipify/warps.cu"], "cpu cpu:wave64", **HIPIFY)
    return polykern.load(path, target=target)


def cuda_row(values, warp, lane):
    """What NVIDIA's programming guide says that one lane of warps_kernel gets."""
    value = values[lane]

    def ballot(votes):
        return sum(bool(vote) << i for i, vote in enumerate(votes))

    chosen = [v for v in values if v > 40]
    same = warp == 1 or len(set(values)) == 1
    row = [sum(values), values[3], values[lane // 8 * 8 + 1]]
    row += [values[lane - 3 if lane >= 3 else lane], values[lane + 5 if lane < 27 else lane]]
    row += [ballot(v & 1 for v in values), warp == 1, warp != 0]
    row += [ballot(v % 3 == value % 3 for v in values), FULL * same, same]
    row += [sum(values), min(values) - 50]
    if value > 40:
        row += [max(chosen), functools.reduce(operator.xor, chosen), chosen[0]]
        row += [ballot(v > 40 and v & 2 for v in values)]
    else:
        row += [0] * 4
    return [*row, values[lane ^ 31], FULL, lane]


def cuda_table(values):
    warps = [values[i : i + 32] for i in range(0, len(values), 32)]
    rows = [cuda_row(warp, i, lane) for i, warp in enumerate(warps) for lane in range(32)]
    return np.array(rows, np.int64).astype(np.int32)


@pytest.mark.parametrize("target", ["cpu", "cpu:wave64"])
@settings(max_examples=15, derandomize=True, deadline=None)
@given(warps=st.integers(1, 4), seed=st.integers(0, 1000))
def test_32_bit_masks_mean_what_they_do_on_nvidia(target, warps, seed):
    values = np.random.default_rng(seed).integers(0, 100, 32 * warps, np.int32)
    table = np.zeros((values.size, 20), np.int32)
    on_cpu(target).warps(values, table)
    np.testing.assert_array_equal(table, cuda_table(values.tolist()))


@pytest.mark.gpu
def test_the_expected_table_is_the_gpus_own():
    path = support.build_library("warps", ["hipify/warps.cu"], "native", hipify=True)
    values = np.random.default_rng(0).integers(0, 100, 128, np.int32)
    device = support.gpus()[0]
    table = polykern.Array(np.zeros((128, 20), np.int32), device=device)
    polykern.load(path).warps(polykern.Array(values, device=device), table)
    np.testing.assert_array_equal(np.from_dlpack(table.to("cpu")), cuda_table(values.tolist()))


def test_reaching_past_32_lanes_with_a_32_bit_mask_traps():
    out = np.zeros(64, np.int32)
    on_cpu("cpu:wave64").wave(out, 16)
    np.testing.assert_array_equal(out, np.arange(64) ^ 16)
    with pytest.raises(polykern.Error, match="trap"):
        on_cpu("cpu:wave64").wave(out, 32)


@pytest.fixture(scope="module")
def for_amd():
    return support.build_library("hipified", FOR_AMD, "gfx942 gfx1100", **HIPIFY)


def test_cuda_sources_build_for_both_wave_sizes(for_amd):
    assert sorted(code.target for code in support.read(for_amd).codes) == [
        *["gfx1100"] * 2,
        *["gfx942"] * 2,
    ]
    assert support.needed(for_amd) == []


def check_syntax(for_amd, text, *options):
    """Parses a source just as the gfx942 slice's are compiled, for the device alone."""
    build = for_amd.parents[1] / "build"
    entries = json.loads((build / "compile_commands.json").read_bytes())
    words = shlex.split(next(e["command"] for e in entries if "arch=gfx942" in e["command"]))
    source = build / "snippet.cu"
    source.write_text(text)
    only = ["-fsyntax-only", "--cuda-device-only", "-ferror-limit=0", "-xhip"]
    return support.run(*words[: words.index("-o")], *options, *only, source)


def test_what_could_mean_a_warp_or_a_wave_does_not_compile(for_amd):
    calls = ["__shfl_sync(0xffffffffUL, 1, 0)", "__shfl(1, 0)", "__shfl_up(1, 1)", "__ballot(1)"]
    fine = "__shfl(1, 0, 32) + __shfl_xor(1, 1) + pk::ballot(true) + pk::shuffle(1, 40)"
    with pytest.raises(support.Failed) as failure:
        check_syntax(for_amd, f"__device__ int f() {{ return {' + '.join([*calls, fine])}; }}")
    errors = re.findall(r"error: .*", str(failure.value))
    assert all("define PK_HIPIFY_NATIVE_WARPS" in error for error in errors)
    assert len(errors) == len(calls)


def test_native_warps_refuse_a_32_bit_mask(for_amd):
    text = """static_assert(warpSize == 64);
    __device__ int f() { return __ballot(1) + __any_sync(~0ull, 1) + __shfl_sync(~0u, 1, 0); }"""
    with pytest.raises(support.Failed) as failure:
        check_syntax(for_amd, text, "-DPK_HIPIFY_NATIVE_WARPS")
    (error,) = re.findall(r"error: .*", str(failure.value))
    assert "mask must be a 64-bit integer" in error


def test_every_runtime_name_stands_for_one_of_hip(for_amd):
    header = support.ROOT / "runtime/include/polykern/hipify/runtime.h"
    names = re.findall(r"^#define (cuda\w+)", header.read_text(), re.M)
    assert len(names) > 100
    # hipStreamPerThread and the flags are macros; `using` takes any other kind of name.
    lines = [
        f"#ifndef {hip}\nnamespace names {{ using ::{cuda}; }}\n#endif"
        for cuda, hip in re.findall(r"^#define (cuda\w+)[\s\\]+(\w+)", header.read_text(), re.M)
    ]
    assert len(lines) == len(names)
    check_syntax(for_amd, "\n".join(lines))


def test_cub_is_hipcub_with_32_lane_warps(for_amd):
    text = (support.KERNELS / "hipify/cub.cu").read_text()
    if (toolchain.find_hip().include_dir / "hipcub").exists():
        check_syntax(for_amd, text)
    else:
        with pytest.raises(support.Failed, match="needs hipCUB and rocPRIM"):
            check_syntax(for_amd, text)
