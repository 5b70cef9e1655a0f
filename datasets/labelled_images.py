"""Pictures with classes, split into train, valid and test."""

from __future__ import annotations

import collections
import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo.console import listed, warn
from zoo.datasets.classes import class_key
from zoo.datasets.columns import quoted
from zoo.datasets.folders import natural_order
from zoo.datasets.image_items import Item
from zoo.datasets.image_splits import cut_from_train
from zoo.datasets.images import Images
from zoo.datasets.splits import PARTS, TEST, VALID, Indices
from zoo.errors import InputError

MAX_CLASSES = 50_000
_NO_LABEL = "no label"


@dataclass(frozen=True, eq=False)
class LabelledImages:
    """Some rows of ``images``, and for each an index into the classes."""

    images: Images
    rows: Indices
    labels: Indices

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def digests(self) -> np.ndarray:
        return self.images.digests[self.rows]

    def items(self) -> list[Item]:
        return [self.images.items[row] for row in self.rows]


@dataclass(frozen=True, eq=False)
class ImageParts:
    """``parts`` holds an index into ``PARTS`` for each picture. ``method`` says how, in words."""

    images: Images
    classes: list[str]
    labels: Indices
    parts: Indices
    method: str

    def part(self, number: int) -> LabelledImages:
        rows = np.flatnonzero(self.parts == number)
        return LabelledImages(self.images, rows, self.labels[rows])

    def assignments(self) -> Iterator[dict[str, Any]]:
        for item, label, part in zip(self.images.items, self.labels, self.parts, strict=True):
            place = {"file": os.path.abspath(item.file), "index": item.row}
            yield place | {"label": item.label and self.classes[label], "split": PARTS[part]}


def needing_labels(items: Sequence[Item], path: Path) -> list[Item]:
    """The same, with tidy labels, and with the lack of one as a problem."""
    tidy = {item.label: unicodedata.normalize("NFC", item.label or "").strip() for item in items}
    if not any(tidy.values()) and not all(item.problem for item in items):
        raise InputError(
            f"The pictures in {path} have no labels. Put them in a folder for each class, or list "
            "them in a file with a path and a label on each line."
        )
    if len(classes := set(tidy.values()) - {""}) > MAX_CLASSES:  # Before any is decoded.
        raise _not_classes(items, sorted(classes))
    return [
        item._replace(label=label, problem=item.problem or ("" if label else _NO_LABEL))
        for item in items
        for label in [tidy[item.label]]
    ]


def label_indices(items: Sequence[Item], classes: Sequence[str]) -> Indices:
    """A label names the class that is spelled the same, or else the only one that nearly is."""
    alike = _by_key(classes)
    index = {name: number for number, name in enumerate(classes)}
    for name in {str(item.label) for item in items} - index.keys():
        # Our own tables put an apostrophe before a label that looks like a formula.
        if len(matches := alike.get(class_key(name.removeprefix("'")), [])) == 1:
            index[name] = index[matches[0]]
    if strangers := [item for item in items if item.label not in index]:
        names = dict.fromkeys(str(item.label) for item in strangers)
        raise InputError(
            f"The labels {quoted(names)}, as of {strangers[0].name}, are not among the classes of "
            f"the training pictures: {quoted(classes, 20)}. Rename or remove them."
        )
    return np.array([index[str(item.label)] for item in items], np.intp)


def split_images(
    images: Images,
    sizes: Sequence[float],
    seed: int,
    most_for_validation: int | None = None,
    *,
    any_labels: bool = False,
) -> ImageParts:
    """Keep the parts that the data gives, and cut the others from train, class by class.

    With ``any_labels`` one class is enough, and a picture outside training may have none.
    """
    items = images.items
    classes = _classes_of([item for item in items if not item.part], 1 if any_labels else 2)
    labelled = [row for row, item in enumerate(items) if item.label is not None]
    labels = np.zeros(len(items), np.intp)
    labels[labelled] = label_indices([items[row] for row in labelled], classes)
    most = most_for_validation and max(most_for_validation, 10 * len(classes))
    parts = cut_from_train(items, images.digests, sizes, seed, most, labels)
    given = {item.part for item in items} & {VALID, TEST}
    made = " and ".join(PARTS[p] for p in (VALID, TEST) if p in parts and p not in given)
    method = "as given" + f", with {made} cut from train" * bool(made)
    return ImageParts(images, classes, labels, parts, method if given else "at random, by class")


def _classes_of(train: Sequence[Item], fewest: int) -> list[str]:
    classes = sorted({str(item.label) for item in train}, key=natural_order)
    if len(classes) < fewest:
        found = f"only the class {classes[0]!r}" if classes else "no pictures"
        raise InputError(
            f"The training part has {found}. Give a folder that holds a folder for each of two or "
            "more classes, or a list with a label for each picture."
        )
    if len(classes) == len(train) > 20:
        raise _not_classes(train, classes)
    alike = [" and ".join(map(repr, names)) for names in _by_key(classes).values() if names[1:]]
    if alike:
        warn(f"These count as different classes: {listed(alike, 5)}. If they are one, rename them.")
    return classes


def _not_classes(items: Sequence[Item], labels: Sequence[str]) -> InputError:
    return InputError(
        f"{len(items):,} pictures have {len(labels):,} labels, such as {quoted(labels, 3)}. "
        f"Give up to {MAX_CLASSES:,} classes, with several pictures each."
    )


def _by_key(classes: Sequence[str]) -> dict[str, list[str]]:
    alike = collections.defaultdict(list)
    for name in classes:
        alike[class_key(name)].append(name)
    return alike
