"""On a node that Slurm schedules: drains and resumes it there, and answers the prolog and the epilog."""

from __future__ import annotations

import dataclasses

from ....plugins.module_utils.errors import NodemendError
from ...common.messages.slurm import ONLY_IN_BATCH
from ..agent import Agent
from ..local import Peer
from ..slurm.control import Slurm

SECTIONS = {"slurm": Slurm}


def start(agent: Agent) -> None:
    config = agent.config
    if config.scheduler != "slurm" or "compute" not in config.duties:
        agent.local.handlers["slurm_run"] = _refuse_run
        return
    from ..slurm.cleanup import Cleanup
    from ..slurm.hooks import Hooks
    from ..slurm.parts import Parts
    from ..slurm.reconciler import Reconciler
    from ..slurm.reservations import Reservations
    from ..slurm.runs import Runs

    slurm = dataclasses.replace(config.sections["slurm"], node=config.sections["slurm"].node or config.name)
    reconciler, cleanup = Reconciler(agent, slurm), Cleanup(agent, slurm)
    parts = Parts(agent, slurm)
    runs = Runs(agent, slurm, reconciler, parts)
    hooks = Hooks(agent, slurm, reconciler, cleanup, runs)
    reservations = Reservations(agent, slurm, runs)
    agent.on_health += [reconciler.nudge, reservations.nudge]
    agent.on_notices += [reconciler.nudge, reservations.nudge]
    agent.local.handlers.update(slurm_prolog=hooks.prolog, slurm_epilog=hooks.epilog)
    agent.local.handlers.update(slurm_run=runs.begin, slurm_run_state=runs.state, slurm_run_end=runs.end)
    agent.local.handlers.update(slurm_join=runs.join, slurm_hold=parts.hold, slurm_standing=parts.standing)
    agent.run(reconciler.reconcile_for_ever)
    agent.run(cleanup.clean_for_ever)
    parts.resume()
    runs.resume()
    agent.run(reservations.follow_for_ever)


def _refuse_run(peer: Peer, **_: object) -> None:
    raise NodemendError(f"this host is not one of Slurm's nodes, as far as its agent knows; {ONLY_IN_BATCH}")
