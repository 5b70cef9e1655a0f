"""What each layer gives, and what it holds for the backward pass."""

from __future__ import annotations

import collections
import contextlib
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import chainer

from zoo.checkpoint import link_arrays, load_arrays
from zoo.tools.memory.compression import Stored
from zoo.tools.memory.held import Holder, held_by, keeper_of, memories, memory_of

_OUTSIDE = "(outside the links)"


@dataclass
class Layer:
    """``held`` is in bytes, and ``stored`` the same after any compression. An array that two layers
    share counts for the first. Parameters count for the innermost link that was called.
    """

    kind: str = ""
    shape: str = ""
    parameters: int = 0
    held: int = 0
    stored: int = 0


class Ledger(Holder):
    """Fills ``layers``, by path, for what runs inside ``watching``."""

    name = "zoo-ledger"

    def __init__(self, links: Mapping[str, chainer.Link]) -> None:
        super().__init__()
        self.layers: dict[str, Layer] = collections.defaultdict(Layer)
        self._links = {
            (prefix + path).strip("/") or "/": link
            for prefix, root in links.items()
            for path, link in root.namedlinks()
        }
        self._roots = {prefix or "/" for prefix in links}
        self._calls = _Calls(self._links, self.layers)
        self._weights = memories(p.array for root in links.values() for p in root.params())
        self._seen: dict[Any, Any] = {}
        self._path = _OUTSIDE

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with self._calls, self:
            yield
        counted: set[int] = set()
        called = self.layers.keys() & self._links.keys() | self._roots
        for path in sorted(called, key=lambda path: -len(path.strip("/"))):
            new = {id(p): p.size for p in self._links[path].params() if id(p) not in counted}
            self.layers[path].parameters = sum(new.values())
            counted |= new.keys()

    def begin(self, function: Any) -> None:
        self._path = self._calls.paths[-1]

    def hold(self, function: Any, inputs: Sequence[Any]) -> None:
        if other := chainer.get_function_hooks().get(Holder.name):
            other.settle()
        keeper, layer = keeper_of(function), self.layers[self._path]
        for own in (keeper.stored if keeper else held_by(function, inputs)).values():
            if isinstance(own, Stored) and self._is_new(id(own.coded), own.coded):
                layer.held += own.memory[1]
                layer.stored += own.coded.nbytes
            elif memories([own]) - self._weights and self._is_new(memory_of(own), own):
                layer.held += own.nbytes
                layer.stored += own.nbytes

    def table(self, compressed: bool = False) -> str:
        rows = {path: own for path, own in self.layers.items() if own.parameters or own.held}
        names = "parameters", "held", "stored"
        total = Layer("", "", *(sum(getattr(own, name) for own in rows.values()) for name in names))
        lines = [["layer", "kind", "output", "parameters", "saved bytes", "compressed"]]
        lines += [
            [path, own.kind, own.shape, *(f"{n:,}" for n in (own.parameters, own.held, own.stored))]
            for path, own in (rows | {"total": total}).items()
        ]
        widths = [max(len(line[at]) for line in lines) for at in range(5 + compressed)]
        return "\n".join(
            "  ".join(
                f"{line[at]:{'<' if at < 3 else '>'}{width}}" for at, width in enumerate(widths)
            )
            for line in lines
        )

    def _is_new(self, key: Any, thing: Any) -> bool:
        """An address may be used again, once what lay there is gone."""
        if key in self._seen and self._seen[key]() is not None:
            return False
        base = getattr(thing, "base", None)
        self._seen[key] = weakref.ref(base if isinstance(base, type(thing)) else thing)
        return True


class _Calls(chainer.LinkHook):
    name = "zoo-ledger"

    def __init__(self, links: Mapping[str, chainer.Link], layers: dict[str, Layer]) -> None:
        self.paths, self._layers = [_OUTSIDE], layers
        self._path_of = {id(link): path for path, link in links.items()}

    def forward_preprocess(self, call: Any) -> None:
        self.paths.append(self._path_of.get(id(call.link), self.paths[-1]))

    def forward_postprocess(self, call: Any) -> None:
        layer, out = self._layers[self.paths.pop()], call.out
        while isinstance(out, tuple | list) and out:
            out = out[0]
        layer.kind = type(call.link).__name__.lstrip("_")
        layer.shape = " x ".join(map(str, getattr(out, "shape", ())))


def summary(link: chainer.Link, run: Callable[[], Any]) -> str:
    """A table of each layer's output shape, parameters, and bytes saved for the backward pass.

    ``run`` calls the link once. That is in training mode, but its weights and statistics stay.
    """
    if any(param.array is None for param in link.params()):
        with chainer.using_config("train", False):
            run()
    before, ledger = link_arrays(link), Ledger({"": link})
    try:
        with chainer.using_config("train", True), chainer.force_backprop_mode(), ledger.watching():
            run()
    finally:
        load_arrays(link, before, None)
    return ledger.table()
