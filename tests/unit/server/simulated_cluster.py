"""Agents, a file server and a repair runner that speak the real protocol, and run nothing."""

import itertools
from collections import Counter
from dataclasses import dataclass, field

from ansible_collections.nodemend.hpc.files.server.app import TICK
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.checkpoints import STAGES

from tests.in_process import ALICE, OPERATOR

NODES = ("n1", "n2", "n3")
HOSTS = {**dict.fromkeys(NODES, "compute"), "filer": "storage", "@runner": "runner"}
SETTINGS = {
    "heartbeat": {"interval": 1, "grace": 2.5, "close_interval": 1, "close_grace": 2.5},
    "checkpoints": {"timeout": 4, "keep_completed": 5},
    "repairs": {
        "enable": ["reboot", "fence"],
        "ladders": {"service": ["restart_service", {"playbook": "reboot", "verify": 2}]},
        "delay": 1,
        "down_delay": 2,
        "cooldown": 1,
        "verify": 1,
        "attempts": 1,
        "concurrency": 2,
        "daily_limit": 4,
        "daily_disruptive_limit": 2,
    },
}
ABLE = {"engines": {"criu": "", "app": ""}, "machine": "x86_64"}


@dataclass(eq=False)
class Part:
    """One node's part of an attempt."""

    assignment: dict
    status: dict
    told: dict | None = None
    order: dict = field(default_factory=dict)
    ended_at: float = 0

    @property
    def job(self):
        return self.status["job"]

    @property
    def wish(self):
        return self.assignment["spec"]["checkpoint"]

    @property
    def running(self):
        return self.status["phase"] == "running"

    @property
    def writes_shared_files(self):
        private = (
            self.wish
            and not (self.wish["writable"] or self.wish["connect"])
            and self.status["progress"]["done"] != "deliver"
        )
        return self.running and not private

    def say(self, **progress):
        self.status = self.status | {"progress": self.status["progress"] | progress}

    def end(self, now, outcome, exit_code=None):
        if self.status["phase"] != "ended":
            self.status, self.ended_at = (
                self.status | {"phase": "ended", "outcome": outcome, "exit_code": exit_code},
                now,
            )

    def exit(self, now, code):
        """The job's command ends."""
        self.say(exit_code=code) if self.wish else self.end(now, "exited", code)

    def obey(self, order, now, cluster):
        self.order, progress = order, self.status["progress"]
        if order["want"] == "stop":
            self.end(now, "stopped")
        if self.status["phase"] == "ended":
            return
        if order["want"] == "run":
            self.status = self.status | {"phase": "running"}
        elif self.wish or len(self.assignment["nodes"]) > 1:
            self.status = self.status | {"phase": "prepared"}
        if not self.wish:
            return
        done, wanted = STAGES.index(progress["done"]), STAGES.index(order["checkpoint"]["stage"])
        told = order["checkpoint"]
        copies = not done and wanted and not (self.assignment["rank"] or told["image"] or told["finished"])
        if copies and told["copy_waits"]:
            self.say(needs=cluster.copy)
        elif done < wanted and (self.running or STAGES[done + 1] != "run"):
            if copies:
                cluster.copies[told["volume"]] = str(self.assignment["uid"]), cluster.copy
            self.say(done=STAGES[done + 1])
        elif progress["done"] == "deliver" and self.assignment["rank"] == 0:
            code = progress.get("exit_code")
            self.end(now, "timeout" if code is None else "exited", code)
        elif (step := order["checkpoint"]["round"]) and progress["done"] == "run":
            last, image = progress.get("round") or {}, {"path": step["name"], "sha256": "", "size": 1, "stored": 1}
            if not last.get("error") or last["name"] != step["name"]:
                self.say(round={"name": step["name"], "done": step["step"], "image": image})


class Host:
    """`mishap` makes the next report or poll go wrong."""

    def __init__(self, name, cluster):
        self.name, self.cluster, self.numbers = name, cluster, itertools.count()
        self.parts, self.faults, self.paths, self.results = {}, [], set(), {}
        self.on, self.cut, self.mishap, self.boots, self.heard = True, False, None, 0, 0
        self.start_agent()

    @property
    def reachable(self):
        return self.on and not self.cut

    @property
    def well(self):
        return self.reachable and self.session is not None

    def start_agent(self):
        self.session, self.sequence, self.status_told, self.version = f"s{next(self.numbers)}", 0, None, None

    def stop_agent(self):
        if self.well:
            self.report(leaving=True)
        self.session = None

    def power_off(self):
        self.on = False
        for part in self.parts.values():
            part.end(self.cluster.now, "lost")

    def boot(self):
        self.power_off()
        self.on, self.boots = True, self.boots + 1
        self.start_agent()

    def status(self):
        faults = [{"name": name, "kind": "service", "message": "it is stopped"} for name in self.faults]
        extras = {"checkpoints": ABLE} if self.name in NODES else {"storage": self.storage()}
        capacity = {"slots": 2, "memory": 8, "scratch": 100}
        return {"capacity": capacity, "health": {"swept": True, "faults": faults}, "extras": extras}

    def storage(self):
        return {"root": "/srv", "results": self.results, "space": self.cluster.space()}

    @property
    def has_news(self):
        return self.status() != self.status_told or any(part.status != part.told for part in self.parts.values())

    def send(self, path, **body):
        mishap, self.mishap = self.mishap, None
        for _ in range({"request lost": 0, "repeated": 2}.get(mishap, 1)):
            answer = self.cluster.server.call(self.name, "POST", path, **body)
        return None if mishap in ("request lost", "answer lost") else answer

    def report(self, **more):
        self.sequence += 1
        status, now = self.status(), self.cluster.now
        fresh = status if status != self.status_told else None
        news = {name: part for name, part in self.parts.items() if part.status != part.told or fresh}
        said = [part.status | {"ended_ago": part.ended_at and now - part.ended_at} for part in news.values()]
        report = {"session": self.session, "sequence": self.sequence, "boot_id": f"b{self.boots}", "status": fresh}
        answer = self.send("/v1/agent/report", attempts=[each for each in said if each["phase"]], **report, **more)
        self.status_told = status if answer and answer["accepted"] else None
        for name, part in news.items() if self.status_told else ():
            part.told = part.status
            if part.status["phase"] == "ended":
                del self.parts[name]

    def talk(self):
        """Report or poll once if there is cause to, and say whether there was."""
        cluster, due = self.cluster, self.cluster.now >= self.heard + 1
        if self.reachable and not self.session and due and any(part.status["phase"] for part in self.parts.values()):
            self.heard = cluster.now
            cluster.server.call(self.name, "POST", "/v1/agent/alive", boot_id=f"b{self.boots}")
        if not self.well:
            return False
        if self.has_news:
            self.report()
        elif due or self.version != cluster.server.version(self.name):
            self.poll()
        else:
            return False
        return True

    def poll(self):
        orders = self.send("/v1/agent/poll", session=self.session, known=list(self.parts), wait=0)
        if not orders or orders["needs_status"]:
            self.status_told = None if orders else self.status_told
            return
        now = self.heard = self.cluster.now
        known, self.version = len(self.parts), orders["version"]
        for order in orders["attempts"]:
            name, blank = f"{order['job']}.{order['attempt']}", {"phase": None, "progress": {"done": "wait"}}
            if name not in self.parts:
                status = {"job": order["job"], "attempt": order["attempt"], **blank}
                self.parts[name] = Part(order["assignment"], status, told=status)
                if not order["assignment"]:
                    self.parts[name].end(now, "stopped" if order["want"] == "stop" else "lost")
            if order["want"] == "stop":
                self.cluster.on_stop(self, self.parts[name])
            before = self.parts[name].status
            self.parts[name].obey(order, now, self.cluster)
            if self.parts[name].status != before:
                self.version = None
        for name in orders["superseded"]:
            self.cluster.on_stop(self, self.parts[name])
            self.parts[name].end(now, "stopped")
        if len(self.parts) != known:
            self.version = None
        self.results = {
            key: self.results.get(key) or self.do(it) for key, it in orders["notices"].get("storage", {}).items()
        }

    def do(self, task):
        """As the file server."""
        if task["action"] == "remove":
            self.paths -= {f"{task['directory']}/{name}" for name in task["names"]}
        elif task["action"] == "measure":
            pass
        elif task["source"] and task["source"] not in self.paths:
            return {"error": f"{task['source']} is missing", "source_missing": True}
        else:
            self.paths.add(f"{task['directory']}/{task['target']}")
        return {"error": ""}


class Cluster:
    """`server` is a `Server`, or anything else that answers like one."""

    def __init__(self, server, clock):
        self.server, self.clock, self.now = server, clock, 1.0
        self.hosts = {name: Host(name, self) for name in (*NODES, "filer")}
        self.repairs, self.repairs_work = {}, True
        self.copy, self.copies, self.foreign = 1 << 20, {}, 0
        clock.while_asleep = self.flow
        self.flow()

    def on_stop(self, host, part):
        """A part is told to stop."""

    def on_repair(self, order):
        """The runner gets an order."""

    def on_talk(self):
        """A host has spoken, or its jobs have changed."""

    def space(self):
        """The job storage holds the copies, each of the size `copy`, and `foreign` bytes of something else."""
        used, size = Counter(), 1000 << 20
        for volume in self.copies.keys() & self.hosts["filer"].paths:
            used[self.copies[volume][0]] += self.copies[volume][1]
        return {"size": size, "free": size - self.foreign - used.total(), "quota": 300 << 20, "used": dict(used)}

    def parts(self):
        return [(host, part) for host in self.hosts.values() for part in host.parts.values()]

    def flow(self, until=lambda: False):
        """Let the hosts talk until none has more to say."""
        for _ in range(300):
            quiet = True
            for host in self.hosts.values():
                if host.talk():
                    quiet = False
                    self.on_talk()
                    if until():
                        return True
            if quiet:
                return False
        raise AssertionError("the server and the agents never come to rest")

    def wait(self, seconds, until=lambda: False):
        for _ in range(int(seconds / TICK)):
            self.now += TICK
            self.clock.uptime += TICK
            self.server.tick()
            self._repair()
            if self.flow(until):
                return

    def submit(self, user=ALICE, key=None, **spec):
        spec = {"directory": "/home/a/run", "command": ["solve"], **spec}
        return self.server.call(user, "POST", "/v1/jobs", spec=spec, key=key)["id"]

    def job(self, number):
        return self.server.call(OPERATOR, "GET", "/v1/jobs/{}", number)

    def node(self, name):
        return self.server.call(OPERATOR, "GET", "/v1/nodes/{}", name)

    def finish(self, job, code=0):
        for _, part in self.parts():
            if part.job == job and part.running and part.assignment["rank"] == 0:
                part.exit(self.now, code)
        self.on_talk()

    def _repair(self):
        for order in self.repairs.values():
            host = self.hosts[order["node"]]
            if self.repairs_work:
                {"fence": host.power_off, "reboot": host.boot}.get(order["playbook"], host.faults.clear)()
            self.server.call(
                "@runner", "POST", "/v1/runner/result", id=order["id"], status="ok" if self.repairs_work else "failed"
            )
        self.repairs = {order["id"]: order for order in self.server.repairs_due([])}
        for order in self.repairs.values():
            self.on_repair(order)
