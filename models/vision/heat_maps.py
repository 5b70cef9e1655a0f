"""Which pixels a classifier's answer is owed to."""

from __future__ import annotations

from typing import Any

import chainer
import numpy as np
from PIL import Image

from zoo.datasets.pictures import Pixels, as_picture
from zoo.device import to_host
from zoo.models.vision.inputs import image_batch
from zoo.tools.attribution import Attribution, attribute

_WINDOWS_ACROSS, _PIXELS_AT_ONCE = 8, 2**18
_SIDE, _BLUR_SHARE = 320, 1 / 80
_RAISES, _LOWERS = np.array([240, 40, 20]), np.array([20, 90, 240])


def pixel_scores(
    link: Any, pixels: Pixels, label: int | None, by: str, seed: int
) -> tuple[int, Attribution]:
    """The class, by default the likeliest, and the scores for its logit less the mean logit."""
    x = link.device.send(image_batch(pixels[None]))
    logits = to_host(link(x))[0]
    label = int(logits.argmax()) if label is None else label
    weights = link.device.send(
        (np.eye(1, len(logits), label).T - 1 / len(logits)).astype(np.float32)
    )

    def function(copies: chainer.Variable) -> chainer.Variable:
        return (link(copies) @ weights).reshape(-1)

    height, width, _ = pixels.shape
    window, at_once = (
        max(min(height, width) // _WINDOWS_ACROSS, 2),
        max(_PIXELS_AT_ONCE // (height * width), 1),
    )
    return label, attribute(function, x[0], by, window=window, batch_size=at_once, seed=seed)


def heat_map(pixels: Pixels, scores: np.ndarray) -> Image.Image:
    """What the network saw, beside a pale copy: red raises the class, and blue lowers it."""
    from scipy.ndimage import gaussian_filter

    smooth = gaussian_filter(scores, _BLUR_SHARE * min(scores.shape))[..., None]
    shares = (abs(smooth) / (np.quantile(abs(smooth), 0.995) or 1)).clip(max=1)
    pale = 130 + 0.4 * pixels.mean(axis=2, keepdims=True)
    tinted = pale + shares * (np.where(smooth > 0, _RAISES, _LOWERS) - pale)
    both = as_picture(np.hstack([np.broadcast_to(pixels, tinted.shape), tinted]).astype(np.uint8))
    factor = max(_SIDE // max(scores.shape), 1)
    return both.resize((both.width * factor, both.height * factor), Image.Resampling.NEAREST)
