import csv
import gzip
import io

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo import InputError
from zoo.datasets import labelled_documents, reviews
from zoo.datasets.document_parts import part_files, read_parts
from zoo.datasets.documents import ReadOptions, open_documents
from zoo.datasets.labelled_documents import read_labelled

ROWS = [
    ("bad", '"Dull" is the word, and that is kind'),
    ("good", "Warm, funny; a gem"),
    ("bad", '"Never again, he said'),
    ("good", "很好看"),
    ("bad", "#1 on no list"),
    ("good", 'a 12" single, well played'),
    ("bad", "text"),
    ("good", "(mostly) fine"),
]


def table(rows, delimiter=","):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows(rows)
    return stream.getvalue()


def bare(rows, separator="\t"):
    return "".join(separator.join(row) + "\n" for row in rows)


def save(folder, content, name="data.txt"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def pairs(path, **options):
    read = read_labelled(path, ReadOptions(**options))
    return [(read.classes[label], row.text) for label, row in zip(read.labels, read, strict=True)]


def unlabelled(path, **options):
    with open_documents(path, ReadOptions(**options), labelled=False) as file:
        return [row.text for row in file]


def parts_of(path, sizes=(0.6, 0.2, 0.2), group_column=None):
    files = part_files(path, None, None)
    return read_parts(files, ReadOptions(), sizes=sizes, group_column=group_column, seed=0)


SAVED = {
    "tabs, with quotation marks as text": bare(ROWS),
    "tabs, text first": bare(row[::-1] for row in ROWS),
    "tabs and a header": bare([("Label", "Text"), *ROWS]),
    "tabs from a spreadsheet": table(ROWS, "\t"),
    "csv": table([("label", "text"), *ROWS]),
    "csv without a header": table(ROWS),
    "semicolons, unknown names": table([("Urteil", "Inhalt"), *ROWS], ";"),
    "a title and blank rows": "Reviews, 2024\n\n" + table([("sentiment", "review"), (), *ROWS]),
    "pandas' index": table([("", "text", "y"), *((i, t, c) for i, (c, t) in enumerate(ROWS))]),
    "two files joined": bare([("label", "text"), *ROWS[:4], ("label", "text"), *ROWS[4:]]),
    "a BOM and CRLF": "\ufeff" + bare(ROWS).replace("\n", "\r\n"),
    "UTF-16": bare(ROWS).encode("utf-16"),
    "gzip": gzip.compress(bare(ROWS).encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(form, tmp_path):
    assert pairs(save(tmp_path, SAVED[form])) == ROWS


def test_a_workbook_and_a_legacy_encoding(tmp_path):
    book = openpyxl.Workbook()
    for row in [("label", "text"), *ROWS]:
        book.active.append(row)
    book.save(tmp_path / "data.xlsx")
    assert pairs(tmp_path / "data.xlsx") == ROWS
    assert pairs(save(tmp_path, bare(ROWS).encode("gbk")), encoding="gbk") == ROWS
    western = [("gut", "Größe – “schön”"), ("mal", "créée")]
    assert pairs(save(tmp_path, bare(western).encode("cp1252"))) == western


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.text('ab ,;"\n(#', max_size=12).map("x{}y".format), min_size=4, max_size=8),
    st.sampled_from(",;\t"),
)
def test_whatever_csv_writes_is_read_back(tmp_path_factory, texts, delimiter):
    rows = [("ab"[index % 2], text) for index, text in enumerate(texts)]
    content = table([("label", "text"), *rows], delimiter)
    assert pairs(save(tmp_path_factory.getbasetemp(), content, "written.csv")) == rows


@pytest.mark.parametrize("header", [[], [("label", "text")]])
@pytest.mark.parametrize("separator", ",\t")
def test_all_after_the_label_is_text_even_unquoted(header, separator, tmp_path):
    rows = [("ab"[n % 2], f"text {n}" + f"{separator} and more" * (n % 3)) for n in range(9)]
    assert pairs(save(tmp_path, bare(header + rows, separator))) == rows


def test_columns_can_be_named_and_joined_and_a_doubtful_label_is_asked_for(tmp_path):
    rows = [("ab"[n % 2], "xy"[n // 4], f"title {n}", f"the body {n}") for n in range(8)]
    path = save(tmp_path, table([("one", "other", "title", "body"), *rows]))
    with pytest.raises(InputError, match="could be in 'one', 'other'"):
        pairs(path)
    assert pairs(path, label_column="other", text_column=["title", "body"])[7] == (
        "y",
        "title 7\nthe body 7",
    )


def test_bare_lines_stay_whole_and_keep_their_places(tmp_path):
    texts = ["Warm, funny, short", "", '"Dull, he said', "text", "slow, long"]
    assert unlabelled(save(tmp_path, "\n".join(texts) + "\n\n")) == texts
    texts = [f"Warm and funny {n}, and short" for n in range(6)]
    for header in "", "text\n":
        assert unlabelled(save(tmp_path, header + "\n".join(texts), "one.csv")) == texts


def test_a_parser_s_trees_take_the_label_beside_them(tmp_path):
    rows = [("good", "(S (NP it) (VP shines))"), ("bad", "(S (NP it) (VP drags))")]
    path = save(tmp_path, bare(rows))
    assert pairs(path, needs_trees=True) == [("good", "it shines"), ("bad", "it drags")]


def test_rows_without_a_label_or_a_text_are_skipped_by_line(tmp_path, capsys):
    path = save(tmp_path, bare([*ROWS, ("", "no verdict"), ("good", " ")]))
    assert pairs(path) == ROWS
    assert "line 9: no label\n  line 10: no text" in capsys.readouterr().err
    with pytest.raises(InputError, match="leave out --strict"):
        pairs(path, strict=True)


BAD = {
    "is empty": "\n \n",
    "is not a text file": bytes(range(256)) * 20,
    "line 2: longer than the limit": "a\tb\n" + "x" * 4_000_001,
    "line 1: this is the only row, with 599,99": "good\t" + "word " * 120_000,
    "line 1: no label is beside the text": "just some words\nand some more\n",
    "every row has the label 'a'": "a\tone\na\ttwo\n",
    "so they are not classes": bare((f"id{n}", f"the text {n}") for n in range(60)),
    "line 4: not UTF-8 text.*--encoding": bare(ROWS).encode("gbk"),
    "line 2: not UTF-8": "a\tfine\nb\tплохой фильм\n".encode("cp1251"),
    "line 2: over 1,000 accents": "a\tfine\nb\ta" + "\u0301\u0316" * 1500 + "\n",
    "is JSON": '{"label": "a", "text": "b"}\n',
    "header and no rows": "label,text\n",
    "line 2: column 1: this bracket is never closed": "(1 a)\n(2 (1 a) (1 b)\n(2 b)\n",
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_file_gets_a_message(message, tmp_path):
    with pytest.raises(InputError, match=f"(?s)data.txt.*{message}"):
        pairs(save(tmp_path, BAD[message]))


def test_a_label_that_the_model_lacks_is_not_hidden(tmp_path):
    with pytest.raises(InputError, match=r"line 2, 4, 6, 8: the label 'good' is none of"):
        read_labelled(save(tmp_path, bare(ROWS)), ReadOptions(), ["bad", "fair"])


def test_classes_are_dealt_evenly_with_copies_and_groups_together(tmp_path):
    rows = [("ab"[n < 20], f"text {n}", f"author {n // 2}") for n in range(100)]
    rows += [(label, text.upper(), "") for label, text, _ in rows]
    parts = parts_of(save(tmp_path, table([("label", "text", "by"), *rows])), group_column="by")
    assert [part.labels.mean() for part in parts] == [0.2] * 3
    authors = [{int(row.text.split()[1]) // 2 for row in part} for part in parts]
    assert list(map(len, authors)) == [30, 10, 10]


def test_a_split_column_and_a_folder_of_parts_are_obeyed(tmp_path):
    marks = ["train"] * 4 + ["Dev", "dev", "test", "train"]
    rows = [(*row, mark) for row, mark in zip(ROWS, marks, strict=True)]
    parts = parts_of(save(tmp_path, table([("label", "text", "split"), *rows])))
    assert [part.lines.tolist() for part in parts] == [[2, 3, 4, 5, 9], [6, 7], [8]]
    for name, own in ("train", ROWS[:4]), ("val", ROWS[4:7]), ("test", ROWS[7:]):
        save(tmp_path, bare(own), f"news.{name}.txt")
    assert list(map(len, parts_of(tmp_path))) == [4, 3, 1]


def test_the_bundled_samples_are_what_the_generator_makes():
    for path, lines in zip((reviews.TEXTS, reviews.TREES), reviews.sample_lines(), strict=True):
        assert gzip.decompress(path.read_bytes()).decode().splitlines() == lines
    assert pairs(reviews.TEXTS) == pairs(reviews.TREES)


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", f"key,note\n{'a1' * 18},Fine\n{'b2' * 18},Dull\n", ["note", "Fine", "Dull"]),
        ("a.csv", "Great, loved it\nDull, slow\n", ["Great, loved it", "Dull, slow"]),
        ("a.csv", "good, loved it\nbad, slow\n", ["loved it", "slow"]),
        ("a.txt", "Great film, review\nDull, slow\n", ["Great film, review", "Dull, slow"]),
        ("a.csv", "comment\nFine\nDull\n", ["Fine", "Dull"]),
    ],
)
def test_texts_to_predict_on_are_found_whole(name, content, texts, tmp_path):
    options = ReadOptions(classes=("bad", "good"))
    with open_documents(save(tmp_path, content, name), options, labelled=False) as file:
        assert [document.text for document in file] == texts


@pytest.mark.parametrize(("text", "encoding"), [("Привет мир", "cp1251"), ("był tu", "cp1250")])
def test_a_legacy_encoding_is_refused_however_late_it_shows(text, encoding, tmp_path):
    path = save(
        tmp_path, ("good\tfine enough\nbad\tdull\n" * 4000 + f"good\t{text}\n").encode(encoding)
    )
    with pytest.raises(InputError, match=r"line 8001.*--encoding"):
        pairs(path)


def test_trees_as_windows_saves_them(tmp_path):
    path = save(tmp_path, "\ufeff(1 (1 a) (1 b))\r\n(0 (0 c) (0 d))\r\n")
    assert pairs(path, needs_trees=True) == [("1", "a b"), ("0", "c d")]


@pytest.mark.parametrize(
    ("labels", "merged"),
    [
        ("1.1 1.10 2", "('1.1', '1.10')"),
        ("007 7 8", "('007', '7')"),
        ("t f y n", "('t', 'y'), ('f', 'n')"),
        ("Good good bad", ""),
    ],
)
def test_labels_that_share_a_class_are_named_unless_by_case(labels, merged, tmp_path, capsys):
    pairs(save(tmp_path, bare([("label", "text"), *((own, "so so") for own in labels.split())])))
    said = capsys.readouterr().err
    assert f"as one class: {merged}." in said if merged else "one class" not in said


def test_the_class_limit_counts_classes_and_not_their_spellings(tmp_path, monkeypatch):
    monkeypatch.setattr(labelled_documents, "MAX_CLASSES", 2)

    def read(labels):
        return pairs(save(tmp_path, bare([("label", "text"), *((own, "so") for own in labels)])))

    assert read(["ab", "Ab", "aB", "AB", "c"])[-1] == ("c", "so")
    with pytest.raises(InputError, match="6 different values in 6 rows"):
        read("abcdeg")


def test_a_file_named_for_two_parts_serves_as_neither(tmp_path):
    save(tmp_path, bare(ROWS), "train_val.csv")
    with pytest.raises(InputError, match="no file with train, and no other part"):
        parts_of(tmp_path)
