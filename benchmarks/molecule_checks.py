"""Whether the molecule models' intervals and explanations can be trusted, and how they scale.

    python benchmarks/molecule_checks.py coverage DATA
    python benchmarks/molecule_checks.py explain DATA
    python benchmarks/molecule_checks.py scale FILE TARGET    # QM9 or HIV; run nothing beside it

DATA is a folder with esol.csv, freesolv.csv and lipo.csv.
"""

from __future__ import annotations

import argparse
import csv
import gzip
import json
import sys
import tempfile
from pathlib import Path

import measure
import numpy as np
from molecules import SETS, read_rows
from rdkit import Chem
from sklearn.metrics import roc_auc_score

import zoo

SUBSTRUCTURES = {"sulfonamide": "S(=O)(=O)N", "nitrile": "C#N", "trifluoromethyl": "C(F)(F)F"}


def coverage(data: Path, scratch: Path) -> None:
    for name in "esol", "freesolv", "lipo":
        for split in "random", "scaffold":
            flags = {"data": data / f"{name}.csv", "targets": SETS[name].targets, "split": split}
            shares = [
                zoo.train(
                    "ggnn", seed=seed, out=scratch, overwrite=True, forest=False, **flags
                ).metrics["coverage"]
                for seed in range(3)
            ]
            verdict = f": {measure.verdict(0.86 <= np.mean(shares) <= 0.94)}" * (split == "random")
            print(
                f"{name:9}{split:9}{np.mean(shares):.1%} {np.round(shares, 3)}{verdict}", flush=True
            )


def explain(data: Path, scratch: Path) -> None:
    """The label is whether a molecule has the substructure. Test ones that do are explained."""
    mols = {
        row["smiles"]: Chem.MolFromSmiles(row["smiles"]) for row in read_rows(data / "lipo.csv")
    }
    for name, smarts in SUBSTRUCTURES.items():
        atoms = {
            text: sum(mol.GetSubstructMatches(Chem.MolFromSmarts(smarts)), ())
            for text, mol in mols.items()
        }
        table, run, out = scratch / f"{name}.csv", scratch / name, scratch / f"{name}-why"
        table.write_text(
            "smiles,has\n" + "".join(f"{text},{int(bool(own))}\n" for text, own in atoms.items())
        )
        zoo.train("ggnn", data=table, epochs=5, split="stratified", forest=False, out=run)
        asked = [
            row["smiles"] for row in read_rows(run / "test_predictions.csv") if row["has"] == "1"
        ]
        table.write_text("\n".join(["smiles", *asked]))
        zoo.load(run).explain_files([table], out)
        areas, gaps, rows = [], [], read_rows(out / "atoms.csv")
        for text in asked:
            own = [row for row in rows if row["smiles"] == text]
            scores, change = (
                [float(row["score"]) for row in own],
                float(own[0]["prediction"]) - float(own[0]["baseline"]),
            )
            areas.append(roc_auc_score([int(row["atom"]) in atoms[text] for row in own], scores))
            gaps.append(abs(sum(scores) / change - 1))
        met = measure.verdict(np.mean(areas) >= 0.95 and max(gaps) <= 0.02)
        print(
            f"{name}, {len(asked)} molecules: ROC AUC {np.mean(areas):.3f}, "
            f"sums within {max(gaps):.2%}: {met}"
        )


def scale(file: Path, target: str, scratch: Path) -> None:
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", newline="") as stream:
        header, *rows = csv.reader(stream)
    for step in 4, 1:
        part, out = scratch / f"{step}.csv", scratch / str(step)
        with open(part, "w", newline="") as stream:
            csv.writer(stream).writerows([header, *rows[::step]])
        flags = ["--data", part, "--targets", target, "--epochs", 2, "--out", out]
        cost = measure.run([sys.executable, "-m", "zoo", "train", "ggnn", *flags])
        first, second = (
            json.loads(line)["seconds"] for line in (out / "log.jsonl").read_text().splitlines()
        )
        print(
            f"{len(rows[::step]):,} molecules: {second - first:.1f} s an epoch, "
            f"{cost.seconds:.0f} s in all, {cost.peak_megabytes:.0f} MB: "
            f"{measure.verdict(cost.peak_megabytes < 2000)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["coverage", "explain", "scale"])
    parser.add_argument("data", type=Path)
    parser.add_argument("target", nargs="?")
    given = parser.parse_args()
    print(measure.machine())
    with tempfile.TemporaryDirectory() as scratch:
        if given.part == "scale":
            scale(given.data, given.target, Path(scratch))
        else:
            {"coverage": coverage, "explain": explain}[given.part](given.data, Path(scratch))


if __name__ == "__main__":
    main()
