#!/usr/bin/python3 -IS
"""Doubles of the commands of BLCR and Open MPI 1.6, chosen by the name that this file is called by.

They follow the documented options, output, files and signals. They cannot save memory: all that they keep of a process
is its command, its environment and the contents of its memfd called `memory`, which they hand to a new process.
Files in /run/blcr-double steer them: while `hang` exists a checkpoint waits, and with `fail` it fails.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

STEERING = Path("/run/blcr-double")
HERE = Path(sys.argv[0]).parent
METADATA = "global_snapshot_meta.data"


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def words(pid, name):
    return Path(f"/proc/{pid}/{name}").read_text().split("\0")[:-1]


def save(pid, file, then):
    if os.readlink("/proc/self/ns/pid") != (STEERING / "pid-namespace").read_text().strip():
        sys.exit("Checkpoint failed: No such process")
    if Path(f"/proc/{pid}/comm").read_text() == "cr_restart\n":
        [pid] = children(pid)
    environment = dict(entry.split("=", 1) for entry in words(pid, "environ"))
    if "LIBCR_DOUBLE" not in environment:
        sys.exit("Checkpoint failed: support missing from application")
    while (STEERING / "hang").exists():
        time.sleep(0.05)
    memory = [path for path in Path(f"/proc/{pid}/fd").iterdir() if os.path.realpath(path).startswith("/memfd:memory")]
    contents = "".join(path.read_text() for path in memory)
    image = [words(pid, "cmdline"), os.readlink(f"/proc/{pid}/cwd"), environment, contents]
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(json.dumps(image))
    os.kill(pid, then)


def parse_with_signals(parser):
    parser.add_argument("--stop", dest="then", action="store_const", const=signal.SIGSTOP, default=0)
    parser.add_argument("--term", dest="then", action="store_const", const=signal.SIGTERM)
    parser.add_argument("pid", type=int)
    return parser.parse_args()


def modprobe():
    with (STEERING / "loaded").open("a") as loaded:
        print(*sys.argv[1:], file=loaded)


def cr_run():
    os.execvpe(sys.argv[1], sys.argv[1:], {**os.environ, "LIBCR_DOUBLE": "1"})


def cr_checkpoint():
    parser = argparse.ArgumentParser()
    parser.add_argument("--tree", action="store_true")
    parser.add_argument("--file", required=True)
    options = parse_with_signals(parser)
    if (STEERING / "fail").exists():
        sys.exit("Checkpoint failed: No space left on device")
    save(options.pid, options.file, options.then)


def cr_restart():
    command, directory, environment, contents = json.loads(Path(sys.argv[1]).read_text())
    memory = os.memfd_create("memory")
    os.write(memory, contents.encode())
    child = subprocess.Popen(command, cwd=directory, env={**environment, "MEMORY": str(memory)}, pass_fds=[memory])
    for number in (signal.SIGCONT, signal.SIGTERM):
        signal.signal(number, lambda received, _: child.send_signal(received))
    sys.exit(child.wait())


class Ranks:
    """Those of one node. `mpirun` calls these methods on its own node, and through `orted` on the others."""

    def start(self, commands):
        self.processes = {
            rank: subprocess.Popen(
                command, stdin=subprocess.DEVNULL, env={**os.environ, "OMPI_COMM_WORLD_RANK": rank, "LIBCR_DOUBLE": "1"}
            )
            for rank, command in commands.items()
        }

    def checkpoint(self, directory, then):
        for rank, process in self.processes.items():
            save(process.pid, f"{directory}/opal_snapshot_{rank}.ckpt/ompi_blcr_context.{process.pid}", then)

    def signal(self, number):
        for process in self.processes.values():
            process.send_signal(number)

    def statuses(self):
        return [process.poll() for process in self.processes.values()]


class RemoteRanks:
    def __init__(self, host):
        command = [parameter("plm_rsh_agent"), host, str(HERE / "orted")]
        self.daemon = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def __getattr__(self, method):
        def call(*arguments):
            print(json.dumps([method, *arguments]), file=self.daemon.stdin, flush=True)
            return json.loads(self.daemon.stderr.readline())

        return call


def orted():
    ranks = Ranks()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(ranks, method)(*arguments)), file=sys.stderr, flush=True)


def parameter(name, default=None):
    return os.environ.get(f"OMPI_MCA_{name}", default)


def snapshots():
    return Path(parameter("snapc_base_global_snapshot_dir", Path.home()))


def session(pid):
    return f"{os.environ.get('TMPDIR', '/tmp')}/openmpi-sessions-double-{pid}"


def launch():
    parser = argparse.ArgumentParser()
    parser.add_argument("-am", default=parameter("mca_base_param_file_prefix"))
    parser.add_argument("-mca", nargs=2, action="append", default=[])
    parser.add_argument("--hostfile", default=parameter("orte_default_hostfile"))
    parser.add_argument("--app")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    os.environ.update({f"OMPI_MCA_{name}": value for name, value in options.mca})
    hosts = [line.split()[0] for line in Path(options.hostfile).read_text().splitlines()]
    commands = json.loads(Path(options.app).read_text()) if options.app else [options.command] * len(hosts)
    nodes = [Ranks(), *map(RemoteRanks, hosts[1:])]
    for rank, (node, command) in enumerate(zip(nodes, commands, strict=True)):
        node.start({str(rank): command})
    return nodes, options.am == "ft-enable-cr"


def serve_checkpoint(connection, nodes, sequence):
    then = int(connection.recv(16))
    if (STEERING / "fail").exists():
        return
    reference = snapshots() / f"ompi_global_snapshot_{os.getpid()}.ckpt"
    reference.mkdir(exist_ok=True)
    with (reference / METADATA).open("a", buffering=1) as metadata:
        metadata.write(f"#\n# Seq: {sequence}\n")
        for node in nodes:
            node.checkpoint(str(reference / str(sequence)), then)
        connection.sendall(f"Snapshot Ref.: {sequence:3} {reference.name}\n".encode())
        # The real one, too, answers before the metadata is complete.
        time.sleep(0.5)
        metadata.write(f"# Finished Seq: {sequence}\n")


def mpirun():
    nodes, can_checkpoint = launch()
    received = []
    if parameter("orte_forward_job_control") == "1":
        signal.signal(signal.SIGCONT, lambda number, _: received.append(number))
    listener = socket.create_server(session(os.getpid()), family=socket.AF_UNIX)
    listener.settimeout(0.05)
    sequence = 0
    while None in (statuses := [status for node in nodes for status in node.statuses()]):
        while received:
            print(f"mpirun: Forwarding signal {received[-1]} to job", file=sys.stderr, flush=True)
            number = received.pop()
            for node in nodes:
                node.signal(number)
        try:
            connection, _ = listener.accept()
        except TimeoutError:
            continue
        with connection:
            if can_checkpoint:
                serve_checkpoint(connection, nodes, sequence)
                sequence += 1
    sys.exit(any(statuses))


def refuse(message):
    sys.exit(f"{'-' * 74}\n{message}\n{'-' * 74}")


def ompi_checkpoint():
    options = parse_with_signals(argparse.ArgumentParser())
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(session(options.pid))
            connection.sendall(b"%d" % options.then)
            answer = connection.recv(256).decode()
        except OSError:
            answer = ""
    if not answer:
        refuse(f"Error: The job with pid {options.pid} was not able to be checkpointed.")
    print(answer, end="")


def ompi_restart():
    parser = argparse.ArgumentParser()
    parser.add_argument("--hostfile", required=True)
    parser.add_argument("--seq", required=True)
    parser.add_argument("reference")
    options = parser.parse_args()
    reference = snapshots() / options.reference
    if not reference.is_dir() or f"# Finished Seq: {options.seq}\n" not in (reference / METADATA).read_text():
        refuse(f"Error: The filename ({options.reference}) is invalid")
    contexts = sorted(reference.glob(f"{options.seq}/opal_snapshot_*.ckpt/ompi_blcr_context.*"))
    application = reference / "restart-appfile"
    application.write_text(json.dumps([["cr_restart", str(context)] for context in contexts]))
    os.execvp("mpirun", ["mpirun", "-am", "ft-enable-cr", "--hostfile", options.hostfile, "--app", str(application)])


if __name__ == "__main__":
    globals()[os.path.basename(sys.argv[0]).replace("-", "_")]()
