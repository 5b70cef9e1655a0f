"""From settings to synthetic text: for training, for its validation and test, and for the disk."""

from __future__ import annotations

import gzip
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.console import counted, notice
from zoo.datasets.image_items import Item
from zoo.datasets.output import open_results, open_text
from zoo.datasets.splits import PARTS
from zoo.datasets.synthetic import drawing
from zoo.datasets.synthetic.drawing import Style, draw_all
from zoo.datasets.synthetic.texts import Texts
from zoo.datasets.word_lists import read_words
from zoo.errors import InputError
from zoo.files import write_failure
from zoo.models.ocr.config import SEEConfig, SynthOptions
from zoo.models.ocr.network import canvas_of
from zoo.progress import Progress

SCENE_SIDE = 96
_LINE_HEIGHT = 48
_SAMPLE_LINES, _SAMPLE_SCENES = "[0-9]{1,5}", "[0-9]{1,2}"
_ENGLISH = Path(drawing.__file__).parents[1] / "samples" / "english.txt.gz"
_AT_ONCE = 200


def texts_of(config: Any, labels: Sequence[str] = ()) -> Texts:
    """Without words or a pattern, it draws the training labels, or else the sample's numbers."""
    words, pattern = (
        read_words(config.words, config.encoding) if config.words else [],
        config.pattern,
    )
    if not words and not pattern:
        words = list(filter(None, labels))
        sample = _SAMPLE_SCENES if isinstance(config, SEEConfig) else _SAMPLE_LINES
        pattern = None if words else sample
    return Texts(words, pattern, config.fonts, config.seven_segment, config.lowercase)


def style_of(config: Any) -> Style:
    canvas = canvas_of(config)
    height = canvas.height if canvas.width else max(canvas.height, _LINE_HEIGHT)
    return Style(height, canvas.width, canvas.channels, config.difficulty)


def drawn_items(config: Any, texts: Texts, part: int, count: int) -> list[Item]:
    regions = getattr(config, "regions", None)
    orders = texts.orders(f"{config.seed} {PARTS[part]}", count, regions, blanks=False)
    return [
        Item("synthetic", each.text, part, row=row, pixels=np.atleast_3d(np.asarray(each.picture)))
        for row, each in enumerate(draw_all(style_of(config), orders))
    ]


def write_set(out: Path, options: SynthOptions) -> None:
    """Pictures in images/, their labels.tsv, and for scenes each region's box in regions.csv."""
    if os.path.lexists(out) and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} is there already. Give --out a new or empty folder.")
    words = read_words(options.words, options.encoding) if options.words else []
    if not words and not options.pattern:
        words = sorted(
            set(re.findall("[A-Za-z]+", gzip.decompress(_ENGLISH.read_bytes()).decode()))
        )
    texts = Texts(words, options.pattern, options.fonts, options.seven_segment)
    size = options.image_size or (SCENE_SIDE if options.regions else _LINE_HEIGHT,)
    channels = 1 if options.color == "grey" else 3
    style = Style(size[0], size[-1] if options.regions else None, channels, options.difficulty)
    boxes = []
    with (
        open_text(out / "labels.tsv") as write,
        Progress("drawn", "pictures", options.count) as bar,
    ):
        for first in range(0, options.count, _AT_ONCE):
            count = min(_AT_ONCE, options.count - first)
            orders = texts.orders(f"{options.seed} set {first}", count, options.regions, False)
            for number, each in enumerate(draw_all(style, orders), first):
                name = f"images/{number:0{len(str(options.count - 1))}}.png"
                _save(each.picture, out / name)
                write(f"{name}\t{each.text}\n")
                boxes += [(name, text, *box) for text, box in zip(each.text.split(), each.boxes)]  # noqa: B905 - a line has no boxes
            bar.update(first + count)
    if boxes:
        with open_results(out / "regions.csv", "file text left top right bottom".split()) as table:  # noqa: SIM905
            for row in boxes:
                table.write(row)
    notice(f"Drew {counted(options.count, 'picture')} into {out}, from {texts.describe()}")


def _save(picture: Any, path: Path) -> None:
    try:
        path.parent.mkdir(exist_ok=True)
        picture.save(path)
    except OSError as error:
        raise write_failure(path, error) from error
