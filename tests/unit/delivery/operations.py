"""File operations drawn at random. Whatever one writes is a line that nothing else writes."""

import contextlib
import os
import struct

from tests.unit.delivery.rig import COLLEAGUE, PROJECT, USER

NAMES = ("a", "b", "c", "d", "e", "d/a", "d/b", "d/e", "e/a", "d/e/a", "odd \n\udcff-name")
MODES = (0o600, 0o640, 0o755, 0o770, 0o2775, 0o700, 0o444, 0o555, 0)
CONTENT = ("write", "write", "append", "append", "binary", "truncate", "sparse", "save")
NAMING = ("rename", "rename", "link", "symlink", "mkdir", "delete", "to_directory", "to_file", "to_link")
ATTRIBUTES = ("chmod", "chgrp", "setfacl", "default_acl", "setfattr", "strip")
ALL = (*CONTENT, *NAMING, *ATTRIBUTES, "mkfifo")
START = [("mkdir", "d"), ("mkdir", "d/e"), *(("write", name) for name in ("a", "b", "d/a", "d/e/a"))]


def draw(random, who, most, kinds=ALL, modes=MODES, first=()):
    chosen = [*first, *((random.choice(kinds), random.choice(NAMES)) for _ in range(random.randint(1, most)))]
    return [
        (kind, name, random.choice(NAMES), random.choice(modes), f"{who}-{number}\n".encode())
        for number, (kind, name) in enumerate(chosen)
    ]


def perform(top, operations):
    """Returns which of them the system refused, and why."""
    refused = []
    os.chdir(top)
    for number, operation in enumerate(operations):
        try:
            _perform(*operation)
        except OSError as error:
            refused.append((number, error.errno))
    return refused


def acl(user_bits, mode=0o660):
    entries = ((1, mode >> 6, 0), (2, user_bits, COLLEAGUE), (4, 0, 0), (16, mode >> 3 & 7, 0), (32, mode & 7, 0))
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


def _write(name, data, flags, offset=0):
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK | flags, 0o666), "wb", 0) as file:
        if offset:
            file.seek(offset)
        file.write(data)


def _delete(name):
    if os.path.isdir(name) and not os.path.islink(name):
        # In one order on every file system, since it may stop halfway.
        for last in sorted(os.listdir(name)):
            _delete(f"{name}/{last}")
        os.rmdir(name)
    else:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name)


def _perform(kind, name, other, mode, line):
    if kind.startswith("to_"):
        _delete(name)
    match kind:
        case "write" | "to_file":
            _write(name, line, os.O_TRUNC)
        case "append":
            _write(name, line, os.O_APPEND)
        case "binary":
            _write(name, b"\0\n" + line, os.O_APPEND)
        case "truncate":
            _write(name, b"", os.O_TRUNC)
        case "sparse":
            _write(name, b"\n" + line, os.O_TRUNC, 1 << 16)
        case "save":
            _write(f"{name}.new", line, os.O_TRUNC)
            try:
                os.rename(f"{name}.new", name)
            except OSError:
                os.unlink(f"{name}.new")
        case "disguise":
            before = os.stat(name)
            if before.st_size >= len(line):
                _write(name, line, 0)
                os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))
        case "rename":
            os.rename(name, other)
        case "link":
            os.link(name, other, follow_symlinks=False)
        case "symlink" | "to_link":
            os.symlink(other, name)
        case "mkdir" | "to_directory":
            os.mkdir(name)
        case "mkfifo":
            os.mkfifo(name)
        case "delete":
            _delete(name)
        case "chmod":
            os.chmod(name, mode)
        case "chgrp":
            os.chown(name, -1, PROJECT if mode & 0o100 else USER)
        case "setfacl":
            os.setxattr(name, "system.posix_acl_access", acl(6, 0o770))
        case "default_acl":
            os.setxattr(os.path.dirname(name) or ".", "system.posix_acl_default", acl(7, 0o770))
        case "setfattr":
            os.setxattr(name, "user.note", line)
        case "strip":
            for key in os.listxattr(name):
                os.removexattr(name, key)
