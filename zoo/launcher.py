"""What ``mpiexec`` or ``srun`` has told this process. Finding out starts no MPI."""

from __future__ import annotations

import os

_SIZES = "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"
_RANKS = "OMPI_COMM_WORLD_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "PMIX_RANK"


def launched_ranks() -> int:
    """1 without a launcher, or with ``ZOO_MPI=0``, which leaves each process on its own."""
    if os.environ.get("ZOO_MPI") == "0":
        return 1
    return _first_set(_SIZES + ("SLURM_STEP_NUM_TASKS",) * ("PMIX_RANK" in os.environ), 1)


def is_a_later_rank() -> bool:
    return launched_ranks() > 1 and _first_set(_RANKS, 0) > 0


def _first_set(names: tuple[str, ...], default: int) -> int:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), default)
