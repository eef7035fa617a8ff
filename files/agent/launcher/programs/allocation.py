"""The job's nodes, as the launcher's programs know them."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

from ....common.slurm.kit_files import KIT as KIT

ALLOCATION_FILE = "allocation.json"


class Host(NamedTuple):
    name: str
    address: str
    port: int
    tasks: int


class Allocation(NamedTuple):
    hosts: list[Host]
    rank: int
    key: str

    def mpi_name(self, host: Host) -> str:
        """A job on one node has no daemon, so `mpirun` must see that the node is its own, whatever it is called."""
        return host.name if len(self.hosts) > 1 else "localhost"


def read_allocation() -> Allocation:
    with open(os.path.join(KIT, ALLOCATION_FILE), encoding="ascii") as file:
        hosts, rank, key = json.load(file)
    return Allocation([Host(*host) for host in hosts], rank, key)
