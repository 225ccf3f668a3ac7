import os
import shutil
import sys
import tempfile
import uuid

import pytest

import support

# The JAX that polykern supports needs Python 3.11.
collect_ignore = ["test_jax.py", "test_xla.py"] if sys.version_info < (3, 11) else []


def pytest_configure(config):
    # A developer's own list would override the targets that tests declare.
    os.environ.pop("POLYKERN_TARGETS", None)
    os.environ.setdefault("POLYKERN_TEST_SESSION", uuid.uuid4().hex)
    # Name a folder in this variable to keep the builds, and rebuild only what changed.
    if support.BUILD_DIR not in os.environ:
        folder = os.environ[support.BUILD_DIR] = tempfile.mkdtemp(prefix="polykern-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not support.gpus():
        pytest.skip("needs a GPU, and this machine has none")
