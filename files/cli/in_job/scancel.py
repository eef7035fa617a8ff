"""scancel [--signal SIGNAL [--batch | --full]] ID...: cancels jobs of this job's user, or signals this job."""

from __future__ import annotations

import argparse
import os
import signal
from typing import NoReturn

from ....plugins.module_utils import processes
from ....plugins.module_utils.errors import NodemendError
from ...common.slurm import signals
from ...common.slurm.calls import call
from .. import spellings
from .frame import command, job_id, say


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise NodemendError(f"{message}; on this queue the usage is {(__doc__ or '').partition(':')[0]}")


@command
def main(words: list[str]) -> int:
    parser = _Parser(prog="scancel", description=__doc__)
    parser.add_argument("-s", "--signal", default="KILL")
    for flags in (("-b", "--batch"), ("-f", "--full"), ("-Q", "--quiet"), ("-v", "--verbose")):
        parser.add_argument(*flags, action="store_true")
    parser.add_argument("jobs", nargs="+")
    args = parser.parse_intermixed_args(words)
    jobs = [job_id(each) for word in args.jobs for each in word.split(",")]
    if (number := spellings.warning(args.signal)["warning_signal"]) != signal.SIGKILL:
        if jobs != [os.environ.get("SLURM_JOB_ID")]:
            raise NodemendError("a job can send a signal only to itself")
        _signal_own_job(number, steps=not args.batch, script=args.batch or args.full, children=args.full)
        return 0
    # This job comes last, or it would end before the others are cancelled.
    for job in sorted(jobs, key=lambda job: job == os.environ.get("SLURM_JOB_ID")):
        try:
            call(f"cancel/{job}")
        except NodemendError as error:
            # As in Slurm, a job that is not there is no failure.
            if not str(error).startswith("there is no job"):
                raise
            if args.verbose:
                say(str(error))
    return 0


def _signal_own_job(number: int, *, steps: bool, script: bool, children: bool) -> None:
    first = processes.read(int(os.environ.get("NODEMEND_SCRIPT_PID", "0")))
    below = list(processes.descendants(first.pid)) if first else []
    if not first or all(process.pid != os.getpid() for process in below):
        raise NodemendError("a signal can be sent only from a script with #SBATCH lines, on the job's first node")
    rest = signals.to_steps(below, number) if steps else []
    for process in [*([first] if script else []), *(rest if children else [])]:
        if process.pid != os.getpid():
            processes.send(process, number)
