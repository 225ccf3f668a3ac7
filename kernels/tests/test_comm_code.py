"""The comm family's GPU instructions, and its use from C++."""

import re

import pytest

import polykern
from building import PROJECT, run

TARGETS = ["gfx942", "sm_90a", "sm_100f"]


def matching(listings, target, pattern):
    found = [each for each in listings("comm", target) if re.search(pattern, each.name)]
    assert found
    return found


def switch_sums(kernels):
    names = {name for kernel in kernels for name in kernel.instructions if "LDGMC" in name}
    names = {name.replace("F32ADD", "HPADD") for name in names}  # The add with a wider type.
    return {re.fullmatch(r"LDGMC\.E\.(\w+\.\w+)\.RN\.STRONG\.SYS", name)[1] for name in names}


@pytest.mark.parametrize("target", ["sm_90a", "sm_100f"])
def test_multimem_is_in_both_slices_and_fp8_only_in_sm_100f(listings, target):
    expected = {"ADD.F32x4", "ADD.F16x8", "HPADD.F16x8", "ADD.BF16x8", "HPADD.BF16x8"}
    if target == "sm_100f":
        expected |= {"ADD.E4M3x16", "HPADD.E4M3x16", "ADD.E5M2x16", "HPADD.E5M2x16"}
    in_switch = matching(listings, target, r"(all_reduce|relay)_kernel<.*, true>")
    assert switch_sums(listings("comm", target)) == switch_sums(in_switch) == expected
    assert len(in_switch) == 2 * len(expected)
    for kernel in in_switch:
        assert len(switch_sums([kernel])) == 1
        assert kernel.count(r"STG\.E\.128\.STRONG\.SYS")  # This is multimem.st.


@pytest.mark.parametrize("target", TARGETS)
def test_fast_paths_move_whole_vectors_and_nothing_spills(listings, target):
    for kernel in matching(listings, target, r"(all_reduce|relay)_kernel<.*, false>"):
        assert kernel.load_bytes[16] >= 8 and kernel.store_bytes[16] >= 8
    pieces = 3 * 2 + 1  # Two each for up to 4 live slots, for 5 and for 6, and one for more.
    for top_k in (8, 9):
        for kernel in matching(listings, target, rf"combine_kernel<.*, {top_k}, \d+, true>"):
            assert kernel.load_bytes[8] >= top_k and kernel.store_bytes[16] == pieces
    assert [kernel.name for kernel in listings("comm", target) if kernel.local_bytes] == []


def test_two_processes_in_cpp(build, tmp_path):
    settings = f"-Dpolykern_DIR={polykern.cmake_dir()}", "-DCMAKE_BUILD_TYPE=None"
    run("cmake", "-GNinja", "-S", PROJECT / "tests/two_ranks", "-B", tmp_path, *settings)
    run("cmake", "--build", tmp_path, "-j2")
    assert run(tmp_path / "two_ranks", build("comm", "cpu"), timeout=120) == "11 22\n" * 2
