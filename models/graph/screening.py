"""Scoring files of molecules as a stream: one row out for each row in, in flat memory."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo.console import counted, listed, notice, warn
from zoo.datasets.molecule_files import MoleculeFile, Record
from zoo.datasets.output import check_not_an_input, open_results, unique_names
from zoo.errors import InputError
from zoo.models.graph.queries import CHUNK, Query, Reader
from zoo.progress import Progress

Scored = tuple[str, str, Sequence[Any]]  # A mol block's SMILES, a problem or "", and the values.

_PLACES_NAMED = 5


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
    opener = reader.open
    several = len(paths) > 1
    with contextlib.ExitStack() as stack:
        if several:  # Their columns are needed first, and too many to hold open.
            columns = list(
                dict.fromkeys(name for file in _each(opener, paths) for name in file.columns)
            )
            files = stack.enter_context(contextlib.closing(_each(opener, paths)))
        else:
            files = [stack.enter_context(opener(paths[0]))]
            columns = files[0].columns
        rows, ahead = itertools.tee(
            (path, file, *own)
            for path, file in zip(paths, files, strict=True)
            for own in reader.queries(path, file)
        )
        results = score(query for *_, query in ahead)
        added = unique_names(columns, [*["file"] * several, *new_columns, "error"])
        table = stack.enter_context(open_results(out, [*columns, *added]))
        progress = stack.enter_context(Progress("scored", "molecules"))
        count, failures, places = 0, 0, list[str]()
        for (path, file, record, _), (smiles, error, values) in zip(rows, results, strict=True):
            if error:
                if strict:
                    raise InputError(
                        f"{path}, line {record.line}: {error}. Correct it, or leave out --strict."
                    )
                failures += 1
                places += [f"{path.name}:{record.line}"] * (failures <= _PLACES_NAMED)
            cells = _cells(file, record, smiles, columns)
            table.write([*cells, *[str(path)] * several, *values, error or None])
            count += 1
            if count % CHUNK == 0:
                progress.update(count)
    notice(
        f"Scored {count - failures:,} of {counted(count, 'row')}" + (f" into {out}" if out else "")
    )
    if failures:
        warn(
            f"No prediction for {counted(failures, 'row')}, starting with {listed(places)}. "
            f"See the {added[-1]} column."
        )


def _each(opener: Callable[[Path], Any], paths: Sequence[Path]) -> Any:
    for path in paths:
        with opener(path) as file:
            yield file


def _cells(file: MoleculeFile, record: Record, smiles: str, columns: list[str]) -> list[Any]:
    if file.columns == columns and not file.is_sdf:
        return record.cells
    cells = dict(zip(file.columns, record.cells, strict=True))
    cells[file.smiles_column] = cells[file.smiles_column] or smiles
    return [cells.get(name) for name in columns]
