"""Documents to each classifier's input. A checkpoint holds all that this needs."""

from __future__ import annotations

import abc
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from zoo.datasets.brackets import BadTree, Bracketed, parse_tree
from zoo.datasets.documents import Document
from zoo.datasets.tokens import Tokenizer, normalise
from zoo.datasets.vocabulary import UNKNOWN_ID, Vocabulary
from zoo.device import to_device, to_host
from zoo.errors import InputError
from zoo.models.language.classifier_config import TextCNNConfig, TreeLSTMConfig
from zoo.models.language.text_cnn import TextCNN, text_batch
from zoo.models.language.tree_lstm import TreeLSTM
from zoo.ranks import spread
from zoo.trees import NO_WORD, Tree, TreeBatch, pack_trees

_PLACES_IN_A_BATCH = 2**15
# Treebanks write "is n't", so a model trained on one must see "isn't" in the same way.
_CLITIC = re.compile(r"(?<=\w)(?=(?:n't|'(?:s|re|ve|ll|d|m))\b)", re.IGNORECASE)


def tree_batch(
    trees: str | Iterable[str], ids: Mapping[str, int], *, device: Any = None
) -> TreeBatch:
    """Trees in brackets: ``tree_batch(["(3 (2 a) (4 gem))"], {"a": 1, "gem": 2})``.

    A word that is not in ``ids`` gets 0. The labels are not used.
    """
    numbered = []
    for index, text in enumerate([trees] if isinstance(trees, str) else trees):
        try:
            tree = parse_tree(text)
        except BadTree as error:
            raise InputError(f"Tree {index}, {error}.") from None
        numbered.append(_numbered(tree, [ids.get(word, UNKNOWN_ID) for word in tree.tokens]))
    batch: TreeBatch = to_device(pack_trees(numbered), device)
    return batch


def widest_node(tree: Bracketed) -> int:
    """The most children that one of its nodes has."""
    return max(Counter(tree.parents[:-1]).values(), default=0)


def _numbered(tree: Bracketed, ids: Any) -> Tree:
    return Tree(tree.parents, np.append(np.asarray(ids, np.int32), NO_WORD)[tree.words])


class Encoder(abc.ABC):
    """One model's way with documents. An *example* is a document as its network takes it."""

    needs_trees = False

    def __init__(self, config: Any, vocabulary: Vocabulary) -> None:
        self.config, self.vocabulary = config, vocabulary

    @abc.abstractmethod
    def tokens(self, document: Document) -> list[str]: ...

    @abc.abstractmethod
    def example(self, document: Document) -> Any: ...

    @abc.abstractmethod
    def pack(self, examples: Sequence[Any]) -> Any:
        """A batch, on the host."""

    @abc.abstractmethod
    def build_link(self, classes: int) -> Any: ...

    def problem(self, document: Document) -> str:
        """Why the network cannot take it, or ""."""
        return document.problem

    def logits(self, link: Any, examples: Sequence[Any]) -> np.ndarray:
        """(examples, classes), on the host."""
        return self._by_batches(link, link, examples, len(link.l_out.b))

    def features(self, link: Any, examples: Sequence[Any]) -> np.ndarray:
        """What the last layer sees: (examples, size), on the host."""

        def run(batch: Any) -> Any:
            return link.features(batch, batch.roots) if self.needs_trees else link.features(batch)

        return self._by_batches(link, run, examples, link.l_out.W.shape[1])

    def _by_batches(self, link: Any, run: Any, examples: Sequence[Any], size: int) -> np.ndarray:
        def work(rows: list[int]) -> tuple[list[int], np.ndarray]:
            batch = self.pack([examples[row] for row in rows])
            return rows, to_host(run(to_device(batch, link.device)))

        results = np.empty((len(examples), size), np.float32)
        for rows, own in spread(work, _similar_lengths([len(example) for example in examples])):
            results[rows] = own
        return results


class TextEncoder(Encoder):
    def __init__(self, config: TextCNNConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self._tokenizer = Tokenizer(config.level, config.lowercase)
        self._cut_lines: list[int] = []
        self._split_word = functools.lru_cache(2**16)(self.split)

    def take_cut_lines(self) -> list[int]:
        """The lines of the examples that were cut short since this was last called."""
        lines, self._cut_lines = self._cut_lines, []
        return lines

    def split(self, text: str) -> list[str]:
        """Spacing is no evidence of a class: ``good , but`` gives the tokens of ``good, but``."""
        if self.config.level == "char":
            return self._tokenizer.split(" ".join(text.split()))
        tokens = self._tokenizer.split(
            " ".join(_CLITIC.sub(" ", text.replace("\u2019", "'")).split())
        )
        return [bare for token in tokens if (bare := token.strip(" "))]

    def tokens(self, document: Document) -> list[str]:
        return self.split(document.text)[: self.config.max_length]

    def example(self, document: Document) -> np.ndarray:
        tokens = self.split(document.text)
        self._cut_lines += [document.line] * (len(tokens) > self.config.max_length)
        return self.vocabulary.encode(tokens[: self.config.max_length] or [""])

    def phrases(self, tree: Bracketed) -> Iterator[np.ndarray]:
        """The example of each node."""
        gap = [" "] * (self.config.level == "char")
        words = [self._split_word(word) + gap for word in tree.tokens]
        starts = [0, *itertools.accumulate(map(len, words))]
        ids = self.vocabulary.encode(itertools.chain.from_iterable(words))
        return (ids[starts[first] : starts[stop] - len(gap)] for first, stop in tree.spans)

    def pack(self, examples: Sequence[Any]) -> Any:
        return text_batch(examples)

    def build_link(self, classes: int) -> TextCNN:
        config = self.config
        return TextCNN(
            len(self.vocabulary),
            classes,
            embedding_size=config.embedding_size,
            spans=config.spans,
            filters=config.filters,
            dropout=config.dropout,
            input_dropout=config.input_dropout,
        )


class TreeEncoder(Encoder):
    """``arity`` is None for the child-sum cell."""

    needs_trees = True

    def __init__(self, config: TreeLSTMConfig, vocabulary: Vocabulary, arity: int | None) -> None:
        super().__init__(config, vocabulary)
        self.arity = arity
        self._tokenizer = Tokenizer("word", config.lowercase)

    def tokens(self, document: Document) -> list[str]:
        assert document.tree
        return self._tokenizer.cased(normalise("\n".join(document.tree.tokens))).split("\n")

    def example(self, document: Document) -> Tree:
        assert document.tree
        return _numbered(document.tree, self.vocabulary.encode(self.tokens(document)))

    def problem(self, document: Document) -> str:
        if self.arity and document.tree and (widest := widest_node(document.tree)) > self.arity:
            return (
                f"a node has {widest:,} children, but this N-ary model takes {self.arity}. "
                "Binarise the tree, or train with --cell child-sum"
            )
        return document.problem

    def pack(self, examples: Sequence[Any]) -> TreeBatch:
        return pack_trees(examples)

    def build_link(self, classes: int) -> TreeLSTM:
        config = self.config
        return TreeLSTM(
            len(self.vocabulary),
            classes,
            embedding_size=config.embedding_size,
            hidden_size=config.hidden_size,
            arity=self.arity,
            dropout=config.dropout,
            input_dropout=config.input_dropout,
        )


def _similar_lengths(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Batches of rows, such that one long text makes no others long."""
    rows: list[int] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        if rows and (len(rows) + 1) * lengths[row] > _PLACES_IN_A_BATCH:
            yield rows
            rows = []
        rows.append(row)
    if rows:
        yield rows
