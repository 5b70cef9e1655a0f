"""The raw rows of one sheet of an xlsx workbook. No formula or macro is ever run."""

from __future__ import annotations

import contextlib
import datetime as dt
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from zoo.console import notice, warn
from zoo.datasets.columns import find_column, quoted
from zoo.datasets.rows import Row
from zoo.datasets.text import Source, refuse_piles_of_marks
from zoo.errors import InputError

MAX_UNPACKED_BYTES = 4 << 30
MAX_EXPANSION = 200  # Real workbooks unpack to between 5 and 30 times their size.
_ZEROS = re.compile(r"0{1,30}(?:\.(0{1,30}))?")
_MAX_SHEET_ROWS = 1 << 20  # Excel's own limit.


def sheet_rows(
    source: Source, sheet: str | None, holds_data: Callable[[list[Row]], bool]
) -> Iterator[Row]:
    """The rows that are not blank. Without ``sheet``, the one that ``holds_data`` is read."""
    with _parsing(source.path):
        _check_archive(source)
        sheets = _load(source, data_only=True)
    if sheet is not None:
        return _rows(source, sheets[_named_sheet(source.path, list(sheets), str(sheet))])
    names = [name for name in sheets if sheets[name].sheet_state == "visible"]
    if len(names) > 1:
        samples = {name: list(islice(_rows(source, sheets[name], True), 60)) for name in names}
        filled = [name for name in names if samples[name]]
        names = [name for name in filled if holds_data(samples[name])] or filled
        if len(names) > 1:
            raise InputError(
                f"{source.path} has several sheets with data: {quoted(names, 20)}. "
                "Choose one with --sheet.",
                flags=["--sheet", names[0]],
            )
        if len(filled) > 1:
            notice(f"{source.path}: reading the sheet {names[0]!r}.")
    return _rows(source, sheets[names[0]]) if names else iter(())


def _check_archive(source: Source) -> None:
    members = zipfile.ZipFile(source.stream).infolist()
    if not any(member.filename.startswith("xl/") for member in members):
        raise InputError(
            f"{source.path} is not an .xlsx workbook. If it is a ZIP archive, unpack it; "
            "if it is another kind of spreadsheet, save it as .xlsx or CSV."
        )
    unpacked = sum(member.file_size for member in members)
    packed = source.stream.seek(0, 2)
    if unpacked > min(MAX_UNPACKED_BYTES, MAX_EXPANSION * packed + (16 << 20)):
        raise InputError(
            f"{source.path} unpacks to {unpacked >> 20:,} MiB, past the limit of "
            f"{MAX_UNPACKED_BYTES >> 30} GiB or {MAX_EXPANSION} times its size. Save it as CSV."
        )


def _load(source: Source, *, data_only: bool) -> dict[str, Any]:
    import openpyxl

    book = openpyxl.load_workbook(
        source.stream, read_only=True, data_only=data_only, keep_links=False
    )
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs record a wrong extent, which would hide rows.
    return {sheet.title: sheet for sheet in book.worksheets}


def _named_sheet(path: Path, names: list[str], wanted: str) -> str:
    index = find_column(names, wanted)
    if index is not None:
        return names[index]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(
        f"{path} has no sheet {wanted!r}. Give --sheet a number from 1 to {len(names)}, "
        f"or one of: {quoted(names, 20)}."
    )


def _rows(source: Source, sheet: Any, glance: bool = False) -> Iterator[Row]:
    formulas = _Formulas(source, sheet.title)
    rows = enumerate(sheet.iter_rows(), 1)
    while True:
        with _parsing(source.path):  # Left before each yield, since it changes warning filters.
            number, cells = next(rows, (0, ()))
            texts = [_zero_padded(cell) or _text(cell.value) for cell in cells]
            for index, cell in enumerate(() if glance else cells):
                if cell.value is None and cell.data_type == "n" and hasattr(cell, "row"):
                    texts[index] = formulas.at(number, index)
        if not number:
            return
        if number > _MAX_SHEET_ROWS:
            raise InputError(
                f"{source.path}: the sheet {sheet.title!r} goes past the limit of "
                f"{_MAX_SHEET_ROWS:,} rows. Save it as CSV."
            )
        while texts and not texts[-1].strip():
            texts.pop()
        if texts:
            refuse_piles_of_marks(" ".join(texts).replace("\n", " "), source.path, number)
            yield Row(number, texts)


class _Formulas:
    """Tells a formula that was never calculated from a blank cell, by a second, lazy reading."""

    def __init__(self, source: Source, title: str) -> None:
        self._source, self._title = source, title
        self._rows: Iterator[tuple[Any, ...]] | None = None
        self._number = 0
        self._values: tuple[Any, ...] = ()
        self._warned = False

    def at(self, number: int, index: int) -> str:
        if self._rows is None:
            self._rows = _load(self._source, data_only=False)[self._title].values
        while self._number < number:
            self._number, self._values = self._number + 1, next(self._rows)
        formula = self._values[index]
        if formula is None:
            return ""
        if not self._warned:
            self._warned = True
            warn(
                f"{self._source.path}, row {number}: formulas have no saved values and are read as "
                "text. To calculate them, open the workbook in a spreadsheet and save it."
            )
        return formula if isinstance(formula, str) else getattr(formula, "text", None) or "="


def _zero_padded(cell: Any) -> str:
    """007 or 12.50, which a sheet keeps as a number and a format. No digit is ever rounded away."""
    if type(cell.value) not in (int, float) or not (shown := _ZEROS.fullmatch(cell.number_format)):
        return ""
    text = f"{cell.value:0{len(shown[0])}.{len(shown[1] or '')}f}"
    return text if float(text) == cell.value else ""


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, dt.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


@contextlib.contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles and extensions.
            yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:  # openpyxl lets through whatever its ZIP and XML readers raise.
        raise InputError(
            f"{path} is cut short, damaged or not an .xlsx workbook. "
            "Copy it again, or save it afresh as .xlsx or CSV."
        ) from error
