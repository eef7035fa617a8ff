"""Gives the lab a licence server on `head`, under the names `licences` and `licences.example`."""

from pathlib import Path

import yaml

from tests.waiting import wait_for


def start_licence_server(lab):
    lab.write("head", "/root/licence_server.py", Path(__file__).with_name("licence_server.py").read_text())
    lab.sh("head", "systemd-run python3 /root/licence_server.py")
    lab.each(lambda host: lab.sh(host, f"echo {lab.address('head')} licences.example licences >> /etc/hosts"))


def set_licence_servers(cluster, *services):
    """What `site.yml` would make of `nodemend_server_settings.checkpoints.licence_servers`, in less time."""
    path = cluster.machine.path("head", "/etc/nodemend/server.yml")
    config = yaml.safe_load(path.read_text())
    config.setdefault("checkpoints", {})["licence_servers"] = list(services)
    path.write_text(yaml.safe_dump(config))
    cluster.machine.sh("head", "systemctl restart nodemend-server")
    # After a restart the server allows a node that it has yet to hear a long silence.
    wait_for(lambda: all(node["last_seen"] for node in cluster.query("nodes")), "the nodes to report")
