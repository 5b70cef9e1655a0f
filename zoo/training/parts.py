"""What tasks share in handling ``--data``, ``--valid-data`` and ``--test-data``.

Items are named tuples whose ``part`` is an index into ``PARTS``, or None.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any, TypeVar

import numpy as np

from zoo.checkpoint import Checkpoint, count_seen
from zoo.console import counted, warn
from zoo.datasets.splits import TEST, VALID
from zoo.training.task import DATA_SETTINGS, Setup

Items = TypeVar("Items", bound=Any)


def for_setting(items: Sequence[Items], setting: str, config: Any) -> list[Items]:
    """Those of a path's items that count when it is given as that setting."""
    if setting == "data":
        replaced = {VALID if config.valid_data else -1, TEST if config.test_data else -1}
        return [item for item in items if item.part not in replaced]
    part = VALID if setting == "valid_data" else TEST
    own = [item for item in items if item.part == part]  # Of a set with parts, only that part.
    return own or [item._replace(part=part) for item in items]


def spans(sources: Mapping[str, Sized]) -> dict[str, range]:
    """Where each source's items stand once all are joined."""
    ends = itertools.accumulate(map(len, sources.values()), initial=0)
    return dict(zip(sources, itertools.starmap(range, itertools.pairwise(ends)), strict=True))


def list_sources(
    config: Any, list_source: Callable[[Any, str], list[Items]]
) -> tuple[list[Items], dict[str, range]]:
    """The items of every path that is given, or of the sample, and where each source's stand."""
    names = [name for name in DATA_SETTINGS if getattr(config, name)] or ["data"]
    sources = {name: list_source(config, name) for name in names}
    return [item for own in sources.values() for item in own], spans(sources)


def trained_on(digests: np.ndarray, setup: Setup) -> np.ndarray:
    """These, and those of the checkpoints that the run goes on from."""
    earlier = setup.earlier
    return np.union1d(digests, earlier.learned_arrays["trained_on"] if earlier else digests)


def warn_if_seen(start: Checkpoint, valid: np.ndarray, test: np.ndarray, noun: str) -> None:
    for name, digests in ("validation", valid), ("test", test):
        if seen := count_seen(digests, start):
            warn(
                f"{start.path} was trained on {counted(seen, noun)} of the {name} part, "
                "which will flatter the scores."
            )
