"""What happened to a node or a job, from its several records, as one list. Pure."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from ....plugins.module_utils.units import format_duration, format_size
from ..nodes.records import State

Row = Mapping[str, Any]
_TOLD_BY_OTHER_RECORDS = {"gated", "drained", "job_failed", "job_timeout"}
_TOLD_BY_OTHER_RECORDS |= {"repair_started", "repaired", "repair_failed", "repair_observed"}


@dataclass
class Entry:
    time: float
    word: str
    text: str
    link: str = ""
    nodes: list[str] = field(default_factory=list)


def node_story(faults: Sequence[Row], repairs: Iterable[Row], events: Iterable[Row]) -> list[Entry]:
    """Newest first."""
    entries = []
    for fault in faults:
        entries.append(Entry(fault["began"], "fault", f"{fault['name']}: {fault['message']}"))
        if fault["ended"]:
            lasted = format_duration(fault["ended"] - fault["began"])
            entries.append(Entry(fault["ended"], "passed", f"{fault['name']}, after {lasted}"))
    for repair in repairs:
        text = f"{repair['playbook']} for {repair['fault']}"
        # The check may pass before Ansible has wound up.
        ends = [repair["ended"], *(each["ended"] for each in faults if each["name"] == repair["fault"])]
        time = min((end for end in ends if end and end >= repair["started"]), default=repair["started"])
        entries.append(Entry(time, repair["outcome"], text, f"/repairs/{repair['id']}"))
    state = ""
    for event in sorted(events, key=lambda event: event["id"]):
        # Nothing else tells of a node that comes back with the fault that it had.
        back = state == "down" and event["kind"] in ("gated", "drained")
        state = event["kind"] if event["kind"] in get_args(State) else state
        if back or event["kind"] not in _TOLD_BY_OTHER_RECORDS:
            link = f"/jobs/{event['job']}" if event["job"] else ""
            text = f"job {event['job']}: {event['message']}" if event["job"] else event["message"]
            entries.append(Entry(event["time"], event["kind"], text, link))
    return sorted(entries, key=lambda entry: -entry.time)


def job_story(job: Row, checkpoints: Sequence[Row], events: Iterable[Row]) -> list[Entry]:
    """Oldest first."""
    entries = [Entry(job["submitted"], "submitted", f"by {job['user']}")]
    before: Row | None = None
    for attempt in job["history"]:
        moved = before and before["nodes"] != attempt["nodes"] and before["outcome"] in ("lost", "suspended", "stopped")
        word = "moved" if moved else "restarted" if before else "started"
        entries.append(Entry(attempt["started"], word, f"attempt {attempt['number']} on", nodes=attempt["nodes"]))
        entries += _checkpoints([each for each in checkpoints if each["attempt"] == attempt["number"]])
        if attempt["ended"] and not (
            job["ended"] and attempt is job["history"][-1] and attempt["outcome"] != "suspended"
        ):
            reason = attempt["reason"] or f"it exited with status {attempt['exit_code']}"
            entries.append(Entry(attempt["ended"], outcome(attempt), reason))
        before = attempt
    told = ("job_requeued", "job_suspended", "job_failed", "job_timeout", "checkpoint")
    entries += (Entry(each["time"], each["kind"], each["message"]) for each in events if each["kind"] not in told)
    if job["ended"]:
        entries.append(Entry(job["ended"], job["state"], job["reason"] or f"with status {job['exit_code']}"))
    return sorted(entries, key=lambda entry: entry.time)


def outcome(attempt: Row) -> str:
    """An attempt's end in the words of a job's."""
    if attempt["outcome"] == "exited":
        return "failed" if attempt["exit_code"] else "completed"
    return str(attempt["outcome"] or "running")


def _checkpoints(taken: list[Row]) -> Iterator[Entry]:
    """An attempt may take hundreds, and only its last matters for what follows."""
    for last in taken[-1:]:
        text = f"number {last['number']}: {format_size(last['size'])}, with a pause of {format_duration(last['pause'])}"
        yield Entry(last["time"], "checkpoint", text + ("; the attempt's last" if len(taken) > 1 else ""))
