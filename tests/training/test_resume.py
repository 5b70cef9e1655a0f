"""A resumed run ends with exactly the weights of an unbroken one."""

import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import toy_tasks
from support import TINY_GGNN, ask_to_stop, assert_same_run, during_steps, read_log

import zoo
from zoo import checkpoint
from zoo.training.run_folder import RunFolder

EVERYTHING_ON = {
    "steps": 18,
    "accumulate": 2,
    "average": "ema",
    "clip_norm": 0.5,
    "gradient_noise": 0.01,
    "weight_decay": 0.01,
}


class Killed(BaseException):
    pass


def kill():
    raise Killed


@pytest.mark.parametrize("model", toy_tasks.ENTRIES)
@pytest.mark.parametrize("settings", [{"steps": 18}, EVERYTHING_ON], ids=["plain", "everything on"])
def test_stopping_after_every_step_changes_nothing(model, settings, tmp_path, monkeypatch):
    zoo.train(model, out=tmp_path / "unbroken", **settings)
    during_steps(monkeypatch, range(1, 18), ask_to_stop)
    results = [
        zoo.train(model, out=tmp_path / "broken", resume=True, **settings) for _ in range(18)
    ]
    assert [result.status for result in results] == ["interrupted"] * 17 + ["finished"]
    assert [result.step for result in results] == list(range(1, 19))
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


@pytest.mark.parametrize("model", ["gan", "carry", "twostages"])
def test_a_killed_run_replays_from_its_last_checkpoint(model, tmp_path, monkeypatch):
    zoo.train(model, out=tmp_path / "unbroken", **EVERYTHING_ON)
    during_steps(monkeypatch, [2, 8, 10, 13], kill)
    for _ in range(4):
        with pytest.raises(Killed):
            zoo.train(model, out=tmp_path / "broken", resume=True, **EVERYTHING_ON)
    zoo.train(model, out=tmp_path / "broken", resume=True, **EVERYTHING_ON)
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


def test_the_comparison_notices_a_forgotten_carry(tmp_path, monkeypatch):
    zoo.train("carry", out=tmp_path / "unbroken", steps=10)
    during_steps(monkeypatch, [3], ask_to_stop)
    zoo.train("carry", out=tmp_path / "broken", steps=10)
    last = checkpoint.read(tmp_path / "broken" / checkpoint.LAST)
    last.training_arrays["task/carry"] = np.zeros((8, 4), np.float32)
    last.write(last.path)
    zoo.train("carry", out=tmp_path / "broken", resume=True)
    with pytest.raises(AssertionError):
        assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


@pytest.mark.parametrize("failing_save", [1, 2])
def test_a_kill_between_the_best_and_the_last_checkpoint(failing_save, tmp_path, monkeypatch):
    settings = {"epochs": 6, "patience": 2, "scripted_scores": [5, 4, 6, 7, 1, 1]}
    zoo.train("regression", out=tmp_path / "unbroken", **settings)
    saves, write_last = [], RunFolder.write_last

    def write_or_die(folder, last):
        saves.append(last)
        if len(saves) == failing_save:
            raise Killed
        write_last(folder, last)

    monkeypatch.setattr(RunFolder, "write_last", write_or_die)
    with pytest.raises(Killed):
        zoo.train("regression", out=tmp_path / "broken", **settings)
    zoo.train("regression", out=tmp_path / "broken", resume=True, **settings)
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


def test_patience_and_the_best_score_carry_over(tmp_path, monkeypatch):
    during_steps(monkeypatch, [17], ask_to_stop)
    settings = {"out": tmp_path, "epochs": 9, "scripted_scores": [5, 2, 3, 4, 2.5, 1, 2, 2, 2]}
    zoo.train("regression", patience=3, **settings)
    assert zoo.train("regression", resume=True, **settings).step == 25
    assert checkpoint.read(tmp_path).run["step"] == 10
    assert zoo.train("regression", resume=True, patience=0, **settings).step == 45
    assert checkpoint.read(tmp_path).run["step"] == 30


def test_a_finished_run_resumes_to_the_same_end_or_a_later_one(tmp_path):
    settings = {"schedule": "constant", "warmup": 0}
    zoo.train("regression", out=tmp_path / "long", epochs=4, **settings)
    first = zoo.train("regression", out=tmp_path / "short", epochs=2, **settings)
    assert zoo.train("regression", out=tmp_path / "short", resume=True) == first
    assert zoo.train("regression", out=tmp_path / "short", resume=True, epochs=1) == first
    assert checkpoint.read(tmp_path / "short" / checkpoint.LAST).config["epochs"] == 2
    zoo.train("regression", out=tmp_path / "short", resume=True, steps=20)
    assert_same_run(tmp_path / "long", tmp_path / "short")


def test_resume_without_out_finds_the_run_that_these_flags_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    during_steps(monkeypatch, [3], ask_to_stop)
    wanted = zoo.train("regression", steps=6, lr=0.1)
    other = zoo.train("regression", steps=6, lr=0.2)
    resumed = zoo.train("regression", steps=6, lr=0.1, resume=True)
    assert wanted.folder == resumed.folder != other.folder
    assert resumed.status == "finished"


def test_the_same_command_resumes_even_with_overwrite_and_a_vanished_init(tmp_path, monkeypatch):
    start = zoo.train("regression", out=tmp_path / "start", steps=1).folder
    settings = {"out": tmp_path / "run", "steps": 9, "overwrite": True, "init": start}
    during_steps(monkeypatch, [3], ask_to_stop)
    zoo.train("regression", **settings)
    shutil.rmtree(start)
    assert zoo.train("regression", resume=True, **settings).step == 9


def test_a_run_that_died_before_its_first_save_keeps_its_settings(tmp_path, monkeypatch):
    during_steps(monkeypatch, [1], kill)
    with pytest.raises(Killed):
        zoo.train("regression", out=tmp_path, steps=7)
    assert zoo.train("regression", out=tmp_path, resume=True).step == 7


def test_resume_never_deletes_a_best_checkpoint_that_has_lost_its_last(tmp_path, monkeypatch):
    during_steps(monkeypatch, [7], ask_to_stop)
    zoo.train("regression", out=tmp_path)
    (tmp_path / checkpoint.LAST).unlink()
    with pytest.raises(zoo.InputError, match=r"cannot be resumed.*--init"):
        zoo.train("regression", out=tmp_path, resume=True)
    assert checkpoint.read(tmp_path).run["step"] == 5


def test_a_damaged_best_checkpoint_is_replaced_even_by_a_worse_one(tmp_path):
    zoo.train("regression", out=tmp_path, epochs=1, scripted_scores=[1, 3, 2, 4])
    (tmp_path / checkpoint.BEST).write_bytes(b"")
    zoo.train("regression", out=tmp_path, epochs=4, resume=True)
    assert checkpoint.read(tmp_path).run["step"] == 15


def test_minutes_on_resuming_a_run_of_the_default_length_is_a_pause(tmp_path, monkeypatch):
    during_steps(monkeypatch, [3], ask_to_stop)
    zoo.train("regression", out=tmp_path)
    assert zoo.train("regression", out=tmp_path, resume=True, minutes=1e-6).status == "paused"
    assert "minutes" not in (tmp_path / "config.toml").read_text()
    assert zoo.train("regression", out=tmp_path, resume=True).step == 50


def test_resume_refuses_another_setting_or_model(tmp_path):
    zoo.train("regression", out=tmp_path, steps=2)
    with pytest.raises(zoo.InputError, match=r"cannot change --lr from 0\.02 to 0\.5.*--init"):
        zoo.train("regression", out=tmp_path, resume=True, lr=0.5)
    with pytest.raises(zoo.InputError, match="holds a regression model, not gan"):
        zoo.train("gan", out=tmp_path, resume=True)


def test_resume_follows_moved_data_and_refuses_changed_data(cli, tmp_path, molecules):
    data = tmp_path / "a.csv"
    data.write_bytes(molecules.read_bytes())
    cli("train", "ggnn", "--data", data, "--out", "run", "--steps", 2, *TINY_GGNN)
    moved = data.rename(tmp_path / "b.csv")
    cli("train", "ggnn", "--data", moved, "--out", "run", "--steps", 3, "--resume")
    moved.write_bytes(moved.read_bytes() + b"new,CCCCCCCCCCCCCCCCCCF,-9\r\n")
    refused = cli("train", "ggnn", "--out", "run", "--steps", 4, "--resume", status=2)
    assert "--data is not the data that this run began with" in refused.err


def test_resume_elsewhere_goes_on_with_a_notice(tmp_path, monkeypatch, capsys):
    zoo.train("regression", out=tmp_path, steps=2)
    monkeypatch.setattr("zoo.device.processor", lambda device: "abacus")
    assert zoo.train("regression", out=tmp_path, steps=4, resume=True).step == 4
    assert "may differ from an unbroken one: processor was" in capsys.readouterr().err


def test_minutes_alone_is_the_whole_time_and_a_resume_spends_the_rest(tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(
        "zoo.training.trainer.time", type("Clock", (), {"monotonic": lambda: clock[0]})
    )
    during_steps(monkeypatch, range(1, 100), lambda: clock.__setitem__(0, clock[0] + 3))
    during_steps(monkeypatch, [7], ask_to_stop)
    assert zoo.train("twostages", out=tmp_path, minutes=1).step == 7
    clock[0] += 1000
    assert zoo.train("twostages", out=tmp_path, minutes=1, resume=True).step == 20
    log = read_log(tmp_path)
    assert [entry["stage"] for entry in log] == [0, 0, 1, 1]
    assert log[-1]["lr"] < 0.02 / 10


def test_minutes_beside_steps_only_pauses(cli, tmp_path):
    zoo.train("gan", out=tmp_path / "unbroken", steps=40)
    paused = cli("train", "gan", "--out", "broken", "--steps", 40, "--minutes", 1e-4)
    assert "Paused" in paused.err
    assert not (tmp_path / "broken" / "metrics.json").exists()
    cli("train", "gan", "--out", "broken", "--resume")
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send these signals")
@pytest.mark.full
def test_real_signals_to_a_real_process(cli, tmp_path, molecules):
    flags = ["train", "ggnn", "--data", molecules, "--epochs", 60, "--batch-size", 8, *TINY_GGNN]
    cli(*flags, "--out", "unbroken")
    command = [sys.executable, "-m", "zoo", *map(str, flags), "--out", "broken", "--resume"]
    log, lines = tmp_path / "broken" / "log.jsonl", 0
    for number in signal.SIGTERM, signal.SIGKILL, signal.SIGINT:
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while not log.exists() or log.read_text().count("\n") < lines + 2:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.005)
            process.send_signal(number)
            said = process.communicate()[1]
        lines = log.read_text().count("\n")
        if number != signal.SIGKILL:
            assert process.returncode == 1
            assert "Interrupted and saved" in said
            assert "Traceback" not in said
    cli(*flags, "--out", "broken", "--resume", "--threads", 1)
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")
