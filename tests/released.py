"""The last release, unpacked from git history, for tests of what it left behind and of upgrades from it.

old = released()  # Skips the test where there is no history.
old.run_python("from ansible_collections.nodemend.hpc.files.cli import main", cwd=tmp_path)
subprocess.Popen([old.bin / "nodemend-server", "run", "--config", config])
lab.playbook("nodemend.hpc.site", env=old.ansible_environment)
"""

import fcntl
import hashlib
import os
import shutil
import sys
import sysconfig
import tempfile
import tomllib
import venv
from pathlib import Path

import pytest

from tests.lab.harness.system import CHECKOUT, run

COMMIT = "ee53fb5fc7c21dcea4cc118eff7491906e0c260b"


class Release:
    """A release's tree, and a Python that has this one's libraries but not the checkout, even under `-I`."""

    def __init__(self, root):
        self.root = root
        self.collection = root / "ansible_collections/nodemend/hpc"
        # It has `nodemend`, `nodemend-agent`, `nodemend-server` and `nodemend-runner`.
        self.bin = root / "venv/bin"
        self.python = self.bin / "python"
        self.ansible_environment = {"ANSIBLE_COLLECTIONS_PATH": str(root)}

    def run_python(self, source, *arguments, **options):
        """Run Python source that imports the release. It must succeed unless `check=False`."""
        return run(self.python, "-Ic", source, *arguments, **options)

    def unpack(self):
        self.collection.mkdir(parents=True)
        run("git", "archive", "--output", self.root / "tree.tar", COMMIT, cwd=CHECKOUT)
        run("tar", "--extract", "--no-same-permissions", "--file", self.root / "tree.tar", cwd=self.collection)
        venv.create(self.bin.parent, symlinks=True)
        (packages,) = self.bin.parent.glob("lib/*/site-packages")
        # A directory that a .pth file adds does not have its own .pth files read, and one of those is the checkout.
        (packages / "release.pth").write_text(f"{self.root}\n{sysconfig.get_path('purelib')}\n")
        for name, entry in tomllib.loads((self.collection / "pyproject.toml").read_text())["project"][
            "scripts"
        ].items():
            module, function = entry.split(":")
            (self.bin / name).write_text(f"#!{self.python}\nimport {module} as it\nraise SystemExit(it.{function}())\n")
            (self.bin / name).chmod(0o755)


def released():
    """The last release, unpacked once for each user and development environment. Tests must not change it."""
    if not shutil.which("git") or run("git", "cat-file", "-e", COMMIT, cwd=CHECKOUT, check=False).returncode:
        pytest.skip(f"needs git history, for the release {COMMIT[:7]}")
    key = hashlib.sha256(f"{os.geteuid()} {sys.prefix} {sys.base_prefix} {sys.version}".encode()).hexdigest()
    cache = Path(tempfile.gettempdir(), f"nodemend-{COMMIT[:7]}-{key[:8]}")
    cache.mkdir(mode=0o755, exist_ok=True)
    assert cache.lstat().st_uid == os.geteuid(), f"{cache} belongs to another user"
    release = Release(cache / "release")
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (release.root / "complete").exists():
            shutil.rmtree(release.root, ignore_errors=True)
            release.unpack()
            (release.root / "complete").touch()
    return release
