"""Scores over all molecules at once, in the user's units. Missing labels are left out."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

import numpy as np

from zoo.console import listed, warn
from zoo.datasets.labelled_molecules import LabelledMolecules
from zoo.datasets.targets import Target
from zoo.scores import Scores


def score(
    molecules: LabelledMolecules,
    predictions: Sequence[np.ndarray],
    intervals: Sequence[np.ndarray | None] = (),
    logarithmic: bool = False,
) -> Scores:
    """Each target's scores as ``rmse/<name>``, after their means over the targets that have one.

    A prediction is values (n,) or class probabilities (n, classes). An interval is its ends (2, n).
    """
    by_target = {}
    for index, (target, predicted) in enumerate(zip(molecules.targets, predictions, strict=True)):
        known = ~np.isnan(molecules.labels[:, index])
        truth = molecules.labels[known, index]
        if target.classes:
            scores = _score_classes(truth.astype(int), predicted[known])
        else:
            bounds = molecules.bounds[known, index]
            scores = _score_values(truth, errors(truth, bounds, predicted[known]))
            if logarithmic:
                logs = np.log10([truth, predicted[known]])
                own = _score_values(logs[0], errors(logs[0], bounds, logs[1]))
                scores |= {f"{key}_log10": value for key, value in own.items()}
            if intervals and (ends := intervals[index]) is not None:
                scores["coverage"] = _coverage(truth, bounds, ends[:, known])
        by_target[target.name] = scores | {"count": len(truth)}
    overall: Scores = {}
    for key in dict.fromkeys(
        key for scores in by_target.values() for key in scores if key != "count"
    ):
        defined = [value for scores in by_target.values() if (value := scores.get(key)) is not None]
        overall[key] = sum(defined) / len(defined) if defined else None
    overall["count"] = len(molecules)
    return overall | {
        f"{key}/{name}": value
        for name, scores in by_target.items()
        for key, value in scores.items()
    }


def over_folds(folds: Sequence[Scores], spread: bool = True) -> Scores:
    """Means, with their sample standard deviations as ``rmse_std``. Counts are added up."""
    if len(folds) < 2:
        return folds[0] if folds else {}
    scores: Scores = {}
    for key in folds[0]:
        values, (name, slash, target) = (
            [v for own in folds if (v := own[key]) is not None],
            key.partition("/"),
        )
        if name == "count":
            scores[key] = sum(values)
            continue
        scores[key] = statistics.fmean(values) if values else None
        if spread:
            scores[f"{name}_std{slash}{target}"] = (
                float(np.std(values, ddof=1)) if values[1:] else None
            )
    return scores


def has_roc_auc_alone(molecules: LabelledMolecules) -> bool:
    """Whether all targets are classes, and at least one has two of them here."""
    varied = (len(np.unique(column[~np.isnan(column)])) > 1 for column in molecules.labels.T)
    return all(target.classes for target in molecules.targets) and any(varied)


def warn_of_undefined(scores: Scores, targets: Sequence[Target]) -> None:
    for key, reason in ("roc_auc", "fewer than two classes"), ("rmse", "no labels"):
        names = [target.name for target in targets if f"{key}/{target.name}" in scores]
        if undefined := [name for name in names if scores[f"{key}/{name}"] is None]:
            counted = len(names) - len(undefined)
            mean = f" Its mean counts {counted} of {len(names)} targets." if counted else ""
            warn(f"{key} is undefined for {listed(undefined)}, with {reason} here.{mean}")


def trivial_predictions(train: LabelledMolecules, count: int) -> list[np.ndarray]:
    """The training mean, or the classes' shares in training, for every molecule."""
    predictions = []
    for target, column in zip(train.targets, train.labels.T, strict=True):
        known = column[~np.isnan(column)]
        if target.classes:
            shares = np.bincount(known.astype(int), minlength=len(target.classes)) / len(known)
            predictions.append(np.tile(shares, (count, 1)))
        else:
            predictions.append(np.full(count, known.mean()))
    return predictions


def errors(truth: np.ndarray, bounds: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Predicted less measured; 0 on the right side of a bound."""
    difference = predicted - truth
    return np.where(difference * bounds > 0, 0, difference)


def _coverage(truth: np.ndarray, bounds: np.ndarray, ends: np.ndarray) -> float | None:
    """A bound is covered if the interval reaches its side."""
    if not len(truth) or np.isnan(ends).any():
        return None
    return float(np.mean(((ends[0] <= truth) | (bounds > 0)) & ((truth <= ends[1]) | (bounds < 0))))


def _score_values(truth: np.ndarray, error: np.ndarray) -> Scores:
    if not len(truth):
        return dict.fromkeys(["rmse", "mae", "r2"])
    squared = float(np.mean(error**2))
    r2 = 1 - squared / float(truth.var()) if np.ptp(truth) and truth.var() else None
    return {"rmse": math.sqrt(squared), "mae": float(np.mean(abs(error))), "r2": r2}


def _score_classes(truth: np.ndarray, probabilities: np.ndarray) -> Scores:
    """With more than two classes, the areas are means of each class against the rest."""
    from sklearn.metrics import average_precision_score, roc_auc_score

    scores: Scores = dict.fromkeys(["roc_auc", "prc_auc", "accuracy"])
    if not len(truth) or not np.isfinite(probabilities).all():
        return scores
    present = np.unique(truth)
    if len(present) > 1:
        positives = [1] if probabilities.shape[1] == 2 else present
        for key, area in ("roc_auc", roc_auc_score), ("prc_auc", average_precision_score):
            scores[key] = float(np.mean([area(truth == c, probabilities[:, c]) for c in positives]))
    scores["accuracy"] = float(np.mean(probabilities.argmax(axis=1) == truth))
    return scores
