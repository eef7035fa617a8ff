"""One job, as each engine runs it, and the doubles that the blcr engine needs."""

import yaml

from tests.lab.builds.helpers import HERE
from tests.lab.checkpoints.jobs import Job
from tests.waiting import wait_for

PROGRAM = "/shared/phases.py"
STEERING = "/run/blcr-double"
# Not on PATH, as with a module that the job's script loads.
OPEN_MPI = "/opt/openmpi-double/bin"
MPIRUN = f"PATH={OPEN_MPI}:$PATH; exec mpirun"
WAYS = {
    "criu": ["--engine=criu", "--", PROGRAM, "GATES"],
    "app": ["--engine=app", "--checkpoint-signal=USR1@0", "--", PROGRAM, "GATES", "--restart-file"],
    "blcr": ["--engine=blcr", "--", PROGRAM, "GATES"],
    "blcr-mpi": ["--engine=blcr", "--nodes=2", "--", "sh", "-c", f"{MPIRUN} {PROGRAM} GATES"],
}
INSTALL_DOUBLES = f"""
mkdir -p {OPEN_MPI}; install -d -m 1777 {STEERING}; readlink /proc/1/ns/pid > {STEERING}/pid-namespace
for name in modprobe cr_run cr_checkpoint cr_restart; do ln -sf /shared/double.py /usr/local/sbin/$name; done
for name in mpirun orted ompi-checkpoint ompi-restart; do ln -sf /shared/double.py {OPEN_MPI}/$name; done
"""


def use_engine(lab, cluster, way):
    """Make every node offer the engine, and see each run a job with it."""
    engine = way.partition("-")[0]
    lab.write("head", PROGRAM, (HERE / "phases.py").read_text(), mode="755")
    lab.write("head", "/shared/double.py", (HERE / "blcr_commands_double.py").read_text(), mode="755")
    for node in lab.nodes:
        lab.sh(node, INSTALL_DOUBLES)
        path = lab.path(node, "/etc/nodemend/agent.yml")
        config = yaml.safe_load(path.read_text())
        if engine not in ("app", config["checkpoints"]["engine"]):
            # Hosts that need BLCR have no cgroup v2. Its tests come last in each file.
            path.write_text(yaml.safe_dump({**config, "checkpoints": {"engine": engine}, "cgroup": None}))
            lab.sh(node, "systemctl restart nodemend-agent")

    # It is refused while a node lacks the engine, and waits while one is proving it.
    probe = ("submit", "--wait", f"--engine={engine}", f"--nodes={len(lab.nodes)}", "--", "true")
    lab.sh("head", "mkdir -p empty", user="alice")

    def proved():
        done = cluster.nodemend(*probe, user="alice", cwd="/home/alice/empty", check=False, timeout=120)
        assert done.returncode == 0, done.stderr
        return True

    wait_for(proved, f"all nodes to offer {engine}", 30, every=0.5)


class Phases(Job):
    """phases.py, which has done its first phase."""

    def __init__(self, cluster, *arguments):
        super().__init__(cluster, *arguments)
        self.ranks = range(2 if "--nodes=2" in arguments else 1)
        self.do_phase(0)

    def do_phase(self, phase):
        self.open_gates(phase)
        waiting = " && ".join(f"grep -qx {phase + 1} .waiting-{rank}" for rank in self.ranks)

        def done(seen):
            return self.machine.ok("head", waiting, user="alice", cwd=seen["directory"])

        return self.wait_for(done, f"it had done phase {phase}")

    def go_on_as_new_job(self):
        self.id = self.cluster.submit("--from-checkpoint", self.id, "--time=10m", cwd=self.directory)

    def expect_unbroken_run(self):
        self.open_gates(1, 2)
        seen = self.wait_for_end()
        said = [line for line in self.output().splitlines() if "mpirun: Forwarding signal" not in line]
        assert sorted(said) == [f"rank {rank} phase {phase}" for rank in self.ranks for phase in range(3)], said
        names = {f"{name}-{rank}" for name in ("numbers", "new-name") for rank in self.ranks}
        assert set(self.sh("ls | grep -E -- '-[0-9]'").split()) == names
        for rank in self.ranks:
            assert self.sh(f"cat numbers-{rank}").split() == [str(number) for number in range(1, 1001)]
        return seen
