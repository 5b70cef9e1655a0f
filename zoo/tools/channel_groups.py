"""Which arrays of a network share a set of channels, found by following one forward pass."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import chainer
import chainer.links as L
import numpy as np

from zoo.console import listed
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
    outputs = list(outputs.values()) if isinstance(outputs, Mapping) else outputs
    for output in outputs if isinstance(outputs, list | tuple) else [outputs]:
        finder.group_of(output.node).is_fixed = True
    if idle := [path for path, param in link.namedparams() if not finder.uses[param.node]]:
        raise ValueError(f"run must use every parameter, and left out {listed(idle, 3)}.")
    for group in (groups := dict.fromkeys(finder.groups.values())):
        layers = [*group.writers, *group.norms, *(reader.layer for reader in group.readers)]
        # A layer that is called twice, or whose weights serve elsewhere too, is left alone.
        group.is_fixed |= any(finder.uses[p.node] > 1 for own in layers for p in own.params())
    return [own for own in groups if own.norms and not own.is_fixed]


class _Finder:
    def __init__(self, link: chainer.Link) -> None:
        self.groups: dict[Any, Group] = {}
        self._owners = {
            getattr(layer, name).node: layer for layer in link.links() for name in layer._params
        }
        self._readers: dict[Any, Reader] = {}
        self.uses = collections.Counter[Any]()
        self._scaled: set[Any] = set()  # What a normalisation's scale of 0 would make constant.

    def group_of(self, node: Any) -> Group:
        return self.groups.setdefault(node, Group(0, is_fixed=True))

    def follow(self, function: Any, inputs: Any) -> None:
        name, nodes, out = type(function).__name__, function.inputs, function.outputs[0]()
        owner = self._owners.get(nodes[1]) if len(nodes) > 1 else None
        source, understood = self.group_of(nodes[0]), out is not None
        self.uses.update(nodes)
        if name not in _LAYERS and self._scaled.issuperset(nodes):
            self._scaled.add(out)
        if understood and name in _LAYERS and owner and getattr(function, "groups", 1) == 1:
            x = to_host(inputs[0])
            source.is_fixed |= nodes[0] not in self._scaled
            means = x.mean(axis=(0, *range(2, x.ndim)))
            source.readers.append(self._readers.setdefault(out, Reader(owner, means, [])))
            self.groups[out] = Group(out.shape[1], [owner])
        elif understood and name == "FixedBatchNormalization" and _fits(owner, source):
            source.norms.append(owner)
            self._scaled.add(out)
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
