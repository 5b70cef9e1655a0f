"""Rounding a layer's input to 8 bits, and recording the range that this needs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import chainer
import chainer.links as L
import numpy as np

from zoo.links.lstm import LSTM
from zoo.links.mlp import MLP

if TYPE_CHECKING:
    from zoo.config import Recorder

SAVED_UNDER = "ranges"
_LAYERS = (
    L.Linear,
    L.Convolution2D,
    L.Deconvolution2D,
    L.ConvolutionND,
    L.DeconvolutionND,
    LSTM,
    MLP,
)
_DECAY = 0.99
_NARROWEST = 1e-12


class RangeRecorder:
    """Follows the range of some arrays, after nnabla's recorders.

    ``minmax`` keeps both extremes, and ``absmax`` a range that is even about 0. The ``moving-``
    kinds average each array's own, and are right from the first on. ``state`` holds the low end,
    the high end, and the weight of what has been seen.
    """

    def __init__(self, kind: Recorder = "moving-minmax", xp: Any = np) -> None:
        if kind.removeprefix("moving-") not in ("minmax", "absmax"):
            raise ValueError(f"A recorder is [moving-]minmax or [moving-]absmax, not {kind!r}.")
        self.kind, self.state = kind, xp.zeros(3, np.float32)

    def record(self, array: Any) -> None:
        xp, state = chainer.backend.get_array_module(array), self.state
        low, high = xp.minimum(array.min(), 0), xp.maximum(array.max(), 0)
        if self.kind.endswith("absmax"):
            high = xp.maximum(high, -low)
            low = -high
        state[2] = _DECAY * state[2] + (1 - _DECAY)
        if self.kind.startswith("moving"):
            state[:2] += (xp.stack([low, high]) - state[:2]) * ((1 - _DECAY) / state[2])
        else:
            state[0], state[1] = xp.minimum(state[0], low), xp.maximum(state[1], high)

    def grid(self) -> tuple[Any, Any]:
        """The step between two of the 256 levels, and the level that is 0."""
        xp, (low, high, _) = chainer.backend.get_array_module(self.state), self.state
        scale = xp.maximum(high - low, np.float32(_NARROWEST)) / np.float32(255)
        return scale, xp.rint(-low / scale)


class RoundToGrid(chainer.FunctionNode):
    """The gradient passes straight through, except where the value was clipped."""

    def __init__(self, scale: Any, zero: Any) -> None:
        self.scale, self.zero = scale, zero

    def forward(self, inputs: Any) -> Any:
        self.retain_inputs([0])
        xp = chainer.backend.get_array_module(*inputs)
        levels = xp.rint(inputs[0] / self.scale)
        return (xp.minimum(xp.maximum(levels, -self.zero), 255 - self.zero) * self.scale,)

    def backward(self, indexes: Any, grads: Any) -> Any:
        middle, reach = (127.5 - self.zero) * self.scale, 128 * self.scale
        passes = abs(self.get_retained_inputs()[0].array - middle) <= reach
        return (grads[0] * passes.astype(grads[0].dtype),)


class InputQuantizer(chainer.LinkHook):
    """For one layer. It may record the range of the layer's input, round that, or do both."""

    name = "InputQuantizer"

    def __init__(self, recorder: RangeRecorder) -> None:
        self.recorder, self.records, self.rounds = recorder, False, False
        self.has_recorded = False

    def forward_preprocess(self, call: Any) -> None:
        link, forward = call.link, call.link.forward

        def with_rounded_input(x: Any, *arguments: Any, **keywords: Any) -> Any:
            vars(link).pop("forward", None)
            if self.records and x.size:
                self.recorder.record(chainer.as_array(x))
                self.has_recorded = True
            if self.rounds and self.has_recorded:
                (x,) = RoundToGrid(*self.recorder.grid()).apply((x,))
            return forward(x, *arguments, **keywords)

        if call.args and (self.records or self.rounds):
            link.forward = with_rounded_input


def attach(link: chainer.Link, kind: Recorder = "moving-minmax") -> dict[str, InputQuantizer]:
    """Give each of its layers a new quantizer, which is idle. Returns them by path."""
    found = {}
    for path, layer in link.namedlinks():
        if isinstance(layer, _LAYERS):
            layer.local_link_hooks.pop(InputQuantizer.name, None)
            layer.add_hook(hook := InputQuantizer(RangeRecorder(kind, layer.xp)))
            found[path] = hook
    return found


def attach_saved(link: chainer.Link, arrays: Mapping[str, np.ndarray]) -> None:
    for path, hook in attach(link).items():
        if (state := arrays.get(SAVED_UNDER + path)) is not None and state[2]:
            hook.recorder.state = link.device.send(state)
            hook.rounds = hook.has_recorded = True
