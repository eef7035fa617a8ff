"""slurm_step AGENT_SOCKET MODE WORDS...: brings the tasks that Slurm's real srun starts into the job's enclosure.

slurmd starts a task on the host, where it would write past the job's subvolume. So in the enclosure `srun` is this
program, which has the real one start a `task` in place of each. That hands its streams, environment, CPUs and limits
to a `stand-in`, which the supervisor starts in the enclosure, and passes on signals and the exit status.

It runs from a copy beside the supervisor's socket, and uses only the standard library.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
SOCKET, SCRIPT = "socket", "step"
MAX_DESCRIPTORS = 64
_WITHOUT_VALUE = (
    *("bcast", "compress", "contiguous", "disable-status", "exact", "exclusive", "external-launcher", "help", "hold"),
    *("immediate", "kill-on-bad-exit", "label", "multi-prog", "nice", "no-allocate", "no-kill", "oom-kill-step"),
    *("overcommit", "overlap", "oversubscribe", "preserve-env", "propagate", "pty", "quiet", "quit-on-interrupt"),
    *("reboot", "resv-ports", "send-libs", "spread-job", "stepmgr", "test-only", "unbuffered", "usage"),
    *("use-min-nodes", "verbose", "version", "whole", "x11"),
)
"""The long options of srun whose value, if any, can follow only a `=`."""
_WITH_VALUE, _WITH_OPTIONAL_VALUE = "AbBcCdDeFGiJLmMnNopqrStTwWx", "IKk"
_NOT_PASSED_ON = {
    *(signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGCONT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU),
    *(signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGPIPE),
}


def split(words: list[str]) -> tuple[list[str], list[str]]:
    """The options of a call of srun, and its command."""
    index = 0
    while index < len(words) and words[index].startswith("-"):
        word, index = words[index], index + 1
        if word == "--":
            return words[: index - 1], words[index:]
        if word.startswith("--"):
            # An option may be cut short. `--mem` and `--wait` are whole ones, and the start of no flag.
            index += "=" not in word and not any(name.startswith(word[2:]) for name in _WITHOUT_VALUE)
        else:
            first = next((at for at, letter in enumerate(word) if letter in _WITH_VALUE + _WITH_OPTIONAL_VALUE), 0)
            index += first == len(word) - 1 and word[first] in _WITH_VALUE
    return words[:index], words[index:]


def srun(real: str, *words: str) -> None:
    options, command = split(list(words))
    if ":" in command or any(word.startswith(("--multi", "--bcast")) for word in options):
        sys.exit("srun: `nodemend run` cannot follow the tasks of --multi-prog, --bcast or a heterogeneous step")
    # The directory may exist only in the job's subvolume, where slurmd does not look.
    directory = os.getcwd()
    for option, following in zip(options, [*options[1:], ""]):
        name, _, value = option.partition("=")
        if name == "--chdir" or option.startswith("-D"):
            directory = os.path.abspath((value if name == "--chdir" else option[2:]) or following)
    task = ["--chdir=/", "/bin/sh", os.path.join(HERE, SCRIPT), "task", directory] if command else []
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    naming = [f"--job-name={os.path.basename(each)}" for each in command[:1]]
    os.execv(real, ["srun", *naming, *options, *task, *command])


def task(agent: str, directory: str, *command: str) -> None:
    descriptors = [number for number in range(MAX_DESCRIPTORS) if _inherited(number)]
    limits = {number: resource.getrlimit(number) for number in range(resource.RLIMIT_RTTIME + 1)}
    request = [command, directory, dict(os.environ), descriptors, sorted(os.sched_getaffinity(0)), limits]
    signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake)
    for number in signal.valid_signals() - _NOT_PASSED_ON:
        signal.signal(number, lambda *_: None)
    channel, answer = socket.socket(socket.AF_UNIX), b""
    try:
        channel.connect(os.path.join(HERE, SOCKET))
        socket.send_fds(channel, [b"\n"], descriptors)
        channel.sendall(json.dumps(request).encode() + b"\n")
    except OSError as error:
        sys.exit(f"nodemend: cannot bring {command[0]} into the job's enclosure: {error.strerror}")
    # The supervisor closes the connection once the task's cgroup is clear for Slurm to remove.
    with contextlib.suppress(ConnectionError):
        while True:
            if signals in select.select([channel.fileno(), signals], [], [])[0]:
                numbers = os.read(signals, 64)
                channel.sendall(bytes(each for each in numbers if each != signal.SIGTERM or _job_runs(agent)))
            elif data := channel.recv(64):
                answer += data
            else:
                break
    status = int(answer or -signal.SIGKILL)
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


def stand_in(held: str) -> None:
    """Its standard input is the connection to the task, and the closing of `held` tells the supervisor of its end.

    It handles no signal, so that the engine sends it none.
    """
    _above(int(held))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    channel = socket.socket(fileno=_above(0))
    received = [_above(each) for each in socket.recv_fds(channel, 1, MAX_DESCRIPTORS)[1]]
    line = b""
    while b"\n" not in line and (data := channel.recv(1 << 16)):
        line += data
    line, _, numbers = line.partition(b"\n")
    command, directory, environment, descriptors, cpus, limits = json.loads(line)
    for source, target in zip(received, descriptors):
        os.dup2(source, target)
        os.close(source)
    os.sched_setaffinity(0, cpus)
    for number, limit in limits.items():
        with contextlib.suppress(ValueError):
            resource.setrlimit(int(number), limit)
    # PMIx would share memory through files in the host's /tmp, which the job does not see.
    environment.update(PWD=directory, PMIX_MCA_gds="hash")
    try:
        child = subprocess.Popen(command, cwd=directory, env=environment, close_fds=False, start_new_session=True)
    except OSError as error:
        print(f"srun: cannot run {command[0]} in {directory}: {error.strerror}", file=sys.stderr, flush=True)
        channel.sendall(b"%d" % (error.errno or 1))
        return
    for number in descriptors:
        os.close(number)
    ended = os.pidfd_open(child.pid)
    while True:
        for number in numbers:
            child.send_signal(number)
        if ended in select.select([channel.fileno(), ended], [], [])[0] or not (numbers := channel.recv(64)):
            break
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    with contextlib.suppress(ConnectionError):
        channel.sendall(b"%d" % child.wait())


def _job_runs(agent: str) -> bool:
    """Slurm also sends SIGTERM when it takes the job back, and then the job is first to be checkpointed."""
    question = {"request": "slurm_standing", "arguments": {"job": int(os.path.basename(HERE).split(".")[1])}}
    with contextlib.suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(20)
        channel.connect(agent)
        channel.sendall(json.dumps(question).encode() + b"\n")
        return bool(json.loads(channel.recv(4096)).get("result") == "running")
    return True


def _inherited(number: int) -> bool:
    with contextlib.suppress(OSError):
        return os.get_inheritable(number)
    return False


def _above(descriptor: int) -> int:
    """Move a descriptor out of the way of those that the task had."""
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, MAX_DESCRIPTORS)
    os.close(descriptor)
    return moved


if __name__ == "__main__":
    agent_socket, mode, *arguments = sys.argv[1:]
    if mode == "srun":
        srun(*arguments)
    elif mode == "task":
        task(agent_socket, *arguments)
    else:
        stand_in(*arguments)
