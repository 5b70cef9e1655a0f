"""Each model's public link, which builds without arguments, and a small input for it."""

from typing import NamedTuple

from zoo import models

SMILES = ["CCO", "c1ccccc1O", "[Na+].[Cl-]"]


class Network(NamedTuple):
    """Two names in ``zoo.models``, and the arguments of the second."""

    link: str
    helper: str
    arguments: tuple

    def build(self):
        return getattr(models, self.link)()

    def make_input(self):
        return getattr(models, self.helper)(*self.arguments)


def _picture(height, width):
    return "image_batch", (
        [
            [
                [(17 * x % 256, 17 * y % 256, x * y % 256) for x in range(width)]
                for y in range(height)
            ]
        ],
    )


_MOLECULES = "molecule_batch", (SMILES,)
_WORD = (
    "text_picture_batch",
    ([[[[(x * x + 7 * x * y) % 251] for x in range(48)] for y in range(48)]],),
)
_NOISE = "noise_batch", ([0, 1],)
_SOUND = "spectrogram_batch", ([[n * n % 101 / 101 - 0.5 for n in range(1500)]],)
_TREES = ["(3 (2 a) (4 (3 rare) (4 gem)))", "(1 dull)"], {"a": 1, "gem": 2, "dull": 3}

NETWORKS = {
    "ggnn": Network("GGNN", *_MOLECULES),
    "dmpnn": Network("DMPNN", *_MOLECULES),
    "gin": Network("GIN", *_MOLECULES),
    "mpnn": Network("MPNN", *_MOLECULES),
    "lstm-lm": Network("LSTMLanguageModel", "byte_batch", (["To be", "or not to be"],)),
    "text-cnn": Network("TextCNN", "text_batch", ([[5, 9, 2, 5, 11, 3], [7]],)),
    "tree-lstm": Network("TreeLSTM", "tree_batch", _TREES),
    "resnet": Network("ResNet", *_picture(12, 16)),
    "vgg": Network("VGG", *_picture(12, 16)),
    "competitive": Network("CompetitiveNetwork", *_picture(32, 32)),
    "stn-ctc": Network("STNCTC", *_WORD),
    "see": Network("SEE", *_WORD),
    "dcgan": Network("DCGANGenerator", *_NOISE),
    "sngan": Network("SNGANGenerator", *_NOISE),
    "sagan": Network("SAGANGenerator", *_NOISE),
    "singan": Network("SinGAN", "pyramid_noise", ([(6, 8), (8, 11)],)),
    "umx": Network("OpenUnmix", *_SOUND),
    "x-umx": Network("XUMX", *_SOUND),
}
