"""An attempt's life on one node: set up, run, clean up, and keep the result until the server has it."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import os
import signal
import socket
import time
from dataclasses import replace

from ....plugins.module_utils import processes, state_file
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages.jobs import JobSpec
from ....plugins.module_utils.records import build, to_json
from ....plugins.module_utils.recovery.kill import end_processes
from ....plugins.module_utils.recovery.remove import remove_tree
from ....plugins.module_utils.units import format_size
from ...common.messages.agent import Assignment, AttemptOrder, AttemptStatus, Phase
from ...common.slurm import signals
from .. import cgroups, kernel, slurm_place
from ..clock import Moment
from ..launcher import kit
from ..link import LOCAL_JOBS, STATE_FILE, AgentMessage, Share, SupervisorState
from ..scratch_dir import secure_scratch_dir
from . import devices, private_tmp
from .agent_link import AgentLink
from .context import SCRIPT, Context, End, NodeInfo
from .hooks import run_hook
from .identity import account_for
from .launched import LaunchingWorkload
from .loop import Loop
from .memory_share import MemoryShare
from .meter import Meter
from .private_ipc import enter_private_ipc, leave_private_ipc
from .workload import LEFTOVER_GRACE, Workload

log = logging.getLogger(__name__)
FULL_DISK_PATIENCE = 60
MAX_TASKS = 2**22


def warm_up() -> None:
    """Fill the caches that every supervisor would otherwise fill for itself."""
    kit.archive()
    sample = AgentMessage(AttemptOrder(1, 1, "run", assignment=Assignment(1, 1, "", 0, JobSpec("/"), [])))
    build(AgentMessage, json.loads(to_json(sample)))


def supervise(site: NodeInfo, directory: str, listener: socket.socket) -> None:
    """Supervise one attempt, from its first order until its release."""
    loop = Loop()
    agent = AgentLink(loop, listener)
    first = agent.first_order()
    if first and first.assignment:
        spec, slots = first.assignment.spec, first.assignment.slots
        share = Share(spec.exclusive or len(slots) >= site.capacity.slots, spec.scratch)
        agent.state = SupervisorState(AttemptStatus(first.job, first.attempt), os.getpid(), share=share)
        given = first.assignment
        place = slurm_place.load(site.config.state_dir, given.job, given.uid) if spec.slurm_job else None
        if place:
            site, given = replace(site, cgroup=place.attempts_cgroup or site.cgroup), place.fit(given)
        _Supervisor(Context(site, directory, loop, agent, given), place).live()


class _Supervisor:
    def __init__(self, context: Context, place: slurm_place.Place | None) -> None:
        self._context, self._state, self._place = context, context.agent.state, place
        self._workload: Workload | None = None
        self._meter: Meter | None = None
        self._prepared = self._private_ipc = False
        self._started = 0.0
        self._warned_for: float | None = None
        self._limited_at: float | None = None
        self._told: tuple[object, ...] = ()

    def live(self) -> None:
        context = self._context
        context.agent.on_order, context.agent.on_abort = self._obey, context.abort
        context.loop.on_tick.append(self._tell)
        signal.signal(signal.SIGTERM, self._shut_down)
        try:
            self._set_up()
            self._obey()
            context.loop.run_until(lambda: context.end)
        except Exception as error:
            if not isinstance(error, (NodemendError, OSError)):
                log.exception("attempt %s failed", context.assignment.name)
            context.finish("lost" if self._started else "declined", reason=str(error))
        assert context.end
        self._state.ended = Moment.ago()
        self._clean_up(context.end)
        self._await_release(context.end)

    def _shut_down(self, *_: object) -> None:
        """End the attempt as lost. A shutdown signals the job too, and may reach it first."""
        context = self._context
        if context.end and (context.end.outcome, context.end.exit_code) == ("exited", 128 + signal.SIGTERM):
            context.end = None
        context.finish("lost", reason="the node is shutting down")

    def _set_up(self) -> None:
        context = self._context
        try:
            context.account = account_for(context.assignment, context.config)
        except NodemendError as error:
            context.finish("refused", reason=str(error))
            return
        context.output.open()
        self._make_scratch()
        self._make_cgroup()
        self._prepared = True
        if problem := run_hook(context, "prepare_node"):
            raise NodemendError(problem)
        # From here on, so that a daemon which the hook started is not taken for the job's.
        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
        if context.config.private_ipc and not context.config.single_user:
            self._private_ipc = enter_private_ipc()
        if context.spec.upload:
            from .staging import bring_inputs

            bring_inputs(context)
            if context.end:
                return
        if self._place:
            from .slurm_workload import SlurmWorkload

            self._workload = SlurmWorkload(context, self._place)
        elif context.spec.checkpoint:
            from .checkpointed.workload import CheckpointedWorkload

            self._workload = CheckpointedWorkload(context)
        else:
            self._workload = LaunchingWorkload(context)
        self._state.status.contact = vars(contact) if (contact := self._workload.prepare()) else {}
        self._enter("prepared")

    def _make_scratch(self) -> None:
        context = self._context
        uid, gid = context.account.pw_uid, -1 if context.config.single_user else context.account.pw_gid
        secure_scratch_dir(context.config)
        os.mkdir(context.scratch, 0o700)
        if context.spec.script is not None:
            with open(os.open(os.path.join(context.scratch, SCRIPT), os.O_WRONLY | os.O_CREAT, 0o700), "wb") as file:
                file.write(os.fsencode(context.spec.script))
                os.fchown(file.fileno(), uid, gid)
        if context.private_tmp:
            os.mkdir(tmp := os.path.join(context.scratch, private_tmp.DIRECTORY))
            os.chmod(tmp, 0o1777)
        os.chown(context.scratch, uid, gid)

    def _make_cgroup(self) -> None:
        context = self._context
        if context.attempt_cgroup and context.cgroup:
            os.mkdir(context.attempt_cgroup)
            os.mkdir(context.cgroup)
            slots = max(len(context.assignment.slots), 1)
            tasks = min(slots * context.site.processes_per_slot, MAX_TASKS)
            cgroups.limit(context.attempt_cgroup, context.spec.memory, self._cpus(), slots, tasks)
            if not context.spec.memory and cgroups.read(context.attempt_cgroup, "memory.stat"):
                context.loop.on_tick.append(MemoryShare(context, context.attempt_cgroup).tick)
            self._confine_gpus(context.attempt_cgroup)

    def _confine_gpus(self, cgroup: str) -> None:
        """Deny a user's job the other GPUs, on a node whose GPUs the queue hands out."""
        context, given = self._context, self._context.assignment
        if not context.site.capacity.gpus or given.job >= LOCAL_JOBS or context.spec.slurm_job:
            return
        paths = devices.gpu_devices(context.config.gpu_devices)
        try:
            if len(paths) < context.site.capacity.gpus:
                raise NodemendError(f"only {len(paths)} devices match gpu_devices, {context.config.gpu_devices}")
            devices.deny(cgroup, [path for index, path in enumerate(paths) if index not in given.gpus])
            context.gpus_confined = True
        except (NodemendError, OSError) as error:
            log.warning("attempt %s can reach all the node's GPUs: %s", given.name, error)

    def _cpus(self) -> list[int]:
        site, slots = self._context.site, self._context.assignment.slots
        if self._context.spec.slurm_job:
            return slots
        # A node that offers more slots than it has CPUs cannot give each slot one.
        return [site.cpus[slot] for slot in slots] if site.capacity.slots <= len(site.cpus) else []

    def _enter(self, phase: Phase) -> None:
        """Set the phase. A plain job's is sent at the next tick, so most short jobs cost a single report."""
        self._state.status.phase = phase
        if self._context.spec.prepares_first:
            self._tell()

    def _tell(self) -> None:
        state = self._state
        state.output_size = self._context.output.size
        if self._told != (gist := (state.status.phase, state.status.used, state.output_size, len(state.events))):
            self._told = gist
            self._context.agent.tell()

    def _obey(self) -> None:
        context, order = self._context, self._context.order
        if order.want == "stop":
            context.finish("stopped")
        if context.end or not self._workload or self._state.status.phase == "preparing":
            return
        if self._started:
            self._workload.on_order(order)
        elif order.want == "run":
            self._meter = Meter(context)
            context.loop.on_tick.append(self._meter.tick)
            self._workload.start(order)
            self._started = time.monotonic()
            context.loop.on_tick.append(self._keep_time)
            self._enter("running")

    def _keep_time(self) -> None:
        context, workload = self._context, self._workload
        if context.end or not workload:
            return
        workload.tick()
        limit, spec = context.order.time_limit, context.spec
        if limit is None or context.assignment.rank:
            return
        left = limit - (time.monotonic() - self._started)
        if spec.warning_signal and left <= spec.warning_time and self._warned_for != limit:
            self._warned_for = limit
            workload.warn(spec.warning_signal)
        if left <= 0 and self._limited_at != limit:
            self._limited_at = limit
            workload.at_limit()

    def _clean_up(self, end: End) -> None:
        context = self._context
        if self._workload:
            self._state.status.failed_on = self._workload.failed_on()
            self._workload.ending(end)
        left = list(context.processes()) if self._prepared else []
        strays = [each for each in left if not (self._workload and self._workload.owns(each))]
        names = ", ".join(sorted({process.name for process in strays})[:5])
        leaked = (
            f"{len(strays)} process{'es' * (len(strays) > 1)} ({names})" if strays and end.outcome == "exited" else ""
        )
        spared = bool(leaked) and context.config.observe
        if left and not spared:
            self._end_processes(LEFTOVER_GRACE if end.outcome == "exited" else context.config.kill_grace)
        if self._meter:
            # Without a cgroup, the time of a child that has just ended counts only once it is reaped.
            context.loop.reap()
            self._meter.close()
        if self._private_ipc and not spared:
            leave_private_ipc()
        if self._workload and context.spec.upload and not context.aborted:
            from .staging import take_results

            take_results(context)
        try:
            if self._workload:
                self._workload.close()
            if self._prepared and (problem := run_hook(context, "close_node")):
                raise NodemendError(problem)
        except Exception as error:
            context.event("close_failed", str(error))
        context.output.drain()
        if spared:
            context.event("would_clean", f"the job left {leaked}, which would be killed")
        elif not self._state.survivors:
            self._remove_places(leaked)

    def _end_processes(self, grace: float) -> None:
        """Send TERM, then KILL. The loop goes on meanwhile, so that what the job says as it dies is kept."""
        context = self._context
        # Listed first, so that what a trap starts is not sent TERM too.
        for process in list(itertools.filterfalse(signals.starts_tasks, context.processes())):
            processes.send(process, signal.SIGTERM, signal.SIGCONT)
        give_up = time.monotonic() + grace
        while any(context.processes()) and time.monotonic() < give_up:
            context.loop.run_until(lambda: False, 0.02)
        context.kill()
        while survivors := end_processes(context.processes, 0).survivors:
            self._state.survivors = [process.identity for process in survivors]
            context.agent.tell()
            # A job that will start again must first be gone for certain.
            if context.end and context.end.outcome not in ("lost", "suspended"):
                return
            context.loop.run_until(lambda: False, 1)
        self._state.survivors = []
        context.loop.run_until(
            lambda: self._workload is None or self._workload.pid is None or self._workload.status is not None, 0.1
        )

    def _remove_places(self, leaked: str) -> None:
        context = self._context
        freed = remove_tree(context.scratch)
        for directory in filter(None, (context.cgroup, context.attempt_cgroup)):
            with contextlib.suppress(OSError):
                os.rmdir(directory)
        if leaked:
            context.event(
                "cleaned", f"removed {leaked} and {format_size(freed.bytes)} of scratch files that the job left"
            )

    def _await_release(self, end: End) -> None:
        """Stay until the server has the result: while the agent is away, only this process speaks for the node."""
        context, status = self._context, self._state.status
        if not context.loop.run_until(context.output.flush, FULL_DISK_PATIENCE):
            context.event("output_lost", "the end of the job's output was lost, because the node's disk stayed full")
        if context.output.cut:
            context.event("output_cut", "the job wrote more output than the server keeps; use --output FILE")
        status.phase, status.outcome, status.exit_code, status.reason = "ended", end.outcome, end.exit_code, end.reason
        if end.outcome in ("timeout", "stopped") and end.exit_code is None and self._workload:
            status.exit_code = self._workload.status
        self._state.output_size = context.output.size
        self._save()
        self._tell()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        durable = False
        while not context.loop.run_until(lambda: context.agent.released, 1) and os.path.isdir(context.directory):
            # The server is slow or away, so the result is now worth the price of outliving a power cut.
            # After a reboot only the wall clock tells when the job ended, so the file follows its steps.
            saved = self._state.ended or Moment.ago()
            self._state.ended = Moment.ago(saved.age())
            if not durable or abs(self._state.ended.wall - saved.wall) > 0.5:
                durable = self._save(durable=True)

    def _save(self, durable: bool = False) -> bool:
        try:
            state_file.save(os.path.join(self._context.directory, STATE_FILE), self._state, durable=durable)
        except OSError:
            return False
        return True
