"""Pictures as rows, for ``zoo audit`` and for influence."""

from __future__ import annotations

from typing import Any

import numpy as np

from zoo import classification
from zoo.datasets.images import Images
from zoo.datasets.pictures import as_picture
from zoo.device import to_host
from zoo.models.vision.inputs import image_batch
from zoo.models.vision.network import pictures_at_once
from zoo.progress import Progress
from zoo.training.findings import Picture

_MOST_FEATURES = 2048
_THUMBNAIL = 160, 160


def rows_of(model: Any, images: Images) -> dict[str, Any]:
    """The fields of :class:`zoo.tools.Rows`."""
    link, size = model.link, pictures_at_once(images.frame)
    W, b = to_host(link.fc.W), to_host(link.fc.b)
    features, logits = [], []
    with model.inference(), Progress("features", "pictures", len(images)) as progress:
        for start in range(0, len(images), size):
            pixels = images.take(np.arange(start, min(start + size, len(images))))
            own = to_host(link.features(link.device.send(image_batch(pixels))))
            logits.append(own @ W.T + b)
            features.append(_folded(own))
            progress.update(start)

    def show(row: int) -> Picture:
        picture = as_picture(images.take(np.array([row]))[0])
        picture.thumbnail(_THUMBNAIL)
        return Picture.of(picture)

    return {
        "columns": ["file", "index"],
        "names": [(item.file, item.row) for item in images.items],
        "features": np.concatenate(features),
        "predicted": classification.probabilities(np.concatenate(logits)),
        "show": show,
    }


def _folded(features: np.ndarray) -> np.ndarray:
    """Too many are added up with random signs, which keeps their inner products on average."""
    count, size = features.shape
    if size <= _MOST_FEATURES:
        return features
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), size)
    padded = np.pad(features * signs, [(0, 0), (0, -size % (width := _MOST_FEATURES // 2))])
    return padded.reshape(count, -1, width).sum(axis=1)
