"""Which pictures a path stands for, and the text in each."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from zoo.console import counted, listed, notice, warn
from zoo.datasets import see_files
from zoo.datasets.alphabet import tidy
from zoo.datasets.folders import walk
from zoo.datasets.image_files import list_images, split_folders
from zoo.datasets.image_items import Item
from zoo.datasets.image_lists import PICTURE_NAME, ListOptions
from zoo.datasets.see_files import SEEOptions
from zoo.datasets.splits import TRAIN, part_named
from zoo.datasets.text import open_source, plain_suffix
from zoo.errors import InputError

MAX_LABEL_LENGTH = 1000
_USUAL_LIST = re.compile(r"(labels?|metadata|gt)\.(csv|tsv|txt|xlsx)(\.gz)?", re.IGNORECASE)
_CURRICULUM = re.compile(r"[^/]*curricul[^/]*\.json", re.IGNORECASE)
_TABLE = re.compile(r".*\.(csv|tsv|xlsx)(\.gz)?", re.IGNORECASE)
_SIDE_FILE = ".gt.txt"
_LINE_BREAK = re.compile(r"[\n\r\v\f\x85\u2028\u2029]")
_SPREADSHEET_S = re.compile(r'\d[.,]\d+[Ee]\+\d\d|\d\d?:\d\d:00|\d{4}-\d\d-\d\d|"\d+,[\d.]+"')
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def list_transcribed(path: Path, options: ListOptions, see: SEEOptions) -> list[Item]:
    """Each with a label or a problem. Never none."""
    items = [_checked(item) for item in _items(path, options, see)]
    if not any(item.label is not None for item in items) and (
        not items or any(item.problem == "no label" for item in items)
    ):
        raise InputError(
            f"The pictures in {path} have no text. Add a labels.tsv with a path, a tab and the "
            f"text on each line, or put a NAME{_SIDE_FILE} beside each picture."
        )
    if spoiled := [item for item in items if _SPREADSHEET_S.fullmatch(item.label or "")]:
        warn(
            f"{counted(len(spoiled), 'label')} may have been changed by a spreadsheet, such as "
            f"{spoiled[0].label!r} of {spoiled[0].name}. Format that column as text, and check it."
        )
    return items


def list_unlabelled(path: Path, options: ListOptions) -> list[Item]:
    """For predicting: a folder stands for all its pictures, and a list for those that it names."""
    if _is_ground_truth(path, options):
        return list(
            see_files.ground_truth_items(path, SEEOptions(encoding=options.encoding), False)
        )
    return list_images(path, options)


def _is_ground_truth(path: Path, options: ListOptions) -> bool:
    is_text = path.is_file() and plain_suffix(path) in (".csv", ".tsv", ".txt")
    return is_text and see_files.is_ground_truth(path, options.encoding)


def _items(path: Path, options: ListOptions, see: SEEOptions) -> list[Item]:
    if path.is_dir():
        return _folder_items(path, options, see)
    if plain_suffix(path) == ".json":
        return _curriculum_items(path, options, see)
    if PICTURE_NAME.fullmatch(path.name):
        return [
            _with_side_file(
                Item(os.path.normpath(path)), _by_name(path.parent.glob("*")), options.encoding
            )
        ]
    if _is_ground_truth(path, options):
        return list(see_files.ground_truth_items(path, see))
    return list_images(path, options)


def _curriculum_items(path: Path, options: ListOptions, see: SEEOptions) -> list[Item]:
    items, seen = [], set()
    for file, part, level in see_files.curriculum(path):
        inside = walk(file)[0] if file.is_dir() else []
        if plain_suffix(file) == ".json" or any(map(_CURRICULUM.fullmatch, inside)):
            raise InputError(f"{path} names {file}, but a curriculum cannot hold another.")
        if (file, part) not in seen:
            seen.add((file, part))
            items += [own._replace(part=part, level=level) for own in _items(file, options, see)]
    return items


def _folder_items(root: Path, options: ListOptions, see: SEEOptions) -> list[Item]:
    files = walk(root)[0]
    if curricula := [name for name in files if _CURRICULUM.fullmatch(name)]:
        notice(f"{root}: the pictures and their text are those that {curricula[0]} leads to.")
        return _curriculum_items(root / curricula[0], options, see)
    pictures = [name for name in files if PICTURE_NAME.fullmatch(name)]
    sides = _by_name([root / name for name in files if _is_side_file(name)])
    if not (lists := _lists(root, files, has_side_files=bool(sides))):
        options.refuse_columns(root)
        if not pictures:
            return list_images(root, options)
    beside = [
        _with_side_file(Item(os.path.normpath(root / name), part=part), sides, options.encoding)
        for part, names, _ in split_folders(root, pictures if sides or not lists else [])
        for name in names
    ]
    if not lists:
        return beside
    notice(f"{root}: the pictures and their text are those in {listed(lists.values(), 5)}.")
    items: list[Item] = []
    for part, name in lists.items():
        taken = {item.file for item in items} if part is None else set()
        own = [item for item in _items(root / name, options, see) if item.file not in taken]
        items += [item._replace(part=part) if item.part is None else item for item in own]
    labels = {item.file: tidy(item.label or "") for item in items}
    beside = [item for item in beside if item.label]
    if other := next(
        (i for i in beside if labels.get(i.file, "") not in ("", tidy(i.label or ""))), None
    ):
        raise InputError(
            f"{other.file} has one text in its {_SIDE_FILE} file and another in "
            f"{listed(lists.values())}. Give that list as the data, or move it out of {root}."
        )
    items += [item for item in beside if item.file not in labels]
    if (unlisted := len(pictures) - len({item.file for item in items if not item.problem})) > 0:
        notice(f"{root}: passed over {counted(unlisted, 'picture')} that no usable row names.")
    # With only one part, a folder's name is no reason to keep all of it out of training.
    is_alone = len({item.part for item in items}) == 1 and unlisted <= 0
    return [item._replace(part=None) for item in items] if is_alone else items


def _lists(root: Path, files: Sequence[str], has_side_files: bool) -> dict[int | None, str]:
    """For each part, and last for none: the list nearest the top, by a usual name if any."""
    ranked: dict[int | None, list[tuple[int, bool, str]]] = {}
    for name in files:
        last, part = name.rpartition("/")[2], part_named(name)
        is_usual = bool(_USUAL_LIST.fullmatch(last))
        is_table = _TABLE.fullmatch(last) and (part is not None or not has_side_files)
        names_a_part = part_named(last) is not None and last.lower().endswith(".txt")
        if (is_usual or is_table or (names_a_part and not has_side_files)) and not _is_side_file(
            name
        ):
            ranked.setdefault(part, []).append((name.count("/"), not is_usual, name))
    if TRAIN in ranked:
        ranked.pop(None, None)
    chosen = {}
    for part in sorted(ranked, key=lambda part: part is None):
        top = min(ranked[part])[:2]
        best = [name for *rank, name in ranked[part] if tuple(rank) == top]
        if best[1:]:
            raise InputError(
                f"{root} holds several lists: {listed(best, 5)}. Name one as the data."
            )
        chosen[part] = best[0]
    return chosen


def _is_side_file(name: str) -> bool:
    return name.lower().endswith(_SIDE_FILE)


def _by_name(side_files: Iterable[Path]) -> dict[str, Path]:
    """By their exact paths, and by those in lower case behind a NUL."""
    paths = {os.path.normpath(file): file for file in side_files if _is_side_file(file.name)}
    return {f"\0{name.casefold()}": file for name, file in paths.items()} | paths


def _with_side_file(item: Item, sides: dict[str, Path], encoding: str | None) -> Item:
    """a.gt.txt or a.png.gt.txt serves a.png, and OCRopus's a.bin.png and a.nrm.png."""
    stem = item.file.rpartition(".")[0]
    stems = item.file, stem, re.sub(r"\.(bin|nrm|raw)$", "", stem)
    names = [each + _SIDE_FILE for each in stems]
    names += [f"\0{name.casefold()}" for name in names]
    if not (file := next((sides[name] for name in names if name in sides), None)):
        return item
    try:
        with open_source(file, encoding) as source:
            lines = filter(str.strip, source.lines())
            return item._replace(label=next(lines, "") + next(lines, "") or None)
    except InputError as error:
        return item._replace(problem=str(error).rstrip("."))


def _checked(item: Item) -> Item:
    label = None if item.label is None else tidy(item.label)
    if label is None or (item.label and not label):
        return item._replace(label=None, problem=item.problem or "no label")
    problem = ""
    if len(label) > MAX_LABEL_LENGTH:
        problem = f"a label of more than {MAX_LABEL_LENGTH:,} characters"
    elif _LINE_BREAK.search(label):
        problem = "a label of several lines"
    elif _CONTROL.search(label):
        problem = "a tab or a control character in the label"
    return item._replace(label=label, problem=item.problem or problem)
