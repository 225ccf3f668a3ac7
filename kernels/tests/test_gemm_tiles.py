"""The grouped GEMM's choice of tile, and the code that each target gets. None needs a GPU."""

import pytest

import polykern
import polykern_kernels as kernels
from building import GPU_TARGETS
from gemm_cases import BF16, check, sample

FAMILIES = ["gemm"]


@pytest.fixture
def tile(machine):
    def tile(target, units, groups, m, n, k, **options):
        return kernels.grouped_gemm_tile(target, units, groups, (groups * m, k), n, **options)

    return tile


on_cpu = pytest.mark.parametrize("machine", ["cpu"], indirect=True)


@on_cpu
@pytest.mark.parametrize(("target", "units"), [("gfx942", 304), ("gfx950:xnack-", 256)])
def test_amd_takes_small_tiles_until_large_ones_fill_the_device(tile, target, units):
    groups = units // 16
    assert tile(target, units, groups, 1, 4096, 7168) == "mfma_256x256"
    assert tile(target, units + 1, groups, 1, 4096, 7168) == "mfma_128x128"
    assert tile(target, units, groups - 1, 256, 4096, 7168) == "mfma_128x128"
    assert tile(target, units, groups - 1, 257, 4096, 7168) == "mfma_256x256"
    assert tile(target, units, 1, 16, 256, 64) == "mfma_256x256"
    assert tile(target, units, 2, 16, 256, 64) == "mfma_128x128"


@on_cpu
def test_amd_counts_the_rows_of_one_group(tile):
    """Counting all the rows would find 2048 large tiles where there are 256."""
    assert tile("gfx942", 304, 8, 512, 4096, 2048) == "mfma_128x128"
    assert tile("gfx950", 256, 8, 512, 4096, 2048) == "mfma_256x256"
    # For tn they are the columns of a, whatever the groups' sizes.
    assert tile("gfx942", 304, 8, 9999, 4096, 512, layout="tn") == "mfma_128x128"
    assert tile("gfx942", 304, 8, 1, 4096, 513, layout="tn") == "mfma_256x256"


@on_cpu
def test_amd_with_ragged_columns_or_blocks_of_scales(tile):
    large = "gfx942", 304, 8, 4096
    assert tile(*large, 4096, 7168) == "mfma_256x256"
    assert tile(*large, 4096 + 128, 7168) == tile(*large, 4095, 7168) == "mfma_256x128"
    assert tile(*large, 4096, 7168, dtype="float8_e4m3fnuz") == "mfma_256x256"
    assert tile(*large, 4096, 7168, dtype="float8_e4m3fnuz", blockwise=True) == "mfma_128x128"


@on_cpu
@pytest.mark.parametrize(
    ("n", "k", "options", "pipelined"),
    [
        (4104, 7176, {}, True),
        (4100, 7168, {}, False),
        (4096, 7172, {}, False),
        (4096, 7168, {"layout": "nn"}, True),
        (4096, 7184, {"dtype": "float8_e5m2"}, True),
        (4096, 7176, {"dtype": "float8_e5m2"}, False),
        (4096, 7168, {"dtype": "float8_e5m2", "layout": "nn"}, False),
    ],
)
def test_hopper_uses_wgmma_wherever_tma_can_feed_it(tile, n, k, options, pipelined):
    chosen = tile("sm_90a", 132, 8, 4096, n, k, **options)
    assert chosen == ("wgmma_256x256" if pipelined else "mma_128x128")


@on_cpu
@pytest.mark.parametrize(
    ("groups", "m", "n", "k", "below", "above"),
    [
        (32, 27, 4096, 7168, "64x128", "128x128"),
        (32, 54, 4096, 7168, "128x128", "176x128"),
        (32, 97, 4096, 7168, "176x128", "192x256"),
        (32, 193, 4096, 7168, "192x256", "256x256"),
        # Up to these heights, the smaller tile fills the 132 SMs in one wave.
        (2, 513, 2816, 2048, "176x128", "256x256"),
        (2, 1153, 2816, 2048, "192x256", "256x256"),
    ],
)
def test_hopper_takes_taller_tiles_for_taller_groups(tile, groups, m, n, k, below, above):
    assert tile("sm_90a", 132, groups, m - 1, n, k) == f"wgmma_{below}"
    assert tile("sm_90a", 132, groups, m, n, k) == f"wgmma_{above}"


@on_cpu
def test_hopper_counts_its_own_units_and_has_no_wide_tile_for_fp8(tile):
    assert tile("sm_90a", 132, 2, 1024, 2816, 2048) == "wgmma_192x256"
    assert tile("sm_90a", 114, 2, 1024, 2816, 2048) != "wgmma_192x256"
    assert tile("sm_90a", 132, 2, 1024, 2816, 2048, dtype="float8_e4m3fn") == "wgmma_176x128"


@on_cpu
def test_other_targets(tile):
    for target in ["sm_89", "sm_90", "sm_100f", "sm_120", "compute_90"]:
        assert tile(target, 148, 8, 512, 4096, 2048) == "mma_128x128"
    for target in ["sm_86", "gfx90a", "gfx1100", "cpu"]:
        assert tile(target, 148, 8, 512, 4096, 2048) == "plain_64x64"
    with pytest.raises(polykern.ArgumentError, match="at least one unit"):
        tile("cpu", 0, 8, 512, 4096, 2048)


@pytest.mark.parametrize("rows", [3, 90, 700])
def test_the_trace_shows_the_selectors_choice(machine, rows):
    units = 1 if "cpu" in machine.target else polykern.devices()[0].units
    sizes = machine.target, units, 2, 2 * rows, 16, 24
    expected = machine.library.grouped_gemm_tile(*sizes, "nt", BF16, False)
    assert check(machine, sample(BF16, "nt", [rows - 1, rows + 1], 16, 24)) == expected


@pytest.mark.parametrize("target", GPU_TARGETS)
def test_machine_code(listings, target):
    code = listings("gemm", target)
    core, instruction = ("MfmaCore", "v_mfma_.*") if "gfx" in target else ("MmaCore", "[HQ]MMA.*")
    tiled = [kernel for kernel in code if core in kernel.name]
    assert len(tiled) == (12 if "gfx" in target else 4)
    assert all(kernel.count(instruction) and kernel.load_bytes[16] for kernel in tiled)
    pipelined = [kernel for kernel in code if "pipelined_kernel" in kernel.name]
    assert len(pipelined) == (10 if target == "sm_90a" else 0)
    for kernel in pipelined:
        assert kernel.count("UTMALDG.*") and kernel.count("UTMASTG.*") and not kernel.local_bytes
        # An assembler that is short of registers waits after each instruction instead of each step.
        assert kernel.count("[HQ]GMMA.*") >= 2 * kernel.count(r"WARPGROUP\.DEPBAR.*") > 0
