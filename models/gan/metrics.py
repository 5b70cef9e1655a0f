"""How near two sets of feature vectors (count, size) are."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from zoo.scores import Scores

_NEIGHBOURS = 3
_ROWS_AT_ONCE = 1000


def compare(real: np.ndarray, made: np.ndarray) -> Scores:
    """A score is None where there are too few pictures for it."""
    scores: Scores = dict.fromkeys(["frechet", "kid", "precision", "recall"])
    if min(len(real), len(made)) > 1:
        scores |= {"frechet": frechet(real, made), "kid": kid(real, made)}
    if min(len(real), len(made)) > _NEIGHBOURS:
        scores |= {"precision": covered(made, real), "recall": covered(real, made)}
    return scores | {"count": len(real), "count_generated": len(made)}


def frechet(one: np.ndarray, other: np.ndarray) -> float:
    """Heusel et al., arXiv:1706.08500.

    With covariances AᵀA and BᵀB, the trace of the root of their product is the sum of the singular
    values of ABᵀ. So no root of a matrix is taken, and nothing can turn complex.
    """
    means = [own.mean(axis=0, dtype=float) for own in (one, other)]
    A, B = (
        np.linalg.qr(own - mean, "r") / np.sqrt(len(own) - 1)
        for own, mean in zip((one, other), means, strict=True)
    )
    spreads = (A**2).sum() + (B**2).sum() - 2 * np.linalg.svd(A @ B.T, compute_uv=False).sum()
    return max(float(np.square(means[0] - means[1]).sum() + spreads), 0.0)


def kid(one: np.ndarray, other: np.ndarray) -> float:
    """Bińkowski et al., arXiv:1801.01401, over all pairs. It is unbiased, so it may be below 0."""

    def total(a: np.ndarray, b: np.ndarray) -> float:
        return sum(float(_cubed(rows @ b.T, a.shape[1]).sum()) for rows in _blocks(a))

    def within(a: np.ndarray) -> float:
        own = _cubed(np.square(a).sum(axis=1), a.shape[1]).sum()
        return float(total(a, a) - own) / (len(a) * (len(a) - 1))

    one, other = one.astype(float), other.astype(float)
    return within(one) + within(other) - 2 * total(one, other) / (len(one) * len(other))


def covered(points: np.ndarray, by: np.ndarray) -> float:
    """The share that are as near to one of ``by`` as its third neighbour (arXiv:1904.06991)."""
    reach = neighbour_distances(by, _NEIGHBOURS)
    inside = (
        (own <= reach * (1 + 1e-5) + 1e-9).any(axis=1) for own in squared_distances(points, by)
    )
    return float(np.concatenate([*inside]).mean())


def neighbour_distances(points: np.ndarray, rank: int) -> np.ndarray:
    """Squared, from each to the one that is that near to it among the others."""
    blocks = squared_distances(points, points)
    return np.concatenate([np.partition(own, rank, axis=1)[:, rank] for own in blocks])


def squared_distances(points: np.ndarray, others: np.ndarray) -> Iterator[np.ndarray]:
    """In blocks of rows."""
    from sklearn.metrics.pairwise import euclidean_distances

    return (euclidean_distances(rows, others, squared=True) for rows in _blocks(points))


def _blocks(points: np.ndarray) -> list[np.ndarray]:
    return np.split(points, range(_ROWS_AT_ONCE, len(points), _ROWS_AT_ONCE))


def _cubed(products: np.ndarray, size: int) -> np.ndarray:
    base = products / size + 1
    return base * base * base
