"""An SD file as a table: each record's title and data fields, and then its mol block."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from zoo.datasets.columns import find_column, unique_names
from zoo.datasets.rows import Row
from zoo.datasets.tables import MAX_COLUMNS
from zoo.datasets.text import Source
from zoo.errors import InputError

MAX_RECORD_LENGTH = 32_000_000

_SUFFIXES = (".sdf", ".sd", ".mol")
_COUNTS_LINE = re.compile(r"[ \d]{6,}V[23]000\s*")
_FIELD_HEADER = re.compile(r">[^<]*<(.*)>[^>]*")


def is_sdf(source: Source, first_lines: Sequence[str]) -> bool:
    return any(map(_COUNTS_LINE.fullmatch, first_lines[:4])) or (
        source.suffix in _SUFFIXES and any(line.startswith("M  END") for line in first_lines)
    )


def read_sdf(source: Source) -> tuple[list[str], Iterator[tuple[Row, str]]]:
    """The columns, one of which is called ``smiles`` in some case, and (row, mol block) pairs."""
    # A pass of its own, because a field may first appear in the last record.
    fields: dict[str, None] = {}
    for line in chain.from_iterable(lines for _, lines in _records(source)):
        if line.startswith(">") and (header := _FIELD_HEADER.fullmatch(line)):
            fields[header[1].strip()] = None
            if len(fields) > MAX_COLUMNS:
                raise InputError(
                    f"{source.path} has more than {MAX_COLUMNS:,} different data fields. "
                    "Export only those that are needed."
                )
    columns = unique_names((), [name or "field" for name in fields])
    columns = unique_names(columns, ["title"]) + columns
    added = ["smiles"] if find_column(columns, "smiles") is None else []

    def rows() -> Iterator[tuple[Row, str]]:
        for start, lines in _records(source):
            block, values, problem = _parse(lines)
            cells = [block[0], *(values.get(name, "") for name in fields), *[""] * len(added)]
            yield Row(start, cells, problem), "\n".join(block) + "\n"

    return columns + added, rows()


def _records(source: Source) -> Iterator[tuple[int, list[str]]]:
    lines: list[str] = []
    start, length = 1, 0
    for number, line in enumerate(source.lines(), 1):
        if line.startswith("$$$$"):
            if any(map(str.strip, lines)):
                yield start, lines
            lines, start, length = [], number + 1, 0
            continue
        lines.append(line.rstrip("\r\n"))
        length += len(line)
        if length > MAX_RECORD_LENGTH:
            raise InputError(
                f"{source.path}, line {start}: the record is longer than the limit of "
                f"{MAX_RECORD_LENGTH:,} characters. End each record with a line of $$$$."
            )
    if any(line.strip(" \t\x1a") for line in lines):
        yield start, lines


def _parse(lines: list[str]) -> tuple[list[str], dict[str, str], str]:
    """A record's mol block, its fields, and what is wrong with it."""
    ends = [index for index, line in enumerate(lines) if line.startswith("M  END")]
    stop = ends[0] + 1 if ends else len(lines)
    fields: dict[str, list[list[str]]] = {}
    value: list[str] = []
    for line in lines[stop if ends else 1 :]:
        if line.startswith(">") and (header := _FIELD_HEADER.fullmatch(line)):
            value = []
            fields.setdefault(header[1].strip(), []).append(value)
        else:
            value.append(line)
    problem = ""
    if not ends:
        problem = "the record is cut short: it has no 'M  END' line"
    elif len(ends) > 1:
        problem = "several molecules in one record: a '$$$$' line is missing"
    values = {  # A field may be given twice, most often with the same value.
        name: "\n".join(dict.fromkeys("\n".join(value).strip("\n") for value in given))
        for name, given in fields.items()
    }
    return _with_three_header_lines(lines[:stop]), values, problem


def _with_three_header_lines(block: list[str]) -> list[str]:
    """Editors and scripts add blank lines between records, and strip blank titles."""
    counts = next((i for i, line in enumerate(block[:20]) if _COUNTS_LINE.fullmatch(line)), 3)
    if counts < 3:
        return [""] * (3 - counts) + block
    return block if "".join(block[: counts - 3]).strip() else block[counts - 3 :]
