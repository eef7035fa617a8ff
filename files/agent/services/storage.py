"""On the file server: makes, snapshots and removes the subvolumes of jobs, as the server asks."""

from __future__ import annotations

import collections
import contextlib
import os
import threading
import time
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages.checkpoints import StorageRequest, StorageResult, StorageStatus
from ....plugins.module_utils.messages.space import parse_quota
from ....plugins.module_utils.records import build
from ..agent import Agent
from ..orders import Notices


@dataclass
class Settings:
    """The `storage` section: where the job storage is, on every host that has it."""

    root: str = ""
    quota: Any = "30%"
    """What each user's jobs may hold there: a size, a share of the storage, or `none`."""
    user_quotas: dict[str, Any] = field(default_factory=dict)
    """The exceptions, by name or user id."""
    checkpoint_dir: str = ""
    """Where the packs of new images go, if not to the job storage."""
    subvolumes: bool = True
    """Otherwise it is a plain directory, and holds no copies of jobs' inputs."""

    def __post_init__(self) -> None:
        for key, path in (("root", self.root), ("checkpoint_dir", self.checkpoint_dir)):
            if path and not os.path.isabs(path):
                raise NodemendError(f"{key}: {path!r} is not an absolute path")
        for quota in (self.quota, *self.user_quotas.values()):
            parse_quota(quota, 0)


SECTIONS = {"storage": Settings}


def start(agent: Agent) -> None:
    settings = agent.config.sections["storage"]
    if "storage" in agent.config.duties and settings.root:
        service = _Service(agent, settings)
        agent.on_notices.append(service.take)
        agent.run(service.watch)


class _Service:
    """Does each job's tasks in order, so a removal never overtakes what it removes. No job waits for another."""

    def __init__(self, agent: Agent, settings: Settings) -> None:
        from ..checkpoints.quotas import Quotas
        from ..checkpoints.volumes import Volumes

        self._quotas = Quotas(settings.root, settings.quota, settings.user_quotas, subvolumes=settings.subvolumes)
        self._agent, self._volumes = agent, Volumes(settings.root, self._quotas, settings.checkpoint_dir)
        self._lock = threading.Lock()
        self._results: dict[str, StorageResult | None] = {}
        self._queues: dict[str, collections.deque[tuple[str, StorageRequest]]] = {}
        self._problem = self._volumes.problem()
        self._publish()

    def watch(self) -> None:
        while True:
            problem = self._volumes.problem()
            if not problem:
                # A storage that cannot even be synced fails each request too, which tells the users.
                with contextlib.suppress(NodemendError, OSError):
                    self._quotas.look()
            with self._lock:
                self._problem = problem
                self._publish()
            time.sleep(2)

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
        status = StorageStatus(self._volumes.root, self._problem, results, self._quotas.space, self._quotas.subvolumes)
        self._agent.set_extra("storage", status)
