"""The zoo's links, fused ops and converters under Chainer's own Trainer.

    python examples/stock_trainer.py [OUT]

It reads scikit-learn's digits as sequences: the columns of each, with the blank ones left out.
"""

import sys
from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from chainer.training import extensions
from sklearn.datasets import load_digits

from zoo import converters, ops
from zoo.links import LSTM, MLP, BatchNormalization, Convolution2D


class Reader(chainer.Chain):
    """Padded columns (B, T, 8) and their lengths (B,) to logits (B, 10)."""

    def __init__(self) -> None:
        super().__init__()
        with self.init_scope():
            self.conv = Convolution2D(1, 16, 3, pad=1, nobias=True)
            self.norm = BatchNormalization(16)
            self.lstm = LSTM(16 * 4, [64])
            self.head = MLP(64, [32], 10)

    def forward(self, columns: Any, lengths: Any) -> chainer.Variable:
        h = self.conv(columns[:, None], norm=self.norm, activation="relu")
        h = F.swapaxes(ops.max_pooling_2d(h, (1, 2)), 1, 2)
        _, [(last, _)] = self.lstm(h.reshape(*h.shape[:2], -1), lengths=lengths)
        return self.head(last[0])


@chainer.dataset.converter()
def convert(examples: Any, device: Any) -> Any:
    sequences, labels = zip(*examples, strict=True)
    lengths = np.array([len(own) for own in sequences], np.int32)
    padded, _ = converters.pad(sequences)
    return converters.to_device((padded, lengths, np.array(labels, np.int32)), device)


def main(out: str = "result") -> float:
    """Returns the accuracy on held-out digits."""
    digits = load_digits()
    sequences = [np.float32(own.T[own.any(axis=0)] / 16) for own in digits.images]
    examples = list(zip(sequences, digits.target, strict=True))
    train, valid = chainer.datasets.split_dataset_random(examples, 1500, seed=0)
    model = L.Classifier(Reader())
    updater = chainer.training.StandardUpdater(
        chainer.iterators.SerialIterator(train, 32),
        chainer.optimizers.Adam(0.005).setup(model),
        converter=convert,
    )
    trainer = chainer.training.Trainer(updater, (6, "epoch"), out)
    held_out = chainer.iterators.SerialIterator(valid, 128, repeat=False, shuffle=False)
    trainer.extend(extensions.Evaluator(held_out, model, converter=convert))
    trainer.extend(log := extensions.LogReport())
    trainer.extend(extensions.PrintReport(["epoch", "main/loss", "validation/main/accuracy"]))
    with ops.use_threads():
        trainer.run()
    return float(log.log[-1]["validation/main/accuracy"])


if __name__ == "__main__":
    main(*sys.argv[1:2])
