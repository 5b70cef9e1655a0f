"""The raw rows of delimited text, before any of them is known to be the header."""

from __future__ import annotations

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from zoo.console import warn
from zoo.datasets.cells import is_missing
from zoo.datasets.text import Source
from zoo.errors import InputError

SAMPLE_ROWS = 500
_SAMPLE_CHARACTERS = 2_000_000
# The likeliest first, given equal evidence: a comma is often just part of a number or a name.
_SEPARATORS = "\t;,|"
_SEPARATOR_HINT = re.compile(r'"?sep=([^\w"\r\n])"?[,;\s]*', re.IGNORECASE)
_COMMA_BESIDE_TEXT = re.compile(r"(?<!\d),|,(?!\d)")
_QUOTED_WORDS = re.compile(r'"[^"]*"(?: "[^"]*")*')  # The header of R's write.table.
_QUOTED = re.compile(r'"[^"]*"')


class Row(NamedTuple):
    """One row of a table.

    Attributes:
        line: The line of the file, or the row of the sheet, on which it starts. The first is 1.
        cells: The user's text, untouched.
        problem: Why the cells cannot be trusted to lie under their column names, or "".
    """

    line: int
    cells: list[str]
    problem: str = ""


def count_filled(row: Row) -> int:
    return sum(1 for cell in row.cells if cell.strip())


def first_lines(source: Source) -> list[str]:
    """Enough lines to tell the format by, with neither blank ones nor line ends."""
    sample, length = [], 0
    with contextlib.closing(source.lines()) as lines:
        for line in islice(filter(str.strip, lines), SAMPLE_ROWS):
            sample.append(line.rstrip("\r\n"))
            length += len(line)
            if length > _SAMPLE_CHARACTERS and len(sample) > 2:
                break
    return sample


def is_comment(text: str) -> bool:
    """Not so ``#N/A``, which a failed look-up leaves in place of a value."""
    is_marked = text.lstrip().startswith(("#", "//", "```"))
    return is_marked and not is_missing(text.split(maxsplit=1)[0])


def find_separator(lines: list[str]) -> str | None:
    """The separator that splits the most lines, and the most evenly. None for one column."""
    if lines and (hint := _SEPARATOR_HINT.fullmatch(lines[0])):
        return hint[1]
    lines = [line for line in lines if not line.startswith("# ")] or lines
    if lines and _QUOTED_WORDS.fullmatch(lines[0]) and any('" "' in line for line in lines[:2]):
        return " "
    lines = _QUOTED.sub("", "\n".join(lines)).split("\n")
    lines = [line.replace(",", ".") if _has_decimal_commas(line) else line for line in lines]
    best, best_score = None, 0
    for separator in _SEPARATORS:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        if 2 * counts.total() >= len(lines) or separator in lines[0]:
            score = counts.total() + max(counts.values())
            if score > best_score:
                best, best_score = separator, score
    return best


def _has_decimal_commas(line: str) -> bool:
    return (";" in line or "\t" in line) and not _COMMA_BESIDE_TEXT.search(line)


def delimited_rows(source: Source) -> tuple[Iterator[Row], str]:
    """The rows that are not blank, and the separator between their cells."""
    sample = first_lines(source)
    separator = find_separator(sample) or "\t"
    lines = enumerate(source.lines(), 1)
    if sample and _SEPARATOR_HINT.fullmatch(sample[0]):
        next(line for _, line in lines if line.strip())
    return _split(source.path, lines, separator), separator


def _split(path: Path, lines: Iterator[tuple[int, str]], separator: str) -> Iterator[Row]:
    blank = separator + " \t\r\n\xa0\x1a"
    padded_quote = re.compile(f'(?:^|{re.escape(separator)}) +"')
    warned = False
    for number, line in lines:
        if '"' not in line or (line.startswith("# ") and line.count('"') % 2):
            if line.strip(blank):
                yield Row(number, line.rstrip("\r\n").split(separator))
            continue
        spanned = [line]
        is_padded = bool(padded_quote.search(line))
        try:
            feed = _continued(spanned, lines)
            cells = next(
                csv.reader(feed, delimiter=separator, skipinitialspace=is_padded, strict=True)
            )
        except csv.Error:
            cells = _split_leniently(path, number, spanned, separator, is_padded)
        if len(spanned) > 1 and not warned and _look_like_rows(spanned, separator, len(cells)):
            warned = True
            warn(
                f"{path}: quotation marks join lines {number} to {number + len(spanned) - 1} "
                "into one row. If they are separate rows, remove the marks."
            )
        # A lone "" is how a table of one column writes an empty cell.
        if len(cells) == 1 or "".join(cells).strip():
            yield Row(number, cells)


def _continued(spanned: list[str], lines: Iterable[tuple[int, str]]) -> Iterator[str]:
    """A row's first line and as many more as its quotes ask for, noted in ``spanned``."""
    yield spanned[0]
    for _, line in lines:
        spanned.append(line)
        yield line


def _split_leniently(
    path: Path, number: int, spanned: list[str], separator: str, is_padded: bool
) -> list[str]:
    """Allow text after a closing quote, as spreadsheets do, where no other row is at stake."""
    if len(spanned) == 1 and spanned[0].count('"') % 2 == 0:
        with contextlib.suppress(csv.Error):
            return next(csv.reader(spanned, delimiter=separator, skipinitialspace=is_padded))
    if sum(map(len, spanned)) > (limit := csv.field_size_limit()):
        raise InputError(
            f"{path}, line {number}: a quotation mark is left open, or a cell is past the limit of "
            f"{limit:,} characters for a row with such marks. Close the quote, or shorten the cell."
        )
    raise InputError(
        f"{path}, line {number}: a quotation mark opens a cell and is not properly closed. Close "
        'it or remove it; inside quotes, write "".'
    )


def _look_like_rows(lines: list[str], separator: str, width: int) -> bool:
    return width > 1 and all(line.count(separator) == width - 1 for line in lines)
