"""Settings of the text classifiers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from zoo.config import (
    DATA,
    MODEL,
    EvidenceOptions,
    GroupOptions,
    Optimizer,
    TableOptions,
    TrainConfig,
)
from zoo.errors import InputError
from zoo.settings import setting

MAX_ARITY = 8


@dataclass(frozen=True, kw_only=True)
class FileOptions(TableOptions):
    """How to read a file of texts or trees."""

    input_format: Literal["auto", "table", "lines", "trees"] = setting(
        "auto", "a table, one bare text a line, or trees in brackets", DATA
    )
    text_column: tuple[str, ...] = setting(
        (),
        "the column of texts; several are joined (default: found for you)",
        DATA,
        metavar="COLUMN",
    )


@dataclass(frozen=True, kw_only=True)
class PredictOptions(FileOptions):
    probabilities: bool = setting(False, "add a column with each class's probability", "results")


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(EvidenceOptions, FileOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(FileOptions):
    label_column: str | None = setting(
        None, "the column of classes (default: found for you)", DATA, metavar="COLUMN"
    )


@dataclass(frozen=True, kw_only=True)
class ClassifierConfig(GroupOptions, EvaluateOptions, TrainConfig):
    """What both classifiers share."""

    phrases: bool = setting(
        True, "learn from the labelled phrases inside trees too, not from the roots alone", DATA
    )
    lowercase: bool = setting(True, "ignore case", MODEL, role="structure")
    vocab_size: int = setting(
        50_000, "keep this many of the commonest tokens", MODEL, least=3, most=10**7
    )
    min_count: int = setting(1, "keep only tokens seen this often in training", MODEL, least=1)
    embedding_size: int = setting(
        128, "size of a token's vector", MODEL, least=1, most=4096, role="structure"
    )
    dropout: float = setting(0.5, "dropout before the last layer", MODEL, least=0, below=1)
    input_dropout: float = setting(0.3, "dropout of the tokens' vectors", MODEL, least=0, below=1)
    rare_dropout: float = setting(
        0.25, "in training, a token seen n times is unknown with odds of X to n", MODEL, least=0
    )

    optimizer: Optimizer = "adamw"
    weight_decay: float = 0.05


@dataclass(frozen=True, kw_only=True)
class TextCNNConfig(ClassifierConfig):
    level: Literal["word", "char"] = setting(
        "word",
        "what a token is; in scripts without spaces, a word is one character",
        MODEL,
        role="structure",
    )
    spans: tuple[int, ...] = setting(
        (2, 3, 4, 5), "how many tokens the filters span", MODEL, least=1, most=64, role="structure"
    )
    filters: int = setting(128, "filters of each span", MODEL, least=1, most=4096, role="structure")
    max_length: int = setting(
        10_000, "read this many tokens of a longer text", MODEL, least=1, most=10**6
    )

    batch_size: int = 128
    lr: float = 3e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= len(self.spans) <= 16:
            raise InputError("--spans takes from 1 to 16 numbers, such as 3 4 5.")


@dataclass(frozen=True, kw_only=True)
class TreeLSTMConfig(ClassifierConfig):
    cell: Literal["auto", "child-sum", "n-ary"] = setting(
        "auto",
        "n-ary knows the children's order; child-sum takes any number of them; auto is n-ary "
        "if the trees are binary",
        MODEL,
        role="structure",
    )
    hidden_size: int = setting(
        128, "size of a node's state", MODEL, least=1, most=2048, role="structure"
    )

    lr: float = 5e-3
    clip_norm: float = 5.0
