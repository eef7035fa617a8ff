"""Keeps the launcher and MPI to a stated range of TCP ports, so that a firewall need open no others."""

from __future__ import annotations

import errno
import os
import re
import socket
from collections.abc import Mapping

from .....plugins.module_utils.errors import NodemendError

DEFAULT = "61000-64999"
"""Above the ports that Linux gives to outgoing connections."""
VARIABLE = "NODEMEND_PORTS"
_FOR_A_JOB, _FOR_A_STEP, _FEWEST = 64, 8, 200
_OR_ANY = ",0"
_MPIRUN = ("OMPI_MCA_oob_tcp", "PRTE_MCA_oob_tcp", "PRTE_MCA_prte")
"""How the names of its variables begin in Open MPI 4, 5 and 6."""


def parse_ports(text: str) -> range:
    found = re.fullmatch("([0-9]{4,5})-([0-9]{4,5})", text)
    if not found or not 1024 <= int(found[1]) <= int(found[2]) + 1 - _FEWEST <= 65536 - _FEWEST:
        raise NodemendError(
            f"job_ports: {text!r} is not a range of {_FEWEST} or more between 1024 and 65535, like {DEFAULT}"
        )
    return range(int(found[1]), int(found[2]) + 1)


def listen(family: socket.AddressFamily, address: str, ports: range) -> socket.socket:
    """It starts anywhere in the range, since MPI fills that from the bottom."""
    start = int.from_bytes(os.urandom(4), "big")
    for step in range(len(ports)):
        try:
            return socket.create_server(
                (address, ports[(start + step) % len(ports)]), family=family, backlog=socket.SOMAXCONN
            )
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    raise NodemendError(f"the ports {ports[0]} to {ports[-1]} are all in use; widen nodemend_job_ports")


def for_job(environment: Mapping[str, str], ports: range, job: int) -> dict[str, str]:
    """The environment of a job. Each run of mpirun leaves one of its ports unusable for a minute, so it needs many."""
    firsts = ports[len(ports) // 4 : -_FOR_A_JOB : _FOR_A_JOB]
    first = firsts[job % len(firsts)]
    return _with_ports(environment, ports, f"{first}-{first + _FOR_A_JOB - 1}")


def for_step(environment: Mapping[str, str], ports: range) -> dict[str, str]:
    """The environment of one of `srun`'s steps, which may run beside others."""
    drawn = {ports[int.from_bytes(os.urandom(4), "big") % len(ports)] for _ in range(_FOR_A_STEP)}
    return _with_ports(environment, ports, ",".join(map(str, drawn)))


def _with_ports(environment: Mapping[str, str], ports: range, for_mpirun: str) -> dict[str, str]:
    """Add what Open MPI, MPICH and Intel MPI need, and UCX and libfabric below them. The user's own settings stay.

    Open MPI's mpirun listens on every port that it is offered, so it gets only a few. If all of those are taken,
    the 0 lets the kernel choose.
    """
    low, high = str(ports[0]), str(ports[-1])
    variables = {
        **dict.fromkeys(("MPIEXEC_PORT_RANGE", "MPIR_CVAR_CH3_PORT_RANGE", "I_MPI_PORT_RANGE"), f"{low}:{high}"),
        "UCX_TCP_PORT_RANGE": f"{low}-{high}",
        # Or UCX would complain of that variable in the output of a job that uses no TCP.
        "UCX_WARN_UNUSED_ENV_VARS": "n",
        "FI_TCP_PORT_LOW_RANGE": low,
        "FI_TCP_PORT_HIGH_RANGE": high,
        **environment,
        VARIABLE: f"{low}-{high}",
    }
    for version in ("v4", "v6"):
        variables.setdefault(f"OMPI_MCA_btl_tcp_port_min_{version}", low)
        variables.setdefault(f"OMPI_MCA_btl_tcp_port_range_{version}", str(len(ports)))
        for name in (f"{prefix}_dynamic_ip{version}_ports" for prefix in _MPIRUN):
            if variables.get(name, _OR_ANY).endswith(_OR_ANY):
                variables[name] = for_mpirun + _OR_ANY
    return variables
