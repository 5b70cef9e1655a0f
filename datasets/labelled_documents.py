"""Labelled texts or trees, read in full and checked."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zoo.console import counted, listed, notice, warn
from zoo.datasets.cells import is_missing
from zoo.datasets.classes import class_indices, find_classes
from zoo.datasets.columns import fold, quoted
from zoo.datasets.documents import Document, DocumentFile, ReadOptions, open_documents
from zoo.datasets.skipped import check_skipped, list_skipped, warn_of_skipped
from zoo.errors import InputError

MAX_CLASSES = 10_000
_FEW_ROWS = 20


@dataclass(frozen=True)
class LabelledDocuments:
    """``labels`` has an index into ``classes`` for each document. ``skipped`` has the rest."""

    file: DocumentFile
    classes: tuple[str, ...]
    documents: list[Document]
    labels: NDArray[np.int32]
    skipped: list[tuple[int, str]]

    def __len__(self) -> int:
        return len(self.documents)

    def __iter__(self) -> Iterator[Document]:
        return iter(self.documents)

    @property
    def lines(self) -> NDArray[np.int64]:
        return np.array([document.line for document in self], np.int64)

    def take(self, is_taken: NDArray[np.bool_]) -> LabelledDocuments:
        documents = [self.documents[row] for row in np.flatnonzero(is_taken)]
        return replace(self, documents=documents, labels=self.labels[is_taken])

    def hashes(self) -> NDArray[np.int64]:
        """64 bits for each text, whatever its case and spacing."""
        texts = (fold(document.text).encode("utf-8", "surrogatepass") for document in self)
        digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
        return np.frombuffer(digests, "<i8").astype(np.int64)


def read_labelled(
    path: Path, options: ReadOptions, classes: Sequence[str] | None = None
) -> LabelledDocuments:
    """``classes`` fixes them, as those of a trained model. Another label is then an error."""
    with open_documents(path, options, labelled=True) as file:
        rows = list(file)
    # A tree that does not parse has its text, and puts the file's other brackets in doubt too.
    if broken := [(row.line, row.problem) for row in rows if row.problem and row.text]:
        raise InputError(
            f"{path}: {counted(len(broken), 'tree')} cannot be read.{list_skipped(broken)}"
        )
    counts = Counter(row.label for row in rows if not row.problem)
    is_fixed = classes is not None
    classes = _classes_among(counts, file) if classes is None else tuple(classes)
    indices = class_indices(classes, list(counts))
    usable = [row for row in rows if not row.problem and row.label in indices]
    others = [row for row in rows if row.problem or row.label not in indices]
    if strangers := [row for row in others if not row.problem and not is_missing(row.label)]:
        raise InputError(
            f"{path}, line {listed((row.line for row in strangers), 5)}: the label "
            f"{quoted(dict.fromkeys(row.label for row in strangers), 5)} is none of the model's "
            f"classes: {quoted(classes, 20)}. Correct or remove such rows."
        )
    skipped = [(row.line, row.problem or "no label") for row in others]
    _check_skipped(path, skipped, len(usable), options.strict)
    labels = np.array([indices[row.label] for row in usable], np.int32)
    read = LabelledDocuments(file, classes, usable, labels, skipped)
    if not is_fixed:
        _check_classes(read)
        _announce(read)
    _warn_of_merged_labels(path, indices)
    return read


def _classes_among(counts: Counter[str], file: DocumentFile) -> tuple[str, ...]:
    """Parsing labels is slow, so a long column of ids or texts is refused by its start."""
    start = dict(islice(counts.items(), 2 * MAX_CLASSES))
    if len(classes := find_classes(start)) > MAX_CLASSES:
        raise _not_classes(file, counts, counts.total())
    return classes if len(start) == len(counts) else find_classes(counts)


def _warn_of_merged_labels(path: Path, indices: Mapping[str, int]) -> None:
    spellings: dict[int, dict[str, str]] = {}
    for cell, index in indices.items():
        spellings.setdefault(index, {}).setdefault(fold(cell), cell)
    if merged := [f"({quoted(own.values(), 4)})" for own in spellings.values() if len(own) > 1]:
        warn(
            f"{path}: the labels in each bracket count as one class: {listed(merged, 5)}. Equal "
            "numbers do, as do the words for yes or for no, and a last full stop is ignored. If "
            "they are different classes, rename them."
        )


def _check_skipped(path: Path, skipped: list[tuple[int, str]], usable: int, strict: bool) -> None:
    mend = (
        "Give label<TAB>text on each line, a table with quotes round its texts, or trees with a "
        "label at the root. See --text-column and --label-column."
    )
    if 0 < usable < len(skipped) and any(reason != "no label" for _, reason in skipped):
        raise InputError(f"{path}: most rows are not usable.{list_skipped(skipped)}\n{mend}")
    check_skipped(path, skipped, usable, strict, mend)
    warn_of_skipped(path, skipped)


def _check_classes(read: LabelledDocuments) -> None:
    path, count = read.file.path, len(read.classes)
    if len(read) == 1:
        only = read.documents[0]
        raise InputError(
            f"{path}, line {only.line}: this is the only row, with {len(only.text):,} characters. "
            "Give one labelled text a line, of at least two classes."
        )
    if count == 1:
        parsed = " A parser's trees need a class before each: label<TAB>tree."
        raise InputError(
            f"{path}: every row has the label {quoted(read.classes)}, and a classifier needs at "
            f"least two.{parsed if read.documents[0].tree else ' See --label-column.'}"
        )
    if count > MAX_CLASSES or (len(read) > _FEW_ROWS and 2 * count > len(read) + _FEW_ROWS):
        raise _not_classes(read.file, read.classes, len(read))


def _not_classes(file: DocumentFile, values: Collection[str], rows: int) -> InputError:
    return InputError(
        f"{file.path}: {file.label_column!r} has {len(values):,} different values in {rows:,} "
        f"rows, such as {quoted(values, 3)}, so they are not classes (the limit is "
        f"{MAX_CLASSES:,}, and two rows a class). Choose another --label-column."
    )


def _announce(read: LabelledDocuments) -> None:
    file, counts = read.file, np.bincount(read.labels)
    noun = "tree" if read.documents[0].tree else "text"
    head = f"{file.path}: {counted(len(read), noun)}"
    if file.named or len(file.columns) > 2:
        head += f" in {quoted(file.text_columns)}"
        head += f", labels in {file.label_column!r}" if file.label_column else ""
    lines = [head, f"  classes: {listed(_with_counts(read.classes, counts), 12)}"]
    used = {*file.text_columns, file.label_column}
    if ignored := [name for name in file.columns if name not in used and fold(name) != "split"]:
        lines.append(f"  not read as text: {quoted(ignored)}")
    notice("\n".join(lines))


def _with_counts(classes: Sequence[str], counts: Iterable[int]) -> Iterator[str]:
    return (f"{name:.40} ({count:,})" for name, count in zip(classes, counts, strict=True))
