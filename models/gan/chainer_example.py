"""The generator of Chainer's DCGAN example, saved with ``save_npz``, as a checkpoint."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo import settings
from zoo.checkpoint import Checkpoint
from zoo.console import listed
from zoo.datasets.npz_weights import beside, read_weights
from zoo.errors import InputError
from zoo.models.gan.config import SIZES, DCGANConfig
from zoo.models.gan.network import build_generator

_SIZES = {size for size in SIZES if 32 <= size < 64}  # Those with three doublings.


def convert(sources: Sequence[Path], options: Any) -> Checkpoint:
    [path] = sources
    theirs = beside("dc4/W", read_weights(path))
    try:
        most, (width, channels) = len(theirs["dc1/W"]), theirs["dc4/W"].shape[:2]
        sizes = {"width": width, "max_width": most, "noise_size": theirs["l0/W"].shape[1]}
        sizes["image_size"] = 8 * math.isqrt(len(theirs["l0/W"]) // most)
        color, weights = {1: "grey", 3: "rgb"}[channels], _converted(theirs, most)
    except (KeyError, IndexError, ValueError, ZeroDivisionError):
        raise InputError(f"{path} is not that example's model: it has {listed(theirs)}.") from None
    if sizes["image_size"] not in _SIZES or most != 8 * width:
        raise InputError(
            f"{path} must have a ch that 8 divides, and a size of {listed(sorted(_SIZES))}."
        )
    config = settings.build(DCGANConfig, {"preset": "paper", "color": color, **sizes})
    names = "trained_on", "test_places"
    arrays = dict.fromkeys(names, np.empty(0, np.int64)) | {"label_cycle": np.zeros(1, np.int32)}
    saved = Checkpoint(
        "dcgan", settings.to_plain(config), weights, {"classes": []}, arrays, path=path
    )
    saved.load_into(build_generator(config, 0))
    return saved


def _converted(theirs: Mapping[str, np.ndarray], most: int) -> dict[str, np.ndarray]:
    channels_last = np.arange(len(theirs["l0/b"])).reshape(most, -1).T.ravel()
    weights = {f"start/{name}": theirs[f"l0/{name}"][channels_last] for name in "Wb"}
    for layer in range(4):
        for name in "gamma", "beta", "avg_mean", "avg_var":
            own = theirs[f"bn{layer}/{name}"]
            weights[f"norms/{layer}/{name}"] = own if layer else own[channels_last]
        weights[f"norms/{layer}/N"] = np.array(0)
        if layer:
            weights[f"layers/{layer - 1}/W"] = theirs[f"dc{layer}/W"]
            weights[f"norms/{layer}/avg_mean"] -= theirs[f"dc{layer}/b"]
    # A deconvolution of stride 1 is a mirrored convolution, and 2·sigmoid(x) - 1 is tanh(x / 2).
    weights["paint/W"] = theirs["dc4/W"].swapaxes(0, 1)[..., ::-1, ::-1] / 2
    weights["paint/b"] = theirs["dc4/b"] / 2
    return weights
