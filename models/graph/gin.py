"""Graph isomorphism network (Xu et al., arXiv:1810.00826)."""

from __future__ import annotations

from typing import Any

import chainer
import chainer.links as L

from zoo.graphs import GraphBatch
from zoo.models.graph.graph_network import BOND_KINDS, GraphNetwork, edge_gates
from zoo.models.graph.readouts import named_readout
from zoo.ops.dense import affine
from zoo.ops.neighbours import add_neighbours


class GIN(GraphNetwork):
    """Its arguments mean what :class:`GGNN`'s do. It tells edges apart by their kinds alone."""

    def __init__(
        self, out_dim: int = 16, hidden_channels: int = 16, n_update_layers: int = 4, *,
        n_edge_kinds: int = BOND_KINDS, weight_tying: bool = False,
        readout: str = "gated", degree_scaling: bool = False, **options: Any,
    ) -> None:  # fmt: skip
        updates = [
            GINUpdate(hidden_channels, n_edge_kinds=n_edge_kinds, degree_scaling=degree_scaling)
            for _ in range(1 if weight_tying else n_update_layers)
        ]
        own = named_readout(readout, hidden_channels, out_dim)
        super().__init__(updates, own, n_update_layers, **options)


class GINUpdate(chainer.Chain):
    """Two layers on the sum of a node and its neighbours. An edge's kind gates what it carries."""

    def __init__(
        self, width: int, *, n_edge_kinds: int = BOND_KINDS, degree_scaling: bool = False
    ) -> None:
        super().__init__()
        self.width, self.degree_scaling = width, degree_scaling
        with self.init_scope():
            self.layers = chainer.ChainList(L.Linear(width, width), L.Linear(width, width))
            self.edge_gates = (
                chainer.Parameter(0.0, (n_edge_kinds, width)) if n_edge_kinds else None
            )

    def forward(self, h: Any, graphs: GraphBatch, steps: int = 1, first: bool = True) -> Any:
        graphs, gates = edge_gates(self, graphs, h)
        for _ in range(steps):
            h = add_neighbours(h, graphs, gates)
            for layer in self.layers:
                h = affine(h, layer.W, layer.b, relu=True)
        return h
