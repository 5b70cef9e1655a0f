"""From a predictor to an ONNX model, which ONNX Runtime must agree with before it is written."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import zoo
from zoo.errors import ZooError
from zoo.predictor import Predictor
from zoo.tools.onnx import fused, sequences, stock
from zoo.tools.onnx.builder import Builder, Recording

OPSET, _IR_VERSION = 17, 8
_RECORDED, _CHECKED = ((3, 20), (7, 44)), (2, 29)  # Batch sizes and lengths.
TOLERANCE = 1e-4
_TOLERANCE_IN_INT8 = 0.05  # A value near a step of the grid may round the other way.


def to_onnx(model: Predictor) -> tuple[bytes, float]:
    """The file's bytes, and its largest error over the output's largest value, or over 1."""
    metadata = {"model": model.checkpoint.model} | model.export_metadata()
    is_int8 = bool(model.checkpoint.weight_scales)
    with model.inference():
        recordings = [Recording(model.example(*sizes)) for sizes in _RECORDED]
        example = model.example(*_CHECKED)
        expected = {name: y.array for name, y in example.run(**example.arguments()).items()}
    made = helper.make_model(
        _graph(recordings, is_int8, model.checkpoint.model),
        producer_name="chainer-zoo",
        producer_version=zoo.__version__,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
    )
    helper.set_model_props(made, {key: json.dumps(value) for key, value in metadata.items()})
    onnx.checker.check_model(data := made.SerializeToString())
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, model.threads
    session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    found = session.run(list(expected), dict(example.inputs))
    errors = [
        abs(theirs - ours).max() / max(abs(ours).max(), 1) if theirs.shape == ours.shape else np.inf
        for theirs, ours in zip(found, expected.values(), strict=True)
    ]
    if not (error := float(np.max(errors))) <= (_TOLERANCE_IN_INT8 if is_int8 else TOLERANCE):
        raise ZooError(f"ONNX Runtime differs from this model by {error:.2g}. Nothing was written.")
    return data, error


def _graph(recordings: Sequence[Recording], is_int8: bool, title: str) -> Any:
    graph, (first, second) = Builder(recordings, is_int8), recordings
    graph.follow(stock.FORMS | fused.FORMS | sequences.FORMS)
    for name, output in first.outputs.items():
        graph.nodes.append(helper.make_node("Identity", [graph.names[output.node]], [name]))
    inputs = []
    for name, array in first.example.inputs.items():
        twin, is_optional = second.example.inputs[name], name in first.example.optional
        inputs.append(_described(name, array, twin, is_named=not is_optional))
        if is_optional:
            shape = [a if a == b else 1 for a, b in zip(array.shape, twin.shape, strict=True)]
            graph.constants.append(numpy_helper.from_array(np.zeros(shape, array.dtype), name))
    outputs = [_described(name, y, second.outputs[name]) for name, y in first.outputs.items()]
    return helper.make_graph(graph.nodes, title, inputs, outputs, graph.constants)


def _described(name: str, array: Any, twin: Any, is_named: bool = True) -> Any:
    known = dict(zip(zip(*_RECORDED, strict=True), ["batch", "length"], strict=True))
    shape = [
        a if a == b else known.get((a, b), f"{name}_{axis}") if is_named else None
        for axis, (a, b) in enumerate(zip(array.shape, twin.shape, strict=True))
    ]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)
