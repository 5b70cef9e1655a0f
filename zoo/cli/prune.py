"""``zoo prune``."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from zoo import catalog, checkpoint, settings
from zoo.cli.checkpoint_commands import CHECKPOINT_HELP, open_with_flags
from zoo.cli.flags import Parser
from zoo.cli.outputs import add_output, output_path
from zoo.console import notice, shell_words, warn
from zoo.settings import setting


@dataclass(frozen=True, kw_only=True)
class Options:
    ratio: float = setting(0.5, "the share of channels to remove", "pruning", least=0, below=1)
    per_layer: bool = setting(False, "take that share from each layer", "pruning")
    multiple: int = setting(
        1, "round widths up to this; 16 is fastest on a CPU", "pruning", least=1
    )


def run(arguments: list[str]) -> int:
    parser = Parser(
        "prune",
        "CHECKPOINT [--ratio X] [--out PATH] [flags]",
        "Write a smaller dense network, without the channels whose batch normalisation has the "
        "smallest scales. Train with --sparsity first, and fine-tune with --init afterwards.",
        "zoo prune runs/sparse --ratio 0.6 --out slim.safetensors",
    )
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help=CHECKPOINT_HELP)
    add_output(parser, "NAME-pruned.safetensors")
    parser.add_settings(Options)
    model, given = open_with_flags(parser, arguments, lambda entry: catalog.NO_OPTIONS)
    from zoo.predictor import open_predictor
    from zoo.tools.pruning import prune

    model.check_suits("zoo prune", "learned_shape")
    saved, before = model.checkpoint, model.link.count_params()
    out = output_path(given, saved.path, "-pruned.safetensors")
    chosen = dataclasses.asdict(settings.build(Options, given))
    if not model.config.sparsity:
        warn("It was trained without --sparsity, so it will lose more, and need more fine-tuning.")
    if saved.weight_scales:
        notice("The result is no longer int8. Quantise it again after fine-tuning.")
    saved = dataclasses.replace(saved, weight_scales={}, training={}, training_arrays={})
    model = open_predictor(saved, model.device, model.threads)
    example = model.example(2, 32)
    inputs = example.arguments(model.device)
    with model.inference():
        widths = prune(model.link, lambda: list(example.run(**inputs).values()), **chosen)
    saved.weights = checkpoint.link_arrays(model.link)
    saved.learned = saved.learned | model.learned_shape()
    saved.run = saved.run | {"valid": {}}  # Those were the whole network's scores.
    saved.write(out)
    for path, (old, new) in widths.items():
        print(f"{path[1:]:{max(map(len, widths))}}{old:>6} ->{new:>5}")
    after = model.link.count_params()
    print(f"{before:,} -> {after:,} parameters, {before / after:.1f} times fewer")
    data = ["--data", str(model.config.data)] if model.config.data else []
    command = shell_words(["zoo", "train", saved.model, "--init", str(out), *data])
    notice(f"Wrote {out}. Fine-tune it with:\n  {command}")
    return 0
