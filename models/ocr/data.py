"""Reading and splitting a run's pictures, and the settings that follow from them."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zoo.console import warn
from zoo.datasets.alphabet import MAX_CHARACTERS, frames_needed
from zoo.datasets.image_items import Item
from zoo.datasets.image_lists import ListOptions
from zoo.datasets.image_splits import cut_from_train
from zoo.datasets.images import by_reason, survey
from zoo.datasets.see_files import SEEOptions
from zoo.datasets.splits import PARTS, TEST, TRAIN, VALID
from zoo.datasets.synthetic.texts import Texts
from zoo.datasets.text_pictures import TextPictures, whole_steps
from zoo.datasets.transcripts import list_transcribed
from zoo.device import usable_cores
from zoo.errors import InputError
from zoo.models.ocr import synthesis
from zoo.models.ocr.config import MAX_REGIONS, MAX_STRETCH, ReaderConfig, SEEConfig
from zoo.models.ocr.network import canvas_of
from zoo.models.ocr.recogniser import PIXELS_A_FRAME
from zoo.training.parts import for_setting, spans
from zoo.training.task import DATA_SETTINGS

_MOST_FOR_VALIDATION = 1000
_DRAWN, _DRAWN_FOR_SAMPLE = 1000, 100
_LARGEST_VIEW, _LARGEST_GLANCE = 256, 128
_CROP, _PIXELS_A_CHARACTER = (32, 64), 12
_SCENE_REGIONS, _SAMPLE_REGIONS = 3, 2


class Data:
    """``parts`` has an index into ``PARTS`` for each of ``pictures``, or -1 if it is left out."""

    def __init__(self, config: Any) -> None:
        sources = {
            name: list_source(config, name) for name in DATA_SETTINGS if getattr(config, name)
        }
        real = [item for own in sources.values() for item in own if not item.problem]
        # The task checks the final charset, but only after every picture is decoded.
        if len(set("".join(item.label or "" for item in real if not item.part))) > MAX_CHARACTERS:
            raise InputError(
                f"The labels in {config.data} have more than the limit of {MAX_CHARACTERS:,} "
                "different characters."
            )
        draws_labels = config.data and not (config.words or config.pattern)
        self.texts = (
            synthesis.texts_of(config) if config.synthetic_share and not draws_labels else None
        )
        self.config = config = _settled(config, real, self.texts)
        if config.data is None:
            sources = {"data": list_source(config, "data", self.texts)} | sources
        self.items = [item for own in sources.values() for item in own]
        self.places = spans(sources)
        self.pictures = TextPictures(
            self.items, canvas_of(config), config.threads or usable_cores()
        )
        self.parts = _split(self.pictures, config)
        self._leave_out_what_cannot_be_learned()
        if draws_labels and config.synthetic_share:
            self.texts = synthesis.texts_of(config, list(map(self.label, self.rows(TRAIN))))
        elif config.fonts and not self.texts:
            warn("--fonts is unused, as nothing is drawn. Add --words, --pattern or --synthetic.")
        longest = self.texts.longest_word() if self.texts and isinstance(config, SEEConfig) else ""
        if longest and (problem := misfit(longest, 0, config)):
            raise InputError(f"The synthetic text does not fit: {problem}.")

    def rows(self, part: int) -> np.ndarray:
        return np.flatnonzero(self.parts == part)

    def label(self, row: int) -> str:
        return self.pictures.items[row].label or ""

    def test_places(self) -> list[int]:
        """Among all items. An unreadable picture of the test part counts, as a mistake."""
        given = {at for at, item in enumerate(self.items) if item.part == TEST and item.label}
        return sorted(given | set(self.pictures.places[self.rows(TEST)].tolist()))

    def assignments(self) -> Iterator[dict[str, Any]]:
        for item, part in zip(self.pictures.items, self.parts, strict=True):
            split = PARTS[part] if part >= 0 else "left out"
            yield {"file": shown_file(item), "label": item.label, "split": split}

    def sizes(self) -> str:
        counts = [f"{len(self.rows(part)):,} {name}" for part, name in enumerate(PARTS)]
        if self.config.data is None:
            del counts[TRAIN]
        dropped = len(self.items) - (self.parts >= 0).sum()
        return ", ".join(counts + [f"{dropped:,} left out"] * bool(dropped))

    def _leave_out_what_cannot_be_learned(self) -> None:
        skipped = list(self.pictures.skipped)
        for row in self.rows(TRAIN):
            if problem := misfit(self.label(row), int(self.pictures.widths[row]), self.config):
                skipped.append((self.pictures.items[row].name, problem))
                self.parts[row] = -1
        if skipped and self.config.strict:
            raise InputError("{}: {}.".format(*skipped[0]))
        if self.config.data and not any(map(self.label, self.rows(TRAIN))):
            reasons = by_reason(skipped) or " All are marked for validation or test."
            raise InputError(f"No picture with text is left to train on.{reasons}")
        if skipped:
            warn(f"Left out {len(skipped):,} of {len(self.items):,} pictures.{by_reason(skipped)}")


def read_labelled(path: Any, config: Any, options: Any, group: str | None = None) -> list[Item]:
    """``options`` say how the files are read, and ``config`` whether labels are lowered."""
    how = ListOptions(
        True, options.label_column, group, options.encoding, True, options.box_columns
    )
    items = list_transcribed(
        path, how, SEEOptions(options.char_map, options.blank_label, options.encoding)
    )
    if config.lowercase:
        items = [item._replace(label=item.label and item.label.lower()) for item in items]
    if isinstance(config, SEEConfig):
        items = [item._replace(label=item.label and " ".join(item.label.split())) for item in items]
    return items


def list_source(config: Any, setting: str, texts: Texts | None = None) -> list[Item]:
    """The pictures of ``data``, ``valid_data`` or ``test_data``. Without ``data``, drawn ones."""
    if (path := getattr(config, setting)) is not None:
        group = config.group_column if setting == "data" else None
        try:
            return for_setting(read_labelled(path, config, config, group), setting, config)
        except InputError:
            if setting == "data" or not config.label_column:
                raise
        plain = dataclasses.replace(config, label_column=None)  # It may be a plain list.
        return for_setting(read_labelled(path, config, plain), setting, config)
    texts = texts or synthesis.texts_of(config)
    count = _DRAWN_FOR_SAMPLE if config.uses_sample else _DRAWN
    given = {VALID: config.valid_data, TEST: config.test_data}
    parts = [part for part in given if config.split_sizes[part] and not given[part]]
    return [item for part in parts for item in synthesis.drawn_items(config, texts, part, count)]


def misfit(label: str, width: int, config: Any) -> str:
    """Why the network could never give this label for a picture of that width, or ""."""
    if not isinstance(config, SEEConfig):
        if (needed := PIXELS_A_FRAME * frames_needed(label)) <= width:
            return ""
        stretch = math.ceil(2 * config.stretch * (needed + 8) / (width - 8)) / 2
        mend = f"try --stretch {stretch:g}" if stretch <= MAX_STRETCH else "is the label right?"
        return f"its label needs a width of {needed} pixels and has {width}; {mend}"
    if len(words := label.split()) > (config.regions or 0):
        if len(words) > MAX_REGIONS:
            return f"it has {len(words)} words, past the limit of {MAX_REGIONS}; cut it up"
        return f"it has {len(words)} words; try --regions {len(words)}"
    needed = PIXELS_A_FRAME * max(map(frames_needed, ["", *words]))
    if needed <= config.crop_size[1]:
        return ""
    enough = f"{config.crop_size[0]} {whole_steps(needed + 8)}"
    return f"its longest word needs a width of {needed} pixels; try --crop-size {enough}"


def shown_file(item: Item) -> str:
    return os.path.abspath(item.file) if item.pixels is None else item.name


def _settled(config: Any, items: Sequence[Item], texts: Texts | None) -> Any:
    if not isinstance(config, SEEConfig):
        return config
    words = [(item.label or "").split() for item in items]
    usual = _SAMPLE_REGIONS if config.uses_sample else _SCENE_REGIONS
    regions = max(map(len, [["_"], *words])) if config.data else usual
    words.append([texts.longest_word() if texts else ""])
    longest = max((len(word) for own in words for word in own), default=1)
    size = config.image_size or _usual_size(items, config.views)
    side = max(size[0], size[-1] // config.views)
    shrink = config.shrink or max(2, math.ceil(side / _LARGEST_GLANCE))
    if shrink > min(size[0], size[-1] // config.views):
        raise InputError(f"--shrink {shrink} leaves the localiser nothing of these pictures.")
    return dataclasses.replace(
        config,
        image_size=size,
        shrink=shrink,
        regions=config.regions or min(regions, MAX_REGIONS),
        crop_size=config.crop_size
        or (_CROP[0], min(max(_CROP[1], whole_steps(_PIXELS_A_CHARACTER * longest)), 1024)),
    )


def _usual_size(items: Sequence[Item], views: int) -> tuple[int, int]:
    boxes = [(box[3] - box[1], box[2] - box[0]) for item in items if (box := item.box)]
    if not (shapes := boxes or [shape[:2] for shape in survey(items)]):
        return synthesis.SCENE_SIDE, synthesis.SCENE_SIDE * views
    view = np.median(shapes, axis=0) / (1, views)
    height, width = np.maximum(view * min(1, _LARGEST_VIEW / view.max()), 16).round().astype(int)
    return int(height), int(width) * views


def _split(pictures: TextPictures, config: Any) -> np.ndarray:
    sizes = config.split_sizes
    most = _MOST_FOR_VALIDATION if sizes == ReaderConfig.split_sizes else None
    parts = cut_from_train(pictures.items, pictures.digests, sizes, config.seed, most)
    empty = [PARTS[part] for part in np.flatnonzero(sizes) if part not in parts]
    if empty and TRAIN in parts:
        warn(f"There are too few different photos or groups to fill the {' or '.join(empty)} part.")
    return parts
