"""A trained language model."""

from __future__ import annotations

import itertools
import os
import secrets
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from zoo import settings
from zoo.console import listed, notice, warn
from zoo.datasets import corpus
from zoo.datasets.named import data_path
from zoo.datasets.output import check_not_an_input, open_text
from zoo.datasets.tokens import NEWLINE, Tokenizer
from zoo.datasets.vocabulary import UNKNOWN_ID, Vocabulary
from zoo.errors import InputError
from zoo.files import optional_path, user_paths
from zoo.models.language import scoring
from zoo.models.language.config import EvaluateOptions, PredictOptions, SampleOptions
from zoo.models.language.network import build_network, saved_coding, share_trained_on
from zoo.models.language.sampling import generate
from zoo.ops import use_threads
from zoo.predictions import open_predictions
from zoo.predictor import Predictor
from zoo.scores import Scores
from zoo.tools.examples import Example, noise, some_ids

_LINE_COLUMNS = ("log_probability", "tokens", "unknown_tokens", "perplexity")
_TOKEN_COLUMNS = ("position", "token", "known", "log_probability")
_TOKENS_IN_A_CHUNK = 50_000
_LENGTHS = {"char": 500, "word": 100}
_BETWEEN_SAMPLES = "-" * 40 + NEWLINE

_Scored = tuple[list[str], np.ndarray, np.ndarray]  # A line's tokens, ids and log-probabilities.


class LanguagePredictor(Predictor):
    """What ``zoo.load`` returns for a language model. Log-probabilities are in nats."""

    @cached_property
    def _coding(self) -> tuple[Tokenizer, Vocabulary]:
        return saved_coding(self.checkpoint)

    @property
    def vocabulary(self) -> tuple[str, ...]:
        """The tokens in the order of their ids. The unknown token is 0, and the line end 1."""
        return self._coding[1].tokens

    def build_link(self) -> Any:
        return build_network(self.config, len(self.vocabulary))

    def encode(self, text: str) -> np.ndarray:
        """The ids of a text's tokens, for ``link``."""
        tokenizer, vocabulary = self._coding
        return vocabulary.encode(tokenizer.split(text)).astype(np.int32)

    def decode(self, ids: Iterable[int]) -> str:
        tokenizer, vocabulary = self._coding
        return tokenizer.join(vocabulary.decode(ids))

    def predict(self, lines: str | Iterable[str], /) -> np.ndarray:
        """Each line's log-probability, from its first token to its line end, on its own."""
        return np.array([row["log_probability"] for row in self.predict_rows(lines)], np.float64)

    def predict_rows(self, lines: str | Iterable[str], /) -> Iterator[dict[str, Any]]:
        """Stream a dict for each line, with the scores that ``zoo predict`` gives."""
        for scored in self._score(lines):
            yield dict(zip(_LINE_COLUMNS, _line_values(scored), strict=True))

    def predict_tokens(self, line: str, /) -> list[dict[str, Any]]:
        """A dict for each token of a line, as from ``zoo predict --per-token``."""
        (scored,) = self._score([line])
        return [dict(zip(_TOKEN_COLUMNS, row, strict=True)) for row in self._token_values(scored)]

    def sample(self, prompt: str = "", **options: Any) -> str:
        """The prompt and a continuation. Options are ``zoo sample``'s flags, but for ``count``."""
        with use_threads(self.threads, blas=True):
            return "".join(self.stream(prompt, **options))

    def stream(self, prompt: str = "", **options: Any) -> Iterator[str]:
        """The same in pieces, as they come: the prompt, and then each token's text."""
        if not isinstance(prompt, str):
            raise InputError(f"A prompt must be text, not {type(prompt).__name__}.")
        if "count" in options:
            raise InputError("count is for `zoo sample`. From Python, call once for each sample.")
        return next(self._samples(settings.build(SampleOptions, options | {"prompt": prompt})))

    def write_samples(self, out: str | os.PathLike[str] | None = None, **options: Any) -> None:
        chosen = settings.build(SampleOptions, options)
        target = optional_path(out)
        with open_text(target) as write, use_threads(self.threads, blas=True):
            for number, pieces in enumerate(self._samples(chosen)):
                write(_BETWEEN_SAMPLES if number else "")
                piece = ""
                for piece in pieces:
                    write(piece)
                write("" if piece.endswith(NEWLINE) else NEWLINE)

    def predict_files(
        self,
        inputs: Sequence[str | os.PathLike[str]],
        out: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        chosen = settings.build(PredictOptions, options)
        paths = user_paths(inputs)
        target = optional_path(out)
        check_not_an_input(target, paths)
        several = len(paths) > 1
        rows, ahead = itertools.tee(
            (path, number, line)
            for path in paths
            for number, line in enumerate(corpus.text_lines(path, chosen.encoding), 1)
        )
        own = _TOKEN_COLUMNS if chosen.per_token else ("text", *_LINE_COLUMNS)
        results = self._score(line for _, _, line in ahead)
        first = list(itertools.islice(results, 1))  # A bad file is refused before any output.
        columns, noun = [*["file"] * several, "line", *own], "token" if chosen.per_token else "line"
        with open_predictions(target, columns, "scored", noun, strict=False) as table:
            for (path, number, line), scored in zip(
                rows, itertools.chain(first, results), strict=True
            ):
                place = [*[str(path)] * several, number]
                if chosen.per_token:
                    for position, token, known, log_prob in self._token_values(scored):
                        table.add([*place, position, token, int(known), log_prob], "", path)
                else:
                    table.add([*place, line, *_line_values(scored)], "", path)

    def evaluate(self, data: str | os.PathLike[str] | None = None, **options: Any) -> Scores:
        encoding = settings.build(EvaluateOptions, options).encoding
        self._check_needs_data(data, options)
        if data is None:
            text = self._own_test_part()
        else:
            path = data_path(data, "text")
            text = corpus.read_text(path, *self._coding, encoding=encoding, threads=self.threads)
            if seen := share_trained_on(text, self.checkpoint):
                warn(
                    f"The model was trained on about {seen:.0%} of {path}, so these scores "
                    "flatter it."
                )
        with self.inference():
            return scoring.final_scores(self.link, text)

    def example(self, batch_size: int, length: int) -> Example:
        state = {
            f"{name}{number}": 0.1 * noise(1, batch_size, layer.W_h.shape[1])
            for number, layer in enumerate(self.link.lstm)
            for name in "hc"
        }

        def run(ids: Any, **given: Any) -> dict[str, Any]:
            pairs = [(given[f"h{at}"], given[f"c{at}"]) for at in range(len(self.link.lstm))]
            y, reached = self.link.features(ids, pairs)
            last = zip(state, itertools.chain(*reached), strict=True)
            return {"logits": self.link.logits(y)} | {f"next_{name}": own for name, own in last}

        ids = some_ids(len(self.vocabulary), batch_size, length)
        return Example({"ids": ids, **state}, run, optional=state.keys())

    def export_metadata(self) -> dict[str, Any]:
        return {"vocabulary": self.vocabulary, **self.checkpoint.learned["tokenizer"]}

    def _own_test_part(self) -> corpus.Text:
        saved, config = self.checkpoint, self.config
        if not (spans := saved.learned["test_spans"]):
            raise self._no_test_part()
        setting = config.test_setting
        path = getattr(config, setting) or corpus.SAMPLE
        if not path.exists() or corpus.content_hash(path) != saved.run["data_sha256"][setting]:
            raise self._lost_test_part(path)
        encoding = config.encoding if config.data else None
        return corpus.read_spans(
            path, spans, *self._coding, encoding=encoding, threads=self.threads
        )

    def _score(self, lines: str | Iterable[str]) -> Iterator[_Scored]:
        tokenizer, vocabulary = self._coding
        waiting = iter([lines] if isinstance(lines, str) else lines)
        while True:
            chunk, size = [], 0
            for line in waiting:
                if not isinstance(line, str):
                    raise InputError(f"A line must be text, not {type(line).__name__}.")
                chunk.append(tokenizer.split(line.removesuffix(NEWLINE) + NEWLINE))
                if (size := size + len(chunk[-1])) >= _TOKENS_IN_A_CHUNK:
                    break
            if not chunk:
                return
            ids = [vocabulary.encode(tokens) for tokens in chunk]
            with self.inference():
                log_probs = scoring.sequence_log_probs(self.link, ids)
            yield from zip(chunk, ids, log_probs, strict=True)

    def _token_values(self, scored: _Scored) -> Iterator[tuple[int, str, bool, float]]:
        for position, (token, number, log_prob) in enumerate(zip(*scored, strict=True), 1):
            yield (
                position,
                self._coding[0].shown(token),
                bool(number != UNKNOWN_ID),
                float(log_prob),
            )

    def _samples(self, options: SampleOptions) -> Iterator[Iterator[str]]:
        tokenizer, vocabulary = self._coding
        tokens = tokenizer.split(options.prompt)
        if new := dict.fromkeys(tokenizer.shown(t) for t in tokens if t not in vocabulary):
            warn(f"The model reads these as its unknown token: {listed(new)}")
        seed = secrets.randbelow(10**6) if options.seed is None else options.seed
        if options.seed is None and options.temperature and not options.greedy:
            notice(f"Seed {seed}")
        length = _LENGTHS[tokenizer.level] if options.length is None else options.length
        for number in range(options.count):
            rng = np.random.default_rng([seed, number])
            ids = generate(self.link, vocabulary.encode(tokens).tolist(), options, rng)
            added = map(
                vocabulary.tokens.__getitem__, itertools.islice(ids, min(length, sys.maxsize))
            )
            yield _after(options.prompt, tokenizer, tokens, added)


def _after(
    prompt: str, tokenizer: Tokenizer, tokens: list[str], added: Iterator[str]
) -> Iterator[str]:
    """The prompt as it was typed, and then each piece with the space that goes before it."""
    if prompt:
        yield prompt.rstrip(" ") if tokenizer.level == "word" else prompt
    yield from itertools.islice(tokenizer.pieces(itertools.chain(tokens, added)), len(tokens), None)


def _line_values(scored: _Scored) -> tuple[float, int, int, float]:
    _, ids, log_probs = scored
    total, unknown = float(log_probs.sum(dtype=np.float64)), np.count_nonzero(ids == UNKNOWN_ID)
    return total, len(ids), int(unknown), scoring.perplexity(-total / len(ids))
