"""Carries a job's TCP connections from its private network to the outside services that it may reach.

The job's rules drop each first SYN to an outside address, and log it to the relay. The relay connects to the service
from the node's own network, and then sends that SYN again with a mark that says how it went. So the job's `connect`
succeeds or is refused as it would be on the node, and the node needs no forwarding and no change to its firewall.
"""

from __future__ import annotations

import contextlib
import ipaddress
import mmap
import os
import queue
import resource
import select
import socket
import struct
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn

from ...common.outside_services import Service
from .. import kernel
from .enclosure import Enclosure
from .name_service import NameService
from .resets import reset
from .task import reset_signals

ACCEPTED, REFUSED, LOG_GROUP, PORT = 1, 2, 1, 1
"""The marks, the group that the rules log to, and the listener's port, which no user's process can have."""
MAX_CONNECTIONS, MAX_REFUSED = 1024, 8
_LOOKUPS_AT_ONCE = 4
_HANDSHAKE_PATIENCE, _DRAIN_PATIENCE = 10, 30
_IP_TRANSPARENT, _NETLINK_NETFILTER, _LOG_CONFIG, _LOG_PAYLOAD = 19, 12, 0x401, 9


class Flow(NamedTuple):
    """One connection, as the job addresses it."""

    source: tuple[str, int]
    target: tuple[str, int]


class Relay:
    """One node's relay for one attempt. Every process that is forked after this is made sees how it stands."""

    def __init__(self, enclosure: Enclosure, services: list[Service], own: list[ipaddress.IPv4Network]) -> None:
        self._enclosure, self.services, self._own = enclosure, services, own
        self._sending = memoryview(mmap.mmap(-1, 8)).cast("Q")
        """On how many connections the job may have sent something that has yet to leave the relay."""
        self._refusals = mmap.mmap(-1, 4096)

    @property
    def refused(self) -> list[str]:
        """The first things that the job tried to reach and may not, as `HOST:PORT` or `HOST:PORT/udp`."""
        return self._refusals[:].decode().split("\n")[:-1]

    def start(self) -> None:
        """Fork the relay's process, which lives as long as the enclosure."""
        with _network_of(self._enclosure):
            ends = _Ends(*_Ends.open())
        holder = os.pidfd_open(self._enclosure.pid)
        if not os.fork():
            self._live(ends, holder)
        os.close(holder)
        for each in ends:
            each.close()

    def drain(self) -> None:
        """Once the job's processes are gone: wait for their last bytes to be passed on."""
        deadline = time.monotonic() + _DRAIN_PATIENCE
        while self._sending[0] and time.monotonic() < deadline:
            time.sleep(0.01)

    def is_own(self, address: str) -> bool:
        """Whether the IPv4 address is one of the job's."""
        parsed = ipaddress.IPv4Address(address)
        return parsed.is_loopback or any(parsed in each for each in self._own)

    def _live(self, ends: _Ends, holder: int) -> NoReturn:
        """It gives up its capabilities, and its sockets are the user's to the node's firewall."""
        try:
            reset_signals()
            kernel.close_all_but(holder, *(each.fileno() for each in ends))
            resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
            kernel.own_new_files(self._enclosure.view.account.uid, self._enclosure.view.account.gid)
            kernel.keep_capabilities(0)
            _Carrier(ends, self.services, NameService(self.is_own), self._sending, self._refusals).start()
            watch = select.poll()
            watch.register(holder, select.POLLIN)
            watch.poll()
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)


class _Ends(NamedTuple):
    """The relay's sockets inside the job's network."""

    log: socket.socket
    accepting: socket.socket
    refusing: socket.socket
    listener: socket.socket
    names: socket.socket

    @staticmethod
    def open() -> Iterator[socket.socket]:
        log = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)
        # nfnetlink_log: bind to the group, and be sent the first 256 bytes of each packet at once.
        settings = struct.pack("HHB3x", 5, 1, 1) + struct.pack("HH", 10, 2) + struct.pack("!IB3x", 256, 2)
        body = struct.pack("!BBH", socket.AF_INET, 0, LOG_GROUP) + settings + struct.pack("HH", 8, 5) + b"\0\0\0\1"
        log.send(struct.pack("IHHII", 16 + len(body), _LOG_CONFIG, 5, 0, 0) + body)
        if error := -struct.unpack_from("i", log.recv(4096), 16)[0]:
            raise OSError(error, os.strerror(error), "the kernel's nfnetlink_log")
        yield log
        for mark in (ACCEPTED, REFUSED):
            sender = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, mark)
            yield sender
        listener = socket.create_server(("127.0.0.1", PORT), backlog=MAX_CONNECTIONS)
        listener.setsockopt(socket.IPPROTO_IP, _IP_TRANSPARENT, 1)
        yield listener
        names = socket.socket(type=socket.SOCK_DGRAM)
        names.bind(("127.0.0.1", 53))
        yield names


class _Carrier:
    """The work of the relay's process, with two threads for each connection."""

    def __init__(
        self, ends: _Ends, services: list[Service], names: NameService, sending: memoryview, refusals: mmap.mmap
    ) -> None:
        self._ends, self._services, self._names = ends, services, names
        self._sending, self._refusals = sending, refusals
        self._lock, self._room = threading.Lock(), threading.Semaphore(MAX_CONNECTIONS)
        self._opening: dict[Flow, queue.SimpleQueue[socket.socket]] = {}
        self._refused: set[str] = set()

    def start(self) -> None:
        for step in (self._hear_packet, self._accept, *[self._answer_query] * _LOOKUPS_AT_ONCE):
            threading.Thread(target=_repeat, args=(step,)).start()

    def _answer_query(self) -> None:
        query, asker = self._ends.names.recvfrom(512)
        with contextlib.suppress(IndexError, struct.error):
            self._ends.names.sendto(self._names.answer(query), asker)

    def _hear_packet(self) -> None:
        for packet in _logged(self._ends.log.recv(65536)):
            ports = struct.unpack_from("!HH", packet, 4 * (packet[0] & 15))
            flow = Flow(*zip(map(socket.inet_ntoa, (packet[12:16], packet[16:20])), ports))
            if packet[9] != socket.IPPROTO_TCP:
                self._note_refusal(flow, "/udp")
            elif flow not in self._opening and self._room.acquire(blocking=False):
                # With no room the job tries again by itself, as it does when a server's backlog is full.
                self._opening[flow] = queue.SimpleQueue()
                try:
                    threading.Thread(target=self._carry, args=(flow, _with_checksum(packet))).start()
                except RuntimeError:
                    del self._opening[flow]
                    self._room.release()

    def _accept(self) -> None:
        inner, source = self._ends.listener.accept()
        if awaited := self._opening.get(Flow(source, inner.getsockname())):
            awaited.put(inner)
        else:
            _reset(inner)

    def _carry(self, flow: Flow, syn: bytes) -> None:
        try:
            with self._counted():
                pair = self._open(flow, syn)
                if not pair:
                    return
                inner, outer = pair
                back = threading.Thread(target=_copy, args=(outer, inner))
                back.start()
                _copy(inner, outer)
            back.join()
            inner.close()
            outer.close()
        finally:
            self._room.release()

    def _open(self, flow: Flow, syn: bytes) -> tuple[socket.socket, socket.socket] | None:
        """The job's end and the service's, or None if there is to be no connection."""
        outer = None
        try:
            with contextlib.suppress(OSError):
                outer = self._connect(flow)
            # This fails while the job is frozen for a checkpoint. It then sends its SYN again.
            (self._ends.accepting if outer else self._ends.refusing).sendto(syn, (flow.target[0], 0))
            return (self._opening[flow].get(timeout=_HANDSHAKE_PATIENCE), outer) if outer else None
        except (OSError, queue.Empty):
            if outer:
                _reset(outer)
            return None
        finally:
            del self._opening[flow]

    def _connect(self, flow: Flow) -> socket.socket | None:
        address, port = flow.target
        if not any(port in each.ports and self._leads_to(address, each.host) for each in self._services):
            self._note_refusal(flow, "")
            return None
        outer = socket.create_connection((self._names.behind(address)[1], port))
        # The job's own keepalives reach no further than the relay.
        outer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return outer

    def _leads_to(self, address: str, host: str) -> bool:
        """Whether the job was told this address for the host, or for another of its names."""
        if host in self._names.behind(address):
            return True
        try:
            real = [self._names.behind(each)[1] for each in self._names.look_up(host)]
        except (OSError, UnicodeError):
            return False
        return self._names.behind(address)[1] in real

    def _note_refusal(self, flow: Flow, protocol: str) -> None:
        what = f"{self._names.behind(flow.target[0])[0]}:{flow.target[1]}{protocol}"
        with self._lock:
            if what not in self._refused and len(self._refused) < MAX_REFUSED:
                self._refused.add(what)
                self._refusals.write(what.encode())
                self._refusals.write(b"\n")

    @contextlib.contextmanager
    def _counted(self) -> Iterator[None]:
        with self._lock:
            self._sending[0] += 1
        try:
            yield
        finally:
            with self._lock:
                self._sending[0] -= 1


def _copy(source: socket.socket, target: socket.socket) -> None:
    """One direction of a connection. Its end is passed on as an end, and a fault as a reset."""
    try:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 17):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        reset(source)
        reset(target)


def _reset(connection: socket.socket) -> None:
    with connection:
        reset(connection)


def _repeat(step: Callable[[], None]) -> NoReturn:
    """What a failed step loses, the job's kernel or resolver sends again."""
    while True:
        try:
            step()
        except OSError:
            time.sleep(0.01)


def _logged(messages: bytes) -> Iterator[bytes]:
    """The packets in what nfnetlink_log sent."""
    while messages:
        (length,) = struct.unpack_from("I", messages)
        attributes, messages = messages[20:length], messages[length + -length % 4 :]
        while attributes:
            size, kind = struct.unpack_from("HH", attributes)
            if kind == _LOG_PAYLOAD:
                yield attributes[4:size]
            attributes = attributes[size + -size % 4 :]


def _with_checksum(packet: bytes) -> bytes:
    """The kernel leaves a TCP segment's checksum to the device, and loopback computes none."""
    start = 4 * (packet[0] & 15)
    segment = packet[start : start + 16] + b"\0\0" + packet[start + 18 :]
    summed = packet[12:20] + struct.pack("!HH", socket.IPPROTO_TCP, len(segment)) + segment + bytes(len(segment) % 2)
    checksum = -int.from_bytes(summed, "big") % 0xFFFF
    return packet[: start + 16] + checksum.to_bytes(2, "big") + packet[start + 18 :]


@contextlib.contextmanager
def _network_of(enclosure: Enclosure) -> Iterator[None]:
    with open("/proc/self/ns/net", "rb") as own, open(enclosure.namespace("net"), "rb") as other:
        kernel.setns(other.fileno())
        try:
            yield
        finally:
            kernel.setns(own.fileno())
