"""``zoo``, ``python -m zoo``, ``train.py`` and ``evaluate.py`` all start here."""

from __future__ import annotations

import contextlib
import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence

import zoo
from zoo.console import printable, shell_words
from zoo.errors import InputError, ZooError
from zoo.nvidia import explaining_a_full_gpu
from zoo.settings import suggestion

_COMMANDS = {
    "list": "show the models, pretrained weights and data",
    "train": "check your data, train a model and score it",
    "evaluate": "score a checkpoint on labelled data",
    "predict": "run a checkpoint over your files",
    "sample": "generate with a checkpoint",
    "explain": "show which atoms, pixels or training rows a prediction is owed to",
    "audit": "rank the rows most likely to be mislabelled",
    "compare": "set runs side by side",
    "summary": "list a checkpoint's layers, with their shapes and sizes",
    "prune": "remove channels, for a smaller and faster network",
    "quantize": "write an int8 checkpoint",
    "export": "write a checkpoint as ONNX, or as NPZ for Chainer",
    "synth": "draw pictures of text, with their labels",
    "import": "turn Open-Unmix's or Chainer's weights into a checkpoint",
    "doctor": "check the installation and the GPU",
}
_HELP = """\
usage: zoo COMMAND ...

Train, evaluate and use models on your own files.

commands:
{commands}

example:
  zoo train ggnn --data my.csv --out runs/mine
  zoo evaluate runs/mine --data new.csv
  zoo predict runs/mine library.smi --out scored.csv

`zoo COMMAND --help` shows a command's flags, and `zoo --version` the version."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if done, 2 if the user's input is at fault, and else 1."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    with contextlib.suppress(AttributeError):  # Users' names need not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with _sigterm_as_ctrl_c(), explaining_a_full_gpu():
            status = _dispatch(arguments)
        sys.stdout.flush()
    except SystemExit as done:  # From --help.
        return int(done.code or 0)
    except InputError as error:
        advice = f"\nFor example:\n  {_command_line(arguments, error.flags)}" if error.flags else ""
        return _fail(f"{error}{advice}", 2)
    except ZooError as error:
        return _fail(str(error), 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 1)
    except MemoryError:
        return _fail("Out of memory. In training, try --accumulate, or a smaller model.", 1)
    except BrokenPipeError:  # As under `| head`. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(str(error), 1)
    return status


@contextlib.contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """So that half-written files and workers are cleared away."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, previous or signal.SIG_DFL)
        yield


def _dispatch(arguments: list[str]) -> int:
    command = arguments[0] if arguments else "--help"
    if command in ("--help", "-h", "help"):
        lines = (f"  {name:10}{summary}" for name, summary in _COMMANDS.items())
        print(_HELP.format(commands="\n".join(lines)))
        return 0
    if command == "--version":
        print(f"chainer-zoo {zoo.__version__}")
        return 0
    if command not in _COMMANDS:
        raise InputError(
            f"There is no command {command!r}.{suggestion(command, _COMMANDS)} "
            f"The commands are: {', '.join(_COMMANDS)}."
        )
    status: int = importlib.import_module(f"zoo.cli.{command}").run(arguments[1:])
    return status


def _command_line(arguments: list[str], more: Sequence[str]) -> str:
    """The user's own command with more flags, quoted for their shell."""
    script = sys.argv[0]
    if os.path.basename(script) == f"{arguments[0]}.py":
        words = ["python", script, *arguments[1:]]
    else:
        words = [*(["python", "-m"] if script.endswith("__main__.py") else []), "zoo", *arguments]
    return shell_words([*words, *more])


def _fail(message: str, status: int) -> int:
    print(f"error: {printable(message)}", file=sys.stderr)
    return status
