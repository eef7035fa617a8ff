"""A large cluster with a made-up past: a real server, doubles for its agents, and a history in its database."""

import asyncio
import contextlib
import json
import math
import random
import time

from ansible_collections.nodemend.hpc.files.server.history.readings import TIERS
from ansible_collections.nodemend.hpc.files.server.store import database

from tests.bench.simulated import Connection, admit, tls

DAY, SLOTS, RACK = 86400, 64, 250
FAULTS = {
    "disk:/scratch": ("disk", "/scratch has 1.2 GiB free, needs 10 GiB", "free_disk"),
    "mount:/home": ("mount", "/home did not answer within 5s", "remount"),
    "leftovers": ("leftovers", "processes of job 48113 outlived it: lmp (PID 90211)", "clean_node"),
    "ecc": ("ecc", "2 uncorrected memory errors, on DIMM_B2", "collect_diagnostics"),
}
SIGNS = {"warning: ecc": 40, "warning: disk:/scratch": 12, "temperature over 80 °C": 3, "memory over 90% used": 1}
COUNT = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :count)"


def status(fault=None, warning=False):
    results = {
        "cpu": ("load 58.1, with jobs running", {"load": random.uniform(20, 64)}),
        "memory": ("96 GiB of memory available", {"available_bytes": random.uniform(40, 200), "total_bytes": 256}),
        "ipmi": ("41 sensors are within their limits", {"CPU_celsius": 64, "Fan_rpm": 7200, "power_watts": 540}),
        "disk:/scratch": ("/scratch has 812 GiB free", {}),
        "mount:/home": ("/home is mounted and answers", {}),
        "leftovers": ("ended jobs left nothing", {}),
        "ecc": ("3 corrected memory errors in an hour" if warning else "0 corrected memory errors in an hour", {}),
    }
    checks = {n: {"name": n, "status": "pass", "message": m, "measurements": v} for n, (m, v) in results.items()}
    checks["ecc"]["status"] = "warn" if warning else "pass"
    faults = [{"name": fault, "kind": FAULTS[fault][0], "message": FAULTS[fault][1]}] if fault else []
    for each in faults:
        checks[fault].update(status="fail", message=each["message"])
    health = {"swept": True, "faults": faults, "results": list(checks.values())}
    return {"capacity": {"slots": SLOTS, "memory": 256 << 30, "address": "127.0.0.1"}, "health": health}


def write_past(cluster, names, jobs, silent):
    """A year of it, in which each node has a fault a month and every tier of readings is full."""
    now = time.time()
    with contextlib.closing(database.connect(str(cluster.root / "server"))) as db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -500000; BEGIN; CREATE TEMP TABLE names (name)")
        db.executemany("INSERT INTO names VALUES (?)", [(name,) for name in sorted(names)])
        _write_jobs(db, {"count": jobs, "now": now, "nodes": len(names)})
        _write_faults(db, names, now)
        _write_tallies(db, len(names), jobs, now)
        _write_readings(db, now)
        record = json.dumps({"status": status(), "silent": True})
        db.executemany("INSERT INTO nodes VALUES (?, ?)", [(name, record) for name in silent])
        db.execute("COMMIT")


def _write_jobs(db, values):
    """`rare` has only the very first job, which is the worst case for an index."""
    when, node = ":now - 3e7 * (1 - 1.0 * i / :count)", "(SELECT name FROM names WHERE rowid = 1 + i % :nodes)"
    user = "iif(i = 1, 'rare', 'user' || (i % 7))"
    state = "iif(i = 2, 'timeout', iif(i % 23 = 0, 'failed', 'completed'))"
    reason = "iif(i % 23, '', 'it exited with status 1')"
    spec = "json_object('directory', '/home/run', 'command', json_array('lmp'), 'name', 'melt-' || i)"
    record = (
        f"json_object('state', {state}, 'reason', {reason}, 'exit_code', i % 23 = 0, 'started', {when} - 900,"
        f" 'ended', {when}, 'nodes', json_array({node}), 'serial', 1, 'attempts', 1, 'last_run', 1)"
    )
    for table, columns in {
        "submissions": f"i, 1, {user}, 2000, NULL, {when} - 990, {spec}, '{{}}', 'null', '[]'",
        "jobs": f"i, i, {user}, {state}, {when}, {record}, 'melt-' || i",
        "job_nodes": f"{node}, i",
        "attempts": f"i, 1, json_array({node}), {when} - 900, {when}, 'exited', i % 23 = 0, ''",
        "events": f"NULL, {when}, 'cleaned', 'removed 2 processes that it left', {node}, i, {user}, NULL",
    }.items():
        db.execute(f"{COUNT} INSERT INTO {table} SELECT {columns} FROM n", values)
    db.execute("REPLACE INTO saved VALUES ('next_job', '', ?)", (values["count"] + 1,))


def _write_faults(db, names, now):
    for began in sorted(now - 600 - random.uniform(0, 364 * DAY) for _ in range(12 * len(names))):
        node = names[int(len(names) * random.random() ** 1.5)]
        (fault,) = random.choices(list(FAULTS), (9, 5, 4, 1))
        _, message, playbook = FAULTS[fault]
        lasted, outcome = (4e4, "collected") if fault == "ecc" else (random.lognormvariate(2.8, 0.6), "repaired")
        ended = min(began + lasted, now)
        db.execute("INSERT INTO faults VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?4)", (node, fault, message, began, ended))
        db.execute(
            "INSERT INTO repairs (node, fault, cause, playbook, disruptive, started, deadline, verify, cooldown,"
            " clears, outcome, ended, detail) VALUES (?, ?, ?, ?, 0, ?, 0, 0, 0, 0, ?, ?, '')",
            (node, fault, message, playbook, began + 3, outcome, began + random.uniform(5, 9)),
        )


def _write_tallies(db, nodes, jobs, now):
    for day in range(int(now // DAY) - 364, int(now // DAY) + 1):
        seconds, attempts = nodes * DAY, jobs / 365
        lost = {state: seconds * random.expovariate(1500) for state in ("gated", "down", "drained")}
        whole = {"watched": seconds, "faults": nodes / 30, "attempts": attempts, "failed": attempts / 23}
        sums = {"": {**whole, **lost, "ready": seconds, "restores": nodes / 900, "saved": nodes * 1000}}
        sums[""]["offered"] = seconds * SLOTS
        for user in range(users := max(nodes // 20, 3)):
            held, queue = 1.6 * seconds * SLOTS * random.random() / users, ("short", "long", "gpu")[user % 3]
            fates = (held * share for share in (0.85, 0.93, 0.05, 0.002, 0.018))
            row = (day, f"user{user}", queue, attempts // users, attempts // users // 23, *fates)
            db.execute("INSERT INTO daily_use VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        for sign, ratio in SIGNS.items():
            factors = {"faults": ratio, "failed": math.sqrt(ratio)}
            sums[sign] = {what: amount * factors.get(what, 1) / 200 for what, amount in whole.items()}
        rows = [(day, sign, what, amount) for sign, its in sums.items() for what, amount in its.items()]
        db.executemany("INSERT INTO tallies VALUES (?, ?, ?, ?)", rows)


def _write_readings(db, now):
    for step, length in TIERS.values():
        busy = heat = 0.8
        for moment in range(int(now - length) // step * step, int(now), step):
            busy = random.choice((0.02, 0.5, 0.95)) if random.random() < 0.04 else busy
            heat += (busy - heat) / 4
            values = (64 * busy, 0.1 + 0.6 * busy, 38 + 34 * heat, 4000 + 4200 * heat, 170 + 430 * busy)
            row = (step, moment, *(value * random.uniform(0.97, 1.03) for value in values))
            db.execute("INSERT INTO readings SELECT ?, ?, name, ?, ?, ?, ?, ? FROM names", row)


def make_up(cluster, names, jobs):
    """Fill a running Loopback. Returns the nodes that are in trouble, by kind. Most of the others run a job.

    The nodes report once, over a few shared connections, and are then given a day to be heard again.
    """
    random.seed(1)
    odd = random.sample(names, len(names) // 60)
    trouble = {"silent": odd[::12], "sick": odd[1::4], "drained": odd[2::6], "warned": odd[3::4]}
    cluster.stop("server")
    write_past(cluster, names, jobs, trouble["silent"])
    admit(cluster, names)
    cluster.configure("server", {"heartbeat": {"grace": DAY}})
    cluster.start("server")
    cluster.api.get("/v1/whoami")

    async def report(connection, name):
        its = status(random.choice(list(FAULTS)) if name in trouble["sick"] else None, name in trouble["warned"])
        await connection.post("/v1/agent/report", {"session": "s", "sequence": 1, "boot_id": "b", "status": its})

    async def take_a_job(connection, name):
        for order in (await connection.post("/v1/agent/poll", {"session": "s"}))["attempts"]:
            await connection.post("/v1/agent/poll", {"session": "s", "known": [f"{order['job']}.{order['attempt']}"]})

    heard = [name for name in names if name not in trouble["silent"]]
    asyncio.run(_as_each(cluster, heard, report))
    if trouble["drained"]:
        cluster.api.post("/v1/nodes/drain", {"nodes": ",".join(trouble["drained"]), "reason": "new memory"})
    for first in range(0, len(heard), RACK):
        rack = heard[first : first + RACK]
        asyncio.run(_as_each(cluster, rack, take_a_job))
        well = [name for name in rack if name not in trouble["sick"] + trouble["drained"]]
        tasks, cores = list(range(len(well) * random.randint(70, 100) // 100)), random.choice((SLOTS, SLOTS, 40))
        cluster.submit("", name="sweep", cores_per_task=cores, array=tasks, nodelist=",".join(well), time_limit=DAY)
        asyncio.run(_as_each(cluster, rack, take_a_job))
    return trouble


async def _as_each(cluster, names, speak):
    async def through(connection, its_names):
        for connection.secret in its_names:
            await speak(connection, connection.secret)
        connection.close()

    context = tls(cluster)
    await asyncio.gather(*(through(Connection(cluster.port, context, ""), names[first::4]) for first in range(4)))
