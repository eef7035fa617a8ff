"""The lab: hosts with systemd and sshd, each a container. Its state is on the machine, none in this process."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ...waiting import wait_for
from . import cgroups, image, network, platforms, repository, roots
from .machine import Machine
from .platforms import USUAL, Platform
from .roots import LIVE
from .system import CHECKOUT, STATE, LabError, run

# Job storage is a file system of its own, small enough for a test to fill.
JOBS_IMAGE = STATE / "jobs.img"
JOBS = STATE / "jobs"
SAVED = image.DISK / "saved"
LOGS = STATE / "logs"
NSPAWN_ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1",
    "SYSTEMD_NSPAWN_API_VFS_WRITABLE": "yes",
    "SYSTEMD_NSPAWN_LOCK": "0",
    "SYSTEMD_SECCOMP": "0",
}


class Lab(Machine):
    inventory = CHECKOUT / "inventories/lab"
    controller_address = network.CONTROLLER_ADDRESS
    address = staticmethod(network.address)
    inside = staticmethod(network.inside)

    @property
    def hosts(self) -> list[str]:
        return (
            [*(name for name in network.NAMED if (LIVE / name).exists()), *self.nodes]
            if (LIVE / "head").exists()
            else []
        )

    @property
    def nodes(self) -> list[str]:
        return sorted((root.name for root in LIVE.glob("n*")), key=lambda name: int(name[1:]))

    def up(self, nodes: int = 3, standby: bool = False, runs: Mapping[str, Platform] | None = None) -> None:
        """Boot fresh hosts, in place of any that there are.

        `standby` adds two servers and one for PostgreSQL. `runs` has the platform of some hosts, or of `all`.
        """
        runs = runs or {}
        names = [*(network.NAMED if standby else ["head"]), *(f"n{number}" for number in range(1, nodes + 1))]
        if unknown := runs.keys() - {"all", *names}:
            raise LabError(f"the lab would have no host {min(unknown)}")
        hosts = {name: runs.get(name, runs.get("all", USUAL)) for name in names}
        for platform in set(hosts.values()):
            image.build(platform)
        self._discard()
        roots.create(hosts)
        self._boot()

    @property
    def platforms(self) -> set[Platform]:
        return {platforms.of(LIVE / host) for host in self.hosts} or {USUAL}

    def down(self) -> None:
        """Leave no process, mount, namespace or loop device, whatever state the lab was left in."""
        if not STATE.exists():
            return
        cgroups.destroy()
        image.mount_disk()
        self._discard()
        image.unmount(image.DISK)

    def save(self, name: str) -> None:
        """Keep the state of all disks under a name. The hosts are killed for it, and left off."""
        self._halt()
        _remove(SAVED / name)
        for subvolume in LIVE.iterdir():
            image.snapshot(subvolume, SAVED / name / "live" / subvolume.name)
        run("cp", "--sparse=always", JOBS_IMAGE, SAVED / name / JOBS_IMAGE.name)

    def has_saved(self, name: str) -> bool:
        image.mount_disk()
        return (SAVED / name / JOBS_IMAGE.name).exists()

    def restore(self, name: str) -> None:
        """Boot the hosts as they were saved, in place of any that there are."""
        if not self.has_saved(name):
            raise LabError(f"nothing was saved as {name}")
        self._discard()
        for subvolume in (SAVED / name / "live").iterdir():
            image.snapshot(subvolume, LIVE / subvolume.name)
        run("cp", "--sparse=always", SAVED / name / JOBS_IMAGE.name, JOBS_IMAGE)
        self._boot()

    def kill(self, host: str) -> None:
        """Pull the plug: no process gets a signal that it can handle, and no peer sees a connection close."""
        self._require(host)
        network.unplug(host)
        _power_off(host)

    def start(self, host: str, wait: bool = True) -> None:
        """Boot a host, unless it is running."""
        self._require(host)
        if not self.is_on(host):
            self.kill(host)
            network.plug(host)
            _power_on(host)
        if wait:
            wait_for(lambda: self._booted(host), f"{host} to boot (see {LOGS / host})", timeout=120)

    def cut(self, host: str) -> None:
        self._require(host)
        network.cut(host)

    def join(self, host: str) -> None:
        self._require(host)
        network.join(host)

    def freeze(self, host: str, frozen: bool = True) -> None:
        """Stop all of a host's processes, or let them go on. Its kernel still answers on the network."""
        self._require(host)
        (cgroups.paths(host)[0] / "cgroup.freeze").write_text(str(int(frozen)))

    def is_on(self, host: str) -> bool:
        return cgroups.populated(host)

    def path(self, host: str, path: str) -> Path:
        """Where this machine finds a file of a running host. Absolute links below it lead to this machine's files."""
        return Path(f"/proc/{self._init(host)}/root{path}")

    def pids(self, host: str, service: str) -> list[int]:
        """The PIDs, as this machine knows them, in a cgroup below the host's system.slice."""
        return list(map(int, (_payload(host) / "system.slice" / service / "cgroup.procs").read_text().split()))

    def each(self, action: Callable[[str], object], hosts: Iterable[str] | None = None) -> None:
        """Do something for several hosts at once; by default for all."""
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(action, self.hosts if hosts is None else hosts))

    def _as_root(self, host: str, command: list[str]) -> list[str]:
        return cgroups.entering(_payload(host) / "login", "nsenter", "--all", f"--target={self._init(host)}", *command)

    def _init(self, host: str) -> int:
        self._require(host)
        if pid := _find_init(host):
            return pid
        raise LabError(f"{host} is off")

    def _require(self, host: str) -> None:
        if host not in self.hosts:
            raise LabError(f"the lab has no host {host}; it has {', '.join(self.hosts) or 'none: run `make lab`'}")

    def _booted(self, host: str) -> bool:
        if not _find_init(host):
            return False
        state = self.on(host, "systemctl", "is-system-running", "--wait", check=False).stdout
        return state.strip() in ("running", "degraded")

    def _boot(self) -> None:
        image.mount_btrfs(JOBS_IMAGE, "12G", JOBS)
        network.create()
        roots.write_ssh_config({host: network.address(host) for host in self.hosts})
        self.each(self.start)

    def _halt(self) -> None:
        self.each(_power_off)
        _detach_loop_devices()
        network.remove()
        if os.path.ismount(JOBS):
            run("sync", "--file-system", JOBS)
        image.unmount(JOBS)
        # Ansible's shared connections lead to hosts that are gone.
        for socket in STATE.glob("ssh-*"):
            run("ssh", "-F", "none", "-S", socket, "-O", "exit", "lab", check=False)
            socket.unlink(missing_ok=True)

    def _discard(self) -> None:
        self._halt()
        _remove(LIVE)
        JOBS_IMAGE.unlink(missing_ok=True)


def _payload(host: str) -> Path:
    return cgroups.paths(host)[0] / "machine/payload"


def _find_init(host: str) -> int | None:
    try:
        pids = (_payload(host) / "init.scope/cgroup.procs").read_text().split()
        return next((int(pid) for pid in pids if "\t1\nNSpgid" in Path(f"/proc/{pid}/status").read_text()), None)
    except OSError:
        return None


def _power_on(host: str) -> None:
    nspawn = [
        *("systemd-nspawn", "--boot", "--register=no", "--keep-unit", "--capability=all", "--console=pipe"),
        *("--resolv-conf=off", "--timezone=off", "--link-journal=no"),
        f"--machine={host}",
        f"--directory={LIVE / host}",
        f"--network-namespace-path={network.namespace(host)}",
        f"--bind={LIVE / 'home'}:/srv/exports/home",
        f"--bind={LIVE / 'shared'}:/srv/exports/shared",
        f"--bind={JOBS}:/srv/nodemend",
        f"--bind-ro={repository.directory(platforms.of(LIVE / host))}:/srv/apt",
    ]
    LOGS.mkdir(exist_ok=True)
    power = [Path(__file__).with_name("power.sh"), " ".join(map(str, cgroups.paths(host)))]
    with (LOGS / host).open("w") as log:
        subprocess.run(
            ["setsid", "--fork", *power, *nspawn],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=NSPAWN_ENVIRONMENT,
            cwd="/",
            check=True,
        )
    wait_for(lambda: cgroups.populated(host), f"{host} to power on (see {LOGS / host})", every=0.01)


def _power_off(host: str) -> None:
    cgroups.destroy(host)
    # A killed nspawn of Debian 13 leaves this mount, and the next refuses to start beside it.
    if (export := Path("/run/systemd/nspawn/unix-export", host)).exists():
        image.unmount(export)
        export.rmdir()


def _detach_loop_devices() -> None:
    """Loop devices belong to the machine, so those that a host set up on its own files outlive it."""
    ours = {subvolume.stat().st_dev for subvolume in LIVE.glob("*")}
    listing = run("losetup", "--list", "--json", "--output", "NAME,BACK-MAJ:MIN").stdout
    for loop in json.loads(listing)["loopdevices"] if listing.strip() else ():
        if os.makedev(*map(int, (loop["back-maj:min"] or "0:0").split(":"))) in ours:
            run("losetup", "--detach", loop["name"], check=False)


def _remove(path: Path) -> None:
    image.delete_subvolumes(path)
    if path.exists():
        shutil.rmtree(path)
