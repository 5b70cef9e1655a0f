"""What a finished image classifier shows: scores, its confusion matrix and its worst mistakes."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
from PIL import Image

from zoo import classification
from zoo.datasets.columns import quoted
from zoo.datasets.labelled_images import ImageParts, LabelledImages
from zoo.datasets.output import open_results
from zoo.datasets.pictures import Pixels, as_picture
from zoo.datasets.splits import PARTS, TEST, TRAIN
from zoo.models.vision.config import ImageClassifierConfig
from zoo.training.confusion import confusion_picture, mistake_caption
from zoo.training.findings import Findings, Picture

_MISTAKES = 12
_TILE = (352, 176)
_FITS = {"crop": "cropped", "pad": "padded", "stretch": "stretched"}
_PART_NAMES = ("training", "validation", "test")


def facts(parts: ImageParts, config: ImageClassifierConfig) -> dict[str, str]:
    counts = np.bincount(parts.parts, minlength=len(PARTS))
    sizes = ", ".join(f"{count:,} {name}" for count, name in zip(counts, PARTS, strict=True))
    frame = parts.images.frame
    changes = [f"--augment {config.augment}"] * (config.augment != "none")
    changes += ["mirror images (--no-flip turns them off)"] * bool(config.flip)
    return {
        "Pictures": f"{sizes} ({parts.method})",
        "Classes": f"{len(parts.classes):,}: {quoted(parts.classes, 10)}",
        "Input": f"{frame.height} x {frame.width}, {config.color}, {_FITS[frame.fit]} to fit",
        "Augmentation": " and ".join(changes) or "none",
    }


def findings(parts: ImageParts, shown: int, logits: np.ndarray, folder: Path) -> Findings:
    """``logits`` are those of the part ``shown``, which is the test part if there is one."""
    classes, part, test = parts.classes, parts.part(shown), parts.part(TEST)
    if shown == TEST:
        _write_predictions(folder / "test_predictions.csv", test, logits, classes)
    prior = classification.prior_logits(parts.part(TRAIN).labels, len(classes), len(test))
    name = _PART_NAMES[shown]
    return Findings(
        scores=classification.score_classes(logits[: len(test)], test.labels, classes),
        baseline=classification.score_classes(prior, test.labels, classes),
        baseline_name="the commonest class",
        galleries={
            f"Predictions on the {name} part": [
                confusion_picture(part.labels, logits.argmax(axis=1), classes)
            ],
            f"The worst mistakes in the {name} part": _mistakes(part, logits, classes),
        },
    )


def _mistakes(part: LabelledImages, logits: np.ndarray, classes: list[str]) -> list[Picture]:
    worst = np.array(classification.worst_mistakes(logits, part.labels, _MISTAKES), np.intp)
    rows, shares = part.rows[worst], classification.probabilities(logits[worst])
    return [
        _tile(
            pixels,
            mistake_caption(own, label, classes),
            os.path.join(*Path(part.images.items[row].name).parts[-2:]),
        )
        for pixels, own, label, row in zip(
            part.images.take(rows), shares, part.labels[worst], rows, strict=True
        )
    ]


def _tile(pixels: Pixels, *caption: str) -> Picture:
    """As the network saw it. Small ones keep their square pixels."""
    picture = as_picture(pixels)
    scale = min(_TILE[0] / picture.width, _TILE[1] / picture.height)
    size = max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)
    method = Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.BICUBIC
    tile = Image.new("RGB", _TILE, "white")
    tile.paste(picture.resize(size, method))
    return Picture.of(tile, caption)


def _write_predictions(
    path: Path, part: LabelledImages, logits: np.ndarray, classes: list[str]
) -> None:
    columns = ["file", "index", "label", *classification.result_columns(classes, False)]
    results = classification.result_rows(logits, classes, False)
    with open_results(path, columns) as table:
        for item, label, values in zip(part.items(), part.labels, results, strict=True):
            table.write([os.path.abspath(item.file), item.row, classes[label], *values])
