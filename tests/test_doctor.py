"""`polykern doctor` on an environment of made-up packages."""

import re
import sys

import pytest

import samples
import support
from polykern.reports import doctor
from samples import command, report
from standins import machine


def install(site, name, files):
    info = f"{name.replace('-', '_')}-1.0.dist-info"
    files = files | {f"{info}/METADATA": f"Name: {name}\nVersion: 1.0\n".encode()}
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in files).encode()
    for path, data in files.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_bytes(data)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site, scratch = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("scratch")
    tied = "namespace c10 { int dim(); } int rank = c10::dim();"
    extension = samples.link(scratch / "ext.so", samples.cuda_object(), text=tied).read_bytes()
    plain = samples.link(scratch / "plain.so", text="int value;").read_bytes()
    install(site, "flash", {"flash/_C.so": extension, "flash/__init__.py": b"raise SystemExit"})
    install(site, "radeon", {"radeon/k.o": samples.hip_object().read_bytes()})
    install(site, "split", {"split/libk.so": samples.cuda_library().read_bytes()})
    install(site, "torch", {"torch/lib/libtorch_cpu.so": plain})
    install(site, "plain", {"plain/fast.so": plain})
    rows = [
        "polykern-manifest 1",
        "sm_90\tlibops.so\t00\tpip install ops-sm90==1.0",
        "sm_75\tlibops.sm_75.so\t00\tpip install ops-sm75==1.0",
    ]
    install(site, "ops-core", {"ops/polykern.manifest": "\n".join(rows).encode()})
    install(site, "ops-sm90", {"ops/libops.so": samples.object_library().read_bytes()})
    return site


def test_only_packages_that_concern_gpus_are_listed(site):
    status, found = report("doctor", "--site", site, "--device", "sm_80")
    assert {p["name"]: p["verdicts"][0]["status"] for p in found["packages"]} == {
        "flash": "runs",
        "ops-core": "ptx",
        "radeon": "missing",
        "split": "runs",
        "torch": "missing",
    }
    assert status == 1
    assert {driver["platform"] for driver in found["drivers"]} == {"cuda", "hip"}
    assert found["toolchains"]["host"]["cxx"]


def verdict(site, name, device, driver=None):
    (distribution,) = doctor.installed([name], [str(site)])
    (found,) = doctor.examine(distribution, {device: driver}).verdicts
    return found


@pytest.mark.parametrize(
    ("name", "device", "status", "advice"),
    [
        ("flash", "sm_103", "runs", None),
        ("Flash", "sm_120", "ptx", "TORCH_CUDA_ARCH_LIST=12.0"),
        ("flash", "sm_75", "missing", "TORCH_CUDA_ARCH_LIST=7.5"),
        ("flash", "gfx942", "missing", "install its ROCm build"),
        ("torch", "sm_90", "missing", "install its CUDA build"),
        ("split", "sm_90", "partial", "CUDAARCHS=90"),
        ("radeon", "gfx942:sramecc+:xnack-", "runs", None),
        ("radeon", "gfx942:sramecc+:xnack+", "missing", "HSA_XNACK=0"),
        ("radeon", "gfx1102", "missing", "HSA_OVERRIDE_GFX_VERSION=11.0.0"),
        ("radeon", "gfx1201", "missing", "install a build of radeon that lists gfx1201"),
        ("ops_core", "sm_90", "runs", None),
        ("ops_core", "sm_75", "missing", "run `pip install ops-sm75==1.0`"),
        ("ops_core", "gfx950", "missing", "POLYKERN_TARGETS=gfx950"),
    ],
)
def test_verdicts_and_advice(site, name, device, status, advice):
    found = verdict(site, name, device)
    assert found.status == status
    assert advice in found.advice if advice else found.advice is None


def test_a_driver_older_than_the_code(site):
    found = verdict(site, "flash", "sm_120", driver=11040)
    assert found.status == "driver"
    assert "compute_90 code needs a driver for CUDA 1" in found.message
    assert "this one is for CUDA 11.4" in found.message
    assert verdict(site, "flash", "sm_120", driver=99000).status == "ptx"


def test_the_gpus_present_and_their_driver(site):
    env = machine.environment(cuda="sm_86", hip="gfx1100", cuda_version="11.4", hip_version="6.4")
    with pytest.raises(support.Failed, match="ended with 1") as failure:
        support.run(sys.executable, "-m", "polykern", "doctor", "--site", site, env=env)
    out = str(failure.value)
    assert re.search(r"cuda +11\.4\n +hip +6\.4\n", out)
    assert re.search(r"cuda:0 +sm_86 .*\n +hip:0 +gfx1100", out)
    assert "sm_86: no; its sm_80 code needs a driver for CUDA 1" in out
    assert "gfx1100: yes, with gfx1100" in out


def test_text_and_status(site, monkeypatch):
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "11.0.0")
    status, out, _ = command("doctor", "flash", "--site", site, "--device", "8.6,10.0")
    assert status == 0
    assert "  HSA_OVERRIDE_GFX_VERSION=11.0.0\n" in out
    assert out.endswith(
        "  flash 1.0: sm_80 sm_90a sm_100f compute_90\n"
        "    sm_86: yes, with sm_80\n"
        "    sm_100: yes, with sm_100f\n"
    )


def test_an_unreadable_package_gets_no_verdict(tmp_path):
    install(tmp_path, "cut", {"cut/k.so": samples.cuda_library().read_bytes()[:5000]})
    status, out, err = command("doctor", "--site", tmp_path, "--device", "sm_80")
    assert status == 1
    assert "sm_80: unknown" in out
    assert "cut/k.so: truncated" in err


def test_a_package_that_is_not_installed(site):
    status, _, err = command("doctor", "flask", "--site", site)
    assert (status, err) == (1, "polykern: no package named 'flask' is installed\n")


@pytest.mark.gpu
def test_this_machine_s_pytorch_runs_on_its_gpu():
    torch = pytest.importorskip("torch")
    status, found = report("doctor", "torch")
    assert found["devices"][0]["name"] == torch.cuda.get_device_name(0)
    assert found["packages"][0]["verdicts"][0]["status"] in ("runs", "partial")
    assert status == 0
