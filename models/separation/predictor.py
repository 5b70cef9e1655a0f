"""A trained separation network."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo import settings
from zoo.checkpoint import Checkpoint
from zoo.console import counted, listed, notice, warn
from zoo.datasets import sounds, stem_output, stems
from zoo.datasets.folders import walk
from zoo.datasets.named import data_path
from zoo.datasets.output import separator_of
from zoo.datasets.sounds import Sound
from zoo.datasets.splits import TEST, TRAIN
from zoo.datasets.stem_folders import list_entries
from zoo.datasets.stems import Track
from zoo.errors import InputError
from zoo.files import user_paths
from zoo.models.separation import metrics, scoring
from zoo.models.separation.config import EvaluateOptions, PredictOptions, StemOptions
from zoo.models.separation.network import build_network
from zoo.models.separation.separator import Separator
from zoo.predictor import Predictor
from zoo.progress import Progress
from zoo.scores import Scores
from zoo.tools.examples import Example, noise

_OUT = "separated"


class SeparationPredictor(Predictor):
    """What ``zoo.load`` returns for a separation model."""

    def __init__(
        self, saved: Checkpoint, config: Any, device: Any, threads: int | None = None
    ) -> None:
        super().__init__(saved, config, device, threads)
        if device.xp is np:  # At the paper's size, a second copy of the weights is 140 MB.
            saved.weights |= {path[1:]: param.array for path, param in self.link.namedparams()}

    @property
    def stems(self) -> tuple[str, ...]:
        """The names of what it gives."""
        names = self.checkpoint.learned["stems"]
        return (*names, stems.REST) if len(names) == 1 else tuple(names)

    def build_link(self) -> Any:
        return build_network(self.config, len(self.checkpoint.learned["stems"]))

    def predict(self, samples: Any, /, sample_rate: int, **options: Any) -> dict[str, np.ndarray]:
        """Stems by name, as float32 arrays of the mixture's shape that add up to it.

        Args:
            samples: (n,), (n, channels) or (channels, n): the longer axis is time.
            sample_rate: In Hz.
            **options: ``stems``, ``wiener`` and ``chunk_seconds``, as for ``zoo predict``.
        """
        chosen, given = settings.build(StemOptions, options), np.asarray(samples)
        groups, mixture = self._groups(chosen), _as_frames(given, sample_rate)
        with self.inference():
            blocks = self._separator(chosen).stream([mixture], int(sample_rate))
            own = np.concatenate([_grouped(each, groups) for _, each in blocks], axis=1)
        if given.ndim == 2 and len(given) != len(mixture):
            own = own.swapaxes(1, 2)
        return {name: each.reshape(given.shape) for name, each in zip(groups, own, strict=True)}

    def example(self, batch_size: int, length: int) -> Example:
        mixture = abs(noise(batch_size, self.link.channels, length, self.link.bins))
        return Example({"mixture": mixture}, lambda mixture: {"stems": self.link(mixture)})

    def export_metadata(self) -> dict[str, Any]:
        sound = {name: getattr(self.config, name) for name in ("sample_rate", "window_size", "hop")}
        return {"stems": self.checkpoint.learned["stems"], "window": "hann", **sound}

    def predict_files(
        self,
        inputs: Sequence[str | os.PathLike[str]],
        out: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        """Write ``out/<input's name>/<stem>.wav``. A bad file stops none of the others."""
        chosen = settings.build(PredictOptions, options)
        self._groups(chosen)
        if warning := self.checkpoint.learned.get("notice"):
            notice(warning)
        target = Path(os.path.expanduser(out or _OUT))
        paths = [file for path in user_paths(inputs) for file in _files(path, target)]
        failed = []
        for path in dict.fromkeys(paths):
            try:
                self._separate_file(path, target, chosen)
            except InputError as error:
                if len(paths) == 1:
                    raise
                warn(str(error))
                failed.append(path)
        if failed:
            raise InputError(
                f"{len(failed):,} of {len(paths):,} files were not separated: {listed(failed, 5)}."
            )

    def evaluate(self, data: str | os.PathLike[str] | None = None, **options: Any) -> Scores:
        chosen = settings.build(EvaluateOptions, options)
        if chosen.per_track:
            separator_of(chosen.per_track, "--per-track")  # Before the long work.
        tracks = self._own_test_part() if data is None else self._read(data_path(data, "sounds"))
        names = sorted({name for track in tracks for name in track.stems})
        pairings = scoring.paired(self.stems, names)
        if tracks[0].is_clip:
            tracks = stems.mixed_clips(tracks, names)
        with self.inference():
            scores = scoring.score_tracks(self._separator(chosen), tracks, pairings)
        scoring.mention_silence(scores)
        names = [pairing.name for pairing in pairings]
        if chosen.per_track:
            scoring.write_scores(chosen.per_track, scores, names)
        return metrics.summary(scores, names)

    def _separator(self, options: Any) -> Separator:
        return Separator(self.link, self.config, options)

    def _groups(self, options: StemOptions) -> dict[str, list[int]]:
        """Which of the network's stems each result is the sum of."""
        places = {name.lower(): at for at, name in enumerate(self.stems)}
        wanted = [each for name in options.stems for each in name.lower().split(",") if each]
        if unknown := [name for name in wanted if name not in places]:
            raise InputError(
                f"This model has no stem {unknown[0]!r}.{settings.suggestion(unknown[0], places)} "
                f"Its stems are: {listed(self.stems, 16)}."
            )
        groups = {self.stems[places[name]]: [places[name]] for name in wanted or places}
        if rest := [at for at, name in enumerate(self.stems) if name not in groups]:
            is_named = len(rest) == 1 or stems.REST in groups
            groups["+".join(self.stems[at] for at in rest) if is_named else stems.REST] = rest
        return groups

    def _separate_file(self, path: Path, out: Path, options: PredictOptions) -> None:
        sound, groups = sounds.open_sound(path), self._groups(options)
        stem_output.check_format(sound, options.format)
        if sound.is_cut_short:
            warn(
                f"{path} is cut short. The {sound.frames / sound.rate:,.1f} s that it has are used."
            )
        mark = stem_output.mark_of(path, self.checkpoint.path, list(groups))
        folder = stem_output.folder_for(out, path, mark)
        with self.inference():
            blocks = self._separator(options).stream(_mended_blocks(sound), sound.rate)
            grouped = ((mixture, _grouped(own, groups)) for mixture, own in blocks)
            stem_output.write_stems(grouped, list(groups), sound, folder, options.format, mark)
        notice(f"{path}: wrote {listed(groups, 16)} into {folder}")

    def _read(self, path: Path) -> list[Track]:
        tracks = stems.read_tracks(list_entries(path), self.threads)
        if {TRAIN, TEST} <= {track.part for track in tracks}:
            warn(f"All of {path} is scored, its training part too. For less, name its test folder.")
        self._warn_if_trained_on(stems.digests(tracks), "file", path)
        return tracks

    def _own_test_part(self) -> list[Track]:
        saved, config = self.checkpoint, self.config
        if not (names := set(saved.learned["test_tracks"])):
            raise self._no_test_part()
        path = config.test_data or config.data or stems.SAMPLE
        entries = list_entries(path) if path.exists() else []
        own = [entry for entry in entries if entry.name in names]
        tracks = stems.read_tracks(own, self.threads, names=saved.learned["stems"]) if own else []
        if stems.content_hash(tracks) != saved.learned["test_sha256"]:
            raise self._lost_test_part(path)
        return tracks


def _grouped(own: np.ndarray, groups: dict[str, list[int]]) -> np.ndarray:
    return np.array([own[places].sum(axis=0) for places in groups.values()])


def _as_frames(samples: np.ndarray, rate: Any) -> np.ndarray:
    if samples.dtype.kind not in "fi" or samples.ndim not in (1, 2) or not samples.size:
        raise InputError(
            "Give the sound as an array of numbers, (n,) or (n, channels), that is not empty. For "
            "files, use predict_files."
        )
    frames = samples.reshape(len(samples), -1)
    frames = (frames.T if len(frames) < frames.shape[1] else frames).astype(np.float32)
    if (
        not sounds.LOWEST_RATE <= rate <= sounds.HIGHEST_RATE
        or frames.shape[1] > sounds.MOST_CHANNELS
    ):
        raise InputError(
            f"{frames.shape[1]} channels at {rate} Hz are beyond what a sound can have."
        )
    if not np.isfinite(frames).all():
        raise InputError("Some samples are not finite.")
    return frames


def _files(path: Path, out: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [path / name for name in walk(path)[0] if sounds.is_sound(name)]
    if out.resolve() in path.resolve().parents or out.resolve() == path.resolve():
        own = files
    else:  # Not the stems of an earlier call.
        own = [file for file in files if out.resolve() not in file.resolve().parents]
    if not own:
        raise InputError(f"{path} holds no sound files.")
    return own


def _mended_blocks(sound: Sound) -> Iterator[np.ndarray]:
    frames = faults = 0
    with Progress(sound.path.name[:30], "seconds", sound.frames / sound.rate or None) as progress:
        for block in sound.blocks():
            frames, faults = frames + len(block), faults + sounds.mend(block)
            yield block
            progress.update(frames / sound.rate)
    if not frames:
        raise InputError(f"{sound.path} holds no samples.")
    if faults:
        warn(f"{sound.path} has {counted(faults, 'sample')} that are not finite, taken as silence.")
