"""The networks, as plain Chainer links, and the helpers that make their inputs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from zoo._lazy import lazy_exports

if TYPE_CHECKING:
    from zoo.models.gan.dcgan import DCGANDiscriminator, DCGANGenerator
    from zoo.models.gan.inputs import noise_batch
    from zoo.models.gan.singan import SinGAN, pyramid_noise
    from zoo.models.gan.sngan import SAGANGenerator, SNGANDiscriminator, SNGANGenerator
    from zoo.models.graph.dmpnn import DMPNN, BondUpdate
    from zoo.models.graph.ggnn import GGNN, GGNNUpdate
    from zoo.models.graph.gin import GIN, GINUpdate
    from zoo.models.graph.graph_network import GraphNetwork
    from zoo.models.graph.inputs import molecule_batch, molecule_graphs
    from zoo.models.graph.mpnn import MPNN, EdgeNetworkUpdate
    from zoo.models.graph.readouts import GatedReadout, Set2SetReadout, SumReadout
    from zoo.models.language.classifier_inputs import tree_batch
    from zoo.models.language.lstm_lm import LSTMLanguageModel, byte_batch
    from zoo.models.language.text_cnn import TextCNN, text_batch
    from zoo.models.language.tree_lstm import TreeLSTM
    from zoo.models.ocr.inputs import text_picture_batch
    from zoo.models.ocr.see import SEE
    from zoo.models.ocr.stn_ctc import STNCTC
    from zoo.models.separation.umx import XUMX, OpenUnmix, spectrogram_batch
    from zoo.models.vision.competitive import CompetitiveConvolution, CompetitiveNetwork
    from zoo.models.vision.inputs import image_batch
    from zoo.models.vision.resnet import ResNet
    from zoo.models.vision.vgg import VGG

__all__ = [
    "DMPNN",
    "GGNN",
    "GIN",
    "MPNN",
    "SEE",
    "STNCTC",
    "VGG",
    "XUMX",
    "BondUpdate",
    "CompetitiveConvolution",
    "CompetitiveNetwork",
    "DCGANDiscriminator",
    "DCGANGenerator",
    "EdgeNetworkUpdate",
    "GGNNUpdate",
    "GINUpdate",
    "GatedReadout",
    "GraphNetwork",
    "LSTMLanguageModel",
    "OpenUnmix",
    "ResNet",
    "SAGANGenerator",
    "SNGANDiscriminator",
    "SNGANGenerator",
    "Set2SetReadout",
    "SinGAN",
    "SumReadout",
    "TextCNN",
    "TreeLSTM",
    "byte_batch",
    "image_batch",
    "molecule_batch",
    "molecule_graphs",
    "noise_batch",
    "pyramid_noise",
    "spectrogram_batch",
    "text_batch",
    "text_picture_batch",
    "tree_batch",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "zoo.models.gan.dcgan": ["DCGANDiscriminator", "DCGANGenerator"],
        "zoo.models.gan.inputs": ["noise_batch"],
        "zoo.models.gan.singan": ["SinGAN", "pyramid_noise"],
        "zoo.models.gan.sngan": ["SAGANGenerator", "SNGANDiscriminator", "SNGANGenerator"],
        "zoo.models.graph.dmpnn": ["BondUpdate", "DMPNN"],
        "zoo.models.graph.ggnn": ["GGNN", "GGNNUpdate"],
        "zoo.models.graph.gin": ["GIN", "GINUpdate"],
        "zoo.models.graph.graph_network": ["GraphNetwork"],
        "zoo.models.graph.mpnn": ["EdgeNetworkUpdate", "MPNN"],
        "zoo.models.graph.readouts": ["GatedReadout", "Set2SetReadout", "SumReadout"],
        "zoo.models.graph.inputs": ["molecule_batch", "molecule_graphs"],
        "zoo.models.language.classifier_inputs": ["tree_batch"],
        "zoo.models.language.lstm_lm": ["LSTMLanguageModel", "byte_batch"],
        "zoo.models.language.text_cnn": ["TextCNN", "text_batch"],
        "zoo.models.language.tree_lstm": ["TreeLSTM"],
        "zoo.models.ocr.inputs": ["text_picture_batch"],
        "zoo.models.ocr.see": ["SEE"],
        "zoo.models.ocr.stn_ctc": ["STNCTC"],
        "zoo.models.separation.umx": ["OpenUnmix", "XUMX", "spectrogram_batch"],
        "zoo.models.vision.competitive": ["CompetitiveConvolution", "CompetitiveNetwork"],
        "zoo.models.vision.inputs": ["image_batch"],
        "zoo.models.vision.resnet": ["ResNet"],
        "zoo.models.vision.vgg": ["VGG"],
    },
)
