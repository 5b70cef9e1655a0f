import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from zoo.datasets import image_arrays, images, labelled_images
from zoo.datasets.images import Frame, Images, Item, ListOptions, list_images
from zoo.datasets.labelled_images import needing_labels, split_images
from zoo.errors import InputError

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 8, 3), np.uint8)
LABELS = np.array([0, 1, 2, 0, 1, 2])
FRAME = Frame(8, 8)
quick = settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def draw(*names, size=8):
    for shade, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (size, size), (100, shade % 256, shade // 256)).save(name, "PNG")


def listing(path, **options):
    return list_images(Path(path), ListOptions(**options))


def described(path, **options):
    items = listing(path, **options)
    return [(Path(item.file).as_posix(), item.label, item.part) for item in items]


def test_class_folders_give_labels_and_clutter_is_passed_over(capsys):
    draw("d/set/train/10.PNG", "d/set/train/2.jpg", "d/set/bus/deep/a.png", "d/set/bus/._a.png")
    Path("d/notes.txt").write_text("x")
    assert described("d") == [
        ("d/set/bus/deep/a.png", "bus", None),
        ("d/set/train/2.jpg", "train", None),
        ("d/set/train/10.PNG", "train", None),
    ]
    assert "passed over 1 file not named as pictures are: notes.txt" in capsys.readouterr().err


def test_folders_named_for_parts_keep_their_split(capsys):
    draw("d/seg_train/seg_train/cat/a.png", "d/Val/cat/a.png", "d/test/a.png", "d/extra/a.png")
    assert [row[1:] for row in described("d")] == [("cat", 0), ("cat", 1), (None, 2)]
    assert "left out 1 picture outside" in capsys.readouterr().err
    assert len(listing("d", labelled=False)) == 4


def test_a_flat_folder_has_no_labels_unless_it_holds_a_list():
    draw("d/a.png", "d/b.png")
    with pytest.raises(InputError, match="have no labels"):
        needing_labels(listing("d"), Path("d"))
    Path("d/labels.tsv").write_text('b.png\t"Quoted, as OCR has it\n')
    assert described("d") == [("d/b.png", '"Quoted, as OCR has it', None)]


def test_a_list_of_class_names_is_not_taken_for_a_list_of_pictures():
    draw("d/cat/a.png", "d/dog/a.png")
    Path("d/labels.txt").write_text("cat\ndog\n")
    assert [item.label for item in listing("d")] == ["cat", "dog"]


@pytest.mark.parametrize(
    "text",
    [
        "pics/a 1.png\tbig cat\npics/b.png\tdog\n",
        "pics/a 1.png big cat\npics/b.png  dog",
        "\ufeffpath\tlabel\r\n\r\npics\\a 1.png\tbig cat\r\n./pics/b.png\tdog\r\n",
        "pics/a 1.png,big cat\npics/b.png,dog\n",
        "My photos\n\nClass;Notes;File name\nbig cat;x;pics/a 1.png\n;;\ndog;;PICS/B.PNG\n",
        '"","image","kind"\n"1","a 1.png","big cat"\n"2","b.png","dog"\n',
        "id,breed\na 1,big cat\nb,dog\n",
        '"pics/a 1.png"\t"big cat"\n"pics/b.png"\t"dog"\n',
    ],
    ids=["tabs", "chainer", "windows", "csv", "excel", "r", "kaggle", "quoted"],
)
def test_lists_as_people_save_them(text):
    draw("d/pics/a 1.png", "d/pics/b.png")
    Path("d/list.txt").write_bytes(text.encode())
    expected = [("d/pics/a 1.png", "big cat", None), ("d/pics/b.png", "dog", None)]
    assert described("d/list.txt") == expected


def test_a_list_has_splits_groups_and_faults_by_line():
    draw("a.png", "x/b.png", "y/b.png")
    rows = ["a.png,1,2,p,Test", "gone.png,1,2,p,train", "b.png,1,2,p,train", "a.png,N/A,2,p,soon"]
    Path("l.csv").write_text("\n".join(["file,one,two,who,split", *rows]))
    with pytest.raises(InputError, match=r"'one', 'two', 'who'\. Name one with --label-column"):
        listing("l.csv")
    good, *bad = listing("l.csv", label_column="ONE", group_column="who")
    assert good == Item("a.png", "1", 2, "p")
    assert [item.problem for item in bad] == [
        "does not exist (line 3 of l.csv)",
        "could be 'x/b.png', 'y/b.png' (line 4 of l.csv)",
        "line 5 of l.csv: the split 'soon' is not train, valid or test",
    ]
    assert bad[2].label is None


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": PIXELS, "labels": LABELS},
        {"x": PIXELS.transpose(0, 3, 1, 2) / 255, "y": np.eye(3)[LABELS]},
        {"X": PIXELS / 127.5 - 1, "target": LABELS[:, None] * 1.0},
        {"arr_0": PIXELS.astype(np.int64), "arr_1": LABELS.astype("S")},
        {"data": PIXELS.astype(np.uint16) * 257, "label": LABELS.astype(str)},
    ],
    ids=range(5),
)
def test_arrays_in_any_layout_and_scale(arrays):
    np.savez("a.npz", **arrays)
    read = Images(listing("a.npz"), FRAME)
    np.testing.assert_array_equal(read.take(np.arange(6)), PIXELS)
    assert [item.label for item in read.items] == list("012012")


def test_arrays_named_for_parts():
    np.savez("a.npz", x_test=PIXELS[:1], y_test=[5], train_images=PIXELS[1:3], train_labels=[6, 7])
    found = [(item.row, item.label, item.part) for item in listing("a.npz")]
    assert found == [(0, "6", 0), (1, "7", 0), (2, "5", 2)]
    np.save("flat.npy", PIXELS[..., 0].reshape(6, 64))
    np.testing.assert_array_equal(listing("flat.npy")[5].pixels, PIXELS[5, ..., :1])


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def test_an_mnist_folder_with_class_names():
    for part, rows in ("train", slice(4)), ("t10k", slice(4, 6)):
        Path(f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(PIXELS[rows, ..., 0])))
        Path(f"{part}-labels-idx1-ubyte").write_bytes(idx(LABELS[rows].astype(np.uint8)))
    Path("train-images-idx3-ubyte").write_bytes(idx(PIXELS[:4, ..., 0]))
    Path("classes.txt").write_bytes("a\r\nb\r\nc\r\n\r\n".encode("utf-8-sig"))
    parts = [0, 0, 0, 0, 2, 2]
    items = sorted(listing("."), key=lambda item: item.part)
    assert [(item.label, item.part) for item in items] == [*zip("abcabc", parts, strict=True)]
    np.testing.assert_array_equal([item.pixels for item in items], PIXELS[..., :1])


@pytest.mark.parametrize(("name", "label"), [("test_batch.bin", b"\1"), ("test.bin", b"\7\1")])
def test_cifar_files(name, label):
    planes = np.random.default_rng(0).integers(0, 256, (3, 32, 32), np.uint8)
    Path(name).write_bytes(2 * (label + planes.tobytes()))
    Path("batches.meta.txt").write_text("airplane\nautomobile\n\n")
    _, item = listing(".")
    assert (item.label, item.part) == ("automobile", 2)
    np.testing.assert_array_equal(item.pixels, planes.transpose(1, 2, 0))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ({"x": np.array([{}])}, "a.npz", "Python objects"),
        ({"a": PIXELS, "b": PIXELS}, "a.npz", r"a \(6, 8, 8, 3\), b .* Name the arrays"),
        ({"x": PIXELS, "y": LABELS[:5]}, "a.npz", r"6 pictures, but labels shaped \(5,\)"),
        ({"x": PIXELS, "y": LABELS / 2}, "a.npz", "fractions"),
        ({"x": PIXELS * 9.0}, "a.npz", "pixels run from 0 to 2295"),
        ({"x": np.zeros((6, 10))}, "a.npz", "not a set of pictures"),
        ({"x": np.zeros((999, 8, 8))}, "a.npz", "more than the limit"),
        ({"x": PIXELS[:0]}, "a.npz", "No pictures were found"),
        (idx(PIXELS[..., 0])[:-1], "a-idx3-ubyte", "cut short"),
        (idx(np.zeros((2000, 8, 8), np.uint8))[:99], "a-idx3-ubyte", "more than the limit"),
        (bytes(3000), "data_batch_1.bin", "cut short"),
        (b"", "data_batch_1", "a pickle"),
        (b"", "a.tar.gz", "Unpack it"),
        (b"a,b\n1,2\n", "a.csv", "lists no pictures"),
    ],
    ids=range(14),
)
def test_bad_files_get_a_message(content, name, message, monkeypatch):
    monkeypatch.setattr(image_arrays, "MAX_BYTES", 100_000)
    np.savez(name, **content) if isinstance(content, dict) else Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        listing(name)


def test_a_folder_without_pictures_says_where_it_looked_and_for_what():
    Path("notes.doc").touch()
    with pytest.raises(InputError, match=r"No pictures were found in \., only notes.doc.*JPEG"):
        listing(".")


@quick
@given(
    st.sampled_from(["a.npz", "a.npy", "a-idx3-ubyte", "a.csv"]), st.integers(0, 150), st.binary()
)
def test_a_damaged_file_is_read_or_refused_by_name(name, at, noise):
    np.savez_compressed("a.npz", x=PIXELS, y=LABELS)
    np.save("a.npy", PIXELS)
    Path("a-idx3-ubyte").write_bytes(idx(PIXELS[..., 0]))
    Path("a.csv").write_text("file,label\n" + "a.png,cat\n" * 15)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[:at] + noise + content[at + len(noise) :])
    try:
        outcome = listing(name) and name
    except InputError as error:
        outcome = str(error)
    assert name in outcome


def test_bad_pictures_are_named_counted_and_skipped(capsys):
    draw("a.png", "b.png", "c.png")
    Path("b.png").write_bytes(Path("b.png").read_bytes()[:45])
    read = Images(listing("."), FRAME)
    assert [item.file for item in read.items] == ["a.png", "c.png"]
    assert "Skipped 1 of 3 pictures.\n  b.png: cut short" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"b\.png: cut short"):
        Images(listing("."), FRAME, strict=True)
    with pytest.raises(InputError, match="No picture can be read"):
        Images(listing("b.png"), FRAME)


def test_twelve_bits_in_sixteen_get_a_hint(capsys):
    Image.fromarray(np.full((8, 8), 4095, np.uint16)).save("a.png")
    Images(listing("a.png"), FRAME)
    assert "--bit-depth 12" in capsys.readouterr().err


def test_a_folder_larger_than_memory_gives_the_same_pixels(monkeypatch):
    draw(*(f"{number}.png" for number in range(100)))
    items, frame, rows = listing("."), Frame(200, 200), np.array([99, 0, 50])
    whole = Images(items, frame).take(rows)
    monkeypatch.setattr(images, "MAX_BYTES_IN_MEMORY", 500_000)
    tracemalloc.start()
    bounded = Images(items, frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * whole[0].nbytes / 2
    np.testing.assert_array_equal(bounded.take(rows), whole)
    draw("50.png")
    with pytest.raises(InputError, match=r"50\.png has changed"):
        bounded.take(rows)


@pytest.mark.full
def test_workers_give_the_same_pixels(monkeypatch):
    draw(*(f"{number}.png" for number in range(300)))
    monkeypatch.setattr(images, "_SECONDS_BEFORE_WORKERS", 0)
    alone, spread = (Images(listing("."), FRAME, threads=threads) for threads in (1, 2))
    np.testing.assert_array_equal(alone.take(np.arange(300)), spread.take(np.arange(300)))
    assert alone.content_hash(range(300)) == spread.content_hash(range(300))


def split(labels, parts=None, shades=None, groups=None, most=None):
    items = [
        Item(
            "set",
            label,
            parts and parts[row],
            groups and groups[row],
            row,
            np.uint8([[[*divmod(shades[row] if shades else row, 256), 99]]]),
        )
        for row, label in enumerate(labels)
    ]
    return split_images(Images(items, Frame(1, 1)), (0.8, 0.1, 0.1), 0, most)


def test_a_split_is_by_class_and_leaves_no_class_out_of_train():
    made = split(["10"] * 100 + ["9"] * 50 + list("abcdefghijkl"))
    assert made.classes[:3] == ["9", "10", "a"]
    counts = [np.bincount(made.part(n).labels, minlength=14).tolist() for n in range(3)]
    assert counts == [[40, 80] + [1] * 12, [5, 10] + [0] * 12, [5, 10] + [0] * 12]


def test_copies_and_groups_stay_together():
    twins = [row // 2 for row in range(100)]
    for made in split("ab" * 50, shades=twins), split("ab" * 50, groups=list(map(str, twins))):
        assert made.parts[::2].tolist() == made.parts[1::2].tolist()
        assert np.bincount(made.parts).tolist() == [80, 10, 10]


def test_a_given_test_part_is_kept_and_checked(capsys):
    shades = [*range(900), 0, 1, 2]
    made = split([*"ab" * 450, *"ABA"], [0] * 900 + [2] * 3, shades, most=30)
    assert np.bincount(made.parts).tolist() == [870, 30, 3]
    assert made.part(2).labels.tolist() == [0, 1, 0]
    assert "of the test part, which will flatter" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"labels 'c', as of set\[2\], are not among"):
        split("abc", [0, 0, 2])
    with pytest.raises(InputError, match="only the class 'a'"):
        split("aaa")


def test_classes_are_as_written_with_a_warning_if_alike(capsys):
    assert split("aAaAb").classes == ["A", "a", "b"]
    assert "different classes: 'A' and 'a'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ("train/cat train/dog eval/cat", {"cat", "dog"}),
        ("train/cat train/dog extra/cat", {"cat", "dog"}),
        ("train test_tube car", {"train", "test_tube", "car"}),
    ],
)
def test_parts_are_told_from_classes_by_what_they_hold(names, labels):
    draw(*(f"d/{name}/1.png" for name in names.split()))
    assert {item.label for item in listing("d")} == labels


def test_the_arrays_of_one_file_share_a_scale():
    x = np.zeros((2, 4, 4), np.float32)
    np.savez(
        "a.npz", x_train=x - np.float32([[[1]], [[0]]]), y_train=[0, 1], x_test=x, y_test=[0, 1]
    )
    assert sorted(int(item.pixels.max()) for item in listing("a.npz")) == [0, 128, 128, 128]


def test_a_gap_in_a_split_column_is_reported_and_does_not_hide_it():
    draw("a.png", "b.png", "c.png")
    Path("l.csv").write_text("file,label,set\na.png,x,train\nb.png,y,test\nc.png,y,\n")
    assert [(item.part, bool(item.problem)) for item in listing("l.csv")] == [
        (0, False),
        (2, False),
        (None, True),
    ]


def test_a_white_is_zero_scan_is_not_a_negative_and_a_turned_photo_is_measured_upright():
    Image.fromarray(np.zeros((8, 8), np.uint16)).save("a.tif", tiffinfo={262: 0})
    assert images.decode(Item("a.tif"), FRAME).pixels.min() == 255
    turned = Image.Exif()
    turned[274] = 6
    Image.new("RGB", (16, 8)).save("a.jpg", exif=turned)
    assert images.survey([Item("a.jpg")]) == [(16, 8, 3)]


def test_a_list_beside_class_folders_is_never_passed_over_for_a_fault_or_its_encoding():
    draw("d/x/a.png", "d/y/b.png")
    Path("d/labels.csv").write_text('file,label\nx/a.png,"cat\ny/b.png,dog\n')
    with pytest.raises(InputError, match=r"labels\.csv, line 2: a quotation mark"):
        listing("d")
    Path("d/labels.csv").write_text("file,label\nx/a.png,猫、\ny/b.png,犬\n", "shift_jis")
    assert [item.label for item in listing("d", encoding="shift_jis")] == ["猫、", "犬"]


def test_too_many_classes_are_refused_before_any_picture_is_read(monkeypatch):
    monkeypatch.setattr(labelled_images, "MAX_CLASSES", 2)
    with pytest.raises(InputError, match="6 pictures have 3 labels"):
        needing_labels([Item("unread.png", label) for label in "abcabc"], Path("d"))
