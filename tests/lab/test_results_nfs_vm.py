"""Deliveries at once through two NFS mounts, each with caches of its own that last ten minutes."""

import base64
import io
import json
import tarfile

import pytest

from tests.lab.harness.system import CHECKOUT


@pytest.fixture(scope="module")
def server(vm):
    with tarfile.open(fileobj=(code := io.BytesIO()), mode="w:gz") as tar:
        for part in ("files/common", "plugins/module_utils"):
            for path in (CHECKOUT / part).rglob("*.py"):
                tar.add(path, f"ansible_collections/nodemend/hpc/{path.relative_to(CHECKOUT)}")
        tar.add(CHECKOUT / "tests/lab/checkpoints/two_clients.py", "two_clients.py")
    vm.on("vm", "sh", "-c", "base64 -d | tar -xzC /opt", input=base64.b64encode(code.getvalue()).decode())
    export = "/export 127.0.0.1(rw,sync,no_subtree_check,fsid=1,no_root_squash)"
    vm.sh("vm", f"mkdir /export; echo '{export}' > /etc/exports; systemctl restart nfs-server")
    return vm


@pytest.mark.parametrize("version", ["4.2", "3"])
def test_tasks_on_two_clients_lose_no_version_and_no_line(server, version):
    mount = f"mount -t nfs -o vers={version},nosharecache,actimeo=600 127.0.0.1:/export/{version} /nfs/{version}"
    server.sh("vm", f"mkdir -p /export/{version} /nfs/{version}/0 /nfs/{version}/1; {mount}/0; {mount}/1")
    assert len(set(server.sh("vm", f"stat -c %d /nfs/{version}/*").split())) == 2
    rounds = json.loads(server.sh("vm", f"python3 /opt/two_clients.py /nfs/{version} /export/{version}", timeout=900))
    tasks = [str(task) for task in range(8)]
    assert len(rounds) == 3
    for found in rounds:
        assert (found.pop("old.txt"), found.pop("new.txt")) == ("head\n" + "same\n" * 8, "same\n" * 8)
        for prefix in ("replaced", "created", "out/"):
            assert sorted(found.pop(name) for name in list(found) if name.startswith(prefix)) == tasks
        assert found == {}
