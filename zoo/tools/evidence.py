"""``zoo explain --by influence|representer``: the training rows behind each prediction."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo import catalog, settings
from zoo.config import EvidenceOptions
from zoo.console import counted, listed, notice, warn
from zoo.datasets.classes import find_class
from zoo.datasets.output import open_results
from zoo.errors import InputError
from zoo.predictor import Predictor, entry_of
from zoo.progress import Progress
from zoo.tools.explanations import check_folder
from zoo.tools.last_layer import LastLayer
from zoo.tools.rows import LabelledRows, known_rows, likeliest, shown
from zoo.tools.rows_page import Card, write_page

_FAITHFUL = 0.8
_MOST_SHOWN, _MOST_A_SIDE = 50, 10


def explain(
    model: Predictor, inputs: Sequence[Path], out: Path, options: Mapping[str, Any]
) -> None:
    """Writes ``rows.csv`` and ``rows.html``. Options that are not ours go to the family."""
    ours = settings.describe(EvidenceOptions)
    chosen = settings.build(EvidenceOptions, {k: v for k, v in options.items() if k in ours})
    others = {name: value for name, value in options.items() if name not in ours}
    check_folder(out, inputs)
    asked = model.asked_rows(inputs, others)
    if not asked.names:
        raise InputError(f"No input can be explained: {listed(own[-1] for own in asked.failed)}.")
    target = {name: value for name, value in others.items() if name == "target"}
    try:
        known = known_rows(model, chosen.data, _as_in_training(model) | target)
    except InputError:
        if chosen.data is None:
            raise
        known = known_rows(model, chosen.data, target)  # It may have been saved in another form.
    wanted = None if chosen.label is None else find_class(known.classes, chosen.label)
    rows = _training_rows(known)
    scores_for = _method(known, rows, chosen.by)
    sides = ("supports", "opposes") if known.classes else ("raises", "lowers")
    columns = [*asked.columns, "explained", "effect", "rank", "score"]
    columns += [*(f"train_{name}" for name in [*known.columns, "label"]), "error"]
    sections: dict[str, list[Card]] = {}
    with (
        open_results(out / "rows.csv", columns) as table,
        Progress("explained", "inputs", len(asked.names)) as progress,
    ):
        for at, value in enumerate(likeliest(asked.predicted)):
            label = value if wanted is None else wanted
            scores = scores_for(asked.features[at], int(label) if known.classes else 0)
            cards = [Card(asked, at, "input", f"explained: {shown(known.worded(label))}")]
            for side, sign in zip(sides, (1, -1), strict=True):
                best = np.argsort(-sign * scores, kind="stable")[: chosen.top]
                for rank, row in enumerate(best[sign * scores[best] > 0], 1):
                    given = known.worded(known.labels[rows[row]])
                    found = side, rank, float(scores[row]), *known.names[rows[row]], given
                    table.write([*asked.names[at], known.worded(label), *found, None])
                    text = f"{side} by {abs(scores[row]):.2g}; label: {shown(given)}"
                    cards += [Card(known, rows[row], side, text)] * (rank <= _MOST_A_SIDE)
            if at < _MOST_SHOWN:
                sections[f"Input {at + 1}"] = cards
            progress.update(at + 1)
        for *names, problem in asked.failed:
            table.write([*names, *[None] * (len(columns) - len(names) - 1), problem])
    write_page(out / "rows.html", f"Training rows behind each prediction, by {chosen.by}", sections)
    notice(f"Explained {counted(len(asked.names), 'input')}. See {out / 'rows.html'}")
    if asked.failed:
        warn(f"Could not read {counted(len(asked.failed), 'input')}. See the end of rows.csv.")


def _as_in_training(model: Predictor) -> dict[str, Any]:
    """How the run read its data, which holds for a moved copy too."""
    names = settings.describe(catalog.resolve(entry_of(model.checkpoint).audit_options))
    return {name: value for name in names if (value := getattr(model.config, name, None))}


def _training_rows(known: LabelledRows) -> np.ndarray:
    if not known.is_trained.any():
        warn("The checkpoint does not show which of these rows it was trained on, so all count.")
        return np.arange(len(known.labels))
    return np.flatnonzero(known.is_trained)


def _method(known: LabelledRows, rows: np.ndarray, by: str) -> Callable[[Any, int], np.ndarray]:
    """Numbers are fitted as standard scores, and their effects given in the user's units."""
    targets = (known.targets() if by == "influence" else known.predicted)[rows]
    mean, spread = (0, 1) if known.classes else (targets.mean(), targets.std() or 1)
    layer = LastLayer(known.features[rows], (targets - mean) / spread)
    with np.errstate(all="ignore"):
        both = layer.predict(known.features[rows]), known.predicted[rows]
        likeness = np.corrcoef([own.ravel() for own in both])[0, 1]
    (notice if likeness >= _FAITHFUL else warn)(
        f"Fitted the last layer again on {counted(len(rows), 'training row')}. Its predictions "
        f"correlate with the model's at {likeness:.3f}."
    )
    return lambda features, label: getattr(layer, by)(features, label) * spread
