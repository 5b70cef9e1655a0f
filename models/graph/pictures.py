"""The report's pictures: parity and ROC plots, and the worst-predicted molecules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.datasets.labelled_molecules import LabelledMolecules
from zoo.models.graph.drawings import drawing
from zoo.models.graph.metrics import errors
from zoo.models.graph.outputs import Head
from zoo.training import Picture

_MOST_PLOTS = 12
_MOST_CLASSES = 8
_WORST = 9


def galleries(
    part: str,
    molecules: LabelledMolecules,
    heads: Sequence[Head],
    predictions: Sequence[np.ndarray],
) -> dict[str, list[Picture]]:
    plots = []
    for index, (head, predicted) in enumerate(zip(heads[:_MOST_PLOTS], predictions, strict=False)):
        known = ~np.isnan(molecules.labels[:, index])
        truth = molecules.labels[known, index]
        if not head.target.classes and known.any():
            plots.append(_parity(head, truth, molecules.bounds[known, index], predicted[known]))
        elif len(np.unique(truth)) > 1:
            plots.append(_roc(head, truth, predicted[known]))
    which = f", for the first {_MOST_PLOTS} targets" if len(heads) > _MOST_PLOTS else ""
    return {
        f"Predictions on the {part} part{which}": plots,
        f"The worst-predicted molecules of the {part} part": _worst(molecules, heads, predictions),
    }


def _parity(head: Head, truth: np.ndarray, bounds: np.ndarray, predicted: np.ndarray) -> Picture:
    def draw(axes: Any) -> None:
        ends = min(truth.min(), predicted.min()), max(truth.max(), predicted.max())
        axes.plot(ends, ends, color="0.6", linewidth=1)
        for bound, marker in (0, "o"), (1, ">"), (-1, "<"):
            if (own := bounds == bound).any():
                style = {"s": 16, "alpha": 0.6, "linewidths": 0, "rasterized": len(truth) > 2000}
                axes.scatter(truth[own], predicted[own], marker=marker, **style)
        scale = "log" if head.is_logarithmic else "linear"
        axes.set(xlabel="measured", ylabel="predicted", xscale=scale, yscale=scale)

    return Picture.plot(draw, [head.target.name, *["Triangles are bounds."] * bool(bounds.any())])


def _roc(head: Head, truth: np.ndarray, probabilities: np.ndarray) -> Picture:
    from sklearn.metrics import auc, roc_curve

    classes = head.target.classes
    shown = [1] if len(classes) == 2 else np.unique(truth).astype(int)[:_MOST_CLASSES]

    def draw(axes: Any) -> None:
        axes.plot([0, 1], [0, 1], color="0.6", linewidth=1)
        for index in shown:
            false, true, _ = roc_curve(truth == index, probabilities[:, index])
            axes.plot(
                false, true, label=f"class {classes[index][:24]!r}: area {auc(false, true):.3f}"
            )
        axes.set(xlabel="false positive rate", ylabel="true positive rate")
        axes.legend(loc="lower right")

    return Picture.plot(draw, [head.target.name])


def _worst(
    molecules: LabelledMolecules, heads: Sequence[Head], predictions: Sequence[np.ndarray]
) -> list[Picture]:
    """By error in training deviations, or by the probability denied to the true class."""
    misses = np.full(molecules.labels.shape, -1.0)
    for index, (head, predicted) in enumerate(zip(heads, predictions, strict=True)):
        rows = np.flatnonzero(~np.isnan(molecules.labels[:, index]))
        truth = molecules.labels[rows, index]
        if head.target.classes:
            misses[rows, index] = 1 - predicted[rows, truth.astype(int)]
        else:
            truth, own = map(head.standardised, (truth, predicted[rows]))
            misses[rows, index] = abs(errors(truth, molecules.bounds[rows, index], own))
    pictures = []
    for row in np.argsort(-misses.max(axis=1), kind="stable")[:_WORST]:
        index = misses[row].argmax()
        target, truth, predicted = (
            heads[index].target,
            molecules.labels[row, index],
            predictions[index][row],
        )
        if target.classes:
            verdict = (
                f"is {target.classes[int(truth)]}, given probability {predicted[int(truth)]:.2g}"
            )
        else:
            bound = ("", ">", "<")[molecules.bounds[row, index]]
            verdict = f"measured {bound}{truth:.4g}, predicted {predicted:.4g}"
        caption = [
            f"{target.name}: {verdict}",
            f"{molecules.path.name}, line {molecules.lines[row]}",
            molecules.smiles[row][:160],
        ]
        pictures.append(Picture(_drawing(molecules.smiles[row]), caption=caption))
    return pictures


def _drawing(smiles: str) -> bytes:
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        return drawing(Chem.MolFromSmiles(smiles.replace(" ", ".")))
