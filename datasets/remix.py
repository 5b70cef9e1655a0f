"""Training examples for separation: chunks of stems, each drawn and varied on its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zoo.datasets import sounds
from zoo.datasets.stems import Track

_GAINS = 0.25, 1.25  # Open-Unmix's.
# Clips are equally loud, but in a real recording one source is often far behind.
_FAINT_SHARE, _FAINTEST = 0.3, 0.03
_LEAD_IN = 8  # Frames that interpolation needs on either side.


@dataclass(frozen=True)
class Recipe:
    """``remix`` is the share of examples whose stems come from different tracks and times.

    ``speed`` is the most by which a stem is played faster or slower, as a share.
    """

    rate: int
    channels: int
    length: int
    remix: float
    speed: float
    seed: int


class Remixer:
    def __init__(self, tracks: Sequence[Track], names: Sequence[str], recipe: Recipe) -> None:
        self._names, self._recipe = names, recipe
        self._tracks = [[track for track in tracks if name in track.stems] for name in names]
        self._ends = [np.cumsum([track.seconds for track in own]) for own in self._tracks]
        self._can_align = not tracks[0].is_clip

    def batch(self, step: int, size: int, rank: int = 0) -> np.ndarray:
        """(size, stems, channels, length), as a function of the seed, the step and the rank."""
        rng = np.random.default_rng([self._recipe.seed, step, rank])
        return np.array([self._example(rng) for _ in range(size)])

    def _example(self, rng: np.random.Generator) -> list[np.ndarray]:
        draws = rng.random((len(self._names), 3))
        if self._can_align and rng.random() >= self._recipe.remix:
            draws[1:] = draws[0]
        chunks = [self._chunk(stem, *own) for stem, own in enumerate(draws)]
        if not self._can_align and rng.random() < _FAINT_SHARE:
            faint = rng.integers(len(chunks))
            chunks[faint] = chunks[faint] * _FAINTEST ** rng.random()
        return [rng.uniform(*_GAINS) * chunk[:: rng.choice([1, -1])] for chunk in chunks]

    def _chunk(self, stem: int, which: float, where: float, how_fast: float) -> np.ndarray:
        recipe, ends = self._recipe, self._ends[stem]
        track = self._tracks[stem][int(ends.searchsorted(which * ends[-1]))]
        speed = (1 + recipe.speed) ** (2 * how_fast - 1)
        count = int((recipe.length + 2 * _LEAD_IN) * speed)
        room = int(track.seconds * recipe.rate) - count * self._can_align  # A clip goes round.
        start = int(where * max(room, 0))
        samples = track.stems[self._names[stem]].read(start, count, recipe.rate, recipe.channels)
        played = sounds.resampled(samples, recipe.rate * speed, recipe.rate, quick=True)
        return sounds.fitted(played[:, _LEAD_IN:], recipe.length)
