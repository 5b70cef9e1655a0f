"""Training batches of real and drawn pictures, each a function of the seed and the step.

The pictures of a batch are stretched to one width, so nothing is padded. To keep that small,
several batches are made at once, as a block that is sorted by width.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from random import Random
from typing import Any, NamedTuple

import numpy as np

from zoo.datasets.ahead import Ahead
from zoo.datasets.alphabet import frames_needed
from zoo.datasets.pictures import as_picture
from zoo.datasets.synthetic.drawing import Drawing, Order, draw_all
from zoo.datasets.synthetic.texts import Texts
from zoo.datasets.synthetic.wear import jittered, worn
from zoo.datasets.text_pictures import TextPictures, whole_steps
from zoo.datasets.workers import map_in_workers
from zoo.device import usable_cores
from zoo.errors import ZooError
from zoo.models.ocr.inputs import text_picture_batch
from zoo.models.ocr.recogniser import PIXELS_A_FRAME
from zoo.models.ocr.synthesis import style_of
from zoo.training.order import Share, shuffled_stream

_MOST_IN_A_BLOCK = 12
_BLOCKS_BEFORE_WORKERS, _MOST_WORKERS = 2, 12
_WIDTH_NOISE = 0.08
_TEXT_SHARE_OF_LINE, _TEXT_SHARE_OF_SCENE = 0.6, 0.2  # Of the height. Blur follows it.


class Batch(NamedTuple):
    x: np.ndarray
    texts: list[str]
    bands: list[np.ndarray | None]

    def part(self, rows: slice) -> Batch:
        return Batch(self.x[rows], self.texts[rows], self.bands[rows])


class Batches:
    """``rows`` are the real pictures to use. Drawn scenes have up to ``regions`` words.

    A rank makes only its ``share`` of each batch, from its own real pictures and its own noise.
    """

    def __init__(
        self, config: Any, pictures: TextPictures, rows: np.ndarray,
        texts: Texts | None, share: Share, regions: int | None = None,
    ) -> None:  # fmt: skip
        self._share, self._size = share, config.batch_size
        self._blocks = _Blocks(config, pictures, rows, texts, share, regions)
        self._ahead = Ahead(self._blocks.make)

    def __call__(self, step: int, share: Share) -> Batch:
        block, within = divmod(step, self._blocks.length)
        return self._ahead(block)[within].part(share.within(self._share, self._size))


def real_in_a_batch(config: Any) -> int:
    return int(config.batch_size - math.ceil(config.synthetic_share * config.batch_size))


class _Blocks:
    def __init__(
        self, config: Any, pictures: TextPictures, rows: np.ndarray,
        texts: Texts | None, share: Share, regions: int | None,
    ) -> None:  # fmt: skip
        self._config, self._pictures, self._rows = config, pictures, rows
        real = real_in_a_batch(config) if len(rows) else 0
        # More than an epoch in a block would sort the copies of a picture into one batch.
        self.length = min(-(-len(rows) // real), _MOST_IN_A_BLOCK) if real else _MOST_IN_A_BLOCK
        self._real = real * self.length
        own = range(config.batch_size)[share.of(config.batch_size)]
        first, last = (self._real * end // config.batch_size for end in (own.start, own.stop))
        self._own, drawn = slice(first, last), len(own) * self.length - (last - first)
        self._seed = config.seed + 2**32 * share.number
        self._orders = (
            functools.partial(_orders, texts, self._seed, drawn, regions) if drawn else None
        )
        self._draw = functools.partial(draw_all, style_of(config))
        self._stream: Iterator[list[Drawing]] = iter(())
        self._made, self._next_in_stream = 0, -1

    def make(self, block: int) -> list[Batch]:
        rng, canvas = Random(f"{self._seed} block {block}"), self._pictures.canvas
        places = range(block * self._real, (block + 1) * self._real)[self._own]
        rows = self._rows[shuffled_stream(len(self._rows), self._config.seed, places)]
        drawn = self._drawn(block)
        widths = [int(self._pictures.widths[row]) for row in rows]
        widths += [canvas.width_for(each.picture.width / each.picture.height) for each in drawn]
        examples = [*(self._augmented(row, rng) for row in rows), *drawn]
        noisy = np.array([width * rng.gauss(1, _WIDTH_NOISE) for width in widths])
        batches = np.split(noisy.argsort(kind="stable"), self.length)
        rng.shuffle(batches)
        return [self._batch([examples[at] for at in own], noisy[own].mean()) for own in batches]

    def _batch(self, examples: list[Drawing], width: float) -> Batch:
        canvas, texts = self._pictures.canvas, [each.text for each in examples]
        needed = PIXELS_A_FRAME * max(map(frames_needed, texts))
        width = canvas.width or whole_steps(max(width, needed + 8))
        x = text_picture_batch([canvas.fitted(each.picture, width) for each in examples])
        return Batch(x, texts, [each.band for each in examples])

    def _augmented(self, row: int, rng: Random) -> Drawing:
        picture, strength = as_picture(self._pictures.pixels(row)), self._config.augment_strength
        is_scene = self._pictures.canvas.width is not None
        if strength and getattr(self._config, "views", 1) == 1:
            # Skew would change which of two regions is further left.
            picture = jittered(picture, strength, not is_scene, rng)
        if strength:
            share = _TEXT_SHARE_OF_SCENE if is_scene else _TEXT_SHARE_OF_LINE
            picture = worn(picture, share * picture.height, strength / 2, rng)
        return Drawing(picture, self._pictures.items[row].label or "")

    def _drawn(self, block: int) -> list[Drawing]:
        """Drawing holds the GIL, so worker processes take over once a run proves long."""
        if self._orders is None:
            return []
        self._made += 1
        if self._made <= _BLOCKS_BEFORE_WORKERS:
            return self._draw(self._orders(block))
        if block != self._next_in_stream:
            workers = min(max((self._config.threads or usable_cores()) // 2, 1), _MOST_WORKERS)
            orders = map(self._orders, itertools.count(block))
            self._stream = map_in_workers(self._draw, orders, workers, _crashed)
        self._next_in_stream = block + 1
        return next(self._stream)


def _orders(texts: Any, seed: int, count: int, regions: int | None, block: int) -> list[Order]:
    return texts.orders(f"{seed} train {block}", count, regions, blanks=True)


def _crashed(orders: object, run: object) -> list[Drawing]:
    raise ZooError("A process that draws text has died. One of the --fonts may be damaged.")
