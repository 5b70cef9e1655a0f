"""Training a graph network, or several side by side, on a table of molecules."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import chainer
import numpy as np

from zoo.checkpoint import Checkpoint
from zoo.console import listed, notice, warn
from zoo.datasets.labelled_molecules import fold_assignments
from zoo.errors import InputError
from zoo.files import fingerprint
from zoo.models.graph import data, domain, intervals, metrics, report
from zoo.models.graph.assessor import by_fold
from zoo.models.graph.encoding import Encoding
from zoo.models.graph.intervals import Guess
from zoo.models.graph.network import build_network, run_members
from zoo.models.graph.outputs import Outputs
from zoo.models.graph.property_model import members_of
from zoo.scores import Scores
from zoo.training import EpochOrder, Findings, Loss, Moment, Phase, Setup, Share, Task
from zoo.training.order import enough_epochs, shuffled_stream
from zoo.training.parts import trained_on, warn_if_seen

_ENCODING = "descriptors", "descriptor_scaling", "wl_vocabulary", "layout"


class MoleculeTask(Task):
    """``folds`` has one set of parts, or with ``--folds`` several. Each has its own members."""

    fused = True

    def __init__(self, config: Any, setup: Setup) -> None:
        super().__init__(config, setup)
        earlier = setup.earlier
        inherited = {**earlier.learned, **earlier.learned_arrays} if earlier else {}
        if setup.init:
            _check_same_inputs(config, setup.init)
        if bool(inherited.get("descriptors")) != config.descriptors:
            inherited = {key: own for key, own in inherited.items() if "descriptor" not in key}
        names = inherited.get("descriptors") or data.descriptor_names(config)
        self.folds = data.read_run_data(config, names)
        self._learned = self._learn(names, inherited, setup)
        self.outputs, encoding = Outputs(self._learned["targets"]), Encoding(config, self._learned)
        self.link = build_network(
            config, self.outputs.size, encoding, self._learned.get("layout", {})
        )
        trains, valids = zip(*((own.train, own.valid) for own in self.folds), strict=True)
        self._rows = [encoding(own.molecules, own.extras) for own in trains]
        self._labels = [self.outputs.encode(own.labels, own.bounds) for own in trains]
        self._valid_rows = [encoding(own.molecules, own.extras) for own in valids]
        self._valid_similarities = [
            domain.similarities(
                valid.molecules,
                domain.learn_domain(train.molecules, config) if trains[1:] else self._learned,
            )
            for train, valid in zip(trains, valids, strict=True)
        ]
        self.steps_per_epoch = EpochOrder(len(trains[0]), config.batch_size, 0).steps_per_epoch
        self.default_epochs = enough_epochs(self.steps_per_epoch, 30, fewest_steps=500, most=150)
        if all(map(metrics.has_roc_auc_alone, valids)):
            # Cross-entropy favours the first epochs when the classes' shares differ between parts.
            self.monitor, self.higher_is_better = "roc_auc", True

    def batch(self, step: int, share: Share) -> list[Any]:
        """Each member's own, in an order of its own."""
        config, batches = self.config, list[Any]()
        for member in range(len(self.folds) * config.ensemble):
            fold, size = member // config.ensemble, config.batch_size
            count, seed = len(self.folds[fold].train), config.seed + member * 2**32
            if fold:  # Its epoch is a little longer or shorter than the first fold's.
                rows = shuffled_stream(count, seed, range(step * size, (step + 1) * size))[
                    share.of(size)
                ]
            else:
                rows = EpochOrder(count, size, seed).indices(step, share)
            batches.append(
                (self._rows[fold].batch(rows), self._labels[fold].take(rows)) if len(rows) else None
            )
        return batches

    def phases(self, stage: int) -> Sequence[Phase]:
        return [Phase("model", self.link, self._loss)]

    def finish_weights(self) -> dict[str, np.ndarray]:
        members, size = members_of(self.link), self.config.ensemble
        self._valid_guesses = [
            Guess(run_members(members[at * size :][:size], rows), similarity, size)
            for at, (rows, similarity) in enumerate(
                zip(self._valid_rows, self._valid_similarities, strict=True)
            )
        ]
        raw, similarity, _ = zip(*self._valid_guesses, strict=True)
        labels, bounds = (
            np.concatenate([getattr(own.valid, name) for own in self.folds])
            for name in ("labels", "bounds")
        )
        joined = Guess(np.concatenate(raw, axis=1), np.concatenate(similarity), size)
        folds = np.repeat(range(len(raw)), [len(own) for own in similarity])
        return (
            intervals.calibrate(self.outputs, joined, labels, bounds, folds) if len(labels) else {}
        )

    def validate(self, moment: Moment) -> Scores:
        found = []
        for parts, guess in zip(self.folds, self._valid_guesses, strict=True):
            if len(valid := parts.valid):
                raw, labels = (
                    guess.raw.mean(axis=0),
                    self.outputs.encode(valid.labels, valid.bounds),
                )
                total, count = self.outputs.loss(chainer.Variable(raw), labels)
                found.append(
                    {"loss": float(total.array) / count}
                    | metrics.score(valid, self.outputs.decode(raw))
                )
        return metrics.over_folds(found, spread=False)

    def test(self, moment: Moment) -> Findings:
        learned = self._learned | self.finish_weights()
        assessors = by_fold(
            members_of(self.link), self.config, learned, [own.train for own in self.folds]
        )
        return report.findings(self.folds, assessors, self.config, moment.folder)

    def learned(self) -> dict[str, Any]:
        return self._learned

    def split_rows(self) -> Iterable[Mapping[str, Any]]:
        return fold_assignments(self.folds) if self.config.folds else self.folds[0].assignments()

    def data_hashes(self) -> dict[str, str]:
        return super().data_hashes() or {"data": fingerprint(data.SAMPLE)}

    def fine_tune(self, start: Checkpoint) -> None:
        """Members start from those of the checkpoint, in turn."""
        held_out = (
            data.hashes(smiles for own in self.folds for smiles in getattr(own, part).smiles)
            for part in ("valid", "test")
        )
        warn_if_seen(start, next(held_out), next(held_out), "molecule")
        members, weights, new = members_of(self.link), dict[str, Any](), []
        olds = sorted(
            key.removesuffix("mlp/l_out/W")
            for key in start.weights
            if key.endswith("mlp/l_out/W") and "readout" not in key
        )
        if len(olds) > len(members):
            notice(f"This takes {len(members)} of its {len(olds)} networks. See --ensemble.")
        for at, member in enumerate(members):
            old, prefix = olds[at % len(olds)], f"{at}/" if members[1:] else ""
            own = {
                key.removeprefix(old): array
                for key, array in start.weights.items()
                if key.startswith(old)
            }
            W, b = member.mlp.l_out.W.array, member.mlp.l_out.b.array
            new = self.outputs.inherit(
                W, b, Outputs(start.learned["targets"]), own["mlp/l_out/W"], own["mlp/l_out/b"]
            )
            own |= {"mlp/l_out/W": W, "mlp/l_out/b": b}
            weights |= {prefix + key: array for key, array in own.items()}
        super().fine_tune(dataclasses.replace(start, weights=weights))
        if new:
            notice(
                f"New targets, or on another scale, so their outputs start afresh: {listed(new)}"
            )

    def _learn(
        self, names: Sequence[str], inherited: Mapping[str, Any], setup: Setup
    ) -> dict[str, Any]:
        """With folds, every row is a training row of some member."""
        config, first = self.config, self.folds[0]
        train = first.train.joined(first.valid, first.test) if config.folds else first.train
        for part in train, first.valid, first.test:
            data.check_transform(part, config, suggests=part is train)
        learned = Encoding.fit(config, train.molecules, train.extras, names)
        learned |= domain.learn_domain(train.molecules, config, inherited)
        learned |= {
            "targets": Outputs.fit(train.targets, train.labels, config.transform).learned,
            "smiles_column": train.smiles_column,
            "trained_on": trained_on(data.hashes(train.smiles), setup),
            "test_lines": first.test.lines.astype(np.int64),
        }
        kept = [*_ENCODING, *["targets"] * bool(setup.resumed)]
        if (earlier := setup.earlier) and tuple(
            earlier.config.get("extra_columns", ())
        ) == config.extra_columns:
            kept.append("extra_scaling")
        return learned | {name: inherited[name] for name in kept if name in inherited}

    def _loss(self, batches: list[Any]) -> Loss:
        """One member's graph is gone before the next one's is made."""
        total, count = 0, 0
        for member, batch in zip(members_of(self.link), batches, strict=True):
            if batch is not None:
                own, size = self.outputs.loss(member(*batch[0]), batch[1])
                own.backward()
                total, count = total + own.array, count + size
        return Loss(total, count)


def _check_same_inputs(config: Any, start: Checkpoint) -> None:
    if start.config["features"] != config.features:
        raise InputError(f"{start.path} needs --features {start.config['features']}.")
    if (start.config.get("wl") or None) != getattr(config, "wl", None):
        raise InputError(
            f"--init: {start.path} was trained with another --wl. Leave that flag out."
        )
    theirs = tuple(start.config.get("extra_columns", ()))
    if theirs != config.extra_columns and len(theirs) == len(config.extra_columns):
        warn(f"{listed(config.extra_columns)} start with the weights of {listed(theirs)}.")
