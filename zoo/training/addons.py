"""How a tool joins a run without the trainer naming it. The catalog says which flag brings it."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from zoo import catalog
from zoo.training.task import Phase, Task


class Addon:
    """It is built once the task is. Each method does nothing until a subclass says otherwise."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def around_loss(self, progress: float) -> AbstractContextManager[Any]:
        """Wraps one forward and backward pass. ``progress`` runs from 0 to 1 through the stage."""
        return contextlib.nullcontext()

    def before_update(self, phase: Phase, count: Any) -> None:
        """The gradients are now the whole batch's: sums over ``count`` things."""

    def show_log(self, log: Sequence[Mapping[str, Any]], folder: Path) -> None:
        """Given the whole log so far, at the start and after each evaluation."""

    def state(self) -> dict[str, Any]:
        """Its float32 arrays, by name. They are saved with what was learned, and resumed."""
        return {}

    def tables(self) -> dict[str, str]:
        """Plain texts for the report, by heading."""
        return {}


def addons_of(task: Task) -> list[Addon]:
    chosen = (own for name, own in catalog.ADDONS.items() if getattr(task.config, name))
    return [catalog.resolve(reference)(task) for reference in chosen]
