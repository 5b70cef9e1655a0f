"""Settings of the graph models."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from zoo.config import (
    DATA,
    MODEL,
    AttributionOptions,
    Average,
    GroupOptions,
    Optimizer,
    TableOptions,
    TrainConfig,
)
from zoo.errors import InputError
from zoo.settings import setting

Censored = Literal["bound", "value", "drop"]

_IMPORT = "a GGNN of Chainer Chemistry"
_CENSORED = "what a value such as >10000 is: a one-sided bound, the plain number, or missing"


@dataclass(frozen=True, kw_only=True)
class FileOptions(TableOptions):
    """How to read a file of molecules."""

    smiles_column: str | None = setting(
        None, "the column of SMILES (default: found for you)", DATA, metavar="COLUMN"
    )
    pair_column: str | None = setting(
        None, "for pairs, the column of the second SMILES", DATA, metavar="COLUMN", role="structure"
    )


@dataclass(frozen=True, kw_only=True)
class CoverageOptions:
    coverage: float = setting(
        0.9, "the share of true values that intervals are to hold", "results", least=0.5, below=1
    )


@dataclass(frozen=True, kw_only=True)
class ResultOptions(CoverageOptions):
    embeddings: bool = setting(False, "add each molecule's vector, a column a number", "results")


@dataclass(frozen=True, kw_only=True)
class PredictOptions(ResultOptions, FileOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class AuditOptions(FileOptions):
    target: str | None = setting(None, "of several, the one to look at", DATA, metavar="NAME")


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(AttributionOptions, AuditOptions):
    drawings: int = setting(200, "draw the first so many rows", "explaining", least=0)


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    layers: int | None = setting(
        None, "its steps, if they share weights", _IMPORT, least=1, most=64
    )
    pad_to: int = setting(
        0, "add up padding to this many atoms, as it did in a batch", _IMPORT, least=0, most=5000
    )
    targets: tuple[str, ...] = setting((), "names for its outputs", _IMPORT, metavar="NAME")
    task: Literal["regression", "classification"] = setting(
        "regression", "whether those are numbers or logits", _IMPORT
    )


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(CoverageOptions, FileOptions):
    censored: Censored | None = setting(None, f"{_CENSORED} (default: as in training)", DATA)


@dataclass(frozen=True, kw_only=True)
class MoleculeConfig(GroupOptions, FileOptions, TrainConfig):
    """What all models of molecules share. Data is CSV, TSV, SMI, SDF or xlsx, plain or gzipped."""

    targets: tuple[str, ...] = setting(
        (), "the columns to predict (default: found for you)", DATA, metavar="COLUMN"
    )
    task: Literal["auto", "regression", "classification"] = setting(
        "auto", "whether the targets are numbers or classes", DATA
    )
    censored: Censored | None = setting(None, _CENSORED, DATA)
    split: Literal["scaffold", "random", "stratified"] | None = setting(
        None, "how to split (default: by the file's split column, or else by scaffold)", DATA
    )
    transform: Literal["none", "log10"] = setting(
        "none", "learn the logarithm of values that span decades", DATA, role="structure"
    )
    extra_columns: tuple[str, ...] = setting(
        (),
        "numbers of your own to learn from too, such as a temperature",
        DATA,
        metavar="COLUMN",
        role="structure",
    )
    folds: int | None = setting(
        None,
        "cross-validate; the checkpoint is then an ensemble of all folds",
        DATA,
        least=2,
        most=20,
    )
    forest: bool = setting(
        True, "also score a fingerprint forest, for the report", DATA, role="free"
    )
    features: Literal["rich", "basic", "chainer-chemistry"] = setting(
        "rich", "basic is elements and bond types alone", MODEL, role="structure"
    )
    descriptors: bool = setting(
        False, "also learn from RDKit's descriptors", MODEL, role="structure"
    )
    ensemble: int = setting(
        1, "networks to train and average", MODEL, least=1, most=32, role="structure"
    )
    pair_head: Literal["ordered", "symmetric"] = setting(
        "ordered", "symmetric if the order of a pair does not matter", MODEL, role="structure"
    )
    readout: Literal["gated", "sum", "set2set"] = setting(
        "gated", "how atoms make a molecule's vector", MODEL, role="structure"
    )
    head_size: int | None = setting(
        None,
        "of the head's hidden layer (default: by the readout)",
        MODEL,
        least=1,
        most=8192,
        role="structure",
    )
    hidden_size: int = setting(
        64, "size of an atom's vector", MODEL, least=1, most=2048, role="structure"
    )
    layers: int = setting(
        4,
        "message-passing steps: how many bonds away an atom sees",
        MODEL,
        least=1,
        most=64,
        role="structure",
    )
    readout_size: int = setting(
        64,
        "size of a molecule's vector; with --readout sum, it is an atom's",
        MODEL,
        least=1,
        most=8192,
        role="structure",
    )
    dropout: float = setting(0.1, "dropout in the head", MODEL, least=0, below=1)

    optimizer: Optimizer = "adamw"
    lr: float = 5e-3
    clip_norm: float = 1.0
    weight_decay: float = 0.2
    average: Average = "ema"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds and (self.valid_data or self.test_data):
            raise InputError("--folds makes its own parts, so it takes only --data.")
        if len({name.casefold() for name in self.extra_columns}) < len(self.extra_columns):
            raise InputError("--extra-columns names a column twice.")
        if self.pair_head == "symmetric" and not self.pair_column:
            raise InputError("--pair-head needs --pair-column, the second molecule's.")


@dataclass(frozen=True, kw_only=True)
class _StepwiseConfig(MoleculeConfig):
    tied: bool = setting(True, "all steps share their weights", MODEL, role="structure")
    wl: Literal["naive", "concat", "gated"] | None = setting(
        None,
        "embed each atom's neighbourhood too, after Weisfeiler and Lehman",
        MODEL,
        role="structure",
    )
    wl_cutoff: int = setting(
        2, "neighbourhoods no commoner than this count as unknown", MODEL, least=0
    )
    aggregate: Literal["concat", "sum", "max", "gru", "attention"] | None = setting(
        None, "read all steps in this way (default: only the last)", MODEL, role="structure"
    )
    batch_norm: bool = setting(False, "normalise after each step", MODEL, role="structure")
    degree_scaling: bool = setting(
        False, "weaken the messages of crowded atoms", MODEL, role="structure"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.wl and self.wl_cutoff != _StepwiseConfig.wl_cutoff:
            raise InputError("--wl-cutoff needs --wl.")


@dataclass(frozen=True, kw_only=True)
class GGNNConfig(_StepwiseConfig):
    pass


@dataclass(frozen=True, kw_only=True)
class GINConfig(_StepwiseConfig):
    tied: bool = False
    batch_norm: bool = True


@dataclass(frozen=True, kw_only=True)
class MPNNConfig(MoleculeConfig):
    readout: Literal["gated", "sum", "set2set"] = "set2set"
    hidden_size: int = 48


@dataclass(frozen=True, kw_only=True)
class DMPNNConfig(MoleculeConfig):
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "chemprop": {"hidden_size": 300, "head_size": 300, "layers": 3, "dropout": 0.0}
        | {"batch_size": 64, "epochs": 50, "lr": 1e-3, "warmup": 0.04, "schedule": "exponential"}
        | {"final_lr_scale": 0.1, "weight_decay": 0.0, "average": "none"}
    }

    preset: Literal["chemprop"] | None = setting(
        None, "Chemprop's sizes and recipe; flags win", MODEL
    )
    readout: Literal["gated", "sum", "set2set"] = "sum"
    hidden_size: int = 96
