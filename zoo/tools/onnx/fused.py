"""Our ops on pictures and vectors in ONNX, each as a whole."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnx import TensorProto

from zoo.tools.onnx.builder import Builder, Call
from zoo.tools.onnx.stock import Form, linear, max_pooling


def _ending(g: Builder, nonlinearity: Any, y: str, *residual: str) -> Any:
    y = g.Add(y, *residual) if residual else y
    if nonlinearity.is_tanh:
        return g.Tanh(y)
    if nonlinearity.slope == 1:
        return y
    return g.LeakyRelu(y, alpha=nonlinearity.slope) if nonlinearity.slope else g.Relu(y)


def _convolve(g: Builder, c: Call) -> Any:
    window, names, count = c.op.window, c.names, 2 + c.op.has_bias
    _, stride, pad, dilate = window
    how = {"strides": stride, "pads": [*pad] * 2, "dilations": dilate}
    if c.op.picture is None:
        y = g.Conv(*names[:count], **how)
    else:
        spare = np.subtract(c.op.picture, window.covered(c.array(0).shape[2:])).tolist()
        y = g.ConvTranspose(*names[:count], output_padding=spare, **how)
    return _ending(g, c.op.nonlinearity, y, *names[count:])


def _normalize(g: Builder, c: Call) -> Any:
    (x, gamma, beta, *residual), (mean, var, eps, decay) = c.names, c.op.statistics
    places = list(range(2, len(c.shape(0))))
    is_shared = len(c.shape(1)) == len(c.shape(2)) == 1
    if decay is None and is_shared:
        y = g.BatchNormalization(x, gamma, beta, mean, var, epsilon=eps)
        return _ending(g, c.op.nonlinearity, y, *residual)
    if decay is None:
        y = g.BatchNormalization(x, np.ones_like(mean), np.zeros_like(mean), mean, var, epsilon=eps)
    else:
        centred = g.Sub(x, g.ReduceMean(x, axes=[0, *places]))
        y = g.Div(
            centred, g.Sqrt(g.Add(g.ReduceMean(g.Mul(centred, centred), axes=[0, *places]), eps))
        )
    if places:
        gamma, beta = (g.Unsqueeze(own, list(range(-len(places), 0))) for own in (gamma, beta))
    return _ending(g, c.op.nonlinearity, g.Add(g.Mul(y, gamma), beta), *residual)


def _sum_windows(g: Builder, c: Call) -> Any:
    size, stride, pad, _ = c.op.window
    if size != c.twin.window.size:
        return g.GlobalAveragePool(c[0])
    mean = g.AveragePool(
        c[0], kernel_shape=size, strides=stride, pads=[*pad] * 2, count_include_pad=1
    )
    return mean if math.isclose(scale := c.op.scale * math.prod(size), 1) else g.Mul(mean, scale)


def _enlarge(g: Builder, c: Call) -> Any:
    how = {
        "mode": "nearest",
        "nearest_mode": "floor",
        "coordinate_transformation_mode": "asymmetric",
    }
    return g.Resize(c[0], "", np.array([1, 1, *c.op.window.size], np.float32), **how)


def _affine(g: Builder, c: Call) -> Any:
    y = linear(g, *c.names)
    return g.Relu(y) if c.op.relu else y


def _embed(g: Builder, c: Call) -> Any:
    rows = g.Gather(c[0], c.attribute(lambda op: op.ids))
    source = g.recordings[0].input_named(c.op.ids)
    is_single = source and g.recordings[0].example.inputs[source].ndim < c.op.ids.ndim
    return rows if is_single else g.ReduceSum(rows, [-2], keepdims=0)


def _band_grid(g: Builder, c: Call) -> Any:
    knots, down = c[0], np.linspace(-1, 1, c.op.height)[:, None]
    width = g.Mul(g.Sub(g.Shape(knots, start=2), [1]), [c.op.spacing])
    sizes = g.Concat(g.Shape(knots, end=2), [1], width, axis=0)
    how = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    middle, half, lean = g.Split(
        g.Resize(g.Unsqueeze(knots, [2]), "", "", sizes, **how), axis=1, outputs=3
    )
    count = g.Squeeze(g.Cast(width, to=TensorProto.FLOAT))
    pixel = g.Div(2.0, g.Sub(count, 1.0))
    across = g.Sub(g.Mul(g.Range(0.0, count, 1.0), pixel), 1.0)
    x = g.Add(g.Mul(lean, g.Mul(pixel, down)), across)
    return g.Concat(x, g.Add(middle, g.Mul(half, down)), axis=1)


def _winners(g: Builder, c: Call) -> Any:
    best = g.Hardmax(g.Add(c[0], c.array(1)[:, None, None]), axis=1)
    return g.Mul(best, g.Cast(g.Greater(c[0], c.op.faintest), to=TensorProto.FLOAT))


def _round(g: Builder, c: Call) -> Any:
    grid = np.float32(c.op.scale), np.uint8(c.op.zero)
    return g.DequantizeLinear(g.QuantizeLinear(c[0], *grid), *grid)


FORMS: dict[str, Form] = {
    "Convolve": _convolve,
    "Normalize": _normalize,
    "Activate": lambda g, c: _ending(g, c.op.nonlinearity, *c.names),
    "MaxPooling": lambda g, c: max_pooling(g, c[0], c.op.window[:3], c.op.cover_all),
    "SumWindows": _sum_windows,
    "FillWindows": _enlarge,
    "Affine": _affine,
    "EmbedSum": _embed,
    "SampleGrid": lambda g, c: g.GridSample(
        c[0], g.Transpose(c[1], perm=[0, 2, 3, 1]), align_corners=1
    ),
    "BandGrid": _band_grid,
    "Winners": _winners,
    "RoundToGrid": _round,
}
