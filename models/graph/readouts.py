"""Readouts: from last and first node vectors (N, H) to a vector for each graph (G, out_size)."""

from __future__ import annotations

from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L

from zoo.graphs import GraphBatch
from zoo.links import LSTM, MLP
from zoo.ops.neighbours import attend_to_nodes, sum_nodes
from zoo.ops.readout import gated_sum, gated_values


class GatedReadout(chainer.Chain):
    """A gated sum over each graph's nodes, as in the GGNN."""

    is_sum = True

    def __init__(self, width: int, out_size: int) -> None:
        super().__init__()
        self.out_size = out_size
        with self.init_scope():
            self.i_layer = L.Linear(2 * width, out_size)
            self.j_layer = L.Linear(2 * width, out_size)

    def forward(self, h: Any, h0: Any, graphs: Any) -> chainer.Variable:
        parameters = self.i_layer.W, self.i_layer.b, self.j_layer.W, self.j_layer.b
        if isinstance(graphs, GraphBatch):
            return gated_sum(h, h0, graphs, parameters)
        return graphs.total(gated_values(h, h0, parameters))


class SumReadout(chainer.Link):
    """The plain sum, which is as wide as a node's vector."""

    is_sum = True

    def __init__(self, width: int) -> None:
        super().__init__()
        self.out_size = width

    def forward(self, h: Any, h0: Any, graphs: GraphBatch) -> chainer.Variable:
        return sum_nodes(h, graphs)


class Set2SetReadout(chainer.Chain):
    """An LSTM attends to the nodes, several times over (Vinyals et al., arXiv:1511.06391)."""

    is_sum = False

    def __init__(self, width: int, out_size: int, rounds: int = 3) -> None:
        super().__init__()
        self.out_size, self.rounds = out_size, rounds
        with self.init_scope():
            self.lstm = LSTM(2 * width, [width])
            self.mlp = MLP(2 * width, [width], out_size)

    def forward(self, h: Any, h0: Any, graphs: GraphBatch) -> chainer.Variable:
        both, state = self.xp.zeros((len(graphs), 2 * h.shape[1]), h.dtype), None
        for _ in range(self.rounds):
            query, state = self.lstm(F.expand_dims(both, 1), state)
            query = F.squeeze(query, 1)
            both = F.concat([query, attend_to_nodes(h, query, graphs)])
        return self.mlp(both)


def named_readout(name: str, width: int, out_size: int) -> chainer.Link:
    if name not in ("gated", "sum", "set2set"):
        raise ValueError(f"The readout is gated, sum or set2set, not {name!r}.")
    if name == "sum":
        return SumReadout(width)
    return (GatedReadout if name == "gated" else Set2SetReadout)(width, out_size)
