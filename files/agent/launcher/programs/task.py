"""task COMMAND...: one task of `srun` under `mpirun`. Gives it Slurm's names for its rank."""

from __future__ import annotations

import os
import signal
import sys

_RANKS = {
    "SLURM_PROCID": ("OMPI_COMM_WORLD_RANK", "PMI_RANK"),
    "SLURM_LOCALID": ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"),
}


def main() -> None:
    for name, sources in _RANKS.items():
        os.environ[name] = next((os.environ[source] for source in sources if source in os.environ), "0")
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(sys.argv[1], sys.argv[1:])
    except OSError as error:
        print(f"srun: cannot run {sys.argv[1]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)
