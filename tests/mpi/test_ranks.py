"""Real processes under mpiexec."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import TINY, assert_same_run, read_log

import zoo
from zoo import catalog, checkpoint

pytestmark = [pytest.mark.full, pytest.mark.skipif(os.name == "nt", reason="no MPI wheel")]

MPIEXEC = Path(sys.executable).with_name("mpiexec")
RUNS = "import json, sys, zoo\nfor name, own in json.loads(sys.argv[1]): zoo.train(name, **own)"
QUIET = {"dropout": 0, "forest": False, "hidden_size": 16, "batch_size": 10, "optimizer": "sgd"}
LONG = [*("-m", "zoo", "train", "lstm-lm", "--hidden-size", 16, "--steps", 400, "--eval-every", 50)]
LONG += ["--split-sizes", 0.99, 0.005, 0.005, "--batch-size", 8]


def launch(*words, ranks=2):
    command = [MPIEXEC, "-n", ranks, sys.executable, *words]
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    return psutil.Popen(list(map(str, command)), text=True, **pipes)


def finish(job, status=0):
    try:
        out, err = job.communicate(timeout=600)
    finally:
        if job.poll() is None:
            job.terminate()
    assert status is None or job.returncode == status, err
    return out, err


def train_together(runs, ranks=2):
    finish(launch("-c", RUNS, json.dumps(runs, default=str), ranks=ranks))


def assert_close(one, other, tolerance):
    ours, theirs = (checkpoint.read(run / checkpoint.LAST).weights for run in (one, other))
    for key, array in ours.items():
        np.testing.assert_allclose(array, theirs[key], atol=tolerance, rtol=0, err_msg=key)


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_give_one_rank_s_weights_and_scores(ranks, molecules, tmp_path):
    runs = {
        "ggnn": QUIET | {"data": molecules},
        "lstm-lm": TINY["lstm-lm"] | {"dropout": 0, "batch_size": 7, "lr": 0.003},
    }
    runs = {name: own | {"steps": 20, "eval_every": 7} for name, own in runs.items()}
    train_together([(name, own | {"out": tmp_path / name}) for name, own in runs.items()], ranks)
    for name, own in runs.items():
        alone = zoo.train(name, out=tmp_path / f"{name}-alone", **own)
        assert_close(alone.folder, tmp_path / name, 1e-5)
        scores = json.loads((tmp_path / name / "metrics.json").read_text())
        assert scores == pytest.approx(alone.metrics, rel=1e-3)
        for ours, theirs in zip(read_log(tmp_path / name), read_log(alone.folder), strict=True):
            assert ours == pytest.approx(theirs, rel=1e-3)


def test_every_model_trains_and_counts_each_test_item_once(tmp_path):
    runs = {name: TINY.get(name, {}) | {"steps": 4, "batch_size": 8} for name in catalog.models()}
    runs["resnet"] |= {"recompute": True, "qat": True, "sparsity": 0.01, "tensorboard": True}
    train_together([(name, own | {"out": tmp_path / name}) for name, own in runs.items()])
    for name in runs:
        scores = json.loads((tmp_path / name / "metrics.json").read_text())
        for key, own in zoo.load(tmp_path / name).evaluate().items():
            expected = pytest.approx(own, rel=1e-3) if isinstance(own, float) else own
            assert scores[key] == expected, (name, key)


def test_a_killed_rank_ends_the_job_and_the_resumed_run_is_exact(tmp_path):
    out, err = finish(launch(*LONG, "--out", tmp_path / "whole"))
    assert out.count("Test scores") == err.count("Ranks: 2") == 1
    job, log = launch(*LONG, "--out", tmp_path / "broken"), tmp_path / "broken" / "log.jsonl"
    while job.poll() is None and not (log.exists() and log.stat().st_size):
        time.sleep(0.02)
    [own for own in job.children(recursive=True) if "python" in own.name()][-1].kill()
    finish(job, None)
    assert job.returncode
    assert checkpoint.read(tmp_path / "broken" / checkpoint.LAST).run["step"] < 400
    finish(launch(*LONG, "--out", tmp_path / "broken", "--resume"))
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("raise OSError('the disk is gone')", "rank 1 of 2: the disk is gone"),
        ("signal.raise_signal(signal.SIGTERM)", "Interrupted and saved after step 61"),
    ],
)
def test_trouble_on_one_rank_ends_all_with_its_message(action, message, tmp_path):
    program = f"""
import signal, sys
from zoo.cli.main import main
from zoo.training.trainer import Trainer
def step(trainer, step=Trainer._step):
    if (trainer.ranks.rank, trainer.at.step) == (1, 60):
        {action}
    step(trainer)
Trainer._step = step
sys.exit(main(sys.argv[1:]))"""
    assert message in finish(launch("-c", program, *LONG[2:], "--out", tmp_path), 1)[1]
    assert checkpoint.read(tmp_path / checkpoint.LAST).run["step"] in (50, 61)


def test_a_fault_that_all_ranks_meet_is_told_once(tmp_path):
    job = launch(
        "-m", "zoo", "train", "ggnn", "--data", tmp_path / "no.csv", "--out", tmp_path / "a"
    )
    err = finish(job, 2)[1]
    assert err.count("error:") == 1
    assert "Traceback" not in err


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--config", "missing.toml"], "rank 1 of 2: Cannot read"), (["--seed", 1], "differ in seed")],
)
def test_a_rank_that_starts_otherwise_ends_the_job(flags, message, tmp_path):
    words = [*LONG, "--out", tmp_path]
    job = launch(*words, ":", "-n", 1, sys.executable, *words, *flags, ranks=1)
    assert message in finish(job, 2)[1]


def test_a_timed_run_stops_on_all_ranks_together(tmp_path):
    flags = TINY["vgg"] | {"minutes": 0.03, "save_every": 0.002, "out": tmp_path}
    train_together([("vgg", flags)])
    assert (tmp_path / "metrics.json").exists()
