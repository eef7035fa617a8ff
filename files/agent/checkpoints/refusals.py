"""Sees the writes that the kernel refuses a job because a directory is read-only to it, also those that it hides.

A small BPF program runs as each system call returns, and puts the path of a refused one into a map.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import struct

from .. import kernel

_PATH, _MOST = 256, 4096
_KEY = 8 + _PATH
"""How the file was to be opened, and its path."""
_HOW = os.O_ACCMODE | os.O_TRUNC | os.O_APPEND
_MACHINES = {
    # Where the saved registers hold the call's number and three arguments. The numbers of `openat`, and of `access`.
    "x86_64": (120, 112, 104, 96, 257, (21, 269, 439)),
    "aarch64": (280, 272, 8, 16, 56, (48, 439)),
}
_CREATE_MAP, _NEXT_KEY, _LOAD_PROGRAM, _OPEN_TRACEPOINT = 0, 4, 5, 17
_HASH, _RAW_TRACEPOINT = 1, 17
_UPDATE_MAP, _CGROUP_ID, _READ_KERNEL, _READ_USER_STRING = 2, 80, 113, 114
_AND, _STORE = 0x57, 0x7B
_ADD, _LOAD_CONSTANT, _LOAD_WORD, _LOAD, _STORE_CONSTANT, _SET, _COPY = 0x07, 0x18, 0x61, 0x79, 0x7A, 0xB7, 0xBF
_IF_EQUAL, _IF_NOT, _IF_DIFFERENT, _IF_GREATER, _CALL, _EXIT = 0x15, 0x55, 0x5D, 0x65, 0x85, 0x95
_STACK, _TO_END = 10, -1


class Refusals:
    """Raises OSError where the kernel does not allow it. Forked processes may call `paths`."""

    def __init__(self, cgroup: str) -> None:
        if os.uname().machine not in _MACHINES:
            raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))
        with contextlib.ExitStack() as held:
            self._map = kernel.bpf(_CREATE_MAP, struct.pack("4I", _HASH, _KEY, 1, _MOST))
            held.callback(os.close, self._map)
            code = _program(os.stat(cgroup).st_ino, self._map)
            texts = [ctypes.create_string_buffer(text) for text in (code, b"GPL", b"sys_exit")]
            text, licence, event = map(ctypes.addressof, texts)
            program = kernel.bpf(_LOAD_PROGRAM, struct.pack("IIQQ", _RAW_TRACEPOINT, len(code) // 8, text, licence))
            held.callback(os.close, program)
            held.callback(os.close, kernel.bpf(_OPEN_TRACEPOINT, struct.pack("QI", event, program)))
            self.close = held.pop_all().close

    def paths(self, directory: str) -> list[str]:
        """As the job spelled them, less those that a plain run would have been refused too.

        Call it outside the job, as its user. Relative paths are taken to start in `directory`.
        """
        found: list[tuple[int, bytes]] = []
        key = ctypes.create_string_buffer(_KEY)
        with contextlib.suppress(FileNotFoundError):
            while len(found) < _MOST:
                address = ctypes.addressof(key)
                kernel.bpf(_NEXT_KEY, struct.pack("IQQ", self._map, address if found else 0, address))
                found.append(struct.unpack(f"Q{_PATH}s", key.raw))
        named = ((how, os.fsdecode(text.partition(b"\0")[0])) for how, text in found)
        return [path for how, path in named if path and _matters(how, os.path.join(directory, path))]


def _matters(how: int, path: str) -> bool:
    if os.path.isfile(path):
        # Fortran and SQLite open a file so in order to read it, and then try again for reading alone.
        places = [] if how == os.O_RDWR else [path] if how else [path, os.path.dirname(path)]
    else:
        while not os.path.exists(path):
            path = os.path.dirname(path)
        places = [path]
    return any(os.access(place, os.W_OK, effective_ids=True) for place in places)


def _program(cgroup: int, paths: int) -> bytes:
    """The path is the second argument if that is a text, as for `openat` and `rename`, and otherwise the first."""
    number, first, second, third, opening, harmless = _MACHINES[os.uname().machine]

    def on_stack(register: int, offset: int) -> list[tuple[int, ...]]:
        return [(_COPY, register, _STACK, 0, 0), (_ADD, register, 0, 0, offset)]

    def saved(offset: int) -> list[tuple[int, ...]]:
        """Puts that register of the caller just below the path."""
        source = [(_SET, 2, 0, 0, 8), (_COPY, 3, 6, 0, 0), (_ADD, 3, 0, 0, offset)]
        return [*on_stack(1, -_KEY), *source, (_CALL, 0, 0, 0, _READ_KERNEL)]

    def text(offset: int) -> list[tuple[int, ...]]:
        source = [(_SET, 2, 0, 0, _PATH), (_LOAD, 3, _STACK, -_KEY, 0)]
        return [*saved(offset), *on_stack(1, -_PATH), *source, (_CALL, 0, 0, 0, _READ_USER_STRING)]

    code = [
        *((_LOAD, 6, 1, 0, 0), (_LOAD, 2, 1, 8, 0), (_IF_NOT, 2, 0, _TO_END, -errno.EROFS)),
        *((_CALL, 0, 0, 0, _CGROUP_ID), (_LOAD_CONSTANT, 2, 0, 0, cgroup), (0, 0, 0, 0, cgroup >> 32)),
        (_IF_DIFFERENT, 0, 2, _TO_END, 0),
        *((_STORE_CONSTANT, _STACK, 0, offset, 0) for offset in range(-_KEY, 0, 8)),
        *(*saved(number), (_LOAD_WORD, 7, _STACK, -_KEY, 0)),
        *((_IF_EQUAL, 7, 0, _TO_END, call) for call in harmless),
        *(*text(second), (_IF_GREATER, 0, 0, len(text(first)), 1), *text(first)),
        *(*saved(third), (_LOAD, 2, _STACK, -_KEY, 0), (_AND, 2, 0, 0, _HOW)),
        *((_IF_EQUAL, 7, 0, 1, opening), (_SET, 2, 0, 0, 0), (_STORE, _STACK, 2, -_KEY, 0)),
        *((_LOAD_CONSTANT, 1, 1, 0, paths), (0, 0, 0, 0, 0), *on_stack(2, -_KEY), *on_stack(3, -_PATH)),
        *((_SET, 4, 0, 0, 0), (_CALL, 0, 0, 0, _UPDATE_MAP)),
        *((_SET, 0, 0, 0, 0), (_EXIT, 0, 0, 0, 0)),
    ]
    return b"".join(
        struct.pack("<BBhI", kind, source << 4 | register, len(code) - 3 - at if to == _TO_END else to, value % 2**32)
        for at, (kind, register, source, to, value) in enumerate(code)
    )
