"""What only the cpu targets do: report faults, and share the host's threads."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import polykern
from device_support import CPU_TARGETS, cpu_library

CULPRIT = r"block \(2, 0, 0\), thread \(5, 0, 0\): "
FAULTS = {
    "divergent_barrier": r"block \(2, 0, 0\).* deadlock.* the lanes 0x20 wait at __syncthreads",
    "split_barriers": r"divergent barrier.*faults.cu:\d+ and at .*faults.cu:\d+",
    "mismatched_shuffles": r"block \(2, 0, 0\).* deadlock.* another kind of call",
    "lane_outside_mask": CULPRIT + "lane 5 is not in its own mask 0x1",
    "partial_grid_sync": "only part of the block is at pk::grid_sync",
    "block_skips_grid_sync": "another block ended without reaching pk::grid_sync",
    "misaligned_vector": CULPRIT + "misaligned access of 16 bytes",
    "failed_assert": CULPRIT + r".*faults.cu:\d+: assertion `!culprit` failed",
    "trap": CULPRIT + "the kernel trapped",
    "exception": CULPRIT + "thrown in a kernel",
}


@pytest.fixture(params=CPU_TARGETS)
def library(request):
    return polykern.load(cpu_library(), target=request.param)


def transposes(library, seed=0):
    x = np.random.default_rng(seed).random((200, 170), np.float32)
    out = np.empty((170, 200), np.float32)
    library.transpose(x, out)
    return np.array_equal(out, x.T)


def python(script, **environment):
    start = f"import numpy as np, os, polykern; library = polykern.load({str(cpu_library())!r})\n"
    return subprocess.run(
        [sys.executable, "-c", start + script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=60,
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_ends_its_launch_and_the_next_one_works(library, fault):
    with pytest.raises(polykern.OpError, match=FAULTS[fault]):
        library.commit(fault)
    assert transposes(library)


def test_grid_sync_needs_a_cooperative_launch(library):
    with pytest.raises(polykern.OpError, match=r"needs a launch with \.cooperative = true"):
        library.rotate_blocks(np.zeros((4, 32), np.int32), 1, cooperative=False)


def test_device_code_outside_a_launch_is_refused(library):
    with pytest.raises(polykern.OpError, match="outside a launch"):
        library.barrier_in_host_code()


def test_launches_past_the_limits_are_refused(library):
    with pytest.raises(polykern.Error, match="1024"):
        library.rotate_blocks(np.zeros((1, 1025), np.int32), 1)
    with pytest.raises(polykern.Error, match="cooperative"):
        library.rotate_blocks(np.zeros((2000, 1), np.int32), 1)
    with pytest.raises(polykern.Error, match="shared"):
        library.reverse_rows(np.zeros((1, 70_000), np.int32))


def test_threads_launch_at_once(library):
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda seed: transposes(library, seed), range(12)))


def test_a_forked_child_starts_its_own_threads():
    done = python("""
def rotates():
    values = np.arange(8 * 32, dtype=np.int32).reshape(8, 32)
    library.rotate_blocks(values, 1)
    return values[0, 0] == 32

assert rotates()
if (child := os.fork()) == 0:
    os._exit(0 if rotates() else 1)
assert os.waitpid(child, 0)[1] == 0 and rotates()
""")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("setting", "helpers"), [("1", 0), (" 3 ", 2)])
def test_the_number_of_threads_can_be_set(setting, helpers):
    done = python(
        """
x = np.zeros((512, 512), np.float32)
before = len(os.listdir("/proc/self/task"))
library.transpose(x, x.copy())
print(len(os.listdir("/proc/self/task")) - before)
""",
        POLYKERN_CPU_THREADS=setting,
    )
    assert done.stdout.split() == [str(helpers)], done.stderr


def test_a_bad_number_of_threads_is_quoted():
    done = python("library.reverse_rows(np.zeros((2, 2), np.int32))", POLYKERN_CPU_THREADS="many")
    assert "POLYKERN_CPU_THREADS is 'many'" in done.stderr
