"""``zoo export``."""

from __future__ import annotations

from zoo import catalog
from zoo.cli.checkpoint_commands import CHECKPOINT_HELP, open_with_flags
from zoo.cli.flags import Parser
from zoo.cli.outputs import add_output, output_path
from zoo.console import notice
from zoo.files import atomic_writer
from zoo.installation import needing_extra


def run(arguments: list[str]) -> int:
    parser = Parser(
        "export",
        "CHECKPOINT [--format onnx|npz] [--out PATH]",
        "Write a model as ONNX, which is checked against ONNX Runtime, or its weights as NPZ, for "
        "Chainer's load_npz.",
        "zoo export words --out words.onnx",
    )
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help=CHECKPOINT_HELP)
    parser.add_argument(
        "--format", choices=["onnx", "npz"], metavar="onnx|npz", help="(default: by --out, or onnx)"
    )
    add_output(parser, "NAME.onnx or NAME.npz")
    model, given = open_with_flags(parser, arguments, lambda entry: catalog.NO_OPTIONS, "cpu")
    kind = given.get("format", "npz" if given.get("out", "").lower().endswith(".npz") else "onnx")
    out = output_path(given, model.checkpoint.path, f".{kind}")
    if kind == "npz":
        import chainer

        with atomic_writer(out) as stream:
            chainer.serializers.save_npz(stream, model.link)
        notice(f"Wrote {out}. It has only the weights, for a link like zoo.load(...).link.")
        return 0
    model.export_metadata()  # Refuses a model that has no ONNX form.
    with needing_extra("onnx", "Export to ONNX"):
        from zoo.tools.onnx.export import to_onnx
    data, error = to_onnx(model)
    with atomic_writer(out) as stream:
        stream.write(data)
    notice(f"Wrote {out}. At another batch size and length, ONNX Runtime is within {error:.1e}.")
    return 0
