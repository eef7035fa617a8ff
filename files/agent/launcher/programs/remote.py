"""remote [OPTIONS] HOST COMMAND...: what `mpirun` calls in place of ssh."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping

from ....common.slurm.kit_files import note_failure
from . import wire
from .allocation import Host, read_allocation

FAILED = 255


def run_on(host: Host, key: str, command: list[str], environment: Mapping[str, str], *, stdin: bool = True) -> int:
    """Run a command on one of the job's nodes, on this process's streams. Returns its status."""
    try:
        channel = wire.connect(host.address, host.port, key, host.name)
        with channel.connection:
            channel.send(wire.REQUEST, json.dumps([command, os.getcwd(), dict(environment)]).encode())
            if stdin:
                channel.forward(0, wire.STDIN)
            else:
                channel.send(wire.STDIN, b"")
            for kind, data in channel.frames():
                if kind == wire.EXIT and data:
                    return data[0]
                wire.write_all(1 if kind == wire.STDOUT else 2, data)
    except OSError as error:
        return _fail(f"cannot run a command on {host.name}: {error.strerror}")
    return _fail(f"lost the connection to {host.name}")


def _fail(message: str) -> int:
    print(f"nodemend: {message}", file=sys.stderr)
    return FAILED


def main() -> None:
    words = sys.argv[1:]
    while words and words[0].startswith("-"):
        del words[0]
    if len(words) < 2:
        sys.exit(_fail(f"usage: {__doc__}"))
    hosts, _, key = read_allocation()
    # Open MPI cuts the domain off a host's name.
    host = next((host for host in hosts if words[0] in (host.name, host.name.partition(".")[0])), None)
    if not host:
        sys.exit(_fail(f"{words[0]} is not one of this job's nodes ({', '.join(host.name for host in hosts)})"))
    # `mpirun` writes the command for the user's kind of shell. Unlike dash, `bash -p` passes every variable on,
    # exported functions too, and reads no file.
    shell = os.environ.get("SHELL", "")
    command = [shell, "-fc"] if shell.endswith("csh") else ["/bin/bash", "-pc"]
    if status := run_on(host, key, [*command, " ".join(words[1:])], os.environ):
        note_failure(status, hosts.index(host))
    sys.exit(status)
