"""Font files, and which of them can draw a text."""

from __future__ import annotations

import functools
import operator
import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fontTools import agl

from zoo.console import counted, listed, warn
from zoo.datasets.folders import walk
from zoo.errors import InputError

_FONT_NAME = re.compile(r".*\.(ttf|otf|ttc|otc)", re.IGNORECASE)
_BUNDLED = re.compile(r"(DejaVu(?!.*Display)|STIXGeneral).*\.ttf")
_NUMBERED_GLYPH = re.compile(r"(cid|gid|glyph|Identity|uni|u|g)[.0-9A-F]+")


class Fonts:
    """The fonts in some files and folders, or else Matplotlib's DejaVu and STIX."""

    def __init__(self, paths: Sequence[Path], characters: Iterable[str]) -> None:
        from matplotlib import ft2font

        self.files: list[str] = []
        self.slanted: set[str] = set()
        self._drawn_by = dict.fromkeys(characters, 0)  # A bit for each font.
        broken = []
        for file in _font_files(paths):
            try:
                with warnings.catch_warnings(action="ignore"):
                    font = ft2font.FT2Font(file)
                    font.set_size(20, 72)
                    own = [each for each in self._drawn_by if font.scalable and _has(font, each)]
            except (OSError, RuntimeError, ValueError):
                broken.append(file)
                continue
            for character in own:
                self._drawn_by[character] |= 1 << len(self.files)
            self.files.append(file)
            if re.search("ital|obli|slant", font.style_name or "", re.IGNORECASE):
                self.slanted.add(file)
        if not self.files:
            raise InputError(f"--fonts: no font can be read in {listed(paths)}. Give TTF or OTF.")
        if broken:
            warn(
                f"Passed over {counted(len(broken), 'font')} that cannot be read: {listed(broken)}"
            )
        self._files_of = functools.lru_cache(4096)(self._listed)

    def able_to_draw(self, text: str) -> list[str]:
        return self._files_of(functools.reduce(operator.and_, map(self._drawn_by.get, text), -1))

    def missing(self) -> list[str]:
        """The characters that no font has."""
        return sorted(character for character, fonts in self._drawn_by.items() if not fonts)

    def _listed(self, bits: int) -> list[str]:
        return [file for at, file in enumerate(self.files) if bits >> at & 1]


def _font_files(paths: Sequence[Path]) -> list[str]:
    if not paths:
        import matplotlib as mpl

        folder = Path(mpl.get_data_path(), "fonts", "ttf")
        return sorted(str(file) for file in folder.iterdir() if _BUNDLED.fullmatch(file.name))
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"--fonts: {path} does not exist. Give font files, or their folders.")
        inside = filter(_FONT_NAME.fullmatch, walk(path)[0]) if path.is_dir() else [""]
        files += [str(path / name) for name in inside]
    return list(dict.fromkeys(files))


def _has(font: Any, character: str) -> bool:
    """Some fonts keep a blank or a symbol in a letter's place."""
    if not (index := font.get_char_index(ord(character))):
        return unicodedata.category(character) == "Cf"  # Joiners and the like are not drawn.
    if "!" <= character <= "~":
        name = font.get_glyph_name(index)
        if agl.toUnicode(name).lower() != character.lower() and not _NUMBERED_GLYPH.match(name):
            return False
    if unicodedata.category(character)[0] in "ZC":
        return True
    return bool(font.load_glyph(index).height > 0)
