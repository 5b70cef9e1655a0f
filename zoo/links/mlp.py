"""A multi-layer perceptron."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L

from zoo.ops.dense import affine


class MLP(chainer.Chain):
    """Linear, ReLU and dropout for each hidden size, then a last Linear."""

    def __init__(
        self, in_size: int, hidden_sizes: Sequence[int], out_size: int, *, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.dropout = dropout
        sizes = [in_size, *hidden_sizes]
        with self.init_scope():
            self.layers = chainer.ChainList(*itertools.starmap(L.Linear, itertools.pairwise(sizes)))
            self.l_out = L.Linear(sizes[-1], out_size)

    def forward(self, x: Any) -> chainer.Variable:
        """(B, in_size) -> (B, out_size)."""
        return affine(self.features(x), self.l_out.W, self.l_out.b)

    def features(self, x: Any) -> Any:
        """What the last layer sees."""
        for layer in self.layers:
            x = affine(x, layer.W, layer.b, relu=True)
            if self.dropout:
                x = F.dropout(x, self.dropout)
        return x
