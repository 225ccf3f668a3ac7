import json
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polykern._paths import ROOT
from polykern.errors import TargetError
from polykern.targets import known_targets, lookup, parse_targets

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)

NAMES = [
    *known_targets(),
    *["sm_90a", "compute_90", "compute_90a", "sm_100a", "sm_100f", "compute_120f", "cpu:wave64"],
    *["gfx942:xnack+", "gfx942:xnack-", "gfx950:sramecc+:xnack-", "gfx9-4-generic:xnack+"],
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("8.0+PTX;9.0a", "sm_80 compute_80 sm_90a"),
        ("9.0a 10.0", "sm_90a sm_100"),
        ("9.0a+PTX", "sm_90a compute_90a"),
        ("9.0 + ptx", "sm_90 compute_90"),
        ("90", "sm_90 compute_90"),
        ("90-real;100f", "sm_90 sm_100f compute_100f"),
        ("80-VIRTUAL", "compute_80"),
        ("SM90A, sm-100, sm_90+PTX", "sm_90a sm_100 sm_90 compute_90"),
        ("Hopper;ampere", "sm_90 compute_90 sm_80 sm_86 compute_86"),
        ("Ampere+Tegra", "sm_87"),
        ("gfx942:xnack+:sramecc-", "gfx942:sramecc-:xnack+"),
        ("gfx942: xnack+ gfx950", "gfx942:xnack+ gfx950"),
        ('["cpu:wave32", "CPU:WAVE64"]', "cpu cpu:wave64"),
        ("\ufeff\u201csm_90\u201d\u00a0gfx942\r\n", "sm_90 gfx942"),
        ("sm_80\\;sm_90", "sm_80 sm_90"),
        (["sm_90", "8.0 gfx942"], "sm_90 sm_80 gfx942"),
        ("all-major", "sm_75 sm_80 sm_90 sm_100 sm_120 compute_120"),
        ("all", "sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_103 sm_120 sm_121 compute_120"),
    ],
)
def test_spellings(text, expected):
    assert parse_targets(text) == expected.split()


@pytest.mark.parametrize(
    ("typo", "nearest"),
    [
        ("9.0.a", "sm_90a"),
        ("sm_90f", "sm_90a"),
        ("sm_80a", "sm_80"),
        ("8.9a", "sm_89"),
        ("gfx924", "gfx942"),
        ("gfx1100:xnack+", "gfx1100"),
        ("gfx942:xnak+", "gfx942:xnack+"),
        ("Hoper", "hopper"),
        ("cpu:wave46", "cpu:wave64"),
        ("natve", "native"),
    ],
)
def test_a_typo_is_quoted_with_the_nearest_name(typo, nearest):
    with pytest.raises(TargetError, match=f"'{re.escape(typo)}'.*mean '{re.escape(nearest)}'"):
        parse_targets(f"sm_90 {typo} gfx942")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ;, ", "empty"),
        ("OFF", "name the targets"),
        ("gfx942:xnack+:xnack-", "both on and off"),
        ("gfx942+PTX", "unknown target"),
        ("sm_90 " * 20000, "at most"),
    ],
    ids=range(5),
)
def test_refusals(text, cause):
    with pytest.raises(TargetError, match=cause):
        parse_targets(text)


def test_unlisted_devices():
    text = "7.0 GFX906:xnack-:sramecc+ gfx942"
    assert parse_targets(text, unlisted=True) == ["sm_70", "gfx906:sramecc+:xnack-", "gfx942"]
    with pytest.raises(TargetError, match=r"'7\.0'"):
        parse_targets(text)
    with pytest.raises(TargetError, match="'gfx94'"):
        parse_targets("gfx94", unlisted=True)


def test_native():
    present = ["sm_90", "gfx942:sramecc+:xnack-", "sm_90"]
    assert parse_targets("Native cpu", present=lambda: present) == ["sm_90", "gfx942", "cpu"]
    with pytest.raises(TargetError, match="no GPU"):
        parse_targets("native cpu", present=list)


@seeded
@given(
    st.lists(
        st.tuples(
            st.sampled_from(NAMES),
            st.sampled_from([str, str.upper, str.title, repr, json.dumps]),
            st.text(" \t\r\n,;", min_size=1, max_size=3),
        ),
        min_size=1,
    )
)
def test_typing_habits_change_nothing(entries):
    text = "".join(habit(name) + gap for name, habit, gap in entries)
    assert parse_targets(text) == list(dict.fromkeys(name for name, _, _ in entries))


@seeded
@given(st.text(max_size=12) | st.from_regex(r"(sm_|gfx|cpu)?[0-9.af:+-]{0,6}", fullmatch=True))
def test_any_text_gives_canonical_names_or_a_target_error(text):
    try:
        names = parse_targets(text)
    except TargetError as error:
        assert str(error).isprintable()
    else:
        assert names == parse_targets(names) == [lookup(name).name for name in names]


def test_slugs_are_distinct_identifiers():
    slugs = {lookup(name).slug for name in NAMES}
    assert len(slugs) == len(NAMES)
    assert all(slug.isidentifier() for slug in slugs)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gfx942", "PK_HIP=1 PK_WARP_SIZE=64 PK_FP8_FNUZ=1 PK_GFX=0x942 __GFX9__=1 PK_SM=0"),
        ("gfx950", "PK_FP8_FNUZ=0 PK_FP8_NATIVE=1 PK_SHARED_BYTES=163840"),
        ("gfx11-generic", 'PK_WARP_SIZE=32 PK_GFX=0x1100 __GFX11__=1 PK_FAMILY="gfx11"'),
        ("gfx9-4-generic", "PK_GFX=0x942 PK_FP8_NATIVE=0"),
        ("compute_90a", 'PK_TARGET="compute_90a" PK_SM_ARCH_SPECIFIC=1 PK_SM_FAMILY_SPECIFIC=1'),
        ("sm_103f", 'PK_FAMILY="sm_100" PK_SM=103 PK_SM_ARCH_SPECIFIC=0 PK_SM_FAMILY_SPECIFIC=1'),
        ("cpu:wave64", "PK_CPU=1 PK_CUDA=0 PK_WARP_SIZE=64 PK_FP8_NATIVE=0"),
    ],
)
def test_defines(name, expected):
    assert set(expected.split()) <= {f"{k}={v}" for k, v in lookup(name).defines.items()}


@pytest.fixture
def user_rows(tmp_path, monkeypatch):
    path = tmp_path / "my tärgets.json"
    monkeypatch.setenv("POLYKERN_TARGETS_FILE", str(path))
    return path


def test_a_user_adds_a_row(user_rows):
    row = {"warp_size": 32, "shared_kib": 100, "fp8": "ocp"}
    user_rows.write_text(json.dumps({"SM_107": row}) + "\r\n", encoding="utf-8-sig")
    assert parse_targets("10.7f+PTX") == ["sm_107f", "compute_107f"]
    assert lookup("sm_107").shared_bytes == 102400


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "cannot read"),
        ("[]", "one JSON object"),
        ('{"sm_90a": {}}', "plain processor"),
        ('{"gfx1150": {"warp_size": 32, "fp8": "none"}}', "lacks shared_kib"),
        ('{"gfx1150": {"warp_size": 48}}', "32 or 64, not 48"),
        ('{"gfx1150": {"warp": 32}}', "unknown key 'warp'"),
    ],
)
def test_a_bad_row_names_its_fault(user_rows, text, cause):
    user_rows.write_text(text)
    with pytest.raises(TargetError, match=cause):
        parse_targets("sm_90")


def test_cmake_can_run_it_on_the_standard_library_alone():
    code = """
import sys, types
sys.modules["polykern"] = package = types.ModuleType("polykern")  # As cmake/run.py does.
package.__path__ = sys.argv[1:]
import polykern.build.steps, polykern.targets, polykern.toolchain
"""
    subprocess.run([sys.executable, "-I", "-S", "-c", code, ROOT / "python/polykern"], check=True)
