"""Separating tracks whose stems are known, and scoring the results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo.console import counted, listed, notice
from zoo.datasets.output import open_results
from zoo.datasets.stems import Sum, Track
from zoo.errors import InputError
from zoo.models.separation.metrics import KEYS, Tally, TrackScores
from zoo.models.separation.separator import Separator
from zoo.progress import Progress
from zoo.ranks import sharers, spread

_RESTS = "other", "rest"


class Pairing(NamedTuple):
    """What is scored under one name: these of the model's stems against those of the data."""

    name: str
    estimated: list[int]
    true: list[str]


def paired(ours: Sequence[str], theirs: Sequence[str]) -> list[Pairing]:
    """By name. One stem that only one side has stands for all that only the other has."""
    pairings = [Pairing(name, [at], [name]) for at, name in enumerate(ours) if name in theirs]
    only_ours = [name for name in ours if name not in theirs]
    only_theirs = [name for name in theirs if name not in ours]
    if not pairings:
        raise InputError(
            f"The model gives {listed(ours)}, but the data has {listed(theirs)}. Name the data's "
            "stems as the model does."
        )
    if only_ours and only_theirs and 1 in (len(only_ours), len(only_theirs)):
        notice(f"Scoring {' + '.join(only_ours)} against {' + '.join(only_theirs)}.")
        name = (only_theirs if len(only_theirs) == 1 else only_ours)[0]
        pairings.append(Pairing(name, [ours.index(each) for each in only_ours], only_theirs))
    elif only_ours and not only_theirs and (rests := [p for p in pairings if p.name in _RESTS]):
        notice(f"Scoring {' + '.join(only_ours)} as part of {rests[0].name}.")
        rests[0].estimated.extend(map(ours.index, only_ours))
    elif only_ours or only_theirs:
        notice(f"These stems have no match, and are not scored: {listed(only_ours + only_theirs)}")
    return pairings


def middle(track: Track, seconds: float | None) -> range:
    count = min(track.frames, int(seconds * track.rate)) if seconds else track.frames
    return range((track.frames - count) // 2, (track.frames - count) // 2 + count)


def separated(
    separator: Separator, track: Track, pairings: Sequence[Pairing], span: range
) -> Iterator[tuple[Any, Any, Any]]:
    """Blocks of the mixture (n, channels), and the estimates and truth (pairings, n, channels)."""
    start = span.start
    for mixture, stems in separator.stream(track.blocks(span), track.rate):
        where = start, len(mixture), track.rate, track.channels
        truth = [Sum([track.stems[name] for name in each.true]).read(*where).T for each in pairings]
        estimates = [stems[each.estimated].sum(axis=0) for each in pairings]
        yield mixture, np.array(estimates), np.array(truth)
        start += len(mixture)


def score_tracks(
    separator: Separator,
    tracks: Sequence[Track],
    pairings: Sequence[Pairing],
    seconds: float | None = None,
) -> list[TrackScores]:
    """Whole, or that much of the middle of each."""
    done, total = 0.0, sum(min(track.seconds, seconds or np.inf) for track in tracks)

    def work(track: Track) -> TrackScores:
        nonlocal done
        span = middle(track, seconds)
        tally = Tally(len(pairings), track.rate, len(span))
        for blocks in separated(separator, track, pairings, span):
            tally.add(*blocks)
            progress.update(done := done + len(blocks[0]) / track.rate)
        return TrackScores(track.name, tally.scores())

    with Progress("scoring", "seconds", total / sharers()) as progress:
        return list(spread(work, tracks))


def write_scores(path: Path, tracks: Sequence[TrackScores], stems: Sequence[str]) -> None:
    with open_results(path, ["track", "stem", *KEYS]) as table:
        for name, values in tracks:
            for stem, own in zip(stems, values.T.tolist(), strict=True):
                table.write([name, stem, *(None if np.isnan(value) else value for value in own)])


def mention_silence(tracks: Sequence[TrackScores]) -> None:
    if silent := sum(int(np.isnan(track.values[1]).sum()) for track in tracks):
        notice(f"Silent throughout, so left out of the averages: {counted(silent, 'stem')}.")
