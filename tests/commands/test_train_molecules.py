"""Training and evaluating on tables as people have them."""

import base64
import json
import shlex
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn import metrics
from support import TINY_GGNN, read_csv, write_csv

import zoo
from zoo import checkpoint


@pytest.fixture
def train(cli, tmp_path):
    def run(header, rows, *flags, status=0):
        write_csv(tmp_path / "data.csv", header, rows)
        fixed = ["--data", "data.csv", "-o", "run", "--overwrite", "-e", 2, *TINY_GGNN]
        return cli("train", "ggnn", *fixed, *flags, status=status)

    return run


@pytest.fixture
def measured(sample_rows):
    return [(row["smiles"], float(row["log_solubility"])) for row in sample_rows]


def scores_of(run):
    return json.loads((run / "metrics.json").read_text(encoding="utf-8"))


def test_the_demo_learns_solubility(tmp_path):
    result = zoo.train("ggnn", out=tmp_path, epochs=8)
    assert result.metrics["r2"] > 0.8


def test_scores_agree_with_scikit_learn_on_the_written_predictions(trained):
    rows = read_csv(trained / "test_predictions.csv")
    truth, predicted = ([float(row[key]) for row in rows] for key in ("logS", "logS_pred"))
    scores = scores_of(trained)
    assert scores["count"] == len(rows)
    assert scores["rmse"] == scores["rmse/logS"]
    for key, function in {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }.items():
        assert scores[key] == pytest.approx(function(truth, predicted), abs=1e-5)


def test_scaling_comes_from_training_rows_and_is_undone(train, measured, tmp_path):
    train(["smiles", "y"], measured)
    plain = scores_of(tmp_path / "run")
    train(["smiles", "y"], [(smiles, 1000 * value + 1e9) for smiles, value in measured])
    assert scores_of(tmp_path / "run")["rmse"] == pytest.approx(1000 * plain["rmse"], rel=1e-3)
    parts = [row["split"] for row in read_csv(tmp_path / "run" / "split.csv")]
    own = [
        1000 * value + 1e9
        for (_, value), part in zip(measured, parts, strict=True)
        if part == "train"
    ]
    assert checkpoint.read(tmp_path / "run").learned["targets"][0]["mean"] == pytest.approx(
        np.mean(own), abs=1e-3
    )


def test_numbers_and_classes_with_gaps_are_learned_together(train, measured, tmp_path, cli):
    def row(index, smiles, value):
        cells = [
            value,
            "Yes" if value > -3 else "no",
            ("low", "mid", "high")[int(np.digitize(value, [-4, -2]))],
        ]
        cells[index % 3] = ("", "N/A")[index % 2]
        return [smiles, *cells]

    rows = [row(index, *pair) for index, pair in enumerate(measured)]
    flags = ["--targets", "y", "ok", "band", "--split", "random", "--split-sizes", 0.7, 0, 0.3]
    train(["smiles", "y", "ok", "band"], rows, *flags, "-e", 30, "--lr", 0.01, "--readout-size", 32)
    scores, written = (
        scores_of(tmp_path / "run"),
        read_csv(tmp_path / "run" / "test_predictions.csv"),
    )
    assert list(written[0])[4:8] == ["y_pred", "ok_pred", "ok_class", "band_pred"]
    everywhere = zoo.load(tmp_path / "run").evaluate(tmp_path / "data.csv")
    assert everywhere["r2/y"] > 0.6
    assert min(everywhere["roc_auc/ok"], everywhere["roc_auc/band"]) > 0.85
    known = [row for row in written if row["ok"] in ("Yes", "no")]
    area = metrics.roc_auc_score(
        [row["ok"] == "Yes" for row in known], [float(row["ok_pred"]) for row in known]
    )
    assert (scores["roc_auc/ok"], scores["count/ok"]) == (pytest.approx(area), len(known))
    predictor = zoo.load(tmp_path / "run")
    (array,), (named,) = predictor.predict("CCO"), predictor.predict_rows("CCO")
    assert predictor.targets == ("y", "ok", "band")
    assert predictor.classes["band"][int(array[2])] == named["band_pred"]
    assert sum(named[f"band_prob_{name}"] for name in ("low", "mid", "high")) == pytest.approx(1)
    assert array[:2].tolist() == [named["y_pred"], named["ok_pred"]]
    assert "band" in cli("evaluate", "run").out


def test_an_empty_cell_is_not_zero(train, measured, tmp_path):
    rows = [
        (smiles, value, "" if index % 2 else 50 + value / 10)
        for index, (smiles, value) in enumerate(measured)
    ]
    train(["smiles", "a", "b"], rows, "--targets", "a", "b")
    assert (
        abs(zoo.load(tmp_path / "run").predict([smiles for smiles, _ in measured])[:, 1] - 50).max()
        < 2
    )


def test_a_part_with_one_class_is_undefined_and_the_rest_is_averaged(train, measured, tmp_path):
    parts = ["train"] * 100 + ["valid"] * 20 + ["test"] * 20
    rows = [(measured[i][0], i % 2, int(i < 30), part) for i, part in enumerate(parts)]
    ran = train(["smiles", "common", "rare", "split"], rows)
    scores = scores_of(tmp_path / "run")
    assert scores["roc_auc/rare"] is None
    assert scores["roc_auc"] == scores["roc_auc/common"]
    assert "Its mean counts 1 of 2 targets" in ran.err


@pytest.mark.parametrize("count", [1, 2, 3, 33])
def test_any_number_of_rows_trains(count, train, measured, tmp_path):
    train(["smiles", "y"], [("C", -1.5), ("[Na+].[Cl-]", 0.5), *measured][:count], "--targets", "y")
    assert np.isfinite(zoo.load(tmp_path / "run").predict("O")).all()


def test_a_test_share_of_zero(train, measured, tmp_path, cli):
    assert train(["smiles", "y"], measured, "--split-sizes", 0.9, 0.1, 0).out == ""
    assert (scores_of(tmp_path / "run")["rmse"], scores_of(tmp_path / "run")["count"]) == (None, 0)
    assert "no test part" in cli("evaluate", "run", status=2).err


def test_parts_may_come_from_their_own_files(train, measured, tmp_path, cli):
    write_csv(tmp_path / "valid.csv", ["smiles", "y"], measured[100:115])
    write_csv(tmp_path / "test.csv", ["Y", "structure"], [pair[::-1] for pair in measured[115:]])
    train(["smiles", "y"], measured[:100], "--valid-data", "valid.csv", "--test-data", "test.csv")
    assert scores_of(tmp_path / "run")["count"] == 25
    for flags in [], ["--data", "test.csv"]:
        assert json.loads(cli("evaluate", "run", "--json", *flags).out) == scores_of(
            tmp_path / "run"
        )


def test_a_bound_pulls_only_from_one_side(train, measured, tmp_path):
    rows = [
        (smiles, value if index % 2 else ">-20") for index, (smiles, value) in enumerate(measured)
    ]
    assert "--censored" in train(["smiles", "y"], rows, status=2).err
    centres = {}
    for meaning in "bound", "value":
        train(["smiles", "y"], rows, "--censored", meaning, "-e", 25, "--lr", 0.02)
        centres[meaning] = np.median(
            zoo.load(tmp_path / "run").predict([smiles for smiles, _ in rows])
        )
    assert centres["bound"] > -5
    assert centres["value"] < -8


def test_ambiguous_columns_get_a_command_that_works(train, measured, cli):
    rows = [(smiles, value, value * 2.1) for smiles, value in measured]
    ran = train(["smiles", "it's $(odd)", "b"], rows, status=2)
    command = shlex.split(ran.err.splitlines()[-1])
    assert "Test scores" in cli(*command[command.index("train") :]).out


def test_evaluating_on_training_data_warns(cli, trained, molecules):
    ran = cli("evaluate", trained, "--data", molecules, "--json")
    own = sum(row["split"] == "train" for row in read_csv(trained / "split.csv"))
    assert json.loads(ran.out)["count"] == 140
    assert f"trained on {own} of the 140 molecules" in ran.err


def test_when_the_data_has_gone_the_run_s_copy_is_offered(train, measured, cli, tmp_path):
    train(["smiles", "y"], measured)
    (tmp_path / "data.csv").unlink()
    command = shlex.split(cli("evaluate", "run", "--json", status=2).err.splitlines()[-1])
    scores = json.loads(cli(*command[command.index("evaluate") :]).out)
    assert scores == pytest.approx(scores_of(tmp_path / "run"))


def test_the_checkpoint_holds_the_featuriser(train, measured, tmp_path):
    train(["smiles", "y"], measured, "--features", "basic")
    left, right = zoo.load(tmp_path / "run").predict(["C[C@H](N)O", "C[C@@H](N)O"])
    assert left == pytest.approx(right, abs=1e-6)


def test_fine_tuning_on_other_targets_renews_only_the_last_layer(cli, trained, measured, tmp_path):
    write_csv(
        tmp_path / "new.csv",
        ["smiles", "active"],
        [(smiles, int(value > -3)) for smiles, value in measured],
    )
    ran = cli("train", "ggnn", "--data", "new.csv", "--init", trained, "-e", 1, "-o", "run")
    assert "outputs start afresh: active" in ran.err
    assert "newly initialised" not in ran.err
    assert "of the validation part, which will flatter" not in ran.err
    assert zoo.load(tmp_path / "run").config.hidden_size == 16


@pytest.mark.parametrize(("factor", "carried"), [(2, True), (1000, False)])
def test_fine_tuning_matches_targets_by_name_and_notices_other_units(
    factor, carried, cli, trained, measured, tmp_path
):
    rows = [(smiles, index % 2, factor * value) for index, (smiles, value) in enumerate(measured)]
    write_csv(tmp_path / "new.csv", ["smiles", "odd", "logS"], rows)
    flags = ["--targets", "odd", "logS", "--split", "random", "--steps", 1, "--lr", 1e-12]
    ran = cli("train", "ggnn", "--data", "new.csv", "--init", trained, "-o", "run", *flags)
    assert "of the test part, which will flatter the scores" in ran.err
    assert ("afresh: odd, logS" not in ran.err) == carried
    before, after = (zoo.load(run).predict(["CCO", "c1ccccc1"])[:, -1] for run in (trained, "run"))
    assert np.allclose(before, after, atol=1e-4) == carried


def test_flags_that_would_do_nothing_are_pointed_out(train, measured, cli):
    rows = [(*pair, ("train", "valid", "test")[index % 3]) for index, pair in enumerate(measured)]
    ran = train(["smiles", "y", "split"], rows, "--split-sizes", 1, 0, 0)
    assert "--split-sizes is unused" in ran.err
    assert "give that too" in cli("evaluate", "run", "--sheet", "one", status=2).err


@pytest.mark.filterwarnings("error")
def test_a_huge_rate_ends_in_one_message(train, measured):
    ran = train(
        ["smiles", "y"], measured, "--optimizer", "sgd", "--lr", 1e30, "--clip-norm", 0, status=1
    )
    assert ran.err.splitlines()[-1].startswith("error: Training diverged")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("kind", ["parity", "roc"])
def test_the_report_is_self_contained_and_text_stays_text(kind, train, measured, tmp_path):
    name = r"<script>alert(1)</script> $\溶解{$"
    rows = [(smiles, value if kind == "parity" else int(value > -3)) for smiles, value in measured]
    train(["smiles", name], rows, "--split", "stratified")
    page = Page(tmp_path / "run" / "report.html")
    assert "script" not in page.tags
    assert name in page.text
    assert "baseline" in page.text
    assert all(source.startswith("data:image/svg+xml;base64,") for source in page.sources)
    pictures = [base64.b64decode(source.split(",")[1]).decode() for source in page.sources]
    for words in "epoch", "measured" if kind == "parity" else "true positive rate":
        assert any(words in picture for picture in pictures)
    assert sum("rdkit" in picture for picture in pictures) == 9


@pytest.mark.parametrize("count", [1, 33])
def test_batch_normalisation_takes_any_number_of_rows(count, train, measured, tmp_path):
    flags = "--targets", "y", "--batch-norm", "--split-sizes", 1, 0, 0
    train(["smiles", "y"], [("C", -1.5), *measured][:count], *flags)
    assert np.isfinite(zoo.load(tmp_path / "run").predict("O")).all()


def test_predictions_follow_the_training_order(train, measured, cli):
    train(["smiles", "a", "b"], [(s, v, 2 * v) for s, v in measured], "--targets", "b", "a")
    header = cli("predict", "run", "data.csv").out.splitlines()[0].split(",")
    assert header[:3] == ["smiles", "a", "b"]
    assert [name for name in header if name.endswith("_pred")] == ["b_pred", "a_pred"]
