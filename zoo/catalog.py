"""The one place where the core names models. Nothing is imported until a model is chosen."""

from __future__ import annotations

import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.errors import InputError
from zoo.settings import suggestion

__all__ = ["Entry", "find", "models"]

NO_OPTIONS = "zoo.config:NoOptions"
PLUG_IN_GROUP = "chainer_zoo.models"


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A model. Classes are named by ``"module:Name"`` strings.

    Attributes:
        summary: One line for ``zoo list``.
        config: Its :class:`zoo.config.TrainConfig`, in a module that imports only other configs.
        task: Its :class:`zoo.training.Task`.
        predictor: Its :class:`zoo.Predictor`.
        sample: One line on the bundled data that it trains on when given none.
        reads: ``molecules``, ``text`` or ``images``, say. Other named data sets are refused.
        usage: Flags for the example in ``--help``.
        evaluate_options, predict_options, sample_options, explain_options, audit_options:
            Dataclasses of those commands' settings.
    """

    summary: str
    config: str
    task: str
    predictor: str
    sample: str = ""
    reads: str = ""
    usage: str = "--data PATH"
    evaluate_options: str = NO_OPTIONS
    predict_options: str = NO_OPTIONS
    sample_options: str = NO_OPTIONS
    explain_options: str = NO_OPTIONS
    audit_options: str = NO_OPTIONS


@dataclass(frozen=True, kw_only=True)
class Pretrained:
    """Weights that go by a name wherever a checkpoint is asked for.

    Attributes:
        summary: One line for ``zoo list``.
        file: A checkpoint that we ship, as a path under ``models/``.
        fetch: Or a function from the name to a checkpoint's path, which may download it.
    """

    summary: str
    file: str = ""
    fetch: str = ""


_MOLECULES: dict[str, Any] = {
    "task": "zoo.models.graph.task:MoleculeTask",
    "predictor": "zoo.models.graph.predictor:MoleculePredictor",
    "sample": "1,266 measured solubilities in water (Huuskonen 2000)",
    "reads": "molecules",
    "usage": "--data my.csv --targets logS",
    "evaluate_options": "zoo.models.graph.config:EvaluateOptions",
    "predict_options": "zoo.models.graph.config:PredictOptions",
    "explain_options": "zoo.models.graph.config:ExplainOptions",
    "audit_options": "zoo.models.graph.config:AuditOptions",
}
_IMAGE_CLASSIFIER: dict[str, Any] = {
    "explain_options": "zoo.models.vision.config:ExplainOptions",
    "audit_options": "zoo.models.vision.config:EvaluateOptions",
    "task": "zoo.models.vision.task:ImageTask",
    "predictor": "zoo.models.vision.predictor:ImagePredictor",
    "sample": "1,797 handwritten digits of 8 x 8 (Alpaydin and Kaynak 1998)",
    "reads": "images",
    "usage": "--data photos",
    "evaluate_options": "zoo.models.vision.config:EvaluateOptions",
    "predict_options": "zoo.models.vision.config:PredictOptions",
}
_COMPETITIVE: dict[str, Any] = _IMAGE_CLASSIFIER | {
    "task": "zoo.models.vision.competitive_task:CompetitiveTask",
    "predictor": "zoo.models.vision.predictor:CompetitivePredictor",
    "explain_options": "zoo.models.vision.config:CompetitiveExplainOptions",
}
_TEXT_CLASSIFIER: dict[str, Any] = {
    "sample": "1,200 made-up film reviews in five classes",
    "reads": "labelled texts",
    "evaluate_options": "zoo.models.language.classifier_config:EvaluateOptions",
    "predict_options": "zoo.models.language.classifier_config:PredictOptions",
    "explain_options": "zoo.models.language.classifier_config:ExplainOptions",
    "audit_options": "zoo.models.language.classifier_config:EvaluateOptions",
}
_TEXT_READER: dict[str, Any] = {
    "sample": "pictures of numbers, drawn as it trains",
    "reads": "transcriptions",
    "usage": "--data photos/labels.tsv",
    "evaluate_options": "zoo.models.ocr.config:EvaluateOptions",
    "predict_options": "zoo.models.ocr.config:PredictOptions",
}
_GAN: dict[str, Any] = {
    "task": "zoo.models.gan.task:GANTask",
    "predictor": "zoo.models.gan.predictor:GANPredictor",
    "sample": _IMAGE_CLASSIFIER["sample"],
    "reads": "images",
    "usage": "--data photos",
    "evaluate_options": "zoo.models.gan.config:EvaluateOptions",
    "sample_options": "zoo.models.gan.config:SampleOptions",
}
_SEPARATION: dict[str, Any] = {
    "task": "zoo.models.separation.task:SeparationTask",
    "predictor": "zoo.models.separation.predictor:SeparationPredictor",
    "sample": "a minute of Italian and Russian speech, and made-up backgrounds",
    "reads": "sounds",
    "usage": "--data stems",
    "evaluate_options": "zoo.models.separation.config:EvaluateOptions",
    "predict_options": "zoo.models.separation.config:PredictOptions",
}
_BUILT_IN = {
    "ggnn": Entry(
        summary="Gated graph neural network: numbers or classes from molecules",
        config="zoo.models.graph.config:GGNNConfig",
        **_MOLECULES,
    ),
    "dmpnn": Entry(
        summary="The same by Chemprop's method: messages on directed bonds",
        config="zoo.models.graph.config:DMPNNConfig",
        **_MOLECULES,
    ),
    "gin": Entry(
        summary="The same by a graph isomorphism network",
        config="zoo.models.graph.config:GINConfig",
        **_MOLECULES,
    ),
    "mpnn": Entry(
        summary="The same by an edge network and Set2Set",
        config="zoo.models.graph.config:MPNNConfig",
        **_MOLECULES,
    ),
    "lstm-lm": Entry(
        summary="LSTM language model: generates and scores text, by character or by word",
        config="zoo.models.language.config:LanguageModelConfig",
        task="zoo.models.language.task:LanguageTask",
        predictor="zoo.models.language.predictor:LanguagePredictor",
        sample="Psalms, Proverbs and Ecclesiastes in the King James Version",
        reads="text",
        usage="--data book.txt --level char",
        evaluate_options="zoo.models.language.config:EvaluateOptions",
        predict_options="zoo.models.language.config:PredictOptions",
        sample_options="zoo.models.language.config:SampleOptions",
    ),
    "text-cnn": Entry(
        summary="Convolutional classifier of texts, by word or by character",
        config="zoo.models.language.classifier_config:TextCNNConfig",
        task="zoo.models.language.classifier_task:TextCNNTask",
        predictor="zoo.models.language.classifier_predictor:TextCNNPredictor",
        usage="--data reviews.csv",
        **_TEXT_CLASSIFIER,
    ),
    "tree-lstm": Entry(
        summary="Tree-LSTM, child-sum or N-ary: classifies trees in brackets",
        config="zoo.models.language.classifier_config:TreeLSTMConfig",
        task="zoo.models.language.classifier_task:TreeLSTMTask",
        predictor="zoo.models.language.classifier_predictor:TreeLSTMPredictor",
        usage="--data trees.txt",
        **_TEXT_CLASSIFIER,
    ),
    "resnet": Entry(
        summary="Residual network: classes from pictures",
        config="zoo.models.vision.config:ResNetConfig",
        **_IMAGE_CLASSIFIER,
    ),
    "vgg": Entry(
        summary="VGG, a plain stack of convolutions: classes from pictures",
        config="zoo.models.vision.config:VGGConfig",
        **_IMAGE_CLASSIFIER,
    ),
    "competitive": Entry(
        summary="Filters learned without labels or backpropagation, then a linear classifier",
        config="zoo.models.vision.config:CompetitiveConfig",
        **_COMPETITIVE,
    ),
    "stn-ctc": Entry(
        summary="Spatial transformer, BiLSTM and CTC: reads a picture of one word or line",
        config="zoo.models.ocr.config:STNCTCConfig",
        task="zoo.models.ocr.line_task:LineTask",
        predictor="zoo.models.ocr.predictor:LinePredictor",
        **_TEXT_READER,
    ),
    "see": Entry(
        summary="SEE: finds and reads the words in a picture, and trains without boxes",
        config="zoo.models.ocr.config:SEEConfig",
        task="zoo.models.ocr.scene_task:SceneTask",
        predictor="zoo.models.ocr.predictor:ReaderPredictor",
        **_TEXT_READER,
    ),
    "dcgan": Entry(
        summary="DCGAN, as in Chainer's example: generates pictures like those in a folder",
        config="zoo.models.gan.config:DCGANConfig",
        **_GAN,
    ),
    "sngan": Entry(
        summary="Residual GAN with spectral normalisation, which can generate by class",
        config="zoo.models.gan.config:SNGANConfig",
        **_GAN,
    ),
    "sagan": Entry(
        summary="The same with self-attention, and two learning rates",
        config="zoo.models.gan.config:SAGANConfig",
        **_GAN,
    ),
    "singan": Entry(
        summary="SinGAN: learns from one picture to vary, enlarge, harmonise and edit it",
        config="zoo.models.gan.config:SinGANConfig",
        task="zoo.models.gan.singan_task:SinGANTask",
        predictor="zoo.models.gan.singan_predictor:SinGANPredictor",
        sample="a made-up picture of pebbles",
        reads="a picture",
        usage="--data photo.jpg",
        evaluate_options="zoo.models.gan.config:PyramidEvaluateOptions",
        sample_options="zoo.models.gan.config:PyramidSampleOptions",
    ),
    "umx": Entry(
        summary="Open-Unmix: parts a recording into stems, such as vocals and accompaniment",
        config="zoo.models.separation.config:UMXConfig",
        **_SEPARATION,
    ),
    "x-umx": Entry(
        summary="X-UMX: Open-Unmix with bridges between the stems, and a loss on their sums",
        config="zoo.models.separation.config:XUMXConfig",
        **_SEPARATION,
    ),
}

# For `zoo import`, by the kind of file: a function from paths and options to a Checkpoint, and
# those options' class.
IMPORTERS = {
    "PyTorch": (
        "zoo.models.separation.open_unmix:convert",
        "zoo.models.separation.config:ImportOptions",
    ),
    "Chainer Chemistry": (
        "zoo.models.graph.chainer_chemistry:convert",
        "zoo.models.graph.config:ImportOptions",
    ),
    "Chainer's PTB example": (
        "zoo.models.language.chainer_example:convert",
        "zoo.models.language.config:ImportOptions",
    ),
    "Chainer's DCGAN example": ("zoo.models.gan.chainer_example:convert", NO_OPTIONS),
}
# The kind of an NPZ file, by the end of a name in it. The first that fits counts.
NPZ_KINDS = {
    "l1/upward/W": "Chainer's PTB example",
    "dc4/W": "Chainer's DCGAN example",
    "W_z/W": "Chainer Chemistry",
}
# What joins a run when that setting is on: see `zoo.training.addons`.
ADDONS = {
    "recompute": "zoo.tools.memory.training:Recomputing",
    "compress_activations": "zoo.tools.memory.training:Compressing",
    "sparsity": "zoo.tools.sparsity:Sparsifying",
    "qat": "zoo.tools.quantization_aware:QuantizationAware",
    "tensorboard": "zoo.training.tensorboard:TensorBoard",
}
# What `zoo explain` runs for a model that has rows, and no way of its own.
EXPLAINER = "zoo.tools.evidence:explain"
# For `zoo synth`: a function of a folder and options, and those options' class.
SYNTHESISER = "zoo.models.ocr.synthesis:write_set"
SYNTH_OPTIONS = "zoo.models.ocr.config:SynthOptions"

PRETRAINED: dict[str, Pretrained] = {
    "solubility": Pretrained(
        summary="ggnn: a molecule's solubility in water, as log10 of moles a litre",
        file="graph/solubility.safetensors",
    ),
    "shakespeare": Pretrained(
        summary="lstm-lm: writes and scores text in the manner of Shakespeare's plays",
        file="language/shakespeare.safetensors",
    ),
    "words": Pretrained(
        summary="stn-ctc: reads a picture of an English word, a number or a short line",
        file="ocr/words.safetensors",
    ),
    "fashion": Pretrained(
        summary="sngan: makes small grey pictures of clothes, by class",
        file="gan/fashion.safetensors",
    ),
    "speech": Pretrained(
        summary="umx: parts speech from its background. Not for songs",
        file="separation/speech.safetensors",
    ),
    **{
        name: Pretrained(
            summary=f"umx: {what}, from Open-Unmix's authors",
            fetch="zoo.models.separation.open_unmix:fetch",
        )
        for name, what in {
            "umxhq": "a song's vocals, drums, bass and other",
            "umx": "the same, trained on compressed songs",
            "umxl": "the same, larger and better, but not for commercial use",
            "umxse": "speech and noise",
        }.items()
    },
    "timm/resnet18.a1_in1k": Pretrained(
        summary="resnet: ResNet-18 on ImageNet, from Hugging Face (47 MB)",
        fetch="zoo.models.vision.imagenet:fetch",
    ),
    "timm/resnet50.a1_in1k": Pretrained(
        summary="resnet: ResNet-50 on ImageNet, from Hugging Face (102 MB)",
        fetch="zoo.models.vision.imagenet:fetch",
    ),
}


def models() -> dict[str, Entry]:
    """Every model, by name: ours, then those of installed plug-ins."""
    names = [*_BUILT_IN, *(point.name for point in _plug_ins())]
    return {name: find(name) for name in names}


def models_with(*methods: str) -> list[str]:
    """Those whose predictors have one of these optional methods. It imports them all."""
    return [name for name, entry in models().items() if resolve(entry.predictor).has(*methods)]


def find(name: str) -> Entry:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    points = {point.name: point for point in _plug_ins()}
    if name not in points:
        known = [*_BUILT_IN, *points]
        raise InputError(
            f"There is no model {name!r:.60}.{suggestion(name, known)} "
            f"The models are: {', '.join(known)}."
        )
    entry: Entry = points[name].load()
    return entry


def pretrained_path(name: str) -> Path:
    weights = PRETRAINED[name]
    if weights.fetch:
        return Path(resolve(weights.fetch)(name))
    return Path(resolve("zoo.models").__path__[0], weights.file)


def is_shipped(path: Path | None) -> bool:
    return any(path == pretrained_path(name) for name, own in PRETRAINED.items() if own.file)


def resolve(reference: str) -> Any:
    """Import what an entry names."""
    return pkgutil.resolve_name(reference)


def _plug_ins() -> list[Any]:
    from importlib.metadata import entry_points

    return list(entry_points(group=PLUG_IN_GROUP))
