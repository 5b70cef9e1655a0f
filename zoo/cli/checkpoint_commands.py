"""What the commands that take a CHECKPOINT share. Their flags depend on the model inside it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from zoo import catalog, checkpoint, settings
from zoo.cli.flags import Parser
from zoo.config import MachineConfig
from zoo.errors import InputError
from zoo.installation import check_installation

if TYPE_CHECKING:
    from zoo.predictor import Predictor

CHECKPOINT_HELP = "a run folder (its best checkpoint), a .safetensors file or a pretrained name"
MORE_FLAGS = "Put a CHECKPOINT before --help to see the flags that its model adds."


def open_with_flags(
    parser: Parser, arguments: list[str], options_of: Callable[[catalog.Entry], str],
    only_device: str | None = None,
) -> tuple[Predictor, dict[str, Any]]:  # fmt: skip
    """Parse a command whose first positional argument is ``checkpoint``, and load that."""
    parser.add_settings(MachineConfig, ["device"] if only_device else [])
    rest = [word for word in arguments if word not in ("-h", "--help")]
    if not rest and arguments:
        parser.given(arguments)  # Prints the help and exits.
    check_installation()
    from zoo import device, predictor

    saved = checkpoint.read(_find_checkpoint(parser, rest))
    parser.add_settings(options := catalog.resolve(options_of(predictor.entry_of(saved))))
    given = parser.given(arguments)
    given |= settings.check(
        options, {k: given[k] for k in settings.describe(options) if k in given}
    )
    del given["checkpoint"]
    machine = take_settings(MachineConfig, given)
    opened = predictor.open_predictor(saved, only_device or machine.device, machine.threads)
    device.announce(opened.device, machine.threads)
    return opened, given


def take_settings(owner: type, given: dict[str, Any]) -> Any:
    """Build these settings from their own flags, and leave the others in ``given``."""
    own = {name: given.pop(name) for name in settings.describe(owner) if name in given}
    return settings.build(owner, own)


def _find_checkpoint(parser: Parser, arguments: list[str]) -> str:
    if arguments and not arguments[0].startswith("-"):
        return arguments[0]
    try:
        return str(parser.given(arguments)["checkpoint"])
    except InputError as error:
        raise InputError(f"{error} A model's own flags go after CHECKPOINT.") from None
