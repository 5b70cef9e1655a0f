"""A convolutional network that classifies texts (Kim, arXiv:1408.5882)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import chainer
import chainer.links as L
import numpy as np

from zoo.device import to_device, to_host
from zoo.ops.dense import affine
from zoo.ops.dropout import dropout
from zoo.ops.embedding import embed
from zoo.ops.text_convolution import PAD, convolve_and_pool


@dataclass(frozen=True, slots=True, eq=False)
class TextBatch:
    """B texts, as :func:`text_batch` makes them.

    Attributes:
        tokens: int32 (U,): the distinct ids.
        places: int32 (B, T): an index into ``tokens``, or -1 for padding.
    """

    tokens: Any
    places: Any


def text_batch(texts: Sequence[Any], *, device: Any = None) -> TextBatch:
    """Sequences of ids, of any lengths: ``text_batch([[5, 9, 2], [7]])``. -1 is padding."""
    lengths = np.array([len(text) for text in texts])
    ids = np.concatenate([np.empty(0, np.int32), *filter(len, texts)], dtype=np.int32)
    is_token = ids != PAD
    if not is_token.any():
        raise ValueError("A batch needs at least one token.")
    tokens, ids[is_token] = np.unique(ids[is_token], return_inverse=True)
    places = np.full((len(texts), lengths.max()), PAD, np.int32)
    places[np.arange(lengths.max()) < lengths[:, None]] = ids
    batch: TextBatch = to_device(TextBatch(tokens, places), device)
    return batch


class TextCNN(chainer.Chain):
    """Embedding, filters of several spans, ReLU, the maximum over time, and a linear layer.

    A text's result depends on neither its padding nor the rest of the batch.

    Args:
        vocabulary_size: How many token ids there are.
        classes: How many outputs there are.
        embedding_size: Size of a token's vector.
        spans: How many tokens a filter spans. Child k of ``filters`` has ``W``
            (spans[k], filters, embedding_size) and ``b``.
        filters: Filters of each span.
        dropout: Of the pooled features.
        input_dropout: Of the tokens' vectors. A token has one mask throughout a batch.
    """

    def __init__(
        self,
        vocabulary_size: int = 256,
        classes: int = 2,
        *,
        embedding_size: int = 128,
        spans: Sequence[int] = (2, 3, 4, 5),
        filters: int = 128,
        dropout: float = 0.5,
        input_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.dropout, self.input_dropout = dropout, input_dropout
        with self.init_scope():
            self.embed = L.EmbedID(
                vocabulary_size, embedding_size, chainer.initializers.Uniform(0.1)
            )
            self.filters = chainer.ChainList(*(_Filters(w, filters, embedding_size) for w in spans))
            self.l_out = L.Linear(len(spans) * filters, classes)

    def forward(self, texts: Any) -> chainer.Variable:
        """Logits (B, classes), from a :class:`TextBatch` or from ids (B, T) padded with -1."""
        return affine(self.features(texts), self.l_out.W, self.l_out.b)

    def features(self, texts: Any) -> chainer.Variable:
        """What the last layer sees: (B, len(spans)·filters)."""
        if not isinstance(texts, TextBatch):
            texts = text_batch(list(to_host(texts)), device=self.device)
        x = dropout(embed(texts.tokens, self.embed.W), self.input_dropout)
        pooled = convolve_and_pool(x, texts.places, [(own.W, own.b) for own in self.filters])
        return dropout(pooled, self.dropout)


class _Filters(chainer.Link):
    def __init__(self, width: int, count: int, in_size: int) -> None:
        super().__init__()
        with self.init_scope():
            spread = chainer.initializers.Normal((width * in_size) ** -0.5)
            self.W = chainer.Parameter(spread, (width, count, in_size))
            self.b = chainer.Parameter(np.zeros(count, np.float32))
