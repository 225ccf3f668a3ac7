"""The job matrix, the workflows that use it, and what `polykern new` writes."""

import json
import shlex
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.utils import canonicalize_name

import programs
from polykern.cli import main
from polykern.errors import BuildError
from polykern.package.new import create
from support import ROOT


@pytest.fixture
def project(tmp_path, capsys):
    folder = tmp_path / "my wörk" / "My.Kernels"
    assert main(["new", str(folder), "--targets", "9.0a,", "GFX942:xnack+"]) == 0
    capsys.readouterr()
    return folder


def matrix(capsys, *arguments):
    assert main(["matrix", *map(str, arguments), "--json"]) == 0
    [line] = capsys.readouterr().out.splitlines()
    return [tuple(job.values()) for job in json.loads(line)["include"]]


def test_the_matrix_has_a_job_per_target_and_machine(project, capsys):
    assert matrix(capsys, project, "--machines", "x86_64", "aarch64") == [
        ("x86_64-sm_90a", "sm_90a", "x86_64", "sm90", "host cuda"),
        ("x86_64-gfx942_xnack_on", "gfx942:xnack+", "x86_64", "gfx942", "host hip"),
        ("x86_64-cpu", "cpu", "x86_64", "core", "host"),
        ("aarch64-sm_90a", "sm_90a", "aarch64", "sm90", "aarch64 cuda"),
        ("aarch64-cpu", "cpu", "aarch64", "core", "aarch64"),
    ]


def test_the_variable_overrides_the_file_and_the_option_overrides_both(
    project, capsys, monkeypatch
):
    monkeypatch.setenv("POLYKERN_TARGETS", "8.0;gfx950")
    assert [job[1] for job in matrix(capsys, project)] == ["sm_80", "gfx950"]
    assert [job[1] for job in matrix(capsys, project, "-t", "sm_120")] == ["sm_120"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_targets_file_as_editors_save_it(project, capsys, encoding, newline):
    lines = ["# Für Hopper; sm_80 is gone", "sm_90,  # H100", "", "\tGFX942 cpu"]
    (project / "targets.txt").write_bytes(newline.join(lines).encode(encoding))
    assert [job[1] for job in matrix(capsys, project)] == ["sm_90", "gfx942", "cpu"]


def test_a_bad_targets_file_is_named(project, capsys):
    (project / "targets.txt").write_text("sm_90\ngfx924\n")
    assert main(["matrix", str(project)]) == 2
    assert "targets.txt: unknown target 'gfx924'; did you mean 'gfx942'" in capsys.readouterr().err
    (project / "targets.txt").unlink()
    assert main(["matrix", str(project)]) == 2
    assert "targets.txt" in capsys.readouterr().err


def test_new_overwrites_nothing(tmp_path, capsys):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/README.md").write_text("mine")
    assert main(["new", str(tmp_path / "demo")]) == 1
    assert "README.md exists" in capsys.readouterr().err
    assert [file.read_text() for file in (tmp_path / "demo").iterdir()] == ["mine"]


@pytest.mark.parametrize("name", ["2fast", "my kernels", "kärnels", "a;b", "class", "Json", "test"])
def test_new_refuses_names_that_cannot_work(tmp_path, capsys, name):
    assert main(["new", str(tmp_path / name)]) == 1
    assert name.lower() in capsys.readouterr().err.lower()
    assert not (tmp_path / name).exists()


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.text("aZ09._- \né", min_size=1, max_size=6).filter(lambda name: name.strip(".")))
def test_any_accepted_name_is_valid_for_pip_and_python(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("new") / name
    try:
        create(folder, ["cpu"])
    except BuildError:
        assert not folder.exists()
    else:
        [package] = (folder / "python").iterdir()
        assert package.name.isidentifier()
        assert canonicalize_name(name, validate=True) == canonicalize_name(package.name)


def test_new_takes_polykern_from_a_given_repository(tmp_path):
    url = "https://example.org/polykern.git@v0.1"
    assert main(["new", str(tmp_path / "demo"), "--polykern", url]) == 0
    text = (tmp_path / "demo/pyproject.toml").read_text()
    assert f'"polykern @ git+{url}"' in text and f'"polykern[build] @ git+{url}"' in text


def workflows(project):
    return sorted([*ROOT.glob(".github/workflows/*.yml"), *project.glob(".github/workflows/*")])


def test_the_workflows_pass_actionlint(project):
    tools = programs.environment("actionlint>=1.7.12 shellcheck") / "bin"
    command = [tools / "actionlint", f"-shellcheck={tools / 'shellcheck'}", *workflows(project)]
    assert len(workflows(project)) == 3
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_workflows_commands_are_valid_for_every_job(project, capsys, monkeypatch):
    """actionlint cannot know the keys of a matrix that is computed, nor polykern's options."""
    assert main(["matrix", str(project), "--machines", "x86_64", "aarch64", "--json"]) == 0
    jobs = json.loads(capsys.readouterr().out)["include"]
    commands = [
        step["run"]
        for file in workflows(project)
        for job in yaml.safe_load(file.read_text())["jobs"].values()
        for step in job["steps"]
        if step.get("run", "").startswith("polykern ")
    ]
    assert len(commands) == 8
    for name in ("toolchain", "wheel", "audit"):
        monkeypatch.setattr(f"polykern.cli.{name}.run", lambda args: 0)
    for command in commands:
        for job in jobs:
            filled = command
            for key, value in job.items():
                filled = filled.replace(f"${{{{ matrix.{key} }}}}", value)
            assert "${{" not in filled
            assert main(shlex.split(filled)[1:]) == 0


@pytest.mark.skipif(sys.version_info < (3, 11), reason="cibuildwheel needs Python 3.11")
def test_cibuildwheel_selects_the_pythons(project):
    def identifiers(folder, machine):
        options = ["--print-build-identifiers", "--platform=linux", f"--archs={machine}"]
        command = [sys.executable, "-m", "cibuildwheel", *options]
        return subprocess.check_output(command, cwd=folder, text=True).split()

    assert identifiers(ROOT, "aarch64") == [f"cp3{n}-manylinux_aarch64" for n in range(10, 16)]
    assert identifiers(project, "x86_64") == ["cp315-manylinux_x86_64"]
