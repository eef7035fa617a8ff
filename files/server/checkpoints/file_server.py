"""What the agent on the file server is asked to do, and what it has answered."""

import asyncio
import os
import secrets
from dataclasses import dataclass, field
from typing import Literal

from ....plugins.module_utils.messages.checkpoints import StorageRequest, StorageResult, StorageStatus
from ....plugins.module_utils.messages.space import Space
from ..jobs.table import Jobs
from ..nodes.records import Node
from ..nodes.table import Nodes
from .ledger import Ledger, Ledgers


def requests(ledger: Ledger) -> dict[str, StorageRequest]:
    """All that a ledger is owed, each under a name that no other request has had. Pure."""
    owed, directory, name, now = [], ledger.directory, os.path.basename, ledger.round
    if ledger.volume and not ledger.volume_ready:
        source = ledger.restoring.path if ledger.restoring else ""
        owed.append(StorageRequest("create", directory, ledger.uid, name(ledger.volume), source))
    if ledger.asking and not ledger.granted:
        owed.append(StorageRequest("measure", directory, ledger.uid, name(ledger.volume), size=ledger.needs))
    if now and (not now.reserved or (now.step == "dump" and not now.snapshotted)):
        # The third may add far less than the second did, which only a try will show.
        untried = len(ledger.checkpoints) > 1 and not ledger.failure
        last = sum(image.stored for each in ledger.checkpoints[-1:] for image in each.images if not untried)
        action: Literal["snapshot", "reserve"] = "snapshot" if now.reserved else "reserve"
        owed.append(StorageRequest(action, directory, ledger.uid, name(now.name), ledger.volume, size=last))
    if ledger.unwanted and not ledger.removal_paused_until:
        owed.append(StorageRequest("remove", directory, names=list(map(name, ledger.unwanted))))
    tries = ledger.removal_failures
    return {" ".join([str(ledger.job), each.action, each.target or str(tries), *each.names]): each for each in owed}


@dataclass
class FileServer:
    """A request stands in its orders for as long as a ledger calls for it."""

    nodes: Nodes
    jobs: Jobs
    ledgers: Ledgers
    node: Node | None = None
    _requests: dict[int, dict[str, StorageRequest]] = field(default_factory=dict)
    """By job. Those under 0 are measurements."""
    _candidates: set[Node] = field(default_factory=set)
    _was_well: bool = False

    @property
    def root(self) -> str:
        """Where every host finds the job storage. Empty if the cluster has none."""
        return self._status.root

    @property
    def space(self) -> Space | None:
        """None until the file server has measured."""
        return self._status.space

    @property
    def holds_copies(self) -> bool:
        return self._status.subvolumes

    @property
    def trouble(self) -> str | None:
        if not self.node:
            return "the cluster has no file server"
        if self.node.state == "down":
            return f"the file server {self.node.name} is down: {self.node.reason}"
        return f"the file server {self.node.name}: {self._status.problem}" if self._status.problem else None

    @property
    def _status(self) -> StorageStatus:
        return (self.node and self.node.extras.storage) or StorageStatus()

    def largest_copy(self, uid: int | None, most: int) -> int:
        """`most`, or less if the user's quota could never hold that."""
        return min(most, self.space.largest(uid)) if self.space and uid is not None else most

    def orders(self) -> dict[str, StorageRequest]:
        return {key: request for owed in self._requests.values() for key, request in owed.items()}

    def answer(self, ledger: Ledger, action: str) -> StorageResult | None:
        """The result of the ledger's request of that kind, once there is one."""
        results = self._status.results
        owed = requests(ledger) if results else {}
        return next((results.get(key) for key, request in owed.items() if request.action == action), None)

    async def measure(self, paths: list[str], patience: float) -> list[int]:
        """The bytes in each subvolume, or nothing if that takes too long."""
        key = f"0 {secrets.token_hex(8)}"
        # In no job's directory, so that it delays no job's snapshot.
        self._ask(0, {**self._requests.get(0, {}), key: StorageRequest("measure", "", names=paths)})
        try:
            async with asyncio.timeout(patience):
                while key not in self._status.results and not self.trouble:
                    await self.jobs.waiters.wait("storage", patience)
                return self._status.results.get(key, StorageResult()).sizes
        except TimeoutError:
            return []
        finally:
            self._ask(0, {other: request for other, request in self._requests[0].items() if other != key})

    def follow(self, job: int) -> None:
        owed = requests(self.ledgers.open[job]) if job in self.ledgers.open else {}
        for request in owed.values():
            if request.action == "create" and not request.source:
                request.array = self._sharing_array(job)
        self._ask(job, owed)

    def follow_node(self, node: Node) -> None:
        serves = "storage" in node.duties and node.extras.storage is not None
        if not serves and node not in self._candidates:
            return
        (self._candidates.add if serves else self._candidates.discard)(node)
        if self.node is not (chosen := min(self._candidates, key=lambda each: each.name, default=None)):
            for each in filter(None, (self.node, chosen)):
                self.nodes.wake(each)
            self.node = chosen
        for job, owed in self._requests.items():
            if not owed.keys().isdisjoint(self._status.results):
                self.ledgers.touch(job) if job else self.jobs.waiters.wake("storage")
        if self._was_well != (not self.trouble):
            self._was_well = not self.trouble
            for batch in self.jobs.batches.values():
                self.jobs.touch(batch.jobs.values() if batch.spec.checkpoint else ())

    def _sharing_array(self, number: int) -> int:
        """The array whose copy the job may begin with. An older agent wants an empty subvolume."""
        job = self.jobs.live.get(number)
        first = job and job.batch.size > 1 and self.nodes.hosts.get(next(iter(job.record.nodes), ""))
        return job.batch.id if job and first and first.extras.checkpoints and first.extras.checkpoints.layers else 0

    def _ask(self, job: int, owed: dict[str, StorageRequest]) -> None:
        if owed != self._requests.pop(job, {}) and self.node:
            self.nodes.wake(self.node)
        if owed:
            self._requests[job] = owed
