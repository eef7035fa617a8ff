"""The local cluster as `make up` provisions it, in a directory of its own."""

import json
import os
import re

from tests.integration.loopback import BIN, free_port
from tests.lab.harness.cluster import Cluster
from tests.lab.harness.system import CHECKOUT, run


def changes(done):
    """How many tasks changed something, by host."""
    return {host: int(count) for host, count in re.findall(r"(?m)^(\S+) +: ok=\d+ +changed=(\d+)", done.stdout)}


class LocalCluster(Cluster):
    """By default it runs the checkout's collection. `prefix` goes before every command."""

    def __init__(self, root, *, collection=CHECKOUT, ansible=(BIN / "ansible-playbook",), env=None, prefix=()):
        self.root, self.work, self.directory = root, root / "work", root / "cluster"
        self.work.mkdir(parents=True)
        self._ansible, self._prefix = [*ansible, "-i", collection / "inventories/local"], prefix
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "NODEMEND_"))},
            **({"ANSIBLE_CONFIG": str(CHECKOUT / "ansible.cfg")} if collection == CHECKOUT else {}),
            "ANSIBLE_HOME": str(root / "ansible"),
            "ANSIBLE_NOCOLOR": "1",
            "NODEMEND_CLUSTER": str(self.directory),
            "NODEMEND_PORT": str(free_port()),
            "NODEMEND_CONFIG": str(self.directory / "client.yml"),
            "PWD": str(self.work),
            **(env or {}),
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if hosts := [path.parent.name for path in self.directory.glob("*/install")]:
            self.playbook("uninstall", "--limit", ",".join(hosts), nodemend_remove_data=True, nodemend_end_jobs=True)

    def playbook(self, name, *arguments, check=True, **variables):
        command = [*self._ansible, f"nodemend.hpc.{name}", *arguments, "--extra-vars", json.dumps(variables)]
        return self._run(*command, check=check)

    def nodemend(self, *arguments, user=None, **options):
        """There is one user here, whoever is asked for."""
        return self._run(self.directory / "bin/nodemend", *arguments, **options)

    def output(self, job):
        return self.nodemend("logs", job).stdout

    def _run(self, *command, **options):
        return run(*self._prefix, *command, cwd=self.work, env=self.environment, **options)
