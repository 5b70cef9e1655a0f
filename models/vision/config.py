"""Settings of the image classifiers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from zoo.config import (
    DATA,
    MODEL,
    AttributionOptions,
    GroupOptions,
    Optimizer,
    PictureOptions,
    Schedule,
    TrainConfig,
)
from zoo.errors import InputError
from zoo.settings import setting

_PICTURES = "pictures"
_MOST_STAGES = 8
_PUBLISHED: dict[str, Any] = {"widths": (64, 128, 256, 512), "downsample": "stride"}


@dataclass(frozen=True, kw_only=True)
class PredictOptions(PictureOptions):
    probabilities: bool = setting(False, "add a column with each class's probability", "results")


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(AttributionOptions, PictureOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class CompetitiveExplainOptions(ExplainOptions):
    """No gradient passes a choice of winners."""

    by: Literal["occlusion", "influence", "representer"] = "occlusion"


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(PictureOptions):
    label_column: str | None = setting(
        None, "a list's column of classes (default: found for you)", DATA, metavar="COLUMN"
    )


@dataclass(frozen=True, kw_only=True)
class ImageClassifierConfig(GroupOptions, EvaluateOptions, TrainConfig):
    """What both classifiers share. The task fills in the picture settings that are left as None."""

    PHOTO_SIZE: ClassVar[int] = 64
    UNLISTED: ClassVar[tuple[str, ...]] = ()

    image_size: tuple[int, ...] = setting(
        (),
        "a side, or height and width (default: the pictures' own, if they are small)",
        _PICTURES,
        least=4,
        most=1024,
        metavar="PIXELS",
        role="structure",
    )
    color: Literal["rgb", "grey"] | None = setting(
        None,
        "what the network sees (default: grey if the pictures are)",
        _PICTURES,
        role="structure",
    )
    fit: Literal["crop", "pad", "stretch"] = setting(
        "crop", "what to do with other proportions", _PICTURES, role="structure"
    )
    crop_share: float = setting(
        1.0,
        "how much of the middle --fit crop keeps, by side",
        _PICTURES,
        least=0.25,
        most=1,
        metavar="SHARE",
        role="structure",
    )
    augment: Literal["shift", "zoom", "none"] | None = setting(
        None, "how training varies a picture (default: shift up to 64 pixels, else zoom)", _PICTURES
    )
    flip: bool | None = setting(
        None, "also train on mirror images (default: for colour pictures)", _PICTURES
    )
    widths: tuple[int, ...] = setting(
        (), "the channels of each stage", MODEL, least=1, most=4096, role="structure"
    )
    depths: tuple[int, ...] = setting(
        (),
        "the blocks (resnet) or layers (vgg) in each stage, or one number for all",
        MODEL,
        least=1,
        most=64,
        role="structure",
    )
    freeze: bool = setting(False, "with --init, train only the last layer", MODEL)
    label_smoothing: float = setting(
        0.0, "the share of each label that is spread over all classes", MODEL, least=0, below=1
    )

    batch_size: int = 64
    optimizer: Optimizer = "adamw"
    lr: float = 4e-3
    weight_decay: float = 0.1
    schedule: Schedule = "linear"
    warmup: float = 0.1

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Fine-tuning takes smaller steps, and SGD larger ones."""
        implied = super().implied(given)
        is_gentle = given.get("init") and not given.get("freeze")
        if given.get("optimizer") == "sgd":
            implied |= {"lr": 0.01 if is_gentle else 0.1, "weight_decay": 5e-4}
        elif is_gentle:
            implied |= {"lr": 3e-4}
        if given.get("init"):
            implied |= {"batch_size": 32}
        if "widths" in given and len(given["widths"]) != len(implied.get("depths", cls.depths)):
            implied |= {"depths": implied.get("depths", cls.depths)[-1:]}
        return implied

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.image_size) > 2:
            raise InputError("--image-size takes a side, or a height and a width, as in 32 128.")
        if not 1 <= len(self.widths) <= _MOST_STAGES:
            raise InputError(f"--widths takes from 1 to {_MOST_STAGES} numbers, as in 64 128 256.")
        if len(self.depths) not in (1, len(self.widths)):
            raise InputError(
                f"--depths takes one number, or one for each of the {len(self.widths)} --widths."
            )
        if self.freeze and self.sparsity:
            raise InputError("--freeze keeps the scales that --sparsity would shrink. Choose one.")
        if self.freeze and not self.init:
            raise InputError("--freeze keeps the weights that --init gives, so give that too.")

    def stages(self) -> list[tuple[int, int]]:
        """The width and depth of each."""
        return list(zip(self.widths, self.depths * len(self.widths), strict=False))


@dataclass(frozen=True, kw_only=True)
class ResNetConfig(ImageClassifierConfig):
    PHOTO_SIZE: ClassVar[int] = 128
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "resnet20": _PUBLISHED | {"widths": (16, 32, 64), "depths": (3,), "stem": "plain"},
        "resnet18": _PUBLISHED | {"depths": (2,)},
        "resnet34": _PUBLISHED | {"depths": (3, 4, 6, 3)},
        "resnet50": _PUBLISHED | {"depths": (3, 4, 6, 3), "bottleneck": True},
    }

    preset: Literal["resnet20", "resnet18", "resnet34", "resnet50"] | None = setting(
        None, "the shape of a published network", MODEL
    )
    widths: tuple[int, ...] = (64, 128, 256)
    depths: tuple[int, ...] = (1,)
    bottleneck: bool = setting(
        False, "blocks of three layers, which end four times as wide", MODEL, role="structure"
    )
    downsample: Literal["pool", "stride"] = setting(
        "pool", "how a stage halves the size; the presets have stride", MODEL, role="structure"
    )
    stem: Literal["plain", "pooled", "imagenet"] | None = setting(
        None,
        "the first layer keeps the size, halves it or quarters it (default: by the size)",
        MODEL,
        role="structure",
    )


@dataclass(frozen=True, kw_only=True)
class VGGConfig(ImageClassifierConfig):
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "vgg11": {"widths": (64, 128, 256, 512, 512), "depths": (1, 1, 2, 2, 2)},
        "vgg16": {"widths": (64, 128, 256, 512, 512), "depths": (2, 2, 3, 3, 3)},
        "vgg19": {"widths": (64, 128, 256, 512, 512), "depths": (2, 2, 4, 4, 4)},
    }

    preset: Literal["vgg11", "vgg16", "vgg19"] | None = setting(
        None, "the convolutions of a published network", MODEL
    )
    widths: tuple[int, ...] = (32, 64, 128, 256)
    depths: tuple[int, ...] = (1, 2, 2, 2)


@dataclass(frozen=True, kw_only=True)
class CompetitiveConfig(ImageClassifierConfig):
    """The optimizer's settings are the classifier's."""

    PHOTO_SIZE: ClassVar[int] = 32
    UNLISTED: ClassVar[tuple[str, ...]] = ("sparsity", "depths")

    widths: tuple[int, ...] = setting(
        (16, 64),
        "the filters of the first layer, and of each of the second's two",
        MODEL,
        least=2,
        most=1024,
        role="structure",
    )
    depths: tuple[int, ...] = setting((1,), "always 1", MODEL, least=1, most=1)
    filter_lr: float = setting(0.05, "the filters' rate; 0 leaves them as they are", MODEL, least=0)
    filter_steps: int = setting(200, "the first steps, in which the filters learn", MODEL, least=1)
    augment: Literal["shift", "zoom", "none"] | None = "none"
    lr: float = 2e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.widths) != 2:
            raise InputError("--widths takes two numbers here, as in 16 64.")
