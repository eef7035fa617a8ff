"""The lab's apt repository: Debian packages with all that they depend on, downloaded once.

Hosts have no route out. They see this directory at /srv/apt, as an air-gapped site sees its mirror.
"""

import os
from collections.abc import Iterable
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
    _prepare_resolver()
    _apt_get("install", "--download-only", "?essential", "apt", *new)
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
        _prepare_resolver(sources=True)
        _apt_get("source", "--download-only", f"{package}/{SUITE}", cwd=directory)
        (directory / "complete").touch()
    return directory


def _mirror() -> str:
    """The Debian mirror that this machine uses itself."""
    known = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").stdout.split()
    return known[0] if known else "http://deb.debian.org/debian"


def _prepare_resolver(sources: bool = False) -> None:
    """Set up an apt that has the machine's options, the lab's suites, and believes that nothing is installed."""
    for directory in (REPOSITORY, RESOLVER / "lists/partial", RESOLVER / "empty"):
        directory.mkdir(parents=True, exist_ok=True)
    suites = [("deb", SUITE), ("deb", NEWER_SUITE), *([("deb-src", SUITE)] if sources else [])]
    mirror = _mirror()
    (RESOLVER / "sources.list").write_text(
        "".join(f"{kind} [signed-by={KEYRING}] {mirror} {suite} main\n" for kind, suite in suites)
    )
    (RESOLVER / "preferences").write_text(PREFERENCES)
    (RESOLVER / "status").touch()
    _apt_get("update", "--error-on=any")


def _apt_get(*arguments: str, cwd: Path = RESOLVER) -> None:
    options = {
        "Dir::State": RESOLVER,
        "Dir::State::status": RESOLVER / "status",
        "Dir::Cache": RESOLVER,
        "Dir::Cache::archives": REPOSITORY,
        "Dir::Etc::sourcelist": RESOLVER / "sources.list",
        "Dir::Etc::sourceparts": RESOLVER / "empty",
        "Dir::Etc::preferences": RESOLVER / "preferences",
        "Dir::Etc::preferencesparts": RESOLVER / "empty",
        "APT::Install-Recommends": "false",
        "Acquire::Languages": "none",
        "Acquire::Retries": 3,
    }
    flags = [f"-o{name}={value}" for name, value in options.items()]
    run("apt-get", "--yes", "--quiet", *flags, *arguments, cwd=cwd, env={**os.environ, "LC_ALL": "C"})
