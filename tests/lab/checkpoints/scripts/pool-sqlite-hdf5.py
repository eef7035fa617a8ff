#!/usr/bin/python3
"""A pool of workers fills an old SQLite file, a new one and an HDF5 file, all outside and all open throughout."""

import multiprocessing
import os
import sqlite3
import subprocess

import h5py


def digits(number):
    return number, sum(map(int, str(number**number)))


os.chdir(os.environ["OUTSIDE"])
databases = [sqlite3.connect(name) for name in ("old.db", "new.db")]
databases[1].execute("PRAGMA journal_mode=WAL")
with multiprocessing.Pool(2) as pool, h5py.File("sums.h5", "w") as arrays:
    for step, gate in enumerate(("saved", "lost", "")):
        rows = pool.map(digits, range(100 * step, 100 * step + 100))
        for database in databases:
            database.execute("CREATE TABLE IF NOT EXISTS sums (number PRIMARY KEY, digits)")
            database.executemany("INSERT INTO sums VALUES (?, ?)", rows)
            database.commit()
        arrays.create_dataset(f"step{step}", data=rows, track_times=False)
        arrays.flush()
        if gate:
            subprocess.run([os.environ["GATE"], gate], check=True)
for database in databases:
    print(*database.execute("SELECT count(*), sum(digits) FROM sums"))
    database.close()
with h5py.File("sums.h5") as arrays:
    print({name: int(data[:, 1].sum()) for name, data in arrays.items()})
