"""Every fused op, held to its plain reference for values and gradients."""

import dataclasses
import importlib
import pkgutil

import chainer
import chainer.functions as F
import numpy as np
import pytest
from op_cases import BATCHES, CASES, inputs_of, outputs_of, steps_case, values_and_gradients

from zoo import ops
from zoo.ops import graph_pieces
from zoo.ops.base import FusedOp, single_backward
from zoo.ops.embedding import embed_sum

each_case = pytest.mark.parametrize("case", CASES)


def test_every_op_has_a_case():
    for module in pkgutil.iter_modules(ops.__path__):
        importlib.import_module(f"zoo.ops.{module.name}")
    assert {op.__name__ for op in FusedOp.__subclasses__()} == {
        name.split(",")[0] for name in CASES
    }
    assert len(graph_pieces.cut(BATCHES["many pieces"])) > 2


@each_case
def test_kernels_match_the_reference_in_double_precision(case):
    assert isinstance(outputs_of(case, inputs_of(case))[0].creator_node, FusedOp)
    assert not isinstance(outputs_of(case, inputs_of(case, np.float64))[0].creator_node, FusedOp)
    fused = values_and_gradients(case, inputs_of(case))
    exact = values_and_gradients(case, inputs_of(case, np.float64))
    for ours, theirs in zip(fused, exact, strict=True):
        assert ours.dtype == np.float32
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-5 * abs(theirs).max())


@each_case
def test_results_do_not_depend_on_the_threads(case):
    results = []
    for count in 1, 2, 5:
        with ops.use_threads(count):
            results.append(values_and_gradients(case, inputs_of(case)))
    for result in results[1:]:
        for one, other in zip(results[0], result, strict=True):
            np.testing.assert_array_equal(one, other)


@each_case
def test_strided_and_read_only_inputs_are_accepted_and_left_alone(case):
    odd = [chainer.Variable(np.repeat(x.array, 2, axis=-1)[..., ::2]) for x in inputs_of(case)]
    for x in odd:
        x.array.flags.writeable = False
    usual = inputs_of(case)
    for one, other in zip(
        values_and_gradients(case, odd), values_and_gradients(case, usual), strict=True
    ):
        np.testing.assert_array_equal(one, other)
    for after, before in zip(usual, inputs_of(case), strict=True):
        np.testing.assert_array_equal(after.array, before.array)


@each_case
def test_no_two_gradients_share_memory(case):
    """Chainer's hooks change gradients in place."""
    grads = values_and_gradients(case, inputs_of(case))
    assert not any(np.shares_memory(a, b) for i, a in enumerate(grads) for b in grads[:i])


@each_case
def test_arrays_are_kept_only_until_the_backward_pass(case):
    y = outputs_of(case, inputs_of(case))[0]
    op = y.creator_node
    with single_backward():
        F.sum(y).backward()
    assert not op.kept


def test_a_second_backward_pass_names_the_mend():
    case = "GatedSum, one piece"
    loss = F.sum(CASES[case][0](*inputs_of(case)))
    loss.backward()
    with pytest.raises(RuntimeError, match="use_reference"):
        loss.backward()
    with ops.use_reference():
        loss = F.sum(CASES[case][0](*inputs_of(case)))
    loss.backward()
    loss.backward()


def test_a_second_derivative_is_right_or_refused():
    case = "GatedGraphSteps, later"

    def gradient(inputs):
        return chainer.grad(
            [F.sum(CASES[case][0](*inputs))], inputs[:1], enable_double_backprop=True
        )[0]

    with pytest.raises(RuntimeError, match="second_derivatives"):
        gradient(inputs_of(case))
    inputs = inputs_of(case)
    with ops.second_derivatives():
        F.sum(gradient(inputs)).backward()
    above, below = inputs_of(case, np.float64), inputs_of(case, np.float64)
    above[0].array += 1e-5
    below[0].array -= 1e-5
    expected = (gradient(above).array - gradient(below).array) / 2e-5
    np.testing.assert_allclose(inputs[0].grad, expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize(
    "fault",
    [
        {"edges": BATCHES["one piece"].edges + 100},
        {"edges": BATCHES["one piece"].edges - 100},
        {"edge_types": BATCHES["one piece"].edge_types + 4},
        {"edge_kinds": BATCHES["one piece"].edge_kinds + 5},
        {"edge_kinds": BATCHES["one piece"].edge_kinds[1:]},
        {"node_offsets": BATCHES["one piece"].node_offsets + 1},
        {"edge_offsets": BATCHES["one piece"].edge_offsets[::-1]},
    ],
    ids=lambda fault: next(iter(fault)),
)
def test_bad_indices_never_reach_a_kernel(fault):
    function, _ = steps_case(dataclasses.replace(BATCHES["one piece"], **fault))
    with pytest.raises(ValueError, match="must"):
        function(*inputs_of("GatedGraphSteps, first"))


def test_an_id_past_the_table_is_refused():
    with pytest.raises(ValueError, match="from 0 to 2"):
        embed_sum(np.array([[3]]), np.zeros((3, 4), np.float32))
