"""Convolution and deconvolution in two dimensions. Results are stored with their channels last.

A convolution, its transpose and its weights' gradient are each other's derivatives, so those three
give derivatives of the second order too.
"""

from __future__ import annotations

from types import MappingProxyType, ModuleType
from typing import Any

import chainer
import chainer.functions as F
import numpy as np
from chainer.functions.connection.convolution_2d import Convolution2DFunction, Convolution2DGradW

from zoo.ops import direct_convolution, winograd
from zoo.ops.base import Arrays, FusedOp, check_shapes, plain
from zoo.ops.channels import channels_first, channels_last
from zoo.ops.cuda import convolution as on_gpu
from zoo.ops.nonlinearity import LINEAR, ActivationName, Nonlinearity, apply_nonlinearity
from zoo.ops.windows import Pair, Size, Window, check_pictures


def convolution_2d(
    x: Any,
    W: Any,
    b: Any = None,
    stride: Size = 1,
    pad: Size = 0,
    *,
    dilate: Size = 1,
    groups: int = 1,
    activation: ActivationName | None = None,
    residual: Any = None,
    slope: float = 0.2,
) -> chainer.Variable:
    """``activation(F.convolution_2d(x, W, b, ...) + residual)``. Groups run on Chainer's own."""
    nonlinearity = Nonlinearity.named(activation, slope)
    if groups != 1:
        y = F.convolution_2d(x, W, b, stride, pad, dilate=dilate, groups=groups)
        return apply_nonlinearity(nonlinearity, y, residual)
    window = _window(x, W, 1, stride, pad, dilate)
    shape = len(x), len(W), *window.places(x.shape[2:])
    return _layer(Convolve(window), shape, x, W, b, residual, nonlinearity)


def deconvolution_2d(
    x: Any,
    W: Any,
    b: Any = None,
    stride: Size = 1,
    pad: Size = 0,
    outsize: tuple[int | None, int | None] | None = None,
    *,
    dilate: Size = 1,
    groups: int = 1,
    activation: ActivationName | None = None,
    residual: Any = None,
    slope: float = 0.2,
) -> chainer.Variable:
    """``activation(F.deconvolution_2d(x, W, b, ...) + residual)``. Groups run on Chainer's own."""
    nonlinearity = Nonlinearity.named(activation, slope)
    if groups != 1:
        y = F.deconvolution_2d(x, W, b, stride, pad, outsize, dilate=dilate, groups=groups)
        return apply_nonlinearity(nonlinearity, y, residual)
    window = _window(x, W, 0, stride, pad, dilate)
    height, width = (
        least if given is None else int(given)
        for given, least in zip(outsize or (None, None), window.covered(x.shape[2:]), strict=True)
    )
    if min(height, width) < 1 or window.places((height, width)) != x.shape[2:]:
        raise ValueError(f"{window} cannot make {height} x {width} pixels of {x.shape[2:]}.")
    shape = len(x), W.shape[1], height, width
    return _layer(Convolve(window, (height, width)), shape, x, W, b, residual, nonlinearity)


def _window(x: Any, W: Any, axis: int, stride: Size, pad: Size, dilate: Size) -> Window:
    check_pictures(x)
    if W.ndim != 4 or W.shape[axis] != x.shape[1] or not W.size:
        raise ValueError(f"Weights of shape {W.shape} do not suit {x.shape[1]} channels.")
    return Window.of(W.shape[2:], stride, pad, dilate)


def _layer(
    op: Convolve, shape: Any, x: Any, W: Any, b: Any, residual: Any, nonlinearity: Nonlinearity
) -> chainer.Variable:
    if b is not None:
        check_shapes(b=(b, shape[1:2]))
    if residual is not None:
        check_shapes(residual=(residual, shape))
    op.has_bias = b is not None
    inputs = [x, W] if b is None else [x, W, b]
    if not x.size:
        return nonlinearity.reference(op.reference(*inputs), residual)
    if chainer.config.zoo_second_derivatives:
        return apply_nonlinearity(nonlinearity, op(*inputs), residual)
    op.nonlinearity = nonlinearity
    return op(*inputs) if residual is None else op(*inputs, residual)


class Convolve(FusedOp):
    """Takes x, W, and perhaps a bias and a residual. Given a picture's size, it deconvolves."""

    takes_any_strides = can_repeat_backward = True
    has_bias = False
    nonlinearity = LINEAR
    compressible = MappingProxyType({"all": (0, 2)})

    def __init__(self, window: Window, picture: Pair | None = None) -> None:
        self.window, self.picture = window, picture

    def _named(self, inputs: Arrays) -> Arrays:
        rest = [*inputs[2:], None, None]
        return *inputs[:2], *(rest[:2] if self.has_bias else [None, rest[0]])

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        x, W, b, residual = self._named(inputs)
        _, stride, pad, dilate = self.window
        if self.picture is None:
            y = F.convolution_2d(x, W, b, stride, pad, dilate=dilate)
        else:
            y = F.deconvolution_2d(x, W, b, stride, pad, self.picture, dilate=dilate)
        return self.nonlinearity.reference(y, residual)

    def cpu_forward(self, *inputs: Any) -> Any:
        x, W, b, residual = self._named(inputs)
        x, W = channels_last(x), plain(W)
        y = self._linear(x, W)
        if inputs[2:] or self.nonlinearity != LINEAR:
            self.nonlinearity.write(
                y, None, b, None if residual is None else channels_last(residual)
            )
        self.keep("all", x, W, None if self.nonlinearity == LINEAR else y)
        return channels_first(y)

    def cpu_backward(self, grad: Any) -> Arrays:
        (x, W, y), grad = self.take("all"), channels_last(grad)
        x_grad = W_grad = b_grad = None
        if self.has_bias or y is not None:
            grad, b_grad = self.nonlinearity.backward(y, grad)
        if 1 in self.wanted:
            W_grad = _weight_gradient(*self._large_and_small(x, grad), self.window)
        del x, y
        if 0 in self.wanted:
            x_grad = channels_first(self._adjoint()._linear(grad, W))
        return x_grad, W_grad, *[b_grad] * self.has_bias, channels_first(grad)

    cuda_forward, cuda_backward = cpu_forward, cpu_backward

    def differentiable_backward(self, inputs: Arrays, y: Any, grad: Any) -> Arrays:
        x, W = inputs[:2]
        pictures = self._large_and_small(x, grad)
        return (
            self._adjoint()(grad, W) if 0 in self.wanted else None,
            CorrelatePictures(self.window)(*pictures) if 1 in self.wanted else None,
            F.sum(grad, axis=(0, 2, 3)) if 2 in self.wanted else None,
        )

    def _linear(self, x: Any, W: Any) -> Any:
        window, picture = self.window, self.picture
        method = _method(x, window, W.shape, picture or window.places(x.shape[1:3]))
        return method.transpose(x, W, window, picture) if picture else method.convolve(x, W, window)

    def _adjoint(self) -> Convolve:
        return Convolve(self.window, None if self.picture else self.inputs[0].shape[2:])

    def _large_and_small(self, x: Any, grad: Any) -> tuple[Any, Any]:
        return (grad, x) if self.picture else (x, grad)


class CorrelatePictures(FusedOp):
    """The gradient of a convolution's weights, from its input and its output's gradient."""

    takes_any_strides = can_repeat_backward = True

    def __init__(self, window: Window) -> None:
        self.window = window

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        x, y = inputs
        size, stride, pad, dilate = self.window
        stock = Convolution2DFunction(stride, pad, dilate=dilate)
        shape = y.shape[1], x.shape[1], *size
        return Convolution2DGradW(stock, shape, x.dtype, None).apply(inputs)[0]

    def cpu_forward(self, *inputs: Any) -> Any:
        x, y = map(channels_last, inputs)
        self.keep("all", x, y)
        return _weight_gradient(x, y, self.window)

    def cpu_backward(self, grad: Any) -> Arrays:
        (x, y), W = self.take("all"), plain(grad)
        x_grad = Convolve(self.window, x.shape[1:3])._linear(y, W)
        return channels_first(x_grad), channels_first(Convolve(self.window)._linear(x, W))

    cuda_forward, cuda_backward = cpu_forward, cpu_backward


def _weight_gradient(x: Any, y: Any, window: Window) -> Any:
    method = _method(x, window, (y.shape[3], x.shape[3]), y.shape[1:3])
    return method.weight_gradient(x, y, window)


def _method(x: Any, window: Window, weights: tuple[int, ...], places: Pair) -> ModuleType:
    if not isinstance(x, np.ndarray):
        return on_gpu
    return winograd if winograd.is_faster(window, weights, len(x), places) else direct_convolution
