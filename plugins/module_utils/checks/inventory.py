"""What hardware a host has. The agent role records it as the baseline, or else the agent at its first sweep."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass, field

from .. import state_file
from .host import Host, entries, read_optional, read_text

_GPU_VENDORS = ("0x10de", "0x1002")
_GPU_CLASSES = ("0x03", "0x12")


@dataclass
class Inventory:
    """`links` and `ports` hold the speed, in Gb/s, of each network link and InfiniBand port that is up."""

    sockets: int = 0
    cores: int = 0
    threads: int = 0
    memory: int = 0
    gpus: int = 0
    links: dict[str, float] = field(default_factory=dict)
    ports: dict[str, float] = field(default_factory=dict)


def take_inventory(host: Host) -> Inventory:
    """As the host is now."""
    (memory,) = host.memory("MemTotal")
    return Inventory(*count_cores(host), count_threads(host), memory, count_gpus(host), links(host), ports(host))


def load_baseline(host: Host) -> Inventory:
    """Empty where none was recorded, so that nothing falls short of it."""
    return (host.state_dir and state_file.load(Inventory, f"{host.state_dir}/baseline.json")) or Inventory()


def record_first_baseline(host: Host) -> None:
    """For a node that the role never counted, because it was made from an image. A full disk only delays it."""
    if host.state_dir and not host.standalone and not os.path.exists(path := f"{host.state_dir}/baseline.json"):
        with contextlib.suppress(OSError):
            state_file.save(path, take_inventory(host), durable=True)
            os.chmod(path, 0o644)


def _cpus(text: str) -> set[int]:
    spans = (part.partition("-") for part in text.split(",") if part)
    return {cpu for first, _, last in spans for cpu in range(int(first), int(last or first) + 1)}


def _online(host: Host) -> set[int]:
    return _cpus(read_text(f"{host.root}/sys/devices/system/cpu/online"))


def count_threads(host: Host) -> int:
    """One read, however many there are."""
    return len(_online(host))


def count_cores(host: Host) -> tuple[int, int]:
    """Sockets and cores. One read a socket: its first core stands for the rest unless the threads do not divide."""
    unseen, sockets, cores = _online(host), 0, 0
    while unseen:
        package = _siblings(host, min(unseen), "core_siblings_list") & unseen
        unseen -= package
        sockets += 1
        widths = {len(_siblings(host, cpu, "thread_siblings_list")) for cpu in (min(package), max(package))}
        if len(widths) == 1 and len(package) % min(widths) == 0:
            cores += len(package) // min(widths)
        else:
            cores += len({min(_siblings(host, cpu, "thread_siblings_list")) for cpu in package})
    return sockets, cores


def _siblings(host: Host, cpu: int, file: str) -> set[int]:
    return _cpus(read_optional(f"{host.root}/sys/devices/system/cpu/cpu{cpu}/topology/{file}")) | {cpu}


def count_gpus(host: Host) -> int:
    """NVIDIA and AMD GPUs on the PCI bus, driver or none."""
    bus = f"{host.root}/sys/bus/pci/devices"
    return sum(
        read_optional(f"{bus}/{device}/vendor") in _GPU_VENDORS
        and read_optional(f"{bus}/{device}/class").startswith(_GPU_CLASSES)
        for device in entries(bus)
    )


def link_speed(directory: str) -> float:
    """Gb/s, or 0 where the driver does not say."""
    return max(float(read_optional(f"{directory}/speed") or 0), 0) / 1000


def links(host: Host) -> dict[str, float]:
    """Wired cards and bonds that are up. A bond stands for its members, and a BMC's USB link is no network."""
    found = {}
    for name in entries(net := f"{host.root}/sys/class/net"):
        directory = f"{net}/{name}"
        if not (os.path.exists(f"{directory}/device") or os.path.exists(f"{directory}/bonding")):
            continue
        if any(os.path.exists(f"{directory}/{part}") for part in ("wireless", "bonding_slave", "device/physfn")):
            continue
        if read_optional(f"{directory}/operstate") == "up" and "/usb" not in os.path.realpath(directory):
            found[name] = link_speed(directory)
    return found


def port_directory(host: Host, port: str) -> str:
    """Where the kernel describes a port such as `mlx5_0:1`."""
    device, _, number = port.partition(":")
    return f"{host.root}/sys/class/infiniband/{device}/ports/{number or 1}"


def port_speed(directory: str) -> float:
    """Gb/s, from `100 Gb/sec (4X EDR)`."""
    return float(read_optional(f"{directory}/rate").partition(" ")[0] or 0)


def ports(host: Host) -> dict[str, float]:
    """InfiniBand, Omni-Path and RoCE ports that are active."""
    fabric = f"{host.root}/sys/class/infiniband"
    names = (f"{device}:{number}" for device in entries(fabric) for number in entries(f"{fabric}/{device}/ports"))
    directories = {name: port_directory(host, name) for name in names}
    return {
        name: port_speed(directory)
        for name, directory in directories.items()
        if read_optional(f"{directory}/state").endswith(": ACTIVE")
    }
