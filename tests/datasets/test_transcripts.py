"""Pictures with their text, as people save them."""

import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import write_csv

from zoo.datasets.alphabet import Alphabet, folded, frames_needed, left_to_right
from zoo.datasets.image_lists import ListOptions
from zoo.datasets.see_files import SEEOptions
from zoo.datasets.text_pictures import Canvas, TextPictures, decode_all
from zoo.datasets.transcripts import list_transcribed
from zoo.datasets.word_lists import read_words
from zoo.errors import InputError
from zoo.models.ocr import data
from zoo.models.ocr.config import SEEConfig

LABELS = ["007", "NA", "None", 'say "hi", 1,5', "汉 字", "=1+1", "#5", "1e3"]
AS_TEXT = ListOptions(as_text=True)
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.fixture
def folder(tmp_path):
    for number in range(len(LABELS)):
        Image.new("L", (60, 20), 10 * number).save(tmp_path / f"{number}.png")
    return tmp_path


def read(path, options=AS_TEXT, **see):
    return list_transcribed(path, options, SEEOptions(**see))


def labels(path, **see):
    return [item.problem or item.label for item in read(path, **see)]


def rows():
    return [(f"{number}.png", label) for number, label in enumerate(LABELS)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_tsv_keeps_its_labels_as_text(folder, encoding, ending):
    text = "".join(f"{name}\t{label}{ending}{ending}" for name, label in rows())
    (folder / "labels.tsv").write_bytes(text.encode(encoding))
    assert labels(folder) == LABELS


def test_so_does_a_csv_of_any_name(folder):
    write_csv(folder / "readings.csv", ["id", "Image", "Reading"], [(9, *row) for row in rows()])
    assert labels(folder) == LABELS
    write_csv(folder / "other.csv", ["file", "text"], rows())
    with pytest.raises(InputError, match=r"several lists: other\.csv, readings\.csv"):
        read(folder)


def test_a_sheet_keeps_the_zeros_that_it_shows(folder):
    book = openpyxl.Workbook()
    for row in ("file", "text"), ("0.png", 7), ("1.png", 42), ("2.png", 12.5), ("3.png", 0.125):
        book.active.append(row)
    book.active["B2"].number_format = "00000"
    book.active["B4"].number_format = book.active["B5"].number_format = "000.00"
    book.save(folder / "labels.xlsx")
    assert labels(folder) == ["00007", "42", "012.50", "0.125"]


def test_text_files_beside_the_pictures(folder):
    for name, label in rows()[:-2]:
        (folder / name).with_suffix(".gt.txt").write_bytes(f"\ufeff{label}\r\n".encode())
    (folder / "6.png.GT.TXT").write_text("two\nlines\n")
    assert labels(folder) == [*LABELS[:-2], "a label of several lines", "no label"]


def test_pictures_without_text_get_the_mend(folder):
    with pytest.raises(InputError, match=r"labels\.tsv.*\.gt\.txt"):
        read(folder)


def test_a_list_for_each_part(folder):
    for name, own in ("train", rows()[:5]), ("test", rows()[5:]):
        write_csv(folder / f"{name}.csv", ["file", "text"], own)
    assert sorted(item.part for item in read(folder)) == [0] * 5 + [2] * 3


@pytest.mark.parametrize(
    ("first", "second"),
    [("train.csv", "test/labels.csv"), ("labels.csv", "test.csv"), ("rec_train.txt", "test.txt")],
)
def test_the_parts_lists_may_differ_in_name_and_depth(folder, first, second):
    (folder / "test").mkdir()
    for name, own in (first, rows()[:3]), (second, rows()[6:]):
        write_csv(folder / name, ["file", "text"], [(folder / file, text) for file, text in own])
    assert sorted(item.part or 0 for item in read(folder)) == [0, 0, 0, 2, 2]


def test_only_a_column_that_could_be_text_is_taken_unasked(folder):
    write_csv(folder / "labels.csv", ["file", "category", "serial"], [("0.png", "gas", "0042")])
    with pytest.raises(InputError, match="--label-column"):
        read(folder)


def test_a_table_never_silently_overrides_side_files_and_they_have_no_columns(folder):
    (folder / "0.gt.txt").write_text("foo")
    with pytest.raises(InputError, match="has no columns"):
        read(folder, ListOptions(group_column="meter"))
    write_csv(folder / "metadata.csv", ["file", "camera"], [("0.png", "Nikon")])
    with pytest.raises(InputError, match=r"another in metadata\.csv"):
        read(folder)


def test_icdar_s_escapes_a_comma_in_a_path_and_a_spreadsheet_s_marks(folder, capsys):
    (folder / "gt.txt").write_text('0.png, "\\"so\\""\n1.png, "a\\\\b, 5\\""\n')
    assert labels(folder / "gt.txt") == ['"so"', 'a\\b, 5"']
    (folder / "2.png").rename(folder / "a,2.png")
    (folder / "list.tsv").write_text("0.png\tx\na,2.png\t1.23457E+15\n")
    assert labels(folder / "list.tsv") == ["x", "1.23457E+15"]
    assert "changed by a spreadsheet" in capsys.readouterr().err


def test_see_s_ground_truth_and_curriculum(folder):
    (folder / "easy.csv").write_text("1\t3\n0.png\t1\t10\t0\n")
    (folder / "hard.csv").write_text(
        "2\t3\r\n1.png\t1\t2\t0\t7\t0\t0\r\n2.png\t0\t0\t0\t0\t0\t0\r\n3.png\t1\t2\r\n"
        "4.png\t1\t2\t0\t77\t0\t0\r\n"
    )
    with pytest.raises(InputError, match="--char-map"):
        read(folder / "easy.csv")
    points = {0: 9250, **{n: ord(str(n % 10)) for n in range(1, 11)}}
    (folder / "svhn_char_map.json").write_text(json.dumps(points))
    found = labels(folder / "hard.csv")
    assert found[:2] == ["12 7", ""]
    assert "line 4" in found[2]
    assert "no class 77" in found[3]
    (folder / "spaced.csv").write_text("2\t2\n0.png\t1 2 3 0\n")
    assert labels(folder / "spaced.csv") == ["12 3"]
    assert labels(folder / "easy.csv", blank_label=10) == ["1"]
    levels = [{"train": "easy.csv", "validation": "easy.csv"}, {"train": "hard.csv"}]
    (folder / "levels.json").write_text(json.dumps(levels))
    items = read(folder / "levels.json")[:3]
    assert [(i.label, i.part, i.level) for i in items] == [
        ("10", 0, 0),
        ("10", 1, 0),
        ("12 7", 0, 1),
    ]


def test_see_s_text_lines(folder):
    (folder / "lines.csv").write_text("23\t1\n0.png\tword\n1.png\t42\n")
    assert labels(folder / "lines.csv") == ["word", "42"]


@pytest.mark.parametrize("text", ["[", "[" * 50_000, "{}", "[1]", '[{"train": "bad.json"}]'])
def test_a_bad_curriculum_is_named(folder, text):
    (folder / "bad.json").write_text(text)
    with pytest.raises(InputError, match=r"bad\.json"):
        read(folder / "bad.json")


@pytest.mark.parametrize(
    ("header", "cells"),
    [("xmin;ymin;xmax;ymax", "10;2,5;40;18"), ("X;Y;W;H", "10;2.5;30;15.5")],
)
def test_box_columns_are_found_by_name(folder, header, cells):
    lines = f"file;{header};text", f"0.png;{cells};a", "1.png;;;;;b", "2.png;0,1;0,1;0,5;0,5;c"
    (folder / "labels.csv").write_text("\n".join(lines))
    first, whole, shares = read(folder)
    assert (first.label, first.box, whole.box, whole.problem) == ("a", (10, 2.5, 40, 18), None, "")
    assert "not in pixels" in shares.problem


def test_a_box_is_in_the_upright_photo_however_small_it_is_decoded(tmp_path):
    pixels = np.zeros((1200, 1600), np.uint8)
    pixels[400:800, 200:600] = 255
    tags = Image.Exif()
    tags[274] = 6
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "a.jpg", exif=tags)
    (tmp_path / "labels.csv").write_text(
        "file,a,b,c,d,text\na.jpg,200,400,1000,800,x\na.jpg,1700,0,1800,50,y\n"
    )
    items = read(tmp_path, ListOptions(as_text=True, box_columns=tuple("abcd")))
    inside, outside = decode_all(Canvas(32, 64, 1), items)
    assert inside.box == (200, 400, 1000, 800)
    assert inside.pixels[2:-2, 2:30].min() > 240
    assert inside.pixels[:, 34:].max() < 15
    assert "outside its 1600 x 1200" in outside.problem


def test_pictures_are_decoded_only_once(folder):
    write_csv(folder / "labels.csv", ["file", "text"], [*rows(), ("gone.png", "x")])
    pictures = TextPictures(read(folder), Canvas(48, None, 1), 1)
    for file in folder.glob("*.png"):
        file.unlink()
    assert pictures.pixels(3).shape == (48, 96, 1)
    assert (pictures.pixels(3) == 30).all()
    assert "does not exist" in pictures.skipped[0][1]


def test_a_word_list_as_windows_saves_it(tmp_path, capsys):
    (tmp_path / "words.txt").write_bytes("\ufeffcafe\u0301\r\n\r\n New York \r\na\tb\r\n".encode())
    assert read_words(tmp_path / "words.txt") == ["café", "New York"]
    assert "left out 1 line (4)" in capsys.readouterr().err


@quick
@given(st.text("ab1 .אבجد٣", max_size=12))
def test_any_text_survives_encoding(text):
    alphabet = Alphabet(text)
    assert alphabet.decode(alphabet.encode([text])[0]) == text


def test_text_is_put_in_the_order_of_its_pixels():
    assert left_to_right("אבג 12.5 דה") == "הד 12.5 גבא"
    assert left_to_right("hello אב") == "hello בא"


def test_folding_and_frames():
    assert [folded(text) for text in ("Café-5!", "ПРИВЕТ", "汉 字")] == ["cafe5", "привет", "汉字"]
    assert frames_needed("balloon") == 9


@quick
@given(st.lists(st.text('0.png\t,;"1 x#\ufeff', max_size=14), max_size=5))
def test_any_label_file_loads_or_gets_our_error(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "fuzzed.tsv"
    path.write_text("\n".join(lines), encoding="utf-8")
    try:
        items = read(path)
    except InputError:
        return
    assert all(item.problem or item.label is not None for item in items)


def test_see_s_files_as_windows_saves_them(folder):
    files = {
        "gt.csv": "1\t2\r\n0.png\t1\t0\r\n",
        "levels.json": '[{"train": "gt.csv"}]\r\n',
        "svhn_char_map.json": '{"0": 9250,\r\n"1": 49}',
    }
    for name, text in files.items():
        (folder / name).write_bytes(text.encode("utf-8-sig"))
    assert labels(folder / "levels.json") == ["1"]


def test_a_curriculum_may_name_a_folder_but_not_its_own(folder):
    (folder / "easy").mkdir()
    (folder / "easy/labels.tsv").write_text("../0.png\tx\n")
    (folder / "curriculum.json").write_text('[{"train": "easy"}]')
    assert labels(folder) == ["x"]
    (folder / "curriculum.json").write_text('[{"train": "."}]')
    with pytest.raises(InputError, match="cannot hold another"):
        read(folder)


def test_too_many_characters_are_refused_before_any_picture_is_read(folder, monkeypatch):
    write_csv(folder / "labels.csv", ["file", "text"], rows())
    monkeypatch.setattr(data, "MAX_CHARACTERS", 5)
    monkeypatch.delattr(data, "TextPictures")
    with pytest.raises(InputError, match="limit of 5 different characters"):
        data.Data(SEEConfig(data=folder))


def test_no_more_regions_are_advised_than_are_allowed():
    assert "--regions 64" in data.misfit("a " * 64, 0, SEEConfig(regions=2))
    assert "past the limit of 64" in data.misfit("a " * 65, 0, SEEConfig(regions=2))
