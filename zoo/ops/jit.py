"""How CPU kernels are compiled and cached.

Numba notices a change only in a kernel's own file, so it would run stale code after a helper
elsewhere changed. A cached kernel is therefore named after a hash of its module and of all the ops
that this imports. The folder is the user's, so a read-only install caches too.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event

from zoo.console import notice
from zoo.files import CACHE_VARIABLE, cache_root

# Not all of fastmath: NaN and infinity must survive, or a diverged run would look healthy.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial loop over writable, C-contiguous arrays. It checks no bounds.

    An inner loop that writes ``a[i, 0, j]`` must not also touch ``a[i, 1, j]``: LLVM takes the two
    to overlap, and runs the loop several times slower, without vectors. Use a loop for each.
    """
    compiled = numba.njit(**_OPTIONS, no_cfunc_wrapper=True)(function)
    if folder := cache_folder():
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            compiled._cache = _KernelCache(function, folder)
        finally:
            numba.config.CACHE_DIR = theirs
    return compiled


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a part of a kernel. Only kernels can call it, and it is cached within them."""
    return numba.njit(**_OPTIONS, no_cfunc_wrapper=True, no_cpython_wrapper=True)(function)


def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    """As ``inner``, but its sums may be taken in another fixed order, and so with vectors."""
    options = _OPTIONS | {"fastmath": {"contract", "nsz", "reassoc"}}
    return numba.njit(**options, no_cfunc_wrapper=True, no_cpython_wrapper=True)(function)


def scalar(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile arithmetic on single numbers, for kernels to inline."""
    return numba.njit(**_OPTIONS, forceinline=True, no_cfunc_wrapper=True)(function)


@functools.cache
def cache_folder() -> Path | None:
    """Where compiled kernels are kept, or None if that cannot be written."""
    folder = cache_root() / "kernels"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


@functools.cache
def _source_hash(path: Path) -> str:
    digest, sources = hashlib.sha256(numba.__version__.encode()), [path]
    for source in sources:
        text = source.read_bytes()
        digest.update(text)
        imported = [Path(__file__).with_name(f"{name}.py") for name in _imported_ops(text)]
        sources += [new for new in imported if new not in sources and new.is_file()]
    return digest.hexdigest()


def _imported_ops(source: bytes) -> list[str]:
    found = re.findall(rb"zoo\.ops(?:\.(\w+)| import (\([^)]*|.*))", source)
    return sorted({name.decode() for both in found for name in re.findall(rb"\w+", b"".join(both))})


class _Entries:
    """A file for each signature and processor: with one index, two writers could swap theirs."""

    def __init__(self, function: Callable[..., None], folder: Path) -> None:
        self._function, self._folder = function, folder

    def load(self, key: Any) -> Any:
        return self._file(key).load(key)

    def save(self, key: Any, data: Any) -> None:
        file = self._file(key)
        file.flush()  # It may be damaged.
        file.save(key, data)

    def _file(self, key: Any) -> Any:
        function = self._function
        sources = _source_hash(Path(function.__code__.co_filename))
        whole = f"{sys.version} {function.__module__} {function.__qualname__} {sources} {key}"
        name = f"{function.__name__}-{hashlib.sha256(whole.encode()).hexdigest()[:24]}"
        return caching.IndexDataCacheFile(str(self._folder), name, sources)


class _KernelCache(caching.FunctionCache):
    """A damaged entry or a full disk costs a compilation, not the run."""

    def __init__(self, function: Callable[..., None], folder: Path) -> None:
        super().__init__(function)
        self._cache_file = _Entries(function, folder)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # noqa: BLE001 - a damaged file can raise anything
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


class _Announcer(event.Listener):
    """Explains the pause, the first time that one of our kernels is really compiled."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if self.announced or not module.startswith("zoo."):
            return
        self.announced = True
        if folder := cache_folder():
            notice(f"Compiling kernels for this CPU, once. They are kept in {folder}.")
        else:
            notice(f"Compiling kernels. To keep them, set {CACHE_VARIABLE} to a writable folder.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
