"""Real processes, really killed or out of room, never lose their last checkpoint."""

import multiprocessing
import random
import signal
import sys
import time

import pytest
import toy_tasks
from support import assert_same_run

import zoo
from zoo import catalog, checkpoint
from zoo.training import report

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.full
# Saving after every step puts most moments inside a save.
FLAGS = {"steps": 400, "eval_every": 1, "average": "ema", "resume": True, "threads": 1}


def train(out, largest_file=None):
    catalog._BUILT_IN.update(toy_tasks.ENTRIES)
    report._curves = lambda *arguments: []
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    try:
        zoo.train("carry", out=out, **FLAGS)
    except zoo.ZooError as error:
        sys.exit(3 if "Cannot write" in str(error) else 4)


def started(*arguments):
    """From a server that has done the imports, so that a start takes milliseconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["chainer", "pytest", "zoo.training.run"])
    process = context.Process(target=train, args=arguments, daemon=True)
    process.start()
    return process


def saved_step(run):
    """Reading checks every byte against the checksum."""
    if (run / checkpoint.BEST).exists():
        checkpoint.read(run / checkpoint.BEST)
    last = run / checkpoint.LAST
    return checkpoint.read(last).run["step"] if last.exists() else 0


def wait_for_a_save(process, run, after):
    deadline = time.monotonic() + 60
    while saved_step(run) <= after:
        assert process.is_alive()
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    process = started(out := tmp_path_factory.mktemp("unbroken"))
    process.join()
    assert process.exitcode == 0
    return out


def assert_ends_as(unbroken, run):
    zoo.train("carry", out=run, **FLAGS)
    assert_same_run(unbroken, run)
    assert not list(run.glob(".*.partial"))


def test_fifty_kills_at_random_moments(unbroken, tmp_path):
    rng, step = random.Random(0), 0
    for kill in range(50):
        process = started(tmp_path)
        if kill % 5:  # The others fall while it starts, or mends what the last kill left.
            wait_for_a_save(process, tmp_path, step)
        time.sleep(rng.uniform(0, 0.02 if kill % 5 else 0.1))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        before, step = step, saved_step(tmp_path)
        assert step >= before
    assert_ends_as(unbroken, tmp_path)


def test_room_that_runs_out_in_any_file(unbroken, tmp_path):
    """A limit on size stops the settings, the best checkpoint, and the last as its log grows."""
    size, steps = (unbroken / checkpoint.LAST).stat().st_size, []
    for largest in 100, 2000, size // 3, size // 6, size // 2:
        process = started(tmp_path, largest)
        process.join()
        assert process.exitcode == 3
        steps.append(saved_step(tmp_path))
    assert 0 == steps[1] < steps[2] == steps[3] < steps[4]
    assert_ends_as(unbroken, tmp_path)
