"""A graph network made of any update links and any readout."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L

from zoo.graphs import GraphBatch
from zoo.links import BatchNormalization
from zoo.models.graph.node_layers import LayerAggregation, WLEmbedding
from zoo.ops.embedding import embed, embed_sum
from zoo.ops.neighbours import scattered

ATOM_IDS, BOND_KINDS = 184, 60  # Of molecule_batch's default features.


class GraphNetwork(chainer.Chain):
    """G packed graphs to a vector for each: (G, out_size).

    Args:
        updates: Links that are called as ``update(h, graphs, steps, first)``, have a ``width``, and
            give new node vectors. Steps take them in turn, so a single one has tied weights.
        readout: A link that is called as ``readout(h, h0, graphs)``, and has an ``out_size``. Or a
            list of them, which read the last steps and are joined.
        steps: How many edges away a node can see. By default, one for each update.
        n_atom_types: Rows of the embedding of the nodes' integer ids.
        n_features: Instead, nodes are float vectors of this size. Those that are as wide as the
            updates may be given without it, and bypass the embedding.
        wl: ``naive``, ``concat`` or ``gated``. A node's last id is then its neighbourhood's,
            below ``n_wl_types``, or 0 for an unknown one.
        aggregate: ``concat``, ``sum``, ``max``, ``gru`` or ``attention``: read all steps as one.
        batch_norm: After each step.
    """

    restarts = False  # If true, every step is a first one, as with Chainer Chemistry's untied GGNN.

    def __init__(
        self,
        updates: Sequence[Any],
        readout: Any,
        steps: int | None = None,
        *,
        n_atom_types: int = ATOM_IDS,
        n_features: int | None = None,
        wl: str | None = None,
        n_wl_types: int = 800,
        aggregate: str | None = None,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        readouts = list(readout) if isinstance(readout, list | tuple) else [readout]
        self.n_update_layers = steps = len(updates) if steps is None else steps
        if not 1 <= len(readouts) <= (1 if aggregate else steps) or not 1 <= len(updates) <= steps:
            raise ValueError(f"{steps} steps cannot use {len(updates)} updates and those readouts.")
        self.width = width = updates[0].width
        self.out_size = sum(own.out_size for own in readouts)
        self.is_sum = all(getattr(own, "is_sum", False) for own in readouts)
        self._takes_vectors = n_features is not None
        with self.init_scope():
            if n_features is None:
                self.embed = L.EmbedID(n_atom_types, width, chainer.initializers.Normal(0.3))
            else:
                self.embed = L.Linear(n_features, width)
            self.update_layers = chainer.ChainList(*updates)
            self.readout_layers = chainer.ChainList(*readouts)
            self.wl: Any = wl and WLEmbedding(wl, n_wl_types, width)
            self.aggregate: Any = aggregate and LayerAggregation(aggregate, steps, width)
            self.norms = chainer.ChainList(
                *(BatchNormalization(width) for _ in range(steps * batch_norm))
            )

    def forward(self, graphs: GraphBatch) -> chainer.Variable:
        return self.read(self.first_vectors(graphs.nodes), graphs)

    def node_vectors(self, graphs: GraphBatch) -> chainer.Variable:
        """What the readout sees of each node: (N, H), in the order of ``graphs.nodes``."""
        return self._states(self.first_vectors(graphs.nodes)[:, : self.width], graphs)[-1]

    def first_vectors(self, nodes: Any) -> chainer.Variable:
        """(N, H). With ``wl``, the plain embedding follows beside it, for the readout."""
        if nodes.dtype.kind == "f":
            return self.embed(nodes) if self._takes_vectors else chainer.as_variable(nodes)
        if not self.wl:
            return embed_sum(nodes, self.embed.W)
        plain = embed_sum(nodes[:, :-1], self.embed.W)
        return F.concat([self.wl(plain, nodes[:, -1]), plain])

    def read(self, vectors: chainer.Variable, graphs: Any) -> chainer.Variable:
        """All that follows ``first_vectors``."""
        h, h0 = F.split_axis(vectors, 2, 1) if self.wl else (vectors, vectors)
        states = self._states(h, graphs)[-len(self.readout_layers) :]
        outputs = [
            own(last, h0, graphs) for own, last in zip(self.readout_layers, states, strict=True)
        ]
        return F.concat(outputs) if outputs[1:] else outputs[0]

    def _states(self, h: Any, graphs: Any) -> list[chainer.Variable]:
        updates, states = self.update_layers, []
        needs_each = self.aggregate or len(self.norms) or self.restarts
        if len(updates) == len(self.readout_layers) == 1 and not needs_each:
            return [updates[0](h, graphs, steps=self.n_update_layers)]
        for step in range(self.n_update_layers):
            h = updates[step % len(updates)](h, graphs, first=self.restarts or step == 0)
            states.append(h := self.norms[step](h) if len(self.norms) else h)
        return [self.aggregate(states)] if self.aggregate else states


def edge_gates(link: Any, graphs: GraphBatch, h: Any) -> tuple[GraphBatch, Any]:
    """An update's gates, as differences from 1, and graphs whose edge kinds index them.

    With ``degree_scaling``, each edge gets a gate of its own, divided by the root of the product of
    its ends' degrees.
    """
    xp, gates = link.xp, link.edge_gates
    if gates is None:
        gates = xp.zeros((1, h.shape[1]), h.dtype)
        graphs = dataclasses.replace(graphs, edge_kinds=xp.zeros_like(graphs.edge_kinds))
    if not link.degree_scaling or not (count := len(graphs.edges)):
        return graphs, gates
    ones, ends = xp.ones((count, 1), "f"), graphs.edges.T
    degrees = [scattered(ones, own, len(h)).take(own, axis=0) for own in ends]
    scales = ((degrees[0] * degrees[1]).astype(h.dtype)) ** -0.5
    own = dataclasses.replace(graphs, edge_kinds=xp.arange(count, dtype="i4"))
    return own, (embed(graphs.edge_kinds, gates) + 1) * scales - 1
