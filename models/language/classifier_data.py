"""What a classifier's task and its predictor both do with files."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from zoo.console import counted, warn
from zoo.datasets import reviews
from zoo.datasets.corpus_files import content_hash
from zoo.datasets.documents import ReadOptions
from zoo.datasets.labelled_documents import LabelledDocuments
from zoo.datasets.skipped import list_skipped
from zoo.errors import InputError
from zoo.models.language.classifier_config import ClassifierConfig, TreeLSTMConfig
from zoo.models.language.classifier_inputs import Encoder, TextEncoder


def data_path(config: ClassifierConfig) -> Path:
    return config.data or (reviews.TREES if isinstance(config, TreeLSTMConfig) else reviews.TEXTS)


def data_hashes(config: ClassifierConfig) -> dict[str, str]:
    paths = {
        "data": data_path(config),
        "valid_data": config.valid_data,
        "test_data": config.test_data,
    }
    return {name: content_hash(path) for name, path in paths.items() if path}


def read_options(settings: Any, **more: Any) -> ReadOptions:
    """From a config, or from a command's options."""
    names = (field.name for field in dataclasses.fields(ReadOptions))
    return ReadOptions(
        **{name: getattr(settings, name) for name in names if hasattr(settings, name)}, **more
    )


def examples_of(part: LabelledDocuments, encoder: Encoder) -> list[Any]:
    """All of them, or an error: scores must not hide what the model cannot take."""
    if unfit := [(row.line, problem) for row in part if (problem := encoder.problem(row))]:
        raise InputError(
            f"{part.file.path}: {counted(len(unfit), 'row')} cannot be used.{list_skipped(unfit)}"
        )
    examples = [encoder.example(document) for document in part]
    warn_of_long_texts(encoder, f"{part.file.path}: ")
    return examples


def warn_of_long_texts(encoder: Encoder, place: str = "") -> None:
    if isinstance(encoder, TextEncoder) and (cut := encoder.take_cut_lines()):
        warn(
            f"{place}only the first {encoder.config.max_length:,} tokens (--max-length) were read "
            f"of {counted(len(cut), 'text')}, starting on line {cut[0]}."
        )
