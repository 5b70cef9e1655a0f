"""One stream of records from any file of molecules: a table, a workbook, SMI or SDF."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from zoo.console import notice
from zoo.datasets.columns import find_column, require_column
from zoo.datasets.rows import first_lines
from zoo.datasets.sdf import is_sdf, read_sdf
from zoo.datasets.smi import is_smi, read_smi
from zoo.datasets.smiles_columns import SmilesLandmarks, find_smiles_column
from zoo.datasets.tables import Table, read_table
from zoo.datasets.text import Source, open_source
from zoo.errors import InputError

__all__ = ["MoleculeFile", "Record", "open_molecules"]


class Record(NamedTuple):
    """One row of the file, whether or not it holds a molecule.

    Attributes:
        line: Where it starts, counting from 1.
        cells: The user's text, one for each column.
        structure: The stripped SMILES, or the mol block.
        problem: Why the row itself is malformed, or "".
        partner: The second SMILES of a pair.
    """

    line: int
    cells: list[str]
    structure: str
    problem: str
    partner: str | None = None

    @property
    def structures(self) -> tuple[str, ...]:
        return (self.structure,) if self.partner is None else (self.structure, self.partner)


@dataclass
class MoleculeFile:
    """An open file, whose records can be iterated once. ``separator`` is "" if it has none."""

    columns: list[str]
    smiles_column: str
    _records: Iterator[Record]
    is_sdf: bool = False
    separator: str = ""
    pair_column: str | None = None

    def __iter__(self) -> Iterator[Record]:
        return self._records


@contextlib.contextmanager
def open_molecules(
    path: Path | str,
    *,
    smiles_column: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    prefer: str | None = None,
    pair_column: str | None = None,
) -> Iterator[MoleculeFile]:
    """Open a file of molecules, and find its SMILES unless ``smiles_column`` names them.

    ``prefer`` is a column name that settles the matter if several columns hold SMILES.
    """
    with open_source(path, encoding) as source:
        landmarks = SmilesLandmarks(smiles_column, prefer, pair_column)
        lines = [] if source.is_zip else first_lines(source)
        if sheet is not None and not source.is_zip:
            notice(f"{path} is not a workbook, so --sheet does not apply to it.")
        if is_sdf(source, lines):
            file = _from_sdf(source, smiles_column)
        elif is_smi(source, lines):
            table = read_smi(source, landmarks)
            first = table.columns[0]
            file = _from_table(
                table, smiles_column, prefer if table.has_header else first, pair_column
            )
        else:
            file = _from_table(
                read_table(source, sheet, landmarks), smiles_column, prefer, pair_column
            )
        yield _with_partners(file, source.path, pair_column) if pair_column else file


def _with_partners(file: MoleculeFile, path: Path, pair_column: str) -> MoleculeFile:
    index = require_column(path, file.columns, pair_column, "--pair-column")
    if file.columns[index] == file.smiles_column:
        raise InputError(f"{path}: --pair-column must be another column than --smiles-column.")
    records = (record._replace(partner=record.cells[index].strip()) for record in file)
    return replace(file, _records=records, pair_column=file.columns[index])


def _from_table(
    table: Table, smiles_column: str | None, prefer: str | None, pair_column: str | None
) -> MoleculeFile:
    columns = table.columns
    if smiles_column and (table.has_header or smiles_column.lower() != "smiles"):
        index = require_column(table.path, columns, smiles_column, "--smiles-column")
    else:
        index = find_smiles_column(
            table, prefer, find_column(columns, pair_column) if pair_column else None
        )
        if not table.has_header:
            if columns[index] == "name":  # An SMI file with its names first.
                columns[0] = "name"
            columns[index] = "smiles"
    records = (Record(line, cells, cells[index].strip(), problem) for line, cells, problem in table)
    return MoleculeFile(columns, columns[index], records, separator=table.separator)


def _from_sdf(source: Source, smiles_column: str | None) -> MoleculeFile:
    """The structure is the mol block, unless ``smiles_column`` names a field that is filled."""
    columns, rows = read_sdf(source)
    index = require_column(source.path, columns, smiles_column or "smiles", "--smiles-column")
    records = (
        Record(line, cells, (smiles_column and cells[index].strip()) or block, problem)
        for (line, cells, problem), block in rows
    )
    return MoleculeFile(columns, columns[index], records, is_sdf=True)
