"""Every case in tests/op_cases.py, on the GPU."""

import contextlib

import chainer
import chainer.functions as F
import cupy
import numpy as np
import pytest
from op_cases import CASES, inputs_of, outputs_of, values_and_gradients

from gpu import checks
from gpu.conftest import KIND
from zoo.device import to_host
from zoo.ops.base import single_backward

pytestmark = pytest.mark.parametrize("case", CASES)


def test_it_matches_the_reference_in_double_precision(case):
    checks.check_against_reference(case)


@pytest.mark.mock_only
def test_the_host_never_waits(case):
    checks.check_never_stalls(case)


def test_the_order_of_the_threads_does_not_show(case):
    another_order = contextlib.nullcontext()
    if KIND == "mock":
        from gpu.mock.compiler import threads_backwards

        another_order = threads_backwards()
    checks.check_repeatable(case, another_order)


def test_strided_inputs_give_the_same_and_no_gradients_share_memory(case):
    doubled = [cupy.asarray(np.repeat(x.array, 2, axis=-1)) for x in inputs_of(case)]
    arrays = values_and_gradients(case, [chainer.Variable(x[..., ::2]) for x in doubled])
    for one, other in zip(arrays, checks.results_of(case, checks.on_gpu(case)), strict=True):
        np.testing.assert_allclose(to_host(one), other, rtol=1e-6)
    for number, array in enumerate(arrays):
        array.fill(number)
    assert all((to_host(array) == number).all() for number, array in enumerate(arrays))


def test_nothing_is_kept_for_inference_or_after_the_backward_pass(case):
    with chainer.no_backprop_mode():
        inferred = outputs_of(case, checks.on_gpu(case))[0]
    y = outputs_of(case, checks.on_gpu(case))[0]
    np.testing.assert_allclose(to_host(inferred), to_host(y), rtol=1e-6)
    op = y.creator_node
    with single_backward():
        F.sum(y).backward()
    assert not op.kept
