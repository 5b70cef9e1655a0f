"""A file that lists pictures, with or without labels: plain lines, CSV, TSV or a workbook."""

from __future__ import annotations

import functools
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from zoo.console import notice
from zoo.datasets.boxes import find_boxes
from zoo.datasets.cells import is_missing
from zoo.datasets.columns import find_column, fold, quoted, require_column, words
from zoo.datasets.folders import walk
from zoo.datasets.image_items import Item
from zoo.datasets.pictures import SUFFIX
from zoo.datasets.rows import Row, first_lines, is_comment
from zoo.datasets.splits import part_in
from zoo.datasets.tables import Landmarks, Table, read_table
from zoo.datasets.text import Source, open_source
from zoo.errors import InputError

PICTURE_NAME = re.compile(rf".+{SUFFIX}")
_PLAIN_LINE = re.compile(
    rf"\s*+([^\t\",;|]*?{SUFFIX}|[^\t\"]*?{SUFFIX}(?=\t))(?: *\t([^\t]*)| +([^\t ,;|][^\t]*)| *)"
)
_ICDAR_LINE = re.compile(rf'\s*+([^",]*?{SUFFIX}), "(.*)"\s*')
_FILE_WORDS = {"file", "filename", "path", "filepath", "image", "img", "picture", "photo", "id"}
_LABELS_AFTER_ALL = ("none", "-", "?", ".")
_LABEL_NAMES = ("label", "labels", "class", "category", "target", "text", "y")
_TEXT_NAMES = ("text", "transcription", "transcript", "word", "words", "reading", "gt")


class NotAList(InputError):
    """The file is sound, but names no pictures."""


@dataclass(frozen=True)
class ListOptions:
    """``labelled`` is False where labels are not needed, so that unclear ones do no harm.

    ``as_text`` is for transcriptions: NA is a label like any other, and columns may give a box.
    """

    labelled: bool = True
    label_column: str | None = None
    group_column: str | None = None
    encoding: str | None = None
    as_text: bool = False
    box_columns: tuple[str, ...] = ()

    @property
    def names_columns(self) -> bool:
        return bool(self.label_column or self.group_column or self.box_columns)

    def refuse_columns(self, folder: Path) -> None:
        if self.names_columns:
            raise InputError(
                f"{folder} is a folder, and has no columns. Give the list file instead."
            )


def listed_items(path: Path, options: ListOptions) -> list[Item]:
    """An item for each row. Paths are relative to the list's folder."""
    finder = Finder(path)
    with open_source(path, options.encoding) as source:
        if options.as_text and not options.names_columns and _is_icdar(source):
            return list(_icdar_items(source, finder))
        if not options.names_columns and _is_plain(source):
            return list(_plain_items(source, finder))
        return list(_table_items(read_table(source, None, _Landmarks()), finder, options))


def _is_plain(source: Source) -> bool:
    """Whether lines are a path and, after a tab or spaces, a label in which quotes are text."""
    if source.is_zip:
        return False
    lines = first_lines(source)
    found = [match for line in lines if (match := _PLAIN_LINE.fullmatch(line))]
    labels = [match[2] or match[3] or "" for match in found]
    is_quoted = all(len(label) > 1 and label[0] == label[-1] == '"' for label in labels)
    names_a_split = any("split" in words(line)[1:] for line in lines[:1] if "\t" in line)
    # A spreadsheet doubles the quotes within a quoted cell.
    is_quoted |= any(re.fullmatch(r'"[^"]*"".*"', label) for label in labels)
    return 2 * len(found) >= len(lines) and not is_quoted and not names_a_split


def _is_icdar(source: Source) -> bool:
    """Its labels are in quotes, within which a backslash escapes. CSV doubles a quote instead."""
    lines = [] if source.is_zip else first_lines(source)
    found = [match[2] for match in map(_ICDAR_LINE.fullmatch, lines) if match]
    return 0 < len(found) == len(lines) and not any(re.search(r'(?<!\\)"', own) for own in found)


def _icdar_items(source: Source, finder: Finder) -> Iterator[Item]:
    for number, line in enumerate(source.lines(), 1):
        if match := _ICDAR_LINE.fullmatch(line):
            label = re.sub(r'\\(["\\])', r"\1", match[2])
            yield finder.item(match[1], number)._replace(label=label or None)
        elif line.strip():
            problem = f'line {number} of {source.path} is not a path, a comma and "text"'
            yield Item(line.strip()[:200], problem=problem)


def _plain_items(source: Source, finder: Finder) -> Iterator[Item]:
    started = False
    for number, line in enumerate(source.lines(), 1):
        text = line.rstrip("\r\n\x1a").rstrip("\t")
        if match := _PLAIN_LINE.fullmatch(text):
            started = True
            yield finder.item(match[1], number)._replace(label=match[2] or match[3] or None)
        elif text.strip() and not is_comment(text):
            first = re.split(r"\s", text.strip())[0]
            if not (started or re.search(SUFFIX, text) or not finder.item(first, number).problem):
                continue  # A title or a header.
            problem = f"line {number} of {source.path} is not a picture's path and a label"
            yield Item(text.strip()[:200], problem=problem)


class _Landmarks(Landmarks):
    def is_column_name(self, cell: str) -> bool:
        return len(words(cell)) < 3 and bool({*_FILE_WORDS, *_LABEL_NAMES} & set(words(cell)))

    def first_record(self, rows: Sequence[Row]) -> int | None:
        return next((at for at, row in enumerate(rows) if any(map(_is_picture, row.cells))), None)

    def holds_data(self, rows: Sequence[Row]) -> bool:
        return self.first_record(rows) is not None or super().holds_data(rows)


def _table_items(table: Table, finder: Finder, options: ListOptions) -> Iterator[Item]:
    path, columns = table.path, table.columns
    file = _file_column(table, finder)
    split = _split_column(table)
    group = None
    if options.group_column:
        group = require_column(path, columns, options.group_column, "--group-column")
    boxes = find_boxes(table, options.box_columns) if options.as_text else None
    taken = {file, split, group, *(boxes.columns if boxes else ())}
    label = _label_column(table, options, taken) if options.labelled else None
    for line, cells, fault in table:
        item, problem = finder.item(cells[file], line), fault
        part = None if split is None else part_in(cells[split])
        if options.labelled and split is not None and part is None:
            problem = problem or f"the split {cells[split]!r:.40} is not train, valid or test"
        box, fault_in_box = boxes.read(cells) if boxes else (None, "")
        problem = problem or fault_in_box
        yield item._replace(
            label=None if label is None else _label(cells[label], options.as_text),
            box=box,
            part=part,
            group=None if group is None else cells[group].strip() or None,
            problem=f"line {line} of {path}: {problem}" if problem else item.problem,
        )


def _file_column(table: Table, finder: Finder) -> int:
    columns, rows = range(len(table.columns)), table.sample[:50]
    counts = [
        sum(
            _is_picture(row.cells[at]) * (1 + os.path.isfile(finder.beside(row.cells[at])))
            for row in rows
        )
        for at in columns
    ]
    if not any(counts):  # Kaggle's lists leave the suffix out.
        counts = [
            sum(not finder.item(row.cells[at], 0).problem for row in rows)
            if _FILE_WORDS & set(words(table.columns[at]))
            else 0
            for at in columns
        ]
    if not any(counts):
        raise NotAList(
            f"{table.path} lists no pictures. Give a path and a label on each line, such as "
            "photos/1.jpg,cat. Paths start from the list's own folder."
        )
    return counts.index(max(counts))


def _split_column(table: Table) -> int | None:
    if (split := find_column(table.columns, "split")) is not None:
        return split
    for at in range(len(table.columns) if len(table.columns) > 2 else 0):
        values = [value for row in table.sample if (value := fold(row.cells[at]))]
        named = sum(part_in(value) is not None for value in values)
        if named > 0.8 * len(values) and find_column(_LABEL_NAMES, table.columns[at]) is None:
            return at
    return None


def _label_column(table: Table, options: ListOptions, taken: set[int | None]) -> int | None:
    if options.label_column:
        return require_column(table.path, table.columns, options.label_column, "--label-column")
    others = [at for at in range(len(table.columns)) if at not in taken]
    if len(others) > 1 and table.has_header and table.columns[0] in ("column_1", "Unnamed: 0"):
        others = [at for at in others if at]  # The row numbers of R or pandas.
    named = [at for at in others if fold(table.columns[at]) in _LABEL_NAMES]
    if options.as_text:
        named = [at for at in named if fold(table.columns[at]) in ("label", "labels")]
        named = [at for at in others if fold(table.columns[at]) in _TEXT_NAMES] or named
        if len(named) == 1 < len(others):
            notice(f"{table.path}: the text is in the column {table.columns[named[0]]!r}.")
    if len(named or others) > 1:
        choices = [table.columns[at] for at in named or others]
        raise InputError(
            f"{table.path} has several columns that could hold the labels: {quoted(choices)}. "
            "Name one with --label-column.",
            flags=["--label-column", choices[0]],
        )
    return next(iter(named or others), None)


def _label(cell: str, as_text: bool) -> str | None:
    if as_text:
        return re.sub(r'^="([^"]*)"$', r"\1", cell) or None  # So Excel is kept from dropping zeros.
    return None if is_missing(cell) and fold(cell) not in _LABELS_AFTER_ALL else cell


def _is_picture(cell: str) -> bool:
    return PICTURE_NAME.fullmatch(cell.strip()) is not None


class Finder:
    """Finds a listed picture by its path, or else by its name anywhere under the list's folder."""

    def __init__(self, path: Path) -> None:
        self._list = path
        self._folder = os.fspath(path.parent) if path.is_file() else ""  # A pipe has none.
        self._search = functools.cache(self._only_match)  # A name may have thousands of bearers.

    def beside(self, cell: str) -> str:
        return os.path.normpath(os.path.join(self._folder, cell.strip().replace("\\", "/")))

    def item(self, cell: str, line: int) -> Item:
        path, place = self.beside(cell), f"line {line} of {self._list}"
        if not cell.strip():
            return Item("", problem=f"{place} names no picture")
        if os.path.isfile(path):
            return Item(path)
        name, what = self._search(_key(cell.strip().replace("\\", "/")))
        return Item(self.beside(name)) if name else Item(path, problem=f"{what} ({place})")

    def _only_match(self, ending: str) -> tuple[str, str]:
        """The picture whose path ends so, or else "" and why there is none."""
        found = self._by_ending.get(ending, [])
        if len(found) > 1:  # As in train.csv, beside train/ and test/.
            stem = self._list.name.partition(".")[0]
            found = [name for name in found if stem in name.split("/")[:-1]] or found
        if len(found) == 1:
            return found[0], ""
        return "", f"could be {quoted(found, 3)}" if found else "does not exist"

    @functools.cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """Each picture, under every ending of its path, with and without the suffix."""
        found: dict[str, list[str]] = {}
        try:
            names = walk(Path(self._folder))[0] if self._folder else []
        except InputError:
            return found
        for name in filter(PICTURE_NAME.fullmatch, names):
            steps = PurePosixPath(_key(name)).parts
            for ending in ("/".join(steps[start:]) for start in range(len(steps))):
                for key in ending, ending.rpartition(".")[0]:
                    found.setdefault(key, []).append(name)
        return found


def _key(name: str) -> str:
    """Lists come from systems that ignore case, and from macOS, which decomposes accents."""
    return unicodedata.normalize("NFC", name).casefold().removeprefix("./")
