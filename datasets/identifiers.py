"""Columns that describe a row rather than measure it, and so are never taken for a target."""

from __future__ import annotations

import re
from collections.abc import Sequence

from zoo.datasets.columns import name_key

_THING = (
    "compound|cmpd|cpd|molecule|mol|drug|ligand|sample|record|entry|row|serial|catalog|catalogue"
    "|cat|reg|registry|batch|lot|plate|cas|ec|nsc|chembl|pubchem|zinc|s"
)
_IDENTIFIER = re.compile(
    r"(?:.* )?(?:ids?|identifier|names?|nom|title|cid|sid|uuid|casrn|inchi|inchi ?key|smiles"
    r"|\w*chemblid)(?: \d+)?|id .*|unnamed \d+|"
    rf"(?:(?:{_THING}) ?)?(?:id|no|nr|num|number|index|idx|code|key|rn|regno)|{_THING}"
)
_ROW_NAMES = frozenset(["column_1", "X", "...1", "level_0"])  # As pandas and R leave them.
_MEASURE = re.compile(r"measured|activ|[ie]c50|\b(?:expt?|experimental|target|label|value|y)\b")
_REMARK = re.compile(
    r"(?:.* )?(?:notes?|comments?|remarks?|description|references?|doi|url|date|units?|vendor"
    r"|supplier|bemerkung(?:en)?|kommentar|einheit|datum|remarques?|commentaires?|unités?)"
    r"|ref|source|year|formula|well|(?:cv )?fold"
)


def is_identifier(name: str, cells: Sequence[str]) -> bool:
    """Whether a column, given by its filled cells in order, names or numbers the rows."""
    spelled = name_key(name)
    if name.strip() == "#" or (spelled != "s" and _IDENTIFIER.fullmatch(spelled)):
        return True
    if sounds_measured(name) or not all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        return False
    codes = [int(cell) for cell in cells]
    count = len(codes)
    if name in _ROW_NAMES and max(codes) > 1 and len(set(codes)) > count / 4:
        return True
    if count < 3 or len(set(codes)) < count:
        return False
    # Measured whole numbers soon repeat, and are seldom consecutive or all long.
    is_dense = max(codes) - min(codes) < 1.2 * count
    is_padded = any(cell.startswith("0") and len(cell) > 1 for cell in cells)
    if count < 8:
        return is_padded or (is_dense and codes == sorted(codes))
    return is_padded or is_dense or min(codes) >= 10_000 or count >= 100


def sounds_measured(name: str) -> bool:
    return _MEASURE.search(name_key(name)) is not None


def is_remark(name: str) -> bool:
    return _REMARK.fullmatch(name_key(name)) is not None
