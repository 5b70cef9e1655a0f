"""Settings of the separation models."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from zoo.config import DATA, MODEL, Optimizer, Schedule, TrainConfig
from zoo.errors import InputError
from zoo.settings import setting, structure

_SOUND = "sound"
_SEPARATING = "separating"
_LOSS = "loss"

PAPER: dict[str, Any] = {
    "hidden_size": 512,
    "layers": 3,
    "dropout": 0.4,
    "magnitudes": "linear",
    "bandwidth": 16_000.0,
    "seconds": 6.0,
    "speed": 0.0,
    "remix": 1.0,
    "through_wiener": False,
    "batch_size": 16,
    "optimizer": "adam",
    "lr": 1e-3,
    "weight_decay": 1e-5,
    "clip_norm": 0.0,
}


@dataclass(frozen=True, kw_only=True)
class SeparationOptions:
    wiener: int = setting(
        1, "rounds of the Wiener filter", _SEPARATING, least=0, most=20, metavar="ROUNDS"
    )
    chunk_seconds: float = setting(
        13.9, "how much is separated at once; 0 is all of it", _SEPARATING, least=0, most=10**6
    )


@dataclass(frozen=True, kw_only=True)
class StemOptions(SeparationOptions):
    stems: tuple[str, ...] = setting(
        (), "write only these, and the rest as one (default: all)", "results", metavar="NAME"
    )


@dataclass(frozen=True, kw_only=True)
class PredictOptions(StemOptions):
    format: Literal["wav", "flac", "mp3"] = setting("wav", "of the stems' files", "results")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(SeparationOptions):
    per_track: Path | None = setting(
        None, "also write each track's scores to this CSV file", "results"
    )


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    sample_rate: int | None = setting(
        None,
        "what it was trained at, in Hz (default: from separator.json, or that of a released model)",
        _SOUND,
        least=1000,
        metavar="HZ",
    )
    hop: int | None = setting(None, "samples between frames (default: likewise)", _SOUND, least=1)


@dataclass(frozen=True, kw_only=True)
class UMXConfig(TrainConfig):
    """The task fills in the sound's settings that are left as None."""

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": PAPER | {"loss": "mse"}}

    strict: bool = setting(False, "stop at stems that would need mending", DATA, role="free")

    sample_rate: int | None = structure(
        None, "(default: the data's, up to 48,000)", _SOUND, least=1000, most=192_000, metavar="HZ"
    )
    channels: int | None = structure(None, "1 or 2 (default: the data's)", _SOUND, least=1, most=2)
    window_size: int | None = structure(
        None,
        "samples in a frame (default: the power of two nearest to 80 ms)",
        _SOUND,
        least=16,
        most=32_768,
        aliases=("--nfft",),
    )
    hop: int | None = structure(
        None,
        "samples between frames (default: a quarter of one)",
        _SOUND,
        least=1,
        aliases=("--nhop",),
    )
    bandwidth: float = structure(
        8000.0, "the network hears up to here, and masks all", _SOUND, above=0, metavar="HZ"
    )
    seconds: float = setting(2.0, "the length of a training example", _SOUND, above=0, most=60)
    remix: float = setting(
        0.8, "share of examples whose stems come from different tracks", _SOUND, least=0, most=1
    )
    speed: float = setting(
        0.25, "play each stem up to this share faster or slower", _SOUND, least=0, most=1
    )

    preset: Literal["paper"] | None = setting(None, "the paper's sizes and loss; flags win", MODEL)
    hidden_size: int = structure(128, "width of each stem's network", MODEL, least=2, most=4096)
    layers: int = structure(2, "LSTM layers", MODEL, least=1, most=16)
    unidirectional: bool = structure(False, "the LSTM reads only forward in time", MODEL)
    magnitudes: Literal["log", "linear"] = structure(
        "log", "how the network sees them; log ignores the level", MODEL
    )
    dropout: float = setting(0.0, "between LSTM layers", MODEL, least=0, below=1)

    loss: Literal["sdr", "mse", "multi-domain"] = setting(
        "sdr", "the waveform's error in dB; the magnitudes' squared error; or X-UMX's", _LOSS
    )
    combinations: bool | None = setting(None, "score every sum of stems too", _LOSS)
    through_wiener: bool = setting(
        True, "train the masks as the Wiener filter will use them", _LOSS
    )

    batch_size: int = 8
    optimizer: Optimizer = "adamw"
    lr: float = 6e-3
    weight_decay: float = 0.05
    schedule: Schedule = "linear"
    clip_norm: float = 5.0

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Fine-tuning takes smaller steps."""
        return super().implied(given) | ({"lr": 3e-4} if given.get("init") else {})

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hidden_size % 2 and not self.unidirectional:
            raise InputError("--hidden-size must be even, as each direction has half of it.")
        if self.window_size and (self.window_size % 2 or (self.hop or 0) > self.window_size // 2):
            raise InputError(
                f"--window-size must be even, and at least twice --hop. It is {self.window_size}."
            )


@dataclass(frozen=True, kw_only=True)
class XUMXConfig(UMXConfig):
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": PAPER}

    loss: Literal["sdr", "mse", "multi-domain"] = "multi-domain"
    combinations: bool | None = True
