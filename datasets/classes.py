"""Class labels as people write them: which spellings are one class, and which class is positive."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from zoo.datasets.cells import is_missing, read_numbers
from zoo.datasets.columns import fold, quoted
from zoo.errors import InputError
from zoo.settings import suggestion

_TRUTHS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y", "active", "positive", "pos", "+"], 1),
    **dict.fromkeys(["0", "false", "f", "no", "n", "inactive", "negative", "neg", "-"], 0),
    **dict.fromkeys(["wahr", "vrai", "verdadero", "ja", "oui"], 1),
    **dict.fromkeys(["falsch", "faux", "falso", "nein", "non"], 0),
}
_NEGATIVE = re.compile(r"(?:non|(?:not?|nicht|low|weak|poor)\b|decoy|fail|absent|<).*|.*-|i")


def class_key(cell: str) -> str:
    """The same for ``Active`` and ``active.``, and for ``1`` and ``1.0``."""
    number = read_numbers([cell]).get(cell)
    if number and not number.bound:
        return f"{number.value + 0.0:.15g}"
    return fold(cell).replace("\u2212", "-").removesuffix(".")


def is_truth(cell: str) -> bool:
    return class_key(cell) in _TRUTHS


def find_classes(counts: Mapping[str, int]) -> tuple[str, ...]:
    """The classes among a column's cells, each in its usual spelling. Of two, positive is last."""
    spellings: dict[str, str] = {}
    cells = {cell: class_key(cell) for cell, _ in Counter(counts).most_common()}
    present = {key for cell, key in cells.items() if not is_missing(cell)}
    for cell, key in cells.items():
        if key in present or _is_class_after_all(key, present):
            spellings.setdefault(key, key if read_numbers([cell]) else cell.strip())
    if spellings.keys() <= _TRUTHS.keys():
        by_truth = {_TRUTHS[key]: name for key, name in reversed(spellings.items())}
        if len(by_truth) == 2:
            return by_truth[0], by_truth[1]
    numbers = read_numbers(spellings)
    if len(numbers) == len(spellings):
        return tuple(sorted(spellings, key=lambda key: numbers[key] or (0.0, 0)))
    keys = sorted(spellings)
    if len(keys) == 2 and _positivity(keys[0], keys[1]) > _positivity(keys[1], keys[0]):
        keys.reverse()
    return tuple(spellings[key] for key in keys)


def class_indices(classes: Sequence[str], cells: Sequence[str]) -> dict[str, int]:
    """The index of each cell that names a class. ``yes`` names the class ``1``, and so on."""
    indices = {class_key(name): index for index, name in enumerate(classes)}
    if [_TRUTHS.get(key) for key in indices] == [0, 1]:
        indices |= {key: truth for key, truth in _TRUTHS.items() if key != "-"}
    keys = {cell: class_key(cell) for cell in cells}
    if "+" in keys.values() and "+" in indices:
        indices.setdefault("-", 0)
    return {cell: indices[key] for cell, key in keys.items() if key in indices}


def find_class(classes: Sequence[str], name: str) -> int:
    """The index of the class that a user names, in any spelling that only it has."""
    if name in classes:
        return classes.index(name)
    alike = [at for at, own in enumerate(classes) if class_key(own) == class_key(name)]
    if len(alike) != 1:
        raise InputError(
            f"There is no class {name!r:.60}.{suggestion(name, classes)} The classes are "
            f"{quoted(classes, 100) or 'none'}."
        )
    return alike[0]


def _is_class_after_all(key: str, others: set[str]) -> bool:
    """``-`` beside ``+``, and ``none`` beside ``mild`` and ``severe``, are not missing values."""
    if key == "-":
        return any(set(other) == {"+"} for other in others)
    return key == "none" and any(not is_truth(name) and not read_numbers([name]) for name in others)


def _positivity(key: str, other: str) -> int:
    if key in _TRUTHS:
        return 2 * _TRUTHS[key] - 1
    return (
        -1 if _NEGATIVE.fullmatch(key) or key in (f"in{other}", f"un{other}", f"im{other}") else 0
    )
