"""``report.html``: one file, with no script and nothing to fetch."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo.checkpoint import Checkpoint
from zoo.scores import score_table, shown_score
from zoo.training.findings import Findings, Picture

Log = Sequence[Mapping[str, Any]]

_MOST_CURVES = 3


def filled(template: Path, **values: Any) -> str:
    """A page from its template, with users' text escaped."""
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["score"] = shown_score
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.from_string(template.read_text(encoding="utf-8")).render(**values)


def render(
    folder: Path, best: Checkpoint, log: Log, findings: Findings, monitor: str,
    tables: Mapping[str, str],
) -> str:  # fmt: skip
    test, by_name = score_table(findings.scores)
    return filled(
        Path(__file__).with_name("report.html.jinja"),
        tables=tables,
        name=folder.resolve().name,
        best=best,
        last=log[-1],
        findings=findings,
        test=test if test.get("count") != 0 else {},
        by_name=by_name if test.get("count") != 0 else {},
        valid=score_table(best.run.get("valid", {}))[0],
        galleries={
            "Learning curves": _curves(log, best.run["step"], monitor),
            **findings.galleries,
        },
    )


def _curves(log: Log, best_step: int, monitor: str) -> list[Picture]:
    keys = list(
        dict.fromkeys(key for entry in log for key, value in entry.items() if value is not None)
    )
    losses = [key for key in keys if key.startswith("train/") or key == "valid/loss"]
    scores = [key for key in keys if key.startswith("valid/") and key.count("/") == 1]
    scores = [key for key in scores if key not in ("valid/loss", "valid/count")]
    scores.sort(key=lambda key: key != f"valid/{monitor}")
    panels = {"loss": losses} | {key.removeprefix("valid/"): [key] for key in scores}
    return [
        _curve(log, label, lines, best_step)
        for label, lines in list(panels.items())[:_MOST_CURVES]
        if lines
    ]


def _curve(log: Log, label: str, keys: Sequence[str], best_step: int) -> Picture:
    def draw(axes: Any) -> None:
        for key in keys:
            points = [(entry["epoch"], entry[key]) for entry in log if entry.get(key) is not None]
            name = key.replace("valid", "validation").replace("train", "training").replace("/", " ")
            color = "C1" if key.startswith("valid/") else None
            axes.plot(
                *zip(*points, strict=True), label=name, color=color, marker="." * (len(points) < 30)
            )
        kept = best_step * log[-1]["epoch"] / log[-1]["step"]
        axes.axvline(kept, color="0.6", linestyle=":", label="weights kept")
        axes.set(xlabel="epoch", ylabel=label)
        low, high = axes.dataLim.intervaly
        if low > 0 and high > 20 * low:
            axes.set_yscale("log")
        axes.legend()

    return Picture.plot(draw)
