"""Which files make up a corpus, and whether their names say which part each belongs to."""

from __future__ import annotations

import codecs
import collections
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from zoo.console import counted, listed, notice, warn
from zoo.datasets.folders import walk
from zoo.datasets.splits import PART_SPELLINGS, PARTS, part_named
from zoo.datasets.text import plain_suffix
from zoo.errors import InputError

_TEXT_SUFFIXES = {"txt", "text", "tokens", "tok", "raw", "md"}
_OTHER_SUFFIX = re.compile(
    r"\.(png|jpe?g|gif|bmp|tiff?|webp|heic|ico|svg|wav|mp[34]|flac|ogg|m4a|avi|mov|mkv|"
    r"pdf|rtf|docx?|xlsx?|pptx?|od[tsp]|epub|mobi|zip|tar|tgz|7z|rar|bz2|xz|zst|"
    r"np[yz]|pt|pth|pkl|h5|safetensors|parquet|arrow|bin|db|pyc|so|dll|exe|bak|swp)"
)
_NOT_BINARY = (b"\x1f\x8b", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


@dataclass(frozen=True)
class Listing:
    """The text files at ``root``, in reading order.

    Attributes:
        names: Relative to ``root``, with forward slashes. If ``root`` is a file, its name is "".
    """

    root: Path
    names: list[str]
    skipped: list[str]

    def announce_skipped(self) -> None:
        if self.skipped:
            notice(f"{self.root}: skipped as hidden, a copy or not text: {listed(self.skipped)}.")


def list_files(root: Path) -> Listing:
    if not root.is_dir():
        return Listing(root, [""], [])
    files, skipped = walk(root)
    packed_copies = {f"{name}.gz" for name in files}
    names: list[str] = []
    try:
        for name in files:
            is_text = name not in packed_copies and _is_text(root / name)
            (names if is_text else skipped).append(name)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if not names:
        found = f", only {listed(sorted(skipped))}" if skipped else ""
        raise InputError(f"{root} holds no text files{found}. Give plain or gzipped text.")
    return Listing(root, names, sorted(skipped))


def content_hash(path: Path | str) -> str:
    """SHA-256 of a file's bytes, or of the names and bytes of a folder's text files."""
    return hash_files(list_files(Path(path)))


def hash_files(listing: Listing) -> str:
    digests = []
    for name in listing.names:
        try:
            with open(listing.root / name, "rb") as stream:
                digests.append((name, hashlib.file_digest(stream, "sha256").hexdigest()))
        except OSError as error:
            raise InputError(f"Cannot read {listing.root / name}: {error.strerror}.") from None
    if listing.names == [""]:
        return digests[0][1]
    return hashlib.sha256(ascii(digests).encode()).hexdigest()


def named_parts(listing: Listing) -> dict[str, list[str]]:
    """The files of each part, if they or their folders are named for it. Else all are train."""
    entries: dict[str, set[str]] = collections.defaultdict(set)
    for name in listing.names:
        steps = name.split("/")
        for depth, step in enumerate(steps):
            entries["".join(f"{folder}/" for folder in steps[:depth])].add(step)
    top = ""
    while len(entries[top]) == 1 and (inner := f"{top}{min(entries[top])}/") in entries:
        top = inner  # Unpacking an archive often puts a folder round its files.
    sets = _sets_of_parts(entries[top])
    if not sets:
        if nested := [folder for folder in sorted(entries) if _sets_of_parts(entries[folder])]:
            warn(
                f"{listing.root}: {listed(nested)} seems to be split already, but is read as "
                "plain text like the rest. To keep its split, give that folder as --data."
            )
        return {"train": listing.names}
    part_of = _only_set(sets, listing.root / top)
    parts = collections.defaultdict(list)
    for name in listing.names:
        parts[part_of.get(name.removeprefix(top).split("/")[0], "")].append(name)
    if others := parts.pop("", None):
        warn(
            f"{listing.root}: left out {counted(len(others), 'file')} not named for train, valid "
            f"or test: {listed(others)}."
        )
    return dict(parts)


def _sets_of_parts(entries: set[str]) -> list[dict[str, str]]:
    """Name -> part, for each family such as ``ptb.*.txt`` that has train and another part."""
    families: dict[tuple[str, ...], dict[str, str]] = collections.defaultdict(dict)
    for entry in sorted(entries):
        words = re.findall(r"[^\W\d_]+", entry.lower().removesuffix(".gz"))
        part = part_named(" ".join(words))
        suffix = plain_suffix(Path(entry))[1:]
        # In a folder of source code, train.py and test.py are no split.
        is_text = not suffix.isalpha() or suffix in _TEXT_SUFFIXES or suffix in PART_SPELLINGS
        if part is not None and is_text:
            family = (w for w in words if w not in PART_SPELLINGS and w not in _TEXT_SUFFIXES)
            families[tuple(family)][entry] = PARTS[part]
    return [family for family in families.values() if {"train"} < set(family.values())]


def _only_set(sets: list[dict[str, str]], folder: Path) -> dict[str, str]:
    for part in PARTS:
        rivals = [name for family in sets for name in family if family[name] == part]
        # Names that differ only in their numbers are pieces of one part.
        if len({re.sub(r"\d+", "", name.removesuffix(".gz")) for name in rivals}) > 1:
            raise InputError(
                f"{folder} has more than one choice for the {part} part: {listed(rivals)}. Name "
                "the files with --data, --valid-data and --test-data, or keep one set in a folder."
            )
    return sets[0]


def _is_text(path: Path) -> bool:
    suffix = plain_suffix(path)
    if _OTHER_SUFFIX.fullmatch(suffix):
        return False
    if suffix[1:] in _TEXT_SUFFIXES:
        return True  # If it is not, the user should hear of it as an error.
    with open(path, "rb") as stream:
        head = stream.read(4096)
    return head.startswith(_NOT_BINARY) or head.count(0) < 3
