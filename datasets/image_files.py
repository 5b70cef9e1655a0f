"""Which pictures a path stands for, and what it says of their labels and parts."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from zoo.console import counted, listed, notice, warn
from zoo.datasets.columns import words
from zoo.datasets.folders import walk
from zoo.datasets.image_arrays import NUMPY_NAME, array_items, is_array_file
from zoo.datasets.image_items import Item
from zoo.datasets.image_lists import PICTURE_NAME, ListOptions, NotAList, listed_items
from zoo.datasets.pictures import FORMAT_NAMES, BadPicture, open_picture
from zoo.datasets.splits import PART_SPELLINGS, TEST, VALID, part_named
from zoo.errors import InputError

_LIST_NAME = re.compile(r"(labels?|metadata)\.(csv|tsv|txt|xlsx)(\.gz)?", re.IGNORECASE)
_ARCHIVE_NAME = re.compile(r".*\.(zip|tar|tgz|tar\.\w+|7z|rar)", re.IGNORECASE)
_PICKLED_CIFAR = re.compile(r"data_batch_\d+|test_batch")

_PART_WORDS = PART_SPELLINGS | {"eval": VALID, "holdout": TEST}

Steps = list[str]


def list_images(path: Path, options: ListOptions, bit_depth: int | None = None) -> list[Item]:
    """The pictures in a folder, a list, an array file or one picture's file. Never none."""
    if not path.exists() and not PICTURE_NAME.fullmatch(path.name):
        raise InputError(f"{path} does not exist. Check the name and the folder.")
    if _ARCHIVE_NAME.fullmatch(path.name) and not path.is_dir():
        raise InputError(f"{path} is an archive. Unpack it, and name the folder.")
    if _PICKLED_CIFAR.fullmatch(path.name):
        raise _pickled(path)
    if path.is_dir():
        items = _folder_items(path, options, bit_depth)
    elif is_array_file(path.name):
        items = array_items(path, bit_depth)
    elif PICTURE_NAME.fullmatch(path.name) or _opens_as_picture(path):
        items = [Item(str(path))]
    else:
        items = listed_items(path, options)
    if not items:
        raise _no_pictures(path, [])
    return items


def _opens_as_picture(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with open(path, "rb") as stream:
            return bool(open_picture(stream))
    except (BadPicture, OSError):
        return False


def _folder_items(root: Path, options: ListOptions, bit_depth: int | None) -> list[Item]:
    files, _ = walk(root)
    pictures = [name for name in files if PICTURE_NAME.fullmatch(name)]
    arrays = _array_files(root, files, has_pictures=bool(pictures))
    if arrays:
        return [item for name in arrays for item in array_items(root / name, bit_depth)]
    if not pictures:
        raise _no_pictures(root, files)
    for name in filter(_LIST_NAME.fullmatch, files if options.labelled else ()):
        if name.lower().startswith("label") and _names_classes(root / name, pictures, options):
            continue
        notice(f"{root}: the pictures and their labels are those that {name} lists.")
        return listed_items(root / name, options)
    options.refuse_columns(root)
    if others := [name for name in files if not PICTURE_NAME.fullmatch(name)]:
        skipped = counted(len(others), "file")
        notice(f"{root}: passed over {skipped} not named as pictures are: {listed(others, 5)}.")
    prefix = "" if root == Path() else f"{root}/".replace("//", "/")
    if not options.labelled:
        return [Item(prefix + name) for name in pictures]
    return [
        Item(prefix + name, _label(steps), part)
        for part, names, paths in split_folders(root, pictures)
        for name, steps in zip(names, _unwrapped(paths), strict=True)
    ]


def _names_classes(path: Path, pictures: Sequence[str], options: ListOptions) -> bool:
    """A labels.txt beside class folders often holds just their names."""
    try:
        items = listed_items(path, ListOptions(labelled=False, encoding=options.encoding))
    except NotAList:
        return any("/" in name for name in pictures)
    return not items


def _array_files(root: Path, files: Sequence[str], has_pictures: bool) -> list[str]:
    """IDX and CIFAR files count even beside pictures, which then illustrate their README."""
    present = set(files)
    arrays = [
        name
        for name in files
        if is_array_file(name.rpartition("/")[2])
        and not (name.endswith(".gz") and name.removesuffix(".gz") in present)
        and not (has_pictures and NUMPY_NAME.fullmatch(name))
    ]
    families = {
        (name.rpartition("/")[0], *(word for word in words(name) if not _varies(word)))
        for name in arrays
    }
    if len(families) > 1:
        raise InputError(
            f"{root} holds more than one set of pictures: {listed(arrays, 6)}. Name one file, or "
            "keep one set in a folder."
        )
    return arrays


def _varies(word: str) -> bool:
    return word.isdigit() or word in PART_SPELLINGS or word in ("t10k", "data", "gz")


def split_folders(root: Path, names: list[str]) -> list[tuple[int | None, list[str], list[Steps]]]:
    """Each part, with its files and their paths below its folder."""
    paths = _unwrapped([name.split("/") for name in names])
    part_of = {}
    for folder in {steps[0] for steps in paths if len(steps) > 1}:
        if (named := part_named(folder, _PART_WORDS)) is not None:
            part_of[folder] = named
    if not _are_parts(part_of, paths):
        return [(None, names, paths)]
    rows: dict[int | None, list[int]] = {}
    for row, steps in enumerate(paths):
        rows.setdefault(part_of.get(steps[0]), []).append(row)
    if strays := rows.pop(None, None):
        places = dict.fromkeys(paths[row][0] for row in strays)
        warn(
            f"{root}: left out {counted(len(strays), 'picture')} outside the train, valid and "
            f"test folders, in {listed(places, 5)}."
        )
    return [
        (part, [names[row] for row in own], [paths[row][1:] for row in own])
        for part, own in sorted(rows.items())
    ]


def _are_parts(part_of: dict[str, int], paths: list[Steps]) -> bool:
    """Train may also be a class of vehicle, beside test_tube."""
    inner: dict[str, set[str]] = {}
    for steps in filter(lambda steps: len(steps) > 1, paths):
        inner.setdefault(steps[0], set()).update(steps[1:-1][:1])
    classes = set[str]().union(*(inner[folder] for folder in part_of))
    others = [own for folder, own in inner.items() if folder not in part_of]
    if len(set(part_of.values())) > 1:
        return bool(classes) or not others
    return len(classes) > 1 and bool(others) and all(own and own <= classes for own in others)


def _unwrapped(paths: list[Steps]) -> list[Steps]:
    """Unpacking an archive often puts a folder round the class folders."""
    while paths and all(len(steps) > 2 and steps[0] == paths[0][0] for steps in paths):
        paths = [steps[1:] for steps in paths]
    return paths


def _label(steps: Steps) -> str | None:
    return unicodedata.normalize("NFC", steps[0]) if len(steps) > 1 else None


def _no_pictures(path: Path, files: Sequence[str]) -> InputError:
    if any(_PICKLED_CIFAR.fullmatch(name.rpartition("/")[2]) for name in files):
        return _pickled(path)
    found = f", only {listed(files, 5)}" if files else ""
    return InputError(
        f"No pictures were found in {path}{found}. The formats read are {FORMAT_NAMES}, and NPZ, "
        "NPY, IDX and CIFAR's binary files."
    )


def _pickled(path: Path) -> InputError:
    return InputError(
        f"{path} is CIFAR's Python version, a pickle, which is never loaded. Use its binary "
        "version, or --data cifar10."
    )
