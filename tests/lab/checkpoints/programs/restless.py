"""restless.py MIB GATES: changes its memory in every way, a little at a time, until the gate `end` opens.

Then it takes the same steps afresh, and says whether it has come to the same memory.
"""

import ctypes
import mmap
import os
import random
import sys
import time

PAGE, SIZE = mmap.PAGESIZE, int(sys.argv[1]) << 20
mprotect = ctypes.CDLL(None).mprotect
mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Memory:
    def __init__(self):
        self.numbers = random.Random(0)
        self.large, self.growing, self.fresh = (mmap.mmap(-1, size, mmap.MAP_PRIVATE) for size in (SIZE, PAGE, PAGE))
        # Else the kernel joins it with a new neighbour, and then counts all of it as changed.
        self.large.madvise(mmap.MADV_DONTDUMP)
        self.shared, self.pipe = mmap.mmap(-1, 64 * PAGE), os.pipe()
        block = self.numbers.randbytes(1 << 20)
        for number in range(SIZE >> 20):
            self.large.write(block[number:] + block[:number])

    def step(self):
        data, page = self.numbers.randbytes(8), self.numbers.randrange(SIZE // PAGE) * PAGE
        way = self.numbers.randrange(7)
        if way == 0:
            self.large[page : page + 8] = data
        elif way == 1:
            os.write(self.pipe[1], data)
            os.readv(self.pipe[0], [memoryview(self.large)[page + 8 : page + 16]])
        elif way == 2:
            self.large.madvise(mmap.MADV_DONTNEED, page, PAGE)
        elif way == 3:
            self.growing.resize(self.numbers.randrange(1, 500) * PAGE)
            self.growing[-8:] = data
        elif way == 4:
            self.fresh = mmap.mmap(-1, self.numbers.randrange(1, 500) * PAGE, mmap.MAP_PRIVATE)
            self.fresh[:8] = data
        elif way == 5:
            self.shared[page % len(self.shared) : page % len(self.shared) + 8] = data
        else:
            address = ctypes.addressof(ctypes.c_char.from_buffer(self.large, page))
            mprotect(address, PAGE, 0)
            mprotect(address, PAGE, mmap.PROT_READ | mmap.PROT_WRITE)
            self.large[page + 16 : page + 24] = data

    def blocks(self):
        for part in (self.large, self.growing, self.fresh, self.shared):
            yield from (part[start : start + (1 << 20)] for start in range(0, len(part), 1 << 20))


def main():
    memory, steps = Memory(), 0
    child = os.fork()
    if child:
        print("ready", flush=True)
    while not os.path.exists(f"{sys.argv[2]}/end"):
        memory.step() if child else memory.large.__setitem__(steps * PAGE % SIZE, 1)
        steps += 1
        time.sleep(0.005 if child else 0.1)
    if child:
        again = Memory()
        for _ in range(steps):
            again.step()
        print("same" if all(map(bytes.__eq__, memory.blocks(), again.blocks())) else "different", os.wait()[1])


main()
