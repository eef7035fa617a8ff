"""The lab with two servers, s1 and s2, and PostgreSQL on db."""

from pathlib import Path

from tests.lab.harness.cluster import Cluster
from tests.lab.harness.hosts import Lab
from tests.lab.harness.system import obstacle


class StandbyLab(Lab):
    inventory = Path(__file__).with_name("inventory")


class Site(Cluster):
    runs = "/home/alice/runs"

    def __init__(self):
        super().__init__(StandbyLab())
        self.servers = {f"https://{name}:7411": name for name in ("s1", "s2")}

    def boot(self):
        self.machine.fetch("postgresql")
        self.machine.up(nodes=2, standby=True)

    def nodemend(self, *arguments, **options):
        return super().nodemend(*arguments, **{"user": "alice" if arguments[0] == "submit" else "root", **options})

    def read_runs(self):
        return self.machine.on("head", "cat", self.runs, check=False).stdout

    def harm(self, how, host):
        getattr(self.machine, how)(host)

    def mend(self, how, host):
        lab = self.machine
        {"kill": lab.start, "cut": lab.join, "freeze": lambda host: lab.freeze(host, False)}[how](host)

    def stands_by(self, host):
        url = f"https://{host}:7411/v1/whoami"
        return " leads" in self.machine.sh("head", f"curl -s -m 2 --cacert /etc/nodemend/ca.crt {url} || true")


def provisioned_site():
    """Fresh hosts after the molecule scenario's playbooks, for programs that run outside pytest."""
    if reason := obstacle():
        raise SystemExit(reason)
    site = Site()
    site.boot()
    for playbook in ("extensions/molecule/standby/prepare.yml", "nodemend.hpc.site"):
        site.machine.playbook(playbook)
    for node in site.machine.nodes:
        site.wait_for_node(node, "ready")
    return site
