"""Other people's binaries: what the vendors' compilers make, and containers packed here."""

import contextlib
import functools
import io
import json
import os
import struct
import tempfile
import zipfile
import zlib
from pathlib import Path

import lz4.block

from polykern import cli, toolchain
from polykern.build.code.bare import emit
from polykern.readers.expand import zstd
from polykern.targets import lookup
from support import BUILD_DIR, KERNELS, build_library, run

SOURCE = KERNELS / "objects/kernels.cu"
REVERSE = "_ZN7library7reverseIfEEvPKT_PS1_4Pairjd"
CUDA_TARGETS = ["compute_90", "sm_100f", "sm_80", "sm_90a"]
HIP_TARGETS = ["gfx1100", "gfx942:xnack-"]
OBJECT_TARGETS = ["compute_80", "gfx942", "sm_90"]
LONE = 'extern "C" __global__ void lone(int* x) { *x = 1; }'


@functools.cache
def folder():
    return Path(tempfile.mkdtemp(prefix="samples-", dir=os.environ[BUILD_DIR]))


def _source(name, text):
    (path := folder() / name).write_text(text or SOURCE.read_text())
    return path


@functools.cache
def nvcc(name, targets, *options, text=None):
    host = toolchain.find_host(targets)
    codes = [f"-gencode=arch=compute_{t.partition('_')[2]},code={t}" for t in targets]
    command = [toolchain.find_cuda(targets).nvcc, "-ccbin", host.cxx, "-Xcompiler=-fPIC", *codes]
    run(*command, *options, "-c", _source(f"{name}.cu", text), "-o", folder() / f"{name}.o")
    return folder() / f"{name}.o"


@functools.cache
def clang(name, targets, *options, text=None):
    hip = toolchain.find_hip(targets)
    # Old HIP headers want one wave size for all targets, and accept 32 on each.
    ordered = sorted(map(lookup, targets), key=lambda target: -target.warp_size)
    flags = [flag for target in ordered for flag in hip.target_flags(target)]
    flags += ["-w", "-O2", "-fPIC", "-x", "hip", "-include", "hip/hip_runtime.h", *options, "-c"]
    run(hip.clang, *hip.flags, *flags, _source(f"{name}.hip", text), "-o", folder() / f"{name}.o")
    return folder() / f"{name}.o"


def link(output, *inputs, text=None):
    """A shared object. Whatever the inputs call stays undefined."""
    if text:
        (source := output.with_suffix(".cpp")).write_text(text)
        inputs = (source, *inputs)
    run(toolchain.find_host().cxx, "-shared", "-fPIC", *inputs, "-o", output)
    return output


def cuda_object():
    return nvcc("cuda", tuple(CUDA_TARGETS), "-Xfatbin=-compress-all")


def hip_object():
    return clang("hip", tuple(HIP_TARGETS))


@functools.cache
def cuda_library():
    """Beside the kernels for CUDA_TARGETS, a unit for sm_80 alone and one without kernels."""
    lone = nvcc("lone", ("sm_80",), text=LONE)
    empty = nvcc("empty", ("sm_75",), text="int nothing;")
    return link(folder() / "libcuda_kernels.so", cuda_object(), lone, empty)


@functools.cache
def hip_library():
    """A plain bundle for HIP_TARGETS, and a compressed one for gfx1100 and generic gfx9.4."""
    packed = clang("packed", ("gfx1100", "gfx9-4-generic"), "--offload-compress", text=LONE)
    return link(folder() / "libhip_kernels.so", hip_object(), packed)


@functools.cache
def bare():
    """The kernels' code object for each of OBJECT_TARGETS."""
    files = emit([SOURCE], OBJECT_TARGETS, Path(os.environ[BUILD_DIR], "bare", "kernels"))
    return dict(zip(OBJECT_TARGETS, files, strict=True))


def object_library():
    """A polykern library of those objects, and of an op around one of their kernels."""
    return build_library("objects", [*bare().values(), "objects/wrapper.cpp"], OBJECT_TARGETS)


def fatbin(*entries, method=None):
    """Each entry is a target and its bytes."""
    body = b""
    for target, data in entries:
        kind, _, number = target.partition("_")
        flags = {"a": 0x100000, "f": 0x200000}.get(number[-1], 0)
        flags |= {None: 0, "lz4": 0x2000, "zstd": 0x8000}[method]
        stored = data
        if method:
            is_lz4 = method == "lz4"
            stored = lz4.block.compress(data, store_size=False) if is_lz4 else zstd().compress(data)
        padded = stored + bytes(-len(stored) % 8)
        packed, size = (len(stored), len(data)) if method else (0, 0)
        head = struct.pack("<HHIQI4x", 2 if kind == "sm" else 1, 0x101, 64, len(padded), packed)
        version = (7, 1) if kind == "sm" else (7, 8)
        body += head + struct.pack("<HHI8xQ8xQ", *version, int(number.strip("af")), flags, size)
        body += padded
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def bundle(*entries):
    """Each entry is an offload ID and its bytes."""
    table, payloads = b"", b""
    start = 32 + sum(24 + len(name) for name, _ in entries)
    for name, data in entries:
        table += struct.pack("<QQQ", start + len(payloads), len(data), len(name)) + name.encode()
        payloads += data
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries)) + table + payloads


def compressed_bundle(plain, version, method):
    data = zstd().compress(plain) if method == "zstd" else zlib.compress(plain)
    sizes = {
        1: struct.pack("<I", len(plain)),
        2: struct.pack("<II", 24 + len(data), len(plain)),
        3: struct.pack("<QQ", 32 + len(data), len(plain)),
    }
    return (
        b"CCOB" + struct.pack("<HH", version, method == "zstd") + sizes[version] + bytes(8) + data
    )


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def command(*words):
    """Runs `polykern` in this process. Gives its status, its output and its complaints."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = cli.main(list(map(str, words)))
    return status, out.getvalue(), err.getvalue()


def report(*words):
    """The status and the JSON report of a command."""
    status, out, _ = command(*words, "--json")
    return status, json.loads(out)
