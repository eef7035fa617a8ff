"""Chooses and unpacks the libraries for a host whose Python or machine is not the controller's."""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from ..module_utils.errors import NodemendError

_LEGACY_TAGS = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_MOST_ROUNDS = 20


@dataclass(frozen=True)
class Target:
    """What decides which wheels a host can use."""

    python: str
    machine: str
    glibc: str

    def __post_init__(self) -> None:
        """A host's own words go into a file's name on the controller."""
        if not re.fullmatch(r"\d+\.\d+ \w+ \d+\.\d+[.\d]*", f"{self.python} {self.machine} {self.glibc}", re.ASCII):
            raise NodemendError(f"there are no wheels for {self}")

    def platforms(self) -> list[str]:
        minors = range(int(self.glibc.split(".")[1]), 4, -1)
        tags = [f"manylinux_2_{minor}" for minor in minors] + [_LEGACY_TAGS[m] for m in minors if m in _LEGACY_TAGS]
        return [f"{tag}_{self.machine}" for tag in [*tags, "linux"]]

    def needs(self, requirement: Requirement, extra: str) -> bool:
        host = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux", "extra": extra}
        host |= {"platform_machine": self.machine, "python_version": self.python}
        host |= {"implementation_name": "cpython", "platform_python_implementation": "CPython"}
        host |= dict.fromkeys(("python_full_version", "implementation_version"), f"{self.python}.99")
        return not requirement.marker or requirement.marker.evaluate(host)


def install(wanted: list[str], target: Target, wheelhouse: Path | None, directory: Path) -> None:
    """pip would judge what each wheel needs by the controller's Python, so it is only asked for wheels by name."""
    source = ["--no-index", f"--find-links={wheelhouse}"] if wheelhouse else []
    wheels: dict[str, Path] = {}
    with tempfile.TemporaryDirectory(dir=directory.parent) as downloads:
        for number in range(_MOST_ROUNDS):
            needed = _follow(wanted, wheels, target)
            unmet = {name for name, each in needed if not _meets(wheels.get(name), each)}
            if not unmet:
                as_they_are = ("--no-index", "--ignore-requires-python", "--no-compile")
                chosen = sorted({wheels[name] for name, _ in needed})
                _pip(target, wheelhouse, "install", f"--target={directory}", *as_they_are, *chosen)
                return
            place = Path(downloads, str(number))
            named = [f"{name}{each.specifier}" for name, each in needed if name in unmet]
            _pip(target, wheelhouse, "download", f"--dest={place}", *source, *named)
            wheels |= {parse_wheel_filename(wheel.name)[0]: wheel for wheel in place.iterdir()}
    raise NodemendError(f"no versions of {', '.join(sorted(unmet))} suit each other on Python {target.python}")


def _meets(wheel: Path | None, requirement: Requirement) -> bool:
    return wheel is not None and requirement.specifier.contains(parse_wheel_filename(wheel.name)[1], prereleases=True)


def _follow(wanted: list[str], wheels: dict[str, Path], target: Target) -> list[tuple[str, Requirement]]:
    """What is wanted, and all that the wheels at hand for it need in turn, each with its canonical name."""
    needed = [(str(canonicalize_name(each.name)), each) for each in map(Requirement, wanted)]
    for name, requirement in needed:
        if name in wheels:
            (info,) = (each for each in zipfile.Path(wheels[name]).iterdir() if each.name.endswith(".dist-info"))
            for each in map(Requirement, metadata.PathDistribution(info).requires or ()):
                entry = str(canonicalize_name(each.name)), each
                if entry not in needed and any(target.needs(each, extra) for extra in ("", *requirement.extras)):
                    needed.append(entry)
    return needed


def _pip(target: Target, wheelhouse: Path | None, *arguments: object) -> None:
    host = ["--no-deps", "--only-binary=:all:", "--implementation=cp", f"--python-version={target.python}"]
    host += [f"--platform={tag}" for tag in target.platforms()]
    command = [sys.executable, "-m", "pip", "--quiet", "--no-cache-dir", "--retries=2", *map(str, arguments), *host]
    if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
        reason = done.stderr.strip().rpartition("\n")[2].removeprefix("ERROR: ")
        advice = f"add the wheel to {wheelhouse}" if wheelhouse else "without an index, set nodemend_wheelhouse"
        raise NodemendError(
            f"pip on the controller found no libraries for Python {target.python} on {target.machine}: "
            f"{reason}; {advice}"
        )
