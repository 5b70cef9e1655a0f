"""What ``mpiexec`` or ``srun`` has told this process. Finding out starts no MPI."""

from __future__ import annotations

import os

_SIZES = "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"


def launched_ranks() -> int:
    """1 without a launcher, or with ``ZOO_MPI=0``, which leaves each process on its own."""
    if os.environ.get("ZOO_MPI") == "0":
        return 1
    names = _SIZES + ("SLURM_STEP_NUM_TASKS",) * ("PMIX_RANK" in os.environ)
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), 1)
