import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo.datasets import brackets
from zoo.datasets.brackets import BadTree, parse_tree, tree_texts

NAMES = st.text("abé字'.,#\xa0", min_size=1, max_size=3)
TREES = st.recursive(
    st.tuples(NAMES, NAMES),
    lambda inner: st.tuples(NAMES, st.lists(inner, min_size=1, max_size=4)),
    max_leaves=12,
)
seeded = settings(max_examples=60, derandomize=True, database=None, deadline=None)


def written(tree, gap):
    label, body = tree
    inside = body if isinstance(body, str) else gap.join(written(child, gap) for child in body)
    return f"({label} {inside})"


def nested(tree, node):
    children = [child for child, parent in enumerate(tree.parents) if parent == node]
    body = [nested(tree, child) for child in children] or tree.tokens[tree.words[node]]
    return tree.labels[node], body


@seeded
@given(TREES, st.sampled_from([" ", "", "\n  ", "\t"]))
def test_a_tree_is_read_back_whatever_its_spacing(tree, gap):
    read = parse_tree(written(tree, gap))
    assert nested(read, len(read.parents) - 1) == tree
    assert read.spans[-1] == (0, len(read.tokens))


@seeded
@given(TREES, st.integers(0, 100))
def test_losing_any_bracket_is_an_error_with_a_column(tree, which):
    text = written(tree, " ")
    places = [match.start() for match in re.finditer(r"[()]", text)]
    at = places[which % len(places)]
    with pytest.raises(BadTree, match=r"^column \d+: "):
        parse_tree(text[:at] + text[at + 1 :])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(3 (2 a) (4 gem)", "column 1: this bracket is never closed. Add 1 "),
        ("(3 (2 a) (4 gem)))", "column 18: this bracket closes nothing"),
        ("(2 a) (4 gem)", "column 7: the tree has ended"),
        ("(3 (2 a) (4))", "column 10: no word follows the label"),
        ("a gem", "column 1: a tree starts with"),
        ("(3\n  (2 a)\n  ())", "line 12, column 3: no word"),
    ],
)
def test_a_fault_has_its_place(text, message):
    with pytest.raises(BadTree, match=re.escape(message)):
        parse_tree(text, line=10)


def test_the_treebanks_own_habits():
    tree = parse_tree(r"( (S (_ -LRB-) (NP 8\/2) (NP New York)) )")
    assert tree.tokens == ["(", "8/2", "New", "York"]
    assert tree.labels == ["", "NP", "", "", "NP", "S"]
    assert tree.parents == [5, 5, 4, 4, 5, -1]


def test_a_head_word_belongs_to_its_node():
    tree = parse_tree("(3 (2 she) likes (2 it))")
    assert [tree.tokens[word] for word in tree.words] == ["she", "it", "likes"]


def test_a_tree_may_take_several_lines_but_an_unclosed_one_swallows_no_other():
    lines = ["# made by hand", "(1", "  (2 a)", "", "  (2 b)", ")", "(1 (2 c)", "(2 d)", ""]
    assert list(tree_texts(lines)) == [
        (2, "(1\n  (2 a)\n\n  (2 b)\n)"),
        (7, "(1 (2 c)"),
        (8, "(2 d)"),
    ]


@pytest.mark.parametrize(
    "text",
    ["(" * 10**6, "(1 " + "a " * 10**6, "(1 " + "(2 a)" * 10**6],
    ids=["deep", "words", "wide"],
)
def test_a_tree_past_the_limit_is_refused_there(text, monkeypatch):
    monkeypatch.setattr(brackets, "MAX_NODES", 50)
    with pytest.raises(BadTree, match=r"column \d{2,3}: past the limit of 50 nodes"):
        parse_tree(text)


@settings(seeded, max_examples=400)
@given(st.text("((()))  _a1#\n\t\xa0\\", max_size=40))
def test_any_text_gives_whole_trees_or_our_error(text):
    for line, own in tree_texts(text.split("\n")):
        try:
            tree = parse_tree(own, line)
        except BadTree:
            continue
        *below, root = tree.parents
        assert root == -1
        assert all(parent > node for node, parent in enumerate(below))
        assert sorted(word for word in tree.words if word >= 0) == list(range(len(tree.tokens)))


def test_a_tree_of_too_many_characters_is_not_called_unclosed(monkeypatch):
    monkeypatch.setattr(brackets, "MAX_LINE_LENGTH", 50)
    line, text = next(tree_texts(["(1", *["  (2 a)"] * 20, ")"]))
    with pytest.raises(BadTree, match="limit of 50 characters"):
        parse_tree(text, line)
