"""Short runs of `make soak`: fifteen faults, drawn with a fixed seed, and half a minute beside a careless user."""

import os
import shutil
import stat
import sys
import tempfile
from pathlib import Path

import pytest

from tests.lab.harness.system import obstacle
from tests.needs import need
from tests.soak import random_faults
from tests.soak.careless import run as careless


@pytest.fixture
def root():
    """Not pytest's own directory, which the jobs' users cannot enter. A test that fails leaves it."""
    if os.geteuid():
        pytest.skip("the soak needs root")
    if not all(above.stat().st_mode & stat.S_IXOTH for above in Path(sys.executable).resolve().parents):
        pytest.skip("the soak's user cannot reach this Python; remove .venv, and `make test` uses /usr/bin/python3")
    return Path(tempfile.mkdtemp(prefix="nodemend-soak-"))


@pytest.mark.timeout(900)
def test_a_short_soak_breaks_no_promise(root):
    need("bindfs")
    verdict = random_faults.run_apart(root, seed=5, count=15)
    assert verdict["violations"] == [], f"the logs are in {root}"
    assert verdict["counts"]["jobs"] > 30
    shutil.rmtree(root)


# The mark puts it among the tests that run one at a time, so that both of its medians meet the same load.
@pytest.mark.lab
def test_a_careless_user_hurts_no_other_user_no_node_and_not_the_server(root):
    if reason := obstacle():
        pytest.skip(reason)
    verdict = careless.run_apart(root, seed=0, seconds=30)
    print(verdict)
    assert verdict["violations"] == [], f"the logs are in {root}"
    shutil.rmtree(root)
