"""Tracks and their stems: checked once from end to end, then read by seeking."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from zoo.console import counted, listed, warn
from zoo.datasets import sounds
from zoo.datasets.sounds import Sound
from zoo.datasets.stem_folders import MIXTURE, Entry
from zoo.errors import InputError
from zoo.progress import Progress

SAMPLE = Path(__file__).with_name("samples") / "stems"
REST = "rest"
CLIP_LEVEL = 0.05  # Clips come from anywhere, so each is brought to this root mean square.
_QUIETEST_CLIP = 1e-4
_MOST_HELD = 2**28  # Samples that stay in memory: 1 GB.
_MARGIN = 512  # Frames that resampling reads on either side.
_LENGTH_TOLERANCE = 0.01  # Seconds.
_BLOCK = 2**18


class Source(Protocol):
    def read(self, start: int, count: int, rate: int, channels: int) -> np.ndarray:
        """(channels, count), from that frame at that rate."""


@dataclass(eq=False)
class Stem:
    """A checked sound. A looped one begins again at its end, and any other falls silent."""

    sound: Sound
    frames: int
    level: float
    digest: bytes
    faults: int
    samples: np.ndarray | None
    is_looped: bool = False

    @property
    def seconds(self) -> float:
        return self.frames / self.sound.rate

    def read(self, start: int, count: int, rate: int, channels: int) -> np.ndarray:
        own = self.sound.rate
        if own == rate:
            samples = self._span(start, count)
        else:  # From a frame that both rates share, so that stems stay in step.
            ours, theirs = (each // math.gcd(own, rate) for each in (own, rate))
            first = max((start - _MARGIN) // theirs, 0)
            skipped = start - first * theirs
            span = self._span(first * ours, (skipped + count + _MARGIN) * own // rate)
            samples = sounds.fitted(sounds.resampled(span, own, rate)[:, skipped:], count)
        if len(samples) != channels:
            samples = samples.mean(axis=0, keepdims=True).repeat(channels, axis=0)
        return (
            samples * (CLIP_LEVEL / max(self.level, _QUIETEST_CLIP)) if self.is_looped else samples
        )

    def _span(self, start: int, count: int) -> np.ndarray:
        if not self.is_looped:
            return sounds.fitted(self._inside(start, count), count)
        span = self._inside(start % self.frames, count)
        if missing := count - span.shape[1]:
            again = np.tile(self._inside(0, missing), -(-missing // self.frames))
            span = np.hstack([span, again[:, :missing]])
        return span

    def _inside(self, start: int, count: int) -> np.ndarray:
        if self.samples is not None:
            return self.samples[:, start : start + count]
        samples = self.sound.read(start, max(min(count, self.frames - start), 0))
        sounds.mend(samples)
        return samples.T


@dataclass
class Sum:
    """Some sources, less some others. Of none, it is silence."""

    added: Sequence[Source] = ()
    taken: Sequence[Source] = ()

    def read(self, start: int, count: int, rate: int, channels: int) -> np.ndarray:
        total = np.zeros((channels, count), np.float32)
        for sign, sources in (1, self.added), (-1, self.taken):
            for source in sources:
                total += sign * source.read(start, count, rate, channels)
        return total


@dataclass(eq=False)
class Track:
    """Stems that belong together, or one source's clip."""

    name: str
    part: int | None
    stems: dict[str, Source]
    mixture: Source
    files: list[Stem]
    seconds: float

    @property
    def is_clip(self) -> bool:
        return self.files[0].is_looped

    @property
    def rate(self) -> int:
        return max(file.sound.rate for file in self.files)

    @property
    def channels(self) -> int:
        return max(file.sound.channels for file in self.files)

    @property
    def frames(self) -> int:
        return max(round(self.seconds * self.rate), 1)

    def blocks(self, span: range) -> Iterator[np.ndarray]:
        """The mixture, as ``Sound.blocks`` gives a file."""
        for start in span[::_BLOCK]:
            count = min(_BLOCK, span.stop - start)
            yield self.mixture.read(start, count, self.rate, self.channels).T


def read_tracks(
    entries: Sequence[Entry], threads: int, strict: bool = False, names: list[str] | None = None
) -> list[Track]:
    """Decode everything once. What can be mended is, with a warning, and the rest is refused.

    ``names`` are the stems that each track should have. By default, all that any has.
    """
    opened = [{stem: _open(*place) for stem, place in each.files.items()} for each in entries]
    every = [sound for own in opened for sound in own.values()]
    pool, checked = ThreadPoolExecutor(threads), []
    try:
        with Progress("checking", "sounds", len(every)) as progress:
            for stem in pool.map(_check, every, _fit_in_memory(every)):
                checked.append(stem)
                progress.update(len(checked))
    finally:
        pool.shutdown(cancel_futures=True)
    stems, names = iter(checked), names or stem_names(entries)
    mends: dict[str, list[str]] = {}
    tracks = [
        _track(entry, {name: next(stems) for name in entry.files}, names, mends)
        for entry in entries
    ]
    for what, places in mends.items():
        fault, mend = what.split(". ")
        if strict:
            raise InputError(f"{fault}: {listed(places, 5)}. Mend that, or leave out --strict.")
        warn(f"{fault}: {listed(places, 5)}. {mend}.")
    return tracks


def stem_names(entries: Sequence[Entry]) -> list[str]:
    """Beside a mixture, a lone stem gets the rest for company."""
    names = sorted({name for entry in entries for name in entry.files} - {MIXTURE})
    return names if names[1:] else [*names, REST if names != [REST] else "other"]


def mixed_clips(clips: Sequence[Track], names: Sequence[str]) -> list[Track]:
    """Tracks for scoring, in which every clip plays once, with the other sources' in turn."""
    by_name = [[clip for clip in clips if name in clip.stems] for name in names]
    tracks = []
    for number in range(max(map(len, by_name)) if all(by_name) else 0):
        own = [each[number % len(each)] for each in by_name]
        leader = own[max(range(len(own)), key=lambda at: len(by_name[at]))]
        files = [clip.files[0] for clip in own]
        name, stems = (
            " + ".join(clip.name for clip in own),
            dict[str, Source](zip(names, files, strict=True)),
        )
        tracks.append(Track(name, leader.part, stems, Sum(files), files, leader.seconds))
    return tracks


def content_hash(tracks: Sequence[Track]) -> str:
    digest = hashlib.sha256()
    for track in tracks:
        digest.update(ascii([track.name, *track.stems]).encode())
        digest.update(b"".join(file.digest for file in track.files))
    return digest.hexdigest()


def digests(tracks: Sequence[Track]) -> np.ndarray:
    """A number for each file that is not silent, by which to know it again."""
    own = [file.digest[:8] for track in tracks for file in track.files if file.level]
    return np.frombuffer(b"".join(own), "<i8").astype(np.int64)


def _open(path: Path, stream: int) -> Sound:
    found = sounds.open_streams(path)
    if stream >= len(found):
        raise InputError(f"{path} has {counted(len(found), 'stream')}, and a file of stems has 5.")
    if found[stream].is_cut_short:
        raise sounds.damaged(found[stream], found[stream].frames)
    return found[stream]


def _fit_in_memory(every: Sequence[Sound]) -> Iterator[bool]:
    """While there is room, a sound that does not give its length is decoded to find it."""
    room = _MOST_HELD
    for sound in every:
        if room >= 0:
            room -= (sound.frames or sum(map(len, sound.blocks()))) * sound.channels
        yield room >= 0


def _check(sound: Sound, hold: bool) -> Stem:
    digest, held, frames, faults, energy = hashlib.sha256(), [], 0, 0, 0.0
    for block in sound.blocks():
        faults += sounds.mend(block)
        digest.update(block.data)
        frames, energy = frames + len(block), energy + float(np.square(block).sum())
        if hold:
            held.append(block.T)
    if not frames:
        raise InputError(f"{sound.path} holds no samples, or is cut short. Export it again.")
    level = math.sqrt(energy / frames / sound.channels)
    samples = np.ascontiguousarray(np.hstack(held)) if hold else None
    return Stem(sound, frames, level, digest.digest(), faults, samples)


def _track(
    entry: Entry, found: dict[str, Stem], names: list[str], mends: dict[str, list[str]]
) -> Track:
    def note(what: str, place: str = entry.name) -> None:
        mends.setdefault(what, []).append(place)

    files = list(found.values())
    for file in files:
        file.is_looped = entry.is_clip
        if file.faults:
            note("Some samples are not finite. They count as silence", str(file.sound.path))
    lengths = [file.seconds for file in files]
    if max(lengths) - min(lengths) > _LENGTH_TOLERANCE:
        note("Stems differ in length. They start together, and the shorter end in silence")
    if len({file.sound.rate for file in files}) > 1:
        note("Stems differ in sample rate. They are resampled")
    stems: dict[str, Source] = {name: found[name] for name in names if name in found}
    missing = [] if entry.is_clip else [name for name in names if name not in found]
    if MIXTURE in found and len(missing) == 1:
        stems[missing[0]] = Sum([found[MIXTURE]], list(stems.values()))
        if missing != [REST]:
            note(
                "A stem is missing. It is taken to be the rest of the mixture",
                f"{entry.name} ({missing[0]})",
            )
    elif missing and MIXTURE in found:
        raise InputError(f"The track {entry.name} has a mixture, but lacks {listed(missing)}.")
    elif missing:
        stems |= dict.fromkeys(missing, Sum())
        note("A stem is missing. It counts as silent", f"{entry.name} ({listed(missing)})")
    stems = {name: stems[name] for name in names if name in stems}
    mixture = found.get(MIXTURE) or Sum(list(stems.values()))
    track = Track(entry.name, entry.part, stems, mixture, files, max(lengths))
    if MIXTURE in found and not missing and not _adds_up(track):
        note("The stems do not add up to the mixture. Training uses their sum all the same")
    return track


def _adds_up(track: Track) -> bool:
    """Within 10 dB, in the middle. Lossy stems never do so exactly."""
    count = min(track.frames, 5 * track.rate)
    span = (track.frames - count) // 2, count, track.rate, track.channels
    mixture = track.mixture.read(*span)
    rest = mixture - Sum(list(track.stems.values())).read(*span)
    return bool(np.square(rest).sum() <= 0.1 * np.square(mixture).sum())
