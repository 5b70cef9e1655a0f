"""Spectral normalisation (Miyato et al., arXiv:1802.05957), as a hook for any link."""

from __future__ import annotations

from typing import Any

import chainer
import chainer.links as L
import numpy as np

from zoo.ops.spectral_norm import EPS, as_matrix, spectrally_normalized

_FIRST_ITERATIONS = 20
_REPLACED = 0.2  # A change in the norm that no one step of training makes.
_TRANSPOSED = L.Deconvolution2D, L.DeconvolutionND


class SpectralNormalization(chainer.LinkHook):
    """``link.add_hook(SpectralNormalization())``: the link then runs with W over its spectral norm.

    The power iteration moves on only in training, and only when W has changed. So all calls in one
    step see the same weights, as does a recomputation under ``F.forget``. The link keeps its raw W,
    and gains the persistent values ``W_u`` and ``W_sigma``: add the hook before loading a file.
    Weights that are replaced outright get many iterations, except in training on a GPU.

    Args:
        weight_name: The parameter, whose size must be known.
        iterations: For each change of the weights.
    """

    name = "SpectralNormalization"

    def __init__(self, weight_name: str = "W", iterations: int = 1) -> None:
        self.weight_name, self.iterations = weight_name, iterations
        if weight_name != "W":
            self.name = f"{self.name}/{weight_name}"
        self._u, self._sigma = f"{weight_name}_u", f"{weight_name}_sigma"

    def __enter__(self) -> None:
        raise TypeError("Give this hook to a link, with link.add_hook.")

    def added(self, link: Any) -> None:
        W = getattr(link, self.weight_name).array
        if W is None:
            raise ValueError(f"Give {type(link).__name__} its input size before adding this hook.")
        matrix = as_matrix(W, _output_axis(link))
        start = np.random.normal(size=len(matrix)).astype(W.dtype)  # noqa: NPY002
        u = _iterated(matrix, link.device.send(start), _FIRST_ITERATIONS)
        link.add_persistent(self._u, u)
        link.add_persistent(self._sigma, _length(u.dot(matrix))[None])

    def deleted(self, link: Any) -> None:
        delattr(link, self._u)
        delattr(link, self._sigma)

    def forward_preprocess(self, call: Any) -> None:
        """A hook hears nothing of an exception, so the swap is made within the call itself."""
        link, forward = call.link, call.link.forward

        def with_normalized_weights(*arguments: Any, **keywords: Any) -> Any:
            vars(link).pop("forward", None)
            W = getattr(link, self.weight_name)
            try:
                normalized = spectrally_normalized(
                    W, self._settled(link, W.array), _output_axis(link)
                )
                setattr(link, self.weight_name, normalized)
                return forward(*arguments, **keywords)
            finally:
                setattr(link, self.weight_name, W)

        link.forward = with_normalized_weights

    def _settled(self, link: Any, W: Any) -> Any:
        u, sigma = getattr(link, self._u), getattr(link, self._sigma)
        if chainer.config.in_recomputing:
            return u
        matrix, is_training = as_matrix(W, _output_axis(link)), chainer.config.train
        length = _length(u.dot(matrix))
        # Asking would make a training step wait for the GPU.
        is_replaced = (link.xp is np or not is_training) and abs(length / sigma[0] - 1) > _REPLACED
        if not is_training:
            return _iterated(matrix, u, _FIRST_ITERATIONS) if is_replaced else u
        count = max(self.iterations, _FIRST_ITERATIONS) if is_replaced else self.iterations
        u[...] = link.xp.where(length != sigma, _iterated(matrix, u, count), u)
        sigma[...] = _length(u.dot(matrix))
        return u


def _output_axis(link: Any) -> int:
    return int(isinstance(link, _TRANSPOSED))


def _length(vector: Any) -> Any:
    return ((vector * vector).sum() + EPS) ** 0.5


def _iterated(matrix: Any, u: Any, count: int) -> Any:
    for _ in range(count):
        v = u.dot(matrix)
        # With a trace of the old direction, weights of zero leave it as it was.
        u = matrix.dot(v / _length(v)) + u * 1e-5 * (_length(v) < 1e-5)
        u = u / _length(u)
    return u
