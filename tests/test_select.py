"""The rule for which code runs on which device."""

import json
import random
from pathlib import Path

import pytest

import polykern
from polykern.targets import known_targets

CASES = json.loads(Path(__file__).with_name("select_cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["why"])
def test_case(case):
    assert polykern.select(case["device"], case["available"]) == case["expect"]
    assert polykern.select(case["device"], reversed(case["available"])) == case["expect"]


@pytest.mark.parametrize(
    ("device", "available", "expected"),
    [
        ("sm_107", ["sm_100a", "sm_100f", "compute_100"], "sm_100f"),
        ("sm_130", ["sm_120", "compute_120f", "compute_90"], "compute_90"),
        ("gfx1153", ["gfx1151", "gfx11-generic"], "gfx11-generic"),
        ("sm_87", ["sm_80", "sm_86", "compute_80"], "compute_80"),
        ("sm_89", ["sm_87", "sm_80"], "sm_80"),
        ("sm_103", ["sm_101", "sm_101f"], None),
        ("sm_90", ["cpu", "lto_90", "sm_", ""], None),
        ("cpu", ["sm_90", "cpu:wave64", "cpu"], "cpu"),
        (" SM_90\n", ["sm_80", " Sm_90A "], " Sm_90A "),
    ],
)
def test_unlisted_devices_tegra_and_odd_spellings(device, available, expected):
    assert polykern.select(device, available) == expected


def test_the_choice_always_runs_and_ignores_order():
    rng = random.Random(0)
    names = known_targets()
    names += [name + suffix for name in names if name.startswith("sm_1") for suffix in "af"]
    names += [name.replace("sm", "compute") for name in names if name.startswith("sm")]
    names += ["gfx942:xnack-", "gfx942:sramecc+", "gfx950:xnack+"]
    devices = [name for name in known_targets() if "generic" not in name]
    for _ in range(2000):
        device = rng.choice(devices)
        device += ":sramecc+:xnack-" if device.startswith("gfx9") else ""
        available = rng.sample(names, rng.randrange(12))
        fitting = [name for name in available if polykern.refusal(device, name) is None]
        chosen = polykern.select(device, available)
        assert chosen in fitting if fitting else chosen is None
        assert chosen == polykern.select(device, sorted(fitting))


@pytest.mark.parametrize(
    ("device", "target", "reason"),
    [
        ("sm_103", "sm_100a", "only on sm_100"),
        ("sm_120", "sm_100", "10.x family"),
        ("sm_75", "compute_80", "sm_80 or newer"),
        ("gfx942:xnack+", "gfx942:xnack-", "needs xnack-, and the device reports xnack+"),
        ("gfx942", "gfx942:xnack-", "reports no xnack"),
        ("gfx90a", "gfx9-generic", "not a member"),
        ("gfx942", "sm_90", "NVIDIA"),
    ],
)
def test_refusals_say_why(device, target, reason):
    assert reason in polykern.refusal(device, target)


def test_a_device_that_is_no_target_is_quoted():
    with pytest.raises(polykern.ArgumentError, match="'H100'"):
        polykern.select("H100", ["sm_90"])
