"""Small helpers that several test modules use."""

import csv
import json
import signal

import numpy as np

from zoo import checkpoint
from zoo.converters import Graph
from zoo.training.trainer import Trainer

TINY_GGNN = ("--hidden-size", 8, "--readout-size", 8, "--layers", 2)
_TINY_SOUND = {
    "sample_rate": 1000,
    "window_size": 32,
    "hop": 16,
    "seconds": 0.03,
    "speed": 0,
    "hidden_size": 48,
    "layers": 1,
    "loss": "mse",  # The others have a floor, since no mask mends the phase.
    "through_wiener": False,
    "lr": 0.01,
}
_TINY_READER = {"widths": (8, 8, 16, 16), "hidden_size": 16, "lr": 0.02, "weight_decay": 0}
_TINY_GAN = {"width": 2, "d_width": 2, "max_width": 8, "scored_by": "pixels", "count": 40}
_TINY_GRAPH = {"hidden_size": 16, "layers": 2, "dropout": 0, "lr": 0.02, "forest": False}
# Settings that make a model quick to test, and still able to overfit a batch.
TINY = {
    **dict.fromkeys(["ggnn", "dmpnn", "gin", "mpnn"], _TINY_GRAPH),
    "text-cnn": {"embedding_size": 16, "filters": 16, "spans": (2, 3), "lr": 0.03, "dropout": 0.1},
    "tree-lstm": {"embedding_size": 16, "hidden_size": 16, "lr": 0.03, "dropout": 0.1},
    "lstm-lm": {
        "embedding_size": 16,
        "hidden_size": 24,
        "bptt": 4,
        "lr": 0.03,
        "split_sizes": (0.99, 0.005, 0.005),
    },
    "resnet": {"widths": (8, 16), "lr": 0.02},
    "competitive": {"widths": (4, 8), "lr": 0.1, "filter_steps": 4},
    "vgg": {"widths": (8, 16), "lr": 0.02},
    "stn-ctc": _TINY_READER | {"image_size": 16, "crop_size": 16, "stretch": 0.5},
    "see": _TINY_READER
    | {"image_size": 32, "crop_size": (16, 32), "curriculum": False, "tightness": 0},
    **dict.fromkeys(["dcgan", "sngan", "sagan"], _TINY_GAN),
    "singan": {"image_size": 16, "min_size": 12, "width": 8, "batch_size": 2, "lr": 0.01},
    "umx": _TINY_SOUND,
    "x-umx": _TINY_SOUND,
}


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def write_csv(path, header, rows):
    with open(path, "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([header, *rows])
    return path


def read_log(run):
    """The log without its clock."""
    entries = map(json.loads, (run / "log.jsonl").read_text().splitlines())
    return [{key: value for key, value in entry.items() if key != "seconds"} for entry in entries]


def assert_same_run(one, other):
    """Bit for bit: both checkpoints, all training state, the log and the scores."""
    for name in checkpoint.BEST, checkpoint.LAST:
        first, second = checkpoint.read(one / name), checkpoint.read(other / name)
        assert first.run["step"] == second.run["step"]
        assert first.training.get("task") == second.training.get("task")
        for part in "weights", "training_arrays":
            assert getattr(first, part).keys() == getattr(second, part).keys()
            for key, array in getattr(first, part).items():
                np.testing.assert_array_equal(array, getattr(second, part)[key], err_msg=key)
    assert read_log(one) == read_log(other)
    assert (one / "metrics.json").read_text() == (other / "metrics.json").read_text()


def during_steps(monkeypatch, steps, action):
    """Call ``action`` just after each of these steps, once each."""
    waiting, take_step = set(steps), Trainer._step

    def step(trainer):
        take_step(trainer)
        if trainer.at.step in waiting:
            waiting.remove(trainer.at.step)
            action()

    monkeypatch.setattr(Trainer, "_step", step)


def ask_to_stop():
    """Send SIGTERM. The ``surviving_sigterm`` fixture lets the test go on afterwards."""
    signal.raise_signal(signal.SIGTERM)


def random_graphs(rng, count, largest=12, ids=20, types=4, kinds=5):
    """Directed graphs with no repeated edge. Some have one node, and some no edges."""
    graphs = []
    for size in rng.integers(1, largest + 1, count):
        edges = np.argwhere(rng.random((size, size)) < rng.choice([0, 2 / size, 3 / size]))
        nodes = rng.integers(1, ids, (size, 3))
        graphs.append(
            Graph(
                nodes, edges, rng.integers(0, types, len(edges)), rng.integers(0, kinds, len(edges))
            )
        )
    return graphs
