"""The one training loop. It names no model.

Batches, noise and the learning rate are functions of the seed and the step. All else is in the last
checkpoint, so a resumed run ends with exactly the weights of an unbroken one. Several ranks go
through it in step: they share one clock, so that they all decide alike.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import chainer

from zoo import device as devices
from zoo.checkpoint import Checkpoint, link_arrays, load_arrays
from zoo.errors import TrainingDiverged
from zoo.progress import Progress
from zoo.ranks import Ranks
from zoo.scores import finite_scores, shown_score
from zoo.training.addons import Addon
from zoo.training.averaging import WeightAverage
from zoo.training.optimizer import Optimizer
from zoo.training.order import Share
from zoo.training.run_folder import RunFolder
from zoo.training.schedule import Budget, Position, rate_scale
from zoo.training.task import Moment, Phase, Task

Outcome = Literal["finished", "paused", "interrupted"]

# Each use of noise has its own stream.
_BATCH, _LOSS, _UPDATE, _EVALUATION, _STAGE = range(1, 6)
_SECONDS_BETWEEN_READINGS = 0.25


class Trainer:
    """Trains a task into a run folder. ``identity`` is the unchanging part of its checkpoints."""

    def __init__(
        self, task: Task, folder: RunFolder, identity: Checkpoint, last: Checkpoint | None,
        ranks: Ranks, addons: Sequence[Addon],
    ) -> None:  # fmt: skip
        self.task, self.folder, self.identity = task, folder, identity
        self.ranks, self.addons = ranks, addons
        self.config = config = task.config
        self.budget = Budget(config, task.steps_per_epoch, task.stages)
        self.at = Position(**last.training["position"]) if last else Position()
        if last:
            task.state = last.training["task"]
            last.load_into(task.link)
        self._prepare_stage()
        if last:
            load_arrays(self, last.training_arrays, last.path)
            for name, array in self._addon_state().items():
                array[...] = task.device.send(last.learned_arrays[name])
        # Losses stay on the device until they are shown, so that a step never waits for it.
        self._unread: list[tuple[str, int, Any, Any]] = []
        self._finished_at = -1, -1

    def run(self, stop_requested: Callable[[], bool]) -> Outcome:
        at, task = self.at, self.task
        self.folder.write_log(at.log)
        self._show_log()
        self._clock_zero = time.monotonic() - at.seconds
        began = self._saved_at = self._read_at = at.seconds
        self._step_when_read = at.step
        unit = "seconds" if self.budget.timed else "steps"
        if not self.folder.has_best(at.stage):
            at.best_score = None
        with Progress("training", unit, self.budget.total, self.budget.spent(at)) as self._progress:
            while not (self._stage_is_over() and at.evaluated and at.stage + 1 >= task.stages):
                must_stop = self.ranks.largest(stop_requested())
                if must_stop or at.seconds - began > self.budget.pause_after:
                    self._save_last()
                    return "interrupted" if must_stop else "paused"
                if not self._stage_is_over():
                    # Chainer's type checks are slow, and a stage's first step has passed them.
                    with (
                        chainer.using_config("type_check", at.step == at.stage_began_at_step),
                        self.ranks.merging(self._persistent_arrays),
                    ):
                        self._step()
                    self._after_step()
                elif not at.evaluated:
                    self._evaluate()
                else:
                    self._next_stage()
        return "finished"

    @property
    def out_of_patience(self) -> bool:
        return 0 < self.config.patience <= self.at.evaluations_since_best

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        self._seed(_EVALUATION)
        with (
            chainer.using_config("train", False),
            chainer.no_backprop_mode(),
            self.ranks.sharing_work(),
        ):
            yield

    def serialize(self, serializer: Any) -> None:
        """Save or load the arrays that only training needs."""
        self.task.training_only.serialize(serializer["task"])
        self._average.serialize(serializer["average"])
        for phase, optimizer in self._phases:
            optimizer.serialize(serializer["optimizers"][phase.name])

    def _stage_is_over(self) -> bool:
        spent = self.budget.stage_progress(self.at) >= 1
        return spent or self.out_of_patience or self.at.stage_closed_by_task

    def _prepare_stage(self) -> None:
        if self.ranks.size > 1:  # Machines of different kinds may have rounded differently.
            for link in self.task.link, self.task.training_only:
                load_arrays(link, self.ranks.on_first(functools.partial(link_arrays, link)), None)
        phases = self.task.phases(self.at.stage)
        if len({phase.name for phase in phases}) != len(phases) or not phases:
            raise ValueError("A stage needs at least one phase, and each a name of its own.")
        self._phases = [
            (phase, Optimizer(phase.params(), dataclasses.replace(self.config, **phase.settings)))
            for phase in phases
        ]
        trained = [param for phase in phases for param in phase.params().values()]
        self._average = WeightAverage(self.task.link, trained, self.config)

    def _next_stage(self) -> None:
        self._average.adopt()  # The next stage builds on what was evaluated.
        self.at.begin_next_stage()
        self._seed(_STAGE)
        self.task.begin_stage(self.at.stage)
        self._prepare_stage()

    def _step(self) -> None:
        at, slices = self.at, self.config.accumulate
        progress = self.budget.stage_progress(at, ahead=0.5)
        batches = {}
        for number in range(self.ranks.rank * slices, (self.ranks.rank + 1) * slices):
            self._seed(_BATCH)
            batches[number] = self.task.batch(at.step, Share(number, slices * self.ranks.size))
        leading = self._phases[0][1].config
        at.rate = leading.lr * rate_scale(leading, progress)
        for index, (phase, optimizer) in enumerate(self._phases):
            if (at.step - at.stage_began_at_step) % phase.every:
                continue
            optimizer.clear_grads()
            count = 0
            for number, batch in batches.items():
                if batch is not None:
                    self._seed(_LOSS, index, number)
                    count = count + self._add_gradients(phase, batch, progress)
            count = self.ranks.add_gradients(optimizer.params.values(), count)
            for addon in self.addons:
                addon.before_update(phase, count)
            if optimizer.config.gradient_noise:
                self._seed(_UPDATE, index)
            optimizer.step(count, rate_scale(optimizer.config, progress))
        self._average.update(progress, at.evaluations_since_best)
        at.step += 1

    def _add_gradients(self, phase: Phase, batch: Any, progress: float) -> Any:
        """The graph dies when this returns, so it never overlaps the next forward pass."""
        with contextlib.ExitStack() as stack:
            for addon in self.addons:
                stack.enter_context(addon.around_loss(progress))
            loss = phase.loss(devices.to_device(batch, self.task.device))
            if isinstance(loss.total, chainer.Variable):
                loss.total.backward()
        own = "loss" if len(self._phases) == 1 else f"loss/{phase.name}"
        for name, total in {own: loss.total, **loss.terms}.items():
            self._unread.append((name, self.at.step + 1, chainer.as_array(total), loss.count))
        return loss.count

    def _after_step(self) -> None:
        now = self._read_clock()
        if self.at.step % (self.config.eval_every or self.task.steps_per_epoch) == 0:
            self._evaluate()
        elif now - self._saved_at >= 60 * self.config.save_every:
            self._save_last()
        if now - self._read_at >= _SECONDS_BETWEEN_READINGS:
            self._read_losses()

    def _read_losses(self) -> None:
        """Fetch the latest losses, stop if one is not finite, and show them."""
        at, recent = self.at, dict[str, list[float]]()
        own = [(name, step, (float(a), float(b))) for name, step, a, b in self._unread]
        everyone_s = (each for part in self.ranks.gathered(own) for each in part)
        for name, step, pair in sorted(everyone_s, key=lambda each: each[1]):
            if not math.isfinite(pair[0]):
                raise TrainingDiverged(f"the {name} became {pair[0]} at step {step}")
            for sums in at.loss_sums, recent:
                sums[name] = [
                    old + new for old, new in zip(sums.get(name, (0, 0)), pair, strict=True)
                ]
        self._unread.clear()
        now = at.seconds
        if recent:
            speed = (at.step - self._step_when_read) / max(now - self._read_at, 1e-6)
            losses = _shown(_means(recent))
            self._progress.update(
                self.budget.spent(at), f"{losses}  lr {at.rate:.2g}  {speed:,.1f} steps/s"
            )
        self._read_at, self._step_when_read = now, at.step

    def _evaluate(self) -> None:
        at, task = self.at, self.task
        self._read_losses()
        with self._average.applied():
            self._finish_weights()
            with self.evaluating():
                moment = Moment(step=at.step, stage=at.stage, folder=self.folder.for_tasks)
                scores = self.ranks.gathered(finite_scores(task.validate(moment)))[0]
            if scores and task.monitor not in scores:
                raise ValueError(
                    f"validate() gave {list(scores)}, but monitor is {task.monitor!r}."
                )
            # Lower is better from here on. With no validation data, later is better.
            score = scores[task.monitor] if scores else -at.step
            if score is not None and scores and task.higher_is_better:
                score = -score
            improved = score is not None and (at.best_score is None or score < at.best_score)
            at.evaluations_since_best = 0 if improved else at.evaluations_since_best + 1
            # A small validation part soon scores full marks. Of equals, the later has learned more.
            if is_kept := improved or (score is not None and score == at.best_score):
                at.best_score = score
                self.folder.offer_best(self._snapshot(valid=scores, rank=[-at.stage, score]))
        at.stage_closed_by_task = bool(task.review(scores))
        losses, at.loss_sums = _means(at.loss_sums), {}
        epoch = at.step / task.steps_per_epoch
        self._read_clock()
        entry: dict[str, Any] = {
            "step": at.step,
            "epoch": epoch,
            "stage": at.stage,
            "seconds": round(at.seconds, 3),
            "lr": at.rate,
        }
        entry |= {f"train/{key}": value for key, value in losses.items()}
        entry |= {f"valid/{key}": value for key, value in scores.items()}
        at.log.append(entry)
        self._save_last()
        self.folder.append_log(entry)
        self._show_log()
        summary = _shown(
            {key: value for key, value in scores.items() if "/" not in key and key != "count"}
        )
        validation = f"  | valid {summary}{'  *' if is_kept else '   '}" if scores else ""
        self._progress.line(f"epoch {epoch:<4.4g} {_shown(losses)}  lr {at.rate:.1e}{validation}")

    def _finish_weights(self) -> None:
        with self.evaluating():
            arrays = self.identity.learned_arrays | dict(self.task.finish_weights() or {})
        arrays |= {name: devices.to_host(own).copy() for name, own in self._addon_state().items()}
        self.identity = dataclasses.replace(self.identity, learned_arrays=arrays)
        self._finished_at = self.at.step, self.at.stage

    def _snapshot(self, **run: Any) -> Checkpoint:
        run |= {"step": self.at.step, "stage": self.at.stage}
        return dataclasses.replace(
            self.identity, weights=link_arrays(self.task.link), run=self.identity.run | run
        )

    def _save_last(self) -> None:
        self._read_losses()
        with self._average.applied():
            if self._finished_at != (self.at.step, self.at.stage):
                self._finish_weights()
            last = self._snapshot()
        state = self.task.state
        if json.loads(json.dumps(state, default=repr)) != state:
            raise ValueError(
                f"A task's state must be plain JSON, with text for keys, not {state!r}."
            )
        last.training = {"position": vars(self.at), "task": state}
        last.training_arrays = link_arrays(self)
        self.folder.write_last(last)
        self._saved_at = self._read_clock()

    def _read_clock(self) -> float:
        self.at.seconds = self.ranks.largest(time.monotonic() - self._clock_zero)
        return self.at.seconds

    def _show_log(self) -> None:
        for addon in () if self.ranks.rank else self.addons:
            addon.show_log(self.at.log, self.folder.path)

    def _addon_state(self) -> dict[str, Any]:
        return {name: array for addon in self.addons for name, array in addon.state().items()}

    def _persistent_arrays(self) -> list[Any]:
        links = [*self.task.link.links(), *self.task.training_only.links()]
        found = [getattr(link, name) for link in links for name in sorted(link._persistent)]
        arrays = [own for own in found if isinstance(own, self.task.device.xp.ndarray)]
        return [*(own for own in arrays if own.dtype.kind == "f"), *self._addon_state().values()]

    def _seed(self, *purpose: int) -> None:
        devices.seed_noise(self.task.device, self.config.seed, self.at.step, *purpose)


def _means(sums: dict[str, list[float]]) -> dict[str, float | None]:
    return {name: total / count if count else None for name, (total, count) in sums.items()}


def _shown(scores: dict[str, float | None]) -> str:
    return "  ".join(f"{key} {shown_score(value)}" for key, value in scores.items())
