"""Getting models and results in and out: Chainer's examples, ONNX, compare and TensorBoard."""

import json
import struct
import sys

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import onnxruntime
import pytest
from support import TINY, read_log
from tensorboardX.proto.event_pb2 import Event

import zoo
from zoo.models import tree_batch
from zoo.tools.onnx import fused

TEXT = " the cat sat \n a <unk> sat on the mat \n"
THEIR_WORDS = ["the", "cat", "sat", "\n", "a", "<unk>", "on", "mat"]


def chain(**links):
    """With every array random, so that no mistake hides behind a zero."""
    made, rng = chainer.Chain(**links), np.random.default_rng(0)
    for param in made.params():
        param.array[...] = rng.normal(0, 0.3, param.shape)
    for norm in made.links():
        if isinstance(norm, L.BatchNormalization):
            norm.avg_mean[...], norm.avg_var[...] = rng.uniform(0.2, 1, (2, len(norm.beta)))
    return made


@pytest.mark.parametrize("listed", [TEXT, "\n".join(THEIR_WORDS).replace("\n\n\n", "\n<eos>\n")])
def test_the_ptb_example_s_model_scores_as_it_did(listed, cli, tmp_path):
    net = chain(embed=L.EmbedID(8, 6), l1=L.LSTM(6, 6), l2=L.LSTM(6, 6), l3=L.Linear(6, 8))
    chainer.serializers.save_npz("model.npz", L.Classifier(net))
    (tmp_path / "words.txt").write_text(listed)
    assert "--vocabulary" in cli("import", "model.npz", status=2).err
    cli("import", "model.npz", "--vocabulary", "words.txt")
    ids = np.int32([3, 4, 5, 1, 6, 7, 3])
    logs = [F.log_softmax(net.l3(net.l2(net.l1(net.embed(own[None]))))).array[0] for own in ids]
    expected = sum(log[following] for log, following in zip(logs, ids[1:], strict=False))
    found = zoo.load("model.safetensors").predict("a dog cat on mat")
    assert found == pytest.approx([expected], abs=1e-4)
    cli("evaluate", "model.safetensors", "--data", "words.txt")
    (tmp_path / "words.txt").write_text("other words\n")
    ran = cli("import", "model.npz", "--vocabulary", "words.txt", "--overwrite", status=2)
    assert "has 3 different words" in ran.err


def test_the_dcgan_example_s_generator_draws_as_it_did(cli):
    widths = 32, 16, 8, 4
    layers = {f"dc{n}": L.Deconvolution2D(*widths[n - 1 : n + 1], 4, 2, 1) for n in (1, 2, 3)}
    layers |= {f"bn{n}": L.BatchNormalization(widths[n] if n else 512) for n in range(4)}
    net = chain(l0=L.Linear(10, 512), dc4=L.Deconvolution2D(4, 3, 3, 1, 1), **layers)
    chainer.serializers.save_npz("gen.npz", net)
    cli("import", "gen.npz")
    noise = np.random.default_rng(0).uniform(-1, 1, (3, 10)).astype("f")
    with chainer.using_config("train", False):
        h = F.relu(net.bn0(net.l0(noise))).reshape(3, 32, 4, 4)
        for n in 1, 2, 3:
            h = F.relu(net[f"bn{n}"](net[f"dc{n}"](h)))
        found = (zoo.load("gen.safetensors").link(noise).array + 1) / 2
    np.testing.assert_allclose(found, F.sigmoid(net.dc4(h)).array, atol=1e-5)
    cli("sample", "gen.safetensors", "--count", 1, "--out", "drawn")
    chainer.serializers.save_npz("dis.npz", chain(c0_0=L.Linear(2, 2)))
    assert "its generator" in cli("import", "dis.npz", status=2).err


def test_an_exported_language_model_carries_its_state_or_starts_without(cli):
    cli("export", "shakespeare")
    session, model = onnxruntime.InferenceSession("shakespeare.onnx"), zoo.load("shakespeare")
    assert [own.name for own in session.get_inputs()] == ["ids"]
    tokens = json.loads(session.get_modelmeta().custom_metadata_map["vocabulary"])
    ids = np.int32([list(map(tokens.index, text)) for text in ("To be, or", "My lord, ")])
    _, *state = session.run(None, {"ids": ids[:, :5]})
    later = session.run(
        None, {"ids": ids[:, 5:], **dict(zip(["h0", "c0", "h1", "c1"], state, strict=True))}
    )
    with model.inference():
        np.testing.assert_allclose(later[0], model.link(ids).array[:, 5:], atol=1e-4)


def test_an_exported_child_sum_model_takes_trees_of_any_width(cli):
    zoo.train("tree-lstm", out="run", steps=3, cell="child-sum", **TINY["tree-lstm"])
    cli("export", "run")
    trees = tree_batch(["(1 (1 a) (1 b) (1 (1 c) (1 a)) (1 b))", "(1 a)"], {"a": 2, "b": 3, "c": 4})
    session, model = onnxruntime.InferenceSession("run.onnx"), zoo.load("run")
    [found] = session.run(
        None, {own.name: getattr(trees, own.name) for own in session.get_inputs()}
    )
    with model.inference():
        np.testing.assert_allclose(found, model.link(trees).array, atol=1e-5)


def test_a_wrong_export_is_not_written(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(fused.FORMS, "FillWindows", lambda g, c: g.Neg(fused._enlarge(g, c)))
    assert "ONNX Runtime differs" in cli("export", "fashion", status=1).err
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "zoo.tools.onnx.export", None)
    assert '".[onnx]"' in cli("export", "fashion", status=2).err
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    monkeypatch.setenv("PMI_SIZE", "2")
    assert '".[mpi]"' in cli("train", "vgg", status=2).err


def test_compare_shows_scores_and_only_the_settings_that_differ(cli):
    runs = [
        zoo.train("vgg", out=f"lr{lr}", steps=2, **TINY["vgg"] | {"lr": lr}) for lr in (0.1, 0.2)
    ]
    found = json.loads(cli("compare", "lr0.1", "lr0.2", "--json").out)
    assert [own["settings"] for own in found.values()] == [{"lr": 0.1}, {"lr": 0.2}]
    assert [own["test"]["loss"] for own in found.values()] == [run.metrics["loss"] for run in runs]
    ran = cli("compare", "lr0.1", "lr0.2", "words")
    assert "not all trained on the same data" in ran.err
    assert ["lr", "0.1", "0.2"] in [line.split()[:3] for line in ran.out.splitlines()]


def test_event_files_hold_the_log_once_after_a_resume(tmp_path):
    flags = {"out": tmp_path, "eval_every": 2, "resume": True, "tensorboard": True} | TINY["vgg"]
    for steps in 4, 6:
        zoo.train("vgg", steps=steps, **flags)
    [path], losses = (tmp_path / "tensorboard").iterdir(), []
    data = path.read_bytes()
    while data:
        (size,) = struct.unpack_from("<Q", data)
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        losses += [
            (event.step, v.simple_value) for v in event.summary.value if v.tag == "valid/loss"
        ]
    assert losses == [(own["step"], pytest.approx(own["valid/loss"])) for own in read_log(tmp_path)]
