"""What every model must do. An entry in the catalog enrols a model here."""

import itertools
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import chainer
import chainer.functions as F
import numpy as np
import pytest
from networks import NETWORKS
from support import TINY, ask_to_stop, assert_same_run, during_steps, read_csv, read_log

import zoo
from zoo import catalog, checkpoint, converters, device, ops
from zoo.models import SEE
from zoo.models.ocr.localiser import Localiser
from zoo.training import Share

pytestmark = pytest.mark.parametrize("name", catalog.models(), scope="module")

STATISTICS = ("avg_mean", "avg_var")  # Batch normalisation's, which move at any rate.
SAMPLES = Path(__file__).parents[2] / "datasets" / "samples"


def short(name):
    return {"steps": 5, "eval_every": 2, "batch_size": 8, "device": "cpu"} | TINY.get(name, {})


def generates_pictures(name):
    return catalog.find(name).task.startswith("zoo.models.gan.")


def link_and_input(name, seed=0):
    device.seed_noise(device.select("cpu"), seed)
    link = NETWORKS[name].build()
    for param in link.params():
        if param.size == 1 and not param.array:  # A gate that starts shut would hide its branch.
            param.array[...] = 0.5
        elif param.ndim == 1:  # With biases of 0, a blank region lies on the ReLU's kink.
            param.array += np.random.default_rng(seed).normal(0, 0.01, param.shape)
    return link, NETWORKS[name].make_input()


def output(link, batch):
    with chainer.using_config("train", False):
        return link(batch)


@pytest.fixture(scope="module")
def run(name, tmp_path_factory):
    return zoo.train(name, out=tmp_path_factory.mktemp(name), **short(name)).folder


@pytest.mark.full
def test_its_class_imports_without_rdkit_librosa_or_the_trainer(name):
    model, helper, _ = NETWORKS[name]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({['rdkit', 'librosa', 'zoo.training']}));"
        f"from zoo.models import {model}, {helper};"
        f"import chainer; assert isinstance({model}(), chainer.Chain)"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)


def test_forward_is_finite_repeatable_and_equal_to_the_reference(name):
    link, batch = link_and_input(name)
    y = output(link, batch).array
    assert y.dtype == np.float32
    assert np.isfinite(y).all()
    np.testing.assert_array_equal(output(link, converters.to_device(batch, "cpu")).array, y)
    with ops.use_reference():
        np.testing.assert_allclose(output(link, batch).array, y, atol=1e-5)


@pytest.fixture
def fixed_clues(monkeypatch):
    """SEE takes no gradient through the clues as to where a region lay, so they must not move."""
    relative, centres, calls = Localiser._relative, {}, itertools.cycle(range(SEE().regions))

    def as_at_first(localiser, cells, centre):
        first = centres.setdefault(next(calls), centre)
        return relative(localiser, cells, first.astype(centre.dtype))

    monkeypatch.setattr(Localiser, "_relative", as_at_first)


@pytest.mark.full
def test_gradients_match_finite_differences(name, fixed_clues):
    link, batch = link_and_input(name)
    link.cleargrads()
    F.sum(F.sin(output(link, batch))).backward()
    exact, rng = link.copy("copy"), np.random.default_rng(0)
    for param in exact.params():
        param.cleargrad()
        param.array = param.array.astype(np.float64)
    for norm in exact.links():
        for key in STATISTICS if isinstance(norm, chainer.links.BatchNormalization) else ():
            setattr(norm, key, getattr(norm, key).astype(np.float64))
    if isinstance(batch, np.ndarray) and batch.dtype == np.float32:
        batch = batch.astype(np.float64)
    for (path, param), twin in zip(link.namedparams(), exact.params(), strict=True):
        if name == "competitive" and not path.startswith("/fc"):
            assert param.grad is None
            continue
        direction, losses = rng.normal(size=param.shape), []
        for shift in 1e-8, -1e-8:
            twin.array[...] = param.array + shift * direction
            losses.append(np.sin(output(exact, batch).array).sum())
        twin.array[...] = param.array
        slope = (losses[0] - losses[1]) / 2e-8
        assert slope != 0, path
        # Rounding may put a ReLU on its other side. A slope is usually as large as the gradient.
        leeway = 1e-4 + 5e-3 * float(np.linalg.norm(param.grad))
        assert (param.grad * direction).sum() == pytest.approx(slope, abs=leeway), path


def test_it_survives_copyparams_and_save_npz(name, tmp_path):
    (link, batch), (copied, _), (loaded, _) = (link_and_input(name, seed) for seed in range(3))
    y = output(link, batch).array
    assert not np.allclose(output(copied, batch).array, y)
    copied.copyparams(link)
    chainer.serializers.save_npz(tmp_path / "model.npz", link)
    chainer.serializers.load_npz(tmp_path / "model.npz", loaded)
    for other in copied, loaded:
        np.testing.assert_array_equal(output(other, batch).array, y)


@pytest.mark.full
def test_it_overfits_one_batch(name, tmp_path, monkeypatch):
    if generates_pictures(name):
        pytest.skip("a game has no loss that only falls; test_gans.py has it learn")
    task = catalog.resolve(catalog.find(name).task)
    batch = task.batch
    monkeypatch.setattr(task, "batch", lambda self, step, share: batch(self, 0, Share()))
    zoo.train(name, out=tmp_path, **short(name) | {"steps": 120, "eval_every": 10})
    key = "train/loss/classifier" if name == "competitive" else "train/loss"
    losses = [entry[key] for entry in read_log(tmp_path)]
    assert losses[-1] < losses[0] / 20


def test_resume_is_exact(name, run, tmp_path, monkeypatch, surviving_sigterm):
    during_steps(monkeypatch, [3], ask_to_stop)
    assert zoo.train(name, out=tmp_path, **short(name)).status == "interrupted"
    zoo.train(name, out=tmp_path, resume=True, **short(name))
    assert_same_run(run, tmp_path)


@pytest.mark.full
def test_the_number_of_threads_changes_nothing(name, tmp_path):
    runs = [zoo.train(name, out=tmp_path / str(n), threads=n, **short(name)) for n in (1, 3)]
    np.testing.assert_equal(*(checkpoint.read(run).weights for run in runs))


def test_the_run_folder_is_complete(name, run):
    names = {
        "best.safetensors",
        "last.safetensors",
        "config.toml",
        "split.csv",
        "log.jsonl",
        "metrics.json",
        "report.html",
    }
    assert names <= {path.name for path in run.iterdir()}
    assert (
        len(tomllib.loads((run / "config.toml").read_text())["record"]["data_sha256"]["data"]) == 64
    )
    parts = {"train"} if catalog.find(name).reads == "a picture" else {"train", "valid", "test"}
    assert parts <= {row["split"] for row in read_csv(run / "split.csv")}
    assert not checkpoint.read(run).training_arrays


def test_the_checkpoint_alone_gives_the_run_s_scores(name, run, cli, tmp_path):
    alone = tmp_path / "alone.safetensors"
    alone.write_bytes((run / checkpoint.BEST).read_bytes())
    scores = json.loads(cli("evaluate", alone, "--json", "--device", "cpu").out)
    assert scores == json.loads((run / "metrics.json").read_text())
    assert scores["count"] > 0
    assert isinstance(zoo.load(alone).link, chainer.Link)


@pytest.mark.full
def test_its_config_file_makes_the_same_run_again(name, run, cli, tmp_path):
    ran = cli("train", name, "--config", run / "config.toml")
    assert "Test scores" in ran.out
    assert_same_run(run, tmp_path / "runs" / f"{name}-1")


def test_it_predicts_every_row_of_its_own_data(name, run, cli, tmp_path):
    split = read_csv(run / "split.csv")
    if generates_pictures(name):
        assert "See `zoo sample`" in cli("predict", run, "a.png", status=2).err
        return
    if catalog.find(name).reads == "sounds":
        cli("predict", run, SAMPLES / split[0]["file"], "--out", "stems")
        assert len(list(tmp_path.glob("stems/*/*.wav"))) == 2
        return
    if catalog.find(name).reads == "transcriptions":
        cli("synth", "--out", "drawn", "--count", 5)
        cli("predict", run, "drawn", "--out", "predicted.csv")
        assert [row["error"] for row in read_csv(tmp_path / "predicted.csv")] == [""] * 5
        return
    # A row of split.csv is one item, or a range of a text's lines.
    count = int(split[-1].get("last_line", len(split)))
    data = Path(split[0]["file"])
    cli("predict", run, data if data.is_absolute() else SAMPLES / data, "--out", "predicted.csv")
    assert [row["error"] for row in read_csv(tmp_path / "predicted.csv")] == [""] * count


def test_fine_tuning_starts_from_its_weights(name, run, tmp_path):
    still = {"seed": 1, "lr": 1e-12} | ({"filter_lr": 0} if name == "competitive" else {})
    zoo.train(name, init=run, out=tmp_path, **short(name) | still)
    for key, array in checkpoint.read(run).weights.items():
        if not key.endswith((*STATISTICS, "W_u", "W_sigma")):
            np.testing.assert_allclose(checkpoint.read(tmp_path).weights[key], array, atol=1e-6)


@pytest.mark.full
def test_recomputation_changes_nothing(name, run, tmp_path):
    zoo.train(name, out=tmp_path, recompute=True, **short(name))
    assert_same_run(run, tmp_path)


def test_its_summary_counts_every_parameter_once(name, run, cli):
    *_, total = cli("summary", run, "--batch-size", 3).out.splitlines()
    parameters, held = (int(word.replace(",", "")) for word in total.split()[1:])
    assert parameters == zoo.load(run).link.count_params()
    assert held > 0


@pytest.mark.full
def test_its_int8_form_gives_nearly_the_same(name, run, cli):
    assert "before" in cli("quantize", run, "--out", "small.safetensors").out
    outputs = []
    for model in map(zoo.load, [run, "small.safetensors"]):
        example = model.example(2, 8)
        with model.inference():
            outputs.append(next(iter(example.run(**example.arguments()).values())).array)
    assert checkpoint.read("small.safetensors").weight_scales
    assert 0 < np.linalg.norm(outputs[1] - outputs[0]) < 0.5 * np.linalg.norm(outputs[0])


def test_it_exports_to_npz_and_where_it_suits_to_onnx(name, run, cli):
    import onnxruntime

    model = zoo.load(run)
    cli("export", run, "--out", "weights.npz")
    chainer.serializers.load_npz("weights.npz", fresh := model.build_link())
    np.testing.assert_equal(checkpoint.link_arrays(fresh), checkpoint.link_arrays(model.link))
    if name == "see" or catalog.find(name).reads == "molecules":
        assert "It suits lstm-lm, text-cnn" in cli("export", run, status=2).err
        return
    cli("export", run, "--out", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["model"]) == name
    for sizes in (1, 13), (5, 70):
        example = model.example(*sizes)
        with model.inference():
            expected = example.run(**example.arguments())
        found = session.run(list(expected), dict(example.inputs))
        for theirs, ours in zip(found, expected.values(), strict=True):
            np.testing.assert_allclose(theirs, ours.array, atol=1e-4, rtol=1e-5)


def test_it_is_listed_and_has_help(name, cli):
    assert f"  {name} " in cli("list").out
    text = cli("train", name, "--help").out
    assert all(
        part in text
        for part in ["data:", "optimizer:", "(default: ", f"example:\n  zoo train {name}"]
    )
