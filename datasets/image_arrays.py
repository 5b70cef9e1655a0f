"""Pictures stored as arrays: NumPy's NPZ and NPY, MNIST's IDX, and CIFAR's binary files."""

from __future__ import annotations

import math
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.console import listed
from zoo.datasets.columns import words
from zoo.datasets.image_items import Item
from zoo.datasets.pictures import Pixels
from zoo.datasets.prose import text_lines
from zoo.datasets.splits import PART_SPELLINGS, TEST, TRAIN
from zoo.datasets.text import Source, open_source
from zoo.errors import InputError

Array = NDArray[Any]

MAX_BYTES = 4_000_000_000
NUMPY_NAME = re.compile(r".*\.np[yz]", re.IGNORECASE)
IDX_NAME = re.compile(r".*[-.]idx3[-.]ubyte(\.gz)?", re.IGNORECASE)
CIFAR_NAME = re.compile(r"(data_batch_\d+|test_batch|train|test)\.bin")
_CLASS_FILES = ("classes.txt", "batches.meta.txt", "fine_label_names.txt")
_PARTS = PART_SPELLINGS | {"t10k": TEST, "data": TRAIN}
_LABEL_WORDS = {"y", "label", "labels", "target", "targets", "arr_1"}
_CIFAR_BYTES = 3 * 32 * 32


def is_array_file(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (NUMPY_NAME, IDX_NAME, CIFAR_NAME))


def array_items(path: Path, bit_depth: int | None = None) -> list[Item]:
    """All the pictures of a file for which ``is_array_file`` holds."""
    part = _part_named(path.name)
    if NUMPY_NAME.fullmatch(path.name):
        sets = _numpy_sets(path, part)
    else:
        sets = [(*(_idx if IDX_NAME.fullmatch(path.name) else _cifar)(path), part)]
    items: list[Item] = []
    file = str(path)
    for images, labels, part in sets:
        pixels = as_pixels(images, file, bit_depth, [each for each, _, _ in sets])
        names = [None] * len(pixels) if labels is None else _label_names(labels, len(pixels), path)
        items += [
            Item(file, name, part, None, row, one)
            for row, (one, name) in enumerate(zip(pixels, names, strict=True), len(items))
        ]
    return items


def as_pixels(
    images: Array, origin: str, bit_depth: int | None = None, others: Sequence[Array] = ()
) -> Pixels:
    """(N, H, W, C) bytes, from pictures with their channels first, last or left out.

    ``others`` are more pictures that must get the same scale.
    """
    shape = images.shape
    if images.ndim == 2 and math.isqrt(shape[1]) ** 2 == shape[1]:
        images = images.reshape(len(images), *[math.isqrt(shape[1])] * 2)
    if images.ndim == 3:
        images = images[..., None]
    elif images.ndim == 4 and shape[3] > 4:
        images = images.transpose(0, 2, 3, 1)
    if images.ndim != 4 or images.shape[3] > 4 or 0 in shape[1:] or images.dtype.kind not in "buif":
        raise InputError(
            f"{origin}: an array of {images.dtype} shaped {shape} is not a set of pictures. Give "
            "numbers shaped (N, H, W), (N, H, W, C) or (N, C, H, W), with up to 4 channels."
        )
    if images.dtype == np.uint8 or not len(images):
        return images.astype(np.uint8, copy=False)
    alike = [images, *(each for each in others if each.dtype == images.dtype and each.size)]
    low, high = min(float(each.min()) for each in alike), max(float(each.max()) for each in alike)
    ranges = [(0, 2**bit_depth - 1)] if bit_depth else [(0, 1), (-1, 1), (0, 255)]
    if images.dtype == np.uint16 and high > 255:
        ranges.append((0, 65535))
    fitting = [(a, b) for a, b in ranges if a - 1e-3 <= low and high <= b + 1e-3]
    if not fitting:
        raise InputError(
            f"{origin}: the pixels run from {low:g} to {high:g}. Scale them to 0 to 255, or 0 to 1."
        )
    black, white = fitting[0]
    pixels = np.empty(images.shape, np.uint8)
    for start in range(0, len(images), 256):
        block = images[start : start + 256].astype(np.float32)
        pixels[start : start + 256] = ((block - black) * (255 / (white - black)) + 0.5).clip(0, 255)
    return pixels


def _part_named(name: str) -> int | None:
    spoken = [word for word in words(name) if word != "data" or name.startswith("data_batch")]
    return next((_PARTS[word] for word in spoken if word in _PARTS), None)


def _numpy_sets(path: Path, part: int | None) -> list[tuple[Array, Array | None, int | None]]:
    arrays = _load_numpy(path)
    by_part: dict[int | None, dict[str, Array]] = {}
    for key, array in arrays.items():
        by_part.setdefault(_part_named(key), {})[key] = array
    sets: list[tuple[Array, Array | None, int | None]] = []
    for own_part, named in by_part.items():
        labels = [key for key in named if _LABEL_WORDS & {key, *words(key)}]
        images = [key for key in named if key not in labels and named[key].ndim > 1]
        if len(images) > 1 or len(labels) > 1 or (labels and not images):
            sets = []
            break
        if images:
            found = named[labels[0]] if labels else None
            sets.append((named[images[0]], found, part if own_part is None else own_part))
    if not sets:
        raise InputError(
            f"{path} holds {listed(f'{key} {array.shape}' for key, array in arrays.items())}. Name "
            "the arrays images and labels, or x_train, y_train, x_test and y_test."
        )
    return sorted(sets, key=lambda each: each[2] or 0)


def _load_numpy(path: Path) -> Mapping[str, Array]:
    try:
        if not zipfile.is_zipfile(path):
            return {"images": np.asarray(np.lib.format.open_memmap(path, "r"))}
        with np.load(path, allow_pickle=False) as archive:
            _check_size(path, sum(member.file_size for member in archive.zip.infolist()))
            return {key: np.asarray(archive[key]) for key in archive.files}
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001 - from zipfile, zlib and NumPy's header parser
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        raise InputError(
            f"{path} is damaged, or holds Python objects, which are never loaded. Save plain "
            "arrays of numbers, or of strings for labels, with numpy.savez."
        ) from None


def _idx(path: Path) -> tuple[Array, Array | None]:
    name = re.sub("images(.)idx3", r"labels\1idx1", path.name.removesuffix(".gz"))
    beside = [path.with_name(name + suffix) for suffix in ("", ".gz") if "idx1" in name]
    labels = next((_read_idx(other, 1) for other in beside if other.is_file()), None)
    return _read_idx(path, 3), labels


def _read_idx(path: Path, dimensions: int) -> Array:
    start = 4 + 4 * dimensions
    with open_source(path) as source:
        head = next(source.chunks(start))
        if head[:4] != bytes([0, 0, 8, dimensions]) or len(head) < start:
            raise InputError(f"{path} is not an IDX file of bytes in {dimensions} dimensions.")
        shape = np.frombuffer(head, ">u4", dimensions, 4).tolist()
        _check_size(path, math.prod(shape))
        data = _read_bytes(source)
    if math.prod(shape) != len(data) - start or 0 in shape:
        raise _cut_short(path)
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


def _cifar(path: Path) -> tuple[Array, Array]:
    """A record is a label, or CIFAR-100's coarse and fine ones, and then three planes."""
    labels = 1 if "batch" in path.name else 2
    with open_source(path) as source:
        data = _read_bytes(source)
    if not data or len(data) % (labels + _CIFAR_BYTES):
        raise _cut_short(path)
    records = np.frombuffer(data, np.uint8).reshape(-1, labels + _CIFAR_BYTES)
    return records[:, labels:].reshape(-1, 3, 32, 32), records[:, labels - 1]


def _read_bytes(source: Source) -> bytearray:
    _check_size(source.path, source.path.stat().st_size)
    data = bytearray()
    for chunk in source.chunks(1 << 20):
        data += chunk
        _check_size(source.path, len(data))
    return data


def _label_names(labels: Array, count: int, path: Path) -> Sequence[str | None]:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.shape != (count,) or labels.dtype.kind not in "buifSU":
        raise InputError(
            f"{path} has {count:,} pictures, but labels shaped {labels.shape}. Give one class each."
        )
    if labels.dtype.kind in "SU":
        texts = (x.decode(errors="replace") if isinstance(x, bytes) else x for x in labels.tolist())
        return [text or None for text in texts]
    numbers = np.unique(labels[labels == labels]).tolist()
    if not all(float(number).is_integer() for number in numbers):
        raise InputError(f"{path}: the labels have fractions. Give whole numbers or names.")
    names = {number: str(int(number)) for number in numbers}
    if file := next((f for name in _CLASS_FILES if (f := path.with_name(name)).is_file()), None):
        classes = [line.strip() for line in text_lines(file) if line.strip()]
        if numbers and not 0 <= numbers[0] <= numbers[-1] < len(classes):
            raise InputError(
                f"{file} names {len(classes)} classes, from 0, but the labels in {path.name} run "
                f"from {numbers[0]} to {numbers[-1]}."
            )
        names = {number: classes[int(number)] for number in numbers}
    return [names.get(number) for number in labels.tolist()]


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_BYTES / 1e9:g} GB. Save its pictures "
            "as files, with a folder for each class."
        )


def _cut_short(path: Path) -> InputError:
    return InputError(f"{path} is cut short or damaged. Copy or download it again.")
