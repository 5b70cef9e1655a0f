"""From settled settings to a network and the size of its pictures."""

from __future__ import annotations

from typing import Any

from zoo.datasets.text_pictures import Canvas
from zoo.models.ocr.config import SEEConfig
from zoo.models.ocr.see import SEE
from zoo.models.ocr.stn_ctc import STNCTC


def canvas_of(config: Any) -> Canvas:
    channels = 1 if config.color == "grey" else 3
    if isinstance(config, SEEConfig):
        size = config.image_size
        return Canvas(size[0], size[-1], channels, bit_depth=config.bit_depth)
    height = (config.image_size if config.transformer else config.crop_size)[0]
    return Canvas(height, None, channels, config.crop_size[0] * config.stretch, config.bit_depth)


def build_network(config: Any, classes: int) -> Any:
    canvas = canvas_of(config)
    sizes = {name: getattr(config, name) for name in ("widths", "hidden_size", "layers")}
    if canvas.width is None:
        sizes |= {"height": canvas.height, "crop_height": config.crop_size[0]}
        return STNCTC(classes, canvas.channels, transformer=config.transformer, **sizes)
    names = "regions", "crop_size", "shrink", "views", "shared_trunk", "rotation_ratio"
    sizes |= {name: getattr(config, name) for name in names}
    # At first, a crop's pixels are square.
    pixels = config.zoom * canvas.width / config.views * config.crop_size[0] / config.crop_size[1]
    return SEE(
        classes, canvas.channels, sides=(config.zoom, min(pixels / canvas.height, 1)), **sizes
    )
