"""Training a classifier of texts or of trees."""

from __future__ import annotations

import abc
import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from zoo import classification
from zoo.checkpoint import Checkpoint
from zoo.console import counted, notice
from zoo.datasets.classes import class_indices
from zoo.datasets.columns import quoted
from zoo.datasets.document_parts import part_files, read_parts
from zoo.datasets.vocabulary import UNKNOWN_ID, Vocabulary
from zoo.errors import InputError
from zoo.models.language import classifier_data as data
from zoo.models.language.classifier_config import MAX_ARITY, ClassifierConfig
from zoo.models.language.classifier_inputs import Encoder, TextEncoder, TreeEncoder, widest_node
from zoo.models.language.classifier_report import findings
from zoo.ops.softmax import linear_cross_entropy
from zoo.scores import Scores
from zoo.settings import flag
from zoo.training import EpochOrder, Findings, Loss, Moment, Phase, Setup, Share, Task
from zoo.training.order import enough_epochs
from zoo.training.parts import trained_on, warn_if_seen

_LONGEST_PHRASE = 400  # Tokens. A deep tree's phrases would otherwise grow with its size squared.
_UNLABELLED = -1
_RARE_TOKENS = 1  # Names this use of noise.


class ClassifierTask(Task):
    """A subclass fills ``_examples`` and ``_targets``, which may hold more than the documents."""

    fused = True
    smallest_slice = 1
    monitor, higher_is_better = "accuracy", True
    needs_trees = False

    def __init__(self, config: ClassifierConfig, setup: Setup) -> None:
        super().__init__(config, setup)
        self.parts = read_parts(
            part_files(data.data_path(config), config.valid_data, config.test_data),
            data.read_options(config, needs_trees=self.needs_trees),
            sizes=config.split_sizes,
            group_column=config.group_column,
            seed=config.seed,
        )
        train, earlier = self.parts.train, setup.earlier
        self.classes = train.classes
        self.encoder = self._make_encoder(earlier)
        self._learn_vocabulary(earlier, grow=not setup.resumed)
        self._trained_on = trained_on(train.hashes(), setup)
        self._encoded = [data.examples_of(part, self.encoder) for part in self.parts]
        self._examples, self._targets = self._training_examples(self._encoded[0])
        self.link = self.encoder.build_link(len(self.classes))
        self._order = EpochOrder(len(self._examples), config.batch_size, config.seed)
        self.steps_per_epoch = self._order.steps_per_epoch
        self.default_epochs = enough_epochs(self.steps_per_epoch, 4, fewest_steps=600, most=100)

    @abc.abstractmethod
    def _make_encoder(self, earlier: Checkpoint | None) -> Encoder:
        """With an empty vocabulary."""

    @abc.abstractmethod
    def _training_examples(self, examples: list[Any]) -> tuple[list[Any], list[Any]]:
        """From those of the training documents: what an epoch visits, and each one's labels."""

    @abc.abstractmethod
    def _loss_inputs(self, packed: Any, targets: list[Any]) -> tuple[tuple[Any, ...], Any]:
        """The arguments of ``link.features``, and a label for each row that it will give."""

    def batch(self, step: int, share: Share) -> Any:
        rows = self._order.indices(step, share).tolist()
        if not rows:
            return None
        packed = self.encoder.pack([self._examples[row] for row in rows])
        noise = np.random.default_rng([self.config.seed, step, _RARE_TOKENS])
        is_hidden = noise.random(len(self._hiding), np.float32) < self._hiding
        packed.tokens[is_hidden[packed.tokens]] = UNKNOWN_ID
        return self._loss_inputs(packed, [self._targets[row] for row in rows])

    def phases(self, stage: int) -> Sequence[Phase]:
        return [Phase("model", self.link, self._loss)]

    def validate(self, moment: Moment) -> Scores:
        if not len(valid := self.parts.valid):
            return {}
        logits = self.encoder.logits(self.link, self._encoded[1])
        scores = classification.score_classes(logits, valid.labels, self.classes)
        return {key: scores[key] for key in ("loss", "accuracy", "f1", "count")}

    def test(self, moment: Moment) -> Findings:
        shown = max(index for index, examples in enumerate(self._encoded) if examples)
        logits = self.encoder.logits(self.link, self._encoded[shown])
        return findings(self.parts, shown, logits, moment.folder)

    def facts(self) -> dict[str, str]:
        return {"Vocabulary": counted(len(self.encoder.vocabulary), "token")}

    def learned(self) -> dict[str, Any]:
        file = self.parts.train.file
        return {
            "classes": list(self.classes),
            "text_columns": file.text_columns if file.named else [],
            "label_column": file.label_column if file.named else None,
            "vocabulary": self.encoder.vocabulary.to_array(),
            "trained_on": self._trained_on,
            "test_lines": self.parts.test.lines,
        }

    def split_rows(self) -> Iterable[Mapping[str, Any]]:
        return self.parts.assignments()

    def data_hashes(self) -> dict[str, str]:
        return data.data_hashes(self.config)

    def fine_tune(self, start: Checkpoint) -> None:
        for name in "level", "lowercase":
            if (theirs := start.config.get(name)) != getattr(self.config, name, None):
                raise InputError(f"{start.path} has {flag(name)} {theirs}. Leave that flag out.")
        warn_if_seen(start, self.parts.valid.hashes(), self.parts.test.hashes(), "row")
        old_tokens = Vocabulary.from_array(start.learned_arrays["vocabulary"]).tokens
        tokens, old_classes = self.encoder.vocabulary.tokens, start.learned["classes"]
        matches = class_indices(old_classes, self.classes)
        classes = [old_classes[matches[name]] if name in matches else "" for name in self.classes]
        weights = dict(start.weights)
        for path, param, names, old_names in (
            ("embed/W", self.link.embed.W, tokens, old_tokens),
            ("l_out/W", self.link.l_out.W, classes, old_classes),
            ("l_out/b", self.link.l_out.b, classes, old_classes),
        ):
            if weights[path].shape[1:] == param.shape[1:]:
                weights[path] = classification.inherit_rows(
                    param.array, names, weights[path], old_names
                )
        super().fine_tune(dataclasses.replace(start, weights=weights))
        if added := len(tokens) - len(old_tokens):
            notice(f"The vocabulary grows by {counted(added, 'token')}.")
        if new := [name for name in self.classes if name not in matches]:
            notice(f"New classes, whose outputs start afresh: {quoted(new)}")

    def _learn_vocabulary(self, earlier: Checkpoint | None, grow: bool) -> None:
        config, encoder = self.config, self.encoder
        counts = Counter(token for row in self.parts.train for token in encoder.tokens(row))
        if earlier:
            encoder.vocabulary = Vocabulary.from_array(earlier.learned_arrays["vocabulary"])
        if grow:
            encoder.vocabulary = encoder.vocabulary.grown(
                counts, config.vocab_size, config.min_count
            )
        # Rare tokens stand in for those never seen (Kiperwasser and Goldberg, arXiv:1603.04351).
        seen = np.array([max(counts[token], 1) for token in encoder.vocabulary.tokens])
        self._hiding = config.rare_dropout / (config.rare_dropout + seen)

    def _node_labels(self) -> list[list[int]]:
        """For each training tree, the class of each node that is to be learned from."""
        train = self.parts.train
        trees = [document.tree for document in train if document.tree]
        names = {
            name for tree in trees for name in tree.labels[:-1] if name and self.config.phrases
        }
        indices = class_indices(self.classes, list(names))
        if others := sorted(names - indices.keys()):
            notice(
                f"These labels inside the trees are no root's class, and unused: {quoted(others)}"
            )
        return [
            [*(indices.get(name, _UNLABELLED) for name in tree.labels[:-1]), label]
            for tree, label in zip(trees, train.labels.tolist(), strict=True)
        ]

    def _loss(self, batch: tuple[tuple[Any, ...], Any]) -> Loss:
        inputs, labels = batch
        features, last = self.link.features(*inputs), self.link.l_out
        return Loss(linear_cross_entropy(features, last.W, last.b, labels), len(labels))


class TextCNNTask(ClassifierTask):
    encoder: TextEncoder

    def _make_encoder(self, earlier: Checkpoint | None) -> Encoder:
        return TextEncoder(self.config, Vocabulary(()))

    def _training_examples(self, examples: list[Any]) -> tuple[list[Any], list[Any]]:
        train = self.parts.train
        examples, targets = list(examples), train.labels.tolist()
        if not train.documents[0].tree:
            return examples, targets
        known = {example.tobytes() for example in examples}
        longest = min(_LONGEST_PHRASE, self.config.max_length)
        for document, labels in zip(train, self._node_labels(), strict=True):
            assert document.tree
            for ids, label in zip(self.encoder.phrases(document.tree), labels, strict=True):
                if label != _UNLABELLED and 0 < len(ids) <= longest and ids.tobytes() not in known:
                    known.add(ids.tobytes())
                    examples.append(ids)
                    targets.append(label)
        if added := len(examples) - len(train):
            notice(f"Also learning from {counted(added, 'labelled phrase')}; see --no-phrases.")
        return examples, targets

    def _loss_inputs(self, packed: Any, targets: list[Any]) -> tuple[tuple[Any, ...], Any]:
        return (packed,), np.array(targets, np.int32)


class TreeLSTMTask(ClassifierTask):
    encoder: TreeEncoder
    needs_trees = True

    def learned(self) -> dict[str, Any]:
        return super().learned() | {"arity": self.encoder.arity}

    def _make_encoder(self, earlier: Checkpoint | None) -> Encoder:
        cell = self.config.cell
        if earlier and cell == earlier.config["cell"]:
            return TreeEncoder(self.config, Vocabulary(()), earlier.learned["arity"])
        widest, line, path = max(
            (widest_node(row.tree), -row.line, part.file.path)
            for part in self.parts
            for row in part
            if row.tree
        )
        if cell == "n-ary" and widest > MAX_ARITY:
            raise InputError(
                f"{path}, line {-line}: a node has {widest:,} children, past the N-ary cell's "
                f"limit of {MAX_ARITY}. Binarise the trees, or give --cell child-sum."
            )
        arity = max(widest, 2) if cell == "n-ary" or (cell == "auto" and widest <= 2) else None
        notice(f"Cell: N-ary, for up to {arity} children" if arity else "Cell: child-sum")
        return TreeEncoder(self.config, Vocabulary(()), arity)

    def _training_examples(self, examples: list[Any]) -> tuple[list[Any], list[Any]]:
        return examples, [np.array(labels, np.int32) for labels in self._node_labels()]

    def _loss_inputs(self, packed: Any, targets: list[Any]) -> tuple[tuple[Any, ...], Any]:
        labels = np.concatenate(targets)
        return (packed, packed.places[labels != _UNLABELLED]), labels[labels != _UNLABELLED]
