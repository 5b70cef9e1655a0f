"""From settings to a network and the frame of its pictures, and running it for results."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from zoo.datasets.labelled_images import LabelledImages
from zoo.datasets.pictures import Frame, Pixels
from zoo.device import to_host
from zoo.models.vision.competitive import CompetitiveNetwork
from zoo.models.vision.config import CompetitiveConfig, ImageClassifierConfig, ResNetConfig
from zoo.models.vision.inputs import image_batch
from zoo.models.vision.resnet import ResNet
from zoo.models.vision.vgg import VGG
from zoo.ranks import spread

_PIXELS_AT_ONCE, _MOST_AT_ONCE = 2**19, 128


def frame_of(config: ImageClassifierConfig) -> Frame:
    """``config`` is a settled one."""
    height, width = config.image_size[0], config.image_size[-1]
    channels = 1 if config.color == "grey" else 3
    return Frame(height, width, channels, config.fit, config.crop_share, config.bit_depth)


def layout_of(config: ImageClassifierConfig) -> dict[str, Any]:
    """The link's arguments, but for ``classes``. A checkpoint keeps them, so pruning can differ."""
    channels = frame_of(config).channels
    if isinstance(config, CompetitiveConfig):
        size = frame_of(config).shape[:2]
        return {"channels": channels, "size": list(size), "widths": list(config.widths)}
    if not isinstance(config, ResNetConfig):
        return {"channels": channels, "stages": [[w] * depth for w, depth in config.stages()]}
    first = config.widths[0]
    return {
        "channels": channels,
        "stages": [
            [[w, w, 4 * w] if config.bottleneck else [w, w]] * depth for w, depth in config.stages()
        ],
        "stem": config.stem,
        "downsample": config.downsample,
        # Pooling throws three quarters of the first layer's work away, so it gets fewer channels.
        "stem_width": -(-first // 2) if config.stem == "pooled" else first,
    }


def measured_layout(link: Any, layout: Mapping[str, Any]) -> dict[str, Any]:
    """The same layout, with the widths that the link has now."""

    def widths(layers: Any) -> list[int]:
        return [len(layer.conv.W) for layer in layers]

    if isinstance(link, VGG):
        return {**layout, "stages": [widths(stage) for stage in link.stages]}
    blocks = iter(link.blocks)
    return {
        **layout,
        "stages": [[widths(next(blocks).layers) for _ in stage] for stage in layout["stages"]],
        "stem_width": len(link.stem.conv.W),
        "shortcuts": [block.shortcut is not None for block in link.blocks],
    }


def build_network(config: ImageClassifierConfig, layout: Mapping[str, Any], classes: int) -> Any:
    if isinstance(config, CompetitiveConfig):
        return CompetitiveNetwork(classes, **layout)
    return (ResNet if isinstance(config, ResNetConfig) else VGG)(classes, **layout)


def pictures_at_once(frame: Frame) -> int:
    return min(max(_PIXELS_AT_ONCE // (frame.height * frame.width), 1), _MOST_AT_ONCE)


def logits_of(link: Any, pixels: Pixels) -> np.ndarray:
    """On the host. Call it outside training mode."""
    if not len(pixels):
        return np.empty((0, len(link.fc.b)), np.float32)
    return to_host(link(link.device.send(image_batch(pixels))))


def run_network(link: Any, part: LabelledImages) -> np.ndarray:
    size = pictures_at_once(part.images.frame)
    batches = np.split(part.rows, range(size, len(part), size))
    return np.concatenate([*spread(lambda rows: logits_of(link, part.images.take(rows)), batches)])
