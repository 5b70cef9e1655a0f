"""The Python face of every classifier, whatever it reads."""

from __future__ import annotations

import abc
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zoo.console import counted, warn
from zoo.errors import InputError
from zoo.predictor import Predictor


class Classifier(Predictor):
    """A predictor with one set of classes. One input stands for a list of one."""

    @property
    def classes(self) -> tuple[str, ...]:
        """In the order of the link's outputs."""
        return tuple(self.checkpoint.learned["classes"])

    def predict(self, inputs: Any, /, *, strict: bool = False) -> list[str | None]:
        """Each one's class. A bad one gives None and a warning, or with ``strict`` an error."""
        classes, shares = self.classes, self.probabilities(inputs, strict=strict)
        return [None if np.isnan(row[0]) else classes[row.argmax()] for row in shares]

    def probabilities(self, inputs: Any, /, *, strict: bool = False) -> np.ndarray:
        """An array (inputs, classes). A bad one gives a row of NaN, as in ``predict``."""
        rows, problems, blank = [], [], [np.nan] * len(self.classes)
        for problem, shares in self._shares(inputs):
            if problem and strict:
                raise InputError(f"Cannot classify {problem}.")
            problems += [problem] * bool(problem)
            rows.append(np.array(blank if problem else shares))
        if problems:
            warn(f"No prediction for {counted(len(problems), 'input')}; see {problems[0]}.")
        return np.array(rows, float).reshape(-1, len(blank))

    @abc.abstractmethod
    def _shares(self, inputs: Any) -> Iterator[tuple[str, Sequence[Any]]]:
        """For each input, its name and problem or else "", and each class's probability."""
