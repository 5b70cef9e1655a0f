"""Dividing weights by their largest singular value (Miyato et al., arXiv:1802.05957)."""

from __future__ import annotations

from typing import Any

import chainer
import chainer.functions as F

from zoo.ops.base import Arrays, FusedOp

EPS = 1e-12


def spectrally_normalized(W: Any, u: Any, axis: int = 0) -> chainer.Variable:
    """W over the length of uᵀW, where ``axis`` is W's output and ``u`` a unit vector along it.

    That length is the largest singular value once power iteration has settled ``u``.
    """
    return NormalizeSpectrum(u, axis)(W)


def as_matrix(W: Any, axis: int) -> Any:
    moved = W.transpose(axis, *(other for other in range(W.ndim) if other != axis)) if axis else W
    return moved.reshape(W.shape[axis], -1)


class NormalizeSpectrum(FusedOp):
    can_repeat_backward = True

    def __init__(self, u: Any, axis: int) -> None:
        self.u, self.axis = u.copy(), axis  # The link's own moves on before the backward pass.

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        (W,) = inputs
        v = F.matmul(self.u[None].astype(W.dtype), as_matrix(W, self.axis))
        return W / F.sqrt(F.sum(F.square(v)) + EPS)

    def cpu_forward(self, *inputs: Any) -> Any:
        v = self.u.dot(as_matrix(inputs[0], self.axis))
        inverse = ((v * v).sum() + EPS) ** -0.5
        y = inputs[0] * inverse
        self.keep("all", y, v, inverse)
        return y

    def cpu_backward(self, grad: Any) -> Arrays:
        y, v, inverse = self.take("all")
        shape = list(y.shape)
        shape[self.axis] = 1
        u = self.u.reshape([-1 if axis == self.axis else 1 for axis in range(y.ndim)])
        result = u * (v.reshape(shape) * (-inverse * grad.ravel().dot(y.ravel())))
        result += grad
        result *= inverse
        return [result]

    cuda_forward, cuda_backward = cpu_forward, cpu_backward
