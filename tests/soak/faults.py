"""The faults. Each is given a host, how long to last and a source of chance, and returns when it is over."""

import contextlib
import signal
import time

from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused


def kill_daemon(host, seconds, _):
    host.stop(signal.SIGKILL)
    time.sleep(seconds / 2)
    host.wanted = True


def stop_daemon(host, seconds, _):
    host.stop(signal.SIGTERM)
    time.sleep(seconds)
    host.wanted = True


def freeze_daemon(host, seconds, _):
    host.signal(signal.SIGSTOP)
    time.sleep(seconds)
    host.signal(signal.SIGCONT)


def full_disk(host, seconds, _):
    until = time.monotonic() + seconds
    with host.full_disk() as fill:
        while time.monotonic() < until:
            fill()
            time.sleep(0.2)


def clock_jump(host, seconds, luck):
    """The clock stays wrong until the host's next jump. The certificate allows a day either way."""
    host.set_clock(luck.choice((-1, 1)) * luck.choice((0, 30, 600, 3600, 43200)))
    time.sleep(min(seconds, 1))


def kill_supervisor(node, _, luck):
    """Any of the agent's forks: a supervisor, a carrier of files, or the spawner."""
    agent = node.daemon()
    forks = [
        process for process in node.processes() if agent and process.name == agent.name and process.pid != agent.pid
    ]
    if not forks:
        return "missed"
    processes.send(luck.choice(forks), signal.SIGKILL)
    return None


def partition(node, seconds, _):
    node.link.cut()
    time.sleep(seconds)
    node.link.join()


def hung_mount(node, seconds, _):
    node.file_server.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    node.file_server.send_signal(signal.SIGCONT)


def power_cut(node, seconds, _, meanwhile=lambda: None):
    node.link.cut()
    node.pull_plug()
    time.sleep(seconds)
    meanwhile()
    node.link.join()
    node.boot()


def power_cut_and_fence(node, seconds, luck):
    """The server refuses to fence a node that it does not yet take for silent."""

    def fence():
        with contextlib.suppress(Refused):
            node.cluster.client().post("/v1/nodes/fence", {"nodes": node.name})

    power_cut(node, seconds + 1.5, luck, fence)


ON_SERVER = (kill_daemon, stop_daemon, freeze_daemon, full_disk, clock_jump)
ON_NODE = (*ON_SERVER, kill_supervisor, partition, hung_mount, power_cut, power_cut_and_fence)
