"""The tools, and several ranks, on the GPU."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import TINY, read_csv

import zoo
from gpu import training
from zoo import checkpoint

RANKS = """
import ctypes, json, os, sys, types
import numpy as np
from gpu import run
run.set_up("mock")
import zoo
from mpi4py import MPI
from zoo.training import nccl

class Group:
    def __init__(self, size, name, rank):
        assert (size, name, rank) == (2, "made by 0", MPI.COMM_WORLD.rank)

    def allReduce(self, source, target, count, kind, operation, stream):
        assert (source, kind, operation) == (target, "float32", "sum")
        array = np.ctypeslib.as_array((ctypes.c_float * count).from_address(target))
        MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, array)

if sys.argv[1] == "nccl":
    nccl._card = lambda device: MPI.COMM_WORLD.rank
    nccl._library = lambda: types.SimpleNamespace(
        NcclCommunicator=Group, NCCL_FLOAT32="float32", NCCL_SUM="sum",
        get_unique_id=lambda: f"made by {MPI.COMM_WORLD.rank}",
    )
zoo.train("lstm-lm", device="gpu", **json.loads(sys.argv[2]))
MPI.Finalize()
os._exit(0)
"""


@pytest.mark.parametrize(
    ("flags", "share"),
    [
        ({"recompute": True, "sparsity": 0.1}, 2e-3),
        ({"compress_activations": "fixed8"}, 0.05),
        ({"compress_activations": "jpeg"}, 0.3),
        ({"qat": True, "qat_start": 0}, 0.3),
    ],
    ids=str,
)
def test_a_tool_gives_about_the_cpu_s_gradients(flags, share, tmp_path):
    runs = training.train_on_both("vgg", tmp_path, batch_size=16, **flags)
    cpu, gpu = (np.concatenate([*map(np.ravel, run.gradients[0].values())]) for run in runs)
    training.assert_close(gpu, cpu, "the gradients differ", share)


def test_the_commands_give_the_cpu_s_results(cli):
    zoo.train("vgg", out="run", steps=20, device="cpu", **TINY["vgg"])
    printed = {}
    for where in "cpu", "gpu":
        printed[where] = cli("summary", "run", "--device", where).out
        printed[where] += cli("prune", "run", "--device", where, "--out", f"{where}-slim").out
        cli("quantize", "run", "--device", where, "--out", f"{where}-int8")
        cli("audit", "run", "--device", where, "--out", where)
    assert printed["gpu"] == printed["cpu"]
    assert read_csv("gpu/audit.csv")[0]["index"] == read_csv("cpu/audit.csv")[0]["index"]
    cpu, gpu = (checkpoint.read(f"{where}-int8").learned_arrays for where in ("cpu", "gpu"))
    np.testing.assert_allclose(gpu["ranges/fc"], cpu["ranges/fc"], rtol=1e-3)


@pytest.mark.mock_only
@pytest.mark.parametrize("route", ["host", "nccl"])
def test_two_ranks_give_one_s_weights(route, tmp_path):
    flags = TINY["lstm-lm"] | {"steps": 3, "dropout": 0, "batch_size": 5, "optimizer": "sgd"}
    command = [Path(sys.executable).with_name("mpiexec"), "-n", "2", sys.executable, "-c"]
    places = [str(Path(__file__).parents[up]) for up in (1, 2)]
    program = f"import sys; sys.path[:0] = {places}\n{RANKS}"
    settings = json.dumps(flags | {"out": str(tmp_path / "two")})
    ran = subprocess.run(
        [*command, program, route, settings], capture_output=True, text=True, check=False
    )
    assert ran.returncode == 0, ran.stderr
    assert ("through the host" in ran.stderr) == (route == "host")
    alone = checkpoint.read(zoo.train("lstm-lm", device="cpu", out=tmp_path / "one", **flags))
    for key, array in checkpoint.read(tmp_path / "two").weights.items():
        np.testing.assert_allclose(array, alone.weights[key], atol=1e-5)
