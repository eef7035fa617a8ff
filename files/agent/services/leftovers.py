"""Removes what ended attempts left, with no word from the server.

A supervisor cleans up after its own attempt. This is for what it could not: a process that outlived KILL for a
while, files below a mount, or everything after a crash.
"""

from __future__ import annotations

import contextlib
import os
import time

from ....plugins.module_utils import state_file
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.recovery import leftovers
from ....plugins.module_utils.recovery.job_states import DOMAIN_FILE, Domain
from ....plugins.module_utils.units import format_size
from ..agent import Agent
from ..scratch_dir import secure_scratch_dir

SWEEPS = 3


def start(agent: Agent) -> None:
    """Look every few sweeps, which costs two listings. What stays as it was is not told again."""

    def sweep_for_ever() -> None:
        told: dict[str, str] = {}
        while True:
            time.sleep(agent.config.sweep_interval * SWEEPS)
            # After a purge of the scratch directory itself, the node would stay gated for ever.
            with contextlib.suppress(OSError, NodemendError):
                secure_scratch_dir(agent.config)
            before, told = told, {}
            for leftover in leftovers.find(agent.places, agent.attempts.live):
                kind, message = _fix(leftover, agent.config.observe)
                told[leftover.attempt] = kind
                if kind and kind != before.get(leftover.attempt):
                    agent.event(kind, message)

    if agent.monitor:
        # For the modules, which must neither purge our scratch directory nor judge another agent's jobs by our list.
        cgroup = agent.config.cgroup and os.path.normpath(agent.config.cgroup)
        domain, slurm = Domain(agent.places.scratch_dir, cgroup), agent.config.sections["slurm"]
        if agent.config.scheduler == "slurm":
            domain.squeue, domain.slurm_environment = os.path.join(slurm.bin_dir, "squeue"), slurm.environment
        with contextlib.suppress(OSError):
            state_file.save(os.path.join(agent.config.state_dir, DOMAIN_FILE), domain)
        agent.run(sweep_for_ever)


def _fix(leftover: leftovers.Leftover, observe: bool) -> tuple[str, str]:
    """The kind and the text of the event, if there is anything to tell."""
    name = f"attempt {leftover.attempt}"
    if observe:
        count = sum(1 for _ in leftovers.processes_of(leftover))
        message = f"observe mode: would end {count} processes and remove the files that {name} left"
        return ("would_clean", message) if count or leftover.scratch else ("", "")
    done = leftovers.apply([leftover])
    if done.survivors:
        pids = ", ".join(str(process.pid) for process in done.survivors[:20])
        return "not_cleaned", f"{name} left PID {pids}, which outlived KILL"
    if done.freed.errors:
        return "not_cleaned", f"{name} left files that cannot be removed: {done.freed.errors[0]}"[:1000]
    if done.ended or done.freed.files:
        size = format_size(done.freed.bytes)
        return "cleaned", f"removed what {name} left: {len(done.ended)} processes, {done.freed.files} files, {size}"
    return "", ""
