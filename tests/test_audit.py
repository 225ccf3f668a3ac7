"""`polykern audit`: each kind of finding, on a binary that has it and on one that has not."""

import shutil

import pytest

import samples
import support
from samples import command, report


def findings(*words):
    status, found = report("audit", *words)
    assert found["errors"] == []
    assert status == bool(found["findings"]) == (not found["passed"])
    return [(finding["kind"], finding["message"]) for finding in found["findings"]]


def kinds(*words):
    return [kind for kind, _ in findings(*words)]


def fatbin(folder, *units, name="k.fatbin"):
    """A unit for each list of targets. Audit goes by the labels, so the same code will do."""
    code = {"sm": samples.bare()["sm_90"], "compute": samples.bare()["compute_80"]}
    entries = [[(t, code[t.split("_")[0]].read_bytes()) for t in unit.split()] for unit in units]
    (folder / name).write_bytes(b"".join(samples.fatbin(*unit) for unit in entries))
    return folder / name


def patched(folder, old, new, count=-1):
    data = samples.object_library().read_bytes()
    assert old in data
    (folder / "lib.so").write_bytes(data.replace(old, new, count))
    return folder / "lib.so"


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        ("sm_86", []),
        ("9.0", []),
        ("sm_90a", []),
        ("sm_103", []),
        ("sm_120", ["ptx"]),
        ("sm_75", ["missing"]),
        ("sm_61", ["missing"]),
        ("gfx942", ["missing"]),
        ("cpu", ["missing"]),
    ],
)
def test_cuda_devices(device, expected):
    assert kinds(samples.cuda_object(), "--require", device) == expected


def test_a_missing_device_gets_the_reason(tmp_path):
    ((kind, message),) = findings(fatbin(tmp_path, "sm_80 sm_100a"), "--require", "sm_103")
    assert kind == "missing"
    assert message.startswith("no code for sm_103 (sm_100a: ")
    assert message.endswith("runs only on sm_100); it has sm_80 sm_100a")


def test_a_feature_left_open_needs_code_for_both_settings():
    assert kinds(samples.hip_object(), "--require", "gfx942:xnack- gfx1100") == []
    ((kind, message),) = findings(samples.hip_object(), "--require", "gfx942")
    assert kind == "missing"
    assert "no code for gfx942:xnack+" in message
    assert "needs xnack-" in message


def test_a_generic_target_stands_for_its_members():
    _, found = report("audit", samples.bare()["gfx942"], "--require", "gfx9-4-generic")
    assert found["required"] == ["gfx942", "gfx950"]
    assert [finding["device"] for finding in found["findings"]] == ["gfx950"]


def test_some_translation_units_lack_the_device():
    def coverage(library, device):
        return [pair for pair in findings(library, "--require", device) if pair[0] != "needed"]

    assert coverage(samples.cuda_library(), "sm_80") == []
    assert coverage(samples.cuda_library(), "sm_90") == [
        ("partial", "no code for sm_90 in 1 of 2 translation units (lone is built for sm_80)")
    ]
    # Its only sm_75 code is in the unit without kernels.
    assert [kind for kind, _ in coverage(samples.cuda_library(), "sm_75")] == ["missing"]
    assert coverage(samples.hip_library(), "gfx942:xnack-") == []
    assert [kind for kind, _ in coverage(samples.hip_library(), "gfx950")] == ["partial"]


def test_ptx_in_one_unit_only(tmp_path):
    path = fatbin(tmp_path, "sm_80 sm_90", "sm_80 compute_80")
    ((kind, message),) = findings(path, "--require", "sm_90")
    assert kind == "ptx"
    assert "only compute_80" in message
    assert "1 of 2 translation units" in message


def test_files_are_judged_for_their_own_vendor(tmp_path):
    members = {
        path.name: path.read_bytes() for path in (samples.cuda_object(), samples.hip_object())
    }
    (wheel := tmp_path / "k.whl").write_bytes(samples.zipped(members))
    assert kinds(wheel, "--require", "sm_80 gfx1100") == []
    _, found = report("audit", wheel, "--require", "gfx1201")
    assert [finding["path"] for finding in found["findings"]] == [f"{wheel}!hip.o"]


def test_files_for_one_target_each_count_together(tmp_path):
    fatbin(tmp_path, "sm_80", name="ampere")
    shutil.copy(samples.bare()["sm_90"], tmp_path)
    assert kinds(tmp_path, "--require", "sm_80 sm_90") == []
    assert kinds(tmp_path, "--require", "sm_100") == ["missing"]


def test_no_gpu_code_fails_a_requirement(tmp_path):
    assert findings(tmp_path, "--require", "sm_90") == [
        ("missing", "no code for sm_90; it has no GPU code")
    ]


def test_unreadable_input_fails_without_a_claim_about_its_code(tmp_path):
    (tmp_path / "k.so").write_bytes(samples.cuda_library().read_bytes()[:-500])
    status, out, err = command("audit", tmp_path, "--require", "sm_80")
    assert (status, out) == (1, "Failed: 0 findings in 0 binary files, 1 unreadable.\n")
    assert "k.so: truncated" in err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("libcudart-09529672.so.12.6.77", "int other;"),
        ("libamdhip64.so", "int other;"),
        ("libinnocent.so", 'extern "C" int cuInit(unsigned) { return 0; }'),
    ],
)
def test_bundled_runtimes(tmp_path, name, text):
    assert kinds(samples.link(tmp_path / name, text=text)) == ["bundled"]


def test_runtimes_needed_at_load(tmp_path):
    runtime = samples.link(tmp_path / "rt.so", "-Wl,-soname,libamdhip64.so.6", text="int value;")
    user = samples.link(tmp_path / "k.so", runtime, text="extern int value; int* used = &value;")
    assert findings(user) == [("needed", "does not load without libamdhip64.so.6")]
    assert kinds(samples.cuda_library()) == ["needed"]


def test_only_a_framework_s_c_plus_plus_interface_is_a_finding(tmp_path):
    stable = 'extern "C" int aoti_torch_abi_version(); int a = aoti_torch_abi_version();'
    stable += "namespace atlas { int f(); } int b = atlas::f();"
    assert kinds(samples.link(tmp_path / "stable.so", text=stable)) == []
    tied = "namespace at { struct Tensor { int dim() const; }; } int c = at::Tensor().dim();"
    ((kind, message),) = findings(samples.link(tmp_path / "tied.so", text=tied))
    assert kind == "framework"
    assert "_ZNK2at6Tensor3dimEv" in message


def test_our_library_passes():
    assert kinds(samples.object_library(), "--require", "sm_90 gfx942") == []
    assert kinds(samples.object_library(), "--require", "sm_80 gfx950") == ["ptx", "missing"]


def test_a_library_split_over_wheels_counts_as_one(tmp_path):
    objects = [samples.bare()[target] for target in ("sm_90", "compute_80")]
    folder = support.build_library("split", objects, "sm_90 compute_80", per_target=True)
    wheels = [tmp_path / f"{file.stem}.whl" for file in sorted(folder.glob("*.so"))]
    for wheel in wheels:
        wheel.write_bytes(samples.zipped({"lib.so": (folder / f"{wheel.stem}.so").read_bytes()}))
    assert kinds(*wheels, "--require", "sm_90 sm_80") == ["ptx"]
    assert kinds(wheels[1], "--require", "sm_90 sm_80") == ["missing"]


def test_notes_that_name_another_target(tmp_path):
    assert findings(patched(tmp_path, b"target=sm_90\n", b"target=sm_80\n")) == [
        ("notes", "it holds code for sm_90, but its notes list no such slice"),
        ("notes", "its notes list a sm_80 slice, but it holds no code for that target"),
    ]


def test_notes_that_promise_too_old_a_driver(tmp_path):
    found = findings(patched(tmp_path, b"\ndriver=1", b"\ndriver=0"))
    assert {kind for kind, _ in found} == {"notes"}
    assert any("compute_80 slice claims a driver for CUDA" in message for _, message in found)


def test_notes_whose_entry_is_missing(tmp_path):
    ((kind, message),) = findings(patched(tmp_path, b"entry=pk_slice", b"entry=no_slice", 1))
    assert kind == "notes"
    assert "is not exported" in message


def test_signatures_that_differ(tmp_path):
    old, new = b"sm_90\nsignature=add_scaled(a: float32", b"sm_90\nsignature=add_scaled(a: float64"
    ((kind, message),) = findings(patched(tmp_path, old, new))
    assert kind == "ops"
    assert (
        "add_scaled(a: float64, x: In[float32, 1], y: InOut[float32, 1]) -> None on sm_90"
        in message
    )


def test_ops_that_differ(tmp_path):
    assert findings(patched(tmp_path, b"sm_90\nsignature=axpy", b"sm_90\nsignature=bxpy")) == [
        ("ops", "axpy is missing on sm_90"),
        ("ops", "bxpy is missing on gfx942 compute_80"),
    ]


def test_allowed_findings_are_shown_but_pass():
    status, out, _ = command(
        "audit", samples.cuda_object(), "--require", "12.0", "--allow", "PTX,ops"
    )
    assert status == 0
    assert "[ptx, allowed]" in out


@pytest.mark.parametrize(
    "words",
    ["{} --require sm_80 9.0", "--require SM_80;sm_90 {}", "--require 80 --require 9.0+PTX {}"],
)
def test_lists_as_people_type_them(words):
    status, out, _ = command("audit", "--json", *words.format(samples.cuda_object()).split())
    assert status == 0
    assert '"required": [\n    "sm_80",\n    "sm_90"\n  ]' in out


def test_a_typo_is_wrong_usage():
    status, _, err = command("audit", samples.cuda_object(), "--require", "9.0.a")
    assert status == 2
    assert "'9.0.a'" in err
