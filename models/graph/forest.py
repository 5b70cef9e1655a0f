"""A random forest on fingerprints, which a chemist would try first. The report compares with it."""

from __future__ import annotations

import numpy as np

from zoo.datasets.labelled_molecules import LabelledMolecules
from zoo.models.graph.domain import fingerprints

TREES = 100
_MOST_ROWS, _MOST_TREES_IN_ALL = 10_000, 1500


def forest_predictions(
    train: LabelledMolecules, test: LabelledMolecules, logarithmic: bool, seed: int, threads: int
) -> list[np.ndarray]:
    """As ``Outputs.decode`` gives them. It has the model's descriptors and extra columns too."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    trees = max(min(TREES, _MOST_TREES_IN_ALL // len(train.targets)), 10)
    order, x_test, predictions = (
        np.random.default_rng(seed).permutation(len(train)),
        _inputs(test),
        [],
    )
    for target, labels in zip(train.targets, train.labels.T, strict=True):
        rows = order[~np.isnan(labels[order])][:_MOST_ROWS]
        x, y = _inputs(train.take(rows)), labels[rows]
        if target.classes:
            forest = RandomForestClassifier(trees, random_state=seed, n_jobs=threads).fit(x, y)
            shares = np.zeros((len(test), len(target.classes)))
            shares[:, forest.classes_.astype(int)] = forest.set_params(n_jobs=1).predict_proba(
                x_test
            )
            predictions.append(shares)
        else:
            forest = RandomForestRegressor(
                trees, max_features=0.1, random_state=seed, n_jobs=threads
            )
            values = (
                forest.fit(x, np.log10(y) if logarithmic else y)
                .set_params(n_jobs=1)
                .predict(x_test)
            )
            predictions.append(10**values if logarithmic else values)
    return predictions


def _inputs(part: LabelledMolecules) -> np.ndarray:
    bits = np.unpackbits(fingerprints(part.molecules), axis=1).reshape(len(part), -1)
    descriptors = [
        [m.descriptors for m in row if m.descriptors is not None] for row in part.molecules
    ]
    numbers = np.c_[np.reshape(descriptors, (len(part), -1)), part.extras]
    return np.hstack([bits, np.nan_to_num(numbers).clip(-1e30, 1e30)], dtype=np.float32)
