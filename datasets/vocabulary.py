"""The numbering of a language model's tokens."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.datasets.tokens import NEWLINE, UNKNOWN
from zoo.errors import InputError

UNKNOWN_ID = 0
NEWLINE_ID = 1
_RESERVED = (UNKNOWN, NEWLINE)

Ids = NDArray[np.unsignedinteger[Any]]


class Vocabulary:
    """Tokens in the order of their ids. The unknown token and the line end always come first.

    Attributes:
        dtype: The smallest unsigned type that holds every id.
    """

    def __init__(self, tokens: Sequence[str]) -> None:
        """``tokens`` may leave out the two reserved ones."""
        self.tokens = tuple(tokens)
        if self.tokens[:2] != _RESERVED:
            self.tokens = _RESERVED + self.tokens
        self._ids = {token: number for number, token in enumerate(self.tokens)}
        if len(self._ids) != len(self.tokens):
            raise ValueError("A vocabulary holds each token once, with the reserved ones first.")
        self.dtype = np.min_scalar_type(len(self.tokens) - 1)

    def grown(
        self, counts: Mapping[str, int], size: int | None = None, min_count: int = 1
    ) -> Vocabulary:
        """These tokens with the same ids, then the commonest new ones, up to ``size`` in all.

        Ties go in code point order.
        """
        least = max(min_count, 1)
        new = sorted(t for t, count in counts.items() if count >= least and t not in self._ids)
        new.sort(key=counts.__getitem__, reverse=True)
        room = None if size is None else max(size - len(self), 0)
        return Vocabulary([*self.tokens, *new[:room]])

    def __len__(self) -> int:
        return len(self.tokens)

    def __contains__(self, token: object) -> bool:
        return token in self._ids

    def encode(self, tokens: Iterable[str]) -> Ids:
        return np.fromiter(map(self._ids.get, tokens, itertools.repeat(UNKNOWN_ID)), self.dtype)

    def decode(self, ids: Iterable[Any]) -> list[str]:
        return [self.tokens[number] for number in ids]

    def to_array(self) -> NDArray[np.uint8]:
        """The tokens as the UTF-8 bytes of a JSON list, for a checkpoint."""
        text = json.dumps(self.tokens, ensure_ascii=False, separators=(",", ":"))
        return np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8).copy()

    @classmethod
    def from_array(cls, array: NDArray[np.uint8]) -> Vocabulary:
        try:
            tokens = json.loads(array.tobytes().decode("utf-8", "surrogatepass"))
            if (
                isinstance(tokens, list)
                and tuple(tokens[:2]) == _RESERVED
                and all(isinstance(token, str) for token in tokens)
            ):
                return cls(tokens)
        except (ValueError, RecursionError):
            pass
        raise InputError("The checkpoint's vocabulary is damaged. Copy or download it again.")
