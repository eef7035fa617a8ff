"""Work on a queue of 10,000 and of 100,000: the server's CPU time, and the longest that it held its event loop."""

import asyncio
import random
import tempfile
from pathlib import Path

import uvloop

from tests.bench.simulated import Connection, SimulatedAgent, admit, tls
from tests.integration.loopback import Loopback

TRUE = {"directory": "/", "command": ["true"]}
MIB = 1 << 20


class Bench:
    def __init__(self, cluster):
        self.cluster, self.context, self.tasks = cluster, tls(cluster), []
        self.token = cluster.api.post("/v1/tokens", {"operator": True})["token"]
        self.connection = Connection(cluster.port, self.context, self.token)

    async def nodes(self, count, slots, memory=0):
        admit(self.cluster, names := [f"sim{n}" for n in range(count)])
        agents = [SimulatedAgent(self.cluster.port, self.context, name, slots, []) for name in names]
        for agent in agents:
            agent.status["capacity"]["memory"] = memory
            self.tasks.append(asyncio.create_task(agent.run()))
        while not all(agent.answered for agent in agents):
            await asyncio.sleep(0.1)

    async def submit(self, **spec):
        return (await self.connection.post("/v1/jobs", {"spec": TRUE | spec}))["id"]

    async def submit_all(self, specs):
        async def client():
            connection = Connection(self.cluster.port, self.context, self.token)
            for spec in specs:
                await connection.post("/v1/jobs", {"spec": TRUE | spec})

        await asyncio.gather(*(client() for _ in range(32)))

    async def until_ended(self, number):
        while not await asyncio.to_thread(self.cluster.api.get, f"/v1/jobs/{number}/end", wait=10):
            pass

    def _server(self, name):
        return Path(f"/proc/{self.cluster.daemons['server'].pid}/{name}").read_text()

    def _cpu(self):
        return int(self._server("schedstat").split()[0]) / 1e9

    async def measure(self, work):
        """The longest hold is the most CPU time that the server spent while a trivial request waited."""
        held, connection = 0, Connection(self.cluster.port, self.context, self.token)

        async def ask():
            nonlocal held
            while True:
                before = self._cpu()
                await connection.post("/v1/remediation/resume", {})
                held = max(held, self._cpu() - before)
                await asyncio.sleep(0.05)

        began, asking = self._cpu(), asyncio.create_task(ask())
        await work
        await asyncio.sleep(0.1)
        asking.cancel()
        peak = int(self._server("status").partition("VmHWM:")[2].split()[0]) // 1024
        return self._cpu() - began, held, peak


async def submit_an_array(bench, size):
    return await bench.measure(bench.submit(array=list(range(size))))


async def cancel_an_array_that_another_depends_on(bench, size):
    first = await bench.submit(array=list(range(size)))
    second = await bench.submit(array=list(range(size)), dependencies=[{"job": first, "condition": "afterok"}])

    async def work():
        await bench.connection.post(f"/v1/jobs/{first}/cancel", {})
        await bench.until_ended(second)

    return await bench.measure(work())


async def end_3000_jobs_that_an_array_depends_on(bench, size):
    await bench.submit_all({} for _ in range(3000))
    awaited = [{"job": number, "condition": "afterany"} for number in range(1, 3001)]
    await bench.submit(array=list(range(size)), dependencies=awaited, labels=["none has"])

    async def work():
        for number in range(1, 3001):
            await bench.connection.post(f"/v1/jobs/{number}/cancel", {})

    return await bench.measure(work())


async def run_300_jobs_past_those_that_each_want_too_much_memory(bench, size):
    await bench.nodes(200, 32, 128 << 30)
    await bench.submit(array=list(range(200)), memory=100 << 30, name="long")
    chance = random.Random(1)
    await bench.submit_all({"memory": chance.randrange(29 << 30, 128 << 30)} for _ in range(size))

    async def work():
        for _ in range(300):
            await bench.until_ended(await bench.submit(memory=1 << 30))

    return await bench.measure(work())


async def start_256_tasks_of_an_array_with_a_2_mib_script(bench, size):
    await bench.nodes(4, 64)

    async def work():
        first = await bench.submit(array=list(range(size)), script="#" * (2 * MIB), name="long")
        while not (await asyncio.to_thread(bench.cluster.job, first + 255))["started"]:
            await asyncio.sleep(0.2)

    return await bench.measure(work())


async def run(row, cluster, size):
    bench = Bench(cluster)
    try:
        return await row(bench, size)
    finally:
        for task in bench.tasks:
            task.cancel()


def main():
    for row in (
        submit_an_array,
        cancel_an_array_that_another_depends_on,
        end_3000_jobs_that_an_array_depends_on,
        run_300_jobs_past_those_that_each_want_too_much_memory,
        start_256_tasks_of_an_array_with_a_2_mib_script,
    ):
        figures = []
        for size in (10_000, 100_000):
            with tempfile.TemporaryDirectory() as root, Loopback(Path(root), nodes=[], quiet=True) as cluster:
                figures.append(uvloop.run(run(row, cluster, size)))
        (small, _, _), (large, held, peak) = figures
        times = f"{small:.2f} s at 10,000 and {large:.2f} s at 100,000, {large / small:.1f} times (target 10)"
        print(f"{row.__name__.replace('_', ' ')}: {times}; loop held {held:.2f} s (target 1); {peak} MiB")


if __name__ == "__main__":
    main()
