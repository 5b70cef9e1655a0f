"""How a network's outputs stand for the targets: scaling, losses and predictions.

A number has one output, standardised. Two classes have one logit, and more have a logit each.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import chainer.functions as F
import numpy as np

from zoo.datasets.columns import find_column, quoted
from zoo.datasets.targets import Target
from zoo.device import array_module
from zoo.errors import InputError
from zoo.ops.dense import masked_squared_error

_MISSING = -1  # What Chainer's cross-entropies ignore.
_OTHER_SCALE = 5  # Labels this many times wider, or deviations away, are in other units.


class Labels(NamedTuple):
    """Labels as the losses want them. Each array has a row for each molecule."""

    values: Any  # float32, standardised, 0 where missing
    known: Any  # bool, like values
    bounds: Any  # int8, like values
    binary: Any  # int32, a column for each two-class target
    classes: Any  # int32, a column for each target with more classes

    def take(self, rows: np.ndarray) -> Labels:
        return Labels(*(array[rows] for array in self))


@dataclass(frozen=True, eq=False)
class Head:
    """One target, its slice of the outputs, and the training labels' mean and spread."""

    target: Target
    span: slice
    mean: float
    std: float
    is_logarithmic: bool = False

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return ((np.log10(values) if self.is_logarithmic else values) - self.mean) / self.std

    def in_units(self, outputs: np.ndarray) -> np.ndarray:
        values = outputs * self.std + self.mean
        return 10 ** values.clip(max=300) if self.is_logarithmic else values

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Values (n,) in the user's units, or class probabilities (n, classes)."""
        own = outputs[:, self.span]
        if not self.target.classes:
            return self.in_units(own[:, 0])
        logits = np.hstack([np.zeros_like(own), own]) if own.shape[1] == 1 else own
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def columns(self, outputs: np.ndarray) -> Iterator[tuple[str, list[Any]]]:
        """The name and the values of each column in a table of predictions."""
        name, classes = self.target.name, self.target.classes
        decoded = self.decode(outputs)
        if not classes:
            yield f"{name}_pred", decoded.tolist()
            return
        likeliest = [classes[index] for index in decoded.argmax(axis=1)]
        if len(classes) == 2:
            yield f"{name}_pred", decoded[:, 1].tolist()
            if classes != ("0", "1"):
                yield f"{name}_class", likeliest
        else:
            yield f"{name}_pred", likeliest
            for label, column in zip(classes, decoded.T, strict=True):
                yield f"{name}_prob_{label}", column.tolist()


class Outputs:
    """All the heads, built from what :meth:`fit` learned."""

    def __init__(self, learned: Sequence[Mapping[str, Any]]) -> None:
        self.learned = list(learned)
        self.heads: list[Head] = []
        self.size = 0
        for each in learned:
            target = Target(each["name"], each["classes"])
            width = len(target.classes) if len(target.classes) > 2 else 1
            scaling = each["mean"], each["std"], each.get("log10", False)
            self.heads.append(Head(target, slice(self.size, self.size + width), *scaling))
            self.size += width
        self.targets = [head.target for head in self.heads]
        sizes = np.array([len(target.classes) for target in self.targets])
        self._numeric, self._binary, self._multiple = (
            np.flatnonzero(kind) for kind in (sizes == 0, sizes == 2, sizes > 2)
        )

    @classmethod
    def fit(cls, targets: Sequence[Target], labels: np.ndarray, transform: str = "none") -> Outputs:
        """From the training labels (n, targets) alone. NaN is missing."""
        learned = []
        for target, column in zip(targets, labels.T, strict=True):
            is_logarithmic = transform == "log10" and not target.classes
            values = np.log10(column) if is_logarithmic else column
            mean, std = (0, 1) if target.classes else (np.nanmean(values), np.nanstd(values))
            varies = std > 1e-12 * abs(mean)
            scaling = {
                "mean": float(mean),
                "std": float(std) if varies else 1.0,
                "log10": is_logarithmic,
            }
            learned.append({"name": target.name, "classes": list(target.classes), **scaling})
        return cls(learned)

    def inherit(
        self, W: np.ndarray, b: np.ndarray, earlier: Outputs, old_W: np.ndarray, old_b: np.ndarray
    ) -> list[str]:
        """Fill the last layer so that targets which ``earlier`` shares are predicted as before.

        Returns the names of the other targets, whose rows are left alone.
        """
        olds, new = {head.target: head for head in earlier.heads}, []
        for head in self.heads:
            old = olds.get(head.target)
            scale, shift = (
                (old.std / head.std, (old.mean - head.mean) / head.std) if old else (0, 0)
            )
            if (
                old
                and old.is_logarithmic == head.is_logarithmic
                and W.shape[1] == old_W.shape[1]
                and max(scale, 1 / scale, abs(shift)) < _OTHER_SCALE
            ):
                W[head.span], b[head.span] = (
                    old_W[old.span] * scale,
                    old_b[old.span] * scale + shift,
                )
            else:
                new.append(head.target.name)
        return new

    def find(self, name: str | None) -> int:
        """The index of the target that ``--target`` names. A lone one needs no name."""
        names = [target.name for target in self.targets]
        at = find_column(names, name) if name else None if names[1:] else 0
        if at is None:
            raise InputError(
                f"Give --target one of {quoted(names, 30)}.", flags=["--target", names[0]]
            )
        return at

    def encode(self, labels: np.ndarray, bounds: np.ndarray) -> Labels:
        columns = [head.standardised(own) for head, own in zip(self.heads, labels.T, strict=True)]
        values = np.transpose(columns)[:, self._numeric]
        binary, classes = (
            np.nan_to_num(labels[:, kind], nan=_MISSING).astype(np.int32)
            for kind in (self._binary, self._multiple)
        )
        return Labels(
            np.nan_to_num(values).astype(np.float32),
            ~np.isnan(values),
            bounds[:, self._numeric],
            binary,
            classes,
        )

    def loss(self, outputs: Any, labels: Labels) -> tuple[Any, Any]:
        """The sum over known labels of squared error or cross-entropy, and how many there are."""
        terms = []
        if len(self._numeric):
            values = self._select(outputs, self._numeric)
            within_bound = (values.array - labels.values) * labels.bounds > 0
            terms.append(masked_squared_error(values, labels.values, labels.known & ~within_bound))
        if len(self._binary):
            logits = self._select(outputs, self._binary)
            terms.append(F.sum(F.sigmoid_cross_entropy(logits, labels.binary, reduce="no")))
        for index, column in zip(self._multiple, labels.classes.T, strict=True):
            logits = outputs[:, self.heads[index].span]
            terms.append(F.sum(F.softmax_cross_entropy(logits, column, reduce="no")))
        count = labels.known.sum() + (labels.binary >= 0).sum() + (labels.classes >= 0).sum()
        return sum(terms[1:], terms[0]), count

    def decode(self, outputs: np.ndarray) -> list[np.ndarray]:
        return [head.decode(outputs) for head in self.heads]

    def _select(self, outputs: Any, heads: np.ndarray) -> Any:
        if len(heads) == self.size:
            return outputs
        return outputs[:, array_module(outputs).asarray([self.heads[i].span.start for i in heads])]
