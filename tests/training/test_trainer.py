import errno
import io
import os
import signal
import sys
import threading

import numpy as np
import pytest
import toy_tasks
from support import ask_to_stop, during_steps, read_log

import zoo
from zoo import checkpoint
from zoo.config import TrainConfig
from zoo.training import EpochOrder, Phase, Picture, Share
from zoo.training.run_folder import RunFolder
from zoo.training.schedule import rate_scale


def last(run):
    return checkpoint.read(run / checkpoint.LAST)


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd", "rmsprop"])
def test_each_optimizer_learns(optimizer, tmp_path):
    result = zoo.train("regression", out=tmp_path, epochs=25, optimizer=optimizer, noise=0)
    assert result.metrics["loss"] < toy_tasks.points()[1].var() / 8


def test_the_toy_gan_learns_where_its_data_lies(tmp_path):
    result = zoo.train("gan", out=tmp_path, steps=400, eval_every=400)
    assert result.metrics["mean"] == pytest.approx(2, abs=0.5)
    assert {"train/loss/critic", "train/loss/generator", "train/real_score"} < read_log(tmp_path)[
        0
    ].keys()
    counts = last(tmp_path).training_arrays
    assert (counts["optimizers/critic/steps"], counts["optimizers/generator/steps"]) == (400, 200)
    assert not any("critic" in name for name in checkpoint.read(tmp_path).weights)


def test_a_phase_may_set_its_own_gradients(tmp_path):
    zoo.train("owngradients", out=tmp_path, epochs=60, lr=0.1, accumulate=2, noise=0)
    exact = np.linalg.lstsq(*toy_tasks.points())[0].T
    np.testing.assert_allclose(last(tmp_path).weights["W"], exact, atol=0.02)


@pytest.mark.parametrize("model", ["regression", "carry", "owngradients"])
@pytest.mark.parametrize("slices", [3, 8])
def test_accumulation_gives_the_whole_batch_s_update(model, slices, tmp_path):
    settings = {"steps": 7, "noise": 0, "optimizer": "sgd", "clip_norm": 0.7}
    zoo.train(model, out=tmp_path / "whole", **settings)
    zoo.train(model, out=tmp_path / "sliced", accumulate=slices, **settings)
    for name, array in last(tmp_path / "whole").weights.items():
        np.testing.assert_allclose(last(tmp_path / "sliced").weights[name], array, atol=1e-6)


@pytest.mark.parametrize(("model", "boundary"), [("twostages", 10), ("earlystages", 5)])
def test_a_later_stage_leaves_the_earlier_weights_alone(model, boundary, tmp_path, monkeypatch):
    during_steps(monkeypatch, [boundary], ask_to_stop)
    zoo.train(model, out=tmp_path, steps=20, average="ema")
    before = last(tmp_path).weights
    zoo.train(model, out=tmp_path, resume=True)
    best = checkpoint.read(tmp_path)
    assert best.run["stage"] == 1
    assert all(entry["stage"] == (entry["step"] > boundary) for entry in read_log(tmp_path))
    for name, array in before.items():
        assert np.array_equal(best.weights[name], array) == name.startswith("0/")


@pytest.mark.parametrize(("kind", "start"), [("mean", 0), ("mean", 0.5), ("ema", 0)])
def test_saved_weights_are_the_average_over_steps(kind, start, tmp_path, monkeypatch):
    settings = {"steps": 12, "average": kind, "average_start": start, "average_decay": 0.4}
    during_steps(monkeypatch, range(1, 12), ask_to_stop)
    history = []
    for _ in range(12):
        zoo.train("regression", out=tmp_path, resume=True, **settings)
        history.append(last(tmp_path).training_arrays["average/unaveraged/0/W"])
    expected = np.mean(history[int(12 * start) :], axis=0)
    if kind == "ema":
        for step, weights in enumerate(history):
            decay = min(0.4, step / (10 + step))
            expected = decay * expected + (1 - decay) * weights
    np.testing.assert_allclose(last(tmp_path).weights["0/W"], expected, atol=1e-6)


def test_a_score_that_is_not_finite_never_becomes_best(tmp_path):
    zoo.train("regression", out=tmp_path, epochs=5, scripted_scores=["nan", 3, "-inf", 2, "nan"])
    assert checkpoint.read(tmp_path).run["step"] == 20
    assert [entry["valid/loss"] for entry in read_log(tmp_path)] == [None, 3, None, 2, None]


def test_with_no_finite_score_the_last_weights_are_tested(tmp_path, capsys):
    result = zoo.train("regression", out=tmp_path, epochs=1, scripted_scores=["nan"])
    assert not (tmp_path / checkpoint.BEST).exists()
    assert result.metrics["loss"] > 0
    assert "no best checkpoint with a finite score" in capsys.readouterr().err


def test_a_higher_score_can_be_the_better(tmp_path, monkeypatch):
    monkeypatch.setattr(toy_tasks.Regression, "higher_is_better", True)
    zoo.train("regression", out=tmp_path, epochs=3, scripted_scores=[1, 3, 2])
    assert checkpoint.read(tmp_path).run["step"] == 10


def test_of_equal_scores_the_later_is_kept_and_patience_still_runs_out(tmp_path):
    run = zoo.train("regression", out=tmp_path, patience=2, scripted_scores=[2, 1, 1, 3, 0])
    assert (checkpoint.read(tmp_path).run["step"], run.step) == (15, 20)


@pytest.mark.parametrize("highest", [5, 500])
def test_a_logarithmic_axis_shows_plain_numbers(highest):
    drawn = Picture.plot(lambda axes: axes.loglog([0.2, highest], [0.2, highest])).data
    assert b"$" not in drawn
    assert b">1<" in drawn


def test_a_diverged_run_fails_and_leaves_good_checkpoints(cli, tmp_path):
    ran = cli("train", "regression", "-o", "run", "--steps", 30, "--nan-at-step", 13, status=1)
    assert "diverged: the loss became nan at step 13" in ran.err
    assert last(tmp_path / "run").run["step"] == 10


def test_the_timer_saves_between_evaluations(tmp_path, monkeypatch):
    saved = []
    during_steps(monkeypatch, [2, 3, 4], lambda: saved.append(last(tmp_path).run["step"]))
    zoo.train("regression", out=tmp_path, steps=4, save_every=0)
    assert saved == [1, 2, 3]


def test_a_full_disk_leaves_the_last_good_checkpoint(cli, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        during_steps(patch, [7], lambda: patch.setattr(os, "fsync", full))
        ran = cli("train", "regression", "-o", "run", "--steps", 20, status=1)
    assert os.strerror(errno.ENOSPC) in ran.err
    assert last(tmp_path / "run").run["step"] == 5
    assert not list((tmp_path / "run").glob(".*.partial"))
    cli("train", "regression", "-o", "run", "--resume")


def test_a_run_is_never_overwritten_unasked(cli, tmp_path):
    cli("train", "regression", "-o", "run", "--steps", 9)
    assert "already holds a run" in cli("train", "regression", "-o", "run", status=2).err
    cli("train", "regression", "-o", "run", "--steps", 2, "--overwrite")
    assert checkpoint.read(tmp_path / "run").run["step"] == 2


@pytest.mark.parametrize("flags", [[], ["--resume"]])
def test_the_user_s_own_files_are_not_overwritten(flags, cli, tmp_path):
    (tmp_path / "config.toml").write_text("mine = 1\n")
    assert "holds config.toml" in cli("train", "regression", "-o", ".", *flags, status=2).err
    assert (tmp_path / "config.toml").read_text() == "mine = 1\n"


def test_two_runs_cannot_share_a_folder(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(zoo.InputError, match="Another run"):
        zoo.train("regression", out=tmp_path, resume=True)


def test_training_gives_back_the_caller_s_generator_and_handlers(tmp_path):
    np.random.seed(5)  # noqa: NPY002
    handler = signal.getsignal(signal.SIGINT)
    zoo.train("gan", out=tmp_path, steps=3)
    assert np.random.rand() == np.random.RandomState(5).rand()  # noqa: NPY002
    assert signal.getsignal(signal.SIGINT) is handler


def test_training_works_off_the_main_thread(tmp_path):
    thread = threading.Thread(
        target=zoo.train, args=["regression"], kwargs={"out": tmp_path, "steps": 2}
    )
    thread.start()
    thread.join()
    assert (tmp_path / "metrics.json").exists()


def test_another_seed_gives_another_run(tmp_path):
    first, second = (
        zoo.train("regression", out=tmp_path / str(s), steps=3, seed=s) for s in (0, 1)
    )
    assert first.metrics != second.metrics


def test_a_terminal_gets_a_bar_and_a_file_gets_plain_lines(tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.training.trainer._SECONDS_BETWEEN_READINGS", 0)
    monkeypatch.setattr("tqdm.std.time", iter(range(10**6)).__next__)
    shown = {}
    for terminal in True, False:
        screen = io.StringIO()
        screen.isatty = lambda terminal=terminal: terminal
        monkeypatch.setattr(sys, "stderr", screen)
        zoo.train("regression", out=tmp_path, steps=10, overwrite=True)
        shown[terminal] = screen.getvalue()
    assert all(word in shown[True] for word in ["\r", "%|", "loss", "lr", "steps/s", "left"])
    assert "\r" not in shown[False]
    assert all(word in shown[False] for word in ["epoch 2", "loss", "lr", "left"])


@pytest.mark.parametrize(("count", "batch_size"), [(1, 32), (33, 32), (64, 32), (100, 7)])
def test_an_epoch_visits_each_example_once_in_even_batches(count, batch_size):
    order = EpochOrder(count, batch_size, seed=1)
    steps = range(order.steps_per_epoch, 2 * order.steps_per_epoch)
    batches = [order.indices(step, Share()) for step in steps]
    assert sorted(np.concatenate(batches)) == list(range(count))
    assert max(map(len, batches)) <= min(batch_size, min(map(len, batches)) + 1)
    sliced = [order.indices(steps[0], Share(number, 3)) for number in range(3)]
    np.testing.assert_array_equal(np.concatenate(sliced), batches[0])
    assert count == 1 or not np.array_equal(order.indices(0, Share()), batches[0])


@pytest.mark.parametrize(
    ("schedule", "quarter", "end"),
    [
        ("cosine", 0.855, 0.01),
        ("linear", 0.7525, 0.01),
        ("exponential", 0.3162, 0.01),
        ("constant", 1, 1),
    ],
)
def test_the_rate_warms_up_and_then_falls(schedule, quarter, end):
    config = TrainConfig(schedule=schedule, warmup=0.2, final_lr_scale=0.01)
    scales = [rate_scale(config, progress) for progress in (0.1, 0.2, 0.4, 1)]
    assert scales == pytest.approx([0.5, 1, quarter, end], abs=1e-3)


def test_ctrl_c_saves_and_then_interrupts_the_caller(tmp_path, monkeypatch):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    during_steps(monkeypatch, [3], lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        zoo.train("regression", out=tmp_path)
    signal.signal(signal.SIGINT, previous)
    assert last(tmp_path).run["step"] == 3


def test_a_run_never_replaces_its_own_input(tmp_path):
    zoo.train("regression", out=tmp_path, steps=2)
    for inputs in {"init": tmp_path}, {"data": tmp_path / "log.jsonl"}:
        with pytest.raises(zoo.InputError, match="would replace its input"):
            zoo.train("regression", out=tmp_path, overwrite=True, **inputs)


def test_fine_tuning_a_gan_takes_its_critic_or_says_that_it_is_new(tmp_path, capsys):
    old, new = tmp_path / "old", tmp_path / "new"
    zoo.train("gan", out=old, steps=2)
    zoo.train("gan", out=new, steps=1, init=old)
    assert "newly initialised: critic/" in capsys.readouterr().err
    zoo.train("gan", out=new, steps=1, init=old / checkpoint.LAST, seed=1, overwrite=True)
    critics = [last(run).training_arrays["task/critic/0/W"] for run in (old, new)]
    np.testing.assert_allclose(*critics, atol=0.06)


@pytest.mark.parametrize("value", [{1: 2}, (1, 2), np.float32(1)])
def test_a_state_that_would_come_back_changed_is_refused(value, tmp_path, monkeypatch):
    monkeypatch.setattr(toy_tasks.Regression, "review", lambda task, _: task.state.update(x=value))
    with pytest.raises(ValueError, match="plain JSON"):
        zoo.train("regression", out=tmp_path, steps=1)


def test_an_earlier_stage_s_best_is_not_passed_off_as_the_result(tmp_path, capsys):
    zoo.train("twostages", out=tmp_path, epochs=2, scripted_scores=[1, "nan"])
    assert "Kept the weights of step 10" in capsys.readouterr().err


def test_impossible_stages_and_phases_are_refused(tmp_path):
    with pytest.raises(zoo.InputError, match="at least --steps 2"):
        zoo.train("twostages", out=tmp_path, steps=1)
    with pytest.raises(ValueError, match="average cannot differ"):
        Phase("model", toy_tasks.perceptron(1, 1), None, {"average": "ema"})


@pytest.mark.skipif(os.name == "nt", reason="needs a named pipe")
def test_training_data_cannot_be_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(zoo.InputError, match="Save the data as a file"):
        zoo.train("regression", data=tmp_path / "pipe", out=tmp_path / "run")
