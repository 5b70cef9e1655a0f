"""Layers that several families use."""

from zoo.links.convolution import Convolution2D, Deconvolution2D
from zoo.links.lstm import LSTM
from zoo.links.mlp import MLP
from zoo.links.normalization import BatchNormalization
from zoo.links.spectral_norm import SpectralNormalization

__all__ = [
    "LSTM",
    "MLP",
    "BatchNormalization",
    "Convolution2D",
    "Deconvolution2D",
    "SpectralNormalization",
]
