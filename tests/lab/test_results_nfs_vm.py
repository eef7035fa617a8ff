"""Deliveries at once from two NFS clients, each with caches of its own that last ten minutes."""

import base64
import io
import json
import tarfile

import pytest

from tests.lab.harness.system import CHECKOUT

# An NFSv4 server recalls no delegation between mounts of one client, so each gets a network and a name of its own.
NETWORK = """
ip netns add client{n}
ip link add to{n} type veth peer name eth0 netns client{n}
ip address add 10.9.{n}.1/24 dev to{n}; ip link set to{n} up
ip -n client{n} address add 10.9.{n}.2/24 dev eth0; ip -n client{n} link set eth0 up
"""
MOUNTS = {
    "4.2": "nsenter --net=/run/netns/client{n} unshare --uts sh -ec"
    " 'hostname client{n}; mount -t nfs -o vers=4.2,actimeo=600 10.9.{n}.1:/export/4.2 /nfs/4.2/{n}'",
    "3": "mount -t nfs -o vers=3,nosharecache,actimeo=600 127.0.0.1:/export/3 /nfs/3/{n}",
}


@pytest.fixture(scope="module")
def server(vm):
    with tarfile.open(fileobj=(code := io.BytesIO()), mode="w:gz") as tar:
        for part in ("files/common", "plugins/module_utils"):
            for path in (CHECKOUT / part).rglob("*.py"):
                tar.add(path, f"ansible_collections/nodemend/hpc/{path.relative_to(CHECKOUT)}")
        tar.add(CHECKOUT / "tests/lab/checkpoints/two_clients.py", "two_clients.py")
    vm.on("vm", "sh", "-c", "base64 -d | tar -xzC /opt", input=base64.b64encode(code.getvalue()).decode())
    export = "/export -rw,sync,no_subtree_check,fsid=1,no_root_squash 127.0.0.1 10.9.0.0/16"
    vm.sh("vm", f"mkdir /export; echo '{export}' > /etc/exports; systemctl restart nfs-server")
    vm.write("vm", "/etc/systemd/network/0-clients.network", "[Match]\nName=to*\n[Link]\nUnmanaged=yes\n")
    vm.sh("vm", "networkctl reload\n" + NETWORK.format(n=0) + NETWORK.format(n=1))
    return vm


@pytest.mark.parametrize("version", MOUNTS)
def test_tasks_on_two_clients_lose_no_version_and_no_line(server, version):
    for n in (0, 1):
        server.sh("vm", f"mkdir -p /export/{version} /nfs/{version}/{n}; {MOUNTS[version].format(n=n)}")
    assert len(set(server.sh("vm", f"stat -c %d /nfs/{version}/*").split())) == 2
    assert not server.ok("vm", f"cd /nfs/{version}; flock 0/lock flock --nonblock 1/lock true")
    rounds = json.loads(server.sh("vm", f"python3 /opt/two_clients.py /nfs/{version} /export/{version}", timeout=900))
    tasks = [str(task) for task in range(8)]
    assert len(rounds) == 3
    for found in rounds:
        assert (found.pop("old.txt"), found.pop("new.txt")) == ("head\n" + "same\n" * 8, "same\n" * 8)
        for prefix in ("replaced", "created", "out/"):
            assert sorted(found.pop(name) for name in list(found) if name.startswith(prefix)) == tasks
        assert found == {}
