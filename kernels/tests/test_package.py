"""The installed CMake package, as another project uses it."""

import sys

import numpy as np

import polykern
from building import PROJECT, run


def test_another_project_finds_the_libraries_and_fuses_the_index_function(tmp_path):
    prefix, package, fused = tmp_path / "prefix", tmp_path / "package", tmp_path / "fused"
    common = ["-GNinja", f"-Dpolykern_DIR={polykern.cmake_dir()}", "-DCMAKE_BUILD_TYPE=Debug"]
    common += [f"-DPOLYKERN_PYTHON={sys.executable}"]
    run(
        "cmake",
        "-S",
        PROJECT,
        "-B",
        package,
        *common,
        "-DFAMILIES=swizzle",
        "-DPOLYKERN_TARGETS=cpu",
    )
    run("cmake", "--build", package)
    run("cmake", "--install", package, "--prefix", prefix)
    run(
        "cmake",
        "-S",
        PROJECT / "tests/fused",
        "-B",
        fused,
        *common,
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    run("cmake", "--build", fused)

    scales = np.random.default_rng(0).integers(1, 256, (400, 9), np.uint8)
    installed = polykern.load((fused / "kernels-folder").read_text())
    expected, starts = installed.swizzle_scales(scales, np.array([0, 130, 400]))
    tiled = np.zeros_like(expected)
    for group, start in zip(np.split(scales, [130]), starts[:2].tolist(), strict=True):
        polykern.load(fused / "libfused.so").scatter(group, tiled, start)
    np.testing.assert_array_equal(tiled, expected)
