"""On a node that Slurm schedules: drains and resumes it there, and answers the prolog and the epilog."""

from __future__ import annotations

import dataclasses

from ..agent import Agent
from ..slurm.control import Slurm

SECTIONS = {"slurm": Slurm}


def start(agent: Agent) -> None:
    config = agent.config
    if config.scheduler != "slurm" or "compute" not in config.duties:
        return
    from ..slurm.cleanup import Cleanup
    from ..slurm.hooks import Hooks
    from ..slurm.reconciler import Reconciler
    from ..slurm.reservations import Reservations
    from ..slurm.runs import Runs

    slurm = dataclasses.replace(config.sections["slurm"], node=config.sections["slurm"].node or config.name)
    reconciler, cleanup = Reconciler(agent, slurm), Cleanup(agent, slurm)
    runs = Runs(agent, slurm, reconciler)
    hooks = Hooks(agent, slurm, reconciler, cleanup, runs)
    reservations = Reservations(agent, slurm, runs)
    agent.on_health += [reconciler.nudge, reservations.nudge]
    agent.on_notices += [reconciler.nudge, reservations.nudge]
    agent.local.handlers.update(slurm_prolog=hooks.prolog, slurm_epilog=hooks.epilog)
    agent.local.handlers.update(slurm_run=runs.begin, slurm_run_state=runs.state)
    agent.run(reconciler.reconcile_for_ever)
    agent.run(cleanup.clean_for_ever)
    runs.resume()
    agent.run(reservations.follow_for_ever)
