"""Turns a child of the supervisor into the submitter, as a login would."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import pwd
import resource
import signal
from typing import Any, Callable

from ....plugins.module_utils.errors import NodemendError
from ...common.messages.agent import Assignment
from ..checkpoints.task import reset_signals
from ..config import Config
from ..link import LOCAL_JOBS

_NOBODY = 65534
_PAM_SILENT = 0x8000
_PAM_CONV_ERR = 19
_LOGIN_OPEN_FILES = 1024
_Converse = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)


class _Conversation(ctypes.Structure):
    _fields_ = (("converse", _Converse), ("data", ctypes.c_void_p))


_MUTE = _Conversation(_Converse(lambda *_: _PAM_CONV_ERR), None)


def account_for(assignment: Assignment, config: Config) -> pwd.struct_passwd:
    """The submitter's account here. System users are refused, whatever the server says."""
    user, uid = assignment.user, assignment.uid
    if config.single_user:
        if uid != os.geteuid():
            raise NodemendError(f"this cluster runs jobs only for the user who started it, not for {user}")
        return pwd.getpwuid(uid)
    if (uid < config.min_uid or uid == _NOBODY) and assignment.job < LOCAL_JOBS:
        raise NodemendError(f"{user} (uid {uid}) is a system user; submit as an ordinary one")
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        raise NodemendError(f"there is no user {user} here") from None
    if account.pw_uid != uid:
        raise NodemendError(f"{user} has uid {account.pw_uid} here, but {uid} where the job was submitted")
    return account


def become(
    account: pwd.struct_passwd,
    config: Config,
    umask: int,
    first_to_die: bool = False,
    as_root: Callable[[], None] = lambda: None,
) -> None:
    """Drop all that is the daemon's. Call it in a child, for good. `as_root` has the last word on its limits."""
    reset_signals()
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    if not config.single_user:
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w", encoding="ascii") as file:
            file.write("1000" if first_to_die else "0")
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(_LOGIN_OPEN_FILES, most), most))
        os.initgroups(account.pw_name, account.pw_gid)
        if config.pam_service:
            _open_session(config.pam_service, account.pw_name)
        as_root()
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
    os.umask(umask)


def load_pam_modules(service: str) -> None:
    """Start a transaction and never end it, so that no job waits for the libraries. A job reports what is wrong."""
    with contextlib.suppress(OSError, NodemendError):
        _start_pam(service, "root")


@functools.cache
def _pam() -> Any:
    pam = ctypes.CDLL("libpam.so.0")
    pam.pam_strerror.restype = ctypes.c_char_p
    return pam


def _open_session(service: str, user: str) -> None:
    """Has pam_limits set the user's limits. The session is never closed, so no other module belongs in it."""
    handle = _start_pam(service, user)
    if status := _pam().pam_open_session(handle, _PAM_SILENT):
        raise NodemendError(f"PAM service {service} refused {user}: {_pam().pam_strerror(handle, status).decode()}")


def _start_pam(service: str, user: str) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    if status := _pam().pam_start(service.encode(), os.fsencode(user), ctypes.byref(_MUTE), ctypes.byref(handle)):
        raise NodemendError(f"PAM service {service} cannot start: {_pam().pam_strerror(handle, status).decode()}")
    return handle
