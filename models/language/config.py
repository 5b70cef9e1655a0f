"""Settings of the language model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from zoo.config import DATA, MODEL, Optimizer, Schedule, TrainConfig
from zoo.settings import setting

DEFAULT_SPLIT = (0.9, 0.05, 0.05)
DEFAULT_VOCABULARY = 20_000

_NOISE = "regularisation"
_SAMPLING = "sampling"

_FOR_WORDS = {
    "embedding_size": 256,
    "layers": 1,
    "tied": True,
    "dropout": 0.25,
    "lr": 5e-3,
}
_PLAIN_SGD = {
    "level": "word",
    "batch_size": 20,
    "optimizer": "sgd",
    "momentum": 0.0,
    "schedule": "constant",
    "warmup": 0.0,
    "reset_state": 0.0,
}
# Chainer's example sums its loss over 35 steps. We take the mean, hence the rate and the limit.
_PTB = _PLAIN_SGD | {
    "embedding_size": 650,
    "hidden_size": 650,
    "layers": 2,
    "tied": False,
    "init_range": 0.1,
    "bptt": 35,
    "epochs": 39,
    "lr": 35.0,
    "clip_norm": 5 / 35,
    "weight_decay": 0.0,
    "dropout": 0.5,
}
_AWD = _PLAIN_SGD | {
    "embedding_size": 400,
    "hidden_size": 1150,
    "layers": 3,
    "tied": True,
    "bptt": 70,
    "epochs": 500,
    "lr": 30.0,
    "clip_norm": 0.25,
    "weight_decay": 1.2e-6,
    "dropout": 0.4,
    "layer_dropout": 0.25,
    "variational": True,
    "embedding_dropout": 0.1,
    "weight_drop": 0.5,
    "activation_penalty": 2.0,
    "change_penalty": 1.0,
    "average": "mean",
    "average_patience": 5,
}


def _size(default: int, text: str, most: int, **about: Any) -> int:
    return setting(default, text, MODEL, least=1, most=most, role="structure", **about)


def _ratio(default: Any, text: str) -> Any:
    return setting(default, text, _NOISE, least=0, below=1)


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions:
    """How to read a text file."""

    encoding: str | None = setting(
        None, "the text encoding, such as cp1251 (default: UTF-8)", DATA, metavar="NAME"
    )


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    vocabulary: Path | None = setting(
        None,
        "its training text, ptb.train.txt, or the vocab.txt that it made",
        "Chainer's PTB example",
    )


@dataclass(frozen=True, kw_only=True)
class PredictOptions(EvaluateOptions):
    per_token: bool = setting(False, "a row for each token, not for each line", DATA)


@dataclass(frozen=True, kw_only=True)
class SampleOptions:
    prompt: str = setting("", "the text to go on from", _SAMPLING, metavar="TEXT")
    length: int | None = setting(
        None, "tokens to add (default: 500 characters or 100 words)", _SAMPLING, least=0
    )
    count: int = setting(1, "how many samples", _SAMPLING, least=1)
    seed: int | None = setting(
        None, "the same seed gives the same text (default: a new one)", _SAMPLING, least=0
    )
    temperature: float = setting(1.0, "lower is safer, higher is wilder", _SAMPLING, least=0)
    top_k: int | None = setting(None, "draw from only this many likeliest", _SAMPLING, least=1)
    top_p: float | None = setting(
        None, "draw from only the likeliest that add up to this", _SAMPLING, above=0, most=1
    )
    greedy: bool = setting(False, "always take the likeliest token", _SAMPLING)


@dataclass(frozen=True, kw_only=True)
class LanguageModelConfig(EvaluateOptions, TrainConfig):
    """Data is a text file, a folder of them, or a folder with train, valid and test files."""

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {"ptb": _PTB, "awd": _AWD}

    level: Literal["char", "word"] = setting(
        "char",
        "what a token is. Words change these defaults: "
        + ", ".join(f"{name.replace('_', '-')} {value}" for name, value in _FOR_WORDS.items()),
        DATA,
        role="structure",
    )
    lowercase: bool = setting(False, "fold all text to lower case", DATA, role="structure")
    word_split: Literal["raw", "spaced"] | None = setting(
        None, "split punctuation from words, or only at spaces (default: found for you)", DATA
    )
    vocab_size: int | None = setting(
        None,
        f"keep this many commonest tokens (default: {DEFAULT_VOCABULARY:,}, on top of any that "
        "--init brings)",
        DATA,
    )
    min_count: int | None = setting(
        None,
        "rarer tokens become <unk> (default: 2 for words, unless the text is short or has <unk>)",
        DATA,
        least=1,
    )

    preset: Literal["ptb", "awd"] | None = setting(
        None, "the settings of Chainer's Penn Treebank example, or of AWD-LSTM; flags win", MODEL
    )
    embedding_size: int = _size(64, "size of a token's vector", 8192)
    hidden_size: int = _size(256, "size of a layer", 8192, aliases=("--unit",))
    layers: int = _size(2, "LSTM layers", 16)
    tied: bool | None = setting(
        None,
        "use the embedding as the output's weights; the last layer then has its size",
        MODEL,
        role="structure",
    )
    init_range: float | None = setting(
        None, "start every weight uniform between -X and X", MODEL, above=0
    )
    bptt: int = setting(
        32,
        "tokens in a row of a batch: how far back gradients reach",
        MODEL,
        least=1,
        aliases=("--bproplen",),
    )

    dropout: float = _ratio(0.1, "dropout of the output, and by default in the next two places")
    input_dropout: float | None = _ratio(None, "dropout of the embedded tokens")
    layer_dropout: float | None = _ratio(None, "dropout between layers")
    variational: bool | None = setting(None, "those three keep one mask through time", _NOISE)
    embedding_dropout: float = _ratio(0.0, "dropout of whole rows of the embedding")
    weight_drop: float = _ratio(0.0, "dropout of the recurrent weights")
    activation_penalty: float = setting(0.0, "weight of the output's mean square", _NOISE, least=0)
    change_penalty: float = setting(0.0, "the same for its change in a step", _NOISE, least=0)
    reset_state: float = _ratio(
        0.01, "chance that a row forgets its state, so that the model learns to start a text"
    )

    split_sizes: tuple[float, ...] = DEFAULT_SPLIT
    optimizer: Optimizer = "adamw"
    lr: float = 1e-2
    schedule: Schedule = "linear"
    warmup: float = 0.02
    clip_norm: float = 1.0
    weight_decay: float = 0.1

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        preset = super().implied(given)
        by_word = given.get("level", preset.get("level")) == "word"
        implied: dict[str, Any] = dict(_FOR_WORDS) if by_word else {}
        settled = implied | preset | dict(given)
        # A tied last layer has the embedding's size, which must not silence --hidden-size.
        if settled.get("tied") and (size := given.get("hidden_size")):
            implied["embedding_size"] = size
            implied["tied"] = (
                settled.get("layers") != 1 or given.get("embedding_size", size) == size
            )
        return implied | preset
