"""Columns that say how to read a measurement in another column: its qualifiers and its units."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from zoo.console import notice, warn
from zoo.datasets.cells import is_missing
from zoo.datasets.columns import fold, quoted, words
from zoo.datasets.targets import Censored, Column

_ROLES = frozenset(
    ["value", "relation", "qualifier", "operator", "modifier", "prefix", "sign", "unit", "units"]
)
_NEGATIVE_LOGARITHM = re.compile(r"\bp ?(?:[a-z]{1,2}50|k[id]|chembl|act)|- ?log|neg.?log")


def with_qualifiers(
    column: Column,
    qualifiers: Sequence[Column],
    owners: Mapping[str, str | None],
    censored: Censored | None,
) -> Column:
    """``column``, with ``>`` and its kin put before its numbers if one of ``qualifiers`` is its.

    ``owners`` has what ``owner_of`` gives for each of them, by name.
    """
    own = [marks for marks in qualifiers if _subject(marks.name) == _subject(column.name)]
    # A pIC50 is usually worked out from the column that the qualifiers belong to.
    is_derived = not own and bool(_NEGATIVE_LOGARITHM.search(fold(column.name)))
    found = own or [marks for marks in qualifiers if owners[marks.name] == column.name]
    if is_derived and not found and len(qualifiers) == 1:
        found = list(qualifiers)
    for marks in found[:1] or qualifiers:
        cells = [
            mark.strip("'") + cell
            if mark.strip("'=~") and not is_missing(mark) and _is_exact(column, cell)
            else cell
            for mark, cell in zip(marks.cells, column.cells, strict=True)
        ]
        if cells == column.cells:
            continue
        rename = f"If they apply to it as they stand, call their column '{column.name} relation'"
        if not found:
            warn(
                f"{column.path}: the qualifiers in {marks.name!r} are not used for "
                f"{column.name!r}. {rename}."
            )
            continue
        qualified = replace(column, cells=cells, qualified_by=marks.name)
        if is_derived and censored in (None, "bound"):
            raise qualified.refusal(
                set(cells) - set(column.cells),
                f"{marks.name!r} marks these as limits, but a negative logarithm turns > into <. "
                f"{rename}. Otherwise give --censored drop or --censored value.",
                "--censored",
                "drop",
            )
        notice(f"{column.path}: {marks.name!r} qualifies the numbers in {column.name!r}.")
        return qualified
    return column


def names_units(name: str) -> bool:
    return words(name)[-1:] in (["unit"], ["units"])


def warn_of_mixed_units(column: Column, units: Column) -> None:
    pairs = zip(units.cells, column.cells, strict=True)
    used = {unit for unit, cell in pairs if cell in column.numbers}
    if len(used := {unit for unit in used if not is_missing(unit)}) > 1:
        warn(
            f"{column.path}: {units.name!r} holds {quoted(sorted(used))}, but the numbers in "
            f"{column.name!r} are taken as they stand. Convert them to one unit."
        )


def owner_of(companion: Column, names: Sequence[str], step: int = 1) -> str | None:
    """The column that is named like ``companion``, or else its neighbour on the usual side."""
    index = names.index(companion.name)
    subject = _subject(companion.name)
    for name in names:
        if _subject(name) == subject and words(name)[-1:] in (["value"], subject[-1:]):
            return name
    neighbours = [i for i in (index + step, index - step) if 0 <= i < len(names)]
    return names[neighbours[0]] if neighbours else None


@functools.cache  # Each name is held against every companion.
def _subject(name: str) -> list[str]:
    """The same for ``Standard Value``, ``Standard Relation`` and ``Standard Units``."""
    return [word for word in words(re.sub(r"[(\[].*", "", name)) if word not in _ROLES]


def _is_exact(column: Column, cell: str) -> bool:
    return cell in column.numbers and cell[0] not in "<>=≤≥"
