"""Small dense ops. In a head, Chainer's bookkeeping costs more than the arithmetic."""

from __future__ import annotations

from types import MappingProxyType
from typing import Any

import chainer
import chainer.functions as F
import numpy as np

from zoo.ops import cuda
from zoo.ops.base import Arrays, FusedOp, check_shapes


def affine(x: Any, W: Any, b: Any, *, relu: bool = False) -> chainer.Variable:
    """x Wᵀ + b, then ReLU if asked: x (B, I), W (O, I), b (O,) -> (B, O)."""
    check_shapes(x=(x, (len(x), W.shape[1])), b=(b, (len(W),)))
    return Affine(relu)(x, W, b)


def masked_squared_error(y: Any, truth: Any, mask: Any) -> chainer.Variable:
    """Σ (y - truth)² where ``mask`` is true. All have one shape; only y gets a gradient."""
    check_shapes(truth=(truth, y.shape), mask=(mask, y.shape))
    return MaskedSquaredError(truth.astype(y.dtype), mask.astype(y.dtype))(y)


class Affine(FusedOp):
    compressible = MappingProxyType({"all": (0, 2)})

    def __init__(self, relu: bool) -> None:
        self.relu = relu

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        y = F.linear(*inputs)
        return F.relu(y) if self.relu else y

    def cpu_forward(self, *inputs: Any) -> Any:
        x, W, b = inputs
        y = dot(x, W.T) + b
        if self.relu:
            np.maximum(y, 0, out=y)
        self.keep("all", x, W, y)
        return y

    def cpu_backward(self, grad: Any) -> Arrays:
        x, W, y = self.take("all")
        if self.relu:
            grad = grad * (y > 0)
        return dot(grad, W), dot(grad.T, x), grad.sum(axis=0)

    cuda_forward, cuda_backward = cpu_forward, cpu_backward


class MaskedSquaredError(FusedOp):
    def __init__(self, truth: Any, mask: Any) -> None:
        self.truth, self.mask = truth, mask

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        return F.sum(F.square((inputs[0] - self.truth) * self.mask))

    def cpu_forward(self, *inputs: Any) -> Any:
        errors = (inputs[0] - self.truth) * self.mask
        self.keep("errors", errors)
        return np.vdot(errors, errors)[...]

    def cpu_backward(self, grad: Any) -> Arrays:
        return [2 * grad * self.take("errors")[0]]

    cuda_forward, cuda_backward = cpu_forward, cpu_backward


def dot(a: Any, b: Any) -> Any:
    return np.dot(a, b) if isinstance(a, np.ndarray) else cuda.product(a, b)
