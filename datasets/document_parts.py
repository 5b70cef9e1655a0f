"""The training, validation and test parts of labelled texts or trees."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from zoo.console import counted, listed, notice, warn
from zoo.datasets import splits
from zoo.datasets.columns import find_column, fold, quoted, require_column
from zoo.datasets.corpus_files import list_files
from zoo.datasets.documents import ReadOptions
from zoo.datasets.labelled_documents import LabelledDocuments, read_labelled
from zoo.datasets.splits import PARTS, TEST, TRAIN, VALID, Indices
from zoo.errors import InputError


@dataclass(frozen=True)
class Parts:
    """``valid`` and ``test`` may be empty. ``method`` is a short phrase for how they were made."""

    train: LabelledDocuments
    valid: LabelledDocuments
    test: LabelledDocuments
    method: str

    def __iter__(self) -> Iterator[LabelledDocuments]:
        return iter((self.train, self.valid, self.test))

    def assignments(self) -> Iterator[dict[str, str | int]]:
        """``file``, ``line``, ``split`` and ``reason`` for every row, in file order."""
        files: dict[Path, set[tuple[int, str, str]]] = {}
        for name, part in zip(PARTS, self, strict=True):
            rows = files.setdefault(part.file.path, set())
            rows.update((line, "skipped", reason) for line, reason in part.skipped)
            rows.update((document.line, name, "") for document in part)
        for path, rows in files.items():
            for line, split, reason in sorted(rows):
                yield {"file": str(path), "line": line, "split": split, "reason": reason}


def part_files(data: Path, valid_data: Path | None, test_data: Path | None) -> dict[int, Path]:
    """The file of each part that has its own. ``data`` may be a folder of files named for them."""
    files = _in_folder(data) if data.is_dir() else {TRAIN: data}
    return files | {part: path for part, path in ((VALID, valid_data), (TEST, test_data)) if path}


def read_parts(
    files: dict[int, Path],
    options: ReadOptions,
    *,
    sizes: Sequence[float],
    group_column: str | None,
    seed: int,
) -> Parts:
    """A ``split`` column is obeyed. Otherwise each class is dealt evenly, copies together."""
    whole = read_labelled(files[TRAIN], options)
    like_train = options
    if whole.file.named:
        like_train = replace(
            options,
            usual_text_columns=whole.file.text_columns,
            usual_label_column=whole.file.label_column,
        )
    given = {
        part: read_labelled(path, like_train, whole.classes)
        for part, path in files.items()
        if part != TRAIN
    }
    shares = splits.checked_shares(sizes)
    shares[list(given)] = 0
    groups = splits.group_rows(whole.hashes().tolist(), _groups(whole, group_column))
    assigned, phrases = _own_split(whole), []
    if assigned is None:
        assigned = np.full(len(whole), TRAIN)
    else:
        phrases.append("the file's split column")
        shares[TEST] = 0
        shares[VALID] *= VALID not in assigned
        if unused := [part for part in given if part in assigned]:
            raise InputError(
                f"{whole.file.path} marks rows as {PARTS[unused[0]]}, but {files[unused[0]]} gives "
                "that part too. Leave one of them out."
            )
    if shares[VALID:].any():
        free = assigned == TRAIN
        own_groups = np.unique(groups[free], return_inverse=True)[1]
        strata = whole.labels[free].astype(np.intp)
        assigned[free] = splits.split_at_random(own_groups, shares / shares.sum(), seed, strata)
        phrases.append("valid held out of train" if phrases else "stratified split")
    phrases += [f"{PARTS[part]} from {files[part].name}" for part in sorted(given)]
    train, valid, test = (given.get(part) or whole.take(assigned == part) for part in range(3))
    parts = Parts(train, valid, test, ", ".join(phrases) or "no split")
    counts = ", ".join(f"{len(part):,} {name}" for name, part in zip(PARTS, parts, strict=True))
    notice(f"Parts ({parts.method}): {counts}")
    _warn_of_misleading_scores(parts)
    return parts


def _in_folder(folder: Path) -> dict[int, Path]:
    found: dict[int, list[str]] = {}
    for name in list_files(folder).names:
        if (part := splits.part_named(name)) is not None:
            found.setdefault(part, []).append(name)
    for part, names in found.items():
        if names[1:]:
            raise InputError(
                f"{folder} has several files for the {PARTS[part]} part: {listed(names, 4)}. Give "
                "one file for each with --data, --valid-data and --test-data."
            )
    if TRAIN not in found:
        raise InputError(
            f"{folder} has no file with train, and no other part, in its name. Give --data one "
            "file, with a labelled text on each line."
        )
    return {part: folder / names[0] for part, names in sorted(found.items())}


def _groups(whole: LabelledDocuments, column: str | None) -> list[str | None]:
    if column is None:
        return [None] * len(whole)
    index = require_column(whole.file.path, whole.file.columns, column, "--group-column")
    return [splits.group_in(row.cells[index]) for row in whole]


def _own_split(whole: LabelledDocuments) -> Indices | None:
    index = find_column(whole.file.columns, "split")
    cells = [] if index is None else [fold(row.cells[index]).rstrip(".") for row in whole]
    if not any(cells):
        return None
    marks = list(map(splits.part_in, cells))
    if None in marks:
        is_odd = np.array([mark is None for mark in marks])
        odd = dict.fromkeys(cells[row] for row in np.flatnonzero(is_odd))
        raise InputError(
            f"{whole.file.path}, line {listed(whole.lines[is_odd], 5)}: the split column has "
            f"{quoted(odd, 3)}, not train, valid or test. Correct it, or rename the column."
        )
    assigned = np.array(marks)
    if TRAIN not in assigned:
        raise InputError(
            f"{whole.file.path}: the split column marks no row as train. Mark some, or rename it."
        )
    return assigned


def _warn_of_misleading_scores(parts: Parts) -> None:
    classes = parts.train.classes
    counts = np.bincount(parts.train.labels, minlength=len(classes))
    if absent := [name for name, count in zip(classes, counts, strict=True) if not count]:
        warn(f"The train part has no row of class {quoted(absent)}, so it cannot be learned.")
    seen = parts.train.hashes()
    for name, part in ("valid", parts.valid), ("test", parts.test):
        if len(lines := part.lines[np.isin(part.hashes(), seen)]):
            warn(
                f"{part.file.path}: texts in both train and {name} will flatter the scores: "
                f"{counted(len(lines), 'row')} of {name}, on line {listed(lines)}."
            )
