"""Reads the end of a job's output file as its user, while they look at the job's page."""

from __future__ import annotations

import base64
import contextlib
import functools
import os
import subprocess
import sys
import threading

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages.jobs import JobSpec
from ....plugins.module_utils.text import printable
from ...common.messages.agent import Assignment
from ...common.messages.tails import MOST_BYTES, Tail, TailRequest
from ..agent import Agent
from ..checkpoints.account import Account
from ..config import Config
from ..orders import Notices
from ..supervisor.identity import account_for

PATIENCE = 5
AT_ONCE = 8
"""A reader on a hung mount may never end."""
_READER = """
import os, stat, sys
path, since, most = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
try:
    if not stat.S_ISREG(os.stat(path).st_mode):
        sys.exit("it is not a regular file")
    file = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    size, modified = os.fstat(file).st_size, os.fstat(file).st_mtime
    start = max(since if since <= size else 0, size - most)
    sys.stdout.buffer.write(b"%d %d\\n" % (start, modified) + os.pread(file, size - start, start))
except OSError as error:
    sys.exit(error.strerror.lower())
"""


def start(agent: Agent) -> None:
    """Answer each request once."""
    seen: set[str] = set()
    room = threading.Semaphore(AT_ONCE)

    def answer(token: str, request: TailRequest) -> None:
        try:
            with contextlib.suppress(NodemendError), contextlib.closing(agent.config.client()) as server:
                server.post("/v1/agent/tail", read(token, request, agent.config))
        finally:
            room.release()

    def hear(notices: Notices) -> None:
        seen.intersection_update(notices.tails)
        for token, request in notices.tails.items():
            if token not in seen and room.acquire(blocking=False):
                seen.add(token)
                threading.Thread(target=functools.partial(answer, token, request), daemon=True).start()

    agent.on_notices.append(hear)


def read(token: str, request: TailRequest, config: Config) -> Tail:
    """In a process of the user's, whom the node must be willing to run a job for."""
    size = min(request.size, MOST_BYTES)
    command = [os.path.realpath(sys.executable), "-ISBc", _READER, request.path, str(request.since), str(size)]
    try:
        account_for(Assignment(1, 1, request.user, request.uid, JobSpec("/"), []), config)
        account = Account.of(request.uid)
        user, group, groups = (None, None, None) if config.single_user else (account.uid, account.gid, account.groups)
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            env={},
            user=user,
            group=group,
            extra_groups=groups,
            timeout=PATIENCE,
            check=False,
        )
        if done.returncode:
            raise NodemendError(done.stderr.decode(errors="replace").strip() or "its reader was killed")
        head, _, data = done.stdout.partition(b"\n")
        offset, modified = map(int, head.split())
        return Tail(token, offset, base64.b64encode(data[:size]).decode(), modified)
    except subprocess.TimeoutExpired:
        return Tail(token, trouble="its file system does not answer")
    except (NodemendError, OSError, ValueError) as error:
        return Tail(token, trouble=printable(str(error))[:500])
