"""A whole run: settle the settings, check the data, train, test and report."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chainer
import numpy as np

from zoo import catalog
from zoo import device as devices
from zoo.checkpoint import LAST, Checkpoint
from zoo.console import notice, quietly, shell_words
from zoo.errors import InputError, TrainingDiverged
from zoo.nvidia import explaining_a_full_gpu
from zoo.ops import use_tf32, use_threads
from zoo.ops.base import single_backward
from zoo.predictor import entry_of, saved_config
from zoo.ranks import Ranks
from zoo.scores import Scores, finite_scores
from zoo.training import mpi, report, shared_folder, sources
from zoo.training.addons import addons_of
from zoo.training.identity import check_ranks, compare_with_saved, identify
from zoo.training.order import Share
from zoo.training.run_folder import REPORT, RunFolder
from zoo.training.schedule import Budget
from zoo.training.signals import deferred_stops
from zoo.training.task import Moment, Setup, Task
from zoo.training.trainer import Outcome, Trainer


@dataclass(frozen=True)
class RunResult:
    """How :func:`train` ended. It serves as the run folder's path, as in ``zoo.load(result)``.

    Attributes:
        folder: The run folder.
        status: ``finished``; ``paused`` by ``minutes``; or ``interrupted``, by a signal whose
            handler let the program go on.
        step: The number of steps taken, those before a resume included.
        metrics: The test scores, as in ``metrics.json``. Empty unless the run finished.
    """

    folder: Path
    status: Outcome
    step: int
    metrics: Scores

    def __fspath__(self) -> str:
        return os.fspath(self.folder)


def train(model: str, *, config: str | os.PathLike[str] | None = None, **options: Any) -> RunResult:
    """Do what ``zoo train`` does: ``zoo.train("ggnn", data="my.csv", epochs=20)``.

    Args:
        model: A name from ``zoo list``.
        config: A TOML file of settings. Keywords override it.
        **options: Any of the command's flags, with underscores for hyphens.

    Raises:
        InputError: The files or settings are at fault.
        TrainingDiverged: The loss or the weights stopped being finite.
        KeyboardInterrupt: After Ctrl-C, once the run is saved. SIGTERM too waits for that.
    """
    with mpi.joined() as ranks, contextlib.ExitStack() as stack:
        entry = catalog.find(model)
        owner = catalog.resolve(entry.config)
        given = sources.given_settings(owner, config, options)
        ranks.on_first(lambda: sources.with_named_data(entry.reads, owner, given))  # Downloads.
        given = sources.with_named_data(entry.reads, owner, given)
        out = given.get("out") or ranks.on_first(
            lambda: given.get("resume") and sources.find_run(model, owner, given)
        )
        folder = stack.enter_context(shared_folder.opened(out, ranks)) if out else None
        settled, setup = _settle(model, owner, given, folder, ranks)
        task_class = catalog.resolve(entry.task)
        stack.enter_context(_training_conditions(settled, setup.device, task_class.fused))
        if settled.uses_sample and entry.sample:
            notice(f"No --data, so this trains on the sample: {entry.sample}.")
        task = _build_task(task_class, settled, setup)
        identity, addons = identify(model, task, ranks.size), addons_of(task)
        check_ranks(identity, task, ranks, setup.resumed is not None)
        if setup.resumed:
            compare_with_saved(identity, setup.resumed)
        if folder is None:
            out = ranks.on_first(lambda: RunFolder.create_new(model).path)
            folder = stack.enter_context(shared_folder.opened(out, ranks))
        trainer = Trainer(task, folder, identity, setup.resumed, ranks, addons)
        folder.begin(identity, task.split_rows(), resuming=setup.resumed is not None)
        outcome = _train(trainer)
        scores = _test(trainer) if outcome == "finished" else {}
        return RunResult(folder.path, outcome, trainer.at.step, scores)


@contextlib.contextmanager
def reopened(saved: Checkpoint, device: Any, threads: int) -> Iterator[Task]:
    """The task that made a checkpoint, with its data and those weights, ready to evaluate."""
    if "data_sha256" not in saved.run:
        raise InputError(f"{saved.path} was not trained here.")
    config = dataclasses.replace(saved_config(saved), threads=threads)
    task_class = catalog.resolve(entry_of(saved).task)
    with _training_conditions(config, device, task_class.fused), quietly():
        task = task_class(config, Setup(device=device, resumed=saved))
        if task.data_hashes() != saved.run["data_sha256"]:
            raise InputError(f"The run's data, {config.data}, has changed since.")
        saved.load_into(task.link)
        task.link.to_device(device)
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            yield task


def _settle(
    model: str, owner: type, given: Mapping[str, Any], folder: RunFolder | None, ranks: Ranks
) -> tuple[Any, Setup]:
    last = folder.read_last() if folder and given.get("resume") else None
    if last:
        config, init = sources.for_resumed_run(model, owner, given, last), None
    else:
        if folder and given.get("resume") and folder.is_ours():  # It died before its first save.
            given = ranks.on_first(lambda: sources.with_saved(owner, folder, given))
        elif folder and not given.get("overwrite"):
            folder.check_free()
        config, init = sources.for_new_run(model, owner, given)
    inputs = sources.data_files(config)
    if folder:
        folder.check_spared([*inputs, *([init.path] if init and init.path else [])])
    device = devices.select(ranks.placed(config.device))
    devices.announce(device, config.threads)
    return config, Setup(
        device=device, resumed=last, init=init, share=Share(ranks.rank, ranks.size)
    )


@contextlib.contextmanager
def _training_conditions(config: Any, device: Any, fused: bool) -> Iterator[None]:
    with (
        devices.private_noise(),
        chainer.using_device(device),
        chainer.using_config("train", True),
        chainer.force_backprop_mode(),
        np.errstate(all="ignore"),  # A diverged run gets one message, not a warning a line.
        use_threads(config.threads, blas=not fused),
        use_tf32(config.tf32),
        single_backward(),
        explaining_a_full_gpu(),
    ):
        yield


def _build_task(task_class: Any, config: Any, setup: Setup) -> Task:
    devices.seed_noise(setup.device, config.seed)
    task: Task = task_class(config, setup)
    config = task.config  # It may have filled in settings that follow from the data.
    for label, fact in task.facts().items():
        notice(f"{label}: {fact}")
    if setup.init:
        task.fine_tune(setup.init)
    task.link.to_device(setup.device)
    task.training_only.to_device(setup.device)
    if not (config.epochs or config.steps or config.minutes):
        # Saved as if it had been asked for, so that no later default changes this run.
        task.config = dataclasses.replace(config, epochs=task.default_epochs)
    budget = Budget(task.config, task.steps_per_epoch, task.stages)
    if (last := setup.resumed) and not budget.timed and budget.total < last.run["step"]:
        notice("The run is already past that length, so it keeps its own.")
        lengths = {name: last.config[name] for name in ("epochs", "steps", "minutes")}
        task.config = dataclasses.replace(config, **lengths)
    return task


def _train(trainer: Trainer) -> Outcome:
    folder, budget, at = trainer.folder.path, trainer.budget, trainer.at
    length = f"{budget.total / 60:g} minutes" if budget.timed else f"{budget.total:,} steps"
    if at.step:
        notice(f"Resuming {folder} after step {at.step:,}, to reach {length}")
    else:
        fresh = "There is nothing to resume yet. " if trainer.config.resume else ""
        size = trainer.task.link.count_params()
        notice(f"{fresh}Training {size:,} parameters for {length}, in {folder}")
    with deferred_stops() as stop_requested:
        try:
            outcome = trainer.run(stop_requested)
        except TrainingDiverged as error:
            kept = (
                f" The checkpoints in {folder} are untouched." if (folder / LAST).exists() else ""
            )
            clip = "" if trainer.config.clip_norm else ", or --clip-norm 1"
            raise TrainingDiverged(
                f"Training diverged: {error}.{kept} Try a lower --lr{clip}."
            ) from None
        if outcome != "finished" or stop_requested():
            how = "Paused" if outcome == "paused" else "Interrupted"
            flags = shell_words(["--resume", "--out", str(folder)])
            notice(f"{how} and saved after step {at.step:,}. To go on, add: {flags}")
    return outcome


def _test(trainer: Trainer) -> Scores:
    task, folder = trainer.task, trainer.folder
    if trainer.out_of_patience:
        notice(
            f"Stopped early: no new best in {task.config.patience} evaluations. To train on, add: "
            "--resume --patience 0"
        )
    best = folder.read_best(trainer.at.stage)
    best.load_into(task.link)
    with trainer.evaluating():
        findings = task.test(
            Moment(step=best.run["step"], stage=best.run["stage"], folder=folder.for_tasks)
        )
    data = {"Data": task.config.data.name} if task.config.data else {}
    findings = dataclasses.replace(findings, facts=data | task.facts() | dict(findings.facts))
    scores = finite_scores(findings.scores)
    tables = {key: text for addon in trainer.addons for key, text in addon.tables().items()}
    shown = folder.path, best, trainer.at.log, findings, task.monitor, tables
    folder.write_results(scores, "" if trainer.ranks.rank else report.render(*shown))
    notice(f"Kept the weights of step {best.run['step']:,}. Report: {folder.path / REPORT}")
    return scores
