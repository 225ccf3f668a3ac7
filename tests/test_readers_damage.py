"""Truncated, corrupt, unknown and oversized input: always a message, never "no GPU code"."""

import gzip
import lzma
import os
import random
import struct

import pytest

import samples
from polykern.readers import blob
from polykern.readers.expand import zstd
from polykern.reports.audit import audit
from polykern.reports.contents import inspect
from samples import command
from support import run

# Raise it to fuzz for longer.
ROUNDS = int(os.environ.get("POLYKERN_FUZZ_ROUNDS", "60"))
HIP_ID = "hipv4-amdgcn-amd-amdhsa--gfx942"


def bare(target):
    return samples.bare()[target].read_bytes()


def small_bundle():
    return samples.bundle((HIP_ID, bare("gfx942")))


def archive():
    run("ar", "rcs", samples.folder() / "lib.a", samples.cuda_object())
    return (samples.folder() / "lib.a").read_bytes()


INPUTS = {
    "cuda.so": lambda: samples.cuda_library().read_bytes(),
    "hip.so": lambda: samples.hip_library().read_bytes(),
    "ours.so": lambda: samples.object_library().read_bytes(),
    "k.a": archive,
    "k.cubin": lambda: bare("sm_90"),
    "k.hsaco": lambda: bare("gfx942"),
    "k.ptx": lambda: bare("compute_80").rstrip(),
    "lz4.fatbin": lambda: samples.fatbin(("sm_90", bare("sm_90")), method="lz4"),
    "zstd.fatbin": lambda: samples.fatbin(("compute_80", bare("compute_80")), method="zstd"),
    "k.hipfb": small_bundle,
    "v1.hipfb": lambda: samples.compressed_bundle(small_bundle(), 1, "zlib"),
    "v3.hipfb": lambda: samples.compressed_bundle(small_bundle(), 3, "zstd"),
    "k.whl": lambda: samples.zipped({"k.cubin": bare("sm_90")}),
    "k.cubin.xz": lambda: lzma.compress(bare("sm_90")),
    "k.cubin.zst": lambda: zstd().compress(bare("sm_90")),
}


def complaint(folder, data, name="input"):
    (path := folder / name).write_bytes(data)
    status, out, err = command("inspect", path)
    assert (status, out) == (1, "")
    assert err.startswith(f"polykern: {path}")
    return err


@pytest.mark.parametrize("name", INPUTS)
def test_truncation_is_reported(tmp_path, name):
    data, rng = INPUTS[name](), random.Random(name)
    # PTX that ends between two kernels is valid, so it is cut inside the last.
    start = data.rindex(b".entry") + 8 if name == "k.ptx" else 9
    for size in [0, 3, len(data) - 2, *(rng.randrange(start, len(data) - 1) for _ in range(12))]:
        complaint(tmp_path, data[:size], name)


@pytest.mark.parametrize("name", INPUTS)
def test_fuzzing_gives_a_report_or_a_message(tmp_path, name):
    original, rng, path = INPUTS[name](), random.Random(name), tmp_path / name
    words = [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\1", b"\x80"]
    landmarks = (
        b"\x7fELF",
        b"\x50\xed\x55\xba",
        b"CCOB",
        b"__CLANG",
        b"polykern",
        b".param",
        b"AMDGPU",
    )
    starts = [0, len(original) - 1200]
    starts += [at for mark in landmarks for at in (original.find(mark), original.rfind(mark))]
    starts = [at for at in starts if at >= 0]
    refused = 0
    for _ in range(ROUNDS):
        data = bytearray(original)
        for _ in range(rng.randint(1, 4)):
            near = rng.choice(starts) + rng.randrange(rng.choice((32, 128, 1200)))
            at = rng.choice((near, near, rng.randrange(len(data)))) % len(data)
            patch = rng.choice([*words, rng.randbytes(2)])[: len(data) - at]
            data[at : at + len(patch)] = patch
        path.write_bytes(data)
        for errors in (inspect([path], kernels=True).errors, audit([path], ["sm_90"]).errors):
            assert all(error.startswith(str(path)) for error in errors)
            refused += bool(errors)
    assert refused


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "the file is empty"),
        (b"#!/bin/sh", "unknown format"),
        (b"MZ\x90\0", "a Windows binary"),
        (b"!<thin>\n", "a thin archive"),
        (b"CCOB\x09\0\1\0" + bytes(40), "unknown compressed bundle (version 9"),
        (b"\x50\xed\x55\xba\2\0\x10\0" + bytes(8), "unknown fatbin version 2"),
        (samples.bundle(("hip-riscv-gpu", b"x")), "unknown offload target 'hip-riscv-gpu'"),
    ],
)
def test_unknown_input_names_the_cause(tmp_path, data, cause):
    assert cause in complaint(tmp_path, data)


def test_missing_file(tmp_path):
    assert command("inspect", tmp_path / "no.so") == (
        1,
        "",
        f"polykern: {tmp_path / 'no.so'}: No such file or directory\n",
    )


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data.replace(b"\x50\xed\x55\xba", b"junk"), "no fatbin"),
        (lambda data: data.replace(b".nv_fatbin", b".something"), "GPU code is missing"),
        (lambda data: data[:40] + bytes(8) + data[48:], "section table was stripped"),
    ],
)
def test_hidden_code_is_not_taken_for_none(tmp_path, damage, cause):
    assert cause in complaint(tmp_path, damage(samples.cuda_library().read_bytes()))


def test_a_damaged_member_does_not_hide_the_others(tmp_path):
    members = {"a.so": bare("sm_90")[:100], "b.so": b"text", "c.so": bare("gfx942")}
    (path := tmp_path / "k.whl").write_bytes(samples.zipped(members))
    found = inspect([path])
    assert found.targets == ["gfx942"]
    assert [error.partition(":")[0] for error in found.errors] == [f"{path}!a.so", f"{path}!b.so"]


def test_nesting_limit(tmp_path):
    data = bare("sm_90")
    for _ in range(blob.MAX_NESTING):
        data = gzip.compress(data)
    (tmp_path / "deep").write_bytes(data)
    assert inspect([tmp_path / "deep"]).targets == ["sm_90"]
    assert "nested past the limit" in complaint(tmp_path, gzip.compress(data))


def test_declared_expansion_is_refused_before_any_is_done(tmp_path):
    huge = struct.pack("<Q", 1 << 40)
    packed = samples.compressed_bundle(small_bundle(), 3, "zstd")
    assert "expands past its limit" in complaint(tmp_path, packed[:16] + huge + packed[24:])
    packed = samples.fatbin(("sm_90", bare("sm_90")), method="lz4")
    assert "past the limit" in complaint(tmp_path, packed[:72] + huge + packed[80:])


def test_undeclared_expansion_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(blob, "EXPANSION_BASE", 1 << 20)
    bomb = zstd().compress(zstd().compress(bytes(1 << 20)) * 100_000)
    assert "expands past its limit" in complaint(tmp_path, bomb)


def test_entry_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(blob, "MAX_ITEMS", 100)
    assert "more than the limit" in complaint(tmp_path, samples.fatbin() * 101)
