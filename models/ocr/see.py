"""SEE (Bartz et al., arXiv:1712.05404): finds and reads regions, having seen only their text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import chainer
import chainer.functions as F

from zoo.models.ocr.localiser import Localiser, Regions
from zoo.models.ocr.recogniser import Recogniser
from zoo.ops.embedding import embed
from zoo.ops.sampling import grid_sample


class SEE(chainer.Chain):
    """Pictures (B, channels, H, views·W) to CTC logits (B, regions, crop width/4, classes).

    Args:
        classes: The characters, and class 0 for the blank.
        regions: The most in a picture.
        crop_size: Height and width of what the recogniser reads.
        sides: A region's first width and height, as shares of a view's.
        shrink: The localiser sees a copy this many times smaller than the one that is cropped.
        views: Views of one scene, side by side. Each is cropped, and their features are joined.
        shared_trunk: The localiser and the recogniser share their first convolutions.
        rotation_ratio: The share of training steps in which regions may turn. 0 is never.
    """

    def __init__(
        self,
        classes: int = 11,
        channels: int = 1,
        *,
        regions: int = 3,
        crop_size: Sequence[int] = (32, 64),
        sides: tuple[float, float] = (0.5, 0.25),
        shrink: int = 2,
        views: int = 1,
        widths: Sequence[int] = (16, 32, 64, 64),
        hidden_size: int = 48,
        layers: int = 1,
        shared_trunk: bool = False,
        rotation_ratio: float = 0.5,
    ) -> None:
        super().__init__()
        self.regions, self.crop_size, self.views = regions, tuple(crop_size), views
        with self.init_scope():
            self.localiser = Localiser(channels, widths[:3], shrink, sides, rotation_ratio)
            self.recogniser = Recogniser(
                classes, channels, crop_size[0], widths, hidden_size, layers, views
            )
        if shared_trunk:  # Scenes and crops have other statistics, so each keeps its normalisation.
            for own, other in zip(self.localiser.trunk, self.recogniser.trunk, strict=True):
                own.conv.W = other.conv.W

    def forward(self, x: Any) -> chainer.Variable:
        return self.find_and_read(x)[1]

    def find_and_read(self, x: Any) -> tuple[Regions, chainer.Variable]:
        """Every view's regions, whether or not they hold text, and the logits."""
        views = self.split_views(x)
        found = self.localiser(self.localiser.features(views), self.regions)
        places = self.xp.arange(len(views) * self.regions).reshape(len(x), self.views, -1)
        logits = self.read(views, found.theta, places.swapaxes(1, 2).ravel())
        return found, logits.reshape(len(x), self.regions, *logits.shape[1:])

    def split_views(self, x: Any) -> Any:
        """(B, C, H, views·W) to (B·views, C, H, W)."""
        count, channels, height, _ = x.shape
        apart = x.reshape(count, channels, height, self.views, -1).transpose(0, 3, 1, 2, 4)
        return apart.reshape(count * self.views, channels, height, -1)

    def read(self, views: Any, theta: chainer.Variable, places: Any) -> chainer.Variable:
        """``places`` index theta's first two axes as one. A region's views follow each other."""
        chosen = embed(places, theta.reshape(-1, 6)).reshape(-1, 2, 3)
        grid = F.spatial_transformer_grid(chosen, self.crop_size)
        return self.recogniser(grid_sample(views[places // theta.shape[1]], grid))
