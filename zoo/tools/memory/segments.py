"""Where to cut a forward pass whose length is not known ahead.

While a segment is rebuilt, memory holds its arrays, and the inputs of all segments up to it. Each
step starts a segment, and neighbours merge unless that would raise the highest such sum.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

Source = tuple[int, int]  # A step's number, and which of its outputs.

_FINEST = 16  # No segment is cut off at less than this part of the peak, which bounds the work.


@dataclass
class Segment:
    """The steps from ``first`` to the next segment's, their bytes, and their inputs from before."""

    first: int
    weight: int
    inputs: dict[Source, Any]

    def absorb(self, after: Segment) -> None:
        self.weight += after.weight
        self.inputs |= {key: own for key, own in after.inputs.items() if key[0] < self.first}


class Plan:
    def __init__(self) -> None:
        self.segments: list[Segment] = []
        self._peak = self._room = 0

    def add(self, step: Segment) -> int:
        """Returns the bytes that may be held beside the segments' inputs, within the peak."""
        if self.segments and self.segments[-1].weight * _FINEST < self._peak:
            self.segments[-1].absorb(step)
            return self._room
        self.segments.append(step)
        while (at := self._best_merge()) is not None:
            self.segments[at].absorb(self.segments.pop(at + 1))
        return self._room

    def _best_merge(self) -> int | None:
        counted: set[Source] = set()
        new, freed = [], []
        for before, own in zip([self.segments[0], *self.segments], self.segments, strict=False):
            sizes = {key: array.nbytes for key, array in own.inputs.items() if key not in counted}
            counted |= sizes.keys()
            new.append(sum(sizes.values()))
            freed.append(sum(size for key, size in sizes.items() if key[0] >= before.first))
        inputs, weights = np.cumsum(new), np.array([own.weight for own in self.segments])
        self._peak = int((inputs + weights).max())
        self._room = self._peak - int(inputs[-1])
        merged = (inputs - freed + weights)[1:] + weights[:-1]
        return int(merged.argmin()) if (merged <= self._peak).any() else None
