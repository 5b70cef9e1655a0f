"""A plain Chainer link. Stock layers and the zoo's mix freely."""

from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class Network(chainer.Chain):
    """Rows (n, inputs), in the file's own units, to logits (n, classes)."""

    def __init__(self, inputs: int, width: int, classes: int) -> None:
        super().__init__()
        with self.init_scope():
            self.scaling = L.BatchNormalization(inputs)
            self.hidden, self.norm = L.Linear(inputs, width), L.BatchNormalization(width)
            self.out = L.Linear(width, classes)

    def forward(self, rows: Any) -> chainer.Variable:
        return self.out(self.features(rows))

    def features(self, rows: Any) -> chainer.Variable:
        return F.relu(self.norm(self.hidden(self.scaling(rows))))


def accuracy(logits: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    return {"accuracy": np.mean(logits.argmax(axis=1) == labels), "count": len(labels)}
