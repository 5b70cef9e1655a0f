"""What would make training fail or its scores mislead, found before training starts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from zoo.console import counted, listed, warn
from zoo.datasets.columns import quoted
from zoo.errors import InputError

if TYPE_CHECKING:
    from zoo.datasets.labelled_molecules import LabelledMolecules


def warn_of_conflicts(molecules: LabelledMolecules) -> None:
    copies: dict[tuple[str, bytes], list[int]] = {}
    for row, smiles in enumerate(molecules.smiles):
        copies.setdefault((smiles, molecules.extras[row].tobytes()), []).append(row)
    conflicts = [
        f"lines {listed(molecules.lines[rows], 4)}"
        for rows in copies.values()
        if len(rows) > 1
        and (np.fmin.reduce(molecules.labels[rows]) < np.fmax.reduce(molecules.labels[rows])).any()
    ]
    if conflicts:
        warn(
            f"{molecules.path}: duplicates of {counted(len(conflicts), 'molecule')} have "
            f"conflicting labels, and all are kept: {'; '.join(conflicts[:5])}"
            f"{' and others' if conflicts[5:] else ''}."
        )


def check_parts(
    train: LabelledMolecules, valid: LabelledMolecules, test: LabelledMolecules
) -> None:
    if unlabelled := _unlabelled(train):
        raise InputError(
            f"{train.path}: the train part has no label for {quoted(unlabelled)}. Choose other "
            "--targets, or another split, such as --split stratified."
        )
    _warn_of_lone_classes(train, "train", "the model cannot learn to tell classes apart")
    seen = set(train.smiles)
    for name, part in (("valid", valid), ("test", test)):
        if not len(part):
            continue
        if unlabelled := _unlabelled(part):
            warn(f"The {name} part has no label for {quoted(unlabelled)}, and so no score.")
        _warn_of_lone_classes(part, name, "its ROC AUC is undefined")
        if repeated := [row for row, smiles in enumerate(part.smiles) if smiles in seen]:
            warn(
                f"{part.path}: molecules in both train and {name} will flatter the scores: "
                f"{counted(len(repeated), 'row')} of {name}, on line "
                f"{listed(part.lines[repeated])}."
            )


def _unlabelled(part: LabelledMolecules) -> list[str]:
    return [part.targets[index].name for index in np.flatnonzero(np.isnan(part.labels).all(axis=0))]


def _warn_of_lone_classes(part: LabelledMolecules, name: str, consequence: str) -> None:
    lone = [
        target.name
        for target, labels in zip(part.targets, part.labels.T, strict=True)
        if target.classes and len(np.unique(labels[~np.isnan(labels)])) == 1
    ]
    if lone:
        warn(
            f"The {name} part holds only one class of {quoted(lone)}, so {consequence}. "
            "--split stratified spreads the classes as evenly as it can."
        )
