"""Building with code objects, and emitting them. test_code_launches.py calls their kernels."""

import json
import shutil
from pathlib import Path

import pytest

import polykern
import samples
import support
from polykern import toolchain
from polykern.build import code
from polykern.build.code import generate
from polykern.build.code.foreign import read
from polykern.errors import BuildError
from polykern.reports.contents import inspect
from polykern.targets import lookup
from samples import OBJECT_TARGETS, command


def test_bare_objects_are_named_for_their_targets():
    names = [path.name for path in samples.bare().values()]
    assert names == ["kernels.compute_80.ptx", "kernels.gfx942.hsaco", "kernels.sm_90.cubin"]
    for target, path in samples.bare().items():
        assert inspect([path]).targets == [target]
    assert b"\0" not in samples.bare()["compute_80"].read_bytes()


def test_bare_objects_from_several_sources(tmp_path):
    (tmp_path / "a.cu").write_text(samples.LONE)
    (tmp_path / "b.cu").write_text(samples.LONE.replace("lone", "other"))
    words = ["build", "-q", "--bare", *tmp_path.glob("*.cu"), "-t", "sm_90"]
    words += ["-o", tmp_path / "k.cubin", "--build-dir", tmp_path / "build"]
    status, _, err = command(*words)
    assert status == 1
    assert "2 sources hold kernels for sm_90" in err
    assert command(*words, "--relocatable")[0] == 0
    assert {"lone", "other"} <= {entry.name for entry in read(tmp_path / "k.cubin").kernels}


def test_the_cpu_has_no_bare_object(tmp_path):
    status, _, err = command("build", "--bare", samples.SOURCE, "-t", "cpu", "-o", tmp_path / "k")
    assert (status, "cpu has no code objects" in err) == (1, True)


def test_each_slice_holds_its_own_object_and_an_op_per_kernel():
    path = samples.object_library()
    lib = polykern.load(path)
    assert (lib.targets, lib.ops) == (OBJECT_TARGETS, ["add_scaled", "axpy", "reverse_float"])
    names = [parameter.name for parameter in polykern.signature(lib.axpy).parameters]
    assert names == ["arg0", "arg1", "arg2", "arg3", "grid", "block", "shared_bytes"]
    assert "arg3: a scalar of uint32" in polykern.signature(lib.reverse_float).doc
    for file in samples.bare().values():
        assert path.read_bytes().count(file.read_bytes()) == 1


def test_a_generated_object_in_a_build_of_some_targets(tmp_path):
    ptx = samples.bare()["compute_80"].read_text()
    (tmp_path / "k.in").write_text(ptx)
    shutil.copy(samples.bare()["gfx942"], tmp_path / "k.co")
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(generated LANGUAGES CXX)
        find_package(polykern REQUIRED)
        set(made "${CMAKE_BINARY_DIR}/k.ptx")
        add_custom_command(OUTPUT "${made}" DEPENDS k.in
                           COMMAND ${CMAKE_COMMAND} -E copy "${CMAKE_SOURCE_DIR}/k.in" "${made}")
        polykern_add_library(k SOURCES "${made}" k.co TARGETS compute_80 gfx942)
    """)
    support.configure(tmp_path, tmp_path / "build", "-DPOLYKERN_TARGETS=compute_80")
    support.run(support.CMAKE, "--build", tmp_path / "build")
    assert inspect([tmp_path / "build/libk.so"]).targets == ["compute_80"]

    # A newer object is picked up, and its slice then needs a newer driver.
    version = next(line for line in ptx.splitlines() if line.startswith(".version"))
    (tmp_path / "k.in").write_text(ptx.replace(version, ".version 11.2"))
    support.run(support.CMAKE, "--build", tmp_path / "build")
    assert [piece.driver for piece in support.read(tmp_path / "build/libk.so").slices] == [15020]


def generated(folder, sources):
    """The ops that the build step writes for {target: files}."""
    variables = code.plan(folder, {lookup(name): files for name, files in sources.items()}, [])
    generate.main([str(folder / "code.json")])
    lines = "".join(Path(file).read_text() for file in variables["code_sources"]).splitlines()
    return [line[13:].partition(",")[0] for line in lines if line.startswith("PK_EXPORT_AS(")]


def ptx_file(path, *kernels, pointers=1):
    params = ", ".join(f".param .u64 p{index}" for index in range(pointers))
    entries = "".join(f".visible .entry {name}({params}) {{ ret; }}\n" for name in kernels)
    path.write_text(f".version 8.0\n.target sm_80\n.address_size 64\n{entries}")
    return path


def test_op_names(tmp_path):
    overloads = ["_Z4fillPf", "_Z4fillPi"]
    files = [
        ptx_file(tmp_path / "a.ptx", "_ZN2ns5scaleIfLi4EEEvPT_", "cost$1", *overloads),
        ptx_file(tmp_path / "gemm-f16.sm_80.ptx", "gemm"),
        ptx_file(tmp_path / "8bit.ptx", "gemm"),
    ]
    expected = ["scale_float_4", "cost_1", *overloads, "gemm_f16", "kernel_8bit"]
    assert generated(tmp_path, {"compute_80": files}) == expected


def test_a_byte_order_mark_does_not_reach_the_driver(tmp_path):
    plain = ptx_file(tmp_path / "k.ptx", "k").read_bytes()
    (tmp_path / "k.ptx").write_bytes(b"\xef\xbb\xbf" + plain)
    assert read(tmp_path / "k.ptx").data == plain


def test_mistakes_are_named(tmp_path):
    def refusal(sources):
        with pytest.raises(BuildError) as error:
            generated(tmp_path, sources)
        return str(error.value)

    cubin, ptx = samples.bare()["sm_90"], samples.bare()["compute_80"]
    assert "is code for sm_90, which is not among the targets" in refusal({"sm_90a": [cubin]})
    assert "no source or code object is for gfx942" in refusal(
        {"sm_90": [cubin], "gfx942": [cubin]}
    )
    assert "its FOR leaves out" in refusal({"sm_90": [ptx], "compute_80": [cubin]})
    twin = Path(shutil.copy(ptx, tmp_path))
    assert "each have a kernel axpy for compute_80" in refusal({"compute_80": [ptx, twin]})
    assert "holds no kernel" in refusal({"compute_80": [ptx_file(tmp_path / "none.ptx")]})
    (tmp_path / "cut.cubin").write_bytes(cubin.read_bytes()[:-9])
    assert "cut.cubin: truncated" in refusal({"sm_90": [tmp_path / "cut.cubin"]})
    host = Path(shutil.copy(samples.cuda_object(), tmp_path / "host.cubin"))
    assert "is not one cubin, hsaco or PTX file" in refusal({"sm_90": [host]})


def test_a_cubin_with_line_information_gives_its_parameters_kinds(tmp_path):
    def kinds(*options):
        nvcc, cubin = toolchain.find_cuda(["sm_80"]).nvcc, tmp_path / "k.cubin"
        options += ("-ccbin", toolchain.find_host(["sm_80"]).cxx, "-arch=sm_80", "-cubin")
        support.run(nvcc, *options, support.KERNELS / "objects/tiles.ptx", "-o", cubin)
        return [param.kind for param in read(cubin).kernels[0].kernel.params[:3]]

    assert kinds() == ["any"] * 3
    assert kinds("-Xptxas=-lineinfo") == ["float", "integer", "pointer"]


TRITON = {"name": "k", "num_warps": 4, "shared": 64}


@pytest.mark.parametrize(
    ("more", "scratch"),
    [
        ({}, ()),
        ({"global_scratch_size": 256}, (256,)),
        ({"profile_scratch_size": 0}, (0, 0)),
        ({"global_scratch_size": 128, "profile_scratch_size": 0}, (128, 0)),
    ],
)
def test_triton_s_metadata_hides_its_scratch_pointers(tmp_path, more, scratch):
    (tmp_path / "k.json").write_text(json.dumps(TRITON | more))
    (entry,) = read(ptx_file(tmp_path / "k.ptx", "k", pointers=3)).kernels
    assert (entry.scratch, len(entry.kernel.params)) == (scratch, 3 - len(scratch))
    assert (entry.kernel.block, entry.shared_bytes) == ((128, 1, 1), 64)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "Expecting"),
        ("{}", "it lacks 'name'"),
        (json.dumps(TRITON | {"name": "other"}), "it describes other, not k"),
        (json.dumps(TRITON | {"shared": "1}; evil()"}), "invalid literal"),
        (json.dumps(TRITON | {"profile_scratch_size": 0}), "lacks the scratch parameters"),
    ],
)
def test_wrong_metadata_is_refused(tmp_path, text, cause):
    (tmp_path / "k.json").write_text(text)
    with pytest.raises(BuildError, match=f"k.json is not Triton's metadata for k.ptx: .*{cause}"):
        read(ptx_file(tmp_path / "k.ptx", "k"))
