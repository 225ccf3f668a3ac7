"""The CUDA and HIP back ends on the stand-in drivers: devices, drivers, slices and launches."""

import os
import struct
import threading

import pytest

import polykern
from standins import driver
from standins.arrays import Plain
from standins.machine import each_platform, load_probe, on, probe, run, twins

lib = pytest.fixture(load_probe)

LAUNCH = {"cuda": "cuLaunchKernel", "hip": "hipModuleLaunchKernel"}


def problems():
    return {found.platform: found.problem for found in polykern.drivers()}


@on(
    cuda="sm_80 sm_100 sm_131",
    hip="gfx942:sramecc+:xnack- gfx950:sramecc+:xnack+ gfx1100",
    cuda_version="13.1",
    hip_version="7.2",
)
def test_the_facts_of_each_device():
    assert [
        (str(d), d.target, d.units, d.warp_size, d.shared_bytes >> 10, d.l2_bytes >> 20, d.fp8)
        for d in polykern.devices()
    ] == [
        ("cuda:0", "sm_80", 100, 32, 163, 40, "none"),
        ("cuda:1", "sm_100", 101, 32, 227, 41, "ocp"),
        ("cuda:2", "sm_131", 102, 32, 99, 42, "unknown"),
        ("hip:0", "gfx942:sramecc+:xnack-", 100, 64, 64, 40, "fnuz"),
        ("hip:1", "gfx950:sramecc+:xnack+", 101, 64, 160, 41, "ocp"),
        ("hip:2", "gfx1100", 102, 32, 64, 42, "none"),
    ]
    assert [polykern.device(name).name for name in ("cuda:1", "hip:2")] == [
        "NVIDIA stand-in 1",
        "AMD stand-in 2",
    ]
    assert [(d.version, d.problem) for d in polykern.drivers()] == [("13.1", ""), ("7.2", "")]
    # A context costs each GPU hundreds of megabytes.
    assert {call.kind for call in driver.take()} == {"start", "query"}


@on(cuda="sm_90 sm_100 sm_131", hip="gfx950 gfx942:sramecc+:xnack-")
def test_both_vendors_at_once_and_only_chosen_slices_start(lib):
    codes = {
        "hip:1": "gfx942:xnack-",
        "cuda:1": "sm_100a",
        "hip:0": "gfx950",
        "cuda:0": "sm_90a",
        "cuda:2": "compute_90",
    }
    assert {device: lib.target_for(device) for device in codes} == codes
    assert not driver.take().of("register")
    for device, code in codes.items():
        lib.fill(Plain(device))
        assert driver.take().of("register", "launch").column("kind", "code") == [
            ("register", code),
            ("launch", code),
        ]
    for device, code in codes.items():
        target, _, starts = polykern.load(lib.path).facts(device=device)
        assert (target, starts) == (code, 1)
    assert not driver.take().of("register")


@on(cuda="sm_90", hip="gfx942")
def test_a_call_opens_only_its_own_driver(lib):
    lib.fill(polykern.Array.empty(64))
    assert driver.take() == []
    lib.fill(Plain("hip:0"))
    assert all(call.function.lstrip("_").startswith("hip") for call in driver.take())


@each_platform
@twins
def test_identical_gpus_share_a_slice_and_load_a_kernel_once_each(lib, platform):
    for index in (0, 1, 1, 0):
        lib.fill(Plain(f"{platform}:{index}"))
    calls = driver.take()
    assert len(calls.of("register")) == 1
    assert calls.of("load").column("device") == [0, 1]
    assert calls.of("launch").column("device", "status") == [(0, 0), (1, 0), (1, 0), (0, 0)]
    with pytest.raises(polykern.DriverError, match=f"no device {platform}:2; the driver shows 2"):
        lib.fill(Plain(f"{platform}:2"))


@each_platform
@twins
def test_a_call_without_arrays_runs_on_the_current_device(lib, platform):
    only = polykern.load(lib.path, lib.target_for(platform))
    only.launch()
    driver.make_current(platform, 1)
    only.launch()
    only.launch(device=f"{platform}:0")
    assert driver.take().of("launch").column("device") == [0, 1, 0]


@on(cuda="sm_90")
def test_a_kernel_is_loaded_again_for_each_context(lib):
    out, cuda = Plain("cuda:0"), driver.library("cuda")
    lib.fill(out)
    assert driver.current("cuda") is None
    thread = threading.Thread(target=lib.fill, args=[out])
    thread.start()
    thread.join()
    cuda.cuDevicePrimaryCtxReset_v2(0)
    lib.fill(out)
    assert driver.take().of("load", "launch").column("kind", "status") == [
        (kind, 0) for kind in ("load", "launch", "launch", "load", "launch")
    ]

    cuda.standin_push_new_context(0)
    driver.take()
    lib.fill(out)
    assert driver.take().of("switch", "load", "launch").column("kind", "status") == [
        ("load", 0),
        ("launch", 0),
    ]


@on(cuda="sm_90", cuda_version="11.8", hip="gfx942", hip_version="5.7")
def test_old_drivers(lib):
    assert [str(device) for device in polykern.devices()] == ["cuda:0"]
    assert lib.target_for("cuda:0") is None
    with pytest.raises(polykern.NoCodeError, match=r"sm_90a: .*CUDA 1\d\.0.* supports 11\.8; upd"):
        lib.fill(Plain("cuda:0"))
    assert lib.explain("cuda:0").endswith("\nIts code suits this GPU, but not this driver.")
    with pytest.raises(polykern.DriverError, match=r"is HIP 5\.7, and polykern needs 6\.2"):
        lib.fill(Plain("hip:0"))
    assert not driver.take().of("register", "launch")


@pytest.mark.parametrize(
    ("version", "verdict"), [("6.3", "generic code needs HIP 6.4, and"), ("7.0", "chosen")]
)
def test_generic_code_needs_a_runtime_that_knows_it(tmp_path, version, verdict):
    def scenario():
        assert f"gfx11-generic: {verdict}" in polykern.load(path).explain("hip:0")

    path = tmp_path / "libgeneric.so"
    path.write_bytes(probe().read_bytes().replace(b"=gfx942:xnack-", b"=gfx11-generic"))
    run(scenario, hip="gfx1151", hip_version=version)


@on(cuda="", hip="")
def test_drivers_without_devices(lib):
    assert polykern.devices() == []
    assert problems() == {"cuda": "no NVIDIA GPU is visible", "hip": "no AMD GPU is visible"}
    assert all(found.version for found in polykern.drivers())
    assert lib.facts()[0] == "cpu"
    with pytest.raises(polykern.DriverError, match="no NVIDIA GPU is visible; no AMD GPU"):
        polykern.device("gpu")


@on(cuda="sm_90", hip="gfx942", env={"STANDIN_CUDA_STUB": 1})
def test_the_toolkits_stub_is_no_driver(lib):
    assert "stub: install the NVIDIA driver" in problems()["cuda"]
    assert [str(device) for device in polykern.devices()] == ["hip:0"]
    assert lib.facts()[0] == "gfx942"


@on(cuda="sm_90")
def test_a_driver_that_fails_to_start_is_tried_again(lib):
    with driver.failing("cuInit", 803):
        assert polykern.devices() == []
        assert problems()["cuda"] == "cuInit failed: the stand-in refuses (error 803)"
    assert lib.facts()[0] == "sm_90a"


@each_platform
@twins
def test_a_launchs_sizes_and_parameters(lib, platform):
    out = Plain(f"{platform}:1")
    os.environ["STANDIN_PARAMS"] = "8 4"
    lib.fill(out, 2.5)
    lib.launch((2, 3, 4), (5, 6, 7), shared_bytes=8, device=platform, stream=9)
    lib.launch((0, 1, 1), device=platform)
    lib.chevrons(out, stream=9)
    fill, sized, chevrons = driver.take().of("launch")
    assert fill.params == [struct.pack("<Q", out.address).hex(), struct.pack("<f", 2.5).hex()]
    assert (sized.grid, sized.block, sized.shared_bytes) == ([2, 3, 4], [5, 6, 7], 8)
    assert (sized.function, sized.stream) == (LAUNCH[platform], 9)
    assert (chevrons.device, chevrons.stream, chevrons.grid) == (1, 9, [2, 1, 1])


@each_platform
@twins
def test_a_warm_call_only_asks_for_the_device_and_launches(lib, platform):
    driver.make_current(platform, 1)
    out = polykern.Array.empty(64, device=platform)
    lib.fill(out)
    driver.take()
    lib.fill(out)
    queries = 2 if platform == "cuda" else 1  # Whether there is a context, and then which.
    assert driver.take().column("kind") == ["query"] * queries + ["launch"]


@each_platform
@twins
def test_shared_memory_up_to_the_devices_limit(lib, platform):
    os.environ["STANDIN_STATIC_SHARED"] = "1024"
    most = polykern.device(platform).shared_bytes - 1024
    for index in (0, 1):
        for size in (0, 50_000, most, most):
            lib.launch(shared_bytes=size, device=f"{platform}:{index}")
    calls = driver.take()
    assert calls.of("launch").column("status") == [0] * 8
    assert calls.of("opt-in").column("device") == ([0, 1] if platform == "cuda" else [])
    with pytest.raises(polykern.OpError, match=f"static arrays leave {most}"):
        lib.launch(shared_bytes=most + 1, device=platform)
    with pytest.raises(polykern.OpError, match=f"{platform}:0 has {most + 1024}"):
        lib.launch(shared_bytes=most + 1025, device=platform)
    assert not driver.take().of("launch")


@on(cuda="sm_90")
def test_clusters_and_cooperative_and_dependent_launches(lib):
    cases = [
        (cluster, cooperative, dependent)
        for cluster in ([1, 1, 1], [2, 1, 1], [1, 2, 4], [16, 1, 1])
        for cooperative in (False, True)
        for dependent in (False, True)
    ]
    for case in cases:
        lib.launch((16, 2, 4), (2, 3, 4), case[0], 60_000, *case[1:], stream=7)
    launches = driver.take().of("launch")
    assert launches.column("cluster", "cooperative", "dependent") == cases
    rest = launches.column("grid", "block", "shared_bytes", "stream", "status")
    assert rest == [([16, 2, 4], [2, 3, 4], 60_000, 7, 0)] * len(cases)


@on(cuda="sm_86", hip="gfx942")
def test_gpus_without_hoppers_launches(lib):
    for device, refusal in ("cuda", "clusters need sm_90"), ("hip", "gfx942 has no clusters"):
        with pytest.raises(polykern.OpError, match=refusal):
            lib.launch(grid=(2, 1, 1), cluster=(2, 1, 1), device=device)
        lib.launch(dependent=True, device=device)
        assert driver.take().of("launch").column("dependent", "status") == [(0, 0)]


@each_platform
@twins
def test_the_largest_cooperative_grid(lib, platform):
    device = f"{platform}:1"
    blocks = lib.resident(256, 60_000, device=device)
    assert blocks == 101 * 8
    lib.launch((blocks, 1, 1), (256, 1, 1), cooperative=True, device=device, stream=3)
    assert driver.take().of("launch").column("cooperative", "stream") == [(1, 3)]
    with pytest.raises(polykern.DriverError, match=r"launch: .* \(error 720\)"):
        lib.launch((blocks + 1, 1, 1), (256, 1, 1), cooperative=True, device=device)


@each_platform
@twins
def test_a_failed_launch_raises_and_the_next_one_works(lib, platform):
    out = Plain(f"{platform}:1")
    chevrons = "hipLaunchKernel" if platform == "hip" else LAUNCH["cuda"]
    for op, function in (lib.fill, LAUNCH[platform]), (lib.chevrons, chevrons):
        with driver.failing(function, 2), pytest.raises(polykern.DriverError, match="failed"):
            op(out)
        # HIP's last error is shared, and PyTorch would raise it as its own.
        assert driver.library("hip").hipGetLastError() == 0
        op(out)
    assert driver.take().of("launch").column("status") == [2, 0, 2, 0]
