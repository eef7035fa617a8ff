"""What the tests of checkpoints do alike: give a job a directory, watch it, and hold it at gates."""

import json
import re
import secrets
from pathlib import Path

from tests.lab.harness.cluster import Cluster
from tests.lab.harness.hosts import Lab
from tests.lab.harness.system import CHECKOUT, obstacle
from tests.waiting import wait_for

PROGRAMS = Path(__file__).with_name("programs")
# The lab's hosts share one machine, so ranks may outnumber its cores.
YIELDING = "OMPI_MCA_mpi_yield_when_idle=1"
TWO_NODES = ("--nodes", "2", "--export", f"ALL,{YIELDING}")
VM_JOBS = "/sys/fs/cgroup/system.slice/nodemend-jobs.service"
LARGE = "truncate --size=11G large"
"""Makes a directory too large to copy."""


def gate(name):
    return f"echo at {name}; until test -e GATES/{name}; do sleep 0.1; done"


def provisioned_cluster():
    """Fresh hosts after site.yml, for programs that run outside pytest."""
    if reason := obstacle():
        raise SystemExit(reason)
    lab = Lab()
    lab.up()
    lab.playbook("nodemend.hpc.site")
    cluster = Cluster(lab)
    for node in lab.nodes:
        cluster.wait_for_node(node, "ready")
    return cluster


def vm_cluster(vm):
    """The virtual machine after site.yml, as its own file server."""
    vm.playbook("nodemend.hpc.site", "-i", CHECKOUT / "tests/lab/vm-storage-inventory.yml")
    cluster = Cluster(vm, "vm")
    cluster.wait_for_node("vm", "ready", timeout=300)
    return cluster


class Job:
    """One of alice's jobs, submitted from a new directory that holds the test programs."""

    def __init__(self, cluster, *arguments, before="true", home="/home/alice"):
        self.cluster, self.machine, self.login = cluster, cluster.machine, cluster.login
        name = secrets.token_hex(4)
        self.directory, self.gates = f"{home}/{name}", f"{home}/{name}-gates"
        files = {path.name: path.read_text() for path in PROGRAMS.iterdir() if path.is_file()}
        write = "import json, sys\nfor name, text in json.load(sys.stdin).items(): open(name, 'w').write(text)"
        script = f'mkdir {self.directory} {self.gates}; cd {self.directory}; python3 -c "$0"; chmod +x *.sh'
        script += f"; touch deleted-later; {before}"
        self.machine.on(self.login, "bash", "-ec", script, write, input=json.dumps(files), user="alice", cwd="/")
        words = [str(word).replace("GATES", self.gates) for word in arguments]
        self.id = cluster.submit(*words, cwd=self.directory)

    def show(self):
        return self.cluster.query("job", self.id)

    def nodemend(self, command, *arguments, **options):
        return self.cluster.nodemend(command, self.id, *arguments, user="alice", **options)

    def sh(self, script):
        """As alice, in the submit directory."""
        return self.machine.sh(self.login, script, user="alice", cwd=self.directory)

    def open_gates(self, *names):
        self.sh(f"cd {self.gates}; touch {' '.join(map(str, names))}")

    def output(self):
        """Less a warning that Open MPI prints at random, when its child is quicker than itself."""
        return re.sub(r".*plm:[rs]sh: Warning: setpgid.*\n", "", self.nodemend("logs").stdout)

    def events(self, kind):
        return [event["message"] for event in self.cluster.query("events", "--job", self.id) if event["kind"] == kind]

    def checkpoint(self):
        return json.loads(self.nodemend("checkpoint", "--json").stdout)

    def wait_for(self, condition, what, timeout=120):
        """`condition` gets the job as `nodemend job --json` shows it. The job must not end meanwhile."""

        def holds():
            seen = self.show()
            if seen["ended"]:
                raise RuntimeError(f"job {self.id} ended before {what}: {seen}\n{self.output()}")
            assert condition(seen), seen
            return seen

        return wait_for(holds, f"job {self.id}: {what}", timeout, every=0.3)

    def wait_for_output(self, text, **options):
        self.wait_for(lambda _: text in self.output(), f"it printed {text!r}", **options)
        return self.show()

    def wait_for_restore(self, count=1, **options):
        self.wait_for(lambda _: len(self.events("job_restored")) >= count, "it was restored", **options)
        return self.show()

    def wait_for_end(self, state="completed", timeout=300):
        try:
            return self.cluster.wait_for_job(self.id, state, timeout=timeout)
        except RuntimeError as error:
            raise RuntimeError(f"{error}\n{self.output()}") from None


def roll_back(job):
    """In the virtual machine, end the attempt without a word, as a crash of its node would."""
    holder = f"ps -o ppid= $(sort -n {VM_JOBS}/{job.id}.*/job/cgroup.procs | head -1)"
    restored = len(job.events("job_restored"))
    job.machine.sh("vm", f"kill -KILL $({holder})")
    job.wait_for_restore(restored + 1, timeout=600)


def counter(cluster, *options, **settings):
    """counter.sh, waiting at 400."""
    job = Job(cluster, *(options or ["--checkpointable"]), "counter.sh", "GATES", **settings)
    job.wait_for_output("at 400")
    return job


def expect_unbroken_count(job):
    """Let counter.sh finish, and compare what it leaves with what an unbroken run does."""
    job.open_gates(400, 650)
    seen = job.wait_for_end()
    assert job.output() == "at 400\nat 650\n500\ndone\n"
    assert job.sh("cat numbers").split() == [str(number) for number in range(1, 1001)]
    programs = {path.name for path in PROGRAMS.iterdir() if path.is_file()}
    assert set(job.sh("ls -A").split()) == {*programs, "numbers", "renamed"}
    return seen
