"""Which arrays of a network share a set of channels, found by following one forward pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import chainer
import chainer.links as L
import numpy as np

from zoo.device import to_host
from zoo.ops import use_reference
from zoo.tools.examples import Trace

_LAYERS = "Convolution2DFunction", "ConvolutionND", "LinearFunction"
_CHANNELWISE = {
    *("ReLU", "LeakyReLU", "ELU", "Sigmoid", "Tanh", "ClippedReLU", "Cast", "Identity"),
    *("MaxPoolingND", "MaxPooling2D", "AveragePooling2D", "AveragePoolingND", "Unpooling2D"),
}
_SUMS = "Add", "MultiAdd"
_REDUCTIONS = "Mean", "Sum", "Max"


class Reader(NamedTuple):
    """A layer that reads a group, the mean of each input, and any normalisation after it."""

    layer: Any
    means: np.ndarray
    norms: list[Any]


@dataclass(eq=False)
class Group:
    """Channels that go or stay together: a layer's outputs, and all that is added to them."""

    size: int
    writers: list[Any] = field(default_factory=list)
    norms: list[Any] = field(default_factory=list)
    readers: list[Reader] = field(default_factory=list)
    is_fixed: bool = False


def find_groups(link: chainer.Link, run: Callable[[], Any]) -> list[Group]:
    """Those that have a batch normalisation, and that meet only functions which we understand."""
    with use_reference():
        trace, outputs = Trace.of(run)
    finder = _Finder(link)
    for function, inputs in trace.calls.items():
        finder.follow(function, inputs)
    for output in outputs if isinstance(outputs, list | tuple) else [outputs]:
        finder.group_of(output.node).is_fixed = True
    return [own for own in dict.fromkeys(finder.groups.values()) if own.norms and not own.is_fixed]


class _Finder:
    def __init__(self, link: chainer.Link) -> None:
        self.groups: dict[Any, Group] = {}
        self._owners = {
            getattr(layer, name).node: layer for layer in link.links() for name in layer._params
        }
        self._readers: dict[Any, Reader] = {}
        self._first_calls: dict[Any, Any] = {}

    def group_of(self, node: Any) -> Group:
        return self.groups.setdefault(node, Group(0, is_fixed=True))

    def follow(self, function: Any, inputs: Any) -> None:
        name, nodes, out = type(function).__name__, function.inputs, function.outputs[0]()
        owner = self._owners.get(nodes[1]) if len(nodes) > 1 else None
        source, understood = self.group_of(nodes[0]), out is not None
        if owner is not None and self._first_calls.setdefault(owner, function) is not function:
            first = self._first_calls[owner]  # A layer that is used twice is left alone.
            for node in first.inputs[0], first.outputs[0]():
                self.group_of(node).is_fixed = True
            understood = False
        if understood and name in _LAYERS and owner and getattr(function, "groups", 1) == 1:
            x = to_host(inputs[0])
            means = x.mean(axis=(0, *range(2, x.ndim)))
            source.readers.append(self._readers.setdefault(out, Reader(owner, means, [])))
            self.groups[out] = Group(out.shape[1], [owner])
        elif understood and name == "FixedBatchNormalization" and _fits(owner, source):
            source.norms.append(owner)
            if nodes[0] in self._readers:
                self._readers[nodes[0]].norms.append(owner)
            self.groups[out] = source
        elif understood and name in _SUMS and all(node.shape == out.shape for node in nodes):
            self.groups[out] = self._joined([self.group_of(node) for node in nodes])
        elif understood and _keeps_channels(function, nodes[0].shape, out.shape):
            self.groups[out] = source
        else:
            for node in nodes:
                self.group_of(node).is_fixed = True

    def _joined(self, groups: list[Group]) -> Group:
        first, *others = dict.fromkeys(groups)
        for other in others:
            first.writers += other.writers
            first.norms += other.norms
            first.readers += other.readers
            first.is_fixed |= other.is_fixed
        self.groups = {node: first if own in others else own for node, own in self.groups.items()}
        return first


def _fits(norm: Any, group: Group) -> bool:
    return isinstance(norm, L.BatchNormalization) and norm.gamma.shape == (group.size,)


def _keeps_channels(function: Any, before: tuple[int, ...], after: tuple[int, ...]) -> bool:
    """After a flattening, each channel is a run of columns."""
    name = type(function).__name__
    if name in ("Reshape", "Squeeze"):
        return len(after) == 2 and after[0] == before[0]
    if name in _REDUCTIONS:
        return function.axis is not None and all(axis % len(before) > 1 for axis in function.axis)
    return name in _CHANNELWISE or (name == "MulConstant" and np.ndim(function.value) == 0)
