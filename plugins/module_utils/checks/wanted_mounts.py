"""The file systems that a host is meant to have: those of /etc/fstab, of enabled systemd units and of BeeGFS."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator

from .host import Host, entries, read_optional
from .mount_table import Mount, parse_fstab

_PARALLEL = ("lustre", "gpfs", "beegfs", "ceph", "wekafs", "panfs")
_NETWORK = (*_PARALLEL, "nfs", "cifs", "smb", "glusterfs", "fuse")
_SYSTEM = ("/boot/", "/efi/", "/proc/", "/sys/", "/dev/", "/run/", "/media/", "/snap/", "/var/snap/", "/var/lib/snapd/")
_UNITS = "/etc/systemd/system"
_JOB_STORAGE = "Nodemend job storage"
"""Only checkpointed jobs need it, and they look for themselves."""


class WantedMounts:
    """Reads the files again only when one of them has changed."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._versions: dict[str, object] = {}
        self._rows: list[tuple[Mount, bool]] = []
        self._seen: set[str] = set()

    def current(self) -> list[Mount]:
        """A file system that a script or a condition may mount is wanted from when it is first seen."""
        if not self._versions or any(_version(path) != was for path, was in self._versions.items()):
            self._versions = {}
            rows = [*self._from_fstab(), *self._from_units(), *self._from_beegfs()]
            self._rows = [(row, sure) for row, sure in rows if row.path != "/" and not _of_the_system(row)]
            self._seen &= {row.path for row, _ in self._rows}
        if unsure := {row.path for row, sure in self._rows if not sure} - self._seen:
            self._seen |= unsure & self._host.mounts.current().keys()
        return [row for row, sure in self._rows if sure or row.path in self._seen]

    def _watch(self, path: str) -> str:
        path = self._host.root + path
        self._versions[path] = _version(path)
        return path

    def _from_fstab(self) -> Iterator[tuple[Mount, bool]]:
        text = ""
        with contextlib.suppress(FileNotFoundError), open(self._watch("/etc/fstab"), errors="surrogateescape") as file:
            text = file.read()
        for row in parse_fstab(text):
            if row.type == "gpfs":  # Its daemon writes the line, always with noauto, and mounts it.
                device = os.path.basename(row.source)
                marks = (f"ignore{when}Mount{which}" for when in ("Startup", "Any") for which in ("", f".{device}"))
                yield row, not any(os.path.exists(self._watch(f"/var/mmfs/etc/{mark}")) for mark in marks)
            elif not row.has("noauto") or re.search(r"x-systemd\.(?:automount|wanted-by|required-by)", row.options):
                if _remote(row) or not (row.has("nofail") or row.has("noauto")):
                    yield row, True
            elif row.type.startswith(_PARALLEL):
                yield row, False

    def _from_units(self) -> Iterator[tuple[Mount, bool]]:
        for wants in entries(self._watch(_UNITS)):
            names = entries(self._watch(f"{_UNITS}/{wants}")) if wants.endswith((".wants", ".requires")) else ()
            for stem, _, kind in (name.rpartition(".") for name in names):
                if kind in ("mount", "automount") and (unit := self._unit(f"{stem}.mount")):
                    row = Mount(_path_of(stem), unit.get("What", ""), unit.get("Type", ""), unit.get("Options", ""))
                    if unit.get("Description") != _JOB_STORAGE and (_remote(row) or not row.has("nofail")):
                        yield row, ".target." in wants and not any(key.startswith("Condition") for key in unit)

    def _unit(self, name: str) -> dict[str, str]:
        """Its settings; none if it is masked."""
        paths = (self._watch(f"{place}/{name}") for place in (_UNITS, "/usr/lib/systemd/system", "/lib/systemd/system"))
        text = read_optional(next(filter(os.path.lexists, paths), ""))
        return dict(re.findall(r"^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)\s*$", text, re.MULTILINE))

    def _from_beegfs(self) -> Iterator[tuple[Mount, bool]]:
        """Its client's service mounts them from a list of its own."""
        enabled = os.path.lexists(self._watch(f"{_UNITS}/multi-user.target.wants/beegfs-client.service"))
        for path in re.findall(r"^/\S+", read_optional(self._watch("/etc/beegfs/beegfs-mounts.conf")), re.MULTILINE):
            yield Mount(os.path.normpath(path), "", "beegfs", ""), enabled


def _version(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


def _remote(row: Mount) -> bool:
    """`nofail` makes a local disk optional; on a share it only keeps the boot from waiting."""
    return row.type.startswith(_NETWORK) or row.has("_netdev") or row.has("bind")


def _of_the_system(row: Mount) -> bool:
    return row.type in ("swap", "ignore") or f"{row.path}/".startswith(_SYSTEM)


def _path_of(stem: str) -> str:
    """systemd names a mount's unit after its path."""
    escaped = os.fsencode("/" + stem.replace("-", "/").lstrip("/"))
    return os.fsdecode(re.sub(rb"\\x([0-9a-f]{2})", lambda match: bytes.fromhex(match[1].decode()), escaped))
