"""The model of Chainer's Penn Treebank example, saved with ``save_npz``, as a checkpoint."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo import settings
from zoo.checkpoint import Checkpoint
from zoo.console import listed
from zoo.datasets.corpus import text_lines
from zoo.datasets.npz_weights import beside, read_weights
from zoo.datasets.tokens import NEWLINE, UNKNOWN, Tokenizer
from zoo.datasets.vocabulary import Vocabulary
from zoo.errors import InputError
from zoo.models.language.config import ImportOptions, LanguageModelConfig
from zoo.models.language.network import build_network, coding_to_save

_END = "<eos>"
# Chainer interleaves the candidate, and the input, forget and output gate.
_OUR_GATES = [1, 2, 0, 3]
_NEVER = -30.0  # The logit of an unknown token that the text did not have.


def convert(sources: Sequence[Path], options: ImportOptions) -> Checkpoint:
    [path] = sources
    if options.vocabulary is None:
        raise InputError(
            f"{path} does not hold its words. Give --vocabulary the text that it was trained on.",
            flags=["--vocabulary", "ptb.train.txt"],
        )
    theirs, words = beside("l1/upward/W", read_weights(path)), _words(options.vocabulary)
    vocabulary = Vocabulary([word for word in words if word not in (UNKNOWN, NEWLINE)])
    try:
        (count, width), (outputs, size) = theirs["embed/W"].shape, theirs["l3/W"].shape
        if not count == outputs == len(theirs["l3/b"]):
            raise ValueError
        if len(words) != count:
            raise InputError(
                f"{options.vocabulary} has {len(words):,} different words, but {path} has "
                f"{count:,}. Give the very text that it was trained on."
            )
        weights = _converted(theirs, [words.get(token, -1) for token in vocabulary.tokens])
    except (KeyError, IndexError, TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{path} is not that example's model: it has {listed(theirs)}.") from None
    sizes = {"embedding_size": width, "hidden_size": size}
    config = settings.build(
        LanguageModelConfig, {"preset": "ptb", "level": "word", "word_split": "spaced", **sizes}
    )
    coding = coding_to_save(Tokenizer("word", spaced=True), vocabulary)
    arrays = {"vocabulary": coding.pop("vocabulary"), "trained_on": np.empty(0, np.uint64)}
    learned: dict[str, Any] = dict(coding, test_spans=[])
    saved = Checkpoint("lstm-lm", settings.to_plain(config), weights, learned, arrays, path=path)
    saved.load_into(build_network(config, len(vocabulary)))
    return saved


def _words(path: Path) -> dict[str, int]:
    """The example numbers them as they first appear. Its list has a line for the line end."""
    lines = [line.split() for line in text_lines(path, None)]
    ending = [] if [_END] in lines else [_END]
    words = dict.fromkeys(word for line in lines for word in line + ending)
    return {NEWLINE if word == _END else word: number for number, word in enumerate(words)}


def _converted(theirs: Mapping[str, np.ndarray], rows: list[int]) -> dict[str, np.ndarray]:
    def by_token(name: str, absent: float = 0) -> np.ndarray:
        array = theirs[name]
        return np.concatenate([array, np.full_like(array[:1], absent)])[rows]

    weights = {"embed/W": by_token("embed/W"), "W": by_token("l3/W"), "b": by_token("l3/b", _NEVER)}
    for layer in 0, 1:
        for ours, name in ("W_x", "upward/W"), ("W_h", "lateral/W"), ("b", "upward/b"):
            array = theirs[f"l{layer + 1}/{name}"]
            by_gate = array.reshape(-1, 4, *array.shape[1:]).swapaxes(0, 1)
            weights[f"lstm/{layer}/{ours}"] = by_gate[_OUR_GATES].reshape(array.shape)
    return weights
