"""Saves and restarts processes with BLCR, and MPI jobs with Open MPI 1.5 or 1.6, on kernels too old for CRIU.

These tools save a job and stop it in one step, as its user, so all the work is in `freeze`. Ranks on every node must
write to one path, so the images go into the job's subvolume, and its snapshot keeps them.
"""

from __future__ import annotations

import fcntl
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import time

from .....plugins.module_utils import processes
from .....plugins.module_utils.errors import NodemendError
from .....plugins.module_utils.processes import SYSTEM_PATH, Process
from ..detached import detach
from ..task import Setback
from ..view import KIT, STATE_PATH, VAULT
from .base import Engine

MODULES = ("blcr_imports", "blcr")
_MPIRUN = ("mpirun", "mpiexec", "orterun")
_CONTEXT, _RESTART = f"{STATE_PATH}/context", f"{STATE_PATH}/restart"
_METADATA = "global_snapshot_meta.data"
_SIZES = "sizes.json"
_REFERENCE = re.compile(r"Snapshot Ref\.: +(\d+) (\S+)")
_MPI_VARIABLE = re.compile(r"PATH|LD_LIBRARY_PATH|(OMPI|OPAL)_\w+", re.ASCII)
_POLL = 0.02


class Blcr(Engine):
    confined = False
    own_pids = False  # BLCR looks every PID up in the host's namespace.

    @classmethod
    def check(cls) -> None:
        for program in ("cr_run", "cr_checkpoint", "cr_restart"):
            _installed(program)

    def prepare_node(self) -> None:
        if not os.path.exists("/proc/checkpoint/ctrl"):
            for module in MODULES:
                _run(["modprobe", module], {"PATH": SYSTEM_PATH})

    def environment(self) -> dict[str, str]:
        return {
            "LIBCR_DISABLE_NSCD": "1",
            # What `-am ft-enable-cr` sets, for an mpirun in a script.
            "OMPI_MCA_mca_base_param_file_prefix": "ft-enable-cr",
            "OMPI_MCA_snapc_base_global_snapshot_dir": STATE_PATH,
            "OMPI_MCA_orte_forward_job_control": "1",
        }

    def start_command(self, command: list[str]) -> list[str]:
        if os.path.basename(command[0]) in _MPIRUN:
            return [command[0], "-am", "ft-enable-cr", *command[1:]]
        return [_installed("cr_run"), *command]

    def restart_command(self, command: list[str]) -> list[str]:
        return ["/bin/sh", _RESTART]

    def announce(self) -> None:
        if not self.rank:
            self._subject()
            os.close(self._take_lock())
            self.enclosure.call_as_user(_clear)
        elif (strays := self.job_processes()) and not any(process.name == "orted" for process in strays):
            raise NodemendError(
                f"{strays[-1].name} was not started by mpirun, and BLCR saves nothing else across nodes"
            )

    def image_size(self) -> int:
        """Not what `dump` writes, but what the time allowed for the checkpoint must cover."""
        return sum(process.rss for process in self.job_processes())

    def freeze(self) -> None:
        if not self.rank:
            # The tools cannot be called off, and would stop the job after its thaw: their process outlives this one.
            detach(self._save, lambda awaited: None if awaited else self.thaw())
        # Other nodes wait too, for what their ranks wrote is flushed next.
        while not self._ranks_are_stopped():
            time.sleep(_POLL)

    def dump(self, images: str) -> None:
        if not self.rank:
            with open(os.path.join(images, _SIZES), "w", encoding="ascii") as file:
                json.dump(self.enclosure.call_as_user(_sizes), file)

    def thaw(self) -> None:
        """`mpirun` passes the signal on. Each node also wakes its own ranks, in case the first has died."""
        for process in reversed(self.job_processes()):
            if process.state == "T" or process.name in _MPIRUN:
                processes.send(process, signal.SIGCONT)

    def restore(self, images: str) -> None:
        """BTRFS vouches for the contents of the files, but not that all of them reached it before the snapshot."""
        if not self.rank:
            found = self.enclosure.call_as_user(_sizes)
            with open(os.path.join(images, _SIZES), encoding="ascii") as file:
                for name, size in json.load(file).items():
                    if found.get(name) != size:
                        raise Setback("damaged", f"the image {name} has {found.get(name, 0)} bytes, expected {size}")

    def _subject(self) -> Process:
        """The process to checkpoint: the job's `mpirun`, or the top of its tree."""
        job = self.job_processes()
        if not job:
            raise NodemendError("the job has ended")
        tops = [process for process in job if process.ppid not in {parent.pid for parent in job}]
        if len(tops) > 1:
            raise NodemendError(f"{max(tops, key=lambda top: top.start).name} has left the job's process tree")
        mpirun = next((process for process in job if process.name in _MPIRUN), None)
        if not mpirun:
            return tops[0]
        if any(process.name != "cr_restart" for process in job[: job.index(mpirun)]):
            raise NodemendError(
                "Open MPI saves its ranks but not the script around them; end it with `exec mpirun ...`"
            )
        if os.path.isfile(f"/proc/{mpirun.pid}/fd/0"):
            raise NodemendError("Open MPI cannot save mpirun's standard input; let the program open the file itself")
        return mpirun

    def _ranks_are_stopped(self) -> bool:
        """A restarted rank is the child of a `cr_restart`, which does not stop."""
        job = self.job_processes()
        daemons = {process.pid for process in job if process.name == "orted"}
        ranks = [process for process in job if process.ppid in daemons and process.name != "remote"]
        return all(any(each.state == "T" for each in (rank, *processes.below(job, [rank.pid]))) for rank in ranks)

    def _save(self) -> None:
        self._take_lock()
        subject = self._subject()

        def as_user() -> None:
            self.enclosure.view.account.become()
            script = _save_ranks(subject) if subject.name in _MPIRUN else _save_tree(subject)
            with open(_RESTART, "wb") as file:
                file.write(os.fsencode(script))

        self.enclosure.call(as_user, in_cgroup=True)
        if subject.name not in _MPIRUN and any(process.name in _MPIRUN for process in self.job_processes()):
            raise Setback("transient", "mpirun started during the checkpoint")

    def _take_lock(self) -> int:
        lock = os.open(self.enclosure.path(f"{VAULT}/blcr.lock"), os.O_WRONLY | os.O_CREAT)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            raise Setback("transient", "a checkpoint that ran out of time is still being written") from None
        return lock


def _save_tree(top: Process) -> str:
    """Checkpoint and stop it, and return the script that restarts it."""
    _run(["cr_checkpoint", "--tree", "--stop", "--file", _CONTEXT, str(top.pid)], {"PATH": SYSTEM_PATH})
    return shlex.join(["exec", _installed("cr_restart"), _CONTEXT])


def _save_ranks(mpirun: Process) -> str:
    """The same for the ranks of an MPI job."""
    environment = dict(entry.split("=", 1) for entry in _words(mpirun, "environ") if "=" in entry)
    said = _run(["ompi-checkpoint", "--stop", str(mpirun.pid)], environment)
    found = _REFERENCE.search(said)
    if not found:
        raise NodemendError(f"ompi-checkpoint named no snapshot: {_gist(said)}")
    sequence, reference = found.groups()
    while not _is_finished(reference, sequence):
        if not processes.alive(mpirun):
            raise NodemendError("mpirun ended during the checkpoint")
        time.sleep(_POLL)

    # ompi-restart knows nothing of how mpirun was started.
    arguments = _words(mpirun, "cmdline")
    for option, name, value in zip(arguments, arguments[1:], arguments[2:]):
        if option in ("-mca", "--mca", "-gmca", "--gmca"):
            environment[f"OMPI_MCA_{name}"] = value
    lines = [shlex.join(["export", f"{n}={value}"]) for n, value in environment.items() if _MPI_VARIABLE.fullmatch(n)]
    lines.append(shlex.join(["cd", os.readlink(f"/proc/{mpirun.pid}/cwd")]))
    streams = {number: os.readlink(f"/proc/{mpirun.pid}/fd/{number}") for number in (1, 2)}
    lines += [f"exec {number}>>{shlex.quote(path)}" for number, path in streams.items() if os.path.isabs(path)]
    lines.append(shlex.join(["exec", "ompi-restart", "--hostfile", f"{KIT}/hosts", "--seq", sequence, reference]))
    return "\n".join(["set -e", *lines, ""])


def _is_finished(reference: str, sequence: str) -> bool:
    """With --stop, ompi-checkpoint returns before mpirun has written this line, without which nothing restarts."""
    with open(os.path.join(STATE_PATH, reference, _METADATA), "rb") as file:
        return f"# Finished Seq: {sequence}\n".encode() in file.read()


def _clear() -> None:
    """Drop the images of the last checkpoint, which its snapshot has. `mpirun` goes on adding to its metadata."""
    for path in _sizes():
        if os.path.basename(path) != _METADATA:
            os.unlink(os.path.join(STATE_PATH, path))


def _sizes() -> dict[str, int]:
    paths = [os.path.join(directory, name) for directory, _, names in os.walk(STATE_PATH) for name in names]
    return {os.path.relpath(path, STATE_PATH): os.lstat(path).st_size for path in paths}


def _words(process: Process, name: str) -> list[str]:
    return os.fsdecode(processes.content(process.pid, name)).split("\0")


def _installed(program: str) -> str:
    path = shutil.which(program, path=SYSTEM_PATH)
    if not path:
        raise NodemendError(f"{program} is not installed")
    return path


def _run(command: list[str], environment: dict[str, str]) -> str:
    done = subprocess.run(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    said = done.stdout.decode(errors="replace")
    if done.returncode:
        raise NodemendError(f"{command[0]} failed: {_gist(said) or f'status {done.returncode}'}")
    return said


def _gist(said: str) -> str:
    """Open MPI puts its messages between lines of dashes."""
    return " ".join(word for word in said.split() if word.strip("-"))[:400]


ENGINE = Blcr
