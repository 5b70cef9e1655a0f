"""A file's structures and labels, read and checked in full before the slow work of featurising."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zoo.console import counted, listed, notice, warn
from zoo.datasets.cells import is_missing
from zoo.datasets.columns import find_column, quoted, require_column
from zoo.datasets.companions import names_units, owner_of, warn_of_mixed_units, with_qualifiers
from zoo.datasets.featurize import featurize, is_smiles
from zoo.datasets.molecule_files import Record, open_molecules
from zoo.datasets.skipped import check_skipped, list_skipped
from zoo.datasets.smiles_columns import has_smiles_shape
from zoo.datasets.splits import Indices, group_in, part_in
from zoo.datasets.targets import (
    Censored,
    Column,
    Target,
    Task,
    choose_columns,
    describe_target,
    read_labels,
)
from zoo.errors import InputError

MEND = "Correct the rows, or check --smiles-column and --targets."
_MOST_LISTED = 12


@dataclass(frozen=True)
class ReadOptions:
    """How to read a labelled file. Whatever is left unset is found from the file.

    Attributes:
        censored: What ``>10`` means: a ``bound``, the ``value`` 10, or a cell to ``drop``.
        group_column: Rows that share a value in this column stay in one part.
        strict: Make it an error if a row would be skipped.
    """

    smiles_column: str | None = None
    targets: Sequence[str] = ()
    task: Task = "auto"
    censored: Censored | None = None
    sheet: str | None = None
    encoding: str | None = None
    group_column: str | None = None
    strict: bool = False
    features: str = "rich"
    threads: int = 1
    pair_column: str | None = None
    pair_head: str = "ordered"
    extra_columns: Sequence[str] = ()
    descriptors: Sequence[str] = ()


class LabelledRows:
    """``labels`` and ``bounds`` have a row for each of ``records``; ``skipped`` holds the rest."""

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        targets: Sequence[Target] | None = None,
        prefer_smiles_column: str | None = None,
    ) -> None:
        self.path, self.options = path, options
        with open_molecules(
            path,
            smiles_column=options.smiles_column,
            sheet=options.sheet,
            encoding=options.encoding,
            prefer=prefer_smiles_column,
            pair_column=options.pair_column,
        ) as self.file:
            records = list(self.file)
        self.records: list[Record] = []
        self.skipped: list[tuple[int, str]] = []
        # Set aside first, so that a row of units or totals has no say in what the columns hold.
        self._set_aside_what_is_no_molecule(records)
        self.lines = [record.line for record in self.records]
        self._group_index = None
        if options.group_column:
            self._group_index = self._require(options.group_column, "--group-column")
        self._extra_indices = [
            self._require(name, "--extra-columns") for name in options.extra_columns
        ]
        self._split_index = find_column(self.file.columns, "split")
        columns = self._find_targets() if targets is None else self._match_targets(targets)
        self.targets = list(targets or (describe_target(c, options.task) for c in columns))
        columns = list(self._with_companions(columns))
        read = [
            read_labels(column, target, options.censored)
            for column, target in zip(columns, self.targets, strict=True)
        ]
        self.labels: NDArray[np.float64] = np.stack([labels for labels, _ in read], axis=1)
        self.bounds: NDArray[np.int8] = np.stack([bounds for _, bounds in read], axis=1)
        self._announce(columns)
        self.skip(np.all(np.isnan(self.labels), axis=1), "no label")
        self._extra_numbers = [self._plain_numbers(self._column(i)) for i in self._extra_indices]

    def skip(self, is_unusable: NDArray[np.bool_], reason: str) -> None:
        self.skipped += [(self.records[row].line, reason) for row in np.flatnonzero(is_unusable)]
        self.records = [self.records[row] for row in np.flatnonzero(~is_unusable)]
        self.lines = [record.line for record in self.records]
        self.labels, self.bounds = self.labels[~is_unusable], self.bounds[~is_unusable]
        self._check_skipped()

    def groups(self) -> list[str | None]:
        if self._group_index is None:
            return [None] * len(self.records)
        return list(map(group_in, self._column(self._group_index).cells))

    def extras(self) -> NDArray[np.float64]:
        """(records, extra columns), with NaN where a cell is empty."""
        values = np.empty((len(self.records), len(self._extra_indices)))
        for own, index, numbers in zip(
            values.T, self._extra_indices, self._extra_numbers, strict=True
        ):
            own[:] = [numbers.get(cell, np.nan) for cell in self._column(index).cells]
        return values

    def has_split_column(self) -> bool:
        return self._split_index is not None and any(self._column(self._split_index).cells)

    def own_split(self) -> Indices:
        assert self._split_index is not None
        column = self._column(self._split_index)
        parts = {cell: part_in(cell) for cell in column.counts}
        if unknown := {cell for cell, part in parts.items() if part is None}:
            raise column.refusal(
                unknown,
                "not train, valid or test. Correct such cells, or give --split scaffold to "
                "ignore the column.",
            )
        return np.array([parts[cell] for cell in column.cells])

    def _set_aside_what_is_no_molecule(self, records: list[Record]) -> None:
        if not records:
            raise InputError(f"{self.path} has a header and no rows. Add the molecules below it.")
        unparsed = []
        for record in records:
            text = record.structure
            if record.problem:
                self.skipped.append((record.line, record.problem))
            elif self.file.is_sdf or has_smiles_shape(text) or is_smiles(text):
                self.records.append(record)
            else:
                unparsed.append(record)
        if len(self.skipped) > max(len(records) / 2, 1) and self.file.separator:
            raise InputError(
                f"{self.path}: most rows do not fit the header.{list_skipped(self.skipped)}\n"
                "Name every column, and put quotes around values that hold the separator."
            )
        molecules = featurize(record.structure for record in unparsed)
        place = "first molecule: " if self.file.pair_column else ""
        self.skipped += [
            (r.line, place + m.error) for r, m in zip(unparsed, molecules, strict=True)
        ]
        self._check_skipped()

    def _plain_numbers(self, column: Column) -> dict[str, float]:
        numbers = {cell: n.value for cell, n in column.numbers.items() if n and not n.bound}
        if faulty := {*column.texts, *column.numbers} - numbers.keys():
            raise column.refusal(faulty, "not a plain number, which --extra-columns must hold.")
        if missing := sum(cell not in numbers for cell in column.cells):
            warn(
                f"{self.path}: {column.name!r} is empty in {counted(missing, 'row')}, "
                "which get its mean."
            )
        return numbers

    def _check_skipped(self) -> None:
        check_skipped(self.path, self.skipped, len(self.records), self.options.strict, MEND)

    def _require(self, name: str, flag: str) -> int:
        return require_column(self.path, self.file.columns, name, flag)

    def _column(self, index: int) -> Column:
        cells = [record.cells[index].strip() for record in self.records]
        name = self.file.columns[index]
        return Column(self.path, name, cells, self.lines, self.file.separator == ";")

    def _reserved(self) -> dict[int | None, str]:
        smiles_index = self.file.columns.index(self.file.smiles_column)
        reserved = {self._split_index: "split", self._group_index: "groups", smiles_index: "SMILES"}
        if self.file.pair_column:
            reserved[self.file.columns.index(self.file.pair_column)] = "second SMILES"
        return reserved | dict.fromkeys(self._extra_indices, "extra inputs")

    def _find_targets(self) -> list[Column]:
        columns, reserved = self.file.columns, self._reserved()
        if not self.options.targets:
            free = [self._column(index) for index in range(len(columns)) if index not in reserved]
            return choose_columns(self.path, free, self.options.task)
        indices = dict.fromkeys(self._require(name, "--targets") for name in self.options.targets)
        for index in indices.keys() & reserved.keys():
            raise InputError(
                f"{self.path}: the column {columns[index]!r} holds the {reserved[index]}, "
                "so it cannot be one of --targets."
            )
        return [self._column(index) for index in indices]

    def _match_targets(self, targets: Sequence[Target]) -> list[Column]:
        found = {target.name: find_column(self.file.columns, target.name) for target in targets}
        absent = [name for name, index in found.items() if index is None]
        if len(absent) == len(found):
            raise InputError(
                f"{self.path} has no column for the model's targets: {quoted(absent)}. Its columns "
                f"are {quoted(self.file.columns, 20)}. Rename those that hold the measurements."
            )
        if absent:
            warn(f"{self.path} has no column for {quoted(absent)}, so these count as missing.")
        blank = [""] * len(self.records)
        return [
            Column(self.path, name, blank, ()) if index is None else self._column(index)
            for name, index in found.items()
        ]

    def _with_companions(self, columns: list[Column]) -> Iterator[Column]:
        """The targets' columns, with the measurements read beside their qualifiers and units."""
        names, first = self.file.columns, self.records[0].cells
        suspects = [i for i, cell in enumerate(first) if is_missing(cell.strip(" '=<>≤≥~"))]
        qualifiers = [column for column in map(self._column, suspects) if column.holds_limits]
        units = [self._column(index) for index, name in enumerate(names) if names_units(name)]
        owners = {marks.name: owner_of(marks, names) for marks in qualifiers}
        unit_owners = {own.name: owner_of(own, names, step=-1) for own in units}
        for column, target in zip(columns, self.targets, strict=True):
            if target.classes:
                yield column
                continue
            for unit_column in units:
                if unit_owners[unit_column.name] == column.name:
                    warn_of_mixed_units(column, unit_column)
            yield with_qualifiers(column, qualifiers, owners, self.options.censored)

    def _announce(self, target_columns: list[Column]) -> None:
        file = self.file
        is_block = file.is_sdf and not self.options.smiles_column
        structures = (
            "structures from mol blocks" if is_block else f"SMILES in {file.smiles_column!r}"
        )
        structures += f", paired with {file.pair_column!r}" if file.pair_column else ""
        row_count = counted(len(self.records) + len(self.skipped), "row")
        lines = [f"{self.path}: {row_count}, {structures}"]
        for index, target in enumerate(self.targets[:_MOST_LISTED]):
            summary = _summary(target, self.labels[:, index], self.bounds[:, index])
            lines.append(f"  target {target.name!r}: {summary}")
        if more := self.targets[_MOST_LISTED:]:
            lines.append(f"  more targets: {quoted((target.name for target in more), 3)}")
        used = {name for column in target_columns for name in (column.name, column.qualified_by)}
        used.update(file.columns[index] for index in self._reserved() if index is not None)
        if ignored := [name for name in file.columns if name not in used]:
            lines.append(f"  ignored: {quoted(ignored)}")
        notice("\n".join(lines))


def _summary(target: Target, labels: NDArray[np.float64], bounds: NDArray[np.int8]) -> str:
    known = labels[~np.isnan(labels)]
    if not len(known):
        return "no labels"
    if target.classes:
        counts = Counter(known.tolist())
        classes = (f"{name} ({counts[index]:,})" for index, name in enumerate(target.classes))
        summary = f"classification, {listed(classes)}"
        if len(target.classes) == 2 and target.classes[1] != "1":
            summary += f", {target.classes[1]} is positive"
    else:
        summary = f"regression, {known.min():.6g} to {known.max():.6g}"
        if len(known) >= 20 and len(np.unique(known)) <= 5 and not (known % 1).any():
            summary += " (if these are classes, give --task classification)"
    extras = {"missing": len(labels) - len(known), "censored": np.count_nonzero(bounds)}
    return summary + "".join(f", {count:,} {what}" for what, count in extras.items() if count)
