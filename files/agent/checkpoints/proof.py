"""Shows that an engine works on this host, by checkpointing and restoring a small job. Nothing less is reliable."""

from __future__ import annotations

import contextlib
import os
import pwd
import select
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import cast

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages.checkpoints import CheckpointSpec, EngineName, Image
from ....plugins.module_utils.processes import SYSTEM_PATH
from ...common import job_files
from ..launcher.kit import PYTHON
from . import freezer
from .account import Account
from .enclosed_job import EnclosedJob, Plan
from .engines import engine_named
from .task import as_error
from .view import View

PATIENCE = 60
_WITH_SOCKETS = """
import os, socket, time
server = socket.create_server(("127.0.0.1", 0))
near = socket.create_connection(server.getsockname())
far, _ = server.accept()
near.send(b"!")
os.mkdir("started")
while not os.path.exists("restored"):
    time.sleep(0.01)
assert far.recv(1) == b"!"
"""
_PLAIN = "mkdir -p started; until test -e restored; do sleep 0.05; done"


def prove(engine: EngineName, cgroup: str | None, parent: str) -> None:
    """Raise if it does not work. Needs root and one thread; works in `cgroup`, and in a directory under `parent`."""
    kind = engine_named(engine)
    kind.check()
    command = [PYTHON, "-ISc", _WITH_SOCKETS] if kind.private_network else ["/bin/sh", "-c", _PLAIN]
    account = Account.of(pwd.getpwnam("nobody").pw_uid)
    with tempfile.TemporaryDirectory(prefix="nodemend-proof-", dir=parent) as top:
        os.chmod(top, 0o711)
        job_files.lay_out(top, account.uid)
        work = os.path.join(top, job_files.WORK)

        @contextlib.contextmanager
        def running(image: Image | None) -> Iterator[EnclosedJob]:
            view = View(account, work, top, tempfile.mkdtemp(dir=top))
            plan = Plan(CheckpointSpec(engine=engine), view, cgroup, top, top, command, {"PATH": SYSTEM_PATH})
            with contextlib.closing(EnclosedJob(plan, image)) as job:
                job.set_up()
                job.connect()
                job.run()
                yield job
                job.wind_up(0)

        with running(None) as job:
            _wait_for(os.path.join(work, "started"), job)
            place, *_ = job.prepare("")
            job.freeze()
            job.dump(place)
            job.thaw()
            image = job.store(place, "")
        with running(image) as job:
            with account.acting():
                os.mkdir(os.path.join(work, "restored"))
            if not select.select([job.enclosure.ended], [], [], PATIENCE)[0] or job.enclosure.exit_code() != 0:
                raise NodemendError("a restored job did not go on")


def _wait_for(path: str, job: EnclosedJob) -> None:
    deadline = time.monotonic() + PATIENCE
    while not os.path.exists(path):
        if select.select([job.enclosure.ended], [], [], 0.01)[0] or time.monotonic() > deadline:
            raise NodemendError("a job did not start in its enclosure")


def main() -> None:
    """`proof ENGINE DIRECTORY [CGROUP]`: a program of its own, since the agent has threads. It makes the cgroup."""
    engine, parent, cgroup = cast(EngineName, sys.argv[1]), sys.argv[2], next(iter(sys.argv[3:]), None)
    signal.alarm(5 * PATIENCE)
    try:
        if cgroup:
            os.makedirs(cgroup, exist_ok=True)
            freezer.thaw(cgroup)
        prove(engine, cgroup, parent)
    except (NodemendError, OSError) as error:
        sys.exit(str(as_error(error)))
    finally:
        with contextlib.suppress(OSError):
            os.rmdir(cgroup or "")


if __name__ == "__main__":
    main()
