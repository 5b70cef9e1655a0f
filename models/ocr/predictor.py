"""A trained reader of text in pictures."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from zoo import settings
from zoo.console import counted, warn
from zoo.datasets.alphabet import Alphabet, tidy
from zoo.datasets.given_pictures import as_items
from zoo.datasets.image_items import Item
from zoo.datasets.image_lists import ListOptions
from zoo.datasets.images import Decoded, by_reason
from zoo.datasets.output import check_not_an_input
from zoo.datasets.text_pictures import (
    SQUAT_BASE,
    SQUAT_SLOPE,
    WIDTH_STEP,
    Canvas,
    TextPictures,
    decoded_text,
)
from zoo.datasets.transcripts import list_unlabelled
from zoo.datasets.word_lists import read_words
from zoo.errors import InputError
from zoo.files import optional_path, user_paths
from zoo.models.ocr.config import EvaluateOptions, PredictOptions, ReadOptions, SEEConfig
from zoo.models.ocr.decoding import Decoder
from zoo.models.ocr.metrics import score_texts
from zoo.models.ocr.network import build_network, canvas_of
from zoo.models.ocr.overlays import OverlayFolder
from zoo.models.ocr.reading import Reading, read
from zoo.predictions import open_predictions
from zoo.predictor import Predictor
from zoo.scores import Scores
from zoo.tools.examples import Example, noise

_BYTES_AT_ONCE, _MOST_AT_ONCE = 2**24, 1024


class ReaderPredictor(Predictor):
    """What ``zoo.load`` returns for ``stn-ctc`` and ``see``.

    A picture is a path, a Pillow image, or an array shaped (H, W), (H, W, C) or (C, H, W), of 0 to
    255 or of 0 to 1. One picture stands for a list of one.
    """

    @property
    def charset(self) -> str:
        """The characters of the link's classes from 1 on. Class 0 is the blank."""
        return str(self.checkpoint.learned["charset"])

    def build_link(self) -> Any:
        return build_network(self.config, len(self.charset) + 1)

    def predict(self, pictures: Any, /, **options: Any) -> list[str | None]:
        """Each one's text. It takes the keywords of ``read``."""
        return [each.text if each else None for each in self.read(pictures, **options)]

    def read(
        self, pictures: Any, /, *, beam: int = 1, allow: str | None = None,
        lexicon: Iterable[str] | os.PathLike[str] | None = None, strict: bool = False,
    ) -> list[Reading | None]:  # fmt: skip
        """Each one's ``text``, ``confidence`` and ``regions``, which have ``corners`` too.

        ``lexicon`` is words, or a file of them. A bad picture gives None and a warning, or with
        ``strict`` an error.
        """
        decoder = self._decoder({"beam": beam, "allow": allow, "lexicon": lexicon})
        items = list(as_items(pictures, self.config.bit_depth))
        results = list(self._results(items, canvas_of(self.config), decoder, strict))
        if problems := [
            (i.name, r[0].problem) for i, r in zip(items, results, strict=True) if not r[1]
        ]:
            warn(f"No prediction for {counted(len(problems), 'picture')}.{by_reason(problems)}")
        return [reading for _, reading in results]

    def evaluate(self, data: str | os.PathLike[str] | None = None, **options: Any) -> Scores:
        """A picture that cannot be read counts as read wrongly."""
        from zoo.datasets.named import data_path
        from zoo.models.ocr.data import read_labelled

        decoder = self._decoder(options)
        rest = {
            name: own for name, own in options.items() if name not in settings.describe(ReadOptions)
        }
        chosen = settings.build(EvaluateOptions, rest)
        self._check_needs_data(data, rest)
        path = None if data is None else data_path(data, "transcriptions")
        items = self._own_test_part() if path is None else read_labelled(path, self.config, chosen)
        texts, labels, problems, digests = [], [], [], []
        results = self._results(items, self._canvas(chosen), decoder, chosen.strict)
        for item, (decoded, reading) in zip(items, results, strict=True):
            problems += [(item.name, decoded.problem)] * (reading is None)
            digests += [decoded.digest] * (reading is not None)
            if item.label is not None and (reading or item.label):
                texts.append(reading.text if reading else "")
                labels.append(item.label)
        if not digests:
            raise InputError(f"No picture can be read.{by_reason(problems)}")
        if problems:
            warn(
                f"{counted(len(problems), 'picture')} cannot be used. Those with a label count as "
                f"mistakes.{by_reason(problems)}"
            )
        if path:
            self._warn_if_trained_on(digests, "picture", path)
        return score_texts(texts, labels, isinstance(self.config, SEEConfig))

    def predict_files(
        self,
        inputs: Sequence[str | os.PathLike[str]],
        out: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        chosen, paths = settings.build(PredictOptions, options), user_paths(inputs)
        target = optional_path(out)
        check_not_an_input(target, [*paths, *filter(None, [chosen.lexicon])])
        decoder, canvas = self._decoder(vars(chosen)), self._canvas(chosen)
        how = ListOptions(False, None, None, chosen.encoding, True, chosen.box_columns)
        items = [item for path in paths for item in list_unlabelled(path, how)]
        overlays = (
            OverlayFolder(chosen.draw, paths, items, canvas.bit_depth) if chosen.draw else None
        )
        columns, results = self._columns(items), self._results(items, canvas, decoder, False)
        with open_predictions(
            target, columns, "read", "picture", strict=chosen.strict, total=len(items)
        ) as table:
            for item, (decoded, reading) in zip(items, results, strict=True):
                table.add([*map(_values(item, reading).get, columns)], decoded.problem, item.name)
                if overlays and reading:
                    overlays.add(item, reading.regions)
        if overlays:
            overlays.finish()

    def _columns(self, items: Sequence[Item]) -> list[str]:
        place = ["file", *["index"] * any(item.row is not None for item in items)]
        place += _BOX_COLUMNS if any(item.box for item in items) else []
        regions = range(1, getattr(self.config, "regions", 0) + 1)
        own = [f"{name}_{at}" for at in regions for name in ("text", "confidence", "corners")]
        return [*place, "text", "confidence", *own]

    def example(self, batch_size: int, length: int) -> Example:
        canvas = canvas_of(self.config)
        width = canvas.width or WIDTH_STEP * -(-length // 4)
        pictures = noise(batch_size, canvas.channels, canvas.height, width)
        return Example({"pictures": pictures}, lambda pictures: {"logits": self.link(pictures)})

    def _canvas(self, chosen: Any) -> Canvas:
        canvas = canvas_of(self.config)
        return dataclasses.replace(canvas, bit_depth=chosen.bit_depth or canvas.bit_depth)

    def _decoder(self, options: dict[str, Any]) -> Decoder:
        lexicon: Any = options.get("lexicon")
        if isinstance(lexicon, str | os.PathLike):
            lexicon = read_words(user_paths([lexicon])[0], options.get("encoding"))
        elif lexicon is not None and not (
            lexicon := list(filter(None, map(tidy, map(str, lexicon))))
        ):
            raise InputError("The lexicon has no words.")
        given: dict[str, Any] = {
            name: options[name] for name in ("beam", "allow") if name in options
        }
        chosen = settings.build(ReadOptions, given)
        return Decoder(Alphabet(self.charset), chosen.beam, chosen.allow, lexicon)

    def _results(
        self, items: Sequence[Item], canvas: Canvas, decoder: Decoder, strict: bool
    ) -> Iterator[tuple[Decoded, Reading | None]]:
        """In order, in flat memory."""
        size = min(max(_BYTES_AT_ONCE // (canvas.height * canvas.width_for(3)), 1), _MOST_AT_ONCE)
        pictures = zip(items, decoded_text(items, canvas, self.threads), strict=True)
        while chunk := list(itertools.islice(pictures, size)):
            if strict and (bad := next((own for own in chunk if own[1].problem), None)):
                raise InputError(f"{bad[0].name}: {bad[1].problem}.")
            good: list[Any] = [each for _, each in chunk if not each.problem]
            with self.inference():
                readings = iter(
                    read(self.link, decoder, [e.pixels for e in good], [e.box for e in good])
                )
            yield from ((each, None if each.problem else next(readings)) for _, each in chunk)

    def _own_test_part(self) -> list[Item]:
        from zoo.models.ocr.data import list_source

        canvas = canvas_of(self.config)
        return self._own_test_pictures(
            list_source, lambda items: TextPictures(items, canvas, self.threads)
        )[0]


class LinePredictor(ReaderPredictor):
    def export_metadata(self) -> dict[str, Any]:
        canvas = canvas_of(self.config)
        return {
            "charset": self.charset,
            "mode": "L" if canvas.channels == 1 else "RGB",
            "height": canvas.height,
            "width_per_aspect": canvas.unit,
            "squat_aspect": [SQUAT_BASE, SQUAT_SLOPE],
            "width_step": WIDTH_STEP,
            "scaling": "(pixels - their mean) / (their standard deviation + 4), from 0 to 255",
        }


_BOX_COLUMNS = ["left", "top", "right", "bottom"]


def _values(item: Item, reading: Reading | None) -> dict[str, Any]:
    values: dict[str, Any] = {"file": item.file, "index": item.row}
    values |= dict(zip(_BOX_COLUMNS, item.box or (), strict=False))
    if reading:
        values |= {"text": reading.text, "confidence": reading.confidence}
    for at, region in enumerate(reading.regions if reading else (), 1):
        corners = [[round(x, 1), round(y, 1)] for x, y in region.corners]
        values |= {f"text_{at}": region.text, f"confidence_{at}": region.confidence}
        values[f"corners_{at}"] = str(corners)
    return values
