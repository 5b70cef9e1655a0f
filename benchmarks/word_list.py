"""Write the texts that the ``words`` weights were trained on, a line each.

    python benchmarks/word_list.py OUT.txt [--sentences N]

It needs Debian's scowl, whose lists are graded by how common a word is.
"""

from __future__ import annotations

import argparse
import string
from pathlib import Path
from random import Random

from zoo.datasets.synthetic.patterns import Pattern

COUNT = 1_500_000
WEIGHTS = {"words.10": 30, "words.20": 14, "words.35": 10, "words.50": 4, "upper.50": 9}
WEIGHTS |= {"proper-names.50": 2, "upper.70": 3, "abbreviations.50": 1.5, "contractions.35": 0.5}
NUMBERS = Pattern(
    r"\d{1,4}|\d{1,3}|\d{1,2}|(19|20)\d\d|\d{5,10}|\d{1,5}[.,]\d{1,3}|\d{1,2}[:/-]\d\d([/-]\d{2,4})?"
    r"|[$#]\d{1,3}(\.\d\d)?|\d{1,3}(%|st|nd|th|km|pm)|\(?\d{3}\)?-\d{3,4}"
)
CODES = Pattern(r"[A-Z0-9]{2,8}|[A-Z]{1,3}[- ]?\d{1,5}|[A-Z]{1,4}|[a-z]{1,6}|[A-Za-z]|[!-~]{1,5}")
ENDINGS = [*"....,,,!!?:;)-'\"", "'s", "...", ".com"]
rng = Random(0)


def read(folder: Path, name: str) -> list[str]:
    kind, size = name.split(".")
    files = [
        file
        for spelling in ("english", "american")
        for file in sorted(folder.glob(f"{spelling}-{kind}.*"))
        if int(file.suffix[1:]) <= int(size)
    ]
    words = [word for file in files for word in file.read_text(errors="replace").split()]
    return [word for word in words if word.isascii() and not word.endswith("'s")]


def word(lists: list[list[str]]) -> str:
    """Signs favour short words. Some are mixed or misspelt, as names and brands are."""
    own = rng.choices(lists, list(WEIGHTS.values()))[0]
    text = min(rng.choices(own, k=rng.choice([1, 1, 2, 3, 5, 12])), key=len)
    if rng.random() < 0.08:
        text = text[: rng.randint(1, 5)] + rng.choice(own)[-rng.randint(1, 5) :]
    if rng.random() < 0.06:
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(string.ascii_lowercase) + text[at + 1 :]
    return text


def line(lists: list[list[str]]) -> str:
    kind = rng.random()
    if kind < 0.16:
        return (NUMBERS if kind < 0.09 else CODES).draw(rng)
    case = rng.choices([str.upper, str.capitalize, str], [5, 2.6, 2.4])[0]
    words = [case(word(lists)) for _ in range(rng.randint(2, 3) if kind < 0.2 else 1)]
    if words[1:] and rng.random() < 0.2:
        words[-1] = NUMBERS.draw(rng)
    text = rng.choice([*"        -&/.@"]).join(words)
    text = rng.choice([*"(\"'#-"]) + text if rng.random() < 0.015 else text
    return text + rng.choice(ENDINGS) if rng.random() < 0.08 else text


def sentence(lists: list[list[str]]) -> str:
    words = [word(lists) + ("," if rng.random() < 0.05 else "") for _ in range(rng.randint(2, 5))]
    if rng.random() < 0.25:
        words[rng.randrange(len(words))] = NUMBERS.draw(rng)
    return rng.choice([str, str, str.capitalize, str.title, str.upper])(" ".join(words))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--scowl", type=Path, default=Path("/usr/share/dict/scowl"))
    parser.add_argument("--sentences", type=int, default=0, help="how many of those to add")
    given = parser.parse_args()
    lists = [read(given.scowl, name) for name in WEIGHTS]
    texts = [line(lists) for _ in range(COUNT)] + [sentence(lists) for _ in range(given.sentences)]
    given.out.write_text("".join(f"{text}\n" for text in texts))


if __name__ == "__main__":
    main()
