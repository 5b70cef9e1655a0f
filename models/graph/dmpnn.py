"""Chemprop's directed message passing. Yang et al., arXiv:1904.01561."""

from __future__ import annotations

import dataclasses
from typing import Any

import chainer
import chainer.links as L

from zoo.graphs import GraphBatch
from zoo.models.graph.graph_network import BOND_KINDS, GraphNetwork
from zoo.models.graph.readouts import named_readout
from zoo.ops.bond_steps import bond_steps


class DMPNN(GraphNetwork):
    """Its arguments mean what :class:`GGNN`'s do. The ``sum`` readout ignores ``out_dim``."""

    def __init__(
        self, out_dim: int = 16, hidden_channels: int = 16, n_update_layers: int = 3, *,
        n_edge_types: int = 4, n_edge_kinds: int = BOND_KINDS, readout: str = "sum", **options: Any,
    ) -> None:  # fmt: skip
        update = BondUpdate(hidden_channels, n_edge_types=n_edge_types, n_edge_kinds=n_edge_kinds)
        own = named_readout(readout, hidden_channels, out_dim)
        super().__init__([update], own, n_update_layers, **options)


class BondUpdate(chainer.Chain):
    """States live on directed edges, and a message never goes straight back where it came from.

    One embedding of a node stands for the paper's two linear maps of its features. With no edge
    kinds, the types are embedded in their place.
    """

    def __init__(
        self, width: int, *, n_edge_types: int = 4, n_edge_kinds: int = BOND_KINDS
    ) -> None:
        super().__init__()
        self.width, self._by_kind = width, bool(n_edge_kinds)
        small = chainer.initializers.LeCunNormal(0.5)  # A node adds up several messages.
        with self.init_scope():
            shape = n_edge_kinds or n_edge_types, width
            self.edge_vectors = chainer.Parameter(chainer.initializers.Normal(0.1), shape)
            self.W = chainer.Parameter(small, (width, width))
            self.out = L.Linear(width, width, initialW=small)

    def forward(self, h: Any, graphs: GraphBatch, steps: int = 1, first: bool = True) -> Any:
        if not self._by_kind:
            graphs = dataclasses.replace(graphs, edge_kinds=graphs.edge_types)
        return bond_steps(h, graphs, self.edge_vectors, self.W, self.out.W, self.out.b, steps)
