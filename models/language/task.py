"""Training a language model by truncated backpropagation."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import chainer
import numpy as np

from zoo.checkpoint import Checkpoint
from zoo.console import counted, notice, warn
from zoo.datasets import corpus
from zoo.models.language import scoring
from zoo.models.language.config import (
    LanguageModelConfig,
    SampleOptions,
)
from zoo.models.language.data import batch_shape, read_corpus
from zoo.models.language.network import (
    build_network,
    coding_to_save,
    share_trained_on,
)
from zoo.models.language.sampling import generate
from zoo.scores import Scores
from zoo.training import Findings, Loss, Moment, Phase, Setup, Share, Task
from zoo.training.order import enough_epochs

_MOST_VALIDATED = 200_000  # Tokens, so that evaluations stay a small part of a run.
_MOST_STEPS_UNEVALUATED = 5000
_MOST_STEPS = 20_000
_EPOCHS_ON_THE_SAMPLE = 4
_SAMPLES_KEPT = 8
_SAMPLE_LENGTHS = {"char": 300, "word": 60}


class Window(NamedTuple):
    """Some rows of a batch: (B, T) ids and targets, and a factor (1, B, 1) for each row's state."""

    rows: slice
    ids: Any
    targets: Any
    remembered: Any


class LanguageTask(Task):
    """Rows read the text from evenly spaced places, and go round from its end to its start."""

    fused = True
    smallest_slice = 1

    def __init__(self, config: LanguageModelConfig, setup: Setup) -> None:
        super().__init__(config, setup)
        self.corpus = read_corpus(config, setup)
        ids = self.corpus.train.ids
        self._rows, self._width = batch_shape(config, len(ids))
        self.steps_per_epoch = -(-len(ids) // (self._rows * self._width))
        epochs = enough_epochs(self.steps_per_epoch, 8, fewest_steps=600, most=40)
        self.default_epochs = max(min(epochs, _MOST_STEPS // self.steps_per_epoch), 1)
        if config.data is None:
            self.default_epochs = _EPOCHS_ON_THE_SAMPLE
        if self.steps_per_epoch > _MOST_STEPS_UNEVALUATED and not config.eval_every:
            self.config = dataclasses.replace(config, eval_every=_MOST_STEPS_UNEVALUATED)
        shift = np.random.default_rng(config.seed).integers(len(ids))
        self._starts = shift + np.arange(self._rows, dtype=np.int64) * len(ids) // self._rows
        self._trained_on = corpus.sketch(ids)
        if earlier := setup.earlier:
            known = earlier.learned_arrays["trained_on"]
            self._trained_on = corpus.merge_sketches(self._trained_on, known)
        self.link = self._fresh_link()
        for number, layer in enumerate(self.link.lstm):
            shape = 2, 1, self._rows, layer.W_h.shape[1]
            self.training_only.add_persistent(f"state{number}", np.zeros(shape, np.float32))
        self.state = {"samples": []}

    def batch(self, step: int, share: Share) -> Window | None:
        rows, ids = share.of(self._rows), self.corpus.train.ids
        if rows.start == rows.stop:
            return None
        places = self._starts[rows, None] + step * self._width + np.arange(self._width + 1)
        window = ids[places % len(ids)].astype(np.int32)
        chances = np.random.default_rng([self.config.seed, step]).random((1, self._rows, 1))
        remembered = (chances[:, rows] >= self.config.reset_state).astype(np.float32)
        return Window(rows, window[:, :-1].copy(), window[:, 1:].copy(), remembered)

    def phases(self, stage: int) -> Sequence[Phase]:
        return [Phase("model", self.link, self._loss)]

    def validate(self, moment: Moment) -> Scores:
        self._latest_sample = [moment.step, self._sample()]
        valid = self.corpus.valid
        return scoring.text_scores(self.link, valid, _MOST_VALIDATED) if len(valid.ids) else {}

    def review(self, scores: Scores) -> bool:
        """Keep samples from all through the run, the earlier ones closer together."""
        samples = self.state["samples"]
        samples.append(self._latest_sample)
        if len(samples) > _SAMPLES_KEPT:
            steps = [step for step, _ in samples]
            del samples[min(range(1, _SAMPLES_KEPT), key=lambda k: steps[k + 1] / steps[k - 1])]
        return False

    def test(self, moment: Moment) -> Findings:
        text = self.corpus
        samples = {f"after step {step:,}": sample for step, sample in self.state["samples"]}
        return Findings(
            scores=scoring.final_scores(self.link, text.test),
            baseline=scoring.unigram_scores(text.counts, text.test),
            baseline_name="token frequencies",
            passages={"Samples as training went on": samples},
        )

    def facts(self) -> dict[str, str]:
        return {"Text": self._sizes(), "Vocabulary": counted(len(self.corpus.vocabulary), "token")}

    def learned(self) -> dict[str, Any]:
        coding = coding_to_save(self.corpus.tokenizer, self.corpus.vocabulary)
        return coding | {"trained_on": self._trained_on, "test_spans": self.corpus.test.spans}

    def split_rows(self) -> Iterable[Mapping[str, Any]]:
        return self.corpus.split_rows()

    def data_hashes(self) -> dict[str, str]:
        return self.corpus.hashes

    def fine_tune(self, start: Checkpoint) -> None:
        for name, part in ("validation", self.corpus.valid), ("test", self.corpus.test):
            if seen := share_trained_on(part, start):
                warn(
                    f"{start.path} was trained on about {seen:.0%} of the {name} part, which will "
                    "flatter the scores."
                )
        weights, known = dict(start.weights), len(start.weights["b"])
        if new := len(self.corpus.vocabulary) - known:
            notice(f"The vocabulary grows by {counted(new, 'token')}.")
            # An average row leaves the odds of the old tokens as they were.
            for name in {"embed/W", "W"} & weights.keys():
                average = weights[name].mean(axis=0, dtype=np.float32)
                weights[name] = np.vstack([weights[name], np.tile(average, (new, 1))])
            weights["b"] = np.concatenate([weights["b"], self.link.b.array[known:]])
        super().fine_tune(dataclasses.replace(start, weights=weights, training_arrays={}))

    def _fresh_link(self) -> Any:
        link = build_network(self.config, len(self.corpus.vocabulary))
        link.b.array[...] = scoring.unigram_log_probs(self.corpus.counts)
        if self.config.init_range:
            for param in link.params():
                chainer.initializers.Uniform(self.config.init_range)(param.array)
        return link

    def _loss(self, window: Window) -> Loss:
        carried = [
            getattr(self.training_only, f"state{number}")[:, :, window.rows]
            for number in range(len(self.link.lstm))
        ]
        total, reached = self.link.loss(
            window.ids,
            window.targets,
            [tuple(both * window.remembered) for both in carried],
            activation_penalty=self.config.activation_penalty,
            change_penalty=self.config.change_penalty,
        )
        for both, (h, c) in zip(carried, reached, strict=True):
            both[0], both[1] = h.array, c.array
        return Loss(total, window.ids.size)

    def _sample(self) -> str:
        ids = generate(self.link, (), SampleOptions(), np.random.default_rng(self.config.seed))
        length = _SAMPLE_LENGTHS[self.config.level]
        return self.corpus.tokenizer.join(
            self.corpus.vocabulary.decode(itertools.islice(ids, length))
        )

    def _sizes(self) -> str:
        text = self.corpus
        train, valid, test = (len(part.ids) for part in (text.train, text.valid, text.test))
        unit = "characters" if self.config.level == "char" else "tokens"
        return f"{train:,} train, {valid:,} valid and {test:,} test {unit} (split: {text.method})"
