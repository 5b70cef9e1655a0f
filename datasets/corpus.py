"""A language model's text: read, split into train, valid and test, and turned into token ids."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from zoo.console import notice
from zoo.datasets.corpus_files import Listing, content_hash, hash_files, list_files, named_parts
from zoo.datasets.id_store import concatenate_ids
from zoo.datasets.prose import no_text, text_lines
from zoo.datasets.sketches import merge_sketches, seen_share, sketch
from zoo.datasets.splits import PARTS
from zoo.datasets.stretches import Stretch, cut_ends, from_spans, length, measure, to_spans
from zoo.datasets.tallies import Tally, tallies
from zoo.datasets.tokens import UNKNOWN, Tokenizer
from zoo.datasets.vocabulary import Ids, Vocabulary
from zoo.datasets.word_counts import count_tokens, looks_spaced
from zoo.errors import InputError
from zoo.progress import Progress

__all__ = [
    "SAMPLE",
    "Corpus",
    "CorpusOptions",
    "Text",
    "content_hash",
    "merge_sketches",
    "read_corpus",
    "read_spans",
    "read_text",
    "seen_share",
    "sketch",
    "text_lines",
]

SAMPLE = Path(__file__).parent / "samples" / "english.txt.gz"
MAX_VOCABULARY = 1_000_000
_CHARACTERS_TO_JUDGE = 200_000


@dataclass(frozen=True)
class CorpusOptions:
    """None for ``spaced`` or ``min_count`` goes by the text. ``vocab_size`` counts the reserved."""

    level: Literal["char", "word"] = "char"
    lowercase: bool = False
    spaced: bool | None = None
    vocab_size: int | None = None
    min_count: int | None = 1
    encoding: str | None = None
    threads: int = 1


@dataclass(frozen=True, eq=False)
class Text:
    """Token ids, and the number of characters that they stand for.

    Attributes:
        spans: For ``read_spans``. They are relative to the path that the text came from:
            ``valid_data`` or ``test_data`` for a part given by one, and otherwise ``data``.
    """

    ids: Ids
    characters: int
    spans: list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Corpus:
    """Three texts, of which valid and test may be empty.

    Attributes:
        method: How the text was split, in words.
        counts: How often each id occurs in the training part.
        hashes: ``content_hash`` of each path given, by the name of its setting.
    """

    tokenizer: Tokenizer
    vocabulary: Vocabulary
    train: Text
    valid: Text
    test: Text
    method: str
    counts: NDArray[np.int64]
    hashes: dict[str, str]
    _stretches: dict[str, list[Stretch]] = field(repr=False)

    def split_rows(self) -> list[dict[str, Any]]:
        """A row for each file in each part. Ranges count from 1 and include both ends."""
        return [
            {
                "file": stretch.name or stretch.root.name,
                "split": part,
                "first_line": stretch.first_line,
                "last_line": stretch.last_line,
                "first_character": stretch.start + 1,
                "last_character": stretch.stop,
            }
            for part in PARTS
            for stretch in self._stretches[part]
        ]


def read_corpus(
    data: Path,
    valid_data: Path | None,
    test_data: Path | None,
    options: CorpusOptions,
    *,
    sizes: tuple[float, float, float],
    most_held_out: int | None = None,
    known: tuple[Tokenizer, Vocabulary] | None = None,
    grow: bool = False,
) -> Corpus:
    """Read a file, a folder of files, or a folder with train, valid and test parts.

    Args:
        sizes: The shares of train, valid and test. A part that no file supplies is cut from the
            end of the training text.
        most_held_out: The most characters in a part so cut.
        known: A checkpoint's tokenizer and vocabulary, to use in place of new ones.
        grow: Add this text's tokens to the known vocabulary.
    """
    _check(options, sizes)
    given = {"data": data, "valid_data": valid_data, "test_data": test_data}
    listings = {name: _training_files(Path(path)) for name, path in given.items() if path}
    by_word = (known[0] if known else options).level == "word"
    parts, method = _split(listings, sizes, most_held_out, by_word, options.encoding)
    tokenizer = known[0] if known else _tokenizer_for(parts["train"], options)
    reader = _Reader(tokenizer, options.encoding, options.threads)
    vocabulary = known[1] if known else Vocabulary([])
    if grow or not known:
        vocabulary = _grown(vocabulary, reader.tallies(parts["train"], "counting"), options)
    texts, counts = {}, {}
    for part in PARTS:
        spans = to_spans(parts[part], listings.get(f"{part}_data", listings["data"]))
        texts[part], counts[part] = reader.encode(parts[part], vocabulary, spans)
    return Corpus(
        tokenizer,
        vocabulary,
        **texts,
        method=method,
        counts=counts["train"],
        hashes={name: hash_files(listing) for name, listing in listings.items()},
        _stretches=parts,
    )


def read_text(
    path: Path,
    tokenizer: Tokenizer,
    vocabulary: Vocabulary,
    *,
    encoding: str | None = None,
    threads: int = 1,
) -> Text:
    """All the text of a file, a pipe or a folder."""
    listing = list_files(Path(path))
    listing.announce_skipped()
    stretches = [Stretch(listing.root, name) for name in listing.names]
    reader = _Reader(tokenizer, encoding, threads)
    text, _ = reader.encode(stretches, vocabulary, to_spans(stretches, listing))
    if not reader.met_text:
        raise no_text(path)
    return text


def read_spans(
    path: Path,
    spans: Sequence[dict[str, Any]],
    tokenizer: Tokenizer,
    vocabulary: Vocabulary,
    *,
    encoding: str | None = None,
    threads: int = 1,
) -> Text:
    """Read a ``Text`` again. ``content_hash`` tells whether the files are still the same."""
    stretches = from_spans(spans, list_files(Path(path)))
    return _Reader(tokenizer, encoding, threads).encode(stretches, vocabulary, list(spans))[0]


@dataclass
class _Reader:
    tokenizer: Tokenizer
    encoding: str | None
    threads: int
    met_text: bool = False

    def tallies(self, stretches: list[Stretch], label: str) -> Iterator[Tally]:
        is_measured = all(stretch.stop >= 0 for stretch in stretches)
        done = 0
        with Progress(label, "characters", length(stretches) if is_measured else None) as progress:
            for tally in tallies(stretches, self.tokenizer, self.encoding, self.threads):
                self.met_text = self.met_text or not all(map(str.isspace, tally.tokens))
                yield tally
                done += tally.characters
                progress.update(done)

    def encode(
        self, stretches: list[Stretch], vocabulary: Vocabulary, spans: list[dict[str, Any]]
    ) -> tuple[Text, NDArray[np.int64]]:
        """The text, and how often each id occurs in it."""
        counts = np.zeros(len(vocabulary), np.int64)
        sizes = []

        def blocks() -> Iterator[Ids]:
            for tally in self.tallies(stretches, "reading"):
                ids = vocabulary.encode(tally.tokens)
                np.add.at(counts, ids, tally.counts)
                sizes.append(tally.characters)
                id_of_key = np.zeros(tally.keys.max(initial=0) + 1, ids.dtype)
                id_of_key[tally.keys] = ids
                yield id_of_key.take(tally.sequence)

        ids = concatenate_ids(blocks(), vocabulary.dtype)
        return Text(ids, sum(sizes), spans), counts


def _check(options: CorpusOptions, sizes: tuple[float, float, float]) -> None:
    if not (np.isfinite(sizes).all() and sizes[0] > 0 and min(sizes) >= 0):
        raise InputError("--split-sizes needs a train share above 0, and none below 0.")
    if options.vocab_size is not None and not 3 <= options.vocab_size <= MAX_VOCABULARY:
        raise InputError(
            f"--vocab-size must be from 3 to {MAX_VOCABULARY:,}. "
            "It includes the unknown token and the line end."
        )


def _training_files(path: Path) -> Listing:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device, and training needs a file. Save it first.")
    listing = list_files(path)
    listing.announce_skipped()
    return listing


def _split(
    listings: dict[str, Listing],
    sizes: tuple[float, float, float],
    most_held_out: int | None,
    by_word: bool,
    encoding: str | None,
) -> tuple[dict[str, list[Stretch]], str]:
    data = listings["data"]
    sources = {part: (data.root, names) for part, names in named_parts(data).items()}
    for part in "valid", "test":
        if given := listings.get(f"{part}_data"):
            if part in sources:
                notice(f"{given.root} takes the place of the {part} part in {data.root}.")
            sources[part] = given.root, given.names
    parts = {part: measure(*source, encoding) for part, source in sources.items()}
    shares = {p: s for p, s in zip(PARTS, sizes, strict=True) if p == "train" or p not in parts}
    total = length(parts["train"])
    most = total if most_held_out is None else most_held_out
    wanted = [min(round(total * share / sum(shares.values())), most) for share in shares.values()]
    parts.update(zip(shares, cut_ends(parts["train"], wanted[1:], by_word, encoding), strict=True))
    cut = [part for part in shares if part != "train" and parts[part]]
    supplied = [part for part in PARTS if part not in shares]
    if not supplied:
        return parts, "in order" if cut else "none"
    return parts, f"as given, with {cut[0]} from the end of train" if cut else "as given"


def _tokenizer_for(train: list[Stretch], options: CorpusOptions) -> Tokenizer:
    spaced = options.level == "word" and options.spaced
    if spaced is None:
        sample = ""
        for block in (block for stretch in train for block in stretch.blocks(options.encoding)):
            sample += block[: _CHARACTERS_TO_JUDGE - len(sample)]
            if len(sample) == _CHARACTERS_TO_JUDGE:
                break
        spaced = looks_spaced(sample)
        notice(
            "The text is already tokenised, so words are split on white space alone."
            if spaced
            else "The text is raw, so punctuation is split from words."
        )
    return Tokenizer(options.level, options.lowercase, spaced)


def _grown(vocabulary: Vocabulary, train: Iterator[Tally], options: CorpusOptions) -> Vocabulary:
    size = options.vocab_size or MAX_VOCABULARY
    counts = count_tokens(train)
    min_count = options.min_count or (1 if options.level == "char" else _usual_min_count(counts))
    grown = vocabulary.grown(counts, size, min_count)
    if len(grown) == len(Vocabulary([])):
        raise InputError(
            f"No token of the training text occurs {min_count:,} or more times. "
            "Give more text, a lower --min-count, or --level char."
        )
    if len(grown) == MAX_VOCABULARY and not options.vocab_size:
        notice(f"The vocabulary stops at its limit of {size:,} tokens. See --vocab-size.")
    return grown


def _usual_min_count(counts: Mapping[str, int]) -> int:
    """Words that occur once teach the model to expect unknown ones, if it can spare them."""
    once = sum(count == 1 for count in counts.values())
    return 1 if UNKNOWN in counts or once > sum(counts.values()) / 5 else 2
