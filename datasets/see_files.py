"""The ground-truth, character-map and curriculum files of SEE's own code."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from zoo.console import notice
from zoo.datasets.image_items import Item
from zoo.datasets.image_lists import Finder
from zoo.datasets.splits import PART_SPELLINGS
from zoo.datasets.text import open_source
from zoo.errors import InputError

_HEADER = re.compile(r'\s*"?([1-9][0-9]{0,3})"?[\t ]+"?([1-9][0-9]{0,3})"?\s*')
_BLANK = 9250  # The code point that SEE's maps give the blank.
_MAX_JSON_CHARACTERS = 5_000_000


class SEEOptions(NamedTuple):
    char_map: Path | None = None
    blank_label: int | None = None
    encoding: str | None = None


def is_ground_truth(path: Path, encoding: str | None) -> bool:
    """Its first line gives the regions in a picture and the characters in a region."""
    with open_source(path, encoding) as source:
        if source.is_zip:
            return False
        lines = filter(str.strip, source.lines())
        first, second = next(lines, ""), next(lines, "")
    return bool(_HEADER.fullmatch(first)) and "\t" in second


def ground_truth_items(path: Path, options: SEEOptions, labelled: bool = True) -> Iterator[Item]:
    """A label is its regions' texts, with spaces between."""
    with open_source(path, options.encoding) as source:
        rows = [
            (number, line.rstrip("\r\n\t").split("\t"))
            for number, line in enumerate(source.lines(), 1)
            if line.strip()
        ]
    regions, length = map(int, re.findall(r"[0-9]+", " ".join(rows.pop(0)[1])))
    # A file of text lines has the word itself, where the others have a class in each cell.
    counts = [len(" ".join(own[1:]).split()) for _, own in rows]
    has_classes = 2 * counts.count(regions * length) > len(rows) or any(own[2:] for _, own in rows)
    has_words = not (labelled and has_classes)
    characters, finder = {} if has_words else _characters(path, options), Finder(path)
    for number, (file, *rest) in rows:
        item, place = finder.item(file.strip('"'), number), f"line {number} of {path}"
        cells = rest if has_words else " ".join(rest).split()
        if has_words:
            yield item._replace(label=cells[0] if cells else None)
        elif len(cells) != regions * length:
            yield item._replace(problem=f"{place} has {len(cells)} classes, not {regions * length}")
        elif strangers := [cell for cell in cells if cell not in characters]:
            yield item._replace(
                problem=f"{place}: no class {strangers[0]:.20} in the character map"
            )
        else:
            letters = [characters[cell] for cell in cells]
            texts = ("".join(letters[at : at + length]) for at in range(0, len(cells), length))
            yield item._replace(label=" ".join(filter(None, texts)))


def curriculum(path: Path) -> list[tuple[Path, int, int]]:
    """Each file, with its part and its level. Paths start from this file's folder."""
    levels = _json(path)
    parts = PART_SPELLINGS
    if not (
        isinstance(levels, list)
        and levels
        and all(
            isinstance(own, dict) and "train" in own and own.keys() <= parts.keys()
            for own in levels
        )
    ):
        raise InputError(
            f'{path} is not a curriculum. Write [{{"train": "easy.csv", "validation": '
            '"easy_valid.csv"}, ...], with the easiest first.'
        )
    return [
        (path.parent / str(own[name]).replace("\\", "/"), part, level)
        for level, own in enumerate(levels)
        for name, part in parts.items()
        if own.get(name)
    ]


def _characters(path: Path, options: SEEOptions) -> dict[str, str]:
    """By class, with "" for the blank."""
    file = options.char_map
    if file is None:
        nearby = (sorted(own.glob("*char*map*.json")) for own in path.resolve().parents[:2])
        found = next(filter(None, nearby), [])
        if len(found) != 1:
            raise InputError(
                f"{path} gives its labels as numbers of classes. Name the JSON file that says "
                "which character each is, with --char-map."
            )
        notice(f"{path}: the characters are those of {(file := found[0])}.")
    try:
        points = {str(int(key)): value for key, value in _json(file).items()}
        characters = {key: "" if own == _BLANK else chr(own) for key, own in points.items()}
        "".join(characters.values()).encode()
    except InputError:
        raise
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise InputError(
            f'{file} is not a character map. Write {{"0": 9250, "1": 49, ...}}: each class and '
            "its character's Unicode number."
        ) from None
    if options.blank_label is not None or "" not in characters.values():
        characters[str(options.blank_label or 0)] = ""
    return characters


def _json(path: Path) -> Any:
    text = io.StringIO()
    with open_source(path) as source:
        for line in source.lines():
            text.write(line)
            if text.tell() > _MAX_JSON_CHARACTERS:
                raise InputError(f"{path} is past the limit, {_MAX_JSON_CHARACTERS:,} characters.")
    try:
        return json.loads(text.getvalue())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from None
