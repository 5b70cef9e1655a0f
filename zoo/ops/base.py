"""What every fused op shares: the choice of path, and what is kept for the backward pass."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from types import MappingProxyType
from typing import Any

import chainer
import numpy as np

Arrays = Sequence[Any]

chainer.global_config.zoo_reference = False
chainer.global_config.zoo_second_derivatives = False
chainer.global_config.zoo_single_backward = False


def use_reference() -> AbstractContextManager[None]:
    """Inside this, fused ops run their plain references, and behave as stock functions do."""
    return chainer.using_config("zoo_reference", True)


def second_derivatives() -> AbstractContextManager[None]:
    """Put the forward pass inside this if its gradient will be differentiated again."""
    return chainer.using_config("zoo_second_derivatives", True)


def single_backward() -> AbstractContextManager[None]:
    """A promise to go back through each graph only once, so that every op frees its arrays."""
    return chainer.using_config("zoo_single_backward", True)


class FusedOp(chainer.FunctionNode):
    """A function with a reference and kernels. An instance is called once.

    A subclass writes ``reference`` and the pair ``cpu_forward``, ``cpu_backward``; it may add
    ``cuda_forward`` and ``cuda_backward``. Kernels receive writable, C-contiguous float32 arrays.
    Any other type, and a device without kernels, gets the reference.

    An op with several outputs gives them as a tuple, and its backward takes a gradient for each.
    There, ``wanted`` holds the indexes of the inputs that need one; the others' may be None.

    Inside ``second_derivatives`` an op runs its reference, unless it has one output and a
    ``differentiable_backward``.
    """

    takes_any_strides = False  # If true, kernels get the arrays as they lie.
    can_repeat_backward = False  # If true, backward leaves what was kept as it is.
    # Which kept arrays are activations that may be compressed: their indexes, by key.
    compressible: Mapping[Any, Sequence[int]] = MappingProxyType({})
    is_compressed = False  # Set ahead of the forward pass, if they will be.

    def __call__(self, *inputs: Any) -> Any:
        variables = [chainer.as_variable(x) for x in inputs]
        self._path = self._choose_path([x.array for x in variables])
        if self._path is None:
            return self.reference(*variables)
        self._is_retained = chainer.config.zoo_second_derivatives
        self.needs_backward = (
            chainer.config.enable_backprop
            and not self._is_retained
            and any(x.requires_grad for x in variables)
        )
        self.kept: dict[Hashable, Arrays] = {}
        outputs = self.apply(variables)
        return outputs if len(outputs) > 1 else outputs[0]

    def reference(self, *inputs: chainer.Variable) -> Any:
        """The same function, made of stock ones."""
        raise NotImplementedError

    def cpu_forward(self, *inputs: Any) -> Any:
        """The output, from the input arrays."""
        raise NotImplementedError

    # A gradient for each input, from those of the outputs, which must not be changed.
    cpu_backward: Callable[..., Arrays]

    # The same as variables, from the inputs, the output and its gradient.
    differentiable_backward: Callable[[Arrays, Any, Any], Arrays]

    def keep(self, key: Hashable, *arrays: Any) -> None:
        """Hold arrays for the backward pass, if there will be one. Workers may call this."""
        if self.needs_backward:
            self.kept[key] = arrays

    def take(self, key: Hashable) -> Arrays:
        """Hand kept arrays back and, unless they may be needed again, let them be freed."""
        if key not in self.kept:
            raise RuntimeError(
                f"{self.label} freed its arrays in the first backward pass. To go back through "
                "one graph twice, run the forward pass inside `with zoo.ops.use_reference():`."
            )
        if self.can_repeat_backward and not chainer.config.zoo_single_backward:
            return self.kept[key]
        return self.kept.pop(key)

    def forward(self, inputs: Arrays) -> tuple[Any, ...]:
        result = getattr(self, f"{self._path}_forward")(*map(self._arranged, inputs))
        if self._is_retained:
            self.retain_inputs(range(len(inputs)))
            self.retain_outputs([0])
        outputs = result if isinstance(result, tuple) else (result,)
        self._output_shapes = [output.shape for output in outputs]
        return outputs

    def backward(self, indexes: Sequence[int], grad_outputs: Arrays) -> list[chainer.Variable]:
        self.wanted = indexes
        if self._is_retained:
            retained = self.get_retained_inputs(), *self.get_retained_outputs()
            grads = self.differentiable_backward(*retained, *grad_outputs)
            return [grads[index] for index in indexes]
        if chainer.config.enable_backprop:  # Raw arrays would give a wrong answer, silently.
            raise RuntimeError(
                f"{self.label} cannot be differentiated twice. Run the forward pass inside "
                "`with zoo.ops.second_derivatives():`."
            )
        xp = next(grad.xp for grad in grad_outputs if grad is not None)
        arriving = [
            xp.zeros(shape, np.float32) if grad is None else self._arranged(grad.array)
            for grad, shape in zip(grad_outputs, self._output_shapes, strict=True)
        ]
        grads = getattr(self, f"{self._path}_backward")(*arriving)
        return [chainer.Variable(grads[index]) for index in indexes]

    def _arranged(self, array: Any) -> Any:
        return array if self.takes_any_strides else plain(array)

    def _choose_path(self, arrays: Arrays) -> str | None:
        if chainer.config.zoo_reference:
            return None
        if chainer.config.zoo_second_derivatives and not hasattr(self, "differentiable_backward"):
            return None
        for path, array_type in ("cpu", np.ndarray), ("cuda", chainer.backends.cuda.ndarray):
            if all(isinstance(x, array_type) and x.dtype == np.float32 for x in arrays):
                return path if hasattr(self, f"{path}_forward") else None
        return None


def plain(array: Any, dtype: Any = None) -> Any:
    """A writable, C-contiguous array. Any other would need a slower compilation of its own."""
    flags = array.flags
    if flags.c_contiguous and getattr(flags, "writeable", True) and dtype in (None, array.dtype):
        return array
    return array.astype(dtype or array.dtype, order="C")


def as_rows(array: Any) -> Any:
    """(..., D) as a matrix."""
    return array.reshape(-1, array.shape[-1])


def add_in_order(partials: Sequence[Arrays]) -> list[Any]:
    """Sum the pieces' lists of arrays, into the first piece's."""
    totals = list(partials[0])
    for partial in partials[1:]:
        for total, part in zip(totals, partial, strict=True):
            total[...] += part
    return totals


def check_indices(indices: Any, limit: int, what: str) -> None:
    """Kernels check no bounds, so ops do. Not on a GPU, where it would stall the stream."""
    if indices.dtype.kind not in "iu":
        raise ValueError(f"{what} must be integers, not {indices.dtype}.")
    if isinstance(indices, np.ndarray) and indices.size:
        low, high = indices.min(), indices.max()
        if low < 0 or high >= limit:
            raise ValueError(f"{what} must lie from 0 to {limit - 1}, but span {low} to {high}.")


def check_shapes(**arrays: tuple[Any, tuple[int, ...]]) -> None:
    """Each keyword is an array and the shape that it must have."""
    for name, (array, shape) in arrays.items():
        if array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, not {array.shape}.")
