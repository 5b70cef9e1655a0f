"""Labelled molecules, featurised once and dealt into training, validation and test parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zoo.console import counted, listed, notice, quietly, warn
from zoo.datasets import splits
from zoo.datasets.featurize import Molecule, featurize, problem_of
from zoo.datasets.label_checks import check_parts, warn_of_conflicts
from zoo.datasets.labelled_rows import MEND, LabelledRows, ReadOptions
from zoo.datasets.skipped import check_skipped, warn_of_skipped
from zoo.datasets.splits import PARTS, TEST, TRAIN, VALID, Indices
from zoo.datasets.targets import Target
from zoo.errors import InputError

__all__ = ["LabelledMolecules", "Parts", "ReadOptions", "read_labelled", "read_parts"]

Split = Literal["scaffold", "random", "stratified"]

OWN_SPLIT = "the file's own split"
_LISTS = "cells", "smiles", "molecules", "scaffolds", "groups"
_ARRAYS = "lines", "labels", "bounds", "extras"


@dataclass(repr=False, eq=False)
class LabelledMolecules:
    """The n usable rows of one file, or some of them.

    Attributes:
        smiles: Canonical. A pair's two have a space between, and are sorted if symmetric.
        molecules: One for each row, or two.
        extras: (n, extra columns). NaN means missing.
        labels: (n, targets): a value or a class index. NaN means missing.
        bounds: (n, targets): +1 if the truth lies above the label, -1 if below, 0 if exact.
        scaffolds: "" unless they were needed for splitting.
        groups: The values of the group column, or None.
        skipped: The line and the reason of each row of the whole file that is left out.
    """

    path: Path
    columns: list[str]
    smiles_column: str
    targets: list[Target]
    lines: Indices
    cells: list[list[str]]
    smiles: list[str]
    molecules: list[tuple[Molecule, ...]]
    extras: NDArray[np.float64]
    labels: NDArray[np.float64]
    bounds: NDArray[np.int8]
    scaffolds: list[str]
    groups: list[str | None]
    skipped: list[tuple[int, str]]

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, indices: ArrayLike) -> LabelledMolecules:
        """The rows at these indices, or where this mask is true."""
        rows = np.arange(len(self))[np.asarray(indices)] if np.size(indices) else np.arange(0)
        taken: dict[str, Any] = {
            name: [getattr(self, name)[row] for row in rows.tolist()] for name in _LISTS
        }
        taken |= {name: getattr(self, name)[rows] for name in _ARRAYS}
        return replace(self, **taken)

    def joined(self, *others: LabelledMolecules) -> LabelledMolecules:
        """With other rows of the same file."""
        parts = self, *others
        joined: dict[str, Any] = {
            name: [own for part in parts for own in getattr(part, name)] for name in _LISTS
        }
        joined |= {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS
        }
        return replace(self, **joined)


@dataclass
class Parts:
    """``valid`` and ``test`` may be empty. ``method`` is a short phrase for how they were made."""

    train: LabelledMolecules
    valid: LabelledMolecules
    test: LabelledMolecules
    method: str

    def assignments(self) -> list[dict[str, str | int]]:
        """``file``, ``line``, ``smiles``, ``split`` and ``reason`` for every row, in file order."""
        files: dict[Path, set[tuple[int, str, str, str]]] = {}
        for name, part in zip(PARTS, (self.train, self.valid, self.test), strict=True):
            rows = files.setdefault(part.path, set())
            rows.update((line, "", "skipped", reason) for line, reason in part.skipped)
            lines = part.lines.tolist()
            rows.update((line, s, name, "") for line, s in zip(lines, part.smiles, strict=True))
        return [
            {"file": str(path), "line": line, "smiles": smiles, "split": split, "reason": reason}
            for path, rows in files.items()
            for line, smiles, split, reason in sorted(rows)
        ]


def read_labelled(
    path: Path,
    options: ReadOptions,
    *,
    targets: Sequence[Target] | None = None,
    prefer_smiles_column: str | None = None,
) -> LabelledMolecules:
    """Read a whole file. ``targets`` fixes the names and classes, as those of a trained model."""
    return _featurized(LabelledRows(path, options, targets, prefer_smiles_column))


def read_parts(
    data: Path,
    valid_data: Path | None,
    test_data: Path | None,
    options: ReadOptions,
    *,
    split: Split | None,
    sizes: tuple[float, float, float],
    seed: int,
    targets: Sequence[Target] | None = None,
) -> Parts:
    """Read and split. With no ``split``, a ``split`` column is obeyed, or else scaffolds."""
    shares = splits.checked_shares(sizes)
    rows = LabelledRows(data, options, targets)
    other_options = replace(options, smiles_column=None, group_column=None)
    given = {
        part: LabelledRows(path, other_options, rows.targets, rows.file.smiles_column)
        for part, path in ((VALID, valid_data), (TEST, test_data))
        if path is not None
    }
    shares[list(given)] = 0
    if split is None and rows.has_split_column():
        molecules, assigned, method = _obey_split_column(rows, shares, list(given), seed)
    else:
        if rows.has_split_column():
            notice(f"{data}: --split {split} overrides the file's split column.")
        split = split or "scaffold"
        molecules = _featurized(rows, scaffolds=split == "scaffold" and any(shares[VALID:]))
        assigned, method = _deal(molecules, split, shares, seed)
    parts = [
        _featurized(given[part]) if part in given else molecules.take(assigned == part)
        for part in (TRAIN, VALID, TEST)
    ]
    phrases = [method] if any(shares[VALID:]) or not given else []
    method = ", ".join(phrases + [f"{PARTS[p]} from {file.path.name}" for p, file in given.items()])
    counts = ", ".join(f"{len(part):,} {name}" for name, part in zip(PARTS, parts, strict=True))
    notice(f"Parts ({method}): {counts}")
    check_parts(*parts)
    if options.pair_column and len(parts[TEST]):
        known = {own for pair in parts[TRAIN].smiles for own in pair.split()}
        count = sum(known.issuperset(pair.split()) for pair in parts[TEST].smiles)
        notice(f"In {count:,} of the test pairs, both molecules are in training pairs too.")
    return Parts(parts[TRAIN], parts[VALID], parts[TEST], method)


def read_folds(
    data: Path,
    options: ReadOptions,
    *,
    split: Split | None,
    count: int,
    valid_share: float,
    seed: int,
) -> list[Parts]:
    """For cross-validation: every row is in the test part of one fold."""
    rows, split = LabelledRows(data, options), split or "scaffold"
    if rows.has_split_column():
        notice(f"{data}: --folds overrides the file's split column.")
    molecules = _featurized(rows, scaffolds=split == "scaffold")
    groups = splits.group_rows(molecules.groups, *[molecules.scaffolds] * (split == "scaffold"))
    if groups.max() + 1 < count:
        raise InputError(
            f"{data} has only {counted(groups.max() + 1, 'row')}, scaffolds or groups that can be "
            f"parted, which is too few for --folds {count}. Give fewer folds, or --split random."
        )
    strata = splits.stratify(molecules.labels, [bool(t.classes) for t in molecules.targets])
    folds, found = splits.deal_folds(groups, count, seed, strata * (split != "random")), []
    if split == "scaffold" and (2 * count * np.bincount(folds) < len(folds)).any():
        raise InputError(
            f"{data}: its scaffolds would give folds of {listed(np.bincount(folds), 20)} rows, "
            "which is too uneven. Give fewer --folds, or --split random.",
            flags=["--split", "random"],
        )
    for fold in range(count):
        rest, shares = molecules.take(folds != fold), np.array([1 - valid_share, valid_share, 0])
        with quietly():
            assigned = _deal(rest, split, shares, seed + fold)[0]
        parts = (
            rest.take(assigned == TRAIN),
            rest.take(assigned == VALID),
            molecules.take(folds == fold),
        )
        check_parts(*parts)
        found.append(Parts(*parts, f"the first of {count} folds, by a {split} split"))
    notice(
        f"Folds ({split} split): {listed((f'{size:,}' for size in np.bincount(folds)), 20)} rows"
    )
    return found


def fold_assignments(folds: Sequence[Parts]) -> list[dict[str, str | int]]:
    """As ``Parts.assignments``, with a column for each fold."""
    tables = [parts.assignments() for parts in folds]
    return [
        rows[0] | {f"split_{at}": own["split"] for at, own in enumerate(rows[1:], 2)}
        for rows in zip(*tables, strict=True)
    ]


def _class_labels(molecules: LabelledMolecules) -> NDArray[np.float64]:
    return molecules.labels[:, [bool(target.classes) for target in molecules.targets]]


def _featurized(rows: LabelledRows, *, scaffolds: bool = False) -> LabelledMolecules:
    options, file = rows.options, rows.file
    results = featurize(
        (text for record in rows.records for text in record.structures),
        features=options.features,
        identify=True,
        scaffolds=scaffolds,
        fingerprints=True,
        descriptors=options.descriptors,
        threads=options.threads,
    )
    found = zip(*[results] * (1 + bool(options.pair_column)), strict=True)
    pairs = list(zip(rows.records, found, strict=True))
    usable = [row for row, (_, own) in enumerate(pairs) if not problem_of(own)]
    skipped = [(record.line, problem) for record, own in pairs if (problem := problem_of(own))]
    skipped = sorted(skipped + rows.skipped)
    check_skipped(rows.path, skipped, len(usable), options.strict, MEND)
    warn_of_skipped(rows.path, skipped)
    records, kept = zip(*(pairs[row] for row in usable), strict=True)
    smiles_index = file.columns.index(file.smiles_column)
    for record, own in zip(records, kept, strict=True):
        record.cells[smiles_index] = record.cells[smiles_index] or own[0].smiles  # For an SDF.
    groups, is_symmetric = rows.groups(), options.pair_head == "symmetric"
    smiles, frames = (
        [[getattr(m, name) for m in own] for own in kept] for name in ("smiles", "scaffold")
    )
    molecules = LabelledMolecules(
        rows.path,
        file.columns,
        file.smiles_column,
        rows.targets,
        lines=np.array([record.line for record in records]),
        cells=[record.cells for record in records],
        smiles=[" ".join(sorted(own) if is_symmetric else own) for own in smiles],
        molecules=list(kept),
        extras=rows.extras()[usable],
        labels=rows.labels[usable],
        bounds=rows.bounds[usable],
        scaffolds=[" ".join(sorted(own)) if is_symmetric else own[0] for own in frames],
        groups=[groups[row] for row in usable],
        skipped=skipped,
    )
    warn_of_conflicts(molecules)
    return molecules


def _obey_split_column(
    rows: LabelledRows, shares: NDArray[np.float64], given: list[int], seed: int
) -> tuple[LabelledMolecules, Indices, str]:
    for part in given:
        reason = f"marked {PARTS[part]}, but --{PARTS[part]}-data gives that part"
        rows.skip(rows.own_split() == part, reason)
    marked = rows.own_split()
    _check_groups_are_whole(rows, marked)
    needs_valid = bool(shares[VALID]) and VALID not in marked
    molecules = _featurized(rows, scaffolds=needs_valid)
    assigned = marked[np.searchsorted(rows.lines, molecules.lines)]
    train = np.flatnonzero(assigned == TRAIN)
    if not len(train):
        raise InputError(
            f"{rows.path}: the split column marks no usable row as train. Mark some, or ignore "
            "the column with --split.",
            flags=["--split", "scaffold"],
        )
    method = OWN_SPLIT
    if needs_valid:
        notice(f"{rows.path} marks no row as valid, so some train rows are held out for that.")
        assigned[train], carved = _deal(molecules.take(train), "scaffold", shares * [1, 1, 0], seed)
        method += f", valid by a {carved} of train"
    return molecules, assigned, method


def _check_groups_are_whole(rows: LabelledRows, marked: Indices) -> None:
    first_parts: dict[str, int] = {}
    strays = [
        record.line
        for record, group, part in zip(rows.records, rows.groups(), marked, strict=True)
        if group is not None and first_parts.setdefault(group, part) != part
    ]
    if strays:
        raise InputError(
            f"{rows.path}, line {listed(strays)}: the split column parts these rows from others "
            f"with the same {rows.options.group_column!r}. Correct it, leave out --group-column, "
            "or ignore the split column with --split.",
            flags=["--split", "scaffold"],
        )


def _deal(
    molecules: LabelledMolecules, split: Split, shares: NDArray[np.float64], seed: int
) -> tuple[Indices, str]:
    shares = shares / shares.sum()
    if split == "scaffold":
        groups = splits.group_rows(molecules.scaffolds, molecules.groups)
        assigned = splits.split_largest_first(groups, shares)
        if (2 * np.bincount(assigned, minlength=3) >= shares * len(molecules)).all():
            return splits.with_both_classes(
                groups, assigned, _class_labels(molecules)
            ), "scaffold split"
        notice(
            f"{molecules.path}: a scaffold split of {counted(len(molecules), 'molecule')} with "
            f"{counted(len(set(molecules.scaffolds)), 'scaffold')} would leave a part empty or "
            "far too small, so the split is random."
        )
        split = "random"
    strata = None
    if split == "stratified":
        strata = splits.stratify(molecules.labels, [bool(t.classes) for t in molecules.targets])
    assigned = splits.split_at_random(splits.group_rows(molecules.groups), shares, seed, strata)
    if empty := [PARTS[part] for part in np.flatnonzero(shares) if part not in assigned]:
        what = "groups" if any(molecules.groups) else "rows"
        warn(f"{molecules.path} has too few {what} to fill the {' or '.join(empty)} part.")
    return assigned, f"{split} split"
