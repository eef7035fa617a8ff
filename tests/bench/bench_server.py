"""The server alone: jobs per second with simulated agents, each job submitted by a request of its own."""

import asyncio
import tempfile
import time
from pathlib import Path

import uvloop

from tests.bench.simulated import Connection, SimulatedAgent, admit, tls
from tests.integration.loopback import Loopback

AGENTS, SLOTS, CLIENTS, JOBS = 50, 16, 32, 20_000
PUBLISHED_FOR_SLURM = 500


async def measure(cluster):
    context, names = tls(cluster), [f"sim{n}" for n in range(AGENTS)]
    admit(cluster, names)
    agents = [SimulatedAgent(cluster.port, context, name, SLOTS, []) for name in names]
    tasks = [asyncio.create_task(agent.run()) for agent in agents]
    while not all(agent.answered for agent in agents):
        await asyncio.sleep(0.1)
    token = cluster.api.post("/v1/tokens", {})["token"]
    environment = {f"VARIABLE_{n}": "/opt/site/some/path" for n in range(40)}

    async def submit(client):
        connection = Connection(cluster.port, context, token)
        for n in range(JOBS // CLIENTS):
            spec = {"directory": "/", "command": ["true"], "environment": environment}
            await connection.post("/v1/jobs", {"spec": spec, "key": f"{client}.{n}"})

    began = time.monotonic()
    await asyncio.gather(*map(submit, range(CLIENTS)))
    while await asyncio.to_thread(cluster.api.get, "/v1/jobs", limit=1):
        await asyncio.sleep(0.05)
    took = time.monotonic() - began
    assert not cluster.api.get("/v1/jobs", state="failed", limit=1)
    for task in tasks:
        task.cancel()
    return JOBS / took


def main():
    with tempfile.TemporaryDirectory() as root, Loopback(Path(root), nodes=[], quiet=True) as cluster:
        rate = uvloop.run(measure(cluster))
    print(f"server alone: {rate:.0f} jobs/s (target 1000), {rate / PUBLISHED_FOR_SLURM:.1f} times Slurm's figure")


if __name__ == "__main__":
    main()
