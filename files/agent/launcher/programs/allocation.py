"""The job's nodes, as the launcher's programs know them."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

KIT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
"""The directory that holds this job's copy of the launcher."""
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


def read_allocation() -> Allocation:
    with open(os.path.join(KIT, ALLOCATION_FILE), encoding="ascii") as file:
        hosts, rank, key = json.load(file)
    return Allocation([Host(*host) for host in hosts], rank, key)
