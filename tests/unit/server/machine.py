"""A state machine over the real server: users, operators, failures and restarts in any order.

Every request goes to two servers, which must answer alike. One is killed and started from its disk after any step.
Its twin keeps its memory, and only loses its connections at those moments.
"""

import functools
import shutil
import sys
import tempfile
from collections import Counter, defaultdict

from ansible_collections.nodemend.hpc.files.server.nodes.records import Session
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.jobs import LIVE_STATES
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from tests.in_process import ALICE, BOB, OPERATOR, MadeUpClock, Server
from tests.unit.server.simulated_cluster import HOSTS, NODES, SETTINGS, Cluster

SEEN = Counter()
"""The kinds of event that came about, which shows how far the runs got."""
RANDOM = {"secret", "key", "version"}
CHECKPOINTED = {"checkpoint": {}}
SPECS = [
    CHECKPOINTED | {"tasks_per_node": 2},
    CHECKPOINTED | {"nodes": 3, "tasks_per_node": 2},
    {"checkpoint": {"restart": "again", "signal": 10, "signal_wait": 0}},
    {"checkpoint": {"every": 1, "restart": "again"}, "nodes": 2},
    {"checkpoint": {"every": 2, "writable": ["/shared"]}},
    {"checkpoint": {"at_limit": True}, "time_limit": 60},
    {"checkpoint": {"continue_at_limit": True, "connect": ["db:5432"]}, "time_limit": 60},
    {"priority": 1, "nodes": 3},
    {"priority": 1, "tasks_per_node": 2},
    {},
    {"nodes": 2, "retries": 1},
    {"memory": 5, "time_limit": 30},
    {"memory": 3, "requeue": False},
    {"array": [1, 2, 3], "array_limit": 2},
    {"nodelist": "n1", "exclusive": True},
]
nodes, choices = st.sampled_from(NODES), st.integers(0, 5)


def differences(one, other, where):
    """But for what is drawn at random."""
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        for key in one.keys() - RANDOM:
            yield from differences(one[key], other[key], f"{where} {key}")
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for place, pair in enumerate(zip(one, other, strict=True)):
            yield from differences(*pair, f"{where} {place}")
    elif one != other:
        yield where, one, other


class Twins:
    def __init__(self, root, clock):
        self.both = self.restarted, self.twin = [Server(f"{root}/{name}", clock, HOSTS, **SETTINGS) for name in "ab"]
        self._last_orders, self._events_compared = {}, 0

    def restart(self):
        self.restarted.restart()
        # All that a restart may change: sessions, and the patience that it then has with those whom it has not heard.
        app = self.twin.app
        app.clock.started = app.clock.now()
        app.liveness.__init__(self.twin.config.heartbeat, app.clock, app.nodes, app.jobs)
        app.attempts.offers = dict.fromkeys(app.attempts.offers, 0)
        for node in app.nodes.hosts.values():
            node.session, node.last_seen = Session(), node.record.last_seen
            app.nodes.touch(node)
        # A start looks at the time, as a tick does.
        for number in app.jobs.checkpointed:
            app.ledgers.touch(number)
        app.store.commit()
        self.tick()

    def call(self, caller, method, path, *names, **data):
        answers = []
        for server in self.both:
            try:
                answers.append(server.call(caller, method, path, *names, **data))
            except Refused as refusal:
                answers.append(refusal)
        if isinstance(answers[0], Refused):
            assert repr(answers[0]) == repr(answers[1])
            raise answers[0]
        if path == "/v1/agent/poll" and not answers[0]["needs_status"]:
            self._check_wake(caller, answers[0])
        if answers[0] != answers[1]:
            assert not (found := list(differences(*answers, path))), f"restarted, and its twin: {found[:5]}"
        return answers[0]

    def _check_wake(self, host, answer):
        """A poll that is held ends only when the version does, so orders must not change under one version."""
        orders = [order | {"assignment": None, "contacts": None} for order in answer["attempts"]]
        version, before, notices = self._last_orders.get(host, (None, [], {}))
        if version == answer["version"]:
            assert all(order in before for order in orders)
            assert notices == answer["notices"]
        self._last_orders[host] = answer["version"], orders, answer["notices"]

    def compare_events(self):
        """Those of one instant may come in any order."""
        sql = "SELECT time, kind, message, node, job, user FROM events WHERE id > ?"
        ours, theirs = (Counter(map(tuple, each.db.execute(sql, [self._events_compared]))) for each in self.both)
        assert ours == theirs, f"restarted, and its twin: {ours - theirs}, {theirs - ours}"
        self._events_compared += ours.total()

    def version(self, host):
        return self.restarted.version(host)

    def tick(self):
        for server in self.both:
            server.tick()

    def repairs_due(self, known):
        orders, others = (server.repairs_due(known) for server in self.both)
        assert orders == others
        return orders


class WatchedCluster(Cluster):
    """Checks the promises as the hosts act."""

    def __init__(self, server, clock):
        self.cancelled, self.excused, self.repaired, self.troubled = {}, set(), defaultdict(list), {}
        super().__init__(server, clock)

    def on_talk(self):
        writers = defaultdict(set)
        for host, part in self.parts():
            attempt = part.job, part.status["attempt"]
            if part.writes_shared_files:
                writers[part.job].add(attempt)
            if part.running and part.job in self.cancelled:
                assert attempt[1] <= self.cancelled[part.job], "promise 1: a cancelled job was started"
            step = (part.order.get("checkpoint") or {}).get("round")
            over = part.status["phase"] == "ended" or part.status["progress"].get("exit_code") is not None
            if over or (step and step["hold"]) or part.status["progress"].get("at_limit") or not host.well:
                self.excused.add(attempt)
        assert all(len(attempts) == 1 for attempts in writers.values()), "promise 3: two attempts write the same files"

    def on_stop(self, host, part):
        if part.running and part.job not in self.cancelled and (part.job, part.status["attempt"]) not in self.excused:
            hosts = [*part.assignment["nodes"], *["filer"] * bool(part.wish)]
            assert self.troubled.keys() & hosts, f"promise 2: job {part.job} was stopped for no cause"

    def on_repair(self, order):
        host, limits = self.hosts[order["node"]], SETTINGS["repairs"]
        done = self.repaired[host.name]
        done.append(order["playbook"])
        assert len(self.repairs) <= limits["concurrency"], "promise 7: too many repairs at once"
        assert len(done) <= limits["daily_limit"], "promise 7: too many repairs in a day"
        assert len(done) - done.count("restart_service") <= limits["daily_disruptive_limit"], "promise 7"
        if order["playbook"] == "reboot":
            assert not self.node(host.name)["jobs"], "promise 7: a reboot does not wait for the jobs"
        if order["playbook"] != "restart_service":
            assert order["playbook"] == "reboot" or host.name in self.troubled, "promise 2: a healthy node is fenced"
            self.troubled[host.name] = self.now


def step(most=None, name_=None, **strategies):
    """A rule after which the server may be killed. One that is a story of many requests comes `most` times a run."""

    def declare(action):
        def run(self, then, **drawn):
            Machine.steps += 1
            self.taken[action] += 1
            try:
                action(self, **drawn)
            except Refused as refusal:
                assert refusal.status in (400, 409)
            if then:
                self.restart(away=then == "outage")

        run.__name__ = name_ or action.__name__
        if most:
            run = precondition(lambda self: self.taken[action] < most)(run)
        then = [None, "restart"] if most else [None] * 28 + ["restart"] * 3 + ["outage"]
        return rule(then=st.sampled_from(then), **strategies)(run)

    return declare


class Machine(RuleBasedStateMachine):
    steps = restarts = 0

    def __init__(self):
        super().__init__()
        self.root, self.clock = tempfile.mkdtemp(prefix="nodemend-machine-"), MadeUpClock()
        self.server = Twins(self.root, self.clock)
        self.cluster = WatchedCluster(self.server, self.clock)
        self.submitted, self.drains, self.taken = {}, {}, Counter()

    def post(self, path, *names, **data):
        return self.server.call(OPERATOR, "POST", path, *names, **data)

    def jobs(self, **query):
        return self.server.call(OPERATOR, "GET", "/v1/jobs", **query)

    def pick(self, choice, candidates):
        if not candidates:
            raise Refused(409, "there is none")
        return candidates[choice % len(candidates)]

    def running(self, choice):
        return self.pick(choice, [part for _, part in self.cluster.parts() if part.running])

    def queue(self, user, **spec):
        if len(self.server.twin.app.jobs.live) < 6:
            key = f"key {len(self.submitted)}"
            self.submitted[self.cluster.submit(user, key, **spec)] = user, key, spec

    def restart(self, away=False):
        Machine.restarts += 1
        self.cluster.now += 600 if away else 0.5
        self.clock.uptime += 600 if away else 0.5
        self.server.restart()
        self.look()

    def look(self):
        """What users see is alike on both servers, and holds all that was acknowledged."""
        cluster, call = self.cluster, functools.partial(self.server.call, OPERATOR, "GET")
        jobs = {job["id"]: job for job in self.jobs(all=True)}
        incidents = [(each["node"], each["fault"]) for each in call("/v1/incidents")]
        assert self.submitted.keys() <= jobs.keys(), "promise 1: a job is lost"
        for number in cluster.cancelled:
            assert jobs[number]["state"] in ("running", "cancelled", "completed"), "promise 1: a cancel is lost"
        for node in call("/v1/nodes"):
            host, (reason, allowed) = cluster.hosts[node["name"]], self.drains.get(node["name"], (None, node["jobs"]))
            assert (node["drain"] and node["drain"]["reason"]) == reason, "promise 5: a drain has changed"
            assert set(node["jobs"]) <= set(allowed), "promise 5: a drained node got a job"
            assert node["state"] != "down" or host.name in cluster.troubled, "promise 2: a healthy node is down"
            waited_for = {name for number in node["jobs"] for name in jobs[number]["reason"].split(" ")[0].split(",")}
            if not host.on and host.name in waited_for:
                assert (host.name, "down") in incidents, "promise 3: jobs wait for a dead node that nothing will fence"
        self.server.compare_events()
        call("/v1/repairs", limit=5)

    @initialize(first=st.sampled_from(SPECS[:6]), second=st.sampled_from(SPECS), opening=choices)
    def get_busy(self, first, second, opening):
        """Half of the runs open with a story that a cluster in trouble seldom gets to the end of."""
        self.queue(ALICE, **first)
        self.queue(BOB, **(first if opening in (1, 4) else second))
        self.cluster.flow()
        self.post("/v1/jobs/{}/checkpoint", 1)
        self.cluster.flow()
        if opening in (1, 4):
            self.preempt(then="restart", cancel=True)
        elif opening == 2:
            self.fail_to_restart(then="restart")

    @step(user=st.sampled_from([ALICE, BOB, OPERATOR]), spec=st.sampled_from(SPECS), hurry=st.booleans())
    def submit(self, user, spec, hurry):
        self.queue(user, **spec)
        if not hurry:
            self.cluster.flow()

    @step(choice=choices, condition=st.sampled_from(["after", "afterok", "afterany", "afternotok"]))
    def submit_dependent(self, choice, condition):
        number = self.pick(choice, sorted(self.submitted, reverse=True))
        self.queue(self.submitted[number][0], array=[0, 1], dependencies=[{"job": number, "condition": condition}])

    @step(choice=choices)
    def submit_again(self, choice):
        user, key, spec = self.submitted[number := self.pick(choice, list(self.submitted))]
        assert self.cluster.submit(user, key, **spec) == number, "promise 1: a repeated request had its effect twice"

    @step(most=2, choice=choices, crowded=st.booleans())
    def go_on_from_checkpoint(self, choice, crowded):
        job = self.pick(choice, [job for job in self.jobs(all=True) if job["checkpoints"]])
        if job["state"] in LIVE_STATES:
            self._cancel(job["id"])
            self.cluster.flow()
        if crowded:
            self.queue(OPERATOR, priority=2, nodes=3, tasks_per_node=2)
        self.queue(self.submitted[job["id"]][0], command=[], checkpoint={"from_job": job["id"]})

    @step(choice=choices)
    def cancel(self, choice):
        self._cancel(self.pick(choice, self.jobs())["id"])

    def _cancel(self, number):
        tasks = [job for job in self.jobs() if number in (job["id"], job["array_job"])]
        for job in tasks:
            self.cluster.cancelled.setdefault(job["id"], self.server.twin.app.jobs.live[job["id"]].record.serial)
        self.post("/v1/jobs/{}/cancel", number)

    @step(choice=choices, hurry=st.booleans())
    def checkpoint(self, choice, hurry):
        self.post("/v1/jobs/{}/checkpoint", self.running(choice).job)
        if not hurry:
            self.cluster.flow()

    @step(most=3, cancel=st.booleans())
    def preempt(self, cancel):
        """Up to the moment at which the checkpoint is committed, and no node has reported the stop."""
        self.queue(OPERATOR, priority=2, nodes=3, tasks_per_node=2)
        if (victims := self._until_an_attempt_ends(1)) and cancel:
            self._cancel(victims[0])

    @step(choice=choices, code=st.sampled_from([0, 0, 1]), hurry=st.booleans())
    def finish(self, choice, code, hurry):
        self.cluster.finish(self.running(choice).job, code)
        self._until_an_attempt_ends(0) if hurry else self.cluster.flow()

    @step(most=1)
    def fail_to_restart(self):
        """A job with a restart command moves, and the command fails."""
        self.queue(OPERATOR, checkpoint={"restart": "again", "signal": 10, "signal_wait": 0}, priority=3)
        self.cluster.flow()
        part = self.pick(
            0, [part for _, part in self.cluster.parts() if part.running and part.wish and part.wish["restart"]]
        )
        if not part.order["checkpoint"]["image"]:
            self.post("/v1/nodes/drain", nodes=(name := part.assignment["nodes"][0]), reason="to move a job")
            self.post("/v1/nodes/migrate", nodes=name)
            self.post("/v1/nodes/resume", nodes=name)
            self.drains.pop(name, None)
            self.cluster.flow()
        self.cluster.finish(part.job, 1)
        self._until_an_attempt_ends(0)

    def _until_an_attempt_ends(self, seconds):
        def ending():
            jobs = self.server.twin.app.jobs.live.values()
            return [job.id for job in jobs if job.record.current and job.attempt.ending]

        self.cluster.flow(ending) or self.cluster.wait(seconds, ending)
        return ending()

    @step(choice=choices)
    def reach_the_limit(self, choice):
        part = self.running(choice)
        if part.assignment["rank"] == 0:
            part.say(at_limit=True) if part.wish else part.end(self.cluster.now, "timeout")
        self.cluster.on_talk()

    @step(choice=choices, transient=st.booleans())
    def fail_a_checkpoint(self, choice, transient):
        self.post("/v1/jobs/{}/checkpoint", (part := self.running(choice)).job)
        if self.cluster.flow(lambda: part.order["checkpoint"]["round"]):
            part.say(
                round={"name": part.order["checkpoint"]["round"]["name"], "error": "no room", "transient": transient}
            )

    @step(name=nodes, mendable=st.booleans())
    def gate(self, name, mendable):
        host = self.cluster.hosts[name]
        host.faults[:], self.cluster.repairs_work = [] if host.faults else ["service:munge"], mendable

    @step(name=nodes, migrate=st.booleans())
    def drain(self, name, migrate):
        if self.drains.pop(name, None):
            self.post("/v1/nodes/resume", nodes=name)
            return
        self.post("/v1/nodes/drain", nodes=name, reason=(reason := f"since {self.cluster.now}"))
        self.drains[name] = reason, self.cluster.node(name)["jobs"]
        if migrate:
            self.post("/v1/nodes/migrate", nodes=name)

    @step(names=st.sampled_from(["n1", "n[2-3]", "n[1-3]"]), ahead=st.sampled_from([0, 1, 3]), off=st.booleans())
    def plan_a_window(self, names, ahead, off):
        if off:
            self.post("/v1/nodes/resume", nodes=names, windows=True)
            return
        start = self.clock.wall() + ahead
        self.post("/v1/nodes/windows", nodes=names, start=start, end=start + 3, reason="planned work")

    @step(
        name=st.sampled_from([*NODES, *NODES, "filer"]),
        how=st.sampled_from(["power", "cut", "agent", "agent and power", "agent killed"]),
        seconds=st.sampled_from([0, 0, 4.5]),
    )
    def silence(self, name, how, seconds):
        host = self.cluster.hosts[name]
        self.cluster.troubled[name] = self.cluster.now
        if how.startswith("agent") and how != "agent killed":
            host.stop_agent()
        host.session = None if how == "agent killed" else host.session
        host.cut |= how == "cut"
        if how.endswith("power"):
            host.power_off()
        self.cluster.wait(seconds)
        self.look()

    @step(most=2, choice=choices, agent_first=st.booleans(), seconds=st.sampled_from([4.5, 8]))
    def lose_a_busy_node(self, choice, agent_first, seconds):
        self.queue(OPERATOR, priority=1)
        self.cluster.flow()
        host = self.pick(choice, [host for host, part in self.cluster.parts() if part.writes_shared_files])
        self.cluster.troubled[host.name] = self.cluster.now
        if agent_first:
            host.stop_agent()
        host.power_off()
        self.cluster.wait(seconds)
        self.look()

    @step()
    def mend(self):
        for host in self.cluster.hosts.values():
            host.cut = False
            host.boot() if not host.on else host.session or host.start_agent()
        self.cluster.flow()

    @step(name=nodes)
    def fence(self, name):
        """The operator tells the truth about a node that is shown as down, and lies about any other."""
        host, down = self.cluster.hosts[name], self.cluster.node(name)["state"] == "down"
        if down:
            host.power_off()
        self.clock.while_asleep = lambda: None
        self.post("/v1/nodes/fence", nodes=name)
        assert down, "promise 3: a node that may be running jobs was fenced"

    @step(name=st.sampled_from([*NODES, "filer"]), mishap=st.sampled_from(["request lost", "answer lost", "repeated"]))
    def garble(self, name, mishap):
        self.cluster.hosts[name].mishap = mishap
        self.cluster.hosts[name].talk()

    def talk(self, first):
        """One message, from the next host that has something to say."""
        hosts = list(self.cluster.hosts.values())
        if any(host.talk() for host in hosts[first:] + hosts[:first]):
            self.cluster.on_talk()

    @step(seconds=st.sampled_from([0.5, 0.5, 1, 2]))
    def wait(self, seconds):
        self.cluster.wait(seconds)

    @step(seconds=st.sampled_from([-3600, 86400, -365 * 86400]))
    def step_the_wall_clock(self, seconds):
        self.clock.offset += seconds

    def run_to_the_end(self):
        """With all mended, every job ends, and the job storage holds what the ledgers say."""
        cluster = self.cluster
        self.look()
        for name in list(self.drains):
            del self.drains[name]
            self.post("/v1/nodes/resume", nodes=name)
        self.post("/v1/nodes/resume", nodes="n[1-3]", windows=True)
        for _ in range(400):
            for host in cluster.hosts.values():
                host.cut, host.faults[:] = False, []
                host.boot() if not host.on else host.session or host.start_agent()
            cluster.wait(0.5)
            if not self.server.twin.app.jobs.live:
                break
            for number in list(self.server.twin.app.jobs.live):
                cluster.finish(number)
        assert self.jobs() == [], "jobs are stuck"
        self.look()
        ledgers = self.server.twin.app.ledgers.occupied(None)
        assert cluster.hosts["filer"].paths == {path for ledger in ledgers for path in ledger.paths}
        SEEN.update(event["kind"] for event in self.server.twin.call(OPERATOR, "GET", "/v1/events", limit=2000))

    def teardown(self):
        try:
            if not sys.exception():
                self.run_to_the_end()
        finally:
            for server in self.server.both:
                server.crash()
            shutil.rmtree(self.root)


# Hypothesis draws its rules evenly. Most steps are single messages, so that a restart can fall between any two.
for number in range(40):
    setattr(Machine, f"talk_{number}", step(name_=f"talk_{number}")(functools.partial(Machine.talk, first=number % 4)))


def run(examples, seed_value, steps=300):
    """Shrinking is left out: it takes many minutes, and the steps that are printed show the fault."""
    chosen = settings(
        max_examples=examples,
        stateful_step_count=steps,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(seed(seed_value)(type("Machine", (Machine,), {})), settings=chosen)
