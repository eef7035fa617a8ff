"""The `nodemend-agent` command."""

from __future__ import annotations

import argparse
import logging
import os
import resource
import select
import signal
import sys

from ...plugins.module_utils.client import read_secret, trust
from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.recovery.leftovers import Places
from ..common.daemon import claim_directory, notify_ready, run_program
from . import cgroups, services
from .agent import Agent
from .clock import WAKE, wake_threads_after_steps
from .config import Config, read_config
from .scratch_dir import secure_scratch_dir
from .spawner import Spawner

log = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> None:
    """Check this host and take its work until SIGTERM. Jobs go on after that."""
    found = services.import_all()
    config = _vetted(read_config(args.config, found))
    claim_directory(config.state_dir)
    places, spawner = Places(config.scratch_dir), None
    if "compute" in config.duties:
        places = _prepare_places(config)
        spawner = Spawner(config, places.cgroup)
    # Each supervisor and each local caller takes a descriptor.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    woken, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(alarm)
    for number in (signal.SIGTERM, signal.SIGINT, WAKE):
        signal.signal(number, lambda *_: None)
    agent = Agent(config, places, spawner)
    agent.attempts.recover()
    for service in found:
        service.start(agent)
    agent.start()
    log.info("%s is up, as %s", config.name, " and ".join(config.duties))
    notify_ready()
    agent.run(wake_threads_after_steps)
    while (readable := select.select([woken, spawner.fileno()] if spawner else [woken], [], [])[0]) == [woken]:
        if set(os.read(woken, 4096)) != {WAKE}:
            break
    agent.stop()
    if readable != [woken]:
        raise NodemendError("the process that starts supervisors has died")


def validate(args: argparse.Namespace) -> None:
    """Check a config file and the files that it names."""
    _vetted(read_config(args.config, services.import_all()))


def _vetted(config: Config) -> Config:
    trust(config.ca)
    read_secret(config.credential)
    return config


def _prepare_places(config: Config) -> Places:
    if os.geteuid() and not config.single_user:
        raise NodemendError("only root can run jobs as their submitters; start the agent as root, or set single_user")
    os.makedirs(os.path.dirname(config.scratch_dir), mode=0o755, exist_ok=True)
    secure_scratch_dir(config)
    cgroup = cgroups.locate(config.cgroup) if config.cgroup else None
    if cgroup:
        cgroups.take_over(cgroup)
    return Places(config.scratch_dir, cgroup)


def main() -> int:
    """The entry point."""
    return run_program("nodemend-agent", "The Nodemend agent.", {"run": run, "validate": validate})


if __name__ == "__main__":
    sys.exit(main())
