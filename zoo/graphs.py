"""One graph, and a batch of graphs packed without padding."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True, eq=False)
class Graph:
    """One graph of n nodes and e directed edges. A bond is two edges, one each way.

    Attributes:
        nodes: Integer ids (n,) or (n, features), or float32 vectors (n, width).
        edges: Integers (e, 2): source node, target node.
        edge_types: Integers (e,). The type chooses the matrix that makes the edge's message.
            None means that all are 0.
        edge_kinds: Integers (e,). The kind, a finer class, chooses a gate on that message.
            None means that all are 0.
    """

    nodes: Any
    edges: Any
    edge_types: Any = None
    edge_kinds: Any = None


@dataclass(frozen=True, slots=True, eq=False)
class GraphBatch:
    """G graphs laid end to end, as :func:`zoo.converters.pack_graphs` makes them.

    Graph g owns ``nodes[node_offsets[g]:node_offsets[g + 1]]``, and edges likewise.

    Attributes:
        nodes: int32 (N, features) or float32 (N, width).
        edges: int32 (E, 2), counting nodes from the start of the batch.
        edge_types: int32 (E,).
        edge_kinds: int32 (E,).
        node_offsets: int32 (G + 1,).
        edge_offsets: int32 (G + 1,).
        reverse_edges: int32 (E,): the edge that runs the other way, or -1.
    """

    nodes: Any
    edges: Any
    edge_types: Any
    edge_kinds: Any
    node_offsets: Any
    edge_offsets: Any
    reverse_edges: Any = None

    def __len__(self) -> int:
        return len(self.node_offsets) - 1
