"""Recomputation and compression, on links of stock functions and on ours."""

import contextlib
import gc
import tracemalloc

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import TINY

import zoo
from zoo import checkpoint, device, ops
from zoo.links import SpectralNormalization
from zoo.models import ResNet
from zoo.tools import ActivationCompression, Recomputation, summary
from zoo.tools.memory.codecs import Coded


class Noisy(chainer.FunctionNode):
    """It would give something else if it ran again."""

    def forward(self, inputs):
        self.retain_inputs([0])
        self.factor = np.float32(np.random.rand() + 1)  # noqa: NPY002
        return (self.factor * inputs[0] ** 2,)

    def backward(self, indexes, grads):
        return (2 * self.factor * self.get_retained_inputs()[0] * grads[0],)


class Stock(chainer.ChainList):
    """All that F.forget gets wrong."""

    def __init__(self):
        super().__init__(L.LSTM(8, 8))
        for _ in range(8):
            self.append(L.Convolution2D(8, 8, 3, pad=1).add_hook(SpectralNormalization()))
            self.append(L.BatchNormalization(8))

    def forward(self, x):
        for at, (conv, norm) in enumerate(zip(self[1::2], self[2::2], strict=True)):
            x = x + F.dropout(F.relu(norm(conv(x))), 0.3)
            x = Noisy().apply([F.tanh(x)])[0] if at == 3 else x
        return F.stack([self[0](step) for step in F.separate(F.mean(x, 3), 2)])


def deep():
    return ResNet(channels=8, stages=[[[16, 16]] * 24], stem="plain", stem_width=16)


def step(make, context, twice=False):
    """The gradients, all else that the link holds, and the bytes at the peak."""
    device.seed_noise(device.select("cpu"), 0)
    link, x = make(), np.random.default_rng(0).standard_normal((8, 8, 16, 16), np.float32)
    link.cleargrads()
    tracemalloc.start()
    with context:
        x = chainer.Variable(x)
        loss = F.sum(F.sin(link(x)))
    if twice:
        loss = F.sum(chainer.grad([loss], [x], enable_double_backprop=True)[0] ** 2)
    loss.backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    grads = np.concatenate([p.grad.ravel() for p in link.params() if p.grad is not None])
    return grads, checkpoint.link_arrays(link), peak


@pytest.fixture(scope="module", autouse=True)
def compiled():
    step(deep, ActivationCompression("jpeg"))


@pytest.mark.parametrize("make", [Stock, deep])
def test_recomputation_gives_the_same_bits_in_less_memory(make):
    *plain, peak = step(make, contextlib.nullcontext())
    *again, smaller = step(make, Recomputation())
    np.testing.assert_equal(again, plain)
    assert smaller < peak / (2 if make is deep else 1.1)


def test_recomputation_allows_second_derivatives():
    with ops.second_derivatives():
        plain = step(deep, contextlib.nullcontext(), twice=True)[0]
        np.testing.assert_array_equal(step(deep, Recomputation(), twice=True)[0], plain)


@pytest.mark.parametrize("tool", [Recomputation, ActivationCompression])
def test_a_gradient_penalty_may_be_taken_inside(tool):
    link, found = L.Linear(3, 3), []
    for context in contextlib.nullcontext(), tool():
        link.cleargrads()
        with context:
            h = F.tanh(link(x := chainer.Variable(np.eye(3, dtype="f"))))
            (slope,) = chainer.grad([F.sum(h)], [x], enable_double_backprop=True)
            (F.mean(h * h) + F.mean(slope * slope)).backward()
        found.append(link.W.grad)
    np.testing.assert_array_equal(*found)


def test_a_change_by_hand_is_an_error_and_not_a_wrong_gradient():
    h = chainer.Variable(np.ones((4, 64), np.float32))
    with Recomputation():
        for _ in range(40):
            h = F.tanh(h)
            h.array[:, :32] = 0
    with pytest.raises(RuntimeError, match="changed by hand"):
        F.sum(h).backward()


@pytest.mark.parametrize("tool", [Recomputation, ActivationCompression])
def test_a_freed_array_is_an_error_and_the_graph_needs_no_collector(tool):
    link, x = deep(), np.ones((2, 8, 16, 16), np.float32)
    gc.collect()
    with tool():
        loss = F.sum(F.sin(link(x)))
    loss.backward()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        with tool():
            link(x)
        gc.collect()
        assert not [own for own in gc.garbage if isinstance(own, chainer.FunctionNode)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    with pytest.raises(RuntimeError, match="freed in the first backward pass"):
        loss.backward()


@pytest.mark.parametrize(("codec", "error", "saving"), [("fixed8", 0.02, 2), ("jpeg", 0.25, 2.5)])
def test_compression_saves_memory_and_keeps_the_gradients_close(codec, error, saving):
    for make in Stock, deep:
        exact, state, peak = step(make, contextlib.nullcontext())
        rough, same_state, smaller = step(make, ActivationCompression(codec))
        assert 0 < np.linalg.norm(rough - exact) < error * np.linalg.norm(exact)
        np.testing.assert_equal(same_state, state)
    assert smaller < peak / saving


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.tuples(*[st.integers(1, 19)] * 4),
    st.sampled_from(["8 bits", "4 bits", "jpeg"]),
    st.booleans(),
)
@example((9, 33, 32, 31), "jpeg", False)
@example((9, 33, 32, 31), "4 bits", True)
def test_codes_stay_near_each_channel_s_own_range(shape, method, is_relu):
    rng = np.random.default_rng(shape)
    x = rng.standard_normal(shape, np.float32) * 10 ** rng.integers(-6, 6, shape[-1]).astype("f")
    x = np.maximum(x, 0) if is_relu else x
    before = x.copy()
    back = Coded(x, method).decoded()
    np.testing.assert_array_equal(x, before)
    share = {"8 bits": 1 / 255, "4 bits": 1 / 29, "jpeg": 0.3}[method]
    assert (abs(back - x) <= share * abs(x).max(axis=(0, 1, 2)) + 1e-20).all()
    if is_relu and method != "jpeg":
        np.testing.assert_array_equal(back > 0, x > 0)


@pytest.mark.parametrize("model", ["resnet", "lstm-lm", "sngan", "ggnn", "dmpnn"])
def test_a_run_reports_its_bytes_layer_by_layer(model, tmp_path, capsys):
    zoo.train(model, out=tmp_path, steps=2, compress_activations="jpeg", **TINY.get(model, {}))
    [total] = [line for line in capsys.readouterr().err.splitlines() if line.startswith("total")]
    held, stored = (int(word.replace(",", "")) for word in total.split()[-2:])
    assert stored < held / (3 if model in ("resnet", "sngan") else 1)
    assert total in (tmp_path / "report.html").read_text()


def test_the_summary_gives_shapes_and_bytes_and_changes_nothing():
    link = chainer.Sequential(L.Linear(5, 7), L.BatchNormalization(7), F.relu, L.Linear(7, 2))
    before = checkpoint.link_arrays(link)
    rows = [
        row.split() for row in summary(link, lambda: link(np.eye(3, 5, dtype="f"))).splitlines()
    ]
    assert rows[1] == ["0", "Linear", "3", "x", "7", "42", "60"]
    assert rows[-1] == ["total", "72", str(60 + 84 + 84)]
    np.testing.assert_equal(checkpoint.link_arrays(link), before)


def test_the_two_flags_exclude_each_other(cli):
    flags = "--recompute", "--compress-activations", "jpeg"
    assert "Choose one" in cli("train", "resnet", *flags, status=2).err
