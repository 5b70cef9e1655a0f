"""The picture generators: their parts, their scores, and the commands on good and bad input."""

import json
import shutil
from pathlib import Path

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
import scipy.linalg
from PIL import Image
from support import TINY, ask_to_stop, assert_same_run, during_steps, read_log

import zoo
from zoo import catalog, checkpoint, links
from zoo.errors import ZooError
from zoo.links import SpectralNormalization
from zoo.models import DCGANDiscriminator, SNGANDiscriminator, noise_batch
from zoo.models.gan import augment, losses, metrics, task
from zoo.models.gan.singan_task import SAMPLE

rng = np.random.default_rng(0)


def tiny(name, **more):
    return {"steps": 3, "batch_size": 4, "device": "cpu"} | TINY[name] | more


@pytest.fixture(scope="module")
def shades(tmp_path_factory):
    """Dark and light pictures of many modes and sizes, a class of one, and a damaged file."""
    root = tmp_path_factory.mktemp("shades")
    for name, level, count in ("dark", 40, 6), ("Light one", 215, 6), ("single", 128, 1):
        (root / name).mkdir()
        for number, mode in enumerate(["RGB", "L", "LA", "RGBA", "CMYK", "P"][:count]):
            pixels = rng.normal(level, 6, (30 + 9 * number, 41)).astype(np.uint8)
            Image.fromarray(pixels).convert(mode).save(root / name / f"{number}.tif")
    (root / "dark" / "cut.png").write_bytes(SAMPLE.read_bytes()[:300])
    return root


@pytest.fixture(scope="module")
def run(shades, tmp_path_factory):
    flags = tiny("sngan", steps=120, eval_every=60, batch_size=16, width=4, d_width=4, lr=0.01)
    flags |= {"image_size": 28, "augment": "none"}
    return zoo.train("sngan", data=shades, out=tmp_path_factory.mktemp("run"), **flags).folder


@pytest.mark.parametrize(
    ("make", "x", "axis"),
    [
        (lambda: L.Linear(6, 4), np.ones((2, 6), "f"), 0),
        (lambda: links.Convolution2D(3, 5, 2), np.ones((1, 3, 4, 4), "f"), 0),
        (lambda: L.Deconvolution2D(3, 5, 2), np.ones((1, 3, 4, 4), "f"), 1),
        (lambda: L.EmbedID(7, 3), np.int32([1]), 0),
    ],
)
def test_spectral_normalisation_divides_by_the_largest_singular_value(make, x, axis):
    link = make().add_hook(SpectralNormalization(iterations=200))
    link.W.array[...] = rng.normal(size=link.W.shape)
    plain, matrix = make(), np.moveaxis(link.W.array, axis, 0).reshape(link.W.shape[axis], -1)
    plain.W.array[...] = link.W.array / np.linalg.svd(matrix, compute_uv=False)[0]
    np.testing.assert_allclose(link(x).array, plain(x).array, atol=1e-4)
    assert isinstance(link.W, chainer.Parameter)


def test_two_calls_in_a_step_have_the_right_gradient_even_when_recomputed():
    link = L.Linear(5, 5).add_hook(SpectralNormalization())
    link.W.array[...] = rng.normal(size=(5, 5))
    x, grads = chainer.Variable(rng.normal(size=(3, 5)).astype("f")), []
    for call in link.copy("copy"), link.copy("copy"):
        call.cleargrads()
        once = (lambda h, call=call: F.forget(call, h)) if grads else call
        F.sum(F.sin(once(F.tanh(once(x))))).backward()
        grads.append(call.W.grad)
    W = chainer.Variable(link.W.array)
    unit = W / F.sqrt(F.sum(F.matmul(call.W_u[None], W) ** 2))
    F.sum(F.sin(F.linear(F.tanh(F.linear(x, unit)), unit))).backward()
    for grad in grads:
        np.testing.assert_allclose(grad, W.grad, atol=1e-5)


def test_replaced_weights_settle_at_once_and_an_exception_leaves_them_raw():
    link = L.Linear(64, 64).add_hook(SpectralNormalization())
    link.W.array[...] = raw = rng.normal(size=(64, 64)).astype("f")
    with pytest.raises(chainer.utils.type_check.InvalidType):
        link(np.ones((1, 3), "f"))
    np.testing.assert_array_equal(link.W.array, raw)
    for own, is_training in (link, True), (link.copy("init"), False):
        with chainer.using_config("train", is_training):
            assert np.linalg.norm(own(np.eye(64, dtype="f")).array, 2) == pytest.approx(1, abs=0.06)
    link.delete_hook(SpectralNormalization.name)


def test_the_iteration_follows_changing_weights_and_rests_outside_training():
    link, x = L.Linear(8, 8).add_hook(SpectralNormalization()), np.eye(8, dtype="f")
    link.W.array[...], before = 0, link.W_u.copy()
    link(x)
    np.testing.assert_allclose(link.W_u, before, atol=0.3)
    for _ in range(200):
        link.W.array += rng.normal(0, 0.01, (8, 8)) + 0.01
        y = link(x).array
    assert np.linalg.norm(y, 2) == pytest.approx(1, abs=1e-3)
    link.W.array += 1
    before = link.W_u.copy()
    with chainer.using_config("train", False):
        link(x)
    np.testing.assert_array_equal(link.W_u, before)


@pytest.mark.parametrize(
    "make",
    [
        lambda: SNGANDiscriminator(28, 1, width=2, attends=True),
        lambda: DCGANDiscriminator(28, 1, width=2, noise=0),
    ],
)
def test_the_penalties_second_derivatives_match_the_plain_functions(make):
    judge, x, grads = make(), rng.normal(size=(3, 1, 28, 28)).astype("f"), []
    for param in judge.params():
        param.array += np.float32(0.1 * (param.size == 1))
    for is_plain in False, True:
        own = judge.copy("copy")
        own.cleargrads()
        with chainer.using_config("zoo_reference", is_plain):
            (losses.r1_penalty(own, x) + losses.gradient_penalty(own, x, (1, 2, 3))).backward()
        grads.append(np.concatenate([p.grad.ravel() for p in own.params() if p.grad is not None]))
    np.testing.assert_allclose(*grads, atol=2e-3 * abs(grads[1]).max())


def test_the_penalties_of_a_linear_judge():
    x, judge = np.zeros((2, 1, 2, 2), "f"), lambda x: F.sum(x * 1.5, (1, 2, 3))
    assert losses.r1_penalty(judge, x).array == pytest.approx(2 * 9 / 2)
    assert losses.gradient_penalty(judge, x, (1, 2, 3)).array == pytest.approx(2 * (3 - 1) ** 2)


def test_augmentation_is_the_paper_s_three_steps():
    x, changes = rng.normal(size=(5, 3, 32, 32)).astype("f"), augment.draw_changes(5, 32, rng)
    brightness, saturation, contrast = changes.colours.swapaxes(0, 1)
    y = x + brightness
    y = (y - y.mean(1, keepdims=True)) * saturation + y.mean(1, keepdims=True)
    y = (y - y.mean((1, 2, 3), keepdims=True)) * contrast + y.mean((1, 2, 3), keepdims=True)
    for own, expected, grid in zip(augment.changed(x, changes).array, y, changes.grid, strict=True):
        u, v = ((grid + 1) * 15.5).round().astype(int)
        inside = (np.minimum(u, v) >= 0) & (np.maximum(u, v) < 32)
        assert 0.5 < inside.mean() < 0.95
        np.testing.assert_allclose(own, expected[:, v % 32, u % 32] * inside, atol=1e-4)


def test_augmentation_comes_in_as_the_pictures_are_seen_again():
    x = rng.normal(size=(400, 3, 16, 16)).astype("f")
    for epochs, untouched in (0, 1), (150, 1 / 8), (10**6, 0):
        changes = augment.draw_changes(400, 16, rng, augment.chance_after(epochs))
        is_same = abs(augment.changed(x, changes).array - x).max(axis=(1, 2, 3)) < 1e-4
        assert is_same.mean() == pytest.approx(untouched, abs=0.07)
    assert augment.chance_after(epochs=5, steps=10_000) == 0.5


def test_scores_agree_with_their_definitions():
    real, made = rng.normal(size=(60, 5)), rng.normal(0.5, 1.5, (40, 5))
    a, b = np.cov(real.T), np.cov(made.T)
    frechet = np.square(real.mean(0) - made.mean(0)).sum() + np.trace(
        a + b - 2 * scipy.linalg.sqrtm(a @ b).real
    )
    kernel = [(x @ y.T / 5 + 1) ** 3 for x, y in [(real, real), (made, made), (real, made)]]
    kid = sum(k[~np.eye(len(k), dtype=bool)].mean() for k in kernel[:2]) - 2 * kernel[2].mean()
    reach = np.sort(np.linalg.norm(real[:, None] - real, axis=2))[:, 3]
    precision = (np.linalg.norm(made[:, None] - real, axis=2) <= reach).any(axis=1).mean()
    scores = metrics.compare(real, made)
    assert [scores[key] for key in ("frechet", "kid", "precision")] == pytest.approx(
        [frechet, kid, precision]
    )
    assert metrics.compare(real, np.tile(real[:1], (9, 1)))["recall"] < 0.02


@pytest.mark.parametrize("count", [2, 5, 700])
def test_identical_sets_are_at_no_distance_however_small(count):
    own = rng.random((count, 512)).astype("f")
    assert metrics.frechet(own, own) == pytest.approx(0, abs=1e-6)


def test_it_learns_each_class_from_a_messy_folder_smaller_than_a_batch(run):
    model = zoo.load(run)
    assert model.classes == ("dark", "Light one", "single")
    assert (
        model.sample(8, label="dark").mean() < 80 < 175 < model.sample(8, label="light one").mean()
    )
    report = (run / "report.html").read_text()
    assert "step 60" in report
    assert "grey levels apart" in report


def test_a_seed_gives_one_picture_at_any_count_with_valid_statistics(run):
    model = zoo.load(run)
    many = model.sample(200, seed=3).astype(int)
    assert abs(model.sample(1, seed=190) - many[187]).max() <= 1
    labels = np.int32([0] * 6 + [1] * 6 + [2]).repeat(20)
    noise = noise_batch(range(len(labels)))
    with chainer.using_config("train", False):
        fixed = model.link(noise, labels).array
    assert abs(model.link(noise, labels).array - fixed).mean() < 0.1
    assert np.ptp(model.sample(3, label="dark", truncation=0), axis=0).max() <= 1


def test_sample_writes_files_a_sheet_and_an_animation(run, cli):
    cli("sample", run, "--count", 3, "--seed", 9, "--sheet", "--gif", "--out", "out")
    names = [
        "interpolation.gif",
        "seed00009-dark.png",
        "seed00010-Light_one.png",
        "seed00011-single.png",
        "sheet.png",
    ]
    assert sorted(path.name for path in Path("out").iterdir()) == names
    assert Image.open("out/interpolation.gif").n_frames > 20
    assert "'dark', 'Light one', 'single'" in cli("sample", run, "--label", "dusk", status=2).err


def test_evaluate_names_its_features_and_counts(run, shades, cli, tmp_path):
    zoo.train("vgg", out=tmp_path / "vgg", steps=1, **TINY["vgg"])
    ran = cli("evaluate", run, "--data", shades, "--scored-by", "vgg", "--json")
    scores = json.loads(ran.out)
    assert (scores["features"], scores["count"]) == (f"{tmp_path / 'vgg'} at 8 px", 13)
    assert scores["count_generated"] == 40
    assert (
        "for training"
        in cli("evaluate", run, "--data", shades, "--scored-by", "none", status=2).err
    )
    assert all(words in ran.err for words in ("Inception", "cut.png", "go by kid", "trained on 13"))
    (tmp_path / "empty").mkdir()
    assert "JPEG, PNG" in cli("evaluate", run, "--data", "empty", status=2).err
    assert "is one picture" in cli("evaluate", run, "--data", SAMPLE, status=2).err
    assert "is a sngan" in cli("evaluate", run, "--data", shades, "--scored-by", run, status=2).err


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("dcgan", {"loss": "wgan-gp", "image_size": 40, "d_steps": 2}),
        ("sagan", {"r1": 1, "accumulate": 2, "flip": True, "conditional": False}),
    ],
)
def test_other_games_resume_exactly(name, flags, shades, tmp_path, monkeypatch, surviving_sigterm):
    flags = tiny(name, data=shades, **flags)
    zoo.train(name, out=tmp_path / "whole", **flags)
    during_steps(monkeypatch, [1], ask_to_stop)
    zoo.train(name, out=tmp_path / "cut", **flags)
    assert checkpoint.read(tmp_path / "cut" / checkpoint.LAST).weights.keys()
    zoo.train(name, out=tmp_path / "cut", resume=True, **flags)
    assert_same_run(tmp_path / "whole", tmp_path / "cut")
    whole, cut = (sorted((tmp_path / own).glob("previews/*")) for own in ("whole", "cut"))
    assert [file.read_bytes() for file in whole] == [file.read_bytes() for file in cut] != []


def test_a_size_that_is_not_allowed_and_a_single_picture_are_refused(cli):
    assert "28, 32, 40" in cli("train", "dcgan", "--image-size", 50, status=2).err
    assert (
        "use singan"
        in cli("train", "sngan", "--data", SAMPLE, "--scored-by", "pixels", status=2).err
    )


def test_with_no_network_training_ends_and_says_what_it_could_not_score(
    tmp_path, monkeypatch, capsys
):
    def offline(name):
        raise ZooError("Cannot download it.")

    monkeypatch.setattr(catalog, "pretrained_path", offline)
    result = zoo.train("dcgan", out=tmp_path, **tiny("dcgan", scored_by=None))
    assert (result.status, result.metrics) == ("finished", {})
    assert "cannot score frechet" in capsys.readouterr().err
    zoo.train("dcgan", out=tmp_path, resume=True, **tiny("dcgan", steps=4))
    assert checkpoint.read(tmp_path).run["step"] == 4


def test_the_run_warns_of_collapse_and_only_then(shades, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(task, "_STEPS_BEFORE_WARNINGS", 0)
    for name, spread in ("healthy", 1), ("collapsed", 0):
        monkeypatch.setattr(
            task.GANTask,
            "_samples",
            lambda self, count, spread=spread: self._images.take(np.arange(13) * spread),
        )
        zoo.train("dcgan", data=shades, out=tmp_path / name, **tiny("dcgan"))
        assert ("may have collapsed" in capsys.readouterr().err) == (name == "collapsed")
        assert read_log(tmp_path / name)[-1]["valid/diversity"] == pytest.approx(spread, abs=0.01)


def test_the_shipped_weights_hold_their_score():
    """Of the real test pictures, 65% are nearest their own class's mean, and their spread is 38."""
    model = zoo.load("fashion")
    assert model.checkpoint.path.stat().st_size < 5e6
    stored = json.loads((Path(__file__).parents[1] / "stored" / "fashion-means.json").read_text())
    means = np.array([stored[name] for name in model.classes])
    made = model.sample(500).reshape(50, 10, 7, 4, 7, 4).mean((3, 5)).reshape(50, 10, 49)
    nearest = np.linalg.norm(made[:, :, None] - means, axis=3).argmin(axis=2)
    assert (nearest == range(10)).mean() > 0.65
    assert abs(made.mean(axis=0) - means).mean() < 5.5
    assert made.std(axis=0).mean() > 33


@pytest.fixture(scope="module")
def pyramid(tmp_path_factory):
    flags = tiny("singan", steps=240, image_size=28, batch_size=1, width=12, eval_every=80)
    return zoo.train("singan", out=tmp_path_factory.mktemp("pyramid"), **flags).folder


def test_singan_learns_its_picture_level_by_level(pyramid):
    model, log = zoo.load(pyramid), read_log(pyramid)
    assert model.sizes == [(12, 16), (16, 21), (21, 28)]
    assert [entry["stage"] for entry in log] == [0, 1, 2]
    real = model.checkpoint.learned_arrays["picture"].astype(float)
    errors = [abs(model.sample(2, first_level=level) - real).mean() for level in (0, 2)]
    assert errors[1] < 0.85 * errors[0]
    assert model.sample(1, size=(30, 70)).shape == (1, 30, 70, 3)
    np.testing.assert_array_equal(model.sample(3, seed=4)[2], model.sample(1, seed=6)[0])


def test_singan_harmonises_only_under_the_mask(pyramid, cli):
    picture, mask = Image.open(SAMPLE).resize((28, 21)), Image.new("L", (28, 21))
    for own in picture, mask:
        own.paste("white", (0, 0, 8, 8))
    picture.save("pasted.png")
    mask.save("mask.png")
    cli("sample", pyramid, "--image", "pasted.png", "--mask", "mask.png", "--first-level", 1)
    change = abs(np.asarray(Image.open("samples/seed00000.png"), int) - picture)
    assert change[:8, :8].mean() > 3
    assert not change[:, 15:].any()
    assert "from 0 to 2" in cli("sample", pyramid, "--first-level", 3, status=2).err


def test_singan_resumes_inside_a_later_level(tmp_path, monkeypatch, surviving_sigterm):
    flags = tiny("singan", steps=8, data=shutil.copy(SAMPLE, tmp_path), image_size=22)
    zoo.train("singan", out=tmp_path / "whole", **flags)
    during_steps(monkeypatch, [6], ask_to_stop)
    zoo.train("singan", out=tmp_path / "cut", **flags)
    assert checkpoint.read(tmp_path / "cut" / checkpoint.LAST).run["stage"] == 1
    zoo.train("singan", out=tmp_path / "cut", resume=True, **flags)
    assert_same_run(tmp_path / "whole", tmp_path / "cut")
