"""What a model is asked about, from files or from Python, as a stream of featurised chunks."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from zoo.datasets.cells import is_missing, read_numbers
from zoo.datasets.columns import find_column, quoted
from zoo.datasets.featurize import Molecule, featurize, problem_of
from zoo.datasets.molecule_files import MoleculeFile, Record, open_molecules
from zoo.errors import InputError

Item = TypeVar("Item")

CHUNK = _CELLS_REMEMBERED = 512


class Query(NamedTuple):
    """One structure or two, and a number or NaN for each extra column."""

    structures: tuple[str, ...]
    extras: Sequence[float] = ()
    problem: str = ""


class Chunk(NamedTuple):
    """``problems`` and ``smiles`` are for every query. The rest is for those with no problem."""

    problems: list[str]
    smiles: list[str]
    rows: list[tuple[Molecule, ...]]
    extras: np.ndarray
    structures: list[tuple[str, ...]]


def chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    source = iter(items)
    return iter(lambda: list(itertools.islice(source, CHUNK)), [])


def featurized(
    asked: Iterable[Query],
    config: Any,
    descriptors: Sequence[str],
    fingerprints: bool,
    threads: int,
) -> Iterator[Chunk]:
    asked, ahead = itertools.tee(asked)
    texts = ("" if query.problem else text for query in ahead for text in query.structures)
    molecules = featurize(
        texts,
        features=config.features,
        fingerprints=fingerprints,
        descriptors=descriptors,
        threads=threads,
    )
    for own in chunks(asked):
        rows = [tuple(itertools.islice(molecules, len(query.structures))) for query in own]
        problems = [query.problem or problem_of(row) for query, row in zip(own, rows, strict=True)]
        good = [at for at, problem in enumerate(problems) if not problem]
        yield Chunk(
            problems,
            [row[0].smiles for row in rows],
            [rows[at] for at in good],
            np.array([own[at].extras for at in good], float).reshape(
                len(good), len(config.extra_columns)
            ),
            [own[at].structures for at in good],
        )


class Reader:
    """Opens files as the flags say, and otherwise as in training."""

    def __init__(self, chosen: Any, config: Any, usual_smiles_column: str) -> None:
        if chosen.pair_column and not config.pair_column:
            raise InputError("--pair-column is for a model that was trained on pairs.")
        self.pair_column = chosen.pair_column or config.pair_column
        self._extra_names = config.extra_columns
        self._how = {name: getattr(chosen, name) for name in ("smiles_column", "sheet", "encoding")}
        self._how |= {"prefer": usual_smiles_column, "pair_column": self.pair_column}

    def open(self, path: Path) -> AbstractContextManager[MoleculeFile]:
        return open_molecules(path, **self._how)

    def each(self, paths: Iterable[Path]) -> Iterator[tuple[Path, int, Query]]:
        """Every row of those files, with its line."""
        for path in paths:
            with self.open(path) as file:
                yield from (
                    (path, record.line, query) for record, query in self.queries(path, file)
                )

    def queries(self, path: Path, file: MoleculeFile) -> Iterator[tuple[Record, Query]]:
        places = {name: find_column(file.columns, name) for name in self._extra_names}
        if absent := [name for name, at in places.items() if at is None]:
            raise InputError(f"{path} lacks columns that the model needs: {quoted(absent)}.")
        # Cells that settled a column's decimal mark go on settling it in later chunks.
        earlier: list[set[str]] = [set() for _ in places]
        for records in chunks(file):
            cells = [
                [record.cells[at or 0].strip() for record in records] for at in places.values()
            ]
            for own, known in zip(cells, earlier, strict=True):
                known.update(own if len(known) < _CELLS_REMEMBERED else ())
            numbers = [
                read_numbers({*own, *known}, decimal_comma=file.separator == ";")
                for own, known in zip(cells, earlier, strict=True)
            ]
            for row, record in enumerate(records):
                values, problem = [], record.problem
                for name, own, read in zip(places, cells, numbers, strict=True):
                    number = read.get(own[row])
                    values.append(np.nan if number is None else number.value)
                    if (number is None or number.bound) and not is_missing(own[row]):
                        problem = (
                            problem or f"{name} is {own[row]!r:.40}, which is not a plain number"
                        )
                yield record, Query(record.structures, values, problem)


def from_python(
    molecules: Any, extras: Any, config: Any, needs_extras: bool = True
) -> Iterator[Query]:
    if isinstance(molecules, Mapping) or hasattr(molecules, "columns"):
        raise InputError('Give the column of SMILES, as in table["smiles"], not the whole table.')
    alone = isinstance(molecules, str) or not isinstance(molecules, Iterable)
    as_row = _as_pair if config.pair_column else lambda molecule: (_as_text(molecule),)
    rows, names = map(as_row, [molecules] if alone else molecules), config.extra_columns
    if extras is None and not (names and needs_extras):
        return (Query(row, [np.nan] * len(names)) for row in rows)
    listed = list(rows)
    try:
        by_name = isinstance(extras, Mapping) or hasattr(extras, "columns")
        values = np.column_stack([extras[name] for name in names]) if by_name else extras
        numbers = np.array(values, float)
        if (
            extras is None
            or not names
            or np.isinf(numbers).any()
            or numbers.shape[1:] not in ((), (len(names),))
        ):
            raise ValueError
        return map(Query, listed, numbers.reshape(len(listed), len(names)).tolist())
    except (KeyError, TypeError, ValueError):
        wanted = f"a number of each of {quoted(names)} for each molecule" if names else "none"
        raise InputError(f"For extras, this model takes {wanted}.") from None


def _as_pair(pair: Any) -> tuple[str, ...]:
    if isinstance(pair, str) or not isinstance(pair, Iterable) or len(pair := tuple(pair)) != 2:
        raise InputError('This model takes a list of pairs, such as [("CCO", "O")].')
    return tuple(map(_as_text, pair))


def _as_text(molecule: Any) -> str:
    """Data frames hold None or NaN where a SMILES is missing."""
    if isinstance(molecule, str):
        return molecule
    if molecule is None or isinstance(molecule, float) or type(molecule).__name__ == "NAType":
        return ""
    raise InputError(f"A molecule must be a SMILES or a mol block, not {type(molecule).__name__}.")
