"""GGNN steps as one op. Graphs do not interact, so a worker takes its own through every step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import chainer
import numpy as np

from zoo.graphs import GraphBatch
from zoo.ops import graph_pieces, gru, messages
from zoo.ops.base import Arrays, FusedOp, add_in_order, check_indices, check_shapes
from zoo.ops.cuda import gated_steps as on_gpu
from zoo.ops.graph_pieces import GraphPiece
from zoo.ops.jit import kernel
from zoo.ops.threads import run_pieces


def gated_graph_steps(
    h: Any,
    batch: GraphBatch,
    message_parameters: Sequence[Any],
    gru_parameters: Sequence[Any],
    *,
    steps: int = 1,
    first: bool = True,
) -> chainer.Variable:
    """Pass messages and update every node with a GRU, ``steps`` times with the same weights.

    Li et al., Gated Graph Sequence Neural Networks, arXiv:1511.05493.

    Args:
        h: Node vectors (N, H).
        batch: The graphs.
        message_parameters: W (T·H, H), b (T·H,) and gates (K, H), as differences from 1, for T edge
            types and K edge kinds. Type t owns rows t, t + T, ... of W and b.
        gru_parameters: The matrices W_z, W, W_r (H, 2H) and U_z, U, U_r (H, H), then their six
            biases (H,) in the same order.
        steps: How many steps.
        first: Whether the first of them starts the GRU, and so has no state.

    Returns:
        Node vectors (N, H).
    """
    W, b, gates = message_parameters
    width, edge_count = h.shape[-1], len(batch.edges)
    types = len(W) // width
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}.")
    check_shapes(
        h=(h, (len(batch.nodes), width)),
        W=(W, (types * width, width)),
        b=(b, (types * width,)),
        gates=(gates, (len(gates), width)),
        edges=(batch.edges, (edge_count, 2)),
        edge_types=(batch.edge_types, (edge_count,)),
        edge_kinds=(batch.edge_kinds, (edge_count,)),
    )
    shapes = [(width, 2 * width)] * 3 + [(width, width)] * 3 + [(width,)] * 6
    check_shapes(
        **dict(zip(gru.Parameters._fields, zip(gru_parameters, shapes, strict=True), strict=True))
    )
    check_indices(batch.edge_types, types, "Edge types")
    check_indices(batch.edge_kinds, len(gates), "Edge kinds")
    return GatedGraphSteps(batch, steps, first)(h, W, b, gates, *gru_parameters)


class GatedGraphSteps(FusedOp):
    def __init__(self, batch: GraphBatch, steps: int, first: bool) -> None:
        self.batch = batch
        self.steps = steps
        self.first = bool(first)

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        h = inputs[0]
        for step in range(self.steps):
            m = messages.reference(h, self.batch, *inputs[1:4])
            h = gru.reference(h, m, gru.Parameters(*inputs[4:]), self.first and step == 0)
        return h

    def cpu_forward(self, *inputs: Any) -> Any:
        start = inputs[0]
        sending, updating = messages.arrange(*inputs[1:4]), gru.arrange(gru.Parameters(*inputs[4:]))
        self.keep("sending", *sending)
        self.keep("updating", *updating)
        out, width = start.copy(), start.shape[1]
        remembered = self.steps if self.needs_backward else 1
        self.pieces = graph_pieces.cut(self.batch)
        self.routes = [
            messages.route(self.batch, piece, len(sending.matrices)) for piece in self.pieces
        ]

        def work(piece: GraphPiece) -> None:
            h, routes = out[piece.nodes], self.routes[piece.number]
            trace = _arrays(remembered, len(h), len(routes.sources), width)
            for array in trace if self.is_compressed else ():  # A first step fills only part.
                array.fill(0)
            _forward(h, self.steps, self.first, routes, sending, updating, trace, np.empty_like(h))
            self.keep(piece.number, *trace)

        run_pieces(work, self.pieces)
        self.compressible = dict.fromkeys(range(len(self.pieces)), range(len(_Trace._fields)))
        return out

    def cpu_backward(self, grad: Any) -> Arrays:
        sending = messages.Weights(*self.take("sending"))
        updating = gru.Weights(*self.take("updating"))
        start_grad = grad.copy()

        def work(piece: GraphPiece) -> Arrays:
            h_grad, routes = start_grad[piece.nodes], self.routes[piece.number]
            sending_grads = messages.Weights(*(np.zeros(w.shape, np.float32) for w in sending))
            updating_grads = gru.Weights(*(np.zeros(w.shape, np.float32) for w in updating))
            trace = _Trace(*self.take(piece.number))
            scratch = _arrays(1, len(h_grad), len(routes.sources), grad.shape[1])
            _backward(
                h_grad,
                self.first,
                routes,
                sending,
                updating,
                trace,
                scratch,
                np.empty_like(h_grad),
                sending_grads,
                updating_grads,
            )
            return [*sending_grads, *updating_grads]

        totals = add_in_order(run_pieces(work, self.pieces))
        return [
            start_grad,
            *messages.restore(messages.Weights(*totals[: len(sending)])),
            *gru.restore(gru.Weights(*totals[len(sending) :])),
        ]

    def cuda_forward(self, *inputs: Any) -> Any:
        weights = messages.arrange(*inputs[1:4]), gru.arrange(gru.Parameters(*inputs[4:]))
        remembered = self.steps if self.needs_backward else 1
        out, trace = on_gpu.forward(
            inputs[0], self.batch, weights, self.steps, self.first, remembered
        )
        self.keep("sending", *weights[0])
        self.keep("updating", *weights[1])
        self.keep("trace", *trace)
        return out

    def cuda_backward(self, grad: Any) -> Arrays:
        weights = messages.Weights(*self.take("sending")), gru.Weights(*self.take("updating"))
        trace = on_gpu.Trace(*self.take("trace"))
        h_grad, sending, updating = on_gpu.backward(grad, self.batch, weights, self.first, trace)
        return [h_grad, *messages.restore(sending), *gru.restore(updating)]


class _Trace(NamedTuple):
    """What each step leaves for the backward pass."""

    gathered: Any
    sent: Any
    x: Any
    gates: Any


def _arrays(steps: int, nodes: int, slots: int, width: int) -> _Trace:
    shapes = (slots,), (slots,), (nodes, 2), (nodes, 3)
    return _Trace(*(np.empty((steps, *shape, width), np.float32) for shape in shapes))


@kernel
def _forward(
    h: Any,
    steps: int,
    first: bool,
    routes: Any,
    sending: Any,
    updating: Any,
    trace: _Trace,
    scratch: Any,
) -> None:
    """Changes h in place. A trace of one step is reused for them all."""
    for step in range(steps):
        at = step % len(trace.x)
        messages.forward(h, routes, sending, trace.gathered[at], trace.sent[at], trace.x[at])
        gru.forward(trace.x[at], updating, first and step == 0, trace.gates[at], scratch, h)


@kernel
def _backward(
    h_grad: Any,
    first: bool,
    routes: Any,
    sending: Any,
    updating: Any,
    trace: _Trace,
    scratch: _Trace,
    later_grad: Any,
    sending_grads: Any,
    updating_grads: Any,
) -> None:
    """Turns the gradient of the last h into that of the first, in place."""
    x_grad, gates_grad, sent_grad = scratch.x[0], scratch.gates[0], scratch.sent[0]
    for step in range(len(trace.x) - 1, -1, -1):
        for i in range(h_grad.shape[0]):
            for j in range(h_grad.shape[1]):
                later_grad[i, j] = h_grad[i, j]
        x, gates, stateless = trace.x[step], trace.gates[step], first and step == 0
        gru.backward(
            later_grad, x, gates, updating, stateless, gates_grad, updating_grads, x_grad, h_grad
        )
        gathered, sent = trace.gathered[step], trace.sent[step]
        messages.backward(x_grad, routes, sending, gathered, sent, sent_grad, sending_grads, h_grad)
