"""Batch normalisation (Ioffe and Szegedy, arXiv:1502.03167), a residual add and an activation.

Forward and backward each read the array twice: once for sums, and once to write the result.
"""

from __future__ import annotations

from types import MappingProxyType
from typing import Any, NamedTuple

import chainer
import chainer.functions as F
import numpy as np

from zoo.ops.base import Arrays, FusedOp, check_shapes
from zoo.ops.channels import Lines, channels_first, channels_last, empty_beside, loop
from zoo.ops.nonlinearity import ActivationName, Nonlinearity, activated, band_of, derivative


def batch_normalization(
    x: Any,
    gamma: Any,
    beta: Any,
    *,
    eps: float = 2e-5,
    running_mean: Any = None,
    running_var: Any = None,
    decay: float = 0.9,
    activation: ActivationName | None = None,
    residual: Any = None,
    slope: float = 0.2,
) -> chainer.Variable:
    """``activation(F.batch_normalization(x, gamma, beta) + residual)``, for x (N, C, ...).

    ``gamma`` and ``beta`` are (C,), or (N, C) to give each example its own.
    """
    if (running_mean is None) != (running_var is None):
        raise ValueError("Give both running_mean and running_var, or neither.")
    statistics = Statistics(running_mean, running_var, eps, decay)
    return _normalize(statistics, Nonlinearity.named(activation, slope), x, gamma, beta, residual)


def fixed_batch_normalization(
    x: Any,
    gamma: Any,
    beta: Any,
    mean: Any,
    var: Any,
    *,
    eps: float = 2e-5,
    activation: ActivationName | None = None,
    residual: Any = None,
    slope: float = 0.2,
) -> chainer.Variable:
    """The same with given statistics: arrays (C,), which get no gradient."""
    statistics = Statistics(chainer.as_array(mean), chainer.as_array(var), eps, None)
    return _normalize(statistics, Nonlinearity.named(activation, slope), x, gamma, beta, residual)


class Statistics(NamedTuple):
    """With a decay, the batch's own are used and these follow them. Without, these are used."""

    mean: Any
    var: Any
    eps: float
    decay: float | None


def _normalize(
    statistics: Statistics, nonlinearity: Nonlinearity, x: Any, gamma: Any, beta: Any, residual: Any
) -> chainer.Variable:
    if x.ndim < 2:
        raise ValueError(f"Expected an array (N, C, ...), not one of shape {x.shape}.")
    own = {1: x.shape[1:2]}
    check_shapes(
        gamma=(gamma, own.get(gamma.ndim, x.shape[:2])),
        beta=(beta, own.get(beta.ndim, x.shape[:2])),
    )
    if statistics.mean is not None:
        check_shapes(mean=(statistics.mean, own[1]), var=(statistics.var, own[1]))
    inputs = [x, gamma, beta]
    if residual is not None:
        check_shapes(residual=(residual, x.shape))
        inputs.append(residual)
    return Normalize(statistics, nonlinearity)(*inputs)


class Normalize(FusedOp):
    takes_any_strides = can_repeat_backward = True
    compressible = MappingProxyType({"all": (0, 1)})

    def __init__(self, statistics: Statistics, nonlinearity: Nonlinearity) -> None:
        self.statistics, self.nonlinearity = statistics, nonlinearity

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        x, gamma, beta, *residual = inputs
        mean, var, eps, decay = self.statistics
        is_shared = gamma.ndim == beta.ndim == 1
        ones = x.xp.ones(x.shape[1], gamma.dtype)
        own = (gamma, beta) if is_shared else (ones, 0 * ones)
        if decay is None:
            y = F.fixed_batch_normalization(
                x, *own, *(F.cast(a, gamma.dtype) for a in (mean, var)), eps
            )
        else:
            y = F.batch_normalization(
                x, *own, eps=eps, running_mean=mean, running_var=var, decay=decay
            )
        if not is_shared:
            places = (..., *[None] * (x.ndim - 2))
            y = y * F.cast(gamma, x.dtype)[places] + F.cast(beta, x.dtype)[places]
        return self.nonlinearity.reference(y, *residual)

    def cpu_forward(self, *inputs: Any) -> Any:
        x, gamma, beta = channels_last(inputs[0]), *inputs[1:3]
        residual = channels_last(inputs[3]) if inputs[3:] else None
        self.lines = lines = Lines(x, len(x) if gamma.ndim + beta.ndim > 2 else 1)
        mean, var, eps, decay = self.statistics
        if decay is not None:
            mean, var = self._measure(x, decay)
        self.inverse_spread = ((var + eps) ** -0.5).astype(np.float32)
        self.scale = gamma * self.inverse_spread
        self.affine = tuple(lines.spread(mean, self.scale, beta))
        y = empty_beside(x)
        ending = lines.of(residual), *self.nonlinearity.for_kernels()
        lines.run(_write, x, *self.affine, *ending, lines.of(y))
        # Otherwise y's sign follows from an exact x, and backward has one array less to read.
        is_lossy = self.is_compressed and self.nonlinearity.slope != 1
        self.keep("all", x, y if inputs[3:] or self.nonlinearity.is_tanh or is_lossy else None)
        return channels_first(y)

    def _measure(self, x: Any, decay: float) -> tuple[Any, Any]:
        count = x.size // x.shape[-1]
        sums = self.lines.new_sums(2, np.float64)
        self.lines.run(_add_moments, x, *sums)
        mean, square = self.lines.totals(sums).sum(axis=1) / count
        var = self.lines.xp.maximum(square - mean * mean, 0)
        running_mean, running_var = self.statistics[:2]
        if running_mean is not None and not chainer.config.in_recomputing:
            running_mean[...] = decay * running_mean + (1 - decay) * mean
            running_var[...] = decay * running_var + (1 - decay) * count / max(count - 1, 1) * var
        return mean, var

    def cpu_backward(self, grad: Any) -> Arrays:
        (x, y), lines, grad = self.take("all"), self.lines, channels_last(grad)
        slope, is_tanh = self.nonlinearity.for_kernels()
        ahead, sums = None if y is None else empty_beside(x), lines.new_sums(2)
        gating = lines.of(y), slope, is_tanh, lines.of(ahead)
        lines.run(_add_gradients, x, *self.affine, lines.of(grad), *gating, *sums)
        if y is not None:
            grad, slope = ahead, np.float32(1)
        totals = lines.totals(sums)
        totals[1] *= self.inverse_spread
        # How x moves the batch's mean and spread.
        share = 0 if self.statistics.decay is None else -x.shape[-1] / x.size
        offset, tilt = share * (totals * self.scale).sum(axis=1)
        correction = lines.spread(offset, tilt * self.inverse_spread)
        x_grad = empty_beside(x)
        lines.run(
            _write_grad, x, *self.affine, lines.of(grad), slope, *correction, lines.of(x_grad)
        )
        gamma_grad, beta_grad = (
            total.copy() if len(node.shape) == 2 else total.sum(axis=0)
            for total, node in zip(totals[::-1], self.inputs[1:3], strict=True)
        )
        return channels_first(x_grad), gamma_grad, beta_grad, channels_first(grad)

    cuda_forward, cuda_backward = cpu_forward, cpu_backward


@loop("part j")
def _add_moments(parts: Any, bands: int, x: Any, sums: Any, squares: Any) -> None:
    for part in range(parts[0], parts[1]):
        g, first, last = band_of(part, bands, x.shape[1])
        for i in range(first, last):
            for j in range(x.shape[2]):
                value = np.float64(x[g, i, j])
                sums[part, j] += value
                squares[part, j] += value * value


@loop("part j")
def _write(
    parts: Any, bands: int, x: Any, mean: Any, scale: Any, shift: Any,
    residual: Any, slope: Any, is_tanh: Any, y: Any,
) -> None:  # fmt: skip
    for part in range(parts[0], parts[1]):
        g, first, last = band_of(part, bands, x.shape[1])
        for i in range(first, last):
            for j in range(x.shape[2]):
                value = (x[g, i, j] - mean[g, j]) * scale[g, j] + shift[g, j]
                if residual is not None:
                    value += residual[g, i, j]
                y[g, i, j] = activated(value, slope, is_tanh)


@loop("part j")
def _add_gradients(
    parts: Any, bands: int, x: Any, mean: Any, scale: Any, shift: Any,
    grad: Any, y: Any, slope: Any, is_tanh: Any, ahead: Any, sums: Any, products: Any,
) -> None:  # fmt: skip
    for part in range(parts[0], parts[1]):
        g, first, last = band_of(part, bands, x.shape[1])
        for i in range(first, last):
            for j in range(x.shape[2]):
                centred = x[g, i, j] - mean[g, j]
                output = centred * scale[g, j] + shift[g, j] if y is None else y[g, i, j]
                value = grad[g, i, j] * derivative(output, slope, is_tanh)
                if ahead is not None:
                    ahead[g, i, j] = value
                sums[part, j] += value
                products[part, j] += value * centred


@loop("part j")
def _write_grad(
    parts: Any, bands: int, x: Any, mean: Any, scale: Any, shift: Any,
    grad: Any, slope: Any, offset: Any, tilt: Any, x_grad: Any,
) -> None:  # fmt: skip
    for part in range(parts[0], parts[1]):
        g, first, last = band_of(part, bands, x.shape[1])
        for i in range(first, last):
            for j in range(x.shape[2]):
                centred = x[g, i, j] - mean[g, j]
                value = grad[g, i, j] * derivative(centred * scale[g, j] + shift[g, j], slope, None)
                x_grad[g, i, j] = value * scale[g, j] + centred * tilt[g, j] + offset[g, j]
