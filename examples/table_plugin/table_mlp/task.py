"""What the trainer needs: batches, a loss and an evaluation."""

from typing import Any

import chainer.functions as F
import numpy as np

from table_mlp import Config, data
from table_mlp.network import Network, accuracy
from zoo import InputError
from zoo.device import to_host
from zoo.training import EpochOrder, Findings, Loss, Moment, Phase, Setup, Share, Task, spread


class TableTask(Task):
    monitor, higher_is_better, default_epochs = "accuracy", True, 30

    def __init__(self, config: Config, setup: Setup) -> None:
        super().__init__(config, setup)
        rows = data.read_rows(config.data)
        if config.label_column not in rows[0] or config.valid_data or config.test_data:
            raise InputError(f"Give one --data file, with a column {config.label_column!r}.")
        self.columns = [name for name in rows[0] if name != config.label_column]
        self.classes = sorted({row[config.label_column] or "" for row in rows})
        self.x = data.numbers(rows, self.columns)
        self.y = data.labels(rows, config.label_column, self.classes)
        ends = np.cumsum(np.multiply(config.split_sizes[:2], len(rows))).round().astype(int)
        self.parts = np.split(np.random.default_rng(config.seed).permutation(len(rows)), ends)
        self.order = EpochOrder(len(self.parts[0]), config.batch_size, config.seed)
        self.steps_per_epoch = self.order.steps_per_epoch
        earlier = setup.resumed or setup.init  # It may have been pruned.
        self.width = earlier.learned["width"] if earlier else config.width
        self.link = Network(len(self.columns), self.width, len(self.classes))

    def batch(self, step: int, share: Share) -> Any:
        rows = self.parts[0][self.order.indices(step, share)]
        return (self.x[rows], self.y[rows]) if len(rows) else None

    def phases(self, stage: int) -> list[Phase]:
        return [Phase("model", self.link, self.loss)]

    def loss(self, batch: Any) -> Loss:
        x, y = batch
        return Loss(F.sum(F.softmax_cross_entropy(self.link(x), y, reduce="no")), len(y))

    def validate(self, moment: Moment) -> dict[str, Any]:
        return self.scores(self.parts[1])

    def test(self, moment: Moment) -> Findings:
        return Findings(scores=self.scores(self.parts[2]))

    def scores(self, rows: np.ndarray) -> dict[str, Any]:
        """Under MPI, ``spread`` gives each batch to one rank."""
        batches = np.split(self.x[rows], range(256, len(rows), 256))
        logits = spread(lambda x: to_host(self.link(self.device.send(x))), batches)
        return accuracy(np.concatenate([*logits]), self.y[rows]) if len(rows) else {}

    def learned(self) -> dict[str, Any]:
        names = {"columns": self.columns, "classes": self.classes, "width": self.width}
        return names | {"train_rows": self.parts[0], "test_rows": self.parts[2]}

    def split_rows(self) -> list[dict[str, Any]]:
        parts = zip(("train", "valid", "test"), self.parts, strict=True)
        return [{"row": int(row) + 1, "split": name} for name, rows in parts for row in rows]
