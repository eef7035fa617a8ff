"""The lab's apt repositories: Debian packages with all that they depend on, downloaded once.

Hosts have no route out. Each sees its platform's at /srv/apt, as an air-gapped site sees its mirror.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .platforms import TESTING, USUAL, Platform
from .system import CHECKOUT, STATE, run

# Debian 13's own CRIU fails on Linux 7, so it comes from the next release, with the one library that it needs newer.
PREFERENCES = f"""\
Package: src:criu src:libnl3
Pin: release n={TESTING.suite}
Pin-Priority: 600

Package: *
Pin: release n={TESTING.suite}
Pin-Priority: 100
"""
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


def directory(platform: Platform = USUAL) -> Path:
    return platform.own(STATE / "apt")


def fetch(packages: Iterable[str], platform: Platform = USUAL) -> None:
    """Add packages to a platform's repository."""
    record = directory(platform) / "requested"
    if new := lacking(record, packages):
        apt = Apt(platform.own(RESOLVER), directory(platform))
        newer = [("deb", TESTING.suite)] if platform == USUAL else []
        apt.update([("deb", platform.suite), *newer], PREFERENCES if newer else "")
        apt.get("install", "--download-only", "?essential", "apt", *new)
        index(platform)
        remember(record, new)


def index(platform: Platform) -> None:
    """Offer each package that lies in the repository."""
    here, cache = directory(platform), platform.own(RESOLVER) / "index.db"
    (here / "Packages").write_text(run("apt-ftparchive", "--db", cache, "packages", ".", cwd=here).stdout)
    (here / "Release").unlink(missing_ok=True)
    codename = f"APT::FTPArchive::Release::Codename={platform.suite}"
    (here / "Release").write_text(run("apt-ftparchive", "-o", codename, "release", ".", cwd=here).stdout)


def source(package: str, platform: Platform = USUAL) -> Path:
    """The upstream archive in a platform's source package."""
    here = platform.own(STATE / "source") / package
    if not (here / "complete").exists():
        here.mkdir(parents=True, exist_ok=True)
        apt = Apt(platform.own(STATE / "source-resolver"), here)
        apt.update([("deb-src", platform.suite)])
        apt.get("source", "--download-only", "--tar-only", package, cwd=here)
        (here / "complete").touch()
    [archive] = here.glob("*.orig.tar.*[z2]")
    return archive


def _mirror() -> str:
    """The Debian mirror that this machine uses itself."""
    known = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").stdout.split()
    return known[0] if known else "http://deb.debian.org/debian"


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
