"""A trained model of molecules."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo import settings
from zoo.config import BY_ROWS
from zoo.console import counted, warn
from zoo.datasets.labelled_molecules import LabelledMolecules, ReadOptions, read_labelled
from zoo.datasets.named import data_path
from zoo.device import to_device
from zoo.errors import InputError
from zoo.files import fingerprint, optional_path, user_paths
from zoo.models.graph import data as run_data
from zoo.models.graph import metrics, queries
from zoo.models.graph.assessor import Assessor, by_fold
from zoo.models.graph.config import (
    AuditOptions,
    EvaluateOptions,
    ExplainOptions,
    PredictOptions,
    ResultOptions,
)
from zoo.models.graph.encoding import Encoding
from zoo.models.graph.intervals import COVERAGE
from zoo.models.graph.network import build_network, embeddings, run_members
from zoo.models.graph.outputs import Outputs
from zoo.models.graph.property_model import members_of
from zoo.models.graph.queries import Chunk, Query
from zoo.models.graph.rows import asked_rows, labelled_rows
from zoo.models.graph.screening import Scored, screen
from zoo.predictor import Predictor
from zoo.scores import Scores
from zoo.tools.examples import Example
from zoo.tools.rows import LabelledRows, Rows


class MoleculePredictor(Predictor):
    """What ``zoo.load`` returns for a graph model. A molecule is a SMILES or an SDF mol block.

    A model of pairs takes a list of pairs. One that was trained with ``--extra-columns`` takes
    ``extras`` too: an array (molecules, columns), or a mapping or data frame with those names.
    """

    @functools.cached_property
    def _learned(self) -> dict[str, Any]:
        return self.checkpoint.learned | self.checkpoint.learned_arrays

    @functools.cached_property
    def _outputs(self) -> Outputs:
        return Outputs(self._learned["targets"])

    @property
    def targets(self) -> tuple[str, ...]:
        """The targets' names, in training order."""
        return tuple(target.name for target in self._outputs.targets)

    @property
    def classes(self) -> dict[str, tuple[str, ...]]:
        """Class names, by target. Of two classes, the second is the positive one."""
        return {target.name: target.classes for target in self._outputs.targets if target.classes}

    def build_link(self) -> Any:
        encoding = Encoding(self.config, self._learned)
        return build_network(
            self.config, self._outputs.size, encoding, self._learned.get("layout", {})
        )

    def predict(self, molecules: Any, /, *, extras: Any = None, strict: bool = False) -> np.ndarray:
        """An array (molecules, targets), in the units of the training file.

        Two classes give the probability of the positive one, and more give the index of the
        likeliest in ``classes``. A bad molecule gives a row of NaN and a warning, or with
        ``strict`` an error.
        """

        def compute(members: Any, rows: Any) -> np.ndarray:
            decoded = self._outputs.decode(run_members(members, rows).mean(axis=0))
            return np.transpose(
                [
                    own if own.ndim == 1 else own.argmax(1) if own.shape[1] > 2 else own[:, 1]
                    for own in decoded
                ]
            )

        return self._as_array(queries.from_python(molecules, extras, self.config), compute, strict)

    def embeddings(self, molecules: Any, /, *, strict: bool = False) -> np.ndarray:
        """The readout's vectors (molecules, size). Those of a pair, and of members, are joined."""
        return self._as_array(
            queries.from_python(molecules, None, self.config, False), embeddings, strict
        )

    def predict_rows(
        self, molecules: Any, /, *, extras: Any = None, coverage: float = COVERAGE
    ) -> Iterator[dict[str, Any]]:
        """Stream a dict for each molecule, with the columns that ``zoo predict`` would add."""
        names, score = self._scorer(settings.build(ResultOptions, {"coverage": coverage}))
        for _, problem, values in score(queries.from_python(molecules, extras, self.config)):
            yield dict(zip([*names, "error"], [*values, problem or None], strict=True))

    def predict_files(
        self,
        inputs: Sequence[str | os.PathLike[str]],
        out: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        chosen = settings.build(PredictOptions, options)
        target = optional_path(out)
        screen(
            user_paths(inputs), target, chosen.strict, self._reader(chosen), *self._scorer(chosen)
        )

    def explain(self, molecule: Any, /, *, extras: Any = None, **options: Any) -> np.ndarray:
        """A score for each atom, in the order written; of a pair, the first molecule's come first.

        The keywords are the flags of ``zoo explain``.
        """
        from zoo.models.graph.explanation import Explainer

        explainer = Explainer(self._assessor(), settings.build(ExplainOptions, options))
        [chunk] = self._chunks(queries.from_python([molecule], extras, self.config))
        if chunk.problems[0]:
            raise InputError(f"Cannot explain it: {chunk.problems[0]}.")
        with self.inference():
            return explainer.in_written_order(chunk, 0)

    def explain_files(
        self, inputs: Sequence[str | os.PathLike[str]], out: str | os.PathLike[str], **options: Any
    ) -> None:
        from zoo.models.graph.explanation import Explainer

        chosen = settings.build(ExplainOptions, options)
        if chosen.by in BY_ROWS:
            super().explain_files(inputs, out, **options)
            return
        with self.inference():
            explainer = Explainer(self._assessor(), chosen)
            explainer.write(
                user_paths(inputs), user_paths([out])[0], self._reader(chosen), self._chunks
            )

    def evaluate(self, data: str | os.PathLike[str] | None = None, **options: Any) -> Scores:
        chosen = settings.build(EvaluateOptions, options)
        self._check_needs_data(data, options.keys() - {"coverage"})
        with self.inference():
            if data is None and self.config.folds:
                scores = self._cross_validated(chosen.coverage)
            else:
                part = self._own_test_part() if data is None else self._read(data, chosen)
                scores = self._assessor(chosen.coverage).score(part)
        metrics.warn_of_undefined(scores, self._outputs.targets)
        return scores

    def labelled_rows(self, data: Path | None, options: Mapping[str, Any]) -> LabelledRows:
        chosen = dataclasses.asdict(settings.build(AuditOptions, options))
        at = self._outputs.find(chosen.pop("target"))
        own = {name: value for name, value in chosen.items() if data or name in options}
        own["pair_column"] = chosen["pair_column"] or self.config.pair_column
        path = data_path(data or self.config.data or run_data.SAMPLE, "molecules")
        part = self._read_labelled(path, dataclasses.replace(self._read_options(), **own))
        run_data.check_transform(part, self.config)
        with self.inference():
            return labelled_rows(self._assessor(), at, part, self._learned["trained_on"])

    def asked_rows(self, inputs: Sequence[Path], options: Mapping[str, Any]) -> Rows:
        chosen = settings.build(ExplainOptions, options)
        at, found = self._outputs.find(chosen.target), list(self._reader(chosen).each(inputs))
        chunks = list(self._chunks(query for _, _, query in found))
        with self.inference():
            return asked_rows(self._assessor(), at, found, chunks, chosen.strict)

    def example(self, batch_size: int, length: int) -> Example:
        """Chains of that many carbon atoms."""
        query = Query(("C" * length,) * (1 + bool(self.config.pair_column)))
        [chunk] = self._chunks([query._replace(extras=[0] * len(self.config.extra_columns))])
        rows = self._assessor().encoding(chunk.rows, chunk.extras)
        batch = to_device(rows.batch(np.zeros(batch_size, int)), self.device)
        return Example({}, lambda: {"outputs": self.link(*batch)})

    def _assessor(self, coverage: float = COVERAGE) -> Assessor:
        return Assessor(members_of(self.link), self.config, self._learned, coverage)

    def _reader(self, chosen: Any) -> queries.Reader:
        return queries.Reader(chosen, self.config, self._learned["smiles_column"])

    def _chunks(self, asked: Iterable[Query], fingerprints: bool = False) -> Iterator[Chunk]:
        names = self._learned.get("descriptors", ())
        return queries.featurized(asked, self.config, names, fingerprints, self.threads)

    def _as_array(self, asked: Iterable[Query], compute: Any, strict: bool) -> np.ndarray:
        assessor, parts, problems = self._assessor(), [], list[str]()
        for chunk in self._chunks(asked):
            problems += chunk.problems
            if strict and any(chunk.problems):
                break
            with self.inference():
                parts.append(compute(assessor.members, assessor.encoding(chunk.rows, chunk.extras)))
        bad = [f"molecule {at}: {problem}" for at, problem in enumerate(problems) if problem]
        if bad and strict:
            raise InputError(f"Cannot predict {bad[0]}.")
        if bad:
            warn(f"No prediction for {counted(len(bad), 'molecule')}; see {bad[0]}.")
        nothing = assessor.encoding([], np.empty((0, len(self.config.extra_columns))))
        good = np.concatenate([compute(assessor.members, nothing), *parts])
        result = np.full((len(problems), good.shape[1]), np.nan)
        result[[not problem for problem in problems]] = good
        return result

    def _scorer(self, chosen: ResultOptions) -> tuple[list[str], Any]:
        """The new columns' names, and a function from queries to their values."""
        assessor = self._assessor(chosen.coverage)
        size = sum(own.graph_conv.out_size for own in assessor.members) * (
            1 + bool(self.config.pair_column)
        )
        names = assessor.column_names() + [
            f"embedding_{at}" for at in range(size * chosen.embeddings)
        ]

        def score(asked: Iterable[Query]) -> Iterator[Scored]:
            for chunk in self._chunks(asked, assessor.has_domain):
                with self.inference():
                    columns = [values for _, values in assessor.columns(chunk.rows, chunk.extras)]
                    if chosen.embeddings:
                        rows = assessor.encoding(chunk.rows, chunk.extras)
                        columns += embeddings(assessor.members, rows).T.tolist()
                values = zip(*columns, strict=True)
                for smiles, problem in zip(chunk.smiles, chunk.problems, strict=True):
                    yield smiles, problem, [None] * len(names) if problem else next(values)

        return names, score

    def _read(self, data: str | os.PathLike[str], chosen: EvaluateOptions) -> LabelledMolecules:
        path, values = data_path(data, "molecules"), dataclasses.asdict(chosen)
        del values["coverage"]
        values["censored"] = chosen.censored or self.config.censored
        values["pair_column"] = self._reader(chosen).pair_column
        part = self._read_labelled(path, dataclasses.replace(self._read_options(), **values))
        run_data.check_transform(part, self.config)
        self._warn_if_trained_on(run_data.hashes(part.smiles), "molecule", path)
        return part

    def _cross_validated(self, coverage: float) -> Scores:
        self._unchanged("data")
        folds = run_data.read_run_data(self.config, self._learned["descriptors"])
        trains = [parts.train for parts in folds]
        assessors = by_fold(members_of(self.link), self.config, self._learned, trains, coverage)
        return metrics.over_folds(
            [own.score(parts.test) for own, parts in zip(assessors, folds, strict=True)]
        )

    def _own_test_part(self) -> LabelledMolecules:
        if not len(lines := self._learned["test_lines"]):
            raise self._no_test_part()
        options = self._read_options()
        if self.config.test_data:
            options = dataclasses.replace(options, smiles_column=None)
        part = self._read_labelled(self._unchanged(self.config.test_setting), options)
        return part.take(np.isin(part.lines, lines))

    def _unchanged(self, setting: str) -> Path:
        saved, path = self.checkpoint, getattr(self.config, setting) or run_data.SAMPLE
        if not os.path.isfile(path) or fingerprint(path) != saved.run["data_sha256"][setting]:
            copy = saved.path and saved.path.with_name("test_predictions.csv")
            if not (copy and copy.exists()):
                raise self._lost_test_part(path)
            raise self._lost_test_part(path, f"{copy} holds those rows", ["--data", str(copy)])
        return Path(path)

    def _read_options(self) -> ReadOptions:
        options = run_data.read_options(self.config, self._learned.get("descriptors", ()))
        return dataclasses.replace(options, group_column=None, threads=self.threads)

    def _read_labelled(self, path: Path, options: ReadOptions) -> LabelledMolecules:
        usual = self._learned["smiles_column"]
        return read_labelled(
            path, options, targets=self._outputs.targets, prefer_smiles_column=usual
        )
