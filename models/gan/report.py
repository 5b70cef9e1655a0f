"""What a GAN's report shows: samples, and the training picture nearest to each."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.datasets.labelled_images import LabelledImages
from zoo.datasets.pictures import Pixels
from zoo.models.gan.metrics import squared_distances
from zoo.models.gan.sheets import contact_sheet, enlarged
from zoo.training.findings import Picture

_NUMBERS_AT_ONCE = 2**23


def nearest(
    samples: Pixels, names: Sequence[str], train: LabelledImages, mirrored: bool
) -> list[Picture]:
    """By pixels, over the whole training part. A copy would show as an equal pair."""
    rows = np.concatenate([samples, samples[:, :, ::-1]][: 1 + mirrored]).astype(np.float32)
    step, blocks = max(_NUMBERS_AT_ONCE // samples[0].size, 1), list[np.ndarray]()
    for start in range(0, len(train), step):
        own = train.images.take(train.rows[start : start + step]).astype(np.float32)
        blocks += squared_distances(rows.reshape(len(rows), -1), own.reshape(len(own), -1))
    distances = np.hstack(blocks).reshape(1 + mirrored, len(samples), -1).min(axis=0)
    found = train.rows[distances.argmin(axis=1)]
    apart = np.sqrt(distances.min(axis=1) / samples[0].size)
    return [
        Picture.of(
            enlarged(contact_sheet([sample, real])),
            [
                f"seed {seed}{', ' * bool(name)}{name}: {levels:.0f} grey levels apart",
                os.path.join(*Path(train.images.items[row].name).parts[-2:]),
            ],
        )
        for seed, (sample, name, real, row, levels) in enumerate(
            zip(samples, names, train.images.take(found), found, apart, strict=True)
        )
    ]
