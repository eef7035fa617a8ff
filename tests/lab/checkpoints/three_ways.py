"""Runs ordinary job scripts three ways: plainly, checkpointed, and checkpointed with their node killed.

A script lies in `scripts/`, and starts in a directory that holds all of them. It finds in its environment:

    OUTSIDE   an empty directory of its own on the shared file system
    GATE      a command. The script runs `$GATE saved` where it may be checkpointed, and later `$GATE lost` where it may
              be killed. What it does between the two must be rolled back.
"""

import json
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path

from tests.lab.checkpoints.jobs import LARGE, YIELDING, Job
from tests.waiting import wait_for

SCRIPTS = Path(__file__).with_name("scripts")
WAYS = ("plain", "checkpointed", "killed")
PARTNER, VICTIM, SPARE, SLOTS = "n1", "n2", "n3", 4
GATE = '#!/bin/sh\necho "at $1"\nuntil ls "${0%/*}" | grep -qx "$1"; do sleep 0.1; done\n'
SURVEY = """
import fnmatch, hashlib, json, os, sys
token, tops, ignored = json.load(sys.stdin)
found = {}
for top in tops:
    for directory, directories, files in os.walk(top):
        for path in (os.path.join(directory, name) for name in directories + files):
            if not any(fnmatch.fnmatch(os.path.relpath(path, top), pattern) for pattern in ignored):
                data = b"" if os.path.isdir(path) or os.path.islink(path) else open(path, "rb").read()
                data = os.readlink(os.fsencode(path)) if os.path.islink(path) else data
                data = data.replace(token.encode(), b"RUN")
                text = data.decode("latin-1") if len(data) < 2000 else hashlib.sha256(data).hexdigest()
                found[path.replace(token, "RUN")] = [oct(os.lstat(path).st_mode), text]
print(json.dumps(found))
"""


@dataclass(frozen=True)
class Script:
    name: str
    """Of its file."""
    nodes: int = 1
    """1 or 2."""
    slots: int = 1
    """On each node."""
    options: tuple = ()
    """For the two checkpointed ways. OUTSIDE stands for that directory."""
    ignored: tuple = ()
    """Patterns for files that two plain runs would not leave alike, such as logs with times."""
    before: str = "true"
    """Run before the submission, in the job's directory and with OUTSIDE set."""


PROJECT_FILES = Script(
    "project-files.sh",
    ignored=("large",),
    before=f"{LARGE}; echo earlier | tee own.log $OUTSIDE/runs.log input-{{saved,lost,ended}}",
)


@dataclass
class Outcome:
    """What a user has once the job has ended. The part of a path that differs between runs reads RUN."""

    status: tuple
    output: str
    files: dict
    job: dict = field(compare=False, repr=False)
    restores: list = field(compare=False, repr=False)


class Run(Job):
    """One script, one way."""

    def __init__(self, cluster, script, way):
        self.cluster, self.machine, self.login, self.script = cluster, cluster.machine, cluster.login, script
        self.token = secrets.token_hex(6)
        self.directory, self.outside = f"/home/alice/{self.token}", f"/shared/{self.token}"
        self.gates = f"/shared/{self.token}-gates"
        prepare = f"""
            mkdir {self.outside} {self.gates}; cat > {self.gates}/gate; chmod +x {self.gates}/gate
            cp -r /shared/scripts {self.directory}; cd {self.directory}; export OUTSIDE={self.outside}; {script.before}
        """
        self.machine.sh(self.login, prepare, input=GATE, user="alice")
        if way != "killed":
            self.open_gates("saved", "lost")
        options = {"plain": (), "checkpointed": ("--checkpoint-every=2s",), "killed": ("--checkpointable",)}[way]
        options += tuple(each.replace("OUTSIDE", self.outside) for each in script.options if options)
        self.id = self.submit(way, options)

    def submit(self, way, options):
        script = self.script
        return self.cluster.submit(
            *(f"--nodes={script.nodes}", f"--tasks-per-node={script.slots}", *options),
            *(() if way == "killed" else (f"--exclude={VICTIM}",)),
            f"--export=ALL,{YIELDING},OUTSIDE={self.outside},GATE={self.gates}/gate",
            script.name,
            cwd=self.directory,
        )

    def save(self):
        """A job that is between two of its turns has to be asked again."""
        self.wait_for_output("at saved")
        self.wait_for(lambda _: not self.nodemend("checkpoint", check=False).returncode, "it was checkpointed", 60)
        self.open_gates("saved")

    def is_in_mid_turn(self):
        seen = self.show()
        lasts = not seen["time_limit"] or time.time() < seen["history"][-1]["started"] + seen["time_limit"] - 2
        return seen["state"] == "running" and VICTIM in seen["nodes"] and lasts

    def files(self):
        asked = json.dumps([self.token, [self.directory, self.outside], self.script.ignored])
        return json.loads(self.machine.on(self.login, "python3", "-c", SURVEY, input=asked, user="alice").stdout)

    def outcome(self):
        seen = self.cluster.wait_for_job(self.id, "completed", "failed", "timeout", timeout=240)
        status, output = (seen["state"], seen["exit_code"]), self.output().replace(self.token, "RUN")
        return Outcome(status, output, self.files(), seen, self.events("job_restored"))


def install_scripts(lab):
    for path in filter(Path.is_file, SCRIPTS.iterdir()):
        lab.write("head", f"/shared/scripts/{path.name}", path.read_text(), mode="755", user="alice")


def run_three_ways(cluster, scripts):
    """Each script's outcomes, by its name and then by way. As many as fit on one node share its death."""
    lab, outcomes = cluster.machine, {}
    install_scripts(lab)
    for group in _groups(scripts):
        lab.start(VICTIM)
        cluster.wait_for_node(VICTIM, "ready")
        doomed = _start_on_victim(cluster, group)
        for run in doomed:
            run.save()
        for run in doomed:
            run.wait_for_output("at lost")
        wait_for(lambda doomed=doomed: all(run.is_in_mid_turn() for run in doomed), "all to be on the victim")
        lab.kill(VICTIM)
        cluster.nodemend("resume", f"{PARTNER},{SPARE}")
        runs = {}
        for run in doomed:
            run.open_gates("lost")
            others = {way: Run(cluster, run.script, way) for way in WAYS[:2]}
            runs[run.script.name] = {**others, "killed": run}
        for name, ways in runs.items():
            outcomes[name] = {way: run.outcome() for way, run in ways.items()}
    return outcomes


def expect_alike(outcomes):
    """The checkpointed runs left what the plain one did, and one of them really went on from a checkpoint."""
    plain, checkpointed, killed = (outcomes[way] for way in WAYS)
    assert "at saved\n" in plain.output and "at lost\n" in plain.output, plain
    assert checkpointed == plain, checkpointed.job
    assert killed == plain, killed.job
    assert "lost" in [each["outcome"] for each in killed.job["history"]]
    assert killed.restores


def _start_on_victim(cluster, group):
    runs = []
    for drained, nodes in ((SPARE, 2), (PARTNER, 1)):
        cluster.nodemend("drain", drained, "--reason", "to place jobs")
        runs += [Run(cluster, script, "killed") for script in group if script.nodes == nodes]
        for run in runs:
            run.wait_for(lambda seen: seen["nodes"], "it was placed")
    return runs


def _groups(scripts):
    groups = [[]]
    for script in scripts:
        if sum(each.slots for each in groups[-1]) + script.slots > SLOTS:
            groups.append([])
        groups[-1].append(script)
    return groups
