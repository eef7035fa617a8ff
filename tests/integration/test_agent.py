"""A real agent under a server of a newer release, with damaged state files, and after a long silence."""

import json
import signal
import socket
import time

import pytest
from ansible_collections.nodemend.hpc.files.agent.clock import since_boot
from ansible_collections.nodemend.hpc.files.agent.link import Link, SupervisorState
from ansible_collections.nodemend.hpc.files.common.messages.agent import AttemptStatus, Report
from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.records import to_json
from pydantic import TypeAdapter

from tests.integration.server_double import ServerDouble
from tests.waiting import wait_for

WAITING = "touch up; until [ -e go ]; do sleep 0.05; done"
ENDED = {"job": 7, "attempt": 1, "phase": "ended", "outcome": "exited", "exit_code": 0}
EVENT = {"key": "k", "time": 1.0, "kind": "alert", "message": "text"}


@pytest.fixture
def server(tmp_path):
    with ServerDouble(tmp_path) as double:
        yield double
        for report in double.reports:
            TypeAdapter(Report).validate_python(report)


def test_what_a_newer_server_adds_keeps_the_agent_from_nothing(server):
    server.start_agent()
    running, doomed = server.order(1, WAITING), server.order(2, "sleep 600")
    wait_for(lambda: len({each["job"] for each in server.sent("attempts")}) == 2, "both to run")
    running.update(want="hibernate")
    doomed.update(want="stop", checkpoint={"stage": "new"})
    server.orders.update(added=1, notices={"added": [1], "clear": [1], "storage": {"1": {"action": "new"}}})
    server.order(3, "true", want="hibernate")
    server.order(4, "true", checkpoint={"stage": "new"})
    server.order(5, "true", {"mail": ["new"], "dependencies": [{"condition": "new", "job": 1}], "added": 1}, added=1)
    assert [server.wait_for_end(job)["outcome"] for job in (2, 3, 4, 5)] == [
        "stopped",
        "declined",
        "declined",
        "exited",
    ]
    assert "too old" in server.end_of(3)["reason"]
    (server.work / "go").touch()
    assert server.wait_for_end(1)["exit_code"] == 0


def test_what_a_newer_supervisor_adds_is_read_as_far_as_it_is_known():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        newer = {**ENDED, "outcome": "new", "added": 1, "progress": {"done": "new", "setback": "new"}}
        for status in (7, {**ENDED, "phase": "new", "outcome": None}, newer):
            Link(theirs, 1).send({"status": status, "added": 1})
        heard = Link(ours, 1).receive(SupervisorState)
    assert [(each.status.phase, each.status.outcome) for each in heard] == [("running", None), ("ended", "exited")]
    TypeAdapter(AttemptStatus).validate_json(to_json(heard[1].status))


@pytest.mark.parametrize(
    "content",
    [
        *("{}", "null", "[null]", '"\0\xff', "[" * 5000, None),
        json.dumps([{**EVENT, "kind": "not a name"}]),
        json.dumps([{**EVENT, "time": float("nan")}]),
        json.dumps({"status": {**ENDED, "exit_code": 999}}),
        json.dumps({"status": {**ENDED, "job": 8}}),
        json.dumps({"status": {**ENDED, "phase": "running"}}),
        json.dumps({"status": ENDED, "survivors": [[]]}),
    ],
    ids=lambda content: str(content)[-30:],
)
def test_the_agent_starts_and_works_whatever_its_state_files_hold(server, content):
    (server.state_dir / "attempts/7.1").mkdir(parents=True)
    (server.state_dir / "attempts/7.1/output").touch()
    names = ("events", "gate", "baseline", "domain", "check-test_job", "attempts/7.1/standing", "attempts/7.1/started")
    for path in (server.state_dir / f"{name}.json" for name in names):
        path.mkdir() if content is None else path.write_text(content)
    server.start_agent()
    server.order(1, "true")
    assert [server.wait_for_end(job)["outcome"] for job in (1, 7)] == ["exited", "lost"]


def reboot(server):
    """Ends the agent and its supervisors, and makes what they saved date from an earlier boot."""
    server.stop("n1", signal.SIGKILL)
    forks = server.forks_of("n1")
    for process in [*forks, *processes.below(processes.scan(), [process.pid for process in forks])]:
        processes.send(process, signal.SIGKILL)
    for path in server.state_dir.glob("attempts/*/*.json"):
        path.write_text(path.read_text().replace(processes.boot_id(), "an earlier boot"))
    for attempt in server.state_dir.glob("attempts/*"):
        (attempt / "boot").unlink()
        (attempt / "boot").symlink_to("an earlier boot")


@pytest.mark.parametrize("restart", [False, True])
def test_a_late_report_says_how_long_ago_the_job_ended(server, restart):
    server.start_agent()
    server.order(1, WAITING)
    wait_for((server.work / "up").exists)
    accept, server.on_report = server.on_report, lambda report: None
    earliest = time.monotonic()
    (server.work / "go").touch()
    wait_for((server.state_dir / "attempts/1.1/standing.json").exists)
    time.sleep(2)
    if restart:
        server.stop("n1", signal.SIGKILL)
        server.start("n1")
    server.on_report = accept
    assert 1.5 < server.wait_for_end(1)["ended_ago"] < time.monotonic() - earliest


def test_jobs_from_before_a_reboot_ended_before_it(server):
    server.start_agent()
    server.order(1, WAITING)
    wait_for((server.work / "up").exists)
    accept, server.on_report = server.on_report, lambda report: None
    server.order(2, "exit 0")
    wait_for((server.state_dir / "attempts/2.1/standing.json").exists)
    reboot(server)
    server.on_report, booted = accept, since_boot()
    server.start_agent()
    ends = [server.wait_for_end(job) for job in (1, 2)]
    assert [(end["outcome"], end["ended_ago"] >= booted) for end in ends] == [("lost", True), ("exited", True)]
