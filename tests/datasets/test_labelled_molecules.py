import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo.datasets import labelled_molecules, splits
from zoo.datasets.labelled_molecules import ReadOptions, read_labelled, read_parts
from zoo.errors import InputError

# 20 ring sizes, and so 20 scaffolds, with 3 molecules each.
RINGS = [f"C1{'C' * size}1{tail}" for size in range(2, 22) for tail in ("O", "N", "F")]


@pytest.fixture
def write(tmp_path):
    def write(smiles, name="data.csv", **columns):
        columns = {"smiles": smiles, "y": [n + 0.5 for n in range(len(smiles))], **columns}
        rows = [columns, *zip(*columns.values(), strict=True)]
        (tmp_path / name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return tmp_path / name

    return write


def parts_of(path, valid=None, test=None, split=None, sizes=(0.8, 0.1, 0.1), seed=0, **options):
    return read_parts(
        path, valid, test, ReadOptions(**options), split=split, sizes=sizes, seed=seed
    )


def each(parts):
    return parts.train, parts.valid, parts.test


def sizes_of(parts):
    return tuple(map(len, each(parts)))


def test_unusable_rows_are_reported_by_line_and_the_rest_stay_aligned(write, capsys):
    path = write(["OCC", "oops", "C1CC", "", "NCC"])
    molecules = read_labelled(path, ReadOptions())
    assert molecules.smiles == ["CCO", "CCN"]
    assert molecules.lines.tolist() == [2, 6]
    assert molecules.labels.tolist() == [[0.5], [4.5]]
    assert [line for line, reason in molecules.skipped if reason] == [3, 4, 5]
    assert "line 5: no SMILES" in capsys.readouterr().err


@pytest.mark.parametrize("bad", ["oops", "C1CC"])
def test_strict_makes_a_skipped_row_an_error(write, bad):
    with pytest.raises(InputError, match=r"line 3: invalid SMILES(?s:.*)--strict"):
        read_labelled(write(["CCO", bad]), ReadOptions(strict=True))


def test_when_nothing_is_left_the_message_says_why_in_a_few_lines(write):
    with pytest.raises(InputError, match="no row is usable") as refusal:
        read_labelled(write(["C1CC"] * 500), ReadOptions())
    assert "lines 2, 3, 4" in str(refusal.value)
    assert len(str(refusal.value)) < 500


def test_unquoted_decimal_commas_stop_the_run(write):
    with pytest.raises(InputError, match="most rows do not fit the header"):
        read_labelled(write(["C", "CC", "CCC"], y=["1,5", "2,5", "3"]), ReadOptions())


def test_rows_of_units_and_totals_have_no_say_in_the_targets(write):
    path = write(["", "C", "CC", "CCC", "Total"], y=["(flag)", 1, 0, 1, 2])
    assert read_labelled(path, ReadOptions()).targets[0].classes == ("0", "1")


def test_molecules_without_bonds_and_salts_are_kept(write):
    molecules = read_labelled(write(["C", "O", "N", "[Na+].[Cl-]"]), ReadOptions())
    assert [len(own.graph.nodes) for [own] in molecules.molecules] == [1, 1, 1, 2]


def test_take_accepts_indices_masks_and_nothing(write):
    molecules = read_labelled(write(["C", "CC", "CCC"]), ReadOptions())
    assert molecules.take([2, 0]).smiles == ["CCC", "C"]
    assert molecules.take(molecules.lines == 3).labels.tolist() == [[1.5]]
    assert molecules.take([]).labels.shape == (0, 1)


def test_only_duplicates_that_disagree_are_warned_of(write, capsys):
    read_labelled(write(["CCO", "OCC", "CN", "NC"], y=[1.5, 2.5, 3, 3]), ReadOptions())
    assert "1 molecule have conflicting labels, and all are kept: lines 2, 3." in (
        capsys.readouterr().err
    )


def test_every_file_is_checked_before_any_is_featurised(write, monkeypatch):
    monkeypatch.setattr(labelled_molecules, "featurize", None)
    with pytest.raises(InputError, match=r"test\.csv, column 'y', line 2"):
        parts_of(write(RINGS), test=write(["C"], "test.csv", y=[">5"]))
    with pytest.raises(InputError, match=r"line 3 \('tarin'\): not train, valid or test"):
        parts_of(write(["C", "CC"], split=["train", "tarin"]))


def test_the_scaffold_split_fills_train_with_large_groups_and_late_ones_first(write):
    parts = parts_of(write([*RINGS[3:], "c1ccccc1", "c1ccncc1", RINGS[3] + "C"]))
    assert parts.method == "scaffold split"
    assert sizes_of(parts) == (48, 6, 6)
    assert {"c1ccccc1", "c1ccncc1"} < set(parts.train.smiles)
    assert parts.valid.lines.tolist() == list(range(11, 17))
    assert parts.test.lines.tolist() == list(range(5, 11))


@pytest.mark.parametrize(
    ("count", "sizes"), [(20, (16, 2, 2)), (3, (1, 1, 1)), (2, (1, 1, 0)), (1, (1, 0, 0))]
)
def test_too_few_scaffolds_or_rows_still_give_usable_parts(write, capsys, count, sizes):
    parts = parts_of(write(["C" * size for size in range(1, count + 1)]))
    assert (sizes_of(parts), parts.method) == (sizes, "random split")
    assert "so the split is random" in capsys.readouterr().err


@pytest.mark.parametrize("split", ["scaffold", "random", "stratified"])
def test_a_share_may_be_zero(write, split):
    assert sizes_of(parts_of(write(RINGS), split=split, sizes=(0.8, 0.2, 0))) == (48, 12, 0)
    assert sizes_of(parts_of(write(RINGS), split=split, sizes=(80, 0, 20))) == (48, 0, 12)
    assert sizes_of(parts_of(write(RINGS), split=split, sizes=(1, 0, 0))) == (60, 0, 0)


@pytest.mark.parametrize("sizes", [(0.8, 0.2, 0.1), (0, 0.5, 0.5), (1.1, -0.1, 0), (np.nan, 0, 0)])
def test_impossible_shares_are_refused(write, sizes):
    with pytest.raises(InputError, match="--split-sizes"):
        parts_of(write(RINGS), sizes=sizes)


@pytest.mark.parametrize("split", ["random", "stratified"])
def test_a_split_depends_on_the_seed_alone(write, split):
    first, again, other = (parts_of(write(RINGS), split=split, seed=seed) for seed in (1, 1, 2))
    assert first.assignments() == again.assignments() != other.assignments()


@pytest.mark.parametrize("split", ["scaffold", "random", "stratified"])
def test_a_group_stays_in_one_part_under_every_method(write, split):
    series = [f"s{row // 6}" for row in range(60)]
    parts = parts_of(write(RINGS, series=series), split=split, group_column="Series")
    assert sizes_of(parts) == (48, 6, 6)
    assert sum(len(set(part.groups)) for part in each(parts)) == 10


def test_stratified_spreads_rare_classes_and_quantiles_despite_missing_labels(write):
    rare = [1] * 6 + [0] * 44 + [""] * 10
    path = write(RINGS, y=[0, 1] * 30, rare=rare)
    for seed in range(3):
        parts = parts_of(path, split="stratified", sizes=(4 / 6, 1 / 6, 1 / 6), seed=seed)
        assert [np.nansum(part.labels[:, 1]) for part in each(parts)] == [4, 1, 1]
    parts = parts_of(write(RINGS), split="stratified", sizes=(4 / 6, 1 / 6, 1 / 6))
    assert sorted(parts.test.labels[:, 0] // 6) == list(range(10))


def test_a_part_with_one_class_is_warned_of_at_split_time(write, capsys):
    parts_of(write(RINGS, y=[0] * 6 + [0, 1] * 27))
    assert "only one class" not in capsys.readouterr().err  # A scaffold was moved to mend it.
    parts_of(write(RINGS, y=[0] * 59 + [1]))
    assert "The test part holds only one class of 'y'" in capsys.readouterr().err


def test_a_target_with_no_training_label_is_an_error(write):
    with pytest.raises(InputError, match="train part has no label for 'late'"):
        parts_of(write(RINGS, late=[1.5, 2.5] + [""] * 58), targets=["y", "late"])


def test_the_files_own_split_is_obeyed_unless_overridden(write, capsys):
    path = write(["C", "C1CC", "CC", "CCC", "CO"], SPLIT=["Training", "test", "dev", "TEST", "val"])
    rows = parts_of(path).assignments()
    assert [row["split"] for row in rows] == ["train", "skipped", "valid", "test", "valid"]
    assert rows[0] == {"file": str(path), "line": 2, "smiles": "C", "split": "train", "reason": ""}
    assert "invalid SMILES" in rows[1]["reason"]
    assert sizes_of(parts_of(path, split="random")) == (2, 1, 1)
    assert "overrides the file's split column" in capsys.readouterr().err


def test_validation_is_carved_from_train_if_the_file_marks_none(write, capsys):
    parts = parts_of(write(RINGS, split=["test"] * 6 + ["train"] * 54))
    assert sizes_of(parts) == (48, 6, 6)
    assert parts.test.lines.tolist() == list(range(2, 8))
    assert "marks no row as valid" in capsys.readouterr().err


def test_an_own_split_needs_train_rows_and_whole_groups(write):
    with pytest.raises(InputError, match="no usable row as train"):
        parts_of(write(["C", "CC"], split=["test", "valid"]))
    with pytest.raises(InputError, match="line 3: the split column parts these rows"):
        parts_of(write(["C", "CC"], split=["train", "test"], g=["a", "a"]), group_column="g")


def test_other_files_supply_their_parts_and_overlap_is_warned_of(write, capsys):
    test = write(["C", "OC1CCCCCCCCCCCCCCCCCCCCC1"], "test.csv")
    parts = parts_of(write(RINGS), test=test, sizes=(0.6, 0.2, 0.2))
    assert sizes_of(parts) == (45, 15, 2)
    assert parts.method == "scaffold split, test from test.csv"
    assert "in both train and test will flatter the scores: 1 row of test, on line 3" in (
        capsys.readouterr().err
    )
    assert sizes_of(parts_of(write(RINGS), valid=test, test=test)) == (60, 2, 2)


def test_rows_marked_test_are_not_trained_on_when_another_file_gives_that_part(write):
    path = write(["C", "CC", "CCC"], split=["train", "valid", "test"])
    parts = parts_of(path, test=write(["CO"], "test.csv"))
    assert [part.smiles for part in each(parts)] == [["C"], ["CC"], ["CO"]]
    assert parts.train.skipped == [(4, "marked test, but --test-data gives that part")]


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 30), st.none() | st.integers(0, 5)), min_size=1),
    st.sampled_from([(0.8, 0.1, 0.1), (0.1, 0.1, 0.8), (0.5, 0, 0.5), (0.9, 0.1, 0)]),
    st.integers(),
)
def test_linked_rows_are_never_parted_and_no_part_is_needlessly_empty(keys, sizes, seed):
    columns, shares = list(zip(*keys, strict=True)), splits.checked_shares(sizes)
    groups = splits.group_rows(*columns)
    at_random = splits.split_at_random(groups, shares, seed)
    for assigned in (at_random, splits.split_largest_first(groups, shares)):
        assert shares[assigned].all()
        for column in columns:
            places = {pair for pair in zip(column, assigned, strict=True) if pair[0] is not None}
            assert len(places) == len(set(column) - {None})
    assert splits.TRAIN in at_random
    assert len(set(at_random)) == min(np.count_nonzero(shares), len(set(groups)))


def test_a_bad_extra_cell_in_any_file_is_found_before_featurising(write, monkeypatch):
    monkeypatch.delattr(labelled_molecules, "featurize")
    test = write(["C", "CC"], "test.csv", pH=[7, "high"])
    with pytest.raises(InputError, match=r"test\.csv, column 'pH', line 3"):
        parts_of(write(RINGS, pH=[7] * 60), test=test, extra_columns=["pH"])
