"""Building the network for a config, and running it over many molecules."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from zoo.datasets.featurize import FEATURE_SETS
from zoo.device import to_device, to_host
from zoo.models.graph.config import DMPNNConfig, GGNNConfig, GINConfig, MPNNConfig
from zoo.models.graph.dmpnn import DMPNN
from zoo.models.graph.encoding import Encoded, Encoding
from zoo.models.graph.ggnn import GGNN
from zoo.models.graph.gin import GIN
from zoo.models.graph.mpnn import MPNN
from zoo.models.graph.property_model import Ensemble, PropertyModel
from zoo.ranks import spread

_ATOMS_IN_A_BATCH = 16_384
_ENCODERS: dict[type, Any] = {
    GGNNConfig: GGNN,
    GINConfig: GIN,
    MPNNConfig: MPNN,
    DMPNNConfig: DMPNN,
}


def build_network(config: Any, outputs: int, encoding: Encoding, layout: Mapping[str, Any]) -> Any:
    """``layout`` is what imported weights have otherwise than any flag could say."""
    count = config.ensemble * (config.folds or 1)
    members = [_member(config, outputs, encoding, layout) for _ in range(count)]
    return Ensemble(*members) if members[1:] else members[0]


def _member(config: Any, outputs: int, encoding: Encoding, layout: Mapping[str, Any]) -> Any:
    features = FEATURE_SETS[config.features]
    options = {"n_atom_types": features.atom_ids, "n_edge_kinds": features.bond_kinds}
    if isinstance(config, GGNNConfig | GINConfig):
        options |= {
            name: getattr(config, name)
            for name in ("wl", "aggregate", "batch_norm", "degree_scaling")
        }
        options |= {"weight_tying": config.tied, "n_wl_types": len(encoding.vocabulary) + 1}
    if layout.get("concat_hidden"):
        options["concat_hidden"] = True
    sizes = config.readout_size, config.hidden_size, config.layers
    encoder = _ENCODERS[type(config)](*sizes, readout=config.readout, **options)
    encoder.restarts = layout.get("restarts", False)
    return PropertyModel(
        encoder,
        outputs,
        config.dropout,
        descriptors=len(encoding.descriptor_names),
        extras=len(config.extra_columns),
        pairs=config.pair_head if config.pair_column else None,
        hidden_sizes=[config.head_size] if config.head_size else layout.get("head"),
        is_plain="head" in layout,
    )


def run_members(members: Sequence[Any], rows: Encoded) -> np.ndarray:
    """Each one's outputs (members, rows, outputs), in float64 on the host."""
    return _gathered(members, rows, lambda own, batch: own(*batch), len(members[0].mlp.l_out.b))


def embeddings(members: Sequence[Any], rows: Encoded) -> np.ndarray:
    """Each row's graph vectors, member after member: (rows, size)."""
    size = members[0].graph_conv.out_size * rows.arity
    found = _gathered(
        members, rows, lambda own, batch: own.graph_conv(batch[0]).reshape(-1, size), size
    )
    return np.hstack(list(found))


def last_features(members: Sequence[Any], rows: Encoded) -> np.ndarray:
    """What each one's last layer sees, side by side: (rows, size)."""
    size = members[0].mlp.l_out.W.shape[1]
    return np.hstack([*_gathered(members, rows, lambda own, batch: own.features(*batch), size)])


def _gathered(
    members: Sequence[Any], rows: Encoded, run: Callable[[Any, Any], Any], size: int
) -> np.ndarray:
    def work(own: np.ndarray) -> np.ndarray:
        batch = to_device(rows.batch(own), members[0].device)
        return np.array([to_host(run(member, batch)) for member in members])

    return np.concatenate([np.empty((len(members), 0, size)), *spread(work, _batches(rows))], 1)


def _batches(rows: Encoded) -> Iterator[np.ndarray]:
    start = atoms = 0
    for end, graphs in enumerate(rows.graphs, 1):
        atoms += sum(len(graph.nodes) for graph in graphs)
        if atoms >= _ATOMS_IN_A_BATCH or end == len(rows.graphs):
            yield np.arange(start, end)
            start, atoms = end, 0
