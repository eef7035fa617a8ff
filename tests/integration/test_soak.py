"""A short run of `make soak`: fifteen faults, drawn with a fixed seed."""

import os
import shutil
import stat
import sys
import tempfile
from pathlib import Path

import pytest

from tests.soak import random_faults


@pytest.mark.timeout(900)
def test_a_short_soak_breaks_no_promise():
    if os.geteuid() or not shutil.which("bindfs"):
        pytest.skip("the soak needs root and bindfs")
    if not all(above.stat().st_mode & stat.S_IXOTH for above in Path(sys.executable).resolve().parents):
        pytest.skip("the soak's user cannot reach this Python; remove .venv, and `make test` uses /usr/bin/python3")
    # Not pytest's own, which the jobs' user cannot enter.
    root = Path(tempfile.mkdtemp(prefix="nodemend-soak-"))
    verdict = random_faults.run_apart(root, seed=5, count=15)
    assert verdict["violations"] == [], f"the logs are in {root}"
    assert verdict["counts"]["jobs"] > 30
    shutil.rmtree(root)
