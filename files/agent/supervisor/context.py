"""What a workload has to work with."""

from __future__ import annotations

import contextlib
import os
import pwd
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Callable, NoReturn

from ....plugins.module_utils import processes
from ....plugins.module_utils.messages.checkpoints import Progress
from ....plugins.module_utils.recovery.leftovers import Leftover, processes_of
from ....plugins.module_utils.text import printable
from ...common.job_paths import output_path
from ...common.messages.agent import Assignment, AttemptOrder, Capacity, Outcome
from .. import cgroups, kernel
from ..checkpoints.account import Account
from ..config import Config
from ..launcher.programs import ports
from ..link import LOCAL_JOBS, OUTPUT
from ..spool import new_event
from . import identity
from .agent_link import AgentLink
from .environment import job_environment
from .heartbeat import BackupHeartbeat
from .loop import Loop
from .output import Output
from .private_tmp import enter_private_tmp

SCRIPT = ".nodemend-script"
MAX_EVENTS = 100


@dataclass(frozen=True)
class NodeInfo:
    """What is the same for all attempts on this node. `cgroup` is a directory."""

    config: Config
    cgroup: str | None
    boot_id: str
    capacity: Capacity
    cpus: list[int]
    processes_per_slot: int


@dataclass(frozen=True)
class End:
    """How the attempt ended here."""

    outcome: Outcome
    exit_code: int | None = None
    reason: str = ""


def interpreter_of(script: str) -> list[str]:
    """The words of its `#!` line, split as the kernel does."""
    first = script.partition("\n")[0]
    return (first.startswith("#!") and first[2:].strip().split(None, 1)) or ["/bin/sh"]


class Context:
    """One attempt on this node."""

    account: pwd.struct_passwd
    """Known from `Workload.prepare` on."""

    def __init__(self, site: NodeInfo, directory: str, loop: Loop, agent: AgentLink, assignment: Assignment) -> None:
        self.site, self.config, self.directory, self.loop, self.agent = site, site.config, directory, loop, agent
        self.assignment, self.spec = assignment, assignment.spec
        self.scratch = os.path.join(site.config.scratch_dir, assignment.name)
        self.tmp = self.scratch
        self.attempt_cgroup = site.cgroup and os.path.join(site.cgroup, assignment.name)
        self.cgroup = self.attempt_cgroup and os.path.join(self.attempt_cgroup, "job")
        self.output = Output(loop, os.path.join(directory, OUTPUT))
        self.end: End | None = None
        self.slot_share = max(len(assignment.slots), 1) / max(site.capacity.slots, 1)
        self.aborted = ""
        """Why the job was killed for hurting its neighbours."""
        self.gpus_confined = False
        self.private_tmp = site.config.private_tmp and not site.config.single_user and not self.spec.checkpoint
        self._heartbeat = BackupHeartbeat(loop, site.config, site.boot_id)

    @property
    def order(self) -> AttemptOrder:
        """The server's latest order."""
        return self.agent.order

    def finish(self, outcome: Outcome, exit_code: int | None = None, reason: str = "") -> None:
        """End the attempt. The first call counts; the supervisor then removes what is left."""
        self.end = self.end or End(outcome, exit_code, printable(reason)[:2000])

    def abort(self, reason: str) -> None:
        """Kill the job at once, as its own failure. Where its command runs, that command's exit ends the attempt."""
        if not self.aborted and not self.end:
            self.aborted, self.agent.state.aborted = reason, True
            self.kill()
            if self.assignment.rank or self.agent.state.status.phase != "running":
                self.finish("exited", 128 + signal.SIGKILL, reason)

    def kill(self) -> None:
        """Send KILL to all the job's processes."""
        if self.cgroup:
            with contextlib.suppress(OSError):
                cgroups.write(self.cgroup, "cgroup.kill", 1)
        self.signal(signal.SIGKILL)

    def progress(self, value: Progress) -> None:
        """Tell the server how a checkpoint stands."""
        self.agent.state.status.progress = value
        self.agent.tell()

    def event(self, kind: str, message: str) -> None:
        """Add to the job's events, unless it has had too many."""
        events, job = self.agent.state.events, self.assignment.job
        if len(events) < MAX_EVENTS:
            events.append(new_event(kind, message, job if job < LOCAL_JOBS else None))

    def environment(self) -> dict[str, str]:
        """The variables of the job's command."""
        gpus = self.site.capacity.gpus
        variables = job_environment(self.assignment, self.account, self.scratch, gpus, self.gpus_confined)
        # No firewall sees into the network of a job under criu, and a site with Slurm has its own settings.
        exempt = self.spec.slurm_job or (self.spec.checkpoint and self.spec.checkpoint.engine == "criu")
        if len(self.assignment.nodes) > 1 and not exempt:
            variables = ports.for_job(variables, ports.parse_ports(self.config.job_ports), self.assignment.job)
        return {**variables, "TMPDIR": self.tmp}

    def argv(self, script: str | None = None) -> list[str]:
        """The job's command. A script is handed to its interpreter, since scratch may be mounted noexec."""
        if self.spec.script is None:
            return self.spec.command
        return [*interpreter_of(self.spec.script), script or os.path.join(self.scratch, SCRIPT), *self.spec.command]

    def stdio_paths(self) -> tuple[str | None, str | None]:
        """The files that the user named for output and for errors."""
        output, error = (pattern and self.path_of(pattern) for pattern in (self.spec.output, self.spec.error))
        return output, error

    def path_of(self, pattern: str) -> str:
        """The file that a pattern such as `%j.out` names."""
        given = self.assignment
        return output_path(
            pattern, self.spec, given.job, given.user, given.nodes[0], given.array_job, given.array_index
        )

    def processes(self) -> Iterator[processes.Process]:
        """The job's living processes: its cgroup's, or else all below the supervisor."""
        if self.attempt_cgroup:
            return processes_of(Leftover(self.assignment.name, cgroup=self.attempt_cgroup))
        return (process for process in processes.descendants(os.getpid()) if process.pid not in self._heartbeat.callers)

    def signal(self, *numbers: int) -> None:
        """Signal all the job's processes."""
        for process in self.processes():
            processes.send(process, *numbers)

    def become_user(self) -> None:
        """In a child: join the job's cgroup and turn into the submitter."""
        if self.cgroup:
            cgroups.write(self.cgroup, "cgroup.procs", 0)
        if self.private_tmp:
            outputs = [] if self.assignment.rank else list(filter(None, self.stdio_paths()))
            enter_private_tmp(Account.of(self.account.pw_uid), self.scratch, self.spec, outputs)
        identity.become(self.account, self.config, self.spec.umask, first_to_die=not self.spec.memory)

    def fork(
        self,
        work: Callable[[], int],
        on_exit: Callable[[int, str], None],
        keep: Sequence[int] = (),
        as_user: bool = True,
    ) -> int:
        """Run `work` as the user in a session of its own, with only the descriptors in `keep`.

        `on_exit` gets the exit status, or minus the signal, and the text of the exception if `work` raised one.
        """
        reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        pid = os.fork()
        if not pid:
            self._live_as_child(work, writer, keep, as_user)
        os.close(writer)

        def exited(status: int) -> None:
            problem = b""
            with contextlib.suppress(BlockingIOError):
                problem = os.read(reader, 4096)
            os.close(reader)
            on_exit(status, problem.decode(errors="replace"))

        self.loop.on_exit(pid, exited)
        return pid

    def _live_as_child(self, work: Callable[[], int], complaints: int, keep: Sequence[int], as_user: bool) -> NoReturn:
        status = 1
        try:
            os.setsid()
            signal.set_wakeup_fd(-1)
            kernel.close_all_but(complaints, *keep)
            null = os.open(os.devnull, os.O_RDWR)
            for number in (0, 1, 2):
                os.dup2(null, number)
            if as_user:
                self.become_user()
            status = work()
        except Exception as error:
            os.write(complaints, str(error).encode(errors="replace")[:2000])
        finally:
            os._exit(status)
