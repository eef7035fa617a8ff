"""Follows docs/molecule.md, with the files that the page shows."""

import os
import re
import shutil

import pytest

from tests.integration.loopback import BIN, free_port
from tests.lab.harness.system import CHECKOUT, run


@pytest.mark.slow
def test_a_site_tests_its_own_repair(tmp_path):
    shutil.copytree(CHECKOUT / "inventories/local", tmp_path / "molecule/default/inventory")
    shutil.copytree(CHECKOUT / "tests/story/playbooks", tmp_path / "playbooks")
    (tmp_path / "checks.d").mkdir()
    shutil.copy(CHECKOUT / "tests/story/licence", tmp_path / "checks.d")
    shown = re.findall(r"(?ms)^`(molecule/\S+)`.*?^```yaml\n(.*?)^```", (CHECKOUT / "docs/molecule.md").read_text())
    assert len(shown) == 4
    for name, text in shown:
        (tmp_path / name).write_text(text)
    own = {"PATH": f"{BIN}:{os.environ['PATH']}", "ANSIBLE_HOME": str(tmp_path), "NODEMEND_PORT": str(free_port())}
    run("molecule", "test", cwd=tmp_path, env={**os.environ, **own})
