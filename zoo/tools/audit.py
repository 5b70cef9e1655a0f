"""``zoo audit``: the rows most likely to be mislabelled."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from zoo.console import counted, notice
from zoo.datasets.output import open_results
from zoo.tools.last_layer import LastLayer
from zoo.tools.rows import LabelledRows, likeliest, shown
from zoo.tools.rows_page import Card, write_page

_MOST_SHOWN = 120


def suspicion(rows: LabelledRows, by: str) -> tuple[np.ndarray, np.ndarray]:
    """A score for each row, and what the method would predict for it."""
    targets, own = rows.targets(), np.arange(len(rows.labels))
    mean, spread = (0, 1) if rows.classes else (targets.mean(), targets.std() or 1)
    if by == "loss":
        if not rows.classes:
            return 0.5 * np.square((rows.predicted - targets) / spread), rows.predicted
        return -np.log(rows.predicted[own, rows.labels.astype(int)] + 1e-300), rows.predicted
    layer = LastLayer(rows.features, (targets - mean) / spread)
    predicted = layer.predict(rows.features) * spread + mean
    if by == "influence":
        return layer.left_out_losses(), predicted
    columns = rows.labels.astype(int) if rows.classes else 0
    return abs(layer.representer_weights()[own, columns]), predicted


def write_audit(rows: LabelledRows, by: str, out: Path) -> None:
    """``audit.csv`` has every row, the most suspect first. ``audit.html`` shows the first."""
    scores, predicted = suspicion(rows, by)
    cards, guesses = [], likeliest(predicted)
    is_trained = rows.is_trained.astype(int) if rows.is_trained.any() else [None] * len(scores)
    columns = ["rank", *rows.columns, "label", "suggested", "score", "trained_on"]
    with open_results(out / "audit.csv", columns) as table:
        for rank, row in enumerate(np.argsort(-scores, kind="stable").tolist(), 1):
            both = rows.worded(rows.labels[row]), rows.worded(guesses[row])
            table.write([rank, *rows.names[row], *both, float(scores[row]), is_trained[row]])
            if rank <= _MOST_SHOWN:
                given, guess = map(shown, both)
                cards.append(Card(rows, row, "", f"{rank}. Labelled {given}, suggested {guess}"))
    write_page(out / "audit.html", f"Rows most likely to be mislabelled, by {by}", {"": cards})
    notice(f"Ranked {counted(len(scores), 'row')} in {out / 'audit.csv'}. See {out / 'audit.html'}")
