"""Settings of the picture generators."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from zoo.config import DATA, MODEL, Average, GroupOptions, PictureOptions, Schedule, TrainConfig
from zoo.console import listed
from zoo.errors import InputError
from zoo.settings import setting, structure

SIZES = (28, 32, 40, 48, 56, 64, 80, 96, 112, 128)
IMAGENET = "timm/resnet18.a1_in1k"
_PICTURES, _GAME, _SCORING, _SAMPLES = "pictures", "the two players", "scoring", "samples"
_AS_PUBLISHED: dict[str, Any] = {"schedule": "constant", "warmup": 0.0, "augment": "none"}


@dataclass(frozen=True, kw_only=True)
class SeedOptions:
    count: int = setting(16, "pictures to make", _SAMPLES, least=1, most=10**7)
    seed: int = setting(0, "the first picture's; each next one's is 1 more", _SAMPLES, least=0)
    sheet: bool = setting(False, "also put up to 1,024 side by side in sheet.png", _SAMPLES)
    gif: bool = setting(False, "also go smoothly through 2 to 32 in interpolation.gif", _SAMPLES)


@dataclass(frozen=True, kw_only=True)
class SampleOptions(SeedOptions):
    truncation: float = setting(
        1.0, "scales the noise: lower is more typical and less varied", _SAMPLES, least=0, most=2
    )
    label: str | None = setting(None, "a class (default: each in turn)", _SAMPLES, metavar="NAME")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(PictureOptions):
    scored_by: str | None = setting(
        None,
        f"a classifier to compare pictures by, or pixels; in training, also none (default: "
        f"{IMAGENET}, or what a trained run used)",
        _SCORING,
        metavar="CHECKPOINT",
        role="free",
    )
    count: int | None = setting(
        None,
        "pictures to generate (default: as many as are real, from 1,000 to 10,000)",
        _SCORING,
        least=2,
        most=50_000,
    )


@dataclass(frozen=True, kw_only=True)
class GANConfig(GroupOptions, EvaluateOptions, TrainConfig):
    """``lr`` is the generator's. The task fills in what is left to the pictures."""

    label_column: str | None = setting(
        None, "a list's column of classes (default: found for you)", DATA, metavar="COLUMN"
    )
    image_size: int | None = structure(
        None, f"one of {listed(SIZES, 10)} (default: near the pictures' own, up to 64)", _PICTURES,
        metavar="PIXELS",
    )  # fmt: skip
    color: Literal["rgb", "grey"] | None = structure(None, "(default: grey if they are)", _PICTURES)
    fit: Literal["crop", "pad", "stretch"] = structure(
        "crop", "how pictures are squared", _PICTURES
    )
    flip: bool = setting(False, "also learn to make mirror images", _PICTURES)
    augment: Literal["all", "none"] | None = setting(
        None,
        "recolour, shift and mask what the discriminator sees, more often as the run goes on "
        "(default: all, below 10,000 pictures)",
        _PICTURES,
    )
    width: int = structure(32, "the generator's channels at full size", MODEL, least=2, most=1024)
    d_width: int = structure(32, "the discriminator's", MODEL, least=2, most=1024)
    max_width: int = structure(
        128, "channels double as the size halves, up to this", MODEL, least=2, most=4096
    )
    noise_size: int = structure(
        64, "numbers in a noise vector", MODEL, least=1, most=4096, aliases=("--n-hidden",)
    )
    loss: Literal["hinge", "non-saturating", "wgan-gp"] = setting("hinge", "the game", _GAME)
    gp_weight: float = setting(10.0, "of wgan-gp's gradient penalty", _GAME, least=0)
    r1: float = setting(0.0, "R1's gamma, a penalty on the slope at real pictures", _GAME, least=0)
    d_lr: float | None = setting(None, "the discriminator's rate (default: --lr)", _GAME, above=0)
    d_steps: int = setting(1, "its steps for each of the generator's", _GAME, least=1, most=100)

    split_sizes: tuple[float, ...] = (0.9, 0.05, 0.05)
    lr: float = 1e-3
    momentum: float = 0.0
    beta2: float | None = 0.99
    schedule: Schedule = "linear"
    final_lr_scale: float = 0.2
    warmup: float = 0.01
    average: Average = "ema"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.image_size not in (None, *SIZES):
            raise InputError(
                f"--image-size must be one of {listed(SIZES, 10)}, not {self.image_size}."
            )
        if self.loss != "wgan-gp" and self.gp_weight != GANConfig.gp_weight:
            raise InputError("--gp-weight needs --loss wgan-gp.", flags=["--loss", "wgan-gp"])
        if self.batch_size < 2 * self.accumulate:
            raise InputError("Batch normalisation needs 2 pictures at once. Raise --batch-size.")


@dataclass(frozen=True, kw_only=True)
class DCGANConfig(GANConfig):
    UNLISTED: ClassVar[tuple[str, ...]] = ("sparsity", "label_column")
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": _AS_PUBLISHED
        | {"width": 64, "d_width": 64, "max_width": 512, "noise_size": 100, "batch_size": 50}
        | {"lr": 2e-4, "beta2": 0.999, "weight_decay": 1e-4, "d_noise": 0.2}
    }

    preset: Literal["paper"] | None = setting(None, "as in Chainer's example; flags win", MODEL)
    d_noise: float = setting(0.2, "spread of the noise in each of its layers", _GAME, least=0)
    d_width: int = 16
    loss: Literal["hinge", "non-saturating", "wgan-gp"] = "non-saturating"
    momentum: float = 0.5


@dataclass(frozen=True, kw_only=True)
class SNGANConfig(GANConfig):
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": _AS_PUBLISHED
        | {"width": 256, "d_width": 128, "max_width": 128, "noise_size": 128, "batch_size": 64}
        | {"lr": 2e-4, "beta2": 0.9, "d_steps": 5}
    }

    preset: Literal["paper"] | None = setting(None, "the paper's sizes; flags win", MODEL)
    conditional: bool | None = setting(
        None, "learn each class (default: if every picture has one)", MODEL
    )
    width: int = 16
    d_width: int = 16


@dataclass(frozen=True, kw_only=True)
class SAGANConfig(SNGANConfig):
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": _AS_PUBLISHED
        | {"width": 64, "d_width": 64, "max_width": 1024, "noise_size": 128, "image_size": 128}
        | {"batch_size": 64, "accumulate": 2, "lr": 1e-4, "d_lr": 4e-4, "beta2": 0.999}
    }

    lr: float = 5e-4
    d_lr: float | None = 2e-3


@dataclass(frozen=True, kw_only=True)
class PyramidSampleOptions(SeedOptions):
    size: tuple[int, ...] = setting(
        (),
        "height and width (default: as in training)",
        _SAMPLES,
        least=8,
        most=4096,
        metavar="PIXELS",
    )
    first_level: int | None = setting(
        None,
        "the first level to vary; 0 is the coarsest (default: 0, or with --image the last but one)",
        _SAMPLES,
        least=0,
    )
    image: Path | None = setting(
        None, "harmonise or edit this picture, once unless you give --count", _SAMPLES
    )
    mask: Path | None = setting(None, "white about where --image may change", _SAMPLES)


@dataclass(frozen=True, kw_only=True)
class PyramidEvaluateOptions:
    count: int = setting(50, "pictures to generate", _SCORING, least=2, most=10_000)


@dataclass(frozen=True, kw_only=True)
class SinGANConfig(TrainConfig):
    """``lr`` is the generator's."""

    UNLISTED: ClassVar[tuple[str, ...]] = (
        "sparsity", "valid_data", "test_data", "split_sizes", "patience",
    )  # fmt: skip
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": {"image_size": 250, "max_width": 128, "epochs": 60, "lr": 5e-4}
    }

    preset: Literal["paper"] | None = setting(None, "the paper's sizes and steps; flags win", MODEL)
    bit_depth: int | None = setting(None, "in use in a 16-bit picture", DATA, least=8, most=16)
    image_size: int = structure(
        128, "the longer side, at most", _PICTURES, least=16, most=1024, metavar="PIXELS",
        aliases=("--max-size",),
    )  # fmt: skip
    min_size: int = structure(
        25,
        "the shorter side at the coarsest level",
        _PICTURES,
        least=12,
        most=1024,
        metavar="PIXELS",
    )
    scale_factor: float = structure(
        0.75, "about how much smaller each level is", _PICTURES, least=0.25, most=0.95
    )
    width: int = structure(32, "channels at the coarsest level", MODEL, least=2, most=512)
    max_width: int = structure(
        32, "they double every four levels, up to this", MODEL, least=2, most=512
    )
    noise_amp: float = setting(0.1, "noise, as a share of what a level must add", _GAME, least=0)
    gp_weight: float = setting(
        0.1, "of the gradient penalty", _GAME, least=0, aliases=("--lam-grad",)
    )
    reconstruction_weight: float = setting(
        10.0,
        "of the error in making the picture itself",
        _GAME,
        least=0,
        aliases=("--alpha-recon",),
    )
    d_lr: float | None = setting(None, "the discriminator's rate (default: --lr)", _GAME, above=0)

    epochs: int | None = setting(
        None, "hundreds of steps at each level (default: 20, or 5 on the sample)", "how long",
        aliases=("--epoch", "-e"), least=1, most=10**9, role="free",
    )  # fmt: skip
    batch_size: int = 1
    lr: float = 1e-3
    momentum: float = 0.5
    schedule: Schedule = "linear"
    final_lr_scale: float = 0.1
    warmup: float = 0.01
    average: Average = "ema"
    average_decay: float = 0.98

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.valid_data or self.test_data:
            raise InputError("singan learns from one picture, so it takes only --data.")
