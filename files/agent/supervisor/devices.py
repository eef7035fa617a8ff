"""Has the kernel deny a job the GPUs that it was not given. Under cgroup v2 that takes a small BPF program."""

from __future__ import annotations

import ctypes
import glob
import os
import stat
import struct

from .. import kernel

_LOAD_PROGRAM, _ATTACH_PROGRAM = 5, 8
_DEVICE_PROGRAM, _DEVICE_HOOK, _BESIDE_OTHERS = 15, 6, 2
_CHARACTER_DEVICE = 2
_LOAD_WORD, _AND, _SET, _SKIP_UNLESS_EQUAL, _EXIT = 0x61, 0x57, 0xB7, 0x55, 0x95


def gpu_devices(pattern: str) -> list[str]:
    """The node's GPUs in the order of their numbers."""
    return sorted(glob.glob(pattern), key=lambda path: (len(path), path))


def deny(cgroup: str, paths: list[str]) -> None:
    """Make every use of these character devices fail in the cgroup, under any name."""
    # Register 1 points to the request: its kind, major number and minor number.
    code = [_step(_LOAD_WORD, register, source=1, offset=4 * index) for index, register in enumerate((2, 3, 4))]
    code.append(_step(_AND, 2, 0xFFFF))
    for device in (status.st_rdev for status in map(os.stat, paths) if stat.S_ISCHR(status.st_mode)):
        for register, value in ((2, _CHARACTER_DEVICE), (3, os.major(device)), (4, os.minor(device))):
            code.append(_step(_SKIP_UNLESS_EQUAL, register, value, offset=6 - register))
        code += [_step(_SET, 0, 0), _step(_EXIT)]
    code += [_step(_SET, 0, 1), _step(_EXIT)]
    text, licence = ctypes.create_string_buffer(b"".join(code)), ctypes.create_string_buffer(b"")
    addresses = map(ctypes.addressof, (text, licence))
    program = kernel.bpf(_LOAD_PROGRAM, struct.pack("IIQQ", _DEVICE_PROGRAM, len(code), *addresses))
    directory = os.open(cgroup, os.O_RDONLY)
    try:
        kernel.bpf(_ATTACH_PROGRAM, struct.pack("4I", directory, program, _DEVICE_HOOK, _BESIDE_OTHERS))
    finally:
        os.close(directory)
        os.close(program)


def _step(operation: int, register: int = 0, value: int = 0, source: int = 0, offset: int = 0) -> bytes:
    """One instruction, for a little-endian machine."""
    return struct.pack("<BBhi", operation, source << 4 | register, offset, value)
