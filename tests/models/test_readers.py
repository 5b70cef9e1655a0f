"""stn-ctc and see: decoding, scores, and the commands on good and bad input."""

import dataclasses
import itertools
import json
import shutil
from pathlib import Path

import chainer
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy.special import softmax
from support import TINY, ask_to_stop, assert_same_run, during_steps, read_csv, read_log

import zoo
from zoo import checkpoint, ops
from zoo.cli.main import main
from zoo.datasets.alphabet import Alphabet
from zoo.models import SEE, STNCTC
from zoo.models.ocr import batches, region_checks, scene_task, see_losses
from zoo.models.ocr.decoding import Decoder
from zoo.models.ocr.metrics import score_texts
from zoo.models.ocr.reading import Reading, Region, read

ABC = Alphabet("abA")


def tiny(name, **more):
    return {"steps": 4, "batch_size": 4, "device": "cpu"} | TINY[name] | more


def printed(text, size=40):
    font = ImageFont.load_default(size)
    picture = Image.new("L", (int(font.getlength(text)) + size // 2, int(1.3 * size)), 255)
    ImageDraw.Draw(picture).text((size // 4, 0), text, 0, font)
    return picture


def labelled(folder, texts):
    folder.mkdir()
    for number, text in enumerate(texts):
        printed(f"{number:02}").save(folder / f"{number}.png")
        (folder / f"{number}.gt.txt").write_text(text, encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    out = tmp_path_factory.mktemp("scenes")
    main(["synth", "--out", str(out), "--count", "60", "--regions", "3", "--pattern", r"\d"])
    return out


def probabilities_of_all_texts(logits, same):
    shares, totals = softmax(logits, axis=1), {}
    for path in itertools.product(range(len(ABC)), repeat=len(logits)):
        text = ABC.decode(each for each, _ in itertools.groupby(same.get(at, at) for at in path))
        totals[text] = totals.get(text, 0) + shares[range(len(path)), path].prod()
    return totals


@pytest.mark.parametrize("seed", range(8))
def test_decoding_agrees_with_counting_every_path(seed):
    logits = np.random.default_rng(seed).normal(0, 1.5, (5, len(ABC))).astype(np.float32)
    totals = probabilities_of_all_texts(logits, {})
    [(greedy, confidence)] = Decoder(ABC)(logits[None])
    assert confidence == pytest.approx(totals[greedy], rel=1e-4)
    assert Decoder(ABC, beam=200)(logits[None])[0][0] == max(totals, key=totals.get)
    assert set(Decoder(ABC, beam=4, allow="b")(logits[None])[0][0]) <= {"b"}
    lexicon = ["Ab", "ba", "BB", "aab", "abababab"]
    merged = probabilities_of_all_texts(logits, {ABC.classes["A"]: ABC.classes["a"]})
    caseless = {word: merged.get(word.lower(), 0) for word in lexicon}
    best = max(caseless, key=caseless.get)
    assert Decoder(ABC, lexicon=lexicon)(logits[None]) == [
        (best, pytest.approx(caseless[best], rel=1e-4))
    ]


def test_a_label_that_cannot_fit_has_an_infinite_loss_and_no_gradient():
    logits = chainer.Variable(np.zeros((2, 2, 3), np.float32))
    losses = ops.ctc_loss(logits, np.array([[1, 1], [1, 2]]))
    chainer.functions.sum(losses).backward()
    assert losses.array.tolist() == [np.inf, pytest.approx(2 * np.log(3))]
    assert not logits.grad[0].any()


def test_scores():
    scores = score_texts(["Cafe", "abc", ""], ["café!", "abc", "xy"], by_region=False)
    expected = {"word_accuracy": 1 / 3, "cer": 5 / 10, "word_accuracy_folded": 2 / 3}
    assert scores == pytest.approx(expected | {"cer_folded": 2 / 9, "count": 3})
    scores = score_texts(["1 2", "3 4", ""], ["1 2 5", "3", ""], by_region=True)
    assert (scores["word_accuracy"], scores["picture_accuracy"]) == (3 / 5, 1 / 3)


def test_an_untrained_transformer_changes_little():
    link, x = STNCTC(height=32), np.sin(np.arange(32 * 64, dtype="f") / 40).reshape(1, 1, 32, 64)
    with chainer.using_config("train", False):
        np.testing.assert_allclose(
            link.straightened(x, link.knots(x)).array[..., 1:-1, 1:-1], x[..., 1:-1, 1:-1], atol=0.2
        )


def test_rotation_dropout_keeps_all_or_none_and_scales_outside_training():
    link, theta = SEE(rotation_ratio=0.25).localiser, chainer.Variable(np.ones((4, 2, 2, 3), "f"))
    draws = np.array([link._rotation_dropout(theta).array for _ in range(400)])
    assert draws[..., 0, 1].mean() == pytest.approx(0.25, abs=0.1)
    assert (draws[..., 0, 1] == draws[:, :1, :1, 1, 0]).all()
    with chainer.using_config("train", False):
        assert link._rotation_dropout(theta).array[0, 0].tolist() == [[1, 0.25, 1], [0.25, 1, 1]]


@pytest.mark.parametrize(
    ("theta", "penalty"),
    [
        ([[0.5, 0, 0], [0, 0.2, 0]], 0.1),
        ([[-0.5, 0, 0], [0, 0.2, 0]], 50.1),
        ([[0.5, 0, 0], [0, 0.04, 0]], 6.02),
        ([[0.5, 0, 1.25], [0, 0.2, 0]], 0.35),
        ([[0.2, 0, 0], [0, 0.5, 0]], 0.1 + 3 * 2),
    ],
    ids=["area", "mirrored", "low", "outside", "tall"],
)
def test_grid_penalties(theta, penalty):
    found = see_losses.grid_penalties(chainer.Variable(np.float32([[theta]])), (100, 100), 1, 3, 0)
    assert found.array.item() == pytest.approx(penalty, rel=1e-4)


def test_corners_are_in_the_picture_s_own_pixels():
    """A crop of a picture whose values are its x shows where it was taken."""
    link, ramp = SEE(regions=1), np.tile(np.arange(96, dtype=np.uint8), (96, 1))[..., None]
    with chainer.using_config("train", False):
        [reading] = read(
            link, Decoder(Alphabet("0123456789")), [ramp], [(100, 0, 292, 96)], keep_empty=True
        )
        x = zoo.models.text_picture_batch([ramp])
        theta = link.find_and_read(x)[0].theta[:, 0]
    grid = chainer.functions.spatial_transformer_grid(theta, (2, 2))
    expected = 100 + 2 * (0.5 + (grid.array[0, 0].ravel()[[0, 1, 3, 2]] + 1) / 2 * 95)
    np.testing.assert_allclose([x for x, _ in reading.regions[0].corners], expected, atol=1e-3)


def box(left, top, side=20):
    right, bottom = left + side, top + side
    return Region("1", 1, ((left, top), (right, top), (right, bottom), (left, bottom)))


@pytest.mark.parametrize(
    ("regions", "faults"),
    [
        ([box(0, 0), box(40, 40)], []),
        ([], ["missing"]),
        ([box(9, 9, 1)], ["tiny"]),
        ([box(95, 0)], ["outside"]),
        ([box(5, 5), box(6, 5)], ["same"]),
    ],
)
def test_collapsed_regions_are_recognised(regions, faults):
    assert region_checks.faults([Reading("", 1, tuple(regions))], (96, 96)) == faults


def test_the_run_warns_when_regions_collapse(scenes, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(scene_task, "_STEPS_BEFORE_WARNINGS", 0)
    zoo.train("see", data=scenes, out=tmp_path, **tiny("see", zoom=0.02, lr=1e-6))
    assert "collapsed to a few pixels" in capsys.readouterr().err
    assert "The regions as training went on" in (tmp_path / "report.html").read_text()


@pytest.mark.full
def test_the_curriculum_advances_by_itself_and_survives_a_resume(
    scenes, tmp_path, monkeypatch, surviving_sigterm
):
    flags = tiny("see", curriculum=True, curriculum_delta=1e9, steps=21, eval_every=1, data=scenes)
    seen, batch = [], scene_task.SceneTask.batch

    def watched(self, step, share):
        own = batch(self, step, share)
        seen.append((self.state["level"], own.has_text.sum(axis=1).max()))
        return own

    monkeypatch.setattr(scene_task.SceneTask, "batch", watched)
    zoo.train("see", out=tmp_path / "whole", **flags)
    assert [entry["stage"] for entry in read_log(tmp_path / "whole")] == [0] * 5 + [1] * 5 + [
        2
    ] * 11
    assert [max(most for level, most in seen if level == own) for own in range(3)] == [1, 2, 3]
    during_steps(monkeypatch, [7], ask_to_stop)
    assert zoo.train("see", out=tmp_path / "cut", **flags).status == "interrupted"
    zoo.train("see", out=tmp_path / "cut", resume=True, **flags)
    assert_same_run(tmp_path / "whole", tmp_path / "cut")


def test_views_and_a_shared_trunk(scenes, cli, tmp_path):
    flags = tiny("see", views=2, shared_trunk=True, image_size=(32, 64))
    zoo.train("see", data=scenes, out=tmp_path / "run", **flags)
    weights = checkpoint.read(tmp_path / "run").weights
    np.testing.assert_array_equal(
        *(weights[f"{own}/trunk/1/conv/W"] for own in ("localiser", "recogniser"))
    )
    cli("predict", "run", scenes, "--out", "read.csv", "--draw", "drawn")
    assert {"text", "text_3", "confidence_3", "corners_3"} <= read_csv("read.csv")[0].keys()
    assert len(list(Path("drawn").glob("*.png"))) == 60


def test_workers_draw_what_the_trainer_itself_would(tmp_path, monkeypatch):
    for name, blocks in ("here", 99), ("workers", 0):
        monkeypatch.setattr(batches, "_BLOCKS_BEFORE_WORKERS", blocks)
        zoo.train(
            "stn-ctc", out=tmp_path / name, **tiny("stn-ctc", steps=14, split_sizes=(1, 0, 0))
        )
    assert_same_run(tmp_path / "here", tmp_path / "workers")


def test_labels_stay_as_written_and_the_charset_can_grow(cli, tmp_path, capsys):
    first = labelled(tmp_path / "first", ["汉 字", "Aa", "07", "א1"])
    flags = tiny("stn-ctc", split_sizes=(1, 0, 0), stretch=2)
    zoo.train("stn-ctc", data=first, out=tmp_path / "a", **flags)
    assert zoo.load("a").charset == " 017Aaא字汉"
    second = labelled(tmp_path / "second", ["Bb", "70"])
    zoo.train("stn-ctc", data=second, init="a", out=tmp_path / "b", **flags | {"lr": 1e-12})
    assert "start afresh: 'B', 'b'" in capsys.readouterr().err
    old, new = zoo.load("a"), zoo.load("b")
    for each in old.charset:
        rows = (own.link.recogniser.out.W.array[own.charset.index(each) + 1] for own in (old, new))
        np.testing.assert_allclose(*rows, atol=1e-6)


def test_only_training_labels_are_drawn(tmp_path, capsys):
    data = labelled(tmp_path / "data", [str(number) for number in range(10)])
    zoo.train("stn-ctc", data=data, synthetic=0.5, out=tmp_path / "run", **tiny("stn-ctc"))
    assert "from 8 words" in capsys.readouterr().err


def test_drawn_words_must_fit_see_s_crop(cli):
    flags = "--pattern", "[0-9]{10}", "--crop-size", 32, 32
    assert "try --crop-size 32 80" in cli("train", "see", *flags, status=2).err


def test_fine_tuning_in_colour_and_lower_case_keeps_what_it_knew(tmp_path):
    data = labelled(tmp_path / "data", ["00", "01"])
    flags = {"color": "rgb", "lowercase": True, "steps": 1, "batch_size": 2, "lr": 1e-9}
    zoo.train("stn-ctc", data=data, init="words", out=tmp_path / "run", **flags)
    assert zoo.load(tmp_path / "run").predict(printed("garden")) == ["garden"]
    assert "G" not in zoo.load(tmp_path / "run").charset


def test_a_fixed_charset_names_what_it_lacks(cli, tmp_path):
    data = labelled(tmp_path / "data", ["12", "3x", "Y4"])
    flags = "--charset", "0123456789y", "--lowercase", "--split-sizes", 1, 0, 0
    error = cli("train", "stn-ctc", "--data", data, *flags, status=2).err
    assert "lacks 'x'" in error
    assert "1.png" in error
    assert "2.png" not in error


def test_a_label_too_long_for_its_picture_is_named_with_the_width_it_needs(cli, tmp_path):
    data = labelled(tmp_path / "data", ["1", "2", "a" * 20])
    flags = "train", "stn-ctc", "--data", data, "--split-sizes", 1, 0, 0, "--steps", 1, "-b", 2
    told = cli(*flags).err
    assert "2.png: its label needs a width of 156 pixels and has 64; try --stretch 3" in told
    assert "2 train, 0 valid, 0 test, 1 left out" in told
    assert "left out" not in cli(*flags, "--stretch", 3).err
    assert (
        "No picture with text is left"
        in cli(*flags[:3], labelled(tmp_path / "no", ["a" * 20]), status=2).err
    )


@pytest.fixture(scope="module")
def words():
    return zoo.load("words", device="cpu")


def test_the_shipped_weights_read_words_lines_and_drawn_text(words, cli):
    texts = [
        "Hello",
        "STREET",
        "2048",
        "a much longer line of text than any that it was trained on",
    ]
    found = words.predict([printed(text) for text in texts])
    assert found == texts
    assert words.checkpoint.path.stat().st_size < 8e6
    cli("synth", "--out", "set", "--count", 200)
    assert (
        json.loads(cli("evaluate", "words", "--data", "set", "--json").out)["word_accuracy_folded"]
        > 0.85
    )


def test_its_transformer_follows_a_tilted_word(words):
    picture = printed("supermarket").rotate(15, Image.Resampling.BICUBIC, True, fillcolor=255)
    [reading] = words.read(picture)
    (x0, y0), (x1, y1) = np.array(reading.regions[0].outline)[
        [1, len(reading.regions[0].outline) // 2 - 2]
    ]
    assert reading.text == "supermarket"
    assert np.degrees(np.arctan2(y0 - y1, x1 - x0)) == pytest.approx(15, abs=4)


def test_awkward_files_read_as_the_plain_one_and_bad_ones_keep_their_row(cli, tmp_path):
    folder, plain, tags = tmp_path / "in", printed("Garden"), Image.Exif()
    folder.mkdir()
    tags[274] = 6
    plain.save(folder / "0.png")
    plain.transpose(Image.Transpose.ROTATE_90).save(folder / "1.jpg", exif=tags)
    Image.merge("LA", [Image.new("L", plain.size), plain.point(lambda v: 255 - v)]).save(
        folder / "2.png"
    )
    Image.fromarray(np.asarray(plain).astype(np.uint16) * 257).save(folder / "3.tif")
    Image.new("RGB", (90, 30), "#806040").save(folder / "4.png")
    (folder / "5.png").write_bytes((folder / "0.png").read_bytes()[:200])
    Image.new("L", (9000, 3)).save(folder / "6.png")
    cli("predict", "words", folder, "gone.png", "--out", "read.csv")
    rows = read_csv("read.csv")
    assert [row["text"] for row in rows] == ["Garden"] * 4 + [""] * 4
    assert [bool(row["error"]) for row in rows] == [False] * 5 + [True] * 3
    assert rows[0]["confidence"] == rows[3]["confidence"]
    shutil.copy(folder / "0.png", folder / "7.png")
    (folder / "labels.tsv").write_text("0.png\tGarden\n5.png\tGarden\n")
    ran = cli("evaluate", "words", "--data", folder, "--json")
    assert json.loads(ran.out)["word_accuracy"] == 0.5
    assert "5.png" in ran.err


def test_a_noisy_blank_gives_no_text(words):
    noise = np.random.default_rng(0).normal(180, 3, (20, 40, 120, 1)).astype(np.uint8)
    assert words.predict(noise) == [""] * 20


def test_a_reading_does_not_depend_on_the_other_pictures(words):
    pictures = [printed(text) for text in ("one", "a longer one", "two", "six")]
    alone, together = words.read(pictures[0])[0], words.read(pictures)[0]
    assert alone.confidence == pytest.approx(together.confidence, abs=1e-4)


def test_an_allow_list_and_a_lexicon(words, cli, tmp_path):
    assert words.predict(printed("2O48"), allow="0-9", beam=8) == ["2048"]
    printed("Gardem").save("a.png")
    Path("lexicon.txt").write_text("warden\r\nGARDEN\r\nсад\r\n", encoding="utf-8")
    ran = cli("predict", "words", "a.png", "--lexicon", "lexicon.txt")
    assert ",GARDEN," in ran.out
    assert "'сад'" in ran.err


def test_labels_that_it_could_never_give_count_as_mistakes(words, tmp_path):
    scores = words.evaluate(labelled(tmp_path / "data", ["00", "汉字", "a" * 200]))
    assert (scores["count"], scores["word_accuracy"]) == (3, pytest.approx(1 / 3))


def test_the_validation_loss_ignores_the_batch_size(scenes, tmp_path, monkeypatch):
    losses, loss = [], scene_task.SceneTask._validation_loss

    def at_each_size(task):
        config = task.config
        for size in 1, 5, 64:
            task.config = dataclasses.replace(config, batch_size=size)
            losses.append(loss(task))
        task.config = config
        return losses[-1]

    monkeypatch.setattr(scene_task.SceneTask, "_validation_loss", at_each_size)
    zoo.train("see", data=scenes, out=tmp_path, **tiny("see", split_sizes=(0.8, 0.2, 0)))
    assert losses[:3] == pytest.approx([losses[0]] * 3, rel=1e-4)


def test_untrained_regions_are_upright_and_centred_in_the_picture():
    x = np.random.default_rng(0).normal(size=(2, 1, 96, 96)).astype("f")
    with chainer.using_config("train", False):
        theta = SEE().find_and_read(x)[0].theta.array
    assert abs(theta[..., :2] - np.diag([0.5, 0.25])).max() < 0.05
    assert abs(theta[..., 2]).max() < 1.05


def test_corners_refer_to_the_upright_photo(words, tmp_path):
    plain, tags = printed("Garden"), Image.Exif()
    tags[274] = 6
    plain.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.png", exif=tags)
    readings = words.read([plain, tmp_path / "a.png"])
    np.testing.assert_allclose(*(own.regions[0].corners for own in readings), atol=0.01)
