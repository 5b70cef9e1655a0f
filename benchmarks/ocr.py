"""Reading text against its targets. Run nothing beside it.

    python benchmarks/ocr.py words DATA           # beside Tesseract and RapidOCR
    python benchmarks/ocr.py meters               # fine-tuning for five minutes
    python benchmarks/ocr.py scenes MNIST.npz     # see, without boxes
    python benchmarks/ocr.py tilted DATA RUN...   # runs with and without the transformer

DATA holds iiit5k_test, svt_test and svtp_test, each with a labels.tsv.
"""

from __future__ import annotations

import argparse
import csv
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import measure
import numpy as np
from digit_scenes import write_scenes
from meter_photos import write_meters
from PIL import Image

import zoo
from zoo.models.ocr.metrics import score_texts

SETS = "iiit5k_test", "svt_test", "svtp_test"
FOLDED = "word_accuracy_folded"


def listed(folder: Path) -> tuple[list[str], list[str]]:
    rows = [line.split("\t") for line in (folder / "labels.tsv").read_text().splitlines()]
    return [str(folder / row[0]) for row in rows], [row[1] for row in rows]


def ours(folder: Path, scratch: Path) -> list[str]:
    out = scratch / "read.csv"
    measure.run([sys.executable, "-m", "zoo", "predict", "words", folder / "labels.tsv", "-o", out])
    with open(out, newline="", encoding="utf-8") as stream:
        return [row["text"] for row in csv.DictReader(stream)]


def tesseract(folder: Path, scratch: Path) -> list[str]:
    """Two processes of one thread, each with a list of half the files."""
    files, processes = listed(folder)[0], []
    for at, half in enumerate([files[: len(files) // 2], files[len(files) // 2 :]]):
        (scratch / f"{at}.list").write_text("\n".join(half))
        command = ["tesseract", scratch / f"{at}.list", scratch / str(at), "--psm", "8"]
        environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
        processes.append(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
    if any([process.wait() for process in processes]):  # noqa: C419 - both must end
        sys.exit("Tesseract failed.")
    return [
        page.strip() for at in (0, 1) for page in (scratch / f"{at}.txt").read_text().split("\f")
    ]


def rapidocr(folder: Path, scratch: Path) -> list[str]:
    from rapidocr_onnxruntime import RapidOCR

    engine = RapidOCR()
    results = (engine(file, use_det=False, use_cls=False)[0] for file in listed(folder)[0])
    return [own[0][0] if own else "" for own in results]


def words(data: Path, scratch: Path) -> None:
    zoo.load("words").predict(listed(data / SETS[0])[0][:64])  # Compiles.
    tools = [ours, tesseract] + [rapidocr] * bool(importlib.util.find_spec("rapidocr_onnxruntime"))
    for name in SETS:
        for tool in tools:
            began = time.perf_counter()
            texts, seconds = tool(data / name, scratch), time.perf_counter() - began
            score = score_texts(texts, listed(data / name)[1], False)[FOLDED]
            print(f"{name:12} {tool.__name__:10} {score:.1%} in {seconds:.1f} s", flush=True)


def meters(scratch: Path) -> None:
    write_meters(scratch / "photos", 800, seed=1)
    write_meters(scratch / "test", 1000, seed=2)
    before = zoo.load("words").evaluate(scratch / "test", allow="0123456789")["word_accuracy"]
    data = {"data": scratch / "photos", "test_data": scratch / "test", "init": "words"}
    zoo.train("stn-ctc", steps=2, out=scratch / "warm", **data)
    run = zoo.train("stn-ctc", minutes=5, out=scratch / "run", **data)
    after = run.metrics["word_accuracy"]
    print(f"{before:.1%}, then {after:.1%} in {run.step:,} steps: {measure.verdict(after >= 0.95)}")


def scenes(mnist: Path, scratch: Path, minutes: float) -> None:
    arrays = np.load(mnist)
    write_scenes(scratch / "train", arrays["x_train"], arrays["y_train"], 60_000)
    boxes = write_scenes(scratch / "test", arrays["x_test"], arrays["y_test"], 2000)
    data = {"data": scratch / "train", "test_data": scratch / "test"}
    run = zoo.train("see", minutes=minutes, out=scratch / "run", **data)
    readings = zoo.load(run).read(listed(scratch / "test")[0])
    inside = sum(
        bool(((box[:2] <= centre) & (centre <= box[2:])).all())
        for own, reading in zip(boxes, readings, strict=True)
        for box, region in zip(own, reading.regions, strict=False)
        for centre in [np.mean(region.corners, axis=0)]
    ) / sum(max(len(own), len(each.regions)) for own, each in zip(boxes, readings, strict=True))
    right = run.metrics["word_accuracy"]
    print(
        f"{minutes} minutes, {run.step:,} steps: {right:.1%} of numbers right, {inside:.1%} of "
        f"regions centred in their box: {measure.verdict(min(right, inside) >= 0.9)}"
    )


def distorted(file: str, kind: str, rng: Random) -> Image.Image:
    """Turned by 10 to 25 degrees, or seen from the side, on the colour of its own edge."""
    picture = Image.open(file).convert("RGB")
    values, (width, height) = np.asarray(picture), picture.size
    edge = tuple(np.median(np.r_[values[0], values[-1]], axis=0).astype(int).tolist())
    if kind == "turned":
        angle = rng.choice([-1, 1]) * rng.uniform(10, 25)
        return picture.rotate(angle, Image.Resampling.BICUBIC, True, fillcolor=edge)
    above, below = (rng.uniform(0.1, 0.9) * height for _ in range(2))
    sides = [(0, height), (-above, height + below)][:: rng.choice([-1, 1])]
    quad = 0, sides[0][0], 0, sides[0][1], width, sides[1][1], width, sides[1][0]
    size = width, int(1.3 * height)
    return picture.transform(
        size, Image.Transform.QUAD, quad, Image.Resampling.BICUBIC, fillcolor=edge
    )


def tilted(data: Path, runs: list[Path]) -> None:
    sets: dict = {name: listed(data / name) for name in SETS}
    files, labels = sets[SETS[0]]
    for kind in "turned", "from the side":
        rng = Random(0)
        sets[kind] = [distorted(file, kind, rng) for file in files], labels
    for run in runs:
        reader = zoo.load(run)
        for name, (pictures, labels) in sets.items():
            score = score_texts(reader.predict(pictures), labels, False)[FOLDED]
            print(f"transformer {reader.config.transformer!s:5} {name:14} {score:.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target", choices=["words", "meters", "scenes", "tilted"])
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="*")
    parser.add_argument("--minutes", type=float, default=10, help="for scenes")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep data and runs")
    given = parser.parse_args()
    if given.target != "meters" and not given.paths:
        parser.error(f"{given.target} needs its data")
    print(measure.machine())
    with tempfile.TemporaryDirectory() as temporary:
        scratch = given.keep or Path(temporary)
        if given.target == "words":
            words(given.paths[0], scratch)
        elif given.target == "meters":
            meters(scratch)
        elif given.target == "scenes":
            scenes(given.paths[0], scratch, given.minutes)
        else:
            tilted(given.paths[0], given.paths[1:])


if __name__ == "__main__":
    main()
