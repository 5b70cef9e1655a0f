"""Reading the tensors in a file saved by PyTorch, in either of its formats, without PyTorch.

Such a file is a pickle. Here it can name only tensors and ordered dicts, so none of its code runs.
"""

from __future__ import annotations

import collections
import functools
import io
import math
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from zoo.errors import InputError

MOST_BYTES = 2**32
# Batch normalisation's tensors: PyTorch's names, and Chainer's.
NORM_NAMES = {
    "weight": "gamma",
    "bias": "beta",
    "running_mean": "avg_mean",
    "running_var": "avg_var",
}
_MOST_PICKLED = 2**24  # Bytes, tensors apart.
_OLD_MAGIC = 0x1950A86A20F9469CFC6C
_DTYPES = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}


class _Storage(NamedTuple):
    key: str
    dtype: str


class _Tensor(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle._Unpickler):
    """Python's own, since the C one sizes its tables by numbers in the file."""

    dispatch = pickle._Unpickler.dispatch.copy()
    del dispatch[pickle.BYTEARRAY8[0]]

    def __init__(self, stream: IO[bytes], path: Path) -> None:
        super().__init__(stream, encoding="utf-8")
        self.path, self.storages = path, dict[str, _Storage]()

    def find_class(self, module: str, name: str) -> Any:
        if module in ("torch", "torch.cuda") and name in _DTYPES:
            return _DTYPES[name]
        match module, name:
            case "collections", "OrderedDict":
                return lambda pairs=(): collections.OrderedDict(pairs)
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *parts: _Tensor(*parts[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
        raise InputError(
            f"{self.path} holds a {module:.60}.{name:.60}, and only plain tensors are read. Save "
            "the weights alone: torch.save(model.state_dict(), path)."
        )

    def persistent_load(self, saved: Any) -> _Storage:
        _, dtype, key, *_ = saved
        if dtype not in _DTYPES.values() or any(saved[5:]):
            raise ValueError("not a plain storage")
        return self.storages.setdefault(key, _Storage(key, dtype))


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """A state dict, or the one under ``state_dict``. Entries that are no tensors are left out."""
    try:
        with open(path, "rb") as stream:
            is_zip = stream.read(2) == b"PK"
            stream.seek(0)
            saved, read = (_read_zip if is_zip else _read_old)(stream, path)
            saved = saved.get("state_dict", saved)
            tensors = {name: own for name, own in saved.items() if isinstance(own, _Tensor)}
            if sum(4 * math.prod(map(int, own.shape)) for own in tensors.values()) > MOST_BYTES:
                raise _too_large(path)
            return {str(name): _array(own, read(own.storage.key)) for name, own in tensors.items()}
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception:  # noqa: BLE001 - a damaged pickle can raise anything
        raise InputError(f"{path} is not a PyTorch file of weights, or is damaged.") from None


def _read_zip(stream: IO[bytes], path: Path) -> tuple[Any, Callable[[str], bytes]]:
    archive = zipfile.ZipFile(stream)
    (index,) = (each for each in archive.infolist() if each.filename.endswith("/data.pkl"))
    size = sum(each.file_size for each in archive.infolist())
    if size > MOST_BYTES:
        raise _too_large(path)
    if index.file_size > _MOST_PICKLED:
        raise InputError(
            f"{path} holds more than the limit of {_MOST_PICKLED >> 20} MiB beside its tensors. "
            "Save the weights alone: torch.save(model.state_dict(), path)."
        )
    folder = index.filename.removesuffix("data.pkl")
    if f"{folder}byteorder" in archive.namelist() and archive.read(f"{folder}byteorder") == b"big":
        raise ValueError("saved on a big-endian machine")
    saved = _Unpickler(io.BytesIO(archive.read(index)), path).load()
    # Many tensors may be views of one storage.
    return saved, functools.cache(lambda key: archive.read(f"{folder}data/{key}"))


def _read_old(stream: IO[bytes], path: Path) -> tuple[Any, Callable[[str], bytes]]:
    """Five pickles, and then each storage's length and bytes."""
    head, size = io.BytesIO(stream.read(_MOST_PICKLED)), path.stat().st_size
    if size > MOST_BYTES:
        raise _too_large(path)
    if _Unpickler(head, path).load() != _OLD_MAGIC:
        raise ValueError("no magic number")
    readers = [_Unpickler(head, path) for _ in range(4)]
    _, _, saved, keys = (reader.load() for reader in readers)
    stream.seek(head.tell())
    contents = {}
    for key in keys:
        width = np.dtype(readers[2].storages[key].dtype).itemsize
        contents[key] = stream.read(min(int.from_bytes(stream.read(8), "little") * width, size))
    return saved, contents.__getitem__


def _array(tensor: _Tensor, data: bytes) -> np.ndarray:
    """NumPy checks that the strides stay inside the data."""
    dtype = np.dtype(tensor.storage.dtype)
    strides = [dtype.itemsize * int(stride) for stride in tensor.strides]
    offset = dtype.itemsize * int(tensor.offset)
    if not data and all(tensor.shape):
        raise ValueError("no data")
    return np.ndarray(tensor.shape, dtype, data, offset, strides).copy()


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} holds more than the {MOST_BYTES >> 30} GB that can be imported.")
