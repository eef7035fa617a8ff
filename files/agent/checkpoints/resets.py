"""Makes a restored job's connections to the outside fail as after a network fault."""

from __future__ import annotations

import contextlib
import select
import socket
from collections.abc import Callable

from .. import kernel

TCP_REPAIR = 19
_CLOSE, _CLOSE_WAIT = 7, 8
_REPAIR_OFF_QUIETLY = -1
_NOWHERE = {socket.AF_INET: ("192.0.2.0", 1), socket.AF_INET6: ("::ffff:192.0.2.0", 1)}


def reset(connection: socket.socket) -> None:
    """End a connection for all who hold it. Their next call gets ECONNRESET, and its peer gets a reset too."""
    with contextlib.suppress(OSError):
        kernel.disconnect(connection.fileno())
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def leads_outside(connection: socket.socket, is_own: Callable[[str], bool]) -> bool:
    """One that the service has closed does not count: it holds all of its answer, which the job may still read."""
    if _state(connection) in (None, _CLOSE_WAIT):
        return False
    try:
        peer = connection.getpeername()[0].removeprefix("::ffff:")
    except OSError:
        return False
    return ":" not in peer and not is_own(peer)


def has_unread_reset(connection: socket.socket) -> bool:
    """CRIU does not save that, and the job would take the broken connection for one that had ended well."""
    watch = select.poll()
    watch.register(connection, 0)
    return _state(connection) == _CLOSE and any(events & select.POLLERR for _, events in watch.poll(0))


def reset_again(connection: socket.socket) -> None:
    """Only a connected socket can be reset, and in repair mode one connects without sending anything."""
    with contextlib.suppress(OSError):
        kernel.disconnect(connection.fileno())
        connection.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, 1)
        connection.connect_ex(_NOWHERE[connection.family])
        connection.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, _REPAIR_OFF_QUIETLY)
    reset(connection)


def _state(connection: socket.socket) -> int | None:
    """None for any socket but TCP's."""
    if connection.family not in _NOWHERE or (connection.type, connection.proto) != (
        socket.SOCK_STREAM,
        socket.IPPROTO_TCP,
    ):
        return None
    return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0]
