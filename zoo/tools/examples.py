"""A call of a link on made-up inputs, and the graph that it leaves."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import chainer
import numpy as np

from zoo.device import to_device


@dataclass(frozen=True)
class Example:
    """
    Attributes:
        inputs: Arrays on the host, by name. Their sizes follow the batch size and the length.
        run: From those, as keywords, to the outputs by name. Floats come as Variables.
        optional: Inputs that are zeros unless they are given, as a recurrent state is.
    """

    inputs: Mapping[str, np.ndarray]
    run: Callable[..., Mapping[str, chainer.Variable]]
    optional: Collection[str] = ()

    def arguments(self, device: Any = None) -> dict[str, Any]:
        return {
            name: chainer.Variable(own, requires_grad=False) if own.dtype.kind == "f" else own
            for name, own in to_device(dict(self.inputs), device).items()
        }


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def some_ids(limit: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(0, limit, shape, np.int32)


class Trace(chainer.FunctionHook):
    """The functions of an inference pass, in order, each with its input arrays."""

    name = "zoo-trace"

    def __init__(self) -> None:
        self.calls: dict[Any, Sequence[Any]] = {}

    @classmethod
    def of(cls, run: Callable[[], Any]) -> tuple[Trace, Any]:
        with chainer.using_config("train", False), chainer.force_backprop_mode(), cls() as trace:
            return trace, run()

    def forward_postprocess(self, function: Any, in_data: Any) -> None:
        if chainer.config.enable_backprop:
            self.calls[function] = in_data
