import sys
import tarfile
import zipfile

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.plugin_utils import bundles

NEWER = f"3.{sys.version_info.minor + 1}"


def write_wheel(directory, name, version, python):
    """A double, with one line of code."""
    with zipfile.ZipFile(directory / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{name}.py", f"VERSION = {version}")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Python: {python}\n"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def test_a_wheelhouse_gives_each_host_what_its_own_python_can_run(tmp_path):
    def bundled(python):
        path = bundles.libraries("host", bundles.Target(python, "x86_64", "2.34"), tmp_path / "cache", tmp_path)
        with tarfile.open(path) as archive:
            return archive.extractfile("pyghmi.py").read()

    for name in ("PyYAML", "ClusterShell"):
        write_wheel(tmp_path, name, 90, ">=3.9")
    write_wheel(tmp_path, "pyghmi", 91, f">={NEWER}")
    assert bundled(NEWER) == b"VERSION = 91"
    with pytest.raises(NodemendError, match=r"Python 3\.9 .* add the wheel"):
        bundled("3.9")
    write_wheel(tmp_path, "pyghmi", 90, ">=3.9")
    assert bundled("3.9") == b"VERSION = 90"
