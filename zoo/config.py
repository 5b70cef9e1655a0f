"""The settings that every model has."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from zoo.errors import InputError
from zoo.settings import setting

DATA = "data"
MODEL = "model"
_RUN = "run folder"
_LENGTH = "how long"
_OPTIMIZER = "optimizer"
_HOOKS = "gradient hooks, applied in this order"
_MACHINE = "machine"
_TOOLS = "less memory, and smaller models"
_EXPLAINING = "explaining"
_LENGTHS = ("epochs", "steps", "minutes")

Optimizer = Literal["adam", "adamw", "sgd", "rmsprop"]
Schedule = Literal["cosine", "linear", "exponential", "constant"]
Average = Literal["none", "ema", "mean"]
Recorder = Literal["moving-minmax", "minmax", "moving-absmax", "absmax"]
BY_ROWS = ("influence", "representer")


@dataclass(frozen=True, kw_only=True)
class MachineConfig:
    """Where the arithmetic runs."""

    device: str = setting(
        "auto",
        "auto, cpu, gpu, or a number: -1 is the CPU, 0 the first GPU",
        _MACHINE,
        aliases=("--gpu", "-g"),
        role="free",
    )
    threads: int | None = setting(
        None,
        "CPU cores to use (default: all that are allowed)",
        _MACHINE,
        least=1,
        most=1024,
        role="free",
    )


@dataclass(frozen=True, kw_only=True)
class TrainConfig(MachineConfig):
    """What the trainer reads. A model's config adds fields, and may change these defaults.

    A model with presets fills ``PRESETS``, and adds a field ``preset`` that takes their names.
    ``UNLISTED`` names the settings that it has no use for, which its ``--help`` leaves out.
    """

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    UNLISTED: ClassVar[tuple[str, ...]] = ("sparsity",)

    tf32: bool = setting(
        False,
        "on a GPU, let products round their operands to 10 bits, for speed",
        _MACHINE,
        role="free",
    )

    data: Path | None = setting(
        None,
        "your data, or a name from `zoo list` (default: a small bundled sample)",
        DATA,
        role="free",
    )
    valid_data: Path | None = setting(
        None, "validation data, if it is kept apart", DATA, role="free"
    )
    test_data: Path | None = setting(None, "test data, if it is kept apart", DATA, role="free")
    split_sizes: tuple[float, ...] = setting(
        (0.8, 0.1, 0.1),
        "shares for training, validation and test; the last two may be 0",
        DATA,
        least=0,
        metavar="SHARE",
    )

    out: Path | None = setting(
        None,
        "the run folder (default: a new one under runs/)",
        _RUN,
        aliases=("-o",),
        metavar="DIR",
        role="free",
    )
    resume: bool = setting(
        False, "go on with the run in --out, exactly where it stopped", _RUN, role="free"
    )
    overwrite: bool = setting(
        False, "replace the run in --out, unless --resume is given", _RUN, role="free"
    )
    init: str | None = setting(
        None,
        "fine-tune: start from this checkpoint's weights. Some models then use a lower --lr",
        _RUN,
        metavar="CHECKPOINT",
        role="free",
    )
    save_every: float = setting(
        5.0,
        "save at least this often, and at every evaluation",
        _RUN,
        least=0,
        metavar="MINUTES",
        role="free",
    )
    tensorboard: bool = setting(False, "also write the log as event files", _RUN, role="free")
    seed: int = setting(
        0, "decides the split, the first weights, batch order and noise", _RUN, least=0, below=2**32
    )

    epochs: int | None = setting(
        None,
        "passes over the training data (default: chosen from its size)",
        _LENGTH,
        aliases=("--epoch", "-e"),
        least=1,
        most=10**9,
        role="free",
    )
    steps: int | None = setting(
        None, "updates; with --epochs, the shorter wins", _LENGTH, least=1, most=10**12, role="free"
    )
    minutes: float | None = setting(
        None,
        "alone, the whole training time; beside --epochs or --steps, pause after this long",
        _LENGTH,
        above=0,
        role="free",
    )
    eval_every: int | None = setting(
        None,
        "steps between evaluations (default: an epoch, or what suits the model)",
        _LENGTH,
        least=1,
        metavar="STEPS",
    )
    patience: int = setting(
        0,
        "stop after this many evaluations without a new best; 0 is never",
        _LENGTH,
        least=0,
        role="free",
    )

    batch_size: int = setting(
        32, "examples in one update", _OPTIMIZER, aliases=("--batchsize", "-b"), least=1
    )
    accumulate: int = setting(
        1, "work through each batch in this many slices, to save memory", _OPTIMIZER, least=1
    )
    optimizer: Optimizer = setting("adam", "sgd has momentum", _OPTIMIZER)
    lr: float = setting(1e-3, "the learning rate at its peak", _OPTIMIZER, above=0)
    momentum: float = setting(0.9, "SGD's momentum, or Adam's beta1", _OPTIMIZER, least=0, below=1)
    beta2: float | None = setting(
        None,
        "decay of the squared gradients (default: 0.999; 0.99 for RMSprop)",
        _OPTIMIZER,
        least=0,
        below=1,
    )
    schedule: Schedule = setting("cosine", "how the rate falls after the warm-up", _OPTIMIZER)
    warmup: float = setting(
        0.05,
        "share of the run over which the rate rises",
        _OPTIMIZER,
        least=0,
        below=1,
        metavar="SHARE",
    )
    final_lr_scale: float = setting(
        0.01, "the last rate, as a share of --lr", _OPTIMIZER, least=0, most=1, metavar="SHARE"
    )
    average: Average = setting(
        "none", "evaluate and save a moving or a plain average of the weights", _OPTIMIZER
    )
    average_decay: float = setting(
        0.999, "the moving average's decay for each step", _OPTIMIZER, least=0, below=1
    )
    average_start: float = setting(
        0.0,
        "share of the run after which averaging starts",
        _OPTIMIZER,
        least=0,
        below=1,
        metavar="SHARE",
    )
    average_patience: int = setting(
        0, "averaging also waits for this many evaluations without a new best", _OPTIMIZER, least=0
    )

    clip_norm: float = setting(
        0.0, "limit on the L2 norm of all gradients; 0 is off", _HOOKS, least=0
    )
    clip_value: float = setting(0.0, "limit on each gradient element; 0 is off", _HOOKS, least=0)
    weight_decay: float = setting(0.0, "L2 penalty; with adamw, decoupled decay", _HOOKS, least=0)
    lasso: float = setting(0.0, "L1 penalty", _HOOKS, least=0)
    gradient_noise: float = setting(0.0, "add noise of variance X / step^0.55", _HOOKS, least=0)

    recompute: bool = setting(
        False, "drop activations, and rebuild them in the backward pass", _TOOLS, role="free"
    )
    compress_activations: Literal["fixed8", "jpeg"] | None = setting(
        None, "keep them compressed until the backward pass", _TOOLS
    )
    sparsity: float = setting(
        0.0, "L1 penalty on batch normalisation's scales, for `zoo prune`", _TOOLS, least=0
    )
    qat: bool = setting(False, "train with int8's rounding, for `zoo quantize`", _TOOLS)
    qat_start: float = setting(
        0.2, "share of the run that only records ranges", _TOOLS, least=0, below=1, metavar="SHARE"
    )
    recorder: Recorder = setting("moving-minmax", "how --qat follows a layer's range", _TOOLS)

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults that follow from the settings given. A length replaces a preset's own."""
        preset = cls.PRESETS.get(given.get("preset", ""), {})
        has_length = any(given.get(name) for name in _LENGTHS)
        implied = {name: preset[name] for name in preset if not (has_length and name in _LENGTHS)}
        if cls.optimizer == "adamw" != given.get("optimizer", "adamw"):
            implied.setdefault("weight_decay", 1e-4)  # AdamW's would be crushing as an L2 penalty.
        return implied

    def __post_init__(self) -> None:
        sizes = self.split_sizes
        total = sum(sizes)
        if len(sizes) != 3 or sizes[0] == 0 or min(abs(total - 1), abs(total / 100 - 1)) > 0.011:
            raise InputError(
                "--split-sizes takes three shares that add up to 1, the first above 0, such as "
                f"0.8 0.1 0.1. It got {' '.join(f'{size:g}' for size in sizes)}."
            )
        if abs(total - 1) > 1e-9:
            object.__setattr__(self, "split_sizes", tuple(size / total for size in sizes))
        if self.accumulate > self.batch_size:
            raise InputError(
                f"--accumulate {self.accumulate} cuts each batch into that many slices, so it "
                f"cannot exceed --batch-size {self.batch_size}."
            )
        if self.schedule == "exponential" and self.final_lr_scale == 0:
            raise InputError("--schedule exponential needs a --final-lr-scale above 0.")
        if self.recompute and self.compress_activations:
            raise InputError("--recompute leaves nothing for --compress-activations. Choose one.")
        usual = TrainConfig.qat_start, TrainConfig.recorder
        if not self.qat and (self.qat_start, self.recorder) != usual:
            raise InputError("--qat-start and --recorder need --qat.", flags=["--qat"])
        if self.uses_sample and (self.valid_data or self.test_data):
            raise InputError("--valid-data and --test-data need --data, the training data.")

    @property
    def uses_sample(self) -> bool:
        """Whether the user has given nothing to train on."""
        return self.data is None

    @property
    def test_setting(self) -> str:
        """The name of the setting whose path holds the test part."""
        return "test_data" if self.test_data else "data"


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """How to read a table."""

    sheet: str | None = setting(
        None, "the sheet of a workbook, by name or number", DATA, metavar="NAME"
    )
    encoding: str | None = setting(
        None, "the text encoding, such as gbk (default: found for you)", DATA, metavar="NAME"
    )
    strict: bool = setting(False, "stop at a row that cannot be used", DATA, role="free")


@dataclass(frozen=True, kw_only=True)
class GroupOptions:
    group_column: str | None = setting(
        None, "rows that share a value here stay in one part", DATA, metavar="COLUMN"
    )


@dataclass(frozen=True, kw_only=True)
class PictureOptions:
    """How to read pictures and lists of them."""

    bit_depth: int | None = setting(
        None,
        "the bits in use in 16-bit pictures, such as 12 (default: all, or as in training)",
        DATA,
        least=8,
        most=16,
    )
    encoding: str | None = setting(
        None, "a list's text encoding, such as gbk (default: found for you)", DATA, metavar="NAME"
    )
    strict: bool = setting(False, "stop at a picture that cannot be used", DATA, role="free")


@dataclass(frozen=True, kw_only=True)
class EvidenceOptions:
    """For explaining a prediction by training rows."""

    by: Literal["influence", "representer"] = setting("influence", "the method", _EXPLAINING)
    label: str | None = setting(
        None,
        "the class to explain (default: the positive or the likeliest)",
        _EXPLAINING,
        metavar="NAME",
    )
    top: int = setting(5, "training rows to list for each side", _EXPLAINING, least=1, most=1000)
    data: Path | None = setting(None, "the training data, if it has moved", _EXPLAINING)


@dataclass(frozen=True, kw_only=True)
class AttributionOptions(EvidenceOptions):
    by: Literal["integrated", "gradient", "smoothgrad", "occlusion", "influence", "representer"] = (
        setting("integrated", "the last two rank training rows", _EXPLAINING)  # type: ignore[assignment]
    )
    seed: int = setting(0, "of smoothgrad's noise", _EXPLAINING, least=0)

    def __post_init__(self) -> None:
        if self.by not in BY_ROWS and (self.data or self.top != EvidenceOptions.top):
            raise InputError("--data and --top are for --by influence or representer.")


@dataclass(frozen=True)
class NoOptions:
    """For a command to which a model adds no settings."""
