"""Draw singan's bundled sample: python benchmarks/pebbles.py datasets/samples/pebbles.png"""

from __future__ import annotations

import sys

import numpy as np
from PIL import Image

HEIGHT, WIDTH, SHARPER = 48, 64, 4
STONES = [(150, 140, 130), (90, 100, 115), (190, 120, 80), (225, 220, 210), (70, 70, 75)]


def main() -> None:
    rng = np.random.default_rng(3)
    y, x = np.indices((HEIGHT * SHARPER, WIDTH * SHARPER))[..., None] / SHARPER
    pixels = rng.normal(0, 20, y.shape) + np.array([205, 185, 140])
    for _ in range(45):
        radius, centre = rng.uniform(2.5, 6), rng.uniform(0, (HEIGHT, WIDTH))
        down, across = (y - centre[0]) / radius, (x - centre[1]) / radius / rng.uniform(1, 1.4)
        pixels *= 1 - 0.5 * np.exp(-(np.hypot(down - 0.35, across - 0.25) ** 6))
        lit = STONES[rng.integers(len(STONES))] * (1.25 - 0.4 * np.hypot(down + 0.4, across + 0.3))
        pixels = np.where(np.hypot(down, across) < 1, lit, pixels)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).reduce(SHARPER).save(sys.argv[1])


if __name__ == "__main__":
    main()
