"""Sums over a graph's edges and over its nodes, and attention over its nodes."""

from __future__ import annotations

from typing import Any

import chainer
import chainer.functions as F
import numpy as np

from zoo.graphs import GraphBatch
from zoo.ops import cuda, graph_pieces, rows
from zoo.ops.activations import ONE
from zoo.ops.base import Arrays, FusedOp, check_indices, check_shapes, plain
from zoo.ops.channels import loop
from zoo.ops.jit import kernel

_scatter_add_on_gpu = cuda.kernel("i j")(rows.scatter_add)


def add_neighbours(h: Any, batch: GraphBatch, gates: Any) -> chainer.Variable:
    """h_i + Σ over edges j→i of (1 + gates[kind]) ⊙ h_j, for h (N, H) and gates (kinds, H)."""
    check_edges(h, batch, gates)
    return AddNeighbours(batch)(h, gates)


def sum_nodes(h: Any, batch: GraphBatch) -> chainer.Variable:
    """(N, H) -> (G, H)."""
    check_shapes(h=(h, (len(batch.nodes), h.shape[-1])))
    return SumNodes(batch)(h)


def attend_to_nodes(h: Any, queries: Any, batch: GraphBatch) -> chainer.Variable:
    """Each graph's mean of h (N, H), weighted by the softmax of h·query: (G, H)."""
    width = h.shape[-1]
    check_shapes(h=(h, (len(batch.nodes), width)), queries=(queries, (len(batch), width)))
    check_indices(batch.node_offsets, len(batch.nodes) + 1, "Node offsets")
    return AttendToNodes(batch)(h, queries)


def check_edges(h: Any, batch: GraphBatch, by_kind: Any) -> None:
    count, width = len(batch.edges), h.shape[-1]
    check_shapes(
        h=(h, (len(batch.nodes), width)),
        table=(by_kind, (len(by_kind), width)),
        edges=(batch.edges, (count, 2)),
        edge_kinds=(batch.edge_kinds, (count,)),
    )
    check_indices(batch.edges, len(h), "Edges")
    check_indices(batch.edge_kinds, len(by_kind), "Edge kinds")


def scattered(values: Any, places: Any, count: int) -> Any:
    """``count`` rows, each the sum of the rows of ``values`` that have its place."""
    shape, places = (count, values.shape[1]), plain(places, np.int32)[:, None]
    if isinstance(values, np.ndarray):
        out = np.zeros(shape, np.float32)
        rows.scatter_add(values, places, out)
        return out
    sums = np.zeros_like(values, np.float64, shape=shape)
    _scatter_add_on_gpu[values.shape](values, places, cuda.atomic(sums))
    return sums.astype(np.float32)


def plain_sum(values: Any, places: Any, count: int) -> chainer.Variable:
    """``scattered``, by stock functions."""
    empty = values.xp.zeros((count, values.shape[1]), values.dtype)
    return F.scatter_add(empty, places, values)


class AddNeighbours(FusedOp):
    can_repeat_backward = True

    def __init__(self, batch: GraphBatch) -> None:
        self.edges, self.kinds = plain(batch.edges, np.int32), plain(batch.edge_kinds, np.int32)

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        h, gates = inputs
        sent = h[self.edges[:, 0]] * (1 + gates[self.kinds])
        return h + plain_sum(sent, self.edges[:, 1], len(h))

    def cpu_forward(self, *inputs: Any) -> Any:
        h, gates = inputs
        self.keep("all", h, gates)
        out = h.copy()
        _send_on_cpu(h, gates, self.edges, self.kinds, out)
        return out

    def cpu_backward(self, grad: Any) -> Arrays:
        h, gates = self.take("all")
        grads = grad.copy(), np.zeros_like(gates)
        _send_back_on_cpu(grad, h, gates, self.edges, self.kinds, *grads)
        return grads

    def cuda_forward(self, h: Any, gates: Any) -> Any:
        self.keep("all", h, gates)
        out = h.astype(np.float64)
        _send_on_gpu[len(self.edges), h.shape[1]](
            h, gates, self.edges, self.kinds, cuda.atomic(out)
        )
        return out.astype(np.float32)

    def cuda_backward(self, grad: Any) -> Arrays:
        h, gates = self.take("all")
        grads = grad.astype(np.float64), np.zeros_like(gates, np.float64)
        _send_back_on_gpu[len(self.edges), h.shape[1]](
            grad, h, gates, self.edges, self.kinds, *map(cuda.atomic, grads)
        )
        return [own.astype(np.float32) for own in grads]


class SumNodes(FusedOp):
    can_repeat_backward = True

    def __init__(self, batch: GraphBatch) -> None:
        self.count = len(batch)
        self.owners = graph_pieces.owners(batch, chainer.backend.get_array_module(batch.edges))

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        return plain_sum(inputs[0], self.owners, self.count)

    def cpu_forward(self, *inputs: Any) -> Any:
        return scattered(inputs[0], self.owners, self.count)

    def cpu_backward(self, grad: Any) -> Arrays:
        return [grad.take(self.owners, axis=0)]

    cuda_forward, cuda_backward = cpu_forward, cpu_backward


class AttendToNodes(FusedOp):
    can_repeat_backward = True

    def __init__(self, batch: GraphBatch) -> None:
        self.batch, self.offsets = batch, plain(batch.node_offsets, np.int32)

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        h, queries = inputs
        is_own = graph_pieces.owners(self.batch, h.xp) == h.xp.arange(len(queries))[:, None]
        scores = F.matmul(queries, h, transb=True) - (~is_own).astype(h.dtype) * 1e30
        return F.matmul(F.softmax(scores) * is_own.astype(h.dtype), h)

    def cpu_forward(self, *inputs: Any) -> Any:
        h, queries = inputs
        shares, out = np.empty_like(h, shape=len(h)), np.zeros_like(queries)
        _attend(h, (len(queries),), self.offsets, h, queries, shares, out)
        self.keep("all", h, queries, shares, out)
        return out

    def cpu_backward(self, grad: Any) -> Arrays:
        h, queries, shares, out = self.take("all")
        grads = np.zeros_like(h), np.zeros_like(queries)
        _attend_back(h, (len(queries),), self.offsets, h, queries, shares, out, grad, *grads)
        return grads

    cuda_forward, cuda_backward = cpu_forward, cpu_backward


def _send(h: Any, gates: Any, edges: Any, kinds: Any, out: Any) -> None:
    for i in range(edges.shape[0]):
        source, target, kind = edges[i, 0], edges[i, 1], kinds[i]
        for j in range(h.shape[1]):
            out[target, j] += h[source, j] * (ONE + gates[kind, j])


def _send_back(
    grad: Any, h: Any, gates: Any, edges: Any, kinds: Any, h_grad: Any, gates_grad: Any
) -> None:
    for i in range(edges.shape[0]):
        source, target, kind = edges[i, 0], edges[i, 1], kinds[i]
        for j in range(h.shape[1]):
            h_grad[source, j] += grad[target, j] * (ONE + gates[kind, j])
            gates_grad[kind, j] += grad[target, j] * h[source, j]


_send_on_cpu, _send_on_gpu = kernel(_send), cuda.kernel("i j")(_send)
_send_back_on_cpu, _send_back_on_gpu = kernel(_send_back), cuda.kernel("i j")(_send_back)


@loop("part")
def _attend(parts: Any, offsets: Any, h: Any, queries: Any, shares: Any, out: Any) -> None:
    for part in range(parts[0], parts[1]):
        peak, total = np.float32(-np.inf), np.float32(0)
        for node in range(offsets[part], offsets[part + 1]):
            score = np.float32(0)
            for j in range(h.shape[1]):
                score += h[node, j] * queries[part, j]
            shares[node], peak = score, max(peak, score)
        for node in range(offsets[part], offsets[part + 1]):
            shares[node] = np.exp(shares[node] - peak)
            total += shares[node]
        for node in range(offsets[part], offsets[part + 1]):
            share = shares[node] / total
            shares[node] = share
            for j in range(h.shape[1]):
                out[part, j] += share * h[node, j]


@loop("part")
def _attend_back(
    parts: Any, offsets: Any, h: Any, queries: Any, shares: Any, out: Any,
    grad: Any, h_grad: Any, queries_grad: Any,
) -> None:  # fmt: skip
    for part in range(parts[0], parts[1]):
        for node in range(offsets[part], offsets[part + 1]):
            share, slope = shares[node], np.float32(0)
            for j in range(h.shape[1]):
                slope += share * grad[part, j] * (h[node, j] - out[part, j])
            for j in range(h.shape[1]):
                h_grad[node, j] = share * grad[part, j] + slope * queries[part, j]
            for j in range(h.shape[1]):
                queries_grad[part, j] += slope * h[node, j]
