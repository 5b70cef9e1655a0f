"""Lossy codes for activations, after JPEG-ACT (Evans, Liu and Aamodt, ISCA 2020).

An array has its channels last. It is coded in pieces, each channel of a piece with its own scale.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import chainer
import numpy as np

from zoo.ops.channels import empty_beside
from zoo.ops.jit import kernel
from zoo.ops.threads import cut, run_pieces

BLOCK = 8
_PIECE = 2**17  # Numbers. On a CPU, a piece stays in the cache through all passes.
_LINE = 256  # NumPy is slow to broadcast along a shorter axis.
_TINY = np.float32(1e-30)
_STEPS = np.where(np.add.outer(range(BLOCK), range(BLOCK)) == 0, 8, 20).astype(np.float32)


class Coded:
    """``method`` is ``8 bits``, ``4 bits`` or ``jpeg``. Only an array with no negative value gets
    4 bits. The first two keep every sign and every zero of such an array, so that a ReLU passes
    exactly the gradients that it would have. ``jpeg`` takes (N, H, W, C).
    """

    def __init__(self, array: Any, method: str) -> None:
        self._shape, self._is_jpeg = array.shape, method == "jpeg"
        rows = array if self._is_jpeg else array.reshape(-1, array.shape[-1])
        count = min(len(rows), -(-array.size // _PIECE)) if isinstance(array, np.ndarray) else 1
        self._rows_shape, self._parts = rows.shape, cut(len(rows), count)
        levels = 15 if method == "4 bits" else 255
        encode = _as_jpeg if self._is_jpeg else functools.partial(_as_fixed, levels=levels)
        self._pieces = run_pieces(lambda part: encode(rows[part]), self._parts)
        self.nbytes = sum(own.nbytes for piece in self._pieces for own in piece if own is not None)

    def decoded(self) -> Any:
        rows = empty_beside(self._pieces[0].scale, self._rows_shape)
        decode = _from_jpeg if self._is_jpeg else _from_fixed
        jobs = list(zip(self._pieces, self._parts, strict=True))
        run_pieces(lambda job: decode(job[0], rows[job[1]]), jobs)
        return rows.reshape(self._shape)


class _Piece(NamedTuple):
    """With a ``mask``, a bit for each number, ``values`` are only those that are not zero."""

    values: Any
    mask: Any
    scale: Any
    centre: Any = None
    large: Any = None  # The cosines' weights that 4 bits cannot hold.


def _as_fixed(x: Any, levels: int) -> _Piece:
    xp, (lines, low, high) = chainer.backend.get_array_module(x), _lines(x)
    if low.min() < 0:
        scale = xp.maximum(xp.maximum(high, -low), _TINY) / np.float32(127.9)
        return _Piece(xp.floor(lines / _along(scale, lines)).astype(np.int8), None, scale)
    scale = xp.maximum(high, _TINY) / np.float32(levels - 0.01)
    values, mask = _squeezed(xp.ceil(lines / _along(scale, lines)).astype(np.uint8))
    if levels == 15:
        values = _paired(values)
    return _Piece(values, mask, scale)


def _from_fixed(piece: _Piece, out: Any) -> None:
    xp, lines = chainer.backend.get_array_module(out), _as_lines(out)
    if piece.mask is None:
        xp.add(piece.values, np.float32(0.5), out=lines)
    else:
        values = _unpaired(piece.values) if piece.values.ndim == 2 else piece.values
        lines[...] = _expanded(values, piece.mask, lines.shape)
        lines -= np.float32(0.5)
        xp.maximum(lines, 0, out=lines)
    lines *= _along(piece.scale, lines)


def _as_jpeg(x: Any) -> _Piece:
    xp, (lines, low, high) = chainer.backend.get_array_module(x), _lines(x)
    centre, scale = (high + low) / 2, xp.maximum(high - low, _TINY) / np.float32(254)
    scaled = lines - _along(centre, lines)
    scaled /= _along(scale, lines)
    scaled = scaled.reshape(x.shape)
    if any(spare := [-side % BLOCK for side in x.shape[1:3]]):
        scaled = xp.pad(scaled, [(0, 0), (0, spare[0]), (0, spare[1]), (0, 0)], "edge")
    waves = _transformed(scaled, xp.asarray(_cosines())).reshape(-1, BLOCK, *scaled.shape[2:])
    waves /= xp.asarray(_steps(*scaled.shape[2:]))
    values, mask = _squeezed(xp.rint(waves, out=waves).astype(np.int8).view(np.uint8))
    shifted = values + np.uint8(8)  # -7 to 7 become 1 to 15, and 0 stands for any other.
    is_small = shifted - np.uint8(1) < 15
    return _Piece(_paired(shifted * is_small), mask, scale, centre, values[~is_small])


def _from_jpeg(piece: _Piece, out: Any) -> None:
    xp, (count, height, width, channels) = chainer.backend.get_array_module(out), out.shape
    shape = count, height + -height % BLOCK, width + -width % BLOCK, channels
    shifted = _unpaired(piece.values)
    values = shifted - np.uint8(8)
    values[xp.flatnonzero(shifted == 0)[: len(piece.large)]] = piece.large
    codes = _expanded(values, piece.mask, shape).view(np.int8)
    waves = codes.reshape(-1, BLOCK, *shape[2:]) * xp.asarray(_steps(*shape[2:]))
    out[...] = _transformed(waves.reshape(shape), xp.asarray(_cosines().T))[:, :height, :width]
    lines = _as_lines(out)
    lines *= _along(piece.scale, lines)
    lines += _along(piece.centre, lines)


def _transformed(x: Any, matrix: Any) -> Any:
    """Each 8 x 8 block of (N, H, W, C), down and across."""
    _, _, width, channels = x.shape
    if not isinstance(x, np.ndarray):  # One large product for each axis, not many small ones.
        blocks = x.reshape(-1, BLOCK, width // BLOCK, BLOCK, channels)
        for axis in 1, 3:
            blocks = blocks.swapaxes(axis, 4).dot(matrix.T).swapaxes(axis, 4)
        return blocks.reshape(x.shape)
    down = matrix @ x.reshape(-1, BLOCK, width * channels)
    return (matrix @ down.reshape(-1, BLOCK, channels)).reshape(x.shape)


@functools.lru_cache(32)
def _steps(width: int, channels: int) -> np.ndarray:
    return np.tile(_STEPS[..., None], (1, width // BLOCK, channels))


@functools.cache
def _cosines() -> np.ndarray:
    from scipy.fft import dct

    return np.ascontiguousarray(dct(np.eye(BLOCK), axis=0, norm="ortho"), np.float32)


def _as_lines(x: Any) -> Any:
    channels, repeats = x.shape[-1], 1
    while channels * repeats < _LINE and x.size // channels % (2 * repeats) == 0:
        repeats *= 2
    return x.reshape(-1, channels * repeats)


def _lines(x: Any) -> tuple[Any, Any, Any]:
    """Rows of several pixels, and each channel's least and greatest value."""
    lines, shape = _as_lines(x), (-1, x.shape[-1])
    return lines, lines.min(0).reshape(shape).min(0), lines.max(0).reshape(shape).max(0)


def _along(by_channel: Any, lines: Any) -> Any:
    xp = chainer.backend.get_array_module(lines)
    return xp.tile(by_channel, lines.shape[1] // len(by_channel))


def _paired(values: Any) -> Any:
    """Two numbers below 16 in each byte, as a column."""
    xp = chainer.backend.get_array_module(values)
    values = xp.append(values, values[: len(values) % 2])
    return (values[::2] | values[1::2] << 4)[:, None]


def _unpaired(pairs: Any) -> Any:
    wide = pairs.ravel().astype(np.uint16)
    return (wide & 15 | wide >> 4 << 8).view(np.uint8)


def _squeezed(codes: Any) -> tuple[Any, Any]:
    flat, xp = codes.ravel(), chainer.backend.get_array_module(codes)
    is_set = flat != 0
    if xp is not np:
        return flat[is_set], xp.packbits(is_set)
    values = np.empty(len(flat) + 1, np.uint8)
    return values[: _squeeze(flat, values)].copy(), np.packbits(is_set)


def _expanded(values: Any, mask: Any, shape: tuple[int, ...]) -> Any:
    xp = chainer.backend.get_array_module(mask)
    flat = xp.unpackbits(mask)[: int(np.prod(shape))]
    if xp is np:
        _expand(np.append(values, np.uint8(0)), flat)
    else:
        places = xp.flatnonzero(flat)
        flat[places] = values[: len(places)]
    return flat.reshape(shape)


@kernel
def _squeeze(codes: Any, values: Any) -> int:
    count = 0
    for code in codes:
        values[count] = code
        count += code != 0
    return count


@kernel
def _expand(values: Any, flags: Any) -> None:
    """Each flag of 1 becomes the next value."""
    count = 0
    for i in range(len(flags)):
        flag = flags[i]
        flags[i] = values[count] * flag
        count += flag
