"""Recognising SMILES in a table, by the name of their column and by their look."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from zoo.datasets.cells import is_missing
from zoo.datasets.columns import find_column, fold, quoted, words
from zoo.datasets.featurize import is_smiles
from zoo.datasets.tables import Landmarks, Row, Table
from zoo.errors import InputError

_ATOM = r"\[[^\]\s]+\]|Cl|Br|[BCNOPSFIbcnops*]"
_SHAPE = re.compile(rf"(?:{_ATOM})(?:{_ATOM}|[-=#$:/\\.()%\d~<>@+])*+(?:\s+\|.*)?")
_OTHER_NAMES = frozenset(["smi", "smile", "structure", "molecule", "mol", "compound", "drug"])
_DENIALS = frozenset(["not", "no", "bad", "invalid", "wrong", "missing"])
_CELLS_TRIED = 25


def has_smiles_shape(text: str) -> bool:
    """Whether the text is spelled like a SMILES, though it may be a faulty one. Very quick."""
    return _SHAPE.fullmatch(text.strip()) is not None


def names_smiles(name: str) -> bool:
    return "smiles" in fold(name) and _DENIALS.isdisjoint(words(name))


class SmilesLandmarks(Landmarks):
    """The data starts at the first SMILES. ``names`` are ones that its column may well have."""

    def __init__(self, *names: str | None) -> None:
        self._names = _OTHER_NAMES | {fold(name) for name in names if name}

    def is_column_name(self, cell: str) -> bool:
        return names_smiles(cell) or fold(cell) in self._names

    def first_record(self, rows: Sequence[Row]) -> int | None:
        columns = list(zip_longest(*(row.cells for row in rows[:100]), fillvalue=""))
        # Distinct characters, since "N" for no and "IC50" are spelled like SMILES too.
        weights = [sum(map(len, set(filter(has_smiles_shape, cells)))) for cells in columns]
        for _, cells in sorted(zip(weights, columns, strict=True), reverse=True)[:3]:
            starts = [index for index, cell in enumerate(cells) if has_smiles_shape(cell)]
            starts = [i for i in starts if i != starts[0] or not self._is_header(rows[i], cells[i])]
            if any(is_smiles(cells[index].strip()) for index in starts[:_CELLS_TRIED]):
                return starts[0]
        return None

    def holds_data(self, rows: Sequence[Row]) -> bool:
        return self.first_record(rows) is not None

    def _is_header(self, row: Row, shaped_cell: str) -> bool:
        is_named = any(map(names_smiles, row.cells)) and len(shaped_cell.strip()) < 6
        return is_named or self.is_column_name(shaped_cell)


def find_smiles_column(table: Table, prefer: str | None, taken: int | None = None) -> int:
    columns = table.columns
    shares = [
        _share_of_smiles(row.cells[index] for row in table.sample) for index in range(len(columns))
    ]
    if taken is not None:
        shares[taken] = 0
    named = [index for index, name in enumerate(columns) if names_smiles(name) and index != taken]
    by_content = [index for index, share in enumerate(shares) if share >= 0.5]
    found = [index for index in named if shares[index]] or by_content or named
    preferred = find_column(columns, prefer) if prefer else None
    if preferred is not None and (preferred in found + by_content or not found):
        return preferred
    if not found:
        likely = [index for index, name in enumerate(columns) if fold(name) in _OTHER_NAMES]
        found = [index for index in likely or range(len(columns)) if shares[index]]
    if len(found) > 1 and (plain := find_column(columns, "smiles")) in found:
        return plain
    if len(found) == 1:
        return found[0]
    if found:
        names = [columns[index] for index in found]
        raise InputError(
            f"{table.path} has several columns of SMILES: {quoted(names)}. "
            "Choose one with --smiles-column. For pairs, name the second with --pair-column.",
            flags=["--smiles-column", max(names, key=lambda name: "iso" in fold(name))],
        )
    raise InputError(
        f"{table.path}: found no SMILES in the first rows of {quoted(columns, 20)}. If they start "
        "further down, name their column with --smiles-column. Names and InChI are not read."
    )


def _share_of_smiles(column: Iterable[str]) -> float:
    filled = [cell.strip() for cell in column if cell]
    spread = filled[:: len(filled) // _CELLS_TRIED or 1]  # The first rows may all be faulty.
    cells = [cell for cell in spread if not is_missing(cell)]
    distinct = set(cells)
    valid = {cell for cell in distinct if has_smiles_shape(cell) and is_smiles(cell)}
    if not valid:
        return 0.0
    share = sum(cell in valid for cell in cells) / len(cells)
    if any(len(cell) > 2 for cell in valid):
        return share
    # Such short ones are likelier codes, as in Y, N, N. They count only for want of any other.
    return 0.0 if valid != distinct and len(distinct) < len(cells) else 0.4 * share
