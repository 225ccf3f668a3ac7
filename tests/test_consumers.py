"""A C++ application takes polykern and a kernel package from a prefix, wheels and FetchContent."""

import shutil
import sys
import zipfile

import pytest

import installs
import support
from support import CMAKE, run

# A build type of no flags, since nothing here is timed.
QUICK = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={support.NINJA}", "-DCMAKE_BUILD_TYPE=None"]


@pytest.fixture
def folder(tmp_path):
    for name in ("package", "application"):
        shutil.copytree(support.PROJECTS / name, tmp_path / "é ü" / name)
    return tmp_path / "é ü"


def build(source, binary, *options, env=None):
    run(CMAKE, "-S", source, "-B", binary, *QUICK, *options, env=env)
    run(CMAKE, "--build", binary, env=env)
    return binary


def run_application(folder, *prefixes):
    """Builds and runs it where the only programs are a C++ compiler and binutils."""
    if not (tools := folder / "tools").exists():
        tools.mkdir()
        for name in ("c++", "as", "ld", "ar", "ranlib"):
            (tools / name).symlink_to(shutil.which(name))
    env = {"PATH": str(tools), "POLYKERN_CACHE_DIR": str(folder / "none"), "CXX": "c++"}
    env["CMAKE_CXX_COMPILER_LAUNCHER"] = ""
    found = f"-DCMAKE_PREFIX_PATH={';'.join(map(str, prefixes))}"
    binary = build(folder / "application", folder / "application-build", found, env=env)
    assert "POLYKERN_PYTHON" not in (binary / "CMakeCache.txt").read_text()
    return run(binary / "application", env=env)


def test_from_a_prefix_that_has_moved(folder):
    prefix = folder / "first"
    run(CMAKE, "--install", build(support.ROOT, folder / "polykern-build"), "--prefix", prefix)
    shutil.rmtree(folder / "polykern-build")

    prefix = prefix.rename(folder / "second")
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DPOLYKERN_PYTHON={sys.executable}"]
    kernels = build(folder / "package", folder / "package-build", *options)
    run(CMAKE, "--install", kernels, "--prefix", prefix, "--strip")
    for library in prefix.glob("lib/Scale/*.so"):
        support.assert_no_paths(library, folder)
    for file in prefix.glob("**/*.cmake"):
        assert not any(str(path) in file.read_text() for path in (folder, support.ROOT))

    prefix = prefix.rename(folder / "third")
    assert run_application(folder, prefix) == "32 64 cpu gfx942"

    # The libraries of the first install stay in the folder, and no longer count.
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DPOLYKERN_TARGETS=cpu:wave64"]
    build(folder / "package", folder / "other-build", *options)
    run(CMAKE, "--install", folder / "other-build", "--prefix", prefix)
    assert run_application(folder, prefix) == "64 128 cpu:wave64"


def test_from_wheels(folder):
    site = folder / "site-packages"
    with zipfile.ZipFile(installs.own_wheel()) as wheel:
        wheel.extractall(site)
    pip = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps"]
    found = f"--config-settings=cmake.define.polykern_DIR={site / 'polykern/cmake'}"
    run(*pip, found, "--target", site, folder / "package")

    # A user may have installed the wheels of some targets only.
    (site / "Scale/lib/libscale.gfx942.so").unlink()
    assert run_application(folder, site.rename(folder / "moved")) == "32 64 cpu"


def test_with_fetchcontent(folder):
    sdist = installs.own_build()[0]
    options = [f"-DPOLYKERN_URL={sdist}", f"-DPOLYKERN_PYTHON={sys.executable}"]
    binary = build(folder / "application", folder / "build", *options)
    assert run(binary / "application") == "32 64 cpu gfx942"
    run(CMAKE, "--install", binary, "--prefix", folder / "prefix")
    assert sorted(path.name for path in (folder / "prefix").iterdir()) == ["include", "lib"]
