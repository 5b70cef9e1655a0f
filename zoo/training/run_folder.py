"""A run's folder. It is never overwritten unasked, nor written by two runs at once."""

from __future__ import annotations

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import tomli_w

from zoo import checkpoint, files
from zoo.checkpoint import BEST, LAST, Checkpoint
from zoo.console import warn
from zoo.datasets.output import open_results
from zoo.errors import InputError

RUNS = Path("runs")
CONFIG = "config.toml"
RECORD = "record"  # The table of config.toml that holds facts rather than settings.
REPORT = "report.html"
PREVIEWS = "previews/step-{}.png"
EVENTS = "tensorboard/events"
_LOG, _SPLIT, _METRICS = "log.jsonl", "split.csv", "metrics.json"
_RESULTS = (_METRICS, REPORT, "test_predictions.csv")
_EVERYTHING = (LAST, BEST, CONFIG, _LOG, _SPLIT, *_RESULTS)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.for_tasks = path  # Where a task's own files go.
        self._best_rank: list[float] | None = None

    @classmethod
    def create_new(cls, model: str) -> RunFolder:
        """``runs/<model>-<n>``, with the first number that is free."""
        for number in itertools.count(1):
            path = RUNS / f"{model}-{number}"
            try:
                path.mkdir(parents=True)
            except OSError as error:
                if not path.exists():
                    raise files.write_failure(path, error) from error
            else:
                break
        return cls(path)

    def check_free(self) -> None:
        """Refuse if a new run would replace something."""
        if (self.path / LAST).exists() or (self.path / BEST).exists():
            raise InputError(
                f"{self.path} already holds a run. Add --resume to go on with it, add --overwrite "
                "to replace it, or choose another --out."
            )
        found = [name for name in _EVERYTHING if (self.path / name).exists()]
        # A run that died before its first checkpoint left nothing worth guarding.
        if found and not self.is_ours():
            raise InputError(
                f"{self.path} holds {found[0]}, which a run would replace. Choose another --out, "
                "or add --overwrite."
            )

    def check_spared(self, inputs: Iterable[Path]) -> None:
        """Refuse if the run would replace one of its own inputs."""
        ours = {(self.path / name).resolve() for name in _EVERYTHING}
        for path in inputs:
            if path.resolve() in ours:
                raise InputError(
                    f"A run in {self.path} would replace its input {path}. Choose another --out."
                )

    @contextlib.contextmanager
    def locked(self) -> Iterator[RunFolder]:
        """The system releases the lock when a process dies, so it is never stale."""
        created = not self.path.exists()
        lock_file = self.path / ".lock"
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(lock_file).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another run is writing to {self.path}. Choose another --out."
            ) from None
        except OSError as error:
            raise files.write_failure(self.path, error) from error
        try:
            with lock:
                for leftover in self.path.glob(f".*{files.PARTIAL_SUFFIX}"):
                    leftover.unlink(missing_ok=True)
                yield self
        finally:
            if created and not (self.path / CONFIG).exists():  # The data was refused.
                with contextlib.suppress(OSError):
                    lock_file.unlink(missing_ok=True)
                    self.path.rmdir()

    def read_last(self) -> Checkpoint | None:
        """The checkpoint to resume from, if there is one yet."""
        if not (self.path / LAST).exists():
            # Only a kill during the very first save leaves a best checkpoint and an empty log.
            log = self.path / _LOG
            if (self.path / BEST).exists() and not (log.exists() and log.stat().st_size == 0):
                raise InputError(
                    f"{self.path} has no {LAST}, so it cannot be resumed. To start from its "
                    f"weights, give --init {self.path} and another --out."
                )
            return None
        last = checkpoint.read(self.path / LAST)
        if not last.training:
            raise InputError(f"{last.path} holds no training state. Start from it with --init.")
        return last

    def begin(
        self, identity: Checkpoint, split: Iterable[Mapping[str, Any]], resuming: bool
    ) -> None:
        for name in () if resuming else _EVERYTHING:
            (self.path / name).unlink(missing_ok=True)
        for pattern in () if resuming else (PREVIEWS.format("*"), f"{EVENTS}.out.tfevents.*"):
            for old in self.path.glob(pattern):
                old.unlink()
        if (self.path / BEST).exists():
            # After a kill, the best file may be newer than the last one's memory of it.
            try:
                self._best_rank = checkpoint.read(self.path / BEST).run.get("rank")
            except InputError as error:
                warn(f"{error} It is set aside, and the search for the best starts again.")
                (self.path / BEST).replace(self.path / f"{BEST}.damaged")
        settings = {name: value for name, value in identity.config.items() if value is not None}
        record = {"model": identity.model} | identity.run
        files.write_text(self.path / CONFIG, tomli_w.dumps(settings | {RECORD: record}))
        rows = iter(split)
        if first := next(rows, None):
            with open_results(self.path / _SPLIT, list(first)) as table:
                for row in itertools.chain([first], rows):
                    table.write([row.get(column) for column in first])

    def offer_best(self, best: Checkpoint) -> None:
        if self._best_rank is None or best.run["rank"] <= self._best_rank:
            best.write(self.path / BEST)
            self._best_rank = best.run["rank"]

    def write_last(self, last: Checkpoint) -> None:
        last.write(self.path / LAST)
        for name in _RESULTS:  # They describe the run as it was before it went on.
            (self.path / name).unlink(missing_ok=True)

    def has_best(self, stage: int) -> bool:
        return self._best_rank is not None and self._best_rank[0] == -stage

    def read_best(self, stage: int) -> Checkpoint:
        if self.has_best(stage):
            return checkpoint.read(self.path / BEST)
        warn(
            f"There is no best checkpoint with a finite score, so the results are those of {LAST}."
        )
        return checkpoint.read(self.path / LAST)

    def write_log(self, entries: Iterable[Mapping[str, Any]]) -> None:
        files.write_text(self.path / _LOG, "".join(json.dumps(entry) + "\n" for entry in entries))

    def append_log(self, entry: Mapping[str, Any]) -> None:
        try:
            with open(self.path / _LOG, "a", encoding="utf-8", newline="") as stream:
                stream.write(json.dumps(entry) + "\n")
        except OSError as error:
            raise files.write_failure(self.path / _LOG, error) from error

    def write_results(self, scores: Mapping[str, Any], report: str) -> None:
        files.write_text(
            self.path / _METRICS, json.dumps(scores, indent=2, ensure_ascii=False) + "\n"
        )
        files.write_text(self.path / REPORT, report)

    def is_ours(self) -> bool:
        config = self.path / CONFIG
        return config.is_file() and f"\n[{RECORD}]\n".encode() in config.read_bytes()
