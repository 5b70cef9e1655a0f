"""Weights and layers' inputs in 8 bits (Jacob et al., arXiv:1712.05877)."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import chainer
import numpy as np

from zoo.config import Recorder
from zoo.links import quantization


class Quantizer:
    """``quantizer = Quantizer(link)``, on its device. The link changes only inside the contexts.

    Matrices and filters get a scale for each index of their first axis. Biases and other vectors
    stay as they are. The inputs of linear, convolutional and LSTM layers get one range each, once
    they have recorded one.
    """

    def __init__(self, link: chainer.Link, recorder: Recorder = "moving-minmax") -> None:
        self._link = link
        self._hooks = quantization.attach(link, recorder)

    @property
    def ranges(self) -> dict[str, Any]:
        """The state of each layer's :class:`RangeRecorder`, by its path. Save these too."""
        return {path: hook.recorder.state for path, hook in self._hooks.items()}

    def recording(self) -> contextlib.AbstractContextManager[None]:
        """Run some data through the link inside this, to calibrate it."""
        return self._switched_on("records")

    @contextlib.contextmanager
    def rounding(self) -> Iterator[None]:
        """The link runs as its int8 form would. To train, put forward and backward inside this and
        ``recording``, and the update outside: the unrounded weights get the gradients.
        """
        params = {id(p): p for p in self._link.params(include_uninit=False) if p.ndim > 1}.values()
        exact = [param.array for param in params]
        try:
            for param in params:
                param.array = rounded(param.array)[0]
            with self._switched_on("rounds"):
                yield
        finally:
            for param, array in zip(params, exact, strict=True):
                param.array = array

    @contextlib.contextmanager
    def _switched_on(self, switch: str) -> Iterator[None]:
        try:
            for hook in self._hooks.values():
                setattr(hook, switch, True)
            yield
        finally:
            for hook in self._hooks.values():
                setattr(hook, switch, False)


def rounded(weights: Any) -> tuple[Any, Any]:
    """The nearest whole multiples, from -127 to 127, of a scale for each row; and those scales."""
    xp = chainer.backend.get_array_module(weights)
    largest = abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True)
    scales = xp.maximum(largest, np.float32(1e-30)) / np.float32(127)
    return xp.rint(weights / scales) * scales, scales
