"""A trained model, built from its checkpoint alone."""

from __future__ import annotations

import abc
import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo import catalog, checkpoint, settings
from zoo import device as devices
from zoo.checkpoint import Checkpoint
from zoo.config import MachineConfig
from zoo.console import counted, warn
from zoo.errors import InputError
from zoo.files import user_paths
from zoo.nvidia import explaining_a_full_gpu
from zoo.scores import Scores

if TYPE_CHECKING:
    from zoo.tools.examples import Example
    from zoo.tools.rows import LabelledRows, Rows


class Predictor(abc.ABC):
    """What :func:`load` returns. Each family adds a ``predict`` that takes and gives plain values.

    Attributes:
        link: The plain Chainer link, with the checkpoint's weights, on ``device``.
        config: The settings that it was trained with.
        checkpoint: The checkpoint itself.
        device: The Chainer device.
        threads: CPU cores to use.
    """

    def __init__(
        self, saved: Checkpoint, config: Any, device: Any, threads: int | None = None
    ) -> None:
        self.checkpoint = saved
        self.config = config
        self.device = device
        self.threads = threads or devices.usable_cores()
        with devices.private_noise():
            self.link = self.build_link()
        saved.load_into(self.link)
        self.link.to_device(device)
        if saved.weight_scales:
            from zoo.links.quantization import attach_saved

            attach_saved(self.link, saved.learned_arrays)

    if TYPE_CHECKING:  # Which family's it is, and so what ``predict`` takes, depends on the file.

        def __getattr__(self, name: str) -> Any: ...

    @abc.abstractmethod
    def build_link(self) -> Any:
        """A fresh link of the right shape, from ``config`` and ``checkpoint.learned``."""

    def evaluate(self, data: str | os.PathLike[str] | None = None, **options: Any) -> Scores:
        """Score all of ``data``, or the run's own test part, with ``zoo evaluate``'s options."""
        raise InputError(f"{self.checkpoint.model} has no evaluation.")

    def predict_files(
        self,
        inputs: Sequence[str | os.PathLike[str]],
        out: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        """Do what ``zoo predict`` does. Without ``out``, results go to standard output."""
        hint = " See `zoo sample`." if self.has("write_samples") else ""
        raise InputError(f"{self.checkpoint.model} does not predict from files.{hint}")

    def explain_files(
        self, inputs: Sequence[str | os.PathLike[str]], out: str | os.PathLike[str], **options: Any
    ) -> None:
        """Do what ``zoo explain`` does."""
        self.check_suits("zoo explain", "explain_files", "asked_rows")
        catalog.resolve(catalog.EXPLAINER)(self, user_paths(inputs), user_paths([out])[0], options)

    def labelled_rows(self, data: Path | None, options: Mapping[str, Any]) -> LabelledRows:
        """For ``zoo audit`` and influence: all of ``data``, by default the run's own."""
        raise self._unsuited("zoo audit", "labelled_rows")

    def asked_rows(self, inputs: Sequence[Path], options: Mapping[str, Any]) -> Rows:
        """For influence: the inputs whose predictions are to be explained."""
        raise self._unsuited("Influence", "asked_rows")

    def example(self, batch_size: int, length: int) -> Example:
        """For ``zoo summary``, ``prune`` and ``export``: a call of the link on made-up inputs."""
        raise self._unsuited("This command", "example")

    def export_metadata(self) -> dict[str, Any]:
        """For ONNX: JSON values that say how to make the inputs and read the outputs."""
        raise self._unsuited("ONNX", "export_metadata", hint=" --format npz suits every model.")

    def learned_shape(self) -> dict[str, Any]:
        """For ``zoo prune``: the values of ``learned`` that would build the link as it now is."""
        raise self._unsuited("zoo prune", "learned_shape")

    @classmethod
    def has(cls, *methods: str) -> bool:
        """Whether it has one of these optional methods."""
        return any(getattr(cls, name) is not getattr(Predictor, name) for name in methods)

    def check_suits(self, tool: str, *methods: str) -> None:
        if not self.has(*methods):
            raise self._unsuited(tool, *methods)

    def _unsuited(self, tool: str, *methods: str, hint: str = "") -> InputError:
        able = ", ".join(catalog.models_with(*methods))
        return InputError(f"{tool} does not suit {self.checkpoint.model}. It suits {able}.{hint}")

    def _check_needs_data(self, data: object, reading_options: Iterable[str]) -> None:
        if data is None and (name := min(reading_options, default=None)):
            raise InputError(f"{settings.flag(name)} says how to read --data, so give that too.")

    def _warn_if_trained_on(
        self, digests: Any, noun: str, path: object, so: str = "these scores flatter it"
    ) -> None:
        if seen := checkpoint.count_seen(digests, self.checkpoint):
            given = counted(len(digests), noun)
            warn(f"The model was trained on {seen:,} of the {given} in {path}, so {so}.")

    def _own_test_pictures(
        self,
        list_source: Callable[[Any, str], Sequence[Any]],
        read: Callable[[list[Any]], Any],
        **hashing: bool,
    ) -> tuple[list[Any], Any]:
        """The items of the run's test part, and what ``read`` makes of them.

        Its ``content_hash``, given those keywords, must be the one that was saved.
        """
        saved, setting = self.checkpoint, self.config.test_setting
        if not len(places := saved.learned_arrays["test_places"]):
            raise self._no_test_part()
        with contextlib.suppress(InputError, LookupError):
            items = list_source(self.config, setting)
            pictures = read(chosen := [items[place] for place in places])
            found = pictures.content_hash(range(len(pictures.items)), **hashing)
            if found == saved.learned["test_sha256"]:
                return chosen, pictures
        origin = getattr(self.config, setting) or "a sample, or a list of words or fonts"
        raise self._lost_test_part(origin, "the run's split.csv lists it")

    def _no_test_part(self) -> InputError:
        if catalog.is_shipped(self.checkpoint.path):
            return InputError("The shipped weights come with no test data. Give --data.")
        return InputError(f"{self.checkpoint.path} has no test part of its own. Give --data.")

    def _lost_test_part(
        self, origin: object, hint: str = "", flags: Sequence[str] = ()
    ) -> InputError:
        if catalog.is_shipped(self.checkpoint.path):
            return self._no_test_part()
        return InputError(
            f"The run's test part came from {origin}, which has since been moved or changed. "
            f"Give --data{hint and '; '}{hint}.",
            flags=flags,
        )

    def write_samples(self, out: str | os.PathLike[str] | None = None, **options: Any) -> None:
        """Do what ``zoo sample`` does."""
        raise InputError(f"{self.checkpoint.model} generates nothing. See `zoo predict`.")

    @contextlib.contextmanager
    def inference(self) -> Iterator[None]:
        """Run the link with no noise and no graph, on this predictor's device and threads."""
        import chainer

        from zoo.ops import use_threads

        with (
            chainer.using_device(self.device),
            chainer.using_config("train", False),
            chainer.no_backprop_mode(),
            use_threads(self.threads),
            explaining_a_full_gpu(),
        ):
            yield


def load(
    source: str | os.PathLike[str], *, device: Any = "auto", threads: int | None = None
) -> Predictor:
    """The :class:`Predictor` of a checkpoint.

    Args:
        source: A file, a run folder (for its best checkpoint) or a pretrained name.
        device: ``auto``, ``cpu``, ``gpu``, a number or a Chainer device.
        threads: CPU cores to use. By default, all that are allowed.
    """
    return open_predictor(checkpoint.read(source), device, threads)


def open_predictor(saved: Checkpoint, device: Any, threads: int | None) -> Predictor:
    threads = settings.build(MachineConfig, {"threads": threads}).threads
    entry = entry_of(saved)
    config = saved_config(saved)
    predictor_class, device = catalog.resolve(entry.predictor), devices.select(device)
    try:
        predictor: Predictor = predictor_class(saved, config, device, threads)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{saved.path} does not hold what {saved.model} needs ({error!r}). "
            "It was changed, or written by another program."
        ) from error
    return predictor


def entry_of(saved: Checkpoint) -> catalog.Entry:
    with _blaming_age(saved.path):
        return catalog.find(saved.model)


def saved_config(saved: Checkpoint) -> Any:
    config_class = catalog.resolve(entry_of(saved).config)
    with _blaming_age(saved.path):
        return settings.build(config_class, saved.config)


@contextlib.contextmanager
def _blaming_age(path: Path | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(
            f"{path} needs a newer chainer-zoo, or a plug-in that is not installed. {error}"
        ) from None
