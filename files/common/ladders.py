"""The repair policy as a site writes it. The preflight, the server and the runner each read their own copy."""

from __future__ import annotations

import fnmatch
import functools
import re
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, Optional

from ...plugins.module_utils.checks.settings import parse_share
from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.records import build
from ...plugins.module_utils.units import Duration

DOWN = "down"
"""The fault of a node that has fallen silent."""
POWER = ("power_cycle", "fence")
MEND_NOTHING = {"fence": "fenced", "collect_diagnostics": "collected"}
"""The playbooks that are not meant to lift a fault, each with the outcome of its success."""
_OFF_UNTIL_ENABLED = ("reboot", *POWER)


@dataclass(frozen=True)
class Step:
    """One playbook of a ladder. What is left out comes from the stock playbook's traits, then from the policy."""

    playbook: str
    attempts: Optional[int] = None
    timeout: Optional[Duration] = None
    cooldown: Optional[Duration] = None
    verify: Optional[Duration] = None
    disruptive: Optional[bool] = None
    clears: Optional[bool] = None
    vars: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.playbook, re.ASCII):
            raise NodemendError(f"{self.playbook!r} is not a playbook's name; write the file's name with no directory")
        _at_least(1, attempts=self.attempts, timeout=self.timeout)


@dataclass(frozen=True)
class Rung:
    """A step with nothing left open, and its place in the policy."""

    ladder: str
    index: int
    playbook: str
    attempts: int
    timeout: float
    cooldown: float
    verify: float
    disruptive: bool
    clears: bool
    vars: dict[str, Any]


STOCK_PLAYBOOKS: dict[str, dict[str, Any]] = {
    "clean_node": {"attempts": 1},
    "free_disk": {},
    "remount": {},
    "restart_service": {},
    "reload_checkpoint_modules": {"disruptive": True},
    "collect_diagnostics": {"attempts": 1, "verify": 0.0, "cooldown": 0.0},
    "reboot": {"attempts": 1, "timeout": 1200.0, "verify": 300.0, "disruptive": True, "clears": True},
    "power_cycle": {"attempts": 1, "verify": 900.0, "disruptive": True, "clears": True},
    "fence": {"verify": 0.0, "disruptive": True},
}
STOCK_LADDERS: dict[str, list[object]] = {
    "disk": ["free_disk"],
    # A share that hangs is detached only when no job is waiting on it.
    "mount": ["remount", {"playbook": "remount", "disruptive": True, "attempts": 1}],
    "service": ["restart_service"],
    "shm": ["clean_node"],
    "leftovers": ["clean_node", "collect_diagnostics", "reboot"],
    "memory": ["clean_node", "collect_diagnostics", "reboot"],
    "processes": ["collect_diagnostics", "reboot"],
    "gpu": ["collect_diagnostics", "reboot"],
    "blcr": ["reload_checkpoint_modules"],
    "kernel_log": ["collect_diagnostics"],
    DOWN: ["power_cycle", "fence"],
}


def _at_least(least: int, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and value < least:
            raise NodemendError(f"{name} is {value:g}, but must be at least {least}")


def _step(data: object) -> Step:
    step = build(Step, {"playbook": data} if isinstance(data, str) else data)
    return replace(step, playbook=re.sub(r"^nodemend\.hpc\.|\.ya?ml$", "", step.playbook))


@dataclass(frozen=True)
class Policy:
    """`nodemend_repair_policy`. A ladder of the site's replaces the stock one of the same name."""

    ladders: dict[str, list[Annotated[Step, _step]]] = field(default_factory=dict)
    enable: list[Literal["reboot", "power_cycle", "fence"]] = field(default_factory=list)
    observe: bool = False
    attempts: int = 2
    timeout: Duration = 600.0
    cooldown: Duration = 30.0
    verify: Duration = 60.0
    delay: Duration = 3.0
    down_delay: Duration = 60.0
    concurrency: int = 4
    daily_limit: int = 12
    daily_disruptive_limit: int = 3
    breaker_nodes: int = 3
    breaker_share: Annotated[float, parse_share] = 0.25
    breaker_window: Duration = 600.0

    def __post_init__(self) -> None:
        _at_least(1, attempts=self.attempts, timeout=self.timeout, concurrency=self.concurrency)
        _at_least(1, daily_limit=self.daily_limit, daily_disruptive_limit=self.daily_disruptive_limit)
        _at_least(2, breaker_nodes=self.breaker_nodes)
        for name, steps in self.ladders.items():
            if name != DOWN and any(step.playbook == "fence" for step in steps):
                raise NodemendError(f"ladders.{name}: fence is only for the ladder named {DOWN}")

    @functools.cached_property
    def rungs(self) -> dict[str, list[Rung]]:
        """Every ladder, less the steps that are not enabled."""
        ladders = {name: list(map(_step, steps)) for name, steps in STOCK_LADDERS.items()}
        return {
            name: [self._settle(name, index, step) for index, step in enumerate(filter(self._enabled, steps))]
            for name, steps in {**ladders, **self.ladders}.items()
        }

    def ladder_for(self, name: str, kind: str) -> list[Rung]:
        """By the fault's name, then a glob of it, then its kind, then `*`. A silent node has only its own ladder."""
        if kind == DOWN:
            return self.rungs[DOWN]
        globs = (key for key in self.ladders if key != "*" and fnmatch.fnmatchcase(name, key))
        return next((self.rungs[key] for key in (name, *globs, kind, "*") if key in self.rungs and key != DOWN), [])

    def _enabled(self, step: Step) -> bool:
        return step.playbook not in _OFF_UNTIL_ENABLED or step.playbook in self.enable

    def _settle(self, ladder: str, index: int, step: Step) -> Rung:
        values: dict[str, Any] = {name: getattr(self, name) for name in ("attempts", "timeout", "cooldown", "verify")}
        values |= {"disruptive": False, "clears": False} | STOCK_PLAYBOOKS.get(step.playbook, {})
        values |= {name: value for name, value in vars(step).items() if value is not None}
        values["disruptive"] |= step.playbook in _OFF_UNTIL_ENABLED
        return Rung(ladder, index, **values)
