"""A step frees large arrays and asks for them again. Fresh pages would cost a tenth of its time."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
from typing import Any

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # From malloc.h.
_LEAST_KEPT, _MOST_KEPT = 2**20, 256 * 2**20
_LARGEST_ON_THE_HEAP = 32 * 2**20  # The most that glibc allows.


@functools.cache
def keep_freed_memory() -> None:
    """Have glibc keep freed pages for reuse, unless the user has tuned it. Elsewhere, nothing."""
    _set_option(_MMAP_THRESHOLD, _LARGEST_ON_THE_HEAP)
    _set_option(_TRIM_THRESHOLD, _MOST_KEPT)


def return_freed_memory() -> None:
    """For when memory matters more than time: holes in glibc's heap stop counting as ours."""
    if glibc := _glibc():
        _set_option(_TRIM_THRESHOLD, _LEAST_KEPT)  # A worker's own heap shrinks only by this.
        keep_freed_memory.cache_clear()
        glibc.malloc_trim(0)


def _set_option(option: int, value: int) -> None:
    is_tuned = any(name.startswith(("MALLOC_TRIM", "MALLOC_MMAP", "GLIBC_")) for name in os.environ)
    if (glibc := _glibc()) and not is_tuned:
        glibc.mallopt(option, value)


@functools.cache
def _glibc() -> Any:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
