"""After a restore from a backup, any job in it may be running somewhere. None starts until the nodes have said."""

import re

from ....plugins.module_utils.ranges import fold
from ..checkpoints.ledger import Ledgers
from ..clock import Clock
from ..events.log import Events
from ..nodes.table import Nodes
from ..store import database
from ..store.store import Store
from .ids import JobIds
from .records import Job
from .table import Jobs


class Restoration:
    def __init__(
        self, store: Store, clock: Clock, events: Events, nodes: Nodes, jobs: Jobs, ids: JobIds, ledgers: Ledgers
    ) -> None:
        self._jobs, self._unheard, self._first_new = jobs, store.saved("unheard", bool), store.saved("first_new", int)
        if (taken := database.take_backup_mark(store)) is None:
            return
        skipped = ids.skip(clock.date() - taken)
        database.skip_row_ids(store, skipped)
        self._first_new[""] = ids.next
        for ledger in list(ledgers.open.values()):
            ledgers.update(ledger.job, skipped=ledger.skipped + skipped, round=None)
        for node in nodes:
            if node.record.status and jobs.live:
                self._unheard[node.name] = True
                nodes.update(node, fenced=False)
        events.add(
            "restored", f"the database is from a backup; its {len(jobs.live)} live jobs wait for the nodes' word"
        )

    @property
    def under_way(self) -> bool:
        return bool(self._unheard)

    def doubts(self, job: Job) -> bool:
        """Whether a node that has not been heard may be running the job."""
        return self.under_way and job.id < self._first_new[""]

    def skipped(self, number: int) -> bool:
        """Whether the id is from before the latest restore."""
        return 0 < number < self._first_new.get("", 0)

    def may_have_lost(self, attempt: str, node: str) -> bool:
        """Whether an attempt, named JOB.ATTEMPT, may be one that began after the backup and that nothing replaces."""
        if not self._first_new or not (named := re.fullmatch(r"([0-9]{1,15})\.([0-9]{1,9})", attempt)):
            return False
        if job := self._jobs.live.get(number := int(named[1])):
            return node in self._unheard and int(named[2]) > job.record.serial
        return number < self._first_new[""] and not self._jobs.archive.owner(number)

    def reason(self) -> str:
        names = fold(sorted(self._unheard))[:200]
        return f"the server was restored, and {names} may be running it; it waits for them, or for `nodemend fence`"

    def account_for(self, node: str) -> None:
        """Note that the node runs no attempt that the server does not know."""
        if node in self._unheard:
            del self._unheard[node]
            if not self._unheard:
                self._jobs.touch(self._jobs.live.values())
                for job in self._jobs.live.values():
                    self._jobs.wake_nodes(job)
