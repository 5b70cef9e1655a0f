"""Fused differentiable functions. Each has a plain reference, made of stock Chainer functions."""

from zoo.ops.base import second_derivatives, use_reference
from zoo.ops.convolution import convolution_2d, deconvolution_2d
from zoo.ops.ctc import ctc_loss
from zoo.ops.cuda import use_tf32
from zoo.ops.nonlinearity import activate
from zoo.ops.normalization import batch_normalization, fixed_batch_normalization
from zoo.ops.pooling import (
    average_pooling_2d,
    global_average_pooling_2d,
    max_pooling_2d,
    upsample_2d,
)
from zoo.ops.sampling import grid_sample
from zoo.ops.spectra import istft, stft
from zoo.ops.threads import use_threads

__all__ = [
    "activate",
    "average_pooling_2d",
    "batch_normalization",
    "convolution_2d",
    "ctc_loss",
    "deconvolution_2d",
    "fixed_batch_normalization",
    "global_average_pooling_2d",
    "grid_sample",
    "istft",
    "max_pooling_2d",
    "second_derivatives",
    "stft",
    "upsample_2d",
    "use_reference",
    "use_tf32",
    "use_threads",
]
