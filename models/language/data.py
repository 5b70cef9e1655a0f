"""A language model's corpus, and the batches that it is long enough for."""

from __future__ import annotations

from zoo.console import counted, notice
from zoo.datasets import corpus
from zoo.device import usable_cores
from zoo.errors import InputError
from zoo.models.language.config import (
    DEFAULT_SPLIT,
    DEFAULT_VOCABULARY,
    LanguageModelConfig,
)
from zoo.models.language.network import (
    saved_coding,
)
from zoo.training import Setup

_FEWEST_TOKENS = 16
_MOST_HELD_OUT = 2_000_000  # Characters in a part that the default shares cut off.


def read_corpus(config: LanguageModelConfig, setup: Setup) -> corpus.Corpus:
    earlier = setup.earlier
    known = saved_coding(earlier) if earlier else None
    if known and (known[0].level, known[0].lowercase) != (config.level, config.lowercase):
        raise InputError(
            f"--init keeps its own tokens: --level {known[0].level}, "
            f"{'with' if known[0].lowercase else 'without'} --lowercase. Leave those flags out."
        )
    if known and config.word_split and (config.word_split == "spaced") != known[0].spaced:
        raise InputError("--init keeps its own way of cutting words. Leave --word-split out.")
    inherited = len(known[1]) if known else 0
    options = corpus.CorpusOptions(
        level=config.level,
        lowercase=config.lowercase,
        spaced=config.word_split and config.word_split == "spaced",
        vocab_size=min(inherited + DEFAULT_VOCABULARY, corpus.MAX_VOCABULARY)
        if config.vocab_size is None
        else config.vocab_size,
        min_count=config.min_count,
        encoding=config.encoding if config.data else None,
        threads=config.threads or usable_cores(),
    )
    train, valid, test = config.split_sizes
    return corpus.read_corpus(
        config.data or corpus.SAMPLE,
        config.valid_data,
        config.test_data,
        options,
        sizes=(train, valid, test),
        most_held_out=_MOST_HELD_OUT if config.split_sizes == DEFAULT_SPLIT else None,
        known=known,
        grow=setup.init is not None,
    )


def batch_shape(config: LanguageModelConfig, tokens: int) -> tuple[int, int]:
    if tokens < _FEWEST_TOKENS:
        raise InputError(
            f"{config.data} leaves {counted(tokens, 'token')} to train on, and at least "
            f"{_FEWEST_TOKENS} are needed. Give more text."
        )
    width = min(config.bptt, tokens)
    rows = min(config.batch_size, tokens // width)
    if (rows, width) != (config.batch_size, config.bptt):
        notice(
            f"The text is less than one batch of {config.batch_size} x {config.bptt} tokens, so "
            f"batches are {rows} x {width}."
        )
    return rows, width
