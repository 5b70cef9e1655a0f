"""What a family gives ``zoo audit``, and ``zoo explain`` by training rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo.errors import InputError
from zoo.training.findings import Picture

_MOST_OUTPUTS = 200_000_000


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
        """For :class:`LastLayer`."""
        return self.labels[:, None] == range(len(self.classes)) if self.classes else self.labels


def shown(label: str | float) -> str:
    return label if isinstance(label, str) else f"{label:.4g}"


def known_rows(model: Any, data: Path | None, options: Mapping[str, Any]) -> LabelledRows:
    """A predictor's labelled rows. If it cannot tell which it was trained on, none is marked."""
    usual = model.config.data
    if data is None and usual and not usual.exists():
        raise InputError(f"The model's training data is not at {usual}. Give --data.")
    rows: LabelledRows = model.labelled_rows(data, options)
    if rows.predicted.size > _MOST_OUTPUTS:
        raise InputError(
            f"{len(rows.labels):,} rows times {len(rows.classes):,} classes is past the limit of "
            f"{_MOST_OUTPUTS:,}. Give --data a part of them."
        )
    if "trained_on_one_in" in model.checkpoint.learned:
        return dataclasses.replace(rows, is_trained=np.zeros_like(rows.is_trained))
    return rows


def likeliest(predicted: np.ndarray) -> np.ndarray:
    return predicted.argmax(axis=1) if predicted.ndim == 2 else predicted
