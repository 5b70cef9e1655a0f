"""Molecules as rows, for ``zoo audit`` and for influence."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.console import notice
from zoo.datasets.labelled_molecules import LabelledMolecules
from zoo.errors import InputError
from zoo.models.graph.assessor import Assessor
from zoo.models.graph.data import hashes
from zoo.models.graph.drawings import drawing
from zoo.models.graph.network import last_features, run_members
from zoo.models.graph.queries import Chunk, Query
from zoo.tools.rows import LabelledRows, Rows
from zoo.training.findings import Picture


def labelled_rows(
    assessor: Assessor, target: int, part: LabelledMolecules, trained_on: np.ndarray
) -> LabelledRows:
    """Those with an exact label for that target."""
    head = assessor.outputs.heads[target]
    part = part.take(~np.isnan(part.labels[:, target]) & (part.bounds[:, target] == 0))
    if len(part) < 2:
        raise InputError(f"{part.path} has fewer than two exact values of {head.target.name!r}.")
    if head.is_logarithmic:
        notice(f"Values of {head.target.name!r} are given as their log10.")
    labels, written = part.labels[:, target], zip(part.lines.tolist(), part.smiles, strict=True)
    names = [(str(part.path), line, smiles) for line, smiles in written]
    return LabelledRows(
        **_fields(assessor, target, names, part.molecules, part.extras),
        labels=np.log10(labels) if head.is_logarithmic else labels,
        classes=head.target.classes,
        is_trained=np.isin(hashes(part.smiles), trained_on),
    )


def asked_rows(
    assessor: Assessor, target: int, found: Sequence[tuple[Path, int, Query]],
    chunks: Sequence[Chunk], strict: bool,
) -> Rows:  # fmt: skip
    rows = [row for chunk in chunks for row in chunk.rows]
    problems, usable = (own for chunk in chunks for own in chunk.problems), iter(rows)
    names, failed = [], []
    for (path, line, query), problem in zip(found, problems, strict=True):
        if problem and strict:
            raise InputError(f"{path}, line {line}: {problem}.")
        if problem:
            failed.append((str(path), line, " ".join(query.structures)[:200], problem))
        else:
            both = zip(next(usable), query.structures, strict=True)
            names.append(
                (str(path), line, " ".join(own.smiles or text.split()[0] for own, text in both))
            )
    extras = np.concatenate([chunk.extras for chunk in chunks] or [np.empty((0, 0))])
    return Rows(**_fields(assessor, target, names, rows, extras), failed=failed)


def _fields(assessor: Assessor, target: int, names: Any, rows: Any, extras: Any) -> dict[str, Any]:
    from rdkit import Chem

    head, encoded = assessor.outputs.heads[target], assessor.encoding(rows, extras)
    raw = run_members(assessor.members, encoded).mean(axis=0)
    numbers = raw[:, head.span.start] * head.std + head.mean
    return {
        "columns": ["file", "line", "smiles"],
        "names": names,
        "features": last_features(assessor.members, encoded),
        "predicted": head.decode(raw) if head.target.classes else numbers,
        "show": lambda at: Picture(drawing(Chem.MolFromSmiles(names[at][2].replace(" ", ".")))),
    }
