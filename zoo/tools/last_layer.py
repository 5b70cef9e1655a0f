"""Influence (Koh and Liang, arXiv:1703.04730) and representer points (Yeh et al., arXiv:1811.09720)
for a network's last layer. Fitted again on fixed features, that is a convex model.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import log_softmax, softmax

_MOST_ITERATIONS = 1000


class LastLayer:
    """Minimises the mean loss plus ``l2``·‖W‖², over features scaled to a mean square of 1.

    Args:
        features: (n, d): what the last layer sees. A constant is added, for the bias.
        targets: Each class's share (n, classes), for cross-entropy. Or numbers (n,), for half the
            squared error. For influence give the labels, and for representer points the network's
            own predictions.
    """

    def __init__(self, features: Any, targets: Any, l2: float = 0.003) -> None:
        self._scale = float(np.sqrt(np.mean(np.square(features, dtype=float)))) or 1.0
        self._x, self._l2 = self._extended(features), l2
        self._is_numeric = np.ndim(targets) == 1
        self._targets = np.asarray(targets, float).reshape(len(self._x), -1)
        self.weights = self._fitted()
        self._predicted = self._linked(self._x @ self.weights)
        self._errors = self._predicted - self._targets

    def predict(self, features: Any) -> np.ndarray:
        """Shaped like the targets."""
        predicted = self._linked(self._extended(features) @ self.weights)
        return predicted[:, 0] if self._is_numeric else predicted

    def influence(self, features: Any, label: int = 0) -> np.ndarray:
        """For one input (d,): how much lower its prediction would be without each training row.

        The prediction is the number, or the log-probability of that class.
        """
        x = self._extended([features])
        slope = np.ones((1, 1))
        if not self._is_numeric:
            slope = np.eye(1, len(self._targets.T), label) - self._linked(x @ self.weights)
        direction = self._solved(x.T @ slope)
        return -((self._x @ direction) * self._errors).sum(axis=1) / len(self._x)

    def representer_weights(self) -> np.ndarray:
        """(n, outputs). An input's outputs are the sum of these, each times that row's likeness."""
        return -self._errors / (2 * self._l2 * len(self._x))

    def representer(self, features: Any, label: int = 0) -> np.ndarray:
        """For one input (d,): each training row's term in the number, or in that class's logit."""
        return self.representer_weights()[:, label] * (self._x @ self._extended([features])[0])

    def left_out_losses(self) -> np.ndarray:
        """About what each row's loss would be if it had been left out: its own influence, added."""
        leverages = np.einsum("nd,dn->n", self._x, cho_solve(self._curvature, self._x.T))[:, None]
        leverages /= len(self._x)
        if self._is_numeric:
            return self._losses(self._targets + self._errors / (1 - leverages))
        return self._losses(self._x @ self.weights + leverages * self._errors)

    def _extended(self, features: Any) -> np.ndarray:
        scaled = np.asarray(features, float) / self._scale
        return np.hstack([scaled, np.ones((len(scaled), 1))])

    def _linked(self, outputs: np.ndarray) -> np.ndarray:
        return outputs if self._is_numeric else softmax(outputs, axis=1)

    def _losses(self, outputs: np.ndarray) -> np.ndarray:
        if self._is_numeric:
            return 0.5 * np.square(outputs - self._targets)[:, 0]
        return -(log_softmax(outputs, axis=1) * self._targets).sum(axis=1)

    def _fitted(self) -> np.ndarray:
        """By L-BFGS, in coordinates in which the features are nearly white."""
        x, classes = self._x, self._targets.shape[1]
        spreads, axes = np.linalg.eigh(x.T @ x / len(x))
        whitening = axes * (spreads.clip(0) / classes + 2 * self._l2) ** -0.5

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            W = whitening @ flat.reshape(-1, classes)
            outputs = x @ W
            slope = x.T @ (self._linked(outputs) - self._targets) / len(x) + 2 * self._l2 * W
            value = self._losses(outputs).mean() + self._l2 * np.square(W).sum()
            return value, (whitening.T @ slope).ravel()

        options = {"maxiter": _MOST_ITERATIONS, "ftol": 1e-13, "gtol": 1e-7}
        start = np.zeros(x.shape[1] * classes)
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
        return whitening @ found.x.reshape(-1, classes)

    @functools.cached_property
    def _curvature(self) -> Any:
        """The Hessian's factors, were it the same for every class. For a number it is exact."""
        x, p = self._x, self._predicted
        bends = 1 if self._is_numeric else (1 - np.square(p).sum(axis=1)) / (len(p.T) - 1)
        return cho_factor((x.T * bends) @ x / len(x) + 2 * self._l2 * np.eye(len(x.T)))

    def _solved(self, right: np.ndarray) -> np.ndarray:
        """The inverse Hessian times that, by conjugate gradients."""
        x, p = self._x, self._predicted

        def product(flat: np.ndarray) -> np.ndarray:
            moves = x @ flat.reshape(right.shape)
            if not self._is_numeric:
                moves = p * (moves - (p * moves).sum(axis=1, keepdims=True))
            return (x.T @ moves).ravel() / len(x) + 2 * self._l2 * flat

        def rough(flat: np.ndarray) -> np.ndarray:
            return cho_solve(self._curvature, flat.reshape(right.shape)).ravel()

        hessian, guess = (LinearOperator((right.size,) * 2, own) for own in (product, rough))
        return cg(hessian, right.ravel(), rtol=1e-4, M=guess)[0].reshape(right.shape)
