"""What a model was trained on, and how far a molecule lies from that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zoo.console import listed
from zoo.graphs import Graph
from zoo.models.graph import neighbourhoods
from zoo.models.graph.encoding import Row
from zoo.ops.tanimoto import highest_similarity

_FINGERPRINTS = "fingerprints", "second_fingerprints"


def learn_domain(
    rows: Sequence[Row], config: Any, earlier: Mapping[str, Any] | None = None
) -> dict[str, np.ndarray]:
    """An ordered pair's columns each have their own fingerprints. ``earlier`` ones are kept."""
    graphs: list[Any] = [molecule.graph for row in rows for molecule in row]
    is_ordered = config.pair_column and config.pair_head == "ordered"
    columns = [fingerprints(rows)[at::2] for at in (0, 1)] if is_ordered else [fingerprints(rows)]
    found = dict(zip(_FINGERPRINTS, columns, strict=False)) | {
        "elements": np.unique(np.concatenate([graph.nodes[:, 0] for graph in graphs])),
        "neighbourhoods": neighbourhoods.vocabulary(graphs, with_centre=True),
    }
    return {
        name: np.unique(np.concatenate([own, (earlier or {}).get(name, own[:0])]), axis=0)
        for name, own in found.items()
    }


def fingerprints(rows: Sequence[Row]) -> np.ndarray:
    return np.array([molecule.fingerprint for row in rows for molecule in row], np.uint8)


def similarities(rows: Sequence[Row], domain: Mapping[str, np.ndarray]) -> np.ndarray:
    """To the nearest training molecule. A pair is as near as the further of its two."""
    if not rows:
        return np.empty(0)
    known = [domain.get(name, domain["fingerprints"]) for name in _FINGERPRINTS]
    asked = ([[row[at]] for row in rows] for at in range(len(rows[0])))
    return np.min([*map(highest_similarity, map(fingerprints, asked), known)], axis=0)


def unseen(rows: Sequence[Row], domain: Mapping[str, np.ndarray]) -> list[list[str]]:
    """For each row, its elements and neighbourhoods that training never showed, in words."""
    graphs: list[Any] = [molecule.graph for row in rows for molecule in row]
    notes: list[list[str]] = [[] for _ in rows]
    for at, own in enumerate(neighbourhoods.keys(graphs, with_centre=True)):
        if not (known := neighbourhoods.ids(own, domain["neighbourhoods"])).all():
            notes[at // len(rows[0])] += _in_words(graphs[at], known == 0, domain["elements"])
    return notes


def _in_words(graph: Graph, is_new: np.ndarray, known_elements: np.ndarray) -> list[str]:
    from rdkit.Chem import GetPeriodicTable

    def symbols(atoms: Any) -> list[str]:
        return sorted(map(GetPeriodicTable().GetElementSymbol, graph.nodes[atoms, 0].tolist()))

    if (strangers := ~np.isin(graph.nodes[:, 0], known_elements)).any():
        return [f"element {listed(dict.fromkeys(symbols(strangers)))}"]
    sources, targets = graph.edges.T
    names = (
        f"{symbols([atom])[0]}({' '.join(symbols(sources[targets == atom]))})"
        for atom in np.flatnonzero(is_new)[:20]
    )
    return [f"neighbourhood {listed(dict.fromkeys(names), 3)}"]
