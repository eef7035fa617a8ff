"""Applying one role, and packing the doubles of source tarballs."""

import hashlib
import re
import tarfile
from pathlib import Path

HERE = Path(__file__).parent


def apply(machine, role, *arguments, check=True, **variables):
    return machine.playbook(HERE / "role.yml", *arguments, variables={"role": role, **variables}, check=check).stdout


def refusal(machine, role, *arguments, **variables):
    """The output of a run that must fail with nothing changed."""
    output = apply(machine, role, *arguments, check=False, **variables)
    assert "failed=1" in output, output
    assert changes(output) == 0, output
    return output


def changes(output):
    counts = re.findall(r" changed=(\d+) ", output.partition("PLAY RECAP")[2])
    assert counts, output
    return sum(map(int, counts))


def source_double(role, directory):
    """The variables that make a role build the double of its source, with a cache of its own."""
    tarball = directory / f"{role}.tar.gz"
    with tarfile.open(tarball, "w:gz") as archive:
        archive.add(HERE / f"{role}_double", arcname=f"{role}-double")
    return {
        f"{role}_tarball": str(tarball),
        f"{role}_sha256": hashlib.sha256(tarball.read_bytes()).hexdigest(),
        "source_build_cache": str(directory / "cache"),
    }
