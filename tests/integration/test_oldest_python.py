"""A node on the oldest Python that we support, with libraries that pip fetches for it."""

import os
import subprocess

import pytest

from tests.local_cluster import LocalCluster

IMPORT_ALL = """
import importlib, pathlib, pyghmi.ipmi.command
from ansible_collections.nodemend import hpc
root = pathlib.Path(list(hpc.__path__)[0])
for path in root.glob("*/**/*.py"):
    name = ".".join([hpc.__name__, *path.relative_to(root).with_suffix("").parts])
    importlib.import_module(name.removesuffix(".__init__"))
"""


@pytest.mark.slow
def test_a_node_on_python_3_9_runs_a_job(tmp_path):
    ask = f"{os.environ.get('OLDEST_PYTHON', 'python3.9')} -c 'import sys; print(sys.executable)'"
    status, python = subprocess.getstatusoutput(ask)
    if status:
        pytest.skip("needs python3.9, or its path in OLDEST_PYTHON")
    (tmp_path / "old.ini").write_text(f"n1 ansible_python_interpreter={python}")
    with LocalCluster(tmp_path) as cluster:
        cluster.playbook("site", "-i", tmp_path / "old.ini", "--limit", "head,n1")
        assert cluster.output(cluster.submit("--wait", "--", "echo", "fine")) == "fine\n"
        release = cluster.directory / "n1/install/current"
        assert (release / "lib/python3.9").is_dir()
        subprocess.run([release / "bin/python", "-Ic", IMPORT_ALL], check=True)
        subprocess.run([release / "bin/nodemend", "nodes"], env=cluster.environment, check=True)
