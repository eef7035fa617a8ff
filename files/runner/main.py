"""The `nodemend-runner` command."""

import argparse
import contextlib
import logging
import signal
import sys
import threading
import time
from pathlib import Path
from typing import get_args

from ...plugins.module_utils import state_file
from ...plugins.module_utils.client import Client, backoff, read_secret
from ...plugins.module_utils.errors import NodemendError, Refused, Unreachable
from ...plugins.module_utils.records import build
from ...plugins.module_utils.recovery.remove import remove_tree
from ...plugins.module_utils.text import printable
from ..common.daemon import claim_directory, notify_ready, run_program
from ..common.messages.repairs import POLL_SECONDS, Confirmation, Ending, RepairOrder, RepairResult, RunnerPoll
from .config import Config, read_config
from .play import end_playbook, play

log = logging.getLogger(__name__)
CONFIRM_WITHIN = 60


class Runner:
    """Plays the server's orders. A repair has a directory from before its start until the server has its result."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._runs = Path(config.state_dir, "runs").absolute()
        self._runs.mkdir(exist_ok=True)
        self._workers: dict[int, threading.Thread] = {}
        self.stopping = threading.Event()

    def start(self) -> None:
        """Report what an earlier run of this program left unfinished, and ask for work."""
        for directory in self._runs.iterdir():
            if directory.name.isdecimal():
                self._work_on(int(directory.name), None)
        threading.Thread(target=self._poll_forever, daemon=True).start()

    def join(self) -> None:
        """Wait for the playbooks to be ended. A result that cannot be sent now is sent at the next start."""
        for worker in list(self._workers.values()):
            worker.join(5)

    def _client(self) -> Client:
        return Client(self._config.server, self._config.ca, lambda: read_secret(self._config.credential))

    def _poll_forever(self) -> None:
        client, pauses, complaint = self._client(), backoff(), ""
        while not self.stopping.is_set():
            try:
                answer = client.post("/v1/runner/poll", RunnerPoll(list(self._workers)), timeout=POLL_SECONDS + 20)
                for order in build(list[RepairOrder], answer, strict=False):
                    if not self.stopping.is_set():
                        (self._runs / str(order.id)).mkdir(mode=0o700, exist_ok=True)
                        self._work_on(order.id, order)
                pauses, complaint = backoff(), ""
            except (NodemendError, OSError) as error:
                if str(error) != complaint:
                    log.warning("%s", complaint := str(error))
                self.stopping.wait(next(pauses))

    def _work_on(self, number: int, order: RepairOrder | None) -> None:
        self._workers[number] = threading.Thread(target=self._work, args=(number, order), daemon=True)
        self._workers[number].start()

    def _work(self, number: int, order: RepairOrder | None) -> None:
        directory = self._runs / str(number)
        kept = str(directory / "result.json")
        if order:
            result = self._play(order, directory)
            with contextlib.suppress(OSError):
                state_file.save(kept, result)
        else:
            end_playbook(directory)
            result = state_file.load(RepairResult, kept) or RepairResult(number, "interrupted", "the runner died")
            result.id, result.status = number, result.status if result.status in get_args(Ending) else "failed"
        log.info("repair %d: %s %s", number, result.status, result.detail)
        with contextlib.closing(self._client()) as client:
            for pause in backoff():
                with contextlib.suppress(NodemendError):
                    client.post("/v1/runner/result", result)
                    break
                if self.stopping.wait(pause):
                    return
        remove_tree(str(directory))
        del self._workers[number]

    def _play(self, order: RepairOrder, directory: Path) -> RepairResult:
        log.info("repair %d: %s on %s, for %s", order.id, order.playbook, order.node, order.fault.name)
        try:
            rung, _ = self._config.admit(order)
            began = self._confirm(order, rung.timeout) if rung.disruptive else time.monotonic()
            return play(self._config, order, directory, self.stopping, began)
        except (Refused, Unreachable) as error:
            return RepairResult(order.id, "interrupted", f"it was not begun: {printable(str(error))}"[:1000])
        except Exception as error:
            if not isinstance(error, NodemendError | OSError):
                log.exception("repair %d could not be played", order.id)
            return RepairResult(order.id, "failed", printable(str(error))[:1000])

    def _confirm(self, order: RepairOrder, seconds: float) -> float:
        """Have the leader hold the node for so long, and return a moment from which it surely does."""
        give_up, pauses = time.monotonic() + CONFIRM_WITHIN, backoff(2)
        with contextlib.closing(self._client()) as client:
            while True:
                asked = time.monotonic()
                try:
                    client.post("/v1/runner/confirm", Confirmation(order.id, seconds))
                    return asked
                except Unreachable:
                    if asked > give_up or self.stopping.wait(next(pauses)):
                        raise


def run(args: argparse.Namespace) -> None:
    """Play repairs until SIGTERM."""
    config = read_config(args.config)
    claim_directory(config.state_dir)
    runner = Runner(config)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: runner.stopping.set())
    runner.start()
    notify_ready()
    runner.stopping.wait()
    runner.join()


def validate(args: argparse.Namespace) -> None:
    """Check a config file, and that each playbook of its policy exists."""
    read_config(args.config)


def main() -> int:
    """The entry point."""
    return run_program("nodemend-runner", "Plays the repair playbooks.", {"run": run, "validate": validate})


if __name__ == "__main__":
    sys.exit(main())
