"""What a text classifier's run has to show: scores, predictions, confusions and worst mistakes."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from zoo import classification
from zoo.datasets.document_parts import Parts
from zoo.datasets.labelled_documents import LabelledDocuments
from zoo.datasets.output import open_results, unique_names
from zoo.datasets.splits import TEST
from zoo.training import Findings
from zoo.training.confusion import confusion_picture, mistake_caption

_MISTAKES = 12
_CHARACTERS_SHOWN = 400


def findings(parts: Parts, shown: int, logits: np.ndarray, folder: Path) -> Findings:
    """``logits`` are those of part ``shown``: the test part, unless that is empty."""
    train, valid, test = parts
    part, name, classes = (
        list(parts)[shown],
        ("training", "validation", "test")[shown],
        test.classes,
    )
    if shown == TEST:
        _write_predictions(folder / "test_predictions.csv", test, logits)
    prior = classification.prior_logits(train.labels, len(classes), len(test))
    sizes = f"{len(train):,} train, {len(valid):,} valid, {len(test):,} test ({parts.method})"
    confusion = confusion_picture(part.labels, logits.argmax(axis=1), classes)
    return Findings(
        scores=classification.score_classes(logits[: len(test)], test.labels, classes),
        baseline=classification.score_classes(prior, test.labels, classes),
        baseline_name="the commonest class",
        facts={"Rows": sizes},
        galleries={f"Predictions on the {name} part": [confusion]},
        passages={f"The worst mistakes in the {name} part": _mistakes(part, logits)},
    )


def _mistakes(part: LabelledDocuments, logits: np.ndarray) -> dict[str, str]:
    shares, texts = classification.probabilities(logits), {}
    for row in classification.worst_mistakes(logits, part.labels, _MISTAKES):
        document = part.documents[row]
        verdict = mistake_caption(shares[row], part.labels[row], part.classes)
        ending = "…" * (len(document.text) > _CHARACTERS_SHOWN)
        texts[f"Line {document.line} {verdict}"] = document.text[:_CHARACTERS_SHOWN] + ending
    return texts


def _write_predictions(path: Path, part: LabelledDocuments, logits: np.ndarray) -> None:
    columns, classes = part.file.columns, part.classes
    added = unique_names(columns, classification.result_columns(classes, False))
    with open_results(path, [*columns, *added]) as table:
        rows = classification.result_rows(logits, classes, False)
        for document, values in zip(part, rows, strict=True):
            table.write([*document.cells, *values])
