"""A process that was stopped goes on, and its handler of SIGCONT does not run."""

import signal
import subprocess
import sys

import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints.waking import wake
from ansible_collections.nodemend.hpc.plugins.module_utils import processes

from tests.waiting import wait_for

PROGRAM = """
import signal, sys, threading
signal.signal(signal.SIGCONT, lambda *_: print("heard", flush=True))
signal.signal(signal.SIGUSR1, lambda *_: print("its own", flush=True))
reader = threading.Thread(target=sys.stdin.read)
reader.start()
print("up", flush=True)
reader.join()
"""
WITH_ALL_BLOCKED = """
import signal, sys
signal.signal(signal.SIGCONT, lambda *_: print("heard", flush=True))
signal.signal(signal.SIGUSR1, lambda *_: print("its own", flush=True))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT, signal.SIGUSR1])
print("up", flush=True)
sys.stdin.read()
assert signal.pthread_sigmask(signal.SIG_SETMASK, []) == {signal.SIGCONT, signal.SIGUSR1}
"""
"""As a process is that was stopped inside a handler."""


def stopped_and_then(action, program):
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"up\n"
        child.send_signal(signal.SIGSTOP)
        wait_for(lambda: b"\nState:\tT" in processes.content(child.pid, "status"), "the stop")
        child.send_signal(signal.SIGUSR1)
        action(processes.read(child.pid))
        return sorted(child.communicate(timeout=30)[0].decode().splitlines())


@pytest.mark.parametrize("program", [PROGRAM, WITH_ALL_BLOCKED], ids=["threads", "blocked"])
def test_it_hears_every_signal_but_ours(program):
    assert stopped_and_then(lambda process: processes.send(process, signal.SIGCONT), program) == ["heard", "its own"]
    assert stopped_and_then(wake, program) == ["its own"]
