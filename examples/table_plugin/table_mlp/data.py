"""A plain CSV file with a header, or the irises."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo import InputError


def read_rows(path: Path | None) -> list[dict[str, Any]]:
    if path is None:
        from sklearn.datasets import load_iris

        iris = load_iris()
        pairs = zip(iris.data, iris.target_names[iris.target].tolist(), strict=True)
        return [dict(zip(iris.feature_names, x, strict=True), label=y) for x, y in pairs]
    try:
        with open(path, newline="", encoding="utf-8-sig") as stream:
            rows = list(csv.DictReader(stream))
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    if not rows:
        raise InputError(f"{path} has no rows.")
    return rows


def numbers(rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> np.ndarray:
    try:
        return np.array([[row[name] for name in columns] for row in rows], np.float32)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"Each row needs a number in each of {list(columns)}: {error}.") from None


def labels(rows: Sequence[dict[str, Any]], column: str, classes: Sequence[str]) -> np.ndarray:
    if not all(row.get(column) in classes for row in rows):
        raise InputError(f"Each row needs one of {list(classes)} in the column {column!r}.")
    return np.array([classes.index(row[column]) for row in rows], np.int32)
