"""What users built with a released format still opens. Other tests build with today's code."""

import numpy as np
import pytest

import polykern
from polykern import toolchain
from support import KERNELS, ROOT, read, run

BUILD_ID = "5a" * 20


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "libold.so"
    options = ["-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'runtime/include'}"]
    options += ["-shared", "-fPIC", f"-Wl,--build-id=0x{BUILD_ID}"]
    run(toolchain.find_host(["cpu"]).cxx, *options, KERNELS / "abi_1.cpp", "-o", path)
    manifest = f"polykern-manifest 1\ncpu\tlibold.so\t{BUILD_ID}\tpip install old\n"
    (path.parent / "polykern.manifest").write_text(manifest)
    return path


@pytest.mark.parametrize("by_manifest", [False, True])
def test_a_slice_of_abi_1_runs(stored, by_manifest):
    library = polykern.load(stored.parent if by_manifest else stored)
    x = np.arange(3, dtype=np.float32)
    assert library.scaled(x).tolist() == [0, 2, 4]
    assert library.scaled(x, a=0.5).tolist() == [0, 0.5, 1]
    with pytest.raises(polykern.OpError, match="nothing to scale"):
        library.scaled(x[:0])


def test_its_notes_are_read(stored):
    binary = read(stored)
    assert [(each.library, each.target) for each in binary.slices] == [("old", "cpu")]
    assert [(op.signature[:9], op.doc) for op in binary.ops] == [("scaled(x:", "Multiplies.")]
