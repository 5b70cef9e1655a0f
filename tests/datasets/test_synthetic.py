"""Synthetic text."""

import re
from pathlib import Path
from random import Random

import matplotlib as mpl
import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import read_csv

from zoo.datasets.synthetic.drawing import Style, draw_all
from zoo.datasets.synthetic.fonts import Fonts
from zoo.datasets.synthetic.lettering import letter
from zoo.datasets.synthetic.patterns import Pattern
from zoo.datasets.synthetic.seven_segment import draw_display
from zoo.datasets.synthetic.texts import Texts
from zoo.datasets.synthetic.warps import warped
from zoo.errors import InputError

FONTS = Path(mpl.get_data_path(), "fonts", "ttf")


@pytest.mark.parametrize(
    "pattern", [r"^[A-Z]{2}-\d{3,5}$", r"(ab|c)+\.?[^a-z]", r"\w\s.[α-ω]*", "(?:x{2}){2}"]
)
def test_texts_match_their_pattern(pattern):
    own, rng = Pattern(pattern), Random(0)
    texts = [own.draw(rng) for _ in range(200)]
    assert all(re.fullmatch(pattern, text) for text in texts)
    assert set("".join(texts)) <= own.characters


@pytest.mark.parametrize("pattern", ["[", r"(a)\1", "a{999999}", "((){9999}){9999}", r"\n", "^"])
def test_a_pattern_that_cannot_be_drawn_is_refused(pattern):
    with pytest.raises(InputError, match="--pattern"):
        Pattern(pattern)


def test_a_font_is_never_used_for_a_glyph_that_it_lacks(capsys):
    latin, wide, symbols = (FONTS / f"{name}.ttf" for name in ("cmss10", "DejaVuSans", "cmex10"))
    texts = Texts(["abc", "жук", "汉"], None, [latin, wide, symbols], 0)
    used = {pair for order in texts.orders("", 200, None, False) for pair in order.texts}
    assert used == {("abc", str(latin)), ("abc", str(wide)), ("жук", str(wide))}
    assert "'汉' are left out" in capsys.readouterr().err
    with pytest.raises(InputError, match="No font has the characters '汉'"):
        Texts(["汉"], None, [], 0)


def test_a_damaged_font_is_named(tmp_path, capsys):
    (tmp_path / "bad.ttf").write_bytes(b"not a font")
    assert len(Fonts([tmp_path, FONTS / "cmss10.ttf"], "a").files) == 1
    assert "bad.ttf" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(30))
def test_the_band_holds_the_ink_closely(seed):
    rng = Random(seed)
    ink, band, _ = warped(letter("HHHHHHH", str(FONTS / "DejaVuSans.ttf"), 0, rng), 96, 8, rng)
    mask = Image.new("L", ink.size)
    ImageDraw.Draw(mask).polygon((np.r_[band[0], band[1, ::-1]] * ink.size).ravel().tolist(), 1)
    ink, mask = np.asarray(ink) / 255, np.asarray(mask)
    assert (ink * mask).sum() > 0.97 * ink.sum()
    assert (ink * mask).sum() > 0.2 * mask.sum()


def test_an_eight_lights_seven_segments_and_a_one_two():
    one, eight = ((np.asarray(draw_display(digit, 60, Random(1))) > 128).sum() for digit in "18")
    assert eight / one == pytest.approx(3.5, rel=0.2)


def test_a_picture_depends_on_its_order_alone():
    orders = Texts(["word", "two words"], r"\d{3}", [], 0.5).orders("key", 40, None, True)
    together = draw_all(Style(48, None, 3, 1), orders)
    alone = draw_all(Style(48, None, 3, 1), orders[-1:])
    assert together[-1].picture.tobytes() == alone[0].picture.tobytes()
    assert len({each.picture.tobytes() for each in together}) == 40


def test_synth_writes_scenes_labelled_from_left_to_right(cli, tmp_path):
    flags = "--count", 30, "--regions", 3, "--pattern", "[a-z]{2}", "--image-size", 64, 128
    cli("synth", "--out", "set", *flags)
    lines = dict(line.split("\t") for line in Path("set/labels.tsv").read_text().splitlines())
    assert {len(label.split()) for label in lines.values()} == {1, 2, 3}
    for name, label in lines.items():
        own = [row for row in read_csv("set/regions.csv") if row["file"] == name]
        own.sort(key=lambda row: int(row["left"]) + int(row["right"]))
        assert [row["text"] for row in own] == label.split()
        assert Image.open(f"set/{name}").size == (128, 64)
    assert "is there already" in cli("synth", "--out", "set", status=2).err
    cli("synth", "--out", "again", *flags)
    assert Path("again/images/29.png").read_bytes() == Path("set/images/29.png").read_bytes()
