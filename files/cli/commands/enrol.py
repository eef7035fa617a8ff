"""Join this machine to the cluster, with an invitation on standard input.

Run it as root on a machine whose image was provisioned with nodemend_enrols: true. A stateless node runs it by itself.

examples:
  nodemend enrol < /run/invitation
  nodemend enrol --name cloud-17 < /run/invitation
"""

from __future__ import annotations

import argparse
import os
import socket
import sys

import yaml

from ....plugins.module_utils.client import Client
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.provision import credentials, daemons, files
from ....plugins.module_utils.yaml_file import read_yaml

PATIENCE = 120
"""At boot the network may still be coming up."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", help="the node's name; default: the short host name")
    parser.add_argument("--config", default="/etc/nodemend/agent.yml", metavar="FILE", help="the agent's config")


def run(args: argparse.Namespace) -> int:
    config = read_yaml(args.config)
    if not isinstance(config, dict) or not {"server", "ca", "credential", "state_dir"} <= config.keys():
        raise NodemendError(f"{args.config} is not an agent's config: it needs server, ca, credential and state_dir")
    invitation = "" if sys.stdin.isatty() else sys.stdin.buffer.read(200).decode("utf-8-sig", "replace").strip()
    if not invitation:
        raise NodemendError("standard input holds no invitation; make one with `nodemend invitation create`")
    name = args.name or socket.gethostname().partition(".")[0]
    systemd = not config.get("single_user")
    if systemd and not credentials.digest_of(config["credential"]):
        # A start that waits its turn in this boot would find the new credential, and report before its state is back.
        daemons.systemctl("stop", "nodemend-agent.service")
    # The secret is on the disk before the server hears of it, so a second try after any failure is the same request.
    digest = credentials.digest_of(config["credential"]) or credentials.make(config["credential"], None)
    client = Client(config["server"], config["ca"], lambda: "", patience=PATIENCE, proxy=config.get("proxy"))
    machine = {"invitation": invitation, "name": name, "sha256": digest, "stateless": bool(config.get("stateless"))}
    for file, text in client.post("/v1/enrol", machine)["kept"].items():
        if not os.path.exists(path := os.path.join(config["state_dir"], os.path.basename(file))):
            os.makedirs(config["state_dir"], exist_ok=True)
            files.apply(files.Wanted(path, "0600", secret=text))
    files.apply(files.Wanted(args.config, "0600", secret=yaml.safe_dump({**config, "name": name}, sort_keys=False)))
    if systemd and daemons.systemctl("restart", "nodemend-agent.service").returncode:
        raise NodemendError(f"{name} has joined, but its agent did not start; see journalctl -u nodemend-agent")
    print(name)
    return 0
