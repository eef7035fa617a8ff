"""Bundles of code and libraries, as the controller makes them."""

import sys
import tarfile
import zipfile

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.plugin_utils import bundles
from ansible_collections.nodemend.hpc.plugins.plugin_utils.wheels import Target

NEWER = f"3.{sys.version_info.minor + 1}"
ARM = Target("3.9", "aarch64", "2.17")


def write_wheel(directory, name, version, python=">=3.9", tag="py3-none-any", needs=()):
    """A double, with one line of code."""
    with zipfile.ZipFile(directory / f"{name}-{version}-{tag}.whl", "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{name}.py", f"VERSION = {version}")
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Python: {python}\n"
        wheel.writestr(f"{info}/METADATA", about + "".join(f"Requires-Dist: {each}\n" for each in needs))
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        wheel.writestr(f"{info}/RECORD", "")


def test_a_wheelhouse_gives_each_host_what_its_own_python_can_run(tmp_path):
    def bundled(python):
        path = bundles.libraries("host", Target(python, "x86_64", "2.34"), tmp_path / "cache", tmp_path)
        with tarfile.open(path) as archive:
            return archive.extractfile("pyghmi.py").read()

    for name in ("PyYAML", "ClusterShell", "psutil", "blake3", "requests"):
        write_wheel(tmp_path, name, 90)
    write_wheel(tmp_path, "pyghmi", 91, f">={NEWER}")
    assert bundled(NEWER) == b"VERSION = 91"
    with pytest.raises(NodemendError, match=r"Python 3\.9 .* add the wheel"):
        bundled("3.9")
    write_wheel(tmp_path, "pyghmi", 90)
    assert bundled("3.9") == b"VERSION = 90"


def test_the_code_bundle_is_reproducible_and_a_node_gets_no_server_code(tmp_path):
    first, second = (bundles.code("host", tmp_path / name) for name in "ab")
    assert first.read_bytes() == second.read_bytes()
    with tarfile.open(first) as archive:
        names = archive.getnames()
    assert "ansible_collections/nodemend/hpc/files/agent/main.py" in names
    assert not [name for name in names if "/files/server/" in name or name.endswith(".pyc")]


def test_libraries_are_chosen_for_the_host_and_fetched_once(tmp_path, monkeypatch):
    monkeypatch.setattr(bundles, "requirements", lambda kind: ["sample"])
    write_wheel(tmp_path, "sample", 1, tag="cp39-cp39-manylinux2014_aarch64")
    write_wheel(tmp_path, "sample", 2, tag="cp39-cp39-manylinux_2_28_aarch64")
    write_wheel(tmp_path, "sample", 3, tag="cp311-cp311-manylinux2014_x86_64")
    bundle = bundles.libraries("host", ARM, tmp_path / "cache", tmp_path)
    with tarfile.open(bundle) as archive:
        assert archive.extractfile("sample.py").read() == b"VERSION = 1"
    with pytest.raises(NodemendError, match=r"no libraries for Python 3\.9 on ppc64le.*add the wheel"):
        bundles.libraries("host", Target("3.9", "ppc64le", "2.28"), tmp_path / "cache", tmp_path)
    monkeypatch.setattr(sys, "executable", "/no/pip/here")
    assert bundles.libraries("host", ARM, tmp_path / "cache", tmp_path) == bundle


def test_what_a_library_needs_is_judged_by_the_hosts_python_and_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(bundles, "requirements", lambda kind: ["sample[wanted]", "shared"])
    needs = (
        "backport; python_full_version < '3.11'",
        "for-arm; platform_machine == 'aarch64'",
        "not-there; python_version >= '3.11'",
        "chosen; extra == 'wanted'",
        "not-chosen; extra == 'other'",
    )
    write_wheel(tmp_path, "sample", 1, needs=needs)
    write_wheel(tmp_path, "backport", 1, needs=["Shared < 2"])
    write_wheel(tmp_path, "shared", 2, needs=["dropped"])
    for name in ("shared", "for_arm", "chosen", "dropped"):
        write_wheel(tmp_path, name, 1)
    with tarfile.open(bundles.libraries("host", ARM, tmp_path / "cache", tmp_path)) as archive:
        found = {name: archive.extractfile(name).read() for name in archive.getnames() if name.endswith(".py")}
    assert found == {f"{name}.py": b"VERSION = 1" for name in ("sample", "backport", "for_arm", "chosen", "shared")}
