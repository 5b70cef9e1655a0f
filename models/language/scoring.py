"""The log-probability of every token of a text, in memory that does not grow with its length."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zoo.console import warn
from zoo.datasets.corpus import Text
from zoo.datasets.vocabulary import NEWLINE_ID, UNKNOWN_ID, Ids
from zoo.device import to_device, to_host
from zoo.models.language.lstm_lm import LSTMLanguageModel
from zoo.ops.softmax import log_likelihoods
from zoo.progress import Progress
from zoo.ranks import sharers, spread
from zoo.scores import Scores

# A long text is scored in segments, side by side. Each first reads the tokens before it, unscored.
SEGMENT, CONTEXT = 8192, 256
_ROWS, _WINDOW = 48, 64
_MOST_UNKNOWN = 0.1  # The Penn Treebank has 6%.


def sequence_log_probs(link: LSTMLanguageModel, sequences: Sequence[Ids]) -> list[np.ndarray]:
    """For each token of each sequence, which is read from a zero state as if after a line end."""
    results = [np.empty(len(ids), np.float32) for ids in sequences]
    order = sorted(range(len(sequences)), key=lambda row: -len(sequences[row]))
    for first in range(0, len(order), _ROWS):
        rows = order[first : first + _ROWS]
        _score_batch(link, [sequences[row] for row in rows], [results[row] for row in rows])
    return results


def text_scores(link: LSTMLanguageModel, text: Text, most: int | None = None) -> Scores:
    """Scores of all the text or, if it is longer than ``most`` tokens, of evenly spaced parts."""
    starts = range(0, len(text.ids), SEGMENT)
    if most:
        starts = starts[:: max(-(-len(text.ids) // most), 1)]
    nats = count = unknown = 0
    with Progress("scoring", "tokens", min(len(starts) * SEGMENT, len(text.ids))) as progress:
        for ids, log_probs in _segments(link, text.ids, starts):
            nats -= log_probs.sum(dtype=np.float64)
            count += len(ids)
            unknown += int(np.count_nonzero(ids == UNKNOWN_ID))
            progress.update(count)
    return scores_of(text, float(nats), count, unknown)


def final_scores(link: LSTMLanguageModel, text: Text) -> Scores:
    """Scores of all the text, for someone to quote."""
    scores = text_scores(link, text)
    if (share := scores.get("unknown_rate") or 0) > _MOST_UNKNOWN:
        warn(
            f"{share:.0%} of the tokens are unknown, and count as one and the same token. Compare "
            "these scores only with those of a model that has the same vocabulary."
        )
    return scores


def unigram_scores(counts: np.ndarray, text: Text) -> Scores:
    """What the training text's token frequencies alone achieve."""
    own = np.zeros(len(counts), np.int64)
    np.add.at(own, text.ids, 1)
    nats = -float(own @ unigram_log_probs(counts))
    return scores_of(text, nats, len(text.ids), int(own[UNKNOWN_ID]))


def unigram_log_probs(counts: np.ndarray) -> np.ndarray:
    return np.log((counts + 1) / (counts + 1).sum())


def scores_of(text: Text, nats: float, count: int, unknown: int) -> Scores:
    if not count:
        return {"count": 0}
    loss = nats / count
    return {
        "loss": loss,
        "perplexity": perplexity(loss),
        "bits_per_character": loss / math.log(2) * len(text.ids) / text.characters,
        "unknown_rate": unknown / count,
        "count": count,
    }


def perplexity(loss: float) -> float:
    try:
        return math.exp(loss)
    except OverflowError:
        return math.inf


def _segments(link: LSTMLanguageModel, ids: Ids, starts: range) -> Iterator[tuple[Ids, Any]]:
    def work(group: range) -> list[np.ndarray]:
        return sequence_log_probs(link, [ids[max(at - CONTEXT, 0) : at + SEGMENT] for at in group])

    size = min(max(-(-len(starts) // sharers()), 1), _ROWS)
    groups = [starts[first : first + size] for first in range(0, len(starts), size)]
    for group, results in zip(groups, spread(work, groups), strict=True):
        for start, log_probs in zip(group, results, strict=True):
            yield ids[start : start + SEGMENT], log_probs[min(start, CONTEXT) :]


def _score_batch(link: LSTMLanguageModel, sequences: list[Ids], results: list[Any]) -> None:
    """Longest first, so that the rows still running are always the first."""
    state: Any = None
    last = np.full(len(sequences), NEWLINE_ID, np.int32)
    for start in range(0, len(sequences[0]), _WINDOW):
        pieces = [ids[start : start + _WINDOW] for ids in sequences if len(ids) > start]
        lengths = np.array([len(piece) for piece in pieces], np.int32)
        real = np.arange(lengths[0]) < lengths[:, None]
        window = np.zeros((len(pieces), lengths[0] + 1), np.int32)
        window[:, 0], window[:, 1:][real] = last[: len(pieces)], np.concatenate(pieces)
        last = window[:, -1]
        batch = window[:, :-1], window[:, 1:][real], lengths, np.flatnonzero(real)
        ids, targets, own_lengths, places = to_device(batch, link.device)
        state = state and [[x.array[:, : len(pieces)] for x in layer] for layer in state]
        y, state = link.features(ids, state, own_lengths)
        features = y.array.reshape(-1, y.shape[2])[places]
        log_probs = to_host(log_likelihoods(features, link.output_weights, link.b, targets))
        for result, own in zip(results, np.split(log_probs, lengths.cumsum()[:-1]), strict=False):
            result[start : start + _WINDOW] = own
