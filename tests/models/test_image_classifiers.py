import csv
import io
import json
import shutil
import tomllib

import chainer
import numpy as np
import pytest
from PIL import Image
from support import assert_same_run, read_csv

import zoo
from zoo import checkpoint, settings
from zoo.datasets import images
from zoo.device import select
from zoo.errors import InputError, ZooError
from zoo.models import VGG, ResNet, image_batch
from zoo.models.vision import imagenet
from zoo.models.vision.config import ResNetConfig, VGGConfig
from zoo.models.vision.data import settled
from zoo.models.vision.network import build_network, layout_of
from zoo.models.vision.task import ImageTask
from zoo.training import Setup, Share

TINY = {"widths": (8, 16), "batch_size": 16, "device": "cpu"}
CLASSES = ("<i>&", "=across", "вниз")  # Plain noise, and stripes either way.


def picture(label, rng, size=(12, 12)):
    stripes = 120 * (np.indices(size)[label - 1, ..., None] // 2 % 2) * (label > 0)
    return Image.fromarray((stripes + rng.integers(0, 120, (*size, 3))).astype(np.uint8))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for label, name in enumerate(CLASSES):
        (root / name).mkdir()
        for number in range(30):
            one = picture(label, rng, (12, 12 if number % 5 else 17))
            one.convert(["RGB", "RGBA", "L", "CMYK"][number % 4]).save(
                root / name / f"{number}.tif"
            )
    (root / CLASSES[0] / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    return root


@pytest.fixture(scope="module")
def run(photos, tmp_path_factory):
    return zoo.train("resnet", data=photos, out=tmp_path_factory.mktemp("run"), epochs=12, **TINY)


def test_it_learns_a_mixed_folder_and_records_what_it_chose(run, cli):
    assert (run.metrics["accuracy"], run.metrics["count"]) == (1, 9)
    config = tomllib.loads((run.folder / "config.toml").read_text())
    chosen = [config[name] for name in ("image_size", "color", "augment", "flip", "stem")]
    assert chosen == [[12], "rgb", "shift", True, "plain"]
    again = cli("evaluate", run.folder, "--data", run.folder / "test_predictions.csv", "--json")
    assert "<i>" not in (run.folder / "report.html").read_text()
    assert json.loads(again.out)["accuracy"] == 1


def test_the_report_shows_mistakes(photos, tmp_path):
    zoo.train("vgg", data=photos, out=tmp_path, steps=1, lr=1e-9, split_sizes=(1, 0, 0), **TINY)
    page = (tmp_path / "report.html").read_text()
    assert "Confusion matrix" in page
    assert page.count("taken for") == 2 * page.count("image/png") == 24


def test_predict_gives_a_row_for_every_picture_in_order(run, photos, cli, tmp_path):
    np.savez("more.npz", images=[np.array(picture(2, np.random.default_rng(1)))] * 2)
    inputs = [photos / CLASSES[0], "gone.png", "more.npz"]
    ran = cli("predict", run.folder, *inputs, "--probabilities")
    rows = list(csv.DictReader(io.StringIO(ran.out)))
    assert [row["label_pred"] for row in rows] == [CLASSES[0]] * 30 + ["", ""] + [CLASSES[2]] * 2
    assert [bool(row["error"]) for row in rows] == [not row["confidence"] for row in rows]
    assert (rows[-1]["index"], rows[-1]["confidence"]) == ("1", rows[-1]["p_вниз"])
    assert "broken.jpg, gone.png" in ran.err
    assert "gone.png" in cli("predict", run.folder, "gone.png", "--strict", status=2).err


def test_a_picture_scores_the_same_in_any_form_and_company(run, tmp_path, capsys):
    model, one = zoo.load(run, device="cpu"), picture(1, np.random.default_rng(2))
    exif = Image.Exif()
    exif[0x0112] = 6
    one.rotate(90).save(sideways := tmp_path / "sideways.png", exif=exif)
    forms = [one, sideways, Image.open(sideways), np.array(one), np.array(one) / 255, "gone.png"]
    together = model.probabilities(forms)
    np.testing.assert_allclose(together[:-1], model.probabilities(one).repeat(5, 0), atol=1e-5)
    assert model.predict(forms) == [CLASSES[1]] * 5 + [None]
    assert "see gone.png" in capsys.readouterr().err
    assert model.predict(np.array(one)) == model.predict(np.array(one)[None]) == [CLASSES[1]]
    assert model.predict([]) == []
    assert model.batch(one).shape == (1, 3, 12, 12)
    with pytest.raises(InputError, match="one picture or three"):
        model.predict(np.zeros((3, 12, 12)))


def test_evaluate_warns_of_seen_pictures_and_refuses_unknown_classes(run, photos, cli, tmp_path):
    ran = cli("evaluate", run.folder, "--data", photos)
    assert "trained on 72 of the 90 pictures" in ran.err
    assert "broken.jpg" in ran.err
    shutil.copytree(photos / CLASSES[0], "new/other")
    assert "'other'" in cli("evaluate", run.folder, "--data", "new", status=2).err


def test_a_changed_picture_stops_a_resume_and_the_run_s_own_test(photos, cli, tmp_path):
    shutil.copytree(photos, "test")
    zoo.train("resnet", data=photos, test_data="test", out="run", steps=1, **TINY)
    assert json.loads(cli("evaluate", "run", "--json").out)["count"] == 90
    picture(0, np.random.default_rng(3)).save(tmp_path / "test" / CLASSES[0] / "1.tif")
    assert "moved or changed" in cli("evaluate", "run", status=2).err
    assert "--test-data is not" in cli("train", "resnet", "--resume", "--out", "run", status=2).err


def test_a_batch_depends_on_neither_its_shares_nor_the_steps_before(photos):
    config = settings.build(ResNetConfig, {"data": photos, "augment": "zoom", **TINY})
    first, second = (ImageTask(config, Setup(device=select("cpu"))) for _ in range(2))
    whole = [first.batch(step, Share())[0] for step in range(8)][7]
    shares = [second.batch(7, Share(number, 3))[0] for number in range(3)]
    np.testing.assert_array_equal(np.concatenate(shares), whole)


@pytest.mark.full
def test_a_folder_larger_than_memory_trains_to_the_same_weights(photos, tmp_path, monkeypatch):
    options = {"data": photos, "steps": 12, **TINY}
    zoo.train("resnet", out=tmp_path / "kept", **options)
    monkeypatch.setattr(images, "MAX_BYTES_IN_MEMORY", 5000)
    zoo.train("resnet", out=tmp_path / "streamed", **options)
    assert_same_run(tmp_path / "kept", tmp_path / "streamed")


def test_freezing_trains_only_the_last_layer_of_a_pruned_network(run, photos, tmp_path):
    pruned = checkpoint.read(run)
    pruned.learned["layout"]["stages"][1] = [[5, 11]]
    pruned.weights = checkpoint.link_arrays(ResNet(3, **pruned.learned["layout"]))
    pruned.write(start := tmp_path / "pruned.safetensors")
    for name in CLASSES[1:]:
        shutil.copytree(photos / name, tmp_path / "two" / name.replace("=", ""))
    options = {"data": tmp_path / "two", "out": tmp_path / "run", "steps": 2, "device": "cpu"}
    tuned = checkpoint.read(zoo.train("resnet", init=start, freeze=True, **options))
    changed = [
        k for k, array in tuned.weights.items() if not np.array_equal(array, pruned.weights[k])
    ]
    assert sorted(changed) == ["fc/W", "fc/b"]
    np.testing.assert_allclose(tuned.weights["fc/W"][1], pruned.weights["fc/W"][2], atol=0.02)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--image-size", 2], "--image-size must be at least 4"),
        (["--image-size", 8, 8, 8], "a height and a width"),
        (["--widths", 8, 8, "--depths", 1, 2, 3], "one for each of the 2 --widths"),
        (["--freeze"], "so give that too"),
        (["--data", "."], "No pictures were found"),
    ],
)
def test_bad_settings_are_refused_at_the_start(cli, flags, message):
    assert message in cli("train", "vgg", *flags, status=2).err


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((28, 28, 1), ((28,), "grey", False, "shift", "pooled")),
        ((32, 100, 3), ((32, 100), "rgb", True, "shift", "pooled")),
        ((600, 800, 3), ((128,), "rgb", True, "zoom", "imagenet")),
    ],
)
def test_settings_follow_from_the_pictures(shape, expected):
    config = settled(ResNetConfig(), [images.Item("", pixels=np.zeros(shape, np.uint8))])
    assert (config.image_size, config.color, config.flip, config.augment, config.stem) == expected


@pytest.mark.parametrize(("preset", "count"), [("resnet20", 272_474), ("vgg11", 9_228_362)])
def test_presets_have_the_published_sizes(preset, count):
    owner = ResNetConfig if "resnet" in preset else VGGConfig
    config = settings.build(owner, {"preset": preset, "image_size": 32})
    assert build_network(config, layout_of(config), 10).count_params() == count


@pytest.mark.parametrize("size", [(1, 1), (5, 13)])
def test_the_links_take_any_size_and_any_widths(size):
    x = image_batch(np.zeros((2, *size, 1), np.uint8))
    stages = [[(3, 5, 7), (2, 7)], [(4, 6)]]
    links = [
        ResNet(4, 1, stages=stages, stem=stem, stem_width=7, downsample="stride")
        for stem in ("plain", "pooled", "imagenet")
    ]
    for link in *links, VGG(4, 1, stages=[[3], [5, 2], [6]]):
        assert link(x).shape == (2, 4)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(imagenet, "cache_root", lambda: tmp_path)
    return tmp_path / "pretrained" / "timm"


def test_offline_the_message_says_what_to_put_where(cache, monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    folder = cache / "resnet18.a1_in1k"
    with pytest.raises(ZooError, match=r"resolve/\w+/model\.safetensors") as caught:
        zoo.load("timm/resnet18.a1_in1k")
    assert str(folder) in str(caught.value)
    folder.mkdir(parents=True)
    (folder / "model.safetensors").write_text("a login page")
    with pytest.raises(ZooError, match="not the published file"):
        zoo.load("timm/resnet18.a1_in1k")


# Every 125th logit of timm 1.0.32, on the test's input.
TIMM_S_LOGITS = {
    "resnet18": [-8.34917, -8.44678, -8.98455, -8.47751, -9.13357, -8.29997, -8.72749, -8.41316],
    "resnet50": [-8.61356, -5.97441, -8.68547, -8.49155, -7.94427, -8.56513, -6.57878, -6.98900],
}


@pytest.mark.full
@pytest.mark.parametrize(("network", "timm_s"), TIMM_S_LOGITS.items())
def test_imagenet_weights_match_timm_and_fine_tune(cache, photos, tmp_path, network, timm_s):
    """It downloads 47 and 102 MB."""
    name = f"timm/{network}.a1_in1k"
    model = zoo.load(name, device="cpu")
    with model.inference():
        y = model.link(np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32))
    np.testing.assert_allclose(chainer.as_array(y)[0, ::125], timm_s, rtol=0, atol=1e-4)
    assert (model.classes[1], len(set(model.classes))) == ("goldfish", 1000)
    options = {"image_size": 32, "epochs": 2, "freeze": True, "device": "cpu"}
    result = zoo.train("resnet", data=photos, init=name, out=tmp_path / "run", **options)
    assert result.metrics["accuracy"] > 0.8
    assert len(read_csv(result.folder / "test_predictions.csv")) == 9
