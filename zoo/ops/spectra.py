"""The short-time Fourier transform and its inverse, as librosa's with ``pad_mode="reflect"``.

A spectrum is (..., frames, bins, 2): real and imaginary parts, as Chainer has no complex numbers.
Frames are centred, under a periodic Hann window, and are not normalised.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import chainer
import chainer.functions as F
import numpy as np
import scipy.fft

from zoo.ops.base import Arrays, FusedOp, plain
from zoo.ops.threads import cut, run_pieces

_PIECE = 2**17  # Samples of frames that a worker takes, and that stay in its cache.


def stft(signal: Any, size: int, hop: int) -> chainer.Variable:
    """(..., samples) to (..., 1 + samples // hop, 1 + size // 2, 2)."""
    _check(size, hop)
    if signal.shape[-1] <= size // 2:
        raise ValueError(f"A window of {size} needs more than {size // 2} samples.")
    return Analyse(size, hop)(signal)


def istft(spectrum: Any, hop: int, length: int) -> chainer.Variable:
    """The inverse, to (..., length)."""
    frames, bins, parts = spectrum.shape[-3:]
    _check(2 * (bins - 1), hop)
    if parts != 2 or frames != 1 + length // hop:
        raise ValueError(f"A spectrum {spectrum.shape} is not that of {length} samples.")
    return Synthesise(2 * (bins - 1), hop, length)(spectrum)


def magnitudes(spectrum: Any) -> Any:
    """Of an array, with no gradient."""
    if isinstance(spectrum, np.ndarray) and spectrum.dtype == np.float32:
        return np.abs(plain(spectrum).view(np.complex64)[..., 0])
    return chainer.backend.get_array_module(spectrum).hypot(spectrum[..., 0], spectrum[..., 1])


def _check(size: int, hop: int) -> None:
    if size % 2 or not 0 < hop <= size // 2:
        raise ValueError(f"The window must be even and at least two hops, not {size} and {hop}.")


class _Frames:
    """Between rows of padded signal and their spectra, on either device."""

    def __init__(self, size: int, hop: int, like: Any) -> None:
        self.size, self.hop, self.xp = size, hop, chainer.backend.get_array_module(like)
        self.fft = scipy.fft if self.xp is np else self.xp.fft
        self.device = chainer.backend.get_device_from_array(like)
        self.window, self.bin_counts = _constants(size, self.device.name)

    def analyse(self, padded: Any, count: int, scale: Any = None) -> Any:
        def work(rows: Any, out: Any) -> None:
            shape, strides = (len(rows), count, self.size), (rows.strides[0], 4 * self.hop, 4)
            frames = self.xp.lib.stride_tricks.as_strided(rows, shape, strides) * self.window
            spectra = plain(self.fft.rfft(frames)).view(np.float32)
            self.xp.multiply(spectra, 1 if scale is None else scale, out=out)

        out = self.xp.empty((len(padded), count, self.size + 2), np.float32)
        return self._by_rows(work, plain(padded), out, count)

    def synthesise(self, spectra: Any, scale: Any = None) -> Any:
        """The sum of the windowed frames, with a hop or more of zeros after the last."""
        count = spectra.shape[1]

        def work(rows: Any, out: Any) -> None:
            rows = rows if scale is None else rows * scale
            frames = self.fft.irfft(rows.view(np.complex64), self.size)
            frames *= self.window
            _overlap_add(frames, out)

        out = self.xp.zeros((len(spectra), count + self.size // self.hop + 1, self.hop), np.float32)
        return self._by_rows(work, spectra, out, count).reshape(len(out), -1)

    def _by_rows(self, work: Callable[[Any, Any], None], rows: Any, out: Any, count: int) -> Any:
        if self.xp is np:
            pieces = cut(len(rows), len(rows) * count * self.size // _PIECE)
            run_pieces(lambda own: work(rows[own], out[own]), pieces)
        else:
            work(rows, out)
        return out


class Analyse(FusedOp):
    def __init__(self, size: int, hop: int) -> None:
        self.size, self.hop = size, hop

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        (signal,), size = inputs, self.size
        places = np.pad(np.arange(signal.shape[-1]), size // 2, "reflect")
        places = np.lib.stride_tricks.sliding_window_view(places, size)[:: self.hop]
        frames = signal[..., signal.xp.asarray(places)]
        basis = signal.xp.asarray(_basis(size), signal.dtype)
        return F.linear(frames.reshape(-1, size), basis).reshape(*frames.shape[:-1], -1, 2)

    def cpu_forward(self, *inputs: Any) -> Any:
        (signal,), half = inputs, self.size // 2
        frames, rows = _Frames(self.size, self.hop, signal), signal.reshape(-1, signal.shape[-1])
        padded = frames.xp.hstack([rows[:, half:0:-1], rows, rows[:, ::-1][:, 1 : half + 1]])
        count = 1 + rows.shape[1] // self.hop
        return frames.analyse(padded, count).reshape(*signal.shape[:-1], count, -1, 2)

    def cpu_backward(self, grad: Any) -> Arrays:
        frames, half, shape = (
            _Frames(self.size, self.hop, grad),
            self.size // 2,
            self.inputs[0].shape,
        )
        spectra = grad.reshape(-1, grad.shape[-3], self.size + 2)
        padded = frames.synthesise(spectra, self.size / frames.bin_counts)
        rows = padded[:, half : half + shape[-1]].copy()
        rows[:, half:0:-1] += padded[:, :half]
        rows[:, ::-1][:, 1 : half + 1] += padded[:, half + shape[-1] : self.size + shape[-1]]
        return [rows.reshape(shape)]

    cuda_forward, cuda_backward = cpu_forward, cpu_backward


class Synthesise(FusedOp):
    def __init__(self, size: int, hop: int, length: int) -> None:
        self.size, self.hop, self.length = size, hop, length
        self.inside = slice(size // 2, size // 2 + length)

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        (spectrum,), size = inputs, self.size
        xp, count = spectrum.xp, spectrum.shape[-3]
        basis = _basis(size).T * _constants(size, "@numpy")[1] / size
        frames = F.linear(spectrum.reshape(-1, size + 2), xp.asarray(basis, spectrum.dtype))
        frames = frames.reshape(-1, count * size)
        places = np.add.outer(self.hop * np.arange(count), np.arange(size)).ravel()
        zeros = xp.zeros((len(frames), size + self.length), spectrum.dtype)
        rows = F.scatter_add(zeros, (slice(None), xp.asarray(places)), frames)[:, self.inside]
        weights = self._weights(spectrum.device.name).astype(spectrum.dtype)
        return (rows * weights).reshape(*spectrum.shape[:-3], self.length)

    def cpu_forward(self, *inputs: Any) -> Any:
        (spectrum,) = inputs
        frames = _Frames(self.size, self.hop, spectrum)
        padded = frames.synthesise(spectrum.reshape(-1, spectrum.shape[-3], self.size + 2))
        rows = padded[:, self.inside] * self._weights(frames.device.name)
        return rows.reshape(*spectrum.shape[:-3], self.length)

    def cpu_backward(self, grad: Any) -> Arrays:
        frames, rows = _Frames(self.size, self.hop, grad), grad.reshape(-1, self.length)
        padded = frames.xp.zeros((len(rows), self.size + self.length), np.float32)
        frames.xp.multiply(rows, self._weights(frames.device.name), out=padded[:, self.inside])
        spectra = frames.analyse(padded, 1 + self.length // self.hop, frames.bin_counts / self.size)
        return [spectra.reshape(self.inputs[0].shape)]

    cuda_forward, cuda_backward = cpu_forward, cpu_backward

    def _weights(self, device: str) -> Any:
        return _overlap_weights(self.size, self.hop, self.length, device)


def _overlap_add(frames: Any, out: Any) -> None:
    """Frames (rows, count, size) into (rows, hops, hop)."""
    hop = out.shape[2]
    for shift, first in enumerate(range(0, frames.shape[2], hop)):
        part = frames[:, :, first : first + hop]
        out[:, shift : shift + frames.shape[1], : part.shape[2]] += part


@functools.lru_cache(16)
def _constants(size: int, device: str) -> tuple[Any, Any]:
    """The window, and how often each number of a half spectrum occurs in the whole one."""
    import librosa

    window = librosa.filters.get_window("hann", size).astype(np.float32)
    counts = np.repeat(np.array([1, *[2] * (size // 2 - 1), 1], np.float32), 2)
    return chainer.get_device(device).send((window, counts))


@functools.lru_cache(4)
def _overlap_weights(size: int, hop: int, length: int, device: str) -> Any:
    """One over the sum of the squared windows at each sample."""
    count = 1 + length // hop
    sums = np.zeros((1, count + size // hop + 1, hop), np.float32)
    _overlap_add(np.broadcast_to(_constants(size, "@numpy")[0] ** 2, (1, count, size)), sums)
    return chainer.get_device(device).send(1 / sums.ravel()[size // 2 : size // 2 + length])


def _basis(size: int) -> Any:
    """(size + 2, size): the windowed transform as a matrix."""
    waves = np.fft.rfft(np.diag(_constants(size, "@numpy")[0].astype(np.float64)))
    return waves.view(np.float64).T
