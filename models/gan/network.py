"""From settled settings to the two networks, and running a generator for pictures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zoo.datasets.pictures import Frame, Pixels
from zoo.device import to_device, to_host
from zoo.models.gan.config import DCGANConfig, SAGANConfig
from zoo.models.gan.dcgan import DCGANDiscriminator, DCGANGenerator
from zoo.models.gan.inputs import as_bytes, noise_batch
from zoo.models.gan.sngan import SAGANGenerator, SNGANDiscriminator, SNGANGenerator
from zoo.ranks import spread

_PIXELS_AT_ONCE = 2**17


def frame_of(config: Any) -> Frame:
    size, channels = config.image_size, 1 if config.color == "grey" else 3
    return Frame(size, size, channels, config.fit, bit_depth=config.bit_depth)


def build_generator(config: Any, classes: int) -> Any:
    shape = config.image_size, frame_of(config).channels
    sizes = {name: getattr(config, name) for name in ("noise_size", "width", "max_width")}
    if isinstance(config, DCGANConfig):
        return DCGANGenerator(*shape, **sizes)
    kind = SAGANGenerator if isinstance(config, SAGANConfig) else SNGANGenerator
    return kind(*shape, classes, **sizes)


def build_discriminator(config: Any, classes: int) -> Any:
    shape = config.image_size, frame_of(config).channels
    sizes: dict[str, Any] = {"width": config.d_width, "max_width": config.max_width}
    if isinstance(config, DCGANConfig):
        return DCGANDiscriminator(*shape, noise=config.d_noise, **sizes)
    return SNGANDiscriminator(*shape, classes, attends=isinstance(config, SAGANConfig), **sizes)


def noise_for(link: Any, seeds: Sequence[int]) -> np.ndarray:
    return noise_batch(seeds, link.noise_size, isinstance(link, DCGANGenerator))


def generated(
    link: Any, size: int, noise: np.ndarray, labels: np.ndarray | None
) -> Iterator[Pixels]:
    """Batches of bytes (n, size, size, C). Call it outside training mode."""
    step = max(_PIXELS_AT_ONCE // size**2, 1)

    def work(start: int) -> Pixels:
        rows = slice(start, start + step)
        batch = noise[rows], None if labels is None else labels[rows].astype(np.int32)
        return as_bytes(to_host(link(*to_device(batch, link.device))))

    return spread(work, range(0, len(noise), step))


def by_seed(link: Any, size: int, count: int, like: np.ndarray | None = None) -> Pixels:
    """The pictures of seeds 0 on. Their classes follow ``like``, or else come in turn."""
    labels = (
        np.resize(np.arange(link.classes) if like is None else like, count)
        if link.classes
        else None
    )
    return np.concatenate([*generated(link, size, noise_for(link, range(count)), labels)])
