"""`polykern wheel`: a new package is built, split, joined, installed and called."""

import itertools
import json
import platform
import shutil
import subprocess
import sysconfig
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.metadata import Metadata
from packaging.version import Version

from installs import Environment, author, own_wheel
from polykern.cli import main
from polykern.errors import BuildError
from polykern.package import archive
from polykern.package.binaries import check_no_paths

TAG = "0.1.0-py3-none-manylinux_2_28_x86_64.whl"
LIBRARY = "my_ops/lib/libmy_ops.{}.so".format
CALL = "import my_ops, numpy; x = numpy.ones(2, 'f'); print(my_ops.saxpy(2, x, x))"
TARGETS = "import my_ops; print(*my_ops.library.targets)"
FORCE = "import polykern, my_ops; polykern.load(my_ops.library.path, target='{}')".format


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A package whose dist/ holds a release, built at once."""
    folder = tmp_path_factory.mktemp("release") / "my-ops"
    author().run(["polykern", "new", folder, "--targets", "sm_90 gfx942"])
    text = (folder / "pyproject.toml").read_text()
    extras = '[project.optional-dependencies]\nnumpy = ["numpy"]\nall = ["My_Ops[numpy]"]\n\n'
    (folder / "pyproject.toml").write_text(text.replace("[dependency-g", extras + "[dependency-g"))
    author().run("polykern toolchain install --targets 'sm_90 gfx942'")
    author().run("polykern wheel", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def clone(project, tmp_path_factory):
    """The same package elsewhere, whose wheelhouse/ holds a part for each job of the matrix."""
    folder = tmp_path_factory.mktemp("clone") / "an other földer"
    shutil.copytree(project, folder, ignore=shutil.ignore_patterns("build", "dist"))
    for job in json.loads(author().run("polykern matrix --json", cwd=folder))["include"]:
        author().run(f"polykern wheel --part --targets {job['target']}", cwd=folder)
    return folder


@pytest.fixture
def user(tmp_path):
    return Environment.create(tmp_path / "venv", own_wheel(), "numpy")


def install(user, folder, *arguments):
    user.pip("install", "--no-index", "--no-compile", "--find-links", folder, *arguments)


def installed_files(wheel):
    with zipfile.ZipFile(wheel) as contents:
        return {name for name in contents.namelist() if ".dist-info/" not in name}


def requirements(wheel):
    with zipfile.ZipFile(wheel) as contents:
        [text] = [contents.read(name) for name in contents.namelist() if name.endswith("/METADATA")]
    return list(map(str, Metadata.from_email(text, validate=True).requires_dist))


def test_each_file_is_in_one_wheel(project):
    front = ["__init__.py", "__init__.pyi", "py.typed", "cmake/my_ops-config.cmake"]
    assert {file.name: installed_files(file) for file in project.glob("dist/*")} == {
        f"my_ops-{TAG}": set(),
        f"my_ops_core-{TAG}": {
            LIBRARY("cpu"),
            "my_ops/lib/polykern.manifest",
            *(f"my_ops/{name}" for name in front),
        },
        f"my_ops_sm90-{TAG}": {LIBRARY("sm_90")},
        f"my_ops_gfx942-{TAG}": {LIBRARY("gfx942")},
    }


def test_the_wheels_pin_each_other(project):
    assert requirements(project / f"dist/my_ops_sm90-{TAG}") == ["my-ops-core==0.1.0"]
    assert 'my-ops-core[numpy]; extra == "all"' in requirements(project / f"dist/my_ops_core-{TAG}")
    assert requirements(project / f"dist/my_ops-{TAG}") == [
        "my-ops-core==0.1.0",
        'my-ops-gfx942==0.1.0; platform_machine == "x86_64"',
        "my-ops-sm90==0.1.0",
        'my-ops-core[numpy]==0.1.0; extra == "numpy"',
        'my-ops-core[all]==0.1.0; extra == "all"',
    ]


def test_the_wheels_pass_auditwheel_and_the_audit(project):
    for wheel in project.glob("dist/my_ops_*"):
        report = json.loads(author().run(["auditwheel", "show", "--json", wheel]))
        assert int(report["overall_tag"].split("_")[2]) <= 28
    author().run("polykern audit dist", cwd=project)


def test_parts_from_another_folder_join_into_the_same_bytes(project, clone, tmp_path):
    assert len(list(clone.glob("wheelhouse/*.whl"))) == 3
    author().run(["polykern", "wheel", "--from", "wheelhouse", "-o", tmp_path], cwd=clone)
    assert len(list(tmp_path.iterdir())) == 4
    for wheel in project.glob("dist/*"):
        assert wheel.read_bytes() == (tmp_path / wheel.name).read_bytes(), wheel.name


def test_installing_and_removing_in_any_order(project, user):
    install(user, project / "dist", "my-ops-sm90")
    assert (user.python(CALL), user.python(TARGETS)) == ("[3. 3.]", "cpu sm_90")
    assert "pip install my-ops-gfx942==0.1.0" in user.python(FORCE("gfx942"), status=1)

    install(user, project / "dist", "my-ops")
    assert user.python(TARGETS) == "cpu gfx942 sm_90"
    user.pip("uninstall", "-y", "my-ops", "my-ops-sm90")
    assert (user.python(CALL), user.python(TARGETS)) == ("[3. 3.]", "cpu gfx942")
    user.pip("uninstall", "-y", "my-ops-core")
    install(user, project / "dist", "my-ops-core")
    assert (user.python(CALL), user.python(TARGETS)) == ("[3. 3.]", "cpu gfx942")
    user.pip("uninstall", "-y", "my-ops-gfx942", "my-ops-core")
    assert not list(user.folder.glob("lib/*/site-packages/my_ops*"))


def test_a_library_of_another_build_never_runs(project, clone, user, tmp_path, capsys):
    source = clone / "src/saxpy.cu"
    original = source.read_text()
    source.write_text(original.replace("+ y[i]", "- y[i]"))
    try:
        for options in ("--part -t gfx942 -o {}/parts", "-t gfx942 cpu -o {}/dist"):
            author().run("polykern wheel " + options.format(tmp_path), cwd=clone)
    finally:
        source.write_text(original)

    install(user, project / "dist", "my-ops")
    install(user, tmp_path / "dist", "--force-reinstall", "--no-deps", "my-ops-core")
    assert (user.python(CALL), user.python(TARGETS)) == ("[1. 1.]", "cpu")
    command = user.python(FORCE("gfx942"), status=1).split("`")[-2].split()
    install(user, tmp_path / "dist", *command[2:])
    assert user.python(TARGETS) == "cpu gfx942"

    parts = [*clone.glob("wheelhouse/*-0_[cs]*"), tmp_path / "parts"]
    assert "differ in src/saxpy.cu" in refusal(capsys, clone, tmp_path / "mixed", *parts)


def test_a_fat_wheel(clone, user, tmp_path):
    author().run(["polykern", "wheel", "--fat", "-o", tmp_path / "dist"], cwd=clone)
    [wheel] = tmp_path.glob("dist/*")
    assert wheel.name == f"my_ops-{TAG}"
    assert [name for name in installed_files(wheel) if ".so" in name] == ["my_ops/lib/libmy_ops.so"]
    user.pip("install", "--no-index", wheel)
    assert (user.python(CALL), user.python(TARGETS)) == ("[3. 3.]", "cpu gfx942 sm_90")
    output = author().run(["polykern", "wheel", "--from", wheel], cwd=clone, status=1)
    assert "PER_TARGET" in output


def refusal(capsys, project, output, *arguments):
    """Why these parts make no release."""
    assert main(["wheel", str(project), "-o", str(output), "--from", *map(str, arguments)]) == 1
    assert not list(output.glob("*"))
    return capsys.readouterr().err


def test_sizes_are_reported_and_limited(clone, tmp_path, capsys):
    parts = clone / "wheelhouse"
    assert main(["wheel", str(clone), "--from", str(parts), "-o", str(tmp_path), "--json"]) == 0
    wheels = json.loads(capsys.readouterr().out)["wheels"]
    assert [wheel["targets"] for wheel in wheels] == [["cpu"], ["gfx942"], ["sm_90"], []]
    assert all(Path(wheel["path"]).stat().st_size == wheel["size"] for wheel in wheels)
    limit = f"--max-size={max(wheel['size'] for wheel in wheels) - 1} B"
    assert f"exceeded by my_ops_sm90-{TAG}\n" in refusal(
        capsys, clone, tmp_path / "no", parts, limit
    )
    with pytest.raises(SystemExit, match="2"):
        main(["wheel", "--max-size", "100"])


def test_a_release_needs_exactly_the_declared_targets(clone, tmp_path, capsys):
    for parts in itertools.combinations(sorted(clone.glob("wheelhouse/*")), 2):
        assert "no x86_64 part holds" in refusal(capsys, clone, tmp_path, *parts)
    message = refusal(capsys, clone, tmp_path, clone / "wheelhouse", "--targets=cpu,sm_90")
    assert "undeclared targets: gfx942" in message


def patched(wheel, folder, *options):
    file = folder / "library.so"
    file.write_bytes(wheel.files[LIBRARY("cpu")])
    subprocess.run([Path(sysconfig.get_path("scripts"), "patchelf"), *options, file], check=True)
    return with_file(wheel, LIBRARY("cpu"), file.read_bytes())


def with_file(wheel, path, data):
    return replace(wheel, files=wheel.files | {path: data})


FAULTS = {
    "has an RPATH": lambda w, tmp: patched(w, tmp, "--set-rpath", "$ORIGIN"),
    "without libcuda.so.1": lambda w, tmp: patched(w, tmp, "--add-needed", "libcuda.so.1"),
    "needs libfoo.so": lambda w, tmp: patched(w, tmp, "--add-needed", "libfoo.so"),
    "a copy of libcudart": lambda w, tmp: patched(w, tmp, "--set-soname", "libcudart.so.12"),
    "truncated": lambda w, _: with_file(w, LIBRARY("cpu"), w.files[LIBRARY("cpu")][:5000]),
    "differ in my_ops/__init__.py": lambda w, _: with_file(w, "my_ops/__init__.py", b""),
    "differ in the list of files": lambda w, _: with_file(w, "my_ops/stray.py", b""),
    "differ in the name and version": lambda w, _: replace(w, version="0.1.1"),
    "tied to one Python": lambda w, _: replace(w, tag="cp312-cp312-linux_x86_64"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_part_is_refused(clone, tmp_path, capsys, cause):
    cpu, *others = sorted(clone.glob("wheelhouse/*"))
    faulty = FAULTS[cause](archive.read(cpu), tmp_path).write(tmp_path)
    assert cause in refusal(capsys, clone, tmp_path / "dist", faulty, *others)


def test_a_file_that_is_no_wheel_is_refused(clone, tmp_path, capsys):
    wheel = min(clone.glob("wheelhouse/*"))
    (tmp_path / wheel.name).write_bytes(wheel.read_bytes()[:-100])
    assert "not a valid wheel" in refusal(capsys, clone, tmp_path / "dist", tmp_path / wheel.name)


@pytest.mark.skipif(Version(platform.libc_ver()[1]) < Version("2.34"), reason="glibc is too old")
def test_a_newer_glibc_is_refused(clone, tmp_path, capsys):
    message = author().run("polykern wheel -t cpu", cwd=clone, status=1, CXX="g++")
    assert "polykern toolchain install host" in message
    source = b'#include <dlfcn.h>\nvoid* f() { return dlopen("", 0); }'
    command = ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "new.so"]
    subprocess.run(command, input=source, check=True)
    part = archive.read(min(clone.glob("wheelhouse/*")))
    faulty = with_file(part, "my_ops/new.so", (tmp_path / "new.so").read_bytes()).write(tmp_path)
    assert "newer than manylinux_2_28" in refusal(capsys, clone, tmp_path / "dist", faulty, "-tcpu")


def test_a_path_of_the_build_machine_is_refused(project):
    wheel = archive.read(project / f"dist/my_ops_core-{TAG}")
    for harmless in (b"/usr/src/a.h", b"./src/a.h", b"/srcs/a.h"):
        check_no_paths(with_file(wheel, "a.so", b"\0" + harmless), [Path("/src")])
    with pytest.raises(BuildError, match=r"a\.so holds a path of this machine, '/src/a\.h'"):
        check_no_paths(with_file(wheel, "a.so", b"\0/src/a.h\0"), [Path("/src")])
