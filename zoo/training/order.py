"""Which examples a step sees: a function of the seed and the step, so nothing needs saving."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np


class Share(NamedTuple):
    """Slice ``number`` of ``total`` equal slices of a step's batch."""

    number: int = 0
    total: int = 1

    def of(self, size: int) -> slice:
        """This share's rows in a batch of ``size``. Empty if the batch is too small to go round."""
        return slice(size * self.number // self.total, size * (self.number + 1) // self.total)

    def within(self, outer: Share, size: int) -> slice:
        """The same rows, counted from the start of a share that holds this one."""
        rows, start = self.of(size), outer.of(size).start
        return slice(rows.start - start, rows.stop - start)


def shuffled_stream(count: int, seed: int, places: range) -> np.ndarray:
    """The examples at those places in an endless row of epochs, each in an order of its own."""
    epochs, within = np.divmod(np.array(places, np.int64), count)
    rows = np.empty(len(places), np.int64)
    for epoch in np.unique(epochs).tolist():
        rows[epochs == epoch] = _order(count, seed, epoch)[within[epochs == epoch]]
    return rows


@functools.lru_cache(maxsize=128)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


def enough_epochs(steps_per_epoch: int, usual: int, *, fewest_steps: int, most: int) -> int:
    """A default length. A small set gets more epochs, since it needs about as many steps."""
    return min(max(usual, fewest_steps // steps_per_epoch), most)


class EpochOrder:
    """Visits each of ``count`` examples once an epoch, in a new order each time.

    An epoch's batches differ in size by at most one, so no example is left alone in a last batch.
    """

    def __init__(self, count: int, batch_size: int, seed: int) -> None:
        self.steps_per_epoch = -(-count // batch_size)
        self._count, self._seed = count, seed

    def indices(self, step: int, share: Share) -> np.ndarray:
        epoch, within = divmod(step, self.steps_per_epoch)
        order = _order(self._count, self._seed, epoch)
        batch = order[Share(within, self.steps_per_epoch).of(self._count)].copy()
        return batch[share.of(len(batch))]
