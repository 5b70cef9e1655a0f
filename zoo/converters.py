"""Examples to batches, on a device, for your own loop. ``stack`` suits Chainer's updaters too.

Each takes ``(examples, device=None)``. A device is ``"cpu"``, ``"gpu"``, a number or a Chainer
device; None leaves the batch on the host.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.device import to_device
from zoo.graphs import Graph, GraphBatch

__all__ = [
    "Graph",
    "GraphBatch",
    "Padded",
    "PaddedGraphs",
    "pack_graphs",
    "pad",
    "pad_graphs",
    "stack",
    "to_device",
]


class Padded(NamedTuple):
    """``values`` (B, ...) and a boolean ``mask``, True where a value is real."""

    values: Any
    mask: Any


class PaddedGraphs(NamedTuple):
    """B graphs padded to N nodes. ``model(*padded)`` runs a graph network on them.

    Attributes:
        nodes: int32 (B, N, features) or float32 (B, N, width), 0 at padding.
        adjacency: float32 (B, edge types, N, N); ``[b, t, i, j]`` counts edges from j to i.
        mask: bool (B, N), True at real nodes.
        edge_kinds: int32 (B, N, N).
    """

    nodes: Any
    adjacency: Any
    mask: Any
    edge_kinds: Any


def stack(examples: Sequence[Any], device: Any = None) -> Any:
    """Stack arrays or numbers of one shape into (B, ...), and pack graphs.

    Tuples and dicts are stacked field by field, so ``[(graph, label), ...]`` gives
    ``(GraphBatch, labels)``. Python's numbers become float32 and int32; arrays keep their type.
    """

    def join(column: Sequence[Any]) -> Any:
        if isinstance(column[0], Graph):
            return pack_graphs(column)
        arrays = _arrays(column)
        for index, array in enumerate(arrays):
            if array.shape != arrays[0].shape:
                raise ValueError(
                    f"Example {index} has shape {array.shape} but example 0 has "
                    f"{arrays[0].shape}. Use pad for examples of different sizes."
                )
        return np.stack(arrays)

    return to_device(_by_field(join, examples), device)


def pad(
    examples: Sequence[Any],
    device: Any = None,
    *,
    value: float = 0,
    shape: Sequence[int] | None = None,
) -> Any:
    """Pad arrays at the end of each axis to the largest size there, and give a :class:`Padded`.

    The mask has the shape of the values. Tuples and dicts are padded field by field; a field of
    plain numbers has nothing to pad and is stacked, and one of graphs goes to :func:`pad_graphs`.

    Args:
        examples: Arrays with the same number of axes, or tuples or dicts of them.
        device: Where the batch goes.
        value: What fills the padding.
        shape: Sizes for the leading axes, in place of the largest. Too small a size is an error.
    """

    def join(column: Sequence[Any]) -> Any:
        if isinstance(column[0], Graph):
            return pad_graphs(column, size=shape[0] if shape else None)
        arrays = _arrays(column)
        if len({array.ndim for array in arrays}) > 1:
            raise ValueError("Examples to be padded must have the same number of axes.")
        if arrays[0].ndim == 0:
            return np.stack(arrays)
        largest = np.max([array.shape for array in arrays], axis=0).tolist()
        sizes = [*shape, *largest[len(shape) :]] if shape else largest
        if len(sizes) != len(largest) or np.less(sizes, largest).any():
            raise ValueError(
                f"Shape {tuple(sizes)} cannot hold examples of up to {tuple(largest)}."
            )
        dtype = np.result_type(*({array.dtype for array in arrays if array.size} or arrays), value)
        values = np.full((len(arrays), *sizes), value, dtype)
        mask = np.zeros(values.shape, bool)
        for index, array in enumerate(arrays):
            real: Any = (index, *map(slice, array.shape))
            values[real], mask[real] = array, True
        return Padded(values, mask)

    return to_device(_by_field(join, examples), device)


def pack_graphs(graphs: Sequence[Graph], device: Any = None) -> GraphBatch:
    """Lay graphs end to end, with no padding. Graphs without edges are fine."""
    if not len(graphs):
        raise ValueError("A batch needs at least one graph.")
    if not all(isinstance(graph, Graph) for graph in graphs):
        raise TypeError("Expected Graphs. For examples such as (graph, label), use stack or pad.")
    edges = [np.asarray(graph.edges) for graph in graphs]
    edges = [pairs if pairs.size else np.zeros((0, 2), np.int32) for pairs in edges]
    if any(pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu" for pairs in edges):
        raise ValueError("A graph's edges must be integers of shape (edges, 2).")
    node_counts = np.array([len(graph.nodes) for graph in graphs])
    edge_counts = [len(pairs) for pairs in edges]
    node_offsets, edge_offsets = _offsets(node_counts), _offsets(edge_counts)
    owners = np.repeat(np.arange(len(graphs)), edge_counts)
    local = np.concatenate(edges)
    outside = (local < 0) | (local >= node_counts[owners, None])
    if outside.any():
        raise ValueError(f"Graph {owners[outside.any(1)][0]} has an edge to a node that it lacks.")

    def per_edge(field: str) -> np.ndarray:
        columns = [getattr(graph, field) for graph in graphs]
        pairs = list(zip(columns, edge_counts, strict=True))
        if any(column is not None and len(column) != count for column, count in pairs):
            raise ValueError(f"A graph's {field} must have one value for each edge.")
        filled = [
            np.zeros(count, np.int32) if column is None else column for column, count in pairs
        ]
        return np.concatenate(filled).astype(np.int32)

    nodes = np.concatenate([graph.nodes for graph in graphs])
    nodes = nodes.astype(np.float32 if nodes.dtype.kind == "f" else np.int32)
    joined = (local + node_offsets[owners, None]).astype(np.int32)
    batch = GraphBatch(
        nodes[:, None] if nodes.ndim == 1 else nodes,
        joined,
        per_edge("edge_types"),
        per_edge("edge_kinds"),
        node_offsets,
        edge_offsets,
        _reverses(joined),
    )
    moved: GraphBatch = to_device(batch, device)
    return moved


def pad_graphs(
    graphs: Sequence[Graph], device: Any = None, *, n_edge_types: int = 4, size: int | None = None
) -> PaddedGraphs:
    """Give graphs as dense arrays, padded to ``size`` nodes or to the largest graph."""
    batch = pack_graphs(graphs)
    if (
        batch.edge_types.size
        and not 0 <= batch.edge_types.min() <= batch.edge_types.max() < n_edge_types
    ):
        raise ValueError(f"Edge types must lie from 0 to {n_edge_types - 1}; see n_edge_types.")
    parts = np.split(batch.nodes, batch.node_offsets[1:-1])
    nodes, mask = pad(parts, shape=None if size is None else [size])
    count, size = nodes.shape[:2]
    owners = np.repeat(np.arange(count), np.diff(batch.edge_offsets))
    sources, targets = (batch.edges - batch.node_offsets[owners, None]).T
    adjacency = np.zeros((count, n_edge_types, size, size), np.float32)
    np.add.at(adjacency, (owners, batch.edge_types, targets, sources), 1)
    kinds = np.zeros((count, size, size), np.int32)
    kinds[owners, targets, sources] = batch.edge_kinds
    moved: PaddedGraphs = to_device(PaddedGraphs(nodes, adjacency, mask[:, :, 0], kinds), device)
    return moved


def _by_field(join: Callable[[Sequence[Any]], Any], examples: Sequence[Any]) -> Any:
    if not len(examples):
        raise ValueError("A batch needs at least one example.")
    first = examples[0]
    if isinstance(first, dict):
        if any(example.keys() != first.keys() for example in examples):
            raise ValueError("All examples must have the same keys.")
        return {key: _by_field(join, [example[key] for example in examples]) for key in first}
    if isinstance(first, tuple):
        fields = [_by_field(join, column) for column in zip(*examples, strict=True)]
        return first._make(fields) if hasattr(first, "_make") else tuple(fields)
    return join(examples)


def _arrays(column: Sequence[Any]) -> list[np.ndarray]:
    arrays = [np.asarray(item) for item in column]
    if any(isinstance(item, np.ndarray | np.generic) for item in column):
        return arrays
    kinds = {array.dtype.kind for array in arrays if array.size}
    if kinds and kinds <= {"i", "f"}:  # Chainer computes in 32 bits.
        return [np.array(item, np.float32 if "f" in kinds else np.int32) for item in column]
    return arrays


def _reverses(edges: np.ndarray) -> np.ndarray:
    """The n-th edge from a to b is paired with the n-th from b to a."""
    if np.array_equal(edges[::2], edges[1::2, ::-1]):  # As a molecule's bonds are listed.
        return np.arange(len(edges), dtype=np.int32) ^ 1
    forward, backward = (
        own[:, 0].astype(np.int64) << 32 | own[:, 1] for own in (edges, edges[:, ::-1])
    )
    order = forward.argsort(kind="stable")
    ordered = forward[order]
    places = ordered.searchsorted(backward) + order.argsort() - ordered.searchsorted(forward)
    is_found = places < ordered.searchsorted(backward, "right")
    return np.where(is_found, order[places * is_found], -1).astype(np.int32)


def _offsets(counts: Any) -> np.ndarray:
    offsets = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=offsets[1:])
    return offsets
