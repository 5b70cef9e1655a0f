"""``zoo quantize``: from a checkpoint to an int8 one."""

from __future__ import annotations

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from zoo.checkpoint import Checkpoint
from zoo.config import Recorder
from zoo.console import notice, quietly, warn
from zoo.device import to_host
from zoo.errors import InputError
from zoo.links.quantization import SAVED_UNDER
from zoo.predictor import Predictor
from zoo.tools.quantization import Quantizer, rounded
from zoo.training.run import reopened
from zoo.training.task import Moment

_MOST_REMEMBERED = 4096  # Hashes of training rows, which would otherwise be a third of the file.


def calibrated_ranges(model: Predictor, data: Path | None, recorder: Recorder) -> dict[str, Any]:
    """From ``data``, or else from ``--qat``, or else from the run's validation part."""
    saved = model.checkpoint
    ranges = {key: own for key, own in saved.learned_arrays.items() if _is_range(key) and own[2]}
    if ranges and data is None:
        notice("Taking the ranges that training recorded.")
        return ranges
    if data is not None:
        quantizer = Quantizer(model.link, recorder)
        with quantizer.recording(), quietly():
            model.evaluate(data)
    else:
        try:
            quantizer = _run_on_validation(model, recorder)
        except InputError:
            warn(
                "The run's own data is not at hand, so only the weights are quantised. To "
                "calibrate the layers too, give --data."
            )
            return {}
    ranges = {SAVED_UNDER + path: to_host(state) for path, state in quantizer.ranges.items()}
    ranges = {key: state for key, state in ranges.items() if state[2]}
    notice(f"Calibrated the inputs of {len(ranges)} layers on {data or 'the validation part'}.")
    return ranges


def in_int8(model: Predictor, ranges: dict[str, Any]) -> Checkpoint:
    saved = model.checkpoint
    matrices = {
        path[1:]: rounded(saved.weights[path[1:]].astype(np.float32))
        for path, param in model.link.namedparams()
        if param.ndim > 1 and param.size > 4 * len(param)  # Or its scales would take more room.
    }
    learned = dict(saved.learned)
    arrays = {key: own for key, own in saved.learned_arrays.items() if not _is_range(key)} | ranges
    if (step := -(-len(arrays.get("trained_on", ())) // _MOST_REMEMBERED)) > 1:
        arrays["trained_on"], learned["trained_on_one_in"] = arrays["trained_on"][::step], step
    return dataclasses.replace(
        saved,
        weights=saved.weights | {name: both[0] for name, both in matrices.items()},
        weight_scales={name: both[1] for name, both in matrices.items()},
        learned=learned,
        learned_arrays=arrays,
        run=saved.run | {"valid": {}},  # Those were the scores before rounding.
        training={},
        training_arrays={},
    )


def _run_on_validation(model: Predictor, recorder: Recorder) -> Quantizer:
    with reopened(model.checkpoint, model.device, model.threads) as task:
        quantizer = Quantizer(task.link, recorder)
        with tempfile.TemporaryDirectory() as scratch, quantizer.recording():
            task.finish_weights()
            model.checkpoint.load_into(task.link)
            task.validate(Moment(step=0, stage=model.checkpoint.run["stage"], folder=Path(scratch)))
    return quantizer


def _is_range(key: str) -> bool:
    return key.startswith(f"{SAVED_UNDER}/")
