"""Gated graph neural network. Li et al., Gated Graph Sequence Neural Networks, arXiv:1511.05493.

Parameters have the names and shapes of Chainer Chemistry's GGNN. The departures: a node may have
several categorical features; an edge's kind gates its message; padding is masked; the link holds
no state between calls; and with untied weights the GRU's state still passes from step to step.
"""

from __future__ import annotations

from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L

from zoo.graphs import GraphBatch
from zoo.models.graph.graph_network import ATOM_IDS, BOND_KINDS, GraphNetwork, edge_gates
from zoo.models.graph.readouts import named_readout
from zoo.ops import gru
from zoo.ops.gated_steps import gated_graph_steps


class GGNN(GraphNetwork):
    """Gives a vector for each graph. The default sizes suit :func:`zoo.models.molecule_batch`.

    Args:
        out_dim: Size D of a readout.
        hidden_channels: Size H of a node's vector.
        n_update_layers: Steps of message passing: how many bonds away an atom can see.
        n_atom_types: Rows of the embedding table.
        n_edge_types: Edge types T, each with a matrix of its own.
        n_edge_kinds: Edge kinds, each with a gate of its own. With 0, kinds are ignored.
        weight_tying: Whether all steps share their weights.
        concat_hidden: Join a readout of every step, for n_update_layers · D outputs.
        readout: ``gated``, ``sum`` or ``set2set``.
        degree_scaling: Divide each message by the root of the product of its ends' degrees.
        options: The other keywords of :class:`GraphNetwork`.
    """

    def __init__(
        self,
        out_dim: int = 16,
        hidden_channels: int = 16,
        n_update_layers: int = 4,
        *,
        n_atom_types: int = ATOM_IDS,
        n_edge_types: int = 4,
        n_edge_kinds: int = BOND_KINDS,
        weight_tying: bool = True,
        concat_hidden: bool = False,
        readout: str = "gated",
        degree_scaling: bool = False,
        **options: Any,
    ) -> None:
        if min(out_dim, hidden_channels, n_update_layers, n_atom_types, n_edge_types) < 1:
            raise ValueError("A GGNN's sizes must be at least 1.")
        updates = [
            GGNNUpdate(
                hidden_channels,
                n_edge_types=n_edge_types,
                n_edge_kinds=n_edge_kinds,
                degree_scaling=degree_scaling,
            )
            for _ in range(1 if weight_tying else n_update_layers)
        ]
        readouts = [
            named_readout(readout, hidden_channels, out_dim)
            for _ in range(n_update_layers if concat_hidden else 1)
        ]
        super().__init__(updates, readouts, n_update_layers, n_atom_types=n_atom_types, **options)
        self._can_pad = readout == "gated" and not (degree_scaling or len(self.norms))

    def forward(
        self, graphs: Any, adjacency: Any = None, mask: Any = None, edge_kinds: Any = None
    ) -> chainer.Variable:
        """Read G packed graphs, which is the fast way, or G padded ones. Both give (G, out_size).

        Args:
            graphs: A :class:`zoo.converters.GraphBatch`. Or padded nodes: integer ids (G, N) or
                (G, N, features), or float32 vectors (G, N, H), which bypass the embedding.
            adjacency: With padded nodes, float32 (G, T, N, N): the weight of the edge from j to i.
            mask: (G, N), true at real nodes. By default, those whose first id is not 0; with
                vectors, all of them.
            edge_kinds: Integers (G, N, N). By default all are 0.
        """
        if isinstance(graphs, GraphBatch):
            return super().forward(graphs)
        if adjacency is None or not self._can_pad:
            raise TypeError(
                "Give a GraphBatch, as from molecule_batch, or nodes with an adjacency. Those "
                "need the gated readout, and neither degree_scaling nor batch_norm."
            )
        if graphs.dtype.kind != "f":
            ids = chainer.as_array(graphs).reshape(*graphs.shape[:2], -1)
            graphs, mask = ids, (ids[:, :, 0] != 0) if mask is None else mask
        if mask is None:
            mask = self.xp.ones(graphs.shape[:2], bool)
        vectors = self.first_vectors(graphs.reshape(-1, graphs.shape[2]))
        return self.read(vectors, _Dense(adjacency, chainer.as_array(mask), edge_kinds))


class _Dense:
    """Padded graphs. Their node vectors are laid out (G·N, H), as packed ones are."""

    def __init__(self, adjacency: Any, mask: Any, edge_kinds: Any) -> None:
        self.adjacency, self.mask, self.edge_kinds = adjacency, mask, edge_kinds

    def messages(self, by_type: Any, gates: Any) -> Any:
        """What each node would send along each edge type, (G·N, H·T) -> what it gets, (G·N, H)."""
        count, types, size, _ = self.adjacency.shape
        by_type = by_type.reshape(count, size, -1, types)
        if self.edge_kinds is None or len(gates) == 1:
            sent = F.transpose(by_type, (0, 3, 1, 2))
            received = F.sum(F.matmul(self.adjacency, sent), axis=1) * gates[0]
        else:
            weights = F.transpose(self.adjacency, (0, 3, 2, 1))  # graph, source, target, type
            pairs = F.matmul(weights, by_type, transb=True)
            received = F.sum(pairs * gates[self.edge_kinds.swapaxes(1, 2)], axis=1)
        return received.reshape(count * size, -1)

    def total(self, values: Any) -> Any:
        """Sum over each graph's real nodes: (G·N, D) -> (G, D)."""
        real = self.mask[:, :, None].astype(values.dtype)
        return F.sum(values.reshape(*self.mask.shape, -1) * real, axis=1)


class GGNNUpdate(chainer.Chain):
    """Messages by edge type, then a GRU."""

    def __init__(
        self,
        width: int,
        *,
        n_edge_types: int = 4,
        n_edge_kinds: int = BOND_KINDS,
        degree_scaling: bool = False,
    ) -> None:
        super().__init__()
        self.width, self.degree_scaling = width, degree_scaling
        with self.init_scope():
            small = chainer.initializers.LeCunNormal(0.5)  # A node adds up several messages.
            self.graph_linear = L.Linear(width, n_edge_types * width, initialW=small)
            self.update_layer = L.StatelessGRU(2 * width, width)
            # Kept as the difference from 1, so that weight decay pulls toward no gating.
            self.edge_gates: Any = (
                chainer.Parameter(0.0, (n_edge_kinds, width)) if n_edge_kinds else None
            )

    def forward(
        self, h: Any, graphs: GraphBatch | _Dense, steps: int = 1, first: bool = True
    ) -> chainer.Variable:
        """Node vectors (nodes, H) -> the same, ``steps`` later. ``first`` starts the GRU."""
        parameters = gru_parameters(self.update_layer)
        if isinstance(graphs, GraphBatch):
            graphs, gates = edge_gates(self, graphs, h)
            sending = self.graph_linear.W, self.graph_linear.b, gates
            return gated_graph_steps(h, graphs, sending, parameters, steps=steps, first=first)
        gates = (
            self.xp.zeros((1, h.shape[1]), h.dtype) if self.edge_gates is None else self.edge_gates
        )
        for step in range(steps):
            received = graphs.messages(self.graph_linear(h), 1 + gates)
            h = gru.reference(h, received, parameters, first and step == 0)
        return h


def gru_parameters(cell: Any) -> gru.Parameters:
    maps = cell.W_z, cell.W, cell.W_r, cell.U_z, cell.U, cell.U_r
    return gru.Parameters(*(each.W for each in maps), *(each.b for each in maps))
