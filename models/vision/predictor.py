"""A trained classifier of pictures."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo import classification, settings
from zoo.classifier import Classifier
from zoo.config import BY_ROWS, PictureOptions
from zoo.console import notice, warn
from zoo.datasets.classes import find_class
from zoo.datasets.given_pictures import as_items
from zoo.datasets.image_items import Item
from zoo.datasets.images import (
    Decoded,
    Frame,
    Images,
    ListOptions,
    decode,
    decoded,
    list_images,
)
from zoo.datasets.labelled_images import LabelledImages, label_indices, needing_labels
from zoo.datasets.named import data_path
from zoo.datasets.output import check_not_an_input, open_results, unique_names
from zoo.device import to_device, to_host
from zoo.errors import InputError
from zoo.files import atomic_writer, optional_path, user_paths
from zoo.models.vision.config import (
    CompetitiveExplainOptions,
    EvaluateOptions,
    ExplainOptions,
    PredictOptions,
)
from zoo.models.vision.data import SAMPLE, list_source
from zoo.models.vision.heat_maps import heat_map, pixel_scores
from zoo.models.vision.inputs import image_batch, scaling
from zoo.models.vision.network import (
    build_network,
    frame_of,
    logits_of,
    measured_layout,
    pictures_at_once,
    run_network,
)
from zoo.models.vision.rows import rows_of
from zoo.predictions import open_predictions
from zoo.progress import Progress
from zoo.scores import Scores
from zoo.tools.examples import Example, noise
from zoo.tools.explanations import check_folder
from zoo.tools.rows import LabelledRows, Rows


class _Classifier(Classifier):
    """A trained classifier of pictures.

    A picture is a path, a Pillow image, or an array shaped (H, W), (H, W, C) or (C, H, W), of 0 to
    255 or of 0 to 1. One picture stands for a list of one.
    """

    _explain_options: type[ExplainOptions] = ExplainOptions

    def build_link(self) -> Any:
        return build_network(self.config, self.checkpoint.learned["layout"], len(self.classes))

    def _shares(self, inputs: Any) -> Iterator[tuple[str, Sequence[Any]]]:
        for problem, values in self._classified(self._decoded(inputs), every_class=True):
            yield problem, values[2:]

    def embeddings(self, pictures: Any, /, *, image_size: int | None = None) -> np.ndarray:
        """What the last layer sees: (pictures, width). ``image_size`` replaces its own side."""
        frame = frame_of(self.config)
        if image_size:
            frame = dataclasses.replace(frame, height=image_size, width=image_size, crop_share=1.0)
        rows, results = (
            [np.empty((0, self.link.fc.W.shape[1]), np.float32)],
            self._decoded(pictures, frame),
        )
        while chunk := list(itertools.islice(results, pictures_at_once(frame))):
            with self.inference():
                rows.append(to_host(self.link.features(self._batch(chunk))))
        return np.concatenate(rows)

    def batch(self, pictures: Any, /) -> Any:
        """The input that ``link`` takes for these, on its device."""
        return self._batch(list(self._decoded(pictures)))

    def _batch(self, results: Sequence[Decoded]) -> Any:
        if problem := next((each.problem for each in results if each.problem), None):
            raise InputError(f"Cannot read {problem}.")
        return to_device(image_batch([each.pixels for each in results]), self.device)

    def evaluate(self, data: str | os.PathLike[str] | None = None, **options: Any) -> Scores:
        chosen = settings.build(EvaluateOptions, options)
        self._check_needs_data(data, options)
        part = self._own_test_part() if data is None else self._read(data, chosen)
        with self.inference():
            logits = run_network(self.link, part)
        return classification.score_classes(logits, part.labels, self.classes)

    def predict_files(
        self,
        inputs: Sequence[str | os.PathLike[str]],
        out: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        chosen = settings.build(PredictOptions, options)
        paths = user_paths(inputs)
        target = optional_path(out)
        check_not_an_input(target, paths)
        frame, items = self._asked(paths, chosen)
        has_index = any(item.row is not None for item in items)
        added = classification.result_columns(self.classes, chosen.probabilities)
        columns = unique_names((), ["file", *["index"] * has_index, *added])
        results = self._classified(decoded(items, frame, self.threads), chosen.probabilities)
        with open_predictions(
            target, columns, "classified", "picture", strict=chosen.strict, total=len(items)
        ) as table:
            for item, (problem, values) in zip(items, results, strict=True):
                table.add([item.file, *[item.row] * has_index, *values], problem, item.name)

    def explain(self, picture: Any, /, **options: Any) -> np.ndarray:
        """A score for each pixel that the network sees. It takes ``zoo explain``'s flags."""
        chosen = settings.build(self._explain_options, options)
        [result] = self._decoded([picture], self._frame(chosen))
        if result.pixels is None:
            raise InputError(f"Cannot read {result.problem}.")
        return self._explained(result.pixels, chosen)[1].scores

    def explain_files(
        self, inputs: Sequence[str | os.PathLike[str]], out: str | os.PathLike[str], **options: Any
    ) -> None:
        chosen, paths = settings.build(self._explain_options, options), user_paths(inputs)
        if chosen.by in BY_ROWS:
            super().explain_files(inputs, out, **options)
            return
        [folder] = user_paths([out])
        check_folder(folder, paths)
        frame, items = self._asked(paths, chosen)
        names = unique_names(
            (), (Path(i.file).stem + ("" if i.row is None else f"-{i.row}") for i in items)
        )
        pictures = decoded(items, frame, self.threads)
        columns = ["file", "label", "logit", "baseline", "heat_map", "error"]
        with (
            open_results(folder / "pictures.csv", columns) as table,
            Progress("explained", "pictures", len(items)) as progress,
        ):
            for done, (item, own) in enumerate(zip(items, pictures, strict=True)):
                if own.pixels is None and chosen.strict:
                    raise InputError(f"{item.name}: {own.problem}.")
                if own.pixels is None:
                    warn(f"{item.name}: {own.problem}.")
                    table.write([item.name, *[None] * 4, own.problem])
                    continue
                label, (scores, logit, baseline) = self._explained(own.pixels, chosen)
                with atomic_writer(folder / f"{names[done]}.png") as stream:
                    heat_map(own.pixels, scores).save(stream, "PNG")
                table.write(
                    [item.name, self.classes[label], logit, baseline, f"{names[done]}.png", None]
                )
                progress.update(done + 1)
        notice(f"Wrote the heat maps into {folder}")

    def labelled_rows(self, data: Path | None, options: Mapping[str, Any]) -> LabelledRows:
        usual = {name: getattr(self.config, name) for name in ("label_column", "encoding")}
        chosen = settings.build(EvaluateOptions, (usual if data is None else {}) | dict(options))
        part = self._listed(data or self.config.data or SAMPLE, chosen)
        return LabelledRows(
            **rows_of(self, part.images),
            labels=part.labels,
            classes=self.classes,
            is_trained=np.isin(part.digests, self.checkpoint.learned_arrays["trained_on"]),
        )

    def asked_rows(self, inputs: Sequence[Path], options: Mapping[str, Any]) -> Rows:
        chosen = settings.build(self._explain_options, options)
        frame, items = self._asked(inputs, chosen)
        images = Images(items, frame, threads=self.threads, strict=chosen.strict)
        lost = (items[at] for at in np.setdiff1d(range(len(items)), images.places))
        failed = [(item.file, item.row, decode(item, frame).problem) for item in lost]
        return Rows(**rows_of(self, images), failed=failed)

    def example(self, batch_size: int, length: int) -> Example:
        frame = frame_of(self.config)
        pictures = noise(batch_size, frame.channels, frame.height, frame.width)
        return Example({"pictures": pictures}, lambda pictures: {"logits": self.link(pictures)})

    def export_metadata(self) -> dict[str, Any]:
        frame = frame_of(self.config)
        fitting = {name: getattr(frame, name) for name in ("height", "width", "fit", "crop_share")}
        return {"classes": self.classes} | fitting | scaling(frame.channels)

    def _explained(self, pixels: np.ndarray, chosen: ExplainOptions) -> Any:
        if chosen.by in BY_ROWS:
            raise InputError(f"For {chosen.by}, which writes a folder, call explain_files.")
        label = None if chosen.label is None else find_class(self.classes, chosen.label)
        with self.inference():
            return pixel_scores(self.link, pixels, label, chosen.by, chosen.seed)

    def _frame(self, chosen: PictureOptions) -> Frame:
        frame = frame_of(self.config)
        return dataclasses.replace(frame, bit_depth=chosen.bit_depth or frame.bit_depth)

    def _classified(
        self, pictures: Iterable[Decoded], every_class: bool
    ) -> Iterator[tuple[str, list[Any]]]:
        """Each one's problem and results, in flat memory."""
        classes, size = self.classes, pictures_at_once(frame_of(self.config))
        blank = [None] * len(classification.result_columns(classes, every_class))
        pictures = iter(pictures)
        while chunk := list(itertools.islice(pictures, size)):
            with self.inference():
                logits = logits_of(self.link, np.array([p.pixels for p in chunk if not p.problem]))
            rows = classification.result_rows(logits, classes, every_class)
            for picture in chunk:
                yield picture.problem, blank if picture.problem else next(rows)

    def _decoded(self, pictures: Any, frame: Frame | None = None) -> Iterator[Decoded]:
        """A problem here starts with the picture's name."""
        frame = frame or frame_of(self.config)
        for item in as_items(pictures, frame.bit_depth):
            result = decode(item, frame)
            yield result._replace(problem=result.problem and f"{item.name}: {result.problem}")

    def _asked(self, paths: Sequence[Path], chosen: Any) -> tuple[Frame, list[Item]]:
        frame, how = self._frame(chosen), ListOptions(labelled=False, encoding=chosen.encoding)
        return frame, [item for path in paths for item in list_images(path, how, frame.bit_depth)]

    def _read(self, data: str | os.PathLike[str], chosen: EvaluateOptions) -> LabelledImages:
        part = self._listed(path := data_path(data, "images"), chosen)
        self._warn_if_trained_on(part.digests, "picture", path)
        return part

    def _listed(self, data: Path, chosen: EvaluateOptions) -> LabelledImages:
        path, frame = data_path(data, "images"), self._frame(chosen)
        how = ListOptions(True, chosen.label_column, None, chosen.encoding)
        items = needing_labels(list_images(path, how, frame.bit_depth), path)
        return self._labelled(Images(items, frame, threads=self.threads, strict=chosen.strict))

    def _own_test_part(self) -> LabelledImages:
        frame = frame_of(self.config)
        reader = functools.partial(Images, frame=frame, threads=self.threads, strict=True)
        return self._labelled(self._own_test_pictures(list_source, reader)[1])

    def _labelled(self, images: Images) -> LabelledImages:
        labels = label_indices(images.items, self.classes)
        return LabelledImages(images, np.arange(len(images)), labels)


class ImagePredictor(_Classifier):
    """What ``zoo.load`` returns for ``resnet`` and ``vgg``."""

    def learned_shape(self) -> dict[str, Any]:
        return {"layout": measured_layout(self.link, self.checkpoint.learned["layout"])}


class CompetitivePredictor(_Classifier):
    """What ``zoo.load`` returns for ``competitive``."""

    _explain_options = CompetitiveExplainOptions
