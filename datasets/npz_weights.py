"""The weights in a file of Chainer's ``save_npz``. No pickle in it is ever opened."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from zoo.errors import InputError

MAX_BYTES = 4 * 2**30


def is_npz(path: Path) -> bool:
    """PyTorch's newer files are ZIP archives too, and Chainer's snapshots have no suffix."""
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith(".npy") for name in archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return path.suffix.lower() in (".npz", ".pkl")


def beside(ending: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays of the link that has a name with this ending, as float32, by their paths in it."""
    prefix = min((key for key in arrays if key.endswith(ending)), key=len).removesuffix(ending)
    own = {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}
    return {key: array.astype(np.float32) for key, array in own.items()}


def read_weights(path: Path) -> dict[str, np.ndarray]:
    """Only arrays of numbers. Chainer saves None as a pickled object, which is passed over."""
    if path.suffix.lower() == ".pkl":
        raise InputError(
            f"{path} is a pickle, which is never loaded. The molecule models' README shows how to "
            "save it as NPZ."
        )
    found = {}
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GiB.")
            for name in archive.namelist():
                with archive.open(name) as stream:
                    is_object = b"'|O'" in stream.read(128)
                if name.endswith(".npy") and not is_object:
                    with archive.open(name) as stream:
                        found[name.removesuffix(".npy")] = np.lib.format.read_array(stream)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError, ValueError):
        raise InputError(f"{path} is cut short, damaged, or not an NPZ file.") from None
    if broken := [
        name for name, own in found.items() if own.dtype.kind == "f" and not np.isfinite(own).all()
    ]:
        raise InputError(f"{path} holds weights that are not finite, such as {broken[0]}.")
    return {name: own for name, own in found.items() if own.dtype.kind in "biuf"}
