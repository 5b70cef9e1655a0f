"""Dealing rows into training, validation and test parts, with related rows kept together.

A split is an array that holds, for each row, an index into ``PARTS``. Groups are arrays of
integers, counted from 0 in order of first appearance.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from zoo.datasets.cells import is_missing
from zoo.datasets.columns import fold, words
from zoo.errors import InputError

Indices = NDArray[np.intp]

PARTS = ("train", "valid", "test")
TRAIN, VALID, TEST = range(3)
PART_SPELLINGS = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["valid", "val", "validation", "validate", "dev"], VALID),
    **dict.fromkeys(["test", "testing"], TEST),
}
_QUANTILES, _OFFERS_TRIED = 10, 50


def part_named(name: str, spellings: Mapping[str, int] = PART_SPELLINGS) -> int | None:
    """The part that a file or folder is named for. None for several, as in ``train_val``."""
    parts = {spellings[word] for word in words(name) if word in spellings}
    return parts.pop() if len(parts) == 1 else None


def part_in(cell: str) -> int | None:
    """What a cell of a split column says."""
    return PART_SPELLINGS.get(fold(cell).rstrip("."))


def group_in(cell: str) -> str | None:
    """What a cell of a group column says."""
    return None if is_missing(cell) else fold(cell)


def checked_shares(sizes: Sequence[float]) -> NDArray[np.float64]:
    """Three shares that add up to 1, from fractions or percentages."""
    total = sum(sizes)
    adds_up = any(math.isclose(total, whole, rel_tol=0.011) for whole in (1, 100))
    if len(sizes) != 3 or not adds_up or min(sizes) < 0 or sizes[TRAIN] == 0:
        raise InputError(
            f"--split-sizes {' '.join(f'{size:g}' for size in sizes)}: give the shares of train, "
            "valid and test, adding up to 1, such as 0.8 0.1 0.1. Only the last two may be 0."
        )
    return np.array(sizes, float) / total


def group_rows(*keys: Sequence[Hashable | None]) -> Indices:
    """Join the rows that share a value in any of ``keys``. None joins nothing."""
    leaders = list(range(len(keys[0])))

    def leader(row: int) -> int:
        while leaders[row] != row:
            leaders[row] = leaders[leaders[row]]
            row = leaders[row]
        return row

    for key in keys:
        first_rows: dict[Hashable, int] = {}
        for row, value in enumerate(key):
            if value is not None:
                first, second = sorted((leader(row), leader(first_rows.setdefault(value, row))))
                leaders[second] = first
    return np.unique([leader(row) for row in range(len(leaders))], return_inverse=True)[1]


def split_largest_first(groups: Indices, shares: NDArray[np.float64]) -> Indices:
    """Large groups go to train and rare ones to test, as in OGB's scaffold split."""
    sizes = np.bincount(groups)
    limits = np.cumsum(shares) * len(groups) + 1e-9
    wanted = np.flatnonzero(shares).tolist()
    counts = [0, 0, 0]
    parts = np.empty(len(sizes), np.intp)
    for group in np.argsort(sizes, kind="stable")[::-1]:
        fitting = (p for p in wanted if sum(counts[: p + 1]) + sizes[group] <= limits[p])
        parts[group] = part = next(fitting, wanted[-1])
        counts[part] += sizes[group]
    return parts[groups]


def with_both_classes(groups: Indices, parts: Indices, labels: NDArray[np.float64]) -> Indices:
    """Where a part has one class of a target, it gets the smallest group with another that can go.

    A group can go if its own part keeps two classes of that target, and no fewer of any other.
    """

    def variety(rows: NDArray[np.bool_], own: NDArray[np.float64] = labels) -> NDArray[np.intp]:
        """Each column's number of classes, up to 2."""
        low = np.fmin.reduce(own[rows], initial=np.inf)
        high = np.fmax.reduce(own[rows], initial=-np.inf)
        return np.asarray(low <= high, np.intp) + np.asarray(low < high, np.intp)

    parts, sizes = parts.copy(), np.bincount(groups)[groups]
    for column, part in itertools.product(labels.T, np.unique(parts)):
        while (known := variety(parts == part, column)) < 2:
            is_new = ~np.isnan(column) & ~np.isin(column, column[parts == part])
            offers = np.flatnonzero(is_new & (sizes <= max((parts == part).sum(), 1)))
            for row in offers[np.lexsort((sizes[offers], parts[offers] != TRAIN))][:_OFFERS_TRIED]:
                giver, moved = parts == parts[row], groups == groups[row]
                left = giver & ~moved
                if variety(left, column) == 2 and (variety(left) >= variety(giver)).all():
                    parts[moved] = part
                    break
            if variety(parts == part, column) == known:
                break
    return parts


def deal_folds(groups: Indices, count: int, seed: int, strata: Indices) -> Indices:
    """Each row's fold. Large groups come first, then a stratum at a time, to the smallest fold."""
    sizes, group_strata = np.bincount(groups), np.full(groups.max() + 1, strata.max())
    np.minimum.at(group_strata, groups, strata)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    filled, folds = np.zeros(count, np.intp), np.empty(len(sizes), np.intp)
    for group in np.lexsort((shuffled, group_strata, -sizes)):
        folds[group] = filled.argmin()
        filled[folds[group]] += sizes[group]
    return folds[groups]


def split_at_random(
    groups: Indices, shares: NDArray[np.float64], seed: int, strata: Indices | None = None
) -> Indices:
    """Deal shuffled groups, a stratum at a time, each to the part that is furthest behind.

    A part with a share is left empty only if there are too few groups to go round.
    """
    sizes = np.bincount(groups)
    order = np.random.default_rng(seed % 2**64).permutation(len(sizes))
    if strata is not None:
        group_strata = np.full(len(sizes), strata.max())
        np.minimum.at(group_strata, groups, strata)
        order = order[np.argsort(group_strata[order], kind="stable")]
    wanted = np.flatnonzero(shares).tolist()
    owed = np.zeros(3)
    parts = np.empty(len(sizes), np.intp)
    for group in order:
        owed += shares * sizes[group]
        parts[group] = part = max(wanted, key=owed.__getitem__)
        owed[part] -= sizes[group]
    for part in wanted:
        group_counts = np.bincount(parts, minlength=3)
        donor = group_counts.argmax()
        if not group_counts[part] and (group_counts[donor] > 1 or part == TRAIN):
            spare = order[parts[order] == donor]
            parts[spare[sizes[spare].argmin()]] = part
    return parts[groups]


def stratify(labels: NDArray[np.float64], is_categorical: Sequence[bool]) -> Indices:
    """Each row's rarest class or quantile among its targets. The rarest stratum is number 0."""
    bins, last = np.full(labels.shape, -1), -1
    for target, column in enumerate(labels.T):
        known = ~np.isnan(column)
        values = column[known]
        if len(values) and not is_categorical[target]:
            edges = np.quantile(values, np.linspace(0, 1, _QUANTILES + 1)[1:-1])
            values = np.searchsorted(edges, values)
        bins[known, target] = last + 1 + values
        last = bins[:, target].max(initial=last)
    _, inverse, counts = np.unique(bins.ravel(), return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(counts, kind="stable"))[inverse].reshape(labels.shape)
    strata: Indices = np.where(bins < 0, len(counts), ranks).min(axis=1)
    return strata
