"""The arrays a function holds for its backward pass: taking them away, and giving them back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import chainer
import numpy as np

from zoo.ops.base import FusedOp

# ("kept", key, index) in a fused op. ("input", index) or ("output", index) in a stock function.
Place = tuple[Any, ...]
Held = dict[Place, Any]

FREED = (
    "These activations were freed in the first backward pass. To go back through one graph twice, "
    "run its forward pass without recomputation or compression."
)


def held_by(function: Any, inputs: Sequence[Any], outputs: Any = None) -> Held:
    """After its forward pass. ``outputs`` default to those that it has retained."""
    kept = function.kept if isinstance(function, FusedOp) else {}
    held: Held = {
        ("kept", key, at): array for key, arrays in kept.items() for at, array in enumerate(arrays)
    }
    retained = function._output_indexes_to_retain or ()
    if outputs is None:
        outputs = dict(zip(retained, function._retained_output_data or (), strict=True))
    held |= {("input", at): inputs[at] for at in function._input_indexes_to_retain or ()}
    return held | {("output", at): outputs[at] for at in retained}


def memory_of(array: Any) -> tuple[int, int]:
    """Its address and its bytes, which all whole views of one array share."""
    is_on_host = isinstance(array, np.ndarray)
    return array.__array_interface__["data"][0] if is_on_host else array.data.ptr, array.nbytes


def memories(arrays: Iterable[Any]) -> set[tuple[int, int]]:
    return {memory_of(own) for own in arrays if isinstance(own, chainer.get_array_types())}


class Keeper(chainer.FunctionHook):
    """Stands in for what one function holds. A subclass says where that comes from."""

    name = "zoo-keeper"

    def __init__(self, holder: Holder) -> None:
        self._holder: Holder | None = holder
        self.visit = holder.visit
        self._filled: list[Any] = []
        self._places: list[Place] = []

    def arrays(self) -> Mapping[Place, Any]:
        raise NotImplementedError

    def release(self) -> None:
        """The function's backward pass is done."""

    def take(self, function: Any, held: Held) -> None:
        """Inputs that were made before the holder began stay, as other functions may need them."""
        self._holder, self._places = None, list(held)
        self._empty(function)
        for node in self._nodes(function).values():
            if getattr(keeper_of(node.creator_node), "visit", None) is self.visit:
                node._data = None

    def backward_preprocess(self, function: Any, in_data: Any, out_grad: Any) -> None:
        if self._holder:
            self._holder.settle()
        if not self._places:
            return
        arrays, kept = self.arrays(), dict[Any, list[Any]]()
        for place in self._places:
            if place[0] == "kept":
                kept.setdefault(place[1], []).append(arrays[place])
        if kept:
            function.kept = kept
        if retained := function._output_indexes_to_retain:
            function._retained_output_data = tuple(arrays["output", at] for at in retained)
        for place, node in self._nodes(function).items():
            if node._data is None:
                self._filled.append(node)
                node._data = arrays[place]

    def backward_postprocess(self, function: Any, in_data: Any, out_grad: Any) -> None:
        if chainer.config.enable_backprop:  # A second derivative will come back this way.
            self._places = []
        elif self._places:
            self._empty(function)
            for node in self._filled:
                node._data = None
            self.release()
        self._filled = []

    def _empty(self, function: Any) -> None:
        function._retained_output_data = None
        if isinstance(function, FusedOp):
            function.kept = {}

    def _nodes(self, function: Any) -> dict[Place, Any]:
        nodes = {
            place: function.inputs[place[1]]
            if place[0] == "input"
            else function.outputs[place[1]]()
            for place in self._places
            if place[0] != "kept"
        }
        return {place: node for place, node in nodes.items() if node is not None}


def keeper_of(function: Any) -> Any:
    has_hooks = function is not None and function._n_local_function_hooks
    return function.local_function_hooks.get(Keeper.name) if has_hooks else None


class Holder(chainer.FunctionHook):
    """A context that is shown each function of a forward pass, once that has joined the graph."""

    name = "zoo-holder"

    def __init__(self) -> None:
        self._latest: tuple[Any, Sequence[Any]] | None = None
        self._is_going_back = False
        self.visit = object()  # Stands for one `with` block.

    def begin(self, function: Any) -> None:
        """Called as soon as its forward pass is done."""

    def hold(self, function: Any, inputs: Sequence[Any]) -> None:
        raise NotImplementedError

    def settle(self) -> None:
        """Chainer's hooks run before a function has its edges, so each waits for the next event."""
        latest, self._latest = self._latest, None
        if latest and latest[0].inputs is not None:
            self.hold(*latest)

    def __enter__(self) -> Any:
        self._is_going_back, self.visit = False, object()
        try:
            return super().__enter__()
        except KeyError:
            raise ValueError("Recomputation and compression cannot be nested.") from None

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        self.settle()

    def forward_preprocess(self, function: Any, in_data: Any) -> None:
        self.settle()

    def forward_postprocess(self, function: Any, in_data: Any) -> None:
        if chainer.config.enable_backprop and self._is_going_back:
            self.visit = object()  # It has no keeper, so what it retains must stay in place.
        elif chainer.config.enable_backprop:
            self.begin(function)
            self._latest = function, in_data

    def backward_preprocess(self, function: Any, in_data: Any, out_grad: Any) -> None:
        self.settle()
        self._is_going_back = True

    def backward_postprocess(self, function: Any, in_data: Any, out_grad: Any) -> None:
        self._is_going_back = False
