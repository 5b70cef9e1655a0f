"""A run folder that only the first rank touches."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from zoo.ranks import Ranks
from zoo.training.run_folder import RunFolder


@contextlib.contextmanager
def opened(path: Path, ranks: Ranks) -> Iterator[RunFolder]:
    """Locked. With several ranks, all call its methods together, and get rank 0's results."""
    folder = RunFolder(path)
    with contextlib.ExitStack() as stack:
        ranks.on_first(lambda: stack.enter_context(folder.locked()).path)
        if ranks.rank:
            folder.for_tasks = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        yield folder if ranks.size == 1 else cast("RunFolder", _Relay(folder, ranks))


class _Relay:
    def __init__(self, folder: RunFolder, ranks: Ranks) -> None:
        self._folder, self._ranks = folder, ranks

    def __getattr__(self, name: str) -> Any:
        if not callable(found := getattr(self._folder, name)):
            return found
        return lambda *values, **named: self._ranks.on_first(lambda: found(*values, **named))
