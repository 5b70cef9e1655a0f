"""A trained classifier of texts or of trees."""

from __future__ import annotations

import abc
import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo import classification, settings
from zoo.classifier import Classifier
from zoo.console import notice
from zoo.datasets.columns import quoted
from zoo.datasets.corpus_files import content_hash
from zoo.datasets.document_parts import part_files
from zoo.datasets.documents import Document, DocumentFile, ReadOptions, document_of, open_documents
from zoo.datasets.labelled_documents import LabelledDocuments, read_labelled
from zoo.datasets.named import data_path
from zoo.datasets.output import check_not_an_input, unique_names
from zoo.datasets.splits import TEST, TRAIN
from zoo.datasets.vocabulary import Vocabulary
from zoo.device import to_device, to_host
from zoo.errors import InputError
from zoo.files import optional_path, user_paths
from zoo.models.language import classifier_data as run_data
from zoo.models.language.classifier_config import EvaluateOptions, FileOptions, PredictOptions
from zoo.models.language.classifier_inputs import Encoder, TextEncoder, TreeEncoder
from zoo.models.language.text_cnn import TextBatch
from zoo.predictions import open_in_turn, open_predictions
from zoo.scores import Scores
from zoo.tools.examples import Example, some_ids
from zoo.tools.rows import LabelledRows, Rows
from zoo.trees import NO_WORD, Tree, pack_trees

_ROWS_IN_A_CHUNK, _CHARACTERS_IN_A_CHUNK = 2048, 2**20


class ClassifierPredictor(Classifier):
    """What ``zoo.load`` returns for ``text-cnn``, which takes texts, and for ``tree-lstm``, which
    takes trees in brackets. One string stands for a list of one.
    """

    @functools.cached_property
    def _encoder(self) -> Encoder:
        return self._make_encoder(
            Vocabulary.from_array(self.checkpoint.learned_arrays["vocabulary"])
        )

    @abc.abstractmethod
    def _make_encoder(self, vocabulary: Vocabulary) -> Encoder: ...

    def build_link(self) -> Any:
        return self._encoder.build_link(len(self.classes))

    def _shares(self, inputs: Any) -> Iterator[tuple[str, Sequence[Any]]]:
        for index, (_, problem, values) in enumerate(self._score(self._documents(inputs), True)):
            yield problem and f"item {index}: {problem}", values[2:]

    def batch(self, texts: str | Iterable[str], /) -> Any:
        """The input that ``link`` takes for these, on its device."""
        documents = list(self._documents(texts))
        for index, document in enumerate(documents):
            if problem := self._encoder.problem(document):
                raise InputError(f"Item {index}: {problem}.")
        examples = [self._encoder.example(document) for document in documents]
        run_data.warn_of_long_texts(self._encoder)
        return to_device(self._encoder.pack(examples), self.device)

    def evaluate(self, data: str | os.PathLike[str] | None = None, **options: Any) -> Scores:
        chosen = settings.build(EvaluateOptions, options)
        self._check_needs_data(data, options)
        part = self._own_test_part() if data is None else self._read(data, chosen)
        return classification.score_classes(self._logits(part), part.labels, self.classes)

    def predict_files(
        self,
        inputs: Sequence[str | os.PathLike[str]],
        out: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        chosen = settings.build(PredictOptions, options)
        paths = user_paths(inputs)
        target = optional_path(out)
        check_not_an_input(target, paths)
        with open_in_turn(paths, functools.partial(self._open, chosen)) as (columns, files):
            self._write(files, columns, len(paths) > 1, target, chosen)

    def labelled_rows(self, data: Path | None, options: Mapping[str, Any]) -> LabelledRows:
        usual = {name: getattr(self.config, name) for name in settings.describe(EvaluateOptions)}
        chosen = settings.build(EvaluateOptions, ({} if data else usual) | dict(options))
        path = part_files(data or run_data.data_path(self.config), None, None)[TRAIN]
        part = read_labelled(path, self._options(chosen), self.classes)
        return LabelledRows(
            **self._rows([(path, row) for row in part], run_data.examples_of(part, self._encoder)),
            labels=part.labels,
            classes=self.classes,
            is_trained=np.isin(part.hashes(), self.checkpoint.learned_arrays["trained_on"]),
        )

    def asked_rows(self, inputs: Sequence[Path], options: Mapping[str, Any]) -> Rows:
        chosen, usable, failed = settings.build(FileOptions, options), [], []
        for path in inputs:
            with self._open(chosen, path) as file:
                for row in file:
                    if (problem := self._encoder.problem(row)) and chosen.strict:
                        raise InputError(f"{path}, line {row.line}: {problem}.")
                    if problem:
                        failed.append((str(path), row.line, row.text, problem))
                    else:
                        usable.append((path, row))
        examples = [self._encoder.example(row) for _, row in usable]
        return Rows(**self._rows(usable, examples), failed=failed)

    def export_metadata(self) -> dict[str, Any]:
        how = {name: getattr(self.config, name, None) for name in ("level", "max_length")}
        tokens = {"vocabulary": self._encoder.vocabulary.tokens, "lowercase": self.config.lowercase}
        return {"classes": self.classes} | tokens | {k: v for k, v in how.items() if v}

    def _rows(self, found: Sequence[tuple[Path, Document]], examples: Any) -> dict[str, Any]:
        with self.inference():
            features = self._encoder.features(self.link, examples)
        W, b = map(to_host, (self.link.l_out.W, self.link.l_out.b))
        return {
            "columns": ["file", "line", "text"],
            "names": [(str(path), row.line, row.text) for path, row in found],
            "features": features,
            "predicted": classification.probabilities(features @ W.T + b),
            "show": lambda at: found[at][1].text,
        }

    def _write(
        self,
        files: Iterable[DocumentFile],
        columns: list[str],
        several: bool,
        out: Path | None,
        chosen: PredictOptions,
    ) -> None:
        results = classification.result_columns(self.classes, chosen.probabilities)
        columns_out = columns + unique_names(columns, [*["file"] * several, *results])
        with open_predictions(out, columns_out, "classified", "row", strict=chosen.strict) as table:
            for file in files:
                if len(file.columns) > 1 and file.text_columns != ["tree"]:
                    notice(f"{file.path}: reading {quoted(file.text_columns)}")
                if not file.named and file.path.suffix.lower() == ".csv":
                    notice(f"{file.path}: found no header. If it has one, give --text-column.")
                for document, problem, values in self._score(file, chosen.probabilities):
                    cells = dict(zip(file.columns, document.cells, strict=True))
                    row = [*map(cells.get, columns), *[str(file.path)] * several, *values]
                    table.add(row, problem, file.path, document.line)

    def _score(
        self, documents: Iterable[Document], every_class: bool
    ) -> Iterator[tuple[Document, str, list[Any]]]:
        """Each document, its problem and its results, in flat memory."""
        encoder, classes = self._encoder, self.classes
        blank = [None] * len(classification.result_columns(classes, every_class))
        for chunk in _chunks(documents):
            checked = [(document, encoder.problem(document)) for document in chunk]
            examples = [encoder.example(document) for document, problem in checked if not problem]
            with self.inference():
                logits = encoder.logits(self.link, examples)
            rows = classification.result_rows(logits, classes, every_class)
            for document, problem in checked:
                yield document, problem, blank if problem else next(rows)
        run_data.warn_of_long_texts(encoder)

    def _logits(self, part: LabelledDocuments) -> np.ndarray:
        with self.inference():
            return self._encoder.logits(self.link, run_data.examples_of(part, self._encoder))

    def _documents(self, texts: str | Iterable[str]) -> Iterator[Document]:
        if isinstance(texts, Mapping) or hasattr(texts, "columns"):
            raise InputError('Give the column of texts, as in table["text"], not the whole table.')
        for number, text in enumerate([texts] if isinstance(texts, str) else texts, 1):
            # Data frames hold None, NaN or NA where a text is missing.
            if not isinstance(text, str | float | None) and type(text).__name__ != "NAType":
                raise InputError(f"Item {number - 1} is of type {type(text).__name__}, not text.")
            document = document_of(text if isinstance(text, str) else "", self._encoder.needs_trees)
            yield document._replace(line=number)

    def _options(self, chosen: Any) -> ReadOptions:
        return run_data.read_options(
            chosen,
            needs_trees=self._encoder.needs_trees,
            usual_text_columns=self.checkpoint.learned["text_columns"] or self.config.text_column,
            classes=self.classes,
            usual_label_column=self.checkpoint.learned["label_column"],
        )

    def _open(self, chosen: FileOptions, path: Path) -> Any:
        return open_documents(path, self._options(chosen), labelled=False)

    def _read(self, data: str | os.PathLike[str], chosen: EvaluateOptions) -> LabelledDocuments:
        if (path := data_path(data, "labelled texts")).is_dir():
            files = part_files(path, None, None)
            raise InputError(
                f"{path} has a file for each part. Name one, such as {files[max(files)]}."
            )
        part = read_labelled(path, self._options(chosen), self.classes)
        self._warn_if_trained_on(part.hashes(), "row", path)
        return part

    def _own_test_part(self) -> LabelledDocuments:
        saved, config = self.checkpoint, self.config
        if not len(lines := saved.learned_arrays["test_lines"]):
            raise self._no_test_part()
        home = config.test_data or run_data.data_path(config)
        recorded = saved.run["data_sha256"][config.test_setting]
        if not home.exists() or content_hash(home) != recorded:
            raise self._lost_test_part(home, "the run's test_predictions.csv holds those rows")
        files = part_files(home, None, None)
        part = read_labelled(files.get(TEST, files[TRAIN]), self._options(config), self.classes)
        return part.take(np.isin(part.lines, lines))


class TextCNNPredictor(ClassifierPredictor):
    def _make_encoder(self, vocabulary: Vocabulary) -> Encoder:
        return TextEncoder(self.config, vocabulary)

    def example(self, batch_size: int, length: int) -> Example:
        every = self.link.xp.arange(size := len(self._encoder.vocabulary), dtype=np.int32)
        ids = some_ids(size, batch_size, length)
        ids[1:, length // 2 :] = -1
        return Example({"ids": ids}, lambda ids: {"logits": self.link(TextBatch(every, ids))})


class TreeLSTMPredictor(ClassifierPredictor):
    def _make_encoder(self, vocabulary: Vocabulary) -> Encoder:
        return TreeEncoder(self.config, vocabulary, self.checkpoint.learned["arity"])

    def example(self, batch_size: int, length: int) -> Example:
        """Trees that branch to the left."""
        parents = [2 + node // 2 * 2 for node in range(2 * length - 2)]
        is_leaf = np.arange(2 * length - 1) % 2 == 1
        is_leaf[0] = True
        words = some_ids(len(self._encoder.vocabulary), batch_size, len(is_leaf))
        batch = pack_trees([Tree([*parents, -1], np.where(is_leaf, own, NO_WORD)) for own in words])
        names = "tokens", "word_nodes", "children", "child_offsets", "roots"
        moved = to_device(batch, self.device)
        return Example(
            {name: getattr(batch, name) for name in names},
            lambda **arrays: {"logits": self.link(dataclasses.replace(moved, **arrays))},
        )


def _chunks(documents: Iterable[Document]) -> Iterator[list[Document]]:
    chunk, characters = [], 0
    for document in documents:
        chunk.append(document)
        characters += len(document.text)
        if len(chunk) == _ROWS_IN_A_CHUNK or characters > _CHARACTERS_IN_A_CHUNK:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
