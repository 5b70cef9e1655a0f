import numpy as np
from support import TINY

import zoo
from zoo import checkpoint
from zoo.models import CompetitiveConvolution
from zoo.models.vision.data import SAMPLE


def test_filters_find_the_patterns_that_the_patches_are_made_of():
    rng = np.random.default_rng(0)
    patterns = np.linalg.qr(rng.standard_normal((9, 4)))[0].T
    patterns -= patterns.mean(axis=1, keepdims=True)
    layer = CompetitiveConvolution(1, 4, 3, centred=True)
    layer.W.array[...] = rng.normal(0, 0.3, layer.W.shape)
    for _ in range(200):
        x = patterns[rng.integers(0, 4, 32)] + rng.normal(0, 0.05, (32, 9))
        layer.cleargrads()
        won = layer.forward_grad(np.float32(x).reshape(32, 1, 3, 3))
        for param in layer.params():
            param.array -= 0.1 * param.grad / 32
    assert won.creator is None
    assert (won.array.sum(axis=1) == 1).all()
    likeness = (
        patterns @ layer.filters().reshape(4, 9).T / np.linalg.norm(patterns, axis=1)[:, None]
    )
    assert likeness.max(axis=1).min() > 0.98


def test_ties_give_one_winner_and_flat_places_none():
    layer = CompetitiveConvolution(1, 3, 3, centred=True)
    layer.W.array[...] = np.eye(3)
    x = np.float32([np.eye(3), np.full((3, 3), 5)])[:, None]
    assert layer(x).array.reshape(2, 3).tolist() == [[1, 0, 0], [0, 0, 0]]


def test_the_filters_never_see_a_label_and_the_report_draws_them(tmp_path, cli):
    with np.load(SAMPLE) as digits:
        pictures, labels = (digits[name][:200] for name in digits.files[:2])
    weights = []
    for name, own in ("true", labels), ("shuffled", labels[::-1]):
        np.savez(f"{name}.npz", images=pictures, labels=own)
        flags = {"steps": 6, "split_sizes": (1, 0, 0)} | TINY["competitive"]
        weights.append(
            checkpoint.read(zoo.train("competitive", data=f"{name}.npz", out=name, **flags)).weights
        )
    for key, array in weights[0].items():
        assert np.array_equal(array, weights[1][key]) == key.startswith("layers/")
    assert "First layer" in (tmp_path / "true" / "report.html").read_text()
    np.savez("two.npz", images=pictures[:2])
    cli("explain", "true", "two.npz")
    assert "occlusion" in cli("explain", "true", "two.npz", "--by", "gradient", status=2).err


def test_the_filters_stand_still_whatever_the_classifier_s_hooks(tmp_path):
    flags = TINY["competitive"] | {"lasso": 0.01, "gradient_noise": 0.1, "schedule": "constant"}
    runs = (zoo.train("competitive", steps=n, out=tmp_path / str(n), **flags) for n in (4, 7))
    early, late = (checkpoint.read(run.folder / checkpoint.LAST).weights for run in runs)
    for key, array in early.items():
        assert np.array_equal(array, late[key]) == key.startswith("layers/")
