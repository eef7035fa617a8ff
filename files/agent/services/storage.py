"""On the file server: makes, snapshots and removes the subvolumes of jobs, as the server asks."""

from __future__ import annotations

import collections
import os
import threading
import time
from dataclasses import dataclass

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages.checkpoints import StorageRequest, StorageResult, StorageStatus
from ....plugins.module_utils.records import build
from ..agent import Agent
from ..orders import Notices


@dataclass
class Settings:
    """The `storage` section: where the job storage is, on every host that has it."""

    root: str = ""

    def __post_init__(self) -> None:
        if self.root and not os.path.isabs(self.root):
            raise NodemendError(f"root: {self.root!r} is not an absolute path")


SECTIONS = {"storage": Settings}


def start(agent: Agent) -> None:
    root = agent.config.sections["storage"].root
    if "storage" in agent.config.duties and root:
        service = _Service(agent, root)
        agent.on_notices.append(service.take)
        agent.run(service.watch)


class _Service:
    """Does each job's tasks in order, so a removal never overtakes what it removes. No job waits for another."""

    def __init__(self, agent: Agent, root: str) -> None:
        from ..checkpoints.volumes import Volumes

        self._agent, self._volumes = agent, Volumes(root)
        self._lock = threading.Lock()
        self._results: dict[str, StorageResult | None] = {}
        self._queues: dict[str, collections.deque[tuple[str, StorageRequest]]] = {}
        self._problem = self._volumes.problem()
        self._publish()

    def watch(self) -> None:
        while True:
            time.sleep(2)
            problem = self._volumes.problem()
            with self._lock:
                self._problem = problem
                self._publish()

    def take(self, notices: Notices) -> None:
        with self._lock:
            for key, request in notices.storage.items():
                if key not in self._results:
                    if request.directory not in self._queues:
                        self._queues[request.directory] = collections.deque()
                        threading.Thread(target=self._work, args=[request.directory], daemon=True).start()
                    self._queues[request.directory].append((key, request))
            self._results = {key: self._results.get(key) for key in notices.storage}

    def _work(self, directory: str) -> None:
        while True:
            with self._lock:
                if not self._queues[directory]:
                    del self._queues[directory]
                    return
                key, request = self._queues[directory].popleft()
            try:
                result = self._volumes.do(build(StorageRequest, vars(request)))
            except NodemendError as error:
                result = StorageResult(f"the file server's agent is too old for this ({error}); upgrade it")
            with self._lock:
                if key in self._results:
                    self._results[key] = result
                    self._publish()

    def _publish(self) -> None:
        results = {key: result for key, result in self._results.items() if result}
        self._agent.set_extra("storage", StorageStatus(self._volumes.root, self._problem, results))
