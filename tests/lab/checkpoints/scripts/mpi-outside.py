import os
import subprocess
from pathlib import Path

from mpi4py import MPI

world, outside = MPI.COMM_WORLD, Path(os.environ["OUTSIDE"])
(cache := Path.home() / ".cache" / outside.name).mkdir(parents=True, exist_ok=True)
(cache / str(world.rank)).write_text("compiled\n")
field = MPI.File.Open(world, str(outside / "field"), MPI.MODE_WRONLY | MPI.MODE_CREATE)
with open(outside / f"rank-{world.rank}.log", "a", buffering=1) as log:
    for step, gate in enumerate(("saved", "lost", "")):
        field.Write_at((step * world.size + world.rank) * 8, b"%3d %3d\n" % (step, world.rank))
        (outside / f"step-{step}-{world.rank}").write_text(f"{step} from {world.rank}")
        world.Barrier()
        print((theirs := outside / f"step-{step}-{1 - world.rank}").read_text(), file=log)
        theirs.unlink()
        world.Barrier()
        if gate and not world.rank:
            subprocess.run([os.environ["GATE"], gate], check=True)
        world.Barrier()
field.Close()
