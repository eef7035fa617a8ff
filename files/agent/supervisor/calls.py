"""Takes the calls of a job's `sbatch`, `scancel` and `scontrol` to the server, which knows the node and not the job."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import socket
from typing import Callable

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.local_socket import at_path
from ...common.slurm.calls import CALLS_SOCKET
from .. import kernel
from .context import Context

MAX_AT_ONCE = 4
MAX_CALL = 16 << 20
_REQUEUED = 3
_ACTION = re.compile(rb"submit|(show|end|cancel|requeue)/\d{1,15}(_\d{1,15})?")


class JobCalls:
    """A socket in the job's kit, open to its user. A child serves each call, and waits for an absent server."""

    def __init__(self, context: Context, kit: str, on_requeue: Callable[[], None] = lambda: None) -> None:
        self._context, self._on_requeue, self._busy = context, on_requeue, 0
        self._listener = socket.socket(socket.AF_UNIX)
        at_path(self._listener.bind, path := os.path.join(kit, CALLS_SOCKET))
        os.chmod(path, 0o600)
        os.chown(path, context.assignment.uid, -1)
        self._listener.listen(1024)
        context.loop.watch(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        with contextlib.suppress(OSError), self._listener.accept()[0] as connection:
            self._context.fork(lambda: self._serve(connection), self._served, [connection.fileno()], as_user=False)
            self._busy += 1
            if self._busy == MAX_AT_ONCE:
                self._context.loop.unwatch(self._listener.fileno())

    def _served(self, status: int, problem: str) -> None:
        if self._busy == MAX_AT_ONCE:
            self._context.loop.watch(self._listener.fileno(), self._accept)
        self._busy -= 1
        if status == _REQUEUED:
            self._on_requeue()

    def _serve(self, connection: socket.socket) -> int:
        kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        connection.settimeout(60)
        call, given = connection.makefile("rb"), self._context.assignment
        try:
            action, body = call.readline(100).strip(), json.loads(call.readline(MAX_CALL))
            if not _ACTION.fullmatch(action) or not isinstance(body, dict):
                raise NodemendError("the supervisor cannot read the call")
            client = self._context.config.client(patience=float("inf"))
            body.update(job=given.job, attempt=given.attempt)
            answer = {"result": client.post(f"/v1/agent/calls/{action.decode()}", body, timeout=120)}
        except (NodemendError, ValueError) as error:
            answer = {"error": str(error)}
        with contextlib.suppress(OSError):
            connection.sendall(json.dumps(answer).encode())
        return _REQUEUED if "result" in answer and action.startswith(b"requeue") else 0
