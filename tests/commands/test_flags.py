import collections
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import TINY_GGNN

import zoo
from zoo import catalog, checkpoint, settings


@pytest.fixture
def settings_of(cli, molecules, tmp_path):
    def train(*flags):
        cli("train", "ggnn", "--data", molecules, "-o", "run", "--overwrite", *TINY_GGNN, *flags)
        return tomllib.loads((tmp_path / "run" / "config.toml").read_text())

    return train


@pytest.mark.parametrize(
    "words",
    [
        ["--help"],
        ["list"],
        ["train", "-h"],
        ["train", "ggnn", "-h"],
        ["evaluate", "-h"],
        ["predict", "-h"],
    ],
    ids=" ".join,
)
def test_help_and_list_import_nothing_heavy(words):
    program = (
        f"import sys; from zoo.cli.main import main; assert main({words}) == 0;"
        "assert not {'chainer', 'numba', 'rdkit', 'librosa', 'numpy'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert "zoo " in done.stdout


def test_a_checkpoint_adds_its_model_s_flags_to_the_help(cli, trained):
    assert "--smiles-column" in cli("predict", trained, "--help").out
    assert "--censored" in cli("evaluate", trained, "--help").out


def test_help_leaves_out_what_a_model_has_no_use_for(cli):
    assert "--valid-data" not in cli("train", "singan", "--help").out
    assert "--sparsity" not in cli("train", "ggnn", "--help").out
    assert "--sparsity" in cli("train", "vgg", "--help").out


def test_a_switch_that_a_file_turned_on_can_be_turned_off(cli):
    Path("my.toml").write_text("recompute = true\nsteps = 1\nwidths = [4]")
    for flags, expected in ([], True), (["--no-recompute"], False):
        cli("train", "vgg", "--config", "my.toml", "--out", "run", "--overwrite", *flags)
        assert checkpoint.read("run").config["recompute"] is expected


@pytest.mark.parametrize("model", catalog.models())
def test_named_data_of_another_kind_is_refused_before_it_is_fetched(model, cli):
    other = "esol" if catalog.find(model).reads == "images" else "mnist"
    assert "and this model reads" in cli("train", model, "--data", other, status=2).err


def test_a_flag_takes_one_kind_of_value_in_every_model():
    kinds = collections.defaultdict(set)
    for entry in catalog.models().values():
        for name, each in settings.describe(catalog.resolve(entry.config)).items():
            kinds[name].add((each.kind, bool(each.choices)))
    assert {name: own for name, own in kinds.items() if len(own) > 1} == {}


@pytest.mark.parametrize("model", catalog.models())
def test_adamw_s_decay_does_not_become_an_l2_penalty(model):
    owner = catalog.resolve(catalog.find(model).config)
    assert settings.build(owner, {"optimizer": "adam"}).weight_decay <= 1e-4
    assert settings.build(owner, {"optimizer": "adam", "weight_decay": 0.3}).weight_decay == 0.3


def test_chainer_s_spellings_work(settings_of):
    saved = settings_of("-g", -1, "-e", 1, "--batchsize", 16, "--weight_decay=0.5")
    assert [saved[key] for key in ("device", "epochs", "batch_size", "weight_decay")] == [
        "-1",
        1,
        16,
        0.5,
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_win_over_a_config_file(encoding, settings_of, tmp_path):
    text = "epochs = 900\r\nlr = 0.5\r\nbatch-size = 4\r\ntargets = 'logS'\r\n"
    (tmp_path / "my.toml").write_bytes(text.encode(encoding))
    saved = settings_of(
        "--config", "my.toml", "--lr", "1e-3", "--steps", 2, "--split-sizes", 70, 20, 10
    )
    assert [saved.get(key) for key in ("lr", "batch_size", "steps", "epochs")] == [1e-3, 4, 2, None]
    assert (saved["targets"], saved["split_sizes"]) == (["logS"], [0.7, 0.2, 0.1])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian", "Did you mean train?"),
        ("train", "Name a model first"),
        ("train gnn", "Did you mean ggnn?"),
        ("train ggnn my.csv", "'my.csv' belongs to no flag"),
        ("train ggnn --epocs 3", "Did you mean --epochs?"),
        ("train ggnn --epochs", "expected one argument"),
        ("train ggnn --epochs 0", "--epochs must be at least 1"),
        ("train ggnn --epochs 1.5", "--epochs must be a whole number"),
        ("train ggnn --lr nan", "--lr must be a number"),
        ("train ggnn --lr 0,1", "--lr must be a number"),
        ("train ggnn --optimizer lion", "one of adam, adamw, sgd, rmsprop"),
        ("train ggnn --split-sizes 0.8 0.3 0.1", "add up to 1"),
        ("train ggnn --accumulate 64", "cannot exceed --batch-size"),
        ("predict --smiles-column smiles run a.csv", "own flags go after CHECKPOINT"),
        ("train ggnn --device tpu", "--device must be"),
        ("train ggnn --gpu 99", "GPU 99 cannot be used"),
        ("train ggnn --data missing.csv --out run", "missing.csv"),
        ("train ggnn --data missing.csv", "missing.csv"),
        ("train ggnn --config missing.toml", "Cannot read --config"),
        ("train ggnn --init missing", "There is no checkpoint"),
        ("train ggnn --wl-cutoff 5", "needs --wl"),
        ("train sngan --gp-weight 5", "needs --loss wgan-gp"),
        ("sample words --count 1", "generates nothing"),
        ("evaluate", "CHECKPOINT"),
        ("predict nothing.safetensors a.csv", "There is no checkpoint"),
    ],
)
def test_a_mistake_gets_status_2_and_leaves_nothing_behind(words, message, cli, tmp_path):
    ran = cli(*words.split(), status=2)
    assert message in ran.err
    assert ran.out == ""
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoks = 3", "Did you mean epochs?"),
        ("lr = true", "--lr must be a number"),
        ("lr: 3", "line 1"),
        ('data = "C:\\Users\\me.csv"', "single quotes"),
        pytest.param("a = " + "[" * 5000, "not a UTF-8 TOML file", id="nested"),
    ],
)
def test_a_bad_config_file_is_named(text, message, cli, tmp_path):
    (tmp_path / "my.toml").write_text(text)
    ran = cli("train", "ggnn", "--config", "my.toml", status=2)
    assert "my.toml" in ran.err
    assert message in ran.err


def test_python_gets_the_same_checks():
    with pytest.raises(zoo.InputError, match="Did you mean batch_size"):
        zoo.train("ggnn", batchsize=3)


def test_an_out_that_is_a_file_is_refused(cli, molecules):
    assert "Cannot write" in cli("train", "ggnn", "--out", molecules, status=2).err


def test_a_plug_in_is_listed_and_trained(cli, monkeypatch):
    import toy_tasks

    point = SimpleNamespace(name="toy", load=lambda: toy_tasks.ENTRIES["regression"])
    monkeypatch.setattr(
        "importlib.metadata.entry_points", lambda group: [point] * (group == catalog.PLUG_IN_GROUP)
    )
    assert "A toy" in cli("list").out
    assert "loss" in cli("train", "toy", "--steps", 2).out


@pytest.mark.parametrize("name", ["solubility", "shakespeare", "speech", "words", "fashion"])
def test_shipped_weights_ask_for_data_to_be_scored_on(name, cli):
    assert "come with no test data" in cli("evaluate", name, status=2).err
