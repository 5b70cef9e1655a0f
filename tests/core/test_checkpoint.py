import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import chainer.links as L
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import zoo
from zoo import checkpoint
from zoo.checkpoint import BEST, Checkpoint
from zoo.predictor import open_predictor

STORED = Path(__file__).parents[1] / "stored"


def test_everything_comes_back_as_it_went_in(tmp_path):
    weights = {
        "W": np.arange(6, dtype=np.float32).reshape(2, 3).T,
        "N": np.array(7),
        "e": np.ones((0, 2)),
    }
    saved = Checkpoint(
        "m",
        {"a": None},
        weights,
        {"名前": ["é"]},
        {"W": np.array([True])},
        {"step": 1},
        {"t": 0.1},
        {"W": np.ones(1)},
    )
    saved.write(tmp_path / "file")
    read = checkpoint.read(tmp_path / "file")
    np.testing.assert_equal(vars(read), vars(saved) | {"path": tmp_path / "file"})
    assert read.weights["N"].shape == ()


def test_tensor_names_are_serializer_paths(trained):
    names = {name for name in load_file(trained / BEST) if not name.startswith("@")}
    assert names == {path[1:] for path, _ in zoo.load(trained).link.namedparams()}


def test_weights_that_are_not_finite_are_never_written(run_copy):
    before = (run_copy / BEST).read_bytes()
    saved = checkpoint.read(run_copy)
    saved.weights["mlp/l_out/b"] = np.array([np.inf], np.float32)
    with pytest.raises(zoo.TrainingDiverged, match="mlp/l_out/b"):
        saved.write(saved.path)
    assert (run_copy / BEST).read_bytes() == before


def test_a_link_without_its_sizes_is_named():
    with pytest.raises(ValueError, match="no array yet: W"):
        checkpoint.link_arrays(L.Linear(None, 2))


class RunsCode:
    def __reduce__(self):
        return open, ("was-run", "w")


def with_metadata(path, **changes):
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    save_file(load_file(path), path, metadata | changes)


def rewritten(path, change):
    saved = checkpoint.read(path)
    change(saved)
    saved.write(path)


FAULTS = {
    "empty": (lambda p: p.write_bytes(b""), "damaged: it is empty"),
    "cut short": (lambda p: p.write_bytes(p.read_bytes()[:-9]), "damaged: it is cut short"),
    "zeroed": (lambda p: p.write_bytes(p.read_bytes()[:-9] + bytes(9)), "checksum"),
    "pickle": (lambda p: p.write_bytes(pickle.dumps(RunsCode())), "not a chainer-zoo checkpoint"),
    "pointer": (lambda p: p.write_text("version https://git-lfs.example/spec"), "git lfs pull"),
    "foreign": (lambda p: save_file({"W": np.ones(1)}, p), "not a chainer-zoo checkpoint"),
    "newer": (lambda p: with_metadata(p, format_version="99"), "newer chainer-zoo (format 99"),
    "no version": (lambda p: with_metadata(p, format_version="x"), "damaged"),
    "other model": (lambda p: rewritten(p, lambda c: setattr(c, "model", "os:system")), "plug-in"),
    "new setting": (
        lambda p: rewritten(p, lambda c: c.config.update(wings=2)),
        "newer chainer-zoo",
    ),
    "huge": (lambda p: rewritten(p, lambda c: c.config.update(hidden_size=10**9)), "at most"),
    "missing": (
        lambda p: rewritten(p, lambda c: c.weights.pop("mlp/l_out/b")),
        "l_out/b is missing",
    ),
    "extra": (
        lambda p: rewritten(p, lambda c: c.weights.update(x=np.ones(1))),
        "x is not expected",
    ),
    "shape": (lambda p: rewritten(p, lambda c: c.config.update(hidden_size=9)), "has shape"),
    "gone": (lambda p: shutil.rmtree(p.parent), "There is no checkpoint"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_checkpoint_gets_one_plain_message(fault, run_copy, cli, tmp_path):
    spoil, message = FAULTS[fault]
    spoil(run_copy / BEST)
    ran = cli("evaluate", run_copy / BEST, status=2)
    assert message in ran.err
    assert BEST in ran.err
    assert len(ran.err.splitlines()) == 1
    assert not (tmp_path / "was-run").exists()


def test_a_flipped_bit_never_changes_a_prediction(tmp_path):
    data, rng = (STORED / "format-1" / BEST).read_bytes(), np.random.default_rng(0)
    expected, refused = zoo.load(STORED / "format-1").predict("CCO"), 0
    for position in rng.integers(len(data), size=300):
        spoiled = bytearray(data)
        spoiled[position] ^= 1 << rng.integers(8)
        (tmp_path / "file").write_bytes(spoiled)
        try:
            assert zoo.load(tmp_path / "file").predict("CCO").tolist() == expected.tolist()
        except zoo.InputError:
            refused += 1
    assert refused > 280


def test_a_folder_of_runs_lists_them(run_copy, cli):
    assert f"Name one of its runs: {run_copy}" in cli("evaluate", run_copy.parent, status=2).err


@pytest.mark.parametrize("version", range(1, checkpoint.FORMAT_VERSION + 1))
def test_a_stored_run_of_each_format_predicts_and_resumes(version, tmp_path):
    run = shutil.copytree(STORED / f"format-{version}", tmp_path / "run")
    expected = json.loads((run / "expected.json").read_text())
    predicted = zoo.load(run).predict(expected["smiles"])
    np.testing.assert_allclose(predicted, expected["predictions"], atol=1e-5)
    assert zoo.train("ggnn", data=run / "data.csv", out=run, resume=True).status == "finished"
    resumed = zoo.load(run / checkpoint.LAST).predict(expected["smiles"])
    np.testing.assert_allclose(resumed, expected["after_resume"], atol=1e-3)


@pytest.mark.parametrize("name", ["solubility", "shakespeare", "speech", "words", "fashion"])
def test_a_file_whose_parts_disagree_loads_or_gets_our_error(name):
    """Its checksum would be right, as when another program wrote it."""
    saved, refused = checkpoint.read(name), 0
    for part in "learned", "learned_arrays":
        whole = getattr(saved, part)
        odd = [None, "x", -1, [[]]] if part == "learned" else [np.zeros(0), np.ones((2, 2))]
        for key in whole:
            without = {other: value for other, value in whole.items() if other != key}
            for spoiled in without, *(without | {key: value} for value in odd):
                try:
                    open_predictor(replace(saved, **{part: spoiled}), "cpu", 1)
                except zoo.InputError as error:
                    refused += saved.path.name in str(error)
    assert refused
