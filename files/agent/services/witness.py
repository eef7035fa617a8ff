"""On a login host or the file server: tells the server where Slurm runs a job, so that no node need be believed,
and gets the jobs of `nodemend run` off a dead node.
"""

from __future__ import annotations

import contextlib
import logging
import os
import pwd
import socket
import threading
import time
from dataclasses import dataclass, field

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.ranges import expand
from ...common.messages.slurm import Member, Sighting, Sightings
from ..agent import Agent
from ..slurm.control import Slurm
from ..slurm.rescue import Rescuer

log = logging.getLogger(__name__)
RETRY = 2


@dataclass
class Settings:
    """The `witness` section."""

    slurm_names: dict[str, str] = field(default_factory=dict)
    """The NodeName of each host for which the inventory gives one."""


SECTIONS = {"witness": Settings}


def start(agent: Agent) -> None:
    config, news = agent.config, threading.Event()
    if {"login", "storage"}.isdisjoint(config.duties):
        return

    def answer_for_ever() -> None:
        answered: set[str] = set()
        while news.wait():
            news.clear()
            questions = agent.notices.slurm_questions
            answered &= questions.keys()
            try:
                with contextlib.closing(config.client()) as server:
                    for token in [each for each in questions if each not in answered]:
                        seen = look(config.sections["slurm"], questions[token], config.sections["witness"])
                        server.post("/v1/agent/slurm-sightings", Sightings({token: seen}))
                        answered.add(token)
            except NodemendError as error:
                log.warning("cannot tell the server about Slurm's jobs: %s", error)
                time.sleep(RETRY)
                news.set()

    agent.on_notices.append(lambda _: news.set())
    if _has_slurm(config.sections["slurm"]):
        agent.on_notices.append(Rescuer(agent, config.sections["slurm"]).take)
    agent.run(answer_for_ever)


def look(slurm: Slurm, number: int, settings: Settings) -> Sighting:
    """Ask the controller whose the job is, and on which nodes it runs or last ran."""
    if not _has_slurm(slurm):
        return Sighting(has_slurm=False)
    try:
        job = slurm.job(number)
        # The batch host of an interactive job is where it was asked for, which proves nothing.
        if not job.batch or job.batch_host not in expand(job.nodes):
            return Sighting()
        found = slurm.addresses(job.nodes)
    except NodemendError as error:
        return Sighting(trouble=str(error)[:500])
    try:
        user = pwd.getpwuid(job.uid).pw_name
    except KeyError:
        return Sighting(trouble="the job's user has no account there")
    hosts: dict[str, list[str]] = {}
    for host, name in settings.slurm_names.items():
        hosts.setdefault(name, []).append(host)
    members = {
        name: Member(hosts.get(name, []), [name, each.hostname, each.address], _addresses(each.address))
        for name, each in found.items()
    }
    first = members.pop(job.batch_host, Member())
    return Sighting(first.hosts, first.names, first.addresses, job.state, user, job.uid, list(members.values()))


def _has_slurm(slurm: Slurm) -> bool:
    return os.path.exists(os.path.join(slurm.bin_dir, "squeue"))


def _addresses(name: str) -> list[str]:
    try:
        return sorted({str(found[4][0]) for found in socket.getaddrinfo(name, None)})
    except (OSError, UnicodeError):
        return []
