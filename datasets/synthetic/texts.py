"""What to draw: texts from a word list or a pattern, each with a font that has all its glyphs."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from random import Random

from PIL import features

from zoo.console import counted, warn
from zoo.datasets.alphabet import frames_needed
from zoo.datasets.columns import quoted
from zoo.datasets.synthetic import seven_segment
from zoo.datasets.synthetic.drawing import Order, label_of
from zoo.datasets.synthetic.fonts import Fonts
from zoo.datasets.synthetic.lettering import needs_shaping
from zoo.datasets.synthetic.patterns import Pattern
from zoo.errors import InputError

_TRIES = 200
_BLANK_SHARE = 0.005


class Texts:
    """Words and a pattern give half each. A word that is listed twice comes twice as often.

    ``displays`` is the share of numbers that are drawn in seven segments.
    """

    def __init__(
        self,
        words: Sequence[str],
        pattern: str | None,
        fonts: Sequence[Path],
        displays: float,
        lowercase: bool = False,
    ) -> None:
        self._pattern = Pattern(pattern) if pattern else None
        self._displays, self._lowercase = displays, lowercase
        wanted = set("".join(words)) | (self._pattern.characters if self._pattern else set())
        self.fonts = Fonts(fonts, wanted)
        missing = self.fonts.missing()
        self._words = (
            [word for word in words if self.fonts.able_to_draw(word)] if missing else words
        )
        mend = "Give --fonts that have them, such as your system's folder of fonts"
        if missing and not self._words and not self._pattern:
            raise InputError(f"No font has the characters {quoted(missing)}. {mend}.")
        if missing:
            warn(f"Texts with {quoted(missing)} are left out, as no font has those. {mend}.")
        self.characters = set(self._label("".join(wanted - set(missing))))
        if needs_shaping("".join(self.characters)) and not features.check("raqm"):
            raise InputError(
                "This script has letters that join or run from right to left. Pillow needs the "
                "FriBiDi library to draw them: install libfribidi0, or fribidi."
            )
        names = [os.path.basename(file) for file in self.fonts.files]
        self.content_hash = hashlib.sha256(
            ascii([self._words, pattern, names]).encode()
        ).hexdigest()

    def longest_word(self) -> str:
        """For a pattern, a text that takes as much room as any of its own could."""
        words = {word for text in self._words for word in text.split()}
        return max(
            [*words, "0" * (self._pattern.longest if self._pattern else 1)], key=frames_needed
        )

    def describe(self) -> str:
        sources = [counted(len(self._words), "word")] * bool(self._words)
        sources += ["a pattern"] * bool(self._pattern)
        return f"{' and '.join(sources)}, in {counted(len(self.fonts.files), 'font')}"

    def orders(self, key: str, count: int, regions: int | None, blanks: bool) -> list[Order]:
        """The same for the same ``key``. A scene has from 1 to ``regions`` single words."""
        rng, orders = Random(key), []
        for _ in range(count):
            texts = [self._one(rng, bool(regions)) for _ in range(rng.randint(1, regions or 1))]
            is_blank = blanks and rng.random() < _BLANK_SHARE
            orders.append(Order(rng.getrandbits(63), [] if is_blank else texts, self._lowercase))
        return orders

    def _label(self, text: str) -> str:
        return label_of(text, self._lowercase)

    def _one(self, rng: Random, is_single: bool) -> tuple[str, str | None]:
        text = ""
        for _ in range(_TRIES):
            is_word = self._words and (not self._pattern or rng.random() < 0.5)
            text = rng.choice(self._words) if is_word else self._pattern.draw(rng).strip()  # type: ignore[union-attr]
            text = rng.choice(text.split() or [""]) if is_single else text
            is_number = seven_segment.CHARACTERS.issuperset(text) and text.strip(".:- ")
            if is_number and rng.random() < self._displays:
                return text, None
            if text and (able := self.fonts.able_to_draw(text)):
                # Half of all font files are italic, but little real text is.
                return text, min(rng.choices(able, k=2), key=self.fonts.slanted.__contains__)
        raise InputError(
            f"No one font has all the characters of texts such as {text!r}. See --fonts."
        )
