"""What the trainer needs from a model: batches, phases and an evaluation."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import chainer

from zoo.checkpoint import Checkpoint, link_arrays
from zoo.console import listed, notice
from zoo.errors import InputError
from zoo.files import fingerprint
from zoo.scores import Scores
from zoo.training.findings import Findings
from zoo.training.order import Share

DATA_SETTINGS = ("data", "valid_data", "test_data")
_SAVED_UNDER = "task/"
_OPTIMIZER_SETTINGS = frozenset(
    [
        "optimizer",
        "lr",
        "momentum",
        "beta2",
        "schedule",
        "warmup",
        "final_lr_scale",
        "clip_norm",
        "clip_value",
        "weight_decay",
        "lasso",
        "gradient_noise",
    ]
)


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What a task is built with, besides its config.

    Attributes:
        device: The Chainer device.
        resumed: The checkpoint being resumed. Take what was learned from it, not from the data.
        init: The checkpoint being fine-tuned. None on a resume.
        share: This rank's part of each batch. Every share that it is asked for lies within that.
    """

    device: Any
    resumed: Checkpoint | None = None
    init: Checkpoint | None = None
    share: Share = field(default_factory=Share)

    @property
    def earlier(self) -> Checkpoint | None:
        """The checkpoint that the run goes on from, in either way."""
        return self.resumed or self.init


@dataclass(frozen=True, kw_only=True)
class Moment:
    """The step and stage of the weights being scored, and the run folder, for samples and files."""

    step: int
    stage: int
    folder: Path


@dataclass(frozen=True)
class Loss:
    """A sum over one share of a batch, and how many things were summed.

    The trainer divides by the whole batch's count. If ``total`` is not a Variable, the phase has
    itself added the gradients of that sum to ``param.grad``. ``terms`` are other sums over the same
    things, to be logged by name.
    """

    total: Any
    count: Any
    terms: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Phase:
    """One update in a step. Supervised learning has one phase, a GAN two.

    Attributes:
        name: Names its optimizer in the checkpoint, and its loss in the log.
        link: The link whose parameters it changes.
        loss: From a share of the batch to a :class:`Loss`.
        settings: Optimizer settings that differ from the config's, such as ``{"lr": 4e-4}``.
        every: It runs on every n-th step.
        frozen: Parts of ``link`` that it leaves alone.
    """

    name: str
    link: chainer.Link
    loss: Callable[[Any], Loss]
    settings: Mapping[str, Any] = field(default_factory=dict)
    every: int = 1
    frozen: Sequence[chainer.Link] = ()

    def __post_init__(self) -> None:
        if other := sorted(self.settings.keys() - _OPTIMIZER_SETTINGS):
            raise ValueError(f"{listed(other)} cannot differ between phases.")
        if self.every < 1 or not self.params():
            raise ValueError(f"The phase {self.name!r} would never change a parameter.")

    def params(self) -> dict[str, chainer.Parameter]:
        """What it changes, by path. A tied parameter comes once, under its first."""
        skipped = {id(param) for link in self.frozen for param in link.params()}
        paths = dict(self.link.namedparams())
        first = {id(paths[path]): path for path in sorted(paths, reverse=True)}
        return {
            path: paths[path] for path in sorted(first.values()) if id(paths[path]) not in skipped
        }


class Task(abc.ABC):
    """A model's data, losses and scores. Its constructor reads and checks the data.

    Resume is exact if all that changes in training is in ``link``, ``training_only`` or ``state``,
    and if noise comes from ``xp.random``, which the trainer seeds before each call.

    Attributes:
        link: All that inference needs, for every stage, with its sizes known. A subclass sets it.
        steps_per_epoch: A subclass sets it.
        training_only: A Chain for what only training needs: a discriminator, or a carried state
            as a persistent value.
        state: Small JSON values. Only ``review`` and ``begin_stage`` may change them.
        default_epochs: The length of a run for which the user gave none.
        stages: How many stages there are. Each has its own phases, schedule and best score, and an
            equal share of what is left of the run.
        monitor: The validation score that chooses the best checkpoint.
        higher_is_better: Its direction.
        fused: Whether the heavy layers are fused ops. If not, BLAS gets the threads.
        smallest_slice: Of a batch, for a rank. Batch normalisation may need 2.
    """

    link: chainer.Link
    steps_per_epoch: int
    default_epochs = 10
    stages = 1
    monitor = "loss"
    higher_is_better = False
    fused = False
    smallest_slice = 2

    def __init__(self, config: Any, setup: Setup) -> None:
        self.config = config
        self.device = setup.device
        self.training_only = chainer.Chain()
        self.state: dict[str, Any] = {}

    @abc.abstractmethod
    def batch(self, step: int, share: Share) -> Any:
        """That share of the step's batch, or None if it is empty. The trainer moves its arrays.

        The whole batch must depend only on the seed, the step and ``state``.
        """

    @abc.abstractmethod
    def phases(self, stage: int) -> Sequence[Phase]:
        """The updates of one step, in order. Also called on resume, so it must change nothing."""

    def finish_weights(self) -> Mapping[str, Any] | None:
        """Called before ``link`` is scored or saved, with any average of the weights in it.

        It may set persistent values that training does not read, such as a layer's statistics.
        Arrays that it returns are saved beside those of ``learned``.
        """
        return None

    def validate(self, moment: Moment) -> Scores:
        """Scores on the validation data. With none, the latest weights count as the best."""
        return {}

    def review(self, scores: Scores) -> bool:
        """Called after each evaluation; it may change ``state``. True ends the stage early."""
        return False

    def begin_stage(self, stage: int) -> None:  # noqa: B027
        """Called once before each stage but the first; it may change weights and ``state``."""

    def test(self, moment: Moment) -> Findings:
        """Score the best weights, which are in ``link``. It may write files into the run folder."""
        return Findings()

    def facts(self) -> dict[str, str]:
        """What was found in the data or settled from it, by label, for the console and report."""
        return {}

    def learned(self) -> dict[str, Any]:
        """JSON values and NumPy arrays for the predictor. Asked for once, before training."""
        return {}

    def split_rows(self) -> Iterable[Mapping[str, Any]]:
        """The rows of ``split.csv``: which item went where."""
        return ()

    def data_hashes(self) -> dict[str, str]:
        """A hash of each data setting's contents. A run resumes only on the same data."""
        paths = {name: getattr(self.config, name) for name in DATA_SETTINGS}
        return {name: fingerprint(path) for name, path in paths.items() if path}

    def fine_tune(self, start: Checkpoint) -> None:
        """For ``--init``: take the weights that fit, and say which are new."""
        new = _take_what_fits(self.link, start.weights)
        if len(new) == len(link_arrays(self.link)):
            raise InputError(f"--init: none of the weights in {start.path} fit this model's sizes.")
        saved = start.training_arrays.items()
        extras = {
            name.removeprefix(_SAVED_UNDER): array
            for name, array in saved
            if name.startswith(_SAVED_UNDER)
        }
        trained = dict(self.training_only.namedparams())
        new += [key for key in _take_what_fits(self.training_only, extras) if f"/{key}" in trained]
        notice(
            f"Starting from {start.path}" + (f"; newly initialised: {listed(new)}" if new else "")
        )


def _take_what_fits(link: chainer.Link, arrays: Mapping[str, Any]) -> list[str]:
    """Returns the names of those for which nothing fitted."""
    own = link_arrays(link)
    fitting = {
        name: arrays[name]
        for name in own
        if name in arrays and arrays[name].shape == own[name].shape
    }
    chainer.serializers.NpzDeserializer(own | fitting).load(link)
    return [name for name in own if name not in fitting]
