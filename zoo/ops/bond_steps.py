"""Messages on directed edges (Yang et al., arXiv:1904.01561), all steps as one op."""

from __future__ import annotations

from typing import Any, NamedTuple

import chainer
import chainer.functions as F
import numpy as np

from zoo.graphs import GraphBatch
from zoo.ops import cuda, graph_pieces
from zoo.ops.base import Arrays, FusedOp, add_in_order, check_indices, check_shapes, plain
from zoo.ops.dense import dot
from zoo.ops.jit import kernel
from zoo.ops.neighbours import check_edges, plain_sum, scattered
from zoo.ops.threads import run_pieces


def bond_steps(
    h: Any, batch: GraphBatch, kinds: Any, W: Any, W_out: Any, b: Any, steps: int
) -> chainer.Variable:
    """Node vectors (N, H) to the same, having seen ``steps`` edges away.

    The edge j→i starts from a = h_j + kinds[its kind], as s = relu(a). Each later step makes it
    s = relu(a + W·m), where m sums the edges into j, all but i→j. A node ends as
    relu(h + W_out·Σ s + b), over the edges into it.
    """
    check_edges(h, batch, kinds)
    square = (h.shape[1],) * 2
    check_shapes(W=(W, square), W_out=(W_out, square), b=(b, square[:1]))
    if batch.reverse_edges is None:
        raise ValueError("This batch lacks reverse_edges. Make it with pack_graphs.")
    check_shapes(reverse_edges=(batch.reverse_edges, (len(batch.edges),)))
    check_indices(batch.reverse_edges + 1, len(batch.edges) + 1, "Reverse edges, plus one,")
    return BondSteps(batch, steps)(h, kinds, W, W_out, b)


class _Piece(NamedTuple):
    """Some whole graphs, with their nodes and edges counted from the first of their own."""

    number: int
    nodes: slice
    sources: Any
    targets: Any
    kinds: Any
    reverses: Any


class BondSteps(FusedOp):
    def __init__(self, batch: GraphBatch, steps: int) -> None:
        self.batch, self.steps = batch, steps

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        (h, kinds, W, W_out, b), reverses = inputs, self.batch.reverse_edges
        sources, targets = self.batch.edges.T
        if not len(sources):
            return F.relu(h + b)
        start, has_reverse = h[sources] + kinds[self.batch.edge_kinds], reverses[:, None] >= 0
        state = F.relu(start)
        for _ in range(self.steps - 1):
            back = state[reverses] * has_reverse.astype(h.dtype)
            state = F.relu(start + F.linear(plain_sum(state, targets, len(h))[sources] - back, W))
        return F.relu(h + F.linear(plain_sum(state, targets, len(h)), W_out, b))

    def cpu_forward(self, *inputs: Any) -> Any:
        h, kinds, W, W_out, b = inputs
        self.keep("weights", W, W_out)
        self.pieces, out = self._cut(h), np.empty_like(h)

        def work(piece: _Piece) -> None:
            own = h[piece.nodes]
            start = own.take(piece.sources, axis=0)
            start += kinds.take(piece.kinds, axis=0)
            states, messages = [np.maximum(start, 0)], []
            for _ in range(self.steps - 1):
                sums = scattered(states[-1], piece.targets, len(own))
                messages.append(_passed(sums, piece.sources, states[-1], piece.reverses, None))
                states.append(_finished(dot(messages[-1], W.T), start))
            sums = scattered(states[-1], piece.targets, len(own))
            out[piece.nodes] = _finished(dot(sums, W_out.T), own + b)
            self.keep(piece.number, sums, out[piece.nodes], *states, *messages)

        _run(work, self.pieces)
        self.compressible = dict.fromkeys(range(len(self.pieces)), range(2 * self.steps + 1))
        return out

    def cpu_backward(self, grad: Any) -> Arrays:
        (W, W_out), h_grad = self.take("weights"), np.empty_like(grad)

        def work(piece: _Piece) -> Arrays:
            sums, out, *by_step = self.take(piece.number)
            states, messages = by_step[: self.steps], by_step[self.steps :]
            last = grad[piece.nodes] * (out > 0)
            edge_grad = _passed(dot(last, W_out), piece.targets, None, piece.reverses, states.pop())
            start_grad, W_grad = edge_grad, np.zeros_like(W)
            while messages:
                W_grad += dot(edge_grad.T, messages.pop())
                sent = dot(edge_grad, W)
                by_node = scattered(sent, piece.sources, len(last))
                edge_grad = _passed(by_node, piece.targets, sent, piece.reverses, states.pop())
                start_grad += edge_grad
            h_grad[piece.nodes] = last + scattered(start_grad, piece.sources, len(last))
            kinds_grad = scattered(start_grad, piece.kinds, self.inputs[1].shape[0])
            return kinds_grad, W_grad, dot(last.T, sums), last.sum(axis=0)

        return h_grad, *add_in_order(_run(work, self.pieces))

    cuda_forward, cuda_backward = cpu_forward, cpu_backward

    def _cut(self, h: Any) -> list[_Piece]:
        batch, pieces = self.batch, []
        whole = graph_pieces.GraphPiece(0, slice(0), slice(0, len(h)), slice(0, len(batch.edges)))
        for number, _, nodes, edges in (
            graph_pieces.cut(batch) if isinstance(h, np.ndarray) else [whole]
        ):
            ends, reverses = (
                batch.edges[edges] - nodes.start,
                batch.reverse_edges[edges] - edges.start,
            )
            check_indices(ends, nodes.stop - nodes.start, "A graph's edges")
            check_indices(np.maximum(reverses, 0), len(ends), "A graph's reverse edges")
            columns = *ends.T, batch.edge_kinds[edges], reverses
            pieces.append(_Piece(number, nodes, *(plain(own, np.int32) for own in columns)))
        return pieces


def _run(work: Any, pieces: list[_Piece]) -> list[Any]:
    return run_pieces(work, pieces) if pieces[1:] else list(map(work, pieces))


def _finished(product: Any, start: Any) -> Any:
    product += start
    return np.maximum(product, 0, out=product)


def _passed(sums: Any, nodes: Any, own: Any, reverses: Any, mask: Any) -> Any:
    """For each edge: its node's sum, less its reverse's own value, where the mask is positive."""
    out = np.empty_like(sums, shape=(len(nodes), sums.shape[1]))
    run = _pass_on_cpu if isinstance(sums, np.ndarray) else _pass_on_gpu[out.shape]
    run(sums, nodes, own, reverses, mask, out)
    return out


def _pass(sums: Any, nodes: Any, own: Any, reverses: Any, mask: Any, out: Any) -> None:
    for i in range(out.shape[0]):
        node, reverse = nodes[i], max(reverses[i], 0)
        share = np.float32(1) if reverses[i] >= 0 else np.float32(0)
        for j in range(out.shape[1]):
            value = sums[node, j]
            if own is not None:
                value -= share * own[reverse, j]
            if mask is not None:
                value = value if mask[i, j] > 0 else np.float32(0)
            out[i, j] = value


_pass_on_cpu, _pass_on_gpu = kernel(_pass), cuda.kernel("i j")(_pass)
