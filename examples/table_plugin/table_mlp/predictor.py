"""Each method gives the model one more command."""

import csv
import io
import sys
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

import zoo
from table_mlp import data
from table_mlp.network import Network, accuracy
from zoo.device import to_host
from zoo.tools import Example, LabelledRows, Rows


class TablePredictor(zoo.Predictor):
    def build_link(self) -> Network:
        learned = self.checkpoint.learned
        self.columns, self.classes = learned["columns"], learned["classes"]
        return Network(len(self.columns), learned["width"], len(self.classes))

    def predict(self, rows: Any) -> list[str]:
        return [self.classes[at] for at in self._run(self.link, rows).argmax(axis=1)]

    def evaluate(self, data: Any = None) -> dict[str, Any]:
        """``zoo evaluate``, and the scores of ``zoo quantize``."""
        known = self.labelled_rows(data, {})
        rows = slice(None) if data else self.checkpoint.learned_arrays["test_rows"]
        return accuracy(known.predicted[rows], known.labels[rows])

    def predict_files(self, inputs: Any, out: Any = None) -> None:
        """``zoo predict``."""
        self._write(self._numbers(inputs), out)

    def write_samples(self, out: Any = None, count: int = 5, seed: int = 0) -> None:
        """``zoo sample``: rows with the training data's means and spreads, and their classes."""
        mean, var = to_host(self.link.scaling.avg_mean), to_host(self.link.scaling.avg_var)
        self._write(np.random.default_rng(seed).normal(mean, var**0.5, (count, len(mean))), out)

    def labelled_rows(self, path: Path | None, options: Any) -> LabelledRows:
        """``zoo audit``, and with ``asked_rows``, ``zoo explain``."""
        rows = data.read_rows(path or self.config.data)
        trained = () if path else self.checkpoint.learned_arrays["train_rows"]
        return LabelledRows(
            **self._fields(data.numbers(rows, self.columns)),
            labels=data.labels(rows, self.config.label_column, self.classes),
            classes=self.classes,
            is_trained=np.isin(range(len(rows)), trained),
        )

    def asked_rows(self, inputs: Any, options: Any) -> Rows:
        return Rows(**self._fields(self._numbers(inputs)))

    def example(self, batch_size: int, length: int) -> Example:
        """``zoo summary``. With one of the next two, ``zoo export`` or ``zoo prune``."""
        rows = np.random.default_rng(0).random((batch_size, len(self.columns)), np.float32)
        return Example({"rows": rows}, lambda rows: {"logits": self.link(rows)})

    def export_metadata(self) -> dict[str, Any]:
        return {"columns": self.columns, "classes": self.classes}

    def learned_shape(self) -> dict[str, Any]:
        return {"width": len(self.link.hidden.W)}

    def _run(self, function: Any, rows: Any) -> np.ndarray:
        with self.inference():
            return to_host(function(self.device.send(np.asarray(rows, np.float32))))

    def _numbers(self, inputs: Any) -> np.ndarray:
        return data.numbers([row for path in inputs for row in data.read_rows(path)], self.columns)

    def _fields(self, x: np.ndarray) -> dict[str, Any]:
        return {
            "columns": ["row"],
            "names": [[at + 1] for at in range(len(x))],
            "features": self._run(self.link.features, x),
            "predicted": softmax(self._run(self.link, x), axis=1),
            "show": lambda at: str(x[at]),
        }

    def _write(self, x: np.ndarray, out: Any) -> None:
        rows = ([*row, name] for row, name in zip(x, self.predict(x), strict=True))
        csv.writer(text := io.StringIO()).writerows([[*self.columns, "label_pred"], *rows])
        if out:
            Path(out).write_text(text.getvalue(), "utf-8", newline="")
        else:
            sys.stdout.write(text.getvalue())
