"""An activation, after an optional residual add."""

from __future__ import annotations

from types import MappingProxyType
from typing import Any, Literal, NamedTuple, get_args

import chainer
import chainer.functions as F
import numpy as np

from zoo.ops.activations import ONE, tanh
from zoo.ops.base import Arrays, FusedOp, check_shapes
from zoo.ops.channels import Lines, channels_first, channels_last, empty_beside, loop
from zoo.ops.jit import scalar

ActivationName = Literal["relu", "leaky_relu", "tanh"]


class Nonlinearity(NamedTuple):
    """tanh, or else a line whose negative half has that slope: 1 does nothing, and 0 is ReLU."""

    slope: float = 1.0
    is_tanh: bool = False

    @classmethod
    def named(cls, name: ActivationName | None, slope: float) -> Nonlinearity:
        if name not in (None, *get_args(ActivationName)):
            known = ", ".join(map(repr, get_args(ActivationName)))
            raise ValueError(f"activation must be {known} or None, not {name!r}.")
        if slope < 0:
            raise ValueError(f"slope must be at least 0, not {slope}.")
        return cls({"relu": 0.0, "leaky_relu": float(slope)}.get(name or "", 1.0), name == "tanh")

    def reference(self, x: chainer.Variable, residual: Any = None) -> chainer.Variable:
        if residual is not None:
            x = x + residual
        if self.is_tanh:
            return F.tanh(x)
        if self.slope == 1:
            return x
        return F.leaky_relu(x, self.slope) if self.slope else F.relu(x)

    def for_kernels(self) -> tuple[np.float32, bool | None]:
        """None for False lets the compiler drop tanh from the loop."""
        return np.float32(self.slope), self.is_tanh or None

    def write(self, y: Any, x: Any, bias: Any, residual: Any) -> None:
        """``y = this(x + bias + residual)``, channels last. Without x, y is changed in place."""
        lines = Lines(y)
        shift = None if bias is None else lines.spread(bias)[0, 0]
        lines.run(_activate, y, lines.of(x), shift, lines.of(residual), *self.for_kernels())

    def backward(self, y: Any, grad: Any) -> tuple[Any, Any]:
        """The gradient ahead of it, and each channel's sum of that. y is None for no activation."""
        lines = Lines(grad)
        ahead, sums = None if y is None else empty_beside(grad), lines.new_sums(1)
        lines.run(_differentiate, grad, lines.of(y), *self.for_kernels(), lines.of(ahead), sums[0])
        return grad if y is None else ahead, lines.totals(sums)[0, 0]


LINEAR = Nonlinearity()


def activate(
    x: Any, activation: ActivationName | None, *, residual: Any = None, slope: float = 0.2
) -> chainer.Variable:
    """``activation(x + residual)``, for x (N, C, ...). ``slope`` is the leaky ReLU's."""
    return apply_nonlinearity(Nonlinearity.named(activation, slope), x, residual)


def apply_nonlinearity(nonlinearity: Nonlinearity, x: Any, residual: Any) -> chainer.Variable:
    if residual is not None:
        check_shapes(residual=(residual, x.shape))
    if nonlinearity == LINEAR or x.ndim < 2 or not x.size:
        return nonlinearity.reference(chainer.as_variable(x), residual)
    return Activate(nonlinearity)(*([x] if residual is None else [x, residual]))


class Activate(FusedOp):
    takes_any_strides = can_repeat_backward = True
    compressible = MappingProxyType({"y": (0,)})

    def __init__(self, nonlinearity: Nonlinearity) -> None:
        self.nonlinearity = nonlinearity

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        return self.nonlinearity.reference(*inputs)

    def cpu_forward(self, *inputs: Any) -> Any:
        x, residual = (*map(channels_last, inputs), None)[:2]
        y = empty_beside(x)
        self.nonlinearity.write(y, x, None, residual)
        self.keep("y", y)
        return channels_first(y)

    def cpu_backward(self, grad: Any) -> Arrays:
        ahead = self.nonlinearity.backward(self.take("y")[0], channels_last(grad))[0]
        return [channels_first(ahead.copy() if n else ahead) for n in range(len(self.inputs))]

    cuda_forward, cuda_backward = cpu_forward, cpu_backward

    def differentiable_backward(self, inputs: Arrays, y: Any, grad: Any) -> Arrays:
        if self.nonlinearity.is_tanh:
            return [grad * (1 - y * y)] * len(inputs)
        return [Gate(self.nonlinearity, y.array)(grad)] * len(inputs)


class Gate(FusedOp):
    """A gradient, taken back through a ReLU or a leaky one that gave y. It is its own adjoint."""

    takes_any_strides = can_repeat_backward = True

    def __init__(self, nonlinearity: Nonlinearity, y: Any) -> None:
        self.nonlinearity, self.y = nonlinearity, y

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        slope = self.nonlinearity.slope
        passes = (self.y >= 0 if slope else self.y > 0).astype(inputs[0].dtype)
        return inputs[0] * (slope + (1 - slope) * passes)

    def cpu_forward(self, *inputs: Any) -> Any:
        arrays = channels_last(self.y), channels_last(inputs[0])
        return channels_first(self.nonlinearity.backward(*arrays)[0])

    def cpu_backward(self, grad: Any) -> Arrays:
        return [self.cpu_forward(grad)]

    cuda_forward, cuda_backward = cpu_forward, cpu_backward


@scalar
def band_of(part: int, bands: int, rows: int) -> tuple[int, int, int]:
    """A part of ``Lines``: its group, its first row, and the row after its last."""
    height = (rows + bands - 1) // bands
    first = part % bands * height
    return part // bands, first, min(first + height, rows)


@scalar
def activated(x: Any, slope: Any, is_tanh: Any) -> Any:
    if is_tanh is not None:
        return tanh(x)
    negative = x * slope if slope > 0 else slope  # Minus infinity times 0 would be NaN.
    return negative if x < 0 else x


@scalar
def derivative(y: Any, slope: Any, is_tanh: Any) -> Any:
    """From the output. At 0 it is Chainer's: 0 for ReLU, and 1 for a leaky one."""
    if is_tanh is not None:
        return ONE - y * y
    return ONE if (y > 0) | ((y == 0) & (slope > 0)) else slope


@loop("part j")
def _activate(
    parts: Any, bands: int, y: Any, x: Any, bias: Any, residual: Any, slope: Any, is_tanh: Any
) -> None:
    for part in range(parts[0], parts[1]):
        _, first, last = band_of(part, bands, y.shape[1])
        for i in range(first, last):
            for j in range(y.shape[2]):
                value = y[0, i, j] if x is None else x[0, i, j]
                if bias is not None:
                    value += bias[j]
                if residual is not None:
                    value += residual[0, i, j]
                y[0, i, j] = activated(value, slope, is_tanh)


@loop("part j")
def _differentiate(
    parts: Any, bands: int, grad: Any, y: Any, slope: Any, is_tanh: Any, ahead: Any, sums: Any
) -> None:
    for part in range(parts[0], parts[1]):
        _, first, last = band_of(part, bands, grad.shape[1])
        for i in range(first, last):
            for j in range(grad.shape[2]):
                value = grad[0, i, j]
                if y is not None:
                    value *= derivative(y[0, i, j], slope, is_tanh)
                    ahead[0, i, j] = value
                sums[part, j] += value
