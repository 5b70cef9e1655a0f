"""A GGNN of Chainer Chemistry, saved with ``save_npz``, as one of our checkpoints."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo import settings
from zoo.checkpoint import Checkpoint, link_arrays
from zoo.console import listed, notice
from zoo.datasets.featurize import FEATURE_SETS
from zoo.datasets.npz_weights import read_weights
from zoo.errors import InputError
from zoo.models.graph.config import GGNNConfig, ImportOptions
from zoo.models.graph.encoding import Encoding
from zoo.models.graph.network import build_network

_FEATURES = "chainer-chemistry"
_SPARE = r"^graph_conv/(update_layer|label_scaler)/"
_OLDER_NAMES = {
    r"message_layers/(\d+)": r"update_layers/\1/graph_linear",
    r"([ij])_layers/(\d+)": r"readout_layers/\2/\1_layer",
}


def convert(sources: Sequence[Path], options: ImportOptions) -> Checkpoint:
    [path] = sources
    arrays = read_weights(path)
    try:
        return _converted(arrays, options, path)
    except (KeyError, IndexError, StopIteration, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{path} is not a GGNN of Chainer Chemistry: it holds {listed(arrays, 5)}."
        ) from None


def _converted(arrays: Mapping[str, np.ndarray], options: ImportOptions, path: Path) -> Checkpoint:
    prefix = next(key for key in arrays if key.endswith("embed/W")).removesuffix("embed/W")
    above = prefix.removesuffix("graph_conv/")
    encoder, restarts = _encoder(_under(prefix, arrays))
    updates, readouts = (_count(f"{name}_layers", encoder) for name in ("update", "readout"))
    steps = max(updates, readouts) if max(updates, readouts) > 1 else options.layers
    if steps is None:
        raise InputError(
            f"{path} has tied weights, which do not say how many steps they took. Give --layers: "
            "the library's --conv-layers, which is 4 by default.",
            flags=["--layers", "4"],
        )
    if options.layers not in (None, steps):
        raise InputError(f"{path} has weights for {steps} steps, not --layers {options.layers}.")
    size = len(encoder["readout_layers/0/i_layer/b"])
    head = _under(f"{above}mlp/", arrays) or {
        "l_out/W": np.eye(size * readouts),
        "l_out/b": np.zeros(size * readouts),
    }
    sizes = {"hidden_size": encoder["embed/W"].shape[1], "readout_size": size, "layers": steps}
    config = settings.build(
        GGNNConfig, sizes | {"features": _FEATURES, "tied": updates == 1, "dropout": 0}
    )
    layout: dict[str, Any] = {
        "restarts": restarts,
        "concat_hidden": readouts > 1,
        "pad_to": options.pad_to,
    }
    layout["head"] = [len(head[f"layers/{at}/b"]) for at in range(_count("layers", head))]
    scaler = _under(f"{above}label_scaler/", arrays) or _under("label_scaler/", arrays)
    learned = {
        "targets": _targets(len(head["l_out/b"]), scaler, options),
        "layout": layout,
        "smiles_column": "smiles",
    }
    given = {f"graph_conv/{key}": own for key, own in encoder.items()} | {
        f"mlp/{key}": own for key, own in head.items()
    }
    link = build_network(config, len(head["l_out/b"]), Encoding(config, learned), layout)
    nothing = np.empty(0, np.int64)
    weights = {key: given[key].astype(np.float32) for key in link_arrays(link)}
    unused = [key for key in given.keys() - weights.keys() if not re.search(_SPARE, key)]
    if unused:
        raise InputError(
            f"{path} is not a plain GGNN: it also has {listed(sorted(unused), 3)}. A graph warp "
            "module, batch normalisation and the like are not imported."
        )
    saved = Checkpoint(
        "ggnn",
        settings.to_plain(config),
        weights,
        learned,
        dict.fromkeys(["trained_on", "test_lines"], nothing),
        path=path,
    )
    saved.load_into(link)
    if not options.pad_to:
        notice(
            "It will predict as the library does for a molecule alone. In a batch, the library "
            "also adds up the padding: for that, give --pad-to the largest molecule's atoms."
        )
    return saved


def _encoder(arrays: Mapping[str, np.ndarray]) -> tuple[dict[str, np.ndarray], bool]:
    """In today's names and our shapes, and whether every step starts its GRU afresh."""
    found = dict(arrays)
    for old, new in _OLDER_NAMES.items():
        found = {re.sub(f"^{old}", new, key): own for key, own in found.items()}
    steps, shared = _count("update_layers", found), _under("update_layer/", found)
    for step in range(steps):  # Older releases have one GRU, whose state passes from step to step.
        found |= {f"update_layers/{step}/update_layer/{key}": own for key, own in shared.items()}
    rows, width = found["embed/W"].shape
    for step in range(steps):  # A GRU that only ever took first steps never made this matrix.
        found.setdefault(f"update_layers/{step}/update_layer/W_r/W", np.zeros((width, 2 * width)))
    spare = max(FEATURE_SETS[_FEATURES].atom_ids - rows, 0)
    found["embed/W"] = np.pad(found["embed/W"], [(0, spare), (0, 0)])[
        : FEATURE_SETS[_FEATURES].atom_ids
    ]
    for key in [key for key in found if key.endswith("j_layer/W")]:  # It once read h alone.
        found[key] = np.pad(found[key], [(0, 0), (0, 2 * width - found[key].shape[1])])
    return found, steps > 1 and not shared


def _targets(count: int, scaler: Mapping[str, np.ndarray], options: ImportOptions) -> list[Any]:
    names = options.targets or [f"output_{at + 1}" for at in range(count)]
    if len(set(names)) != count or len(names) != count:
        raise InputError(f"--targets takes a different name for each of the {count} outputs.")
    means, spreads = scaler.get("mean", np.zeros(count)), scaler.get("std", np.ones(count))
    classes = ["0", "1"] if options.task == "classification" else []
    return [
        {"name": name, "classes": classes, "mean": float(mean), "std": float(spread) or 1.0}
        for name, mean, spread in zip(names, means, spreads, strict=True)
    ]


def _under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {key.removeprefix(prefix): own for key, own in arrays.items() if key.startswith(prefix)}


def _count(name: str, arrays: Mapping[str, np.ndarray]) -> int:
    return len({key.split("/")[0] for key in _under(f"{name}/", arrays)})
