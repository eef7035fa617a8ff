"""On a node that Slurm schedules: drains and resumes it there, and answers the prolog and the epilog."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from ..slurm.control import Slurm

if TYPE_CHECKING:
    from ..agent import Agent

SECTIONS = {"slurm": Slurm}


def start(agent: Agent) -> None:
    config = agent.config
    if config.scheduler != "slurm" or "compute" not in config.duties:
        return
    from ..slurm.cleanup import Cleanup
    from ..slurm.hooks import Hooks
    from ..slurm.reconciler import Keeper
    from ..slurm.runs import Runs

    slurm = dataclasses.replace(config.sections["slurm"], node=config.sections["slurm"].node or config.name)
    keeper, cleanup = Keeper(agent, slurm), Cleanup(agent, slurm)
    runs = Runs(agent, slurm, keeper)
    hooks = Hooks(agent, slurm, keeper, cleanup, runs)
    agent.on_health.append(keeper.nudge)
    agent.on_notices.append(keeper.nudge)
    agent.local.handlers.update(slurm_prolog=hooks.prolog, slurm_epilog=hooks.epilog)
    agent.local.handlers.update(slurm_run=runs.begin, slurm_run_state=runs.state)
    agent.run(keeper.keep_for_ever)
    agent.run(cleanup.clean_for_ever)
    runs.resume()
