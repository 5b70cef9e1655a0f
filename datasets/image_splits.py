"""Cutting from the training pictures whichever parts the data does not give."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zoo.console import counted, warn
from zoo.datasets.image_items import Item
from zoo.datasets.splits import PARTS, TEST, TRAIN, VALID, Indices, group_rows, split_at_random


def cut_from_train(
    items: Sequence[Item],
    digests: np.ndarray,
    sizes: Sequence[float],
    seed: int,
    most_for_validation: int | None,
    labels: Indices | None = None,
) -> Indices:
    """Each picture's part. Copies of a picture, and pictures of one group, stay together.

    With ``labels`` the cut is made class by class, and train keeps some of each.
    """
    parts = np.array([item.part or TRAIN for item in items], np.intp)
    if not len(pool := np.flatnonzero(parts == TRAIN)):
        return parts
    given = [part for part in (VALID, TEST) if part in parts]
    shares = np.array([0 if part in given else size for part, size in enumerate(sizes)], float)
    shares /= shares.sum()
    if most_for_validation:
        spared = max(shares[VALID] - most_for_validation / len(pool), 0)
        shares += (spared, -spared, 0)
    groups = group_rows(digests[pool].tolist(), [items[row].group for row in pool.tolist()])
    strata = None if labels is None else labels[pool]
    cut = split_at_random(groups, shares, seed, strata)
    if strata is not None:
        classes, first_rows = np.unique(strata, return_index=True)
        absent = first_rows[~np.isin(classes, strata[cut == TRAIN])]
        cut[np.isin(groups, groups[absent])] = TRAIN
    parts[pool] = cut
    for part in given:
        if copies := int(np.isin(digests[parts == part], digests[parts == TRAIN]).sum()):
            warn(
                f"Train holds a copy of {counted(copies, 'picture')} of the {PARTS[part]} part, "
                "which will flatter the scores."
            )
    return parts
