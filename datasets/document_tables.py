"""Tables of texts. Prose is full of commas and quotation marks, and often has no header."""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from statistics import mode

from zoo.datasets.cells import is_number
from zoo.datasets.columns import name_key
from zoo.datasets.rows import Row, count_filled, delimited_rows, is_comment
from zoo.datasets.tables import (
    Landmarks,
    Table,
    fit_table,
    note_preamble,
    take_sample,
    with_row_names,
)
from zoo.datasets.text import Source
from zoo.datasets.workbooks import sheet_rows

TEXT_NAMES = ("text", "tree", "sentence")
LABEL_NAMES = ("label", "labels", "class", "category", "target", "sentiment", "topic", "intent")
_USUAL_NAMES = {*TEXT_NAMES, *LABEL_NAMES, "id", "review", "message", "content", "tweet", "title"}
_USUAL_NAMES |= {"comment", "comments", "body", "description", "headline", "feedback"}
_ROWS_ABOVE_A_HEADER = 20
_ROWS_TO_JUDGE_BY = 4
_LONGEST_NAME = 40
_MOST_LINES_IN_A_CELL = 10_000
_QUOTED_CELL = r'"(?:[^"]|"")*+"'
_CELL = rf'(?:{_QUOTED_CELL}|(?!")[^\t\r\n]*+)'
_WELL_QUOTED = re.compile(rf"{_CELL}(?:\t{_CELL})*+")
_TAB_CELL = re.compile(rf"(?:^|\t)(?:({_QUOTED_CELL})(?=\t|\Z)|([^\t]*))")


def has_tabs(lines: Sequence[str]) -> bool:
    """Whether a file's first lines are tab-separated. Only some do, if its cells hold line ends."""
    marked = ["\t" in line.strip() for line in lines]
    return 2 * sum(marked) > len(marked) or (marked[0] and '\t"' in "".join(lines))


def is_header(cells: Sequence[str], names: Collection[str]) -> bool:
    """Whether a row has a usual column name, or one of ``names``."""
    known = _USUAL_NAMES | set(map(name_key, names))
    return any(name_key(cell) in known for cell in cells if len(cell) < 200)


def read_text_table(
    source: Source,
    lines: Sequence[str],
    sheet: str | None,
    names: Collection[str],
    classes: Collection[str] | None,
) -> Table:
    """``lines`` are the file's first, and ``names`` are column names to expect.

    ``classes`` are the labels that it may have, or None if it must have some.
    """
    if source.is_zip:
        rows, separator = sheet_rows(source, sheet, Landmarks().holds_data), ""
    elif has_tabs(lines):
        tabs = mode(line.count("\t") for line in lines if "\t" in line)
        rows, separator = _tab_rows(source, tabs), "\t"
    else:
        rows, separator = delimited_rows(source)
    sample = take_sample(source.path, rows)
    index = _find_header(sample, names)
    header = None
    if index is not None:
        header, sample = sample[index], sample[index + 1 :]
        note_preamble(source.path, index, header)
        if separator:
            header = with_row_names(header, sample, Landmarks(), separator)
    width = len(header.cells) if header else _width_without_header(sample, separator)
    if classes is not None and not header and separator == "," and _breaks_at_commas(sample):
        labelled = sum(row.cells[0].strip() in classes for row in sample)
        width = width if 2 * labelled > len(sample) else 1
    if separator and width <= 2 and (width == 1 or _starts_with_label(sample)):
        # All that follows the label is the text, separators and all.
        sample = [_joined(row, width, separator) for row in sample]
        rows = (_joined(row, width, separator) for row in rows)
    return fit_table(source.path, header, sample, rows, separator)


def _tab_rows(source: Source, tabs: int) -> Iterator[Row]:
    """A quotation mark is text, unless it wraps a whole cell as a spreadsheet's would."""
    lines, ahead = enumerate(source.lines(), 1), deque[tuple[int, str]]()
    while taken := ahead.popleft() if ahead else next(lines, None):
        number, text = taken
        if text.count('"') % 2 and (text.startswith('"') or '\t"' in text):
            text = _with_next_lines(text, ahead, lines, tabs)
        text = text.rstrip("\r\n")
        if not text.strip(" \t\xa0\x1a"):
            continue
        if '"' not in text:
            yield Row(number, text.split("\t"))
            continue
        cells = _TAB_CELL.findall("\t" * text.startswith("\t") + text)
        yield Row(number, [plain or quoted[1:-1].replace('""', '"') for quoted, plain in cells])


def _with_next_lines(
    first: str, ahead: deque[tuple[int, str]], lines: Iterator[tuple[int, str]], tabs: int
) -> str:
    """The lines of a row whose quoted cell goes on; ``first`` alone if they would be other rows."""
    seen = first.count("\t")
    for count in range(1, _MOST_LINES_IN_A_CELL):
        if len(ahead) < count:
            if (line := next(lines, None)) is None:
                break
            ahead.append(line)
        text = ahead[count - 1][1]
        seen += text.count("\t")
        if seen > tabs:
            break
        if text.count('"') % 2:
            whole = first + "".join(ahead[index][1] for index in range(count))
            if not _WELL_QUOTED.fullmatch(whole.rstrip("\r\n")):
                break
            for _ in range(count):
                ahead.popleft()
            return whole
    return first


def _find_header(rows: Sequence[Row], names: Collection[str]) -> int | None:
    least = min(mode(map(count_filled, rows)), 2)
    top = rows[:_ROWS_ABOVE_A_HEADER]
    full = [i for i, row in enumerate(top) if count_filled(row) >= least]
    full = [i for i in full if not is_comment(top[i].cells[0]) or top[i].cells[0].strip() == "#"]
    for index in full:
        cells, below = top[index].cells, rows[index + 1 :]
        known = sum(is_header([cell], names) for cell in cells)
        if known > 1:
            return index
        if _recurs(cells, below):
            if index != full[0]:  # The first may be a title with a separator in it.
                break
        elif known and (index == full[0] or len(below) >= _ROWS_TO_JUDGE_BY):
            return index
    if len(rows[0].cells) == 1 and is_header(rows[0].cells, names):
        return 0
    if full and _stands_out(top[full[0]].cells, rows[full[0] + 1 :]):
        return full[0]
    return None


def _recurs(cells: list[str], below: Sequence[Row]) -> bool:
    """Whether a cell is one of the few values of its column, as a label would be."""
    others = [row.cells for row in below if len(row.cells) >= len(cells) and row.cells != cells]
    return any(
        cell.strip() and cell in column and 2 * len(set(column)) <= len(column) + 2
        for cell, column in zip(cells, zip(*others, strict=False), strict=False)
    )


def _stands_out(cells: list[str], below: Sequence[Row]) -> bool:
    """Whether short cells, which never recur, head a column of numbers or of repeated values."""
    if cells == ["0", "1"] or cells == ["", "0", "1"]:  # A data frame without names.
        return True
    if any(len(cell) > _LONGEST_NAME or len(cell.split()) > 3 or is_number(cell) for cell in cells):
        return False
    if _recurs(cells, below) or len(below) < _ROWS_TO_JUDGE_BY:
        return False
    columns = zip(*(row.cells for row in below if len(row.cells) >= len(cells)), strict=False)
    return any(
        all(map(is_number, column)) or 2 * len(set(column)) <= len(column) for column in columns
    )


def _width_without_header(rows: Sequence[Row], separator: str) -> int:
    widths = Counter(len(row.cells) for row in rows)
    width, count = widths.most_common(1)[0]
    is_even = count >= 0.9 * len(rows) and not _breaks_at_commas(rows)
    if is_even or separator != ",":
        return width
    return 2 if _starts_with_label(rows) else 1


def _breaks_at_commas(rows: Sequence[Row]) -> bool:
    """Whether the commas have spaces after them, as in prose."""
    spaced = sum(row.cells[-1].startswith(" ") and len(row.cells) > 1 for row in rows)
    return 2 * spaced > len(rows)


def _starts_with_label(rows: Sequence[Row]) -> bool:
    firsts = [row.cells[0] for row in rows if len(row.cells) > 1]
    is_brief = all(len(cell.split()) <= 1 for cell in firsts)
    return 2 * len(firsts) > len(rows) and (is_brief or 2 * len(set(firsts)) <= len(firsts))


def _joined(row: Row, width: int, separator: str) -> Row:
    cells = row.cells
    if len(cells) <= width:
        return row
    return Row(
        row.line, [*cells[: width - 1], separator.join(cells[width - 1 :]).rstrip(separator)]
    )
