"""Chainer's own functions in ONNX, by their class names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from zoo.errors import InputError
from zoo.tools.onnx.builder import Builder, Call

Form = Callable[[Builder, Call], Any]

_END = 2**62


def same(kind: str) -> Form:
    return lambda g, c: getattr(g, kind)(*c.names)


def with_constant(kind: str, order: int = 1) -> Form:
    return lambda g, c: getattr(g, kind)(*[c[0], np.float32(c.op.value)][::order])


def reduction(kind: str) -> Form:
    def form(g: Builder, c: Call) -> Any:
        axes = list(range(len(c.shape(0))) if c.op.axis is None else c.op.axis)
        if kind == "ReduceSum":
            return g.ReduceSum(c[0], axes, keepdims=int(c.op.keepdims))
        return getattr(g, kind)(c[0], axes=axes, keepdims=int(c.op.keepdims))

    return form


def linear(g: Builder, x: str, W: str, b: str = "") -> Any:
    return g.Gemm(x, W, *[b] * bool(b), transB=1)


def _swapaxes(g: Builder, c: Call) -> Any:
    order = list(range(len(c.shape(0))))
    order[c.op.axis1], order[c.op.axis2] = order[c.op.axis2], order[c.op.axis1]
    return g.Transpose(c[0], perm=order)


def _matmul(g: Builder, c: Call) -> Any:
    def operand(index: int, is_transposed: bool) -> Any:
        *batch, rows, columns = range(len(c.shape(index)))
        return g.Transpose(c[index], perm=[*batch, columns, rows]) if is_transposed else c[index]

    return g.MatMul(operand(0, c.op.transa), operand(1, c.op.transb))


def _get_item(g: Builder, c: Call) -> Any:
    keys, name, axis = list(c.op.slices), c[0], 0
    if not all(key is None or key is ... or isinstance(key, int | slice) for key in keys):
        raise InputError("It cannot be exported: it indexes by an array.")
    if c.op.slices != c.twin.slices:
        raise InputError("It cannot be exported: an index follows its input's size.")
    for key in keys:
        if key is ...:
            axis += len(c.shape(0)) - sum(own is not None for own in keys) + 1
        elif isinstance(key, int):
            name = g.Gather(name, key, axis=axis)
        elif key is None:
            name, axis = g.Unsqueeze(name, [axis]), axis + 1
        else:
            first, last = (0, _END) if (key.step or 1) > 0 else (_END, -_END)
            ends = first if key.start is None else key.start, last if key.stop is None else key.stop
            name, axis = g.Slice(name, [ends[0]], [ends[1]], [axis], [key.step or 1]), axis + 1
    return name


def _split(g: Builder, c: Call) -> Any:
    count, size = len(c.op.outputs), c.shape(0)[c.op.axis][0]
    sizes = [] if c.op.indices is None else [np.diff([0, *c.op.indices, size])]
    return g.Split(c[0], *sizes, axis=c.op.axis, outputs=count)


def _pad(g: Builder, c: Call) -> Any:
    if c.op.mode != "constant":
        raise InputError(f"It cannot be exported: it pads by {c.op.mode}.")
    margins = np.broadcast_to(c.op.pad_width, (len(c.shape(0)), 2)).T.astype(np.int64).ravel()
    return g.Pad(c[0], margins, np.float32(c.op.keywords.get("constant_values", 0)))


def _convolution(g: Builder, c: Call) -> Any:
    op = c.op
    return g.Conv(
        *c.names, strides=[op.sy, op.sx], pads=[op.ph, op.pw] * 2, dilations=[op.dy, op.dx],
        group=op.groups,
    )  # fmt: skip


def _average_pooling(g: Builder, c: Call) -> Any:
    op = c.op
    return g.AveragePool(
        c[0], kernel_shape=[op.kh, op.kw], strides=[op.sy, op.sx], pads=[op.ph, op.pw] * 2,
        count_include_pad=1,
    )  # fmt: skip


def max_pooling(g: Builder, x: str, window: Any, cover_all: bool) -> Any:
    size, stride, pad = window
    return g.MaxPool(
        x, kernel_shape=size, strides=stride, pads=[*pad] * 2, ceil_mode=int(cover_all)
    )


FORMS: dict[str, Form] = {
    **{kind: same(kind) for kind in ("Add", "Sub", "Mul", "Div", "Neg", "Exp", "Log", "Sqrt")},
    **{kind: same(kind) for kind in ("Tanh", "Sigmoid", "Identity")},
    "ReLU": same("Relu"),
    "MultiAdd": same("Sum"),
    "LeakyReLU": lambda g, c: g.LeakyRelu(c[0], alpha=float(c.op.slope)),
    "Log1p": lambda g, c: g.Log(g.Add(c[0], 1.0)),
    "Cast": lambda g, c: g.Cast(c[0], to=TensorProto.FLOAT),
    "AddConstant": with_constant("Add"),
    "MulConstant": with_constant("Mul"),
    "SubFromConstant": with_constant("Sub", -1),
    "DivFromConstant": with_constant("Div", -1),
    "PowVarConst": with_constant("Pow"),
    "Sum": reduction("ReduceSum"),
    "Mean": reduction("ReduceMean"),
    "Max": reduction("ReduceMax"),
    "Softmax": lambda g, c: g.Softmax(c[0], axis=c.op.axis),
    "LogSoftmax": lambda g, c: g.LogSoftmax(c[0], axis=c.op.axis),
    **dict.fromkeys(["Reshape", "Squeeze", "ExpandDims"], lambda g, c: g.reshaped(c[0], c.shape())),
    "Transpose": lambda g, c: g.Transpose(c[0], **{"perm": c.op.axes} if c.op.axes else {}),
    "Swapaxes": _swapaxes,
    "Concat": lambda g, c: g.Concat(*c.names, axis=c.op.axis),
    "Stack": lambda g, c: g.Concat(
        *(g.Unsqueeze(name, [c.op.axis]) for name in c.names), axis=c.op.axis
    ),
    "SplitAxis": _split,
    "GetItem": _get_item,
    "Pad": _pad,
    "MatMul": _matmul,
    "LinearFunction": lambda g, c: linear(g, *c.names),
    "EmbedIDFunction": lambda g, c: g.Gather(c[1], c[0]),
    "Convolution2DFunction": _convolution,
    "FixedBatchNormalization": lambda g, c: g.BatchNormalization(*c.names, epsilon=c.op.eps),
    "AveragePooling2D": _average_pooling,
    "MaxPoolingND": lambda g, c: max_pooling(
        g, c[0], (c.op.ksize, c.op.stride, c.op.pad), c.op.cover_all
    ),
}
