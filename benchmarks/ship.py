"""Turn a run into weights that the package can ship.

    python benchmarks/ship.py runs/mine models/FAMILY/NAME.safetensors

Paths keep only their last part, and weights are stored in half precision where it holds them. Take
a model card's scores from the shipped file, not from the run.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from zoo import checkpoint

LARGEST_RELATIVE_ERROR = 1e-3


def halved(array: np.ndarray) -> np.ndarray:
    if array.dtype != np.float32:
        return array
    with np.errstate(over="ignore"):
        half = array.astype(np.float16)
    # A vector may hold variances, whose smallest values matter as much as the largest.
    floor = np.abs(array).max() * LARGEST_RELATIVE_ERROR**2 if array.ndim > 1 else 0
    return half if np.allclose(half, array, LARGEST_RELATIVE_ERROR, floor) else array


def without_folders(value: object) -> object:
    if isinstance(value, list):
        return list(map(without_folders, value))
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("out", type=Path)
    parser.add_argument("--notice", help="for `zoo predict` to show; separation models do")
    arguments = parser.parse_args()
    saved = checkpoint.read(arguments.run)
    saved.config = {name: without_folders(value) for name, value in saved.config.items()}
    saved.weights = {name: halved(array) for name, array in saved.weights.items()}
    if arguments.notice:
        saved.learned["notice"] = arguments.notice
    saved.training, saved.training_arrays = {}, {}
    saved.write(arguments.out)
    print(f"{arguments.out}: {arguments.out.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
