"""``zoo quantize``."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from zoo import catalog, settings
from zoo.cli.checkpoint_commands import CHECKPOINT_HELP, open_with_flags
from zoo.cli.flags import Parser
from zoo.cli.outputs import add_output, output_path
from zoo.config import DATA, Recorder
from zoo.console import notice, quietly, warn
from zoo.errors import InputError
from zoo.scores import Scores, finite_scores, score_table, shown_score
from zoo.settings import setting

if TYPE_CHECKING:
    from zoo.predictor import Predictor


@dataclass(frozen=True, kw_only=True)
class Options:
    data: Path | None = setting(
        None, "labelled data to calibrate on (default: the run's validation part)", DATA
    )
    test_data: Path | None = setting(
        None, "data for the scores (default: the run's test part, or else --data)", DATA
    )
    recorder: Recorder = setting("moving-minmax", "how to find a layer's range", "quantising")
    weights_only: bool = setting(False, "leave the layers' inputs unrounded", "quantising")


def run(arguments: list[str]) -> int:
    parser = Parser(
        "quantize",
        "CHECKPOINT [--data PATH] [--out PATH] [flags]",
        "Write an int8 checkpoint, which every command opens, and print scores before and after.",
        "zoo quantize runs/mine --out small.safetensors",
    )
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help=CHECKPOINT_HELP)
    add_output(parser, "NAME-int8.safetensors")
    parser.add_settings(Options)
    model, given = open_with_flags(parser, arguments, lambda entry: catalog.NO_OPTIONS)
    from zoo.predictor import load
    from zoo.tools.int8_checkpoint import calibrated_ranges, in_int8

    source = model.checkpoint.path
    assert source
    if model.checkpoint.weight_scales:
        raise InputError(f"{source} is int8 already.")
    out, chosen = output_path(given, source, "-int8.safetensors"), settings.build(Options, given)
    scored, before = _first_scores(model, chosen)
    ranges = {} if chosen.weights_only else calibrated_ranges(model, chosen.data, chosen.recorder)
    in_int8(model, ranges).write(out)
    with quietly():
        small = load(out, device=model.device, threads=model.threads)
        after = finite_scores(small.evaluate(scored)) if before else {}
    rows = [
        (key, *map(shown_score, (own, after[key]))) for key, own in score_table(before)[0].items()
    ]
    sizes = source.stat().st_size, out.stat().st_size
    for name, old, new in [("", "before", "after"), *rows, ("bytes", *map(shown_score, sizes))]:
        print(f"{name:22} {old:>12} {new:>12}")
    notice(f"Wrote {out}, {sizes[0] / sizes[1]:.1f} times smaller.")
    return 0


def _first_scores(model: Predictor, chosen: Options) -> tuple[Path | None, Scores]:
    if chosen.test_data:
        return chosen.test_data, finite_scores(model.evaluate(chosen.test_data))
    try:
        return None, finite_scores(model.evaluate())
    except InputError as error:
        if not chosen.data:
            warn(f"There are no scores to compare. {error}")
            return None, {}
    return chosen.data, finite_scores(model.evaluate(chosen.data))
