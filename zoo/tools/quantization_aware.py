"""``--qat``. Checkpoints hold unrounded weights and the ranges, for ``zoo quantize`` to finish."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from zoo.links.quantization import SAVED_UNDER
from zoo.tools.quantization import Quantizer
from zoo.training.addons import Addon
from zoo.training.task import Task


class QuantizationAware(Addon):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._quantizer = Quantizer(task.link, task.config.recorder)

    @contextlib.contextmanager
    def around_loss(self, progress: float) -> Iterator[None]:
        is_due = progress >= self.task.config.qat_start
        rounding = self._quantizer.rounding() if is_due else contextlib.nullcontext()
        with self._quantizer.recording(), rounding:
            yield

    def state(self) -> dict[str, Any]:
        return {SAVED_UNDER + path: state for path, state in self._quantizer.ranges.items()}
