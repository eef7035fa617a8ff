"""Reads a history against the design's promises. Pure."""

import itertools
from collections import defaultdict

DESTRUCTIVE = ("power_cut", "power_cut_and_fence", "kill_supervisor")
"""The only faults that may cost a job an attempt that has begun."""
SICKENING = ("full_disk", "hung_mount")
"""A job that fails while its node has one of these gets another attempt."""
ENDED = ("completed", "failed", "cancelled", "timeout")
SLACK = 5
"""A loaded machine may take this long to notice an exit."""


def violations(history):
    """One line for each."""
    marks = defaultdict(list)
    for mark in history.ledger:
        marks[mark.job].append(mark)
    found = [*history.findings, *_deaths(history)]
    found += [f"job {job} exists, but its submission was never acknowledged" for job in _strays(history)]
    for job, order in history.orders.items():
        outcome = history.outcomes.get(job)
        if outcome is None:
            found.append(f"job {job} was acknowledged, and is lost")
        else:
            problems = [*_result(order, outcome, marks[job]), *_attempts(outcome, marks[job], history.faults)]
            found += [f"job {job} ({order.kind}) {problem}" for problem in problems]
    return found


def _strays(history):
    """The submitter repeats a request until it is answered, so any other job is one request with two effects."""
    return sorted(history.outcomes.keys() - history.orders.keys())


def _result(order, outcome, marks):
    if outcome.state not in ENDED:
        yield f"never ended: it is {outcome.state} ({outcome.reason})"
    elif outcome.state not in (order.state, *["cancelled"] * order.cancelled):
        yield f"should have been {order.state}, and is {outcome.state} ({outcome.reason})"
    elif outcome.state == "completed":
        last = outcome.history[-1]["number"] if outcome.history else None
        if not any(mark.what == "end" and mark.attempt == last for mark in marks):
            yield "is completed, but its last attempt never reached its end"
        if outcome.output != order.output:
            yield f"has the wrong output: {len(outcome.output)} characters, of {len(order.output)}"
        if outcome.result != order.result:
            yield "has the wrong result files"


def _attempts(outcome, marks, faults):
    if any(mark.what == "overlap" for mark in marks):
        yield "had two attempts alive at once"
    if any((attempt["outcome"], attempt["exit_code"]) == ("exited", 0) for attempt in outcome.history[:-1]):
        yield "ran again after it had completed"
    starts = [mark for mark in marks if mark.what == "start"]
    failed = {attempt["number"] for attempt in outcome.history if attempt["exit_code"]}
    for one, following in itertools.pairwise(starts):
        excuses = DESTRUCTIVE + SICKENING if one.attempt in failed else DESTRUCTIVE
        if one.attempt >= following.attempt:
            yield f"started attempt {following.attempt} after attempt {one.attempt}"
        elif not _struck(faults, excuses, one.nodes, one.time - SLACK, following.time):
            yield f"lost attempt {one.attempt} on {','.join(one.nodes)}, where no node or supervisor had died"


def _deaths(history):
    for host, when in history.deaths:
        excuses = ("full_disk",) if host == "server" else ("kill_supervisor",)
        if not _struck(history.faults, excuses, [host], when - SLACK, when):
            yield f"the daemon of {host} exited by itself at {when:.1f}"


def _struck(faults, kinds, hosts, since, until):
    return any(
        fault.kind in kinds and fault.host in hosts and fault.began <= until and since <= fault.ended
        for fault in faults
    )
