"""Runs one test job under a real supervisor, as any job is run, and reads its ending."""

from __future__ import annotations

import os
import pwd
import shlex
import sys
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from ....plugins.module_utils.messages.jobs import JobSpec
from ....plugins.module_utils.text import printable
from ....plugins.module_utils.units import format_duration
from ...common.messages.agent import AttemptStatus
from ...common.messages.probes import MAX_TAIL, TestJob
from ..agent import Agent
from ..link import LOCAL_JOBS
from ..supervisor.context import interpreter_of

_REJECTED = "[the validator rejects this]"
_STUCK_AFTER = 60
"""Seconds past its time limit after which a test job that has not ended is given up as unkillable."""

# The scripts are handed to their interpreters, since a scratch directory may be mounted noexec.
_WRAPPER = f"""
cd "$NODEMEND_SCRATCH" && printf %s "$_SCRIPT" > .test && printf %s "$_VALIDATOR" > .validator || exit
unset _SCRIPT _VALIDATOR
export HOME="$PWD"
{{{{ {{script}} .test 2>&1; echo $? > .status; }}}} | head -c 16777216 > .output
tail -c 2048 .output
read -r status < .status && [ "$status" = 0 ] || exit "${{{{status:-1}}}}"
{{validator}} .validator < .output > .verdict 2>&1 && exit
printf '\\n%s\\n' '{_REJECTED}'
tail -c 1024 .verdict
exit 1
"""


class Run(NamedTuple):
    """The result of one run. `quiet` says that no other job ran meanwhile, so that its time means something."""

    status: Literal["pass", "fail", "unknown"]
    message: str
    seconds: float | None = None
    output: str = ""
    quiet: bool = False


def job_for(test: TestJob) -> JobSpec:
    """The test job and its validator as one job."""
    script, validator = (shlex.join(interpreter_of(text)) for text in (test.script, test.validator))
    line = _WRAPPER.format(script=script, validator=validator)
    environment = {
        "_SCRIPT": test.script,
        "_VALIDATOR": test.validator,
        "NODEMEND_PYTHON": sys.executable,
        "NODEMEND_BASIC_TEST": os.path.join(os.path.dirname(__file__), "basic.py"),
    }
    return JobSpec("/", ["/bin/sh", "-c", line], name=test.name, environment=environment, time_limit=test.timeout)


def read_ending(test: TestJob, status: AttemptStatus, output: str) -> tuple[Literal["pass", "fail", "unknown"], str]:
    """The verdict and its reason. Pure."""
    said, rejected, verdict = output.rpartition(_REJECTED)
    last = printable((verdict.strip() or said.strip()).rpartition("\n")[2])[:300]
    detail = f": {last}" if last else ""
    if status.outcome == "timeout":
        return "fail", f"it did not end within {format_duration(test.timeout)}"
    if status.outcome == "declined":
        return "fail", f"it could not start: {printable(status.reason)[:300]}"
    if status.outcome != "exited":
        return "unknown", f"it was not run to its end: {printable(status.reason)[:300]}"
    if status.exit_code == 0:
        return "pass", last
    return "fail", f"its result is wrong{detail}" if rejected else f"it exited with {status.exit_code}{detail}"


def run_test(agent: Agent, test: TestJob, user: str, give_way: Callable[[], bool]) -> Run | None:
    """Run a test job to its end. None if `give_way` cut it short."""
    try:
        account = pwd.getpwuid(os.geteuid()) if agent.config.single_user else pwd.getpwnam(user)
    except KeyError:
        return Run("unknown", f"there is no user {user} to run it as")
    if account.pw_uid == 0 and not agent.config.single_user:
        return Run("unknown", "test jobs come from the server, and never run as root")
    config, started = agent.config, time.monotonic()
    attempt = agent.attempts.start_local(job_for(test), account.pw_name, account.pw_uid, config.name)
    give_up = started + test.timeout + config.kill_grace + _STUCK_AFTER
    give_up += config.hook_timeout * sum(map(bool, (config.prepare_node, config.close_node)))
    quiet, stopped = not others_running(agent), False
    while not attempt.settled.wait(0.1):
        quiet = quiet and not others_running(agent)
        if not stopped and give_way():
            stopped = True
            agent.attempts.stop(attempt)
        if time.monotonic() > give_up:
            agent.run(lambda: agent.attempts.release(attempt) if attempt.settled.wait() else None)
            return Run("fail", "it hangs, and cannot be killed")
    seconds, state = time.monotonic() - started, attempt.state
    assert state
    tail = agent.attempts.output(attempt, max(state.output_size - MAX_TAIL, 0), MAX_TAIL).decode(errors="replace")
    agent.attempts.release(attempt)
    return None if stopped else Run(*read_ending(test, state.status, tail), seconds, tail, quiet)


def others_running(agent: Agent) -> bool:
    """Whether users' jobs run here."""
    return bool(agent.foreign_jobs or any(each.job < LOCAL_JOBS and not each.ended for each in agent.attempts.all()))
