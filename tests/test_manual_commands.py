"""Each page's commands, run in order for a few steps, on files saved as people save them."""

import gzip
import shutil
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
import soundfile
from manual import PAGES, ROOT, commands
from PIL import Image

from zoo.cli.main import main

pytestmark = pytest.mark.full
SAMPLES = ROOT / "datasets" / "samples"
# For what would be downloaded, needs a card or takes long.
STAND_INS = {"umxhq": "speech", "vocals": "speech", "cifar10": "photos", "gpu": "cpu", "500": "20"}
QUICK = {"sngan": ["--scored-by", "pixels"], "singan": ["--image-size", "40"]}
# What a page takes to have been done already.
EARLIER = {
    "tools": ["train resnet --data photos --out runs/mine"],
    "training": ["train ggnn --data my.csv --out runs/mine"],
}


def unpacked(name):
    return gzip.decompress((SAMPLES / name).read_bytes()).decode()


def save_as_on_windows(text, *names, encoding="utf-8-sig"):
    for name in names:
        Path(name).write_text(text, encoding=encoding, newline="\r\n")


def make_tables_and_texts(sample_rows):
    rows = [f"{row['smiles']};{row['log_solubility'].replace('.', ',')}" for row in sample_rows]
    save_as_on_windows("\n".join(["Assay 7;", "", "SMILES;logS", *rows, ";"]), "my.csv", "new.csv")
    save_as_on_windows("CCO ethanol\n\nc1ccccc1O phenol\n", "library.smi", "hits.smi")
    save_as_on_windows(unpacked("english.txt.gz")[:40_000], "book.txt", "letters.txt", "other.txt")
    save_as_on_windows("The plot is fine.\nA dull film\n", "sentences.txt", "new.txt")
    save_as_on_windows("Graz\nLeeds\nLyon\n", "towns.txt")
    save_as_on_windows(unpacked("reviews.trees.gz"), "trees.txt")
    save_as_on_windows(unpacked("reviews.tsv.gz"), "reviews.csv", "more.csv", encoding="utf-16")


def make_pictures():
    with np.load(SAMPLES / "digits.npz") as digits:
        pictures, labels = (digits[name][:120] for name in digits.files[:2])
    for at, (pixels, label) in enumerate(zip(pictures, labels, strict=True)):
        (folder := Path("photos", f"Class {label % 3}")).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(pixels.squeeze()).resize((32 + at % 5, 32))
        picture.save(folder / f"IMG {at}.{'JPG' if at % 2 else 'png'}")
        (folder / "Thumbs.db").write_bytes(b"\0")
    for name in "new_photos", "other_photos":
        shutil.copytree("photos", name)
    picture.save("odd.jpg")
    Image.open(SAMPLES / "pebbles.png").convert("RGB").save("beach.jpg")
    assert main(["synth", "--out", "meters", "--count", "40", "--pattern", "[0-9]{5}"]) == 0
    assert main(["synth", "--out", "scenes", "--count", "40", "--regions", "2"]) == 0
    shutil.copytree("scenes", "new")
    Path("my_fonts").mkdir()
    shutil.copy(Path(mpl.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), "my_fonts")


def make_sounds():
    for name in "stems", "other_stems":
        shutil.copytree(SAMPLES / "stems", name)
    samples, rate = soundfile.read(SAMPLES / "stems" / "00" / "speech.ogg")
    Path("album").mkdir()
    for name in "song.mp3", "interview.wav", "album/01 First.flac":
        soundfile.write(name, np.c_[samples, samples], rate)


@pytest.fixture(scope="module")
def files(tmp_path_factory, sample_rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("files"))
        make_tables_and_texts(sample_rows)
        make_pictures()
        make_sounds()
    return folder


def shortened(words):
    words = [STAND_INS.get(word, word) for word in words]
    for at, word in reversed(list(enumerate(words))):
        if word == "--minutes" or (word == "--init" and words[at + 1].startswith("timm/")):
            del words[at : at + 2]
    return [*words, "--steps", "4", *QUICK.get(words[1], [])] if words[0] == "train" else words


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_its_commands_run(page, files, cli, tmp_path):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    if page.stem == "text-classifiers":
        shutil.copy("more.csv", "new.csv")
    if page.stem == "ocr-files":  # It draws them itself.
        shutil.rmtree("scenes")
    for words in [*map(str.split, EARLIER.get(page.stem, [])), *commands(page)]:
        cli(*shortened(words))
