"""A job's private network. Its names and addresses belong to the job, so its connections survive a move.

Frames travel between nodes in VXLAN, which authenticates nothing. A node therefore admits them only from the
attempt's nodes and from a privileged port, which no user can send from; and the job admits only frames from hardware
addresses made from the attempt's secret, which holds even if someone flushes the host's rules.

No packet leaves for any other address. What the job may reach outside, it reaches through its relay.
"""

from __future__ import annotations

import hashlib
import ipaddress
import json
import subprocess
from collections.abc import Callable, Container, Sequence

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.processes import SYSTEM_PATH
from ...common.outside_services import parse_services
from .enclosure import Enclosure
from .relay import ACCEPTED, LOG_GROUP, PORT, REFUSED, Relay

LAUNCHER_PORT = 7000
_SUBNET = ipaddress.IPv4Network("10.128.0.0/9")
_CRIU_MARK = 0xC114
_TUNNEL_HEADERS = {4: 50, 6: 70}
_HOOKS = ("input", "output")
_TABLE, _CHAIN = "nodemend_", "attempt_"


def host_name(rank: int) -> str:
    return f"node{rank}"


def host_table(nodes: int) -> dict[str, str]:
    """The job's own name and address for each of its nodes."""
    return {host_name(rank): str(_SUBNET[rank + 1]) for rank in range(nodes)}


class Network:
    """`peers` are the real addresses of the attempt's nodes, by rank. `services` are what it may reach outside."""

    def __init__(
        self,
        enclosure: Enclosure,
        peers: list[str],
        rank: int,
        secret: str,
        port: int,
        attempt: str,
        services: Sequence[str],
    ) -> None:
        self._enclosure, self._peers, self._rank, self._secret, self._port = enclosure, peers, rank, secret, port
        self._id = int.from_bytes(self._derive("id")[:3], "big")
        self._table, self._chain = f"inet {_TABLE}{self._id}", f"{_CHAIN}{attempt.replace('.', '_')}"
        self._ranges = list(ipaddress.summarize_address_range(_SUBNET[1], _SUBNET[len(peers)]))
        self.relay = Relay(enclosure, parse_services(services), self._ranges)

    def build(self) -> None:
        self._join_nodes()
        self._divert_the_rest()
        self.relay.start()

    def _join_nodes(self) -> None:
        rules = "".join(f"add rule inet gate {hook} meta mark {_CRIU_MARK} accept\n" for hook in _HOOKS)
        self._inside("nft -f -", f"add table inet gate\n{_gate('accept')}{rules}")
        # The site may use the rest of the subnet.
        own = f"{_SUBNET[self._rank + 1]}/{_SUBNET.prefixlen} noprefixroute"
        if len(self._peers) == 1:
            self._inside("ip -batch -", f"link set lo up\naddress add {own} dev lo\n")
            return
        others = [rank for rank in range(len(self._peers)) if rank != self._rank]
        self._guard()
        _run(
            f"ip link add eth0 netns {self._enclosure.pid} address {self._mac(self._rank)} "
            f"mtu {self._mtu(self._peers[others[0]])} type vxlan id {self._id} local {self._peers[self._rank]} "
            f"dstport {self._port} srcport 512 1023 nolearning"
        )
        neighbours = "".join(f"neighbour add {_SUBNET[r + 1]} lladdr {self._mac(r)} dev eth0\n" for r in others)
        routes = "".join(f"route add {each} dev eth0\n" for each in self._ranges)
        self._inside(
            "ip -batch -",
            "link set lo up\nlink set eth0 addrgenmode none\n"
            f"address add {own} dev eth0\nlink set eth0 up\n{routes}{neighbours}",
        )
        self._inside(
            "bridge -batch -", "".join(f"fdb add {self._mac(r)} dev eth0 dst {self._peers[r]}\n" for r in others)
        )

    def _divert_the_rest(self) -> None:
        """Hold each new connection to the outside until the relay has marked it, and then hand it to the relay."""
        self._inside(f"ip route add default dev lo src {_SUBNET[self._rank + 1]}")
        own = f"{{ 127.0.0.0/8, {', '.join(map(str, self._ranges))} }}"
        self._inside(
            "nft -f -",
            f"""
            table ip outside {{
                chain output {{
                    type filter hook output priority 10
                    ip daddr {own} accept
                    meta mark {{ {ACCEPTED}, {_CRIU_MARK} }} accept
                    meta mark {REFUSED} reject with tcp reset
                    tcp flags & (syn | ack) == syn log group {LOG_GROUP} drop
                    ip protocol tcp accept
                    ip protocol udp ip daddr < 224.0.0.0 limit rate 5/second log group {LOG_GROUP}
                    reject
                }}
                chain prerouting {{
                    type filter hook prerouting priority -150
                    ip daddr != {own} ip protocol tcp tproxy to 127.0.0.1:{PORT}
                }}
            }}
            # TCP does not send a reset again, so one that is dropped would leave the job waiting for ever.
            add rule inet gate output ip saddr != {own} tcp flags rst accept
            add rule inet gate input ip saddr != {own} tcp flags rst accept
            """,
        )

    def close(self) -> None:
        """Drop every packet but CRIU's own. TCP sends them again later."""
        self._switch("drop")

    def open(self) -> None:
        self._switch("accept")

    def remove(self) -> None:
        """Lingering sockets would keep the tunnel alive long after the job."""
        if len(self._peers) > 1:
            try:
                self._inside("ip link delete eth0")
            finally:
                _delete(self._table)

    def _switch(self, policy: str) -> None:
        """nft echoes a change once it is in force. The job need not wait the 20 ms that its exit takes."""
        nft = subprocess.Popen(
            ["nsenter", f"--net={self._enclosure.namespace('net')}", "nft", "--echo", _gate(policy)],
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert nft.stdout
        with nft.stdout:
            echoed = 0
            for line in nft.stdout:
                echoed += line.startswith(b"add chain")
                if echoed == len(_HOOKS):
                    return
        if nft.wait():
            raise NodemendError(f"cannot switch the job's network: nft exited with status {nft.returncode}")

    def _guard(self) -> None:
        family = "ip" if ipaddress.ip_address(self._peers[0]).version == 4 else "ip6"
        ours = f"add rule {self._table} {self._chain} udp dport {self._port} @th,96,24 {self._id}"
        _run(
            "nft -f -",
            f"create table {self._table}\n"
            f"add chain {self._table} {self._chain} {{ type filter hook input priority -10; }}\n"
            f"{ours} {family} saddr {{ {', '.join(set(self._peers))} }} udp sport < 1024 accept\n"
            f"{ours} drop\n",
        )
        senders = ", ".join(map(self._mac, range(len(self._peers))))
        self._inside(
            "nft -f -",
            "add table inet guard\n"
            "add chain inet guard prerouting { type filter hook prerouting priority -450; }\n"
            f'add rule inet guard prerouting iifname "eth0" ether saddr != {{ {senders} }} drop\n',
        )

    def _derive(self, purpose: str) -> bytes:
        return hashlib.sha256(f"{self._secret} network {purpose}".encode()).digest()

    def _mac(self, rank: int) -> str:
        return (b"\x02" + self._derive(str(rank))[:5]).hex(":")

    def _mtu(self, peer: str) -> int:
        device = json.loads(_run(f"ip -json route get {peer}"))[0]["dev"]
        mtu: int = json.loads(_run(f"ip -json link show dev {device}"))[0]["mtu"]
        return min(mtu, 9000) - _TUNNEL_HEADERS[ipaddress.ip_address(peer).version]

    def _inside(self, command: str, script: str = "") -> None:
        _run(f"nsenter --net={self._enclosure.namespace('net')} {command}", script)


def remove_leftovers(live: Callable[[], Container[str]]) -> None:
    """Delete the host's rules for attempts whose supervisor died before it could. `live` is asked last."""
    chains = [item["chain"] for item in json.loads(_run("nft --json list chains inet"))["nftables"] if "chain" in item]
    for chain in chains:
        ours = chain["table"].startswith(_TABLE) and chain["name"].startswith(_CHAIN)
        if ours and chain["name"].removeprefix(_CHAIN).replace("_", ".") not in live():
            _delete(f"inet {chain['table']}")


def _delete(table: str) -> None:
    _run("nft -f -", f"add table {table}\ndelete table {table}\n")


def _gate(policy: str) -> str:
    """The rules stay, and only the policy changes."""
    return "".join(
        f"add chain inet gate {hook} {{ type filter hook {hook} priority 0; policy {policy}; }}\n" for hook in _HOOKS
    )


def _run(command: str, script: str = "") -> str:
    done = subprocess.run(
        command.split(), input=script, capture_output=True, text=True, env={"PATH": SYSTEM_PATH}, check=False
    )
    if done.returncode:
        reason = (done.stderr.splitlines() or [f"status {done.returncode}"])[0]
        raise NodemendError(f"cannot set up the job's network: {reason}")
    return done.stdout
