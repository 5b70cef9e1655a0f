"""Spectral normalisation (Miyato et al., arXiv:1802.05957), as a hook for any link."""

from __future__ import annotations

from typing import Any

import chainer
import chainer.links as L
import numpy as np

from zoo.ops.spectral_norm import EPS, as_matrix, spectrally_normalized

_FIRST_ITERATIONS = 20
_TRANSPOSED = L.Deconvolution2D, L.DeconvolutionND


class SpectralNormalization(chainer.LinkHook):
    """``link.add_hook(SpectralNormalization())``: the link then runs with W over its spectral norm.

    The power iteration moves on only in training, and only when W has changed. So all calls in one
    step see the same weights, as does a recomputation under ``F.forget``. The link keeps its raw W,
    and gains the persistent values ``W_u`` and ``W_sigma``: add the hook before loading a file.

    Args:
        weight_name: The parameter, whose size must be known.
        iterations: For each change of the weights.
    """

    name = "SpectralNormalization"

    def __init__(self, weight_name: str = "W", iterations: int = 1) -> None:
        self.weight_name, self.iterations = weight_name, iterations
        self.name = f"{self.name}/{weight_name}"
        self._u, self._sigma = f"{weight_name}_u", f"{weight_name}_sigma"
        self._raw: Any = None

    def __enter__(self) -> None:
        raise TypeError("Give this hook to one link, with link.add_hook.")

    def added(self, link: Any) -> None:
        W = getattr(link, self.weight_name).array
        if W is None:
            raise ValueError(f"Give {type(link).__name__} its input size before adding this hook.")
        self._axis = int(isinstance(link, _TRANSPOSED))
        start = link.device.send(np.random.normal(size=W.shape[self._axis]).astype(W.dtype))  # noqa: NPY002
        link.add_persistent(self._u, _iterated(as_matrix(W, self._axis), start, _FIRST_ITERATIONS))
        link.add_persistent(self._sigma, link.xp.zeros(1, W.dtype))

    def deleted(self, link: Any) -> None:
        delattr(link, self._u)
        delattr(link, self._sigma)

    def forward_preprocess(self, call: Any) -> None:
        link = call.link
        self._restore(link)  # The last call may have raised.
        W, u, sigma = (getattr(link, name) for name in (self.weight_name, self._u, self._sigma))
        if chainer.config.train and not chainer.config.in_recomputing:
            matrix = as_matrix(W.array, self._axis)
            has_changed = _length(u.dot(matrix)) != sigma
            u[...] = link.xp.where(has_changed, _iterated(matrix, u, self.iterations), u)
            sigma[...] = _length(u.dot(matrix))
        self._raw = W
        setattr(link, self.weight_name, spectrally_normalized(W, u, self._axis))

    def forward_postprocess(self, call: Any) -> None:
        self._restore(call.link)

    def _restore(self, link: Any) -> None:
        if self._raw is not None:
            setattr(link, self.weight_name, self._raw)
            self._raw = None


def _length(vector: Any) -> Any:
    return ((vector * vector).sum() + EPS) ** 0.5


def _iterated(matrix: Any, u: Any, count: int) -> Any:
    for _ in range(count):
        v = u.dot(matrix)
        # With a trace of the old direction, weights of zero leave it as it was.
        u = matrix.dot(v / _length(v)) + u * 1e-5 * (_length(v) < 1e-5)
        u = u / _length(u)
    return u
