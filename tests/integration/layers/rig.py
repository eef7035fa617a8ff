"""Attempts with real enclosures, layers and deliveries, and no cluster. The test plays the server and the job."""

import contextlib
import itertools
import os
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints.account import Account
from ansible_collections.nodemend.hpc.files.agent.checkpoints.enclosed_job import EnclosedJob, Plan
from ansible_collections.nodemend.hpc.files.agent.checkpoints.sightings import Watch
from ansible_collections.nodemend.hpc.files.agent.checkpoints.task import Task
from ansible_collections.nodemend.hpc.files.agent.checkpoints.view import View
from ansible_collections.nodemend.hpc.files.agent.services.checkpoints import Settings
from ansible_collections.nodemend.hpc.files.agent.supervisor.checkpointed.files import JobFiles, Places
from ansible_collections.nodemend.hpc.files.agent.supervisor.checkpointed.live import LiveOutput
from ansible_collections.nodemend.hpc.files.common import job_files
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.checkpoints import (
    CheckpointSpec,
    Image,
    Instruction,
)
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.jobs import JobSpec
from ansible_collections.nodemend.hpc.plugins.module_utils.records import build

from tests.needs import need
from tests.unit.delivery.rig import PROJECT, USER, Site, as_user


class Node(Site):
    """`home` is the submit directory, `outside` another of the user's, and `user` their home."""

    def __init__(self, top):
        super().__init__(top)
        self.outside, self.user = self.directory("outside"), self.directory("user")
        self.account = Account("user", USER, USER, [PROJECT], str(self.user), "/bin/sh")
        self.closing, self.numbers = contextlib.ExitStack(), itertools.count(7)

    def start(self, script="true", **options):
        # File times are only as fine as the tick.
        time.sleep(0.005)
        attempt = Attempt(self, next(self.numbers), **options)
        time.sleep(0.005)
        attempt.sh(script)
        return attempt


@contextlib.contextmanager
def new_node():
    """Not in /tmp, of which a job has its own."""
    if os.geteuid():
        pytest.skip("mounting needs root")
    need("mkfs.ext4")
    with tempfile.TemporaryDirectory(prefix="nodemend-test-", dir="/var/lib") as top:
        os.chmod(top, 0o711)
        with (node := Node(Path(top))).closing:
            yield node


class Attempt:
    def __init__(self, node, number, *, nodes=1, open_mode=None, output=None, shared=(), settings=None, earlier=None):
        self.node, self.id, self.options = node, number, {"nodes": nodes, "output": output, "settings": settings}
        self.volume = node.storage / f"{number}-20270101T000000/attempt-1"
        self.volume.mkdir(parents=True, exist_ok=True)
        instruction = Instruction(volume=str(self.volume.relative_to(node.storage)), copy_limit=4 << 20)
        if earlier:
            subprocess.run(["cp", "-aT", earlier.snapshot, self.volume], check=True)
            instruction.image, instruction.delivered = earlier.image, earlier.delivered
        job_files.lay_out(str(self.volume), USER)
        wish = CheckpointSpec(engine="app", shared=list(map(str, shared)))
        context_double = SimpleNamespace(
            spec=JobSpec(str(node.home), checkpoint=wish, output=output, open_mode=open_mode),
            assignment=SimpleNamespace(job=number, uid=USER, rank=0, nodes=["n"] * nodes, array_job=None),
            config=SimpleNamespace(
                sections={
                    "checkpoints": Settings(**settings or {}),
                    "storage": SimpleNamespace(root=str(node.storage), subvolumes=True),
                }
            ),
            stdio_paths=lambda: (output and str(node.home / output), None),
        )
        self.files = JobFiles(context_double, node.account, instruction)
        self.needs = None if earlier else Task(self.files.measure).result()
        self.places = places = build(Places, Task(self.files.bring).result())
        # The machine's other file systems are not the test's, and another test may have hung one.
        others = (*(each.mountpoint for each in psutil.disk_partitions(all=True)), *map(str, Path("/").iterdir()))
        places.privacy.spared += [
            path for path in others if not (node.top.is_relative_to(path) or Path(path).is_relative_to(node.top))
        ]
        scratch = tempfile.mkdtemp(dir=node.top)
        view = View(
            node.account,
            places.directory,
            str(self.volume),
            scratch,
            [],
            [],
            places.shared,
            places.in_place,
            places.left,
        )
        plan = Plan(wish, view, None, str(node.storage), scratch, [], {}, privacy=places.privacy)
        self.job = EnclosedJob(plan, instruction.image)
        node.closing.callback(self.job.close)
        Task(self.job.set_up).result()
        Task(self.job.connect).result()
        self.live = LiveOutput(self.job.enclosure, places.outputs, context_double.spec, bool(earlier))

    def beside(self, work):
        """Run one of the supervisor's helpers until the test ends."""
        self.node.closing.callback(Task(work).cancel)

    def sh(self, script, check=True):
        """As the job. Its first writes are then noted, as they would be within a moment."""
        done = self.job.enclosure.run(["sh", "-ec", f"umask 022; cd {self.node.home}; {script}"])
        assert not (check and done.returncode), done.stderr
        self.look()
        return (done.stdout + done.stderr).decode()

    def look(self):
        time.sleep(0.005)
        Task(lambda: Watch(self.job.layers, self.node.account).once()).result()

    def checkpoint(self, base=None):
        def save():
            place, *_ = self.job.prepare("")
            self.job.dump(place)
            return self.job.store(place, os.path.relpath(directory, self.node.storage), base=base and base.image)

        directory = Path(tempfile.mkdtemp(dir=self.volume.parent))
        subprocess.run(["cp", "-a", self.volume, directory / "files"], check=True)
        return SimpleNamespace(image=build(Image, Task(save).result()), snapshot=directory / "files", delivered="")

    def restored(self, checkpoint, *, after_delivery=False):
        checkpoint.delivered = str(self.volume.relative_to(self.node.storage)) if after_delivery else ""
        return self.node.start(earlier=checkpoint, **self.options)

    def end(self, to=None):
        """Returns the delivery."""
        Task(lambda: self.live.follow(once=True)).result()
        assert self.export() == []
        return self.deliver(to)

    def export(self):
        return Task(lambda: self.files.export(self.job)).result()

    def deliver(self, to=None):
        return as_user(job_files.deliver, str(self.volume), str(self.node.home), self.id, to and str(to))
