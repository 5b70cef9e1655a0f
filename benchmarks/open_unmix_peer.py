"""The ``openunmix`` package: ``pip install torch && pip install --no-deps openunmix``.

It imports torchaudio only to read and resample files, which nothing here asks of it.
"""

from __future__ import annotations

import json
import sys
import types
from pathlib import Path
from typing import Any

import torch

# Even where it is installed: PyPI's torchaudio does not load beside a CPU build of PyTorch.
sys.modules.setdefault("torchaudio", types.ModuleType("torchaudio"))

from openunmix.model import OpenUnmix, Separator  # noqa: E402

STEMS = "bass", "drums", "other", "vocals"
PAPER = {"nb_bins": 2049, "nb_channels": 2, "hidden_size": 512, "max_bin": 1487}

__all__ = ["PAPER", "STEMS", "OpenUnmix", "Separator", "random_networks", "save_folder"]


def random_networks(stems: tuple[str, ...] = STEMS, **sizes: Any) -> dict[str, Any]:
    """No vector is left at 0 or 1, where a wrong use of it would not show."""
    torch.manual_seed(0)
    networks = {stem: OpenUnmix(**sizes).eval() for stem in stems}
    for network in networks.values():
        for name, tensor in network.state_dict().items():
            if tensor.ndim == 1 and not name.startswith("lstm"):
                tensor.add_(torch.empty_like(tensor).uniform_(-0.3, 0.3))
    return networks


def save_folder(networks: dict[str, Any], folder: Path, rate: int, hop: int) -> None:
    """As Open-Unmix's training script leaves it."""
    folder.mkdir(parents=True, exist_ok=True)
    for stem, network in networks.items():
        torch.save(network.state_dict(), folder / f"{stem}.pth")
    (folder / "separator.json").write_text(json.dumps({"sample_rate": float(rate), "nhop": hop}))
