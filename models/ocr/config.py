"""Settings of the text readers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from zoo.config import DATA, MODEL, GroupOptions, Optimizer, PictureOptions, Schedule, TrainConfig
from zoo.errors import InputError
from zoo.settings import setting, structure

MAX_REGIONS, MAX_STRETCH = 64, 8
_PICTURES, _SYNTHETIC, _READING = "pictures", "synthetic text", "reading"
_REGIONS = "regions"


@dataclass(frozen=True, kw_only=True)
class FileOptions(PictureOptions):
    box_columns: tuple[str, ...] = setting(
        (),
        "a list's left, top, and right and bottom or width and height, to crop by "
        "(default: found by their names)",
        DATA,
        metavar="COLUMN",
    )


@dataclass(frozen=True, kw_only=True)
class LabelOptions(FileOptions):
    label_column: str | None = setting(
        None, "a list's column of text (default: found for you)", DATA, metavar="COLUMN"
    )
    char_map: Path | None = setting(
        None, "for SEE's ground-truth files (default: the one beside them)", DATA, role="free"
    )
    blank_label: int | None = setting(
        None, "the class that pads their labels (default: as in the map, or 0)", DATA, least=0
    )


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    beam: int = setting(1, "texts that the search keeps; 1 is greedy", _READING, least=1, most=256)
    allow: str | None = setting(
        None, "read only these, such as 0-9.-", _READING, metavar="CHARACTERS"
    )
    lexicon: Path | None = setting(None, "read only the words in this file, one a line", _READING)


@dataclass(frozen=True, kw_only=True)
class PredictOptions(ReadOptions, FileOptions):
    draw: Path | None = setting(
        None, "also save each picture with its regions drawn in", "results", metavar="DIR"
    )


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(ReadOptions, LabelOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class TextOptions:
    words: Path | None = setting(
        None, "draw the words or phrases in this file, one a line", _SYNTHETIC, role="free"
    )
    pattern: str | None = setting(
        None, "draw texts that match this, such as '[A-Z]{2}[0-9]{4}'", _SYNTHETIC, metavar="REGEX"
    )
    fonts: tuple[Path, ...] = setting(
        (), "font files, or folders of them (default: DejaVu and STIX)", _SYNTHETIC, role="free"
    )
    seven_segment: float = setting(
        0.15, "share of numbers drawn as on a display", _SYNTHETIC, least=0, most=1, metavar="SHARE"
    )
    difficulty: float = setting(
        1.0, "0 draws clean text, and 1 text as in street photos", _SYNTHETIC, least=0, most=1
    )


@dataclass(frozen=True, kw_only=True)
class SynthOptions(TextOptions):
    count: int = setting(1000, "pictures to draw", _PICTURES, least=1, most=10**8)
    regions: int | None = setting(
        None, "draw scenes of up to this many words", _PICTURES, least=1, most=MAX_REGIONS
    )
    image_size: tuple[int, ...] = setting(
        (),
        "a word's height (default: 48), or a scene's side or height and width (default: 96)",
        _PICTURES,
        least=16,
        most=1024,
        metavar="PIXELS",
    )
    color: Literal["rgb", "grey"] = setting("rgb", "of the pictures", _PICTURES)
    seed: int = setting(0, "the same seed draws the same set", _PICTURES, least=0)
    encoding: str | None = setting(None, "of --words, such as gbk", _SYNTHETIC, metavar="NAME")

    def __post_init__(self) -> None:
        if len(self.image_size) > 1 + bool(self.regions):
            raise InputError("--image-size takes a height, and with --regions a width too.")


@dataclass(frozen=True, kw_only=True)
class ReaderConfig(GroupOptions, TextOptions, LabelOptions, TrainConfig):
    """What both readers share. The task fills in what is left to the data."""

    charset: str | None = setting(
        None,
        "all that it can read (default: those in the labels, and in --init)",
        DATA,
        metavar="CHARACTERS",
    )
    lowercase: bool = structure(False, "learn and score the labels in lower case", DATA)
    synthetic: float | None = setting(
        None,
        "share of each batch that is drawn (default: half, given --words or --pattern)",
        _SYNTHETIC,
        least=0,
        most=1,
        metavar="SHARE",
    )
    image_size: tuple[int, ...] = ()
    color: Literal["rgb", "grey"] = structure("grey", "what the network sees", _PICTURES)
    augment_strength: float = setting(
        0.7, "how much training varies real pictures; 0 is off", _PICTURES, least=0, most=1
    )
    crop_size: tuple[int, ...] = ()
    widths: tuple[int, ...] = structure(
        (32, 64, 96, 160), "the channels of four stages", MODEL, least=1, most=2048
    )
    hidden_size: int = structure(128, "of each direction of the LSTM", MODEL, least=1, most=2048)
    layers: int = structure(1, "LSTM layers", MODEL, least=1, most=8)

    optimizer: Optimizer = "adamw"
    lr: float = 2e-3
    weight_decay: float = 0.03
    schedule: Schedule = "linear"
    clip_norm: float = 20.0

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Fine-tuning takes smaller steps, and the short run on the sample gets easier pictures."""
        is_sample = not any(given.get(name) for name in ("data", "words", "pattern", "init"))
        implied = {"lr": 5e-4} if given.get("init") else {}
        return super().implied(given) | implied | ({"difficulty": 0.3} if is_sample else {})

    @property
    def uses_sample(self) -> bool:
        return not (self.data or self.words or self.pattern)

    @property
    def synthetic_share(self) -> float:
        if self.data is None:
            return 1
        return 0.5 * bool(self.words or self.pattern) if self.synthetic is None else self.synthetic

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.widths) != 4:
            raise InputError("--widths takes four numbers, as in 32 64 96 160.")
        if any(side % 16 for side in self.crop_size):
            raise InputError("--crop-size takes multiples of 16.")


@dataclass(frozen=True, kw_only=True)
class STNCTCConfig(ReaderConfig):
    image_size: tuple[int, ...] = structure(
        (48,), "the height that pictures are decoded at", _PICTURES,
        least=16, most=256, metavar="PIXELS",
    )  # fmt: skip
    crop_size: tuple[int, ...] = structure(
        (32,),
        "the height of the straightened text",
        _PICTURES,
        least=16,
        most=128,
        metavar="PIXELS",
    )
    stretch: float = structure(
        1.0,
        "widen pictures, for narrow letters or wide margins",
        _PICTURES,
        least=0.25,
        most=MAX_STRETCH,
    )
    transformer: bool = structure(True, "straighten the text before reading it", MODEL)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.image_size) != 1 or len(self.crop_size) != 1 or self.image_size[0] % 8:
            raise InputError(
                "--image-size takes one height, a multiple of 8, and --crop-size one. Widths "
                "follow each picture's own; see --stretch."
            )


@dataclass(frozen=True, kw_only=True)
class SEEConfig(ReaderConfig):
    image_size: tuple[int, ...] = structure(
        (), "a side, or height and width (default: the pictures' own, up to 256 for a view)",
        _PICTURES, least=16, most=4096, metavar="PIXELS",
    )  # fmt: skip
    shrink: int | None = structure(
        None, "the localiser's copy is this many times smaller (default: 2, or more above 256)",
        _PICTURES, least=1, most=32,
    )  # fmt: skip
    views: int = structure(1, "views of one scene, side by side", _PICTURES, least=1, most=16)
    crop_size: tuple[int, ...] = structure(
        (), "a region's height and width when it is read (default: by the longest word)",
        _REGIONS, least=16, most=4096, metavar="PIXELS",
    )  # fmt: skip
    regions: int | None = setting(
        None, "the most in a picture (default: as in the labels)", _REGIONS,
        least=1, most=MAX_REGIONS,
    )  # fmt: skip
    zoom: float = structure(
        0.5, "a region's first width, as a share of the picture's", _REGIONS, least=0.02, most=1
    )
    rotation_ratio: float = structure(
        0.5, "share of steps in which regions may turn; 0 is never", _REGIONS, least=0, most=1
    )
    area_factor: float = setting(1.0, "penalty on a region's area", _REGIONS, least=0)
    area_scale_factor: float = setting(
        0.0, "more of it, times the latest word accuracy", _REGIONS, least=0
    )
    aspect_factor: float = setting(0.0, "penalty on tall regions", _REGIONS, least=0)
    tightness: float = setting(0.3, "pull that narrows a region to its text", _REGIONS, least=0)
    curriculum: bool = setting(True, "start with the pictures that have fewest words", _REGIONS)
    curriculum_delta: float = setting(
        0.1, "a level ends once five validation losses are this close", _REGIONS, least=0
    )
    shared_trunk: bool = structure(False, "find and read with the same first convolutions", MODEL)
    widths: tuple[int, ...] = (16, 32, 64, 64)
    hidden_size: int = 48
    lr: float = 3e-3

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return super().implied(given) | ({"curriculum": False} if given.get("init") else {})

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.image_size) > 2 or len(self.crop_size) not in (0, 2):
            raise InputError("--image-size and --crop-size take a height and a width, as in 32 96.")
        if self.image_size and self.image_size[-1] % self.views:
            raise InputError(f"--views {self.views} must divide the width in --image-size.")
        if self.views > 1 and self.synthetic_share:
            raise InputError("Synthetic scenes have one view, so --views needs --data alone.")
