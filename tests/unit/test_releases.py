"""Bundles on the controller, and releases on a host."""

import os
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.provision import releases
from ansible_collections.nodemend.hpc.plugins.plugin_utils import bundles

from tests.lab.harness.system import CHECKOUT
from tests.waiting import wait_for

ARM = bundles.Target("3.9", "aarch64", "2.17")


def write_wheel(directory, version, tag):
    with zipfile.ZipFile(directory / f"sample-{version}-{tag}.whl", "w") as wheel:
        wheel.writestr("sample.py", f"TAG = {tag!r}\n")
        info = f"sample-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: sample\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
        wheel.writestr(f"{info}/RECORD", "")


def install(root, name, libraries=()):
    """A release whose one command waits for its input to end."""
    source = root / "waiter.py"
    source.write_text("import sys\ndef main():\n    print(sys.stdin.read() or 'done')\n")
    with tarfile.open(root / "code.tar", "w") as archive:
        archive.add(source, source.name)
    release = root / "releases" / name
    releases.install(str(release), str(root / "code.tar"), list(map(str, libraries)), {"wait": "waiter"})
    return release


def test_the_code_bundle_is_reproducible_and_a_node_gets_no_server_code(tmp_path):
    first, second = (bundles.code("host", tmp_path / name) for name in "ab")
    assert first.read_bytes() == second.read_bytes()
    with tarfile.open(first) as archive:
        names = archive.getnames()
    assert "ansible_collections/nodemend/hpc/files/agent/main.py" in names
    assert not [name for name in names if "/files/server/" in name or name.endswith(".pyc")]


def test_releases_have_the_commands_of_the_wheel():
    scripts = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["scripts"]
    assert scripts.items() <= {name: f"{module}:main" for name, module in bundles.COMMANDS["server"].items()}.items()


def test_libraries_are_chosen_for_the_host_and_fetched_once(tmp_path, monkeypatch):
    monkeypatch.setattr(bundles, "requirements", lambda kind: ["sample"])
    write_wheel(tmp_path, 1, "cp39-cp39-manylinux2014_aarch64")
    write_wheel(tmp_path, 2, "cp39-cp39-manylinux_2_28_aarch64")
    write_wheel(tmp_path, 3, "cp311-cp311-manylinux2014_x86_64")
    bundle = bundles.libraries("host", ARM, tmp_path / "cache", tmp_path)
    with tarfile.open(bundle) as archive:
        assert b"manylinux2014_aarch64" in archive.extractfile("sample.py").read()
    with pytest.raises(NodemendError, match=r"no libraries for Python 3\.9 on ppc64le.*add the wheel"):
        bundles.libraries("host", bundles.Target("3.9", "ppc64le", "2.28"), tmp_path / "cache", tmp_path)
    monkeypatch.setattr(sys, "executable", "/no/pip/here")
    assert bundles.libraries("host", ARM, tmp_path / "cache", tmp_path) == bundle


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
