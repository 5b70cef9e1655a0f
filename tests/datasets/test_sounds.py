"""Sound files, and folders of stems."""

import re

import av
import numpy as np
import pytest
import soundfile

from zoo.datasets import ffmpeg, sounds, stems
from zoo.datasets.remix import Recipe, Remixer
from zoo.datasets.splits import TEST, TRAIN, VALID
from zoo.datasets.stem_folders import list_entries
from zoo.errors import InputError

RATE = 16_000


def chirp(frames=RATE, channels=1, pitch=200, rate=RATE):
    time = np.arange(frames)[:, None] / rate
    return (
        0.3 * np.sin(2 * np.pi * (pitch + 50 * np.arange(channels)) * time * (1 + time))
    ).astype("f")


def write(path, samples=None, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, chirp(400) if samples is None else samples, rate, **options)
    return path


def encode(path, streams, codec="aac", rate=RATE, options=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options=options) as file:
        own = [file.add_stream(codec, rate, layout="stereo") for _ in streams]
        for stream, samples in zip(own, streams, strict=True):
            frame = av.AudioFrame.from_ndarray(samples.T.copy(), "fltp", "stereo")
            frame.sample_rate, frame.pts = rate, 0
            file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def whole(sound):
    return np.concatenate(list(sound.blocks()))


def tracks_of(folder, **options):
    return stems.read_tracks(list_entries(folder), 2, **options)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "m4a"])
def test_every_format_lines_up_and_seeks(suffix, tmp_path):
    samples, path = chirp(50_000, 2), tmp_path / f"é x.{suffix}"
    sound = sounds.open_sound(encode(path, [samples]) if suffix == "m4a" else write(path, samples))
    read = whole(sound)
    assert (sound.rate, sound.channels, read.shape) == (RATE, 2, samples.shape)
    assert np.std(read - samples) < 0.02
    for start in 0, 777, 31_234, 49_950:
        expected = sounds.fitted(read[start:].T, 100).T
        np.testing.assert_allclose(sound.read(start, 100), expected, atol=2e-3)


def test_an_mp3_lines_up_behind_cover_art_and_a_wrong_name(tmp_path):
    samples = chirp(30_000, 2)
    picture = b"\0image/jpeg\0\3\0" + b"\xff\xfb\x90\0" * 4000
    frame = b"APIC" + len(picture).to_bytes(4, "big") + b"\0\0" + picture
    size = bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0))
    mp3 = encode(tmp_path / "a.mp3", [samples], "mp3", options={"id3v2_version": "0"}).read_bytes()
    (tmp_path / "song.wav").write_bytes(b"ID3\3\0\0" + size + frame + mp3)
    read = whole(sounds.open_sound(tmp_path / "song.wav"))
    assert read.shape == samples.shape
    assert np.std(read - samples) < 0.02


def test_an_mp3_that_does_not_say_its_length_is_read_to_its_end(tmp_path):
    """Its first frame is large, so a guess from the bit rate falls far short."""
    samples = np.zeros((10 * RATE, 1), "f")
    samples[:RATE] = np.random.default_rng(0).normal(0, 0.2, (RATE, 1))
    data = write(
        tmp_path / "a.mp3", samples, bitrate_mode="VARIABLE", compression_level=0
    ).read_bytes()
    (tmp_path / "bare.mp3").write_bytes(data[data.index(data[:2], 200) :])
    assert len(whole(sounds.open_sound(tmp_path / "bare.mp3"))) >= len(samples)


def test_without_the_extra_an_m4a_names_the_mend(tmp_path, monkeypatch):
    path = encode(tmp_path / "a.m4a", [chirp(2000, 2)])
    monkeypatch.setattr(ffmpeg, "is_installed", lambda: False)
    with pytest.raises(InputError, match=r"(?s)needs the ffmpeg extra.*install av"):
        sounds.open_sound(path)


def test_a_playlist_is_not_followed(tmp_path):
    write(tmp_path / "other.wav")
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(InputError, match="not a sound file"):
        sounds.open_sound(tmp_path / "list.m4a")


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "m4a"])
def test_a_damaged_file_is_read_or_gets_our_own_error(suffix, tmp_path):
    path, rng = tmp_path / f"a.{suffix}", np.random.default_rng(0)
    data = (
        encode(path, [chirp(4000, 2)]) if suffix == "m4a" else write(path, chirp(4000))
    ).read_bytes()
    refused = 0
    for _ in range(40):
        damaged = np.frombuffer(data, np.uint8)[
            : rng.choice([None, rng.integers(1, len(data))])
        ].copy()
        damaged[rng.integers(min(len(damaged), 200), size=3)] = rng.integers(256, size=3)
        path.write_bytes(damaged)
        try:
            assert all(block.ndim == 2 for block in sounds.open_sound(path).blocks())
        except InputError as error:
            refused += str(path) in str(error)
    assert refused


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("a/vocals a/drums b/Vocals b/DRUMS", {"a": "drums vocals", "b": "drums vocals"}),
        ("vocals drums", {".": "drums vocals"}),
        ("vocals/Help drums/Help", {"Help": "drums vocals"}),
        (
            "x/H_(Vox) x/H_(Bass) x/H y/M-1-Vox y/M-1-Bass",
            {"x": "bass mixture vox", "y": "bass vox"},
        ),
        ("speech/anna/0 noise/car/0", {"noise/car/0.wav": "noise", "speech/anna/0.wav": "speech"}),
        ("set/train/a/s1 set/train/a/mix set/tt/b/s1", {"train/a": "mixture s1", "tt/b": "s1"}),
        ("clean_trainset_28spk_wav/p1 noisy_trainset_28spk_wav/p1", {"train/p1": "clean mixture"}),
        ("dev/s1/a dev/s2/a dev/mix_both/a dev/mix_clean/a", {"dev/a": "s1 s2"}),
        ("a/bass a/drums a/other a/accompaniment", {"a": "bass drums other"}),
        ("a/mix a/vocals", {"a": "mixture vocals"}),
        ("x/x_bass x/x_vox y/y-bass y/y-vox", {"x": "bass vox", "y": "bass vox"}),
        ("clean/1 clean/2 noisy/1 noisy/2", {"1": "clean mixture", "2": "clean mixture"}),
        (
            "speech/a speech/p/b noise/c",
            {"noise/c.wav": "noise", "speech/a.wav": "speech", "speech/p/b.wav": "speech"},
        ),
        ("s/1 s/2 n/1 n/2", {"n/1.wav": "n", "n/2.wav": "n", "s/1.wav": "s", "s/2.wav": "s"}),
    ],
)
def test_layouts_are_recognised(files, expected, tmp_path):
    for name in files.split():
        write(tmp_path / f"{name}.wav")
    (tmp_path / "notes.txt").write_text("not a sound")
    assert {each.name: " ".join(sorted(each.files)) for each in list_entries(tmp_path)} == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("", "holds no sound files"),
        ("a/vocals b/vocals", "1 stem"),
        (
            "a/vocals a/bass b/vocals b/bass c/vocal c/bass",
            "c has 'vocal' where others have 'vocals'",
        ),
        ("a/mix a/mixture a/vocals", "are both 'mixture'"),
        ("loose speech/a noise/b", "outside any folder: loose.wav"),
        ("a/mix a/bass a/drums a/vocals b/mix b/bass", "b has a mixture, but lacks drums, vocals"),
    ],
)
def test_a_doubtful_layout_is_refused(files, message, tmp_path):
    for name in files.split():
        write(tmp_path / f"{name}.wav")
    with pytest.raises(InputError, match=message):
        tracks_of(tmp_path)


def test_musdb_in_both_forms_has_its_parts_and_stems(tmp_path):
    order = ["drums", "bass", "other", "vocals"]
    own = {name: chirp(6000, 2, 200 + 90 * n) / 2 for n, name in enumerate(order)}
    own = {"mixture": sum(own.values()), **own}
    for song in "train/A", "train/Leaf - Summerghost", "test/B":
        encode(tmp_path / "mp4" / f"{song}.stem.mp4", own.values())
        for name, samples in own.items():
            write(tmp_path / "hq" / song / f"{name}.wav", samples)
    for form in "mp4", "hq":
        tracks = tracks_of(tmp_path / form, strict=True)
        assert [track.part for track in tracks] == [TEST, TRAIN, VALID]
        for name in order:
            assert np.std(tracks[0].stems[name].read(0, 6000, RATE, 2).T - own[name]) < 0.02


def test_uneven_stems_are_mended_with_a_notice_or_refused(tmp_path, capsys):
    broken = chirp()
    broken[5] = np.nan
    write(tmp_path / "a/bass.wav", broken, subtype="FLOAT")
    write(tmp_path / "a/vocals.wav", chirp(11_025, 2, rate=22_050), 22_050)
    write(tmp_path / "b/bass.wav", chirp())
    first, second = tracks_of(tmp_path)
    said = capsys.readouterr().err
    for words in (
        "not finite: .*bass.wav",
        "in length: a",
        "in sample rate: a",
        r"missing: b \(vocals\)",
    ):
        assert re.search(words, said)
    assert np.isfinite(first.mixture.read(0, RATE, RATE, 1)).all()
    vocals = first.stems["vocals"].read(1234, 8000, RATE, 2).T
    np.testing.assert_allclose(vocals[:6000], chirp(7234, 2)[1234:], atol=1e-3)
    assert not vocals[7500:].any()
    assert not second.stems["vocals"].read(0, 99, RATE, 1).any()
    with pytest.raises(InputError, match="leave out --strict"):
        tracks_of(tmp_path, strict=True)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg", "w64", "rf64"])
def test_a_truncated_stem_is_refused_by_name(suffix, tmp_path):
    write(tmp_path / "a/bass.wav", chirp(4 * RATE))
    path = write(tmp_path / f"a/vocals.{suffix}", chirp(4 * RATE))
    path = path.rename(path.with_suffix(".wav"))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=r"vocals\.wav .*(damaged|cut short)"):
        tracks_of(tmp_path)


@pytest.mark.parametrize("layout", ["{n}/{stem}", "{stem}/{stem}{n}"])
def test_batches_follow_the_step_and_are_the_same_by_seeking(layout, tmp_path, monkeypatch):
    for n in range(3):
        for stem, pitch in ("low", 100), ("high", 2000):
            write(
                tmp_path / f"{layout.format(n=n, stem=stem)}.flac", chirp(900 * (n + 1), 2, pitch)
            )

    def batch(step):
        recipe = Recipe(RATE, 2, 1500, remix=0.5, speed=0.2, seed=0)
        return Remixer(tracks_of(tmp_path), ["high", "low"], recipe).batch(step, 6)

    held = batch(3)
    assert (held.shape, held.dtype) == ((6, 2, 2, 1500), np.float32)
    pitches = np.abs(np.fft.rfft(held)).argmax(axis=-1) * RATE / 1500
    assert pitches[:, 0].min() > 1500 > 400 > pitches[:, 1].max()
    assert not np.allclose(batch(4), held)
    monkeypatch.setattr(stems, "_MOST_HELD", 1)
    np.testing.assert_array_equal(batch(3), held)


@pytest.mark.parametrize("suffix", ["wav", "mp3", "ogg"])
def test_joined_files_are_never_read_in_part(suffix, tmp_path):
    parts = [write(tmp_path / f"{n}.{suffix}", chirp(4 * RATE)).read_bytes() for n in range(2)]
    (tmp_path / "both").write_bytes(b"".join(parts))
    with pytest.raises(InputError, match="more sound than its header says"):
        sounds.open_sound(tmp_path / "both")


def test_an_mp3_that_does_not_say_its_length_takes_only_its_share_of_memory(tmp_path, monkeypatch):
    path = write(tmp_path / "a/bass.mp3", chirp(), bitrate_mode="VARIABLE", compression_level=0)
    data = path.read_bytes()
    path.write_bytes(data[data.index(data[:2], 200) :])
    assert not sounds.open_sound(path).frames
    write(tmp_path / "a/vocals.wav", chirp())
    for room, held in (3 * RATE, 2), (RATE // 2, 0):
        monkeypatch.setattr(stems, "_MOST_HELD", room)
        assert sum(file.samples is not None for file in tracks_of(tmp_path)[0].files) == held
