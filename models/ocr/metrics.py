"""Word accuracy and character error rate, as written and folded."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from zoo.datasets.alphabet import folded
from zoo.scores import Scores


def score_texts(texts: Sequence[str], labels: Sequence[str], by_region: bool) -> Scores:
    """A word is a picture's whole text or, ``by_region``, a region's, matched in order.

    A region that is missed or made up is a wrong word. One that is rightly empty does not count.
    """
    pairs = list(zip(texts, labels, strict=True))
    scores: Scores = {}
    if by_region:
        scores["picture_accuracy"] = _share(sum(a == b for a, b in pairs), len(pairs))
        pairs = [pair for a, b in pairs for pair in itertools.zip_longest(a.split(), b.split())]
    for suffix, change in ("", str), ("_folded", folded):
        own = [[None if text is None else change(text) for text in pair] for pair in pairs]
        # A label of nothing but punctuation is not read rightly by reading nothing.
        own = [
            [*pair] if pair[1] and not new[1] else new for new, pair in zip(own, pairs, strict=True)
        ]
        edits = sum(Levenshtein.distance(a or "", b or "") for a, b in own)
        scores[f"word_accuracy{suffix}"] = _share(sum(a == b for a, b in own), len(own))
        scores[f"cer{suffix}"] = _share(edits, sum(len(b or "") for _, b in own))
    return scores | {"count": len(labels)}


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
