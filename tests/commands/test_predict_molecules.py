import contextlib
import csv
import gzip
import io
import itertools
import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from rdkit import Chem
from support import ask_to_stop, read_csv, write_csv

import zoo
from zoo.models.graph import queries, screening

ROWS = [["a", "CCO", "1.50"], ["b", "C(", "x"], ["c", "", ""], ["d", " [Na+].[Cl-]", "-2"]]


@pytest.fixture
def library(tmp_path):
    return write_csv(tmp_path / "library.csv", ["id", "SMILES", "logS"], ROWS)


def test_each_row_comes_out_in_order_with_its_columns_and_any_reason(cli, trained, library):
    ran = cli("predict", trained, library)
    header, *rows = csv.reader(io.StringIO(ran.out))
    assert header == [
        "id",
        "SMILES",
        "logS",
        "logS_pred",
        "logS_low",
        "logS_high",
        "similarity",
        "unseen",
        "error",
    ]
    assert [row[:3] for row in rows] == ROWS
    assert [(bool(row[3]), bool(row[-1])) for row in rows] == [(1, 0), (0, 1), (0, 1), (1, 0)]
    assert float(rows[3][3]) == pytest.approx(
        zoo.load(trained).predict("[Na+].[Cl-]").item(), abs=1e-5
    )
    assert "No prediction for 2 rows, starting with library.csv:3, library.csv:4" in ran.err


def test_strict_stops_and_leaves_the_old_output(cli, trained, library, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    assert "line 3" in cli("predict", trained, library, "-o", "out.csv", "--strict", status=2).err
    assert (tmp_path / "out.csv").read_text() == "old"


def test_formulas_are_inert_in_csv_and_untouched_in_jsonl(cli, trained, tmp_path):
    write_csv(tmp_path / "in.csv", ["smiles", "note"], [["C", "=1+1"], ["CC", "-3.5"]])
    for name in "out.csv", "out.jsonl":
        cli("predict", trained, "in.csv", "--out", name)
    assert [row["note"] for row in read_csv(tmp_path / "out.csv")] == ["'=1+1", "-3.5"]
    first = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])
    assert (first["note"], first["error"], type(first["logS_pred"])) == ("=1+1", None, float)


def test_predicting_on_predictions_overwrites_nothing(cli, trained, library, tmp_path):
    cli("predict", trained, library, "-o", "once.csv")
    cli("predict", trained, "once.csv", "-o", "twice.csv")
    assert len(read_csv(tmp_path / "twice.csv")[0]) == 3 + 2 * 6
    assert (
        "one of the inputs" in cli("predict", trained, "once.csv", "-o", "once.csv", status=2).err
    )


def test_several_files_of_several_kinds(cli, trained, tmp_path):
    (tmp_path / "a.smi.gz").write_bytes(gzip.compress(b"Oc1ccccc1 phenol\r\n"))
    block = Chem.MolToMolBlock(Chem.MolFromSmiles("c1ccccc1O"))
    (tmp_path / "b.sdf").write_text(f"{block}> <batch>\n7\n\n$$$$\n")
    cli("predict", trained, "a.smi.gz", "--out", "out.csv", "b.sdf")
    first, second = read_csv(tmp_path / "out.csv")
    assert [(row["file"], row["smiles"], row["batch"]) for row in (first, second)] == [
        ("a.smi.gz", "Oc1ccccc1", ""),
        ("b.sdf", "Oc1ccccc1", "7"),
    ]
    assert float(first["logS_pred"]) == pytest.approx(float(second["logS_pred"]), abs=1e-4)


@pytest.mark.skipif(not Path("/dev/fd").exists(), reason="needs /dev/fd")
def test_several_pipes_are_each_read_once(cli, trained):
    with contextlib.ExitStack() as stack:
        names = []
        for smiles in "CCO", "CCN":
            read, write = os.pipe()
            stack.callback(os.close, read)
            os.write(write, f"smiles\n{smiles}\n".encode())
            os.close(write)
            names.append(f"/dev/fd/{read}")
        rows = csv.DictReader(io.StringIO(cli("predict", trained, *names).out))
    assert [row["smiles"] for row in rows] == ["CCO", "CCN"]


def test_rows_stay_lined_up_across_chunks_and_workers(cli, trained, sample_rows, tmp_path):
    known = [row["smiles"] for row in sample_rows]
    expected = dict(zip(known, zoo.load(trained).predict(known)[:, 0], strict=True))
    smiles = [
        "C(" if index % 7 == 0 or 500 < index < 1100 else known[index % 140]
        for index in range(3000)
    ]
    write_csv(tmp_path / "in.csv", ["smiles"], [[text] for text in smiles])
    cli("predict", trained, "in.csv", "-o", "out.csv", "--threads", 2)
    predicted = [float(row["logS_pred"] or "nan") for row in read_csv(tmp_path / "out.csv")]
    np.testing.assert_allclose(
        predicted, [expected.get(text, np.nan) for text in smiles], atol=1e-4
    )


def test_an_endless_stream_gives_results_at_once(trained):
    source = itertools.count()
    rows = zoo.load(trained, threads=1).predict_rows("CCO" for _ in source)
    assert next(rows)["error"] is None
    assert next(source) < 8 * queries.CHUNK


def test_python_marks_bad_molecules_with_nan(trained, capsys):
    predictor = zoo.load(trained)
    predicted = predictor.predict(["CCO", "C(", None, float("nan")])
    assert np.isnan(predicted[:, 0]).tolist() == [False, True, True, True]
    assert "No prediction for 3 molecules" in capsys.readouterr().err
    assert predictor.predict([]).shape == (0, 1)
    with pytest.raises(zoo.InputError, match="molecule 1"):
        predictor.predict(["CCO", "C("], strict=True)
    with pytest.raises(zoo.InputError, match="not the whole table"):
        predictor.predict({"smiles": ["CCO"]})
    with pytest.raises(zoo.InputError, match="not Mol"):
        predictor.predict(Chem.MolFromSmiles("CCO"))


def test_sigterm_leaves_no_half_written_file(cli, trained, library, tmp_path, monkeypatch):
    monkeypatch.setattr(screening, "_cells", lambda *arguments: ask_to_stop())
    cli("predict", trained, library, "-o", "out.csv", status=1)
    assert list(tmp_path.iterdir()) == [library]


@pytest.mark.full
def test_a_library_is_scored_in_flat_memory_with_progress(trained, tmp_path, monkeypatch, capsys):
    model, peaks = zoo.load(trained, threads=1), []
    for count in 1, 2048, 6144:
        (tmp_path / "in.smi").write_text(f"CCO {'x' * 2000}\n" * count)
        tracemalloc.start()
        model.predict_files([tmp_path / "in.smi"], tmp_path / "out.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]
    monkeypatch.setattr("zoo.progress._SECONDS_BETWEEN_LINES", -1)
    (tmp_path / "in.smi").write_text("CCO\n" * 3)
    model.predict_files([tmp_path / "in.smi"], tmp_path / "out.csv")
    assert "scored 2 rows" in capsys.readouterr().err
