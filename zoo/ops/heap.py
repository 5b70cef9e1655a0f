"""A step frees large arrays and asks for them again. Fresh pages would cost a tenth of its time."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
from typing import Any

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # From malloc.h.
_MOST_KEPT = 256 * 2**20
_LARGEST_ON_THE_HEAP = 32 * 2**20  # The most that glibc allows.


@functools.cache
def keep_freed_memory() -> None:
    """Have glibc keep freed pages for reuse, unless the user has tuned it. Elsewhere, nothing."""
    is_tuned = any(name.startswith(("MALLOC_TRIM", "MALLOC_MMAP", "GLIBC_")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        set_option = ctypes.CDLL(None).mallopt
        set_option(_MMAP_THRESHOLD, _LARGEST_ON_THE_HEAP)
        set_option(_TRIM_THRESHOLD, _MOST_KEPT)


def return_freed_memory() -> None:
    """For when memory matters more than time: holes in glibc's heap stop counting as ours."""
    if trim := _trimmer():
        trim(0)


@functools.cache
def _trimmer() -> Any:
    return ctypes.CDLL(None).malloc_trim if platform.libc_ver()[0] == "glibc" else None
