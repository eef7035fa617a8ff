"""Releases on a host."""

import os
import subprocess
import tarfile
import tomllib

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.provision import releases
from ansible_collections.nodemend.hpc.plugins.plugin_utils import bundles

from tests.lab.harness.system import CHECKOUT
from tests.waiting import wait_for


def install(root, name, libraries=()):
    """A release whose one command waits for its input to end."""
    source = root / "waiter.py"
    source.write_text("import sys\ndef main():\n    print(sys.stdin.read() or 'done')\n")
    with tarfile.open(root / "code.tar", "w") as archive:
        archive.add(source, source.name)
    release = root / "releases" / name
    releases.install(str(release), str(root / "code.tar"), list(map(str, libraries)), {"wait": "waiter"})
    return release


def test_releases_have_the_commands_of_the_wheel():
    scripts = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["scripts"]
    assert scripts.items() <= {name: f"{module}:main" for name, module in bundles.COMMANDS["server"].items()}.items()


def test_a_command_runs_from_an_awkward_path_whatever_the_users_environment(tmp_path):
    root = tmp_path / "it's a path"
    root.mkdir()
    command = install(root, "one") / "bin/wait"
    done = subprocess.run(
        [command], input="", env={"PYTHONHOME": "/nowhere"}, capture_output=True, text=True, check=True
    )
    assert done.stdout == "done\n"


def test_pruning_keeps_what_is_new_needed_or_running(tmp_path):
    for name in ("old", "new"):
        (tmp_path / "libraries" / name).mkdir(parents=True)
    for age, name in enumerate("abcdef"):
        release = install(tmp_path, name, [tmp_path / "libraries" / ("old" if name == "a" else "new")])
        os.utime(release, (age, age))
    with subprocess.Popen([tmp_path / "releases/b/bin/wait"], stdin=subprocess.PIPE):
        wait_for(lambda: releases.running(str(tmp_path)))
        releases.prune(str(tmp_path), {str(tmp_path / "releases/c")})
    assert sorted(os.listdir(tmp_path / "releases")) == list("bcdef")
    assert os.listdir(tmp_path / "libraries") == ["new"]


def test_somebody_elses_command_is_not_replaced(tmp_path):
    (tmp_path / "nodemend").write_text("mine")
    with pytest.raises(NodemendError, match="move it away"):
        releases.point(str(tmp_path / "nodemend"), "/opt/nodemend/current/bin/nodemend")
    assert (tmp_path / "nodemend").read_text() == "mine"
