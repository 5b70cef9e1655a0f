"""What a finished molecule run shows: its scores beside a forest's, and its test predictions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.console import notice
from zoo.datasets.labelled_molecules import Parts
from zoo.datasets.output import open_results, unique_names
from zoo.device import usable_cores
from zoo.models.graph import metrics, pictures
from zoo.models.graph.assessor import Assessor
from zoo.models.graph.forest import forest_predictions
from zoo.scores import Scores, shown_score
from zoo.training import Findings


def findings(
    folds: Sequence[Parts], assessors: Sequence[Assessor], config: Any, folder: Path
) -> Findings:
    first, pairs = folds[0], list(zip(folds, assessors, strict=True))
    scores = metrics.over_folds([own.score(parts.test) for parts, own in pairs])
    if len(first.test):
        metrics.warn_of_undefined(scores, first.test.targets)
        if scores.get("coverage", 0) is None:
            notice("There are no intervals, as they need at least 9 validation rows with a label.")
        _write_predictions(folder / "test_predictions.csv", pairs)
    names = {"test": "test", "validation": "valid", "training": "train"}
    name = next(name for name, part in names.items() if len(getattr(first, part)))
    shown = [getattr(parts, names[name]) for parts in folds]
    raw = [
        own.guess(part.molecules, part.extras).raw.mean(axis=0)
        for part, own in zip(shown, assessors, strict=True)
    ]
    outputs = assessors[0].outputs
    trivial = [
        metrics.score(
            own.test,
            metrics.trivial_predictions(own.train, len(own.test)),
            logarithmic=config.transform == "log10",
        )
        for own in folds
    ]
    kinds = dict.fromkeys("class shares" if own.classes else "mean" for own in first.train.targets)
    sizes = f"{len(first.train):,} train, {len(first.valid):,} valid, {len(first.test):,} test"
    return Findings(
        scores=scores,
        baseline=metrics.over_folds(trivial),
        baseline_name=f"the training {' or '.join(kinds)}",
        peers=_forest(folds, config) if config.forest and len(first.test) else {},
        facts={"Molecules": f"{sizes} ({first.method})"},
        galleries=pictures.galleries(
            name, shown[0].joined(*shown[1:]), outputs.heads, outputs.decode(np.concatenate(raw))
        ),
    )


def _forest(folds: Sequence[Parts], config: Any) -> dict[str, Scores]:
    logarithmic, threads, found = config.transform == "log10", config.threads or usable_cores(), []
    for parts in folds:
        predictions = forest_predictions(parts.train, parts.test, logarithmic, config.seed, threads)
        found.append(metrics.score(parts.test, predictions, logarithmic=logarithmic))
    scores = metrics.over_folds(found)
    shown = ", ".join(
        f"{key} {shown_score(scores[key])}"
        for key in ("rmse", "rmse_log10", "roc_auc")
        if key in scores
    )
    notice(f"A fingerprint forest, on the same split: {shown}")
    return {"a fingerprint forest": scores}


def _write_predictions(path: Path, pairs: Sequence[tuple[Parts, Assessor]]) -> None:
    own_columns, has_folds = pairs[0][0].test.columns, len(pairs) > 1
    names = unique_names(own_columns, [*["fold"] * has_folds, *pairs[0][1].column_names()])
    with open_results(path, [*own_columns, *names]) as table:
        for fold, (parts, assessor) in enumerate(pairs, 1):
            columns = (
                values for _, values in assessor.columns(parts.test.molecules, parts.test.extras)
            )
            for cells, *predicted in zip(parts.test.cells, *columns, strict=True):
                table.write([*cells, *[fold] * has_folds, *predicted])
