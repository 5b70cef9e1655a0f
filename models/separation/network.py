"""From settled settings to a network."""

from __future__ import annotations

from typing import Any

from zoo.models.separation.config import XUMXConfig
from zoo.models.separation.umx import XUMX, OpenUnmix


def build_network(config: Any, stems: int) -> OpenUnmix:
    return (XUMX if isinstance(config, XUMXConfig) else OpenUnmix)(
        stems,
        config.channels,
        config.window_size // 2 + 1,
        input_bins=int(min(config.bandwidth / config.sample_rate, 1) * config.window_size) + 1,
        hidden_size=config.hidden_size,
        layers=config.layers,
        dropout=config.dropout,
        unidirectional=config.unidirectional,
        logarithmic=config.magnitudes == "log",
    )
