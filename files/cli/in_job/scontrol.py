"""scontrol show hostnames|hostlist|hostlistsorted [LIST], scontrol show job [ID], scontrol requeue ID."""

from __future__ import annotations

import os
import re
import time

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.text import printable
from ...common.slurm import hostlist
from ...common.slurm.calls import call
from .frame import command, job_id

_FLAGS = ("-o", "--oneliner", "-d", "-dd", "--details", "-Q", "--quiet")


@command
def main(words: list[str]) -> int:
    one_line = "-o" in words or "--oneliner" in words
    verb, *rest = [word for word in words if word not in _FLAGS] or [""]
    if verb == "requeue" and len(rest) == 1:
        call(f"requeue/{job_id(rest[0].rpartition('=')[2])}")
        return 0
    subject, *rest = [*rest[0].split("=", 1), *rest[1:]] if verb == "show" and rest else [""]
    subject = subject.lower()
    if len(rest) < 2 and len(subject) > 4 and "hostnames".startswith(subject):
        names = hostlist.expand(rest[0] if rest else os.environ.get("SLURM_JOB_NODELIST", ""))
        print(*names, sep="\n", end="\n" * bool(names))
    elif len(rest) == 1 and subject in ("hostlist", "hostlistsorted"):
        names = hostlist.read(rest[0])
        print(hostlist.fold(names if subject == "hostlist" else sorted(names, key=_by_number)))
    elif len(rest) < 2 and subject in ("job", "jobs", "jobid"):
        lines = _describe(job_id(rest[0] if rest else os.environ.get("SLURM_JOB_ID", "")))
        print((" " if one_line else "\n   ").join(map(printable, lines)), end="\n" if one_line else "\n\n")
    else:
        raise NodemendError(f"{' '.join(words[:3])[:80]!r} is not supported; on this queue there are: {__doc__}")
    return 0


def _by_number(name: str) -> str:
    return re.sub(r"\d+$", lambda digits: digits[0].zfill(20), name)


def _describe(number: str) -> list[str]:
    """Those of Slurm's fields that the queue has."""
    job = call(f"show/{number}")
    own, limit = str(job["id"]) == os.environ.get("SLURM_JOB_ID"), job["time_limit"]
    began = job["history"][-1]["started"] if job["history"] else None
    ends = job["ended"] or (began and limit and began + limit)
    nodes = hostlist.expand(os.environ.get("SLURM_JOB_NODELIST", "")) if own else job["nodes"]
    array = f" ArrayJobId={job['array_job']} ArrayTaskId={job['array_index']}" if job["array_job"] else ""
    return [
        f"JobId={job['id']}{array} JobName={job['name']}",
        f"UserId={job['user']}({os.getuid()})",
        f"JobState={job['state'].upper()}",
        f"Restarts={max(job['attempts'] - 1, 0)} ExitCode={job['exit_code'] or 0}:0",
        f"RunTime={_span((job['ended'] or time.time()) - began if began else 0)} TimeLimit={_span(limit)}",
        f"SubmitTime={_date(job['submitted'])}",
        f"StartTime={_date(began)} EndTime={_date(ends)}",
        f"Partition={job['queue'] or '(null)'}",
        f"NodeList={hostlist.fold(nodes)}",
        f"BatchHost={''.join(nodes[:1])}",
        f"NumNodes={job['node_count']} CPUs/Task={job['cores_per_task']}",
        f"Command={(own and os.environ.get('NODEMEND_SCRIPT')) or '(null)'}",
        f"WorkDir={job['directory']}",
        f"StdOut={job['output'] or '(null)'}",
    ]


def _span(seconds: float | None) -> str:
    if seconds is None:
        return "UNLIMITED"
    days, rest = divmod(max(int(seconds), 0), 86400)
    return f"{days}-" * bool(days) + time.strftime("%H:%M:%S", time.gmtime(rest))


def _date(date: float | None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(date)) if date else "Unknown"
