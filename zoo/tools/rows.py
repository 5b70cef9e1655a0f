"""What a family gives ``zoo audit``, and ``zoo explain`` by training rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.training.findings import Picture


@dataclass(frozen=True, kw_only=True)
class Rows:
    """n usable rows.

    Attributes:
        columns, names: What the user knows each by, such as a file and a line: n lists of values.
        features: (n, d): what the last layer sees.
        predicted: Each class's probability (n, classes), or a number (n,).
        show: From a row's index to a picture or a text.
        failed: The names of the rows that could not be read, each with the reason after them.
    """

    columns: Sequence[str]
    names: Sequence[Sequence[Any]]
    features: np.ndarray
    predicted: np.ndarray
    show: Callable[[int], Picture | str]
    failed: Sequence[Sequence[Any]] = ()


@dataclass(frozen=True, kw_only=True)
class LabelledRows(Rows):
    """``labels`` (n,) index ``classes``, or are numbers if there are none. ``is_trained`` (n,)."""

    labels: np.ndarray
    classes: Sequence[str]
    is_trained: np.ndarray

    def worded(self, value: Any) -> str | float:
        return self.classes[int(value)] if self.classes else float(value)

    def targets(self) -> np.ndarray:
        return np.eye(len(self.classes))[self.labels.astype(int)] if self.classes else self.labels


def likeliest(predicted: np.ndarray) -> np.ndarray:
    return predicted.argmax(axis=1) if predicted.ndim == 2 else predicted
