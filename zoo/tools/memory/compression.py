"""Keeping compressed what the backward pass needs. The forward pass stays exact."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from zoo.ops.base import FusedOp, plain
from zoo.ops.heap import return_freed_memory
from zoo.tools.memory.codecs import BLOCK, Coded
from zoo.tools.memory.held import (
    FREED,
    Held,
    Holder,
    Keeper,
    Place,
    held_by,
    keeper_of,
    memories,
    memory_of,
)

_FEWEST = 4096  # Numbers in an array that is worth the trouble.
_LARGE = 2**22  # Bytes.
_INPUT, _OUTPUT = ("input", 0), ("output", 0)
_STOCK_PLACES = {
    **dict.fromkeys(["Convolution2DFunction", "Deconvolution2DFunction"], _INPUT),
    **dict.fromkeys(["ConvolutionND", "DeconvolutionND", "LinearFunction"], _INPUT),
    "BatchNormalization": _INPUT,
    **dict.fromkeys(["ReLU", "LeakyReLU", "Sigmoid", "Tanh"], _OUTPUT),
}
_SATURATING = "Sigmoid", "Tanh"  # Their slopes hang on small differences from 1.
_NORMALISERS = "Normalize", "BatchNormalization"


class ActivationCompression(Holder):
    """``with ActivationCompression("jpeg"): loss = model(x)``, then ``loss.backward()`` as usual.

    It takes the activations of convolutions, linear layers, normalisation, their nonlinearities and
    our LSTM. Weights and the caller's own arrays stay as they are. ``fixed8`` gives each 8 bits,
    and a zero 1. ``jpeg`` codes the pictures that a normalisation reads as JPEG does, and gives
    other pictures that have no negative value 4 bits.
    """

    def __init__(self, codec: Literal["fixed8", "jpeg"] = "fixed8") -> None:
        super().__init__()
        if codec not in ("fixed8", "jpeg"):
            raise ValueError(f"The codec is fixed8 or jpeg, not {codec!r}.")
        self.codec = codec
        self._known: dict[tuple[Any, ...], tuple[Any, Any]] = {}

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        self._known.clear()

    def forward_preprocess(self, function: Any, in_data: Any) -> None:
        super().forward_preprocess(function, in_data)
        function.is_compressed = True

    def begin(self, function: Any) -> None:
        function.add_hook(_Decoder(self))

    def hold(self, function: Any, inputs: Sequence[Any]) -> None:
        keeper, held = keeper_of(function), held_by(function, inputs)
        keeper.take(function, held)
        nodes = zip(function.inputs, inputs, strict=True)
        outside = memories(array for node, array in nodes if not keeper_of(node.creator_node))
        for place in _activations(function):
            array: Any = held.get(place)
            is_worthy = array is not None and array.dtype == np.float32 and array.size >= _FEWEST
            if is_worthy and array.ndim > 1 and memory_of(array) not in outside:
                held[place] = self._stored(array, function, place)
        keeper.stored = held

    def _stored(self, array: Any, function: Any, place: Place) -> Stored:
        """A ReLU's output is the next layer's input too, and is coded once."""
        is_moved = place[0] != "kept" and array.ndim > 2
        last = array.transpose(0, *range(2, array.ndim), 1) if is_moved else array
        key = *memory_of(last), last.shape, last.strides
        owner = array if array.base is None else array.base
        known_owner, coded = (own and own() for own in self._known.get(key, (None, None)))
        if known_owner is not owner or coded is None:
            method = "8 bits"
            if self.codec == "jpeg" and array.ndim == 4 and min(last.shape[1:3]) >= BLOCK:
                is_normalised = type(function).__name__ in _NORMALISERS and place[-1] == 0
                is_saturating = type(function).__name__ in _SATURATING
                method = "jpeg" if is_normalised else method if is_saturating else "4 bits"
            coded = Coded(plain(last), method)
            self._known[key] = weakref.ref(owner), weakref.ref(coded)
        return Stored(coded, is_moved, memory_of(array))


class Stored:
    """``memory`` is that of the array which it stands for."""

    def __init__(self, coded: Coded, is_moved: bool, memory: tuple[int, int]) -> None:
        self.coded, self._is_moved, self.memory = coded, is_moved, memory

    def array(self) -> Any:
        last = self.coded.decoded()
        return last.transpose(0, -1, *range(1, last.ndim - 1)) if self._is_moved else last


class _Decoder(Keeper):
    stored: Held | None = None

    def arrays(self) -> Held:
        if self.stored is None:
            raise RuntimeError(FREED)
        if any(own.memory[1] >= _LARGE for own in self.stored.values() if isinstance(own, Stored)):
            return_freed_memory()  # Small codes split the blocks that large arrays leave.
        return {
            place: own.array() if isinstance(own, Stored) else own
            for place, own in self.stored.items()
        }

    def release(self) -> None:
        self.stored = None


def _activations(function: Any) -> list[Place]:
    if isinstance(function, FusedOp):
        return [("kept", key, at) for key, own in function.compressible.items() for at in own]
    is_stock = type(function).__module__.startswith("chainer.")
    place = _STOCK_PLACES.get(type(function).__name__)
    return [place] if place and is_stock else []
