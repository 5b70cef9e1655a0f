"""Our graph networks beside Chemprop and a forest: scores, training time and screening rate.

    python benchmarks/molecules.py scores DATA     # 6 sets, 3 seeds; Chemprop takes two hours
    python benchmarks/molecules.py epoch DATA      # dmpnn at Chemprop's sizes
    python benchmarks/molecules.py predict DATA    # rate and memory on a large library

DATA is a folder with esol.csv, freesolv.csv, lipo.csv, bbbp.csv, bace.csv and tox21.csv, each with
a ``smiles`` and a ``split`` column. Run nothing beside it.
"""

from __future__ import annotations

import argparse
import csv
import functools
import itertools
import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import measure
import numpy as np
from sklearn.metrics import roc_auc_score, root_mean_squared_error


class DataSet(NamedTuple):
    targets: tuple[str, ...]
    metric: str


TOX21 = "NR-AR NR-AR-LBD NR-AhR NR-Aromatase NR-ER NR-ER-LBD NR-PPAR-gamma "
TOX21 += "SR-ARE SR-ATAD5 SR-HSE SR-MMP SR-p53"
SETS = {
    "esol": DataSet(("measured log solubility in mols per litre",), "rmse"),
    "freesolv": DataSet(("expt",), "rmse"),
    "lipo": DataSet(("exp",), "rmse"),
    "bbbp": DataSet(("p_np",), "roc_auc"),
    "bace": DataSet(("Class",), "roc_auc"),
    "tox21": DataSet(tuple(TOX21.split()), "roc_auc"),
}
RECOMMENDED = "ggnn --ensemble 3"
SEEDS = (0, 1, 2)
LIBRARY_SIZES = (100_000, 1_000_000)

EPOCH_SPEEDUP = 3
PREDICT_SPEEDUP = 3
MEMORY_GROWTH = 0.20


def read_rows(path: Path) -> list[dict[str, str]]:
    with open(path, newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


class Zoo:
    name = "zoo"
    program = (sys.executable, "-m", "zoo")

    def __init__(self, setting: str) -> None:
        self.setting = setting

    def train(self, data: Path, seed: int, out: Path, *more: object) -> measure.Cost:
        flags = [
            "--data",
            data,
            "--targets",
            *SETS[data.stem].targets,
            "--seed",
            seed,
            "--out",
            out,
        ]
        return measure.run(
            [*self.program, "train", *self.setting.split(), *flags, "--device", "cpu", *more]
        )

    def test_predictions(self, out: Path, target: str) -> list[float]:
        return [float(row[f"{target}_pred"]) for row in read_rows(out / "test_predictions.csv")]

    def predict(self, run: Path, library: Path, out: Path) -> measure.Cost:
        return measure.run(
            [*self.program, "predict", run, library, "--out", out, "--device", "cpu"]
        )


class Chemprop:
    name = "chemprop"

    def __init__(self, program: str) -> None:
        self.program = program

    def train(self, data: Path, seed: int, out: Path, *more: object) -> measure.Cost:
        targets, metric = SETS[data.stem]
        out.mkdir()
        copy = out / data.name
        with open(copy, "w", newline="", encoding="utf-8") as stream:
            writer = csv.writer(stream)
            writer.writerow(["smiles", *targets, "split"])
            for row in read_rows(data):  # Chemprop spells the middle part "val".
                writer.writerow(
                    [row["smiles"], *map(row.get, targets), row["split"].replace("valid", "val")]
                )
        flags = {
            "--data-path": copy,
            "--output-dir": out,
            "--task-type": "regression" if metric == "rmse" else "classification",
            "--smiles-columns": "smiles",
            "--splits-column": "split",
            "--pytorch-seed": seed,
            "--data-seed": seed,
            "--accelerator": "cpu",
        }
        return measure.run(
            [
                self.program,
                "train",
                *itertools.chain(*flags.items()),
                "--target-columns",
                *targets,
                *more,
            ]
        )

    def test_predictions(self, out: Path, target: str) -> list[float]:
        return [float(row[target]) for row in read_rows(out / "model_0" / "test_predictions.csv")]

    def predict(self, run: Path, library: Path, out: Path) -> measure.Cost:
        flags = ["--test-path", library, "--model-paths", run / "model_0" / "best.pt"]
        flags += ["--preds-path", out, "--accelerator", "cpu"]
        return measure.run([self.program, "predict", *flags])


class Forest:
    """500 trees on Morgan counts and all of RDKit's descriptors. So many vary little by seed."""

    name = "forest"

    def train(self, data: Path, seed: int, out: Path) -> measure.Cost:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        began, rows, (targets, metric) = time.perf_counter(), read_rows(data), SETS[data.stem]
        x, parts = forest_inputs(data), np.array([row["split"] for row in rows])
        self.predictions = {}
        for target in targets:
            y = np.array([row[target] or "nan" for row in rows], float)
            kind = RandomForestRegressor if metric == "rmse" else RandomForestClassifier
            known = (parts == "train") & ~np.isnan(y)
            forest = kind(500, random_state=seed, n_jobs=-1).fit(x[known], y[known])
            test = x[parts == "test"]
            self.predictions[target] = (
                forest.predict(test) if metric == "rmse" else forest.predict_proba(test)[:, 1]
            )
        return measure.Cost(time.perf_counter() - began, 0)

    def test_predictions(self, out: Path, target: str) -> list[float]:
        return list(self.predictions[target])


@functools.cache
def forest_inputs(data: Path) -> np.ndarray:
    from rdkit import Chem
    from rdkit.Chem import Descriptors, rdFingerprintGenerator

    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    mols = (Chem.MolFromSmiles(row["smiles"]) for row in read_rows(data))
    rows = [
        [*morgan.GetCountFingerprintAsNumPy(mol), *Descriptors.CalcMolDescriptors(mol, 0).values()]
        for mol in mols
    ]
    return np.nan_to_num(np.array(rows, float)).clip(-1e30, 1e30)


Tool = Any


def score(tool: Tool, data: Path, out: Path) -> float:
    """All tools' test predictions go through the same metric, against every test label."""
    (targets, metric), scores = SETS[data.stem], []
    for target in targets:
        truth = np.array(
            [row[target] or "nan" for row in read_rows(data) if row["split"] == "test"], float
        )
        compute, known = (
            root_mean_squared_error if metric == "rmse" else roc_auc_score,
            ~np.isnan(truth),
        )
        scores.append(compute(truth[known], np.array(tool.test_predictions(out, target))[known]))
    return float(np.mean(scores))


def usable_copy(data: Path, scratch: Path) -> Path:
    """Chemprop stops at a SMILES that RDKit refuses, so no tool gets such rows."""
    from rdkit import Chem, rdBase

    rows, targets = read_rows(data), SETS[data.stem].targets
    with open(scratch / data.name, "w", newline="", encoding="utf-8") as stream, rdBase.BlockLogs():
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows(
            row for row in rows if Chem.MolFromSmiles(row["smiles"]) and any(map(row.get, targets))
        )
    return scratch / data.name


def compare_scores(tools: list[Tool], folder: Path, scratch: Path, memo: Path | None) -> None:
    known = json.loads(memo.read_text()) if memo and memo.exists() else {}
    wins, seconds = Counter[str](), Counter[str]()
    for name, (_, metric) in SETS.items():
        means, data = {}, usable_copy(folder / f"{name}.csv", scratch)
        for tool in tools:
            seeds = SEEDS[:1] if tool.name == "forest" else SEEDS
            keys = [f"{getattr(tool, 'setting', tool.name)} {name} {seed}" for seed in seeds]
            for seed, key in zip(seeds, keys, strict=True):
                if key not in known:
                    out = scratch / f"{tool.name}-{name}-{seed}"
                    cost = tool.train(data, seed, out)
                    known[key] = score(tool, data, out), cost.seconds
                    if memo:
                        memo.write_text(json.dumps(known, indent=1))
            means[tool.name], spent = np.nanmean([known[key] for key in keys], axis=0)
            seconds[tool.name] += spent
            by_seed = ", ".join(f"{known[key][0]:.3f}" for key in keys)
            print(
                f"{name:9}{tool.name:9}{metric:8}{means[tool.name]:.3f} ({by_seed}) {spent:.0f} s",
                flush=True,
            )
        for other in means.keys() - {"zoo"} if "zoo" in means else ():
            wins[other] += (means["zoo"] < means[other]) == (metric == "rmse")
    for other, wanted in ("chemprop", 5), ("forest", 4):
        if other in wins:
            print(
                f"ahead of {other} on {wins[other]} sets: {measure.verdict(wins[other] >= wanted)}"
            )
    if "chemprop" in wins:
        share = seconds["zoo"] / seconds["chemprop"]
        print(f"in {share:.0%} of Chemprop's time: {measure.verdict(share <= 0.5)}")


def warm_up(tools: list[Tool], folder: Path, scratch: Path) -> None:
    """Fill the kernel, font and file caches. The runs also serve as models for ``predict``."""
    for tool in tools:
        tool.train(folder / "freesolv.csv", 0, scratch / f"{tool.name}-warm")


def compare_epochs(tools: list[Tool], folder: Path, scratch: Path) -> None:
    """Of Lipophilicity, with its validation: the difference between a short and a longer run."""
    seconds = {}
    for tool in tools:
        short, longer = (
            tool.train(
                folder / "lipo.csv", 0, scratch / f"{tool.name}-{epochs}", "--epochs", epochs
            ).seconds
            for epochs in (3, 13)
        )
        seconds[tool.name] = (longer - short) / 10
        print(f"{tool.name:9}{seconds[tool.name]:.2f} s an epoch", flush=True)
    if len(seconds) == 2:
        ratio = seconds["chemprop"] / seconds["zoo"]
        print(f"{ratio:.1f} times faster: {measure.verdict(ratio >= EPOCH_SPEEDUP)}")


def compare_prediction(tools: list[Tool], folder: Path, scratch: Path) -> None:
    """The library is Lipophilicity's drug-like molecules, repeated. Neither tool caches."""
    smiles = [row["smiles"] for row in read_rows(folder / "lipo.csv")]
    small, large = LIBRARY_SIZES
    costs = {}
    for size in LIBRARY_SIZES:
        library = scratch / f"library-{size}.csv"
        library.write_text("\n".join(["smiles", *itertools.islice(itertools.cycle(smiles), size)]))
        for tool in tools if size == small else [tool for tool in tools if tool.name == "zoo"]:
            cost = tool.predict(scratch / f"{tool.name}-warm", library, scratch / "scored.csv")
            costs[tool.name, size] = cost
            print(
                f"{size:>9,} {tool.name:9}{cost.seconds:6.1f} s {size / cost.seconds:6.0f} a second"
                f" {cost.peak_megabytes:6.0f} MB",
                flush=True,
            )
    if len(tools) == 2:
        ratio = costs["chemprop", small].seconds / costs["zoo", small].seconds
        print(f"{ratio:.1f} times the rate: {measure.verdict(ratio >= PREDICT_SPEEDUP)}")
    if ("zoo", large) in costs:
        growth = costs["zoo", large].peak_megabytes / costs["zoo", small].peak_megabytes - 1
        print(
            f"memory at the larger size {growth:+.1%}: {measure.verdict(growth <= MEMORY_GROWTH)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["scores", "epoch", "predict"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--setting", help=f"our model and flags (for scores: {RECOMMENDED})")
    parser.add_argument("--chemprop", default="chemprop", help="Chemprop's program")
    parser.add_argument("--only", choices=["zoo", "chemprop", "forest"], help="run one tool")
    parser.add_argument("--keep", type=Path, help="a JSON file of the scores, to go on from")
    args = parser.parse_args()
    usual = {
        "scores": RECOMMENDED,
        "epoch": "dmpnn --preset chemprop --no-forest",
        "predict": "ggnn",
    }
    every = [Zoo(args.setting or usual[args.part]), Chemprop(args.chemprop), Forest()]
    tools = [
        tool for tool in every[: 2 + (args.part == "scores")] if args.only in (None, tool.name)
    ]
    if args.only in (None, "chemprop") and not shutil.which(args.chemprop):
        parser.error('Chemprop was not found: pip install ".[bench]", or give --chemprop')
    print(measure.machine(), flush=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        warm_up(tools, args.data, scratch)
        if args.part == "scores":
            compare_scores(tools, args.data, scratch, args.keep)
        else:
            {"epoch": compare_epochs, "predict": compare_prediction}[args.part](
                tools, args.data, scratch
            )


if __name__ == "__main__":
    main()
