"""The oldest that we support: SQLite under the server, and Python on a node, with libraries that pip fetches for it."""

import os
import sqlite3
import subprocess

import pytest

from tests import oldest
from tests.local_cluster import LocalCluster

IMPORT_ALL = """
import importlib, pathlib, pyghmi.ipmi.command
from ansible_collections.nodemend import hpc
root = pathlib.Path(list(hpc.__path__)[0])
for path in root.glob("*/**/*.py"):
    name = ".".join([hpc.__name__, *path.relative_to(root).with_suffix("").parts])
    importlib.import_module(name.removesuffix(".__init__"))
"""


def test_make_test_gives_every_server_on_loopback_sqlite_3_34():
    if os.environ.get("LD_LIBRARY_PATH") != str(oldest.SQLITE):
        pytest.skip("needs LD_LIBRARY_PATH=$(python -m tests.oldest), as in `make test`")
    assert sqlite3.sqlite_version == "3.34.1"


def test_a_node_on_python_3_9_runs_a_job(tmp_path):
    if not oldest.PYTHON.exists():
        pytest.skip("needs `python -m tests.oldest`, which `make test` runs")
    (tmp_path / "old.ini").write_text(f"n1 ansible_python_interpreter={oldest.PYTHON}")
    with LocalCluster(tmp_path) as cluster:
        cluster.playbook("site", "-i", tmp_path / "old.ini", "--limit", "head,n1")
        assert cluster.output(cluster.submit("--wait", "--", "echo", "fine")) == "fine\n"
        release = cluster.directory / "n1/install/current"
        assert (release / "lib/python3.9").is_dir()
        subprocess.run([release / "bin/python", "-Ic", IMPORT_ALL], check=True)
        subprocess.run([release / "bin/nodemend", "nodes"], env=cluster.environment, check=True)
