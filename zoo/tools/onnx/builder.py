"""An ONNX graph from two recordings of one forward pass, at different batch sizes and lengths.

A size that differs between the two is dynamic, and is looked for among the tensors made so far.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import defs, helper, numpy_helper

from zoo.errors import InputError
from zoo.tools.examples import Example, Trace
from zoo.tools.memory.held import memory_of
from zoo.tools.quantization import rounded

Size = tuple[int, int]  # In each of the two recordings.
Shape = tuple[Size, ...]


class Recording:
    def __init__(self, example: Example) -> None:
        self.example, arguments = example, example.arguments()
        trace, self.outputs = Trace.of(lambda: example.run(**arguments))
        self.calls = trace.calls
        self._names = {memory_of(array): name for name, array in example.inputs.items()}

    def input_named(self, array: Any) -> str | None:
        """The input that this is, or is a whole view of."""
        return self._names.get(memory_of(array)) if isinstance(array, np.ndarray) else None


@dataclass
class Call:
    """One function, as each recording has it. ``call[i]`` names input i in the graph."""

    graph: Builder
    op: Any
    twin: Any

    def __getitem__(self, index: int) -> str:
        return self.graph.input_of(self, index)

    def __len__(self) -> int:
        return len(self.op.inputs)

    @property
    def names(self) -> list[str]:
        return [self[index] for index in range(len(self))]

    def array(self, index: int) -> np.ndarray:
        return np.asarray(self.graph.recordings[0].calls[self.op][index])

    def shape(self, index: int | None = None) -> Shape:
        """An input's, or by default the first output's."""
        nodes = (own.outputs[0]() if index is None else own.inputs[index] for own in self.both)
        return tuple(zip(*(node.shape for node in nodes), strict=True))

    def attribute(self, get: Callable[[Any], Any]) -> str:
        """The name of an array that the function holds, such as its ids."""
        return self.graph.name_of(*map(get, self.both))

    @property
    def both(self) -> tuple[Any, Any]:
        return self.op, self.twin


class Builder:
    """``graph.Add(a, b, attribute=1)`` adds a node. An input that is not a name is a constant."""

    def __init__(self, recordings: Sequence[Recording], is_int8: bool = False) -> None:
        self.recordings, self._is_int8 = recordings, is_int8
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.names: dict[Any, str] = {}  # Of the variables that depend on an input.
        self._numbers = itertools.count()
        self._known: dict[Any, tuple[str, Any]] = {}
        self._sizes: dict[Size, tuple[str, int]] = {}
        first, second = (own.example for own in recordings)
        for name in sorted(first.inputs, key=lambda name: name in first.optional):
            self._note(name, first.inputs[name].shape, second.inputs[name].shape)

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        if not defs.has(kind):
            raise AttributeError(kind)

        def add(*inputs: Any, outputs: int = 0, **attributes: Any) -> Any:
            names = [own if isinstance(own, str) else self.constant(own) for own in inputs]
            made = [self.new_name(kind) for _ in range(outputs or 1)]
            self.nodes.append(helper.make_node(kind, names, made, **attributes))
            return made if outputs else made[0]

        return add

    def follow(self, table: Mapping[str, Callable[[Builder, Call], Any]]) -> None:
        """Functions of constants alone are left out: their results become constants."""
        first, second = self.recordings
        if [type(own) for own in first.calls] != [type(own) for own in second.calls]:
            raise InputError("It cannot be exported: its functions change with its input's size.")
        needed = _ancestors(first)
        for op, twin in zip(first.calls, second.calls, strict=True):
            if op not in needed or not self._is_variable(op):
                continue
            if (kind := type(op).__name__) not in table:
                raise InputError(f"It cannot be exported: {kind} has no ONNX form here.")
            made = table[kind](self, Call(self, op, twin))
            names = [made] if isinstance(made, str) else made
            for name, one, other in zip(names, op.outputs, twin.outputs, strict=True):
                if one() is not None and other() is not None:
                    self.names[one()] = name
                    self._note(name, one().shape, other().shape)

    def input_of(self, call: Call, index: int) -> str:
        if (node := call.op.inputs[index]) in self.names:
            return self.names[node]
        pairs = zip(self.recordings, call.both, strict=True)
        return self.name_of(*(recording.calls[op][index] for recording, op in pairs))

    def name_of(self, array: np.ndarray, twin: np.ndarray) -> str:
        """An input, or a constant. One that repeats along dynamic axes is left to broadcast."""
        if name := self.recordings[0].input_named(array):
            return name
        corner = tuple(
            slice(None if a == b else 1) for a, b in zip(array.shape, twin.shape, strict=True)
        )
        if not all((own == array[corner]).all() for own in (array, twin)):
            raise InputError("It cannot be exported: it does arithmetic on its input's raw arrays.")
        return self.constant(array if array.shape == twin.shape else array[corner])

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = (
            array.astype(np.float32) if array.dtype.kind == "f" and array.itemsize != 4 else array
        )
        key = memory_of(array), array.shape, array.strides
        if key not in self._known:
            self._known[key] = self._stored(array), array  # The array, so that its address stays.
        return self._known[key][0]

    def new_name(self, kind: str) -> str:
        return f"{kind.lower()}_{next(self._numbers)}"

    def size(self, size: Size) -> str:
        """A tensor that holds that one number."""
        if size[0] == size[1]:
            return self.constant([size[0]])
        if size not in self._sizes:
            raise InputError("It cannot be exported: a reshape has sizes that no tensor has.")
        name, axis = self._sizes[size]
        return str(self.Shape(name, start=axis, end=axis + 1))

    def reshaped(self, name: str, shape: Shape) -> str:
        dynamic = [at for at, (a, b) in enumerate(shape) if a != b]
        free = max(dynamic, key=lambda at: shape[at] not in self._sizes, default=None)
        sizes = [(-1, -1) if at == free else size for at, size in enumerate(shape)]
        if len(dynamic) < 2:
            return str(self.Reshape(name, np.array([size for size, _ in sizes], np.int64)))
        return str(self.Reshape(name, self.Concat(*map(self.size, sizes), axis=0)))

    def _is_variable(self, op: Any) -> bool:
        recording, held = self.recordings[0], [*vars(op).values()]
        held += [getattr(own, name) for own in held for name in getattr(own, "__slots__", ())]
        arrays = [*recording.calls[op], *held]
        return any(node in self.names for node in op.inputs) or any(
            map(recording.input_named, arrays)
        )

    def _note(self, name: str, shape: Sequence[int], twin: Sequence[int]) -> None:
        for axis, size in enumerate(zip(shape, twin, strict=True)):
            self._sizes.setdefault(size, (name, axis))

    def _stored(self, array: np.ndarray) -> str:
        if self._is_int8 and array.dtype == np.float32 and array.ndim > 1 and array.size > 64:
            nearest, scales = rounded(array)
            if (abs(nearest - array) <= 1e-3 * scales).all():
                codes = np.rint(array / scales).astype(np.int8)
                return str(self.DequantizeLinear(codes, scales.ravel(), axis=0))
        self.constants.append(numpy_helper.from_array(array, name := self.new_name("constant")))
        return name


def _ancestors(recording: Recording) -> set[Any]:
    found = {output.creator_node for output in recording.outputs.values()}
    for op in reversed(recording.calls):
        if op in found:
            found |= {node.creator_node for node in op.inputs}
    return found
