"""Training a separation network on remixed stems."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import chainer
import numpy as np

from zoo.checkpoint import Checkpoint
from zoo.console import listed, notice
from zoo.datasets import stems
from zoo.datasets.ahead import Ahead
from zoo.datasets.remix import Recipe, Remixer
from zoo.datasets.splits import PARTS, TEST, TRAIN, VALID
from zoo.models.separation import data, losses, metrics, report, scoring
from zoo.models.separation.config import SeparationOptions
from zoo.models.separation.network import build_network
from zoo.models.separation.separator import Separator
from zoo.ops.masks import masked, power_shares
from zoo.ops.spectra import istft, magnitudes, stft
from zoo.scores import Scores
from zoo.training import Findings, Loss, Moment, Phase, Setup, Share, Task
from zoo.training.parts import trained_on, warn_if_seen

# Remixing never repeats itself, so an epoch is only a convenient length.
_FEWEST_STEPS_IN_AN_EPOCH, _STEPS, _STEPS_ON_THE_SAMPLE = 250, 10_000, 500
_VALIDATED_SECONDS, _VALIDATED_IN_ALL = 15, 240
_EXAMPLES_FOR_SCALING = 64
# X-UMX's: the weight of its loss on waveforms, and the samples that it leaves out at each end.
_TIME_WEIGHT, _TRIMMED = 10, 200


class SeparationTask(Task):
    fused = True
    smallest_slice = 1
    monitor = "si_sdr"
    higher_is_better = True

    def __init__(self, config: Any, setup: Setup) -> None:
        super().__init__(config, setup)
        self.data = data.Data(config)
        train, names = self.data.part(TRAIN), self.data.stems
        self.config = config = data.settled(config, train)
        length = max(round(config.seconds * config.sample_rate), config.window_size)
        shape = config.sample_rate, config.channels, length
        self._remixer = Remixer(
            train, names, Recipe(*shape, config.remix, config.speed, config.seed)
        )
        self._share, rows = setup.share, setup.share.of(config.batch_size)
        own = {"size": rows.stop - rows.start, "rank": setup.share.number}
        self._ahead = Ahead(functools.partial(self._remixer.batch, **own))
        self._sums = self.device.send(losses.stem_sums(len(names), bool(config.combinations)))
        edge = min(_TRIMMED, length // 8)
        self._trim = self.device.send(np.pad(np.ones(length - 2 * edge, np.float32), edge))
        self._trained_on = trained_on(stems.digests(train), setup)
        self.link = build_network(config, len(names))
        if not setup.resumed:
            self._scale_inputs()
        self._separator = Separator(self.link, config, SeparationOptions())
        self._pairings = scoring.paired(names, names)
        seconds = sum(track.seconds for track in train) / (len(names) if train[0].is_clip else 1)
        steps = round(seconds / config.seconds / config.batch_size)
        self.steps_per_epoch = max(steps, _FEWEST_STEPS_IN_AN_EPOCH)
        steps = _STEPS if config.data else _STEPS_ON_THE_SAMPLE
        self.default_epochs = max(round(steps / self.steps_per_epoch), 1)
        if config.channels == 2 and any(track.channels > 2 for track in train):
            notice("Tracks with more than two channels are mixed down for training.")

    def batch(self, step: int, share: Share) -> np.ndarray | None:
        own = self._ahead(step)[share.within(self._share, self.config.batch_size)]
        return own if len(own) else None

    def phases(self, stage: int) -> Sequence[Phase]:
        return [Phase("model", self.link, self._loss)]

    def validate(self, moment: Moment) -> Scores:
        if not (tracks := self.data.scored(VALID)):
            return {}
        seconds = sum(min(track.seconds, _VALIDATED_SECONDS) for track in tracks)
        chosen = tracks[:: int(seconds // _VALIDATED_IN_ALL) + 1]
        scores = scoring.score_tracks(self._separator, chosen, self._pairings, _VALIDATED_SECONDS)
        return metrics.summary(scores, self.data.stems)

    def test(self, moment: Moment) -> Findings:
        names, tracks = self.data.stems, self.data.scored(TEST)
        scores = shown = scoring.score_tracks(self._separator, tracks, self._pairings)
        if tracks:
            scoring.mention_silence(scores)
            scoring.write_scores(moment.folder / "test_predictions.csv", scores, names)
        else:
            tracks = (self.data.scored(VALID) or self.data.scored(TRAIN))[:1]
            shown = scoring.score_tracks(self._separator, tracks, self._pairings)
        return Findings(
            scores=metrics.summary(scores, names),
            galleries=report.galleries(self._separator, tracks, shown, names),
        )

    def learned(self) -> dict[str, Any]:
        test = self.data.part(TEST)
        return {
            "stems": self.data.stems,
            "trained_on": self._trained_on,
            "test_tracks": [track.name for track in test],
            "test_sha256": stems.content_hash(test),
        }

    def split_rows(self) -> Iterable[Mapping[str, Any]]:
        for track in self.data.tracks:
            for file in track.files:
                path = file.sound.path
                shown = path if self.config.data else path.relative_to(stems.SAMPLE.parent)
                yield {
                    "file": shown.as_posix(),
                    "track": track.name,
                    "split": PARTS[track.part or 0],
                }

    def data_hashes(self) -> dict[str, str]:
        return {name: stems.content_hash(own) for name, own in self.data.by_setting.items()}

    def fine_tune(self, start: Checkpoint) -> None:
        """A stem starts from the network of the same name."""
        valid, test = (stems.digests(self.data.part(part)) for part in (VALID, TEST))
        warn_if_seen(start, valid, test, "file")
        old, new = start.learned["stems"], self.data.stems
        spare = iter([name for name in old if name not in new])
        origins = {name: name if name in old else next(spare, None) for name in new}
        if changed := [f"{a} from {b}" for a, b in origins.items() if b not in (a, None)]:
            notice(f"Stems that start from another: {listed(changed)}")
        weights = {
            f"branches/{number}/{path.split('/', 2)[2]}": array
            for number, origin in enumerate(origins.values())
            for path, array in start.weights.items()
            if origin is not None and path.startswith(f"branches/{old.index(origin)}/")
        }
        super().fine_tune(Checkpoint(start.model, start.config, weights, path=start.path))

    def _scale_inputs(self) -> None:
        """By each bin's mean and spread, in examples like those of training."""
        config, rows = self.config, []
        for step in range(_EXAMPLES_FOR_SCALING // 8):
            mixture = self._remixer.batch(step, 8).sum(axis=1)
            spectrum = stft(mixture, config.window_size, config.hop).array
            x = self.link.features(magnitudes(spectrum)).array.reshape(-1, self.link.input_bins)
            rows.append(
                [x.mean(axis=0, dtype=np.float64), np.square(x).mean(axis=0, dtype=np.float64)]
            )
        mean, square = np.mean(rows, axis=0)
        spread = np.sqrt(np.maximum(square - mean**2, 0))
        # A bin that this data leaves empty must not blow up when another recording fills it.
        floor = (0.1 if self.link.logarithmic else 1e-4) * spread.max() or 1
        for branch in self.link.branches:
            branch.input_mean.array[...] = -mean
            branch.input_scale.array[...] = 1 / np.maximum(spread, floor)

    def _loss(self, truth: Any) -> Loss:
        config, sums = self.config, self._sums
        with chainer.no_backprop_mode():
            if config.loss == "sdr":
                spectrum = stft(truth.sum(axis=1), config.window_size, config.hop).array
            else:
                spectra = stft(truth, config.window_size, config.hop).array
                spectrum, wanted = spectra.sum(axis=1), magnitudes(spectra)
                del spectra
        mixture = magnitudes(spectrum)
        masks = self.link.masks(mixture)
        if config.through_wiener:
            masks = power_shares(masks)
        if config.loss == "mse":
            return Loss(losses.squared_error(masks * mixture[:, None], wanted, sums), len(truth))
        estimates = istft(masked(masks, spectrum), config.hop, truth.shape[-1])
        if config.loss == "sdr":
            return Loss(losses.error_level(estimates, truth, sums), len(truth))
        spectral = losses.squared_error(masks * mixture[:, None], wanted, sums)
        temporal = losses.weighted_cosine(estimates * self._trim, truth * self._trim, sums)
        return Loss(spectral + _TIME_WEIGHT * temporal, len(truth))

    def facts(self) -> dict[str, str]:
        config = self.config
        return {
            "Parts": self.data.sizes(),
            "Stems": listed(self.data.stems, 16),
            "Sound": f"{config.sample_rate:,} Hz, {'stereo' if config.channels == 2 else 'mono'}, "
            f"frames of {config.window_size:,} samples every {config.hop:,}",
        }
