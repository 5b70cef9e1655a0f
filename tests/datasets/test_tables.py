import csv
import datetime as dt
import gzip
import io
import os
import threading
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo.datasets import text, workbooks
from zoo.datasets.tables import Landmarks, read_table
from zoo.errors import InputError

CLEAN = "name,value\ncafé,1\ntea,2\n"
TABLE = (["name", "value"], [["café", "1"], ["tea", "2"]])


def rows_of(path, sheet=None, encoding=None):
    with text.open_source(path, encoding) as source:
        table = read_table(source, sheet, Landmarks())
        return table.columns, list(table)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return rows_of(path, **options)

    return read


def cells(table):
    return table[0], [row.cells for row in table[1]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.replace(",", separator) for separator in ",;\t|"),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", "\n\n", ",\n", "\n,\n \n")),
        *(CLEAN.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
        CLEAN.encode("utf-32"),
        gzip.compress(CLEAN.encode()),
        CLEAN.rstrip(),
        CLEAN + "\x1a",
        "sep=:\n" + CLEAN.replace(",", ":"),
        "Drinks\n\n" + CLEAN,
        "Drinks,\n,\n" + CLEAN,
        '# made on Monday, by hand, 5" wide\n# more\n' + CLEAN,
        ",,\n,name,value\n,café,1\n,tea,2\n",
        '"name", "value"\n"café", "1"\n"tea", "2"\n',
        " name , value \ncafé,1\ntea,2\n",
        workbook(
            one=[[], [None, "Drinks"], [None, *TABLE[0]], [None, "café", 1], [None, "tea", 2]]
        ),
    ],
    ids=lambda content: ascii(content[:20]),
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    assert cells(read(content)) == TABLE


def test_windows_1252_is_read_with_a_notice_even_late_in_a_file(read, capsys):
    _, rows = read(("name,value\n" + "tea,2\n" * 5000 + "café,1\n").encode("cp1252"))
    assert rows[-1].cells == ["café", "1"]
    assert "line 5002: not UTF-8, so read as Windows-1252" in capsys.readouterr().err


def test_another_encoding_is_asked_for_and_obeyed(read):
    content = "name,value\nお茶、水,1\n".encode("shift_jis")
    with pytest.raises(InputError, match=r"line 2.*--encoding"):
        read(content)
    assert read(content, encoding="shift_jis")[1][0].cells == ["お茶、水", "1"]
    with pytest.raises(InputError, match="--encoding klingon is unknown"):
        read(content, encoding="klingon")


def test_decimal_commas_do_not_pass_for_separators(read):
    assert cells(read("a;b, c\n1,5;2,5\n3,5;4,5\n")) == (
        ["a", "b, c"],
        [["1,5", "2,5"], ["3,5", "4,5"]],
    )


def test_semicolons_in_every_value_do_not_pass_for_separators(read):
    assert cells(read("a,b\nx;y,1\nz;w,2\n")) == (["a", "b"], [["x;y", "1"], ["z;w", "2"]])


def test_rows_have_the_line_that_an_editor_shows(read):
    _, rows = read('Title\n\na,b\n"x\ny",1\n\nz,2\n')
    assert [(row.line, row.cells[0]) for row in rows] == [(4, "x\ny"), (7, "z")]


def test_repeated_and_empty_names_are_made_distinct(read):
    assert read(",y,Y,y\n0,1,2,3\n")[0] == ["column_1", "y", "Y_2", "y_3"]


def test_a_short_row_is_padded_and_a_long_one_is_flagged_with_nothing_lost(read):
    _, (short, long, fine) = read("a,b\nx\nN,N-di,3\ny,2,,\n")
    assert short == (2, ["x", ""], "")
    assert long.cells == ["N", "N-di,3"]
    assert "3 cells where 2" in long.problem
    assert fine == (4, ["y", "2"], "")


def test_late_text_in_a_blank_edge_column_is_reported(read, capsys):
    read("a,b,\n" + "x,1,\n" * 600 + "y,2,note\n")
    assert "line 602: text beside the table" in capsys.readouterr().err


@pytest.mark.parametrize("rest", ["", "y,2\n", 'y,2\n"z, w",3\n', "y,2\n" * 50_000], ids=len)
def test_an_unclosed_quote_is_refused_with_its_line(read, rest):
    with pytest.raises(InputError, match="line 3: a quotation mark"):
        read('a,b\nw,0\n"x,1\n' + rest)


def test_quotes_inside_a_cell_are_text_and_ditto_marks_are_noticed(read, capsys):
    assert read('a,b\n3"-deoxy,1\n')[1][0].cells == ['3"-deoxy', "1"]
    read('a,b,c\nx,",1\ny,",2\n')
    assert "join lines 2 to 3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\r\n \r\n", "is empty"),
        (bytes(range(256)) * 8, "not a text file"),
        (gzip.compress(CLEAN.encode() * 999)[:-20], "cut short"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", r"\.xls.*Save it as \.xlsx"),
        (workbook(one=[["a"]])[:-40], "cut short"),
        (b'"a,b"\n"1,2"\n', "Text to Columns"),
        (b"a," * 60_000, "limit of 50,000"),
        (b"a" * (text.MAX_LINE_LENGTH + 1), "line 1: longer than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_gets_a_plain_message(read, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read(content)


def test_a_folder_and_a_missing_file_get_plain_messages(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        rows_of(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        rows_of(tmp_path / "absent.csv")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    writer = threading.Thread(target=pipe.write_bytes, args=[CLEAN.encode()])
    writer.start()
    assert cells(rows_of(pipe)) == TABLE
    writer.join()


def test_workbook_values_become_the_text_that_a_person_would_type(read):
    content = workbook(one=[list("abcd"), [], [True, 0.1, 3, dt.date(2020, 1, 2)]])
    assert read(content)[1] == [(3, ["TRUE", "0.1", "3", "2020-01-02"], "")]


def test_a_sheet_is_chosen_by_name_or_number_unless_only_one_holds_a_table(read):
    first, second = [["a", "b"], [1, 2]], [["c", "d"], [3, 4]]
    assert read(workbook(notes=[["Read me"], ["Please"]], data=first, blank=[]))[0] == ["a", "b"]
    content = workbook(First=first, Second=second)
    assert read(content, sheet="second")[0] == read(content, sheet="2")[0] == ["c", "d"]
    with pytest.raises(InputError, match="'First', 'Second'") as refusal:
        read(content)
    assert refusal.value.flags == ("--sheet", "First")
    with pytest.raises(InputError, match="no sheet '3'"):
        read(content, sheet="3")


def test_a_formula_without_a_saved_value_is_not_taken_for_a_blank(read, capsys):
    assert read(workbook(one=[["a", "b"], [1, "=A2*2"]]))[1][0].cells == ["1", "=A2*2"]
    assert "row 2: formulas have no saved values" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("member", "message"), [("xl/sharedStrings.xml", "past the limit"), ("a.csv", "unpack it")]
)
def test_an_archive_that_is_no_sane_workbook_is_refused(read, monkeypatch, member, message):
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 1000)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member, " " * 2000)
    with pytest.raises(InputError, match=message):
        read(stream.getvalue())


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.lists(st.lists(st.text("ab ,;|\t\"'\r\né", max_size=5), min_size=2, max_size=2), max_size=6),
    st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_comes_back_untouched(tmp_path_factory, rows, separator):
    rows = [[f"row{index}", *row] for index, row in enumerate(rows)]
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    with open(path, "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=separator).writerows([["id", "x", "y"], *rows])
    assert cells(rows_of(path)) == (["id", "x", "y"], rows)


def test_a_sheet_past_the_limit_or_with_a_pile_of_accents_is_refused(read, monkeypatch):
    monkeypatch.setattr(workbooks, "_MAX_SHEET_ROWS", 3)
    assert len(read(workbook(one=[["a", "b"], [1, 2], [3, 4]]))[1]) == 2
    with pytest.raises(InputError, match="past the limit of 3 rows"):
        read(workbook(one=[["a", "b"], [1, 2], [3, 4], [5, 6]]))
    with pytest.raises(InputError, match="line 2: over 1,000 accents"):
        read(workbook(one=[["a", "b"], ["x\ny", "a" + "\u0301\u0316" * 1500]]))


def test_a_long_quoted_cell_is_told_its_limit(read):
    with pytest.raises(InputError, match=r"line 2: .* a cell is past the limit of 131,072"):
        read(f'a,b\n"{"x" * 140_000}",1\n')
