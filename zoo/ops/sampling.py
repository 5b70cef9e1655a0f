"""Sampling pictures at given places (Jaderberg et al., arXiv:1506.02025).

A grid (N, 2, h, w) holds x, then y. -1 and 1 are the centres of the first and the last pixel.
"""

from __future__ import annotations

import functools
from typing import Any

import chainer
import chainer.functions as F
import numpy as np

from zoo.ops.base import Arrays, FusedOp, check_shapes, plain
from zoo.ops.channels import channels_first, channels_last, empty_beside, loop
from zoo.ops.jit import scalar
from zoo.ops.windows import check_pictures

_HALF, _ONE, _TWO = np.float32(0.5), np.float32(1), np.float32(2)


def grid_sample(x: Any, grid: Any) -> chainer.Variable:
    """As ``F.spatial_transformer_sampler``: bilinear, with zeros outside the picture."""
    check_pictures(x)
    if grid.ndim != 4:
        raise ValueError(f"A grid has the shape (N, 2, h, w), not {grid.shape}.")
    check_shapes(grid=(grid, (len(x), 2, *grid.shape[2:])))
    return SampleGrid()(x, grid)


def band_grid(knots: Any, height: int, spacing: int) -> chainer.Variable:
    """The grid (N, 2, height, spacing·(K - 1)) that follows a band across a picture as wide.

    ``knots`` (N, 3, K) holds, at evenly spread columns: the y of the band's middle, half its
    height, and how many pixels its lower edge lies to the right of its middle.
    """
    return BandGrid(height, spacing)(knots)


class SampleGrid(FusedOp):
    takes_any_strides = can_repeat_backward = True

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        return F.spatial_transformer_sampler(*inputs)

    def cpu_forward(self, *inputs: Any) -> Any:
        x, grid = channels_last(inputs[0]), plain(inputs[1])
        y = empty_beside(x, (len(x), *grid.shape[2:], x.shape[3]))
        _sample(y, (len(y) * y.shape[1], y.shape[2]), x, grid, y)
        self.keep("all", x, grid)
        return channels_first(y)

    def cpu_backward(self, grad: Any) -> Arrays:
        (x, grid), grad = self.take("all"), channels_last(grad)
        x_grad = grid_grad = None
        if 0 in self.wanted:
            x_grad = chainer.backend.get_array_module(x).zeros_like(x)
            _spread(grad, (len(x), x.shape[3]), grid, grad, x_grad)
            x_grad = channels_first(x_grad)
        if 1 in self.wanted:
            grid_grad = empty_beside(grid)
            _slopes(grad, (len(x) * grad.shape[1], grad.shape[2]), x, grid, grad, grid_grad)
        return x_grad, grid_grad

    cuda_forward, cuda_backward = cpu_forward, cpu_backward


class BandGrid(FusedOp):
    can_repeat_backward = True

    def __init__(self, height: int, spacing: int) -> None:
        self.height, self.spacing = height, spacing

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        blend, across, down, pixel = self._constants(inputs[0].array)
        middle, half, lean = F.separate(F.linear(inputs[0], blend, n_batch_axes=2)[:, :, None], 1)
        return F.stack([lean * (pixel * down) + across, middle + half * down], axis=1)

    def cpu_forward(self, *inputs: Any) -> Any:
        blend, across, down, pixel = self._constants(inputs[0])
        middle, half, lean = inputs[0].dot(blend.T)[:, :, None].swapaxes(0, 1)
        xp = chainer.backend.get_array_module(blend)
        self.keep("all", blend, down, pixel)
        return xp.stack([lean * (pixel * down) + across, middle + half * down], axis=1)

    def cpu_backward(self, grad: Any) -> Arrays:
        blend, down, pixel = self.take("all")
        tilts, xp = (grad * down).sum(axis=2), chainer.backend.get_array_module(grad)
        rows = [grad[:, 1].sum(axis=1), tilts[:, 1], tilts[:, 0] * pixel]
        return [xp.stack(rows, axis=1).dot(blend)]

    cuda_forward, cuda_backward = cpu_forward, cpu_backward

    def _constants(self, knots: Any) -> tuple[Any, Any, Any, float]:
        xp, count = chainer.backend.get_array_module(knots), knots.shape[2]
        width = self.spacing * (count - 1)
        arrays = (xp.asarray(each, knots.dtype) for each in _ramps(count, self.height, width))
        blend, across, down = arrays
        return blend, across, down, 2 / (width - 1)


@functools.lru_cache(64)
def _ramps(count: int, height: int, width: int) -> tuple[np.ndarray, ...]:
    blend = np.maximum(1 - abs(np.linspace(0, count - 1, width)[:, None] - np.arange(count)), 0)
    return blend, np.linspace(-1, 1, width), np.linspace(-1, 1, height)[:, None]


@scalar
def _place(coordinate: Any, length: int) -> tuple[int, Any]:
    """The pixel before it, and how far it lies past that."""
    exact = (coordinate + _ONE) * _HALF * np.float32(length - 1)
    exact = max(exact, -_TWO)
    exact = min(exact, np.float32(length))
    before = np.floor(exact)
    return int(before if exact == exact else -_TWO), exact - before  # A NaN must show.


@scalar
def _is_inside(x: Any, v: int, u: int) -> bool:
    return 0 <= v < x.shape[1] and 0 <= u < x.shape[2]


@scalar
def _corners(x: Any, n: int, v: int, u: int, channel: int) -> tuple[Any, Any, Any, Any]:
    return (
        x[n, v, u, channel] if _is_inside(x, v, u) else np.float32(0),
        x[n, v, u + 1, channel] if _is_inside(x, v, u + 1) else np.float32(0),
        x[n, v + 1, u, channel] if _is_inside(x, v + 1, u) else np.float32(0),
        x[n, v + 1, u + 1, channel] if _is_inside(x, v + 1, u + 1) else np.float32(0),
    )


@loop("part j")
def _sample(parts: Any, x: Any, grid: Any, y: Any) -> None:
    for part in range(parts[0], parts[1]):
        n, row = part // y.shape[1], part % y.shape[1]
        for j in range(y.shape[2]):
            u, across = _place(grid[n, 0, row, j], x.shape[2])
            v, down = _place(grid[n, 1, row, j], x.shape[1])
            for channel in range(x.shape[3]):
                a, b, c, d = _corners(x, n, v, u, channel)
                upper, lower = a + across * (b - a), c + across * (d - c)
                y[n, row, j, channel] = upper + down * (lower - upper)


@loop("part j")
def _slopes(parts: Any, x: Any, grid: Any, grad: Any, out: Any) -> None:
    for part in range(parts[0], parts[1]):
        n, row = part // grad.shape[1], part % grad.shape[1]
        for j in range(grad.shape[2]):
            u, across = _place(grid[n, 0, row, j], x.shape[2])
            v, down = _place(grid[n, 1, row, j], x.shape[1])
            by_u, by_v = np.float32(0), np.float32(0)
            for channel in range(x.shape[3]):
                a, b, c, d = _corners(x, n, v, u, channel)
                by_u += grad[n, row, j, channel] * (b - a + down * (d - c - b + a))
                by_v += grad[n, row, j, channel] * (c - a + across * (d - c - b + a))
            out[n, 0, row, j] = by_u * _HALF * np.float32(x.shape[2] - 1)
            out[n, 1, row, j] = by_v * _HALF * np.float32(x.shape[1] - 1)


@loop("part j")
def _spread(parts: Any, grid: Any, grad: Any, out: Any) -> None:
    """A thread has one channel of one picture to itself, so the sums have a fixed order."""
    for part in range(parts[0], parts[1]):
        for row in range(grad.shape[1]):
            for column in range(grad.shape[2]):
                u, across = _place(grid[part, 0, row, column], out.shape[2])
                v, down = _place(grid[part, 1, row, column], out.shape[1])
                for corner in range(4):
                    dv, du = corner // 2, corner % 2
                    if _is_inside(out, v + dv, u + du):
                        share = (down if dv else _ONE - down) * (across if du else _ONE - across)
                        for j in range(out.shape[3]):
                            out[part, v + dv, u + du, j] += share * grad[part, row, column, j]
