"""An interval for each prediction, calibrated on the validation rows.

A number gets a split-conformal one (Lei et al., arXiv:1604.04173), wider where the members disagree
and where the molecule is unlike those of training. The probability of one of two classes gets a
Venn-Abers one (Vovk and Petej, arXiv:1211.0025).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from zoo.models.graph.metrics import errors
from zoo.models.graph.outputs import Head, Outputs

COVERAGE = 0.9
_FARTHEST = 1.5  # Less the similarity, it scales an interval.
_GRID = 200


class Guess(NamedTuple):
    """The members' ``raw`` outputs (members, rows, outputs), and each row's ``similarity``.

    ``together`` is how many members in a row were trained on the same fold.
    """

    raw: np.ndarray
    similarity: np.ndarray
    together: int

    def spreads(self, output: int) -> np.ndarray:
        """Within folds, as only that can be calibrated."""
        shape = len(self.raw) // self.together, self.together, self.raw.shape[1]
        return self.raw[..., output].reshape(shape).std(axis=1).mean(axis=0)


def calibrate(
    outputs: Outputs, guess: Guess, labels: np.ndarray, bounds: np.ndarray, folds: np.ndarray
) -> dict[str, np.ndarray]:
    """For each target: its outputs, their errors or labels, spreads, similarities and folds."""
    found = {}
    for at, head in enumerate(outputs.heads):
        known, own = ~np.isnan(labels[:, at]), guess.raw[..., head.span.start]
        mean, truth = own.mean(axis=0), labels[:, at]
        if not head.target.classes:
            truth = abs(errors(head.standardised(truth), bounds[:, at], mean))
        rows = np.nan_to_num([mean, truth, guess.spreads(head.span.start), guess.similarity, folds])
        found[f"calibration/{at}"] = rows[:, known].astype(np.float32)
    return found


def of_fold(learned: Mapping[str, np.ndarray], fold: int) -> dict[str, np.ndarray]:
    """Other folds' validation rows may be this one's test rows."""
    calibrations = (item for item in learned.items() if item[0].startswith("calibration/"))
    return {name: rows[:, rows[4] == fold] for name, rows in calibrations}


class Intervals:
    def __init__(
        self, outputs: Outputs, learned: Mapping[str, np.ndarray], coverage: float
    ) -> None:
        self._coverage = coverage
        self._calibrations = {
            head: learned[f"calibration/{at}"][:4].astype(float)
            for at, head in enumerate(outputs.heads)
            if f"calibration/{at}" in learned and len(head.target.classes) < 3
        }
        self._curves = functools.cache(self._venn_abers)

    def __contains__(self, head: Head) -> bool:
        return head in self._calibrations

    def __call__(self, head: Head, guess: Guess) -> np.ndarray:
        """Low and high ends (2, rows), in the user's units. NaN if too few rows calibrate it."""
        own, (_, misses, spreads, similarities) = (
            guess.raw[..., head.span.start],
            self._calibrations[head],
        )
        rank = math.ceil((len(misses) + 1) * self._coverage - 1e-9)
        if rank > len(misses):
            return np.full((2, own.shape[1]), np.nan)
        if head.target.classes:
            grid, low, high = self._curves(head)
            above = grid.searchsorted(own.mean(axis=0))
            return np.array([np.r_[0, low][above], np.r_[high, 1][above]])

        def scale(spread: np.ndarray, similarity: np.ndarray) -> np.ndarray:
            return (spread + misses.mean() + 1e-9) * (_FARTHEST - similarity)

        factor = np.sort(misses / scale(spreads, similarities))[rank - 1]
        reach = factor * scale(guess.spreads(head.span.start), guess.similarity)
        return head.in_units(own.mean(axis=0) + np.array([-reach, reach]))

    def _venn_abers(self, head: Head) -> np.ndarray:
        """Some scores, and the isotonic fit at each if a row there were of either class."""
        from scipy.optimize import isotonic_regression

        scores, labels = self._calibrations[head][
            :2, self._calibrations[head][0].argsort(kind="stable")
        ]
        grid = np.unique(np.quantile(scores, np.linspace(0, 1, _GRID)))
        fits = [
            [
                isotonic_regression(np.insert(labels, at, label)).x[at]
                for at in scores.searchsorted(grid, side)
            ]
            for label, side in ((0, "left"), (1, "right"))
        ]
        return np.array([grid, *fits])
