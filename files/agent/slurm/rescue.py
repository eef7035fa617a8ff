"""On a witness: sets a silent node DOWN where that ends no job early, and has Slurm start its jobs again at once."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import socket
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from ....plugins.module_utils.errors import NodemendError
from ...common.messages.slurm import Rescue, RescueReport, Stranded
from ..agent import Agent
from ..orders import Notices
from . import gate
from .control import Slurm, SlurmJob, SlurmNode

log = logging.getLogger(__name__)
ANSWER_WITHIN = 1.5
"""Time for a second try at the connection, which the kernel makes after a second."""
FRESH_FOR, LOOK_AGAIN = 3, 10
REQUEUED_WITHIN = 900
_CONTROLS = 3


def obstacle(rescue: Rescue, node: SlurmNode, listed: Mapping[int, SlurmJob], slurmd: str) -> str:
    """Why the node must not be set DOWN. `slurmd` is why its slurmd cannot be called silent. Pure."""
    if "\n" in node.reason or node.reason != node.reason.strip("\"' "):
        return "Slurm has a reason for it that could not be kept as it is"
    if rescue.fenced:
        return ""
    ours = {(each.job, each.restarts): each for each in rescue.jobs}
    for number, job in sorted(listed.items()):
        run, ending = ours.get((number, job.restarts)), job.state == "COMPLETING"
        if ending:
            # It may have been requeued already, as for the death of another of its nodes.
            run = run or ours.get((number, job.restarts - 1))
        if not run or (run.left and not ending):
            return f"Slurm's job {number} is there too, and is not inside a `nodemend run`"
        if not job.requeueable:
            return f"Slurm's job {number} cannot be requeued"
        if not run.private:
            return f"Slurm's job {number} can change what others see, and the node is not fenced"
    return slurmd


def down_reason(node: SlurmNode) -> str:
    """An admin's reason stays, and then the node is theirs to resume."""
    theirs = node.flags & {"DRAIN", "FAIL"} and node.reason and not node.reason.startswith(gate.MARK)
    return node.reason if theirs else gate.DOWN_REASON


class Rescuer:
    """Follows each of the server's orders in a thread of its own."""

    def __init__(self, agent: Agent, slurm: Slurm) -> None:
        self._agent, self._slurm = agent, slurm
        self._changed = threading.Condition()
        self._orders: dict[str, Rescue] = {}
        self._followed: set[str] = set()

    def take(self, notices: Notices) -> None:
        with self._changed:
            self._orders = notices.slurm_rescues
            for host in self._orders.keys() - self._followed:
                self._followed.add(host)
                threading.Thread(target=self._follow, args=[host], daemon=True).start()
            self._changed.notify_all()

    def _follow(self, host: str) -> None:
        slurmd, looked = "", -FRESH_FOR - 1.0
        rescue, pause = None, 0.0
        while rescue := self._next_order(host, rescue, pause):
            slurm, pause = dataclasses.replace(self._slurm, node=rescue.name), LOOK_AGAIN
            try:
                if not rescue.fenced and (slurmd or time.monotonic() > looked + FRESH_FOR):
                    slurmd, looked = _doubt_slurmd(slurm), time.monotonic()
                if rescue.due and rescue == self._orders.get(host) and self._act(host, rescue, slurm, slurmd):
                    pause = threading.TIMEOUT_MAX
            except NodemendError as error:
                log.warning("cannot rescue the jobs of %s: %s", host, error)

    def _next_order(self, host: str, last: Rescue | None, patience: float) -> Rescue | None:
        with self._changed:
            self._changed.wait_for(lambda: self._orders.get(host) != last, patience)
            if host not in self._orders:
                self._followed.discard(host)
            return self._orders.get(host)

    def _act(self, host: str, rescue: Rescue, slurm: Slurm, slurmd: str) -> bool:
        """Whether there is no more to do. The jobs are listed last, so that none has started since."""
        node, listed = slurm.show_node(), slurm.jobs()
        report = RescueReport(host)
        if any(each.job in listed for each in rescue.jobs):
            if (
                why := "the witness only observes"
                if self._agent.config.observe
                else obstacle(rescue, node, listed, slurmd)
            ):
                self._report(RescueReport(host, obstacle=why))
                return False
            slurm.set_down(down_reason(node))
            report.set_down = True
        elif "DOWN" not in node.flags or self._agent.config.observe:
            return False
        report.freed = [each for each in rescue.jobs if each.job in listed or not each.left]
        for each in report.freed:
            threading.Thread(target=self._hasten, args=[each, int(time.time()) + 1], daemon=True).start()
        self._report(report)
        return True

    def _hasten(self, run: Stranded, not_before: float) -> None:
        """Slurm would have the job wait two minutes. Started in the very second of its end, it would fail."""
        give_up, pause = time.monotonic() + REQUEUED_WITHIN, 0.1
        time.sleep(max(not_before - time.time(), 0))
        while time.monotonic() < give_up:
            with contextlib.suppress(NodemendError):
                job = self._slurm.job(run.job)
                if (job.state, job.restarts) == ("PENDING", run.restarts + 1):
                    self._slurm.update(run.job, StartTime="now")
                    return
                if (job.state, job.restarts) == ("RUNNING", run.restarts) and job.requeueable:
                    # With --no-kill it has only lost the node.
                    self._slurm.requeue(run.job)
                    time.sleep(1)
                elif job.state != "COMPLETING":
                    return
            time.sleep(pause)
            pause = min(1.1 * pause, 5)

    def _report(self, report: RescueReport) -> None:
        with contextlib.closing(self._agent.config.client(patience=60)) as server:
            server.post("/v1/agent/slurm-rescue", report)


def _doubt_slurmd(slurm: Slurm) -> str:
    """Why the node's slurmd cannot be called silent. That takes others that answer this host."""
    others = [name for name in slurm.responding() if name != slurm.node][:_CONTROLS]
    found, port = slurm.addresses(",".join([slurm.node, *others])), slurm.slurmd_port()
    with ThreadPoolExecutor() as pool:
        answers = dict(zip(found, pool.map(lambda each: _answers(each.address, each.port or port), found.values())))
    if answers.get(slurm.node, True):
        return "its slurmd answers"
    return "" if any(answers.values()) else f"{socket.gethostname()} reaches no other slurmd either"


def _answers(address: str, port: int) -> bool:
    try:
        socket.create_connection((address, port), ANSWER_WITHIN).close()
    except socket.gaierror as error:
        raise NodemendError(f"cannot look up {address}: {error.strerror}") from None
    except OSError:
        return False
    return True
