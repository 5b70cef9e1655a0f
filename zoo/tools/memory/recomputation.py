"""Dropping activations, and rebuilding them by segments (Chen et al., arXiv:1604.06174).

What runs again is each recorded function, not the model's Python. So a dropout keeps its mask, and
no link's state moves on twice.
"""

from __future__ import annotations

import bisect
import collections
import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import chainer
import numpy as np

from zoo.links.quantization import RoundToGrid
from zoo.ops.base import FusedOp
from zoo.tools.memory.held import FREED, Held, Holder, Keeper, held_by, keeper_of, memories
from zoo.tools.memory.segments import Plan, Segment, Source

_STOCK = "chainer.functions."
_REPEATABLE = (
    *("activation.", "array.", "connection.", "math.", "pooling.", "noise.dropout"),
    *("normalization.batch_normalization", "normalization.group_", "normalization.l"),
    *("rnn.lstm", "rnn.slstm", "rnn.tree_lstm"),
)
_SAMPLED = 61
_RANDOM = ("activation.rrelu",)


class Recomputation(Holder):
    """``with Recomputation(): loss = model(x)``, and then ``loss.backward()`` as usual.

    The gradients are the same, bit for bit. Only Chainer's functions and ours are run again: any
    other keeps its arrays. Writing into an array that a function has read or made, before the
    backward pass, would make them wrong. It is an error where a sample of the array shows it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._tape = _Tape()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        self._tape = _Tape()

    def begin(self, function: Any) -> None:
        function.add_hook(_Rebuilder(self))

    def hold(self, function: Any, inputs: Sequence[Any]) -> None:
        if self._tape.is_closed:
            self._tape = _Tape()
        keeper, held = keeper_of(function), held_by(function, inputs)
        keeper.take(function, held)
        keeper.tape, keeper.number = self._tape, len(self._tape.steps)
        self._tape.add(function, inputs, held)


class _Rebuilder(Keeper):
    tape: _Tape | None = None
    number: int

    def arrays(self) -> Held:
        assert self.tape
        return self.tape.arrays(self.number)

    def release(self) -> None:
        assert self.tape
        self.tape.steps[self.number].held = None


@dataclass
class _Step:
    """``twin`` is the function's copy, cut off from the graph, or None if it cannot run again."""

    twin: Any
    sources: list[Source | None]
    outside: dict[int, Any]  # The inputs that have no source on this tape.
    held: Held | None
    weight: int
    samples: list[bytes]  # Of its inputs.


class _Tape:
    def __init__(self) -> None:
        self.steps: list[_Step] = []
        self.is_closed = False
        self._plan = Plan()
        self._undropped = collections.deque[int]()
        self._undropped_weight = 0

    def add(self, function: Any, inputs: Sequence[Any], held: Held) -> None:
        twin, number = _twin_of(function), len(self.steps)
        sources = [self._source_of(node) for node in function.inputs] if twin else []
        outside = {at: inputs[at] for at, source in enumerate(sources) if source is None}
        weight = sum(size for _, size in memories(held.values()) - memories(outside.values()))
        self.steps.append(_Step(twin, sources, outside, held, weight, [*map(_sample, inputs)]))
        if twin is None:
            return
        own = {source: array for source, array in zip(sources, inputs, strict=True) if source}
        room = self._plan.add(Segment(number, weight, own))
        # The latest steps keep their arrays, as they would be the first to be rebuilt.
        self._undropped.append(number)
        self._undropped_weight += weight
        while self._undropped_weight > room:
            oldest = self.steps[self._undropped.popleft()]
            oldest.held = None
            self._undropped_weight -= oldest.weight

    def arrays(self, number: int) -> Held:
        self.is_closed = True
        if self.steps[number].held is None and self.steps[number].twin:
            self._rebuild(bisect.bisect(self._plan.segments, number, key=lambda own: own.first) - 1)
        if (held := self.steps[number].held) is None:
            raise RuntimeError(FREED)
        return held

    def _source_of(self, node: Any) -> Source | None:
        keeper = keeper_of(node.creator_node)
        if getattr(keeper, "tape", None) is not self or self.steps[keeper.number].twin is None:
            return None
        return keeper.number, [output() for output in node.creator_node.outputs].index(node)

    def _rebuild(self, at: int) -> None:
        segment, following = self._plan.segments[at], self._plan.segments[at + 1 : at + 2]
        end = following[0].first if following else len(self.steps)
        end = min(end, self._undropped[0]) if self._undropped else end
        steps = {n: self.steps[n] for n in range(segment.first, end) if self.steps[n].twin}
        uses = collections.Counter(source for step in steps.values() for source in step.sources)
        values, segment.inputs = segment.inputs, {}
        with chainer.using_config("in_recomputing", True):
            for number, step in steps.items():
                inputs = tuple(
                    values[source] if source else step.outside[index]
                    for index, source in enumerate(step.sources)
                )
                if step.samples != [*map(_sample, inputs)]:
                    raise RuntimeError(
                        f"An input of {step.twin.label} was changed by hand, which Recomputation "
                        "cannot repeat. Use Chainer's functions for that, or a new Variable."
                    )
                with chainer.using_device(chainer.backend.get_device_from_array(*inputs)):
                    outputs = step.twin.forward(inputs)
                step.held, step.twin, step.outside = held_by(step.twin, inputs, outputs), None, {}
                uses.subtract(step.sources)
                values |= {(number, index): output for index, output in enumerate(outputs)}
                values = {source: array for source, array in values.items() if uses[source] > 0}


def _sample(array: Any) -> bytes:
    """Not on a GPU, where it would stall the stream."""
    if not isinstance(array, np.ndarray):
        return b""
    return array.flat[:: array.size // _SAMPLED | 1].tobytes()


def _twin_of(function: Any) -> Any:
    module = type(function).__module__
    name = module.removeprefix(_STOCK)
    is_repeatable = name != module and name.startswith(_REPEATABLE) and name not in _RANDOM
    if not (is_repeatable or isinstance(function, FusedOp | RoundToGrid)):
        return None
    twin = copy.copy(function)
    twin.inputs = twin.outputs = twin._local_function_hooks = twin._retained_output_data = None
    if isinstance(twin, FusedOp):
        twin.kept = {}
    elif hasattr(twin, "running_mean"):
        twin.running_mean = twin.running_var = None
    return twin
