"""What a task has to say about a finished model."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from zoo.scores import Scores

_PLOT_STYLE = {
    "svg.fonttype": "none",  # The browser draws the text, so any script works.
    "text.parse_math": False,  # A dollar sign in a user's column name is not a formula.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
}


@dataclass(frozen=True)
class Picture:
    """An image for the report, or with an ``audio/`` type a sound. Caption lines are plain text."""

    data: bytes
    media_type: str = "image/svg+xml"
    caption: Sequence[str] = ()

    @classmethod
    def of(cls, image: Any, caption: Sequence[str] = ()) -> Picture:
        """From a Pillow image."""
        stream = io.BytesIO()
        image.save(stream, "PNG")
        return cls(stream.getvalue(), "image/png", caption)

    @classmethod
    def plot(cls, draw: Callable[[Any], object], caption: Sequence[str] = ()) -> Picture:
        """Give ``draw`` a Matplotlib ``Axes``, and keep what it draws."""
        import matplotlib as mpl
        from matplotlib.figure import Figure

        stream = io.BytesIO()
        with mpl.rc_context(_PLOT_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure(figsize=(4.2, 3.5), dpi=150)
            draw(axes := figure.add_axes((0.17, 0.14, 0.79, 0.77)))
            _label_logarithms_plainly(axes)
            figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None})
        return cls(stream.getvalue(), caption=caption)


def _label_logarithms_plainly(axes: Any) -> None:
    """Matplotlib writes their ticks as formulas, which our style would show unparsed."""
    from matplotlib.ticker import LogFormatter

    class Plain(LogFormatter):
        def __call__(self, x: float, pos: int | None = None) -> str:
            return super().__call__(x, pos) and f"{x:g}"

    for axis in axes.xaxis, axes.yaxis:
        if axis.get_scale() == "log":
            axis.set(major_formatter=Plain(), minor_formatter=Plain())


@dataclass(frozen=True, kw_only=True)
class Findings:
    """
    Attributes:
        scores: The test scores, for ``metrics.json``. None is undefined.
        baseline: The same scores for a trivial model.
        baseline_name: What that model does.
        peers: The same scores for serious rivals, by name.
        facts: Lines by label, to follow those of ``Task.facts``.
        galleries: Pictures, by heading.
        passages: Plain texts, by heading and then by label.
    """

    scores: Scores = field(default_factory=dict)
    baseline: Scores = field(default_factory=dict)
    baseline_name: str = "baseline"
    peers: Mapping[str, Scores] = field(default_factory=dict)
    facts: Mapping[str, str] = field(default_factory=dict)
    galleries: Mapping[str, Sequence[Picture]] = field(default_factory=dict)
    passages: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
