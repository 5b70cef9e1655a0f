"""Which atoms a prediction is owed to: a score for each, and a drawing."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import chainer
import numpy as np

from zoo.config import BY_ROWS
from zoo.console import counted, notice, warn
from zoo.datasets.classes import find_class
from zoo.datasets.featurize import written_atoms
from zoo.datasets.output import open_results
from zoo.device import to_device, to_host
from zoo.errors import InputError
from zoo.files import atomic_writer
from zoo.models.graph.assessor import Assessor
from zoo.models.graph.config import ExplainOptions
from zoo.models.graph.drawings import drawing
from zoo.models.graph.encoding import Encoded
from zoo.models.graph.queries import Chunk, Query, Reader
from zoo.progress import Progress
from zoo.tools.attribution import attribute
from zoo.tools.explanations import check_folder

_COLUMNS = [
    "row",
    "file",
    "line",
    "smiles",
    "molecule",
    "atom",
    "element",
    "score",
    "explained",
    "prediction",
    "baseline",
    "error",
]
_ATOMS_AT_ONCE = 4096


class Explainer:
    """It explains a number (with --transform, its logarithm), or a class's logit.

    Atoms are switched off by zeroing their first vectors. Bonds, descriptors and extra columns
    stay, so their part is in the baseline.
    """

    def __init__(self, assessor: Assessor, chosen: ExplainOptions) -> None:
        if chosen.by in BY_ROWS:
            raise InputError(f"For {chosen.by}, which writes a folder, call explain_files.")
        self._assessor, self._chosen = assessor, chosen
        self._head = head = assessor.outputs.heads[assessor.outputs.find(chosen.target)]
        classes = head.target.classes
        self._label = None if chosen.label is None else classes[find_class(classes, chosen.label)]

    def in_written_order(self, chunk: Chunk, row: int) -> np.ndarray:
        """A written hydrogen is part of its neighbour, and scores 0."""
        molecules = [written_atoms(text, self._assessor.features) for text in chunk.structures[row]]
        scores = self._scores(chunk, row)[0]
        return np.concatenate(
            [_spread(own, *atoms[1:]) for own, atoms in zip(scores, molecules, strict=True)]
        )

    def write(
        self, paths: Sequence[Path], out: Path, reader: Reader,
        featurized: Callable[[Iterable[Query]], Iterator[Chunk]],
    ) -> None:  # fmt: skip
        """``atoms.csv``, and a drawing named by its row for each of the first molecules."""
        check_folder(out, paths)
        if self._chosen.strict:  # Before anything is drawn.
            places, asked = itertools.tee(reader.each(paths))
            problems = (p for chunk in featurized(own[2] for own in asked) for p in chunk.problems)
            for (path, line, _), problem in zip(places, problems, strict=True):
                if problem:
                    raise InputError(f"{path}, line {line}: {problem}.")
        places, asked = itertools.tee(reader.each(paths))
        count = failures = 0
        with (
            open_results(out / "atoms.csv", _COLUMNS) as table,
            Progress("explained", "molecules") as bar,
        ):
            for chunk in featurized(query for _, _, query in asked):
                good = itertools.count()
                for problem, (path, line, query) in zip(chunk.problems, places, strict=False):
                    count, failures = count + 1, failures + bool(problem)
                    rows = [[" ".join(query.structures)[:200], *[None] * 7, problem]]
                    for values in rows if problem else self._rows(chunk, next(good), out, count):
                        table.write([count, str(path), line, *values])
                    bar.update(count)
        notice(f"Explained {count - failures:,} of {counted(count, 'row')} into {out}")
        if count > self._chosen.drawings:
            notice(f"Only the first {self._chosen.drawings:,} are drawn. See --drawings.")
        if failures:
            warn(f"No scores for {counted(failures, 'row')}. See the error column of atoms.csv.")

    def _rows(self, chunk: Chunk, row: int, out: Path, number: int) -> Iterator[list[Any]]:
        by_molecule, what, prediction, baseline = self._scores(chunk, row)
        largest = max(abs(own).max() for own in by_molecule)
        for at, (text, scores) in enumerate(zip(chunk.structures[row], by_molecule, strict=True)):
            mol, places, symbols = written_atoms(text, self._assessor.features)
            shown = chunk.rows[row][at].smiles or text
            for atom, (symbol, score) in enumerate(
                zip(symbols, _spread(scores, places, symbols), strict=True)
            ):
                yield [shown, at + 1, atom, symbol, float(score), what, prediction, baseline, None]
            if number <= self._chosen.drawings:
                legend = f"{what}: {prediction:.3g}; the darkest atom scores {largest:.2g}"
                with atomic_writer(
                    out / f"row{number}{'ab'[at] * (len(by_molecule) > 1)}.svg"
                ) as stream:
                    stream.write(drawing(mol, scores / (largest or 1), legend))

    def _scores(self, chunk: Chunk, row: int) -> tuple[list[np.ndarray], str, float, float]:
        """Each molecule's atoms' scores, what they explain, its value, and the baseline's."""
        rows = self._assessor.encoding(chunk.rows[row : row + 1], chunk.extras[row : row + 1])
        members, head = self._assessor.members, self._head
        batch = to_device(rows.batch(np.zeros(1, int)), members[0].device)
        weights = self._weights(np.mean([to_host(member(*batch))[0] for member in members], axis=0))
        found = [self._of_member(member, rows, batch, weights) for member in members]
        scores, prediction, baseline = (
            np.mean(own, axis=0) * head.std for own in zip(*found, strict=True)
        )
        starts = to_host(batch[0].node_offsets)
        sizes = (len(molecule.graph.nodes) for molecule in chunk.rows[row] if molecule.graph)
        parts = [scores[start : start + size] for start, size in zip(starts, sizes, strict=False)]
        return (
            parts,
            self._named(weights),
            float(prediction + head.mean),
            float(baseline + head.mean),
        )

    def _named(self, weights: np.ndarray) -> str:
        head = self._head
        if not (classes := head.target.classes):
            return f"log10 of {head.target.name}" if head.is_logarithmic else head.target.name
        own = weights[head.span]
        label = classes[own.argmax() if len(own) > 1 else int(own[0] > 0)]
        return f"logit of {head.target.name} = {label}"

    def _weights(self, outputs: np.ndarray) -> np.ndarray:
        """Of the outputs, in what is explained: with many classes, one's logit less their mean."""
        weights, classes, label = (
            np.zeros(len(outputs), np.float32),
            self._head.target.classes,
            self._label,
        )
        own = weights[self._head.span]
        if len(own) == 1:
            own[0] = -1 if classes and label == classes[0] else 1
        else:
            own -= 1 / len(own)
            own[outputs[self._head.span].argmax() if label is None else classes.index(label)] += 1
        return weights

    def _of_member(self, member: Any, rows: Encoded, batch: Any, weights: np.ndarray) -> Any:
        encoder, weights = member.graph_conv, member.device.send(weights[:, None])

        def function(copies: chainer.Variable) -> chainer.Variable:
            graphs, *numbers = to_device(rows.batch(np.zeros(len(copies), int)), member.device)
            vectors = encoder.read(copies.reshape(-1, copies.shape[2]), graphs)
            return (member.head(vectors, graphs, *numbers) @ weights).reshape(-1)

        x = encoder.first_vectors(batch[0].nodes).array
        at_once = max(_ATOMS_AT_ONCE // len(x), 1)
        return attribute(
            function, x, self._chosen.by, channel_axis=1, batch_size=at_once, seed=self._chosen.seed
        )


def _spread(scores: np.ndarray, places: Sequence[int], symbols: Sequence[str]) -> np.ndarray:
    written = np.zeros(len(symbols))
    written[list(places)] = scores
    return written
