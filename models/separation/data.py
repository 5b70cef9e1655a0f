"""Reading and splitting a run's tracks, and the settings that follow from them."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.console import counted, listed
from zoo.datasets import stems
from zoo.datasets.splits import (
    PARTS,
    TEST,
    TRAIN,
    VALID,
    checked_shares,
    group_rows,
    split_at_random,
)
from zoo.datasets.stem_folders import Entry, list_entries
from zoo.datasets.stems import Track
from zoo.device import usable_cores
from zoo.errors import InputError
from zoo.training.parts import for_setting
from zoo.training.task import DATA_SETTINGS

_HIGHEST_RATE = 48_000
_WINDOW_SECONDS = 0.08


class Data:
    """``by_setting`` has each data setting's tracks. Every track has its part."""

    def __init__(self, config: Any) -> None:
        given = [name for name in DATA_SETTINGS if getattr(config, name)] or ["data"]
        entries = {setting: _entries(config, setting) for setting in given}
        self.stems = stems.stem_names(entries["data"])
        for setting, own in entries.items():
            if stems.stem_names(own) != self.stems or own[0].is_clip != entries["data"][0].is_clip:
                raise InputError(
                    f"{getattr(config, setting)} must be laid out as {config.data} is, with the "
                    f"stems {listed(self.stems)}."
                )
        every = [entry for own in entries.values() for entry in own]
        self.tracks = stems.read_tracks(every, config.threads or usable_cores(), config.strict)
        waiting = iter(self.tracks)
        self.by_setting = {name: [next(waiting) for _ in own] for name, own in entries.items()}
        _split(self.tracks, self.stems, config)
        for name in self.stems:
            if not any(name in track.stems for track in self.part(TRAIN)):
                raise InputError(f"The training part has no {name!r}. Add some.")

    def part(self, part: int) -> list[Track]:
        return [track for track in self.tracks if track.part == part]

    def scored(self, part: int) -> list[Track]:
        own = self.part(part)
        return stems.mixed_clips(own, self.stems) if self.tracks[0].is_clip else own

    def sizes(self) -> str:
        noun = "clip" if self.tracks[0].is_clip else "track"
        return ", ".join(
            f"{counted(len(own), noun)} ({sum(each.seconds for each in own) / 60:,.1f} min) {name}"
            for name, own in zip(PARTS, map(self.part, range(3)), strict=True)
        )


def settled(config: Any, tracks: Sequence[Track]) -> Any:
    """With a value for each setting that was left to the data."""
    seconds = collections.defaultdict[int, float](float)
    for track in tracks:
        seconds[track.rate] += track.seconds
    rate = config.sample_rate or min(max(seconds, key=seconds.__getitem__), _HIGHEST_RATE)
    size = config.window_size or 2 ** round(math.log2(_WINDOW_SECONDS * rate))
    stereo = sum(track.seconds * (1 if track.channels > 1 else -1) for track in tracks)
    channels = config.channels or (2 if stereo > 0 else 1)
    return dataclasses.replace(
        config, sample_rate=rate, window_size=size, hop=config.hop or size // 4, channels=channels
    )


def _entries(config: Any, setting: str) -> list[Entry]:
    entries = list_entries(getattr(config, setting) or stems.SAMPLE)
    return for_setting(entries, setting, config) or entries


def _split(tracks: Sequence[Track], names: Sequence[str], config: Any) -> None:
    """A part that the data lacks is cut from training. Copies stay together."""
    shares = checked_shares(config.split_sizes)
    for part in {track.part for track in tracks} & {VALID, TEST}:
        shares[part] = 0
    free = [track for track in tracks if track.part in (None, TRAIN)]
    piles = (
        [[t for t in free if name in t.stems] for name in names] if tracks[0].is_clip else [free]
    )
    for pile in filter(None, piles):
        groups = group_rows([np.sort(stems.digests([track])).tobytes() for track in pile])
        parts = split_at_random(groups, shares / shares.sum(), config.seed)
        for track, part in zip(pile, parts.tolist(), strict=True):
            track.part = part
