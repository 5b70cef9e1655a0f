"""A file of texts or trees to classify, with or without labels, as a stream."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from zoo.console import warn
from zoo.datasets.brackets import BadTree, Bracketed, look_like_trees, parse_tree, tree_texts
from zoo.datasets.cells import is_number
from zoo.datasets.columns import find_column, quoted, require_column, words
from zoo.datasets.document_tables import (
    LABEL_NAMES,
    TEXT_NAMES,
    has_tabs,
    is_header,
    read_text_table,
)
from zoo.datasets.rows import first_lines
from zoo.datasets.tables import Table
from zoo.datasets.text import Source, open_source
from zoo.errors import InputError

Format = Literal["auto", "table", "lines", "trees"]

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
# Windows-1252 would garble these. Its accents come in ones and twos, and Polish letters would be
# signs such as ³ inside a word.
_NOT_WESTERN = re.compile(
    "[\udc80-\udcff](?=[^\0-\x7f]{3})|[a-z]{2}[\udcb3\udcb9\udcbf]|[\udca3\udcb3\udcb9][a-z]{2}"
)
_ID_WORDS = {"id", "uuid", "url", "link"}
_ID = re.compile(r"\s*(?:https?://\S+|[0-9a-fA-F-]{16,})\s*")
_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:')


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Whatever is left unset is found from it.

    Attributes:
        usual_text_columns, usual_label_column: Names to take if the file has them.
        classes: The labels that a file to predict on may have.
        needs_trees: Plain text will not do.
    """

    input_format: Format = "auto"
    text_column: Sequence[str] = ()
    label_column: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    strict: bool = False
    usual_text_columns: Sequence[str] = ()
    usual_label_column: str | None = None
    classes: Sequence[str] = ()
    needs_trees: bool = False


class Document(NamedTuple):
    """One row. A tree's ``text`` is its words. ``problem`` says why it cannot be used, or is ""."""

    line: int
    cells: list[str]
    text: str
    label: str = ""
    tree: Bracketed | None = None
    problem: str = ""


@dataclass
class DocumentFile:
    """It can be iterated once. ``named`` is false if the column names are made up."""

    path: Path
    columns: list[str]
    text_columns: list[str]
    label_column: str | None
    named: bool
    _documents: Iterator[Document]

    def __iter__(self) -> Iterator[Document]:
        return self._documents


def document_of(
    text: str, is_tree: bool, line: int = 1, cells: Sequence[str] = (), label: str | None = None
) -> Document:
    """Without ``label``, a tree has its root's."""
    if not text.strip():
        return Document(line, list(cells), "", problem="no tree" if is_tree else "no text")
    if not is_tree:
        return Document(line, list(cells), text, label or "")
    try:
        tree = parse_tree(text, line)
    except BadTree as error:
        return Document(line, list(cells), text, problem=str(error))
    label = tree.labels[-1] if label is None else label
    return Document(line, list(cells), " ".join(tree.tokens), label, tree)


@contextlib.contextmanager
def open_documents(path: Path, options: ReadOptions, *, labelled: bool) -> Iterator[DocumentFile]:
    with open_source(path, options.encoding) as source:
        source.not_western = _NOT_WESTERN
        lines = [] if source.is_zip else first_lines(source)
        if not lines and not source.is_zip:
            raise InputError(f"{path} is empty. Check that it was saved or copied in full.")
        names = [*options.text_column, *options.usual_text_columns]
        names += filter(None, [options.label_column, options.usual_label_column])
        kind = _format_of(source, lines, options, names, labelled)
        if kind == "trees":
            yield DocumentFile(path, ["label", "tree"], ["tree"], "label", False, _trees(source))
        elif kind == "lines":
            documents = _lines(source.lines(), options.needs_trees)
            yield DocumentFile(path, ["text"], ["text"], None, False, documents)
        else:
            table = read_text_table(
                source, lines, options.sheet, names, None if labelled else options.classes
            )
            yield _from_table(table, options, labelled)


def _format_of(
    source: Source, lines: list[str], options: ReadOptions, names: list[str], labelled: bool
) -> Format:
    if source.is_zip:
        return "table"
    if options.input_format != "auto":
        return options.input_format
    if _JSON.match("".join(lines[:3])[:1000]):
        raise InputError(f"{source.path} is JSON. Save it as CSV, or as label<TAB>text lines.")
    if options.text_column or options.label_column:
        return "table"
    if look_like_trees(lines):
        return "trees"
    cells = re.split(r"[,;]", lines[0][:1000])
    has_header = cells[1:] and is_header(cells, names) and all(len(c.split()) < 3 for c in cells)
    if has_header and cells[-1].startswith(" "):  # As in prose, so one usual name is not enough.
        has_header = sum(is_header([cell], names) for cell in cells) > 1
    if source.suffix in _TABLE_SUFFIXES or has_tabs(lines) or has_header:
        return "table"
    if options.needs_trees:
        return "trees"
    return "table" if labelled else "lines"


def _trees(source: Source) -> Iterator[Document]:
    for line, text in tree_texts(source.lines()):
        document = document_of(text, True, line)
        yield document._replace(cells=[document.label, re.sub(r"\n\s*", " ", text).strip()])


def _lines(lines: Iterable[str], are_trees: bool) -> Iterator[Document]:
    """A blank line keeps its place, unless only blank ones follow."""
    done = 0
    for number, line in enumerate(lines, 1):
        if text := line.rstrip("\r\n") if line.strip() else "":
            yield from (document_of("", are_trees, gap, [""]) for gap in range(done + 1, number))
            yield document_of(text, are_trees, number, [text])
            done = number


def _from_table(table: Table, options: ReadOptions, labelled: bool) -> DocumentFile:
    if not table.sample:
        raise InputError(f"{table.path} has a header and no rows. Add the texts below it.")
    columns = list(zip(*(row.cells for row in table.sample), strict=True))
    label = None
    if options.label_column:
        label = require_column(table.path, table.columns, options.label_column, "--label-column")
    texts = _text_columns(table, columns, options, label)
    are_trees = len(texts) == 1 and look_like_trees(columns[texts[0]])
    if options.needs_trees and not are_trees:
        raise InputError(
            f"{table.path}, line {table.sample[0].line}: {quoted(columns[texts[0]][:1])} is not a "
            "tree in brackets, such as (3 (2 a) (4 gem)). Parse the texts first, name the trees' "
            "column with --text-column, or use text-cnn."
        )
    if label is None and (labelled or not table.has_header):
        roots = {tuple(cell.split(None, 1)[:1]) for cell in columns[texts[0]]}
        has_own = are_trees and (len(roots) > 1 or len(columns) == 1)
        label = _label_column(table, columns, options, texts, labelled and not has_own)
    names = table.columns
    if not table.has_header and len(texts) == 1:
        names = [{texts[0]: "text", label: "label"}.get(i, name) for i, name in enumerate(names)]

    def documents() -> Iterator[Document]:
        for line, cells, problem in table:
            if problem or (table.has_header and cells == table.columns):
                yield Document(line, cells, "", problem=problem or "the header again")
                continue
            text = "\n".join(cells[index].strip() for index in texts)
            yield document_of(
                text, are_trees, line, cells, None if label is None else cells[label].strip()
            )

    label_name = None if label is None else names[label]
    text_names = [names[index] for index in texts]
    return DocumentFile(table.path, names, text_names, label_name, table.has_header, documents())


def _text_columns(
    table: Table, columns: Sequence[Sequence[str]], options: ReadOptions, label: int | None
) -> list[int]:
    if options.text_column:
        path, names = table.path, table.columns
        return [require_column(path, names, name, "--text-column") for name in options.text_column]
    usual = [find_column(table.columns, name) for name in options.usual_text_columns]
    if usual and None not in usual:
        return [index for index in usual if index is not None]
    if usual[1:]:
        warn(
            f"{table.path} lacks some of {quoted(options.usual_text_columns)}, which training "
            "joined, so one column is read. To name others, give --text-column."
        )
    others = [index for index in range(len(columns)) if index != label] or [0]
    if options.needs_trees:
        others = [index for index in others if look_like_trees(columns[index])] or others
    for name in TEXT_NAMES:
        if (index := find_column(table.columns, name)) is not None and index in others:
            return [index]

    def promise(index: int) -> tuple[bool, int]:
        name = words(table.columns[index])
        is_other = " ".join(name) in LABEL_NAMES or not _ID_WORDS.isdisjoint(name[-1:])
        cells = (
            cell for cell in set(columns[index]) if not (is_number(cell) or _ID.fullmatch(cell))
        )
        return not is_other, sum(map(len, cells))

    return [max(others, key=promise)]


def _label_column(
    table: Table,
    columns: Sequence[Sequence[str]],
    options: ReadOptions,
    texts: list[int],
    is_needed: bool,
) -> int | None:
    for name in filter(None, [options.usual_label_column, *LABEL_NAMES]):
        if (index := find_column(table.columns, name)) is not None and index not in texts:
            return index
    split = find_column(table.columns, "split")
    others = [index for index in range(len(columns)) if index not in (*texts, split)]
    repeating = [i for i in others if 2 * len(set(columns[i])) <= len(columns[i])]
    if len(repeating) == 1:
        return repeating[0]
    if not is_needed:
        return None
    if len(others) == 1:
        return others[0]
    if not others:
        raise InputError(
            f"{table.path}, line {table.sample[0].line}: no label is beside the text. Give "
            "label<TAB>text on each line, or a table with a column for each."
        )
    names = [table.columns[index] for index in repeating or others]
    raise InputError(
        f"{table.path}: the labels could be in {quoted(names)}. Choose with --label-column.",
        flags=["--label-column", names[0]],
    )
