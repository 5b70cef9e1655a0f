"""Our ops on sequences and trees in ONNX."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from zoo.errors import InputError
from zoo.tools.onnx.builder import Builder, Call
from zoo.tools.onnx.stock import Form, linear

_ONNX_GATES = [0, 3, 1, 2]  # Input, output, forget, candidate.
_FLOAT, _LONG = TensorProto.FLOAT, TensorProto.INT64


def _lstm(g: Builder, c: Call) -> Any:
    if c.op.lengths is not None:
        raise InputError("It cannot be exported: its LSTM is given lengths.")
    directions, _, size = c.array(1).shape

    def stacked(first: int) -> np.ndarray:
        own = np.array([c.array(first + 3 * way) for way in range(directions)])
        return own.reshape(directions, 4, -1)[:, _ONNX_GATES].reshape(own.shape)

    shape = g.Concat([directions], g.Shape(c[0], end=1), [size], axis=0)
    y, *state = g.LSTM(
        g.Transpose(c[0], perm=[1, 0, 2]),
        stacked(3),
        stacked(4),
        np.pad(stacked(5), [(0, 0), (0, 4 * size)]),
        "",
        *(g.Expand(c[index], shape) for index in (1, 2)),
        hidden_size=size,
        direction="forward" if directions == 1 else "bidirectional",
        outputs=3,
    )
    return [g.Reshape(g.Transpose(y, perm=[2, 0, 1, 3]), [0, 0, directions * size]), *state]


def _text_convolution(g: Builder, c: Call) -> Any:
    places = c.attribute(lambda op: op.places)
    is_token = g.Unsqueeze(g.Cast(g.GreaterOrEqual(places, np.int32(0)), to=_FLOAT), [1])
    texts = g.Mul(g.Transpose(g.Gather(c[0], places), perm=[0, 2, 1]), is_token)
    pooled = []
    for at in range(1, len(c), 2):
        width = len(c.array(at))
        y = g.Conv(texts, g.Transpose(c[at], perm=[1, 2, 0]), c[at + 1], pads=[width - 1] * 2)
        held = g.Sign(g.Conv(is_token, np.ones((1, 1, width)), pads=[width - 1] * 2))
        pooled.append(g.ReduceMax(g.Mul(g.Relu(y), held), axes=[2], keepdims=0))
    return g.Concat(*pooled, axis=1)


def _tree_lstm(g: Builder, c: Call) -> Any:
    """All nodes are updated together until none changes, so they may come in any order."""
    words, children, offsets = (
        g.Cast(c.attribute(lambda op, name=name: getattr(op.batch, name)), to=_LONG)  # type: ignore[misc]
        for name in ("word_nodes", "children", "child_offsets")
    )
    (x, W_x, b, W_h, *W_f), size = c.names, len(c.array(2)) // 4
    starts, ends = g.Slice(offsets, [0], [-1]), g.Slice(offsets, [1], [2**62])
    count = g.Shape(starts)

    def zeros(width: int) -> Any:
        return g.ConstantOfShape(g.Concat(count, [width], axis=0))

    upward = g.Add(g.ScatterND(zeros(4 * size), g.Unsqueeze(words, [1]), linear(g, x, W_x)), b)
    own, own_forget = g.Split(upward, [3 * size, size], axis=1, outputs=2)
    widest = g.Max(g.ReduceMax(g.Sub(ends, starts), keepdims=0), 1)
    slots = g.Range(0, widest if W_f else c.array(3).shape[1] // size, 1)
    edges = g.Add(g.Unsqueeze(starts, [1]), slots)
    # An absent child is the last row of the states, which is zeros.
    edges = g.Where(g.Less(edges, g.Unsqueeze(ends, [1])), edges, -1)
    rows = g.Gather(g.Concat(children, [-1], axis=0), edges)
    start, outer, g.nodes = zeros(size), g.nodes, []
    turn, goes_on, h, cell = (g.new_name(name) for name in ("turn", "more", "h", "c"))
    child_h, child_c = (g.Gather(g.Pad(state, [0, 0, 1, 0]), rows) for state in (h, cell))
    if W_f:
        lateral = linear(g, g.ReduceSum(child_h, [1], keepdims=0), W_h)
        forget = g.MatMul(child_h, g.Transpose(W_f[0]))
    else:
        sizes = [3 * size, len(c.array(3)) - 3 * size]
        lateral, forget = g.Split(linear(g, g.Flatten(child_h), W_h), sizes, axis=1, outputs=2)
        forget = g.Reshape(forget, [0, -1, size])
    a, i, o = g.Split(g.Add(own, lateral), axis=1, outputs=3)
    kept = g.Mul(g.Sigmoid(g.Add(forget, g.Unsqueeze(own_forget, [1]))), child_c)
    new_c = g.Add(g.Mul(g.Sigmoid(i), g.Tanh(a)), g.ReduceSum(kept, [1], keepdims=0))
    new_h = g.Mul(g.Sigmoid(o), g.Tanh(new_c))
    change = g.Add(g.Abs(g.Sub(new_h, h)), g.Abs(g.Sub(new_c, cell)))
    has_changed = g.Greater(g.ReduceMax(change, keepdims=0), 0.0)
    value = helper.make_tensor_value_info
    body = helper.make_graph(
        g.nodes,
        g.new_name("levels"),
        [value(turn, _LONG, []), value(goes_on, TensorProto.BOOL, [])]
        + [value(name, _FLOAT, [None, size]) for name in (h, cell)],
        [value(has_changed, TensorProto.BOOL, [])]
        + [value(name, _FLOAT, [None, size]) for name in (new_h, new_c)],
    )
    g.nodes = outer
    return g.Loop(g.Squeeze(count), True, start, start, body=body, outputs=2)[0]


FORMS: dict[str, Form] = {
    "LSTMLayer": _lstm,
    "ConvolveAndPool": _text_convolution,
    "TreeLSTMCells": _tree_lstm,
}
