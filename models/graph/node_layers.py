"""Parts of a graph network that treat each node alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L

from zoo.ops.dense import affine
from zoo.ops.embedding import embed

WL_KINDS = "naive", "concat", "gated"
AGGREGATIONS = "concat", "sum", "max", "gru", "attention"


class WLEmbedding(chainer.Chain):
    """Adds to a node's vector that of its neighbourhood (Ishiguro et al., arXiv:2006.06909).

    Id 0 is for a neighbourhood that is rare or unknown, and stands for a vector of zeros.
    """

    def __init__(self, kind: str, count: int, width: int) -> None:
        super().__init__()
        if kind not in WL_KINDS:
            raise ValueError(f"wl is one of {', '.join(WL_KINDS)}, not {kind!r}.")
        self.kind = kind
        with self.init_scope():
            self.W = chainer.Parameter(chainer.initializers.Normal(0.3), (count, width))
            self.mix: Any = None if kind == "naive" else L.Linear(2 * width, width)

    def forward(self, h: Any, ids: Any) -> chainer.Variable:
        around = embed(ids, self.W) * (ids > 0)[:, None].astype(h.dtype)
        if self.kind == "naive":
            return h + around
        mixed = affine(F.concat([h, around]), self.mix.W, self.mix.b)
        return mixed if self.kind == "concat" else h + F.sigmoid(mixed) * (around - h)


class LayerAggregation(chainer.Chain):
    """One vector for each node from those of all steps (Xu et al., arXiv:1806.03536)."""

    def __init__(self, kind: str, steps: int, width: int) -> None:
        super().__init__()
        if kind not in AGGREGATIONS:
            raise ValueError(f"aggregate is one of {', '.join(AGGREGATIONS)}, not {kind!r}.")
        self.kind = kind
        with self.init_scope():
            if kind == "concat":
                self.join = L.Linear(steps * width, width)
            elif kind == "gru":
                self.gru = L.StatelessGRU(width, width)
            elif kind == "attention":
                self.score = L.Linear(width, 1, nobias=True)

    def forward(self, states: Sequence[Any]) -> chainer.Variable:
        if self.kind == "concat":
            return affine(F.concat(states), self.join.W, self.join.b)
        if self.kind == "gru":
            memory = self.xp.zeros(states[0].shape, states[0].dtype)
            for h in states:
                memory = self.gru(memory, h)
            return memory
        stacked = F.stack(states)
        if self.kind == "attention":
            stacked = stacked * F.softmax(self.score(stacked, n_batch_axes=2), 0)
        return (F.max if self.kind == "max" else F.sum)(stacked, axis=0)
