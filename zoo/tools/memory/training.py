"""``--recompute`` and ``--compress-activations``."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from zoo.console import notice, warn
from zoo.tools.memory.compression import ActivationCompression
from zoo.tools.memory.ledger import Ledger
from zoo.tools.memory.recomputation import Recomputation
from zoo.training.addons import Addon
from zoo.training.task import Task

_LITTLE_SAVED = 0.8


class Recomputing(Addon):
    def around_loss(self, progress: float) -> AbstractContextManager[Any]:
        return Recomputation()


class Compressing(Addon):
    """It measures the first loss that it sees."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._table = ""

    @contextlib.contextmanager
    def around_loss(self, progress: float) -> Iterator[None]:
        with ActivationCompression(self.task.config.compress_activations):
            if self._table:
                yield
                return
            ledger = Ledger({"": self.task.link, "training": self.task.training_only})
            with ledger.watching():
                yield
        self._table = ledger.table(compressed=True)
        held = sum(layer.held for layer in ledger.layers.values())
        stored = sum(layer.stored for layer in ledger.layers.values())
        notice(
            f"{self._table}\nHeld for the backward pass: {held / 1e6:,.1f} MB, compressed to "
            f"{stored / 1e6:,.1f} MB."
        )
        if stored > _LITTLE_SAVED * held:
            warn(
                "--compress-activations does little here. It suits convolutional networks, LSTMs "
                "over sequences, ggnn and dmpnn, with large batches. Try --accumulate."
            )

    def tables(self) -> dict[str, str]:
        return {"Bytes held for the backward pass": self._table} if self._table else {}
