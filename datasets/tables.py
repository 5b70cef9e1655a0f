"""A table from CSV, TSV or xlsx as people save it: finding the header, and streaming the rows."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from pathlib import Path
from statistics import mode

from zoo.console import counted, notice, warn
from zoo.datasets.cells import is_number
from zoo.datasets.columns import quoted, unique_names
from zoo.datasets.rows import SAMPLE_ROWS, Row, count_filled, delimited_rows, is_comment
from zoo.datasets.text import Source
from zoo.datasets.workbooks import sheet_rows
from zoo.errors import InputError

__all__ = ["Landmarks", "Row", "Table", "read_table"]

MAX_COLUMNS = 50_000
_SAMPLE_CELLS = 500_000
_ROW_NUMBER = re.compile(r"#\d")
_SPLIT_DECIMAL = re.compile(r"(?:^|,)-?\d+,\d+,")


@dataclass
class Table:
    """Column names, and rows that have one cell for each. It can be iterated once.

    Attributes:
        columns: Stripped and distinct. A column with no name is called ``column_3`` or the like.
        sample: The first rows, for finding columns by content. Iteration includes them.
        separator: "" if the file is not delimited text.
    """

    path: Path
    columns: list[str]
    sample: list[Row]
    _later_rows: Iterator[Row]
    separator: str = ""
    has_header: bool = True

    def __iter__(self) -> Iterator[Row]:
        return chain(self.sample, self._later_rows)


class Landmarks:
    """What tells the header from titles and records. A field overrides this with what it knows."""

    def is_column_name(self, cell: str) -> bool:
        return False

    def first_record(self, rows: Sequence[Row]) -> int | None:
        """The index of the first row that is surely data, if there is one."""
        return None

    def holds_data(self, rows: Sequence[Row]) -> bool:
        """Whether a sheet that starts with these rows is a table, rather than notes."""
        return sum(count_filled(row) > 1 for row in rows) > 1


def read_table(source: Source, sheet: str | None, landmarks: Landmarks) -> Table:
    if source.is_zip:
        rows = sheet_rows(source, sheet, landmarks.holds_data)
        separator = ""
    else:
        rows, separator = delimited_rows(source)
    sample = take_sample(source.path, rows)
    header_index = _find_header(sample, landmarks)
    if header_index is None:
        header = None
        while len(sample) > 1 and is_comment(first := sample[0].cells[0]):
            if _ROW_NUMBER.match(first):
                break
            del sample[0]
    else:
        header, sample = sample[header_index], sample[header_index + 1 :]
        note_preamble(source.path, header_index, header)
        _refuse_rows_in_single_cells(source.path, [header, *sample])
        if separator:
            header = with_row_names(header, sample, landmarks, separator)
    table = fit_table(source.path, header, sample, rows, separator)
    return _with_empty_cells(table, header) if len(table.columns) == 1 else table


def with_row_names(header: Row, rows: Sequence[Row], landmarks: Landmarks, separator: str) -> Row:
    """The header, with a blank name in front if the rows begin with R's unnamed row names."""
    width = len(header.cells) + 1
    if {len(row.cells) for row in rows} != {width} or len({r.cells[0] for r in rows}) < len(rows):
        return header

    def holds_data(index: int) -> bool:
        return landmarks.holds_data([Row(row.line, [row.cells[index]]) for row in rows])

    # A stray separator in every row makes them as long, but does not move the data along.
    if named := [i for i, name in enumerate(header.cells) if landmarks.is_column_name(name)]:
        is_shifted = not any(map(holds_data, named)) and any(holds_data(i + 1) for i in named)
    else:
        is_shifted = separator != "," and all(row.cells[-1].strip() for row in rows)
    return Row(header.line, ["", *header.cells]) if is_shifted else header


def _with_empty_cells(table: Table, header: Row | None) -> Table:
    """In a table of one column, a blank line between rows is how an empty cell is saved."""
    lines = [row.line for row in ([header] if header else []) + table.sample]
    if all(below - above > 1 for above, below in pairwise(lines)):  # It is double-spaced.
        return table

    def rows() -> Iterator[Row]:
        expected = lines[0] + bool(header)
        for row in table:
            yield from (Row(line, [""]) for line in range(expected, row.line))
            yield row
            expected = row.line + 1 + row.cells[0].count("\n")

    filled = rows()
    return replace(table, sample=list(islice(filled, len(table.sample))), _later_rows=filled)


def _refuse_rows_in_single_cells(path: Path, rows: list[Row]) -> None:
    """What a spreadsheet makes of a CSV file whose separator is not that of its locale."""
    for separator in ",;\t":
        if rows[1:] and all(len(row.cells) == 1 and separator in row.cells[0] for row in rows):
            raise InputError(
                f"{path}, line {rows[0].line}: each row is a single cell with {separator!r} inside "
                "it. Split the cells with the spreadsheet's Text to Columns, and save it again."
            )


def take_sample(path: Path, rows: Iterator[Row]) -> list[Row]:
    sample, cell_count = [], 0
    for row in islice(rows, SAMPLE_ROWS):
        if len(row.cells) > MAX_COLUMNS:
            raise InputError(
                f"{path}, line {row.line}: {len(row.cells):,} columns, past the limit of "
                f"{MAX_COLUMNS:,}. Give one record a line, and only the columns that are needed."
            )
        sample.append(row)
        cell_count += len(row.cells)
        if cell_count > _SAMPLE_CELLS:
            break
    if not sample:
        raise InputError(f"{path} is empty. Check that it was saved or copied in full.")
    return sample


def note_preamble(path: Path, row_count: int, header: Row) -> None:
    if row_count:
        passed = counted(row_count, "line")
        notice(f"{path}: the header is on line {header.line}; passing over {passed} above it.")


def fit_table(
    path: Path, header: Row | None, sample: list[Row], later_rows: Iterator[Row], separator: str
) -> Table:
    """Name the columns, drop the blank ones at either side, and make every row fit."""
    names = [" ".join(name.strip().splitlines()) for name in header.cells] if header else []
    # In a sheet, which has no separator, nothing can have slipped into the wrong column.
    limit = (len(names) or mode(len(row.cells) for row in sample)) if separator else MAX_COLUMNS
    used = {index for index, name in enumerate(names) if name}
    for row in sample:
        if len(row.cells) <= limit:
            used.update(index for index, cell in enumerate(row.cells) if cell.strip())
    start, stop = min(used, default=0), max(used, default=0) + 1
    names += [""] * (stop - len(names))
    wanted = [name or f"column_{index}" for index, name in enumerate(names[start:stop], 1)]
    columns = unique_names((), wanted)
    if renamed := [new for old, new in zip(wanted, columns, strict=True) if old != new]:
        notice(f"{path}: columns that repeat a name are called {quoted(renamed)}.")
    usual = mode(len(row.cells) for row in sample) if sample else limit
    fit = _Fitter(path, start, stop, limit, usual, separator)
    fitted = [fit(row) for row in sample]
    return Table(path, columns, fitted, map(fit, later_rows), separator, header is not None)


@dataclass
class _Fitter:
    """Keeps cells ``start`` to ``stop``. A row of more than ``limit`` cells is out of line."""

    path: Path
    start: int
    stop: int
    limit: int
    usual: int
    separator: str
    warned: bool = False

    def __call__(self, row: Row) -> Row:
        cells, start, stop = row.cells, self.start, self.stop
        if len(cells) == stop and not start:
            return row
        kept = cells[start:stop]
        kept += [""] * (stop - start - len(kept))
        if len(cells) > self.limit and ("".join(cells[stop:]).strip() or self._is_split(cells)):
            kept[-1] = self.separator.join(cells[stop - 1 :])
            problem = f"{len(cells)} cells where {self.limit} are expected"
            return Row(row.line, kept, f"{problem} (is a {self.separator!r} part of a value?)")
        if not self.warned and "".join(cells[:start] + cells[stop:]).strip():
            self.warned = True
            warn(
                f"{self.path}, line {row.line}: text beside the table is left out, here and "
                "below. To keep it, give its column a name."
            )
        return Row(row.line, kept, row.problem)

    def _is_split(self, cells: list[str]) -> bool:
        """Whether a bare decimal comma seems to have pushed an empty last cell off the end."""
        is_odd = self.separator == "," and len(cells) == self.usual + 1
        return is_odd and _SPLIT_DECIMAL.search(",".join(cells)) is not None


def _find_header(rows: list[Row], landmarks: Landmarks) -> int | None:
    """Of the rows above the data, the one most like a header. None if there is no header."""
    first_record = landmarks.first_record(rows)
    stop = _first_full_row(rows) + 1 if first_record is None else first_record
    if stop == 0:
        return None
    names = rows[0].cells[not rows[0].cells[0] :]
    if names and names == [
        str(index) for index in range(len(names))
    ]:  # A data frame without names.
        return 0
    width = mode(len(row.cells) for row in rows[stop:] or rows[-1:])

    def is_named(row: Row) -> bool:
        return any(map(landmarks.is_column_name, row.cells))

    def is_remark(row: Row) -> bool:
        return is_comment(row.cells[0]) and row.cells[0].strip() != "#" and len(row.cells) != width

    def likeness(index: int) -> tuple[int, ...]:
        row = rows[index]
        # pandas leaves the first name blank.
        texts = count_filled(row) - len(_numeric_columns(row)) + (not row.cells[0].strip())
        return not is_remark(row), min(texts, 2), is_named(row), texts, not is_comment(row.cells[0])

    index = max(range(stop), key=likeness)
    best = rows[index]
    if first_record is None:
        return index
    # Without a name that we know, a row that could be a faulty record is kept as one.
    is_faulty_record = count_filled(best) < 2 or _numeric_columns(best) & _numeric_columns(
        rows[stop]
    )
    return None if is_remark(best) or (is_faulty_record and not is_named(best)) else index


def _first_full_row(rows: Sequence[Row]) -> int:
    """The first row that is neither a comment nor as bare as a title."""
    width = mode(len(row.cells) for row in rows)
    counts = [
        0 if is_comment(r.cells[0]) and len(r.cells) != width else count_filled(r) for r in rows
    ]
    enough = min(max(counts), max(2, (mode(counts) + 1) // 2))
    return next(index for index, count in enumerate(counts) if count >= enough)


def _numeric_columns(row: Row) -> set[int]:
    return {index for index, cell in enumerate(row.cells) if is_number(cell)}
