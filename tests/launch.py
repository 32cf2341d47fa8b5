"""Starts programs under mpiexec, always with a time-out."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# With more ranks than cores, those that wait must yield. With fewer, that only slows them.
YIELD = ["MPIR_CVAR_POLLS_BEFORE_YIELD=1", "OMPI_MCA_mpi_yield_when_idle=1"]
OPEN_MPI = {
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_btl": "self,sm",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}
ENVIRONMENT = {**os.environ, **OPEN_MPI}


def mpiexec(ranks, *command, seconds=120):
    """The command line that runs `command` on this many ranks."""
    crowded = ["env", *YIELD] if ranks > len(os.sched_getaffinity(0)) else []
    return [*crowded, "timeout", "--kill-after=5", *map(str, (seconds, "mpiexec", "-n", ranks, *command))]


def run(ranks, *command, seconds=120, cwd=None, env=None):
    """The finished process, with its output as text."""
    done = subprocess.run(
        mpiexec(ranks, *command, seconds=seconds),
        cwd=cwd,
        env={**ENVIRONMENT, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    # Open MPI adds a banner to a failure, and gives the ranks a terminal, whose colour Numba resets.
    done.stderr = re.sub(r"(?s)-{70,}\nprterun detected.*?-{70,}\n", "", done.stderr.replace("\x1b[0m", ""))
    done.stdout = done.stdout.replace("\x1b[0m", "")
    return done
