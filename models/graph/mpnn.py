"""Gilmer et al., Neural Message Passing for Quantum Chemistry, arXiv:1704.01212."""

from __future__ import annotations

import dataclasses
from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

from zoo.graphs import GraphBatch
from zoo.models.graph.ggnn import gru_parameters
from zoo.models.graph.graph_network import BOND_KINDS, GraphNetwork
from zoo.models.graph.readouts import named_readout
from zoo.ops.dense import affine
from zoo.ops.gated_steps import gated_graph_steps

_EDGE_HIDDEN = 16
# A bond's kind is a number with these digits: order, conjugated, in a ring, and E or Z.
_BOND_DIGITS = 5, 2, 2, 3


class MPNN(GraphNetwork):
    """An edge network with tied steps, and Set2Set. Its arguments mean what :class:`GGNN`'s do."""

    def __init__(
        self, out_dim: int = 16, hidden_channels: int = 16, n_update_layers: int = 4, *,
        n_edge_types: int = 4, n_edge_kinds: int = BOND_KINDS, edge_features: Any = None,
        readout: str = "set2set", **options: Any,
    ) -> None:  # fmt: skip
        update = EdgeNetworkUpdate(
            hidden_channels,
            n_edge_types=n_edge_types,
            n_edge_kinds=n_edge_kinds,
            edge_features=edge_features,
        )
        own = named_readout(readout, hidden_channels, out_dim)
        super().__init__([update], own, n_update_layers, **options)


class EdgeNetworkUpdate(chainer.Chain):
    """A small network makes a matrix of an edge's features, and a GRU takes in the messages.

    Edges of one kind (or, with no kinds, of one type) have the same features, so the network runs
    once for each kind and not for each edge. ``edge_features`` has a row for each. By default it
    spells out a bond's kind, or else is the identity.
    """

    def __init__(
        self,
        width: int,
        *,
        n_edge_types: int = 4,
        n_edge_kinds: int = BOND_KINDS,
        edge_features: Any = None,
    ) -> None:
        super().__init__()
        self.width, self._by_kind = width, bool(n_edge_kinds)
        if edge_features is None and n_edge_kinds == BOND_KINDS:
            digits = np.unravel_index(range(BOND_KINDS), _BOND_DIGITS)
            edge_features = np.hstack(
                [np.eye(n)[own] for n, own in zip(_BOND_DIGITS, digits, strict=True)]
            )
        elif edge_features is None:
            edge_features = np.eye(n_edge_kinds or n_edge_types)
        self.add_persistent("edge_features", np.array(edge_features, np.float32))
        small = chainer.initializers.LeCunNormal(width**-0.5)
        with self.init_scope():
            self.hidden = L.Linear(self.edge_features.shape[1], _EDGE_HIDDEN)
            self.matrices = L.Linear(_EDGE_HIDDEN, width * width, initialW=small)
            self.update_layer = L.StatelessGRU(2 * width, width)

    def forward(self, h: Any, graphs: GraphBatch, steps: int = 1, first: bool = True) -> Any:
        xp, width = self.xp, self.width
        hidden = affine(self.edge_features.astype(h.dtype), self.hidden.W, self.hidden.b, relu=True)
        matrices = affine(hidden, self.matrices.W, self.matrices.b).reshape(-1, width, width)
        W = F.swapaxes(matrices, 0, 1).reshape(-1, width)
        types = graphs.edge_kinds if self._by_kind else graphs.edge_types
        graphs = dataclasses.replace(graphs, edge_types=types, edge_kinds=xp.zeros_like(types))
        sending = W, xp.zeros(len(W), h.dtype), xp.zeros((1, width), h.dtype)
        cell = gru_parameters(self.update_layer)
        return gated_graph_steps(h, graphs, sending, cell, steps=steps, first=first)
