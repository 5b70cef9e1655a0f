"""An LSTM layer over whole sequences (Hochreiter and Schmidhuber 1997, with a forget gate)."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from types import MappingProxyType
from typing import Any, NamedTuple

import chainer
import chainer.functions as F
import numpy as np

from zoo.ops import gemm, lstm_cell
from zoo.ops.base import Arrays, FusedOp, as_rows, check_indices, check_shapes
from zoo.ops.cuda import lstm as on_gpu
from zoo.ops.threads import cut, run_pieces, thread_count

_FEWEST_ROWS = 4  # Fewer sequences in a piece would wait on memory, not on arithmetic.
_FEWEST_PRODUCTS = 2**22  # Less work is done before another thread has woken.


def lstm_layer(
    x: Any, weights: Sequence[Arrays], state: Arrays | None = None, lengths: Any = None
) -> tuple[chainer.Variable, tuple[chainer.Variable, chainer.Variable]]:
    """Returns y (B, T, directions·H), which is zero past each length, and the last (h, c).

    Args:
        x: (B, T, I). What lies past a length is never read.
        weights: For each direction, forward first: W_x (4H, I), W_h (4H, H) and b (4H,), in blocks
            of input, forget, candidate and output gate.
        state: The first (h, c), each (directions, B, H). By default, zeros.
        lengths: Integers (B,) from 0 to T, in any order. By default, all T.
    """
    if x.ndim != 3 or len(weights) not in (1, 2):
        raise ValueError(
            f"Expected x (B, T, I) and one or two directions, not {x.shape} and {len(weights)}."
        )
    size = weights[0][1].shape[1]
    shape = len(weights), len(x), size
    h, c = state or [chainer.backend.get_array_module(x).zeros(shape, x.dtype)] * 2
    check_shapes(h=(h, shape), c=(c, shape))
    for W_x, W_h, b in weights:
        check_shapes(
            W_x=(W_x, (4 * size, x.shape[2])), W_h=(W_h, (4 * size, size)), b=(b, (4 * size,))
        )
    if lengths is not None:
        check_shapes(lengths=(lengths, (len(x),)))
        check_indices(lengths, x.shape[1] + 1, "Lengths")
    y, h, c = LSTMLayer(lengths)(x, h, c, *(array for own in weights for array in own))
    return y, (h, c)


def packed_weights(W_x: Any, W_h: Any, b: Any) -> tuple[Any, Any, Any]:
    """One direction's arrays, as ``lstm_cell.forward`` takes them."""
    return gemm.packed(W_x, transposed=True), gemm.packed(W_h, transposed=True), b.reshape(4, -1)


class _Piece(NamedTuple):
    direction: int
    tokens: slice
    spans: Any


class LSTMLayer(FusedOp):
    compressible = MappingProxyType({"activations": (0, 1, 2, 3)})

    def __init__(self, lengths: Any) -> None:
        self.lengths = lengths

    def reference(self, *inputs: chainer.Variable) -> Any:
        x, h, c, *weights = inputs
        if self.lengths is None:
            real = x.xp.ones(x.shape[:2], bool)
        else:
            real = x.xp.arange(x.shape[1]) < self.lengths[:, None]
            x = _where(real[..., None], x, x.xp.zeros(x.shape, x.dtype))
        outputs = [
            _stock_direction(x, real, h[way], c[way], weights[3 * way : 3 * way + 3], way)
            for way in range(len(h))
        ]
        y, last_h, last_c = zip(*outputs, strict=True)
        return F.concat(y, axis=2), F.stack(last_h), F.stack(last_c)

    def cpu_forward(self, *inputs: Any) -> Any:
        x, h, c, *weights = inputs
        self._shape, (directions, _, size) = x.shape[:2], h.shape
        self._real = None if self.lengths is None else np.arange(x.shape[1]) < self.lengths[:, None]
        x, h, c = self._end_to_end(x), h.copy(), c.copy()
        self._threads = min(thread_count(), 1 + len(x) * weights[1].size // _FEWEST_PRODUCTS)
        y = np.empty((len(x), directions, size), np.float32)
        gates = gemm.empty(directions, len(x), 4, size)
        h_met, c_met = gemm.empty(2, directions, len(x), size)

        def work(piece: _Piece) -> None:
            way, tokens, spans = piece
            own = packed_weights(*weights[3 * way : 3 * way + 3])
            kept = gates[way, tokens], h_met[way, tokens], c_met[way, tokens]
            lstm_cell.forward(x[tokens], own, spans, way, (h[way], c[way]), kept, y[tokens])

        self._pieces = self._cut(directions)
        run_pieces(work, self._pieces)
        self.keep("activations", x, gates, h_met, c_met)
        self.keep("weights", *weights)
        return self._padded(y.reshape(len(y), directions * size)), h, c

    def cpu_backward(self, y_grad: Any, h_grad: Any, c_grad: Any) -> Arrays:
        (x, gates, h_met, c_met), weights = self.take("activations"), self.take("weights")
        directions, count, size = h_met.shape
        y_grad = self._end_to_end(y_grad).reshape(count, directions, size)
        h_grad, c_grad = h_grad.copy(), c_grad.copy()
        gate_grads = gates.reshape(directions, count, 4 * size)
        x_grads = [np.empty_like(x) for _ in range(directions)] if 0 in self.wanted else []
        grads = [np.empty_like(array) for array in weights]

        def go_back(piece: _Piece) -> None:
            way, tokens, spans = piece
            W_h, state = gemm.packed(weights[3 * way + 1]), (h_grad[way], c_grad[way])
            kept = gates[way, tokens], c_met[way, tokens]
            lstm_cell.backward(y_grad[tokens], W_h, spans, way, state, kept)
            if x_grads:
                gemm.dot(gate_grads[way, tokens], weights[3 * way], x_grads[way][tokens])

        def sum_over_tokens(piece: tuple[int, slice]) -> None:
            way, rows = piece
            own = tuple(grad[rows] for grad in grads[3 * way : 3 * way + 3])
            lstm_cell.weight_grads(gate_grads[way], rows.start, x, h_met[way], own)

        run_pieces(go_back, self._pieces)
        parts = cut(4 * size, -(-self._threads // directions))
        run_pieces(sum_over_tokens, [(way, rows) for way in range(directions) for rows in parts])
        for other in x_grads[1:]:
            x_grads[0] += other
        return [self._padded(x_grads[0]) if x_grads else None, h_grad, c_grad, *grads]

    def cuda_forward(self, x: Any, h: Any, c: Any, *weights: Any) -> Any:
        outputs, kept = on_gpu.forward(x, h, c, weights, self.lengths)
        self.keep("all", *kept)
        return outputs

    def cuda_backward(self, *grads: Any) -> Arrays:
        return on_gpu.backward(grads, self.take("all"), self.lengths, 0 in self.wanted)

    def _cut(self, directions: int) -> list[_Piece]:
        """Groups of sequences with about as many tokens each. No sum crosses between them."""
        count, longest = self._shape
        lengths = np.full(count, longest) if self.lengths is None else self.lengths.astype(np.int64)
        starts = np.concatenate([[0], np.cumsum(lengths)])
        parts = max(min(-(-self._threads // directions), count // _FEWEST_ROWS), 1)
        bounds = np.searchsorted(starts, np.arange(parts) * starts[-1] / parts).tolist()
        pieces = []
        for first, stop in pairwise(sorted({*bounds, count})):
            rows = first + np.argsort(-lengths[first:stop], kind="stable")
            spans = np.stack([rows, starts[rows] - starts[first], lengths[rows]], axis=1)
            tokens = slice(starts[first], starts[stop])
            pieces += [_Piece(way, tokens, spans) for way in range(directions)]
        return pieces

    def _end_to_end(self, padded: Any) -> Any:
        return as_rows(padded) if self._real is None else padded[self._real]

    def _padded(self, tokens: Any) -> Any:
        if self._real is None:
            return tokens.reshape(*self._shape, tokens.shape[1])
        padded = np.zeros((*self._shape, tokens.shape[1]), np.float32)
        padded[self._real] = tokens
        return padded


def _stock_direction(x: Any, real: Any, h: Any, c: Any, weights: Arrays, direction: int) -> Arrays:
    W_x, W_h, b = weights
    order = slice(None, None, -1 if direction else 1)
    upward = F.separate(F.linear(x, W_x, b, n_batch_axes=2), axis=1)
    nothing, outputs = x.xp.zeros(h.shape, h.dtype), []
    for step in range(x.shape[1])[order]:
        i, f, g, o = F.split_axis(upward[step] + F.linear(h, W_h), 4, axis=1)
        new_c = F.sigmoid(f) * c + F.sigmoid(i) * F.tanh(g)
        new_h = F.sigmoid(o) * F.tanh(new_c)
        running = real[:, step, None]
        h, c = _where(running, new_h, h), _where(running, new_c, c)
        outputs.append(_where(running, new_h, nothing))
    return F.stack(outputs[order], axis=1), h, c


def _where(condition: Any, chosen: Any, other: Any) -> chainer.Variable:
    return F.where(chosen.xp.broadcast_to(condition, chosen.shape), chosen, other)
