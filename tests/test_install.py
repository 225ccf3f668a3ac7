"""Installing polykern and a new kernel package in the ways that pip and cibuildwheel do."""

import subprocess
import sys
import tarfile
import zipfile

import pytest

from installs import Environment, author, hook, own_build, own_wheel
from polykern.toolchain import kit_cxx
from support import ROOT

CALL = (
    "import demo, numpy; x = numpy.ones(3, 'f'); print(demo.saxpy(2, x, x), demo.library.targets)"
)
UNOPTIMISED = {"SKBUILD_CMAKE_BUILD_TYPE": "None", "CXXFLAGS": "-O0"}


def unpack(sdist, folder):
    with tarfile.open(sdist) as archive:
        archive.extractall(folder, filter="data")
    return folder / sdist.name.removesuffix(".tar.gz")


@pytest.fixture
def project(tmp_path):
    author().run("polykern new demo --targets sm_90", cwd=tmp_path)
    return tmp_path / "demo"


def test_the_wheel_holds_the_package_and_what_builds_need():
    python = "cp312-abi3" if sys.version_info >= (3, 12) else f"cp3{sys.version_info.minor}"
    assert python in own_wheel().name and own_wheel().name.endswith("-manylinux_2_28_x86_64.whl")
    with zipfile.ZipFile(own_wheel()) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    folders = {ROOT / "python/polykern": "", ROOT / "runtime": "runtime/", ROOT / "cmake": "cmake/"}
    expected = {
        f"polykern/{inside}{file.relative_to(folder)}"
        for folder, inside in folders.items()
        for file in folder.rglob("*")
        if file.is_file() and file.suffix not in (".pyc", ".so")
    }
    assert expected - names == {"polykern/cmake/install-self.cmake"}
    assert all(name.startswith("polykern/") for name in names)


def test_polykerns_own_cibuildwheel_hooks(tmp_path):
    author().run(hook(ROOT, "repair_command", wheel=own_build()[1], dest_dir=tmp_path))
    [repaired] = tmp_path.iterdir()
    assert repaired.read_bytes() == own_wheel().read_bytes()
    assert "polykern works" in author().run(hook(ROOT, "test_command"))


def test_installing_from_a_git_url(tmp_path):
    repository = unpack(own_build()[0], tmp_path)
    git = ["git", "-C", repository, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start", "--no-gpg-sign"]):
        subprocess.run([*git, *arguments], check=True)
    url = f"git+{repository.as_uri()}"
    user = Environment.create(tmp_path / "venv", "numpy")
    user.pip("install", "--no-compile", "--no-cache-dir", url, **UNOPTIMISED)
    code = "import polykern, numpy; print(polykern.Array(numpy.ones((2, 3))).shape)"
    assert user.python(code) == "(2, 3)"

    # A package made by that polykern takes it from the same commit, never from an index.
    user.run("polykern new demo", cwd=tmp_path)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert f'"polykern @ {url}@{commit}"' in (tmp_path / "demo/pyproject.toml").read_text()
    assert "`build` extra" in user.run("polykern wheel demo", cwd=tmp_path, status=1)


def test_the_sdist_installs_in_isolation_and_is_typed(project, tmp_path):
    author().run("python -m build --sdist --no-isolation", cwd=project)
    user = Environment.create(tmp_path / "venv", own_wheel(), "numpy")
    user.pip("install", *project.glob("dist/*.tar.gz"), POLYKERN_TARGETS="cpu", **UNOPTIMISED)
    assert user.python(CALL) == "[3. 3. 3.] ['cpu']"

    (tmp_path / "use.py").write_text(f"{CALL}\ndemo.saxpy('2', x, x)\n")
    mypy = [sys.executable, "-m", "mypy", f"--python-executable={user.folder}/bin/python", "use.py"]
    report = user.run(mypy, cwd=tmp_path, status=1)
    assert 'use.py:2: error: Argument 1 to "saxpy"' in report and "Found 1 error" in report

    code = "import sys; old = set(sys.modules); import demo; print(*set(sys.modules) - old)"
    imported = {name.split(".")[0] for name in user.python(code).split()}
    assert imported - {*sys.builtin_module_names} == {"demo", "polykern"}


def test_an_editable_install(project):
    author().pip(
        "install", "--no-build-isolation", "-e", project, POLYKERN_TARGETS="cpu", **UNOPTIMISED
    )
    try:
        with (project / "python/demo/__init__.py").open("a") as front:
            front.write("print('edited')\n")
        assert author().python(CALL) == "edited\n[3. 3. 3.] ['cpu']"
        assert "5 passed" in author().run("pytest -k 'cpu or exported'", cwd=project)
    finally:
        author().pip("uninstall", "-y", "demo")


def test_a_kernel_packages_cibuildwheel_hooks(project, tmp_path):
    """The kit's compiler and an environment stand in for the container."""
    container = Environment.create(tmp_path / "venv", "pip>=25.1", "patchelf")
    variables = {"POLYKERN_TARGETS": "cpu", "CXX": str(kit_cxx()), **UNOPTIMISED}
    container.run(hook(project, "before_build"), **variables)
    container.run(f"python -m build {project} --wheel --no-isolation -o built", **variables)
    [built] = container.folder.glob("built/*.whl")
    container.run(hook(project, "repair_command", wheel=built, dest_dir=project / "wheelhouse"))
    [repaired] = project.glob("wheelhouse/*-py3-none-manylinux_2_28_x86_64.whl")
    container.run(hook(project, "before_test"))
    container.pip("install", repaired)
    assert " passed" in container.run(hook(project, "test_command"))

    container.run("polykern wheel --from wheelhouse", cwd=project, **variables)
    assert sorted(file.name.split("-")[0] for file in project.glob("dist/*")) == [
        "demo",
        "demo_core",
    ]
