"""A lasso on batch normalisation's scales, so that channels fade (Liu et al., arXiv:1708.06519)."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable
from typing import Any

import chainer
import chainer.links as L

from zoo import catalog
from zoo.errors import InputError
from zoo.training.addons import Addon
from zoo.training.task import Phase, Task


class ScaleLasso:
    """``optimizer.add_hook(ScaleLasso(1e-4))``: each scale's gradient gains rate · sign(scale).

    ``only`` is a pattern for the layers' paths, such as ``"/blocks/*"``.
    """

    name, timing, call_for_each_param = "ScaleLasso", "pre", False

    def __init__(self, rate: float, only: str = "*") -> None:
        self.rate, self.only = rate, only

    def __call__(self, optimizer: Any) -> None:
        if not (scales := scales_of(optimizer.target, self.only)):
            raise ValueError(f"No batch normalisation with a scale matches {self.only!r}.")
        _add_lasso(scales, self.rate)


class Sparsifying(Addon):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._scales = scales_of(task.link)
        entries = catalog.models().values()
        own = next(entry for entry in entries if entry.task.endswith(f":{type(task).__name__}"))
        if not (self._scales and catalog.resolve(own.predictor).has("learned_shape")):
            raise InputError(
                "--sparsity prepares a network for `zoo prune`, which does not suit this one. It "
                f"suits {', '.join(catalog.models_with('learned_shape'))}."
            )

    def before_update(self, phase: Phase, count: Any) -> None:
        _add_lasso(self._scales, self.task.config.sparsity * count)


def scales_of(link: chainer.Link, only: str = "*") -> list[chainer.Parameter]:
    return [
        layer.gamma
        for path, layer in link.namedlinks()
        if isinstance(layer, L.BatchNormalization) and layer.gamma is not None
        if fnmatch.fnmatchcase(path, only)
    ]


def _add_lasso(scales: Iterable[chainer.Parameter], rate: Any) -> None:
    for scale in scales:
        if scale.grad is not None:
            scale.grad = (scale.grad + rate * scale.xp.sign(scale.array)).astype(scale.dtype)
