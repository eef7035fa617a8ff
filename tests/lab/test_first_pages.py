"""A newcomer's path through each of the manual's first pages, typed as it stands there."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.lab.harness.cluster import Cluster
from tests.waiting import wait_for

CHECKOUT = Path(__file__).parents[2]
pytestmark = pytest.mark.slow


class Reader:
    """Types a page's commands in their order. The lab's inventory says only how its hosts are reached."""

    def __init__(self, lab, page, desk):
        self.lab, self.desk, self.names = lab, desk, {}
        self.text = (CHECKOUT / "docs" / page).read_text()
        self.commands = [line for line in re.findall(r"^\$ (.*)", self.text, re.M) if line != "pip install ."]
        shutil.copytree(CHECKOUT / "inventories/lab/group_vars", desk / "group_vars")

    def file(self, name):
        return re.search(rf"```\w+\n((?:#!.*\n)?# {name}\n[^`]*)```", self.text)[1]

    def type(self, start, shows=""):
        """The next command. One that has something to show is repeated until it does."""
        line = self.commands.pop(0)
        assert line.startswith(start)
        for shown, real in self.names.items():
            line = re.sub(rf"\b{shown}\b", real, line) if not line.startswith("tail") else line

        def typed():
            output = self._run(line)
            assert re.search(shows, output, re.S), output
            return [output]

        (output,) = wait_for(typed, line, timeout=60, every=0.3) if shows else typed()
        print(f"$ {line}\n{output[-1500:]}", flush=True)
        return output

    def _run(self, line):
        program, *words = shlex.split(line.replace("hosts.ini", f"{self.desk}/hosts.ini"))
        if program == "ssh":
            return self.lab.sh(words[0], " ".join(words[1:]))
        if program in ("ansible-playbook", "tests/lab/lab"):
            return self.lab.controller(program, *words).stdout
        return self.lab.sh("head", f"mkdir -p trial; cd trial; {line}", user="alice", timeout=300)

    def save(self, name):
        if name.endswith(".ini"):
            (self.desk / name).write_text(self.file(name))
        else:
            self.lab.write("head", f"trial/{name}", self.file(name), user="alice")

    def expect_a_rescue(self):
        self.type("nodemend wait")
        self.type("nodemend events", "job_restored")
        self.type("tail", "step 60, total 1830")


def test_an_operator_with_nothing_comes_to_a_repair_and_a_researcher_to_a_rescue(lab_machine, tmp_path):
    lab_machine.up()
    operator = Reader(lab_machine, "start-cluster.md", tmp_path / "operator")
    operator.save("hosts.ini")
    operator.type("ansible-playbook")
    operator.type("ssh head nodemend nodes", "ready.*ready.*ready")
    operator.type("nodemend submit")
    assert operator.type("nodemend logs") in lab_machine.nodes
    operator.type("ssh n2 umount")
    operator.type("ssh head nodemend nodes", "n2 +gated.*/shared is not mounted")
    operator.type("ssh head nodemend repairs", "remount.*repaired")
    operator.type("ssh head nodemend web", ":7411/sign-in#")
    assert not operator.commands

    researcher = Reader(lab_machine, "start-job.md", tmp_path / "researcher")
    researcher.save("count.sh")
    researcher.names["1"] = researcher.type("nodemend submit")
    researcher.names["n1"] = re.search(r"nodes: +(\w+)", researcher.type("nodemend job", "protected: +yes"))[1]
    researcher.type("tests/lab/lab kill")
    researcher.expect_a_rescue()
    steps = [line.split()[1] for line in lab_machine.sh("head", "cat trial/count.out", user="alice").splitlines()]
    assert steps == [f"{step}," for step in range(1, 61)]
    rescued, again = researcher.names.pop("1"), researcher.type("nodemend submit")
    researcher.type("tail", "step 60, total 1830")
    print(lab_machine.sh("head", f"nodemend job {rescued}; nodemend job {again}; nodemend report"))
    for job in (Cluster(lab_machine).query("job", number) for number in (rescued, again)):
        assert job["attempts"] > 1 and job["cpu_seconds"] > 0 and job["peak_memory"] > 0
    assert not researcher.commands


def test_an_operator_with_slurm_comes_to_a_repair_and_a_rescue(lab_machine, tmp_path):
    lab_machine.up()
    site = {"site_slurm_hosts": "all", "site_slurm_lines": ["NodeName=n3 CPUs=4", "Prolog=/etc/slurm/site-prolog"]}
    lab_machine.playbook("extensions/molecule/slurm/prepare.yml", variables=site)
    operator = Reader(lab_machine, "start-slurm.md", tmp_path / "operator")
    operator.save("hosts.ini")
    operator.type("ansible-playbook")
    operator.type("ssh head nodemend nodes", "ready.*ready.*ready")
    operator.type("ansible-playbook")
    operator.type("ssh n2 umount")
    operator.type("ssh head sinfo", "n2:nodemend: mount:/shared")
    operator.type("ssh head nodemend repairs", "remount.*repaired")
    operator.save("count.sh")
    operator.type("sbatch")
    operator.names["n1"] = re.search(r"\bn\d\b", operator.type("nodemend jobs", r"running +[1-5]\ds"))[0]
    operator.type("ssh head nodemend drain")
    operator.expect_a_rescue()
    operator.type("ssh head nodemend resume")
    assert not operator.commands
