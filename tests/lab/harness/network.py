"""The lab's network: a namespace for each host, joined by a bridge in one more. It has no route out."""

from pathlib import Path

from .system import run

SWITCH = "nodemend-lab"
SUBNET = "10.77.0"
CONTROLLER_ADDRESS = f"{SUBNET}.254"
NAMED = {"head": 10, "db": 7, "s1": 8, "s2": 9}
"""The hosts that are no nodes. All but the first exist only for a cluster with a standby."""
NAMESPACES = Path("/run/netns")


def address(host: str) -> str:
    return f"{SUBNET}.{NAMED.get(host) or 10 + int(host.removeprefix('n'))}"


def namespace(host: str) -> Path:
    return NAMESPACES / f"{SWITCH}-{host}"


def inside(*command: object) -> list[str]:
    """The command line that runs a command on this machine, but on the lab's network."""
    return ["nsenter", f"--net={NAMESPACES / SWITCH}", *map(str, command)]


def create() -> None:
    run("ip", "netns", "add", SWITCH)
    _ip(SWITCH, "link set lo up", "link add br0 up type bridge", f"address add {CONTROLLER_ADDRESS}/24 dev br0")


def plug(host: str) -> None:
    name, last = namespace(host).name, int(address(host).rpartition(".")[2])
    run("ip", "netns", "add", name)
    # A fixed MAC address keeps the neighbours' caches right when the host starts again.
    peer = f"eth0 address 02:77:00:00:00:{last:02x} netns {name}"
    _ip(SWITCH, f"link add name {host} type veth peer name {peer}", f"link set dev {host} master br0 up")
    _ip(name, "link set lo up", f"address add {address(host)}/24 dev eth0", "link set eth0 up")


def unplug(host: str) -> None:
    # Lingering sockets can keep a deleted namespace alive, and its device with it.
    run("ip", "-n", SWITCH, "link", "delete", "dev", host, check=False)
    if namespace(host).exists():
        run("ip", "netns", "delete", namespace(host).name)


def cut(host: str) -> None:
    """Drop all of a host's traffic. Its link stays up, as when a switch further on fails."""
    _ip(SWITCH, f"link set dev {host} nomaster")


def join(host: str) -> None:
    _ip(SWITCH, f"link set dev {host} master br0")


def remove() -> None:
    for path in NAMESPACES.glob(f"{SWITCH}*"):
        run("ip", "netns", "delete", path.name)


def _ip(name: str, *commands: str) -> None:
    run("ip", "-n", name, "-batch", "-", input="\n".join(commands) + "\n")
