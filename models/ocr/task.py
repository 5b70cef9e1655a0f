"""What training either reader involves, apart from its batches and its loss."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from zoo import classification
from zoo.checkpoint import Checkpoint
from zoo.console import listed, notice, warn
from zoo.datasets.alphabet import MAX_CHARACTERS, Alphabet, character_set
from zoo.datasets.columns import quoted
from zoo.datasets.splits import TEST, TRAIN, VALID
from zoo.errors import InputError
from zoo.models.ocr import report
from zoo.models.ocr.batches import real_in_a_batch
from zoo.models.ocr.data import Data
from zoo.models.ocr.decoding import Decoder
from zoo.models.ocr.metrics import score_texts
from zoo.models.ocr.network import build_network
from zoo.models.ocr.reading import Reading, read
from zoo.scores import Scores
from zoo.training import Findings, Moment, Setup, Task
from zoo.training.parts import trained_on, warn_if_seen
from zoo.training.previews import previews, save_preview

_DRAWN_EPOCH, _FEWEST_BETWEEN_EVALUATIONS = 250, 100  # Steps.
_EPOCHS, _STEPS, _FINE_TUNING_STEPS, _DRAWN_STEPS = 10, 4000, 1500, 20_000
_MOST_VALIDATED = 2500


class ReaderTask(Task, abc.ABC):
    fused = True
    monitor = "cer"
    by_region = False
    sample_steps = 500

    def __init__(self, config: Any, setup: Setup) -> None:
        super().__init__(config, setup)
        self.data = Data(config)
        self.config = config = self.data.config
        earlier = setup.earlier
        self._trained_on = trained_on(self.data.pictures.digests[self.data.rows(TRAIN)], setup)
        self.alphabet = self._alphabet(earlier.learned["charset"] if earlier else "")
        self.link = build_network(config, len(self.alphabet))
        self._set_lengths()

    def validated_rows(self) -> np.ndarray:
        rows = self.data.rows(VALID)
        return rows[:: len(rows) // _MOST_VALIDATED + 1]

    def validate(self, moment: Moment) -> Scores:
        if len(rows := self._previewed_rows()):
            pictures, readings = self.read_rows(rows, keep_empty=True)
            save_preview(moment, report.preview(pictures, readings, self.by_region))
        if not len(rows := self.validated_rows()):
            return {}
        texts = [each.text for each in self.read_rows(rows)[1]]
        return score_texts(texts, list(map(self.data.label, rows)), self.by_region)

    def test(self, moment: Moment) -> Findings:
        data, rows = self.data, self.data.rows(TEST)
        shown = rows if len(rows) else self.validated_rows()
        pictures, readings = self.read_rows(shown)
        by_place = dict(zip(data.pictures.places[shown].tolist(), readings, strict=True))
        items = [data.items[place] for place in data.test_places()]
        tested = [by_place.get(place) for place in data.test_places()]
        if items:
            report.write_predictions(moment.folder / "test_predictions.csv", items, tested)
        texts = [each.text if each else "" for each in tested]
        own = [data.pictures.items[row] for row in shown]
        return Findings(
            scores=score_texts(texts, [item.label or "" for item in items], self.by_region),
            galleries={"The regions as training went on": previews(moment.folder)}
            | report.examples(own, pictures, readings, self.by_region),
        )

    def read_rows(self, rows: np.ndarray, keep_empty: bool = False) -> tuple[Any, list[Reading]]:
        pictures = [self.data.pictures.pixels(row) for row in rows]
        return pictures, read(self.link, Decoder(self.alphabet), pictures, keep_empty=keep_empty)

    def learned(self) -> dict[str, Any]:
        first = self.data.places[self.config.test_setting].start
        return {
            "charset": self.alphabet.characters,
            "trained_on": self._trained_on,
            "test_places": np.array(self.data.test_places(), np.int64) - first,
            "test_sha256": self.data.pictures.content_hash(self.data.rows(TEST)),
        }

    def split_rows(self) -> Iterable[Mapping[str, Any]]:
        if self.data.texts:
            yield {"file": "synthetic", "label": None, "split": "train"}
        yield from self.data.assignments()

    def data_hashes(self) -> dict[str, str]:
        pictures = self.data.pictures
        hashes = {
            name: pictures.content_hash(range(*pictures.places.searchsorted([own.start, own.stop])))
            for name, own in self.data.places.items()
        }
        return hashes | ({"words": self.data.texts.content_hash} if self.data.texts else {})

    def fine_tune(self, start: Checkpoint) -> None:
        valid, test = (self.data.pictures.digests[self.data.rows(part)] for part in (VALID, TEST))
        warn_if_seen(start, valid, test, "picture")
        names, old_names = ["", *self.alphabet.characters], ["", *start.learned["charset"]]
        weights, out = dict(start.weights), self.link.recogniser.out
        if weights["recogniser/out/W"].shape[1] == out.W.shape[1]:
            for name in "W", "b":
                path = f"recogniser/out/{name}"
                weights[path] = classification.inherit_rows(
                    getattr(out, name).array, names, weights[path], old_names
                )
        for path, param in self.link.namedparams():
            old = weights.get(path[1:], param)
            if old.ndim == 4 and {old.shape[1], param.shape[1]} == {
                1,
                3,
            }:  # Grey to colour, or back.
                weights[path[1:]] = (
                    old.sum(1, keepdims=True).repeat(param.shape[1], 1) / param.shape[1]
                )
        super().fine_tune(dataclasses.replace(start, weights=weights))
        if new := sorted(set(names) - set(old_names)):
            notice(f"New characters, whose outputs start afresh: {quoted(new, 30)}")

    def _alphabet(self, inherited: str) -> Alphabet:
        data, ignored = self.data, {" "} if self.by_region else set()
        drawn = (data.texts.characters if data.texts else set()) - ignored
        rows = data.rows(TRAIN)
        if self.config.charset is None:
            seen = set("".join(map(data.label, rows))) - ignored
            alphabet = Alphabet(
                sorted(
                    seen | drawn | set(inherited.lower() if self.config.lowercase else inherited)
                )
            )
        else:
            alphabet = Alphabet(character_set(self.config.charset))
        if len(alphabet) > MAX_CHARACTERS:
            raise InputError(
                f"The labels have more than the limit of {MAX_CHARACTERS:,} characters."
            )
        for part, name in (TRAIN, "training"), (VALID, "validation"), (TEST, "test"):
            lacking = {row: alphabet.lacks(data.label(row)) - ignored for row in data.rows(part)}
            files = [data.pictures.items[row].name for row, own in lacking.items() if own]
            characters = set().union(*lacking.values())
            if part == TRAIN and (from_drawn := drawn - alphabet.classes.keys()):
                characters, files = characters | from_drawn, [*files, "the synthetic text"]
            where = f"{quoted(sorted(characters), 30)}, as in {listed(files, 5)}"
            if files and part == TRAIN:
                raise InputError(f"--charset lacks {where}. Add them, or leave --charset out.")
            if files:
                warn(f"Training never shows these characters of the {name} part: {where}.")
        return alphabet

    def _set_lengths(self) -> None:
        config, real = self.config, real_in_a_batch(self.config)
        self.steps_per_epoch = -(-len(self.data.rows(TRAIN)) // real) if real else _DRAWN_EPOCH
        steps = _FINE_TUNING_STEPS if config.init else _STEPS if real else _DRAWN_STEPS
        epochs = (self.sample_steps if config.uses_sample else steps) // self.steps_per_epoch
        self.default_epochs = max(epochs, _EPOCHS if real else 1)
        self.config = dataclasses.replace(config, eval_every=config.eval_every or self.eval_every())

    def eval_every(self) -> int:
        if self.config.uses_sample:
            return _FEWEST_BETWEEN_EVALUATIONS
        return max(self.steps_per_epoch, _FEWEST_BETWEEN_EVALUATIONS)

    def _previewed_rows(self) -> np.ndarray:
        rows = next(filter(len, map(self.data.rows, (VALID, TRAIN))), np.empty(0, int))
        return rows[:: max(len(rows) // report.PREVIEWED, 1)][: report.PREVIEWED]

    def facts(self) -> dict[str, str]:
        canvas, characters = self.data.pictures.canvas, self.alphabet.characters
        facts = {
            "Pictures": self.data.sizes(),
            "Characters": f"{len(characters):,}: {characters:.120}"
            + "..." * bool(characters[120:]),
            "Input": f"{canvas.height} x {canvas.width or 'any width'}, {self.config.color}",
        }
        if self.data.texts:
            share = f"{self.config.synthetic_share:.0%} of each batch"
            facts["Synthetic text"] = f"{share}, from {self.data.texts.describe()}"
        return facts
