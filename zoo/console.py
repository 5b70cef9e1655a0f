"""Notices and warnings for people. They go to standard error through the ``zoo`` logger."""

from __future__ import annotations

import contextlib
import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence

_logger = logging.getLogger("zoo")
# Users' text is quoted in messages, and must not be able to drive the terminal.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != 10}


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + printable(record.getMessage()), file=sys.stderr)


_logger.addHandler(_AboveTheBar())
_logger.propagate = False
if _logger.level == logging.NOTSET:
    _logger.setLevel(logging.INFO)


def notice(message: str) -> None:
    _logger.info(message)


def warn(message: str) -> None:
    _logger.warning(message)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """No notices, warnings or bars: for work whose messages have been given already."""
    level = _logger.level
    _logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        _logger.setLevel(level)


def shows_bars() -> bool:
    """Whether a person is watching: standard error is a terminal and notices are not silenced."""
    return sys.stderr is not None and sys.stderr.isatty() and _logger.isEnabledFor(logging.INFO)


def printable(text: str) -> str:
    return text.translate(_CONTROLS)


def shell_words(words: Sequence[str]) -> str:
    """Words quoted for this system's shell, ready to paste."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def counted(count: int, noun: str) -> str:
    """``1 row``, ``1,200 rows``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], most: int = 8) -> str:
    """``a, b, c and 12 more``."""
    names = [str(item) for item in items]
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
