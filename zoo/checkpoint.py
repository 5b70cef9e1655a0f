"""One safetensors file that is enough to predict. Loading it is strict and runs no code."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import zoo
from zoo import catalog
from zoo.console import listed, notice
from zoo.errors import InputError, TrainingDiverged
from zoo.files import atomic_writer
from zoo.settings import suggestion

if TYPE_CHECKING:
    import numpy as np

__all__ = ["Checkpoint", "read"]

FORMAT = "chainer-zoo"
FORMAT_VERSION = 1
BEST = "best.safetensors"
LAST = "last.safetensors"

# No link's attribute starts with "@", so these cannot collide with serializer paths.
_PREFIXES = {
    "learned_arrays": "@learned/",
    "training_arrays": "@training/",
    "weight_scales": "@scales/",
}
_JSON_PARTS = ("config", "learned", "run", "training")


@dataclass
class Checkpoint:
    """A checkpoint in memory.

    Attributes:
        model: The model's name in the catalog.
        config: Its settings, as plain values.
        weights: What inference needs, by Chainer's serializer paths.
        learned: What else was learned from the data: scaling, class names, a vocabulary.
        learned_arrays: The same, where it is too large for JSON.
        run: Where it came from: step, stage, validation scores, the data's hashes.
        training, training_arrays: All training state. Empty in a best checkpoint.
        path: The file that it was read from.
        weight_scales: Those weights lie in the file as int8, which these multiply.
    """

    model: str
    config: dict[str, Any]
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    learned: dict[str, Any] = field(default_factory=dict)
    learned_arrays: dict[str, np.ndarray] = field(default_factory=dict)
    run: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    training_arrays: dict[str, np.ndarray] = field(default_factory=dict)
    path: Path | None = None
    weight_scales: dict[str, np.ndarray] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        """Check that the weights are finite, then replace ``path`` in one move."""
        import numpy as np
        from safetensors.numpy import save

        tensors = dict(self.weights)
        for name, scales in self.weight_scales.items():
            tensors[name] = np.rint(tensors[name] / scales).astype(np.int8)
        for part, prefix in _PREFIXES.items():
            tensors |= {prefix + name: array for name, array in getattr(self, part).items()}
        # safetensors writes an array's memory as it lies, so a transposed one would be scrambled.
        tensors = {name: np.asarray(array, order="C") for name, array in tensors.items()}
        changing = self.weights | self.training_arrays
        if broken := [name for name, array in changing.items() if not np.isfinite(array).all()]:
            raise TrainingDiverged(f"these weights are no longer finite: {listed(broken, 3)}")
        metadata = {part: json.dumps(getattr(self, part)) for part in _JSON_PARTS}
        metadata |= {"format": FORMAT, "format_version": str(FORMAT_VERSION), "model": self.model}
        metadata |= {"written_by": zoo.__version__, "checksum": _checksum(metadata, tensors)}
        with atomic_writer(path) as stream:
            stream.write(save(tensors, metadata))

    def load_into(self, link: Any) -> None:
        """Give a link these weights. Names and shapes must match exactly."""
        load_arrays(link, self.weights, self.path)


def locate(source: str | os.PathLike[str]) -> Path:
    """The file meant by a checkpoint's path, a run folder or a pretrained name."""
    path = Path(os.path.expanduser(source))
    # A run of the user's own wins over a name, but their data of that name does not.
    is_name = isinstance(source, str) and source in catalog.PRETRAINED
    if is_name and not any(os.path.exists(path / name) for name in (BEST, LAST)):
        return catalog.pretrained_path(str(source))
    if os.path.isdir(path):
        if os.path.exists(path / BEST):
            return path / BEST
        if os.path.exists(path / LAST):
            notice(f"{path} has no {BEST}, so {LAST} is used.")
            return path / LAST
        runs = sorted(str(best.parent) for best in path.glob(f"*/{BEST}"))
        hint = f"Name one of its runs: {listed(runs, 5)}." if runs else "Train a model first."
        raise InputError(f"{path} holds no checkpoint. {hint}")
    if not os.path.isfile(path):
        raise InputError(
            f"There is no checkpoint {path}.{suggestion(str(source), catalog.PRETRAINED)} Give a "
            "run folder, a .safetensors file or a pretrained name from `zoo list`."
        )
    return path


def read(source: str | os.PathLike[str]) -> Checkpoint:
    """Read a checkpoint file, the best checkpoint of a run folder, or pretrained weights."""
    from safetensors import SafetensorError, safe_open

    path = locate(source)
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["checksum"] != _checksum(metadata, tensors):
            raise _damaged(path, "its contents do not match their checksum")
        parts = {part: json.loads(metadata[part]) for part in _JSON_PARTS}
    except InputError:
        raise
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise _unreadable(path) from error
    for part, prefix in _PREFIXES.items():
        names = [name for name in tensors if name.startswith(prefix)]
        parts[part] = {name.removeprefix(prefix): tensors.pop(name) for name in names}
    for name, scales in parts["weight_scales"].items():
        if name not in tensors or scales.shape[:1] != tensors[name].shape[:1]:
            raise _damaged(path, f"the scales of {name} do not fit it")
        tensors[name] = tensors[name] * scales
    return Checkpoint(model=metadata["model"], weights=tensors, path=path, **parts)


def link_arrays(link: Any) -> dict[str, np.ndarray]:
    """Copies of a link's parameters and persistent values, by serializer path."""
    import chainer

    serializer = chainer.serializers.DictionarySerializer()
    serializer.save(link)
    if unset := [name for name, array in serializer.target.items() if array.dtype.hasobject]:
        raise ValueError(
            f"These have no array yet: {listed(unset)}. Give each link its sizes, or run it once, "
            "when the task is built."
        )
    return {name: array.copy() for name, array in serializer.target.items()}


def load_arrays(link: Any, arrays: Mapping[str, np.ndarray], origin: Path | None) -> None:
    """The strict inverse of :func:`link_arrays`."""
    import chainer

    wanted = link_arrays(link)
    faults = [f"{name} is missing" for name in wanted if name not in arrays]
    faults += [f"{name} is not expected" for name in arrays if name not in wanted]
    faults += [
        f"{name} has shape {arrays[name].shape}, not {array.shape}"
        for name, array in wanted.items()
        if name in arrays and arrays[name].shape != array.shape
    ]
    if faults:
        raise InputError(f"{origin} does not fit its model: {listed(faults, 3)}.")
    chainer.serializers.NpzDeserializer(arrays).load(link)


def _checksum(metadata: Mapping[str, str], tensors: Mapping[str, np.ndarray]) -> str:
    value = zlib.crc32(json.dumps([metadata[key] for key in ("model", *_JSON_PARTS)]).encode())
    for name, array in sorted(tensors.items()):
        value = zlib.crc32(json.dumps([name, array.dtype.name, array.shape]).encode(), value)
        value = zlib.crc32(array.data, value)
    return f"{value:08x}"


def _check_format(path: Path, metadata: Mapping[str, str]) -> None:
    if metadata.get("format") != FORMAT:
        raise InputError(f"{path} is a safetensors file, but not a chainer-zoo checkpoint.")
    version = int(metadata["format_version"])
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} was written by a newer chainer-zoo (format {version}; this one reads up to "
            f"{FORMAT_VERSION}). Upgrade chainer-zoo to open it."
        )


def _damaged(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path} is damaged: {reason}. Copy it again, or use the run's other checkpoint."
    )


def _unreadable(path: Path) -> InputError:
    try:
        with open(path, "rb") as stream:
            start = stream.read(64)
    except OSError as error:
        return InputError(f"Cannot read {path}: {error.strerror}.")
    if not start:
        return _damaged(path, "it is empty")
    if start[8:9] == b"{":
        return _damaged(path, "it is cut short or corrupt")
    if start.startswith(b"version https://git-lfs"):
        return InputError(f"{path} is a Git LFS pointer, not a checkpoint. Run git lfs pull.")
    return InputError(
        f"{path} is not a chainer-zoo checkpoint, or is damaged. Give a run folder, or the {BEST} "
        "in one. Pickle, PyTorch and NPZ files are not opened."
    )


def count_seen(digests: Any, saved: Checkpoint) -> int:
    """How many it was trained on: an estimate, for an int8 checkpoint that remembers only some."""
    import numpy as np

    seen = np.isin(digests, saved.learned_arrays["trained_on"])
    return min(int(seen.sum()) * saved.learned.get("trained_on_one_in", 1), len(seen))
