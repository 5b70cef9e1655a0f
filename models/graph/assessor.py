"""A model's members, with all that turns their outputs into columns and scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zoo.datasets.labelled_molecules import LabelledMolecules
from zoo.models.graph import domain, metrics
from zoo.models.graph.encoding import Encoding, Row
from zoo.models.graph.intervals import COVERAGE, Guess, Intervals, of_fold
from zoo.models.graph.network import run_members
from zoo.models.graph.outputs import Outputs
from zoo.scores import Scores

Columns = list[tuple[str, list[Any]]]


class Assessor:
    """``learned`` is a checkpoint's values and arrays. Imported models have no domain."""

    def __init__(
        self,
        members: Sequence[Any],
        config: Any,
        learned: Mapping[str, Any],
        coverage: float = COVERAGE,
    ) -> None:
        self.members, self.outputs = members, Outputs(learned["targets"])
        self.encoding, self.has_domain = Encoding(config, learned), "fingerprints" in learned
        self._learned, self._extra_names = learned, config.extra_columns
        self.features, self._together = config.features, config.ensemble
        self._intervals = Intervals(self.outputs, learned, coverage)

    def guess(self, rows: Sequence[Row], extras: np.ndarray) -> Guess:
        similarity = (
            domain.similarities(rows, self._learned) if self.has_domain else np.ones(len(rows))
        )
        return Guess(
            run_members(self.members, self.encoding(rows, extras)), similarity, self._together
        )

    def columns(self, rows: Sequence[Row], extras: np.ndarray) -> Columns:
        """The names and values that a table of predictions gains."""
        guess, found = self.guess(rows, extras), Columns()
        for head in self.outputs.heads:
            found += head.columns(guess.raw.mean(axis=0))
            if head in self._intervals:
                ends = zip(("low", "high"), self._intervals(head, guess).tolist(), strict=True)
                found += [(f"{head.target.name}_{end}", values) for end, values in ends]
        if not self.has_domain:
            return found
        notes = domain.unseen(rows, self._learned)
        for row, column in np.argwhere(np.isnan(extras)):
            notes[row].append(f"no value for {self._extra_names[column]}")
        low, high = self._learned.get("extra_range", (-np.inf, np.inf))
        for row, column in np.argwhere((extras < low) | (extras > high)):
            span = f"{low[column]:g} to {high[column]:g}"
            notes[row].append(f"{self._extra_names[column]} outside {span}")
        flags = ["; ".join(own) or None for own in notes]
        return [*found, ("similarity", guess.similarity.tolist()), ("unseen", flags)]

    def column_names(self) -> list[str]:
        return [name for name, _ in self.columns([], np.empty((0, len(self._extra_names))))]

    def score(self, part: LabelledMolecules, guess: Guess | None = None) -> Scores:
        guess = guess or self.guess(part.molecules, part.extras)
        heads = self.outputs.heads
        ends = [
            self._intervals(head, guess)
            if head in self._intervals and not head.target.classes
            else None
            for head in heads
        ]
        logarithmic = any(head.is_logarithmic for head in heads)
        return metrics.score(part, self.outputs.decode(guess.raw.mean(axis=0)), ends, logarithmic)


def by_fold(
    members: Sequence[Any],
    config: Any,
    learned: Mapping[str, Any],
    trains: Sequence[LabelledMolecules],
    coverage: float = COVERAGE,
) -> list[Assessor]:
    """Each fold's own members, which know only their own training and validation rows."""
    if len(trains) == 1:
        return [Assessor(members, config, learned, coverage)]
    return [
        Assessor(
            members[at * config.ensemble :][: config.ensemble],
            config,
            {**learned, **of_fold(learned, at), **domain.learn_domain(own.molecules, config)},
            coverage,
        )
        for at, own in enumerate(trains)
    ]
