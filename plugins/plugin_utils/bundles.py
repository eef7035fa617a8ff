"""Builds on the controller what hosts unpack: the same input always gives the same bytes."""

from __future__ import annotations

import fcntl
import gzip
import hashlib
import io
import json
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from ..module_utils.yaml_file import read_yaml
from .wheels import Target, install

ROOT = Path(__file__).parents[2]
PACKAGE = "ansible_collections.nodemend.hpc"
_HOST_COMMANDS = {"nodemend": f"{PACKAGE}.files.cli.main", "nodemend-agent": f"{PACKAGE}.files.agent.main"}
COMMANDS = {
    "host": _HOST_COMMANDS,
    "server": {
        **_HOST_COMMANDS,
        "nodemend-server": f"{PACKAGE}.files.server.main",
        "nodemend-runner": f"{PACKAGE}.files.runner.main",
        "ansible-playbook": "ansible.cli.playbook",
        "ansible-inventory": "ansible.cli.inventory",
    },
}
_PARTS = {"host": ["plugins/module_utils", "files"], "server": ["meta", "plugins", "roles", "playbooks", "files"]}

Member = tuple[str, bytes, bool]
"""A file's name, its content, and whether it is executable."""


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def version() -> str:
    """A Galaxy install has a manifest in place of galaxy.yml."""
    if (ROOT / "galaxy.yml").exists():
        return str(read_yaml(str(ROOT / "galaxy.yml"))["version"])
    return str(json.loads((ROOT / "MANIFEST.json").read_bytes())["collection_info"]["version"])


def requirements(kind: str) -> list[str]:
    """The server is a host too."""
    texts = [(ROOT / "files" / f"requirements-{name}.txt").read_text() for name in {"host", kind}]
    return sorted({wanted for text in texts for line in text.splitlines() if (wanted := line.split("#")[0].strip())})


def own_libraries(kind: str) -> list[str]:
    """The directories in which the controller's Python has all that a host needs, or none if it lacks any."""
    try:
        for wanted in map(Requirement, requirements(kind)):
            if metadata.version(wanted.name) not in wanted.specifier:
                return []
    except metadata.PackageNotFoundError:
        return []
    return [path for path in sys.path if path.endswith(("/site-packages", "/dist-packages"))]


def code(kind: str, directory: Path) -> Path:
    """The part of the collection that a host of this kind runs."""

    def members() -> Iterator[Member]:
        prefix = PACKAGE.replace(".", "/")
        yield f"{prefix}/galaxy.yml", f"namespace: nodemend\nname: hpc\nversion: {version()}\n".encode(), False
        for part in _PARTS[kind]:
            for name, content, executable in _walk(ROOT / part):
                if kind == "server" or not f"{part}/{name}".startswith(("files/server/", "files/runner/")):
                    yield f"{prefix}/{part}/{name}", content, executable

    return _once(directory / f"nodemend-{kind}.tar.gz", members)


def libraries(kind: str, target: Target, cache: Path, wheelhouse: Path | None) -> Path:
    """The libraries for such a host. pip runs only when the cache does not have them."""
    wanted = requirements(kind)
    wheels = sorted(wheel.name for wheel in wheelhouse.glob("*.whl")) if wheelhouse else None

    def members() -> Iterator[Member]:
        with tempfile.TemporaryDirectory(dir=cache) as unpacked:
            install(wanted, target, wheelhouse, Path(unpacked))
            for member in _walk(Path(unpacked)):
                # Scripts, and the lists that name them, hold the controller's paths.
                if not member[0].startswith(("bin/", "ansible_test/")) and not member[0].endswith("-info/RECORD"):
                    yield member

    name = f"{kind}-python{target.python}-{target.machine}-{digest(wanted, target, wheels)}.tar.gz"
    return _once(cache / name, members)


def _walk(directory: Path) -> Iterator[Member]:
    for path in sorted(directory.rglob("*")):
        if path.is_file() and path.parent.name != "__pycache__":
            yield str(path.relative_to(directory)), path.read_bytes(), bool(path.stat().st_mode & 0o100)


def _once(archive: Path, members: Callable[[], Iterable[Member]]) -> Path:
    """Each host's task is a process of its own: the first builds the archive, and the others wait for it."""
    archive.parent.mkdir(parents=True, exist_ok=True)
    with archive.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            packed = io.BytesIO()
            with gzip.GzipFile("", "wb", 3, packed, mtime=0) as zipped, tarfile.open(None, "w", zipped) as bundle:
                for name, content, executable in members():
                    entry = tarfile.TarInfo(name)
                    entry.size, entry.mode = len(content), 0o755 if executable else 0o644
                    bundle.addfile(entry, io.BytesIO(content))
            draft = archive.with_suffix(".new")
            draft.write_bytes(packed.getvalue())
            draft.replace(archive)
    return archive


def content_name(archive: Path) -> str:
    return hashlib.sha256(archive.read_bytes()).hexdigest()[:12]
