"""A page that shows some of a user's rows: one file, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from zoo.files import write_text
from zoo.tools.rows import Rows
from zoo.training.report import filled

_LONGEST = 600  # Characters of a text.


class Card(NamedTuple):
    rows: Rows
    row: int
    kind: str
    caption: str


def write_page(path: Path, title: str, sections: Mapping[str, Sequence[Card]]) -> None:
    template = Path(__file__).with_name("rows.html.jinja")
    write_text(path, filled(template, title=title, sections=sections, longest=_LONGEST))
