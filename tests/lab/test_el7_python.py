"""A host with no Python gets one. The lab's own, repacked, is the double of a standalone build."""

import hashlib

import pytest

from tests.lab.builds.helpers import changes

REPACK = """
name=$(basename "$(realpath /usr/bin/python3)")
mkdir -p python/bin python/lib
mv /usr/bin/$name python/bin/python3
mv /usr/lib/$name python/lib
tar -czf /var/tmp/python.tar.gz python
rm -r python
"""


@pytest.mark.slow
def test_a_host_without_python_becomes_manageable(bare_lab, tmp_path):
    lab = bare_lab
    lab.sh("n1", REPACK)
    tarball = tmp_path / "python.tar.gz"
    tarball.write_bytes(lab.path("n1", "/var/tmp/python.tar.gz").read_bytes())
    ping = ("ansible", "-i", lab.inventory, "n1", "-m", "ping", "-e", "ansible_python_interpreter=auto_silent")
    assert lab.controller(*ping, check=False).returncode

    def play(**variables):
        variables["source_build_cache"] = str(tmp_path)
        return lab.playbook("nodemend.hpc.el7_python", "--limit=n1,n2", variables=variables, check=False).stdout

    assert "set nodemend_python_tarball" in play()
    assert f"expected {'0' * 64}" in play(nodemend_python_tarball=str(tarball), nodemend_python_sha256="0" * 64)
    digest = hashlib.sha256(tarball.read_bytes()).hexdigest()
    assert "failed=1" not in play(nodemend_python_tarball=str(tarball), nodemend_python_sha256=digest)
    assert "/usr/local/bin/python3." in lab.controller(*ping).stdout
    assert not lab.ok("n2", "test -e /opt/nodemend-python")
    assert changes(play()) == 0
