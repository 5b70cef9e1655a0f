"""The similarity of fingerprints, on the CPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from zoo.ops.base import plain
from zoo.ops.jit import kernel, scalar
from zoo.ops.threads import cut, run_pieces, thread_count

_PAIRS, _NIBBLES, _BYTES, _ONES = (np.uint64(2**64 // each) for each in (3, 5, 17, 255))
_LEAST_SHARE = 2**16  # Comparisons that are worth waking a thread for.


def highest_similarity(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each query's Tanimoto similarity to the nearest of ``known``. Rows are bits, as bytes."""
    if queries.shape[1:] != known.shape[1:] or queries.shape[1] % 8:
        raise ValueError(f"Fingerprints shaped {queries.shape} and {known.shape} do not compare.")
    words = [plain(own).view(np.uint64) for own in (queries, known)]
    counts = [np.bitwise_count(own).sum(axis=1, dtype=np.int64) for own in words]
    out = np.zeros(len(queries))
    shares = cut(len(out), min(thread_count(), len(out) * len(known) // _LEAST_SHARE))
    run_pieces(
        lambda at: _highest(words[0][at], counts[0][at], words[1], counts[1], out[at]), shares
    )
    return out


@scalar
def _bits_set(word: Any) -> Any:
    """Spelled so that the compiler knows it, and uses the processor's own instruction."""
    word = word - ((word >> np.uint64(1)) & _PAIRS)
    word = (word & _NIBBLES) + ((word >> np.uint64(2)) & _NIBBLES)
    return np.int64((((word + (word >> np.uint64(4))) & _BYTES) * _ONES) >> np.uint64(56))


@kernel
def _highest(queries: Any, sizes: Any, known: Any, known_sizes: Any, out: Any) -> None:
    for i in range(len(queries)):
        most, of = 0, 1
        for k in range(len(known)):
            shared = 0
            for j in range(queries.shape[1]):
                shared += _bits_set(queries[i, j] & known[k, j])
            either = sizes[i] + known_sizes[k] - shared
            if shared * of > most * either:
                most, of = shared, either
        out[i] = most / of
