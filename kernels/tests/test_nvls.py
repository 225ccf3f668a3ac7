"""The NVLS path and its check at set-up, against a model of the switch."""

import itertools

import numpy as np
import pytest

import comm_reference as reference
import polykern
from building import PROJECT, run
from machines import Cpu, assert_same_bits
from polykern_kernels import _library
from ranks import Threads

E4M3 = "float8_e4m3fn"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("switch") / "libswitch.so"
    options = "-t", "cpu", "-X", "cpu=-O0", "-I", PROJECT / "src", "-I", PROJECT / "include"
    places = "-o", path, "--build-dir", path.parent / "build"
    run("polykern", "build", PROJECT / "tests/simulated_switch.cu", *options, *places)
    return polykern.load(path)


@pytest.fixture
def machine(library, monkeypatch):
    monkeypatch.setattr(_library, "load", lambda: library)
    library.set_defect("none")
    machine = Cpu("cpu", library)
    yield machine
    machine.check_guards()


def check(ranks, dtype, count, make, **options):
    """Returns the algorithms used. The sums are exact, so their order does not matter."""
    rng = np.random.default_rng(count)
    values = [rng.integers(-1, 2, count).astype(dtype) for _ in range(ranks.size)]
    x = make(values)
    with polykern.trace() as launches:
        ranks.each(lambda rank: ranks[rank].all_reduce(x[rank], out=x[rank], **options))
    for each in x:
        assert_same_bits(each, reference.all_reduce(values))
    return {launch.variant for launch in launches}


@pytest.mark.parametrize("size", [2, 8])
def test_slices_tails_and_staging(machine, size):
    with Threads(machine, size, staging_bytes=8192) as ranks:
        assert ranks[0].nvls == "fp8"
        for dtype, count, make in itertools.product(
            ["float32", "bfloat16", E4M3], [0, 3, 2503], [ranks.put, ranks.symmetric]
        ):
            assert check(ranks, dtype, count, make, algorithm="nvls") == {"nvls"}


@pytest.mark.parametrize(
    ("defect", "level"),
    [
        ("none", "fp8"),
        ("wrong_fp8_sums", "basic"),
        ("wrong_sums", "none"),
        ("cannot_bind_last", "none"),
    ],
)
def test_only_what_agrees_with_the_peers_is_used(machine, defect, level):
    machine.library.set_defect(defect)
    with Threads(machine, 3) as ranks:
        assert [ranks[rank].nvls for rank in range(3)] == [level] * 3
        assert check(ranks, "float32", 17_000, ranks.put) == {
            "one_shot" if level == "none" else "nvls"
        }
        assert check(ranks, E4M3, 66_000, ranks.put) == {"nvls" if level == "fp8" else "one_shot"}
        assert ranks[0].plan(66_000, E4M3, accumulate="float32") == ("one_shot", "float32")


def test_an_array_that_got_no_multicast_is_staged(machine):
    with Threads(machine, 2) as ranks:
        machine.library.set_defect("cannot_bind_last")
        assert check(ranks, "float16", 999, ranks.symmetric, algorithm="nvls") == {"nvls"}


def test_one_rank_can_turn_it_off_for_all(machine):
    ranks = Threads(machine, 2)
    for communicator in ranks.each(lambda rank: ranks.connect(rank, nvls=rank == 0)):
        with communicator:
            assert communicator.nvls == "none"
