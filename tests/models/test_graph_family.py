"""The four graph networks, and what their task adds: pairs, ensembles, intervals and more."""

import itertools
import json
import re
from pathlib import Path

import chainer
import chainer.functions as F
import numpy as np
import pytest
from rdkit import Chem, DataStructs
from rdkit.Chem import Descriptors, rdFingerprintGenerator
from support import ask_to_stop, assert_same_run, during_steps, random_graphs, read_csv, write_csv

import zoo
from zoo import models, ops
from zoo.converters import Graph, pack_graphs
from zoo.datasets import splits
from zoo.models.graph import intervals, neighbourhoods
from zoo.models.graph.outputs import Outputs
from zoo.tools import attribute

PEERS = Path(__file__).parents[1] / "stored" / "peers"
SMALL = {"hidden_size": 12, "readout_size": 12, "layers": 2, "forest": False, "device": "cpu"}
rng = np.random.default_rng(0)

NETWORKS = {
    **{name: getattr(models, name) for name in ("GGNN", "GIN", "MPNN", "DMPNN")},
    **{
        kind: lambda kind=kind: models.GIN(aggregate=kind)
        for kind in ("concat", "sum", "max", "gru", "attention")
    },
    "scaled": lambda: models.GGNN(degree_scaling=True, batch_norm=True, weight_tying=False),
    "mixed": lambda: models.GraphNetwork(
        [
            models.BondUpdate(8),
            models.GINUpdate(8),
            models.EdgeNetworkUpdate(8),
            models.GGNNUpdate(8),
        ],
        [models.SumReadout(8), models.Set2SetReadout(8, 3), models.GatedReadout(8, 2)],
    ),
}


def output(link, graphs):
    with chainer.using_config("train", False):
        return link(pack_graphs(graphs)).array


@pytest.mark.parametrize("name", NETWORKS)
def test_neither_the_order_of_atoms_nor_the_batch_counts(name):
    link, graphs = (
        NETWORKS[name](),
        models.molecule_graphs(["OC(=O)c1ccccc1N", "Nc1ccccc1C(O)=O", "C", "[Na+].[Cl-]"]),
    )
    together = output(link, graphs)
    np.testing.assert_allclose(together[0], together[1], atol=1e-4)
    with ops.use_reference():
        np.testing.assert_allclose(together, [output(link, [own])[0] for own in graphs], atol=1e-4)


@pytest.mark.parametrize("name", ["GGNN", "GIN", "MPNN", "DMPNN"])
def test_other_graphs_give_node_vectors_that_see_only_so_far(name):
    link = getattr(models, name)(4, 32, 2, n_features=5, n_edge_kinds=0)
    nodes, chain = rng.normal(size=(6, 5)).astype("f"), [[at, at + 1] for at in range(5)]
    before, after = (
        link.node_vectors(pack_graphs([Graph(own, chain)])).array
        for own in (nodes, nodes + np.eye(6, 1))
    )
    assert (abs(before - after).max(axis=1) > 0).tolist() == [True] * 3 + [False] * 3


def test_a_message_on_a_bond_never_goes_straight_back():
    """On a single bond there is nowhere else to go, so more steps change nothing."""
    update, batch = models.BondUpdate(8), models.molecule_batch("CO")
    h = rng.normal(size=(2, 8)).astype("f")
    np.testing.assert_allclose(
        update(h, batch, steps=1).array, update(h, batch, steps=4).array, atol=1e-6
    )


def test_reverse_edges_pair_up_in_any_graph():
    batch = pack_graphs(
        [*random_graphs(rng, 9), Graph([[1, 1, 1]] * 2, [[0, 1], [0, 1], [1, 0], [1, 1]])]
    )
    edges, reverse = batch.edges, batch.reverse_edges
    assert (edges[reverse[reverse >= 0]] == edges[reverse >= 0, ::-1]).all()
    assert (reverse[-4:] - (len(edges) - 4)).tolist()[::2] == [2, 0]
    known = set(map(tuple, edges[:-4].tolist()))
    assert (reverse[:-4] >= 0).tolist() == [(b, a) in known for a, b in edges[:-4].tolist()]


def test_degree_scaling_is_the_symmetric_normalisation():
    update, batch = (
        models.GINUpdate(4, n_edge_kinds=0, degree_scaling=True),
        models.molecule_batch("CC(C)O"),
    )
    h, A = (
        rng.normal(size=(4, 4)).astype("f"),
        Chem.GetAdjacencyMatrix(Chem.MolFromSmiles("CC(C)O")),
    )
    expected = (h + A / np.sqrt(np.outer(A.sum(0), A.sum(0))) @ h).astype("f")
    for layer in update.layers:
        expected = F.relu(layer(expected))
    np.testing.assert_allclose(update(h, batch).array, expected.array, atol=1e-5)


def test_neighbourhoods_keep_their_numbers_and_rare_ones_are_unknown():
    graphs = models.molecule_graphs(["CCO", "OCC", "CCN"])
    first, second, third = neighbourhoods.keys(graphs, with_centre=True)
    assert first.tolist() == second.tolist()[::-1]
    assert first[0] == 6763297965568813982
    known = neighbourhoods.vocabulary(graphs, True, cutoff=1)
    assert (neighbourhoods.ids(third, known) > 0).tolist() == [True, False, False]


@pytest.mark.parametrize("kind", ["naive", "concat", "gated"])
def test_wl_embeddings_train_and_predict_what_they_never_saw(kind, molecules, tmp_path):
    run = zoo.train("gin", data=molecules, out=tmp_path, wl=kind, steps=3, **SMALL)
    rows = list(zoo.load(run).predict_rows(["CCO", "C[Se]C", "FN(F)F", "C("]))
    assert [row["unseen"] for row in rows] == [
        None,
        "element Se",
        "neighbourhood F(N), N(F F F)",
        None,
    ]
    assert np.isfinite([row["logS_pred"] for row in rows[:3]]).all()


def test_similarity_is_rdkit_s_to_the_nearest_training_molecule(trained):
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=1024)
    train = [row["smiles"] for row in read_csv(trained / "split.csv") if row["split"] == "train"]
    asked = [train[0], "CC(=O)Oc1ccccc1C(=O)O", "[He]"]
    known, own = (
        [morgan.GetFingerprint(Chem.MolFromSmiles(text)) for text in each]
        for each in (train, asked)
    )
    expected = [max(DataStructs.BulkTanimotoSimilarity(each, known)) for each in own]
    assert [row["similarity"] for row in zoo.load(trained).predict_rows(asked)] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("coverage", [0.8, 0.9])
def test_intervals_cover_as_promised_and_widen_away_from_the_training_set(coverage):
    outputs = Outputs([{"name": "y", "classes": [], "mean": 5, "std": 2}])
    fitted, asked = (
        intervals.Guess(rng.normal(size=(3, 4000, 1)), rng.random(4000), 3) for _ in range(2)
    )
    truth, later = (
        5 + 2 * (own.raw.mean(0) + rng.standard_t(3, (4000, 1))) for own in (fitted, asked)
    )
    learned = intervals.calibrate(outputs, fitted, truth, np.zeros(truth.shape), np.zeros(4000))
    low, high = intervals.Intervals(outputs, learned, coverage)(outputs.heads[0], asked)
    assert ((low <= later[:, 0]) & (later[:, 0] <= high)).mean() == pytest.approx(
        coverage, abs=0.025
    )
    assert np.corrcoef(high - low, asked.similarity)[0, 1] < -0.5


def test_a_probability_s_interval_corrects_an_overconfident_model():
    outputs = Outputs([{"name": "y", "classes": ["0", "1"], "mean": 0, "std": 1}])
    logits = rng.normal(0, 6, (1, 5000, 1))
    truth = rng.random((5000, 1)) < 1 / (1 + np.exp(-logits[0] / 4))
    learned = intervals.calibrate(
        outputs, intervals.Guess(logits, np.ones(5000), 1), truth * 1.0, 0 * truth, np.zeros(5000)
    )
    asked = intervals.Guess(np.array([[[4.0], [-99], [99]]]), np.ones(3), 1)
    low, high = intervals.Intervals(outputs, learned, 0.9)(outputs.heads[0], asked)
    assert 0.65 < low[0] < high[0] < 0.82
    assert (low[1], high[2]) == (0, 1)


def test_an_ensemble_of_folds_resumes_and_is_scored_out_of_fold(
    molecules, cli, tmp_path, monkeypatch, surviving_sigterm
):
    flags = SMALL | {"data": molecules, "folds": 3, "ensemble": 2, "steps": 4, "forest": True}
    run = zoo.train("dmpnn", out=tmp_path / "whole", **flags)
    rows = read_csv(run.folder / "test_predictions.csv")
    assert len(rows) == len({row["smiles"] for row in rows}) == 140
    by_fold = [
        np.sqrt(np.mean([(float(row["logS"]) - float(row["logS_pred"])) ** 2 for row in own]))
        for _, own in itertools.groupby(rows, lambda row: row["fold"])
    ]
    assert [run.metrics["rmse"], run.metrics["rmse_std"]] == pytest.approx(
        [np.mean(by_fold), np.std(by_fold, ddof=1)], rel=1e-4
    )
    assert all(list(row.values()).count("test") == 1 for row in read_csv(run.folder / "split.csv"))
    assert json.loads(cli("evaluate", run.folder, "--json").out) == run.metrics
    assert "Test, a fingerprint forest" in (run.folder / "report.html").read_text()
    assert zoo.load(run).embeddings(["CCO"]).shape == (1, 6 * 12)
    during_steps(monkeypatch, [2], ask_to_stop)
    zoo.train("dmpnn", out=tmp_path / "cut", **flags)
    zoo.train("dmpnn", out=tmp_path / "cut", resume=True, **flags)
    assert_same_run(run.folder, tmp_path / "cut")


def test_an_ensemble_can_start_from_one_network(trained, molecules, tmp_path):
    run = zoo.train(
        "ggnn", data=molecules, init=trained, ensemble=2, steps=1, lr=1e-12, out=tmp_path
    )
    np.testing.assert_allclose(
        *(zoo.load(own).predict(["CCO"]) for own in (run, trained)), atol=1e-4
    )


def test_a_scaffold_split_keeps_both_classes_where_it_can():
    groups, parts = np.arange(40) // 2, np.repeat([0, 1, 2], [32, 4, 4])
    labels = np.zeros((40, 2))
    labels[[0, 2, 4], 0] = labels[6, 1] = 1
    mended = splits.with_both_classes(groups, parts, labels)
    assert sorted(mended[[0, 2, 4]]) == [0, 1, 2]
    assert mended[6] == 0
    assert (mended[::2] == mended[1::2]).all()


@pytest.fixture(scope="module")
def mixtures(tmp_path_factory, sample_rows):
    """Its target is a power of ten, set by the first molecule's weight and by the temperature."""
    rows = []
    for row, solvent in zip(sample_rows, itertools.cycle(["O", "CCO", "ClCCl"])):
        heat, weight = rng.uniform(270, 330), Descriptors.MolWt(Chem.MolFromSmiles(row["smiles"]))
        rows.append(
            [row["smiles"], solvent, round(heat, 1), 10 ** (weight / 100 + (heat - 300) / 20)]
        )
    rows += [["CC", "C(", 300, 1], ["", "O", 300, 1]]
    return write_csv(
        tmp_path_factory.mktemp("data") / "mixtures.csv", ["solute", "solvent", "T", "y"], rows
    )


def test_pairs_with_descriptors_a_column_and_a_logarithm(mixtures, cli):
    flags = (
        "--data",
        mixtures,
        "--pair-column",
        "solvent",
        "--extra-columns",
        "t",
        "--split",
        "random",
    )
    told = cli("train", "ggnn", *flags, "--steps", 1, "--no-forest").err
    assert all(
        words in told
        for words in ("--transform log10", "second molecule: invalid", "first molecule: no SMILES")
    )
    more = (
        "--transform",
        "log10",
        "--descriptors",
        "--steps",
        150,
        "--hidden-size",
        8,
        "--layers",
        1,
    )
    cli("train", "ggnn", *flags, *more, "--eval-every", 150, "--out", "run")
    assert json.loads(Path("run/metrics.json").read_text())["r2_log10"] > 0.8
    Path("new.csv").write_text(
        "T;solvent;solute\n280,5;O;CCCC\n320,5;O;CCCC\n;O;CCCC\nwarm;O;CCCC\n300;?;CC\n"
    )
    cli("predict", "run", "new.csv", "--out", "out.csv", "--embeddings")
    cold, hot, blank, text, bad = read_csv("out.csv")
    assert float(hot["y_pred"]) > 20 * float(cold["y_pred"]) > 20 * float(cold["y_low"]) > 0
    assert (blank["unseen"].endswith("no value for t"), "embedding_127" in cold) == (True, True)
    assert "'warm'" in text["error"]
    assert bad["error"].startswith("second molecule")
    model = zoo.load("run")
    assert model.predict([("CCCC", "O")], extras={"t": [280.5]}).item() == pytest.approx(
        float(cold["y_pred"]), rel=1e-4
    )
    with pytest.raises(zoo.InputError, match="extras"):
        model.predict([("CCCC", "O")])
    assert len(model.explain(("CCCC", "O"), extras=[300])) == 5


@pytest.mark.parametrize("head", ["symmetric", "ordered"])
def test_only_a_symmetric_head_ignores_the_order(head, mixtures, tmp_path):
    flags = {"pair_column": "solvent", "pair_head": head, "targets": "T", "steps": 2}
    model = zoo.load(zoo.train("mpnn", data=mixtures, out=tmp_path, **flags, **SMALL))
    one, other = model.predict([("CCCl", "c1ccccc1O"), ("c1ccccc1O", "CCCl")])
    assert np.allclose(one, other, 1e-6) == (head == "symmetric")


def test_a_logarithm_needs_positive_values(molecules, cli):
    assert (
        "has no logarithm"
        in cli("train", "gin", "--data", molecules, "--transform", "log10", status=2).err
    )


@pytest.mark.parametrize("by", ["integrated", "gradient", "smoothgrad", "occlusion"])
def test_every_method_gives_a_linear_function_s_terms(by):
    x, weights = rng.normal(size=(2, 3, 4, 5)).astype("f")
    found = attribute(lambda copies: F.sum(copies * weights, (1, 2, 3)) + 7, x, by)
    np.testing.assert_allclose(found.scores, (x * weights).sum(axis=0), atol=1e-4)
    assert found.baseline == 7


def test_integrated_gradients_add_up_and_follow_the_written_atoms(trained, cli):
    Path("asked.smi").write_text("OCc1ccccc1Cl\nClc1ccccc1CO[H]\nC(\n")
    cli("explain", trained, "asked.smi")
    first, second, [bad] = (
        [*own]
        for _, own in itertools.groupby(read_csv("explained/atoms.csv"), lambda row: row["row"])
    )
    scores = [[float(row["score"]) for row in own] for own in (first, second)]
    assert sum(scores[0]) == pytest.approx(
        float(first[0]["prediction"]) - float(first[0]["baseline"]), rel=0.02
    )
    assert float(first[0]["prediction"]) == pytest.approx(
        zoo.load(trained).predict("OCc1ccccc1Cl").item(), abs=1e-4
    )
    assert [row["element"] for row in second][-2:] == ["O", "H"]
    assert scores[1][-2:] == [pytest.approx(scores[0][0], abs=1e-4), 0]
    assert "invalid" in bad["error"]
    assert sorted(path.name for path in Path("explained").glob("*.svg")) == ["row1.svg", "row2.svg"]
    assert "is there already" in cli("explain", trained, "asked.smi", status=2).err
    assert "It suits ggnn, dmpnn" in cli("explain", "shakespeare", "asked.smi", status=2).err


def test_a_heat_map_lights_up_what_tells_the_classes_apart(cli, tmp_path):
    from PIL import Image

    pixels, labels = rng.integers(100, 140, (200, 16, 16), np.uint8), np.arange(200) % 2
    pixels[labels == 1, 2:5, 10:13] = 255
    np.savez("spots.npz", images=pixels, labels=labels)
    zoo.train(
        "vgg",
        data="spots.npz",
        widths=8,
        depths=1,
        steps=60,
        lr=0.03,
        augment="none",
        out=tmp_path / "run",
    )
    Image.fromarray(pixels[1]).save("spot.png")
    for by in "integrated", "occlusion":
        row, column = np.unravel_index(
            zoo.load("run").explain("spot.png", by=by, label="1").argmax(), (16, 16)
        )
        assert (2 <= row < 5, 10 <= column < 13) == (True, True)
    cli("explain", "run", "spot.png", "gone.png", "--by", "smoothgrad")
    assert [row["heat_map"] for row in read_csv("explained/pictures.csv")] == ["spot.png", ""]
    assert Image.open("explained/spot.png").size == (640, 320)


@pytest.mark.parametrize("kind", ["tied", "untied"])
def test_an_imported_ggnn_predicts_as_chainer_chemistry_did(kind, cli):
    expected, source = (
        json.loads((PEERS / "chemistry.json").read_text()),
        PEERS / f"chemistry-{kind}.npz",
    )
    for case, flags in ("alone", ()), ("padded", ("--pad-to", 13)):
        cli("import", source, "--layers", 3, "--targets", "a", "b", *flags, "--out", case)
        np.testing.assert_allclose(
            zoo.load(case).predict(expected["smiles"]), expected[kind][case], rtol=1e-5, atol=1e-5
        )
    Path("asked.smi").write_text("CCO\n")
    assert cli("predict", "padded", "asked.smi").out.startswith("smiles,name,a_pred,b_pred,error\n")
    assert len(zoo.load("padded").explain("[2H]OC", target="b")) == 3


def test_what_cannot_be_imported_is_named(cli):
    assert "Give --layers" in cli("import", PEERS / "chemistry-tied.npz", status=2).err
    assert "never loaded" in cli("import", "regressor.pkl", status=2).err
    np.savez("other.npz", W=np.ones(3))
    assert "no model that we know" in cli("import", "other.npz", status=2).err
    np.savez("other.npz", **{"W_z/W": np.ones(1)})
    assert "is not a GGNN" in cli("import", "other.npz", status=2).err
    assert "does not apply" in cli("import", "other.npz", "--hop", 4, status=2).err


def test_the_shipped_weights_know_what_dissolves(sample_rows):
    model = zoo.load("solubility")
    assert model.checkpoint.path.stat().st_size < 5e6
    errors = model.predict([row["smiles"] for row in sample_rows])[:, 0] - [
        float(row["log_solubility"]) for row in sample_rows
    ]
    assert np.sqrt(np.mean(errors**2)) < 0.8
    assert not re.search("/(root|home|tmp)", json.dumps(model.checkpoint.config))


def test_extra_columns_are_checked_against_training_s_range(sample_rows, cli):
    rows = [(row["smiles"], T, 7, T / 100) for row in sample_rows[:30] for T in (280, 320)]
    write_csv("series.csv", ["smiles", "T", "pH", "y"], rows)
    flags = ["--data", "series.csv", "--targets", "y", "--steps", 2, "--no-forest"]
    assert "twice" in cli("train", "ggnn", *flags, "--extra-columns", "T", "T", status=2).err
    warnings = cli("train", "ggnn", *flags, "--extra-columns", "T", "pH", "--out", "run").err
    assert "'pH' does not vary" in warnings
    assert "conflicting" not in warnings
    asked = zoo.load("run").predict_rows([rows[0][0]] * 2, extras=[[300, 7], [25, 7]])
    assert ["T outside 280 to 320" in (row["unseen"] or "") for row in asked] == [False, True]


def test_a_solvent_is_compared_with_solvents(sample_rows, tmp_path):
    rows = [(row["smiles"], "O", at) for at, row in enumerate(sample_rows[:30])]
    data = write_csv(tmp_path / "pairs.csv", ["smiles", "solvent", "y"], rows)
    flags = {"pair_column": "solvent", "split_sizes": (1, 0, 0), "steps": 1, **SMALL}
    model = zoo.load(zoo.train("ggnn", data=data, out=tmp_path / "run", **flags))
    known, swapped = model.predict_rows([rows[0][:2], rows[0][1::-1]])
    assert known["similarity"] == 1 > swapped["similarity"]


def test_folds_that_one_scaffold_would_fill_are_refused(cli):
    series = [f"c1ccccc1{'C' * n}" for n in range(1, 30)] + ["C1CC1", "C1CCC1", "C1CCCC1"]
    write_csv("series.csv", ["smiles", "y"], [(own, len(own)) for own in series])
    assert "too uneven" in cli("train", "ggnn", "--data", "series.csv", "--folds", 3, status=2).err
