"""The processes that share a run. This is the case of one; ``zoo.training.mpi`` has several."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Ranks:
    """Every rank must call the same methods, in the same order."""

    rank, size = 0, 1

    def gathered(self, value: Item) -> list[Item]:
        """Each rank's."""
        return [value]

    def on_first(self, work: Callable[[], Result]) -> Result:
        """Only rank 0 does it. All get its result, or its error."""
        return work()

    def largest(self, number: float) -> float:
        return number

    def add_gradients(self, params: Iterable[Any], count: Any) -> Any:
        """Give each parameter the sum of all ranks' gradients, and return that of their counts."""
        return count

    def merging(
        self, arrays: Callable[[], Sequence[Any]]
    ) -> contextlib.AbstractContextManager[Any]:
        """Afterwards, each number in those arrays is the mean over the ranks that changed it."""
        return contextlib.nullcontext()

    def placed(self, device: str) -> Any:
        """This rank's own device, for that setting."""
        return device

    @contextlib.contextmanager
    def sharing_work(self) -> Iterator[None]:
        """Inside this, :func:`spread` deals its items out to the ranks."""
        token = _sharing.set(self)
        try:
            yield
        finally:
            _sharing.reset(token)


_sharing: ContextVar[Ranks] = ContextVar("ranks")


def sharers() -> int:
    """How many ranks :func:`spread` would deal to."""
    return _sharing.get(Ranks()).size


def spread(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """``map(work, items)``. In a run's evaluations, each item is worked on by one rank alone.

    Every rank must call it with the same items, and gets all the results, in order.
    """
    ranks = _sharing.get(Ranks())
    if ranks.size == 1:
        return map(work, items)
    listed = list(items)
    with Ranks().sharing_work():
        parts = ranks.gathered([work(item) for item in listed[ranks.rank :: ranks.size]])
    return (parts[at % ranks.size][at // ranks.size] for at in range(len(listed)))
