"""What ``zoo predict`` does alike for all that write a table: a row out for each one in."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from zoo.console import counted, listed, notice, warn
from zoo.datasets.output import Results, open_results, unique_names
from zoo.errors import InputError
from zoo.progress import Progress

_PLACES_NAMED = 5


class Predictions:
    """An open table whose last column says why a row has no prediction."""

    def __init__(self, table: Results, progress: Progress, strict: bool) -> None:
        self._table, self._progress, self._strict = table, progress, strict
        self.count = self.failures = 0
        self.first_failures: list[str] = []

    def add(
        self, cells: Sequence[Any], problem: str, source: str | Path, line: int | None = None
    ) -> None:
        if problem and self._strict:
            place = source if line is None else f"{source}, line {line}"
            raise InputError(f"{place}: {problem}. Correct it, or leave out --strict.")
        self.failures += bool(problem)
        if problem and self.failures <= _PLACES_NAMED:
            self.first_failures += [str(source) if line is None else f"{Path(source).name}:{line}"]
        self._table.write([*cells, problem or None])
        self.count += 1
        self._progress.update(self.count)


@contextlib.contextmanager
def open_predictions(
    out: Path | None, columns: Sequence[str], verb: str, noun: str,
    *, strict: bool, total: int | None = None,
) -> Iterator[Predictions]:  # fmt: skip
    """Adds the column ``error``, and ends with a line such as "Read 9 of 10 pictures"."""
    [error] = unique_names(columns, ["error"])
    with (
        open_results(out, [*columns, error]) as table,
        Progress(verb, f"{noun}s", total) as progress,
    ):
        yield (rows := Predictions(table, progress, strict))
    done = f"{rows.count - rows.failures:,} of {counted(rows.count, noun)}"
    notice(f"{verb.capitalize()} {done}" + (f" into {out}" if out else ""))
    if rows.failures:
        warn(
            f"No prediction for {counted(rows.failures, noun)}, starting with "
            f"{listed(rows.first_failures)}. See the {error} column."
        )


@contextlib.contextmanager
def open_in_turn(
    paths: Sequence[Path], opener: Callable[[Path], AbstractContextManager[Any]]
) -> Iterator[tuple[list[str], Iterator[Any]]]:
    """The columns of all these tables, and then the tables one by one.

    A pipe can be opened only once, so it is held open. Files are not, as they may be too many.
    """
    with contextlib.ExitStack() as stack:
        held = {
            at: stack.enter_context(opener(path))
            for at, path in enumerate(paths)
            if at == 0 or not path.is_file()
        }

        def each() -> Any:
            for at, path in enumerate(paths):
                with contextlib.nullcontext(held[at]) if at in held else opener(path) as file:
                    yield file

        columns = list(dict.fromkeys(name for file in each() for name in file.columns))
        yield columns, stack.enter_context(contextlib.closing(each()))
