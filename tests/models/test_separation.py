"""Separating files and arrays, the losses and the scores."""

import json
import shutil
import tracemalloc
from pathlib import Path

import chainer
import librosa
import numpy as np
import pytest
import soundfile
from support import read_csv

import zoo
from zoo import checkpoint, ops
from zoo.datasets.stems import SAMPLE
from zoo.models import XUMX, OpenUnmix
from zoo.models.separation import losses, metrics, scoring
from zoo.models.separation.config import ImportOptions
from zoo.models.separation.open_unmix import convert

STORED = Path(__file__).parents[1] / "stored" / "peers"


def noise(*shape, level=0.1):
    return np.random.default_rng(0).normal(0, level, shape).astype(np.float32)


@pytest.fixture(scope="module")
def stereo(tmp_path_factory):
    """Drums, other and vocals at 8 kHz, with random weights."""
    path = tmp_path_factory.mktemp("stereo") / "model.safetensors"
    convert([STORED / "folder"], ImportOptions()).write(path)
    return path


def stems_in(folder):
    return {path.stem: soundfile.read(path, always_2d=True)[0] for path in Path(folder).iterdir()}


@pytest.mark.parametrize(("size", "hop", "length"), [(64, 16, 1000), (50, 21, 333), (32, 16, 17)])
@pytest.mark.filterwarnings("ignore:n_fft=")
def test_the_transforms_are_librosa_s(size, hop, length):
    signal = noise(2, length)
    expected = librosa.stft(signal, n_fft=size, hop_length=hop, pad_mode="reflect")
    spectrum = ops.stft(signal, size, hop).array
    np.testing.assert_allclose(spectrum.view("F")[..., 0].swapaxes(1, 2), expected, atol=1e-5)
    masks = np.abs(noise(*expected.shape, level=1))
    back = ops.istft(spectrum * masks.swapaxes(1, 2)[..., None], hop, length).array
    np.testing.assert_allclose(
        back, librosa.istft(masks * expected, hop_length=hop, length=length), atol=1e-5
    )


@pytest.mark.parametrize(
    ("rate", "channels", "subtype", "frames"),
    [
        (48_000, 2, "PCM_24", 50_001),
        (8000, 1, "PCM_16", 20_000),
        (44_100, 6, "PCM_16", 9999),
        (4000, 3, "FLOAT", 5),
        (11_025, 2, "PCM_U8", 1),
    ],
)
def test_stems_keep_the_input_s_form_and_add_up_to_it(rate, channels, subtype, frames, stereo, cli):
    soundfile.write("a.wav", noise(frames, channels), rate, subtype)
    cli("predict", stereo, "a.wav", "--chunk-seconds", 0.3)
    stems = stems_in("separated/a")
    assert sorted(stems) == ["drums", "other", "vocals"]
    info = soundfile.info("separated/a/other.wav")
    assert (info.samplerate, info.channels, info.subtype, info.frames) == (
        rate,
        channels,
        subtype,
        frames,
    )
    mixture = soundfile.read("a.wav", always_2d=True)[0]
    np.testing.assert_allclose(
        sum(stems.values()), mixture, rtol=0, atol=1e-7 * (subtype == "FLOAT")
    )


def test_chunks_join_without_a_seam(stereo):
    model, mixture = zoo.load(stereo), noise(12_345, 2)
    exact, joined = (
        model.predict(mixture, 8000, chunk_seconds=s, wiener=0)["vocals"] for s in (0, 0.7)
    )
    assert 0 < np.abs(joined - exact).max() < 0.1 * np.abs(exact).max()


@pytest.mark.full
def test_memory_does_not_grow_with_the_length(stereo, tmp_path):
    model, peaks = zoo.load(stereo), []
    for seconds in 1, 20, 80:
        soundfile.write(tmp_path / "a.wav", noise(8000 * seconds, 2), 8000)
        tracemalloc.start()
        model.predict_files([tmp_path / "a.wav"], tmp_path / "out", chunk_seconds=2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert soundfile.info(tmp_path / "out/a/vocals.wav").duration == seconds
    assert peaks[2] < 1.2 * peaks[1]


def test_a_loud_master_is_never_clipped(stereo, cli):
    loud = np.sign(noise(9000, 2)) * np.float32(0.999)
    soundfile.write("a.wav", loud, 8000, "PCM_16")
    cli("import", STORED / "folder" / "vocals.pth", "--out", "one.safetensors")
    command = "predict", "one.safetensors", "a.wav", "--wiener", 0
    assert "saved as floats" in cli(*command).err
    stems = stems_in("separated/a")
    assert np.abs(stems["vocals"]).max() > 1
    np.testing.assert_allclose(sum(stems.values()), loud, atol=1e-4)
    said = cli(*command, "--format", "flac", "--out", "flac").err
    gain = 10 ** (-float(said.partition("turned down by ")[2].split()[0]) / 20)
    for name, samples in stems_in("flac/a").items():
        np.testing.assert_allclose(samples, gain * stems[name], atol=2e-3)


def test_lossy_files_and_chosen_stems(stereo, cli):
    soundfile.write("a.ogg", noise(9000, 2), 22_050)
    cli("predict", stereo, "a.ogg", "--stems", "Vocals")
    assert sorted(stems_in("separated/a")) == ["rest", "vocals"]
    assert soundfile.info("separated/a/rest.wav").subtype == "FLOAT"
    cli("predict", stereo, "a.ogg")
    assert len(stems_in("separated/a")) + 1 == len(stems_in("separated/a-2"))
    cli("predict", stereo, "a.ogg", "--format", "mp3", "--out", "mp3")
    assert stems_in("mp3/a")["drums"].shape == (9000, 2)
    assert (
        "Did you mean vocals?" in cli("predict", stereo, "a.ogg", "--stems", "vocal", status=2).err
    )
    soundfile.write("b.wav", noise(99, 3), 8000)
    assert "MP3 cannot hold" in cli("predict", stereo, "b.wav", "--format", "mp3", status=2).err


def test_a_stem_named_rest_does_not_lend_the_others_a_wrong_name(stereo):
    model = zoo.load(stereo)
    first, second, _ = model.stems
    model.checkpoint.learned["stems"] = [first, second, "rest"]
    stems = model.predict(noise(900, 2), 22_050, stems="rest")
    assert list(stems) == ["rest", f"{first}+{second}"]


def test_inputs_of_one_name_keep_apart_and_a_bad_one_stops_no_other(stereo, cli):
    for number, name in enumerate(["in/x/a.wav", "in/y/a.wav", "in/y/a.flac", "a.wav"], 1):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(name, noise(100 * number), 8000)
    Path("in/empty.wav").touch()
    soundfile.write("in/none.wav", noise(0), 8000)
    said = cli("predict", stereo, "in", "--out", "in/out", status=2).err
    assert all(
        words in said for words in ["empty.wav is empty", "none.wav holds no samples", "2 of 5"]
    )
    for _ in range(2):
        cli("predict", stereo, "a.wav", "--out", "in/out")
    lengths = {path.name: len(stems_in(path)["drums"]) for path in Path("in/out").iterdir()}
    assert lengths == {"a": 100, "a-2": 300, "a-3": 200, "a-4": 400}


def test_a_stem_s_name_is_never_a_path(stereo, cli):
    saved = checkpoint.read(stereo)
    saved.learned["stems"] = ["../../up", "/root", "a:b"]
    saved.write(Path("odd.safetensors"))
    soundfile.write("a.wav", noise(99), 8000)
    cli("predict", "odd.safetensors", "a.wav")
    assert sorted(stems_in("separated/a")) == ["_.._up", "_root", "a_b"]


@pytest.mark.parametrize("shape", [(700,), (700, 2), (2, 700), (700, 1)])
def test_arrays_come_back_in_their_own_shape_and_silence_stays_silent(shape, stereo):
    model, mixture = zoo.load(stereo), noise(*shape)
    np.testing.assert_allclose(sum(model.predict(mixture, 12_000).values()), mixture, atol=1e-6)
    assert not np.any([*model.predict(0 * mixture, 12_000).values()])
    with pytest.raises(zoo.InputError, match="predict_files"):
        model.predict("song.mp3", 12_000)


def test_only_x_umx_s_branches_hear_each_other():
    x = np.abs(noise(1, 1, 6, 9))
    for kind, is_bridged in (OpenUnmix, False), (XUMX, True):
        link = kind(bins=9, hidden_size=4)
        link.cleargrads()
        chainer.functions.sum(link(x)[:, 0] ** 2).backward()
        other = link.branches[1]
        assert other.layer1.W.grad.any() == other.lstm[0].W_x.grad.any() == is_bridged


def test_the_losses_follow_their_equations_over_all_fourteen_sums():
    truth, estimates = noise(2, 3, 4, 2, 50).astype(float)
    sums = losses.stem_sums(4, True)
    assert len(sums) == 14
    y, guess = (
        np.einsum("kj,bjcn->bkcn", sums, each).reshape(3, 14, -1) for each in (truth, estimates)
    )
    x = truth.sum(axis=1).reshape(3, 1, -1)

    def dot(a, b):
        return (a * b).sum(axis=2)

    def cosine(a, b):
        return dot(a, b) / np.sqrt(dot(a, a) * dot(b, b))

    share = dot(y, y) / (dot(y, y) + dot(x - y, x - y))
    expected = {
        losses.weighted_cosine: 1
        - share * cosine(y, guess)
        - (1 - share) * cosine(x - y, x - guess),
        losses.squared_error: np.square(y - guess).mean(axis=2),
        losses.error_level: 10 * np.log10(1 + dot(y - guess, y - guess) / (1e-3 * dot(x, x))),
    }
    for loss, values in expected.items():
        assert loss(chainer.Variable(estimates), truth, sums).item() == pytest.approx(
            values.mean(1).sum()
        )
        silent = chainer.Variable(np.zeros(truth.shape, np.float32))
        loss(silent, silent.array, sums).backward()
        assert np.isfinite(silent.grad).all()


def test_sdr_is_museval_s_and_si_sdr_follows_its_equation():
    stored = np.load(STORED / "expected.npz")
    truth, estimates = stored["truth"].astype(float), stored["estimates"].astype(float)
    tally = metrics.Tally(2, 200, truth.shape[1])
    for own in np.split(np.arange(truth.shape[1]), [70, 601]):
        tally.add(truth.sum(axis=0)[own], estimates[:, own], truth[:, own])

    def si_sdr(estimate, s):
        target = s * np.vdot(estimate, s) / np.vdot(s, s)
        return 10 * np.log10(np.square(target).sum() / np.square(estimate - target).sum())

    ours = np.array([si_sdr(*both) for both in zip(estimates, truth, strict=True)])
    gained = ours - [si_sdr(truth.sum(axis=0), s) for s in truth]
    np.testing.assert_allclose(tally.scores(), [stored["sdr"], ours, gained], atol=1e-6)


def test_a_silent_stem_is_left_out_and_counted(stereo, cli):
    for track, level in ("sung", 0.1), ("instrumental", 0):
        Path("data", track).mkdir(parents=True)
        soundfile.write(f"data/{track}/vocals.wav", noise(9000, level=level)[::-1], 8000)
        soundfile.write(f"data/{track}/accompaniment.wav", noise(9000), 8000)
    assert "--per-track a name" in cli("evaluate", stereo, "--per-track", "a.xlsx", status=2).err
    ran = cli("evaluate", stereo, "--data", "data", "--json", "--per-track", "each.csv")
    scores = json.loads(ran.out)
    assert (scores["count"], scores["count/vocals"], scores["count/accompaniment"]) == (2, 1, 2)
    assert "drums + other against accompaniment" in ran.err
    assert "left out of the averages: 1 stem" in ran.err
    rows = {(row["track"], row["stem"]): row["sdr"] for row in read_csv("each.csv")}
    assert rows["instrumental", "vocals"] == ""
    assert float(rows["sung", "vocals"]) == pytest.approx(scores["sdr/vocals"], abs=1e-4)
    assert scoring.paired(["drums", "other", "vocals"], ["other", "vocals"])[0].estimated == [1, 0]
    with pytest.raises(zoo.InputError, match="Name the data's stems"):
        scoring.paired(["a", "b"], ["c", "d"])


@pytest.mark.parametrize("model", ["umx", pytest.param("x-umx", marks=pytest.mark.full)])
def test_it_learns_from_clips_and_reports_what_it_did(model, cli):
    for path in SAMPLE.glob("*/*.ogg"):
        Path("clips", path.stem).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("clips", path.stem, f"{path.parent.name}.ogg"))
    settings = {"sample_rate": 2000, "seconds": 0.5, "hidden_size": 32, "layers": 1, "lr": 0.01}
    run = zoo.train(model, data="clips", steps=150, out="run", **settings)
    assert run.metrics["si_sdr_improvement/speech"] > 1
    assert json.loads(cli("evaluate", "run", "--json").out) == run.metrics
    assert "flatter" in cli("evaluate", "run", "--data", "clips").err
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert page.count("<audio") == page.count("speech, separated</div>") * 5 / 2 == 5


def test_the_shipped_weights_hold_their_score_and_say_what_they_are_for(cli):
    """The sample's two speakers are among those that it learned from."""
    assert zoo.load("speech").evaluate(SAMPLE)["si_sdr_improvement/speech"] > 5.4
    assert "not for songs" in cli("predict", "speech", SAMPLE / "00" / "speech.ogg").err
    assert sorted(stems_in("separated/speech")) == ["background", "speech"]


@pytest.mark.parametrize("loss", [losses.weighted_cosine, losses.squared_error, losses.error_level])
def test_a_silent_stem_leaves_the_loss_finite(loss):
    truth, estimates = noise(3, 2, 2, 50), chainer.Variable(noise(3, 2, 2, 50))
    truth[:, 0] = 0
    (total := loss(estimates, truth, losses.stem_sums(2, True))).backward()
    assert np.isfinite(total.array)
    assert np.isfinite(estimates.grad).all()
