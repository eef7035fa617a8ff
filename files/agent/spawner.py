"""Forks supervisors. It is split off before the agent has threads, which makes a fork safe and cheap."""

from __future__ import annotations

import gc
import logging
import os
import signal
import socket
import threading

from ...plugins.module_utils import processes
from ..common.messages.agent import Assignment
from . import cgroups, machine
from .config import Config
from .supervisor.context import NodeInfo
from .supervisor.identity import load_pam_modules
from .supervisor.life import warm_up
from .supervisor.spares import Spares, receive, send

log = logging.getLogger(__name__)


class Spawner:
    """The agent's handle on the spawning process, which exits with the agent."""

    def __init__(self, config: Config, cgroup: str | None) -> None:
        facts = machine.capacity(config), machine.cpus(), machine.processes_per_slot(config)
        site = NodeInfo(config, cgroup, processes.boot_id(), *facts)
        warm_up()
        self._channel, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._lock = threading.Lock()
        # Keeps the collector from touching, and so copying, the pages that all these processes share.
        gc.freeze()
        self.pid = os.fork()
        if not self.pid:
            try:
                self._channel.close()
                _serve(theirs, site)
            except Exception:
                log.exception("the spawner or a supervisor failed")
            finally:
                os._exit(0)
        theirs.close()

    def fileno(self) -> int:
        """A descriptor that is readable once the spawner has died."""
        return self._channel.fileno()

    def spawn(self, directory: str, listener: socket.socket, assignment: Assignment) -> None:
        """Start a supervisor, which takes its orders from whoever connects to `listener`."""
        spec = assignment.spec
        plain = not (spec.prepares_first or spec.slurm_job)
        with self._lock:
            send(self._channel, str(assignment.uid) if plain else "", directory, listener)


def _serve(channel: socket.socket, site: NodeInfo) -> None:
    os.setsid()
    os.chdir("/")
    os.closerange(3, channel.fileno())
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    if site.config.pam_service:
        load_pam_modules(site.config.pam_service)
    if site.cgroup:
        cgroups.write(f"{site.cgroup}/{cgroups.SUPERVISORS}", "cgroup.procs", 0)
    spares = Spares()
    while order := receive(channel):
        user, directory, listener = order
        with listener:
            if spares.hand_over(user, directory, listener):
                continue
            try:
                child = os.fork()
            except OSError as error:
                log.error("cannot start a supervisor: %s", error)
                continue
            if not child:
                channel.close()
                os.setsid()
                spares.serve(site, user, directory, listener)
                return
