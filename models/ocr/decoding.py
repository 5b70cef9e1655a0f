"""From CTC logits to text: greedy, by beam search, or as the likeliest word of a lexicon."""

from __future__ import annotations

import collections
import heapq
from collections.abc import Sequence

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein
from scipy.special import log_softmax

from zoo.console import counted, warn
from zoo.datasets.alphabet import Alphabet, character_set
from zoo.datasets.columns import quoted
from zoo.errors import InputError
from zoo.ops.ctc import ctc_loss

_SHORTLIST = 200
_UNLIKELY = 1e-4
_CASE_WEIGHT = 1e-3  # Enough to choose between two entries that differ only in case.


class Decoder:
    """A confidence is the probability of all paths that spell the text, before any restriction."""

    def __init__(
        self, alphabet: Alphabet, beam: int = 1, allow: str | None = None,
        lexicon: Sequence[str] | None = None,
    ) -> None:  # fmt: skip
        self._alphabet, self._beam = alphabet, beam
        self._mask = np.zeros(len(alphabet), np.float32)
        if allow is not None:
            allowed = set(character_set(allow))
            if not allowed & alphabet.classes.keys():
                raise InputError(f"--allow has none of the model's: {alphabet.characters!r:.200}.")
            if unknown := alphabet.lacks("".join(allowed)):
                warn(
                    f"The model cannot read these characters of --allow: {quoted(sorted(unknown))}"
                )
            self._mask[
                [at for each, at in alphabet.classes.items() if each not in allowed]
            ] = -np.inf
        if allow is not None and lexicon is not None:
            lexicon = [word for word in lexicon if allowed.issuperset(word)]
            if not lexicon:
                raise InputError(
                    "No word of the lexicon is made of the characters of --allow alone."
                )
        self._lexicon = None if lexicon is None else _Lexicon(lexicon, alphabet)

    def __call__(self, logits: np.ndarray) -> list[tuple[str, float]]:
        """For logits (B, T, classes), on the host."""
        if not len(logits):
            return []
        logs = log_softmax(logits, axis=2)
        allowed = logs + self._mask
        if self._beam > 1:
            found = [_beam_search(np.exp(log_softmax(own, 1)), self._beam) for own in allowed]
        else:
            paths = allowed.argmax(axis=2)
            found = [own[(own > 0) & (np.diff(own, prepend=0) != 0)].tolist() for own in paths]
        texts = [self._alphabet.decode(own).strip() for own in found]
        if self._lexicon:
            return list(map(self._lexicon.best, logs, texts))
        labels = np.zeros((len(found), max(map(len, found)) + 1), np.int32)
        for row, own in zip(labels, found, strict=True):
            row[: len(own)] = own
        return list(zip(texts, _probabilities(ctc_loss(logs, labels).array), strict=True))


class _Lexicon:
    """Case does not count, and an entry is given as it was written."""

    def __init__(self, words: Sequence[str], alphabet: Alphabet) -> None:
        self._alphabet, self._caseless = alphabet, Alphabet(map(_lowered, alphabet.characters))
        self._merged = [0, *(self._caseless.classes[_lowered(c)] for c in alphabet.characters)]
        distinct = list(dict.fromkeys(words))
        self._words = [word for word in distinct if not self._caseless.lacks(_lowered(word))]
        self._keys = list(map(_lowered, self._words))
        if left := sorted(set(distinct) - set(self._words)):
            message = f"{counted(len(left), 'word')} of the lexicon, such as {quoted(left, 3)}"
            if not self._words:
                raise InputError(f"The model lacks characters of all {message}.")
            warn(f"The model lacks characters of {message}. They are left out.")

    def best(self, logs: np.ndarray, guess: str) -> tuple[str, float]:
        near = process.extract(
            _lowered(guess), self._keys, scorer=Levenshtein.distance, limit=_SHORTLIST
        )
        merged = np.full((len(logs), len(self._caseless)), -np.inf, np.float32)
        np.logaddexp.at(merged.T, self._merged, logs.T)
        words, labels = (
            [self._words[at] for *_, at in near],
            self._caseless.encode([n[0] for n in near]),
        )
        used, places = np.unique(np.pad(labels, [(0, 0), (0, 1)]), return_inverse=True)
        # The classes that no candidate has are taken as one, so large charsets cost no more.
        rest = np.logaddexp.reduce(np.delete(merged, used, 1), axis=1, initial=-1e30)
        own = np.broadcast_to(np.c_[merged[:, used], rest], (len(words), len(logs), len(used) + 1))
        losses = ctc_loss(own.astype(np.float32), places.reshape(len(words), -1)).array
        best = np.argmin(losses + [_CASE_WEIGHT * Levenshtein.distance(guess, w) for w in words])
        if not guess and -logs[:, 0].sum() < losses[best]:
            return "", _probabilities(-logs[:, 0].sum(keepdims=True))[0]
        return words[best], _probabilities(losses)[best]


def _lowered(text: str) -> str:
    return "".join(each.lower()[0] for each in text)


def _probabilities(losses: np.ndarray) -> list[float]:
    return np.minimum(np.exp(-losses.astype(float)), 1).tolist()


def _beam_search(probabilities: np.ndarray, width: int) -> list[int]:
    """Each prefix keeps the probability of its paths that end in a blank, and of the others."""
    beams: dict[tuple[int, ...], list[float]] = {(): [1.0, 0.0]}
    for frame in probabilities:
        likely = [at for at in np.argsort(-frame)[: width + 1].tolist() if frame[at] > _UNLIKELY]
        shares = [(at, float(frame[at])) for at in likely or [0] if at]
        grown = collections.defaultdict[tuple[int, ...], list[float]](lambda: [0.0, 0.0])
        for prefix, (blank, other) in beams.items():
            grown[prefix][0] += (blank + other) * float(frame[0])
            for at, share in shares:
                repeats = prefix[-1:] == (at,)
                grown[prefix][1] += other * share * repeats
                grown[*prefix, at][1] += (blank + other * (not repeats)) * share
        kept = heapq.nlargest(width, grown.items(), lambda each: sum(each[1]))
        best = sum(kept[0][1]) or 1  # Scaled, or a long line would underflow.
        beams = {prefix: [blank / best, other / best] for prefix, (blank, other) in kept}
    return list(next(iter(beams)))
