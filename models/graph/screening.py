"""Scoring files of molecules as a stream: one row out for each row in, in flat memory."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo.datasets.molecule_files import MoleculeFile, Record
from zoo.datasets.output import check_not_an_input, unique_names
from zoo.models.graph.queries import Query, Reader
from zoo.predictions import open_in_turn, open_predictions

Scored = tuple[str, str, Sequence[Any]]  # A mol block's SMILES, a problem or "", and the values.


def screen(
    paths: Sequence[Path],
    out: Path | None,
    strict: bool,
    reader: Reader,
    new_columns: Sequence[str],
    score: Callable[[Iterable[Query]], Iterator[Scored]],
) -> None:
    """Write the inputs' columns, ``file`` if there are several, the new columns and ``error``."""
    check_not_an_input(out, paths)
    several = len(paths) > 1
    with open_in_turn(paths, reader.open) as (columns, files):
        rows, ahead = itertools.tee(
            (path, file, *own)
            for path, file in zip(paths, files, strict=True)
            for own in reader.queries(path, file)
        )
        results = zip(rows, score(query for *_, query in ahead), strict=True)
        added = unique_names(columns, [*["file"] * several, *new_columns])
        with open_predictions(out, columns + added, "scored", "row", strict=strict) as table:
            for (path, file, record, _), (smiles, problem, values) in results:
                cells = _cells(file, record, smiles, columns)
                table.add([*cells, *[str(path)] * several, *values], problem, path, record.line)


def _cells(file: MoleculeFile, record: Record, smiles: str, columns: list[str]) -> list[Any]:
    if file.columns == columns and not file.is_sdf:
        return record.cells
    cells = dict(zip(file.columns, record.cells, strict=True))
    cells[file.smiles_column] = cells[file.smiles_column] or smiles
    return [cells.get(name) for name in columns]
