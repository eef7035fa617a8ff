"""The lab's apt repository: Debian packages with all that they depend on, downloaded once.

Hosts have no route out. They see this directory at /srv/apt, as an air-gapped site sees its mirror.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .system import CHECKOUT, STATE, run

SUITE = "trixie"
NEWER_SUITE = "forky"
# Debian 13's own CRIU fails on Linux 7, so it comes from the next release, with the one library that it needs newer.
PREFERENCES = f"""\
Package: src:criu src:libnl3
Pin: release n={NEWER_SUITE}
Pin-Priority: 600

Package: *
Pin: release n={NEWER_SUITE}
Pin-Priority: 100
"""
REPOSITORY = STATE / "apt"
RESOLVER = STATE / "resolver"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def listed(name: str) -> list[str]:
    """The packages in tests/lab/packages/NAME.txt."""
    lines = (CHECKOUT / "tests/lab/packages" / f"{name}.txt").read_text().splitlines()
    return [package for line in lines for package in line.partition("#")[0].split()]


def lacking(record: Path, packages: Iterable[str]) -> list[str]:
    """Those packages that the record does not name yet."""
    return sorted(set(packages) - set(record.read_text().split() if record.exists() else ()))


def remember(record: Path, packages: Iterable[str]) -> None:
    with record.open("a") as file:
        file.writelines(f"{package}\n" for package in packages)


def fetch(packages: Iterable[str]) -> None:
    """Add packages to the repository."""
    record = REPOSITORY / "requested"
    new = lacking(record, packages)
    if not new:
        return
    _resolver().get("install", "--download-only", "?essential", "apt", *new)
    index = run("apt-ftparchive", "--db", RESOLVER / "index.db", "packages", ".", cwd=REPOSITORY).stdout
    (REPOSITORY / "Packages").write_text(index)
    (REPOSITORY / "Release").unlink(missing_ok=True)
    release = run("apt-ftparchive", "-o", f"APT::FTPArchive::Release::Codename={SUITE}", "release", ".", cwd=REPOSITORY)
    (REPOSITORY / "Release").write_text(release.stdout)
    remember(record, new)


def source(package: str) -> Path:
    """A directory with a Debian source package's files; hosts see it as /srv/apt/source/PACKAGE."""
    directory = REPOSITORY / "source" / package
    if not (directory / "complete").exists():
        directory.mkdir(parents=True, exist_ok=True)
        _resolver(sources=True).get("source", "--download-only", f"{package}/{SUITE}", cwd=directory)
        (directory / "complete").touch()
    return directory


def _mirror() -> str:
    """The Debian mirror that this machine uses itself."""
    known = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").stdout.split()
    return known[0] if known else "http://deb.debian.org/debian"


def _resolver(sources: bool = False) -> "Apt":
    apt = Apt(RESOLVER, REPOSITORY)
    apt.update([("deb", SUITE), ("deb", NEWER_SUITE), *([("deb-src", SUITE)] if sources else [])], PREFERENCES)
    return apt


@dataclass
class Apt:
    """An apt that has the machine's options and suites of its own, and believes that nothing is installed."""

    state: Path
    archives: Path

    def update(self, suites: list[tuple[str, str]], preferences: str = "") -> None:
        for directory in (self.archives, self.state / "lists/partial", self.state / "empty"):
            directory.mkdir(parents=True, exist_ok=True)
        mirror = _mirror()
        (self.state / "sources.list").write_text(
            "".join(f"{kind} [signed-by={KEYRING}] {mirror} {suite} main\n" for kind, suite in suites)
        )
        (self.state / "preferences").write_text(preferences)
        (self.state / "status").touch()
        self.get("update", "--error-on=any")

    def get(self, *arguments: str, cwd: Path | None = None) -> None:
        options = {
            "Dir::State": self.state,
            "Dir::State::status": self.state / "status",
            "Dir::Cache": self.state,
            "Dir::Cache::archives": self.archives,
            "Dir::Etc::sourcelist": self.state / "sources.list",
            "Dir::Etc::sourceparts": self.state / "empty",
            "Dir::Etc::preferences": self.state / "preferences",
            "Dir::Etc::preferencesparts": self.state / "empty",
            "APT::Install-Recommends": "false",
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
        }
        flags = [f"-o{name}={value}" for name, value in options.items()]
        run("apt-get", "--yes", "--quiet", *flags, *arguments, cwd=cwd or self.state, env={**os.environ, "LC_ALL": "C"})
