"""The language model's commands, end to end."""

import gzip
import html
import itertools
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import chainer
import chainer.functions as F
import numpy as np
import pytest
from support import ask_to_stop, assert_same_run, during_steps, read_csv, read_log

import zoo
from zoo import checkpoint, settings
from zoo.datasets.corpus import SAMPLE
from zoo.models.language import sampling, scoring
from zoo.models.language.config import LanguageModelConfig, SampleOptions
from zoo.models.language.network import build_network

VERSE = "Съешь же <b>ещё</b> этих булок,\nκαὶ σὺ τέκνον 天地玄黄。\n=1+2 is three\n"
SMALL = {"embedding_size": 16, "hidden_size": 32, "batch_size": 4, "bptt": 16, "device": "cpu"}
NOISY = {
    "dropout": 0.3,
    "variational": True,
    "embedding_dropout": 0.1,
    "weight_drop": 0.4,
    "activation_penalty": 2,
    "change_penalty": 1,
}


def train(out, data, **flags):
    return zoo.train("lstm-lm", data=data, out=out, **SMALL | flags).folder


def write(path, text, encoding="utf-8"):
    Path(path).write_bytes(text.encode(encoding))
    return Path(path)


@pytest.fixture(scope="module")
def prose(tmp_path_factory):
    text = gzip.decompress(SAMPLE.read_bytes()).decode()[:30_000].rpartition("\n")[0] + "\n"
    return write(tmp_path_factory.mktemp("prose") / "prose.txt", text)


@pytest.fixture(scope="module")
def by_heart(tmp_path_factory):
    """A character model that knows VERSE. Its text is gone."""
    folder = tmp_path_factory.mktemp("verse")
    data = write(folder / "verse.txt", VERSE * 20)
    run = train(folder / "run", data, steps=300, eval_every=20, lr=0.02, dropout=0, reset_state=0.2)
    data.unlink()
    return run


@pytest.fixture(scope="module")
def by_word(tmp_path_factory, prose):
    run = tmp_path_factory.mktemp("words")
    return train(run, prose, level="word", layers=2, steps=60, **NOISY)


def test_a_memorised_text_comes_back_without_its_corpus(by_heart, cli):
    flags = "--prompt", VERSE[:8], "--length", 2 * len(VERSE) - 8
    for way in ["--greedy"], ["--temperature", 0], ["--top-k", 1], ["--top-p", 1e-6]:
        assert cli("sample", by_heart, *flags, *way).out == 2 * VERSE


def test_an_unseen_prompt_is_named_and_kept(by_heart, by_word, cli):
    for run, prompt, named in (by_heart, "ещё ☃", "☃"), (by_word, "the Zyzzyva, and", "Zyzzyva"):
        ran = cli("sample", run, "--prompt", prompt, "--length", 30)
        assert f"unknown token: {named}\n" in ran.err
        assert ran.out.startswith(prompt)
        assert len(ran.out) >= len(prompt) + 30
        assert "<unk>" not in ran.out


def test_a_seed_decides_the_text_wherever_it_goes(by_word, cli):
    ran = cli("sample", by_word, "--count", 2, "--length", 20)
    seed = int(ran.err.partition("Seed ")[2])
    first, second = ran.out.split("-" * 40 + "\n")
    assert first != second
    cli("sample", by_word, "--length", 20, "--seed", seed, "--out", "one.txt")
    assert Path("one.txt").read_text(encoding="utf-8") == first
    model = zoo.load(by_word)
    assert model.sample(length=20, seed=seed).rstrip("\n") == first.rstrip("\n")
    assert model.sample(length=20, seed=seed + 1) != model.sample(length=20, seed=seed)


def test_a_stream_starts_before_its_end(by_heart):
    pieces = zoo.load(by_heart).stream(VERSE[:8], length=10**30, greedy=True)
    assert "".join(itertools.islice(pieces, 5)) == VERSE[:12]


def test_control_codes_do_not_reach_a_terminal(by_heart, cli, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert cli("sample", by_heart, "--prompt", "\x1b[2J\t", "--length", 0).out == "\\x1b[2J\t\n"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 0.1, 0.2, 0.3, 0.4]),
        ({"temperature": 0.5}, np.array([0, 1, 4, 9, 16]) / 30),
        ({"top_k": 2}, np.array([0, 0, 0, 3, 4]) / 7),
        ({"top_p": 0.75}, np.array([0, 0, 2, 3, 4]) / 9),
        ({"top_k": 3, "top_p": 0.75}, np.array([0, 0, 0, 3, 4]) / 7),
        ({"temperature": 1e300}, [0, 0.25, 0.25, 0.25, 0.25]),
    ],
)
def test_tokens_are_drawn_with_the_right_odds(options, expected):
    logits, rng = np.log(np.float32([9, 1, 2, 3, 4])) + 500, np.random.default_rng(0)
    draws = [sampling.choose(logits.copy(), SampleOptions(**options), rng) for _ in range(4000)]
    shares = np.bincount(draws, minlength=5) / len(draws)
    np.testing.assert_allclose(shares, expected, atol=0.025)
    np.testing.assert_array_equal(shares == 0, np.equal(expected, 0))


def plain_log_probs(model, ids):
    """One unbroken pass through stock functions."""
    with model.inference(), zoo.ops.use_reference():
        logits = model.link(np.r_[1, ids[:-1]].astype(np.int32)[None])[0]
    return F.log_softmax(logits).array[range(len(ids)), ids]


@pytest.mark.parametrize("reader", [sampling._PackedReader, sampling._LinkReader])
def test_sampling_and_scoring_see_the_same_odds(by_word, reader):
    model, line = zoo.load(by_word), "Blessed is the man, and the zebra."
    ids, stream, seen = model.encode(line + "\n"), reader(model.link), []
    for previous, token in itertools.pairwise([1, *ids]):
        stream.read(previous)
        seen.append(F.log_softmax(stream.logits()[None]).array[0, token])
    scored = [row["log_probability"] for row in model.predict_tokens(line)]
    np.testing.assert_allclose(seen, scored, atol=1e-5)
    np.testing.assert_allclose(plain_log_probs(model, ids), scored, atol=1e-5)


def test_evaluation_counts_every_token_and_has_no_noise(by_word, cli, monkeypatch):
    text = "The zebra is my shepherd; I shall not want.\n\nPraise ye the Lord.\n" * 19
    model = zoo.load(by_word)
    ids = model.encode(text)
    loss = -plain_log_probs(model, ids).mean()
    monkeypatch.setattr(scoring, "SEGMENT", 7)
    monkeypatch.setattr(scoring, "CONTEXT", 90)
    words = "evaluate", by_word, "--data", write("new.txt", text), "--json"
    assert cli(*words).out == cli(*words).out
    assert json.loads(cli(*words).out) == pytest.approx(
        {
            "loss": loss,
            "perplexity": math.exp(loss),
            "bits_per_character": loss * len(ids) / len(text) / math.log(2),
            "unknown_rate": (ids == 0).mean(),
            "count": len(ids),
        },
        rel=1e-4,
    )


def test_evaluation_warns_of_text_that_was_trained_on_and_of_text_that_is_gone(
    by_word, by_heart, prose, cli
):
    assert "was trained on about" in cli("evaluate", by_word, "--data", prose).err
    assert "Give --data" in cli("evaluate", by_heart, status=2).err


def test_evaluation_warns_when_many_tokens_are_unknown(by_heart, cli):
    for text, warned in (VERSE, False), ("☃☃☃\n", True):
        ran = cli("evaluate", by_heart, "--data", write("new.txt", text))
        assert ("of the tokens are unknown" in ran.err) == warned


def test_each_line_is_scored_whole_and_alone(by_heart, cli):
    lines = ["=1+2 is three", "", "☃ is two", VERSE.split("\n", maxsplit=1)[0] * 9]
    cli("predict", by_heart, write("in.txt", "\r\n".join(lines), "utf-16"), "--out", "out.csv")
    rows, model = read_csv("out.csv"), zoo.load(by_heart)
    assert [row["text"] for row in rows] == ["'" + lines[0], *lines[1:]]
    assert [int(row["tokens"]) for row in rows] == [len(line) + 1 for line in lines]
    assert [int(row["unknown_tokens"]) for row in rows] == [0, 0, 3, 0]
    alone = [model.predict(line)[0] for line in lines]
    assert model.predict(lines * 30).tolist() == alone * 30
    assert [float(row["log_probability"]) for row in rows] == pytest.approx(alone)
    assert float(rows[0]["perplexity"]) == pytest.approx(math.exp(-alone[0] / 14))
    cli("predict", by_heart, "in.txt", "in.txt", "--per-token", "--out", "tokens.csv")
    tokens = [row for row in read_csv("tokens.csv") if row["line"] == "3"][:9]
    assert [row["token"] for row in tokens[:2] + tokens[-1:]] == ["☃", "<space>", "<newline>"]
    assert sum(float(row["log_probability"]) for row in tokens) == pytest.approx(alone[2])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (bytes(range(256)) * 9, "binary data from byte 1"),
        (b"fine\n" * 9 + "плохо".encode("cp1251"), "line 10, byte 46"),
    ],
)
def test_a_bad_file_gets_its_place_from_every_command(by_heart, cli, content, message):
    Path("bad.txt").write_bytes(content)
    commands = (
        ["train", "lstm-lm", "--data"],
        ["evaluate", by_heart, "--data"],
        ["predict", by_heart],
    )
    for words in commands:
        ran = cli(*words, "bad.txt", status=2)
        assert "bad.txt" in ran.err
        assert message in ran.err
        assert not ran.out


def test_a_legacy_encoding_gives_the_same_run(tmp_path):
    text, runs = "Съешь же ещё этих мягких французских булок\n" * 30, []
    for encoding in "utf-8", "cp1251":
        data = write(tmp_path / f"{encoding}.txt", text, encoding)
        runs.append(train(tmp_path / encoding, data, steps=3, encoding=encoding))
    assert_same_run(*runs)
    assert "ё" in zoo.load(runs[1]).vocabulary
    assert zoo.load(runs[1]).evaluate() == json.loads((runs[0] / "metrics.json").read_text())


def test_a_short_text_shrinks_the_batch_and_a_tiny_one_is_refused(cli):
    words = "train", "lstm-lm", "--hidden-size", 8, "--steps", 2, "--accumulate", 2, "--data"
    assert "batches are 1 x" in cli(*words, write("short.txt", VERSE[:40])).err
    assert "at least 16" in cli(*words, write("tiny.txt", "Hello\n"), status=2).err


def test_the_state_is_carried_across_windows_and_slices(tmp_path, prose):
    """With weights that stand still, the loss cannot depend on how a row is cut up."""
    still = {"lr": 1e-12, "dropout": 0, "reset_state": 0, "init_range": 1}
    losses = [
        read_log(train(tmp_path / str(number), prose, **still | cut))[0]["train/loss"]
        for number, cut in enumerate(
            [
                {"bptt": 24, "steps": 1},
                {"bptt": 4, "steps": 6, "accumulate": 3},
                {"bptt": 4, "steps": 6, "reset_state": 0.99},
            ]
        )
    ]
    assert losses[1] == pytest.approx(losses[0], rel=1e-5)
    assert losses[2] != pytest.approx(losses[0], rel=1e-3)


@pytest.mark.usefixtures("surviving_sigterm")
def test_the_switch_to_averaged_sgd_survives_a_resume_on_either_side(tmp_path, prose, monkeypatch):
    flags = {"preset": "awd", "steps": 30, "eval_every": 2, "average_patience": 1, "lr": 60}
    whole = train(tmp_path / "whole", prose, **flags)
    averaged = int(checkpoint.read(whole / checkpoint.LAST).training_arrays["average/steps"])
    assert 2 <= averaged <= 26
    during_steps(monkeypatch, [29 - averaged, 31 - averaged], ask_to_stop)
    for _ in range(3):
        broken = train(tmp_path / "broken", prose, resume=True, **flags)
    assert_same_run(whole, broken)


def test_fine_tuning_grows_the_vocabulary_and_keeps_the_old_rows(by_heart, prose, tmp_path, cli):
    words = "train", "lstm-lm", "--init", by_heart, "--data", prose, "--steps", 1, "--lr", 1e-12
    assert "The vocabulary grows by" in cli(*words, "--out", "tuned").err
    old, new = zoo.load(by_heart), zoo.load("tuned")
    assert new.vocabulary[: len(old.vocabulary)] == old.vocabulary
    assert 0 not in new.encode("Blessed")
    for name, array in old.checkpoint.weights.items():
        np.testing.assert_allclose(new.checkpoint.weights[name][: len(array)], array, atol=1e-6)
    assert "--level char" in cli(*words, "--level", "word", status=2).err


def test_tied_weights_are_one_parameter_with_both_gradients(by_word):
    link, ids = zoo.load(by_word).link, np.array([[2, 3]], np.int32)
    assert [name for name, p in link.namedparams() if p.shape == link.embed.W.shape] == ["/embed/W"]
    grads = []
    for loss in (
        lambda: link.loss(ids, ids + 1)[0],
        lambda: F.softmax_cross_entropy(link(ids)[0], ids[0] + 1) * 2,
    ):
        with chainer.using_config("train", False):
            grads += chainer.grad([loss()], [link.embed.W])
    np.testing.assert_allclose(grads[0].array, grads[1].array, atol=1e-5)


def test_flags_win_over_a_preset_which_wins_over_the_level():
    def build(**flags):
        return settings.build(LanguageModelConfig, flags)

    assert (build().tied, build(level="word").tied, build(preset="ptb").tied) == (None, True, False)
    assert (build(preset="ptb").level, build(preset="ptb").hidden_size) == ("word", 650)
    assert build(preset="ptb", hidden_size=9).hidden_size == 9
    assert (build(preset="ptb").epochs, build(preset="ptb", minutes=3).epochs) == (39, None)


@pytest.mark.parametrize(
    "flags",
    [{"level": "word"}, {"level": "word", "embedding_size": 5}, {"tied": True}],
)
def test_tying_does_not_silence_the_hidden_size(flags):
    link = build_network(settings.build(LanguageModelConfig, flags | {"hidden_size": 9}), 20)
    assert link.lstm[-1].W_h.shape == (36, 9)
    assert link.embed.W.shape == (20, flags.get("embedding_size", 9))


def test_the_report_shows_samples_as_text(by_heart):
    page = (by_heart / "report.html").read_text(encoding="utf-8")
    assert page.count("<pre") == 8
    assert "after step 20<" in page
    assert "after step 300<" in page
    assert "<b>ещё" not in page
    assert html.escape("<b>ещё</b>") in page


def test_the_shipped_weights_hold_their_score(cli, tmp_path):
    """Two lines of Hamlet, which tiny Shakespeare does not have."""
    lines = "HAMLET:\nTo be, or not to be, that is the question:\n"
    lines += "Whether 'tis nobler in the mind to suffer\n"
    (tmp_path / "hamlet.txt").write_text(lines)
    assert zoo.load("shakespeare").evaluate(tmp_path / "hamlet.txt")["loss"] < 1.7
    said = cli("sample", "shakespeare", "--prompt", "ROMEO:", "--greedy").out
    assert said.startswith("ROMEO:\n")


def test_another_kind_of_model_does_not_sample(trained, cli):
    assert "generates nothing" in cli("sample", trained, status=2).err


def test_utf8_whatever_the_locale(by_heart, tmp_path):
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    words = sys.executable, "-m", "zoo", "predict", by_heart, write(tmp_path / "a.txt", "Съешь\n")
    assert "Съешь" in subprocess.check_output(words, env=plain).decode()


def test_a_count_is_not_taken_for_a_prompt(by_heart):
    with pytest.raises(zoo.InputError, match="must be text"):
        zoo.load(by_heart).sample(4)
