"""Every model in the catalog, on the GPU and on the CPU."""

import gzip
import itertools
from pathlib import Path

import chainer
import chainer.functions as F
import numpy as np
import pytest
from networks import NETWORKS
from support import read_csv

import zoo
from gpu import training
from zoo import catalog, checkpoint, converters, device
from zoo.cli.main import main

pytestmark = pytest.mark.parametrize("name", catalog.models(), scope="module")

SAMPLES = Path(__file__).parents[2] / "datasets" / "samples"
# The most launches and uploads in a step at the tiny size. Lower them as a model gets leaner.
BUDGETS = {"ggnn": (200, 1), "lstm-lm": (100, 1), "text-cnn": (50, 1)}
DEFAULT_BUDGET = 3000, 50


@pytest.fixture(scope="module")
def runs(name, tmp_path_factory):
    return training.train_on_both(name, tmp_path_factory.mktemp(name))


@pytest.fixture(scope="module")
def moved_to_gpu(name, runs, tmp_path_factory):
    return training.go_on(name, runs[0], "gpu", tmp_path_factory.mktemp(name) / "moved")


def test_the_link_gives_the_cpu_s_output_and_gradients(name):
    network, results = NETWORKS[name], []
    for where in map(device.select, ["cpu", "gpu"]):
        device.seed_noise(where, 0)
        link = network.build()
        rng = np.random.default_rng(0)
        for param in link.params():  # With biases of 0, a blank region lies on the ReLU's kink.
            param.array += rng.normal(0, 0.01, param.shape) * (param.ndim == 1)
        link.to_device(where)
        link.cleargrads()
        batch = converters.to_device(network.make_input(), where)
        with chainer.using_config("train", False):
            y = link(batch)
        F.sum(F.sin(y)).backward()
        assert y.device == where
        grads = {path: p.grad for path, p in link.namedparams() if p.grad is not None}
        results.append(converters.to_device((y.array, grads), "cpu"))
    (expected, expected_grads), (output, grads) = results
    training.assert_close(output, expected, "the output differs", 1e-4)
    training.check_same_gradients(grads, expected_grads)


def test_it_trains_as_on_the_cpu(name, runs):
    training.check_same_training(*runs)


@pytest.mark.mock_only
def test_a_step_never_waits_and_keeps_to_its_budget(name, runs, moved_to_gpu, record_property):
    training.check_steps_never_stall(runs[1])
    training.check_steps_never_stall(moved_to_gpu)
    launches, uploads = training.check_counts(moved_to_gpu, *BUDGETS.get(name, DEFAULT_BUDGET))
    record_property("step", f"{name:20}{launches:5} launches{uploads:4} uploads   0 downloads")


def test_checkpoints_move_between_the_devices(name, runs, moved_to_gpu, tmp_path):
    moved_to_cpu = training.go_on(name, runs[1], "cpu", tmp_path / "moved")
    assert len(moved_to_cpu.steps) == len(moved_to_gpu.steps) == training.STEPS
    saved = [checkpoint.read(run.folder / checkpoint.LAST) for run in runs]
    cpu, gpu = (
        {key: (x.shape, x.dtype) for key, x in (each.weights | each.training_arrays).items()}
        for each in saved
    )
    assert gpu == cpu


def test_it_evaluates_on_either_device(name, runs):
    cpu, gpu = runs
    for run, where in (cpu, "gpu"), (gpu, "cpu"):
        with training.noise_from_the_host():
            scores = zoo.load(run.folder, device=where).evaluate()
        training.assert_same_scores(scores, run.metrics, f"the scores on the {where} differ")


@pytest.mark.parametrize("command", ["predict", "sample"])
def test_it_writes_what_the_cpu_does(name, command, runs, cli, tmp_path):
    method = {"predict": "predict_files", "sample": "write_samples"}[command]
    predictor = catalog.resolve(catalog.find(name).predictor)
    if getattr(predictor, method) is getattr(zoo.Predictor, method):
        pytest.skip(f"it has no `zoo {command}`")
    folder = runs[1].folder
    flags = [small_input(folder, tmp_path)] if command == "predict" else ["--seed", 1]
    for where in "cpu", "gpu":
        (tmp_path / where).mkdir()
        with training.noise_from_the_host():
            ran = cli(command, folder, *flags, "--device", where, "--out", f"{where}/out")
        assert f"Device: {where.upper()}" in ran.err
    assert_same_files(tmp_path / "gpu", tmp_path / "cpu")


def small_input(run, folder):
    """The first file of the run's own data, or the first lines of it."""
    path = SAMPLES / read_csv(run / "split.csv")[0]["file"]
    if path.name == "synthetic":
        assert main(["synth", "--out", str(folder / "drawn"), "--count", "3"]) == 0
        return folder / "drawn"
    name = path.name.removesuffix(".gz")
    if not name.endswith((".csv", ".tsv", ".txt", ".jsonl")):
        return path
    with (open if name == path.name else gzip.open)(path, "rb") as stream:
        (folder / name).write_bytes(b"".join(itertools.islice(stream, 12)))
    return folder / name


def assert_same_files(one, other):
    names, others = (
        sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        for folder in (one, other)
    )
    assert names
    assert names == others
    for name in names:
        ours, theirs = contents(one / name), contents(other / name)
        if isinstance(ours, np.ndarray):
            training.assert_close(ours, theirs, name, 1e-2)
        else:
            assert_same_cells(ours, theirs)


def contents(path):
    """A sound's or a picture's values, or a text's cells."""
    if path.suffix in (".wav", ".flac"):
        import soundfile

        return soundfile.read(path)[0]
    if path.suffix in (".png", ".gif", ".jpg"):
        from PIL import Image

        with Image.open(path) as image:
            return np.asarray(image, float)
    return path.read_text("utf-8").replace("\n", ",").split(",")


def assert_same_cells(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        if one != other:  # Then both must be numbers.
            assert float(one) == pytest.approx(float(other), rel=1e-3, abs=1e-4)
