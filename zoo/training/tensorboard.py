"""``--tensorboard``: the log, as event files."""

from __future__ import annotations

import time
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo.installation import needing_extra
from zoo.training.addons import Addon
from zoo.training.run_folder import EVENTS
from zoo.training.task import Task


class TensorBoard(Addon):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        with needing_extra("tensorboard", "--tensorboard"):
            from tensorboardX.event_file_writer import EventsWriter
        self._open, self._written, self._began = EventsWriter, 0, 0.0
        self._writer: Any = None

    def show_log(self, log: Sequence[Mapping[str, Any]], folder: Path) -> None:
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.summary import scalar

        if self._writer is None:  # Older events may run past the checkpoint that is resumed.
            (folder / EVENTS).parent.mkdir(exist_ok=True)
            for old in folder.glob(f"{EVENTS}.out.tfevents.*"):
                old.unlink()
            self._writer = self._open(str(folder.resolve() / EVENTS))
            weakref.finalize(self, self._writer.close)
            self._began = time.time() - (log[-1]["seconds"] if log else 0)
        for entry in log[self._written :]:
            when = {"step": entry["step"], "wall_time": self._began + entry["seconds"]}
            for key, value in entry.items():
                if ("/" in key or key == "lr") and isinstance(value, int | float):
                    self._writer.write_event(Event(summary=scalar(key, value), **when))
        self._written = len(log)
        self._writer.flush()
