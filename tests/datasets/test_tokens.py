import dataclasses
import itertools
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo.datasets.tokens import NEWLINE, UNKNOWN, Tokenizer
from zoo.datasets.vocabulary import NEWLINE_ID, UNKNOWN_ID, Vocabulary
from zoo.errors import InputError

WORDS = Tokenizer("word")
quick = settings(max_examples=150, derandomize=True, database=None, deadline=None)
awkward = st.text("ab1 \n\t.,'-\"(_中のกั้हिΣ\u0301\u200d👍🏽🇫", max_size=30) | st.text(max_size=30)


# Checkpoints hold these tokens. If a case fails, mend the code and leave the case.
@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ('He said, "Don\'t go."', 'He|said|, | "|Don\'t|go|. |" '),
        ("well-known (_old_) a -- b--c...", "well|-|known| (| _|old|_ |) |a| -- |b|--|c|... "),
        ("$1,234.50 at 9:30, v2.", " $|1,234.50|at|9:30|, |v2|. "),
        ("l’été\n\nZoë's", "l’été|\n|\n|Zoë's"),
        ("हिन्दी भाषा।", "हिन्दी|भाषा|। "),
        ("كَتَبَ، می\u200cروم", "كَتَبَ|، |می\u200cروم"),
        ("我用Python，好 ok。", "我|用|Python|，|好| |ok|。 "),
        ("ラーメンです", "ラ|ー|メ|ン|で|す"),
        ("น้ำดี มาก", "น้|ำ|ดี| |ม|า|ก"),
        ("한국어 문장", "한국어|문장"),
        ("hi👍🏽 👩\u200d🔬🇫🇷🇩🇪 ❤️", "hi|👍🏽 | 👩\u200d🔬 |🇫🇷 |🇩🇪 | ❤️ "),
        ("<unk>", " <|unk|> "),
    ],
)  # fmt: skip
def test_raw_words_are_cut_as_they_always_were(text, tokens):
    assert WORDS.split(text) == tokens.split("|")
    assert WORDS.join(tokens.split("|")) == text


def test_the_other_tokenizers_are_as_they_always_were():
    text = "\ufeff Cafe\u0301,  <unk>\r\nΣΑΣ\r"
    assert Tokenizer("char").split(text) == list(" Café,  <unk>\nΣΑΣ\n")
    spaced = Tokenizer("word", lowercase=True, spaced=True)
    assert spaced.split(text) == ["café,", UNKNOWN, NEWLINE, "σας", NEWLINE]
    assert spaced.join(spaced.split(text)) == "café, <unk>\nσας\n"
    assert dataclasses.asdict(spaced) == {"level": "word", "lowercase": True, "spaced": True}


@quick
@given(awkward, st.booleans())
def test_joining_undoes_splitting_but_for_runs_of_spaces(text, spaced):
    text = unicodedata.normalize("NFC", text.replace("\r", "").replace("\ufeff", ""))
    tokenizer = Tokenizer("word", spaced=spaced)
    tidy = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    assert tokenizer.join(tokenizer.split(text)) == tidy
    assert Tokenizer("char").join(Tokenizer("char").split(text)) == text


def test_pieces_are_lazy_and_one_a_token():
    endless = itertools.cycle(["a", UNKNOWN, ", ", " (", "b", NEWLINE])
    pieces = list(itertools.islice(WORDS.pieces(endless), 7))
    assert pieces == ["a", " <unk>", ",", " (", "b", "\n", "a"]


def test_invisible_tokens_are_shown_by_name():
    shown = [WORDS.shown(token) for token in ["\n", " ", ", ", " \x1b ", "\xa0", "é"]]
    assert shown == ["<newline>", "<space>", ",", "<U+001B>", "<U+00A0>", "é"]


def test_a_vocabulary_is_ordered_by_count_and_keeps_its_ids_when_it_grows():
    counts = {"b": 2, "rare": 1, "a": 2, "the": 9, NEWLINE: 3, UNKNOWN: 50}
    assert Vocabulary(()).grown(counts, None, 2).tokens == (UNKNOWN, NEWLINE, "the", "a", "b")
    small = Vocabulary(()).grown(counts, 4, 1)
    assert small.encode(["a", "b", NEWLINE]).tolist() == [3, UNKNOWN_ID, NEWLINE_ID]
    assert small.decode(small.encode(["the", "b"])) == ["the", UNKNOWN]
    assert small.grown({"x": 5, "y": 99, "a": 7}, 5, 1).tokens == (*small.tokens, "y")
    assert small.grown({"x": 5}, 3, 1).tokens == small.tokens


@pytest.mark.parametrize(("size", "dtype"), [(256, "u1"), (257, "u2"), (65_537, "u4")])
def test_ids_take_the_smallest_type(size, dtype):
    vocabulary = Vocabulary([str(number) for number in range(2, size)])
    ids = vocabulary.encode([str(size - 1)])
    assert (ids.dtype, ids[0]) == (dtype, size - 1)


def test_any_token_survives_a_checkpoint():
    vocabulary = Vocabulary(["\0", '"', "\\", " ", "\r", "\udc80", "\ud83d\udc4d", "👍", ""])
    assert Vocabulary.from_array(vocabulary.to_array()).tokens == vocabulary.tokens


@pytest.mark.parametrize(
    "damaged",
    [b"", b"\xff", b"{}", b'["a"]', b'["<unk>","\\n",3]', b'["<unk>","\\n","a","a"]', b"[" * 9999],
    ids=range(7),
)
def test_a_damaged_vocabulary_is_refused(damaged):
    with pytest.raises(InputError, match="vocabulary is damaged"):
        Vocabulary.from_array(np.frombuffer(damaged, np.uint8))
