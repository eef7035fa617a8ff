"""The oldest Python and SQLite that we support, unpacked from Debian 11. They are the versions of EL9's.

`python -m tests.oldest` prints the directory that gives any Python that SQLite, as its LD_LIBRARY_PATH.
"""

import fcntl
import shutil
import sys
import tempfile
from pathlib import Path

from tests.lab.harness import repository
from tests.lab.harness.system import run

HOME = Path(sys.prefix, "oldest")
SQLITE = HOME / "sqlite"
PYTHON = HOME / "python/usr/bin/python3.9"
PACKAGES = {
    "sqlite": "libsqlite3-0",
    "python": "python3.9-minimal libpython3.9-minimal libpython3.9-stdlib libssl1.1 libffi7 libmpdec3",
}
ABSENT = "void sqlite3_serialize(void) { __builtin_trap(); } void sqlite3_deserialize(void) { __builtin_trap(); }"
"""A newer Debian's Python loads only a library that has these. The server calls neither."""


def unpack():
    """It needs Debian's apt, gcc and patchelf, but not root."""
    HOME.mkdir(exist_ok=True)
    with open(HOME / "complete", "a") as mark, tempfile.TemporaryDirectory() as directory:
        fcntl.flock(mark, fcntl.LOCK_EX)
        if not Path(mark.name).stat().st_size:
            apt = repository.Apt(Path(directory), Path(directory))
            apt.update([("deb", "bullseye")])
            for name, packages in PACKAGES.items():
                apt.get("download", *packages.split())
                shutil.rmtree(HOME / name, ignore_errors=True)
                for package in Path(directory).glob("*.deb"):
                    run("dpkg", "--extract", package, HOME / name)
                    package.unlink()
                for library in (HOME / name).glob("usr/lib/*-linux-gnu/*.so.*"):
                    shutil.copy(library, HOME / name)
            run("patchelf", "--force-rpath", "--set-rpath", HOME / "python", PYTHON)
            run("gcc", "-shared", "-fPIC", "-o", SQLITE / "absent.so", "-xc", "-", input=ABSENT)
            run("patchelf", "--add-needed", SQLITE / "absent.so", SQLITE / "libsqlite3.so.0")
            mark.write("yes\n")


if __name__ == "__main__":
    unpack()
    print(SQLITE)
