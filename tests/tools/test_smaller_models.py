"""Slimming and int8."""

import json

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from support import TINY, ask_to_stop, assert_same_run, during_steps, read_csv

import zoo
from zoo import checkpoint
from zoo.links.quantization import RangeRecorder
from zoo.models import VGG, ResNet
from zoo.models.vision.data import SAMPLE
from zoo.tools import Quantizer, ScaleLasso, prune

X = np.random.default_rng(0).standard_normal((4, 3, 8, 8), np.float32)


def infer(link):
    with chainer.using_config("train", False):
        return link(X)


def own_network():
    """Unpadded, and with a flattening, in which each channel owns 16 columns."""
    layers = [L.Convolution2D(3, 8, 3), L.BatchNormalization(8), F.relu]
    layers += [L.Convolution2D(8, 8, 3, nobias=True), L.BatchNormalization(8), F.relu]
    return chainer.Sequential(*layers, L.Linear(128, 5, nobias=True))


def norms_of(link):
    return [own for own in link.links() if isinstance(own, L.BatchNormalization)]


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    out = tmp_path_factory.mktemp("sparse")
    zoo.train("resnet", out=out, widths=(32, 64), steps=150, sparsity=0.01, lr=0.03, eval_every=150)
    return out


@pytest.mark.parametrize(
    ("make", "beta"),
    [
        (own_network, 0.7),
        (lambda: VGG(stages=[[8], [8, 8]]), 0),
        (lambda: ResNet(stages=[[[8, 8]] * 2, [[8, 8, 16]]], stem="plain", stem_width=8), 0),
    ],
)
def test_channels_with_no_scale_go_without_changing_the_output(make, beta):
    link = make()
    for norm in norms_of(link):
        norm.gamma.array[::2], norm.beta.array[::2] = 0, beta
    before, size = infer(link).array, link.count_params()
    widths = prune(link, lambda: link(X), 0.5)
    assert len(widths) == len(norms_of(link))
    assert all(new == old // 2 for old, new in widths.values())
    assert link.count_params() < 0.51 * size
    np.testing.assert_allclose(infer(link).array, before, atol=1e-5)


def test_what_meets_an_unknown_function_stays():
    link = own_network()
    link.insert(3, lambda x: F.flip(x, 1))
    assert prune(link, lambda: link(X), 0.5).keys() == {"/3"}


def test_channels_that_bypass_their_scale_or_share_weights_stay():
    link = own_network()
    first, norm, relu, *rest = link
    rest = chainer.Sequential(*rest)
    assert prune(link, lambda: rest(relu(norm(h := first(X))) + h), 0.5).keys() == {"/3"}
    assert prune(link, lambda: link(X) + F.sum(first.W), 0.5).keys() == {"/3"}
    with pytest.raises(ValueError, match="left out"):
        prune(link, lambda: first(X), 0.5)


def test_the_lasso_reaches_scales_alone_and_skips_those_without_a_gradient():
    link = own_network()
    optimizer = chainer.optimizers.SGD(1.0).setup(link)
    for param in link.params():
        param.grad = np.zeros_like(param.array)
    first, second = norms_of(link)
    first.gamma.cleargrad()
    second.gamma.array[0] = -1
    ScaleLasso(0.25)(optimizer)
    assert second.gamma.grad.tolist() == [-0.25] + [0.25] * 7
    assert sum(abs(p.grad).sum() for p in link.params() if p.grad is not None) == 2
    with pytest.raises(ValueError, match="matches"):
        ScaleLasso(0.25, only="/none")(optimizer)


def test_a_sparse_run_is_pruned_and_fine_tuned(sparse, cli):
    original = (sparse / checkpoint.BEST).read_bytes()
    assert "times fewer" in cli("prune", sparse, "--ratio", 0.4, "--out", "slim.safetensors").out
    slim = zoo.load("slim.safetensors")
    assert slim.link.count_params() < 0.7 * zoo.load(sparse).link.count_params()
    assert slim.evaluate()["accuracy"] > 0.9
    cli("train", "resnet", "--init", "slim.safetensors", "--steps", 2, "--out", "tuned")
    assert zoo.load("tuned").link.count_params() == slim.link.count_params()
    assert (sparse / checkpoint.BEST).read_bytes() == original


def test_a_ratio_that_would_empty_a_layer_keeps_one_channel(sparse, cli):
    assert (
        "one channel stays" in cli("prune", sparse, "--ratio", 0.999, "-o", "one.safetensors").err
    )
    assert {len(norm.gamma) for norm in norms_of(zoo.load("one.safetensors").link)} == {1}


def test_tools_name_what_they_suit_and_spare_their_input(sparse, trained, cli):
    assert "It suits resnet, vgg." in cli("prune", trained, status=2).err
    assert "resnet, vgg" in cli("train", "text-cnn", "--sparsity", 0.1, status=2).err
    assert "It suits ggnn, " in cli("audit", "shakespeare", status=2).err
    for command in "prune", "quantize", "export":
        out = sparse / checkpoint.BEST
        assert "never changed" in cli(command, sparse, "-o", out, "--overwrite", status=2).err


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("minmax", (-3, 4)),
        ("absmax", (-4, 4)),
        ("moving-minmax", (-2, 3)),
        ("moving-absmax", (-3.5, 3.5)),
    ],
)
def test_recorders_are_right_from_the_start(kind, expected):
    recorder = RangeRecorder(kind)
    for values in [-3, 2], [-1, 4]:
        recorder.record(np.float32(values))
    np.testing.assert_allclose(recorder.state[:2], expected, atol=0.01)


def test_rounding_passes_gradients_straight_through_and_leaves_the_weights():
    link = L.Linear(2, 1, initialW=np.float32([[1.27, 0.004]]))
    quantizer, x = Quantizer(link), chainer.Variable(np.float32([[1.004, 9]]))
    with quantizer.recording():
        link(np.float32([[0, 2.55]]))
    link.cleargrads()
    with quantizer.rounding():
        y = F.sum(link(x))
        y.backward()
    assert y.item() == pytest.approx(1.27)
    np.testing.assert_allclose([*link.W.grad[0], *x.grad[0]], [1, 2.55, 1.27, 0], rtol=1e-6)
    assert link(x).item() == pytest.approx(1.27 * 1.004 + 0.036)


def test_every_command_opens_an_int8_checkpoint(sparse, cli, tmp_path):
    ran = cli("quantize", sparse, "--out", "q.safetensors")
    assert "the validation part" in ran.err
    [(_, before, after)] = [row.split() for row in ran.out.splitlines() if "accuracy" in row]
    assert float(after) == pytest.approx(float(before), abs=0.02)
    scores = json.loads(cli("evaluate", "q.safetensors", "--json").out)
    assert scores["accuracy"] == pytest.approx(float(after), abs=1e-4)
    size = (tmp_path / "q.safetensors").stat().st_size
    assert size < (sparse / checkpoint.BEST).stat().st_size / 3
    assert "was trained on" in cli("evaluate", "q.safetensors", "--data", SAMPLE).err
    for command in "summary", "prune", "export", "audit", "compare":
        cli(command, "q.safetensors")
    cli("prune", sparse, "--out", "p.safetensors")
    found = json.loads(cli("compare", sparse, "q.safetensors", "p.safetensors", "--json").out)
    assert [bool(own["validation"]) for own in found.values()] == [True, False, False]
    assert (tmp_path / "q.onnx").stat().st_size < 1.2 * size
    assert len(read_csv("audit/audit.csv")) == 1797
    cli("train", "resnet", "--init", "q.safetensors", "--steps", 1)
    assert "int8 already" in cli("quantize", "q.safetensors", status=2).err


def test_shipped_weights_are_quantised_without_their_data(cli):
    assert "give --data" in cli("quantize", "shakespeare").err
    assert len(cli("sample", "shakespeare-int8.safetensors", "--length", 20).out) >= 20


def test_aware_training_resumes_exactly_and_hands_its_ranges_on(
    cli, monkeypatch, surviving_sigterm, tmp_path
):
    flags = {"steps": 6, "eval_every": 2, "qat": True} | TINY["vgg"]
    whole = zoo.train("vgg", out=tmp_path / "whole", **flags).folder
    during_steps(monkeypatch, [3], ask_to_stop)
    for _ in range(2):
        zoo.train("vgg", out=tmp_path / "broken", resume=True, **flags)
    assert_same_run(whole, tmp_path / "broken")
    plain = zoo.train("vgg", out=tmp_path / "plain", **flags | {"qat": False})
    assert (checkpoint.read(plain).weights["fc/W"] != checkpoint.read(whole).weights["fc/W"]).any()
    assert "that training recorded" in cli("quantize", whole).err
