"""Scores: a flat mapping such as ``{"rmse": 0.6, "rmse/logS": 0.6, "r2": None, "count": 113}``."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

Scores = dict[str, float | None]


def finite_scores(scores: Mapping[str, Any]) -> Scores:
    """Plain numbers, with None for any that is not finite. A text, such as a name, stays."""
    numbers = {
        key: value if value is None or type(value) in (int, str) else float(value)
        for key, value in scores.items()
    }
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in numbers.items()
    }


def shown_score(value: float | str | None) -> str:
    """A count in full, and any other score to four figures."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return "undefined"
    return f"{value:,.0f}" if isinstance(value, int) or 1e3 <= abs(value) < 1e9 else f"{value:#.4g}"


def score_table(scores: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The overall scores, and those of each target or stem if there are several."""
    by_name: dict[str, dict[str, Any]] = {}
    for key, value in scores.items():
        metric, slash, name = key.partition("/")
        if slash:
            by_name.setdefault(name, {})[metric] = value
    overall = {key: value for key, value in scores.items() if "/" not in key}
    return overall, by_name if len(by_name) > 1 else {}
