"""The default test job: arithmetic, memory and scratch I/O, each against a known answer.

It runs as a script of its own, and imports little, because every job that fails on the node waits for it.
"""

import math
import os
import sys

MEBIBYTE = 1 << 20
MEMORY_MEBIBYTES, FILE_MEBIBYTES = 32, 1
TERMS = 20_000


def arithmetic() -> str:
    """Integer and floating-point work whose results follow from theorems. Returns what went wrong."""
    prime = 2**521 - 1
    if pow(3, prime - 1, prime) != 1:
        return "a modular power is wrong"
    if sum(n * n * n for n in range(TERMS)) != (TERMS * (TERMS - 1) // 2) ** 2:
        return "a sum of cubes is wrong"
    if any(math.sqrt(float(n) * n) != n or n * 7.0 / 7.0 != n for n in range(TERMS)):
        return "a square root or a division is wrong"
    if abs(math.fsum(math.sin(n) ** 2 + math.cos(n) ** 2 for n in range(TERMS // 4)) - TERMS // 4) > 1e-9:
        return "a sum of sines and cosines is wrong"
    return ""


def memory() -> str:
    """Fills memory with a random pattern and with its inverse, so that each bit holds both values."""
    pattern = os.urandom(MEBIBYTE // 16) * 16
    blocks = [bytearray(MEBIBYTE) for _ in range(MEMORY_MEBIBYTES)]
    for written in (pattern, pattern.translate(bytes(range(255, -1, -1)))):
        for block in blocks:
            block[:] = written
        if any(block != written for block in blocks):
            return "memory did not hold what was written"
    return ""


def scratch() -> str:
    """Writes a file in the current directory, drops it from the cache, and reads it back from the disk."""
    data = os.urandom(FILE_MEBIBYTES * MEBIBYTE)
    try:
        with open("basic.data", "w+b") as file:
            file.write(data)
            file.flush()
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            file.seek(0)
            read = file.read()
        os.remove("basic.data")
    except OSError as error:
        return f"cannot use the scratch directory: {error.strerror}"
    return "" if read == data else "a scratch file did not hold what was written"


def main() -> int:
    """Says what was wrong, if anything."""
    problem = arithmetic() or memory() or scratch()
    print(problem or "arithmetic, memory and scratch I/O are right")
    return bool(problem)


if __name__ == "__main__":
    sys.exit(main())
