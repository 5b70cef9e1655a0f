"""An atom's neighbourhood: the elements of its neighbours, as a number that ignores their order.

Checkpoints hold these numbers, so the hash must never change.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from zoo.converters import pack_graphs
from zoo.graphs import Graph

_AT_ONCE = 4096


def keys(graphs: Sequence[Graph], with_centre: bool) -> Iterator[np.ndarray]:
    """For each graph, an int64 for each atom."""
    for start in range(0, len(graphs), _AT_ONCE):
        batch = pack_graphs(graphs[start : start + _AT_ONCE])
        elements = batch.nodes[:, 0].astype(np.uint64)
        found = _mixed(elements + np.uint64(1000)) * np.uint64(with_centre)
        np.add.at(found, batch.edges[:, 1], _mixed(elements)[batch.edges[:, 0]])
        yield from np.split(found.view(np.int64), batch.node_offsets[1:-1])


def vocabulary(graphs: Sequence[Graph], with_centre: bool, cutoff: int = 0) -> np.ndarray:
    """The sorted keys that come more than ``cutoff`` times."""
    found, counts = np.unique(np.concatenate([*keys(graphs, with_centre)]), return_counts=True)
    return found[counts > cutoff]


def ids(own: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Places in ``known`` from 1 on, and 0 for the others."""
    places = known.searchsorted(own).clip(max=len(known) - 1)
    return np.where(known[places] == own, places + 1, 0) if len(known) else np.zeros_like(own)


def _mixed(values: np.ndarray) -> np.ndarray:
    """SplitMix64's last step."""
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
