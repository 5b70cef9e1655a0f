"""Reading a run's molecules, and remembering which of them it trained on."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.console import listed, warn
from zoo.datasets import labelled_molecules
from zoo.datasets.descriptors import quick_descriptors
from zoo.datasets.labelled_molecules import (
    OWN_SPLIT,
    LabelledMolecules,
    Parts,
    ReadOptions,
    read_folds,
    read_parts,
)
from zoo.device import usable_cores
from zoo.errors import InputError
from zoo.models.graph.config import MoleculeConfig

SAMPLE = Path(labelled_molecules.__file__).with_name("samples") / "solubility.csv"
_DECADES = 300  # The ratio of a large value to a small one.


def descriptor_names(config: MoleculeConfig) -> list[str]:
    return quick_descriptors() if config.descriptors else []


def read_options(config: MoleculeConfig, descriptors: Sequence[str]) -> ReadOptions:
    values = {field.name: getattr(config, field.name) for field in dataclasses.fields(ReadOptions)}
    values |= {"threads": config.threads or usable_cores(), "descriptors": descriptors}
    return ReadOptions(**values)


def read_run_data(config: MoleculeConfig, descriptors: Sequence[str]) -> list[Parts]:
    """One set of parts, or one for each fold."""
    (train, valid, test), options = config.split_sizes, read_options(config, descriptors)
    path, how = config.data or SAMPLE, dict[str, Any](split=config.split, seed=config.seed)
    if config.folds:
        return read_folds(
            path, options, count=config.folds, valid_share=valid / (train + valid), **how
        )
    parts = read_parts(
        path, config.valid_data, config.test_data, options, sizes=(train, valid, test), **how
    )
    if parts.method == OWN_SPLIT and config.split_sizes != MoleculeConfig.split_sizes:
        warn("The file's split column decides, so --split-sizes is unused. To use it, add --split.")
    return [parts]


def check_transform(
    part: LabelledMolecules, config: MoleculeConfig, suggests: bool = False
) -> None:
    for target, labels in zip(part.targets, part.labels.T, strict=True):
        if target.classes or np.isnan(labels).all():
            continue
        if config.transform == "log10" and (labels <= 0).any():
            raise InputError(
                f"{part.path}, line {listed(part.lines[labels <= 0])}: {target.name!r} is not "
                "above 0, so it has no logarithm. Empty such cells, or train without --transform."
            )
        low, high = np.nanquantile(labels, [0.05, 0.95])
        if (
            suggests
            and config.transform == "none"
            and np.nanmin(labels) > 0
            and high > _DECADES * low
        ):
            warn(
                f"{target.name!r} spans decades, from {low:.3g} to {high:.3g} for most rows, so "
                "the largest values will decide the fit. Consider --transform log10."
            )


def hashes(smiles: Iterable[str]) -> np.ndarray:
    """64 bits for each canonical SMILES."""
    digests = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in smiles)
    return np.frombuffer(digests, "<i8").astype(np.int64)
