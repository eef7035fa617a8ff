"""A checkpointed job under its supervisor: it does each stage that the server names, and says when that is done."""

from __future__ import annotations

import contextlib
import copy
import os
import signal
import time
from collections.abc import Callable
from typing import Any

from .....plugins.module_utils import processes
from .....plugins.module_utils.errors import NodemendError
from .....plugins.module_utils.messages.checkpoints import STAGES, Finish, Instruction, Progress, Stage
from .....plugins.module_utils.records import build
from .....plugins.module_utils.text import printable
from ....common import job_files
from ....common.messages.agent import AttemptOrder, Contact
from ....common.slurm import signals
from ...checkpoints import view
from ...checkpoints.account import Account
from ...checkpoints.enclosed_job import SCRIPT_PATH, EnclosedJob, Plan
from ...checkpoints.preview import Preview
from ...checkpoints.sightings import Watch
from ...checkpoints.task import Setback, Task
from .. import identity
from ..calls import JobCalls
from ..context import Context, End
from ..launched import LaunchingWorkload
from ..workload import LEFTOVER_GRACE
from .files import JobFiles, Places
from .live import LiveOutput
from .output import OutputFollower
from .saver import Saver
from .worker import Helper, Worker

SHAKEN_FOR = 60
"""A job that fails this soon after a dump was killed halfway may be failing because of that."""
DELIVERY_TRIES = 3
"""For a copy of the results that something kills."""
EXPORT_PATIENCE, CANCELLED_EXPORT_PATIENCE = 10, 600
"""How long an attempt that is stopped may take to put its private writes where `fetch` finds them."""


class CheckpointedWorkload(LaunchingWorkload):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        assert context.spec.checkpoint
        self._spec = context.spec.checkpoint
        self._account = Account.of(context.assignment.uid)
        self._storage: str = context.config.sections["storage"].root
        self._worker = Worker(context.loop, self._failed)
        self._instruction, self._progress = Instruction(), Progress()
        self._job: EnclosedJob | None = None
        self._saver: Saver | None = None
        self._follower: OutputFollower | None = None
        self._live: LiveOutput | None = None
        self._helpers: list[Helper] = []
        self._staying: list[str] = []
        self._deliveries = 0
        self._requeued = False

    @property
    def _files(self) -> JobFiles:
        return JobFiles(self.context, self._account, self._instruction)

    @property
    def _volume(self) -> str:
        return os.path.join(self._storage, self._instruction.volume)

    @property
    def _first(self) -> bool:
        return self.context.assignment.rank == 0

    def prepare(self) -> Contact | None:
        return self.listen()

    def start(self, order: AttemptOrder) -> None:
        self.on_order(order)

    def on_order(self, order: AttemptOrder) -> None:
        self._instruction = build(Instruction, order.checkpoint, strict=False)
        if self._live:
            self._live.confirm()
        self._advance()

    def tick(self) -> None:
        # They are gone if the enclosure was killed, of which `_exited` will tell.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if self._helpers and self._job and self._job.layers and (excess := self._job.layers.excess()):
                self._progress.failure = excess
                self.context.abort(excess)
        if self._saver:
            self._saver.tick()
            if self._job and self._job.refused != self._progress.refused:
                self._tell()
            self._advance()

    def warn(self, number: int) -> None:
        members = self._job.enclosure.members() if self._job else []
        # The first is the launcher, and its first child is the job's command.
        spec = self.context.spec
        others = members[1:2] if spec.warn_script_only else signals.to_steps(members[1:], number)
        for process in () if spec.warn_steps_only else others:
            processes.send(process, number)

    def at_limit(self) -> None:
        if self._progress.exit_code is None:
            self._progress.at_limit = True
            self._tell()

    def ending(self, end: End) -> None:
        self._worker.cancel()
        self._stop_helpers()
        if self._saver:
            self._saver.stop()
        gently = build(Instruction, self.context.order.checkpoint, strict=False).gently
        if self._job and (not gently or (self._saver and self._saver.frozen)):
            for process in self._job.enclosure.members():
                processes.send(process, signal.SIGKILL)
        if self._progress.done in ("wind_up", "deliver"):
            # With no cgroup, the cleanup would take the follower for the job's, and kill it before the last output.
            self.close()

    def close(self) -> None:
        if self._job:
            self.context.loop.unwatch(self._job.enclosure.ended)
            self._keep_for_fetch(self._job)
            self._job.close()
            self._job = None
        if self._follower:
            self._follower.finish(60 if self._progress.done in ("wind_up", "deliver") else 1)

    def _keep_for_fetch(self, job: EnclosedJob) -> None:
        """An attempt that was stopped may turn out to have been the job's last."""
        context = self.context
        if self._first and self._progress.done == "run" and context.end and context.end.outcome != "lost":
            cancelled = build(Instruction, context.order.checkpoint, strict=False).gently
            worker = Worker(context.loop, lambda _: None)
            worker.start("export", lambda: self._bring_out(job, to_real_files=cancelled), lambda _: None)
            context.loop.run_until(
                lambda: not worker.doing, CANCELLED_EXPORT_PATIENCE if cancelled else EXPORT_PATIENCE
            )
            worker.cancel()

    def _bring_out(self, job: EnclosedJob, *, to_real_files: bool = True) -> list[str]:
        """Returns the parts of its results that stay on the node."""
        if (live := self._live) and to_real_files:
            # What fails here, the delivery does.
            with contextlib.suppress(NodemendError):
                Task(lambda: live.follow(once=True)).result()
        return Task(lambda: self._files.export(job)).result() if job.layers else []

    def _stop_helpers(self) -> None:
        while self._helpers:
            self._helpers.pop().stop()

    def _advance(self) -> None:
        if self.context.end or self._worker.doing:
            return
        done, wanted = STAGES.index(self._progress.done), STAGES.index(self._instruction.stage)
        if done < wanted:
            # A job that ends in mid-dump may have crashed because the dump was killed, which its end will show.
            if self._instruction.finished and STAGES[done + 1] != "deliver":
                self._pass(STAGES[done + 1], self._instruction.finished)
            elif not (self._saver and self._saver.dumping):
                getattr(self, f"_{STAGES[done + 1]}")()
        elif self._saver and self._progress.done == "run":
            self._saver.follow(self._instruction.round)

    def _pass(self, stage: Stage, finished: Finish) -> None:
        """Report a stage that an earlier attempt has been through."""
        if stage == "run" and self._first:
            self._follow_output()
            self._progress.exit_code, self._progress.at_limit = finished.exit_code, finished.exit_code is None
            self._progress.failure = finished.failure
        self._progress.done = stage
        self._tell()
        self._advance()

    def _set_up(self) -> None:
        instruction = self._instruction
        if instruction.image or not (self._first and instruction.copy_waits):
            self._worker.start("files", self._files.bring, self._enclose)
        elif not self._progress.needs:
            self._worker.start("measure", self._files.measure, self._measured)

    def _measured(self, needs: int) -> None:
        self._progress.needs = needs
        self._tell()

    def _enclose(self, answer: object) -> None:
        places = build(Places, answer)
        self._job = EnclosedJob(self._plan(places), self._instruction.image)
        if places.outputs:
            self._live = LiveOutput(
                self._job.enclosure, places.outputs, self.context.spec, bool(self._instruction.image)
            )
        self._do("set_up", self._job.set_up, self._watch_writes)

    def _plan(self, places: Places) -> Plan:
        context, environment = self.context, self.context.environment()
        searched = [path for name in ("PATH", "LD_LIBRARY_PATH") for path in environment.get(name, "").split(":")]
        output, error = context.stdio_paths()
        return Plan(
            self._spec,
            view.View(
                self._account,
                places.directory,
                self._volume,
                context.scratch,
                places.writable,
                searched,
                places.shared,
                places.in_place,
                places.left,
            ),
            context.cgroup,
            self._storage,
            context.directory,
            self.command(view.KIT, SCRIPT_PATH),
            environment,
            hosts=self.hosts(context.order),
            rank=context.assignment.rank,
            listener=self.listener,
            secret=context.assignment.secret,
            key=self._instruction.key,
            port=context.config.sections["checkpoints"].port,
            licence_servers=self._instruction.licence_servers,
            script=context.spec.script,
            output=output,
            error=error,
            append=context.spec.open_mode == "append",
            make_directories=context.spec.for_slurm,
            whole_nodes=self.whole_nodes,
            become_user=lambda: identity.become(context.account, context.config, context.spec.umask),
            privacy=places.privacy,
        )

    def _watch_writes(self, hemmed_in: bool) -> None:
        assert self._job
        job, layers = self._job, self._job.layers
        if hemmed_in:
            job.watch_refusals()
        if layers:
            self._helpers.append(Helper(self.context.loop, lambda: Watch(layers, self._account).for_ever()))

    def _show_files(self, _: object) -> None:
        assert self._job
        job, layers = self._job, self._job.layers
        if self._live:
            self._helpers.append(Helper(self.context.loop, self._live.follow))
        if layers and layers.privacy.everywhere:
            outputs = self._live.paths if self._live else []
            self._helpers.append(Helper(self.context.loop, lambda: Preview(job.enclosure, layers, outputs).for_ever()))

    def _connect(self) -> None:
        assert self._job
        JobCalls(self.context, self._job.enclosure.path(view.KIT), self._end_for_requeue)
        self._do("connect", self._job.connect)

    def _run(self) -> None:
        assert self._job
        self._saver = Saver(
            self._job, self.context.loop, self._tell, lambda why: self.context.finish("lost", reason=why)
        )
        self.context.loop.watch(self._job.enclosure.ended, self._exited)
        self._do("run", self._job.run, self._show_files)
        if self._first:
            self._follow_output()

    def _follow_output(self) -> None:
        self._follower = OutputFollower(self.context, os.path.join(self._volume, job_files.OUTPUT))

    def _exited(self) -> None:
        assert self._job
        self.context.loop.unwatch(self._job.enclosure.ended)
        self.status = self._job.enclosure.exit_code()
        if self.status is None:
            self.context.finish("lost", reason="its enclosure was killed")
        elif self._first and self._instruction.stage == "run":
            self._progress.exit_code = self.status
            self._tell()

    def _end_for_requeue(self) -> None:
        if self._progress.exit_code is None and self._instruction.stage == "run":
            self._progress.exit_code, self._requeued = 128 + signal.SIGTERM, True
            self._tell()

    def _wind_up(self) -> None:
        job, saver = self._job, self._saver
        assert job and saver
        if time.monotonic() - saver.interrupted_at < SHAKEN_FOR:
            self._progress.setback = "interrupted"
        saver.stop()
        # Only the first node knows why the job ends.
        cut_short = self._progress.at_limit or self._requeued or not self._first
        grace = 0 if saver.frozen else self.context.config.kill_grace if cut_short else LEFTOVER_GRACE
        self._stop_helpers()

        def wind_up() -> tuple[str, list[str]]:
            job.wind_up(grace)
            if self._progress.exit_code:
                # NFS reports once more a write that it could not store, of which the job has failed already.
                with contextlib.suppress(OSError):
                    job.flush()
            job.flush()
            complaint, staying = job.complaint(), []
            try:
                staying = self._bring_out(job) if self._first else []
            except Setback:
                raise
            except NodemendError as error:
                complaint = f"its private writes could not be put in the job storage: {error}"
            return complaint, staying

        def wound_up(answer: tuple[str, list[str]]) -> None:
            self._note_failure(answer[0])
            self._staying = answer[1]

        self._do("wind_up", wind_up, wound_up)

    def _note_failure(self, failure: str) -> None:
        self._progress.failure = self._progress.failure or printable(failure)[:2000]

    def _deliver(self) -> None:
        if self._first:
            self._deliveries += 1
            self._worker.start("deliver", lambda: self._files.deliver(self._job, self._staying), self._delivered)

    def _delivered(self, answer: tuple[list[str], str]) -> None:
        conflicts, failure = answer
        self._note_failure(failure)
        self._progress.done, self._progress.conflicts = "deliver", conflicts
        self._tell()
        if conflicts:
            self.context.event("results_renamed", "; ".join(conflicts))
        self._finish("")

    def _finish(self, problem: str) -> None:
        code = self._progress.exit_code
        if code is None:
            super().at_limit()
        else:
            self.context.finish("exited", code, problem or self.cause_of(code))

    def _do(self, stage: Stage, work: Callable[[], object], then: Callable[[Any], None] = lambda _: None) -> None:
        def done(result: object) -> None:
            then(result)
            self._progress.done = stage
            self._tell()
            self._advance()

        self._worker.start(stage, work, done)

    def _failed(self, error: NodemendError) -> None:
        setback = error.kind if isinstance(error, Setback) else None
        if self._instruction.stage == "deliver":
            if setback == "interrupted" and self._deliveries < DELIVERY_TRIES:
                self._deliver()
            else:
                self._finish(f"its results could not be copied back: {error}")
            return
        self._progress.setback = setback
        self._tell()
        ran = STAGES.index(self._progress.done) >= STAGES.index("run")
        self.context.finish(
            "lost" if ran else "refused" if self._progress.setback == "refused" else "declined", None, str(error)
        )

    def _tell(self) -> None:
        self._progress.round = self._saver.progress if self._saver else None
        if self._job:
            self._progress.refused = self._job.refused
        self.context.progress(copy.deepcopy(self._progress))
