import gzip
import io
import random
import subprocess
import sys
import tracemalloc
from pathlib import Path

import openpyxl
import pytest
from rdkit import Chem

from zoo.datasets import sdf
from zoo.datasets.labelled_molecules import ReadOptions, read_labelled, read_parts
from zoo.datasets.molecule_files import open_molecules
from zoo.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(content, name="molecules.csv", **options):
        path = tmp_path / name
        data = content if isinstance(content, bytes) else content.encode()
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        with open_molecules(path, **options) as file:
            return file, list(file)

    return read


def structures(records):
    return [record.structure for record in records]


def sdf_record(smiles, title="", **fields):
    block = title + Chem.MolToMolBlock(Chem.MolFromSmiles(smiles))
    return block + "".join(f">  <{k}>  (1) \n{v}\n\n" for k, v in fields.items()) + "$$$$\n"


def workbook():
    book = openpyxl.Workbook()
    for row in (["made", "today"], ["by", "us"]):
        book.active.append(row)
    sheet = book.create_sheet("data")
    for row in (["smiles", "y"], ["CCO", 1.5], ["CCN", 2.5]):
        sheet.append(row)
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


def test_every_row_gives_one_record_in_order_with_its_cells_untouched(read):
    _, records = read("id,smiles\n1,oops\n2, CCO \n3,\n\n4,C1CC\n5,a,b\n6,CCN\n")
    assert [record.line for record in records] == [2, 3, 4, 6, 7, 8]
    assert records[1][:4] == (3, ["2", " CCO "], "CCO", "")
    assert [bool(record.problem) for record in records] == [False] * 4 + [True, False]


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("ID,Canonical_SMILES\n1,CCO\n2,CCN\n", "Canonical_SMILES"),
        ("pIC50,Struktur\n1.5,CCO\n2.5,CCN\n", "Struktur"),
        ("flag,x\nN,CCO\nN,CCN\n", "x"),
        ("solvent_smiles,SMILES\nO,CCO\nO,CCN\n", "SMILES"),
        ("has_smiles,x\nyes,CCO\nyes,CCN\n", "x"),
        ("SMILES of batch 4\nRows:,2\n\nid,mol,y\n1,CCO,1\n2,CCN,2\n", "mol"),
        ("About,,Results\nid,smiles,y\n1,CCO,1\n2,CCN,2\n", "smiles"),
        ("#,smiles\n1,CCO\n2,CCN\n", "smiles"),
        ("smiles,1851\nCCO,1\nCCN,0\n", "smiles"),
        ("name,smiles\nNSC 12,CCO\nNSC 13,CCN\n", "smiles"),
        ("name | smiles\na | CCO\nb | CCN\n", "smiles"),
        ("Canonical SMILES\nCCO\nCCN\n", "Canonical SMILES"),
        ('"smiles"\n"CCO"\n"CCN"\n', "smiles"),
        ("id smiles\nZ1 CCO\nZ2 CCN\n", "smiles"),
        ("smiles\tname\nCCO\ta, b\nCCN\tc, d\n", "smiles"),
        ("smiles name\nCCO 1,2-x\nCCN 1,3-y\n", "smiles"),
        ("Report, May\nBy A, B\nsmiles;y\nCCO;1,5\nCCN;2,5\n", "smiles"),
        ('CCO "ethyl alcohol"\nCCN "amine"\n', "smiles"),
        ("#1,CCO\n#2,CCN\n", "smiles"),
        ("# my list\nCCO\nCCN\n", "smiles"),
        ("a,CCO,1.5\nb,CCN,2.5\n", "smiles"),
    ],
)
def test_the_smiles_column_is_found_by_name_and_content(read, content, column):
    file, records = read(content, "molecules.txt")
    assert (file.smiles_column, structures(records)) == (column, ["CCO", "CCN"])


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("oops\nCCO\n", "a.txt"),
        ("oops,1.5\nCCO,2.5\n", "a.csv"),
        ("oops my compound\nCCO ethanol\n", "a.smi"),
        (",smiles\nfirst,oops\nsecond,CCO\n", "a.csv"),
        ("smiles,y\noops,active\nCCO,inactive\n", "a.csv"),
    ],
)
def test_a_faulty_first_row_is_not_taken_for_the_header(read, content, name):
    assert structures(read(content, name)[1]) == ["oops", "CCO"]


def test_a_row_named_after_smiles_is_still_a_row(read):
    assert structures(read("not_a_smiles\nCCO\n", "a.smi")[1]) == ["not_a_smiles", "CCO"]
    assert structures(read("C test smiles\nCCO b\n", "a.smi")[1]) == ["C", "CCO"]


def test_an_smi_file_of_faulty_rows_alone_still_has_rows(read):
    assert structures(read("bad x\nworse y\n", "a.smi")[1]) == ["bad", "worse"]


def test_the_commas_of_cxsmiles_do_not_split_a_single_column(read):
    extended = "C[C@H](N)O |&1:1,r|"
    assert structures(read(f"smiles\n{extended}\n{extended}\n")[1]) == [extended] * 2


def test_an_empty_cell_in_a_single_column_is_a_row(read):
    _, records = read('smiles\nCCO\n""\n\nCCN\n\n\n')
    assert [(r.line, r.structure) for r in records] == [(2, "CCO"), (3, ""), (4, ""), (5, "CCN")]
    assert structures(read("smiles\n\nCCO\n\nCCN\n")[1]) == ["CCO", "CCN"]


@pytest.mark.parametrize(
    "content",
    [
        '"smiles" "y"\n"1" "CCO" 1.5\n"7" "CCN" NA\n',
        '"smiles"\t"y"\n"1"\t"CCO"\t1.5\n"7"\t"CCN"\tNA\n',
        "smiles y\n1 CCO 1.5\n7 CCN NA\n",
        "smiles,y\n1,CCO,1.5\n7,CCN,\n",
        "Struktur\ty\n1\tCCO\t1.5\n7\tCCN\tNA\n",
        ",0,1\n1,CCO,1.5\n7,CCN,\n",
    ],
)
def test_what_r_and_pandas_write_with_row_names_is_read(read, content):
    file, records = read(content, "frame.txt")
    assert file.columns[0] == "column_1"
    assert records[0][:4] == (2, ["1", "CCO", "1.5"], "CCO", "")
    assert structures(records) == ["CCO", "CCN"]


def test_a_stray_separator_is_not_taken_for_row_names(read):
    assert all(record.problem for record in read("id,smiles,y\n1,CCO,1,5\n2,CCN,2,5\n")[1])
    assert read("smiles\ty\nCCO\t1\t\nCCN\t2\t\n")[0].columns == ["smiles", "y"]


def test_a_bare_decimal_comma_before_an_empty_last_cell_is_flagged(read):
    _, records = read("smiles,y,notes\nCCO,1.5,\nCCN,2,5,\nCCC,3.5,\n")
    assert [bool(record.problem) for record in records] == [False, True, False]


@pytest.mark.parametrize(
    ("content", "name"), [("#N/A\ta\nCCO\tb\n", "a.smi"), ("#N/A,1\nCCO,2\n", "a.csv")]
)
def test_a_failed_lookup_is_a_row_and_not_a_comment(read, content, name):
    assert structures(read(content, name)[1]) == ["#N/A", "CCO"]


def test_smiles_are_found_below_many_faulty_ones(read):
    assert read("Struktur,y\n" + "oops,1\n" * 40 + "CCO,2\n" * 9)[0].smiles_column == "Struktur"


def test_of_two_smiles_columns_the_one_with_stereochemistry_is_suggested(read):
    with pytest.raises(InputError) as refusal:
        read("canonicalsmiles,isosmiles\nCC(N)O,C[C@H](N)O\n")
    assert refusal.value.flags == ("--smiles-column", "isosmiles")


def test_an_sdf_field_that_is_repeated_counts_once(read):
    content = sdf_record("CCO", y=1.5).replace("$$$$", "> <y>\n1.5\n\n$$$$")
    assert read(content, "a.sdf")[1][0].cells[1] == "1.5"


def test_two_smiles_columns_need_a_choice(read):
    content = "a smiles,b smiles\nCCO,CCN\n"
    with pytest.raises(InputError, match="several columns of SMILES") as refusal:
        read(content)
    assert refusal.value.flags == ("--smiles-column", "a smiles")
    assert structures(read(content, prefer="B SMILES")[1]) == ["CCN"]
    assert structures(read(content, smiles_column="b_smiles", prefer="a smiles")[1]) == ["CCN"]
    with pytest.raises(InputError, match="Did you mean 'b smiles'"):
        read(content, smiles_column="b smils")


def test_a_file_without_smiles_says_so(read):
    with pytest.raises(InputError, match=r"found no SMILES.*--smiles-column"):
        read("name,y\nethanol,1\nbenzene,2\n")


@pytest.mark.parametrize("name", ["a.smi", "a.txt", "a.smi.gz"])
def test_smi_names_keep_their_spaces_and_cxsmiles_their_extension(read, name):
    extended = "C[C@H](N)O |&1:1,r|"
    file, records = read(f"\ufeff{extended} a mix\r\n# note\r\nCCO  ethyl  alcohol\r\nC\r\n", name)
    assert file.columns == ["smiles", "name"]
    assert [r.cells for r in records] == [[extended, "a mix"], ["CCO", "ethyl  alcohol"], ["C", ""]]


@pytest.mark.parametrize("header", ["SMILES Name logP", "#SMILES Name logP", "SMILES\tName\tlogP"])
def test_an_smi_header_names_the_columns(read, header):
    file, records = read(f"{header}\nCCO a 1\nCCN\tb c\t2\nCCC d e 3\n", "a.smi")
    assert file.columns == ["SMILES", "Name", "logP"]
    assert [record.cells for record in records[:2]] == [["CCO", "a", "1"], ["CCN", "b c", "2"]]
    assert records[2].problem


def test_an_smi_header_may_hold_a_name_that_is_spelled_like_smiles(read):
    assert read("smiles pIC50\nCCO 1\n", "a.smi")[0].columns == ["smiles", "pIC50"]


def test_an_smi_file_may_have_names_first_or_only_late(read):
    file, records = read("Z1 CCO\ndrug CCN\n", "a.smi")
    assert (file.columns, structures(records)) == (["name", "smiles"], ["CCO", "CCN"])
    assert read("CCO\n" * 600 + "CCN late\n", "a.smi")[1][-1].cells == ["CCN", "late"]


@pytest.mark.parametrize("name", ["a.sdf", "a.sdf.gz", "a.txt"])
def test_sdf_titles_and_fields_become_columns_even_if_they_come_late(read, name):
    first = sdf_record("CCO", "ethanol", y=">10")
    content = first + "\n" + sdf_record("CCN", late="two\nlines") + "\n"
    file, records = read(content.replace("\n", "\r\n"), name)
    assert file.is_sdf
    assert file.columns == ["title", "y", "late", "smiles"]
    assert [r.cells for r in records] == [["ethanol", ">10", "", ""], ["", "", "two\nlines", ""]]
    assert [record.line for record in records] == [1, first.count("\n") + 1]
    assert [Chem.MolToSmiles(Chem.MolFromMolBlock(r.structure)) for r in records] == ["CCO", "CCN"]


def test_an_sdf_field_gives_the_structure_only_when_asked(read):
    content = sdf_record("CCO", SMILES="OCC")
    file, (record,) = read(content, "a.sdf")
    assert (file.columns, file.smiles_column) == (["title", "SMILES"], "SMILES")
    assert "M  END" in record.structure
    assert structures(read(content, "a.sdf", smiles_column="smiles")[1]) == ["OCC"]


def test_broken_sdf_records_are_flagged_and_spare_the_others(read):
    good = sdf_record("CCO")
    _, records = read(good + good.replace("$$$$\n", "") + good + good + good[:90], "a.sdf")
    assert [record.problem[:7] for record in records] == ["", "several", "", "the rec"]


def test_training_fills_in_the_smiles_of_an_sdf(tmp_path):
    path = tmp_path / "a.sdf"
    path.write_text(sdf_record("OCC", "a", y=1.5) + sdf_record("NCC", "b", y=2.5))
    assert read_labelled(path, ReadOptions()).cells == [["a", "1.5", "CCO"], ["b", "2.5", "CCN"]]


def test_the_sheet_with_molecules_is_chosen(read):
    assert structures(read(workbook(), "a.xlsx")[1]) == ["CCO", "CCN"]


@pytest.mark.parametrize(("name", "row"), [("a.csv", "CCO,a\n"), ("a.smi", "CCO a\n")])
def test_memory_does_not_grow_with_the_library(tmp_path, name, row):
    def peak(count):
        path = tmp_path / name
        path.write_text(row * count)
        tracemalloc.start()
        try:
            with open_molecules(path) as file:
                assert sum(1 for _ in file) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(3_000) * 1.5 > peak(30_000)


def test_reading_imports_nothing_heavy_that_it_does_not_use(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("smiles,y\nCCO,1.5\nCCN,2.5\n")
    script = (
        "import sys, pathlib, zoo.datasets.output, zoo.datasets.labelled_molecules as m;"
        "m.read_parts(pathlib.Path(sys.argv[1]), None, None, m.ReadOptions(), split=None,"
        " sizes=(0.8, 0.1, 0.1), seed=0);"
        "print({'chainer', 'numba', 'pandas', 'sklearn', 'openpyxl'} & set(sys.modules))"
    )
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-c", script, path], cwd=root, capture_output=True, check=True
    )
    assert done.stdout.strip() == b"set()"


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.smi", "a.sdf", "a.csv.gz", "a.xlsx"])
def test_a_damaged_file_loads_or_gets_a_message_that_names_it(tmp_path, name):
    table = b'id,smiles,y,split\na,CCO,1.5,train\n"b, c",C1CC1,>2,test\nd,CN,N/A,val\ne,C,0,train\n'
    original = {
        "a.csv": table,
        "a.txt": b"smiles;y\nCCO;yes\nCCN;no\nC;yes\n",
        "a.smi": b"#smiles name y\nCCO a 1\nC[C@H](N)O |&1:1| b 0\nCCN\tc\t1\n",
        "a.sdf": (sdf_record("CCO", "a", y=1.5) + sdf_record("CN", y=2)).encode(),
        "a.csv.gz": gzip.compress(table, mtime=0),
        "a.xlsx": workbook(),
    }[name]
    pieces = [b"", b"\xef\xbb\xbf", b"\xc2\xa0", b"\xc2\xb2", b"sep=", b"$$$$\n", b"1e999", b"> <"]
    pieces += [bytes([byte]) for byte in b'\0\x0c\x1a\x81\xff\n\n\r\t ,;|"#.-']
    generator, path, messages = random.Random(0), tmp_path / name, []
    for _ in range(40 if name == "a.xlsx" else 120):
        data = bytearray(original)
        for _ in range(generator.randint(1, 4)):
            at = generator.randrange(len(data) + 1)
            data[at : at + generator.choice([0, 0, 1, 5, 40])] = generator.choice(pieces)
        path.write_bytes(data)
        options = ReadOptions(censored="bound")
        try:
            parts = read_parts(path, None, None, options, split=None, sizes=(0.8, 0.1, 0.1), seed=0)
            assert len(parts.train)
        except InputError as error:
            messages.append(str(error))
    assert all(name in message for message in messages)


def test_an_endless_sdf_record_is_refused_as_the_file_is_opened(tmp_path, monkeypatch):
    monkeypatch.setattr(sdf, "MAX_RECORD_LENGTH", 1000)
    good = sdf_record("CCO")
    (path := tmp_path / "a.sdf").write_text(good * 600 + good.replace("$$$$\n", "") * 9)
    with pytest.raises(InputError, match="the record is longer"), open_molecules(path):
        pass
