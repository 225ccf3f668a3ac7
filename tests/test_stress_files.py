"""Library files that are damaged, replaced, partly installed or oddly named."""

import os
import random
import re
import struct

import pytest

import polykern
from standins import machine
from standins.arrays import Plain
from standins.machine import on


@pytest.fixture(scope="module")
def data():
    return machine.probe().read_bytes()


def build_id(data):
    return re.search(rb"\x03\0\0\0GNU\0(.{20})", data, re.S)[1]


def rebuilt(data, message):
    """As another build would be, whose op throws another eight letters."""
    return data.replace(build_id(data), message.ljust(20)).replace(b"it threw", message)


def message_of(library):
    with pytest.raises(polykern.OpError) as caught:
        library.fill_and_throw(Plain("cpu"))
    return str(caught.value).removeprefix("fill_and_throw: ")


@on()
def test_a_file_that_stops_short_or_ends_in_zeros(data, tmp_path):
    path, seeded = tmp_path / "libcut.so", random.Random(1)
    sizes = [seeded.randrange(len(data) - 64) for _ in range(40)]
    sizes += [0, 1, 4, 16, 63, 64, 100, 700, 4096, len(data) - 64]
    path.write_bytes(data)
    for size in sorted(sizes, reverse=True):
        for total in (size, len(data)):
            os.truncate(path, total)
            with pytest.raises(polykern.LoadError, match=r"libcut.so is (trunc|corr|not a libr)"):
                polykern.load(path).facts()


@on()
def test_files_for_another_polykern_or_processor(data, tmp_path):
    cases = {
        "ABI version '2', and this polykern reads version 1; upgrade": (b"abi=1", b"abi=2"),
        "built for another host processor": (data[:20], data[:18] + struct.pack("<H", 243)),
        "is corrupt: it has no symbol": (b"\nentry=p", b"\nentry=q"),
        "is corrupt: it lacks an op that it lists": (b"\0facts\0", b"\0fakts\0"),
        "cannot read the signature": (b"facts() -> Tuple", b"facts() -> Triad"),
        "cannot load .*libc.so.7": (b"libc.so.6\0", b"libc.so.7\0"),
    }
    for number, (message, change) in enumerate(cases.items()):
        (path := tmp_path / f"{number}.so").write_bytes(data.replace(*change))
        with pytest.raises(polykern.LoadError, match=message):
            polykern.load(path).facts()


@on()
def test_the_ops_of_a_slice_that_is_not_chosen_are_not_read(data, tmp_path):
    header = data.index(b"target=sm_80\nsignature=") - 24
    (path := tmp_path / "libprobe.so").write_bytes(data[:header] + b"\xff" * 8 + data[header + 8 :])
    library = polykern.load(path)
    assert library.facts()[0] == "cpu"
    with pytest.raises(polykern.LoadError, match="a note overruns its segment"):
        dir(library)


@on()
def test_a_library_stays_the_build_that_was_read(data, tmp_path):
    path, libraries = tmp_path / "libprobe.so", {}
    for number in range(4):
        message = f"build #{number}"
        (tmp_path / "new").write_bytes(rebuilt(data, message.encode()))
        (tmp_path / "new").replace(path)
        libraries[message] = polykern.load(path)
        if number % 2:
            assert message_of(libraries[message]) == message
    path.unlink()
    assert [message_of(library) for library in libraries.values()] == list(libraries)


@on()
def test_a_file_overwritten_in_place_is_not_run_with_its_old_signatures(data, tmp_path):
    (path := tmp_path / "libprobe.so").write_bytes(data)
    library, times = polykern.load(path), path.stat()
    path.write_bytes(rebuilt(data, b"the next"))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(polykern.LoadError, match="overwritten since it was read; load it again"):
        library.facts()
    assert message_of(polykern.load(path)) == "the next"


@on(cuda="sm_90")
def test_odd_paths(data, tmp_path):
    names = [
        "a b",
        "grüße 日本",
        os.fsdecode(b"\xff\xfe"),
        "new\nline",
        "-x [*]",
        "$ORIGIN",
        "${LIB}",
    ]
    for number, name in enumerate([*names, "/".join(["d" * 250] * 12)]):
        (folder := tmp_path / name).mkdir(parents=True)
        path = folder / f"{name[:20]}.so"
        path.write_bytes(rebuilt(data, f"build #{number}".encode()))
        (link := tmp_path / f"link{number}").symlink_to(path)
        path.chmod(0o444)
        for given in (path, folder, os.fsencode(path), link):
            library = polykern.load(given)
            assert message_of(library) == f"build #{number}"
            with pytest.raises(polykern.NoCodeError, match="runs on cuda:0"):
                polykern.load(given, "cpu").fill(Plain("cuda:0"))
        assert polykern.load(path).path == str(path)


@pytest.fixture
def package(data, tmp_path):
    """A folder with a file for each of three targets, and a manifest that lists four."""
    rows = ["polykern-manifest 1"]
    for target in ("cpu", "sm_90a", "compute_90", "gfx942"):
        machine.probe_for(target, tmp_path, f"{target}.so")
        rows.append(f"{target}\t{target}.so\t{build_id(data).hex()}\tpip install probe-{target}")
    (tmp_path / "gfx942.so").unlink()
    (tmp_path / "polykern.manifest").write_text("\n".join(rows) + "\n")
    return tmp_path


@on(cuda="sm_90", hip="gfx942 gfx950")
def test_a_package_that_is_partly_installed(package):
    def refusal(device):
        with pytest.raises(polykern.NoCodeError) as caught:
            polykern.load(package).facts(device=device)
        return str(caught.value)

    assert polykern.load(package).facts()[0] == "sm_90a"
    assert refusal("hip:0").endswith("Install the code for it: pip install probe-gfx942")
    assert refusal("hip:1").endswith("Build the library with gfx950 among its targets.")

    # Left over from another release, under a name that is listed and one that is not.
    stale = rebuilt((package / "sm_90a.so").read_bytes(), b"outdated")
    (package / "sm_90a.so").rename(package / "unlisted.so")
    (package / "sm_90a.so").write_bytes(stale)
    assert polykern.load(package).facts()[0] == "compute_90"
    (package / "compute_90.so").unlink()
    assert "sm_90a: the installed file is from another build" in refusal("cuda:0")
    assert refusal("cuda:0").endswith("pip install probe-sm_90a --force-reinstall --no-deps")


def test_manifests_as_editors_save_them_or_damaged(package):
    manifest = package / "polykern.manifest"
    text = manifest.read_text()
    for same in (text.replace("\n", "\r\n"), text.rstrip(), text.replace("\n", "\n\n")):
        manifest.write_bytes(same.encode())
        assert polykern.load(package).targets == ["compute_90", "cpu", "sm_90a"]
    damaged = {
        "": "starts with ''",
        text.replace("manifest 1", "manifest 2"): "upgrade polykern",
        text[: text.index("sm_90a.so")]: "is corrupt at 'sm_90a",
        "polykern-manifest 1\n": "holds no library",
    }
    for content, message in damaged.items():
        manifest.write_text(content)
        with pytest.raises(polykern.LoadError, match=message):
            polykern.load(package)
