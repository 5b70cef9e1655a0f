"""Each family on a data set and on one ten times its size, and how soon a limit is refused.

python benchmarks/scale.py growth [MODEL...]
python benchmarks/scale.py refusals

The data is generated. A run takes five steps, so what grows is the reading, the split, the
scoring and the report. Later steps cost the same at any size.
"""

from __future__ import annotations

import argparse
import contextlib
import csv
import io
import os
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import corpus
import measure
import numpy as np
import soundfile
from PIL import Image
from rdkit import Chem

from zoo.cli.main import main as zoo
from zoo.datasets import reviews
from zoo.models.graph.data import SAMPLE

RNG = np.random.default_rng(0)
QUICK_SECONDS = 5


def molecules(folder: Path, count: int) -> Path:
    with open(SAMPLE, newline="", encoding="utf-8") as stream:
        known = [row["smiles"] for row in csv.DictReader(stream)]
    pairs = RNG.choice(known, (count, 2))
    return saved(
        folder / "a.csv", "smiles,y\n" + "".join(f"{a}.{b},{len(a) / 7}\n" for a, b in pairs)
    )


def prose(folder: Path, size: int) -> Path:
    corpus.write_text(folder / "a.txt", size)
    return folder / "a.txt"


def trees(folder: Path, count: int) -> Path:
    pairs = RNG.choice(reviews.sample_lines()[1], (count, 2))
    return saved(folder / "a.txt", "".join(f"({a[1]} {a} {b})\n" for a, b in pairs))


def pictures(folder: Path, count: int) -> Path:
    for at in range(count):
        Image.fromarray(RNG.integers(0, 256, (32, 32, 3), np.uint8)).save(folder / f"{at}.png")
    rows = "".join(f"{at}.png,{at % 10}\n" for at in range(count))
    return saved(folder / "labels.csv", f"file,label\n{rows}")


def stems(folder: Path, count: int) -> Path:
    for at in range(count):
        (track := folder / f"{at}").mkdir()
        for name in "voice", "rest":
            soundfile.write(track / f"{name}.wav", RNG.normal(0, 0.1, 160_000), 16_000)
    return folder


def saved(path: Path, text: str) -> Path:
    path.write_text(text, encoding="utf-8")
    return path


# The maker, the usual size and its unit, and flags.
JOBS: dict[str, tuple[Callable[[Path, int], Path], int, str, list[str]]] = {
    "ggnn": (molecules, 2000, "rows", ["--no-forest"]),
    "lstm-lm": (prose, 5_000_000, "bytes", []),
    "text-cnn": (trees, 10_000, "trees", []),
    "tree-lstm": (trees, 10_000, "trees", []),
    "resnet": (pictures, 5000, "pictures", []),
    "sngan": (pictures, 5000, "pictures", ["--scored-by", "pixels"]),
    "stn-ctc": (pictures, 5000, "pictures", []),
    "umx": (stems, 30, "tracks of 10 s", []),
}


def growth(model: str) -> None:
    make, usual, unit, flags = JOBS[model]
    train, costs = [sys.executable, "-m", "zoo", "train", model, "--steps", 5, *flags], []
    for size in usual, 10 * usual:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "data")).mkdir()
            data = make(folder, size)
            costs.append(measure.run([*train, "--data", data, "--out", Path(scratch, "run")]))
    (seconds, memory), (more_seconds, more_memory) = costs
    print(
        f"{model:10}{usual:,} {unit}: {seconds:.0f} s, {memory:,.0f} MB; ten times that: "
        f"{more_seconds:.0f} s, {more_memory:,.0f} MB: "
        + measure.verdict(more_seconds < 10 * seconds and more_memory < 10 * memory),
        flush=True,
    )


def past_the_limits() -> dict[str, list[Any]]:
    """Commands whose input, in the current folder, is past a limit."""

    def text(name: str, content: str) -> Path:
        return saved(Path(name), content)

    def sparse(name: str, size: int) -> Path:
        os.truncate(text(name, ""), size)
        return Path(name)

    with zipfile.ZipFile("bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", bytes(2**26))
    Image.new("1", (11_000, 11_000)).save("vast.png")
    Image.new("L", (1600, 10)).save("long.png")
    soundfile.write("wide.wav", np.zeros((100, 65)), 8000)
    np.savez("classes.npz", x=np.zeros((100_002, 4, 4), np.uint8), y=np.arange(100_002) // 2)
    labels = "text,label\n" + "".join(f"a b {at},c{at // 2}\n" for at in range(20_002))
    record = Chem.MolToMolBlock(Chem.MolFromSmiles("C")) + "> <y>\n"
    solubility, ggnn = ["predict", "solubility", "--strict"], ["train", "ggnn", "--data"]
    return {
        "a line": [*solubility, text("line.smi", "C" * 4_000_001)],
        "a molecule's atoms": [*solubility, text("atoms.smi", "C" * 5001)],
        "a molecule's rings": [*solubility, text("rings.smi", "C1CC1" * 501)],
        "columns": [*ggnn, text("columns.csv", "a," * 50_001 + "smiles\n")],
        "a cell": [*ggnn, text("cell.csv", f'smiles,y\nC,"{"1" * 200_000}"\n')],
        "an SDF record": [*ggnn, text("record.sdf", record + ("x" * 10**6 + "\n") * 33)],
        "a workbook": [*ggnn, "bomb.xlsx"],
        "pixels": ["predict", "words", "vast.png", "--strict"],
        "a picture's length": ["predict", "words", "long.png", "--strict"],
        "an array file": ["train", "resnet", "--data", sparse("train.bin", 4 * 10**9 + 1)],
        "classes of pictures": ["train", "resnet", "--data", "classes.npz"],
        "classes of texts": ["train", "text-cnn", "--data", text("labels.csv", labels)],
        "a tree": [
            *["train", "tree-lstm", "--strict", "--data"],
            text("tree.txt", "(1 " * 100_001 + "a" + ")" * 100_001),
        ],
        "accents": ["train", "lstm-lm", "--data", text("marks.txt", "a" + "\u0301\u0316" * 10**6)],
        "a pattern": ["synth", "--out", "drawn", "--pattern", "(a{200}){200}"],
        "channels": ["predict", "speech", "wide.wav"],
        "a PyTorch file": ["import", sparse("vocals.pth", 2**32 + 1)],
    }


def refusals() -> None:
    """In this process, so only the first of each family includes its imports."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, command in past_the_limits().items():
            began = time.perf_counter()
            with (
                contextlib.redirect_stderr(said := io.StringIO()),
                contextlib.redirect_stdout(io.StringIO()),
            ):
                status = zoo([str(word) for word in command])
            seconds = time.perf_counter() - began
            verdict = measure.verdict(status == 2 and seconds < QUICK_SECONDS)
            print(f"{name}: {seconds:.1f} s: {verdict}: {said.getvalue().splitlines()[-1][:200]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["growth", "refusals"])
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(JOBS))
    given = parser.parse_args()
    print(measure.machine())
    if given.what == "refusals":
        refusals()
        return
    for model in given.models or JOBS:
        growth(model)


if __name__ == "__main__":
    main()
