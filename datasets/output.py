"""Writing a table of results, a row at a time, as CSV, TSV or JSON lines."""

from __future__ import annotations

import contextlib
import csv
import gzip
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from pathlib import Path

from zoo.console import printable
from zoo.datasets.cells import is_number
from zoo.datasets.columns import unique_names
from zoo.datasets.text import plain_suffix
from zoo.errors import InputError
from zoo.files import atomic_writer

__all__ = [
    "Results",
    "check_not_an_input",
    "open_results",
    "open_text",
    "separator_of",
    "unique_names",
]

Value = str | float | int | None

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".jsonl": None}
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")


class Results:
    """An open table. ``separator`` None means JSON lines."""

    def __init__(
        self, emit: Callable[[str], object], columns: Sequence[str], separator: str | None
    ) -> None:
        self._emit = emit
        self._columns = unique_names((), columns)
        self._csv = csv.writer(_UnixLines(emit), delimiter=separator) if separator else None
        if self._csv:
            self.write(self._columns)

    def write(self, values: Sequence[Value]) -> None:
        """Add a row, with one value for each column. None and NaN are written as empty."""
        if len(values) != len(self._columns):
            raise ValueError(f"{len(values)} values for {len(self._columns)} columns")
        if self._csv:
            self._csv.writerow(map(_cell, values))
        else:
            record = dict(zip(self._columns, map(_json_value, values), strict=True))
            self._emit(json.dumps(record, ensure_ascii=False) + "\n")


@contextlib.contextmanager
def open_results(path: Path | None, columns: Sequence[str]) -> Iterator[Results]:
    """Write to standard output, or to ``path`` once complete, in the format its suffix names."""
    if path is None:
        yield Results(_standard_output(), columns, ",")
        sys.stdout.flush()
        return
    separator = separator_of(path, "--out")
    with atomic_writer(path) as stream, contextlib.ExitStack() as stack:
        write: Callable[[bytes], object] = stream.write
        if path.suffix.lower() == ".gz":
            write = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0)).write
        yield Results(_in_utf8(write), columns, separator)


def separator_of(path: Path, flag: str) -> str | None:
    """That of the format which its suffix names. ``flag`` is the one that gave it."""
    suffix = plain_suffix(path)
    if suffix not in _SEPARATORS:
        raise InputError(
            f"Cannot write {path}: results are not saved as {suffix}. Give {flag} a name that ends "
            "in .csv, .tsv or .jsonl, with .gz after it if you wish."
        )
    return _SEPARATORS[suffix]


@contextlib.contextmanager
def open_text(path: Path | None) -> Iterator[Callable[[str], object]]:
    """Write UTF-8 to ``path`` once complete, or to standard output as it comes."""
    if path is not None:
        with atomic_writer(path) as stream:
            yield _in_utf8(stream.write)
        return
    is_terminal, emit = sys.stdout.isatty(), _standard_output()

    def write(text: str) -> None:
        emit("\t".join(map(printable, text.split("\t"))) if is_terminal else text)
        sys.stdout.flush()

    yield write


def check_not_an_input(out: Path | None, inputs: Sequence[Path]) -> None:
    if out and any(os.path.isfile(p) and os.path.isfile(out) and out.samefile(p) for p in inputs):
        raise InputError(f"--out {out} is one of the inputs. Choose another name.")


def _standard_output() -> Callable[[str], object]:
    sys.stdout.flush()
    # Beneath the text layer, whose encoding and line ends depend on the platform.
    buffer = getattr(sys.stdout, "buffer", None)
    return _in_utf8(buffer.write) if buffer else sys.stdout.write


class _UnixLines:
    """Ends lines with LF. Told to do so itself, csv would leave a CR in a cell unquoted."""

    def __init__(self, emit: Callable[[str], object]) -> None:
        self._emit = emit

    def write(self, line: str) -> None:
        self._emit(line[:-2] + "\n")


def _in_utf8(write: Callable[[bytes], object]) -> Callable[[str], object]:
    return lambda text: write(text.encode("utf-8", "backslashreplace"))


def _cell(value: Value) -> str:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) and not _is_harmless(value) else value
    if value is None or value != value:
        return ""
    return str(int(value)) if isinstance(value, Integral) else f"{value:.7g}"


def _is_harmless(text: str) -> bool:
    return text.strip() in ("", "-", "+") or ("=" not in text and is_number(text))


def _json_value(value: Value) -> Value:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Integral):
        return int(value)
    return float(f"{value:.7g}") if math.isfinite(value) else None
