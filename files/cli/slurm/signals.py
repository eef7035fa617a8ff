"""Catches the signals that are meant for the command of `nodemend run`."""

from __future__ import annotations

import os
import select
import signal

ENDING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_OWN = {
    *(signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGCONT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU),
    *(signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL),
}


class Signals:
    """One that the script has set to be ignored stays so, as it would for the command."""

    def __init__(self) -> None:
        self._heard, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in signal.valid_signals() - _OWN:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: None)

    def wait(self, seconds: float) -> list[int]:
        """Those that have come, as soon as there is one."""
        return list(os.read(self._heard, 256)) if select.select([self._heard], [], [], seconds)[0] else []
