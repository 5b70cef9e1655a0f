"""From featurised molecules to a network's inputs, by what was learned from the training rows."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zoo.console import warn
from zoo.converters import pack_graphs
from zoo.datasets.featurize import Molecule
from zoo.graphs import Graph
from zoo.models.graph import neighbourhoods

Row = Sequence[Molecule]  # One molecule, or a pair.

_FURTHEST = 3  # Deviations. A descriptor that is seldom other than 0 would reach dozens.
_DESCRIPTOR_SCALE = 0.04  # Or the head would learn them by heart before the graph has a say.


@dataclasses.dataclass(frozen=True)
class Encoded:
    """``descriptors`` is (rows, arity, D) and ``extras`` (rows, X), either perhaps of size 0."""

    graphs: list[tuple[Graph, ...]]
    descriptors: np.ndarray
    extras: np.ndarray

    @property
    def arity(self) -> int:
        return int(self.descriptors.shape[1])

    def batch(self, rows: np.ndarray) -> tuple[Any, Any, Any]:
        graphs = pack_graphs([graph for row in rows.tolist() for graph in self.graphs[row]])
        descriptors = self.descriptors[rows].reshape(len(graphs), -1)
        return graphs, *(own if own.size else None for own in (descriptors, self.extras[rows]))  # type: ignore[return-value]


class Encoding:
    """``learned`` is a checkpoint's values and arrays, as :meth:`fit` gives them."""

    def __init__(self, config: Any, learned: Mapping[str, Any]) -> None:
        self._arity, self._wl = 1 + bool(config.pair_column), getattr(config, "wl", None)
        self._pad_to = learned.get("layout", {}).get("pad_to", 0)
        self.descriptor_names = tuple(learned.get("descriptors", ()))
        self.vocabulary = learned.get("wl_vocabulary", np.empty(0, np.int64))
        self._scalings = [
            learned.get(f"{own}_scaling", np.empty((2, 0))) for own in ("descriptor", "extra")
        ]

    @staticmethod
    def fit(
        config: Any, rows: Sequence[Row], extras: np.ndarray, names: Sequence[str]
    ) -> dict[str, Any]:
        learned: dict[str, Any] = {"descriptors": list(names), "extra_scaling": _scaling(extras)}
        learned["extra_range"] = np.array([np.fmin.reduce(extras), np.fmax.reduce(extras)])
        for name, low, high in zip(config.extra_columns, *learned["extra_range"], strict=True):
            if not low < high:
                warn(f"{name!r} does not vary in the training rows, so the model ignores it.")
        values = np.array([molecule.descriptors for row in rows for molecule in row if names])
        learned["descriptor_scaling"] = _scaling(values) if names else np.empty((2, 0))
        if wl := getattr(config, "wl", None):
            graphs: list[Any] = [molecule.graph for row in rows for molecule in row]
            learned["wl_vocabulary"] = neighbourhoods.vocabulary(
                graphs, wl == "naive", config.wl_cutoff
            )
        return learned

    def __call__(self, rows: Sequence[Row], extras: np.ndarray) -> Encoded:
        """A missing number counts as the training mean."""
        graphs: list[Any] = [molecule.graph for row in rows for molecule in row]
        if self._wl:
            keys = neighbourhoods.keys(graphs, self._wl == "naive")
            ids = (neighbourhoods.ids(own, self.vocabulary).astype(np.int32) for own in keys)
            graphs = [
                _with_nodes(own, np.c_[own.nodes, last])
                for own, last in zip(graphs, ids, strict=True)
            ]
        if self._pad_to:  # Lone atoms of element 0, which such a model learned to expect.
            spare = (
                np.zeros((max(self._pad_to - len(own.nodes), 0), 1), np.uint8) for own in graphs
            )
            graphs = [
                _with_nodes(own, np.r_[own.nodes, more])
                for own, more in zip(graphs, spare, strict=True)
            ]
        shape = len(rows), self._arity, len(self.descriptor_names)
        values = [molecule.descriptors for row in rows for molecule in row if self.descriptor_names]
        descriptors = _scaled(np.array(values, np.float32).reshape(shape), self._scalings[0])
        return Encoded(
            list(zip(*[iter(graphs)] * self._arity, strict=True)),
            descriptors.clip(-_FURTHEST, _FURTHEST) * np.float32(_DESCRIPTOR_SCALE),
            _scaled(extras, self._scalings[1]),
        )


def _with_nodes(graph: Graph, nodes: np.ndarray) -> Graph:
    return dataclasses.replace(graph, nodes=nodes)


def _scaling(values: np.ndarray) -> np.ndarray:
    """Each column's mean, and one over its spread. One that never varies counts for nothing."""
    with warnings.catch_warnings(action="ignore"):
        mean, spread = (np.nan_to_num(own(values, 0, float)) for own in (np.nanmean, np.nanstd))
    return np.array([mean, 1 / np.where(spread > 1e-9 * abs(mean), spread, np.inf)])


def _scaled(values: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    mean, inverse = scaling.astype(values.dtype)
    return np.nan_to_num((values - mean) * inverse).clip(-1e6, 1e6).astype(np.float32)
