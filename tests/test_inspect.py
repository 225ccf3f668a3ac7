"""`polykern inspect` on what the vendors' compilers make, in every container."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import tarfile
import tracemalloc

import pytest

import samples
from polykern import toolchain
from polykern.readers import scan
from polykern.readers.expand import zstd
from samples import CUDA_TARGETS, HIP_TARGETS, REVERSE, command, report
from support import run

GFX942 = "hipv4-amdgcn-amd-amdhsa--gfx942"


def rows(path, *options):
    status, found = report("inspect", path, *options)
    assert (status, found["errors"]) == (0, [])
    (file,) = found["files"]
    return {row["target"]: row for row in file["code"]}


def write(folder, name, data):
    (path := folder / name).write_bytes(data)
    return path


def test_cuda_library():
    found = rows(samples.cuda_library())
    counts = {target: row["objects"] for target, row in found.items()}
    assert counts == {"sm_75": 1, "sm_80": 2, "sm_90a": 1, "sm_100f": 1, "compute_90": 1}
    assert found["sm_90a"]["stored_bytes"] < found["sm_90a"]["bytes"]
    major, minor, _ = toolchain.find_cuda(CUDA_TARGETS).version.split(".")
    assert found["sm_90a"]["toolchain"].startswith(f"CUDA {major}.{minor}")
    assert found["sm_90a"]["driver"] == f"CUDA {major}.0"
    assert found["compute_90"]["driver"] == f"CUDA {major}.{minor}"


def test_hip_library_with_plain_and_compressed_bundles():
    found = rows(samples.hip_library())
    counts = {target: row["objects"] for target, row in found.items()}
    assert counts == {"gfx942:xnack-": 1, "gfx1100": 2, "gfx9-4-generic": 1}
    assert found["gfx9-4-generic"]["stored_bytes"] < found["gfx9-4-generic"]["bytes"]
    assert f"clang {toolchain.find_hip().version}" in found["gfx1100"]["toolchain"]


def test_targets_are_sorted_over_all_files():
    _, found = report("inspect", samples.hip_object(), samples.cuda_object())
    assert found["targets"] == sorted(CUDA_TARGETS + HIP_TARGETS)


@pytest.mark.parametrize(("target", "warp_size"), [("gfx942:xnack-", 64), ("gfx1100", 32)])
def test_hip_kernels(target, warp_size):
    kernels = {k["name"]: k for k in rows(samples.hip_object(), "--kernels")[target]["kernels"]}
    assert kernels.keys() == {"axpy", REVERSE}
    assert (kernels[REVERSE]["warp_size"], kernels[REVERSE]["shared_bytes"]) == (warp_size, 256)
    assert [p["size"] for p in kernels[REVERSE]["params"]] == [8, 8, 12, 4, 8]
    assert [p["kind"] for p in kernels["axpy"]["params"]] == ["value", *["pointer"] * 2, "value"]
    assert kernels["axpy"]["max_threads"] == 256
    assert 0 < kernels["axpy"]["registers"] < 32


@pytest.mark.parametrize("target", CUDA_TARGETS)
def test_cuda_kernels(target):
    kernels = {k["name"]: k for k in rows(samples.cuda_object(), "--kernels")[target]["kernels"]}
    assert kernels.keys() == {"axpy", REVERSE}
    assert [p["size"] for p in kernels[REVERSE]["params"]] == [8, 8, 12, 4, 8]
    assert kernels["axpy"]["max_threads"] == 256


def test_cuda_resources_are_those_that_the_assembler_reports(tmp_path):
    nvcc = toolchain.find_cuda(["sm_80"]).nvcc
    cubin = tmp_path / "k.cubin"
    host = toolchain.find_host(["sm_80"]).cxx
    options = ["-ccbin", host, "-arch=sm_80", "-Xptxas=-v", "-cubin", "-o", cubin]
    log = run(nvcc, *options, samples.bare()["compute_80"])
    pattern = r"function '(\w+)'.*?Used (\d+) registers(?:[^\n]*? (\d+) bytes smem)?"
    expected = {n: (int(r), int(s or 0)) for n, r, s in re.findall(pattern, log, re.DOTALL)}
    kernels = rows(cubin, "--kernels")["sm_80"]["kernels"]
    assert {k["name"]: (k["registers"], k["shared_bytes"]) for k in kernels} == expected
    assert expected[REVERSE][1] == 256


def test_a_bare_object_names_the_target_of_its_container(tmp_path):
    def extract(binary):
        for code in binary.codes:
            write(tmp_path, code.target, code.image().whole("it"))

    assert scan([samples.cuda_object(), samples.hip_object()], extract) == []
    for target in CUDA_TARGETS + HIP_TARGETS:
        assert list(rows(tmp_path / target)) == [target]


def test_unlinked_device_code():
    assert list(rows(samples.nvcc("rdc", ("sm_90",), "-rdc=true", text=samples.LONE))) == ["sm_90"]
    found = rows(samples.clang("gpu_rdc", ("gfx942",), "-fgpu-rdc", text=samples.LONE))
    assert {target: row["kind"] for target, row in found.items()} == {"gfx942": "bitcode"}


@pytest.mark.parametrize("method", [None, "lz4", "zstd"])
def test_fatbin_compression(tmp_path, method):
    entries = [(target, samples.bare()[target].read_bytes()) for target in ("sm_90", "compute_80")]
    found = rows(write(tmp_path, "k", 2 * samples.fatbin(*entries, method=method)), "--kernels")
    assert {t: len(row["kernels"]) for t, row in found.items()} == {"sm_90": 4, "compute_80": 4}


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_bundle_compression(tmp_path, version, method):
    plain = samples.bundle(
        ("host-x86_64-unknown-linux-gnu-", b""),
        (GFX942, samples.bare()["gfx942"].read_bytes()),
        ("hip-spirv64-amd-amdhsa--amdgcnspirv", b"\x03\x02\x23\x07"),
    )
    packed = samples.compressed_bundle(plain, version, method)
    found = rows(write(tmp_path, "k", packed + bytes(100) + packed), "--kernels")
    assert len(found["gfx942"]["kernels"]) == 4
    assert found["amdgcnspirv"]["objects"] == 2


@pytest.mark.parametrize("architecture", ["amdgcn", "amdgpu", "amdgpu9.42"])
def test_each_spelling_of_amds_triple(tmp_path, architecture):
    entry = f"hipv4-{architecture}-amd-amdhsa-unknown-gfx942:xnack-"
    bundle = samples.bundle((entry, samples.bare()["gfx942"].read_bytes()))
    assert list(rows(write(tmp_path, "k", bundle))) == ["gfx942:xnack-"]


def tarred(name, data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        info = tarfile.TarInfo(name)
        info.size = len(data)
        archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("pack", "member"),
    [
        (gzip.compress, ""),
        (bz2.compress, ""),
        (lambda data: samples.zipped({"README": b"text", "pkg/lib": data}), "!pkg/lib"),
        (lambda data: lzma.compress(tarred("./usr/lib", data)), "!usr/lib"),
        (lambda data: samples.zipped({"a.zst": zstd().compress(tarred("b", data))}), "!a.zst!b"),
    ],
)
def test_archives_are_known_by_their_contents(tmp_path, pack, member):
    path = write(tmp_path, "download", pack(samples.cuda_object().read_bytes()))
    status, found = report("inspect", path, "--kernels")
    assert (status, found["targets"]) == (0, CUDA_TARGETS)
    assert [file["path"] for file in found["files"]] == [f"{path}{member}"]


def test_static_library(tmp_path):
    long_name = write(tmp_path, "a_name_past_the_limit_of_ar.o", samples.hip_object().read_bytes())
    run("ar", "rcs", tmp_path / "lib.a", samples.cuda_object(), long_name)
    _, found = report("inspect", tmp_path / "lib.a")
    members = {file["path"].partition("!")[2]: file["targets"] for file in found["files"]}
    assert members == {"cuda.o": CUDA_TARGETS, long_name.name: HIP_TARGETS}


def test_a_folder_lists_each_library_once(tmp_path):
    (tmp_path / "deep").mkdir()
    library = write(tmp_path, "deep/libk.so.1", samples.hip_library().read_bytes())
    (tmp_path / "deep/libk.so").symlink_to(library)
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "libc.so").write_text("/* GNU ld script */\nGROUP ( libc.so.6 )")
    (tmp_path / "notes.txt").write_text("sm_90")
    os.mkfifo(tmp_path / "pipe")
    status, found = report("inspect", tmp_path)
    assert (status, [file["path"] for file in found["files"]]) == (0, [str(library)])


def test_code_among_a_library_s_data(tmp_path):
    cubin = samples.bare()["sm_90"].read_bytes()
    pieces = [path.read_bytes() for path in samples.bare().values()]
    pieces += [samples.fatbin(("sm_89", cubin), method="lz4"), b".version 8.0\n.target sm_70\n"]
    pieces += [samples.compressed_bundle(samples.bundle((GFX942, pieces[1])), 2, "zstd"), b"CCOB"]
    data = write(tmp_path, "data", b"\0odd".join(pieces))
    library = samples.link(
        tmp_path / "lib.so", text=f'asm(".section .rodata; .incbin \\"{data}\\"");'
    )
    counts = {target: row["objects"] for target, row in rows(library).items()}
    assert counts == {"compute_80": 1, "gfx942": 2, "sm_89": 1, "sm_90": 1}


@pytest.mark.parametrize("before", [b"", b"\xef\xbb\xbf", b"/* .target sm_10 */\n\n"])
def test_ptx_as_editors_save_it(tmp_path, before):
    original = samples.bare()["compute_80"]
    saved = write(tmp_path, "k.txt", before + original.read_bytes().replace(b"\n", b"\r\n"))
    kernels = [rows(path, "--kernels")["compute_80"]["kernels"] for path in (original, saved)]
    assert kernels[0] == kernels[1]


def test_our_library_adds_ops():
    status, out, _ = command("inspect", samples.object_library())
    assert status == 0
    assert "polykern library objects" in out
    assert "    add_scaled(a: float32, x: In[float32, 1], y: InOut[float32, 1]) -> None\n" in out
    assert re.search(r"gfx942 +hsaco +1 .* #+ +HIP \d+ +clang", out)


def test_a_binary_without_gpu_code_says_so(tmp_path):
    library = samples.link(tmp_path / "lib.so", text="int answer = 42;")
    assert command("inspect", library) == (0, "No GPU code in 1 binary file.\n", "")


def test_nothing_is_loaded_run_or_unpacked(tmp_path):
    text = '#include <cstdio>\nstatic auto* file = std::fopen("started", "w");'
    library = samples.link(tmp_path / "lib.so", samples.cuda_object(), text=text)
    wheel = write(tmp_path, "k.whl", samples.zipped({"lib.so": library.read_bytes()}))
    script = """if True:
        import os, sys
        from polykern.cli import main
        def forbid(event, args):
            writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
            if writes or event.startswith(("subprocess", "ctypes.dlopen", "os.exec", "tempfile")):
                os._exit(9)
        sys.addaudithook(forbid)
        sys.exit(main(["inspect", "--kernels", *sys.argv[1:]]))
    """
    out = run(sys.executable, "-B", "-c", script, wheel, library, env={"PATH": ""}, cwd=tmp_path)
    assert out.count("kernels for sm_100f") == 2
    assert not (tmp_path / "started").exists()


def test_memory_does_not_grow_with_a_wheel_s_members(tmp_path):
    cubin = samples.bare()["sm_90"].read_bytes()
    data = samples.fatbin(("sm_90", cubin)) + 16 * samples.fatbin(("sm_90", bytes(8 << 20)))
    wheel = write(tmp_path, "k.whl", samples.zipped({"k.fatbin": data}))
    tracemalloc.start()
    try:
        assert rows(wheel)["sm_90"]["bytes"] > 128 << 20
        assert tracemalloc.get_traced_memory()[1] < 48 << 20
    finally:
        tracemalloc.stop()


def test_names_from_a_file_stay_plain_text(tmp_path):
    hostile = samples.bare()["gfx942"].read_bytes().replace(b"axpy", b"\x1b[2J")
    members = {"\x1b]0;title\x07\n\u202e.hsaco": hostile, "\r\x9b.so": b"broken"}
    _, out, err = command("inspect", "--kernels", write(tmp_path, "k", samples.zipped(members)))
    assert (out + err).replace("\n", "").isprintable()
    assert r"\x1b[2J" in out
    assert r"\x1b]0;title\x07\n\u202e.hsaco" in out
    assert r"\r\x9b.so" in err
