"""Influence, representer points and the audit."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from support import TINY, read_csv, write_csv

import zoo
from zoo.models.vision.data import SAMPLE
from zoo.tools import LastLayer, influence

RNG = np.random.default_rng(0)
X = RNG.standard_normal((150, 5))
X /= np.sqrt(np.square(X).mean())
Y = (X @ RNG.standard_normal((5, 3)) + RNG.standard_normal((150, 3))).argmax(axis=1)
ASKED, L2 = RNG.standard_normal(5), 0.01


def refitted(rows):
    """By scikit-learn, with the penalty of all 150 rows."""
    model = LogisticRegression(
        C=1 / (2 * L2 * len(X)), fit_intercept=False, tol=1e-10, max_iter=999
    )
    return model.fit(np.c_[X, np.ones(len(X))][rows], Y[rows]).coef_


def log_probability(W):
    return np.log(softmax(W @ [*ASKED, 1]))[1]


@pytest.fixture(scope="module")
def left_out():
    full = log_probability(refitted(np.arange(150)))
    return np.array([full - log_probability(refitted(np.arange(150) != row)) for row in range(40)])


def test_the_last_layer_s_influence_agrees_with_retraining(left_out):
    found = LastLayer(X, np.eye(3)[Y], L2).influence(ASKED, 1)[:40]
    assert np.linalg.norm(found - left_out) < 0.15 * np.linalg.norm(left_out)


def test_a_link_s_influence_agrees_with_retraining(left_out):
    W = refitted(np.arange(150)).astype(np.float32)
    link = L.Linear(5, 3, initialW=W[:, :5], initial_bias=W[:, 5])

    def losses(batch):
        return -F.select_item(F.log_softmax(link(np.float32(batch[0]))), np.int32(batch[1]))

    batches = [(X[:100], Y[:100]), (X[100:], Y[100:])]
    found = influence(link, losses, batches, ([ASKED], [1]), weight_decay=2 * L2, damping=0)
    assert np.linalg.norm(found[:40] - left_out) < 0.15 * np.linalg.norm(left_out)
    assert chainer.config.train


def test_representer_terms_add_up_to_the_prediction():
    layer = LastLayer(X, np.eye(3)[Y])
    logits = [layer.representer(ASKED, label).sum() for label in range(3)]
    np.testing.assert_allclose(softmax(logits), layer.predict([ASKED])[0], atol=1e-3)


def test_left_out_losses_of_numbers_are_those_of_retraining():
    values, x = X[:, 0] + RNG.standard_normal(150), np.c_[X, np.ones(150)]
    w = np.linalg.solve(x[1:].T @ x[1:] + 2 * L2 * 150 * np.eye(6), x[1:].T @ values[1:])
    found = LastLayer(X, values, L2).left_out_losses()[0]
    assert found == pytest.approx(0.5 * (x[0] @ w - values[0]) ** 2, rel=1e-4)


def test_flipped_pictures_lead_the_audit_under_their_own_names(cli, tmp_path):
    with np.load(SAMPLE) as digits:
        pictures, labels = (digits[name][:300] for name in digits.files[:2])
    for at, (pixels, label) in enumerate(zip(pictures, labels, strict=True)):
        folder = tmp_path / "data" / str((label + 3 * (at % 20 == 0)) % 10)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.squeeze()).save(folder / f"{'ok' if at % 20 else 'bad'}{at}.png")
    zoo.train("resnet", data="data", out="run", steps=60, eval_every=60, widths=(16, 32), lr=0.02)
    for by in "influence", "representer", "loss":
        cli("audit", "run", "--by", by, "--out", by)
        rows = read_csv(f"{by}/audit.csv")
        assert len(rows) == 300
        assert sum("bad" in row["file"] for row in rows[:45]) >= 12
    assert (tmp_path / "loss" / "audit.html").read_text().count("<img") == 120
    (tmp_path / "broken.png").write_text("no picture")
    asked = next(tmp_path.glob("data/7/ok*"))
    cli("explain", "run", asked, "broken.png", "--by", "representer", "--top", 3)
    *rows, failed = read_csv("explained/rows.csv")
    assert [row["effect"] for row in rows] == ["supports"] * 3 + ["opposes"] * 3
    assert failed["file"].endswith("broken.png")
    assert failed["error"]
    trained = {row["file"] for row in read_csv("run/split.csv") if row["split"] == "train"}
    assert {row["train_file"] for row in rows} <= trained


def test_a_wrong_number_leads_the_audit_of_molecules(trained, molecules, cli, tmp_path):
    rows = read_csv(molecules)
    rows[17]["logS"] = float(rows[17]["logS"]) + 9
    write_csv("typo.csv", rows[0], [row.values() for row in rows])
    cli("audit", trained, "--data", "typo.csv")
    assert read_csv("audit/audit.csv")[0]["line"] == "19"
    (tmp_path / "asked.smi").write_text("CCO\nnonsense\n")
    cli("explain", trained, "asked.smi", "--by", "influence")
    found = read_csv("explained/rows.csv")
    assert {row["effect"] for row in found} == {"raises", "lowers", ""}
    assert (found[0]["smiles"], found[-1]["line"]) == ("CCO", "2")
    assert "is there already" in cli("audit", trained, status=2).err


def test_texts_are_explained_by_their_likes_and_stay_text(cli, tmp_path):
    words = {"pos": "<b>splendid</b>", "neg": "=dreadful"}
    rows = [
        (f"{word} film number {at}", label) for at in range(30) for label, word in words.items()
    ]
    write_csv("reviews.csv", ["text", "label"], rows)
    zoo.train("text-cnn", data="reviews.csv", out="run", steps=30, **TINY["text-cnn"])
    (tmp_path / "asked.txt").write_text("a <b>splendid</b> film\n")
    cli("explain", "run", "asked.txt")
    supporting = [row for row in read_csv("explained/rows.csv") if row["effect"] == "supports"]
    assert [row["train_label"] for row in supporting] == ["pos"] * 5
    assert "<b>splendid" not in (tmp_path / "explained" / "rows.html").read_text()
    cli("audit", "run")
    assert not any(row["text"].startswith("=") for row in read_csv("audit/audit.csv"))


def test_moved_data_is_read_as_in_training_and_a_class_in_any_case(cli, tmp_path):
    rows = [(f"{word} film {at}", word, at % 3) for at in range(30) for word in ("хорошо", "плохо")]
    text = "".join(f"{line},{mood},{other}\n" for line, mood, other in [("text", "a", "b"), *rows])
    (tmp_path / "reviews.csv").write_text(text, encoding="koi8-r")
    how = {"encoding": "koi8-r", "label_column": "a"}
    zoo.train("text-cnn", data="reviews.csv", out="run", steps=30, **how, **TINY["text-cnn"])
    (tmp_path / "reviews.csv").rename("moved.csv")
    (tmp_path / "asked.txt").write_text("a film\n")
    cli("explain", "run", "asked.txt", "--data", "moved.csv", "--label", "ПЛОХО")
    assert {row["explained"] for row in read_csv("explained/rows.csv")} == {"плохо"}
