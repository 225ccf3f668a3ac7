"""`polykern build`, and the arguments that it shares with polykern_add_library."""

import json
import shlex
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polykern
import programs
import support
from polykern import cli
from polykern.build._util import cmake_quote
from polykern.build.request import parse_request
from polykern.targets import lookup

RELOCATABLE = ["relocatable/caller.cu", "relocatable/callee.cu"]


def build(folder, *arguments):
    """The exit status of a build of folder/libk.so."""
    places = ["-o", folder / "libk.so", "--build-dir", folder / "build"]
    return cli.main(["build", *map(str, [*arguments, *places]), "--quiet"])


@pytest.fixture(scope="module")
def relocatable():
    return support.build_library("k", RELOCATABLE, "sm_90 gfx942 cpu", relocatable=True)


def test_relocatable_device_code_is_linked_inside_each_slice(relocatable):
    linked = sorted((code.target, code.kind) for code in support.read(relocatable).codes)
    assert [pair for pair in linked if pair[0] == "gfx942"] == [("gfx942", "hsaco")]
    assert ("sm_90", "cubin") in linked
    out = np.zeros(4, np.int32)
    polykern.load(relocatable).fill(out)
    assert out.tolist() == [1000, 1032, 1064, 1096]


@pytest.mark.gpu
def test_relocatable_device_code_runs():
    device = support.gpus()[0]
    library = support.build_library("k", RELOCATABLE, "native", relocatable=True)
    polykern.load(library).fill(out := polykern.Array.empty([100], "int32", device=device))
    expected = 1000 + device.warp_size * np.arange(100)
    np.testing.assert_array_equal(np.from_dlpack(out.to("cpu")), expected)


def test_another_folder_and_order_of_targets_give_the_same_bytes(relocatable, tmp_path):
    folder = shutil.copytree(support.KERNELS / "relocatable", tmp_path / "naïve & (co)'s")
    sources = [folder / "caller.cu", folder / "callee.cu"]
    assert build(folder, *sources, "--relocatable", "-t", "cpu,GFX942", "-t", "9.0") == 0
    assert (folder / "libk.so").read_bytes() == relocatable.read_bytes()
    support.assert_no_paths(folder / "libk.so", tmp_path)


@pytest.mark.parametrize(("switch", "is_full"), [("--line-info", False), ("--debug", True)])
def test_line_and_debug_info_reach_the_device_code(tmp_path, switch, is_full):
    from polykern.readers import scan

    (source := tmp_path / "k.cu").write_text(
        "__global__ void k(int* out) { int named_local = *out; *out = named_local * 3; }"
    )
    assert build(tmp_path, source, switch, "-t", "sm_90 gfx942") == 0
    images = {}

    def visit(binary):
        images.update((code.target, code.image().whole("code")) for code in binary.codes)

    assert scan([tmp_path / "libk.so"], visit) == []
    assert sorted(images) == ["gfx942", "sm_90"]
    for image in images.values():
        assert b".debug_line" in image
        assert (b"named_local" in image) == is_full


def test_a_cached_compile_still_depends_on_device_only_headers(tmp_path, monkeypatch):
    ccache = shutil.which("ccache") or str(programs.environment("ccache") / "bin/ccache")
    monkeypatch.setenv("CMAKE_HIP_COMPILER_LAUNCHER", ccache)
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "cache"))
    (header := tmp_path / "device.h").write_text("")
    (source := tmp_path / "k.cu").write_text(
        '#if __HIP_DEVICE_COMPILE__\n#include "device.h"\n#endif'
    )
    assert build(tmp_path / "first", source, "-t", "gfx942") == 0
    support.run(ccache, "--zero-stats")
    assert build(tmp_path / "second", source, "-t", "gfx942") == 0
    assert "cache_miss\t0" in support.run(ccache, "--print-stats").splitlines()
    header.write_text("#error it was read again")
    assert build(tmp_path / "second", source, "-t", "gfx942") == 1


def test_defines_options_and_folders_stay_as_typed(tmp_path):
    text = '"a;b, #c $<1:d> $(e) \\\\ é"'
    (include := tmp_path / "my headers").mkdir()
    (include / "own.h").write_text("#include <polykern/kernel.h>\n")
    (source := tmp_path / "k.cpp").write_text(
        '#include "own.h"\n'
        "static_assert(PLAIN == 1 && TWICE(2) == 4 && ONLY_WIDE == (warpSize > 32));\n"
        "const char* text() { return TEXT; }\nPK_EXPORT(text);\n"
    )
    defines = ["-DPLAIN", "-DTWICE(x)=(2 * x)", f"-DTEXT={text}"]
    options = ["-X", "cpu=-UONLY_WIDE '-DONLY_WIDE=(PK_WARP_SIZE > 32)'"]
    targets = ["-t", "cpu", "cpu:wave64", "--per-target"]
    assert build(tmp_path, source, "-I", include, *defines, *options, *targets) == 0
    assert sorted(path.name for path in tmp_path.glob("*.so")) == [
        "libk.cpu.so",
        "libk.cpu_wave64.so",
    ]
    assert polykern.load(tmp_path).text(device="cpu") == "a;b, #c $<1:d> $(e) \\ é"
    commands = json.loads((tmp_path / "build/compile_commands.json").read_bytes())
    assert sum("-DPLAIN" in shlex.split(entry["command"]) for entry in commands) >= 2


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["a.cu", "-t", "sm_9O"], 2, "unknown target 'sm_9O'; did you mean 'sm_90'"),
        (["b.cu", "-t", "cpu"], 1, "no such source file: b.cu"),
        (["a$b.cu", "-t", "cpu"], 1, "cannot take the '$' in the path"),
        (["a.cu", "-t", "cpu", "-I", "gone"], 1, "no such include folder: gone"),
        (["a.cu", "-t", "cpu", "-D", "1x"], 1, "such as NAME or NAME=VALUE, not '1x'"),
        (["a.cu", "-t", "cpu", "-X", "cudaa=-O2"], 2, "FOR takes cuda, hip, gpu, cpu or a target"),
        (["a.cu", "-t", "cpu", "-l", "cublass"], 1, "did you mean 'cublas'"),
        (["a.cu", "-t", "cpu", "-X", "cuda=-std=c++17"], 1, "under CXX17_SOURCES"),
        (["a.f90", "-t", "cpu"], 1, "a.f90 is no .cu"),
        (["a.cu", "-t", "compute_90", "--relocatable"], 1, "compute_90 is PTX"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, capsys, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    for name in ("a.cu", "a$b.cu", "a.f90"):
        (tmp_path / name).touch()
    assert build(tmp_path, *arguments) == status
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("selector", "matched"),
    [
        ("cuda", "sm_89 sm_90 sm_90a compute_90 sm_100f"),
        ("GPU", "sm_89 sm_90 sm_90a compute_90 sm_100f gfx942:xnack+ gfx950 gfx1100"),
        ("sm_90", "sm_90 sm_90a compute_90"),
        ("sm_90a", "sm_90a"),
        ("sm_80", ""),
        ("sm_1??f", "sm_100f"),
        ("gfx9", "gfx942:xnack+ gfx950"),
        ("gfx942", "gfx942:xnack+"),
        ("cpu", "cpu cpu:wave64"),
        ("cpu:wave64", "cpu:wave64"),
    ],
)
def test_selectors(selector, matched):
    request = parse_request("k", "FOR", selector, "DEFINES", "X")
    names = "sm_89 sm_90 sm_90a compute_90 sm_100f gfx942:xnack+ gfx950 gfx1100 cpu cpu:wave64"
    chosen = [name for name in names.split() if request.settings(lookup(name)).defines]
    assert chosen == matched.split()


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.text(st.sampled_from("a é;\"'\\$#{}()[]<>@\n"), max_size=30))
def test_cmake_reads_back_what_was_quoted(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("quote")
    script = f"cmake_minimum_required(VERSION 3.25)\nfile(WRITE out {cmake_quote(text)})"
    (folder / "script.cmake").write_text(script, encoding="utf-8")
    support.run(support.CMAKE, "-P", "script.cmake", cwd=folder)
    assert (folder / "out").read_text(encoding="utf-8") == text
