"""10,000 simulated agents at the default intervals, a tenth with a checkpointed job, and the server on one core."""

import asyncio
import gc
import os
import resource
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

import uvloop
from ansible_collections.nodemend.hpc.plugins.module_utils import processes

from tests.bench.simulated import Connection, SimulatedAgent, admit, tls
from tests.integration.loopback import Loopback

STEADY = 70
ABLE = {"checkpoints": {"engines": {"criu": ""}, "machine": "x86_64"}}


async def until(condition, seconds=300):
    began = time.monotonic()
    while not condition():
        assert time.monotonic() < began + seconds, "the cluster did not get there"
        await asyncio.sleep(0.25)
    return time.monotonic() - began


def pin(cluster):
    """The server gets one core, and the agents all the others."""
    first, *others = sorted(os.sched_getaffinity(1))
    os.sched_setaffinity(cluster.daemons["server"].pid, {first})
    os.sched_setaffinity(0, others or {first})


def peak_memory(cluster):
    status = processes.content(cluster.daemons["server"].pid, "status")
    return int(status.partition(b"VmHWM:")[2].split()[0]) >> 10


async def measure(cluster, count, group):
    context, names, delays = tls(cluster), [f"sim{n}" for n in range(count)], []
    admit(cluster, names)
    admit(cluster, ["files"], "storage")
    agents = [SimulatedAgent(cluster.port, context, name, 1, delays, ABLE) for name in names]
    agents.append(SimulatedAgent(cluster.port, context, "files", 0, delays, {"storage": {"root": "/srv/jobs"}}))
    tasks, began = [], time.monotonic()
    for agent in agents:
        tasks.append(group.create_task(agent.run()))
        await asyncio.sleep(0.002)
    await until(lambda: all(agent.answered for agent in agents))
    print(f"{count} agents connected in {time.monotonic() - began:.0f} s", flush=True)

    user = Connection(cluster.port, context, cluster.api.post("/v1/tokens", {})["token"])
    spec = {"directory": "/work", "command": ["app"], "name": "long", "checkpoint": {"at_limit": True}}
    await user.post("/v1/jobs", {"spec": {**spec, "time_limit": 86400, "array": list(range(count // 10))}})
    await until(lambda: sum("run" in agent.stages.values() for agent in agents) == count // 10)
    await asyncio.sleep(12)

    delays.clear()
    before = processes.read(cluster.daemons["server"].pid).cpu
    await asyncio.sleep(STEADY)
    busy = (processes.read(cluster.daemons["server"].pid).cpu - before) / processes.TICKS / STEADY
    p99 = statistics.quantiles(delays, n=100)[-1]
    print(f"{len(delays) / STEADY:.0f} requests/s, p99 {p99 * 1000:.0f} ms (target 100), {busy:.0%} of the core")
    print(f"peak memory {peak_memory(cluster)} MiB (target 768)", flush=True)

    cluster.stop("server", signal.SIGKILL)
    restarted = time.monotonic()
    cluster.start("server")
    pin(cluster)
    took = await until(lambda: all(agent.answered > restarted + 0.5 for agent in agents))
    await asyncio.sleep(10)
    down = await asyncio.to_thread(cluster.events, kind="down")
    print(f"all back {took:.0f} s after a restart (target 60), peak memory {peak_memory(cluster)} MiB")
    print(f"wrongly marked down: {len(down)} (target 0)")
    for task in tasks:
        task.cancel()


async def run(cluster, count):
    """An agent that fails ends the run."""
    async with asyncio.TaskGroup() as group:
        await measure(cluster, count, group)


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    gc.disable()
    with tempfile.TemporaryDirectory() as root, Loopback(Path(root), nodes=[], quiet=True) as cluster:
        pin(cluster)
        uvloop.run(run(cluster, int(sys.argv[1]) if sys.argv[1:] else 10_000))


if __name__ == "__main__":
    main()
